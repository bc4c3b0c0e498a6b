use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use url::Url;

use super::Page;

const LIFETIME: Duration = Duration::from_secs(15 * 60);
const MAX_PAGES: usize = 100;
const MAX_BYTES: usize = 16 << 20;

/// The pages fetched last, oldest first.
#[derive(Default)]
pub(super) struct Cache(Mutex<VecDeque<CachedPage>>);

struct CachedPage {
    url: Url,
    /// Whether a private address was allowed, which a rule may grant for one turn only.
    allows_private: bool,
    fetched: Instant,
    page: Arc<Page>,
}

impl Cache {
    pub(super) fn get(&self, url: &Url, allows_private: bool) -> Option<Arc<Page>> {
        let mut entries = self.0.lock();
        entries.retain(|entry| entry.fetched.elapsed() < LIFETIME);
        entries
            .iter()
            .find(|entry| entry.url == *url && entry.allows_private == allows_private)
            .map(|entry| entry.page.clone())
    }

    pub(super) fn put(&self, url: Url, allows_private: bool, page: Arc<Page>) {
        let mut entries = self.0.lock();
        entries.push_back(CachedPage { url, allows_private, fetched: Instant::now(), page });
        while entries.len() > MAX_PAGES || entries.iter().map(|entry| entry.page.size()).sum::<usize>() > MAX_BYTES {
            entries.pop_front();
        }
    }
}
