//! The first frame in each direction. It is JSON in every release, so that two that disagree can say so.

use std::io::{self, ErrorKind, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::frame::{self, HEADER_BYTES};

/// Changes whenever an older peer could misread a message.
const VERSION: u32 = 3;
const MAX_BYTES: usize = 1 << 10;

#[derive(Serialize, Deserialize)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusalKind {
    /// It is worth trying again.
    Busy,
    #[serde(other)]
    Other,
}

/// What an owner may ask of a connection that it accepts.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Terms {
    /// It has few to spare, so this one is not to be kept for a next call.
    OneCall,
}

type Answer = Result<Option<Terms>, Refusal>;

/// The outer error means that nobody answered.
pub fn greet(mut stream: impl Read + Write) -> io::Result<Answer> {
    // An owner that refuses does so without reading, so its answer counts either way.
    let sent = send(&mut stream, &VERSION);
    receive::<Answer>(stream)
        .and_then(|answer| if answer.is_ok() { sent.map(|()| answer) } else { Ok(answer) })
}

pub fn read(input: impl Read) -> io::Result<()> {
    match receive(input)? {
        VERSION => Ok(()),
        other => {
            Err(io::Error::new(ErrorKind::InvalidData, format!("it speaks protocol {VERSION}, not {other}")))
        }
    }
}

pub fn answer(out: impl Write, answer: Answer) -> io::Result<()> {
    send(out, &answer)
}

fn send(out: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = vec![0; HEADER_BYTES];
    serde_json::to_writer(&mut frame, message)?;
    frame::send(out, &mut frame)
}

fn receive<T: DeserializeOwned>(input: impl Read) -> io::Result<T> {
    let mut body = Vec::new();
    frame::receive(input, MAX_BYTES, &mut body)?;
    serde_json::from_slice(&body).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}
