//! Asking a dashboard without a server.

use http::{Request, Response};
use sledq::Store;
use sledq::web::Dashboard;

pub use crate::sample_jobs::*;

pub const TOKEN: &str = "a-token-for-the-tests";

pub struct Client(pub Dashboard);

pub struct Answer {
    pub status: u16,
    pub text: String,
    pub head: Response<()>,
}

impl Client {
    pub fn new(store: &Store) -> Self {
        Self(Dashboard::new(store).unwrap().token(TOKEN).unwrap())
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let request =
            headers.iter().fold(Request::builder().method(method).uri(path), |request, (name, value)| {
                request.header(*name, *value)
            });
        let (head, body) = self.0.respond(request.body(body.into()).unwrap()).into_parts();
        Answer {
            status: head.status.as_u16(),
            text: String::from_utf8(body).unwrap(),
            head: Response::from_parts(head, ()),
        }
    }

    fn as_script(&self, method: &str, path: &str, body: &str) -> Answer {
        self.send(
            method,
            path,
            &[("host", "localhost:1"), ("authorization", &format!("Bearer {TOKEN}"))],
            body,
        )
    }

    pub fn get(&self, page: &str) -> Answer {
        self.as_script("GET", &format!("/{}", page.trim_start_matches('/')), "")
    }

    /// Follows the redirect, as a browser would.
    pub fn post(&self, form: &str) -> Answer {
        let answer = self.as_script("POST", "/act", form);
        if answer.status == 303 { self.get(answer.header("location")) } else { answer }
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        self.head.headers()[name].to_str().unwrap()
    }

    /// The text of each element that the selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        self.each(selector, |element| Some(element.text().collect()))
    }

    pub fn attributes(&self, selector: &str, name: &str) -> Vec<String> {
        self.each(selector, |element| element.attr(name).map(str::to_owned))
    }

    /// The hidden fields of the page's form, ready to post.
    pub fn form(&self) -> String {
        let [names, values] =
            ["name", "value"].map(|attribute| self.attributes("main input[type=hidden]", attribute));
        form_urlencoded::Serializer::new(String::new()).extend_pairs(names.iter().zip(values)).finish()
    }

    /// What a browser posts for the form that `selector` finds, after `typed` has replaced some fields.
    pub fn filled_in(&self, selector: &str, typed: &[(&str, &str)]) -> String {
        let controls =
            format!("{selector} :is(input:not([type=checkbox]), input[checked], textarea, select, button)");
        let fields = self.each(&controls, |control| {
            let name = control.attr("name")?;
            let mut options = control.child_elements();
            let option =
                options.find(|option| option.attr("selected").is_some()).or(control.child_elements().next());
            let shown = option
                .unwrap_or(control)
                .attr("value")
                .map_or_else(|| control.text().collect(), str::to_owned);
            let value = typed.iter().find(|(other, _)| *other == name).map_or(&*shown, |(_, value)| value);
            Some(
                form_urlencoded::Serializer::new(String::new())
                    .append_pair(name, &value.replace('\n', "\r\n"))
                    .finish(),
            )
        });
        assert!(!fields.is_empty(), "no {selector} in {}", self.text);
        fields.join("&")
    }

    fn each(&self, selector: &str, read: impl Fn(scraper::ElementRef) -> Option<String>) -> Vec<String> {
        scraper::Html::parse_document(&self.text)
            .select(&scraper::Selector::parse(selector).unwrap())
            .filter_map(read)
            .collect()
    }
}
