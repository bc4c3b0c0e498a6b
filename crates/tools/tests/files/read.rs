use std::{
    os::unix::{fs::symlink, net::UnixListener},
    process::Command,
};

use agent_core::Secrets;
use serde_json::json;

use crate::support::{Bench, Saved, assert_fails, text};

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let mut bench = Bench::new();
    for saved in Saved::UNICODE {
        for content in ["é 😀\n\n\tend\n", "é 😀\r\n\r\n\tend\r\n", "é 😀\r\n\n\tend"] {
            bench.put("f", saved.bytes(content));
            assert_eq!(text(bench.read("f")), "1\té 😀\n2\t\n3\t\tend", "{saved:?} {content:?}");
        }
        bench.put("f", saved.bytes(""));
        assert_eq!(text(bench.read("f")), "[The file is empty.]", "{saved:?}");
    }
    bench.put("f", Saved::Latin1.bytes("café\n"));
    assert_eq!(text(bench.read("f")), "1\tcaf\u{fffd}");
}

#[test]
fn following_the_notes_gives_every_line_once() {
    // Limited by lines, by bytes, and too large to be held whole.
    for (count, width) in [(4_500, 1), (700, 400), (1_800, 4_900)] {
        let mut bench = Bench::new();
        let line = "x".repeat(width);
        bench.put("f", format!("{line}\n").repeat(count));
        let mut next = 1;
        while next <= count {
            let page = text(bench.call("Read", json!({"file_path": "f", "offset": next})));
            assert!(page.len() <= 100_000);
            for shown in page.lines().filter(|shown| !shown.starts_with('[')) {
                assert!(shown == format!("{next}\t{line}"));
                next += 1;
            }
            assert_eq!(page.ends_with(&format!("offset={next}.]")), next <= count);
            // Each page of a large file costs a pass over all before it.
            next += if width > 1_000 && next == 41 { 1_720 } else { 0 };
        }
    }
}

#[test]
fn offset_and_limit_pick_lines() {
    let mut bench = Bench::having_read("a\nb\nc\n");
    let page = bench.call("Read", json!({"file_path": "f", "offset": 2, "limit": 1}));
    assert_eq!(text(page), "2\tb\n[Lines 2-2 of 3. Go on with offset=3.]");
    assert_fails(bench.call("Read", json!({"file_path": "f", "offset": 4})), "it has 3 lines");
    assert_fails(bench.call("Read", json!({"file_path": "f", "offset": u64::MAX})), "it has 3 lines");
    assert_fails(bench.call("Read", json!({"file_path": "f", "limit": 0})), "at least 1");
    assert_fails(bench.call("Read", json!({"file_path": "f", "offset": -1})), "Invalid argument `offset`");
}

#[test]
fn an_endless_line_is_cut_between_characters() {
    let mut bench = Bench::new();
    bench.put("f", "€".repeat(100_000) + "\nnext\n");
    let page = text(bench.read("f"));
    assert!(page.len() <= 6_000 && !page.contains('\u{fffd}'));
    assert!(page.contains("€…[cut]\n2\tnext\n[Line 1 is too long"), "{page}");
    let page = text(bench.call("Read", json!({"file_path": "f", "allow_large": true})));
    assert!((240_000..=250_000).contains(&page.len()) && page.contains("Line 1 is too long"));
}

#[test]
fn what_is_not_a_regular_file_is_refused_by_every_tool() {
    let mut bench = Bench::new();
    bench.put("folder/a", "");
    assert!(Command::new("mkfifo").arg(bench.root.join("pipe")).status().unwrap().success());
    let _socket = UnixListener::bind(bench.root.join("socket")).unwrap();
    symlink("pipe", bench.root.join("link")).unwrap();
    symlink("circle", bench.root.join("circle")).unwrap();
    for (path, cause) in [("pipe", "named pipe"), ("link", "named pipe"), ("socket", "a socket"), ("circle", "links")] {
        assert_fails(bench.read(path), cause);
        assert_fails(bench.write(path, "x"), cause);
        assert_fails(bench.call("Grep", json!({"pattern": "x", "path": path})), cause);
    }
    assert_fails(bench.read("/dev/null"), "a device");
    assert_fails(bench.read("folder"), "is a folder");
    assert_fails(bench.read("/"), "is a folder");
    assert_fails(bench.write("folder", "x"), "is a folder");
    assert!(text(bench.call("Grep", json!({"pattern": "x"}))).starts_with("No matches found"));
}

#[test]
fn bad_paths_and_binary_files_name_the_cause() {
    let mut bench = Bench::new();
    bench.put("binary", b"\x7fELF\0\0");
    for (path, cause) in [("binary", "binary file"), ("none", "does not exist"), ("", "empty"), ("~/a", "not expanded")]
    {
        assert_fails(bench.read(path), cause);
    }
    assert_fails(bench.read("a\0b"), "Cannot read");
}

#[test]
fn a_secret_is_masked_across_lines_and_its_mask_is_never_written() {
    let mut bench = Bench::new();
    let secret = "first-half-of-it\nsecond-half-of-it";
    let secrets = Secrets::new([("KEY".to_owned(), secret.to_owned())]);
    let mask = secrets.mask(secret).into_owned();
    bench.secrets = secrets;
    bench.put("f", format!("key={secret}\n"));
    assert_eq!(text(bench.read("f")), format!("1\tkey={mask}"));
    assert_fails(bench.write("f", &format!("name={mask}\n")), "stands for a secret");
    assert!(!bench.edit("key=", "name=").details.to_string().contains("half-of-it"));
    assert_eq!(bench.bytes("f"), format!("name={secret}\n").as_bytes());
}
