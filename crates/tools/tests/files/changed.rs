use std::{
    fs::{self, File},
    sync::Arc,
    time::SystemTime,
};

use agent_core::{AttachmentSource, RoundContext, Scope};
use agent_tools::ChangedFiles;

use crate::support::{Bench, text};

fn news(bench: &mut Bench, source: &ChangedFiles) -> String {
    let round = RoundContext::new(Scope::new(&bench.root), Arc::new(bench.state.clone()), Vec::new());
    let notes = bench.runtime.block_on(source.collect(&round));
    notes.iter().flat_map(|note| &note.changes).for_each(|change| bench.state.apply(change));
    notes.into_iter().map(|note| note.text).collect()
}

#[test]
fn others_changes_are_told_once_and_touches_and_own_edits_never() {
    let (mut bench, source) = (Bench::having_read("one"), ChangedFiles::new());
    let [edited, deleted, touched] = ["edited", "deleted", "touched"].map(|name| {
        let path = bench.put(name, "text");
        text(bench.read(name));
        path
    });
    text(bench.edit("one", "three"));
    File::open(touched).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(news(&mut bench, &source), "");

    fs::write(&edited, "other text").unwrap();
    fs::remove_file(&deleted).unwrap();
    let told = news(&mut bench, &source);
    let expected = [format!("{} (deleted)", deleted.display()), format!("{} (modified)", edited.display())];
    assert_eq!(told.lines().skip(1).collect::<Vec<_>>(), expected);
    assert_eq!(news(&mut bench, &source), "");
}
