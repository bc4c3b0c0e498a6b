//! Random repositories and operations, with kills and fresh checkouts between them, checked against real git.
//! `WORK_SEEDS=FROM..TO` plays other seeds.

use std::path::Path;

use fastrand::Rng;

use super::{COMMIT, Files, Job, PRUNE, ROT13, assert_same, files};

/// Some are folders of others, so files, links and folders replace each other.
const PLAIN: [&str; 9] = ["a", "b", "c", "d", "d/e", "d/f/g", "d/f", "'sp ace'", "é/ü"];
const IGNORABLE: &str = "new.log";
/// `clear` makes way for a file. Operations may fail, as a model's do.
const HELPERS: &str = r#"clear() { p=$1; while [ "$p" != . ]; do if [ -L "$p" ] || [ -f "$p" ]; then rm "$p"; fi; p=$(dirname "$p"); done
    rm -rf "$1"; mkdir -p "$(dirname "$1")"; }
    file() { if [ -L "$1" ] || [ ! -f "$1" ]; then clear "$1"; fi; }"#;

struct Dice(Rng);

impl Dice {
    fn name(&mut self) -> &'static str {
        PLAIN[self.0.usize(..PLAIN.len())]
    }

    fn append(&mut self) -> String {
        let name = self.name();
        format!("file {name}; echo {} >> {name}", self.0.u32(..))
    }

    fn file_operation(&mut self) -> String {
        let (name, other, number) = (self.name(), self.name(), self.0.u32(1..30));
        match self.0.u32(..14) {
            0 | 1 => format!("clear {name}; seq {number} 40 > {name}"),
            2 => self.append(),
            3 => format!("file {name}; sed -i.bak '{number}s/$/ edited/' {name}; rm -f {name}.bak"),
            4 => format!("rm -rf {name}"),
            5 => format!("mv {name} moving && clear {other} && mv moving {other}"),
            6 => format!("file {name}; touch {name}; chmod +x {name}"),
            7 => format!("clear {name}; ln -s nowhere-{number} {name}"),
            8 => format!(r"clear {name}; printf '\0\377{number}\r\n' > {name}"),
            9 => format!("clear {name}; printf 'no line end {number}' > {name}"),
            10 => format!("seq {number} 900 | sed s/^/word/ >> {}.dat", number % 3),
            11 => format!(r"printf 'line {number}\r\n' >> {}.bat", number % 2),
            12 => format!("rm -f {}.dat; touch -c 0.dat 1.dat 0.bat", number % 3),
            _ => format!("clear {name}; : > {name}"),
        }
    }

    fn git_operation(&mut self) -> String {
        let name = self.name();
        match self.0.u32(..13) {
            0 => COMMIT.to_owned(),
            1 => format!("git add {name}"),
            2 => "git stash -uq".to_owned(),
            3 => "git stash -uq && git stash pop -q".to_owned(),
            4 => "git reset -q --hard".to_owned(),
            5 => "git clean -fdq".to_owned(),
            6 => PRUNE.to_owned(),
            7 => format!("git update-index --assume-unchanged {name}"),
            8 => "git init -q inner; seq 3 >> inner/file".to_owned(),
            9 => format!("echo more >> {IGNORABLE}"),
            10 => "echo '*.log' > .gitignore".to_owned(),
            11 => ": > .gitignore".to_owned(),
            _ => format!("git checkout -q HEAD -- {name}"),
        }
    }

    fn operations(&mut self, most: usize, git_share: f32) -> String {
        let one = |dice: &mut Self| if dice.0.f32() < git_share { dice.git_operation() } else { dice.file_operation() };
        (0..self.0.usize(1..=most)).map(|_| one(self)).collect::<Vec<_>>().join("\n")
    }
}

fn command(operations: &str) -> String {
    format!("( set +e; {HELPERS}\n{operations}\n) >/dev/null 2>&1 || true")
}

