//! What `run` reads, and how that reaches the command.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::sandbox::*;

const ROWS: &str = "[Ann, B.][a@x]\n[Zoë\n\"Z\"][z@x]\n";

fn run_csv(text: impl AsRef<[u8]>) -> (Sandbox, Ran) {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("in.csv"), text).unwrap();
    let ran = sandbox.run("run s -k --csv --from in.csv -- printf [%s][%s]\\n {Name} {mail}");
    (sandbox, ran)
}

#[test]
fn csv_as_people_save_it_gives_the_same_jobs() {
    let clean = "name,mail\n\"Ann, B.\",a@x\n\"Zoë\n\"\"Z\"\"\",z@x\n";
    let utf16 = Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes));
    let texts = [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("sep=,\r\n{clean}"),
        "sep=:\nname:mail\nAnn, B.:a@x\n\"Zoë\n\"\"Z\"\"\":z@x".to_owned(),
        "name|mail\nAnn, B.|a@x\n\"Zoë\n\"\"Z\"\"\"|z@x".to_owned(),
        "NAME;Mail \nAnn, B.;a@x\n\"Zoë\n\"\"Z\"\"\";z@x".to_owned(),
        "\nmail\tname\t\t\n\t\t\t\na@x\tAnn, B.\t\t\n\nmail\tname\nz@x\t\"Zoë\n\"\"Z\"\"\"\t\t\n".to_owned(),
    ];
    let (first, ran) = run_csv(clean);
    assert_eq!(ran.ok(), ROWS);
    for text in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(run_csv(&text).1.ok(), ROWS);
        assert_eq!(first.pipe(&text, "run s --csv -- printf [%s][%s]\\n {Name} {mail}").ok(), "");
    }
}

#[test]
fn csv_that_is_ambiguous_names_the_cause_and_runs_nothing() {
    let endless = format!("name,mail\na,\"{}", "b\n".repeat(1 << 20));
    for (text, cause) in [
        (&b"Members\nname,mail\na,b\n"[..], "title"),
        (b"Members,,\nname,mail,\na,b,\n", "title"),
        (b"Members\nname;mail\na;b\n", "title"),
        (b"name,mail\na,b\nc\n", "line 3: it has 1 field"),
        (b"name,mail\na,b\nc,\"d\ne,f\n", "line 3: a quote is never closed"),
        (b"name,mail\n\"Bo,b@x\n\"Al\",a@x\n", "line 2: text follows a closing quote"),
        (b"name,mail\na,\"b\"c\n", "line 2: text follows a closing quote"),
        (b"name,mail\na,\"b\"\"", "line 2: a quote is never closed"),
        (b"name,mail\r\na,b\r\nc,d\r\ne\r\n", "line 4: it has 1 field"),
        (b"name,mail\ra,b\rc,d\re\r", "line 4: it has 1 field"),
        (b"name,mail\na,b\n\ne\n", "line 4: it has 1 field"),
        (b"sep=,\r\nname,mail\r\n\"a\r\nb\",c\r\ne", "line 5: it has 1 field"),
        (b"Members,2030\nname,mail\na,b\n", "title"),
        (b"name,mail\nZo\xEB,b\n", "line 2: it is not UTF-8"),
        (b"name,Name,mail\na,b,c\n", "twice"),
        (b"name, mail\na, b\n", "a space follows"),
        (b"name,email\na,b\n", "no {mail}"),
        (endless.as_bytes(), "longer than 1 MiB"),
    ] {
        let (sandbox, ran) = run_csv(text);
        ran.ends(1, cause);
        assert!(!sandbox.path("s").exists());
    }
}

#[test]
fn a_command_that_names_no_column_must_say_whether_there_is_a_header() {
    let run = |text: &str, flags: &str| {
        Sandbox::new().pipe(text, &format!("run s -k --csv {flags}-- printf [%s][%s] {{1}} {{2}}"))
    };
    run("a.png,100\nb.png,200", "").ends(2, "add --header or --no-header");
    Sandbox::new().pipe("a,1\nb,2", "run s --csv -- echo").ends(2, "add --header or --no-header");
    assert_eq!(
        run("a.png,100\nb.png,200\na.png,100", "--no-header ").ok(),
        "[a.png][100][b.png][200][a.png][100]"
    );
    for text in ["file,size\na,1", "\"first\nname\";size\na;1", "file|size\na|1", "sep=,\nfile,size\na,1"] {
        assert_eq!(run(text, "--header ").ok(), "[a][1]", "{text}");
    }
    run("1,5;2,5", "--no-header ").ends(1, "name one with --delimiter");
    assert_eq!(run("1,5;2,5", "--no-header --delimiter ; ").ok(), "[1,5][2,5]");
}

#[test]
fn a_title_as_wide_as_the_header_is_refused_also_where_no_column_is_named() {
    let sandbox = Sandbox::new();
    for text in ["Members,2030\nname,mail\nAl,a@x\n", "Files,May\nfile,size\na,1\nb,2\n"] {
        sandbox.write("in", text);
        sandbox
            .run("run s --csv --header --from in -- echo")
            .ends(1, "line 2: it looks like the header, below a title");
    }
    sandbox.write("in", "name,town\nAl,Ulm\nBo,Rom\n");
    assert_eq!(sandbox.ok("run s -k --csv --header --from in -- echo"), "Al Ulm\nBo Rom\n");
}

