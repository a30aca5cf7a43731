//! `--shell`, where an input stays text.

use crate::sandbox::*;

const HOSTILE: [&str; 12] = [
    "two  words",
    "it's",
    "say \"hi\"",
    "$(touch pwned)",
    "`touch pwned`",
    "'; touch pwned; '",
    "\"; touch pwned; \"",
    "back\\slash\\",
    "* ~ #{} $HOME !x",
    "line\nbreak",
    "a[$(touch pwned)]",
    "",
];

fn run_in(shell: &str, sandbox: &Sandbox, flags: &str, line: &str, inputs: &[&str]) -> Ran {
    let mut command = sandbox.command(&format!("run s --shell -k --new-command {flags}--"));
    let ran = Running(command.env("SHELL", shell).args([line, ":::"]).args(inputs).spawn().unwrap()).finish();
    assert!(!sandbox.path("pwned").exists(), "{line} has run an input in {shell}");
    ran
}

#[test]
fn an_input_stays_text_wherever_it_stands_and_so_it_does_in_a_dry_run() {
    let lines = [
        ("printf '<%s>' {}", "<@>"),
        ("printf '<%s>' x{}y", "<x@y>"),
        ("printf '<%s>' 'x {} y'", "<x @ y>"),
        ("printf '<%s>' \"x '{}' y\"", "<x '@' y>"),
        ("printf '<%s>' 'x \"{}\" y'", "<x \"@\" y>"),
        ("printf '<%s>' \"\\\"\\{}\"", "<\"\\@>"),
        ("printf '<%s>' \"$(printf %s {} \"{}\" '{}')\"", "<@@@>"),
        ("x=`printf %s {}`; printf '<%s>' \"$x\"", "<@>"),
        ("f() { printf '<%s>' \"${1%.x}\" {}; }; f a.x # it's {}", "<a><@>"),
        ("case a in a) (printf '<%s>' {});; esac", "<@>"),
        ("printf '<%s>' \"$#\" \\{} {}", "<0><{}><@>"),
        ("sh -c 'printf \"<%s>\" \"$1\"' sh {}", "<@>"),
    ];
    for (shell, (line, output)) in ["sh", "bash"].iter().flat_map(|shell| lines.map(|line| (shell, line))) {
        let (sandbox, expected) =
            (Sandbox::new(), String::from_iter(HOSTILE.map(|input| output.replace('@', input))));
        sandbox.write("script", run_in(shell, &sandbox, "--dry-run ", line, &HOSTILE).ok());
        assert_eq!(
            sandbox.in_shell(&format!("{shell} script")).finish().ok(),
            expected,
            "{line} as shown, in {shell}"
        );
        assert_eq!(run_in(shell, &sandbox, "", line, &HOSTILE).ok(), expected, "{line} in {shell}");
    }
}

#[test]
fn where_an_input_would_be_code_only_a_plain_one_runs() {
    for line in [
        "echo $(({} + 0))",
        "[[ {} -eq 7 ]] && echo 7",
        "x=; echo ${x:-{}}",
        "echo $'{}'",
        "cat <<END\n{}\nEND",
        "eval echo {}",
        "sh -c 'echo {}'",
        "env A=1 bash -ec \"echo $(echo {})\"",
        "awk -v a=1 'BEGIN { print {} }'",
        "echo x | sed 's/x/{}/'",
        "echo \"$(case a in a) echo {};; esac)\"",
        "a[{}]=7; echo ${a[7]}",
    ] {
        let sandbox = Sandbox::new();
        for input in HOSTILE {
            run_in("bash", &sandbox, "", line, &["7", input]).ends(1, "nothing has run");
        }
        assert_eq!(run_in("bash", &sandbox, "", line, &["7"]).ok(), "7\n", "{line}");
    }
}

#[test]
fn a_line_that_cannot_be_read_or_a_shell_that_quotes_otherwise_is_refused() {
    let sandbox = Sandbox::new();
    run_in("bash", &sandbox, "", "echo 'open {}", &["a"]).ends(2, "never closed");
    run_in("bash", &sandbox, "", "echo # comment", &["a"]).ends(1, "put {} where it belongs");
    run_in("bash", &sandbox, "-X ", "echo {}$(date)", &["a"]).ends(2, "use -n or -m");
    run_in("/usr/bin/fish", &sandbox, "", "echo", &["a"]).ends(2, "SHELL=/bin/sh");
    sandbox.run("run s --pipe -- cat").ends(2, "`split`");
    assert!(!sandbox.path("s").exists());
}

#[test]
fn a_worker_a_final_step_and_lines_of_commands_use_the_shell_too() {
    let script = r#"export SHELL=sh; set -e
        $0 push s q "it's"; $0 work s q --until-finished --shell -- 'echo "<{}>" | tr a-z A-Z'
        printf 'echo a > a\necho b > b\n' | $0 run s --shell --then 'cat a b | wc -l'
        printf 'name,size\nann lee,2\n' | $0 run s --queue rows --csv --shell -- 'echo {name} | awk "{ print \$2 }"'"#;
    assert_eq!(Sandbox::new().in_shell(script).finish().ok().replace(' ', ""), "<IT'S>\n2\nlee\n");
}

#[test]
fn a_line_takes_no_more_inputs_than_a_shell_can_be_given() {
    let sandbox = Sandbox::new();
    let names = String::from_iter((0..9000).map(|number| format!("name {number:030}\n")));
    let mut command = sandbox.command("run s --shell -X -k -- printf %s\\\\n");
    sandbox.write("in", &names);
    let ran = Running(
        command.env("SHELL", "sh").stdin(std::fs::File::open(sandbox.path("in")).unwrap()).spawn().unwrap(),
    );
    assert!(ran.finish().ok() == names);
}

#[test]
fn an_input_that_the_shell_would_evaluate_later_is_refused() {
    let evaluating = [
        "x={}; echo $((x+1))",
        "declare -i n={}",
        "[ -v {} ]",
        "read {} <<<1",
        "printf -v {} x",
        "x={}; echo ${y:x}",
    ];
    let nested = ["$SHELL -c \"echo {}\"", "bash <<<\"echo {}\"", "flock lock -c \"echo {}\""];
    for line in evaluating.into_iter().chain(nested) {
        run_in("bash", &Sandbox::new(), "", line, &["a[$(touch pwned)]"]).ends(1, "nothing has run");
    }
}
