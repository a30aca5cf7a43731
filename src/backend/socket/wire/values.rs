//! The arguments and answers of the calls.

use super::codec::{Get, In, Out, Put, fields, plain, variants};
use crate::engine::state::record_layout::{encode_record, parse_record};
use crate::model::{
    Ack, Backoff, BatchChange, BatchId, BatchStatus, BoxedOptions, BulkChange, Changed, ChannelSide, Codec,
    Condition, Counts, Cursor, Durability, Encoded, Encoding, Ending, EventKind, FlowOptions, GroupChange,
    GroupRule, GroupStatus, HistoryRequest, Hold, Job, JobChange, JobEvent, JobId, JobOptions, Latency,
    LeaseNo, LeaseToken, Limits, LostClaims, Membership, Migrated, NamedBatch, NewJob, OwnedSettlement,
    PageRequest, PendingPush, PoolEnd, PoolId, PoolSource, PoolStanding, PoolTake, Prerequisite, Priority,
    Progress, Pushed, QueueId, QueueInfo, QueueOptions, QueueSettings, QueueSignal, QueueStatus, Record,
    RequestId, Retention, Sample, Schedule, ScheduleInfo, SendMode, SendOutcome, SessionId, SettingChange,
    SizeLimits, Standing, Start, State, Stats, StoredJson, TakeMode, TakeOutcome, TakeRequest, TakenJob,
    TakenJobs, Ticket, Timestamp, Timing, Topic, UniqueKey, Verified, Wait, When, Writer,
};

fields! {
    JobId { 0 }
    QueueId { 0 }
    BatchId { 0 }
    PoolId { 0 }
    LeaseNo { 0 }
    SessionId { 0 }
    Ticket { 0 }
    Timestamp { 0 }
    LostClaims { 0 }
    Changed { jobs, needed_by_flows, keys_taken }
    RequestId { slot, number }
    SizeLimits { payload_bytes, commit_bytes }
    LeaseToken { queue, id, lease }
    Encoded { bytes, encoding }
    Backoff { first, cap }
    Limits { max_running, min_interval }
    Retention { max_count, max_age, max_bytes }
    Progress { done, total }
    PendingPush { index; commit }
    FlowOptions { membership, prerequisites, when, named }
    NamedBatch { id, name; store }
    JobOptions { score, priority, start, max_attempts, backoff, time_limit, group, hold, flow }
    NewJob { queue, payload, options, key }
    Ack { token, result, waits_as }
    TakeRequest { queue, mode, max, as_receiver, wait, confirms }
    TakenJob { token, record, max_attempts, payload }
    Cursor { state, lane, rank, id }
    PageRequest { state, after, is_reversed, max }
    Job { queue, encoding, result_encoding, cursor, max_attempts, batch, worker, record, body, damage }
    JobEvent { kind, queue, id, at, attempt, duration, error }
    GroupStatus { name, running, limits, throttled_for, paused_until }
    Timing { count, total }
    Sample { start, pushed, done, retried, failed, leases_lost, backlog, waiting, running }
    Counts { ready, scheduled, running, completed, failed, cancelled, waiting }
    QueueInfo { id, name, codec }
    QueueOptions { codec, lease, max_attempts, backoff, keep_completed, keep_results, keep_failed, keep_cancelled, version, description }
    QueueStatus { counts, bound, is_closed, is_stopped, is_paused, num_waiting }
    PoolSource { queue, weight, max_workers, feeds }
    PoolStanding { id, sources, busy, ends_when_finished }
    Standing { claims, bounds, closed, closing_sets, ends, stopped, pools, name }
}

