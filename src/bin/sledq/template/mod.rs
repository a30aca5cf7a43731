//! A command with placeholders. No shell is involved, so an input never becomes more than text.

mod input;
mod placeholder;
pub mod shell;
mod size;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use self::input::Field;
pub use self::input::{Input, to_json};
use self::placeholder::{Part, Piece, Selector};

const WHOLE_INPUT: Piece = Piece::Value(Selector::All, Part::Whole);

pub struct Template {
    words: Vec<Vec<Piece>>,
    layout: Layout,
    /// The word after `sh -c`, if it has inputs in it that must not become code.
    script: Option<usize>,
}

/// What a command's inputs are made of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Text, even if it reads as JSON.
    Text,
    /// `{}` is the whole value, and `{name}` or `{1}` a part of it.
    Json,
    /// `{}` is a word for each column, and names are in any letter case.
    Columns,
}

/// One run of the command.
pub struct Context<'a> {
    pub inputs: &'a [Input],
    pub number: i64,
    pub slot: usize,
}

impl Template {
    pub fn parse(words: &[impl AsRef<OsStr>], layout: Layout) -> Result<Self, String> {
        let parse = |word: &OsStr| {
            placeholder::parse(word.as_bytes()).map_err(|reason| format!("in {word:?}, {reason}"))
        };
        Ok(Self {
            words: words.iter().map(|word| parse(word.as_ref())).collect::<Result<_, _>>()?,
            layout,
            script: None,
        })
    }

    /// Only `token` stands for the input.
    pub fn with_token(words: &[String], token: Option<&str>) -> Self {
        let pieces = |word: &String| {
            let texts: Vec<_> = token.map_or(vec![word.as_str()], |token| word.split(token).collect());
            texts.into_iter().flat_map(|text| [WHOLE_INPUT, Piece::Text(text.into())]).skip(1).collect()
        };
        Self { words: words.iter().map(pieces).collect(), layout: Layout::Text, script: None }
    }

    /// Refuses a shell's syntax among `words`, which it was made of, and from now on any input that would be code
    /// in a shell's script.
    pub fn without_shell_syntax(self, words: &[impl AsRef<OsStr>]) -> Result<Self, String> {
        shell::refuse_syntax(words)?;
        let mixes_text_and_input = |pieces: &Vec<Piece>| {
            pieces.iter().any(|piece| matches!(piece, Piece::Value(..)))
                && pieces.iter().any(|piece| matches!(piece, Piece::Text(text) if !text.is_empty()))
        };
        let script = shell::find_script(words)
            .filter(|&index| self.words.get(index).is_some_and(mixes_text_and_input));
        Ok(Self { script, ..self })
    }

    pub fn has_placeholder(&self) -> bool {
        self.words.iter().flatten().any(|piece| !matches!(piece, Piece::Text(_)))
    }

