use maud::html;

use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::{blank_field, form, payload_fields};
use super::queue_head::queue_page;

pub fn page(visit: &Visit) -> Result<Page> {
    let queue = visit.queue()?;
    // A queue of JSON takes text too, and would store what was meant as an object as a string.
    let rules = visit.store().payload_rules(queue.name())?;
    let is_text = rules.codec() == sledq::Codec::Bincode && rules.check_text("text").is_ok();
    let fields = html! {
        (payload_fields(None, is_text, "It must fit the type of the queue's other jobs."))
        (blank_field("score", "0, or high or low"))
        (blank_field("delay", "such as 10m"))
        (blank_field("group", "none"))
        (blank_field("attempts", &queue.settings()?.max_attempts().to_string()))
    };
    let body =
        html! { section.card { (form(visit, "push", &visit.params.only(&["queue"]), &fields, "Push")) } };
    queue_page(visit, &queue, &queue.stats()?, &body)
}
