//! `run --results`: each command's output goes to files, which are named as in GNU parallel.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use crate::exit::{CommandError, Result};
use crate::template::{Context, Layout, Syntax, Template};

pub struct ResultFiles {
    name: Template,
}

/// For one command: its standard output, its standard error and its number.
pub struct ResultPaths {
    paths: [PathBuf; 3],
    number: i64,
}

impl ResultFiles {
    pub fn new(name: &OsStr, layout: Layout, has_names: bool) -> Result<Self> {
        let is_table = [".csv", ".tsv", ".json"]
            .iter()
            .any(|end| name.as_bytes().to_ascii_lowercase().ends_with(end.as_bytes()));
        let syntax = Syntax { token: Some(Syntax::USUAL_TOKEN), has_others: true, has_names };
        let name = Template::parse(&[name], layout, Some(syntax)).map_err(CommandError::usage)?;
        if is_table && !name.has_placeholder() {
            return Err(CommandError::usage(
                "--results writes a directory, and no table; for that, use `sledq log --json`",
            ));
        }
        Ok(Self { name })
    }

    pub fn paths(&self, context: &Context) -> Result<ResultPaths, String> {
        let mut path = self.name.fill(context)?.join(OsStr::new(" "));
        let names = if self.name.has_placeholder() {
            if path.as_bytes().ends_with(b"/") { ["stdout", "stderr", "seq"] } else { ["", ".err", ".seq"] }
        } else {
            for (value, column) in
                context.inputs.iter().flat_map(|input| self.name.all(input).into_iter().zip(1..))
            {
                path.push(format!("/{column}/"));
                path.push(as_one_name(&value));
            }
            ["/stdout", "/stderr", "/seq"]
        };
        Ok(ResultPaths {
            paths: names.map(|name| [&path, OsStr::new(name)].join(OsStr::new("")).into()),
            number: context.number,
        })
    }
}

/// No two values get one name, and none leads out of its directory.
fn as_one_name(value: &OsStr) -> OsString {
    let mut name = Vec::from_iter(matches!(value.as_bytes(), b"" | b"." | b"..").then_some(b'\\'));
    for byte in value.as_bytes() {
        match byte {
            b'\\' => name.extend(br"\\"),
            b'/' => name.extend(br"\_"),
            _ => name.push(*byte),
        }
    }
    OsString::from_vec(name)
}

impl ResultPaths {
    /// Empties those of an earlier attempt. Returns the files of the two streams.
    pub fn create(&self) -> io::Result<[File; 2]> {
        let [stdout, stderr, number] = &self.paths;
        stdout.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(number, self.number.to_string())?;
        Ok([File::create(stdout)?, File::create(stderr)?])
    }

    pub fn describe(&self, cause: &io::Error) -> String {
        format!("cannot make {:?}: {cause}; check --results, or name the files by {{#}}", self.paths[0])
    }
}
