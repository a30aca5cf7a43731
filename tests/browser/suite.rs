//! `sledq web` in headless Chromium. `.ci/run` installs that, nginx and PostgreSQL.
#![cfg(unix)]

mod browser;
#[path = "../support/built.rs"]
mod built;
#[path = "../support/sample_jobs.rs"]
mod sample_jobs;
#[path = "../support/server.rs"]
mod server;

use rustix::process::Signal;
use serde_json::json;

use crate::browser::{Browser, Outcome, Setup};
use crate::sample_jobs::{fill, json_queue, push_many};

const HOUR: std::time::Duration = std::time::Duration::from_secs(3600);

/// Runs each test in both setups.
macro_rules! tests {
    ($($name:ident,)*) => {
        $(mod $name {
            #[tokio::test]
            async fn on_a_local_store() -> super::Outcome {
                super::$name(super::Setup::Local).await
            }

            #[tokio::test]
            async fn on_postgres_behind_a_proxy() -> super::Outcome {
                super::$name(super::Setup::Proxied).await
            }
        })*
    };
}

tests! {
    live_updates_keep_the_selection_and_what_is_typed,
    a_search_goes_on_by_itself_and_can_be_stopped,
    a_refused_form_says_why_and_keeps_its_text,
    every_screen_fits_a_phone_and_runs_nothing_of_the_stores,
    a_double_click_changes_one_group_and_its_notice_moves_nothing,
    enter_on_a_ticked_job_changes_nothing,
    a_page_goes_on_or_says_that_it_is_out_of_date,
    typing_in_one_card_outlasts_the_saving_of_another_and_the_rest_follows_the_store,
    an_operator_gets_a_stuck_batch_moving_and_finds_its_failure,
}

async fn live_updates_keep_the_selection_and_what_is_typed(setup: Setup) -> Outcome {
    let mut browser = Browser::start(setup).await?;
    browser.until("text('.empty').includes('no queue yet') && !location.href.includes('token')").await;
    let queue = json_queue(&browser.store, "q");
    queue.push_batch(&[json!("a"), json!("b")])?;
    browser.until("text('.tiles .ready dd') == '2'").await;

    browser.page.goto("queue?queue=q").await?;
    browser.click("input[name=id][value='2']").await?;
    browser.type_in("input[name=error]", "half a wo").await?;
    queue.push(&json!("c"))?;
    browser.until("text('#states .ready b') == '3' && document.activeElement.value == 'half a wo'").await;
    browser.click("button[value=purge]").await?;
    browser.until("text('h1') == 'Purge 1 job?'").await;
    assert_eq!(queue.len(), 3);
    browser.click("main button").await?;
    browser.until("text('main .notice') == 'Purged 1 job from the queue “q”.'").await;
    assert_eq!(queue.try_iter().collect::<sledq::Result<Vec<_>>>()?, ["a", "c"]);

    browser.web = None;
    browser.until("text('#offline').includes('out of date')").await;
    Ok(())
}

async fn a_search_goes_on_by_itself_and_can_be_stopped(setup: Setup) -> Outcome {
    let browser = Browser::start(setup).await?;
    let queue = json_queue(&browser.store, "q");
    // The script's slices have 50,000 jobs. A server is too slow for two of those in a test.
    let thousands = if let Setup::Local = setup { 60 } else { 3 };
    queue.push_batch(&Vec::from_iter(
        (1..=thousands * 1000)
            .map(|id| if id % (thousands * 1000 / 3) == 0 { json!("rare") } else { json!(id) }),
    ))?;
    browser.page.goto("queue?queue=q").await?;
    browser.type_in("body", "/rare\n").await?;
    browser.until("document.querySelectorAll('#jobs .id').length == 3 && !text('.searching')").await;

    // Within one turn of the page's event loop, so that the slice cannot arrive first.
    let restart_and_stop = "byId('tail').replaceWith(byId('tail', new DOMParser().parseFromString(arguments[0], 'text/html'))); carrySearchOn(); byId('stop').click()";
    let first_slice = browser
        .page
        .execute_async("fetch(location.href).then((page) => page.text()).then(arguments[0])", Vec::new())
        .await?;
    browser.page.execute(restart_and_stop, vec![first_slice]).await?;
    browser
        .until(&format!(
            "!byId('continue').hidden && text('.searching span') == 'Looked at 1,000 of {thousands},000 jobs'"
        ))
        .await;

    browser.click("#matching").await?;
    browser.click("button[value=cancel]").await?;
    browser.until("text('h1') == 'Cancel 3 jobs?'").await;
    browser.click("main button").await?;
    browser.until("text('main .notice') == 'Cancelled 3 jobs in the queue “q”.'").await;
    Ok(())
}

