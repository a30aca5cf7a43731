//! `.pgpass`, whose lines are `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::io::ErrorKind;
use std::path::Path;

use super::is_exposed;

/// The password of the first line that fits. The error says why the file could not be used.
pub fn look_up(path: &Path, wanted: [&str; 4]) -> Result<Option<String>, String> {
    let text =
        match path.metadata().and_then(|file| Ok((is_exposed(&file, false), std::fs::read_to_string(path)?)))
        {
            Ok((false, text)) => text,
            Ok((true, _)) => {
                return Err(format!("{path:?} is not used, since others can read it; run chmod 600 on it"));
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(format!("cannot read {path:?}: {cause}")),
        };
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    Ok(lines.map(fields).find_map(|fields| {
        let fits = fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| fits)
    }))
}

/// A backslash takes the meaning from a colon or another backslash.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}
