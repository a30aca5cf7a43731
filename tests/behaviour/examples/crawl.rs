//! `examples/crawl`, against sites on the loopback address.

use std::process::{Command, Stdio};
use std::time::SystemTime;

use sledq::{ManualClock, Store};
use tempfile::{TempDir, tempdir};

use crate::support::*;

pub fn crawl(site: &Site, state: &TempDir) -> Command {
    let mut command = example("crawl");
    command.arg(site.url("/")).arg(state.path()).args(["--delay", "0ms", "--backoff", "0ms"]);
    command
}

/// The sorted output, without the site's own address.
#[track_caller]
pub fn output(site: &Site, command: &mut Command) -> Vec<String> {
    sorted(run(command).lines().iter().map(|line| line.replace(&site.url(""), "")))
}

#[track_caller]
pub fn crawl_with(site: &Site, flags: &[&str]) -> Vec<String> {
    output(site, crawl(site, &tempdir().unwrap()).args(flags))
}

/// Page n links to 2n and 2n + 1, and back to the start.
fn tree_page(path: &str, pages: u32) -> Option<Reply> {
    let Ok(page) = path[1..].parse::<u32>() else {
        return if path == "/" { links_to(&["/1"]) } else { status(404) };
    };
    let children = [2 * page, 2 * page + 1].into_iter().filter(|&child| child <= pages);
    links_to(&Vec::from_iter(children.map(|child| format!("/{child}")).chain(["/".to_owned()])))
}

fn tree_output(pages: u32) -> Vec<String> {
    sorted((1..=pages).map(|page| format!("200 /{page}")).chain(["200 /".to_owned()]))
}

#[test]
fn each_url_is_fetched_once_shallow_ones_first_and_a_finished_state_prints_again() -> Outcome {
    let site = Site::serve(|path, _| match path {
        "/" => links_to(&["a#top", "/a#end", "./gone", "notes.txt", "mailto:me@example.com", "http://["]),
        "/a" => html("<base href='/docs/'><a href='b?q=1&amp;r=2'></a><a href='/'></a><a href='/gone'></a>"),
        "/docs/b?q=1&r=2" => html(""),
        "/notes.txt" => reply(200, &[("Content-Type", "text/plain")], "<a href='/not-a-link'></a>"),
        _ => status(404),
    });
    let state = tempdir()?;
    for _ in 0..2 {
        let expected = ["200 /", "200 /a", "200 /docs/b?q=1&r=2", "200 /notes.txt", "404 /gone"];
        assert_eq!(output(&site, &mut crawl(&site, &state)), expected);
        assert_eq!(site.requests(), ["/robots.txt", "/", "/a", "/gone", "/notes.txt", "/docs/b?q=1&r=2"]);
    }
    Ok(())
}

#[test]
fn it_stays_on_its_host_unless_told_otherwise() {
    let other = Site::serve(|_, _| html(""));
    let (linked, moved) = (other.url("/linked"), other.url("/moved"));
    let site = Site::serve(move |path, _| match path {
        "/" => links_to(&[linked.as_str(), "/away"]),
        "/away" => reply(302, &[("Location", &moved)], ""),
        _ => status(404),
    });
    assert_eq!(crawl_with(&site, &[]), ["200 /", "302 /away"]);
    assert_eq!(other.requests(), [""; 0]);

    let [linked, moved] = ["/linked", "/moved"].map(|path| format!("200 {}", other.url(path)));
    assert_eq!(crawl_with(&site, &["--host", &other.host()]), ["200 /", &linked, &moved, "302 /away"]);
    assert_eq!(crawl_with(&site, &["--any-host"]), ["200 /", &linked, &moved, "302 /away"]);
}

#[test]
fn redirects_are_followed_but_not_in_circles_or_for_ever() {
    let site = Site::serve(|path, _| match path {
        "/" => links_to(&["/old", "/circle", "/x"]),
        "/old" => reply(301, &[("Location", "new/#top")], ""),
        "/new/" => html(""),
        "/circle" => reply(302, &[("Location", "/circle")], ""),
        "/robots.txt" => status(404),
        _ => reply(307, &[("Location", &format!("{path}x"))], ""),
    });
    let output = crawl_with(&site, &[]);
    assert_eq!(output[..4], ["200 /", "200 /new/", "301 /old", "302 /circle"]);
    assert_eq!(output[4..], Vec::from_iter((1..=11).map(|length| format!("307 /{}", "x".repeat(length)))));
}

