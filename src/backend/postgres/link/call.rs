//! A call of one of the schema's functions, with its bound arguments.

use std::time::Duration;

use postgres::types::{ToSql, Type};
use serde_json::{Value, json};

use crate::model::{BatchId, JobId, LeaseNo, QueueId, State, Timestamp, Wait};

pub type Bound<'a> = (Box<dyn ToSql + Send + Sync + 'a>, Type);

pub struct Call<'a> {
    pub function: &'static str,
    /// Those after the caller.
    pub arguments: Vec<Bound<'a>>,
    /// How long to go on trying while the server is away, if less than the store's usual time.
    pub patience: Option<Duration>,
    /// No other write may be under way.
    pub is_alone: bool,
}

macro_rules! call {
    ($function:literal $(, $argument:expr)* $(,)?) => {
        $crate::backend::postgres::link::call::Call {
            function: $function,
            arguments: vec![$($crate::backend::postgres::link::call::Argument::bind($argument)),*],
            patience: None,
            is_alone: false,
        }
    };
}
pub(crate) use call;

impl Call<'_> {
    pub fn alone(self) -> Self {
        Self { is_alone: true, ..self }
    }

    /// For a caller that can do without the answer.
    pub fn briefly(self) -> Self {
        Self { patience: Some(Duration::ZERO), ..self }
    }

    pub fn within(self, wait: Wait) -> Self {
        Self { patience: if let Wait::For(timeout) = wait { Some(timeout) } else { None }, ..self }
    }
}

/// Each names its type, since behind a pooler there is no prepared statement to ask.
pub trait Argument<'a> {
    fn bind(self) -> Bound<'a>;
}

macro_rules! arguments {
    ($($sql:ident: $rust:ty => |$value:pat_param| $bound:expr;)*) => {$(
        impl<'a> Argument<'a> for $rust {
            fn bind(self) -> Bound<'a> {
                let $value = self;
                (Box::new($bound), Type::$sql)
            }
        }
    )*};
}

arguments! {
    BOOL: bool => |flag| flag;
    INT8: i64 => |number| number;
    INT8: Option<i64> => |number| number;
    INT8: usize => |number| i64::try_from(number).unwrap_or(i64::MAX);
    INT8: QueueId => |QueueId(id)| i64::from(id);
    // The store gives no id that would wrap, so one that does names nothing.
    INT8: JobId => |JobId(id)| id as i64;
    INT8: BatchId => |BatchId(id)| id as i64;
    INT8: LeaseNo => |LeaseNo(number)| number as i64;
    INT8: Timestamp => |Timestamp(time)| time;
    INT8_ARRAY: Vec<i64> => |numbers| numbers;
    INT8_ARRAY: &[QueueId] => |ids| Vec::from_iter(ids.iter().map(|id| i64::from(id.0)));
    TEXT: &'a str => |word| word;
    TEXT: State => |state| state.to_string();
    TEXT: Option<State> => |state| state.map(|state| state.to_string());
    BYTEA: &'a [u8] => |bytes| bytes;
    BYTEA: Vec<u8> => |bytes| bytes;
    BYTEA_ARRAY: Vec<&'a [u8]> => |list| list;
    BYTEA_ARRAY: Vec<Option<&'a [u8]>> => |list| list;
    JSONB: Value => |value| value;
    JSONB: Duration => |duration| json!(duration);
}
