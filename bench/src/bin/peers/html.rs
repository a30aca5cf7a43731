//! A page queue of the Rust toolchain's own HTML documentation.

use std::path::{Path, PathBuf};
use std::process::Command;

use sledq::{Compression, QueueOptions};

use crate::trial::{Figures, Outcome, Trial};

pub const DISK_MIB: &str = "disk MiB";
/// The full benchmark has all pages, and the quick one this many bytes of them for each of its jobs.
const BYTES_PER_JOB: usize = 1000;

/// Pushes all pages, and then pops all. It gives nothing if the documentation is not installed.
pub fn page_queue(trial: &Trial, compression: Compression) -> Outcome {
    let sysroot = String::from_utf8(Command::new("rustc").args(["--print", "sysroot"]).output()?.stdout)?;
    let (root, mut files) = (Path::new(sysroot.trim()).join("share/doc/rust/html"), Vec::new());
    if !root.exists() {
        return Ok(Figures::new());
    }
    find_pages(&root, &mut files)?;
    files.sort();
    let (mut pages, mut bytes) = (Vec::new(), 0);
    for file in &files {
        pages
            .extend((bytes < trial.jobs * BYTES_PER_JOB).then(|| std::fs::read_to_string(file)).transpose()?);
        bytes += pages.last().map_or(0, String::len);
    }
    let mut disk_bytes = 0;
    let mut figures = Trial { jobs: pages.len(), ..trial.clone() }.rate(|| {
        let queue = trial.store()?.queue_with("pages", QueueOptions::new().compression(compression))?;
        pages.iter().try_for_each(|page| queue.push(page).map(drop))?;
        disk_bytes = queue.store().disk_bytes()?;
        for page in &pages {
            queue.try_pop()?.filter(|popped| popped == page).ok_or("a page is wrong or missing")?;
        }
        Ok(queue.store().close()?)
    })?;
    figures.insert(DISK_MIB.to_owned(), disk_bytes as f64 / f64::from(1 << 20));
    Ok(figures)
}

fn find_pages(directory: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in directory.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            find_pages(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "html") {
            files.push(path);
        }
    }
    Ok(())
}
