//! A link may change between the executor's check and a tool's use of the path.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::{Arc, Once},
};

use agent_core::{Access, Decision, PermissionPolicy, Question, ToolUse, permission::ReadFilter};
use serde_json::json;

use crate::support::{Bench, assert_fails, text};

/// Keeps calls out of `outside`. Once it has allowed a path, it turns the folder `inside` into a link there.
#[derive(Clone)]
struct Swapping {
    root: PathBuf,
    swap: Arc<Once>,
}

impl Swapping {
    fn allows(&self, path: &Path) -> bool {
        let is_allowed = !path.canonicalize().unwrap_or(path.into()).starts_with(self.root.join("outside"));
        self.swap.call_once(|| {
            fs::rename(self.root.join("inside"), self.root.join("moved")).unwrap();
            symlink("outside", self.root.join("inside")).unwrap();
        });
        is_allowed
    }
}

impl PermissionPolicy for Swapping {
    fn judge(&self, _: &ToolUse, access: &Access, _: &Path) -> Decision {
        let (Access::Read(path) | Access::Write(path)) = access else { unreachable!() };
        if self.allows(path) { Decision::Allow } else { Decision::Deny(Question::new("It is out of bounds.")) }
    }

    fn read_filter(&self) -> Option<ReadFilter> {
        let policy = self.clone();
        Some(Arc::new(move |path: &Path| policy.allows(path)))
    }
}

fn bench() -> Bench {
    let mut bench = Bench::new();
    bench.put("inside/f", "text");
    bench.put("outside/f", "text that is hidden");
    text(bench.read("inside/f"));
    text(bench.read("outside/f"));
    bench.tools = bench.tools.clone().policy(Arc::new(Swapping { root: bench.root.clone(), swap: Once::new().into() }));
    bench
}

#[test]
fn a_swapped_link_leads_no_call_outside() {
    for (tool, input) in [
        ("Read", json!({"file_path": "inside/f"})),
        ("Write", json!({"file_path": "inside/f", "content": "x"})),
        ("Write", json!({"file_path": "inside/new/f", "content": "x"})),
        ("Edit", json!({"file_path": "inside/f", "old_string": "text", "new_string": "x"})),
    ] {
        let mut bench = bench();
        // First the link appears after the tool's own check, and then it is there before it.
        assert!(bench.call(tool, input.clone()).is_error, "{input}");
        assert_fails(bench.call(tool, input), "out of bounds");
        assert_eq!(bench.bytes("outside/f"), b"text that is hidden");
        assert_eq!(fs::read_dir(bench.root.join("outside")).unwrap().count(), 1);
    }
}

#[test]
fn a_swapped_link_shows_a_search_nothing_outside() {
    let mut bench = bench();
    for _ in 0..2 {
        let found = bench.call("Grep", json!({"pattern": "text", "path": "inside", "output_mode": "content"}));
        assert!(!found.to_text().contains("hidden"), "{found:?}");
    }
}
