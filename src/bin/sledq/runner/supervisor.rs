//! The one thread that starts commands for the jobs of a pool, and settles those. It sleeps until an [`Event`] or a deadline.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use sledq::{AnyPayload, Claim, JobId, UntypedQueue};

use super::attempt::{Attempt, GRACE, Outcome};
use super::capacity::Capacity;
use super::capture::Capture;
use super::child::Invocation;
use super::events::{Event, Report};
use super::halt::Halt;
use super::inbox::Inbox;
use super::leftovers::Leftovers;
use super::output_file::{Fingerprint, OutputFile};
use super::plan::{Plan, Until};
use super::printer::{Output, Printer, Turns};
use super::process_group::job_time;
use super::progress::{Reporter, Summary};
use super::record::{Record, Resumption};
use super::stamp::Files;
use super::taker::Taker;
use super::threads::{Runners, Task, spawn};
use crate::exit::{CommandError, Result};
use crate::output::{count, note, standstill};
use crate::template::{Context, Input};

/// How often running jobs are checked for a `cancel --kill`.
const KILL_CHECK: Duration = Duration::from_millis(500);
/// After the second interrupt, how long the output of stopped commands may wait for its reader.
const LAST_WAIT: Duration = GRACE.saturating_add(Duration::from_secs(1));

pub struct Supervisor<'a> {
    plan: Plan<'a>,
    queue: &'a UntypedQueue,
    events: &'a Inbox,
    taker: Taker<'a>,
    runners: Runners,
    leftovers: Leftovers,
    progress: Reporter,
    printer: Printer,
    /// Set if `run` prints each command's output to a file in one piece.
    output_file: Option<OutputFile>,
    /// Those whose outcomes are not stored yet.
    attempts: HashMap<JobId, Attempt>,
    capacity: Capacity,
    running: usize,
    /// Slots that have been used and are free again.
    free_slots: BTreeSet<usize>,
    failed_commands: u64,
    last_start: Option<Instant>,
    next_kill_check: Instant,
    /// Whether a thread is waiting to send [`Event::WorthTaking`].
    is_watching: bool,
    /// What was said last of why no job starts.
    standstill: Option<String>,
    /// False once the run only waits for its running jobs.
    is_taking: bool,
    was_interrupted: bool,
    /// Set by the second interrupt.
    give_up_at: Option<Instant>,
    has_halted: bool,
    /// The first thing that went wrong with the run itself.
    failure: Option<CommandError>,
}

impl<'a> Supervisor<'a> {
    pub fn new(plan: Plan<'a>, queue: &'a UntypedQueue, events: &'a Inbox) -> Result<Self> {
        let stats = queue.stats()?;
        if stats.paused
            && (!matches!(plan.until, Until::Finished | Until::Idle) || stats.counts.unfinished() > 0)
        {
            note(format_args!("queue {:?} is paused; waiting for `sledq resume`", queue.name()));
        }
        let wanted = plan.flags.jobs();
        let capacity = Capacity::for_jobs(wanted);
        if capacity.running < wanted {
            note(format_args!(
                "the limit on open files allows {} at once, not {wanted}; raise it with `ulimit -n`",
                count(capacity.running as u64, "job")
            ));
        }
        let output_file = OutputFile::of_stdout()
            .filter(|_| plan.run.is_some() && !plan.printing.line_buffer && plan.extras.results.is_none());
        let turns = Turns {
            keeps_order: plan.printing.keep_order,
            one_at_a_time: output_file.is_some(),
            expects_reprints: plan.run.is_some_and(|rules| rules.expects_reprints),
        };
        Ok(Self {
            queue,
            events,
            taker: Taker::new(&plan, queue)?,
            runners: Runners::new(events.sender.clone()),
            leftovers: Leftovers::find(queue.store()),
            progress: Reporter::new(!plan.flags.no_progress)?,
            printer: Printer::new(turns, queue.store().clone(), events.sender.clone())?,
            output_file,
            plan,
            attempts: HashMap::new(),
            capacity,
            running: 0,
            free_slots: BTreeSet::new(),
            failed_commands: 0,
            last_start: None,
            next_kill_check: Instant::now() + KILL_CHECK,
            is_watching: false,
            standstill: None,
            is_taking: true,
            was_interrupted: false,
            give_up_at: None,
            has_halted: false,
            failure: None,
        })
    }