variants! {
    Durability { 0 ProcessCrash, 1 Accepted, 2 PowerLoss }
    Codec { 0 Bincode, 1 Json }
    Encoding { 0 Bincode(shape), 1 Json }
    State { 0 Ready, 1 Scheduled, 2 Running, 3 Completed, 4 Failed, 5 Cancelled, 6 Waiting }
    EventKind { 0 Pushed, 1 Popped, 2 Claimed, 3 Completed, 4 Retried, 5 Failed, 6 Cancelled, 7 LeaseLost, 8 Waited, 9 Unblocked }
    Priority { 0 High, 1 Normal, 2 Low }
    Start { 0 Now, 1 After(delay), 2 At(time) }
    Hold { 0 Unfinished, 1 For(time), 2 Forever, 3 UntilStarted }
    When { 0 Succeeded, 1 Finished }
    Membership { 0 Inherited, 1 Of(batch), 2 None }
    Prerequisite { 0 Job(id), 1 Batch(id), 2 Pending(job) }
    Pushed { 0 New(id), 1 Duplicate(id) }
    SendMode { 0 Buffered(wait), 1 TryRendezvous }
    SendOutcome { 0 Stored(id), 1 NobodyWaiting, 2 Disconnected }
    TakeMode { 0 Pop, 1 Lease, 2 UnconfirmedLease, 3 UntilSettled, 4 Blameless, 5 InHand }
    TakeOutcome<TakenJobs> { 0 Taken(jobs), 1 Nothing, 2 Ended }
    HistoryRequest { 0 Recent, 1 Minutes(queue, span) }
    Ending { 0 Finished, 1 Stopped }
    PoolEnd { 0 Now, 1 WhenFinished }
    PoolTake { 0 Taken(jobs), 1 Nothing, 2 Ended(ending) }
    ChannelSide { 0 Sender, 1 Receiver }
    QueueSignal { 0 Close, 1 Stop, 2 Attach(side), 3 Detach(side) }
    SettingChange { 0 Paused(paused), 1 Limits(limits), 2 DefaultGroupLimits(limits) }
    GroupChange { 0 Limits(limits), 1 PausedUntil(time) }
    JobChange { 0 Cancel, 1 Retry, 2 Reschedule(time), 3 SetScore(score), 4 Purge, 5 CancelWith(reason) }
    BulkChange { 0 Clear, 1 Purge { state, min_age }, 2 Retry { state, min_age } }
    BatchChange { 0 Seal, 1 KeepFor(time), 2 Cancel, 3 Retry, 4 Delete }
    Migrated { 0 Converted(payload), 1 Rewritten(payload), 2 Unchanged, 3 Unreadable(reason) }
    Condition { 0 Work, 1 Message, 2 WorkOrFinished, 3 Stopped }
    Topic {
        0 Queue(queue, condition), 1 Room(queue, jobs, ticket), 2 End(id), 3 Handover(queue, id), 4 Lost(token),
        5 Pool(pool), 6 Shutdown(pool), 7 Time,
    }
    OwnedSettlement { 0 Pop, 1 Retry { error, after }, 2 Fail { error }, 3 Release, 4 Snooze(delay), 5 Lost { crashed } }
}

plain! {
    // An owner sleeps in no call of a client, so no other wait can travel.
    Wait: |wait, out| if let Wait::Elsewhere(place) = wait { Some(place) } else { None }.put(out),
        |input| Some(input.get::<Option<_>>()?.map_or(Wait::Never, Wait::Elsewhere));
    Record: |record, out| out.bytes.long(&encode_record(record)), |input| parse_record(input.bytes.long()?);
    UniqueKey: |key, out| key.text().put(out), |input| UniqueKey::new(&input.get::<String>()?).ok();
    BoxedOptions: |options, out| (**options).put(out), |input| input.get::<JobOptions>().map(BoxedOptions::from);
    Box<Encoded>: |value, out| (**value).put(out), |input| input.get().map(Box::new);
    Box<FlowOptions>: |flow, out| (**flow).put(out), |input| input.get().map(Box::new);
    QueueSettings: |settings, out| out.json(settings), |input| input.json();
    GroupRule: |rule, out| out.json(rule), |input| input.json();
    Stats: |stats, out| out.json(stats), |input| input.json();
    BatchStatus: |status, out| out.json(status), |input| input.json();
    Latency: |latency, out| out.json(latency), |input| input.json();
    Verified: |verified, out| out.json(verified), |input| input.json();
    Schedule: |schedule, out| out.json(&StoredJson(schedule.clone())), |input| input.json().map(|StoredJson(schedule)| schedule);
    ScheduleInfo: |info, out| out.json(&StoredJson(info.clone())), |input| input.json().map(|StoredJson(info)| info);
}