/// The files of a tree that are not ignored.
fn visible(top: &Path) -> Files {
    let mut files = files(top);
    if std::fs::read_to_string(top.join(".gitignore")).is_ok_and(|rules| rules.contains("*.log")) {
        files.remove(Path::new(IGNORABLE));
    }
    files
}

/// Says whether the patch was made. It may fail only for a converted file whose base git has pruned.
fn play(seed: u64, filter_setup: &str) -> bool {
    let mut dice = Dice(Rng::with_seed(seed));
    let text = if dice.0.bool() { r"echo '*.bat eol=crlf' >> .gitattributes" } else { "true" };
    let (committed, staged, dirty) = (dice.operations(20, 0.), dice.operations(2, 0.), dice.operations(3, 0.));
    let setup = format!("{filter_setup}; {text}\n{committed}\n{COMMIT}\n{staged}\ngit add -A\n{dirty}");
    let job = Job::new(
        &(command(&setup)
            + "\nfind . -name .git -prune -o -type d -print | sort -r | while read -r d; do rmdir \"$d\" 2>/dev/null || true; done"),
    );
    let (mut story, root) = (format!("seed {seed}\n{setup}"), job.project.root());
    let copy = |name: &str| format!("rm -rf ../outside/{name}; cp -pPR . ../outside/{name}");
    let copied = |name: &str| visible(&job.project.outside(name));
    let mut expected = visible(&root);

    for _ in 0..dice.0.usize(1..=3) {
        let rounds: Vec<_> = (0..dice.0.usize(1..=3)).map(|_| dice.operations(4, 0.3)).collect();
        story += &format!("\n--- a run\n{}", rounds.join("\n- a round\n"));
        let commands =
            [copy("resumed")].into_iter().chain(rounds.iter().map(|round| command(round))).chain([copy("left")]);
        let commands: Vec<_> = commands.collect();
        let commands: Vec<_> = commands.iter().map(String::as_str).collect();
        match dice.0.u32(..3) {
            0 => drop(job.run(&commands)),
            1 => {
                story += "\n- killed";
                job.kill_after(&commands);
            }
            _ => {
                let last = format!("for f in a b killed; do file $f; echo {} >> $f; done", dice.0.u32(..));
                story += &format!("\n- killed after {last}");
                job.kill_during(&commands, &command(&last));
            }
        }
        assert_same(&copied("resumed"), &expected, &story);
        expected = if dice.0.bool() {
            story += "\n- a fresh checkout";
            job.check_out_afresh();
            copied("left")
        } else {
            visible(&root)
        };
    }
    let run = job.run(&[]);
    assert_same(&visible(&root), &expected, &format!("{story}\n{run}"));
    if run.code() != Some(0) {
        let names_one = [".dat", ".bat"].iter().any(|name| run.stdout.contains(&format!("{name}: what it held")));
        assert!(names_one && story.contains("--prune") && !job.patch_file().exists(), "{story}\n{run}");
        return false;
    }
    assert!(std::panic::catch_unwind(|| job.patched()).is_ok(), "{story}\n{run}\n{}", job.patch());
    assert_same(&copied("twin"), &expected, &story);
    true
}

fn play_all(filter_setup: &str) {
    let seeds = std::env::var("WORK_SEEDS").unwrap_or("0..12".to_owned());
    let (from, to) = seeds.split_once("..").unwrap();
    let seeds = from.parse::<u64>().unwrap()..to.parse().unwrap();
    let failed: Vec<_> = seeds.clone().filter(|seed| !play(*seed, filter_setup)).collect();
    assert!(failed.len() * 10 <= seeds.count(), "too many runs gave no patch: {failed:?}");
}

#[test]
fn work_comes_back_and_patches_are_exact() {
    play_all(&format!("{ROT13}; echo '*.dat filter=r' > .gitattributes"));
}

#[test]
#[ignore = "needs git-lfs"]
fn work_comes_back_and_patches_are_exact_with_git_lfs() {
    Job::new("git lfs version");
    play_all("git lfs install --skip-repo; git lfs track '*.dat'");
}
