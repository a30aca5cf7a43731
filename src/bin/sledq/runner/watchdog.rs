//! A process that kills the running commands if this one dies, so that none is left when its job starts again.
//!
//! It is a shell and not `sledq`, so that `killall sledq` spares it. It sleeps until its standard input closes, and
//! only then reads a table of process groups. So a job costs two small writes, and wakes nobody.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use rustix::process::Pid;

/// The table is its standard output, since a spawn passes on no other descriptors.
const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM; read _
while read -r group; do [ -z "$group" ] || kill -s KILL -- "-$group"; done <&1"#;
const ROW_BYTES: usize = 16;

static TABLE: OnceLock<File> = OnceLock::new();

/// A process has at most one. Dropping it kills the groups that are still in the table.
pub struct Watchdog(Child);

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let table = nameless_file()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env_clear().current_dir("/").process_group(0);
        let child = shell.stdin(Stdio::piped()).stdout(table.try_clone()?).stderr(Stdio::null()).spawn()?;
        TABLE.get_or_init(|| table);
        Ok(Self(child))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // This closes its standard input. It fails only if the shell is gone already.
        let _ = self.0.wait();
    }
}

/// Enters a group in the table, or with `None` clears the row.
pub fn set_row(row: usize, group: Option<Pid>) {
    let Some(table) = TABLE.get() else { return };
    let number = group.map(|group| group.as_raw_nonzero().to_string()).unwrap_or_default();
    // It fails only if there is no room for a new row, and the command should run all the same.
    let _ = table.write_all_at(format!("{number:0$}\n", ROW_BYTES - 1).as_bytes(), (row * ROW_BYTES) as u64);
}

#[cfg(target_os = "linux")]
fn nameless_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("process-groups", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn nameless_file() -> io::Result<File> {
    tempfile::tempfile()
}
