use clap::Args;

use crate::exit::{Result, Status};
use crate::output::print;

/// Print the SQL that makes or upgrades a store on PostgreSQL
#[derive(Args)]
#[command(after_help = "\
A client does this by itself if its role may. The SQL is one statement, and changes nothing in a schema that is up to date.

Examples:
  sledq schema | psql -v ON_ERROR_STOP=1 postgres://owner@db.example.com/app
  sledq schema --name jobs > migrations/0042_sledq.sql")]
pub struct Schema {
    /// The schema's name, as in the URL's ?schema=
    #[arg(long, default_value = "sledq")]
    name: String,
}

impl Schema {
    pub fn run(self) -> Result {
        print(&sledq::internal::schema_sql(&self.name)?)?;
        Ok(Status::Done)
    }
}
