//! Each job has a process group of its own, which the terminal does not know. So what the terminal does to us
//! is passed on to the jobs here.

use std::ffi::c_int;
use std::io;
use std::time::Duration;

use crossbeam_channel::Sender;
use rustix::process::Signal;
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM, SIGTTIN, SIGTTOU};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::attempt::GRACE;
use super::events::Event;
use super::process_group::AllGroups;
use super::threads::spawn;
use crate::exit::{CommandError, Result, Status};
use crate::output::stderr::stop_waiting_for_reader;

/// A closed terminal, `Ctrl-\` and `Ctrl-Z`.
const PASSED_ON: [Signal; 3] = [Signal::HUP, Signal::QUIT, Signal::TSTP];
/// This long after the second interrupt the process ends, even if it is stuck on a frozen terminal or server.
const LAST_RESORT: Duration = Duration::from_secs(15);

pub fn listen(events: Sender<Event>) -> Result<()> {
    let mut signals =
        take_over().map_err(|cause| CommandError::new(format!("cannot listen for Ctrl-C: {cause}")))?;
    spawn(move || {
        let mut interrupts = 0_u64;
        for number in signals.forever() {
            if let Some(signal) = PASSED_ON.into_iter().find(|signal| signal.as_raw() == number) {
                share_fate(signal);
                continue;
            }
            stop_waiting_for_reader();
            Event::Interrupted.send(&events);
            interrupts += 1;
            if interrupts == 2 {
                // Without the thread, the supervisor still ends by itself in nearly every case.
                let _ = spawn(|| {
                    std::thread::sleep(LAST_RESORT);
                    std::process::exit(Status::Interrupted as i32);
                });
            }
        }
    })
}

fn take_over() -> io::Result<Signals> {
    // If it is ignored, the system reaps our children before we can see how they ended.
    set_disposition(SIGCHLD, Disposition::Default)?;
    // Jobs inherit these. One that reads the terminal then gets an error, where it would be suspended for ever.
    set_disposition(SIGTTIN, Disposition::Ignore)?;
    set_disposition(SIGTTOU, Disposition::Ignore)?;
    let signals = Signals::new([SIGINT, SIGTERM])?;
    for signal in PASSED_ON.map(Signal::as_raw) {
        // One that was ignored, as by `nohup`, stays so.
        if set_disposition(signal, Disposition::Ignore)? != Disposition::Ignore {
            signals.add_signal(signal)?;
        }
    }
    Ok(signals)
}

/// Sends `signal` to the jobs, and then ends or stops as it would have made us.
fn share_fate(signal: Signal) {
    let groups = AllGroups::freeze();
    groups.signal(signal);
    if signal != Signal::TSTP {
        // They get time to clean up, since the watchdog kills what outlives this process.
        groups.await_end(GRACE);
    }
    // It fails only for a signal that it does not know.
    let _ = emulate_default_handler(signal.as_raw());
    groups.signal(Signal::CONT);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Disposition {
    Default,
    Ignore,
}

/// Returns the one before.
#[allow(unsafe_code, reason = "neither rustix nor signal-hook can ignore a signal")]
fn set_disposition(signal: c_int, disposition: Disposition) -> io::Result<Disposition> {
    let handler = if disposition == Disposition::Ignore { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: neither of the two runs any code of ours.
    match unsafe { libc::signal(signal, handler) } {
        libc::SIG_ERR => Err(io::Error::last_os_error()),
        libc::SIG_IGN => Ok(Disposition::Ignore),
        _ => Ok(Disposition::Default),
    }
}
