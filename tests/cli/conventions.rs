use crate::sandbox::Sandbox;

#[test]
fn looking_creates_neither_a_store_nor_a_queue() {
    let sandbox = Sandbox::new();
    let on_queue =
        ["pop s q", "work s q -- true", "list s q", "stats s q", "pause s q", "retry s q", "show s q 1"];
    for line in
        on_queue.iter().chain(&["export s", "verify s", "compact s", "schedule add s q n p --every 1h"])
    {
        sandbox.run(line).ends(1, "not a sledq store");
        assert!(!sandbox.path("s").exists(), "{line}");
    }
    sandbox.ok("push s other a");
    on_queue.iter().for_each(|line| sandbox.run(line).ends(1, "no queue named \"q\""));
    assert_eq!(sandbox.json("stats s").len(), 1);
}

#[test]
fn wrong_usage_says_what_to_write() {
    let sandbox = Sandbox::new();
    sandbox.run("push s q a --delay 5").ends(2, "90s");
    sandbox.run("push s q a --at 2030-01-01T09:00").ends(2, "with an offset");
    sandbox.run("work s q --rate 0/s -- true").ends(2, "10/s");
}

#[test]
fn control_characters_reach_no_table_or_metric() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q\x1b\"\n a\x1b[2J\tb");
    for line in ["stats s", "stats s --prometheus", "list s q\x1b\"\n", "show s q\x1b\"\n 1"] {
        let output = sandbox.ok(line);
        assert!(output.contains("\\u{1b}") && !output.contains(['\x1b', '\t']), "{output}");
    }
    assert!(
        sandbox.ok("stats s --prometheus").contains(r#"sledq_jobs{queue="q\\u{1b}\"\\n",state="ready"} 1"#)
    );
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b");
    for line in ["export s", "list s q", "stats s", "completions bash", "work s q -j 2 -- cat"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = sandbox.command(line).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
}

#[test]
fn every_command_has_an_example() {
    let sandbox = Sandbox::new();
    let help = sandbox.ok("--help");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| !["help", "schedule"].contains(name)).collect();
    assert!(names.contains(&"work"));
    for name in names.into_iter().chain(["schedule add", "schedule list", "schedule remove"]) {
        assert!(sandbox.ok(&format!("{name} --help")).contains("Example"), "{name}");
    }
}

#[test]
fn a_servers_address_never_becomes_a_directory_and_its_password_is_not_shown() {
    let sandbox = Sandbox::new();
    for address in [
        "jdbc:postgresql://h/app?password=hunter2",
        "jdbc:postgresql:app",
        "redis://h:6379/0",
        "dbname=app password=hunter2",
        "Server=h;Database=app;Pwd=hunter2",
        "app:hunter2@h/app",
    ] {
        let ran = sandbox.run_words("push", &[address, "q", "a"]);
        ran.ends(1, "looks like a server's address");
        assert!(!ran.stderr.contains("hunter2"), "{ran:?}");
    }
    let ran = sandbox.run("push s q --from mysql://app:hunter2@h/app");
    ran.ends(1, "cannot read \"mysql://...\"");
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 0);
    ["at-12:30/s", "host=a/s", "me@home/s"]
        .iter()
        .for_each(|name| drop(sandbox.ok(&format!("push {name} q a"))));
}
