//! Commands that were written as if a shell read them.

use crate::sandbox::*;

#[test]
fn a_shells_syntax_is_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("keep", "kept");
    sandbox.ok("push s q old");
    for command in [
        &["rm", "-f", "{}", "&&", "touch", "keep"][..],
        &["rm", "-f", "{}", ">", "keep"],
        &["rm", "-f", "{}", "|", "tee", "keep"],
        &["rm", "-f", "{}", "2>>", "keep"],
        &["rm", "-f", "{};", "touch", "keep"],
        &["rm", "-f", "{.}.bak;", "touch", "keep"],
        &["rm", "-f", "{}", "other;", "touch", "keep"],
        &["rm", "-f", "{}", "&&touch", "keep"],
        &["rm", "-f", "{}", ";touch", "keep"],
        &["rm", "-f", "{}|tee", "keep"],
        &["rm", "-f", "{}", "3>", "keep"],
        &["rm", "-f", "{}", "2>&1"],
        &["rm", "-f", "{}", ">{}.log"],
        &["rm", "-f", "{}", "| tee keep"],
        &["rm -f {} && touch keep"],
        &["/bin/rm -f ./{}"],
    ] {
        sandbox.run_words("run new --", &[command, &[":::", "old"]].concat()).ends(2, "sh -c '");
        sandbox.run_words("work s q --until-finished --", command).ends(2, "sh -c '");
    }
    sandbox
        .run_words("run new --then", &["rm -f old 2>&1 keep", "--", "true", ":::", "a"])
        .ends(2, "in --then");
    assert_eq!((sandbox.read("keep").as_str(), sandbox.count("ready")), ("kept", 1));
    assert!(!sandbox.path("new").exists());
}

#[test]
fn such_a_word_can_be_passed_on_purpose() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "");
    assert_eq!(sandbox.ok("run s --literal -- find {} -exec echo found {{}} ; ::: a"), "found a\n");
    assert_eq!(
        sandbox.ok("run s --queue q -- echo <b> >=2 -d; a|b {};{} . ::: |"),
        "<b> >=2 -d; a|b |;| .\n"
    );
    std::os::unix::fs::symlink("/bin", sandbox.path("my tools")).unwrap();
    assert_eq!(sandbox.run_words("run s --queue r --", &["my tools/echo", ":::", "a"]).ok(), "a\n");
}

#[test]
fn an_input_inside_a_script_never_becomes_code() {
    for (script, input, printed) in [
        ("echo {}", "dir/a.txt", Some("dir/a.txt\n")),
        ("echo \"{}\"", "a  b; c", Some("a  b; c\n")),
        ("echo '{}'", "$a \"b\"", Some("$a \"b\"\n")),
        ("{}", "echo a; echo b", Some("a\nb\n")),
        ("rm -f {}", "old keep", None),
        ("echo \"{}\"", "$(rm keep)", None),
        ("echo '{}'", "'; rm keep; '", None),
        ("echo \"$(echo {})\"", "a; rm keep", None),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("keep", "");
        sandbox.run_words("push s q", &[input]).ok();
        let ran = sandbox.run_words("run s -- bash -eo pipefail -c", &[script, ":::", input]);
        let worked = sandbox.run_words("work s q --until-finished -- sh -c", &[script]);
        if let Some(printed) = printed {
            assert_eq!([ran.ok(), worked.ok()], [printed; 2]);
        } else {
            ran.ends(1, "pass it as an argument");
            worked.ends(3, "pass it as an argument");
        }
        assert!(sandbox.path("keep").exists(), "{script}");
    }
    assert_eq!(Sandbox::new().pipe("a; echo b", "run s --literal $ echo {}").ok(), "a\nb\n");
}
