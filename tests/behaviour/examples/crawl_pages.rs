//! How `examples/crawl` finds, reads, saves and revisits pages.

use std::io::Write;

use flate2::write::GzEncoder;
use tempfile::tempdir;

use super::crawl::{crawl, crawl_with, output};
use crate::support::*;

#[test]
fn robots_txt_on_another_host_is_obeyed_by_the_rules_of_rfc_9309() {
    let rules = "\u{feff}Disallow: /before\nUser-agent: *\nDisallow: /\n\nUser-agent: SLEDQ-Crawl\nCrawl-delay: 0\n\nUser-agent: other\n\
        Disallow: /private\nDisallow: /tie\nAllow: /tie\nDisallow: /*.pdf$\nDisallow: /%7Eann\nDisallow: /ü\nDisallow: /a%2Ab\n\
        User-agent: sledq\nDisallow: /open\nUser-agent: sledq-crawl\nDisallow: /merged # a comment\nAllow: /private/*but";
    let other = Site::serve(move |_, _| reply(200, &[], rules));
    let moved = other.url("/rules");
    let paths =
        "/before /private /private/x/but /Private /tie /a.pdf /a.pdf?b /~ann /ü /a*b /axb /open /merged";
    let site = Site::serve(move |path, _| match path {
        "/robots.txt" => reply(301, &[("Location", &moved)], ""),
        _ => links_to(&Vec::from_iter(paths.split(' '))),
    });
    let allowed = ["/", "/Private", "/a.pdf?b", "/axb", "/before", "/open", "/private/x/but", "/tie"];
    assert_eq!(crawl_with(&site, &[]), allowed.map(|path| format!("200 {path}")));
}

#[test]
fn a_page_is_decoded_as_it_declares() {
    for (content_type, head) in [
        ("text/html; Charset=\"ISO-8859-1\"", "<meta charset=utf-8>"),
        ("text/html", "<meta charset=latin1>"),
        ("text/html", "<meta http-equiv=Content-Type content='text/html; charset=windows-1252'>"),
    ] {
        let page = [head.as_bytes(), b"<a href='/caf\xE9.html'></a>"].concat();
        let site = Site::serve(move |path, _| {
            if path == "/" {
                reply(200, &[("Content-Type", content_type)], page.clone())
            } else {
                status(404)
            }
        });
        assert_eq!(crawl_with(&site, &[]), ["200 /", "404 /caf%C3%A9.html"]);
    }
}

#[test]
fn links_are_found_in_noscript_refreshes_and_untyped_pages_and_meta_robots_are_obeyed() -> Outcome {
    let site = Site::serve(|path, _| match path {
        "/" => reply(200, &[], "<body><noscript><a href=/a></a></noscript>"),
        "/a" => {
            html("<meta http-equiv=Refresh content=\"0; URL='/b?c=d'\"><meta name=robots content=noindex>")
        }
        "/b?c=d" => html("<meta name=ROBOTS content='index,NoFollow'><a href=/never></a>"),
        _ => status(404),
    });
    let (state, saved) = (tempdir()?, tempdir()?);
    let finished = run(crawl(&site, &state).arg("--save").arg(saved.path()));
    assert!(finished.stderr.contains("/b?c=d asks robots not to follow"));
    assert_eq!((finished.lines().len(), files_in(saved.path()).len()), (3, 2));
    Ok(())
}

fn files_in(directory: &std::path::Path) -> Vec<walkdir::DirEntry> {
    walkdir::WalkDir::new(directory)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
        .collect()
}

#[test]
fn no_url_escapes_the_directory_or_overwrites_another() -> Outcome {
    let long = format!("/{}", "long/".repeat(300));
    let paths =
        ["/a", "/a/", "/a/b", "/A", "/a?b", "/..%2F..%2Fout", "/%2e%2e%5cout", "/etc//out", "/%00", &long]
            .map(str::to_owned);
    let site = Site::serve(move |path, _| if path == "/" { links_to(&paths) } else { html(path) });
    let (state, outer) = (tempdir()?, tempdir()?);
    let saved = outer.path().join("a/b/c");
    assert_eq!(output(&site, crawl(&site, &state).arg("--save").arg(&saved)).len(), 11);
    assert_eq!((files_in(&saved).len(), files_in(outer.path()).len()), (11, 11));
    Ok(())
}