    pub fn run(mut self) -> Summary {
        loop {
            let next_start =
                self.look_for_kills().and_then(|()| self.start_jobs()).unwrap_or_else(|failure| {
                    self.wind_down(failure);
                    None
                });
            self.print_due();
            if !self.is_taking && self.attempts.is_empty() && self.printer.is_idle() {
                if self.has_halted {
                    self.progress
                        .note(format_args!("halted after {}", count(self.failed_commands, "failure")));
                }
                return self.progress.finish(self.was_interrupted, self.failure);
            }
            if self.give_up_at.is_some_and(|at| at <= Instant::now()) {
                return self.give_up();
            }
            let (now, events) = (job_time(), &self.events.receiver);
            let kill_check = (self.running > 0).then_some(self.next_kill_check);
            let alarms = self.attempts.values_mut().filter(|attempt| attempt.slot.is_some());
            let event = match alarms
                .filter_map(|attempt| Instant::now().checked_add(attempt.enforce(now)?))
                .chain(next_start)
                .chain(kill_check)
                .chain(self.give_up_at)
                .min()
            {
                Some(deadline) => events.recv_deadline(deadline).ok(),
                None => events.recv().ok(),
            };
            // All that has happened comes first, so that no job starts after an interrupt.
            for event in Vec::from_iter(event.into_iter().chain(events.try_iter())) {
                self.handle(event).unwrap_or_else(|failure| self.wind_down(failure));
            }
        }
    }

    /// Puts back the jobs whose output is still not through, so that a resumed run prints it.
    fn give_up(mut self) -> Summary {
        for mut attempt in std::mem::take(&mut self.attempts).into_values() {
            attempt.abort();
            self.store_outcome(attempt, &Outcome::Released, None)
                .unwrap_or_else(|failure| self.wind_down(failure));
        }
        self.progress.finish(true, self.failure)
    }

    fn look_for_kills(&mut self) -> Result<()> {
        if Instant::now() >= self.next_kill_check {
            self.next_kill_check = Instant::now() + KILL_CHECK;
            for attempt in self.attempts.values_mut().filter(|attempt| attempt.slot.is_some()) {
                attempt.abort_if_killed(self.queue.store())?;
            }
        }
        Ok(())
    }

    /// Fills the free slots. Returns when to try again, if it is the rate that holds it up.
    fn start_jobs(&mut self) -> Result<Option<Instant>> {
        let mut next_start = None;
        while self.is_taking
            && self.running < self.capacity.running
            && self.attempts.len() < self.capacity.running + self.capacity.waiting
        {
            let pause = self.pause_for_rate();
            if !pause.is_zero() {
                // The end of the queue must not wait for a start that no job needs.
                self.is_taking = !self.is_finished()?;
                next_start = Instant::now().checked_add(pause);
                break;
            }
            let jobs = self.taker.take()?;
            self.printer.forget_turns_through(jobs.first().map_or(i64::MAX, Claim::score));
            if !jobs.is_empty() {
                self.start(jobs)?;
            } else if self.taker.pool.has_ended() {
                self.is_taking = false;
            } else {
                self.watch()?;
                break;
            }
        }
        if !self.progress.bar.is_hidden() && self.failure.is_none() {
            self.progress.show(self.queue.stats()?.counts.unfinished(), self.running, self.plan.extras.count);
        }
        Ok(next_start)
    }

    fn is_finished(&self) -> Result<bool> {
        Ok(matches!(self.plan.until, Until::Finished | Until::Idle)
            && self.queue.stats()?.counts.unfinished() == 0)
    }

    fn pause_for_rate(&self) -> Duration {
        let rate = self.plan.flags.start_interval().zip(self.last_start);
        rate.map_or(Duration::ZERO, |(interval, last)| interval.saturating_sub(last.elapsed()))
    }

