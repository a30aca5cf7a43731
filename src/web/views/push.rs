use maud::html;

use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::{blank_field, form, payload_fields};
use super::queue_head::queue_page;

pub fn page(visit: &Visit) -> Result<Page> {
    let queue = visit.queue()?;
    let fields = html! {
        (payload_fields(None, false, "It must fit the type of the queue's other jobs."))
        (blank_field("Score, lowest first", "score", "0"))
        (blank_field("Delay", "delay", "such as 10m"))
        (blank_field("Group", "group", "none"))
        (blank_field("Attempts", "attempts", &queue.settings()?.max_attempts().to_string()))
    };
    let body =
        html! { section.card { (form(visit, "push", &visit.params.only(&["queue"]), &fields, "Push")) } };
    Ok(queue_page(visit, &queue.stats()?, "push", &body))
}
