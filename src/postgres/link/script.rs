//! The SQL that makes a schema or upgrades it, and the versions of its parts.

/// The version of the tables and types. A change needs a new one, and a step in `install.sql`.
pub const TABLES: u32 = 2;

/// The SQL of all tables and functions.
pub struct Sql {
    pub files: &'static [&'static str],
    /// Of the functions and views, which hold no data and are simply replaced.
    pub version: u32,
    /// The oldest version whose clients can call these functions.
    pub oldest_client: u32,
}

pub fn script(sql: &Sql, schema: &str) -> String {
    let (mut tables, mut functions) = (String::new(), String::new());
    for statement in sql.files.iter().flat_map(|file| file.split("\nCREATE ").skip(1)) {
        match statement.starts_with("FUNCTION ") || statement.starts_with("VIEW ") {
            true => functions.extend(["\nCREATE OR REPLACE ", statement]),
            false => tables.extend(["\nCREATE ", statement]),
        }
    }
    // It stands within dollar quotes, so a dollar sign is escaped too.
    let escape = |c: char| {
        if "'\\$".contains(c) || c.is_ascii_control() { format!("\\x{:02x}", c as u8) } else { c.to_string() }
    };
    let parts = [
        ("{format}", TABLES.to_string()),
        ("{version}", sql.version.to_string()),
        ("{oldest_client}", sql.oldest_client.to_string()),
        ("{tables}", tables),
        ("{upgrade}", format!("\n{}", include_str!("../sql/upgrade.sql"))),
        ("{functions}", functions),
        // Last, so that nothing in it is replaced.
        ("{schema}", format!("E'{}'", String::from_iter(schema.chars().map(escape)))),
    ];
    let template = include_str!("../sql/install.sql").to_owned();
    parts.iter().fold(template, |script, (place, part)| script.replace(place, part))
}
