use std::{
    fs::File,
    path::Path,
    time::{Duration, SystemTime},
};

use agent_core::{Entry, Journal, Money, Record, UserEntry};
use agent_session::{Error, Fork, Start, Store, project_key, read};

use crate::sample::*;

fn project(folder: &Path, root: &str) -> Store {
    Store::projects(folder, Path::new(root))
}

fn filler() -> Record {
    Record::now(Entry::User(UserEntry::note("x".repeat(300_000))))
}

#[test]
fn a_project_key_is_the_one_that_the_sdks_compute() {
    assert_eq!(project_key(Path::new("/home/a b/cafe\u{301}_1")), "-home-a-b-caf--1");
    let long = format!("/{}", "a".repeat(250));
    assert_eq!(project_key(Path::new(&long)), format!("-{}-feo44x", "a".repeat(199)));
}

#[tokio::test]
async fn a_file_is_made_on_the_first_append_and_has_one_writer() {
    let folder = tempfile::tempdir().unwrap();
    let store = project(folder.path(), "/one");
    let (journal, rival) = (store.create(id(1)).await.unwrap(), store.create(id(1)).await.unwrap());
    journal.set_name("n").await.unwrap();
    journal.sync().await.unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    journal.append(&[prompt("Hi.")]).await.unwrap();
    let path = journal.path().unwrap();
    assert_eq!(path, folder.path().join(format!("-one/{}.jsonl", id(1))));
    assert!(matches!(store.resume(&path, Vec::new()).await, Err(Error::Locked(_))));
    assert!(rival.append(&[prompt("Me too.")]).await.is_err());
    drop(journal);
    assert!(rival.append(&[prompt("Me too.")]).await.is_err());
    assert_eq!(store.resume(&path, Vec::new()).await.unwrap().records.len(), 1);
    assert!(matches!(project(folder.path(), "/two").create(id(1)).await, Err(Error::IdInUse(_))));
}

#[tokio::test]
async fn sessions_are_found_by_age_id_name_and_path() {
    let folder = tempfile::tempdir().unwrap();
    let (one, two) = (project(folder.path(), "/one"), project(folder.path(), "/two"));
    assert_eq!(one.newest().await.unwrap(), None);
    let (newer, older) = (stored(&one, &[prompt("A.")]).await, stored(&one, &[filler()]).await);

    let journal = one.resume(&older, Vec::new()).await.unwrap().journal;
    journal.set_name("fix/login").await.unwrap();
    journal.append(&[filler()]).await.unwrap();
    journal.sync().await.unwrap();
    File::open(&older).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3_600)).unwrap();

    assert_eq!(one.newest().await.unwrap(), Some(newer.clone()));
    assert_eq!(one.find("fix/login").await.unwrap(), older);
    assert_eq!(two.find(&journal.id().to_string()).await.unwrap(), older);
    assert_eq!(two.find(newer.to_str().unwrap()).await.unwrap(), newer);
    assert!(matches!(two.find("fix/login").await, Err(Error::NotFound { .. })));
    assert_eq!((two.list().await.unwrap().len(), two.list_all().await.unwrap().len()), (0, 2));
}

#[tokio::test]
async fn of_runs_that_race_for_a_name_one_wins_and_a_retry_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let store = store(folder.path());
    let mut runs = tokio::task::JoinSet::new();
    for store in vec![store.clone(); 8] {
        runs.spawn(async move { store.open_named("job ../7", Vec::new()).await });
    }
    let (mut winners, losers): (Vec<_>, Vec<_>) = runs.join_all().await.into_iter().partition(Result::is_ok);
    assert!(losers.len() == 7 && losers.iter().all(|lost| matches!(lost, Err(Error::Locked(_)))));
    let first = winners.remove(0).unwrap();
    assert_eq!(first.start, Start::New);
    first.journal.append(&conversation()).await.unwrap();
    let id = first.journal.id();
    drop(first);

    let elsewhere = Store::flat(folder.path(), Path::new("/another/checkout"));
    let second = elsewhere.open_named("job ../7", Vec::new()).await.unwrap();
    assert_eq!((second.start, second.journal.id(), second.records), (Start::Resumed, id, conversation()));
    assert!(matches!(store.open_named(" ", Vec::new()).await, Err(Error::BadName)));
}

