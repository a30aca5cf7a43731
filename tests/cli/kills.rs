//! No command runs beside a copy that a killed `run` or `work` left behind.

use std::fs::File;
use std::io::{BufRead, BufReader};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use crate::sandbox::*;

/// Whether all that write to the gate end in time.
fn is_closed_in_time(gate: &File) -> bool {
    poll(&mut [PollFd::new(gate, PollFlags::IN)], Some(&Timespec::try_from(PATIENCE / 4).unwrap())).unwrap()
        == 1
}

#[test]
fn commands_die_with_a_killed_run_or_a_hangup_that_they_ignore() {
    for signal in [Signal::KILL, Signal::HUP] {
        let sandbox = Sandbox::new();
        sandbox.make_gate();
        let mut run = sandbox
            .feed("a", "run s --line-buffer $ trap '' HUP; (echo begun >&3; sleep 60) 3>&1 >gate & wait");
        let gate = File::open(sandbox.path("gate")).unwrap();
        assert_eq!(run.next_line(), "begun\n");
        run.signal(signal);
        assert!(is_closed_in_time(&gate), "{signal:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_left_its_group_is_dead_before_its_job_starts_again_but_a_daemon_lives() {
    for start in ["run s --queue other --from in", "work s q --until-finished"] {
        let sandbox = Sandbox::new();
        sandbox.make_gate();
        sandbox.ok("push s q a");
        sandbox.write("in", "a");
        // `timeout` makes a process group, and `setsid` a session. Each child holds a lock while it lives.
        let script = "if [ -e again ]; then
                flock -w 1 work echo alone; flock -n daemon true || echo the daemon lives
            else
                setsid flock daemon sh -c 'echo $$; exec sleep 60' >gate 2>&1 &
                timeout 60 flock work sh -c 'echo 0; exec sleep 60' >gate; true
            fi";
        let line = format!("{start} $ {script}");
        let first = sandbox.start(&line);
        let said = BufReader::new(File::options().read(true).write(true).open(sandbox.path("gate")).unwrap())
            .lines();
        let daemon = said.take(2).map(|line| line.unwrap().parse().unwrap()).max().unwrap();
        drop(first);
        sandbox.write("again", "");
        let ran = sandbox.run(&line);
        rustix::process::kill_process(rustix::process::Pid::from_raw(daemon).unwrap(), Signal::KILL).unwrap();
        assert_eq!(ran.ok(), "alone\nthe daemon lives\n", "{start}");
    }
}
