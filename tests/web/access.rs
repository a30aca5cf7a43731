//! The dashboard is closed by default, and what it shows stays text.

use std::collections::BTreeSet;

use sledq::Store;
use sledq::web::Dashboard;

use crate::client::*;

/// Every page that links lead to from the overview.
fn every_page(client: &Client) -> Vec<(String, Answer)> {
    let (mut seen, mut to_visit, mut pages) = (BTreeSet::new(), vec!["overview".to_owned()], Vec::new());
    while let Some(url) = to_visit.pop() {
        let page = client.get(url.split('#').next().unwrap());
        assert_eq!(page.status, 200, "{url}: {}", page.text);
        to_visit.extend(
            page.attributes("a", "href")
                .into_iter()
                .filter(|link| !link.starts_with('#') && seen.insert(link.clone())),
        );
        pages.push((url, page));
    }
    pages
}

/// Follows a link with the token as a browser does, through a proxy that takes `stripped` off each path. Gives the path
/// where that ends, and the cookie.
fn enter(client: &Client, link: &str, stripped: &str) -> (String, String) {
    let (mut url, mut cookie) = (link.to_owned(), String::new());
    loop {
        let answer =
            client.send("GET", &url[stripped.len()..], &[("host", "localhost:1"), ("cookie", &cookie)], "");
        if answer.status != 303 {
            assert_eq!((answer.status, url.contains("token")), (200, false), "{url}");
            return (url, cookie);
        }
        let directory = url[..=url.split('?').next().unwrap().rfind('/').unwrap()].to_owned();
        if answer.head.headers().contains_key("set-cookie") {
            // Without a path, it is kept to this directory, which must be the secret one.
            cookie = answer.header("set-cookie").strip_suffix("; HttpOnly; SameSite=Lax").unwrap().to_owned();
            assert_eq!(directory.rsplit('/').nth(1).unwrap().len(), 32, "{directory}");
        }
        url = directory + answer.header("location").trim_start_matches("./");
    }
}

#[test]
fn it_works_under_any_path_of_a_proxy_and_for_a_scraper() {
    let store = sample();
    let client = Client::new(&store);
    for (link, stripped) in
        [("/jobs/", "/jobs"), ("/jobs/flows", "/jobs"), ("/jobs/", ""), ("/jobs", ""), ("/a/b/flows", "")]
    {
        assert!(
            enter(&client, &format!("{link}?token={TOKEN}"), stripped)
                .0
                .starts_with(link.trim_end_matches("flows"))
        );
    }
    let (host, lower_case) = (("host", "localhost"), format!("bearer {TOKEN}"));
    assert_eq!(client.send("GET", "/metrics", &[host, ("authorization", &lower_case)], "").status, 200);
    assert!(client.send("GET", &format!("/metrics?token={TOKEN}"), &[host], "").text.contains("sledq_jobs"));

    json_queue(&store, "q");
    let (home, cookie) = enter(&client, &format!("/?token={TOKEN}"), "");
    let pause = |origin, site: Option<&'static str>| {
        let headers = [host, ("cookie", &cookie), ("origin", origin)]
            .into_iter()
            .chain(site.map(|site| ("sec-fetch-site", site)));
        client.send(
            "POST",
            &home.replace("overview", "act"),
            &Vec::from_iter(headers),
            "do=pause&queue=q&back=//other.example",
        )
    };
    assert!(pause("http://localhost:8080", None).header("location").starts_with("queue?"));
    assert_eq!(
        ["same-origin", "same-site"].map(|site| pause("https://jobs.example", Some(site)).status),
        [303, 403]
    );
    assert!(pause("http://jobs.example", None).text.contains("have its proxy pass the Host header on"));
}

fn sample() -> Store {
    let store = Store::temporary().unwrap();
    fill(&store).unwrap();
    store
}

#[test]
fn the_link_sets_a_cookie_and_nothing_else_gets_in() {
    let store = sample();
    let dashboard = Dashboard::new(&store).unwrap().mounted_at("/admin/queues/").unwrap();
    assert_ne!(
        dashboard.url("x"),
        Dashboard::new(&store).unwrap().mounted_at("/admin/queues").unwrap().url("x")
    );
    let (url, client, host) = (dashboard.url("localhost:1"), Client(dashboard), ("host", "localhost:1"));
    let (home, cookie) = &enter(&client, url.strip_prefix("http://localhost:1").unwrap(), "");
    let home = home.as_str();

    for path in [home, home.strip_prefix("/admin/queues").unwrap()] {
        assert_eq!(
            client.send("GET", path, &[host, ("cookie", &format!("other=e; {cookie}"))], "").status,
            200
        );
    }
    for path in [home, "/overview", "/metrics", "/overview?token=wrong", "/job?id=1&token=", "/nothing"] {
        let refused = client.send(
            "GET",
            path,
            &[host, ("cookie", &cookie[..cookie.len() - 1]), ("authorization", "Bearer ")],
            "",
        );
        assert_eq!((refused.status, refused.text.contains("alert")), (401, false), "{path}");
        assert!(refused.header("content-security-policy").starts_with("default-src 'none'"));
    }
}

