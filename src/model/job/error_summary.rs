//! What is left of an error when all that differs from job to job is taken out.

const MAX_LINE_CHARS: usize = 200;
/// A number with this many digits is taken for an id, unless it is part of a code.
const ID_DIGITS: usize = 5;

/// It is one line that is never empty, so that it comes back from a form or a command line as it is.
pub(crate) fn error_summary(error: &str) -> String {
    let mut lines = error.split(['\n', '\r', '\0']).map(str::trim).filter(|line| !line.is_empty());
    let Some(first) = lines.next() else { return "(no text)".to_owned() };
    Vec::from_iter([first].into_iter().chain(lines.next_back()).map(without_ids)).join(" … ")
}

fn without_ids(line: &str) -> String {
    let (line, mut summary) = (Vec::from_iter(line.chars().take(MAX_LINE_CHARS)), String::new());
    let mut runs = line.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).peekable();
    while let Some(run) = runs.next() {
        let ends_word = runs.peek().is_none_or(|next| !next[0].is_alphabetic());
        let is_id = run[0].is_ascii_digit()
            && (run.len() >= ID_DIGITS || summary.ends_with(char::is_alphabetic))
            && !(run.len() <= ID_DIGITS && ends_word && begins_code(&summary));
        if is_id { summary.push('#') } else { summary.extend(run) }
    }
    summary.trim_end().to_owned()
}

/// Whether a number after this text is a code, as in `E404`, `ORA-00942` or `os error 10061`.
fn begins_code(text: &str) -> bool {
    let before = text.strip_suffix(['-', ' ']).unwrap_or(text);
    let word = before.rsplit(|c: char| !c.is_alphanumeric() && c != '#').next().unwrap_or_default();
    let is_prefix = !word.is_empty() && word != "ID" && word.bytes().all(|byte| byte.is_ascii_uppercase());
    is_prefix || ["code", "errno", "error", "status"].iter().any(|name| name.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_stay_and_ids_go() {
        for code in
            ["E404", "error[E0308]: types", "ORA-00942", "SQLSTATE 23505", "(os error 10061)", "HTTP 503"]
        {
            assert_eq!(error_summary(code), code);
        }
        let ids = ["no user42", "order 123456 is gone", "ID 12345", "A1B2C3", "INV-1000001"];
        assert_eq!(ids.map(error_summary), ["no user#", "order # is gone", "ID #", "A#B#C#", "INV-#"]);
    }

    #[test]
    fn a_summary_is_one_line_with_text() {
        let errors = ["10%\r50%\rfailed \r\n", " a\0b", "", "\n"];
        assert_eq!(errors.map(error_summary), ["10% … failed", "a … b", "(no text)", "(no text)"]);
    }
}
