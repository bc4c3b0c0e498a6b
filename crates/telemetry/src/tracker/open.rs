use std::{borrow::Borrow, collections::VecDeque};

/// Far more than ever run at once.
const MOST_OPEN: usize = 256;

/// Work that waits for its end. That may never be reported, so the oldest makes room for the newest.
pub(super) struct Open<K, V>(VecDeque<(K, V)>);

impl<K, V> Default for Open<K, V> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K: PartialEq, V> Open<K, V> {
    /// Gives what had to make room.
    #[must_use]
    pub(super) fn insert(&mut self, key: K, value: V) -> Option<V> {
        let displaced = self.place(&key).or((self.0.len() >= MOST_OPEN).then_some(0));
        let displaced = displaced.and_then(|place| self.0.remove(place));
        self.0.push_back((key, value));
        displaced.map(|(_, value)| value)
    }

    pub(super) fn get<Q: PartialEq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.place(key).map(|place| &self.0[place].1)
    }

    pub(super) fn get_mut<Q: PartialEq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.place(key).map(|place| &mut self.0[place].1)
    }

    pub(super) fn remove<Q: PartialEq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.0.remove(self.place(key)?).map(|(_, value)| value)
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = V> {
        self.0.drain(..).map(|(_, value)| value)
    }

    fn place<Q: PartialEq + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        self.0.iter().position(|(other, _)| other.borrow() == key)
    }
}
