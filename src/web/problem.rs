use std::fmt::Display;

use http::StatusCode;
use sledq::Error;

pub type Result<T> = std::result::Result<T, Problem>;

/// Why a request gets an error page.
pub struct Problem {
    pub status: StatusCode,
    pub message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_input(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn missing(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::NoSuchQueue { .. }
            | Error::NoSuchJob { .. }
            | Error::NoSuchBatch { .. }
            | Error::QueueDeleted => StatusCode::NOT_FOUND,
            Error::Invalid { .. } | Error::TooLarge { .. } => StatusCode::BAD_REQUEST,
            Error::Full { .. } | Error::Closed { .. } => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}
