//! Commands that were written for a shell. None reads them, so `rm {} && touch keep` would remove `keep`.

use std::ffi::OsStr;
use std::path::Path;

const OPERATORS: [&str; 8] = ["|", "||", "|&", "&", "&&", ";", "<<", "<<<"];
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "ksh", "zsh"];
const ADVICE: &str =
    "add --shell, or run a shell and pass it the input, as in `sh -c 'gzip <\"$1\" >\"$1.gz\"' sh {}`";

/// Fails if the command holds a word that only a shell would understand.
pub fn refuse_syntax(words: &[impl AsRef<OsStr>]) -> Result<(), String> {
    let script = find_script(words);
    for (index, word) in words.iter().enumerate().filter(|(index, _)| Some(*index) != script) {
        let (word, is_last) = (word.as_ref().to_string_lossy(), index + 1 == words.len());
        if index == 0 && is_whole_command(&word) {
            return Err(format!(
                "no shell reads the command, so {word:?} would be the name of a program; give its words one by one, or {ADVICE}"
            ));
        } else if word.split_whitespace().next().is_some_and(is_operator) || !is_last && joins_commands(&word)
        {
            return Err(format!(
                "no shell reads the command, so {word:?} would be an argument; {ADVICE}, or add --literal if the program wants that word"
            ));
        }
    }
    Ok(())
}

fn is_operator(word: &str) -> bool {
    OPERATORS.contains(&word) || is_redirection(word)
}

/// Such as `>`, `2>&1` or `>{}.gz`, but not `<html>` or `>=2`.
fn is_redirection(word: &str) -> bool {
    let word = word.strip_prefix(|c: char| c.is_ascii_digit() || c == '&').unwrap_or(word);
    let target = [">>", ">|", ">&", "<&", ">", "<"].iter().find_map(|arrow| word.strip_prefix(arrow));
    target.is_some_and(|file| file.chars().all(|c| c.is_alphanumeric() || "{}#./_-~".contains(c)))
}

/// A word that would end one command in a shell, as in `rm {}.bak; touch keep`, `rm {} &&touch keep` or `rm {}|tee keep`.
/// One with a space or a literal brace is more likely a script, such as awk's.
fn joins_commands(word: &str) -> bool {
    const SEPARATORS: [char; 3] = [';', '&', '|'];
    let is_name = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "./_-~".contains(c));
    let Some((before, rest)) = word.find(SEPARATORS).map(|at| word.split_at(at)) else { return false };
    let after = rest.trim_start_matches(SEPARATORS);
    let is_input = before.contains('}') && !before.contains("}}") && !before.contains([' ', '?', '=']);
    // An option may take a separator as its value, as in `cut -d;`.
    let is_file = is_name(before) && !before.starts_with('-') && (after.is_empty() || before.is_empty());
    is_name(after) && (is_input || is_file)
}

/// A program's name may have a space too, but then that part of its path exists.
fn is_whole_command(program: &str) -> bool {
    let has_syntax = |text: &str| text.contains(|c: char| c.is_whitespace() || "|&;<>".contains(c));
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    has_syntax(program)
        && !Path::new(program).ancestors().any(|part| {
            program.get(part.as_os_str().len()..).is_some_and(|rest| !has_syntax(rest)) && part.exists()
        })
        && !std::env::split_paths(&search_path).any(|directory| directory.join(program).exists())
}

pub fn is_known_shell(program: &OsStr) -> bool {
    Path::new(program).file_name().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
}

/// Whether no shell or interpreter gives any part of it a meaning that runs something.
pub fn is_plain(word: &[u8]) -> bool {
    !word.is_empty()
        && word
            .iter()
            .all(|byte| !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(byte))
}

