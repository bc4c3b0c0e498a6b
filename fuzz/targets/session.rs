//! Any file is refused or read, and what was read can be written and read again as the same conversation.

#![no_main]

use agent_core::{History, Journal, Record};
use agent_fuzz::{block_on, scratch, write};
use agent_session::{Store, read};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    block_on(async {
        let file = write("given/00000000-0000-4000-8000-000000000000.jsonl", input);
        Store::flat(file.with_file_name(""), "/project".as_ref()).list().await.unwrap();
        let Ok(given) = read(file, None, Vec::<Record>::new()).await else { return };
        if given.records.is_empty() {
            return;
        }
        let mut history = History::default();
        given.records.iter().for_each(|record| history.apply(record));

        let store = Store::flat(scratch("copies"), "/project".as_ref());
        store.start().append(&given.records).await.unwrap();
        let file = store.newest().await.unwrap().unwrap();
        let copy = read(&file, None, History::default()).await.unwrap();
        std::fs::remove_file(file).unwrap();
        assert!(copy.damage.is_none(), "{:?}", copy.damage);
        assert_eq!(copy.records.messages(), history.messages());
    });
});
