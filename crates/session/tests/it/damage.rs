use std::{collections::BTreeSet, path::Path};

use agent_core::{History, Journal, Record, Role};
use agent_session::{Error, read};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::sample::*;

/// The rules on order and pairing by which the API rejects a request.
fn assert_valid(history: &History) {
    assert_eq!(history.messages()[0].role(), Role::User);
    let mut open = BTreeSet::new();
    for message in history.messages() {
        assert!(!message.content().is_empty());
        for result in message.tool_results() {
            assert!(open.remove(&result.tool_use_id), "a result answers no call");
        }
        assert!(open.is_empty() || message.tool_results().count() == message.content().len(), "a call has no result");
        open.extend(message.tool_uses().map(|call| call.id.clone()));
    }
    assert!(open.is_empty());
}

/// The sample's file, and the offset of the line break that ends each record's own lines.
async fn sample_file(folder: &Path) -> (Vec<u8>, Vec<usize>) {
    let journal = store(folder).start();
    let (mut text, mut ends) = (String::new(), Vec::new());
    for record in conversation() {
        journal.append(&[record]).await.unwrap();
        text = std::fs::read_to_string(journal.path().unwrap()).unwrap();
        let (before, last) = text.trim_end().rsplit_once('\n').unwrap_or_default();
        ends.push(if last.contains("isCompactSummary") { before.len() } else { text.len() - 1 });
    }
    (text.into_bytes(), ends)
}

/// Resumes these bytes, adds a prompt, and checks that a second resume has it after the same records.
async fn go_on(folder: &Path, bytes: &[u8]) -> (Vec<Record>, bool) {
    let path = folder.join(format!("{}.jsonl", id(100)));
    std::fs::write(&path, bytes).unwrap();
    let opened = store(folder).resume(&path, Vec::new()).await.unwrap();
    let next = prompt("Go on.");
    opened.journal.append(std::slice::from_ref(&next)).await.unwrap();
    let mut again = read(&path, None, Vec::new()).await.unwrap().records;
    assert_valid(&again.iter().collect());
    assert_eq!(again.pop().unwrap().entry, next.entry);
    // A repair is made now, and its time is stored to the millisecond.
    let without_times = |records: &[Record]| records.iter().map(|it| (it.id, it.entry.clone())).collect::<Vec<_>>();
    assert_eq!(without_times(&again), without_times(&opened.records));
    (opened.records, opened.damage.is_some())
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_journal_cut_at_any_byte_opens_with_all_its_whole_records(cut in prop_oneof![0..60_usize, 0..100_000_usize]) {
        block_on(async {
            let folder = tempfile::tempdir().unwrap();
            let (bytes, ends) = sample_file(folder.path()).await;
            let cut = cut % (bytes.len() + 1);
            let (records, is_damaged) = go_on(folder.path(), &bytes[..cut]).await;
            assert_eq!(records, conversation()[..ends.iter().filter(|end| **end <= cut).count()]);
            let is_inside_a_line = cut > 0 && cut < bytes.len() && !bytes[cut - 1..=cut].contains(&b'\n');
            assert!(is_damaged || !is_inside_a_line);
        });
    }

    #[test]
    fn a_bad_byte_costs_at_most_one_record(at: prop::sample::Index, byte in prop::sample::select(b"\0\n\xff".to_vec())) {
        block_on(async {
            let folder = tempfile::tempdir().unwrap();
            let (mut bytes, _) = sample_file(folder.path()).await;
            let at = at.index(bytes.len());
            if bytes[at] != b'\n' {
                bytes[at] = byte;
            }
            let (records, is_damaged) = go_on(folder.path(), &bytes).await;
            let lost = conversation().iter().filter(|record| !records.contains(record)).count();
            assert!(lost == 0 || (lost == 1 && is_damaged));
        });
    }
}

#[tokio::test]
async fn a_reply_counts_only_when_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = stored(&store(folder.path()), &conversation()[3..5]).await;
    let mut lines: Vec<_> = lines(&path).iter().map(|line| line.to_string()).collect();
    lines.remove(2);
    std::fs::write(&path, lines.join("\n")).unwrap();
    let transcript = read(&path, None, Vec::new()).await.unwrap();
    assert_eq!(transcript.records, conversation()[3..4]);
    let damage = transcript.damage.unwrap();
    assert_eq!((damage.first_line, damage.lines), (2, 3));
}

#[tokio::test]
async fn what_is_no_session_is_refused_and_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let (store, path) = (store(folder.path()), folder.path().join("notes.jsonl"));
    for text in ["Dear diary", r#"{"name":"package"}"#, "[]"] {
        std::fs::write(&path, text).unwrap();
        assert!(matches!(store.resume(&path, Vec::new()).await, Err(Error::NotASession(_))), "{text}");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
    }
    assert!(matches!(store.resume(folder.path(), Vec::new()).await, Err(Error::NotASession(_))));
}

#[tokio::test]
async fn an_append_works_after_one_that_failed() {
    let folder = tempfile::tempdir().unwrap();
    let in_the_way = folder.path().join("sessions");
    std::fs::write(&in_the_way, "").unwrap();
    let store = store(&in_the_way);
    assert!(store.check_writable().await.unwrap_err().to_string().contains("sessions"));
    let journal = store.start();
    journal.append(&[prompt("Lost.")]).await.unwrap_err();

    std::fs::remove_file(&in_the_way).unwrap();
    journal.append(&conversation()).await.unwrap();
    assert_eq!(read(journal.path().unwrap(), None, Vec::new()).await.unwrap().records, conversation());
}