async fn a_refused_form_says_why_and_keeps_its_text(setup: Setup) -> Outcome {
    let browser = Browser::start(setup).await?;
    json_queue(&browser.store, "q");
    browser.page.goto("push?queue=q").await?;
    browser.type_in("textarea", "[1,\n2").await?;
    browser.click("button[value=push]").await?;
    browser.until("text('[role=alert]').includes('not JSON')").await;
    browser.type_in("textarea", "]").await?;
    browser.type_in("input[name=group]", "g\n").await?;
    browser.until("text('h1') == 'Job 1 ready' && text('pre') == '[\\n  1,\\n  2\\n]'").await;
    Ok(())
}

async fn every_screen_fits_a_phone_and_runs_nothing_of_the_stores(setup: Setup) -> Outcome {
    let browser = Browser::start(setup).await?;
    fill(&browser.store)?;
    let name = String::from_iter(form_urlencoded::byte_serialize(browser.store.queue_names()?[0].as_bytes()));
    browser.page.set_window_size(390, 800).await?;
    for page in
        "overview queue errors charts groups settings push job flows schedules schedule workers".split(' ')
    {
        // An alert would fail the next command.
        browser
            .page
            .goto(&format!("{page}?queue={name}{}", if page == "job" { "&id=7" } else { "" }))
            .await?;
        browser
            .until(
                "text('.brand') && innerWidth <= 500 && document.documentElement.scrollWidth <= innerWidth",
            )
            .await;
    }
    Ok(())
}

async fn a_double_click_changes_one_group_and_its_notice_moves_nothing(setup: Setup) -> Outcome {
    let browser = Browser::start(setup).await?;
    let queue = json_queue(&browser.store, "q");
    for group in 10..50 {
        queue.push_with(&json!(1), sledq::JobOptions::new().group(format!("g{group}")))?;
    }
    browser.page.goto("groups?queue=q").await?;
    let button = "document.querySelector('form:has([value=g40]) button')";
    let place = format!("return {button}.getBoundingClientRect().top");
    browser.page.execute(&format!("{button}.scrollIntoView({{ block: 'center' }})"), Vec::new()).await?;
    let before = browser.page.execute(&place, Vec::new()).await?;
    browser.click("form:has([value=g40]) button").await?;
    browser.until("text('main .notice') && document.readyState == 'complete'").await;
    assert_eq!(browser.page.execute(&place, Vec::new()).await?, before);

    // The second click of the pair, which meets the next page's button in the same place.
    let second_click = format!(
        "{button}.dispatchEvent(new MouseEvent('click', {{ detail: 2, bubbles: true, cancelable: true }})); return {button}.form.ariaBusy"
    );
    assert_eq!(browser.page.execute(&second_click, Vec::new()).await?, json!(null));
    let paused = queue.groups(100)?.into_iter().filter(|group| group.paused_until().is_some());
    assert_eq!(Vec::from_iter(paused.map(|group| group.name)), ["g40"]);
    Ok(())
}

async fn enter_on_a_ticked_job_changes_nothing(setup: Setup) -> Outcome {
    let browser = Browser::start(setup).await?;
    let queue = json_queue(&browser.store, "q");
    queue.push(&json!(1)).and_then(|_| queue.try_claim()?.unwrap().fail("no"))?;
    browser.page.goto("queue?queue=q&state=failed").await?;
    browser.page.execute("window.requests = []; const send = fetch; fetch = (url, options) => (requests.push(url), send(url, options))", Vec::new()).await?;
    browser.click("input[name=id][value='1']").await?;
    browser.type_in("input[name=id][value='1']", "\n").await?;
    assert_eq!(
        browser.page.execute("return window.requests?.includes('act')", Vec::new()).await?,
        json!(false)
    );
    assert_eq!(queue.counts().failed, 1);
    Ok(())
}

