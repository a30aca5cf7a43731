//! What `sledq run` keeps of an attempt.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use serde::Deserialize;
use sledq::JobId;

use super::super::format;
use super::super::visit::Visit;
use super::parts::job_link;

/// Of each stream.
const SHOWN_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
pub struct CommandRun {
    started: String,
    seconds: f64,
    exit_code: Option<i32>,
    signal: Option<i32>,
    stdout: Output,
    stderr: Output,
    output_in: Option<JobId>,
}

#[derive(Deserialize)]
struct Output {
    /// The length of the whole.
    bytes: u64,
    text: Option<String>,
    base64: Option<String>,
}

/// Which part of a stream is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Start,
    End,
}

impl CommandRun {
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    pub fn started(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(&self.started).ok()
    }

    pub fn describe(&self, visit: &Visit) -> Markup {
        html! {
            b { "The command ran for " (format::duration(Duration::try_from_secs_f64(self.seconds).unwrap_or_default())) }
            @if let Some(code) = self.exit_code { ", with exit code " (code) }
            @if let Some(signal) = self.signal { ", until signal " (signal) }
            @if let Some(id) = self.output_in { p.muted { "It shared its command with job " (job_link(id)) ", which has the output." } }
            (self.stdout.describe(visit, "Standard output", Part::Start))
            (self.stderr.describe(visit, "Standard error", Part::End))
        }
    }
}

impl Output {
    fn describe(&self, visit: &Visit, name: &str, part: Part) -> Markup {
        let decoded = || self.base64.as_ref().and_then(|text| BASE64_STANDARD.decode(text).ok());
        let kept = self.text.clone().map(String::into_bytes).or_else(decoded).unwrap_or_default();
        let length = kept.len().min(SHOWN_BYTES);
        let (shown, word) = match part {
            Part::Start => (&kept[..length], "first"),
            Part::End => (&kept[kept.len() - length..], "last"),
        };
        let text = String::from_utf8_lossy(shown);
        // A cut may fall within a character.
        let text = match part {
            _ if length as u64 == self.bytes => &text,
            Part::Start => text.trim_end_matches(char::REPLACEMENT_CHARACTER),
            Part::End => text.trim_start_matches(char::REPLACEMENT_CHARACTER),
        };
        html! {
            @if self.bytes > 0 {
                p.muted {
                    (name) ", " (format::number(self.bytes)) " bytes."
                    @if (length as u64) < self.bytes { " These are the " (word) " " (format::number(length as u64)) "." }
                    @if length < kept.len() { " " code { "sledq log" } " prints the " (format::number(kept.len() as u64)) " that are kept." }
                    @if (kept.len() as u64) < self.bytes { " The rest went only to the run's own output; " code { "--keep-output" } " keeps more." }
                }
                @if !visit.shows_payloads() {
                    p.muted { "Hidden in this dashboard." }
                } @else if length > 0 {
                    pre tabindex="0" { code { (format::without_colours(text)) } }
                }
            }
        }
    }
}