/// Whether the word that follows these in a simple command is code for a well-known program.
pub fn takes_code_next(words: &[&OsStr]) -> bool {
    const WRAPPERS: [&str; 17] = [
        "!", "{", "if", "then", "else", "elif", "while", "until", "do", "time", "command", "builtin", "exec",
        "env", "sudo", "nice", "timeout",
    ];
    let texts = Vec::from_iter(words.iter().map(|word| word.to_str().unwrap_or_default()));
    let is_prefix = |word: &str| {
        WRAPPERS.contains(&word)
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let mut rest = texts.iter().copied().skip_while(|word| is_prefix(word));
    let program = rest.next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let follows_flag = |letters: &[char]| {
        texts
            .last()
            .is_some_and(|last| last.starts_with('-') && !last.starts_with("--") && last.ends_with(letters))
    };
    // The first operand is the script, unless a flag has given one.
    let mut is_first_operand = |flags_with_values: &[&str]| {
        while let Some(word) = rest.next() {
            if !word.starts_with('-') || flags_with_values.contains(&word) && rest.next().is_none() {
                return false;
            }
        }
        true
    };
    find_script(words) == Some(words.len())
        || match program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "eval" | "ssh" | "trap" | "watch" | "alias" | "let" => true,
            "perl" | "ruby" | "node" => follows_flag(&['e', 'E']),
            "python" | "su" | "psql" | "flock" | "script" | "runuser" | "sg" => follows_flag(&['c']),
            // A variable may name a shell.
            _ if program.starts_with('$') || program == "SHELL" => follows_flag(&['c']),
            "awk" | "gawk" | "mawk" => is_first_operand(&["-v", "-F"]),
            "sed" => follows_flag(&['e']) || is_first_operand(&[]),
            _ => false,
        }
}

/// Whether the line may read a value as arithmetic or as the name of a variable, even by way of another variable.
pub fn may_evaluate_values(line: &[u8]) -> bool {
    const BUILTINS: [&str; 11] = [
        "declare", "typeset", "local", "export", "readonly", "let", "read", "mapfile", "unset", "wait", "-v",
    ];
    let line = String::from_utf8_lossy(line);
    ["((", "$[", "[[", "${!", "]="].iter().any(|mark| line.contains(mark))
        || line
            .split("${")
            .skip(1)
            .any(|rest| rest.split('}').next().is_some_and(|expansion| expansion.contains([':', '['])))
        || line.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| BUILTINS.contains(&word))
}

/// Whether it is like `a[$(command)]`, whose command bash runs wherever it evaluates the value.
pub fn has_live_subscript(value: &[u8]) -> bool {
    let subscript = memchr::memchr(b'[', value).map(|start| String::from_utf8_lossy(&value[start..]));
    subscript
        .is_some_and(|subscript| ["$(", "${", "`", "<(", ">("].iter().any(|mark| subscript.contains(mark)))
}

/// The index of the word that follows `sh -c`.
pub fn find_script(words: &[impl AsRef<OsStr>]) -> Option<usize> {
    let mut index = words.iter().position(|word| is_known_shell(word.as_ref()))? + 1;
    loop {
        let letters = words.get(index)?.as_ref().to_str()?.strip_prefix('-')?;
        let has = |letter| !letters.starts_with('-') && letters.contains(letter);
        // `-o` takes a word, as in `-o pipefail`.
        index += 1 + usize::from(has('o'));
        if has('c') {
            return Some(index);
        }
    }
}

/// Fails unless a shell reads `values` as one piece of plain text, where they follow `before` in a script.
pub fn refuse_code(before: &[u8], values: &[Vec<u8>]) -> Result<(), String> {
    let special: Option<&[u8]> = match open_quote(before) {
        Some(b'\'') => Some(b"'"),
        Some(_) => Some(b"\"$`\\"),
        None => None,
    };
    let is_text = |value: &[u8]| {
        special.map_or(is_plain(value), |special| !value.iter().any(|byte| special.contains(byte)))
    };
    match values {
        [value] if is_text(value) => Ok(()),
        _ => Err(format!(
            "inside the script, the shell would not read {:?} as one word; pass it as an argument, as in \
             `sh -c 'wc -l \"$1\"' sh {{}}`, or add --literal if it is meant as code",
            String::from_utf8_lossy(&values.join(&b' '))
        )),
    }
}

/// `None` also after a command substitution or a here-document has begun, since those have rules of their own.
fn open_quote(script: &[u8]) -> Option<u8> {
    let (mut quote, mut bytes) = (None, script.iter().copied().peekable());
    while let Some(byte) = bytes.next() {
        match (quote, byte, bytes.peek()) {
            (Some(open), ..) if open == byte => quote = None,
            (Some(b'\''), ..) => {}
            (_, b'\\', _) => _ = bytes.next(),
            (_, b'`', _) | (_, b'$', Some(b'(' | b'\'')) | (None, b'<', Some(b'<')) => return None,
            (None, b'\'' | b'"', _) => quote = Some(byte),
            _ => {}
        }
    }
    quote
}
