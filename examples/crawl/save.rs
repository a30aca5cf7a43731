//! Saving pages, under names that no URL can steer out of the directory.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};
use url::Url;

use crate::frontier::host_of;

// Together they keep a path within what any file system takes.
const MAX_NAME_CHARS: usize = 60;
const MAX_DIRECTORIES: usize = 8;

/// Such as `example_com/docs/intro_html.1f0c93a7b2d4e658.html`. Names keep no dot or slash of the URL's, and the digest
/// tells apart the URLs that this makes alike.
pub fn path(directory: &Path, url: &Url) -> PathBuf {
    let plain = |name: &str| {
        String::from_iter(
            name.chars()
                .take(MAX_NAME_CHARS)
                .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }),
        )
    };
    let mut names = Vec::from_iter(url.path().split('/').map(plain));
    let file = names.pop().filter(|name| !name.is_empty()).unwrap_or("index".to_owned());
    let digest =
        String::from_iter(Sha256::digest(url.as_str())[..8].iter().map(|byte| format!("{byte:02x}")));
    let mut path = directory.join(plain(host_of(url)));
    path.extend(names.iter().filter(|name| !name.is_empty()).take(MAX_DIRECTORIES));
    path.join(format!("{file}.{digest}.html"))
}

/// A kill leaves the old page or the new one, and never half of one.
pub fn write(path: &Path, page: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let partial = path.with_extension("part");
    fs::write(&partial, page).and_then(|()| fs::rename(&partial, path))
}