/// A browser sends a cookie to every port of its host, so another server there may learn it.
#[test]
fn the_cookie_alone_opens_nothing() {
    let (store, host) = (sample(), ("host", "localhost:1"));
    let client = Client::new(&store);
    let (_, cookie) = &enter(&client, &format!("/?token={TOKEN}"), "");
    let value = cookie.split_once('=').unwrap().1;
    let headers = [
        host,
        ("cookie", cookie),
        ("origin", "http://localhost:1"),
        ("authorization", &format!("Bearer {value}")),
    ];
    for path in
        ["/", "/overview", "/metrics", &format!("/overview?token={value}"), &format!("/{value}/overview")]
    {
        assert_eq!(client.send("GET", path, &headers, "").status, 401, "{path}");
    }
    assert_eq!(client.send("POST", "/act", &headers, "do=purge&id=2&confirmed=1").status, 401);
}

#[test]
fn only_known_hosts_are_answered_and_only_our_own_pages_may_write() {
    let (store, bearer) = (Store::temporary().unwrap(), format!("Bearer {TOKEN}"));
    let (queue, client) = (json_queue(&store, "q"), Client(Client::new(&store).0.allow_host("jobs.example")));
    for (host, status) in [
        ("127.0.0.1:9", 200),
        ("[::1]", 200),
        ("JOBS.example:443", 200),
        ("localhost.other.example", 403),
        ("a@localhost", 403),
        ("", 403),
    ] {
        assert_eq!(
            client.send("GET", "/overview", &[("host", host), ("authorization", &bearer)], "").status,
            status,
            "{host}"
        );
    }
    let (home, cookie) = enter(&client, &format!("/?token={TOKEN}"), "");
    let (known, act) = ([("host", "localhost:1"), ("cookie", &cookie)], home.replace("overview", "act"));
    let pause = |origin: Option<&str>| {
        client
            .send(
                "POST",
                &act,
                &Vec::from_iter(known.into_iter().chain(origin.map(|origin| ("origin", origin)))),
                "do=pause&queue=q",
            )
            .status
    };
    assert_eq!(
        [None, Some("null"), Some("http://localhost:2"), Some("https://other.example")].map(pause),
        [403; 4]
    );
    assert_eq!(
        (client.send("GET", &format!("{act}?do=pause&queue=q"), &known, "").status, queue.is_paused()),
        (404, false)
    );
    assert_eq!((pause(Some("http://localhost:1")), queue.is_paused()), (303, true));
}

#[test]
fn names_payloads_and_errors_stay_text_on_every_page() {
    let pages = every_page(&Client::new(&sample()));
    let kinds = BTreeSet::from_iter(pages.iter().map(|(url, _)| url.split('?').next().unwrap()));
    assert_eq!(kinds.len(), 13, "{kinds:?}");
    for (url, page) in &pages {
        assert_eq!(page.attributes("script", "src"), ["script.js"], "{url}");
        assert!(!page.text.contains("<script>") && page.texts("[style], style").is_empty(), "{url}");
    }
    assert!(pages.iter().any(|(_, page)| page.texts("h1").concat().contains(MARKUP)));
}

#[test]
fn a_read_only_dashboard_refuses_every_change_and_offers_none() {
    let store = sample();
    let (client, before) = (Client(Client::new(&store).0.read_only(true)), store.stats().unwrap()[0].counts);
    assert_eq!(client.post("do=purge&id=2&confirmed=1").status, 403);
    for (url, page) in every_page(&client) {
        assert_eq!(page.texts("form[method=post] button[name=do]"), [""; 0], "{url}");
    }
    assert_eq!(store.stats().unwrap()[0].counts, before);
}

