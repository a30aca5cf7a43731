//! The one thread that talks to the store. It sleeps until an [`Event`] or a deadline.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use sledq::{AnyPayload, Claim, JobId, UntypedQueue};

use super::Work;
use super::attempt::{Attempt, Outcome};
use super::child::{Invocation, LINE_IS_OPEN};
use super::progress::Reporter;
use super::runners::{self, Report, Runners, Task};
use crate::exit::{CommandError, Result, Status};
use crate::output::{conclude, count, note, print};

pub enum Event {
    Ended(Report),
    /// A take is worth trying again.
    WorthTaking(sledq::Result<bool>),
    Interrupted,
}

impl Event {
    pub fn send(self, events: &Sender<Self>) {
        // Once the dispatcher has ended, no event matters.
        let _ = events.send(self);
    }
}

pub struct Dispatcher<'a> {
    work: &'a Work,
    queue: &'a UntypedQueue,
    max_running: usize,
    runners: Runners,
    events: (Sender<Event>, Receiver<Event>),
    progress: Reporter,
    running: HashMap<JobId, Attempt>,
    /// One for each of those.
    claims: HashMap<JobId, Claim<AnyPayload>>,
    last_start: Option<Instant>,
    /// Whether a thread is waiting to send [`Event::WorthTaking`].
    is_watching: bool,
    /// False once the run only waits for its running jobs.
    is_taking: bool,
    was_interrupted: bool,
    /// The first thing that went wrong with the run itself.
    failure: Option<CommandError>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(work: &'a Work, queue: &'a UntypedQueue) -> Result<Self> {
        if queue.stats()?.paused {
            note(format_args!("queue {:?} is paused; waiting for `sledq resume`", work.target.queue));
        }
        let events = crossbeam_channel::unbounded();
        forward_interrupts(events.0.clone())?;
        let progress = Reporter::new(!work.no_progress);
        let max_running = work.jobs.or_else(|| std::thread::available_parallelism().ok());
        Ok(Self {
            work,
            queue,
            max_running: max_running.map_or(1, NonZeroUsize::get),
            runners: Runners::new(events.0.clone(), progress.bar.clone()),
            events,
            progress,
            running: HashMap::new(),
            claims: HashMap::new(),
            last_start: None,
            is_watching: false,
            is_taking: true,
            was_interrupted: false,
            failure: None,
        })
    }

    pub fn run(mut self) -> Result {
        loop {
            let next_start = self.start_jobs().unwrap_or_else(|failure| {
                self.wind_down(failure);
                None
            });
            if !self.is_taking && self.running.is_empty() {
                return self.conclude();
            }
            let now = Instant::now();
            let alarms = self.running.values_mut().filter_map(|attempt| attempt.enforce(now));
            let event = match alarms.chain(next_start).min() {
                Some(deadline) => self.events.1.recv_deadline(deadline).ok(),
                None => self.events.1.recv().ok(),
            };
            // All that has happened comes first, so that no job starts after an interrupt.
            let events: Vec<_> = event.into_iter().chain(self.events.1.try_iter()).collect();
            for event in events {
                self.handle(event).unwrap_or_else(|failure| self.wind_down(failure));
            }
        }
    }

    /// Fills the free places. Returns when to try again, if it is the rate that holds it up.
    fn start_jobs(&mut self) -> Result<Option<Instant>> {
        let mut next_start = None;
        while self.is_taking && self.running.len() < self.max_running {
            let pause = self.pause_for_rate();
            if !pause.is_zero() {
                // The end of the queue must not wait for a slot that no job needs.
                self.is_taking = !self.work.until_finished || self.queue.stats()?.counts.unfinished() > 0;
                next_start = Instant::now().checked_add(pause);
                break;
            }
            match self.queue.try_hold()? {
                Some(job) => self.start(job)?,
                None if self.queue.has_ended()
                    || self.work.until_finished && self.queue.stats()?.counts.unfinished() == 0 =>
                {
                    self.is_taking = false
                }
                None => {
                    self.watch()?;
                    break;
                }
            }
        }
        if !self.progress.bar.is_hidden() && self.failure.is_none() {
            self.progress.show(self.queue.stats()?.counts.unfinished(), self.running.len());
        }
        Ok(next_start)
    }

    fn pause_for_rate(&self) -> Duration {
        let rate = self.work.start_interval.zip(self.last_start);
        rate.map_or(Duration::ZERO, |(interval, last)| interval.saturating_sub(last.elapsed()))
    }

    fn start(&mut self, job: Claim<AnyPayload>) -> Result<()> {
        let id = job.id();
        // A job that was cancelled and retried still runs here, and goes on under the new claim.
        if let Some(attempt) = self.running.get_mut(&id) {
            attempt.number = job.attempt();
        } else {
            let invocation = match self.prepare(&job) {
                Ok(invocation) => invocation,
                Err(failure) => return job.release().map_err(CommandError::from).and(Err(failure)),
            };
            let attempt = Attempt::new(&job, self.work.time_limit);
            self.last_start = Some(Instant::now());
            self.runners.assign(Task { id, invocation, process_group: attempt.process_group.clone() });
            self.running.insert(id, attempt);
        }
        self.claims.insert(id, job);
        Ok(())
    }

    fn prepare(&mut self, job: &Claim<AnyPayload>) -> Result<Invocation> {
        let payload = job.text().ok_or_else(|| {
            CommandError::new(format!(
                "job {} is not text, and stays queued; see it with `sledq show`, or cancel it",
                job.id()
            ))
        })?;
        self.runners.grow_to(self.running.len() + 1)?;
        Ok(Invocation::new(&self.work.command, &payload, job.id(), job.attempt()))
    }

    fn watch(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_watching, true) {
            let wait = if self.work.until_finished {
                UntypedQueue::wait_for_work_or_end
            } else {
                UntypedQueue::wait_for_work
            };
            let (queue, events) = (self.queue.clone(), self.events.0.clone());
            runners::spawn(move || Event::WorthTaking(wait(&queue, Duration::MAX)).send(&events))?;
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Ended(report) => self.settle(report)?,
            Event::WorthTaking(waited) => {
                self.is_watching = false;
                waited?;
            }
            Event::Interrupted if self.was_interrupted => self.running.values_mut().for_each(Attempt::abort),
            Event::Interrupted => {
                (self.was_interrupted, self.is_taking) = (true, false);
                if !self.running.is_empty() {
                    let jobs = count(self.running.len() as u64, "running job");
                    self.progress.note(format_args!("finishing {jobs}; press Ctrl-C again to stop now"));
                }
            }
        }
        Ok(())
    }

    fn settle(&mut self, report: Report) -> Result<()> {
        let Some((attempt, claim)) = self.running.remove(&report.id).zip(self.claims.remove(&report.id))
        else {
            return Ok(());
        };
        if report.met_closed_pipe {
            self.wind_down(CommandError::ClosedPipe);
        }
        let outcome = match report.ending {
            Ok(ending) => attempt.outcome(&ending, &report.stderr_tail, self.work),
            Err(failure) => {
                self.wind_down(failure);
                Outcome::Released
            }
        };
        match outcome.store(claim) {
            Ok(()) => self.progress.record(&attempt, &outcome),
            Err(sledq::Error::LeaseLost) => {
                self.progress.note(format_args!(
                    "job {} was cancelled or released while it ran, so its outcome is not stored",
                    attempt.id
                ));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn wind_down(&mut self, failure: CommandError) {
        self.is_taking = false;
        if matches!(self.failure, None | Some(CommandError::ClosedPipe)) {
            self.failure = Some(failure);
        }
    }

    fn conclude(self) -> Result {
        let Reporter { bar, tally } = self.progress;
        bar.finish_and_clear();
        match self.failure {
            Some(CommandError::ClosedPipe) if tally.failed > 0 => return Ok(Status::JobsFailed),
            Some(failure) => return Err(failure),
            None if self.work.json && LINE_IS_OPEN.load(Relaxed) => print("\n")?,
            None => {}
        }
        conclude(self.work.json, &tally, &tally)?;
        if self.was_interrupted {
            return Ok(Status::Interrupted);
        }
        // Those of earlier runs count too, so that a resumed batch ends as an unbroken one would.
        let failed = self.queue.stats()?.counts.failed;
        if failed > 0 {
            note(format_args!(
                "the queue holds {}; see `sledq list --state failed` and `sledq retry`",
                count(failed, "failed job")
            ));
        }
        Ok(if failed + tally.failed > 0 { Status::JobsFailed } else { Status::Done })
    }
}

fn forward_interrupts(events: Sender<Event>) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])
        .map_err(|cause| CommandError::new(format!("cannot listen for Ctrl-C: {cause}")))?;
    runners::spawn(move || signals.forever().for_each(|_| Event::Interrupted.send(&events)))
}
