//! The trials by name, and the rows that compare them.

use std::time::Duration;

use sledq::Durability::{Accepted, PowerLoss, ProcessCrash};
use sledq::{Codec, Compression};

use crate::buffers::{self, Cap};
use crate::ceiling::{self, Taking};
use crate::growth::{self, COST};
use crate::ours::{self, Scores::Equal, Scores::Random, claim_and_ack, pop};
use crate::trial::{ALL, BATCH, Outcome, PEAK_MIB, RATE, Trial};
use crate::{
    dashboard, engines, files, flows, frontier, html, neighbours, processes, servers, shell, sqlite, structs,
    synced, threads, updates,
};

/// Slow peers get fewer jobs, to keep the run short. A smaller backlog can only favour them.
pub fn run(name: &str, trial: &Trial) -> Outcome {
    match name {
        "pop" => ours::cycle(trial, ALL, Equal, pop),
        "shallow" => ours::cycle(trial, 100, Equal, pop),
        "claim" => ours::cycle(trial, ALL, Equal, claim_and_ack),
        "batches" => ours::batches(trial),
        "interleaved" => ours::interleaved(trial),
        "few failures" => ours::few_failures(trial),
        "frugal" => ours::frugal(trial),
        "random" => ours::cycle(trial, ALL, Random, claim_and_ack),
        "blocks" => ours::cycle(&trial.blocks(), ALL, Equal, pop),
        "pages" => ours::cycle(&trial.pages(), ALL, Equal, pop),
        "drain" => ours::drain(trial, 0),
        "drain beside scheduled" => ours::drain(trial, trial.jobs),
        "1 million" => ours::life(trial, Equal),
        "10 million" => ours::life(&trial.times(10.0), Equal),
        "10 million random" => ours::life(&trial.times(10.0), Random),
        "latency" => ours::push_latency(trial, Duration::ZERO),
        "paced latency" => ours::push_latency(&trial.times(0.5), Duration::from_micros(20)),
        "idle" => ours::idle(trial),
        "beside steady" => neighbours::beside_steady_pushes(&trial.times(0.25)),
        "beside huge" => neighbours::beside_huge_payloads(&trial.times(0.5)),
        "uncapped" => buffers::pushes(trial, Cap::None),
        "at max_bytes" => buffers::pushes(trial, Cap::Queue),
        "at max_disk_bytes" => buffers::pushes(trial, Cap::Store),
        "sets" => buffers::sets(trial),
        "beside expiry" => buffers::beside_expiry(trial, Equal),
        "beside random expiry" => buffers::beside_expiry(trial, Random),
        "twenty stores" => neighbours::twenty_stores(trial),
        "mpsc" => threads::our_channel(trial),
        "deep mpsc" => threads::our_deep_channel(trial),
        "4 and 4" => threads::four_and_four(trial),
        "accepted" => synced::pushes(&trial.times(0.02), Accepted, 1),
        "accepted 16" => synced::pushes(&trial.times(0.16), Accepted, 16),
        "accepted tasks" => synced::pushes_of_tasks(&trial.times(0.16), 16),
        "accepted claims" => synced::claims(&trial.times(0.02)),
        "accepted batches" => synced::batches(trial, Accepted),
        "unsynced batches" => synced::batches(trial, ProcessCrash),
        "accepted follow-ups" => synced::follow_ups(&trial.times(0.5), Accepted),
        "unsynced follow-ups" => synced::follow_ups(&trial.times(0.5), ProcessCrash),
        "synced" => synced::pushes(&trial.times(0.01), PowerLoss, 1),
        "synced 16" => synced::pushes(&trial.times(0.08), PowerLoss, 16),
        "pool" => threads::pool(trial, 4),
        "wake" => threads::our_wake(trial),
        "urls" => frontier::our_urls(&trial.times(5.0)),
        "replacing in 10 million" => updates::deep(&trial.times(10.0)),
        "replacing one key" => updates::one_key(trial),
        "html" => html::page_queue(trial, Compression::None),
        "html with LZ4" => html::page_queue(trial, Compression::Lz4),
        "1 group" => frontier::claims(trial, 1, 0),
        "100 groups" => frontier::claims(trial, 100, 0),
        "100 groups, 1 throttled" => frontier::claims(trial, 100, trial.jobs),
        "100,000 groups" => frontier::claims(trial, 100_000, 0),
        "struct" => structs::unchanged(trial, Codec::Bincode),
        "struct in JSON" => structs::unchanged(trial, Codec::Json),
        "struct without shapes" => structs::without_shapes(trial),
        "changed struct" => structs::changed(trial),
        "N pushers" => growth::pushers(&trial.times(0.1)),
        "10N pushers" => growth::pushers(trial),
        "N schedules" => growth::schedules(&trial.times(0.1)),
        "10N schedules" => growth::schedules(trial),
        "N due" => growth::due_at_once(&trial.times(0.1)),
        "10N due" => growth::due_at_once(trial),
        "N undecodable" => growth::undecodable(&trial.times(0.1)),
        "10N undecodable" => growth::undecodable(trial),
        "N queues" => growth::queues(&trial.times(0.1)),
        "10N queues" => growth::queues(trial),
        "N waiters" => growth::waiters(&trial.times(0.1)),
        "10N waiters" => growth::waiters(trial),
        "N acks" => growth::random_acks(&trial.times(0.1)),
        "10N acks" => growth::random_acks(trial),
        "batch" => flows::batch(trial),
        "kept" => flows::kept(trial),
        "N dependents" => flows::fan(&trial.times(0.1)),
        "10N dependents" => flows::fan(trial),
        "N links" => flows::chain(&trial.times(0.01)),
        "10N links" => flows::chain(&trial.times(0.1)),
        "N waiting" => flows::members_beside_dependents(&trial.times(0.002)),
        "10N waiting" => flows::members_beside_dependents(&trial.times(0.02)),
        "async" => ours::in_a_task(trial),
        "socket" => processes::socket(&trial.times(0.05)),
        "socket batches" => processes::socket_batches(&trial.times(0.5)),
        "4 processes" => processes::four(&trial.times(0.2), "shared"),
        "4 on sqlite" => processes::four(&trial.times(0.05), "sqlite"),
        #[cfg(unix)]
        "redis socket" => servers::redis_on_its_socket(&trial.times(0.02)),
        "no pages" => dashboard::slowest_page(trial, 0),
        "pages of 10 million" => dashboard::slowest_page(&trial.times(10.0), 1),
        "pages of many queues" => dashboard::slowest_page(&trial.times(0.1), trial.jobs / 100),
        "watched" => dashboard::work(trial, true),
        "unwatched" => dashboard::work(trial, false),
        "load" => shell::load(trial),
        "library load" => shell::library_load(trial),
        "work" => shell::work(&trial.times(0.01)),
        "run" => shell::run(&trial.times(0.01)),
        "parallel" => shell::parallel(&trial.times(0.01)),
        "xargs" => shell::xargs(&trial.times(0.01)),
        "yaque" => files::yaque_deep(trial),
        "yaque batches" => files::yaque_batches(trial),
        "yaque shallow" => files::yaque(trial, 100),
        "yaque channel" => files::yaque_channel(trial),
        "queue-file" => files::queue_file(&trial.times(0.25)),
        "bare" => files::bare(trial),
        "bare pages" => files::bare_then_synced(&trial.pages()),
        "bare synced" => files::synced_appends(&trial.times(0.01)),
        "system call" => files::system_call(trial),
        "ceiling claims" => ceiling::cycle(trial, Taking::Claim, 1),
        "ceiling batches" => ceiling::cycle(trial, Taking::Claim, BATCH),
        "ceiling blocks" => ceiling::cycle(&trial.blocks(), Taking::Pop, 1),
        "ceiling pages" => ceiling::cycle(&trial.pages(), Taking::Pop, 1),
        "walrus" => engines::walrus(trial),
        "fjall" => engines::fjall(&trial.times(0.25)),
        "okaywal" => engines::okaywal(&trial.times(0.01), 1),
        "okaywal 16" => engines::okaywal(&trial.times(0.04), 16),
        "std channel" => threads::std_channel(trial),
        "crossbeam wake" => threads::crossbeam_wake(trial),
        "sqlite" => sqlite::jobs(&trial.times(0.1), Equal),
        "sqlite synced" => sqlite::synced_jobs(&trial.times(0.01)),
        "sqlite batches" => sqlite::batches(trial),
        "sqlite random" => sqlite::jobs(&trial.times(0.1), Random),
        "sqlite urls" => frontier::sqlite_urls(&trial.times(0.5)),
        "beanstalkd" => servers::beanstalkd(&trial.times(0.02)),
        "redis" => servers::redis(&trial.times(0.02)),
        _ if let Some(figures) = crate::postgres::run(name, trial) => figures,
        _ => Err(format!("there is no trial named {name:?}").into()),
    }
}

