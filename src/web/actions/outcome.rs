//! What an action leads to: a question, or a page with a notice.

use sledq::State;

use super::super::format::jobs;
use super::super::notice::Notice;
use super::super::params::Params;
use super::super::visit::Visit;

pub struct Question {
    /// Without its question mark. The button has the same words.
    pub text: String,
    pub consequence: &'static str,
    /// The fields to post.
    pub form: Params,
    /// Set while the jobs are still being counted: the next slice, the jobs looked at, and those in all.
    pub counting: Option<(Params, u64, u64)>,
    /// Empty unless it is about jobs that were chosen.
    pub by_state: Vec<(State, u64)>,
    pub warning: Option<String>,
}

impl Question {
    pub(super) fn new(visit: &Visit, text: String, consequence: &'static str) -> Self {
        let form = visit.params.clone();
        Self { text, consequence, form, counting: None, by_state: Vec::new(), warning: None }
    }
}

/// For a setting that removes jobs. It goes on to do so, and so its button promises no number.
pub(super) fn ask_to_remove(visit: &Visit, at_risk: u64, consequence: &'static str) -> Option<Question> {
    let warning =
        format!("At this moment that is up to {}. Those that come later are removed too.", jobs(at_risk));
    let question = Question::new(visit, "Save, and remove jobs".to_owned(), consequence);
    (at_risk > 0).then_some(Question { warning: Some(warning), ..question })
}

pub(super) struct Done {
    /// Where to go, unless the form names a page to go back to.
    pub page: &'static str,
    pub params: Params,
    pub notice: Notice,
}

impl Done {
    pub fn changed(page: &'static str, params: Params, text: String) -> Self {
        Self { page, params, notice: Notice { text, has_changed: true } }
    }

    /// For a text that already says whether something has changed.
    pub fn unchanged_unless(self, has_changed: bool) -> Self {
        Self { notice: Notice { has_changed, ..self.notice }, ..self }
    }

    /// Says `text` instead, unless something has changed.
    pub fn or_unless(self, has_changed: bool, text: String) -> Self {
        if has_changed { self } else { Self { notice: Notice { text, has_changed }, ..self } }
    }
}
