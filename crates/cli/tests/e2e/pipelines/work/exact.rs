//! A patch gives the final tree, or the run fails and names the file.

use agent_testkit::say;

use super::{COMMIT, Job, PRUNE, ROT13, script};

const SUBMODULE: &str = "git init -q ../outside/lib; (cd ../outside/lib; echo 1 > f; git add f; git commit -qm 1)
    git submodule -q add ../outside/lib lib; git commit -qm lib";
const SPARSE: &str = "mkdir a b; echo 1 > a/f; echo 1 > b/f; git add -A; git commit -qm more";
const VENDORED: &str =
    "mkdir -p vendor/lib vendor/cache; seq 9 > vendor/lib/a; seq 5 > vendor/b; echo vendor/ > .gitignore
    git add -f .; git commit -qm more; echo old > vendor/cache/old";

#[track_caller]
fn exact(setup: &str, commands: &[&str]) -> Job {
    let job = Job::new(setup);
    job.run(commands).assert_success();
    assert!(!job.patch().is_empty());
    job.assert_exact();
    job
}

#[track_caller]
fn fails(setup: &str, command: &str, words: &str) {
    let job = Job::new(setup);
    job.project.write(job.patch_file(), "stale");
    let run = job.run(&[command]);
    assert_eq!(run.assert_code(1).result()["terminal_reason"], "patch_failed");
    assert!(run.stdout.contains(words), "{run}");
    assert!(!job.patch_file().exists());
}

#[test]
fn the_files_of_nested_repositories_are_in_the_patch() {
    let job = Job::new("git init -q old; (cd old; echo 1 > f; echo 1 > g; git add f; git commit -qm 1)");
    let run = job.run(&[
        "git init -q new; echo a > new/a; git clone -q old deep/copy; echo 2 | tee -a old/f old/g; git add deep",
    ]);
    run.assert_success().assert_stderr_has("not their history: deep/copy, new.");
    job.assert_exact();
}

#[test]
fn filtered_files_come_out_as_they_were_left() {
    let setup = format!(
        "{ROT13}; echo '*.dat filter=r' > .gitattributes; for f in a b c d; do echo hello > $f.dat; done; {COMMIT}
        echo dirty >> d.dat"
    );
    let job = exact(&setup, &["echo world | tee -a a.dat d.dat new.dat; touch b.dat; rm c.dat"]);
    assert!(!job.patch().contains("b.dat"));
}

#[test]
fn an_untrusted_checkouts_filter_does_not_run() {
    let job = Job::new(&format!("echo '*.dat filter=r' > .gitattributes; echo a > a.dat; {COMMIT}"));
    job.sh("git config filter.r.clean \"touch $PWD/../outside/ran; cat\"");
    let write = |name: &str| {
        let input = serde_json::json!({"file_path": job.project.path(name), "content": "new\n"});
        let server = agent_testkit::Server::start([agent_testkit::call("Write", input), say("Done.")]);
        let agent =
            job.project.agent(&server).prompt("Go").json().args(["--permission-mode", "acceptEdits", "--patch"]);
        agent.arg(job.patch_file()).run()
    };
    write("plain").assert_success();
    let run = write("new.dat");
    assert!(run.assert_code(1).stdout.contains("new.dat: it needs a filter"), "{run}");
    assert!(!job.project.outside("ran").exists());
}

#[test]
fn line_ends_are_kept() {
    let setup = format!(
        r"printf 'a\r\nb\r\n' | tee a.bat stored-so mixed >/dev/null; {COMMIT}; printf '* text=auto\n*.bat eol=crlf\n' > .gitattributes
        git rm -q --cached a.bat; echo a > unix; {COMMIT}; printf 'a\r\n' > untracked"
    );
    exact(
        &setup,
        &[r"printf 'c\r\n' | tee -a a.bat new.bat stored-so untracked new >/dev/null; echo c | tee -a mixed unix"],
    );
    fails("echo '*.bat eol=crlf' > .gitattributes", "echo unix > new.bat", "new.bat: git apply would not write it");
}

#[test]
fn a_change_of_ignore_rules_adds_no_old_file_and_deletes_none() {
    let setup = "printf '.env\nbuild\n*.tmp\n' > .gitignore; echo hunter2 > .env; mkdir build; echo hunter2 > build/old; echo 1 > notes";
    let job = exact(setup, &["echo 1 | tee build/new new.tmp", "echo notes > .gitignore", "echo 2 >> notes"]);
    assert!(!job.patch().contains("hunter2") && !job.project.read(job.session()).contains("hunter2"));
    fails(setup, "rm .gitignore; sed -i.bak s/2/3/ .env", ".env: what it held at the start is not known");
}

#[test]
fn ignore_rules_may_change_between_runs() {
    let job = Job::new("echo '*.tmp' > .gitignore; echo 1 > notes");
    for command in [
        "echo 1 > new.tmp; mkdir modules; echo 1 > modules/a",
        "printf 'notes\nmodules\n' > .gitignore",
        "echo 2 | tee -a notes modules/a",
    ] {
        job.run(&[command]).assert_success();
    }
    job.sh("rm -r modules");
    job.assert_exact();
}

#[test]
fn moves_inside_an_ignored_but_tracked_folder_are_kept() {
    exact(VENDORED, &["git mv vendor/b vendor/c"]);
    exact(VENDORED, &["mv vendor/lib vendor/new; echo 10 >> vendor/new/a; mv vendor/b vendor/cache/b"]);
    exact(VENDORED, &["cp vendor/b vendor/c", "rm vendor/b"]);
    exact(VENDORED, &["echo 1 > vendor/added", "git add -f vendor/added"]);
    let job = Job::new(VENDORED);
    job.run(&["echo 6 >> vendor/b; echo junk > vendor/junk"]).assert_success();
    assert!(job.patch().contains("+6") && !job.patch().contains("junk"));
}