#[test]
fn seeds_and_sitemaps_add_pages_and_a_path_limits_them() -> Outcome {
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(b"<?xml version='1.0'?><urlset xmlns='x'><url><loc> /docs/a?b&amp;c </loc></url><url></url><url><loc>/blog</loc></url></urlset>")?;
    let packed = packed.finish()?;
    let site = Site::serve(move |path, _| match path {
        "/robots.txt" => status(404),
        "/sitemap.xml" => reply(
            200,
            &[("Content-Type", "text/xml")],
            "<sitemapindex><sitemap><loc>/1.xml.gz</loc></sitemap></sitemapindex>",
        ),
        "/1.xml.gz" => reply(200, &[("Content-Type", "application/gzip")], packed.clone()),
        _ => links_to(&["/docs", "/docs-old", "/about"]),
    });
    let (other, state, dir) = (Site::serve(|_, _| html("")), tempdir()?, tempdir()?);
    let seeds = dir.path().join("seeds");
    std::fs::write(&seeds, format!("\u{feff}{}\r\n\r\n# another site\r\n{}", site.url("/"), other.url("/")))?;
    let mut command = example("crawl");
    command
        .args(["--sitemaps", "--under", "/docs/", "--delay", "0ms", "--seeds"])
        .arg(seeds)
        .arg(state.path());
    let paths = [
        "/",
        "/1.xml.gz",
        "/docs",
        "/docs/a?b&c",
        "/sitemap.xml",
        &other.url("/"),
        &other.url("/sitemap.xml"),
    ];
    let expected = paths.map(|path| format!("200 {path}"));
    assert_eq!(output(&site, &mut command), expected);
    assert_eq!(
        output(&site, example("crawl").args([site.url("/"), other.url("/")]).arg(state.path())),
        expected
    );
    Ok(())
}

#[test]
fn a_404_names_its_page_and_a_503_fails_until_it_is_retried() -> Outcome {
    let site = Site::serve(|path, visit| match (path, visit) {
        ("/", _) => links_to(&["/busy", "/moved"]),
        ("/moved", _) => reply(301, &[("Location", "/gone")], ""),
        ("/busy", 1) => status(503),
        ("/busy", _) => html(""),
        _ => status(404),
    });
    let state = tempdir()?;
    let notes = run(crawl(&site, &state).args(["--attempts", "1"])).stderr;
    assert!(notes.contains(&format!("{} links to {}", site.url("/"), site.url("/gone"))), "{notes}");
    assert!(output(&site, &mut crawl(&site, &state)).contains(&"503 /busy".to_owned()));
    assert_eq!(
        output(&site, crawl(&site, &state).arg("--retry-failed")),
        ["200 /", "200 /busy", "301 /moved", "404 /gone"]
    );
    Ok(())
}

#[test]
fn old_pages_are_fetched_again_if_they_have_changed() -> Outcome {
    let site = Site::serve_requests(|request, visit| {
        let asks = |name, value| {
            request.headers().iter().any(|header| header.field.equiv(name) && header.value == value)
        };
        match (request.url(), visit) {
            ("/", 1) => reply(200, &[("ETag", "\"1\"")], "<a href=/same></a>"),
            ("/", 2) if asks("If-None-Match", "\"1\"") => {
                reply(200, &[("ETag", "\"2\"")], "<a href=/new></a>")
            }
            ("/", 3) if asks("If-None-Match", "\"2\"") => status(304),
            ("/same", 1) => reply(200, &[("Last-Modified", "Sun, 06 Nov 1994 08:49:37 GMT")], ""),
            ("/same", _) if asks("If-Modified-Since", "Sun, 06 Nov 1994 08:49:37 GMT") => status(304),
            ("/new", _) => html(""),
            _ => status(404),
        }
    });
    let state = tempdir()?;
    let again = |age| output(&site, crawl(&site, &state).args(["--refetch-older-than", age]));
    assert_eq!([again("0s"), again("1h")], [["200 /", "200 /same"]; 2]);
    assert_eq!([again("0s"), again("0s")], [["200 /", "200 /new", "200 /same"]; 2]);
    assert_eq!(site.requests().iter().filter(|path| *path == "/").count(), 3);
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_running_crawl_can_be_looked_into() -> Outcome {
    let (site, state) = (Site::serve(|_, _| None), tempdir()?);
    let _process = Process::start(&mut crawl(&site, &state));
    wait_until(|| !site.requests().is_empty());
    assert_eq!(sledq::Store::connect(&state)?.queue::<(String, u32, u32)>("links")?.counts().running, 1);
    Ok(())
}