pub fn is_long(name: &str) -> bool {
    ["10 million", "urls", "idle", "N ", "pages of", "a million"].iter().any(|word| name.contains(word))
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// Not a ratio: how far the figure may be above the peer's.
    AtMostMore(f64),
    None,
}

pub struct Row {
    pub name: &'static str,
    pub trial: &'static str,
    pub figure: &'static str,
    pub unit: &'static str,
    /// What to call the peer, and its trial. With one, the target is for the ratio.
    pub beside: Option<(&'static str, &'static str)>,
    pub target: Target,
}

/// The rows that the manual shows, each by its trial and that of its peer.
const SUMMARY: &[(&str, Option<&str>)] = &[
    ("deep mpsc", Some("yaque")),
    ("shallow", Some("yaque shallow")),
    ("mpsc", Some("yaque channel")),
    ("pop", Some("walrus")),
    ("claim", Some("sqlite")),
    ("claim", Some("ceiling claims")),
    ("claim", Some("fjall")),
    ("batches", Some("sqlite batches")),
    ("batches", Some("ceiling batches")),
    ("random", Some("sqlite random")),
    ("accepted", Some("bare synced")),
    ("accepted 16", Some("bare synced")),
    ("accepted claims", Some("sqlite synced")),
    ("accepted batches", Some("unsynced batches")),
    ("blocks", Some("ceiling blocks")),
    ("pages", Some("ceiling pages")),
    ("struct", Some("struct without shapes")),
    ("urls", Some("sqlite urls")),
    ("4 processes", Some("4 on sqlite")),
    ("run", Some("xargs")),
    ("server", Some("server by hand")),
    ("server pool", Some("graphile-worker in batches")),
    ("claim", None),
    ("10 million", None),
    ("urls", None),
    ("beside steady", None),
];

