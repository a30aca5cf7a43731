//! TLS, with certificates like those of PostgreSQL's manual: of version 1, or signed by themselves, and with only a common name.

use std::fs;
use std::path::Path;
use std::process::Command;

use sledq::Store;
use tempfile::tempdir;

use crate::Outcome;
use crate::like_psql::{both_connect, write_private};
use crate::server::{FOR_TESTS, Server};

fn openssl(dir: &Path, arguments: &str) {
    let made = Command::new("openssl").args(arguments.split(' ')).current_dir(dir).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
}

/// Makes `FILE.crt` and `FILE.key`.
fn make(dir: &Path, file: &str, name: &str, issuer: Option<&str>) {
    let request = format!(
        "req -new -nodes -text -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout {file}.key -subj /CN={name}"
    );
    let Some(issuer) = issuer else {
        return openssl(dir, &format!("{request} -x509 -days 1 -out {file}.crt"));
    };
    openssl(dir, &format!("{request} -out {file}.csr"));
    openssl(
        dir,
        &format!(
            "x509 -req -in {file}.csr -text -days 1 -CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial -out {file}.crt"
        ),
    );
}

fn serve(server: &mut Server, dir: &Path, file: &str) {
    let [certificate, key] = ["crt", "key"].map(|kind| {
        let name = format!("{file}.{kind}");
        server.write(&name, &fs::read_to_string(dir.join(&name)).unwrap()).display().to_string()
    });
    server.restart_with(&["ssl=on", &format!("ssl_cert_file={certificate}"), &format!("ssl_key_file={key}")]);
}

#[test]
fn a_servers_is_checked_as_psql_checks_it() -> Outcome {
    let (mut server, home) = (Server::new(&FOR_TESTS), tempdir()?);
    let (dir, port) = (home.path(), server.port);
    server.client().batch_execute("ALTER ROLE sledq PASSWORD 'x'")?;
    Store::connect_postgres(&server.url())?.close()?;
    make(dir, "alone", "localhost", None);
    make(dir, "root", "root", None);
    make(dir, "named", "localhost", Some("root"));
    make(dir, "numbered", "127.0.0.1", Some("root"));
    let connects = |host: &str, mode: &str, issuer: &str| {
        let issuer = dir.join(issuer).display().to_string();
        let variables = [("PGSSLMODE", mode), ("PGSSLROOTCERT", &issuer)];
        let variables = &variables[..if issuer.ends_with(".crt") { 2 } else { 1 }];
        both_connect(dir, &format!("postgres://sledq:x@{host}:{port}/postgres"), variables)
    };

    serve(&mut server, dir, "alone");
    assert!(connects("localhost", "prefer", "") && connects("localhost", "require", ""));
    assert!(connects("localhost", "verify-full", "alone.crt") && connects("localhost", "prefer", "root.crt"));
    assert!(!connects("localhost", "verify-full", "") && !connects("localhost", "verify-ca", ""));
    assert!(!connects("localhost", "require", "root.crt"));
    assert!(both_connect(
        dir,
        &format!("postgres://sledq:x@localhost:{port}/postgres?channel_binding=require"),
        &[]
    ));

    serve(&mut server, dir, "named");
    assert!(
        connects("localhost", "verify-full", "root.crt") && connects("127.0.0.1", "verify-ca", "root.crt")
    );
    assert!(
        !connects("127.0.0.1", "verify-full", "root.crt") && !connects("localhost", "verify-ca", "alone.crt")
    );

    serve(&mut server, dir, "numbered");
    assert!(
        connects("127.0.0.1", "verify-full", "root.crt") && !connects("localhost", "verify-full", "root.crt")
    );
    write_private(&dir.join(".postgresql/root.crt"), &fs::read_to_string(dir.join("alone.crt"))?, 0o644);
    assert!(!connects("127.0.0.1", "require", ""));
    fs::copy(dir.join("root.crt"), dir.join(".postgresql/root.crt"))?;
    assert!(connects("127.0.0.1", "verify-full", ""));

    fs::write(dir.join("index"), "")?;
    fs::write(dir.join("ca.cnf"), "[ca]\ndefault_ca=ours\n[ours]\ndatabase=index\ndefault_md=sha256\n")?;
    for (action, is_valid) in [("-gencrl", true), ("-revoke numbered.crt", true), ("-gencrl", false)] {
        openssl(
            dir,
            &format!("ca -config ca.cnf -cert root.crt -keyfile root.key -crldays 1 {action} -out new.crl"),
        );
        if action == "-gencrl" {
            fs::rename(dir.join("new.crl"), dir.join(".postgresql/root.crl"))?;
        }
        assert_eq!(connects("127.0.0.1", "verify-full", ""), is_valid);
    }
    Ok(())
}

#[test]
fn a_clients_lets_it_in_as_it_does_psql() -> Outcome {
    let (mut server, home) = (Server::new(&FOR_TESTS), tempdir()?);
    let dir = home.path();
    Store::connect_postgres(&server.url())?.close()?;
    make(dir, "root", "root", None);
    make(dir, "client", "sledq", Some("root"));
    make(dir, "stranger", "sledq", None);
    openssl(dir, "pkey -in client.key -aes256 -passout pass:hunter2 -out locked.key");
    let rules = server.write("rules", "local all all trust\nhostssl all all 127.0.0.1/32 cert\n");
    let issuer = server.write("issuer", &fs::read_to_string(dir.join("root.crt"))?);
    server.restart_with(&[
        &format!("hba_file={}", rules.display()),
        &format!("ssl_ca_file={}", issuer.display()),
    ]);
    serve(&mut server, dir, "root");

    let url = format!("postgres://sledq@127.0.0.1:{}/postgres", server.port);
    let connects = |query: &str| {
        both_connect(dir, &format!("{url}?{}", query.replace('~', &dir.to_string_lossy())), &[])
    };
    assert!(!connects("") && !connects("sslcert=~/stranger.crt&sslkey=~/stranger.key"));
    assert!(
        connects("sslcert=~/client.crt&sslkey=~/client.key")
            && !connects("sslcert=~/client.crt&sslkey=~/root.key")
    );
    assert!(connects("sslcert=~/client.crt&sslkey=~/locked.key&sslpassword=hunter2"));
    assert!(!connects("sslcert=~/client.crt&sslkey=~/locked.key&sslpassword=hunter3"));

    write_private(
        &dir.join(".postgresql/postgresql.crt"),
        &fs::read_to_string(dir.join("client.crt"))?,
        0o644,
    );
    for (mode, is_private) in [(0o644, false), (0o600, true)] {
        write_private(
            &dir.join(".postgresql/postgresql.key"),
            &fs::read_to_string(dir.join("client.key"))?,
            mode,
        );
        assert_eq!(connects("sslmode=allow"), is_private);
    }
    Ok(())
}