#[test]
fn a_placeholder_gets_the_column_that_it_names() {
    let run =
        |text: &str, words: &str| Sandbox::new().pipe(text, &format!("run s --csv -- echo {words}")).ok();
    assert_eq!(run("note,name,note\nx,Al,y", "{name} {1} {3}"), "Al x y\n");
    assert_eq!(run("No,No.,km/\n1.5,2.5,a/b", "{No.} {No} {No..} {km/}"), "2.5 1.5 2 a/b\n");
    assert_eq!(run("No\n1.5", "{No.}"), "1\n");
}

#[test]
fn fields_of_json_keep_their_spelling() {
    let line = r#"{"id": 12345678901234567890.0, "file": "a/b.txt", "tags": [1]}"#;
    let ran = Sandbox::new().pipe(line, "run s --json -- printf %s\\n {id} {file/.} {tags} {2} {}");
    let summary = r#"{"completed":1,"failed":0,"retried":0,"released":0,"known":0}"#;
    assert_eq!(ran.ok(), format!("12345678901234567890.0\nb\n[1]\na/b.txt\n{line}\n{summary}\n"));
}

#[test]
fn a_placeholder_that_finds_nothing_is_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    for (command, cause) in [
        ("awk {print}", "double each one"),
        ("echo {2}", "{2} is past the last"),
        ("echo {", "never closed"),
        ("echo {0}", "no {0}"),
    ] {
        sandbox.pipe("a\n", &format!("run s -- {command}")).ends(1, cause);
    }
    assert!(!sandbox.path("s").exists());
    assert_eq!(sandbox.pipe("{#} $(x) *\n", "run s -- echo {{a}} {{{}}} }").ok(), "{a} {{#} $(x) *} }\n");
}

#[test]
fn a_bad_line_in_a_pipe_ends_the_run_after_those_before_it() {
    let ran = Sandbox::new().pipe(b"a\n\xFF\nb\n", "run s --then uname -- echo");
    ran.ends(1, "line 2: it is not UTF-8");
    assert_eq!(ran.stdout, "a\n");
}

#[test]
fn a_name_that_is_not_utf8_reaches_the_command_byte_for_byte() {
    let (sandbox, name) = (Sandbox::new(), b"caf\xE9\n.txt");
    let (names, file) = ([&name[..], b"\0"].concat(), sandbox.path("").join(OsStr::from_bytes(name)));
    sandbox.pipe(&names, "run s -0 -- touch").ok();
    assert!(file.exists());
    sandbox.pipe(names.repeat(2), "push s q -0").ok();
    assert_eq!(sandbox.command("pop s q -0").output().unwrap().stdout, names);
    sandbox.ok("work s q --until-finished -- rm {}");
    assert!(!file.exists());
    let mut listed = sandbox.command("run s --queue listed -- printf %s%s ::: a :::");
    assert_eq!(listed.arg(OsStr::from_bytes(name)).output().unwrap().stdout, [b"a", &name[..]].concat());
    assert_eq!(sandbox.json("log s --queue listed")[0]["stdout"]["base64"], "YWNhZukKLnR4dA==");
}

#[test]
fn work_passes_the_payload_as_it_is_told() {
    let sandbox = Sandbox::new();
    let work = |rest: &str| {
        sandbox.ok(r#"push s q --json {"file":"a/b.c"}"#);
        sandbox.run(&format!("work s q --until-finished {rest}"))
    };
    assert_eq!(work("-I @ -- echo {} <@>").ok(), "{} <{\"file\":\"a/b.c\"}>\n");
    assert_eq!(work("--stdin $ echo {}; cat").ok(), "{}\n{\"file\":\"a/b.c\"}\n");
    assert_eq!(work("-- echo {.} {1}").ok(), "{.} {1}\n");
    assert_eq!(work("--template -- echo {file.} {file//} {%} {#}").ok(), "a/b a 1 4\n");
    work("--template -- echo {size}").ends(1, "no {size}");
    sandbox.ok(r#"push s q --json {"size":3}"#);
    let ran = sandbox.run("work s q --until-finished --template -- echo {size}");
    ran.ends(3, "1 job completed, 1 failed");
    work("-I @ -- echo").ends(1, "holds no \"@\"");
}

#[test]
fn a_payload_that_names_a_missing_program_fails_only_its_job() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q no-such-program / true");
    sandbox.run("work s q -j 1 --until-finished -- {}").ends(3, "1 job completed, 2 failed");
}

#[test]
fn inputs_that_go_by_position_never_move_to_another() {
    let sandbox = Sandbox::new();
    let run = |inputs: &str| sandbox.run(&format!("run s -k -N 2 -- echo {{1}} to {{2}} ::: {inputs}"));
    assert_eq!([run("a A b B").ok(), run("c C a A").ok()], ["a to A\nb to B\n", "c to C\n"]);
    for inputs in ["a X d D", "X a", "a B", "A a"] {
        run(inputs).ends(1, "names them by position");
    }
    assert_eq!(sandbox.ok("log s --output"), "a to A\nb to B\nc to C\n");
}

#[test]
fn columns_that_would_be_misread_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.pipe("\"Smith, Ann\",3\n", "run s --colsep , -- echo {1} {2}").ends(1, "use --csv");
    sandbox.pipe("a;3\n", "run s --colsep , -- echo {1} {2}").ends(1, "check what separates the columns");
    sandbox.pipe("a,3\n", "run s --colsep (,) -- echo {1} {2}").ends(2, "write (?:...)");
}
