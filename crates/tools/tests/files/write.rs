use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use crate::support::{Bench, Saved, assert_fails, text};

#[test]
fn a_new_file_gets_its_folders_and_exactly_the_content() {
    let mut bench = Bench::new();
    assert_eq!(text(bench.write("a/b c/é.txt", "x\r\ny")), "Created a/b c/é.txt (2 lines).");
    assert_eq!(bench.bytes("a/b c/é.txt"), b"x\r\ny");
    assert_eq!(fs::read_dir(bench.root.join("a/b c")).unwrap().count(), 1);
    assert_fails(bench.write("a/b c/é.txt/below", "x"), "Not a directory");
    assert_fails(bench.write("new/", "x"), "names a folder");
}

#[test]
fn an_unread_file_is_not_replaced() {
    let mut bench = Bench::new();
    bench.put("f", "mine");
    assert_fails(bench.write("f", "x"), "have not read it");
    assert_eq!(bench.bytes("f"), b"mine");
}

#[test]
fn a_replaced_file_keeps_its_encoding_line_ends_and_mode() {
    for saved in Saved::UNICODE {
        let mut bench = Bench::having_read(saved.bytes("old\r\n"));
        let path = bench.root.join("f");
        fs::set_permissions(&path, Permissions::from_mode(0o750)).unwrap();
        text(bench.write("f", "é\nnew\n"));
        assert_eq!(bench.bytes("f"), saved.bytes("é\r\nnew\r\n"));
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o750);
        assert_eq!(fs::read_dir(&bench.root).unwrap().count(), 1);
    }
}

#[test]
fn links_stay_links() {
    let mut bench = Bench::having_read("a long old text");
    let path = |name: &str| bench.root.join(name);
    let (soft, dangling) = (path("soft"), path("dangling"));
    fs::hard_link(path("f"), path("hard")).unwrap();
    symlink("f", &soft).unwrap();
    symlink("made/later", &dangling).unwrap();
    text(bench.write("soft", "short"));
    text(bench.write("dangling", "there"));
    assert_eq!([bench.bytes("f"), bench.bytes("hard"), bench.bytes("made/later")], [b"short", b"short", b"there"]);
    assert!(soft.is_symlink() && dangling.is_symlink());
}