    fn start(&mut self, mut jobs: Vec<Claim<AnyPayload>>) -> Result<()> {
        for job in std::mem::take(&mut jobs) {
            match self.attempts.values_mut().find(|attempt| attempt.has(job.id())) {
                Some(attempt) => attempt.renew(job),
                None => jobs.push(job),
            }
        }
        let Some(job) = jobs.first() else { return Ok(()) };
        let (id, plan) = (job.id(), &self.plan);
        let number = if plan.run.is_some() { job.score() } else { u64::from(id).cast_signed() };
        let earlier_attempt = self.leftovers.take(self.queue.store(), id)?;
        let resumption = self
            .output_file
            .as_ref()
            .map(|file| Resumption::of(self.queue.store(), id, jobs.len(), file))
            .transpose()?;
        jobs.iter().for_each(|job| self.printer.note_taken(job.id()));
        let in_file = match resumption {
            Some(Resumption::Complete(record)) => {
                let inputs =
                    jobs.iter().map(|job| Input::of_job(job.id(), job)).collect::<Result<Vec<_>>>()?;
                let mut attempt = Attempt::new(jobs, number, 0, plan.flags);
                attempt.command =
                    plan.template.show(&Context { inputs: &inputs, number, slot: 1 }).unwrap_or_default();
                return self.store_outcome(attempt, &Outcome::Completed, Some(&record));
            }
            Some(Resumption::Continue(printed)) => Some(printed),
            Some(Resumption::Nothing) => Some(Fingerprint::default()),
            None => None,
        };
        let inputs = self
            .runners
            .grow_to(self.running + 1)
            .and_then(|()| jobs.iter().map(|job| Input::of_job(job.id(), job)).collect::<Result<Vec<_>>>());
        let inputs = match inputs {
            Ok(inputs) => inputs,
            Err(failure) => {
                return jobs.into_iter().try_for_each(Claim::release).map_err(Into::into).and(Err(failure));
            }
        };
        self.running += 1;
        let slot = self.free_slots.pop_first().unwrap_or(self.running);
        let stamp = |(job, input): (&Claim<AnyPayload>, _)| {
            let values = plan.template.all(input);
            (job.id(), (values.clone(), Files::named_by(&values).stamp()))
        };
        let stamps = jobs.iter().zip(&inputs).filter(|_| plan.extras.stamps_files).map(stamp).collect();
        let (mut attempt, context) =
            (Attempt::new(jobs, number, slot, plan.flags), Context { inputs: &inputs, number, slot });
        attempt.continues_output = in_file.is_some_and(|printed| printed.bytes > 0);
        let tag = plan.printing.tag(plan.template, &inputs);
        let kept_bytes = plan.kept_bytes.unwrap_or(0);
        attempt.stamps = stamps;
        attempt.command =
            plan.extras.job_log.and_then(|_| plan.template.show(&context).ok()).unwrap_or_default();
        let environment = [("PARALLEL_SEQ", number.to_string()), ("PARALLEL_JOBSLOT", slot.to_string())];
        self.runners.assign(Task {
            invocation: Invocation {
                words: plan.template.fill(&context),
                payload_names_program: plan.template.takes_program_from_input(),
                stdin: plan.feeds_stdin.then(|| [inputs[0].whole().as_encoded_bytes(), b"\n"].concat()),
                environment: if plan.template.has_shell() { environment.into() } else { Vec::new() },
                id,
                attempt: attempt.number,
                origin: self.leftovers.origin(),
                earlier_attempt,
            },
            process_group: attempt.process_group.clone(),
            capture: Capture::new(tag, plan.printing.line_buffer, kept_bytes, self.progress.bar.clone()),
            holds_output: plan.printing.keep_order
                || plan.extras.prints_only_last_attempt && attempt.number < attempt.max_attempts,
            results: plan.extras.results.map(|results| results.paths(&context)),
            in_file,
        });
        self.last_start = Some(Instant::now());
        self.attempts.insert(id, attempt);
        Ok(())
    }

    fn watch(&mut self) -> Result<()> {
        if self.attempts.is_empty() && self.plan.until != Until::FedAndFinished {
            let cause = standstill(self.queue)?;
            cause.iter().filter(|_| cause != self.standstill).for_each(|cause| self.progress.note(cause));
            self.standstill = cause;
        }
        if !std::mem::replace(&mut self.is_watching, true) {
            let (wait, events) = (self.taker.pool.waiter(), self.events.sender.clone());
            spawn(move || Event::WorthTaking(wait()).send(&events))?;
        }
        Ok(())
    }

    fn print_due(&mut self) {
        if !self.is_taking {
            self.printer.forget_turns_through(i64::MAX);
            self.printer.note_read_through(i64::MAX);
        }
        let running = self.attempts.values().filter(|attempt| attempt.slot.is_some());
        if running.clone().any(|attempt| attempt.continues_output) {
            return;
        }
        let lowest_running = running.map(|attempt| attempt.command_number).min();
        while let Some(output) = self.printer.next_due(lowest_running) {
            if let Output::New(report) = &output {
                self.save_span(report).unwrap_or_else(|failure| self.wind_down(failure));
            }
            self.printer.print(output);
        }
    }