    /// Each name that a placeholder may stand for.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let names = self.words.iter().flatten().filter_map(|piece| match piece {
            Piece::Value(Selector::Name(name), part) => {
                Some([name.clone(), format!("{name}{}", part.suffix())])
            }
            _ => None,
        });
        names.flatten()
    }

    pub fn has_number(&self) -> bool {
        self.words.iter().flatten().any(|piece| matches!(piece, Piece::Number))
    }

    pub fn or_input_last(mut self) -> Self {
        if !self.has_placeholder() {
            self.words.push(vec![WHOLE_INPUT]);
        }
        self
    }

    pub fn takes_program_from_input(&self) -> bool {
        self.words.iter().take(1).flatten().any(|piece| matches!(piece, Piece::Value(..)))
    }

    /// Fails if a placeholder would find nothing in a command of `inputs` inputs like this one.
    pub fn check(&self, input: &Input, inputs: usize) -> Result<(), String> {
        for piece in self.words.iter().flatten() {
            match piece {
                Piece::Value(Selector::Name(name), part) => drop(self.named(input, name, *part)?),
                Piece::Value(Selector::Position(position), _) => {
                    let values = self.fields(input).len().saturating_mul(inputs);
                    if position.get().unsigned_abs() > values {
                        return Err(format!(
                            "{{{position}}} is past the last of the command's inputs, which is {{{values}}}"
                        ));
                    }
                }
                _ => {}
            }
        }
        self.check_script(&Context { inputs: std::slice::from_ref(input), number: 1, slot: 1 })
    }

    fn check_script(&self, context: &Context) -> Result<(), String> {
        let mut before = Vec::new();
        for piece in self.script.iter().flat_map(|&index| &self.words[index]) {
            let values = self.values(piece, context)?;
            if matches!(piece, Piece::Value(..)) && !values.is_empty() {
                shell::refuse_code(&before, &values)?;
            }
            before.extend(values.concat());
        }
        Ok(())
    }

    /// The program and its arguments. A placeholder with several values gives a word for each.
    pub fn fill(&self, context: &Context) -> Result<Vec<OsString>, String> {
        self.check_script(context)?;
        let mut words = Vec::new();
        for pieces in &self.words {
            // `None` until it has some text or value, which may be empty.
            let mut word = pieces.is_empty().then(Vec::new);
            for piece in pieces {
                for (index, value) in self.values(piece, context)?.into_iter().enumerate() {
                    words.extend(word.take_if(|_| index > 0));
                    word.get_or_insert_default().extend(value);
                }
            }
            words.extend(word);
        }
        Ok(words.into_iter().map(OsString::from_vec).collect())
    }

    /// The inputs, for people to read.
    pub fn tag(&self, inputs: &[Input]) -> String {
        let values = inputs.iter().flat_map(|input| self.all(input));
        Vec::from_iter(values.map(|value| value.to_string_lossy().into_owned())).join(" ")
    }

    fn values(&self, piece: &Piece, context: &Context) -> Result<Vec<Vec<u8>>, String> {
        let (selector, part) = match piece {
            Piece::Text(text) => return Ok(vec![text.clone()]),
            Piece::Number => return Ok(vec![context.number.to_string().into()]),
            Piece::Slot => return Ok(vec![context.slot.to_string().into()]),
            Piece::Value(selector, part) => (selector, part),
        };
        let inputs = context.inputs.iter();
        let values: Vec<_> = match selector {
            Selector::All => inputs.flat_map(|input| self.all(input)).collect(),
            Selector::Name(name) => return inputs.map(|input| self.named(input, name, *part)).collect(),
            // The last command may have fewer inputs than the others, and then gets no word here.
            Selector::Position(position) => {
                let (mut fields, skipped) =
                    (inputs.flat_map(|input| self.fields(input)), position.get().unsigned_abs() - 1);
                let field =
                    if position.is_positive() { fields.nth(skipped) } else { fields.nth_back(skipped) };
                field.map(|field| field.value).into_iter().collect()
            }
        };
        Ok(values.iter().map(|value| part.of(value.as_bytes()).to_vec()).collect())
    }

    fn all(&self, input: &Input) -> Vec<OsString> {
        match self.layout {
            Layout::Text | Layout::Json => vec![input.whole().to_owned()],
            Layout::Columns => input.fields().into_iter().map(|field| field.value).collect(),
        }
    }

    fn fields(&self, input: &Input) -> Vec<Field> {
        match self.layout {
            Layout::Text => vec![Field { name: None, value: input.whole().to_owned() }],
            Layout::Json | Layout::Columns => input.fields(),
        }
    }

    /// `{No.}` is the field `No.` if there is one, and otherwise the field `No` without its extension.
    fn named(&self, input: &Input, name: &str, part: Part) -> Result<Vec<u8>, String> {
        let (fields, whole_name) = (self.fields(input), format!("{name}{}", part.suffix()));
        for (name, part) in [(whole_name.as_str(), Part::Whole), (name, part)] {
            let wanted = if self.layout == Layout::Columns { name.to_lowercase() } else { name.to_owned() };
            if let Some(found) = fields.iter().find(|field| field.name.as_ref() == Some(&wanted)) {
                return Ok(part.of(found.value.as_bytes()).to_vec());
            }
        }
        let names = Vec::from_iter(fields.into_iter().filter_map(|field| field.name));
        let known = match self.layout {
            _ if names.is_empty() => "only JSON objects and CSV with a header have names".to_owned(),
            Layout::Columns => format!("the header, which must come before any title or row, has {names:?}"),
            _ => format!("the fields are {names:?}"),
        };
        Err(format!(
            "the input has no {{{name}}}: {known}; to pass braces on, double each one, as in {{{{x}}}}"
        ))
    }
}
