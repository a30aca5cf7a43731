//! The command and the dashboard on a URL.

use std::process::{Command, Stdio};

use sledq::Store;

use crate::server::Server;
use crate::{Outcome, drain, wait_until};

fn sledq(arguments: &[&str]) -> Command {
    let mut command = crate::built::built("sledq");
    command.args(arguments).stdin(Stdio::null());
    command
}

#[track_caller]
fn output_of(arguments: &[&str]) -> String {
    let output = sledq(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_command_and_the_dashboard_take_a_url() -> Outcome {
    let url = format!("{}&password=hunter2", Server::shared().new_url());
    output_of(&["push", &url, "q", "a", "b", "c"]);
    assert_eq!(output_of(&["pop", &url, "q"]), "a\n");
    assert_eq!(output_of(&["work", &url, "q", "--until-finished", "-j", "1", "--", "echo", "{}"]), "b\nc\n");
    assert_eq!(output_of(&["list", &url, "q", "--state", "completed", "--ids"]), "2\n3\n");

    let misplaced = sledq(&["import", &url, &url]).output()?;
    assert!(!misplaced.status.success() && !String::from_utf8(misplaced.stderr)?.contains("hunter2"));

    let dashboard = sledq::web::Dashboard::new(&Store::connect_postgres(&url)?)?;
    let token = dashboard.url("localhost").rsplit('=').next().unwrap().to_owned();
    for page in [
        "overview",
        "queue?queue=q",
        "job?id=2",
        "charts?queue=q",
        "groups?queue=q",
        "workers",
        "schedules",
        "metrics",
    ] {
        let request = axum::http::Request::get(format!("/{page}"))
            .header("host", "localhost")
            .header("authorization", format!("Bearer {token}"));
        let response = dashboard.respond(request.body(Vec::new())?);
        let text = String::from_utf8_lossy(response.body());
        assert!(response.status() == 200 && !text.contains("hunter2"), "{page}: {text}");
    }
    Ok(())
}

#[test]
fn forwarding_moves_each_job_once_through_kills() -> Outcome {
    let (url, dir) = (Server::shared().new_url(), tempfile::tempdir()?);
    let options = sledq::QueueOptions::new().max_attempts(1);
    Store::open(dir.path())?.queue_with("q", options)?.push_batch(&Vec::from_iter(0..3000_u32))?;
    let (central, path) = (Store::connect_postgres(&url)?.queue::<u32>("q")?, dir.path().to_str().unwrap());
    while let before @ ..2000 = central.len() {
        let mut forwarder = sledq(&["forward", path, "q", &url]).spawn()?;
        wait_until(|| central.len() > before);
        forwarder.kill().and_then(|()| forwarder.wait())?;
    }
    output_of(&["forward", path, "q", &url, "--once"]);
    assert_eq!(drain(&central), Vec::from_iter(0..3000));
    assert_eq!(Store::open(dir.path())?.verify()?.jobs, 0);
    Ok(())
}
