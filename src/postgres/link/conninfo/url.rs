//! `postgres://[USER[:PASSWORD]@][HOST][:PORT][,...][/DATABASE][?NAME=VALUE&...]`

use percent_encoding::percent_decode_str;

use super::bad;
use crate::model::Result;

const ADVICE: &str = "write it as postgres://USER:PASSWORD@HOST/DATABASE, with any other @ as %40, and a / in the password as %2F";

/// A later value of a name replaces an earlier one.
pub fn parse(url: &str) -> Result<Vec<(String, String)>> {
    let rest = ["postgres://", "postgresql://"].into_iter().find_map(|scheme| url.strip_prefix(scheme));
    let rest = rest.ok_or_else(|| bad(ADVICE))?;
    let (login, rest) = rest.split_once('@').filter(|(login, _)| !login.contains('/')).unwrap_or(("", rest));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
    // A part of the password would be taken for a name, and be shown.
    if hosts.contains('@') || database.contains('@') && login.is_empty() || login.contains("password=") {
        return Err(bad(ADVICE));
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts =
        [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let fields = query
        .split('&')
        .filter(|field| !field.is_empty())
        .map(|field| field.split_once('=').ok_or_else(|| bad("each field after the ? is NAME=VALUE")));
    let all = parts.into_iter().filter(|(_, value)| !value.is_empty()).map(Ok).chain(fields);
    all.map(|field| field.and_then(|(name, value)| Ok((decode(name)?, decode(value)?)))).collect()
}

fn host_and_port(text: &str) -> (&str, &str) {
    match text.strip_prefix('[').and_then(|text| text.split_once(']')) {
        Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
        None => text.split_once(':').unwrap_or((text, "")),
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    decoded.map(Into::into).ok_or_else(|| bad("what it has in % codes must be UTF-8, without a NUL"))
}
