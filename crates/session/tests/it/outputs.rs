use std::{collections::HashSet, io::ErrorKind, os::unix::fs::PermissionsExt};

use agent_core::OutputStore;
use agent_session::SavedOutputs;

use crate::sample::store;

#[tokio::test]
async fn a_temporary_folder_is_lazy_private_and_removed() {
    let parent = tempfile::tempdir().unwrap();
    let outputs = SavedOutputs::temporary(parent.path());
    assert!(!outputs.folder().exists());
    let names = ["call_1.txt", "", ".", "..", "../up", "/up", "a\0b", &"long".repeat(100)];
    for name in names {
        outputs.save(name, "x".repeat(3)).await.unwrap();
        let path = outputs.path_for(name);
        assert_eq!(path.parent(), Some(outputs.folder()));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(names.iter().map(|name| outputs.path_for(name)).collect::<HashSet<_>>().len(), names.len());
    assert_eq!(outputs.folder().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    drop(outputs);
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn the_limit_counts_what_is_on_disk_from_earlier_runs_too() {
    let folder = tempfile::tempdir().unwrap();
    let journal = store(folder.path()).start();
    let outputs = SavedOutputs::beside(&journal).with_limit(100);
    for name in ["a", "b", "c"] {
        outputs.create(name, 80).await.unwrap();
    }
    outputs.save("d", "x".repeat(60)).await.unwrap();
    drop(outputs);

    let outputs = SavedOutputs::beside(&journal).with_limit(100);
    assert_eq!(outputs.save("e", "x".repeat(60)).await.unwrap_err().kind(), ErrorKind::QuotaExceeded);
    outputs.save("e", "x".repeat(40)).await.unwrap();
    assert_eq!(std::fs::read(outputs.path_for("d")).unwrap().len(), 60);
}
