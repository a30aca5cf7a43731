//! `pg_service.conf`, whose sections give names to sets of parameters.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::{bad, users_file, variable};
use crate::model::{Error, Result};

/// From the user's file, or else the system's.
pub fn read(service: &str) -> Result<Vec<(String, String)>> {
    let users =
        variable("PGSERVICEFILE").map(PathBuf::from).or(users_file(".pg_service.conf", ".pg_service.conf"));
    // Debian's libpq is built with this one.
    let systems = PathBuf::from(variable("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".to_owned()));
    let heading = format!("[{service}]");
    for path in users.into_iter().chain([systems.join("pg_service.conf")]) {
        let text = match std::fs::read_to_string(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
            read => read.map_err(|cause| Error::io("read", &path, cause))?,
        };
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        if lines.any(|line| line.starts_with(&heading)) {
            let field = |line: &str| {
                let problem = || bad(format!("each line under {heading} in {path:?} is NAME=VALUE"));
                line.split_once('=')
                    .map(|(name, value)| (name.to_owned(), value.to_owned()))
                    .ok_or_else(problem)
            };
            return lines.take_while(|line| !line.starts_with('[')).map(field).collect();
        }
    }
    Err(bad(format!("no service file has {heading}; add it to ~/.pg_service.conf, or set PGSERVICEFILE")))
}
