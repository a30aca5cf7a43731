//! A mixed load in which each step is one commit, with a ledger of what the store must hold.
//!
//! The ledger is summed into a digest. A store that has come through a fault is right exactly if
//! its digest is one that the ledger had at an allowed moment. That one test covers lost jobs,
//! returned jobs, torn commits and gaps in the order.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use fastrand::Rng;
use sledq::{
    Backoff, Claim, Hold, JobId, JobOptions, PersistentQueue, QueueOptions, Result, Retention, State, Store,
};

/// Keys are drawn from this many, so that duplicates are common.
const KEYS: u64 = 200;
/// The steps of a burst, which fills journals with plain pushes so that checkpoints keep them as data files.
const BURST_STEPS: u32 = 20;
const TOKEN_DIGITS: usize = 16;

pub type Digest = u64;

/// One fact about the store. A payload is named by its token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fact {
    /// Ready, scheduled or running: a crash moves a job among these.
    Waiting(u64),
    Done(u64),
    Failed(u64),
    Output(u64),
    Key(u64),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    pub facts: BTreeSet<Fact>,
    pub digest: Digest,
}

fn weight(fact: Fact) -> Digest {
    let mut hasher = DefaultHasher::new();
    fact.hash(&mut hasher);
    hasher.finish()
}

impl Ledger {
    /// Adds the fact if it is absent, and removes it otherwise.
    fn toggle(&mut self, fact: Fact) {
        self.digest ^= weight(fact);
        if !self.facts.insert(fact) {
            self.facts.remove(&fact);
        }
    }

    /// The payloads that the store holds, in whatever state.
    pub fn tokens(&self) -> BTreeSet<u64> {
        let token = |fact: &Fact| match *fact {
            Fact::Waiting(token) | Fact::Done(token) | Fact::Failed(token) | Fact::Output(token) => {
                Some(token)
            }
            Fact::Key(_) => None,
        };
        self.facts.iter().filter_map(token).collect()
    }

    /// Reads what a store holds for one lane, and checks each payload and count on the way.
    pub fn read(store: &Store, lane: u32) -> Result<Self> {
        Ok(Workload::attach(store, lane, Rng::with_seed(0), 0)?.ledger)
    }
}

/// Its length and every byte follow from its first digits, so a wrong byte anywhere shows.
fn payload(token: u64, len: usize) -> String {
    let unit = format!("{token:016x}{len:09}");
    let mut text = unit.repeat(len / unit.len() + 1);
    text.truncate(len.max(unit.len()));
    text
}

fn token_of(text: &str) -> u64 {
    let token = u64::from_str_radix(&text[..TOKEN_DIGITS], 16).expect("a wrong payload");
    let len = text[TOKEN_DIGITS..][..9].parse().expect("a wrong payload");
    assert!(text == payload(token, len), "a wrong payload");
    token
}

/// The length of the token's payload, if a piece of that is among `bytes`.
pub fn len_in(bytes: &[u8], token: u64) -> Option<usize> {
    let at = memchr::memmem::find(bytes, format!("{token:016x}000").as_bytes())? + TOKEN_DIGITS;
    Some(bytes.get(at..at + 9).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).unwrap_or(0))
}

/// The payloads in all of a store's queues, also in those that a repair had to name.
pub fn tokens_in(store: &Store) -> BTreeSet<u64> {
    let queues = store.queue_names().unwrap().into_iter().map(|name| store.queue::<String>(&name).unwrap());
    queues
        .flat_map(|queue| queue.all_jobs())
        .map(|job| token_of(&job.unwrap().payload::<String>().unwrap()))
        .collect()
}

pub struct Workload {
    store: Store,
    input: PersistentQueue<String>,
    output: PersistentQueue<String>,
    rng: Rng,
    max_payload_bytes: usize,
    claims: Vec<Claim<String>>,
    failed: BTreeMap<u64, JobId>,
    next_token: u64,
    burst_steps_left: u32,
    pub ledger: Ledger,
    pub highest_id: Option<JobId>,
    /// Whether the last step was a call that `Durability::Accepted` syncs.
    pub has_brought: bool,
}

