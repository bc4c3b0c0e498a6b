use agent_core::{Block, Entry, History, Journal, Record, UserEntry};
use agent_session::Store;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let store = Store::flat(folder.path(), "/path/to/project".as_ref());
    let journal = store.start();
    journal.set_name("nightly").await?;
    journal.append(&[Record::now(Entry::User(UserEntry::prompt(vec![Block::text("Build it.")])))]).await?;
    drop(journal);

    let opened = store.resume(store.find("nightly").await?, History::default()).await?;
    assert_eq!(opened.records.messages()[0].text(), "Build it.");
    Ok(())
}
