//! The versions of files that a session holds.
//!
//! Deltas link them, and each can be applied in both directions. So any one version gives all that are linked to it:
//! the base in a fresh checkout gives the work, and the work in the old checkout gives the base. Two versions are linked
//! once only, so a file that is moved, or goes back and forth, is not stored again.

use std::collections::{HashMap, VecDeque, hash_map::Entry};

use agent_core::Secrets;

use crate::{
    delta::Delta,
    version::{ObjectFormat, ObjectId},
};

/// The most that a session holds of files' contents.
pub(crate) const MAX_STORED: u64 = 128 << 20;
const MAX_CACHED: usize = 64 << 20;

#[derive(Debug)]
pub(crate) struct ContentStore {
    pub secrets: Secrets,
    /// The id of the empty content, to which new and deleted files are linked.
    pub empty: ObjectId,
    stored: u64,
    deltas: Vec<Delta>,
    /// The deltas that begin or end at each version.
    ends: HashMap<ObjectId, Vec<usize>>,
    /// A union-find forest of the linked versions: each one's parent, and each root's size.
    parents: HashMap<ObjectId, ObjectId>,
    sizes: HashMap<ObjectId, usize>,
    /// The latest versions, against which the next are compared.
    cache: HashMap<ObjectId, Vec<u8>>,
    cached: usize,
}

impl ContentStore {
    pub(crate) fn new(format: ObjectFormat, secrets: Secrets) -> Self {
        let (deltas, ends, parents, sizes, cache) = Default::default();
        Self { secrets, empty: format.id_of(b""), stored: 0, deltas, ends, parents, sizes, cache, cached: 0 }
    }

    /// How many bytes one round may add: half of what is left, so that one huge round leaves room for the rest.
    pub(crate) fn room(&self) -> u64 {
        MAX_STORED.saturating_sub(self.stored) / 2
    }

    pub(crate) fn add(&mut self, delta: Delta) {
        let mut roots = [&delta.from, &delta.to].map(|id| self.root(id).clone());
        if roots[0] == roots[1] {
            return;
        }
        roots.sort_by_key(|root| self.sizes.get(root).copied());
        let [small, large] = roots;
        *self.sizes.entry(large.clone()).or_insert(1) += self.sizes.remove(&small).unwrap_or(1);
        self.parents.insert(small, large);
        for id in [&delta.from, &delta.to] {
            self.ends.entry(id.clone()).or_default().push(self.deltas.len());
        }
        self.stored += delta.size();
        self.deltas.push(delta);
    }

    fn root<'a>(&'a self, id: &'a ObjectId) -> &'a ObjectId {
        std::iter::successors(Some(id), |id| self.parents.get(id)).last().unwrap_or(id)
    }

    pub(crate) fn are_linked(&self, one: &ObjectId, other: &ObjectId) -> bool {
        self.root(one) == self.root(other)
    }

    pub(crate) fn is_cached(&self, id: &ObjectId) -> bool {
        *id == self.empty || self.cache.contains_key(id)
    }

    pub(crate) fn remember(&mut self, id: ObjectId, content: Vec<u8>) {
        self.forget(&id);
        if self.cached + content.len() <= MAX_CACHED {
            self.cached += content.len();
            self.cache.insert(id, content);
        }
    }

    pub(crate) fn forget(&mut self, id: &ObjectId) {
        self.cached -= self.cache.remove(id).map_or(0, |content| content.len());
    }

    /// A version's content, rebuilt from the nearest version that is cached or that `fallback` returns.
    pub(crate) fn get(&self, wanted: &ObjectId, fallback: impl Fn(&ObjectId) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
        // For each version that was reached, the delta that leads back towards the wanted one.
        let mut way_back = HashMap::from([(wanted, None::<&Delta>)]);
        let mut queue = VecDeque::from([wanted]);
        while let Some(id) = queue.pop_front() {
            let found = if *id == self.empty { Some(Vec::new()) } else { self.cache.get(id).cloned() };
            if let Some(mut content) = found.or_else(|| fallback(id)) {
                let mut at = id;
                while let Some(delta) = way_back[at] {
                    content = delta.apply(at, &content, &self.secrets)?;
                    at = other_end(delta, at);
                }
                return (id == wanted || wanted.names(&content)).then_some(content);
            }
            for delta in self.ends.get(id).into_iter().flatten().map(|index| &self.deltas[*index]) {
                if let Entry::Vacant(slot) = way_back.entry(other_end(delta, id)) {
                    queue.push_back(slot.key());
                    slot.insert(Some(delta));
                }
            }
        }
        None
    }
}

fn other_end<'a>(delta: &'a Delta, id: &ObjectId) -> &'a ObjectId {
    if *id == delta.from { &delta.to } else { &delta.from }
}
