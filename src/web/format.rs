//! Numbers, times and JSON for people to read.

use std::time::Duration;

/// With all its digits, in groups of three.
pub fn number(number: u64) -> String {
    let digits = number.to_string();
    let with_comma = |(index, digit): (usize, char)| {
        [(index > 0 && (digits.len() - index).is_multiple_of(3)).then_some(','), Some(digit)]
    };
    digits.char_indices().flat_map(with_comma).flatten().collect()
}

pub fn jobs(count: u64) -> String {
    format!("{} job{}", number(count), if count == 1 { "" } else { "s" })
}

/// Rounded, in one unit.
pub fn duration(duration: Duration) -> String {
    const UNITS: [(f64, &str); 6] =
        [(86_400.0, "d"), (3600.0, "h"), (60.0, "min"), (1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let seconds = duration.as_secs_f64();
    let (size, unit) = UNITS.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1.0, "s"));
    format!("{} {unit}", amount(seconds / size))
}

/// To about three digits, but never fewer than its whole part has.
pub fn amount(amount: f64) -> String {
    match amount {
        100.0.. => number(amount.round() as u64),
        _ => format!("{amount:.*}", if amount < 1.0 { 2 } else { 1 })
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned(),
    }
}

/// As a form takes it back.
pub fn exact(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

pub fn bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// As a form takes it back: in the largest unit of which it is a whole number.
pub fn exact_size(bytes: u64) -> String {
    use bytesize::{GB, GIB, KB, KIB, MB, MIB};
    let units = [(GIB, "GiB"), (GB, "GB"), (MIB, "MiB"), (MB, "MB"), (KIB, "KiB"), (KB, "KB")];
    let unit = units.into_iter().find(|(size, _)| bytes > 0 && bytes.is_multiple_of(*size));
    unit.map_or_else(|| bytes.to_string(), |(size, unit)| format!("{}{unit}", bytes / size))
}

/// Without the codes that a terminal would obey.
pub fn without_colours(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// Long names often differ only at their ends.
pub fn cut_in_the_middle(text: &str, max_chars: usize) -> String {
    match Vec::from_iter(text.chars()) {
        chars if chars.len() <= max_chars => text.to_owned(),
        chars => String::from_iter(
            chars[..max_chars / 2].iter().chain(&['…']).chain(&chars[chars.len() - max_chars / 2..]),
        ),
    }
}

pub fn cut(text: &str, max_chars: usize) -> String {
    text.char_indices()
        .nth(max_chars)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Indents JSON without parsing its numbers, so that each keeps its digits. Other text stays as it is.
pub fn indented(text: &str) -> String {
    /// Deeper levels get no more room, or the indents could be far longer than the text.
    const MAX_LEVELS: usize = 12;
    if serde_json::from_str::<serde::de::IgnoredAny>(text).is_err() {
        return text.to_owned();
    }
    let (mut out, mut depth, mut in_string, mut is_escaped) = (String::new(), 0_usize, false, false);
    let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(MAX_LEVELS)));
    for c in text.chars() {
        match c {
            _ if in_string => {
                (in_string, is_escaped) = (c != '"' || is_escaped, c == '\\' && !is_escaped);
                out.push(c);
            }
            '{' | '[' | ',' => {
                depth += usize::from(c != ',');
                out += &format!("{c}{}", new_line(depth));
            }
            '}' | ']' => {
                depth -= 1;
                out.truncate(out.trim_end().len());
                out += &format!(
                    "{}{c}",
                    if out.ends_with(['{', '[']) { String::new() } else { new_line(depth) }
                );
            }
            ':' => out += ": ",
            _ if c.is_whitespace() => {}
            _ => {
                in_string = c == '"';
                out.push(c);
            }
        }
    }
    out
}

/// The least and the longest rest of a cool-down, where it has those.
pub fn rest_bounds(cool_down: Option<sledq::CoolDown>) -> (Option<Duration>, Option<Duration>) {
    let (least, longest) = cool_down.map(|cool_down| cool_down.get_between()).unzip();
    (least.filter(|least| !least.is_zero()), longest.filter(|&longest| longest < Duration::MAX))
}
