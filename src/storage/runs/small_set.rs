//! An ordered set that allocates nothing for its first item.

use std::cmp::Ordering;
use std::collections::BTreeSet;

/// Most trees have one layer and one run, and a store may have many thousands of trees. A `BTreeSet` would give each
/// room for eleven items.
#[derive(Clone)]
pub(super) struct SmallSet<T> {
    least: Option<T>,
    others: BTreeSet<T>,
}

impl<T: Ord> SmallSet<T> {
    pub fn new() -> Self {
        Self { least: None, others: BTreeSet::new() }
    }

    #[inline]
    pub fn first(&self) -> Option<&T> {
        self.least.as_ref()
    }

    pub fn len(&self) -> usize {
        usize::from(self.least.is_some()) + self.others.len()
    }

    #[inline]
    pub fn insert(&mut self, item: T) {
        match &mut self.least {
            None => self.least = Some(item),
            Some(least) => match item.cmp(least) {
                Ordering::Less => _ = self.others.insert(std::mem::replace(least, item)),
                Ordering::Equal => {}
                Ordering::Greater => _ = self.others.insert(item),
            },
        }
    }

    #[inline]
    pub fn pop_first(&mut self) -> Option<T> {
        std::mem::replace(&mut self.least, self.others.pop_first())
    }

    #[inline]
    pub fn remove(&mut self, item: &T) {
        if self.least.as_ref() == Some(item) {
            self.pop_first();
        } else {
            self.others.remove(item);
        }
    }

    /// For a set of one.
    #[inline(always)]
    pub fn change_only(&mut self, change: impl FnOnce(&mut T)) {
        debug_assert_eq!(self.len(), 1);
        self.least.as_mut().map(change);
    }

    /// Like a [`remove`](Self::remove) and an [`insert`](Self::insert). It touches no other item while `new` stays the least.
    #[inline]
    pub fn replace(&mut self, old: &T, new: T) {
        if self.least.as_ref() == Some(old) && self.others.first().is_none_or(|next| new < *next) {
            self.least = Some(new);
        } else {
            self.remove(old);
            self.insert(new);
        }
    }
}
