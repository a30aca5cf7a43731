//! The speed that no crash-safe queue can pass by much.
//!
//! This is one FIFO that cannot be reopened and has no index. It pays only for what every such queue needs: a mutex, the
//! clocks, bincode, a checksum on writing and on reading, a table of claims, disk space that is allocated before it is
//! mapped, and syncs in the background.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread::{self, Scope};
use std::time::{Instant, SystemTime};

use bincode::config::standard;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use memmap2::MmapMut;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::{FallocateFlags, fallocate};

use crate::trial::{Outcome, Trial};

const FILE_BYTES: usize = 4 << 20;
/// No entry is longer.
const READ_BYTES: usize = 128 << 10;
/// An entry is its length, its checksum, and then an id, a time and any payload.
const PREFIX_BYTES: usize = 8;
const ID_AND_TIME_BYTES: usize = 16;
/// As many as sledq keeps by default.
const COMPLETED_JOBS: usize = 1000;

struct LogFile {
    path: PathBuf,
    file: File,
    map: MmapMut,
    len: usize,
}

impl LogFile {
    fn create(path: PathBuf) -> Outcome<Self> {
        let file = File::create_new(&path)?;
        fallocate(&file, FallocateFlags::empty(), 0, FILE_BYTES as u64)?;
        // SAFETY: the trial's directory is its own, so nobody else changes the file.
        let map = unsafe { MmapMut::map_mut(&file)? };
        map.advise(memmap2::Advice::PopulateWrite)?;
        Ok(Self { path, file, map, len: 0 })
    }
}

/// The threads that do all the waiting for the file system.
#[derive(Clone)]
struct Helpers {
    empty: Receiver<Outcome<LogFile>>,
    to_sync: Sender<LogFile>,
    to_delete: Sender<PathBuf>,
}

struct Log {
    helpers: Helpers,
    current: LogFile,
    /// Each with the length of its entries.
    full: VecDeque<(PathBuf, u64)>,
}

impl Log {
    fn new(helpers: &Helpers) -> Outcome<Self> {
        Ok(Self { current: helpers.empty.recv()??, helpers: helpers.clone(), full: VecDeque::new() })
    }

    fn append(&mut self, id: u64, time: u64, payload: &[u8]) -> Outcome<()> {
        let len = ID_AND_TIME_BYTES + payload.len();
        if self.current.len + PREFIX_BYTES + len > FILE_BYTES {
            self.end_file()?;
        }
        let LogFile { map, len: end, .. } = &mut self.current;
        let (prefix, entry) = map[*end..][..PREFIX_BYTES + len].split_at_mut(PREFIX_BYTES);
        entry[..ID_AND_TIME_BYTES].copy_from_slice([id, time].map(u64::to_le_bytes).as_flattened());
        entry[ID_AND_TIME_BYTES..].copy_from_slice(payload);
        prefix.copy_from_slice([len as u32, crc32fast::hash(entry)].map(u32::to_le_bytes).as_flattened());
        *end += PREFIX_BYTES + len;
        Ok(())
    }

    fn end_file(&mut self) -> Outcome<()> {
        let ended = std::mem::replace(&mut self.current, self.helpers.empty.recv()??);
        self.full.push_back((ended.path.clone(), ended.len as u64));
        Ok(self.helpers.to_sync.send(ended)?)
    }
}

/// Reads the oldest of a log's full files, a part at a time.
struct Cursor {
    file: Option<File>,
    /// Of the entries that are not in the buffer yet.
    unread: u64,
    buffer: Box<[u8]>,
    /// The part of the buffer that is still to be taken.
    ahead: Range<usize>,
}

impl Cursor {
    /// The id and the payload of the next entry.
    fn next(&mut self, log: &mut Log) -> Outcome<(u64, &[u8])> {
        let word = |bytes: &[u8]| bytes.first_chunk().copied().map(u32::from_le_bytes);
        let len = loop {
            match word(&self.buffer[self.ahead.clone()]) {
                Some(len) if PREFIX_BYTES + len as usize <= self.ahead.len() => break len as usize,
                _ => self.refill(log)?,
            }
        };
        let (prefix, entry) = self.buffer[self.ahead.start..][..PREFIX_BYTES + len].split_at(PREFIX_BYTES);
        if word(&prefix[4..]) != Some(crc32fast::hash(entry)) {
            return Err("an entry is damaged".into());
        }
        self.ahead.start += PREFIX_BYTES + len;
        Ok((u64::from_le_bytes(entry[..8].try_into()?), &entry[ID_AND_TIME_BYTES..]))
    }

