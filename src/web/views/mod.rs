//! The pages. `maud` escapes all that goes into one. An element with `data-live` is kept up to date by the script,
//! except while someone selects or types in it.

mod charts;
mod command_run;
mod confirm;
mod errors;
mod flows;
mod frame;
mod graph;
mod groups;
mod job;
mod overview;
mod paging;
mod parts;
mod push;
mod queue;
mod queue_head;
mod related;
mod schedules;
mod settings;
mod standstill;
mod timeline;
mod troubles;
mod workers;

use self::frame::Page;
pub use self::frame::{frame, problem};
use super::problem::Result;
use super::visit::Visit;

type View = (&'static str, fn(&Visit) -> Result<Page>);

const VIEWS: &[View] = &[
    ("overview", overview::page),
    ("queue", queue::page),
    ("errors", errors::page),
    ("charts", charts::of_queue),
    ("settings", settings::page),
    ("push", push::page),
    ("job", job::page),
    ("flows", flows::batches),
    ("batch", flows::batch),
    ("groups", groups::page),
    ("schedules", schedules::list),
    ("schedule", schedules::form),
    ("workers", workers::page),
    ("confirm", confirm::page),
    ("troubles", troubles::page),
    ("related", related::page),
    ("steps", job::steps),
];

pub fn find(page: &str) -> Option<View> {
    VIEWS.iter().find(|(name, _)| *name == page).copied()
}
