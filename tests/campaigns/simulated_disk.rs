//! A disk that tells written from synced, for the journal's files and sled's alike.
//!
//! It remembers each file as it was at its last sync, and each directory's names as they were at
//! its last sync. A power cut takes any mix of that and of the present.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use sledq::internal::DiskStep;

use crate::files::Files;

const SECTOR_BYTES: usize = 512;

#[derive(Default)]
pub struct SimulatedDisk {
    contents: HashMap<PathBuf, Vec<u8>>,
    /// Each entry, and whether it is a directory.
    listings: HashMap<PathBuf, BTreeSet<(PathBuf, bool)>>,
    /// A rename that no sync of its directory has covered yet.
    renamed: Option<Rename>,
}

struct Rename {
    from: PathBuf,
    to: PathBuf,
    /// What the file that had the new name held at its last sync.
    replaced: Option<Vec<u8>>,
}

fn list(directory: &Path) -> BTreeSet<(PathBuf, bool)> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.path(), entry.file_type().ok()?.is_dir()))).collect()
}

fn is_named(path: &Path, test: impl FnOnce(&str) -> bool) -> bool {
    test(path.file_name().unwrap().to_str().unwrap())
}

impl SimulatedDisk {
    pub fn observe(&mut self, step: DiskStep, path: &Path) {
        match step {
            DiskStep::Sync => self.contents.extend(fs::read(path).map(|bytes| (path.to_owned(), bytes))),
            DiskStep::SyncDirectory => {
                self.renamed.take_if(|rename| rename.from.parent() == Some(path));
                let listing = list(path);
                for (gone, _) in self
                    .listings
                    .insert(path.to_owned(), listing.clone())
                    .unwrap_or_default()
                    .difference(&listing)
                {
                    self.contents.retain(|file, _| !file.starts_with(gone));
                    self.listings.retain(|directory, _| !directory.starts_with(gone));
                }
            }
            DiskStep::Rename => self.rename(path),
            DiskStep::Link => self.link(path),
            _ => {}
        }
    }

    /// Takes all that is under `root` for synced.
    pub fn assume_synced(&mut self, root: &Path) {
        self.observe(DiskStep::SyncDirectory, root);
        for (path, is_directory) in list(root) {
            if is_directory { self.assume_synced(&path) } else { self.observe(DiskStep::Sync, &path) }
        }
    }

    /// A store only renames a synced file `X.new` to `X`.
    fn rename(&mut self, from: &Path) {
        let to = from.with_extension("");
        let replaced = self.contents.insert(to.clone(), self.contents[from].clone());
        self.renamed = Some(Rename { from: from.to_owned(), to, replaced });
    }

    /// A store only links the journal that has just ended, which is its newest but one.
    fn link(&mut self, name: &Path) {
        let files = list(name.parent().unwrap()).into_iter().map(|(path, _)| path);
        let ended =
            files.filter(|path| is_named(path, |name| name.starts_with("journal-"))).nth_back(1).unwrap();
        self.contents.insert(name.to_owned(), self.contents[&ended].clone());
    }

    /// What could be found under `root` if the power went now.
    pub fn cut_power(&self, root: &Path, rng: &mut Rng) -> Files {
        let mut image = Files::new();
        let mut directories = vec![root.parent().unwrap().to_owned()];
        while let Some(directory) = directories.pop() {
            let (synced, present) =
                (self.listings.get(&directory).cloned().unwrap_or_default(), list(&directory));
            for entry @ (path, is_directory) in synced.union(&present) {
                let survives = synced.contains(entry) && present.contains(entry) || rng.bool();
                match path.strip_prefix(root) {
                    Ok(_) if survives && *is_directory => directories.push(path.clone()),
                    Ok(below) if survives => {
                        drop(image.insert(below.to_owned(), self.surviving_bytes(path, rng)))
                    }
                    _ => {}
                }
            }
        }
        // A rename is whole or absent.
        if let Some(Rename { from, to, replaced }) = &self.renamed {
            let moved = self.contents[to].clone();
            let [from, to] = [from, to].map(|path| path.strip_prefix(root).unwrap().to_owned());
            image.retain(|path, _| *path != from && *path != to);
            if rng.bool() {
                image.insert(to, moved);
            } else {
                image.insert(from, moved);
                image.extend(replaced.clone().map(|bytes| (to, bytes)));
            }
        }
        image
    }

    fn surviving_bytes(&self, path: &Path, rng: &mut Rng) -> Vec<u8> {
        if is_named(path, |name| name == "reserve") {
            return Vec::new();
        }
        let synced = self.contents.get(path).map_or(&[][..], Vec::as_slice);
        let Ok(present) = fs::read(path) else { return synced.to_vec() };
        // sled writes over its own segments, so nothing is assumed of its file between two syncs.
        if is_named(path, |name| name == "db") && present != synced && rng.u32(0..4) == 0 {
            return vec![0; present.len()];
        }
        let (shorter, longer) = (synced.len().min(present.len()), synced.len().max(present.len()));
        let mut bytes = synced.to_vec();
        bytes.resize([shorter, longer, longer, rng.usize(shorter..=longer)][rng.usize(..4)], 0);

        // None of it, all of it, or a scattering of pieces from a sector to a few megabytes.
        let lost_in_100 = [0, 0, 1, 10, 50, 100][rng.usize(..6)];
        let piece_bytes = SECTOR_BYTES << [0, 3, 7, 12][rng.usize(..4)];
        for (kept, written) in bytes.chunks_mut(piece_bytes).zip(present.chunks(piece_bytes)) {
            if rng.u32(0..100) >= lost_in_100 {
                let len = kept.len().min(written.len());
                kept[..len].copy_from_slice(&written[..len]);
            }
        }
        bytes
    }
}
