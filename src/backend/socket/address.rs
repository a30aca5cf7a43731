//! Binding and reaching the socket, however long the store's path is.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;

pub const SOCKET: &str = "sledq.sock";
const PRIVATE_DIRECTORY: &str = "sledq.sock.new";

/// Replaces the socket of an owner that died. The caller owns the store.
pub fn bind(store: &Path) -> io::Result<UnixListener> {
    // A socket is born with the mode that the umask gives, so it starts in a private directory.
    let private = store.join(PRIVATE_DIRECTORY);
    allow_missing(fs::remove_dir_all(&private))?;
    DirBuilder::new().mode(0o700).create(&private)?;
    let listener = with_short_path(&private, |path| UnixListener::bind(path)).and_then(|listener| {
        fs::set_permissions(private.join(SOCKET), Permissions::from_mode(0o600))?;
        // Only root can give it away, and then the store's user must still be able to connect.
        let _ = std::os::unix::fs::lchown(private.join(SOCKET), Some(fs::metadata(store)?.uid()), None);
        fs::rename(private.join(SOCKET), store.join(SOCKET))?;
        Ok(listener)
    });
    let removed = fs::remove_dir_all(&private);
    listener.and_then(|listener| removed.map(|()| listener))
}

/// Tells one socket from another that is later bound at the same path.
pub fn identity(store: &Path) -> io::Result<(u64, u64)> {
    fs::symlink_metadata(store.join(SOCKET)).map(|socket| (socket.dev(), socket.ino()))
}

/// Removes the socket, unless the path has come to lead to another store's.
pub fn unbind(store: &Path, ours: (u64, u64)) -> io::Result<()> {
    allow_missing(
        identity(store)
            .and_then(|found| if found == ours { fs::remove_file(store.join(SOCKET)) } else { Ok(()) }),
    )
}

pub fn connect(store: &Path) -> io::Result<UnixStream> {
    with_short_path(store, |path| UnixStream::connect(path))
}

/// An address holds about a hundred bytes, so a deep directory is reached by another name.
fn with_short_path<T>(directory: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = directory.join(SOCKET);
    if SocketAddr::from_pathname(&path).is_ok() {
        return open(&path);
    }
    let handle = File::open(directory)?;
    let alias = Path::new("/proc/self/fd").join(handle.as_raw_fd().to_string());
    if alias.is_dir() {
        return open(&alias.join(SOCKET));
    }
    let link = Path::new("/tmp").join(format!("sledq-{:016x}", fastrand::u64(..)));
    symlink(std::path::absolute(directory)?, &link)?;
    let opened = open(&link.join(SOCKET));
    fs::remove_file(&link).and(opened)
}

fn allow_missing(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
