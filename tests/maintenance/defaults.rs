//! What an earlier release exported, as this one exports it. Other suites use it too.

/// A queue that had the lease or the retention of cancelled jobs that was then the default has today's.
pub fn with_todays_defaults(export: &str) -> String {
    export
        .replace(r#"{"queue":{"settings":{"#, r#"{"queue":{"settings":{"is_explicit":true,"#)
        .replace(r#""lease":{"secs":300,"nanos":0}"#, r#""lease":null"#)
        .replace(
            r#""keep_cancelled":{"max_count":1000,"max_age":null}"#,
            r#""keep_cancelled":{"max_count":null,"max_age":null}"#,
        )
}