#[tokio::test]
async fn a_fork_copies_a_session_in_use_up_to_a_message() {
    let folder = tempfile::tempdir().unwrap();
    let store = store(folder.path());
    let original = store.start();
    let records: Vec<_> = conversation().into_iter().chain((0..100).map(|_| prompt("More."))).collect();
    original.append(&records).await.unwrap();
    let path = original.path().unwrap();
    assert_eq!(store.fork(&path, Fork::default(), Vec::new()).await.unwrap().records.len(), records.len());

    let mut fork = Fork::default();
    (fork.id, fork.up_to) = (Some(id(200)), Some(id(4).of_block(1)));
    let opened = store.fork(&path, fork, Vec::new()).await.unwrap();
    assert_eq!((opened.start, &opened.records[..]), (Start::Forked, &records[..5]));
    let copy = read(opened.journal.path().unwrap(), None, Vec::new()).await.unwrap();
    assert_eq!((copy.id, &copy.records[..]), (id(200), &records[..5]));
    assert!(matches!(store.fork(&path, fork, Vec::new()).await, Err(Error::IdInUse(_))));

    (fork.id, fork.up_to) = (None, Some(id(999)));
    assert!(matches!(store.fork(&path, fork, Vec::new()).await, Err(Error::NoSuchMessage { .. })));
    assert_eq!(store.list().await.unwrap().len(), 3);
}

#[tokio::test]
async fn starting_over_frees_the_old_session() {
    let folder = tempfile::tempdir().unwrap();
    let store = store(folder.path());
    let journal = store.start();
    journal.append(&conversation()).await.unwrap();
    let old = journal.path().unwrap();
    journal.start_over(id(7)).await.unwrap();
    journal.append(&[prompt("Anew.")]).await.unwrap();
    assert_eq!(store.resume(old, Vec::new()).await.unwrap().records, conversation());
    let lines = lines(&store.find(&id(7).to_string()).await.unwrap());
    assert!(lines.len() == 1 && lines[0]["parentUuid"].is_null() && journal.id() == id(7));
}

#[tokio::test]
async fn a_listing_has_the_first_prompt_and_the_last_cost() {
    let folder = tempfile::tempdir().unwrap();
    let store = store(folder.path());
    store.check_writable().await.unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    let mut records = conversation();
    records.insert(0, filler());
    records.insert(8, filler());
    stored(&store, &records).await;
    let listed = store.list().await.unwrap().remove(0);
    assert_eq!((listed.first_prompt.as_deref(), listed.cost), (Some("Fix the build."), Money::from_dollars(0.5)));
    assert_eq!(listed.cwd.as_deref(), Some(Path::new("/repo")));
}

#[tokio::test]
async fn a_file_that_is_removed_or_replaced_is_written_again() {
    let folder = tempfile::tempdir().unwrap();
    let journal = project(folder.path(), "/one").start();
    let (path, records) = (journal.path().unwrap(), ["One.", "Two.", "Three."].map(prompt));
    journal.append(&records[..1]).await.unwrap();
    let early = std::fs::read(&path).unwrap();
    std::fs::remove_dir_all(path.parent().unwrap()).unwrap();
    journal.append(&records[1..2]).await.unwrap();
    std::fs::remove_file(&path).unwrap();
    std::fs::write(&path, early).unwrap();
    journal.append(&records[2..]).await.unwrap();
    let stored = read(&path, None, Vec::new()).await.unwrap().records;
    assert!(stored.iter().map(|record| &record.entry).eq(records.iter().map(|record| &record.entry)));
    assert!(matches!(project(folder.path(), "/one").resume(&path, Vec::new()).await, Err(Error::Locked(_))));
}

#[tokio::test]
async fn git_ignores_a_folder_of_sessions_but_not_one_that_holds_work() {
    let top = tempfile::tempdir().unwrap();
    let git = |arguments: &[&str]| {
        let output = std::process::Command::new("git").args(arguments).current_dir(&top).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    git(&["init"]);
    Store::flat(top.path().join("sessions"), top.path()).start().append(&[prompt("Hi.")]).await.unwrap();
    assert_eq!(git(&["status", "--porcelain"]), "");
    Store::flat(top.path(), top.path()).start().append(&[prompt("Hi.")]).await.unwrap();
    assert!(!top.path().join(".gitignore").exists());
}

#[tokio::test]
async fn a_name_that_is_given_after_the_names_were_cached_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let store = project(folder.path(), "/one");
    let journals: Vec<_> = (0..60).map(|_| store.start()).collect();
    for journal in &journals {
        journal.append(&[prompt("Hi.")]).await.unwrap();
    }
    journals[3].set_name("early").await.unwrap();
    assert!(store.find("late").await.is_err() && store.project_folder().join(".names.json").exists());
    journals[7].set_name("late").await.unwrap();
    assert_eq!(store.find("late").await.ok(), journals[7].path());
    assert_eq!(store.find("early").await.ok(), journals[3].path());
}
