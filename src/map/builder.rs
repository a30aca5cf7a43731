use std::fmt::{self, Display};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::feed::Feeder;
use super::progress::Tally;
use super::results::MapResults;
use super::work::Worker;
use crate::model::{Backoff, Codec, Durability, Error, Progress, QueueOptions, Result, Retention};
use crate::queue::handle::PersistentQueue;
use crate::store::handle::Store;

const QUEUE: &str = "map";
/// The queue's description is this and the version.
const DESCRIPTION: &str = "sledq::map, version ";

/// Applies `function` to each input on all processors, and returns the results in the order of the inputs. The directory `path` keeps each
/// result, so a later call, as after a crash, runs only the inputs that have none. [`Map`] has the options and the rules.
///
/// ```
/// # let dir = tempfile::tempdir()?; let path = dir.path();
/// let lines = ["12", "30"].map(String::from);
/// let numbers = sledq::map(path, lines, |line| line.parse::<u32>())?;
/// assert_eq!(numbers, [12, 30]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// [`InputFailed`](Error::InputFailed) once all other inputs are done, if `function` has returned an error or panicked.
pub fn map<I, R, E>(
    path: impl AsRef<Path>,
    inputs: impl IntoIterator<Item = I>,
    function: impl Fn(&I) -> Result<R, E> + Sync,
) -> Result<Vec<R>>
where
    I: Serialize + DeserializeOwned,
    R: Serialize + DeserializeOwned,
    E: Display,
{
    Map::new(path).run(inputs, function)?.into_vec()
}

/// A parallel [`map`](map()) that resumes, with options.
///
/// An input is known by its value, so inputs may be added, removed, repeated or reordered between calls. One that has failed is tried again by the
/// next call. A kill costs no attempt, but an input is set aside once its process has died five times in a row while it ran.
///
/// ```
/// # let dir = tempfile::tempdir()?; let path = dir.path();
/// let offset = 100; // the closure may borrow
/// let results = sledq::Map::new(path)
///     .threads(8)
///     .on_progress(|progress| eprintln!("{} of {}", progress.done, progress.total))
///     .run(0..1000_u32, |number| number.checked_add(offset).ok_or("too large"))?;
/// assert_eq!(results.sum::<sledq::Result<u32>>()?, 599_500);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Map<'a> {
    path: PathBuf,
    threads: usize,
    version: u32,
    attempts: u32,
    codec: Option<Codec>,
    on_progress: Option<Box<dyn FnMut(Progress) + Send + 'a>>,
}

impl<'a> Map<'a> {
    /// `path` is the directory of a store, which is made if need be. It serves one function, in its queue `map`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let threads = thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            path: path.as_ref().to_owned(),
            threads,
            version: 0,
            attempts: 1,
            codec: None,
            on_progress: None,
        }
    }

    /// How many inputs run at once. By default the number of processors.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Change this when the function or its types change. A call with another version than the last forgets all that is done. At first it is 0.
    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// How often one call tries an input that fails. By default once. The wait in between doubles from 100 ms up to a minute.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// How inputs are stored. Use [`Codec::Json`] for types that bincode cannot hold, such as `serde_json::Value`.
    pub fn codec(self, codec: Codec) -> Self {
        Self { codec: Some(codec), ..self }
    }

    /// Is told twenty times a second, and at the end, how many inputs are done. That counts those which earlier calls have done, or
    /// which have failed. Unless the inputs tell their number, the total grows as they are read.
    pub fn on_progress(self, report: impl FnMut(Progress) + Send + 'a) -> Self {
        Self { on_progress: Some(Box::new(report)), ..self }
    }

    /// Returns once each input has a result or has failed, and that is on the disk. Work starts while `inputs` is still being read, and
    /// neither the inputs nor the results are held in memory.
    ///
    /// # Errors
    ///
    /// Those of the store, and those of an input that cannot be stored or recognised. All results so far are kept.
    pub fn run<I, R, E>(
        mut self,
        inputs: impl IntoIterator<Item = I>,
        function: impl Fn(&I) -> Result<R, E> + Sync,
    ) -> Result<MapResults<R>>
    where
        I: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned,
        E: Display,
    {
        if self.threads == 0 || self.attempts == 0 {
            return Err(Error::invalid("a map needs at least 1 thread and 1 attempt"));
        }
        let (queue, inputs) = (self.open::<I>()?, inputs.into_iter());
        // An endless iterator claims the greatest number.
        let tally = Tally::expecting(inputs.size_hint().1.map_or(0, |_| inputs.size_hint().0));
        let mut feeder = Feeder::new(&queue, &tally)?;
        let worker = Worker { queue: &queue, tally: &tally, attempts: self.attempts, function };
        thread::scope(|scope| {
            let _stopper = StopOnDrop(&queue);
            let (_is_running, running) = crossbeam_channel::bounded(0);
            if let Some(report) = &mut self.on_progress {
                let tally = &tally;
                spawn(scope, &self.path, move || tally.watch(&running, report))?;
            }
            let work = || worker.run().inspect_err(|_| queue.stop());
            let workers =
                (0..self.threads).map(|_| spawn(scope, &self.path, work)).collect::<Result<Vec<_>>>()?;
            let fed = feeder.add_all(inputs);
            if fed.is_ok() {
                queue.close()
            } else {
                queue.stop()
            }
            // A worker's error is what has stopped the feeder.
            for worker in workers {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            fed.and_then(|()| worker.run_alone(std::mem::take(&mut feeder.suspects)))
        })?;
        queue.store().sync()?;
        let total = feeder.order.len;
        self.on_progress.iter_mut().for_each(|report| report(Progress { done: total, total }));
        Ok(MapResults::new(queue.store().queue(QUEUE)?, feeder.order.finish()?))
    }

    fn open<I: Serialize + DeserializeOwned>(&self) -> Result<PersistentQueue<I>> {
        // What a power cut takes runs again, so no commit waits for the disk.
        let options = Store::options().durability(Durability::ProcessCrash);
        // Some file systems have no sockets. The map then runs unwatched.
        let store = match options.clone().control_socket(cfg!(unix)).open(&self.path) {
            Err(Error::Io { .. }) => options.open(&self.path),
            opened => opened,
        }?;
        let description = format!("{DESCRIPTION}{}", self.version);
        if store.queue_names()?.iter().any(|name| name == QUEUE) {
            let settings = store.queue::<I>(QUEUE)?.settings()?;
            if !settings.description().starts_with(DESCRIPTION) {
                return Err(Error::invalid(format!(
                    "the store at {:?} has a queue {QUEUE:?} that no map has made; name another directory",
                    self.path
                )));
            } else if settings.description() != description {
                store.delete_queue(QUEUE)?;
            }
        }
        let options = QueueOptions::new()
            .description(description)
            .backoff(Backoff::exponential(Duration::from_millis(100), Duration::from_secs(60)))
            // The one more keeps a kill from failing a job. The workers count the others.
            .max_attempts(self.attempts.saturating_add(1))
            .keep_results(Retention::all());
        store.queue_with(QUEUE, self.codec.into_iter().fold(options, QueueOptions::codec))
    }
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    store: &Path,
    body: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    thread::Builder::new()
        .spawn_scoped(scope, body)
        .map_err(|cause| Error::io("start a thread for", store, cause))
}

/// Otherwise a panic of the inputs' iterator would wait for the workers, and they for more inputs.
struct StopOnDrop<'a, I>(&'a PersistentQueue<I>);

impl<I> Drop for StopOnDrop<'_, I> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl fmt::Debug for Map<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map")
            .field("path", &self.path)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}
