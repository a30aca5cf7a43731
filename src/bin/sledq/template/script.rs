//! A command line for the user's shell.
//!
//! An input is never written into the line that runs. It is passed as an argument, and the line names a variable that has it. So
//! even a mistake in reading the line's quotes cannot make code of it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::lexer::{Place, Quoting};
use super::shell::{has_live_subscript, is_known_shell, is_plain};

/// What a value adds to the line besides its own length.
pub const BYTES_PER_VALUE: usize = 40;
/// Linux takes no longer argument, and the line is one.
pub const MAX_BYTES: usize = 128 << 10;

/// That of `SHELL`, or else `sh`.
pub fn users_shell() -> Result<PathBuf, String> {
    let shell = PathBuf::from(
        std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh".into()),
    );
    if is_known_shell(shell.as_os_str()) {
        return Ok(shell);
    }
    Err(format!(
        "{shell:?} does not quote as sh does, so an input might not stay text; put `env SHELL=/bin/sh` before the command"
    ))
}

/// A line that is being written.
pub struct Line {
    text: Vec<u8>,
    /// `None` for a line that is to be shown, and so has its values in quotes.
    arguments: Option<Vec<Vec<u8>>>,
}

impl Line {
    pub fn to_run() -> Self {
        Self { text: Vec::new(), arguments: Some(Vec::new()) }
    }

    pub fn to_show() -> Self {
        Self { text: Vec::new(), arguments: None }
    }

    pub fn add_text(&mut self, text: &[u8]) {
        self.text.extend(text);
    }

    /// Between quotes the values are joined by spaces, and elsewhere each is a word.
    pub fn add_values(&mut self, values: Vec<Vec<u8>>, place: Place) -> Result<(), String> {
        for (index, value) in values.into_iter().enumerate() {
            self.text.extend((index > 0).then_some(b' '));
            let refusal = |reason| format!("{:?} {reason}", String::from_utf8_lossy(&value));
            match place {
                Place::Text { may_be_evaluated: true, .. } if has_live_subscript(&value) => {
                    return Err(refusal(
                        "has a command within [...], which the shell would run if this line used it as a number or a name; rename it",
                    ));
                }
                Place::Text { quoting, is_in_backticks, .. } => {
                    self.add_quoted(value, quoting, is_in_backticks)
                }
                Place::Code if !is_plain(&value) => {
                    return Err(refusal(
                        "would be read as code where it stands, as in the script of sh -c, ssh, eval, awk or sed, in ${...} or in a \
                         here-document; pass it as an argument or a variable, as in `sh -c 'wc -l \"$1\"' sh {}` or `x={}; ...`",
                    ));
                }
                Place::Arithmetic
                    if !value.strip_prefix(b"-").unwrap_or(&value).iter().all(u8::is_ascii_digit)
                        || value.is_empty() =>
                {
                    return Err(refusal(
                        "is no whole number, and the shell's arithmetic would read it as code",
                    ));
                }
                Place::Code | Place::Arithmetic | Place::CommandLine => self.text.extend(value),
            }
        }
        Ok(())
    }

    fn add_quoted(&mut self, value: Vec<u8>, quoting: Quoting, is_in_backticks: bool) {
        let Some(arguments) = &mut self.arguments else {
            let quoted = quote(&value, quoting);
            return self.text.extend(if is_in_backticks { escape(&quoted, b"\\`$") } else { quoted });
        };
        arguments.push(value);
        let number = arguments.len();
        self.text.extend(
            match quoting {
                Quoting::None => format!("\"$_sledq{number}\""),
                Quoting::Single => format!("'\"$_sledq{number}\"'"),
                Quoting::Double => format!("${{_sledq{number}}}"),
            }
            .bytes(),
        );
    }

    pub fn into_text(self) -> Vec<u8> {
        self.text
    }

    /// The shell and its arguments.
    pub fn into_words(self, shell: &OsStr) -> Vec<OsString> {
        let arguments = self.arguments.unwrap_or_default();
        let mut script =
            String::from_iter((1..=arguments.len()).map(|number| format!("_sledq{number}=${{{number}}} ")));
        script += if arguments.is_empty() { "" } else { "; set --; " };
        // A line that begins with a hyphen would pass for an option.
        let space = if script.is_empty() { " " } else { "" };
        let script = OsString::from_vec([script.as_bytes(), space.as_bytes(), &self.text].concat());
        [shell.into(), "-c".into(), script, shell.into()]
            .into_iter()
            .chain(arguments.into_iter().map(OsString::from_vec))
            .collect()
    }
}

/// As GNU parallel does it outside quotes.
fn quote(value: &[u8], quoting: Quoting) -> Vec<u8> {
    let in_single = || Vec::from_iter(value.split(|&byte| byte == b'\'')).join(&b"'\"'\"'"[..]);
    let is_safe = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.+/".contains(byte);
    match quoting {
        Quoting::None if !value.is_empty() && value.iter().all(is_safe) => value.to_vec(),
        Quoting::None => [b"'", &in_single()[..], b"'"].concat(),
        Quoting::Single => in_single(),
        Quoting::Double => escape(value, b"\\`$\""),
    }
}

fn escape(text: &[u8], special: &[u8]) -> Vec<u8> {
    text.iter().flat_map(|&byte| special.contains(&byte).then_some(b'\\').into_iter().chain([byte])).collect()
}