#[test]
fn what_the_index_is_told_to_overlook_is_seen() {
    let setup = format!(
        "echo 1 | tee a b; {COMMIT}; git update-index --assume-unchanged a; git update-index --skip-worktree b
        echo 2 | tee -a a b"
    );
    exact(&setup, &["echo 3 | tee -a a b"]);
    exact(
        &format!("{SPARSE}; git sparse-checkout set --sparse-index a"),
        &["git sparse-checkout add b; echo 2 >> b/f"],
    );
    fails(SPARSE, "git sparse-checkout set a", "b/f: the sparse checkout was narrowed");
}

#[test]
fn a_submodules_files_are_in_the_patch_and_its_commit_fails_it() {
    exact(SUBMODULE, &["echo 2 | tee -a lib/f lib/new"]);
    fails(SUBMODULE, "cd lib; git commit -qm 2 --allow-empty", "lib: a patch cannot add or remove a submodule");
    fails(SUBMODULE, "git submodule -q add ../outside/lib other", "other: a patch cannot");
    let absent = format!("{SUBMODULE}; git submodule -q deinit lib");
    fails(&absent, "git submodule -q update --init; echo 2 >> lib/f", "lib/f: changed in a submodule");
    let job = Job::new(&absent);
    job.run(&["git submodule -q update --init"]).assert_success();
    assert_eq!(job.patch(), "");
}

#[test]
fn folders_links_and_files_replace_each_other() {
    let setup = format!("mkdir a b c; echo 1 | tee a/f b/f c/f file; ln -s c link; {COMMIT}");
    exact(
        &setup,
        &["rm -r a link file; ln -s b a; mkdir link; echo 2 > link/f; mv c moved; ln -s moved c; ln -s b/f file"],
    );
    fails("mkdir a; touch a/f a/x.o; echo '*.o' > .gitignore", "rm -r a; ln -s b a", "a: an ignored file");
}

#[test]
fn odd_names_are_kept() {
    exact(
        "true",
        &[r#"for name in ':(top)a' '*' 'a"b\c' $'line\nbreak' $'tab\t' ' ' -x; do echo 1 > "./$name"; done"#],
    );
    fails("true", "mkdir .GIT; echo 1 > .GIT/a", ".GIT/a: git apply would not write it");
}

#[test]
fn the_base_may_vanish_from_git() {
    let setup = format!("seq 9 | tee a b c d e; ln -s a link; {COMMIT}; echo staged >> e; git add e");
    let edit = "echo 10 | tee -a b e; rm c link d; echo 1 > link; ln -s a d; chmod +x b";
    let job = exact(&setup, &["echo 10 >> a", &format!("{edit}; {PRUNE}")]);
    assert!(job.patch().contains("\n+10\n"));
    exact(&setup, &[&format!("rm -rf .git; {edit}")]);
}

#[test]
fn a_large_untracked_file_is_changed_without_a_copy() {
    exact("head -c 9000000 /dev/zero | tee a > b", &["echo small > a; rm b"]);
}

#[test]
fn a_repository_may_use_sha_256() {
    exact(
        &format!("rm -rf .git; git init -q --object-format=sha256; seq 9 | tee a b; {COMMIT}"),
        &["echo 10 | tee -a a c; rm b"],
    );
}

#[test]
fn a_folder_of_sessions_hides_only_the_session() {
    let job = Job::new("mkdir src; echo 1 > src/a");
    let server = script(&["echo 2 >> src/a"], say("Done."));
    let agent = job.project.agent(&server).prompt("Go").allow_all().args(["--session-dir", "src", "--patch"]);
    agent.arg(job.patch_file()).run().assert_success();
    assert!(job.patch().ends_with("+2\n") && job.patch().matches("diff --git").count() == 1, "{}", job.patch());
}

#[cfg(target_os = "linux")]
#[test]
fn a_filter_runs_inside_the_sandbox() {
    let job = Job::new(&format!("{ROT13}; echo '*.dat filter=r' > .gitattributes; echo hello > a.dat; {COMMIT}"));
    let escaped = job.project.outside("escaped");
    job.project.git(&["config", "filter.r.clean", &format!("touch {}; tr a-z n-za-m", escaped.display())]);
    job.agent(&script(&["echo world >> a.dat"], say("Done."))).args(["--sandbox", "workspace"]).run().assert_success();
    assert!(!escaped.exists());
    job.assert_exact();
}

#[test]
fn a_process_that_still_writes_is_ended_first() {
    exact("true", &["echo 1 > log; (while :; do echo more >> log; sleep 0.01; done) >/dev/null 2>&1 &"]);
}

#[test]
fn files_that_only_the_checks_wrote_stay_out() {
    let job = Job::new(&format!("echo 1 > lock; {COMMIT}"));
    let check = "echo check | tee -a report lock coverage source; test -e fixed";
    let answers =
        [super::bash("echo 1 > source"), say("Done."), super::bash("echo 2 | tee fixed coverage"), say("Done.")];
    job.agent(&agent_testkit::Server::start(answers)).args(["--until", check]).run().assert_success();
    let (patched, now) = (job.patched(), job.files());
    let differing: Vec<_> = now.keys().filter(|name| now.get(*name) != patched.get(*name)).collect();
    assert_eq!(differing, ["lock", "report"]);

    // Once the model changes them too, they count from the start of the session.
    job.agent(&script(&["echo model | tee -a report lock"], say("Done."))).run().assert_success();
    job.assert_exact();
}