impl Workload {
    /// Takes up whatever the store holds. Each lane has queues of its own.
    pub fn attach(store: &Store, lane: u32, mut rng: Rng, max_payload_bytes: usize) -> Result<Self> {
        let options = QueueOptions::new()
            .max_attempts(u32::MAX)
            .backoff(Backoff::fixed(Duration::ZERO))
            .keep_completed(Retention::newest(0));
        let input = store.queue_with(&format!("input-{lane}"), options)?;
        let output = store.queue(&format!("output-{lane}"))?;
        let (mut ledger, mut failed, mut highest_token) = (Ledger::default(), BTreeMap::new(), 0);
        for queue in [&input, &output] {
            let mut listed = BTreeMap::new();
            for job in queue.all_jobs() {
                let job = job?;
                let token = token_of(&job.payload::<String>()?);
                let fact = match job.state() {
                    _ if queue.name() == output.name() => Fact::Output(token),
                    State::Completed if job.result()? == Some(token) => Fact::Done(token),
                    State::Failed => {
                        failed.insert(token, job.id());
                        Fact::Failed(token)
                    }
                    state if !state.is_finished() => Fact::Waiting(token),
                    _ => panic!("{job:?} was never made so"),
                };
                assert!(!ledger.facts.contains(&fact), "{fact:?} is there twice");
                ledger.toggle(fact);
                highest_token = highest_token.max(token);
                *listed.entry(job.state()).or_insert(0) += 1;
            }
            for state in State::ALL {
                assert_eq!(
                    queue.counts().of(*state),
                    listed.get(state).copied().unwrap_or(0),
                    "the {state} count differs from a scan"
                );
            }
        }
        for key in 0..KEYS {
            if input.key_holder(key.to_string())?.is_some() {
                ledger.toggle(Fact::Key(key));
            }
        }
        // Clear of the tokens of removed jobs, which a repair may bring back.
        let next_token = highest_token + rng.u64(1..1 << 32);
        Ok(Self {
            store: store.clone(),
            input,
            output,
            rng,
            max_payload_bytes,
            claims: Vec::new(),
            failed,
            next_token,
            burst_steps_left: 0,
            ledger,
            highest_id: None,
            has_brought: false,
        })
    }

    /// Makes one commit. `announce` is first told the digest that the store will have after it.
    pub fn step(&mut self, announce: impl FnOnce(Digest)) -> Result<()> {
        if self.rng.u32(0..200) == 0 {
            self.start_burst();
        }
        self.burst_steps_left = self.burst_steps_left.saturating_sub(1);
        let choice = match self.burst_steps_left {
            0 => self.rng.u32(0..100),
            // A pop, which may take a job of this burst.
            left if left % 8 == 0 => 80,
            _ => return self.push_plain_batch(announce),
        };
        let claim = (choice < 30 && !self.claims.is_empty())
            .then(|| self.claims.swap_remove(self.rng.usize(..self.claims.len())));
        self.has_brought = matches!(choice, 55..78 | 93..);
        match (claim, choice) {
            (Some(claim), _) => self.settle(claim, announce),
            (_, ..55) => {
                self.intend([], announce);
                self.claims.extend(self.input.try_claim()?);
                Ok(())
            }
            (_, ..78) => self.push(announce),
            (_, ..93) => {
                let first = self.outputs().next();
                self.intend(first, announce);
                assert_eq!(self.output.try_pop()?.map(|text| Fact::Output(token_of(&text))), first);
                Ok(())
            }
            (_, ..96) => {
                let Some((token, id)) = self.failed.pop_first() else { return self.push(announce) };
                self.intend([Fact::Failed(token), Fact::Waiting(token)], announce);
                self.store.retry(id).map(|found| assert!(found))
            }
            (_, ..99) => {
                let key = self.rng.u64(..KEYS);
                let taken = self.ledger.facts.get(&Fact::Key(key)).copied();
                self.intend(taken, announce);
                self.input.forget_key(key.to_string()).map(|found| assert_eq!(found, taken.is_some()))
            }
            _ => {
                self.intend(self.outputs().collect::<Vec<_>>(), announce);
                self.output.clear().map(drop)
            }
        }
    }

    pub fn start_burst(&mut self) {
        self.burst_steps_left = BURST_STEPS;
    }

