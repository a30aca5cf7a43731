//! How a store with a cap on its files shares that out.

use crate::model::{Error, Result};

const MIB: u64 = 1 << 20;
const MIN_BYTES: u64 = 16 * MIB;

/// The most that all files of a store may have allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DiskCap(u64);

impl DiskCap {
    /// `None` for `u64::MAX`, which stands for no cap.
    pub fn new(bytes: u64) -> Result<Option<Self>> {
        if bytes < MIN_BYTES {
            return Err(Error::invalid(format!(
                "`max_disk_bytes` is {bytes}, and a store needs at least 16 MiB ({MIN_BYTES} bytes); allow that much"
            )));
        }
        Ok((bytes < u64::MAX).then_some(Self(bytes)))
    }

    pub fn bytes(self) -> u64 {
        self.0
    }

    /// The cause of a write that does not fit.
    pub fn full(self) -> std::io::Error {
        let cause = format!(
            "the store is at its `max_disk_bytes` of {}, which `sledq config --max-disk-bytes` can raise",
            self.0
        );
        std::io::Error::new(std::io::ErrorKind::StorageFull, cause)
    }

    /// Journals and the runs that are being written take a few times this.
    pub fn checkpoint_bytes(self) -> u64 {
        (self.0 / 96).clamp(MIB / 4, 8 * MIB)
    }

    /// Space comes back a data file at a time.
    pub fn file_bytes(self) -> u64 {
        (self.0 / 64).min(64 * MIB)
    }

    /// Enough to open sled, to checkpoint and to empty a data file, with no other byte free.
    pub fn reserve_bytes(self) -> u64 {
        3 * MIB + 3 * self.checkpoint_bytes() + self.file_bytes()
    }

    /// What sled may add in one call. Its writes cannot be seen beforehand, so this much must be free.
    pub fn index_step_bytes(self) -> u64 {
        (self.0 / 96).max(MIB)
    }

    /// The size at which an index with so many bytes of entries is rebuilt.
    pub fn index_bytes(self, entry_bytes: u64) -> u64 {
        MIB + 10 * entry_bytes
    }

    /// What is left for live entries. At least a sixth stays for garbage, so that a store whose jobs leave out of order
    /// does not copy all its files again and again.
    pub fn live_bytes(self, index_entry_bytes: u64) -> u64 {
        let in_flight = 4 * self.checkpoint_bytes() + 2 * self.file_bytes() + self.index_step_bytes();
        let overhead = self.reserve_bytes() + in_flight + self.index_bytes(index_entry_bytes);
        self.0.saturating_sub(overhead.max(self.0 / 6))
    }

    /// What live entries may come to once all have grown, which leaves the reserve, a journal and a little garbage.
    pub fn ceiling_bytes(self, index_entry_bytes: u64) -> u64 {
        self.0.saturating_sub(self.working_bytes() + self.file_bytes() + self.index_bytes(index_entry_bytes))
    }

    /// What pushes leave free below the ceiling, for errors, results and the follow-ups of acks.
    pub fn outcome_bytes(self) -> u64 {
        self.0 / 64
    }

    /// What should be free or in reserve when a journal begins.
    pub fn working_bytes(self) -> u64 {
        self.reserve_bytes() + 2 * self.checkpoint_bytes()
    }

    /// What all queues together keep of the completed jobs that are kept only by default.
    pub fn completed_bytes(self) -> u64 {
        self.0 / 128
    }

    /// The most that one commit may need, so that an empty store has room for it.
    pub fn push_bytes(self) -> u64 {
        self.live_bytes(0) / 8 * 7
    }

    /// The most payload that one take may start. A running job is written once more if a checkpoint meets it.
    pub fn take_bytes(self) -> u64 {
        self.reserve_bytes().max(self.0 / 16) / 4
    }

    /// The most jobs that one take may start, since their records are written again too.
    pub fn take_jobs(self) -> u64 {
        self.take_bytes() / 256
    }
}
