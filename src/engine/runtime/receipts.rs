//! Making a session's call take effect once, though its answer may be lost with the owner.
//!
//! The commit of such a call also stores its answer, in place of the last one of its slot. A call
//! that is sent again gets that back, from this owner or from the next.

use super::context::{Changes, StepContext};
use crate::engine::state::layout::{RECEIPTS, numbered};
use crate::model::{
    Caller, Error, JobId, LostClaims, PushResults, Pushed, Reader, Result, SessionId, Writer,
};
use crate::storage::Key;

pub(crate) trait Answer: Sized {
    fn write(&self, out: &mut Vec<u8>);
    fn read(input: &mut Reader) -> Option<Self>;
}

pub(crate) fn session_of(key: Key) -> SessionId {
    SessionId::of_number(key.rank as u64)
}

/// The place of the caller's receipt, and the number of its call.
#[inline(always)]
fn place(caller: &Caller) -> Option<(Key, u64)> {
    let request = caller.request?;
    Some((numbered((caller.session?.0 | u64::from(request.slot)) as i64), request.number))
}

impl StepContext<'_> {
    /// The answer, if the call has taken effect before. This also reads what keeping one needs.
    #[inline(always)]
    pub fn earlier_answer<T: Answer>(&mut self) -> Result<Option<T>> {
        let Some((key, number)) = place(self.caller) else { return Ok(None) };
        self.stored_answer(key, number)
    }

    #[cold]
    fn stored_answer<T: Answer>(&mut self, key: Key, number: u64) -> Result<Option<T>> {
        let trees = self.storage.reader();
        let Some(receipt) = trees.get(RECEIPTS, key)? else { return Ok(None) };
        match Reader::new(&receipt.head).u64() {
            Some(last) if last < number => Ok(None),
            Some(last) if last == number => {
                let answer = T::read(&mut Reader::new(&trees.pin(&receipt.body).read()?));
                answer.map(Some).ok_or_else(|| Error::invalid("a client has given two calls one id"))
            }
            _ => Err(Error::invalid("a client has sent a call again after its next one")),
        }
    }
}

impl Changes<'_> {
    /// For the end of a commit whose step has asked for an [earlier answer](StepContext::earlier_answer).
    #[inline(always)]
    pub fn keep_answer<T: Answer>(&mut self, answer: T) -> Result<T> {
        self.keep_copy_of(&answer).map(|()| answer)
    }

    #[inline(always)]
    pub fn keep_copy_of(&mut self, answer: &impl Answer) -> Result<()> {
        // A call that changed nothing can as well be made again.
        match place(self.caller) {
            Some((key, number)) if self.commit.has_changes() => self.store_answer(key, number, answer),
            _ => Ok(()),
        }
    }

    #[cold]
    fn store_answer(&mut self, key: Key, number: u64, answer: &impl Answer) -> Result<()> {
        if self.commit.reader().head(RECEIPTS, key)?.is_some() {
            self.commit.remove(RECEIPTS, key)?;
        }
        let mut body = Vec::new();
        answer.write(&mut body);
        self.commit.put(RECEIPTS, key, &number.to_le_bytes(), &body);
        Ok(())
    }
}

impl Answer for bool {
    fn write(&self, out: &mut Vec<u8>) {
        out.u8((*self).into());
    }

    fn read(input: &mut Reader) -> Option<Self> {
        Some(input.u8()? != 0)
    }
}

impl Answer for LostClaims {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.iter().for_each(|id| out.u64(id.0));
    }

    fn read(input: &mut Reader) -> Option<Self> {
        std::iter::from_fn(|| (!input.is_empty()).then(|| input.u64().map(JobId)))
            .collect::<Option<_>>()
            .map(Self)
    }
}

/// The new jobs of a commit have consecutive ids, so each row of them is its first id and its length. A
/// length of 0 marks a duplicate.
impl Answer for PushResults {
    fn write(&self, out: &mut Vec<u8>) {
        for row in self.chunk_by(|a, b| a.is_new() && b.is_new()) {
            out.u64(row[0].id().0);
            out.u32(if row[0].is_new() { row.len() as u32 } else { 0 });
        }
    }

    fn read(input: &mut Reader) -> Option<Self> {
        let mut results = Self::new();
        while !input.is_empty() {
            match (input.u64()?, input.u32()?) {
                (holder, 0) => results.push(Pushed::Duplicate(JobId(holder))),
                (first, len) => results.extend((first..).take(len as usize).map(|id| Pushed::New(JobId(id)))),
            }
        }
        Some(results)
    }
}
