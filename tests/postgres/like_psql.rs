//! A URL and an environment lead where they lead psql.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use sledq::Store;
use tempfile::tempdir;

use crate::Outcome;
use crate::server::{FOR_TESTS, Server, free_port, program};

/// Whether psql gets in, having checked that the command does just as well. It must find a store there.
#[track_caller]
pub fn both_connect(home: &Path, url: &str, variables: &[(&str, &str)]) -> bool {
    let (mut psql, mut sledq) = (Command::new(program("psql")), crate::built::built("sledq"));
    psql.args(["-X", "-w", "-c", "SELECT FROM sledq.store", url]);
    sledq.args(["stats", url]);
    let [theirs, ours] = [psql, sledq].map(|mut command| {
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home).envs(variables.iter().copied());
        command.stdin(Stdio::null()).output().unwrap()
    });
    let said = String::from_utf8_lossy(&[&*theirs.stderr, &ours.stderr].concat()).into_owned();
    assert_eq!(theirs.status.success(), ours.status.success(), "{url} {variables:?}\n{said}");
    assert!(!String::from_utf8_lossy(&ours.stderr).contains("hunter"), "{said}");
    ours.status.success()
}

pub fn write_private(path: &Path, text: &str, mode: u32) {
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn variables_files_and_fields_mean_the_same() -> Outcome {
    let (server, home) = (Server::new(&FOR_TESTS), tempdir()?);
    server.client().batch_execute("CREATE ROLE app SUPERUSER LOGIN PASSWORD 'hunter:2'")?;
    server.client().batch_execute("CREATE DATABASE app")?;
    // No other database has a store.
    Store::connect_postgres(&server.url().replace("/postgres?", "/app?"))?.close()?;
    let (home, port, closed) = (home.path(), server.port.to_string(), free_port());
    let socket = server.socket().parent().unwrap().display().to_string();
    let (at, full) = (format!("127.0.0.1:{port}"), format!("postgres://app:hunter%3A2@127.0.0.1:{port}"));
    let all = [("PGHOST", "127.0.0.1"), ("PGPORT", &port), ("PGUSER", "app"), ("PGPASSWORD", "hunter:2")];
    let services = home.join(".pg_service.conf");
    write_private(
        &services,
        &format!("# ours\n[other]\nport=1\n[db]\nhost={socket}\nport={port}\nuser=app\n"),
        0o644,
    );

    let cases: [(String, &[_], bool); 24] = [
        ("postgres://".into(), &all, true),
        ("postgresql:///postgres".into(), &all, false),
        (full.clone(), &[], true),
        (full.clone(), &[("PGDATABASE", "postgres")], false),
        (
            format!("{full}/app"),
            &[("PGDATABASE", "postgres"), ("PGPORT", "1"), ("PGPASSWORD", "wrong")],
            true,
        ),
        (format!("{full}/postgres?dbname=app"), &[], true),
        (format!("postgres://app@127.0.0.1:1?port={port}"), &all[3..], true),
        (format!("postgres://app@{}:{port}", socket.replace('/', "%2F")), &[("PGSSLMODE", "require")], true),
        (format!("postgres://app@db.invalid:{port}?hostaddr=127.0.0.1"), &all[3..], true),
        (format!("postgres://app@127.0.0.1:{closed},{at}/app"), &all[3..], true),
        (
            format!("{full}/?sslmode=allow&client_encoding=LATIN1&application_name=a%20b&connect_timeout=0"),
            &[],
            true,
        ),
        (format!("{full}/?target_session_attrs=primary"), &[], true),
        (format!("{full}/?target_session_attrs=prefer-standby"), &[], true),
        (format!("{full}/?target_session_attrs=standby"), &[], false),
        (format!("{full}/?target_session_attrs=read-only"), &[], false),
        (format!("{full}/?options=-c%20statement_timeout%3D1min"), &[], true),
        (format!("{full}/?no_such_field=1"), &[], false),
        (format!("{full}/?ssl=true"), &[], false),
        (full.clone(), &[("PGSSLMODE", "verify-full")], false),
        (full.clone(), &[("PGREQUIRESSL", "1")], false),
        (full.clone(), &[("PGCHANNELBINDING", "require")], false),
        ("postgres://?service=db".into(), &[("PGPORT", "1")], true),
        ("postgres://".into(), &[("PGSERVICE", "db")], true),
        (format!("{full}/?service=none"), &[], false),
    ];
    for (url, variables, connects) in cases {
        assert_eq!(both_connect(home, &url, variables), connects, "{url} {variables:?}");
    }

    let url = format!("postgres://app@{at}");
    for (lines, mode, connects) in [
        (format!("#*:*:*:*:no\n*:1:*:*:no\n127.0.0.1:{port}:app:app:hunter\\:2\r\n*:*:*:*:no"), 0o600, true),
        ("*:*:*:other:hunter\\:2".to_owned(), 0o600, false),
        ("*:*:*:*:hunter\\:2".to_owned(), 0o644, false),
    ] {
        write_private(&home.join(".pgpass"), &lines, mode);
        assert_eq!(both_connect(home, &url, &[]), connects, "{lines}");
    }
    Ok(())
}
