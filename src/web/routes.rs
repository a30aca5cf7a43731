//! From a request to its page.

use http::header::{CONTENT_TYPE, LOCATION, SET_COOKIE};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};

use super::guard::{Admitted, HEADERS, Place};
use super::params::Params;
use super::problem::{Problem, Result};
use super::visit::Visit;
use super::{Dashboard, actions, views};

const HTML: &str = "text/html; charset=utf-8";
/// They hold nothing of the store, and the page that asks for the token needs them.
const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("script.js", "text/javascript; charset=utf-8", include_str!("assets/script.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// `body` is `None` if it is too long, or did not arrive whole.
pub fn respond(dashboard: &Dashboard, request: &Parts, body: Option<&[u8]>) -> Response<Vec<u8>> {
    let mut response = route(dashboard, request, body).unwrap_or_else(|problem| {
        let mut response = content(HTML, views::problem(&problem).into_string());
        *response.status_mut() = problem.status;
        response
    });
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn route(dashboard: &Dashboard, request: &Parts, body: Option<&[u8]>) -> Result<Response<Vec<u8>>> {
    let Place { page, has_secret } = dashboard.guard.locate(request);
    if let Some((_, kind, asset)) = ASSETS.iter().find(|(name, ..)| page == *name) {
        return Ok(content(kind, *asset));
    }
    let (admitted, query) = (dashboard.guard.admit(request)?, Params::of_query(&request.uri)?);
    let (guard, view) = (&dashboard.guard, views::find(page));
    // Links are relative, so that they work under any path. A server that takes the mount's path off may also have added
    // the slash at its end.
    let directory = match page {
        _ if view.is_some() || has_secret => String::new(),
        "" if guard.base.is_empty() => String::new(),
        "" => format!("{}/", guard.base),
        _ => format!("./{page}/"),
    };
    if matches!(admitted, Admitted::ByLink) && page != "metrics" {
        let page = view.map_or("overview", |(name, _)| name);
        return match has_secret {
            false => redirect(&format!("{directory}{}/{}", guard.secret(), query.url(page))),
            true => with_header(redirect(&query.without(&["token"]).url(page))?, SET_COOKIE, &guard.cookie()),
        };
    }
    match (request.method == Method::POST, page, view) {
        (true, "act", _) => {
            let body = body.ok_or(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "A form can hold at most 1 MiB. Use `sledq push` for more.",
            ))?;
            redirect(&actions::perform(&Visit { dashboard, page: "act", params: Params::of_form(body)? })?)
        }
        (false, _, Some((page, view))) => {
            let visit = Visit { dashboard, page, params: query };
            Ok(content(HTML, views::frame(&visit, &view(&visit)?).into_string()))
        }
        (false, "metrics", _) => {
            Ok(content("text/plain; version=0.0.4; charset=utf-8", dashboard.store.prometheus()?))
        }
        (false, ..) if page.is_empty() => redirect(&format!("{directory}overview")),
        _ => Err(Problem::missing("There is no such page.")),
    }
}

fn content(kind: &'static str, text: impl Into<Vec<u8>>) -> Response<Vec<u8>> {
    let mut response = Response::new(text.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

fn redirect(url: &str) -> Result<Response<Vec<u8>>> {
    let mut response = Response::new(Vec::new());
    *response.status_mut() = StatusCode::SEE_OTHER;
    with_header(response, LOCATION, url)
}

fn with_header(mut response: Response<Vec<u8>>, name: HeaderName, value: &str) -> Result<Response<Vec<u8>>> {
    response.headers_mut().insert(name, value.parse().map_err(Problem::bad_input)?);
    Ok(response)
}
