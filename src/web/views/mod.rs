//! The pages. `maud` escapes all that goes into one. An element with `data-live` is kept up to date by the script,
//! so it must hold no field that is typed in.

mod charts;
mod confirm;
mod errors;
mod flows;
mod frame;
mod graph;
mod groups;
mod job;
mod overview;
mod parts;
mod push;
mod queue;
mod queue_head;
mod schedules;
mod settings;
mod timeline;
mod workers;

use self::frame::Page;
pub use self::frame::{frame, problem};
use super::problem::Result;
use super::visit::Visit;

pub fn find(name: &str) -> Option<fn(&Visit) -> Result<Page>> {
    Some(match name {
        "overview" => overview::page,
        "queue" => queue::page,
        "errors" => errors::page,
        "charts" => charts::of_queue,
        "settings" => settings::page,
        "push" => push::page,
        "job" => job::page,
        "flows" => flows::batches,
        "batch" => flows::batch,
        "groups" => groups::page,
        "schedules" => schedules::list,
        "schedule" => schedules::form,
        "workers" => workers::page,
        "confirm" => confirm::page,
        _ => return None,
    })
}
