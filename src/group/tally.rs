//! Counts of what a group's members have in common, so that no request has to look at all of them.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashMap;

pub(super) struct Tally<T>(HashMap<T, usize>);

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Eq + Hash> Tally<T> {
    /// Returns whether it is the first of its kind.
    pub fn add(&mut self, item: T) -> bool {
        *self.0.entry(item).and_modify(|count| *count += 1).or_insert(1) == 1
    }

    /// Returns whether it was the last of its kind.
    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, item: &Q) -> bool
    where
        T: Borrow<Q>,
    {
        match self.0.get_mut(item) {
            Some(count @ 2..) => {
                *count -= 1;
                false
            }
            _ => self.0.remove(item).is_some(),
        }
    }

    pub fn count<Q: Eq + Hash + ?Sized>(&self, item: &Q) -> usize
    where
        T: Borrow<Q>,
    {
        self.0.get(item).copied().unwrap_or_default()
    }

    /// The counted item that equals this one.
    pub fn find(&self, item: &T) -> Option<&T> {
        self.0.get_key_value(item).map(|(counted, _)| counted)
    }

    pub fn kinds(&self) -> impl ExactSizeIterator<Item = &T> {
        self.0.keys()
    }
}
