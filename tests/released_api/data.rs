//! Each public field and variant. A match without a wildcard is on an enum that may never grow.

use super::*;

fn codec(it: Codec) {
    match it {
        Codec::Bincode => _ = Codec::Bincode,
        Codec::Json => _ = Codec::Json,
        _ => {}
    }
}

fn counts(it: Counts) {
    let _: u64 = it.ready;
    let _: u64 = it.scheduled;
    let _: u64 = it.running;
    let _: u64 = it.completed;
    let _: u64 = it.failed;
    let _: u64 = it.cancelled;
}

fn durability(it: Durability) {
    match it {
        Durability::ProcessCrash => _ = Durability::ProcessCrash,
        Durability::PowerLoss => _ = Durability::PowerLoss,
        _ => {}
    }
}

fn error(it: Error) {
    match it {
        Error::Locked { path, pid, .. } => _ = identity::<(PathBuf, Option<u32>)>((path, pid)),
        Error::NotAStore { path, reason, .. } => _ = identity::<(PathBuf, String)>((path, reason)),
        Error::NewerFormat { path, found, supported, .. } => {
            _ = identity::<(PathBuf, u32, u32)>((path, found, supported))
        }
        Error::Corrupt { path, detail, .. } => _ = identity::<(PathBuf, String)>((path, detail)),
        Error::DiskFull { path, cause, .. } => _ = identity::<(PathBuf, Arc<std::io::Error>)>((path, cause)),
        Error::Io { action, path, cause, .. } => {
            _ = identity::<(&'static str, PathBuf, Arc<std::io::Error>)>((action, path, cause))
        }
        Error::Stream { action, cause, .. } => {
            _ = identity::<(&'static str, Arc<std::io::Error>)>((action, cause))
        }
        Error::StoreClosed => _ = Error::StoreClosed,
        Error::Importing => _ = Error::Importing,
        Error::Full { queue, max, .. } => _ = identity::<(String, usize)>((queue, max)),
        Error::BatchTooLarge { queue, jobs, max, .. } => {
            _ = identity::<(String, usize, usize)>((queue, jobs, max))
        }
        Error::Closed { queue, .. } => _ = identity::<String>(queue),
        Error::Stopped { queue, .. } => _ = identity::<String>(queue),
        Error::QueueDeleted => _ = Error::QueueDeleted,
        Error::NoSuchQueue { queue, .. } => _ = identity::<String>(queue),
        Error::NoSuchJob { id, .. } => _ = identity::<JobId>(id),
        Error::LeaseLost => _ = Error::LeaseLost,
        Error::Encode { codec, reason, .. } => _ = identity::<(Codec, String)>((codec, reason)),
        Error::Decode { id, codec, reason, .. } => {
            _ = identity::<(JobId, Codec, String)>((id, codec, reason))
        }
        Error::CodecMismatch { queue, stored, requested, .. } => {
            _ = identity::<(String, Codec, Codec)>((queue, stored, requested))
        }
        Error::TooLarge { what, bytes, limit, advice, .. } => {
            _ = identity::<(&'static str, usize, usize, &'static str)>((what, bytes, limit, advice))
        }
        Error::Invalid { reason, .. } => _ = identity::<String>(reason),
        _ => {}
    }
}

fn event(it: Event) {
    match it {
        Event::Job(value) => _ = Event::Job(identity::<JobEvent>(value)),
        Event::Missed(value) => _ = Event::Missed(identity::<Missed>(value)),
        _ => {}
    }
}

fn event_kind(it: EventKind) {
    match it {
        EventKind::Pushed => _ = EventKind::Pushed,
        EventKind::Popped => _ = EventKind::Popped,
        EventKind::Claimed => _ = EventKind::Claimed,
        EventKind::Completed => _ = EventKind::Completed,
        EventKind::Retried => _ = EventKind::Retried,
        EventKind::Failed => _ = EventKind::Failed,
        EventKind::Cancelled => _ = EventKind::Cancelled,
        EventKind::LeaseLost => _ = EventKind::LeaseLost,
        _ => {}
    }
}

fn hold(it: Hold) {
    match it {
        Hold::Unfinished => _ = Hold::Unfinished,
        Hold::For(value) => _ = Hold::For(identity::<Duration>(value)),
        Hold::Forever => _ = Hold::Forever,
        _ => {}
    }
}

fn missed_slots(it: MissedSlots) {
    match it {
        MissedSlots::RunOnce => _ = MissedSlots::RunOnce,
        MissedSlots::Skip => _ = MissedSlots::Skip,
        MissedSlots::CatchUp(value) => _ = MissedSlots::CatchUp(identity::<u32>(value)),
        _ => {}
    }
}

fn priority(it: Priority) {
    match it {
        Priority::High => _ = Priority::High,
        Priority::Normal => _ = Priority::Normal,
        Priority::Low => _ = Priority::Low,
        _ => {}
    }
}

fn progress(it: Progress) {
    let _: u64 = it.done;
    let _: u64 = it.total;
}

fn pushed(it: Pushed) {
    match it {
        Pushed::New(value) => _ = Pushed::New(identity::<JobId>(value)),
        Pushed::Duplicate(value) => _ = Pushed::Duplicate(identity::<JobId>(value)),
    }
}

fn repaired(it: Repaired) {
    let _: u64 = it.queues;
    let _: u64 = it.jobs;
    let _: u64 = it.lost_records;
    let _: Vec<String> = it.problems;
}

fn state(it: State) {
    match it {
        State::Ready => _ = State::Ready,
        State::Scheduled => _ = State::Scheduled,
        State::Running => _ = State::Running,
        State::Completed => _ = State::Completed,
        State::Failed => _ = State::Failed,
        State::Cancelled => _ = State::Cancelled,
        _ => {}
    }
}

fn stats(it: Stats) {
    let _: String = it.name;
    let _: Codec = it.codec;
    let _: bool = it.paused;
    let _: Counts = it.counts;
    let _: Totals = it.totals;
    let _: Option<Duration> = it.next_waited;
}

fn totals(it: Totals) {
    let _: u64 = it.pushed;
    let _: u64 = it.popped;
    let _: u64 = it.claimed;
    let _: u64 = it.completed;
    let _: u64 = it.retried;
    let _: u64 = it.failed;
    let _: u64 = it.cancelled;
    let _: u64 = it.leases_lost;
}

fn verified(it: Verified) {
    let _: u64 = it.queues;
    let _: u64 = it.jobs;
    let _: u64 = it.keys;
    let _: u64 = it.schedules;
}

const _: () = {
    use EventKind::*;
    let kinds = [Pushed, Popped, Claimed, Completed, Retried, Failed, Cancelled, LeaseLost];
    let mut index = 0;
    while index < kinds.len() {
        assert!(kinds[index] as usize == index, "programs may cast an `EventKind` to its number");
        index += 1;
    }
};

/// The channel's errors are the standard library's own, and events come on crossbeam's receiver.
fn reexports(
    errors: (
        mpsc::RecvError,
        mpsc::RecvTimeoutError,
        mpsc::TryRecvError,
        mpsc::SendError<u8>,
        mpsc::TrySendError<u8>,
    ),
    receiver: sledq::crossbeam_channel::Receiver<Event>,
    result: sledq::Result<u8>,
) {
    use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
    let _: (RecvError, RecvTimeoutError, TryRecvError, SendError<u8>, TrySendError<u8>) = errors;
    let _: ::crossbeam_channel::Receiver<Event> = receiver;
    let _: std::result::Result<u8, Error> = result;
}