#[test]
fn hidden_payloads_are_on_no_page_and_cannot_be_searched() {
    let store = sample();
    let shows =
        |client: &Client| every_page(client).iter().filter(|(_, page)| page.text.contains("secret")).count();
    let client = Client(Client::new(&store).0.hide_payloads(true));
    assert_eq!((shows(&Client::new(&store)) > 10, shows(&client)), (true, 0));
    json_queue(&store, "q");
    assert_eq!(
        [
            client.get("queue?queue=q&payload=a").status,
            client.post("do=purge&queue=q&all=1&payload=a").status
        ],
        [400; 2]
    );
}

#[test]
fn no_value_of_any_field_is_more_than_an_error() {
    let store = Store::temporary().unwrap();
    json_queue(&store, "q").push(&1.into()).unwrap();
    let client = Client::new(&store);
    let fields = "from after slice rows looked_at asked_at start previous back counted every max_bytes budget time_limit range state id notice listed found_ready older_than newer_than time delay score attempts \
        max_running interval lease first_wait longest_wait failed_age failed_count most_jobs cron zone group";
    for value in ["-1", "0", "18446744073709551615", "500000000000y", "%FF%00", &"9".repeat(400)] {
        for field in fields.split_whitespace() {
            let form = format!("{field}={value}&queue=q&name=n&payload=1&all=1&scope=queue");
            for page in
                ["overview", "queue", "errors", "charts", "job", "flows", "groups", "schedules", "confirm"]
            {
                assert!(client.get(&format!("{page}?{form}&do=retry")).status < 500, "{page} {form}");
            }
            for action in ["push", "pause", "limit", "retries", "retain", "backlog", "save_schedule"] {
                assert!(client.post(&format!("do={action}&{form}")).status < 500, "{action} {form}");
            }
        }
    }
    assert_eq!(client.get(&format!("queue?queue=q&error={}", "a".repeat(9000))).status, 414);
    assert_eq!(client.post(&format!("do=push&queue=q&payload={}", "1".repeat(1 << 20))).status, 413);
    assert_eq!(client.post(&format!("do=retry{}", "&id=1".repeat(400))).status, 400);
}

#[test]
fn with_payloads_hidden_only_the_first_line_of_an_error_shows() {
    let store = Store::temporary().unwrap();
    let (queue, client) = (json_queue(&store, "q"), Client(Client::new(&store).0.hide_payloads(true)));
    queue.push(&1.into()).and_then(|_| queue.try_claim()?.unwrap().fail("exit code 1\nsecret")).unwrap();
    for page in ["job?id=1", "queue?queue=q&state=failed", "errors?queue=q"] {
        let text = client.get(page).text;
        assert!(text.contains("exit code 1") && !text.contains("secret"), "{page}: {text}");
    }
    assert_eq!(client.get("queue?queue=q&error=secret").status, 400);
}

#[cfg(unix)]
#[test]
fn a_store_that_is_only_looked_at_fires_no_schedule_until_a_writer_comes() -> sledq::Result<()> {
    let (dir, hour) = (tempfile::tempdir().unwrap(), std::time::Duration::from_secs(3600));
    let clock = sledq::ManualClock::new(std::time::SystemTime::now());
    let options = Store::options().clock(clock.clone());
    json_queue(&options.open(&dir)?, "q").schedule("s", sledq::Schedule::every(hour)?, &1.into())?;
    let looker = options.guest(true).read_only(true).open(&dir)?;
    let pushed_after_an_hour = || {
        clock.advance(hour);
        looker.stats().map(|stats| stats[0].totals.pushed)
    };
    assert_eq!(pushed_after_an_hour()?, 0);
    let writer = Store::connect(&dir)?;
    let with_writer = pushed_after_an_hour()?;
    writer.close()?;
    assert!(with_writer > 0);
    assert_eq!(pushed_after_an_hour()?, with_writer);
    Ok(())
}

#[test]
fn with_payloads_hidden_no_page_shows_a_command_line_or_an_input() {
    let store = Store::temporary().unwrap();
    let queue = json_queue(&store, "run");
    store
        .untyped_queue_with("run", sledq::QueueOptions::new().description("sledq run -- curl -u secret"))
        .unwrap();
    queue.push(&"secret".into()).unwrap();
    queue.try_claim().unwrap().unwrap().fail("cannot start \"./secret\": no such file").unwrap();
    let pages = every_page(&Client(Client::new(&store).0.hide_payloads(true)));
    assert_eq!(
        Vec::from_iter(pages.iter().filter(|(_, page)| page.text.contains("secret")).map(|(url, _)| url)),
        [""; 0]
    );
    assert!(pages.iter().any(|(_, page)| page.text.contains("cannot start …")));
}
