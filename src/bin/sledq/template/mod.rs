//! A command with placeholders: the words of a program, or a [line for a shell](script). An input never becomes more than text.

mod input;
mod lexer;
mod placeholder;
mod script;
pub mod shell;
mod size;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use self::input::Field;
pub use self::input::{Input, to_json};
use self::lexer::Place;
pub use self::placeholder::Syntax;
use self::placeholder::{Part, Piece, Selector};
use self::script::Line;
pub use self::script::users_shell;

const WHOLE_INPUT: Piece = Piece::Value(Selector::All, Part::Whole);

pub struct Template {
    words: Vec<Vec<Piece>>,
    layout: Layout,
    /// The word after `sh -c`, if it has inputs in it that must not become code.
    script: Option<usize>,
    /// With a shell, the words are the segments of its line. This has the place of each of their values.
    shell: Option<(PathBuf, Vec<Vec<Place>>)>,
    spread: Spread,
}

/// What `{}` and its like do with the several inputs of one command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spread {
    /// `a{}b` gives `a1 2b`.
    Values,
    /// `a{}b` gives `a1b a2b`.
    Words,
    /// The inputs only count the commands.
    Nothing,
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
    fn new(words: Vec<Vec<Piece>>, layout: Layout) -> Self {
        Self { words, layout, script: None, shell: None, spread: Spread::Values }
    }

    /// Without a `syntax`, each brace belongs to a placeholder.
    pub fn parse(
        words: &[impl AsRef<OsStr>],
        layout: Layout,
        syntax: Option<Syntax>,
    ) -> Result<Self, String> {
        let parse = |word: &OsStr| {
            let pieces = syntax
                .map_or_else(|| placeholder::parse(word.as_bytes()), |syntax| syntax.parse(word.as_bytes()));
            pieces.map_err(|reason| format!("in {word:?}, {reason}"))
        };
        Ok(Self::new(words.iter().map(|word| parse(word.as_ref())).collect::<Result<_, _>>()?, layout))
    }

    /// The words are joined by spaces. Without any, each input is a command line.
    pub fn for_shell(
        words: &[impl AsRef<OsStr>],
        layout: Layout,
        syntax: Syntax,
        spread: Spread,
    ) -> Result<Self, String> {
        let line = Vec::from_iter(words.iter().map(|word| word.as_ref().as_bytes())).join(&b' ');
        let segments = lexer::split(&line, syntax)?;
        if spread == Spread::Words
            && segments
                .iter()
                .any(|segment| segment.is_unbalanced && segment.pieces.iter().any(is_each_input))
        {
            return Err(
                "-X and -N repeat the word of a placeholder, which here also holds a $(...); use -n or -m"
                    .to_owned(),
            );
        }
        let (pieces, places) = match words {
            [] => (vec![vec![WHOLE_INPUT]], vec![vec![Place::CommandLine]]),
            _ => segments.into_iter().map(|segment| (segment.pieces, segment.places)).unzip(),
        };
        Ok(Self { shell: Some((users_shell()?, places)), spread, ..Self::new(pieces, layout) })
    }

    pub fn spreading(self, spread: Spread) -> Self {
        Self { spread, ..self }
    }

    pub fn has_shell(&self) -> bool {
        self.shell.is_some()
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

    pub fn has_position(&self) -> bool {
        self.words.iter().flatten().any(|piece| matches!(piece, Piece::Value(Selector::Position(_), _)))
    }

    pub fn takes_program_from_input(&self) -> bool {
        !self.has_shell()
            && self.words.iter().take(1).flatten().any(|piece| matches!(piece, Piece::Value(..)))
    }

    /// Fails if a placeholder would find nothing in a command of `inputs` inputs like this one.
    pub fn check(&self, input: &Input, inputs: usize) -> Result<(), String> {
        for piece in self.words.iter().flatten() {
            match piece {
                Piece::Value(Selector::Name(name), part) => drop(self.named(input, name, *part)?),
                Piece::Value(Selector::Position(position), _) => {
                    let values = self.fields(input).len().saturating_mul(inputs);
                    if position.get().unsigned_abs() > values {
                        let columns = if self.layout == Layout::Columns {
                            "check what separates the columns, or "
                        } else {
                            ""
                        };
                        return Err(format!(
                            "{{{position}}} is past the last of the command's inputs, which is {{{values}}}; {columns}if it is meant as text, name another placeholder with -I"
                        ));
                    }
                }
                _ => {}
            }
        }
        let context = &Context { inputs: std::slice::from_ref(input), number: 1, slot: 1 };
        if self.has_shell() {
            self.write_line(Line::to_run(), context).map(drop)
        } else {
            self.check_script(context)
        }
    }

    fn check_script(&self, context: &Context) -> Result<(), String> {
        let mut before = Vec::new();
        for piece in self.script.iter().flat_map(|&index| &self.words[index]) {
            let values = self.values(piece, context, None)?;
            if matches!(piece, Piece::Value(..)) && !values.is_empty() {
                shell::refuse_code(&before, &values)?;
            }
            before.extend(values.concat());
        }
        Ok(())
    }

    /// The program and its arguments. A placeholder with several values gives a word for each.
    pub fn fill(&self, context: &Context) -> Result<Vec<OsString>, String> {
        if let Some((shell, _)) = &self.shell {
            return Ok(self.write_line(Line::to_run(), context)?.into_words(shell.as_os_str()));
        }
        self.check_script(context)?;
        let mut words = Vec::new();
        for (pieces, only) in
            self.words.iter().flat_map(|pieces| self.copies(pieces, context).map(move |only| (pieces, only)))
        {
            // `None` until it has some text or value, which may be empty.
            let mut word = pieces.is_empty().then(Vec::new);
            for piece in pieces {
                for (index, value) in self.values(piece, context, only.as_deref())?.into_iter().enumerate() {
                    words.extend(word.take_if(|_| index > 0));
                    word.get_or_insert_default().extend(value);
                }
            }
            words.extend(word);
        }
        Ok(words.into_iter().map(OsString::from_vec).collect())
    }

    /// The command, quoted so that a shell would read it back as it is.
    pub fn show(&self, context: &Context) -> Result<Vec<u8>, String> {
        if self.has_shell() {
            self.write_line(Line::to_show(), context).map(Line::into_text)
        } else {
            join_quoted(&self.fill(context)?)
        }
    }

    fn write_line(&self, mut line: Line, context: &Context) -> Result<Line, String> {
        for (pieces, places) in self.words.iter().zip(self.shell.iter().flat_map(|(_, places)| places)) {
            for (copy, only) in self.copies(pieces, context).enumerate() {
                line.add_text(if copy > 0 { b" " } else { b"" });
                let mut places = places.iter();
                for piece in pieces {
                    let values = self.values(piece, context, only.as_deref())?;
                    match matches!(piece, Piece::Value(..)).then(|| places.next()).flatten() {
                        Some(place) => line.add_values(values, *place)?,
                        None => line.add_text(&values.concat()),
                    }
                }
            }
        }
        Ok(line)
    }

    /// For each copy of a word, the one value that its `{}` stands for. That is `None` if the word is not repeated.
    fn copies(&self, word: &[Piece], context: &Context) -> impl Iterator<Item = Option<OsString>> + use<> {
        match self.spread == Spread::Words && word.iter().any(is_each_input) {
            true => Vec::from_iter(context.inputs.iter().flat_map(|input| self.all(input)).map(Some)),
            false => vec![None],
        }
        .into_iter()
    }

    /// The inputs, for people to read.
    pub fn tag(&self, inputs: &[Input]) -> String {
        let values = inputs.iter().flat_map(|input| self.all(input));
        Vec::from_iter(values.map(|value| value.to_string_lossy().into_owned())).join(" ")
    }

    fn values(&self, piece: &Piece, context: &Context, only: Option<&OsStr>) -> Result<Vec<Vec<u8>>, String> {
        let (selector, part) = match piece {
            Piece::Text(text) => return Ok(vec![text.clone()]),
            Piece::Number => return Ok(vec![context.number.to_string().into()]),
            Piece::Slot => return Ok(vec![context.slot.to_string().into()]),
            Piece::Value(selector, part) => (selector, part),
        };
        let inputs = context.inputs.iter();
        let values: Vec<_> = match selector {
            _ if self.spread == Spread::Nothing => Vec::new(),
            Selector::All if let Some(only) = only => vec![only.to_owned()],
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

    /// A value for each column, or else the whole.
    pub fn all(&self, input: &Input) -> Vec<OsString> {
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

fn is_each_input(piece: &Piece) -> bool {
    matches!(piece, Piece::Value(Selector::All, _))
}

/// So that a shell would read the words back as they are.
pub fn join_quoted(words: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, String> {
    let line = shlex::bytes::try_join(words.iter().map(|word| word.as_ref().as_bytes()));
    line.map_err(|_| "an argument cannot hold an input's NUL; remove it".to_owned())
}
