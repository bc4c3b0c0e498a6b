use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use serde_json::json;

use crate::support::{Bench, Saved, assert_fails, text};

fn repository() -> Bench {
    let bench = Bench::new();
    let files = [
        (".git/config", "needle"),
        (".gitignore", "target/\n"),
        ("target/built.rs", "needle"),
        ("binary.bin", "\0needle"),
        (".hidden.md", "Needle\n"),
        ("src/deep/b.py", "needle\n"),
        ("src/a.rs", "one\nneedle 1\nthree\nneedle 2\n"),
    ];
    for (age, (path, content)) in (0..).zip(files) {
        let file = File::open(bench.put(path, content)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age)).unwrap();
    }
    bench
}

#[test]
fn glob_lists_newest_first_with_ignored_files() {
    let mut bench = repository();
    for (input, expected) in [
        (json!({"pattern": "*.rs"}), "src/a.rs\ntarget/built.rs"),
        (json!({"pattern": "src/*"}), "src/a.rs"),
        (json!({"pattern": "src/**/*.{rs,py}"}), "src/a.rs\nsrc/deep/b.py"),
        (json!({"pattern": bench.root.join("*.md")}), ".hidden.md"),
        (json!({"pattern": "*", "path": "src/deep"}), "src/deep/b.py"),
        (json!({"pattern": "*/b.py", "path": "src/"}), "src/deep/b.py"),
        (json!({"pattern": "*/b.py", "path": "src/deep/.."}), "src/deep/../deep/b.py"),
        (json!({"pattern": "config"}), &format!("No files found in {}.", bench.root.display())),
    ] {
        assert_eq!(text(bench.call("Glob", input.clone())), expected, "{input}");
    }
    assert_fails(bench.call("Glob", json!({"pattern": "[a"})), "Invalid pattern");
    assert_fails(bench.call("Glob", json!({"pattern": "*", "path": "none"})), "does not exist");
}

#[test]
fn grep_follows_its_options() {
    let mut bench = repository();
    for (mut input, expected) in [
        (json!({}), "src/a.rs\nsrc/deep/b.py"),
        (json!({"-i": true, "glob": "!*.py"}), ".hidden.md\nsrc/a.rs"),
        (json!({"type": "py"}), "src/deep/b.py"),
        (json!({"glob": "*.rs"}), "src/a.rs"),
        (json!({"path": "target"}), "target/built.rs"),
        (json!({"output_mode": "count"}), "src/a.rs:2\nsrc/deep/b.py:1\n[3 matching lines in 2 files.]"),
        (json!({"output_mode": "content", "offset": 1}), "src/a.rs:4:needle 2\nsrc/deep/b.py:1:needle"),
        (json!({"output_mode": "content", "path": "src/a.rs", "-B": 1}), "1-one\n2:needle 1\n3-three\n4:needle 2"),
        (json!({"output_mode": "content", "path": "src/a.rs", "-o": true, "-n": false}), "needle\nneedle"),
        (json!({"pattern": "1.three", "multiline": true}), "src/a.rs"),
        (
            json!({"head_limit": 1}),
            "src/a.rs\n[There is more, from 2 files in all. Go on with offset=1, or narrow the search.]",
        ),
    ] {
        input.as_object_mut().unwrap().entry("pattern").or_insert("needle".into());
        assert_eq!(text(bench.call("Grep", input.clone())), expected, "{input}");
    }
    assert_fails(bench.call("Grep", json!({"pattern": "a("})), "Invalid pattern");
    assert_fails(bench.call("Grep", json!({"pattern": "a\\nb"})), "Set multiline");
    assert_fails(bench.call("Grep", json!({"pattern": "a", "type": "none"})), "no file type");
}

#[test]
fn grep_finds_the_same_however_a_file_was_saved() {
    let mut bench = Bench::new();
    for saved in Saved::UNICODE {
        bench.put("f", saved.bytes("café\r\nnext\r\n"));
        let found = bench.call("Grep", json!({"pattern": "^café$", "output_mode": "content"}));
        assert_eq!(text(found), "f:1:café", "{saved:?}");
    }
}

#[test]
fn large_results_are_bounded_and_say_so() {
    let mut bench = Bench::new();
    (0..501).for_each(|number| drop(bench.put(format!("{number}.txt"), format!("{0}needle{0}", " x".repeat(999)))));
    assert!(text(bench.call("Glob", json!({"pattern": "*"}))).contains("The newest 100 of 501 files"));
    let lines = text(bench.call("Grep", json!({"pattern": "needle", "output_mode": "content"})));
    assert!(lines.len() < 30_000 && lines.contains("needle") && lines.contains("There is more"));
}

#[test]
fn glob_shows_only_a_few_ignored_files_after_the_others() {
    let mut bench = Bench::new();
    bench.put("own.js", "");
    (0..30).for_each(|number| drop(bench.put(format!("node_modules/{number}.js"), "")));
    let found = text(bench.call("Glob", json!({"pattern": "*.js"})));
    assert!(found.starts_with("own.js\nnode_modules/") && found.contains("10 of 30 ignored files"), "{found}");
    assert_eq!(text(bench.call("Glob", json!({"pattern": "node_modules/*.js"}))).lines().count(), 30);
}

#[test]
fn a_search_that_finds_nothing_says_what_it_skipped() {
    let mut bench = Bench::new();
    bench.put("shared/guide.md", "needle");
    bench.put("pkg/[id]/page.tsx", "");
    std::os::unix::fs::symlink("../shared", bench.root.join("pkg/docs")).unwrap();
    for (tool, input, said) in [
        ("Glob", json!({"pattern": "*.md", "path": "pkg"}), "These were met: pkg/docs]"),
        ("Grep", json!({"pattern": "needle", "path": "pkg", "glob": "*.md"}), "These were met: pkg/docs]"),
        ("Grep", json!({"pattern": "needle", "path": "pkg", "glob": "*.md"}), "/pkg, among *.md files. Git-ignored"),
        ("Glob", json!({"pattern": "pkg/[id]/*"}), r"write `\[id\]`"),
        ("Glob", json!({"pattern": r"pkg/\[id\]/*"}), "pkg/[id]/page.tsx"),
    ] {
        let found = text(bench.call(tool, input));
        assert!(found.contains(said), "{found}");
    }
}
