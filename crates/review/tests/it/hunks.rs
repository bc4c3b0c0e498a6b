//! On random changes, a comment is inline exactly when `git diff` shows its line.

use std::{collections::BTreeSet, ffi::OsStr, fs, ops::RangeInclusive, os::unix::ffi::OsStrExt};

use agent_review::Format;
use fastrand::Rng;
use serde_json::json;

use crate::support::{Repository, finding, prompt, rendered, reviewed, with};

const SEEDS: u64 = 25;
const NAMES: [&str; 10] = [
    "plain.rs",
    "with space.txt",
    "dir/ü名.py",
    "quo\"te",
    "tab\there",
    "line\nbreak",
    "-dash",
    "b/x b/y",
    ":(top)*",
    "back\\slash",
];
/// Lines that a careless parser would take for a patch's own.
const TRAPS: [&str; 8] =
    ["", "}", "@@ -1,2 +90,3 @@", "++ b/other", "-- a/other", "diff --git a/x b/x", "\\ No newline", "lone\rreturn"];

fn random_line(random: &mut Rng) -> String {
    if random.u8(..4) == 0 {
        TRAPS[random.usize(..TRAPS.len())].to_owned()
    } else {
        format!("value {}", random.u32(..))
    }
}

fn content(lines: &[String], line_end: &str, random: &mut Rng) -> String {
    lines.join(line_end) + if random.u8(..4) == 0 { "" } else { line_end }
}

/// The ranges of new lines in git's own patch for these paths.
fn hunks_by_git(repository: &Repository, paths: [&str; 2]) -> Vec<RangeInclusive<u64>> {
    let patch =
        repository.git(&["--literal-pathspecs", "diff", "--find-renames", "main...HEAD", "--", paths[0], paths[1]]);
    let ranges = patch.split('\n').filter(|line| line.starts_with("@@ ")).map(|header| {
        let new = header.split(' ').nth(2).unwrap().trim_start_matches('+');
        let (start, count) = new.split_once(',').unwrap_or((new, "1"));
        let (start, count): (u64, u64) = (start.parse().unwrap(), count.parse().unwrap());
        start.max(1)..=(start + count).saturating_sub(1)
    });
    ranges.collect()
}

#[tokio::test]
async fn every_inline_comment_lies_in_a_hunk() {
    let (mut inline, mut outside, mut renames) = (0, 0, 0);
    for seed in 0..SEEDS {
        let (mut random, repository) = (Rng::with_seed(seed), Repository::new());
        let mut files = Vec::new();
        for name in random.choose_multiple(NAMES, 4) {
            let lines: Vec<_> = (0..random.usize(1..60)).map(|_| random_line(&mut random)).collect();
            let line_end = if random.bool() { "\r\n" } else { "\n" };
            if random.u8(..6) > 0 {
                repository.write(name, content(&lines, line_end, &mut random));
            }
            files.push((name, name.to_owned(), lines, line_end));
        }
        repository.commit();
        repository.git(&["checkout", "--quiet", "-b", "topic"]);
        for (old_name, name, lines, line_end) in &mut files {
            let _ = fs::remove_file(repository.top.join(&old_name));
            for _ in 0..random.usize(..4) {
                let start = random.usize(..=lines.len());
                let end = lines.len().min(start + random.usize(..3));
                lines.splice(start..end, (0..random.usize(..3)).map(|_| random_line(&mut random)).collect::<Vec<_>>());
            }
            if random.u8(..3) == 0 {
                *name += " moved";
            }
            if random.u8(..8) > 0 {
                repository.write(&name, content(lines, line_end, &mut random));
            }
        }
        repository.commit();
        let expected: Vec<_> = files.iter().map(|(old, new, ..)| hunks_by_git(&repository, [old, new])).collect();
        for (key, value) in [("diff.context", "9"), ("diff.interHunkContext", "9"), ("diff.suppressBlankEmpty", "true")]
        {
            repository.git(&["config", key, value]);
        }

        let (mut claims, mut wanted) = (Vec::new(), BTreeSet::new());
        for ((_, name, ..), hunks) in files.iter().zip(&expected) {
            let edges = hunks.iter().flat_map(|it| [it.start() - 1, *it.start(), *it.end(), it.end() + 1]);
            for line in edges.chain([random.u64(..70)]) {
                let claim = with(finding(line as i64, "Fault"), "path", name.as_str());
                // Line 0 is reported as line 1, so it needs a title of its own.
                claims.push(with(with(claim, "title", line.to_string()), "end_line", line + random.u64(..12)));
                wanted.extend(hunks.iter().any(|hunk| hunk.contains(&line)).then(|| (name.clone(), line)));
            }
        }
        let change = repository.since_main().await;
        let review = reviewed(&change, &claims).await;
        let mut found = BTreeSet::new();
        for comment in rendered(&review, Format::Github)["comments"].as_array().unwrap() {
            let (path, last) = (comment["path"].as_str().unwrap(), comment["line"].as_u64().unwrap());
            let first = comment["start_line"].as_u64().unwrap_or(last);
            let hunks = &expected[files.iter().position(|(_, name, ..)| name == path).unwrap()];
            assert!(hunks.iter().any(|hunk| hunk.contains(&first) && hunk.contains(&last)), "seed {seed}: {comment}");
            found.insert((path.to_owned(), first));
        }
        assert_eq!(found, wanted, "seed {seed}");
        inline += found.len();
        outside += review.findings().len() - found.len();
        renames += prompt(&change).matches("renamed from").count();
    }
    assert!(inline > 100 && outside > 100 && renames > 5, "{inline} inline, {outside} outside, {renames} renames");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_name_that_is_not_utf_8_is_reviewed_without_inline_comments() {
    let repository = Repository::with_one_changed_line();
    repository.write(OsStr::from_bytes(b"caf\xe9"), "latin\n");
    repository.commit();
    let change = repository.since_main().await;
    assert!(prompt(&change).contains("+latin"));
    let review = reviewed(&change, &[with(finding(1, "Fault"), "path", "caf\u{fffd}")]).await;
    assert_eq!(rendered(&review, Format::Github)["comments"], json!([]));
}