#[test]
fn robots_txt_is_obeyed_even_if_it_is_slow_to_come() {
    let site = Site::serve(|path, visit| match (path, visit) {
        ("/robots.txt", 1) => status(503),
        ("/robots.txt", _) => reply(301, &[("Location", "/rules.txt")], ""),
        ("/rules.txt", _) => reply(200, &[], "User-agent: *\nDisallow: /private\nAllow: /private/but"),
        _ => links_to(&["/private/diary", "/private/but"]),
    });
    assert_eq!(crawl_with(&site, &[]), ["200 /", "200 /private/but"]);
    assert_eq!(site.requests(), ["/robots.txt", "/robots.txt", "/rules.txt", "/", "/private/but"]);
}

#[test]
fn server_errors_are_retried_and_a_404_is_not() {
    let site = Site::serve(|path, visit| match (path, visit) {
        ("/", _) => links_to(&["/flaky", "/down", "/gone"]),
        ("/flaky", 2) => html(""),
        ("/flaky" | "/down", _) => status(500),
        _ => status(404),
    });
    assert_eq!(crawl_with(&site, &["--attempts", "3"]), ["200 /", "200 /flaky", "404 /gone", "500 /down"]);
    assert_eq!(site.requests()[2..], ["/flaky", "/flaky", "/down", "/down", "/down", "/gone"]);
}

#[test]
fn a_timeout_is_retried() {
    let site = Site::serve(|path, visit| if (path, visit) == ("/", 1) { None } else { html("") });
    assert_eq!(crawl_with(&site, &["--timeout", "1s"]), ["200 /"]);
}

#[test]
fn a_site_that_never_answers_is_reported() -> Outcome {
    let (site, state) = (Site::serve(|_, _| None), tempdir()?);
    let finished = run(crawl(&site, &state).args(["--timeout", "50ms"]));
    finished.assert_refused(&format!("cannot fetch {}: timeout", site.url("/")));
    Ok(())
}

#[test]
fn retry_after_pauses_the_whole_host_in_seconds_or_until_a_date() -> Outcome {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Link {
        url: String,
    }

    for retry_after in ["3600".to_owned(), httpdate::fmt_http_date(SystemTime::now() + HOUR)] {
        let site = Site::serve(move |path, _| match path {
            "/" => links_to(&["/busy", "/next", "/last"]),
            "/busy" => reply(429, &[("Retry-After", &retry_after)], ""),
            _ => status(404),
        });
        let state = tempdir()?;
        let mut process = Process::start(crawl(&site, &state).stderr(Stdio::piped()));
        process.wait_for_note("asks for a pause");
        process.kill();
        assert_eq!(site.requests(), ["/robots.txt", "/", "/busy"]);

        let clock = ManualClock::new(SystemTime::now() + HOUR / 2);
        let store = Store::options().clock(clock.clone()).open(state.path())?;
        let links = store.queue::<Link>("links")?;
        assert_eq!(links.try_pop()?, None);
        clock.advance(HOUR);
        assert_eq!(links.try_pop()?.map(|link| link.url), Some(site.url("/busy")));
    }
    Ok(())
}

#[test]
fn only_the_start_of_a_large_page_is_read() {
    let site = Site::serve(|path, _| match path {
        "/" => html(&format!("<a href='/early'></a>{}<a href='/late'></a>", " ".repeat(5000))),
        _ => status(404),
    });
    assert_eq!(crawl_with(&site, &["--max-page-bytes", "1000"]), ["200 /", "404 /early"]);
}

#[test]
fn the_depth_can_be_limited() {
    let site = Site::serve(|path, _| tree_page(path, 100));
    assert_eq!(crawl_with(&site, &["--max-depth", "3"]), tree_output(7));
}

