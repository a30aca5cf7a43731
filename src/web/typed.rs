//! Numbers, sizes and durations as people write them. An error is the advice that follows the field's label.

use std::time::Duration;

use sledq::JobId;

pub type Reading<T> = Result<T, &'static str>;

/// What `Priority::High` takes from a score, and `Priority::Low` adds.
const PRIORITY_SCORE: i64 = 1 << 40;
pub const PRIORITIES: [(&str, i64); 3] = [("High", -PRIORITY_SCORE), ("Normal", 0), ("Low", PRIORITY_SCORE)];

/// Whether it says that there is no limit.
pub fn is_none(text: &str) -> bool {
    ["", "none", "never", "no limit", "all", "ever", "forever"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text))
}

/// `None` unless the marks set off groups of three digits, since `1,5` may mean one and a half.
fn ungrouped(text: &str) -> Option<String> {
    const MARKS: [char; 6] = [',', '_', '\'', ' ', '\u{a0}', '\u{202f}'];
    let mut groups = text.split(MARKS);
    groups
        .next()
        .filter(|first| !(text.contains(MARKS) && first.starts_with('0')))
        .map(str::to_owned)
        .and_then(|first| {
            groups.try_fold(first, |digits, group| {
                (group.split('.').next()?.len() == 3).then(|| digits + group)
            })
        })
}

pub fn whole<T: TryFrom<i128>>(text: &str) -> Reading<T> {
    let number = ungrouped(text).and_then(|digits| digits.parse::<i128>().ok());
    let number = number.ok_or("as a whole number, such as 1000 or 1,000")?;
    T::try_from(number).map_err(|_| if number < 0 { "as a number from 0" } else { "as a smaller number" })
}

pub fn positive(text: &str) -> Reading<u32> {
    Some(whole(text)?).filter(|&number| number > 0).ok_or("as a number from 1")
}

pub fn job_id(text: &str) -> Reading<JobId> {
    whole::<u64>(text.trim_start_matches('#'))?.to_string().parse().map_err(|_| "as a job's id")
}

pub fn factor(text: &str) -> Reading<f64> {
    text.trim_end_matches(['x', '×']).parse().map_err(|_| "as a number, such as 2 or 0.5")
}

pub fn score(text: &str) -> Reading<i64> {
    match PRIORITIES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
        Some((_, score)) => Ok(*score),
        None => whole(text).map_err(|_| "as a whole number, or as high, normal or low"),
    }
}

pub fn size(text: &str) -> Reading<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = if unit.to_lowercase().starts_with("byte") { "" } else { unit };
    let size =
        ungrouped(number.trim_end()).and_then(|number| (number + unit).parse::<bytesize::ByteSize>().ok());
    size.map(|size| size.as_u64()).ok_or("as a size, such as 4096, 64KiB or 2MB")
}

pub fn duration(text: &str) -> Reading<Duration> {
    // humantime takes that for months.
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("with min or months, since M could be either");
    }
    humantime::parse_duration(&text.to_lowercase())
        .map_err(|_| "with its unit, such as 500ms, 90s, 1h30m or 7d")
}