    fn refill(&mut self, log: &mut Log) -> Outcome<()> {
        if self.unread == 0 {
            if let Some((path, _)) = self.file.take().and_then(|_| log.full.pop_front()) {
                log.helpers.to_delete.send(path)?;
            }
            let (path, len) = log.full.front().ok_or("a job is missing")?;
            (self.file, self.unread) = (Some(File::open(path)?), *len);
        }
        self.buffer.copy_within(self.ahead.clone(), 0);
        let (kept, more) = (self.ahead.len(), READ_BYTES.min(self.unread as usize));
        self.file.as_ref().ok_or("no file is open")?.read_exact(&mut self.buffer[kept..kept + more])?;
        (self.ahead, self.unread) = (0..kept + more, self.unread - more as u64);
        Ok(())
    }
}

struct Fifo {
    jobs: Log,
    moves: Log,
    last_id: u64,
    cursor: Cursor,
    claims: FxHashMap<u64, Instant>,
    completed: VecDeque<(u64, u64)>,
}

fn wall_time() -> Outcome<u64> {
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64)
}

/// Whether a job that is taken is gone, or held until its ack.
#[derive(Clone, Copy, PartialEq)]
pub enum Taking {
    Pop,
    Claim,
}

/// Pushes all and takes all, `batch` jobs to a call.
pub fn cycle(trial: &Trial, taking: Taking, batch: usize) -> Outcome {
    trial.rate(|| {
        thread::scope(|scope| {
            let (helpers, waiting) = start_helpers(scope, &trial.dir);
            let fifo = Mutex::new(Fifo {
                jobs: Log::new(&helpers)?,
                moves: Log::new(&helpers)?,
                last_id: 0,
                cursor: Cursor { file: None, unread: 0, buffer: vec![0; 2 * READ_BYTES].into(), ahead: 0..0 },
                claims: FxHashMap::default(),
                completed: VecDeque::new(),
            });
            fill(trial, &fifo, batch)?;
            fifo.lock().jobs.end_file()?;
            drain(trial, &fifo, taking, batch)?;
            fifo.lock().moves.end_file()?;
            drop((fifo, helpers));
            waiting.into_iter().try_for_each(|helper| helper.join().map_err(|_| "a helper panicked")?)
        })
    })
}

fn start_helpers<'s>(
    scope: &'s Scope<'s, '_>,
    dir: &'s Path,
) -> (Helpers, [thread::ScopedJoinHandle<'s, Outcome<()>>; 2]) {
    let ((give, empty), (to_sync, unsynced), (to_delete, used_up)) = (bounded(0), unbounded(), unbounded());
    scope.spawn(move || {
        (0..).try_for_each(|number| give.send(LogFile::create(dir.join(format!("{number}")))).ok())
    });
    let sync = |LogFile { file, map, .. }| {
        // A sync is much slower while the pages are mapped.
        drop(map);
        Ok(file.sync_data()?)
    };
    let syncing = scope.spawn(move || unsynced.iter().try_for_each(sync));
    let deleting = scope.spawn(move || used_up.iter().try_for_each(|path| Ok(std::fs::remove_file(path)?)));
    (Helpers { empty, to_sync, to_delete }, [syncing, deleting])
}

fn fill(trial: &Trial, fifo: &Mutex<Fifo>, batch: usize) -> Outcome<()> {
    let mut encoded = Vec::new();
    for _ in 0..trial.jobs / batch {
        let (now, fifo) = (wall_time()?, &mut *fifo.lock());
        for _ in 0..batch {
            encoded.clear();
            bincode::serde::encode_into_std_write(&trial.payload, &mut encoded, standard())?;
            fifo.last_id += 1;
            fifo.jobs.append(fifo.last_id, now, &encoded)?;
        }
    }
    Ok(())
}

fn drain(trial: &Trial, fifo: &Mutex<Fifo>, taking: Taking, batch: usize) -> Outcome<()> {
    let mut taken = Vec::<(u64, String)>::new();
    for _ in 0..trial.jobs / batch {
        let (now, started, mut guard) = (wall_time()?, Instant::now(), fifo.lock());
        let Fifo { jobs, moves, cursor, claims, .. } = &mut *guard;
        for _ in 0..batch {
            let (id, payload) = cursor.next(jobs)?;
            taken.push((id, bincode::serde::decode_from_slice(payload, standard())?.0));
            if taking == Taking::Claim {
                claims.insert(id, started);
            }
        }
        moves.append(taken[0].0, now, &[])?;
        drop(guard);

        taken.iter().try_for_each(|(_, payload)| trial.check(Some(payload)))?;
        if taking == Taking::Claim {
            ack(&mut fifo.lock(), &taken)?;
        }
        taken.clear();
    }
    Ok(())
}

fn ack(fifo: &mut Fifo, taken: &[(u64, String)]) -> Outcome<()> {
    let (now, ended) = (wall_time()?, Instant::now());
    for &(id, _) in taken {
        fifo.claims.remove(&id).filter(|started| *started <= ended).ok_or("a claim is missing")?;
        if fifo.completed.len() == COMPLETED_JOBS {
            fifo.completed.pop_front();
        }
        fifo.completed.push_back((id, now));
    }
    fifo.moves.append(taken[0].0, now, &[])
}