    fn push_plain_batch(&mut self, announce: impl FnOnce(Digest)) -> Result<()> {
        let tokens = Vec::from_iter((0..self.rng.u32(1..4)).map(|_| self.new_token()));
        let max_len = (self.max_payload_bytes / 10).min(5000);
        let texts =
            Vec::from_iter(tokens.iter().map(|&token| payload(token, self.rng.usize(max_len / 2..=max_len))));
        self.intend(tokens.into_iter().map(Fact::Output), announce);
        self.has_brought = true;
        self.highest_id = self.output.push_batch(&texts)?.pop();
        Ok(())
    }

    /// Unlike dropping them, this can return an error. It changes no fact.
    pub fn release_claims(self) -> Result<()> {
        self.claims.into_iter().try_for_each(Claim::release)
    }

    /// Pushes one payload of `len` bytes to the output queue.
    pub fn push_output(&mut self, len: usize, announce: impl FnOnce(Digest)) -> Result<()> {
        let token = self.new_token();
        self.intend([Fact::Output(token)], announce);
        self.has_brought = true;
        self.highest_id = Some(self.output.push(&payload(token, len))?);
        Ok(())
    }

    fn push(&mut self, announce: impl FnOnce(Digest)) -> Result<()> {
        let (mut tx, mut changes) = (self.store.transaction(), Vec::new());
        for _ in 0..self.rng.u32(1..4) {
            let token = self.new_token();
            let text = payload(token, self.payload_len());
            let mut options = JobOptions::new().score(self.rng.i64(-2..3)).hold_key(Hold::Forever);
            match self.rng.u32(0..10) {
                0 => options = options.delay(Duration::from_secs(86_400)),
                1..4 => options = options.group(format!("host-{}", self.rng.u32(0..9))),
                _ => {}
            }
            if self.rng.u32(0..4) > 0 {
                tx.push_with(&self.input, &text, options)?;
                changes.push(Fact::Waiting(token));
                continue;
            }
            let key = self.rng.u64(..KEYS);
            tx.push_unique(&self.input, key.to_string(), &text, options)?;
            if !self.ledger.facts.contains(&Fact::Key(key)) && !changes.contains(&Fact::Key(key)) {
                changes.extend([Fact::Key(key), Fact::Waiting(token)]);
            }
        }
        self.intend(changes, announce);
        self.highest_id = self.highest_id.max(tx.commit()?.iter().map(|pushed| pushed.id()).max());
        Ok(())
    }

    fn settle(&mut self, claim: Claim<String>, announce: impl FnOnce(Digest)) -> Result<()> {
        let token = token_of(&claim);
        match self.rng.u32(0..20) {
            0 => {
                self.intend([Fact::Waiting(token), Fact::Done(token)], announce);
                claim.ack_with(&token)
            }
            1..3 => {
                self.intend([Fact::Waiting(token), Fact::Failed(token)], announce);
                self.failed.insert(token, claim.id());
                claim.fail("on purpose")
            }
            3..6 => {
                self.intend([], announce);
                claim.retry("on purpose")
            }
            6..11 => {
                self.intend([Fact::Waiting(token)], announce);
                claim.ack()
            }
            _ => {
                let (mut tx, follow_up) = (self.store.transaction(), self.new_token());
                let text = payload(follow_up, self.payload_len());
                tx.push(&self.output, &text)?;
                tx.ack(claim);
                self.intend([Fact::Waiting(token), Fact::Output(follow_up)], announce);
                tx.commit().map(drop)
            }
        }
    }

    fn intend(&mut self, changes: impl IntoIterator<Item = Fact>, announce: impl FnOnce(Digest)) {
        changes.into_iter().for_each(|fact| self.ledger.toggle(fact));
        announce(self.ledger.digest);
    }

    fn outputs(&self) -> impl Iterator<Item = Fact> {
        self.ledger.facts.range(Fact::Output(0)..=Fact::Output(u64::MAX)).copied()
    }

    fn new_token(&mut self) -> u64 {
        self.next_token += 1;
        self.next_token - 1
    }

    /// Mostly small, and now and then too large for one run.
    fn payload_len(&mut self) -> usize {
        let max =
            if self.rng.u32(0..25) == 0 { self.max_payload_bytes } else { self.max_payload_bytes / 100 };
        self.rng.usize(..=max)
    }
}