async fn a_page_goes_on_or_says_that_it_is_out_of_date(setup: Setup) -> Outcome {
    let browser = Browser::start(setup).await?;
    let queue = json_queue(&browser.store, "q");
    let id = queue.push_with(&json!(1), sledq::JobOptions::new().delay(HOUR))?;
    browser.page.goto(&format!("job?id={id}")).await?;
    browser
        .page
        .execute("getSelection().selectAllChildren(document.querySelector('h1'))", Vec::new())
        .await?;
    browser.store.reschedule(id, std::time::UNIX_EPOCH)?;
    browser.until("!byId('held').hidden && text('h1').endsWith('scheduled')").await;
    browser.page.execute("getSelection().empty()", Vec::new()).await?;
    browser.until("byId('held').hidden && text('h1').endsWith('ready')").await;

    // An error on a button stops nothing.
    let spoil_and_click =
        "const form = document.querySelector('#priority form'); form.score.value = 'x'; form.do.click()";
    browser.page.execute(spoil_and_click, Vec::new()).await?;
    browser.until("text('[role=alert]').includes('“Score, lowest first”')").await;
    browser.store.cancel(id)?;
    browser.until("text('h1').endsWith('cancelled') && !text('#priority')").await;

    browser.web.as_ref().unwrap().signal(Signal::STOP)?;
    browser.until("text('#offline').includes('out of date')").await;
    browser.web.as_ref().unwrap().signal(Signal::CONT)?;
    browser.until("byId('offline').hidden").await;
    Ok(())
}

async fn typing_in_one_card_outlasts_the_saving_of_another_and_the_rest_follows_the_store(
    setup: Setup,
) -> Outcome {
    let browser = Browser::start(setup).await?;
    let queue = json_queue(&browser.store, "q");
    queue.push(&json!(1))?;
    browser.page.goto("settings?queue=q").await?;
    browser.type_in("[name=time_limit]", "5 min").await?;
    browser.type_in("[name=max_bytes]", "50 MiB").await?;
    browser.type_in("[name=expire_after]", "7 days\n").await?;
    browser.until("text('h1') == 'Save, and remove jobs?'").await;
    browser.click("main button").await?;
    let values = "['max_bytes', 'time_limit', 'max_running'].map((name) => document.querySelector(`[name=${name}]`).value).join()";
    browser.until(&format!("text('#notice') && {values} == '50MiB,5 min,'")).await;
    queue.set_limits(sledq::Limits::new().max_running(3))?;
    browser.until(&format!("{values} == '50MiB,5 min,3' && text('.cap').includes('of 50.0 MiB')")).await;
    assert_eq!(queue.settings()?.time_limit(), None);
    Ok(())
}

async fn an_operator_gets_a_stuck_batch_moving_and_finds_its_failure(setup: Setup) -> Outcome {
    let browser = Browser::start(setup).await?;
    let (queue, other, batch) =
        (json_queue(&browser.store, "q"), json_queue(&browser.store, "other"), browser.store.batch("b")?);
    let member = sledq::JobOptions::new().in_batch(&batch);
    push_many(&queue, 1200, &member)?;
    other.push_with(&json!("bad"), member).and_then(|_| other.try_claim()?.unwrap().fail("E404"))?;
    queue.pause()?;
    browser.page.goto("batch?batch=b").await?;
    browser.click(".standstill button").await?;
    browser.until("text('#notice') == 'Resumed the queue “q”.' && !text('.standstill')").await;
    for (link, first) in [("next", 52), ("next", 102), ("prev", 52), ("prev", 2)] {
        browser.click(&format!("#top [rel={link}]")).await?;
        browser.until(&format!("text('#jobs .id') == {first}")).await;
    }
    browser.click(".states .failed").await?;
    browser.until("text('#jobs .name') == 'other' && !text('.searching')").await;
    Ok(())
}
