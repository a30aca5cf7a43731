//! Each type's traits, the automatic ones too.

use super::*;

/// Compiles only if the type has the traits for all parameters within the bounds in brackets.
macro_rules! implements {
    ([$($parameters:tt)*] $type:ty: $($traits:tt)+) => {
        const _: () = {
            fn require<$($parameters)*>(it: $type) -> impl $($traits)+ {
                it
            }
        };
    };
    ($type:ty: $($traits:tt)+) => {
        implements!([] $type: $($traits)+);
    };
}

implements!(Backoff: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + PartialEq + Eq + Default);
implements!([T: Send] Claim<T>: Send);
implements!([T: Sync] Claim<T>: Sync);
implements!([T: Unpin] Claim<T>: Unpin);
implements!([T] Claim<T>: Deref<Target = T>);
implements!([T: Debug] Claim<T>: Debug);
implements!(['a, T] Claims<'a, T>: Send + Sync + Unpin);
implements!([T: DeserializeOwned] Claims<'_, T>: Iterator<Item = std::result::Result<Claim<T>, Error>>);
implements!([T] Claims<'_, T>: Debug);
implements!(Codec: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize + DeserializeOwned + Display);
implements!(Counts: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize + DeserializeOwned);
implements!(Cursor: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + PartialEq + Eq + PartialOrd + Ord + Hash + Display + FromStr<Err = Error>);
implements!(Durability: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + Default + PartialEq + Eq);
implements!(Error: Send + Sync + Unpin + Clone + Debug + std::error::Error + Display);
implements!(Event: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Debug);
implements!(EventKind: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + PartialEq + Eq + Hash);
implements!(Failure: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + Display);
implements!([E: Into<Box<dyn std::error::Error>>] Failure: From<E>);
implements!(Hold: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize + DeserializeOwned);
implements!(['a, T] Iter<'a, T>: Send + Sync + Unpin);
implements!([T: DeserializeOwned] Iter<'_, T>: Iterator<Item = std::result::Result<T, Error>>);
implements!([T] Iter<'_, T>: Debug);
implements!(Job: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug);
implements!(JobError: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + PartialEq + Eq);
implements!(JobEvent: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + PartialEq + Eq);
implements!(JobId: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Display + FromStr<Err = Error>);
implements!(JobOptions: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + Default + PartialEq + Eq);
implements!(Jobs: Send + Sync + Unpin + Debug + Iterator<Item = std::result::Result<Job, Error>>);
implements!(Limits: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + Default + PartialEq + Eq);
implements!(ManualClock: Send + Sync + Unpin + Clone + Debug);
implements!(Missed: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Debug);
implements!(MissedSlots: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize + DeserializeOwned);
implements!([T] PersistentQueue<T>: Send + Sync + Unpin + Clone + Debug);
implements!(['a, T: DeserializeOwned] &'a PersistentQueue<T>: IntoIterator<Item = std::result::Result<T, Error>, IntoIter = Iter<'a, T>>);
implements!(Pool: Send + Sync + Unpin + Debug);
implements!(PoolBuilder: Send + Sync + Unpin + Debug);
implements!(Priority: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize + DeserializeOwned);
implements!(Progress: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + PartialEq + Eq + Serialize + DeserializeOwned);
implements!(Pushed: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + PartialEq + Eq + Hash);
implements!(QueueOptions: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + Default);
implements!(Repaired: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + Default + PartialEq + Eq + Serialize);
implements!(Retention: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + PartialEq + Eq);
implements!(Schedule: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + PartialEq + Eq + Display);
implements!(ScheduleInfo: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + PartialEq + Eq);
implements!(ServeOptions: Send + Sync + Unpin + Clone + Debug + Default);
implements!(Shutdown: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + PartialEq + Eq);
implements!([T] SizedQueue<T>: Send + Sync + Unpin + Deref<Target = PersistentQueue<T>> + Clone + Debug);
implements!(['a, T: DeserializeOwned] &'a SizedQueue<T>: IntoIterator<Item = std::result::Result<T, Error>, IntoIter = Iter<'a, T>>);
implements!(State: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Display + FromStr<Err = Error>);
implements!(Stats: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + PartialEq + Eq + Serialize + DeserializeOwned);
implements!(Stopper: Send + Sync + Unpin + Clone + Debug);
implements!(Store: Send + Sync + Unpin + Clone + Debug);
implements!(StoreOptions: Send + Sync + Unpin + Clone + Default + Debug);
implements!(Totals: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize + DeserializeOwned);
implements!(Transaction: Send + Sync + Unpin + Debug);
implements!(['a, T] TryIter<'a, T>: Send + Sync + Unpin);
implements!([T: DeserializeOwned] TryIter<'_, T>: Iterator<Item = std::result::Result<T, Error>>);
implements!([T] TryIter<'_, T>: Debug);
implements!(Verified: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize + DeserializeOwned);
implements!(['a] Work<'a>: Send + Sync + Unpin);
implements!(Work<'_>: Debug);
implements!(WorkerStatus: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Copy + Debug + PartialEq + Eq);
implements!([T] mpsc::IntoIter<T>: Send + Sync + Unpin);
implements!([T: Debug] mpsc::IntoIter<T>: Debug);
implements!([T: DeserializeOwned] mpsc::IntoIter<T>: Iterator<Item = T>);
implements!(['a, T] mpsc::Iter<'a, T>: Send + Sync + Unpin);
implements!(['a, T: Debug] mpsc::Iter<'a, T>: Debug);
implements!([T: DeserializeOwned] mpsc::Iter<'_, T>: Iterator<Item = T>);
implements!([T] mpsc::Receiver<T>: Send + Sync + Unpin + Clone + Debug);
implements!(['a, T: DeserializeOwned] &'a mpsc::Receiver<T>: IntoIterator<Item = T, IntoIter = mpsc::Iter<'a, T>>);
implements!([T: DeserializeOwned] mpsc::Receiver<T>: IntoIterator<Item = T, IntoIter = mpsc::IntoIter<T>>);
implements!([T] mpsc::Sender<T>: Send + Sync + Unpin + Clone + Debug);
implements!([T] mpsc::SyncSender<T>: Send + Sync + Unpin + Clone + Debug);
implements!(['a, T] mpsc::TryIter<'a, T>: Send + Sync + Unpin);
implements!(['a, T: Debug] mpsc::TryIter<'a, T>: Debug);
implements!([T: DeserializeOwned] mpsc::TryIter<'_, T>: Iterator<Item = T>);
