//! How the words of a command become its template.

use std::ffi::{OsStr, OsString};

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::exit::{CommandError, Result};
use crate::template::{Layout, Spread, Syntax, Template};

#[derive(Args)]
pub struct CommandArgs {
    /// Run the command as a line for $SHELL. Each input stays text, wherever its placeholder stands
    #[arg(long)]
    shell: bool,
    /// This stands for the input, in place of {}
    #[arg(short = 'I', long, value_name = "TOKEN", value_parser = NonEmptyStringValueParser::new())]
    replace: Option<String>,
    /// Pass on words such as ; and > as they are, and put any input into the script of `sh -c`
    #[arg(long, conflicts_with = "shell")]
    literal: bool,
    /// As in GNU parallel: no shell reads the command, and braces that are no placeholder are text
    #[arg(short, long, hide = true)]
    quote: bool,
}

/// What a command may do with its inputs.
#[derive(Clone, Copy)]
pub enum Placeholders {
    None,
    /// Only `{}`.
    Whole,
    All {
        layout: Layout,
        has_names: bool,
        spread: Spread,
    },
}

impl CommandArgs {
    pub fn has_shell(&self) -> bool {
        self.shell && !self.quote
    }

    /// Those of the flags that change what a command means.
    pub fn describe(&self) -> String {
        let token = self.own_token().map(|token| format!("-I {token:?} ")).unwrap_or_default();
        token + if self.has_shell() { "--shell " } else { "" }
    }

    fn own_token(&self) -> Option<&str> {
        self.replace.as_deref().filter(|&token| token != Syntax::USUAL_TOKEN)
    }

    /// With `adds_input`, a command without a placeholder gets the input as its last word.
    pub fn template(
        &self,
        words: &[impl AsRef<OsStr>],
        allowed: Placeholders,
        adds_input: bool,
    ) -> Result<Template> {
        let mut words = Vec::from_iter(words.iter().map(|word| word.as_ref().to_owned()));
        let template = self.parse(&words, allowed)?;
        match &self.replace {
            _ if template.has_placeholder() => Ok(template),
            Some(token) if !adds_input => Err(CommandError::new(format!(
                "the command holds no {token:?}; put it where the payload belongs"
            ))),
            token if adds_input => {
                words.push(token.as_deref().unwrap_or(Syntax::USUAL_TOKEN).into());
                let refusal = || {
                    CommandError::new(
                        "the input would be added to a comment or an escape; put {} where it belongs",
                    )
                };
                Some(self.parse(&words, allowed)?).filter(Template::has_placeholder).ok_or_else(refusal)
            }
            _ => Ok(template),
        }
    }

    /// For a command that takes no input.
    pub fn check_fixed(&self, words: &[impl AsRef<OsStr>]) -> Result<()> {
        if self.literal {
            Ok(())
        } else {
            crate::template::shell::refuse_syntax(words).map_err(CommandError::usage)
        }
    }

    fn parse(&self, words: &[OsString], allowed: Placeholders) -> Result<Template> {
        let token = self
            .replace
            .as_deref()
            .or((!matches!(allowed, Placeholders::None)).then_some(Syntax::USUAL_TOKEN));
        let (syntax, layout, spread) = match allowed {
            Placeholders::All { layout, has_names, spread } => {
                (Syntax { token, has_others: true, has_names }, layout, spread)
            }
            _ => (Syntax { token, has_others: false, has_names: false }, Layout::Text, Spread::Values),
        };
        if self.has_shell() {
            return Template::for_shell(words, layout, syntax, spread).map_err(CommandError::usage);
        }
        let is_strict = syntax.has_others && self.own_token().is_none() && !self.quote;
        let template = Template::parse(words, layout, (!is_strict).then_some(syntax))
            .map_err(CommandError::new)?
            .spreading(spread);
        if self.literal {
            Ok(template)
        } else {
            template.without_shell_syntax(words).map_err(CommandError::usage)
        }
    }
}