#[test]
fn a_full_page_queue_causes_no_deadlock() {
    let site = Site::serve(|path, _| tree_page(path, 200));
    assert_eq!(crawl_with(&site, &["--page-queue", "1", "--per-host", "3"]), tree_output(200));
}

#[test]
fn loopback_requests_go_past_a_proxy() -> Outcome {
    let (site, proxy, state) = (Site::serve(|_, _| html("")), Site::serve(|_, _| status(502)), tempdir()?);
    let mut command = crawl(&site, &state);
    command.env_clear().envs(["ALL_PROXY", "HTTP_PROXY", "http_proxy"].map(|name| (name, proxy.url(""))));
    assert_eq!(output(&site, &mut command), ["200 /"]);
    assert_eq!(proxy.requests(), [""; 0]);
    Ok(())
}

#[test]
fn the_state_of_another_crawl_is_refused() -> Outcome {
    let ([first, second], state) = ([(); 2].map(|()| Site::serve(|_, _| html(""))), tempdir()?);
    run(&mut crawl(&first, &state));
    run(&mut crawl(&second, &state)).assert_refused("belongs to");
    Ok(())
}

#[test]
fn killed_again_and_again_it_still_finishes_every_page() -> Outcome {
    const PAGES: u32 = 300;
    const KILLS: usize = 10;
    let (site, state) = (Site::serve(|path, _| tree_page(path, PAGES)), tempdir()?);
    for kill in 1..=KILLS {
        let process = Process::start(crawl(&site, &state).stderr(Stdio::null()));
        wait_until(|| site.requests().len() >= 25 * kill);
        process.kill();
    }
    assert_eq!(output(&site, &mut crawl(&site, &state)), tree_output(PAGES));
    let fetches = site.requests().iter().filter(|path| *path != "/robots.txt").count();
    assert!(fetches <= 1 + PAGES as usize + KILLS, "a kill repeats at most the one request under way");
    Ok(())
}

#[test]
fn a_shorter_way_that_is_found_late_still_counts() -> Outcome {
    let site = Site::serve(|path, visit| match (path, visit) {
        ("/", _) => links_to(&["/late", "/1"]),
        ("/late", 1) => status(404),
        ("/late", _) => links_to(&["/3"]),
        (_, _) => path[1..].parse().map_or(status(404), |page: u32| links_to(&[format!("/{}", page + 1)])),
    });
    let state = tempdir()?;
    let pages = |flags: &[&str]| output(&site, crawl(&site, &state).args(["--max-depth", "4"]).args(flags));
    assert_eq!(pages(&[]), ["200 /", "200 /1", "200 /2", "200 /3", "200 /4", "404 /late"]);
    assert_eq!(
        pages(&["--refetch-older-than", "0s"]),
        ["200 /", "200 /1", "200 /2", "200 /3", "200 /4", "200 /5", "200 /late"]
    );
    Ok(())
}

#[test]
fn an_endless_site_gets_its_budget_and_more_once_that_is_raised() -> Outcome {
    let (site, state) = (Site::serve(|path, _| tree_page(path, u32::MAX)), tempdir()?);
    let finished = run(crawl(&site, &state).args(["--budget", "20"]));
    assert!(finished.lines().len() == 20 && finished.stderr.contains("has had its budget"));
    assert_eq!(output(&site, crawl(&site, &state).args(["--budget", "30"])).len(), 30);
    assert_eq!(site.requests().iter().filter(|path| *path != "/robots.txt").count(), 30);
    Ok(())
}

#[test]
fn the_delay_follows_the_server_unless_it_is_turned_off() -> Outcome {
    let site = Site::serve(|_, _| html(""));
    for (flags, times) in [
        (&["--delay", "1ms"][..], Some(2.0)),
        (&["--delay", "0ms"], None),
        (&["--delay", "0ms", "--delay-factor", "3"], Some(3.0)),
    ] {
        let state = tempdir()?;
        run(example("crawl").arg(site.url("/")).arg(state.path()).args(flags)).lines();
        let limits =
            Store::open(state.path())?.existing_untyped_queue("links")?.settings()?.default_group_limits();
        assert_eq!(limits.get_cool_down().map(|rest| rest.get_times()), times);
    }
    Ok(())
}
