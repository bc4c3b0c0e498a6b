//! The configuration reader against git's own.

use std::{io::Write, path::Path, process::Command};

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::{config::parse, settings::undo_changes};

const PIECES: [&str; 27] = [
    "[core]",
    "[user]",
    "[CORE] ",
    "[branch \"a\\\"]\"]",
    "[branch.B]",
    "[",
    "]",
    "\n",
    "\n",
    "\n",
    "\r\n",
    "\r",
    "\\",
    "\\\n",
    "\"",
    "#",
    ";",
    " ",
    "\t",
    "=",
    "\\n",
    "x",
    "\nname = x",
    "\nname = x",
    "\nPager = x",
    "pager=x",
    "\nmerge",
];

/// What `git config --list -z` prints, if git can read the text.
fn listed_by_git(text: &[u8]) -> Option<String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text).unwrap();
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir("/");
    let output = git.args(["config", "--list", "-z", "--file"]).arg(file.path()).output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn git_finds_the_same_settings_and_no_new_program(pieces in vec(select(&PIECES[..]), 0..9)) {
        let before = b"[core]\npager = \"less \\\"a\\\"\"\n";
        let text = [b"[core]\n", pieces.concat().as_bytes()].concat();
        let Some(settings) = parse(&text) else { return Ok(()) };
        let listing = listed_by_git(&text).expect("git reads what we read");
        let names = listing.split_terminator('\0').map(|setting| setting.split('\n').next().unwrap().rsplit('.').next());
        prop_assert!(names.eq(settings.iter().map(|setting| Some(&*setting.key.name))), "{listing:?}");

        let (cleaned, _) = undo_changes(Path::new("/config"), before, &text).unwrap();
        let listing = listed_by_git(&cleaned).expect("git reads what we write");
        let pagers: Vec<_> = listing.split('\0').filter(|setting| setting.contains(".pager\n")).collect();
        prop_assert_eq!(pagers, ["core.pager\nless \"a\""]);
    }
}
