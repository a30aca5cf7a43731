//! A call of one of the schema's functions, with its bound arguments.

use std::sync::Arc;
use std::time::Duration;

use postgres::types::{ToSql, Type};
use serde_json::{Value, json};

use crate::model::{BatchId, JobId, LeaseNo, QueueId, ShapeNo, State, Timestamp};

/// It owns its value, since the thread that sends it may outlast the caller.
pub type Bound = (Arc<dyn ToSql + Send + Sync>, Type);

pub struct SqlCall {
    pub function: &'static str,
    /// Those after the caller.
    pub arguments: Vec<Bound>,
    /// No other write may be under way.
    pub is_alone: bool,
}

macro_rules! sql {
    ($function:literal $(, $argument:expr)* $(,)?) => {
        $crate::postgres::link::call::SqlCall {
            function: $function,
            arguments: vec![$($crate::postgres::link::call::Argument::bind($argument)),*],
            is_alone: false,
        }
    };
}
pub(crate) use sql;

impl SqlCall {
    pub fn alone(self) -> Self {
        Self { is_alone: true, ..self }
    }
}

/// Each names its type, since behind a pooler there is no prepared statement to ask.
pub trait Argument {
    fn bind(self) -> Bound;
}

macro_rules! arguments {
    ($($sql:ident: $rust:ty => |$value:pat_param| $bound:expr;)*) => {$(
        impl Argument for $rust {
            fn bind(self) -> Bound {
                let $value = self;
                (Arc::new($bound), Type::$sql)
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
    INT8: ShapeNo => |ShapeNo(number)| i64::from(number);
    INT8: Timestamp => |Timestamp(time)| time;
    INT8_ARRAY: Vec<i64> => |numbers| numbers;
    INT8_ARRAY: &[QueueId] => |ids| Vec::from_iter(ids.iter().map(|id| i64::from(id.0)));
    TEXT: &str => |word| word.to_owned();
    TEXT: State => |state| state.to_string();
    TEXT: Option<State> => |state| state.map(|state| state.to_string());
    BYTEA: &[u8] => |bytes| bytes.to_vec();
    BYTEA: Vec<u8> => |bytes| bytes;
    BYTEA_ARRAY: Vec<&[u8]> => |list| Vec::from_iter(list.into_iter().map(<[u8]>::to_vec));
    BYTEA_ARRAY: Vec<Option<&[u8]>> => |list| Vec::from_iter(list.into_iter().map(|bytes| bytes.map(<[u8]>::to_vec)));
    TEXT_ARRAY: Option<&[String]> => |words| words.map(<[String]>::to_vec);
    JSONB: Value => |value| value;
    JSONB: Duration => |duration| json!(duration);
}
