//! Snapshots as a library. What a patch holds, and what a resume does, is tested through the binary.

use std::{fs, path::Path, process::Command};

use agent_patch::{Error, Snapshots};
use agent_process::Launcher;

fn launcher() -> Launcher {
    Launcher::new(std::env::vars_os().filter(|(name, _)| name == "PATH"))
}

fn sh(folder: &Path, script: &str) {
    let mut command = Command::new("sh");
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH"));
    assert!(command.args(["-ec", script]).current_dir(folder).status().unwrap().success(), "{script}");
}

#[tokio::test]
async fn a_patch_leads_from_any_snapshot_to_any_other() {
    let scratch = tempfile::tempdir().unwrap();
    let [tree, private, patch] =
        ["tree", "private", "patch"].map(|name| scratch.path().canonicalize().unwrap().join(name));
    sh(scratch.path(), "mkdir tree; cd tree; git init -q; seq 9 > a; seq 5 > b; git add a");
    let snapshots = Snapshots::open(&tree, &private, &[], launcher()).await.unwrap();
    let mut ids = Vec::new();
    for (number, step) in ["true", "echo 10 >> a; mv b c", "rm a; ln -s c b; printf '\\0' >> c"].iter().enumerate() {
        sh(&tree, &format!("{step}; cp -R . ../copy-{number}"));
        ids.push(snapshots.take().await.unwrap());
    }
    assert_eq!(snapshots.take().await.unwrap(), ids[2]);
    assert_eq!(snapshots.files(&ids[0], &ids[1]).await.unwrap(), ["a", "b", "c"].map(|name| tree.join(name)));
    assert!(snapshots.text(&ids[0], &ids[1], 1000).await.unwrap().contains("rename to c"));

    for (from, to) in [(0, 1), (0, 2), (1, 2), (2, 0), (2, 1), (1, 0)] {
        snapshots.write_patch(&ids[from], &ids[to], &patch).await.unwrap();
        let apply =
            format!("cp -R copy-{from} try; (cd try; git apply ../patch); diff -r -x .git try copy-{to}; rm -rf try");
        sh(scratch.path(), &apply);
    }
    assert!(matches!(snapshots.files(&ids[0], "other").await, Err(Error::UnknownSnapshot(_))));
    assert_eq!(fs::read_dir(private).unwrap().count(), 0);
}
