//! The dashboard over a temporary store in which made-up jobs keep coming, failing and finishing.
//!
//! ```sh
//! cargo run --features web --example demo
//! ```

use std::error::Error;
use std::net::Ipv4Addr;
use std::thread::{self, sleep};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use sledq::web::Dashboard;
use sledq::{
    Backoff, Failure, JobOptions, Limits, PersistentQueue, QueueOptions, Retention, Schedule, ServeOptions,
    Store, Work,
};

const HOSTS: [&str; 5] = ["docs.example", "shop.example", "news.example", "wiki.example", "slow.example"];
const TICK: Duration = Duration::from_millis(50);
/// The load rises and falls in waves of this length.
const WAVE_SECONDS: f64 = 90.0;

type Queue = PersistentQueue<Value>;

fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let store = Store::open(dir.path().join("demo"))?;
    let options = QueueOptions::new()
        .codec(sledq::Codec::Json)
        .max_attempts(3)
        .backoff(Backoff::fixed(Duration::from_secs(4)))
        .keep_results(Retention::newest(1000));
    let [mail, links, thumbnails, albums, exports] = ["mail", "links", "thumbnails", "albums", "exports"]
        .map(|name| store.queue_with::<Value>(name, options.clone()));
    let (mail, links, thumbnails, albums, exports) = (mail?, links?, thumbnails?, albums?, exports?);

    links.set_default_group_limits(Limits::new().max_running(2).min_interval(Duration::from_millis(200)))?;
    links.pause_group("slow.example", SystemTime::now() + Duration::from_secs(600))?;
    mail.schedule(
        "digest",
        Schedule::cron("0 9 * * 1-5", "Europe/Berlin")?,
        &json!({ "template": "digest" }),
    )?;
    exports.schedule(
        "hourly totals",
        Schedule::every(Duration::from_secs(3600))?,
        &json!({ "table": "totals" }),
    )?;
    exports.push(&json!({ "table": "orders", "up_to_id": 9_007_199_254_740_993_u64 }))?;
    exports.pause()?;

    let share = |workers| ServeOptions::new().max_workers(workers);
    let pool = store.pool(15).serve_with(&mail, share(4), send_mail).serve_with(&links, share(6), fetch);
    let pool = pool
        .serve_with(&thumbnails, share(3), resize)
        .serve_with(&albums, share(1), resize)
        .serve_with(&exports, share(1), resize)
        .start()?;
    thread::spawn(move || keep_pushing(&mail, &links, &thumbnails, &albums));

    let (stop, mut stopped) = tokio::sync::watch::channel(());
    ctrlc::set_handler(move || stop.send_replace(()))?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let (dashboard, listener) =
            (Dashboard::new(&store)?, tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?);
        println!("Open {}", dashboard.url(listener.local_addr()?));
        tokio::select! {
            served = axum::serve(listener, axum::Router::new().fallback_service(dashboard)) => served,
            _ = stopped.changed() => Ok(()),
        }
    })?;
    pool.shutdown()?;
    Ok(store.close()?)
}

/// Ends when the store closes.
fn keep_pushing(mail: &Queue, links: &Queue, thumbnails: &Queue, albums: &Queue) -> sledq::Result<()> {
    let began = Instant::now();
    for tick in 0_u64.. {
        let load = 0.6 + 0.4 * (began.elapsed().as_secs_f64() / WAVE_SECONDS * std::f64::consts::TAU).sin();
        if fastrand::f64() < load {
            mail.push(&json!({ "to": format!("user{}@example.com", fastrand::u16(..)), "template": "receipt", "order": tick }))?;
            let host = HOSTS[fastrand::usize(..HOSTS.len())];
            links.push_with(&json!(format!("https://{host}/page/{tick}")), JobOptions::new().group(host))?;
        }
        if tick % 900 == 0 {
            push_album(tick / 900 + 1, thumbnails, albums)?;
        }
        sleep(TICK);
    }
    Ok(())
}

fn push_album(number: u64, thumbnails: &Queue, albums: &Queue) -> sledq::Result<()> {
    let batch = thumbnails.store().batch(&format!("album {number}"))?;
    for photo in 1..=120 {
        thumbnails.push_with(
            &json!({ "photo": format!("{number}/{photo}.jpg"), "width": 320 }),
            JobOptions::new().in_batch(&batch),
        )?;
    }
    let zip = albums.push_with(&json!({ "zip": number }), JobOptions::new().after_batch(&batch))?;
    for step in ["publish", "archive"] {
        albums.push_with(&json!({ step: number }), JobOptions::new().after(&[zip]))?;
    }
    batch.seal()
}

fn send_mail(mail: Value, work: &mut Work) -> Result<(), Failure> {
    work.step("render", || Ok::<_, Failure>(json!({ "subject": format!("Your order {}", mail["order"]) })))?;
    sleep(Duration::from_millis(fastrand::u64(40..300)));
    match mail["order"].as_u64().unwrap_or(1) {
        order if order % 197 == 0 => Err(Failure::permanent("550 mailbox unavailable")),
        order if order % 131 == 0 || fastrand::u8(..25) == 0 => {
            Err(Failure::retry("connecting to the mail server timed out"))
        }
        order => Ok(work.set_result(&json!({ "message_id": order }))?),
    }
}

fn fetch(_: Value, _: &mut Work) -> Result<(), Failure> {
    sleep(Duration::from_millis(fastrand::u64(80..600)));
    if fastrand::u8(..20) == 0 { Err(Failure::retry("status 503")) } else { Ok(()) }
}

fn resize(_: Value, work: &mut Work) -> Result<(), Failure> {
    for done in 1..=5 {
        sleep(Duration::from_millis(fastrand::u64(50..300)));
        work.report_progress(done, 5)?;
    }
    Ok(())
}