impl Row {
    pub fn is_in_summary(&self) -> bool {
        SUMMARY.contains(&(self.trial, self.beside.map(|(_, trial)| trial)))
    }

    pub fn trials(&self) -> impl Iterator<Item = &'static str> + use<> {
        [Some(self.trial), self.beside.map(|(_, trial)| trial)].into_iter().flatten()
    }
}

pub fn all() -> Vec<Row> {
    use Target::{AtLeast, AtMost, AtMostMore, None};
    let speed = |name, trial, peer, peer_trial, target| Row {
        name,
        trial,
        figure: RATE,
        unit: "/s",
        beside: Some((peer, peer_trial)),
        target,
    };
    let alone =
        |name, trial, figure, unit, target| Row { name, trial, figure, unit, beside: Option::None, target };
    let memory = |name, trial, limit| alone(name, trial, PEAK_MIB, " MiB", AtMost(limit));
    let page = |name, trial| Row {
        figure: dashboard::PAGE,
        unit: " ms",
        ..speed(name, trial, "an empty store", "no pages", AtMost(50.0))
    };
    let claim_on_server = |name, trial| Row {
        figure: crate::postgres::CLAIM,
        unit: " µs",
        ..speed(name, trial, "a new store", "new server", AtMost(2.0))
    };
    let growth = |name, figure, [small, large]: [_; 2], peer| Row {
        figure,
        unit: " µs",
        ..speed(name, large, peer, small, AtMost(3.0))
    };
    vec![
        speed("mpsc, send all, receive all", "deep mpsc", "yaque", "yaque", AtLeast(1.6)),
        speed("push all, pop all", "pop", "yaque", "yaque", None),
        speed("push all, pop all", "pop", "walrus", "walrus", None),
        speed("push all, pop all", "pop", "queue-file", "queue-file", AtLeast(1.0)),
        speed("push all, pop all", "pop", "bare write and read", "bare", None),
        speed("push and pop, 100 deep", "shallow", "yaque", "yaque shallow", AtLeast(2.0)),
        speed("mpsc, two threads", "mpsc", "yaque", "yaque channel", AtLeast(2.2)),
        speed("mpsc, two threads", "mpsc", "std's channel", "std channel", None),
        speed("push, claim, ack", "claim", "SQLite", "sqlite", AtLeast(50.0)),
        speed("push, claim, ack", "claim", "the ceiling", "ceiling claims", AtLeast(0.6)),
        speed("push, claim, ack", "claim", "a queue on fjall", "fjall", None),
        speed("push, claim, ack", "claim", "beanstalkd", "beanstalkd", AtLeast(10.0)),
        speed("push, claim, ack", "claim", "Redis", "redis", AtLeast(10.0)),
        speed("the same, 100 to a commit", "batches", "SQLite", "sqlite batches", AtLeast(5.0)),
        speed("the same, 100 to a commit", "batches", "the ceiling", "ceiling batches", AtLeast(0.7)),
        speed("buffers: sets of 500", "sets", "yaque's batches", "yaque batches", AtLeast(1.5)),
        speed("buffers: pushes that drop at max_bytes", "at max_bytes", "no cap", "uncapped", AtLeast(0.7)),
        speed(
            "buffers: pushes that drop at max_disk_bytes",
            "at max_disk_bytes",
            "no cap",
            "uncapped",
            AtLeast(0.7),
        ),
        alone(
            "buffers: small queue beside a million expiries: longest",
            "beside expiry",
            "max",
            " ms",
            AtMost(20.0),
        ),
        alone("buffers: the same with random scores", "beside random expiry", "max", " ms", AtMost(20.0)),
        speed("a hundred interleaved queues", "interleaved", "one queue", "pop", None),
        speed("one job in a thousand fails", "few failures", "none fails", "claim", None),
        alone("one job in a thousand fails: disk", "few failures", "disk MiB", " MiB", AtMost(100.0)),
        speed("16 MiB of memory", "frugal", "the default budget", "pop", AtLeast(0.5)),
        speed("random scores", "random", "SQLite", "sqlite random", AtLeast(10.0)),
        speed("random scores", "random", "equal scores", "claim", AtLeast(0.5)),
        speed("4 producers, 4 consumers", "4 and 4", "one thread", "claim", AtLeast(0.7)),
        speed(
            "by default: pushes, 1 thread",
            "accepted",
            "append and fdatasync",
            "bare synced",
            AtLeast(0.9),
        ),
        speed(
            "by default: pushes, 16 threads",
            "accepted 16",
            "append and fdatasync",
            "bare synced",
            AtLeast(6.0),
        ),
        speed(
            "by default: pushes, 16 tasks",
            "accepted tasks",
            "append and fdatasync",
            "bare synced",
            AtLeast(6.0),
        ),
        speed(
            "by default: push, claim, ack",
            "accepted claims",
            "SQLite, FULL",
            "sqlite synced",
            AtLeast(3.0),
        ),
        speed(
            "by default: pushes, 1,000 to a call",
            "accepted batches",
            "unsynced",
            "unsynced batches",
            AtLeast(0.8),
        ),
        speed(
            "by default: a handler's follow-ups",
            "accepted follow-ups",
            "unsynced",
            "unsynced follow-ups",
            AtLeast(0.9),
        ),
        speed("PowerLoss, 1 thread", "synced", "append and fdatasync", "bare synced", AtLeast(0.85)),
        speed("PowerLoss, 16 threads", "synced 16", "append and fdatasync", "bare synced", AtLeast(6.0)),
        speed("PowerLoss, 1 thread", "synced", "okaywal", "okaywal", None),
        speed("PowerLoss, 16 threads", "synced 16", "okaywal", "okaywal 16", None),
        speed("4 KiB payloads", "blocks", "the ceiling", "ceiling blocks", AtLeast(0.85)),
        speed("64 KiB payloads", "pages", "the ceiling", "ceiling pages", AtLeast(0.85)),
        speed("64 KiB payloads", "pages", "bare write and read", "bare pages", None),
        speed(
            "claims, 1 million scheduled",
            "drain beside scheduled",
            "none scheduled",
            "drain",
            AtLeast(1.0 / 1.2),
        ),
        speed("pool of 4, empty handlers", "pool", "claim and ack loop", "drain", AtLeast(0.5)),
        speed("5 million unique pushes", "urls", "SQLite", "sqlite urls", AtLeast(3.0)),
        alone(
            "updates: a replacement deep in 10 million, in unique pushes",
            "replacing in 10 million",
            updates::COST,
            "x",
            AtMost(3.0),
        ),
        alone(
            "updates: growth of the disk over a million replacements",
            "replacing one key",
            updates::GROWTH,
            "x",
            AtMost(1.25),
        ),
        speed("compression: HTML pages", "html with LZ4", "none", "html", AtLeast(1.5)),
        Row {
            figure: html::DISK_MIB,
            unit: " MiB",
            ..speed("compression: their disk", "html with LZ4", "none", "html", AtMost(1.0 / 3.0))
        },
        speed("claims, 100,000 groups", "100,000 groups", "one group", "1 group", AtLeast(0.4)),
        speed(
            "claims, a throttled group",
            "100 groups, 1 throttled",
            "none throttled",
            "100 groups",
            AtLeast(0.8),
        ),
        speed("a struct of ten fields", "struct", "bare bincode", "struct without shapes", AtLeast(0.85)),
        speed("a struct of ten fields", "struct", "Codec::Json", "struct in JSON", AtLeast(1.0)),
        speed("a struct that has changed", "changed struct", "Codec::Json", "struct in JSON", None),
        speed("flows: a batch of a million", "batch", "plain jobs", "claim", AtLeast(0.7)),
        speed("flows: a batch of a million", "batch", "plain jobs, all kept", "kept", None),
        speed("async: push, claim, ack", "async", "blocking calls", "claim", AtLeast(0.7)),
        speed("socket: one call at a time", "socket", "Redis on its socket", "redis socket", AtLeast(1.5)),
        speed("socket: 100 to a commit", "socket batches", "the local store", "batches", AtLeast(0.3)),
        speed("socket: four processes", "4 processes", "SQLite", "4 on sqlite", AtLeast(3.0)),
        speed("command: work on true", "work", "xargs -P", "xargs", AtLeast(0.8)),
        speed("command: run on true", "run", "xargs -P", "xargs", AtLeast(0.9)),
        speed("command: run on true", "run", "GNU parallel", "parallel", AtLeast(3.0)),
        speed("command: push lines", "load", "library pushes", "library load", AtLeast(1.0)),
        speed("10 million jobs", "10 million", "1 million", "1 million", AtLeast(0.65)),
        Row {
            figure: "wake",
            unit: " µs",
            ..speed("waking a consumer", "wake", "crossbeam-channel", "crossbeam wake", AtMost(3.0))
        },
        Row {
            figure: PEAK_MIB,
            unit: " MiB",
            ..speed("10 million jobs: peak memory", "10 million", "1 million", "1 million", AtMost(1.25))
        },
        speed(
            "PostgreSQL: push, claim, ack",
            "server",
            "a hand-written loop",
            "server by hand",
            AtLeast(0.8),
        ),
        speed(
            "PostgreSQL: a pool of 24",
            "server pool",
            "graphile-worker in batches",
            "graphile-worker in batches",
            AtLeast(1.0),
        ),
        speed(
            "PostgreSQL: the same pool",
            "server pool",
            "graphile-worker by default",
            "graphile-worker",
            AtLeast(1.0),
        ),
        Row {
            beside: Some(("100 groups", "server with 100 groups")),
            ..claim_on_server("PostgreSQL: a claim beside 10,000 waiting groups", "server with 10,000 groups")
        },
        claim_on_server("PostgreSQL: a claim with a million queued", "server with a million"),
        claim_on_server("PostgreSQL: a claim after a million", "server after a million"),
        page("dashboard: slowest page, 10 million jobs", "pages of 10 million"),
        page("dashboard: slowest page, 10,000 queues", "pages of many queues"),
        speed(
            "dashboard: push, claim, ack while open",
            "watched",
            "no page open",
            "unwatched",
            AtLeast(0.95),
        ),
        growth("growth: a job from 1,000 blocked pushers", COST, ["N pushers", "10N pushers"], "100"),
        growth("growth: first claim of a million due", COST, ["N due", "10N due"], "100,000"),
        growth(
            "growth: a batch over 100,000 undecodable",
            COST,
            ["N undecodable", "10N undecodable"],
            "10,000",
        ),
        growth("growth: a lookup by id, 100,000 queues", "lookup", ["N queues", "10N queues"], "10,000"),
        growth("growth: a job of a pool, 100,000 queues", "pool", ["N queues", "10N queues"], "10,000"),
        growth("growth: verifying one of 100,000 queues", "verify", ["N queues", "10N queues"], "10,000"),
        growth("growth: waking one of 2,000 waiters", COST, ["N waiters", "10N waiters"], "200"),
        growth("growth: an ack among a million claims", COST, ["N acks", "10N acks"], "100,000"),
        Row {
            target: None,
            ..growth("growth: longest claim, 5,000 schedules", COST, ["N schedules", "10N schedules"], "500")
        },
        alone("growth: longest claim, 5,000 schedules", "10N schedules", COST, " µs", AtMost(100_000.0)),
        growth(
            "flows: releasing one of a million dependents",
            COST,
            ["N dependents", "10N dependents"],
            "100,000",
        ),
        growth("flows: joining a batch that 20,000 wait for", COST, ["N waiting", "10N waiting"], "2,000"),
        growth("flows: cancelling one of a chain of 100,000", COST, ["N links", "10N links"], "10,000"),
        alone("flows: small queue beside that release: longest", "10N dependents", "max", " ms", None),
        alone("flows: small queue beside that cancel: longest", "10N links", "max", " ms", None),
        Row {
            figure: PEAK_MIB,
            unit: " MiB",
            ..speed(
                "flows: a batch of a million: peak memory",
                "batch",
                "plain jobs",
                "claim",
                AtMostMore(32.0),
            )
        },
        memory("10 million jobs: peak memory", "10 million", 48.0),
        memory("10 million random: peak memory", "10 million random", 128.0),
        memory("push, claim, ack: peak memory", "claim", 32.0),
        memory("16 MiB of memory: peak memory", "frugal", 32.0),
        alone("twenty stores: peak memory", "twenty stores", PEAK_MIB, " MiB", None),
        alone("twenty stores: memory once closed", "twenty stores", "closed MiB", " MiB", None),
        memory("100 deep: peak memory", "shallow", 32.0),
        memory("5 million unique pushes: peak memory", "urls", 256.0),
        alone("10 million jobs: disk over payload", "10 million", "disk", "x", AtMost(2.0)),
        alone("10 million random: disk over payload", "10 million random", "disk", "x", AtMost(2.5)),
        alone("10 million jobs: reopen over fill", "10 million", "reopen %", "%", AtMost(5.0)),
        alone("10 million jobs: lookup by id", "10 million", "lookup ms", " ms", AtMost(1.0)),
        alone("10 million random: lookup by id", "10 million random", "lookup ms", " ms", AtMost(10.0)),
        alone("push latency: p50", "latency", "p50", " µs", None),
        alone("push latency: p99", "latency", "p99", " µs", None),
        alone("push latency: p99.9", "latency", "p99.9", " µs", None),
        alone("push latency: longest", "latency", "max", " µs", None),
        alone("push latency at 50,000/s: p99.9", "paced latency", "p99.9", " µs", None),
        alone("push latency at 50,000/s: longest", "paced latency", "max", " µs", None),
        alone("small queue beside 50,000/s: longest", "beside steady", "max", " ms", AtMost(5.0)),
        alone("small queue beside 64 MiB payloads: longest", "beside huge", "max", " ms", AtMost(50.0)),
        alone("one system call", "system call", "ns", " ns", None),
        alone("idle store: processor", "idle", "cpu %", "%", None),
    ]
}
