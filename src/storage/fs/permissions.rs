//! Who may use the files that we make.

use std::io;
use std::path::Path;
#[cfg(unix)]
use std::{
    fs::{self, Metadata, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, lchown},
};

#[cfg(unix)]
const GROUP: u32 = 0o070;
#[cfg(unix)]
const OTHERS: u32 = 0o007;

/// Makes a new file of a store as private as its manifest, and gives it to the same user. Otherwise a
/// command that root runs would leave a file that the store's own user cannot write.
#[cfg(unix)]
pub(super) fn match_manifest(path: &Path, directory: &Path, manifest: &Path) -> io::Result<()> {
    let Ok(model) = fs::metadata(manifest) else { return give_to_owner_of(path, directory) };
    let file = fs::symlink_metadata(path)?;
    if is_link(&file) {
        return Ok(());
    }
    let mode = if file.uid() == model.uid() || lchown(path, Some(model.uid()), Some(model.gid())).is_ok() {
        file.mode() & !classes_without(model.mode() & 0o444)
    } else {
        // Only root can give a file away. Anyone else got in through the manifest's mode, so that is shared.
        let _ = lchown(path, None, Some(model.gid()));
        model.mode() & 0o666 | if file.is_dir() { (model.mode() & 0o444) >> 2 } else { 0 }
    };
    if mode == file.mode() {
        return Ok(());
    }
    match fs::set_permissions(path, Permissions::from_mode(mode)) {
        // A third user made it, and has done the same.
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        outcome => outcome,
    }
}

/// A store that root makes in a user's directory is that user's. Anyone else keeps what they make.
#[cfg(unix)]
pub(super) fn give_to_owner_of(path: &Path, directory: &Path) -> io::Result<()> {
    let (owner, file) = (fs::metadata(directory)?, fs::symlink_metadata(path)?);
    if file.uid() != 0 || owner.uid() == 0 || is_link(&file) {
        return Ok(());
    }
    if file.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| give_to_owner_of(&entry?.path(), directory))?;
    }
    // Some file systems have no owners, or take root for nobody. There the file stays as it is.
    let _ = lchown(path, Some(owner.uid()), Some(owner.gid()));
    Ok(())
}

/// Takes from `path` the rights of each class of users that cannot read `file` in `directory`.
#[cfg(unix)]
pub(super) fn hide_like(path: &Path, directory: &Path, file: &Path) -> io::Result<()> {
    let copy = fs::metadata(path)?;
    let kept_out = |model: &Metadata, right: u32| {
        let classes = classes_without(model.mode() & right);
        // To the model, the members of another group are just others.
        if model.gid() != copy.gid() && classes & OTHERS != 0 { GROUP | OTHERS } else { classes }
    };
    // A store on a server has no directory, and its copy is private.
    let kept_out = fs::metadata(directory).map_or(GROUP | OTHERS, |directory| kept_out(&directory, 0o111))
        | fs::metadata(file).map_or(GROUP | OTHERS, |file| kept_out(&file, 0o444));
    fs::set_permissions(path, Permissions::from_mode(copy.mode() & !kept_out))
}

/// All bits of the group, and of others, if they have none of `rights`.
#[cfg(unix)]
fn classes_without(rights: u32) -> u32 {
    [GROUP, OTHERS].into_iter().filter(|class| rights & class == 0).sum()
}

/// A link may stand for a file outside the store, which is not ours to change.
#[cfg(unix)]
fn is_link(file: &Metadata) -> bool {
    file.is_symlink() || file.is_file() && file.nlink() > 1
}

#[cfg(not(unix))]
pub(super) fn match_manifest(_: &Path, _: &Path, _: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(not(unix))]
pub(super) fn give_to_owner_of(_: &Path, _: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(not(unix))]
pub(super) fn hide_like(_: &Path, _: &Path, _: &Path) -> io::Result<()> {
    Ok(())
}