    fn save_span(&self, Report { id, record, capture, .. }: &Report) -> Result<()> {
        let file = self.output_file.as_ref().filter(|_| capture.has_stdout());
        let Some((file, attempt)) = file.zip(self.attempts.get(id)) else { return Ok(()) };
        let span =
            file.next_span(capture.fingerprint, capture.already_printed).map_err(CommandError::unwritable)?;
        Ok(attempt.save_before_printing(record, span)?)
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Ended(report) => self.end(report)?,
            Event::Printed(report) => {
                self.printer.note_printed();
                self.settle(report)?;
            }
            Event::Reprint(reprint) => self.printer.add_reprint(reprint?),
            Event::Reprinted(printed) => {
                self.printer.note_printed();
                printed?;
            }
            Event::ReadThrough(number) => self.printer.note_read_through(number),
            Event::WorthTaking(waited) => {
                self.is_watching = false;
                waited?;
            }
            Event::Fed => {
                self.plan.until = Until::Finished;
                self.taker.pool.end_when_finished();
                self.printer.note_all_read();
            }
            Event::Interrupted if self.was_interrupted => {
                self.give_up_at.get_or_insert_with(|| Instant::now() + LAST_WAIT);
                self.abort_running();
            }
            Event::Interrupted => {
                (self.was_interrupted, self.is_taking) = (true, false);
                if self.running > 0 {
                    let jobs = count(self.running as u64, "running job");
                    self.progress.note(format_args!("finishing {jobs}; press Ctrl-C again to stop now"));
                }
            }
        }
        Ok(())
    }

    /// Frees the command's slot, and settles it unless it must first wait to print.
    fn end(&mut self, report: Report) -> Result<()> {
        let Some(attempt) = self.attempts.get_mut(&report.id) else { return Ok(()) };
        self.free_slots.extend(attempt.slot.take());
        self.running -= 1;
        let number = attempt.command_number;
        let turn = if attempt.continues_output { i64::MIN } else { number };
        let outcome = report.ending.as_ref().map(|ending| attempt.outcome(ending, "", self.plan.flags));
        if let Ok(Outcome::Failed { .. }) = outcome {
            self.count_failure();
        }
        match outcome {
            Ok(Outcome::Retried { .. }) if self.plan.printing.keep_order => self.printer.keep_turn(number),
            Ok(Outcome::Retried { .. }) if self.plan.extras.prints_only_last_attempt => {}
            Ok(Outcome::Completed | Outcome::Failed { .. } | Outcome::Retried { .. })
                if !report.is_printed =>
            {
                self.printer.add(turn, report);
                return Ok(());
            }
            _ => {}
        }
        self.settle(report)
    }

    fn count_failure(&mut self) {
        self.failed_commands += 1;
        let halt = self.plan.run.map_or(Halt::Never, |rules| rules.halt);
        if matches!(halt, Halt::Soon(max) | Halt::Now(max) if max.get() == self.failed_commands) {
            (self.is_taking, self.has_halted) = (false, true);
            if matches!(halt, Halt::Now(_)) {
                self.abort_running();
            }
        }
    }

    fn abort_running(&mut self) {
        self.attempts.values_mut().filter(|attempt| attempt.slot.is_some()).for_each(Attempt::abort);
    }

    fn settle(&mut self, Report { id, mut ending, record, mut capture, .. }: Report) -> Result<()> {
        let Some(attempt) = self.attempts.remove(&id) else { return Ok(()) };
        match capture.unwritable.take().map(CommandError::unwritable) {
            // A command that ran to its end has an outcome, even if nobody reads its output any more.
            Some(CommandError::ClosedPipe)
                if !self.plan.printing.line_buffer || record.exit_code == Some(0) =>
            {
                self.wind_down(CommandError::ClosedPipe);
            }
            Some(failure) => ending = ending.and(Err(failure)),
            None => {}
        }
        let outcome = match ending {
            Ok(ending) => attempt.outcome(&ending, &capture.stderr_tail(), self.plan.flags),
            Err(failure) => {
                self.wind_down(failure);
                Outcome::Released
            }
        };
        self.store_outcome(attempt, &outcome, self.plan.kept_bytes.map(|_| &*record))
    }

    fn store_outcome(
        &mut self,
        mut attempt: Attempt,
        outcome: &Outcome,
        record: Option<&Record>,
    ) -> Result<()> {
        let jobs = attempt.jobs();
        let lost = attempt.settle(self.queue.store(), outcome, record, self.plan.repeat_after)?;
        for id in &lost {
            self.progress.note(format_args!(
                "job {id} was cancelled while it ran, or given back since this process seemed dead, so its outcome is not stored"
            ));
        }
        self.progress.record(&attempt, outcome, jobs - lost.len() as u64);
        let Some(record) = record.filter(|_| matches!(outcome, Outcome::Completed | Outcome::Failed { .. }))
        else {
            return Ok(());
        };
        for (id, _) in
            attempt.stamps.iter().filter(|(_, (values, stamp))| Files::named_by(values).differ_from(stamp))
        {
            self.progress.note(format_args!(
                "the file of job {id} has changed while it ran, so --if-changed will run it again"
            ));
        }
        self.plan
            .extras
            .job_log
            .map_or(Ok(()), |log| log.add(attempt.command_number, record, &attempt.command))
    }

    fn wind_down(&mut self, failure: CommandError) {
        self.is_taking = false;
        if matches!(self.failure, None | Some(CommandError::ClosedPipe)) {
            self.failure = Some(failure);
        }
    }
}
