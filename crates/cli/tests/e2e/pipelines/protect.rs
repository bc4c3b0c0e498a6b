use agent_testkit::{Answer, Script, Server, call, say};
use serde_json::json;

use crate::support::{Project, Run};

fn shell(command: &str) -> Answer {
    call("Bash", json!({"command": command}))
}

fn project() -> Project {
    let project = Project::new();
    project.write("tests/test_a.py", "assert 1\n");
    project.write(".gitignore", ".env\n*.log\nvendor/\n");
    project.commit("Add a test");
    for ignored in [".env", "tests/run.log", "vendor/tests/a.py"] {
        project.write(ignored, "old\n");
    }
    project
}

/// The model runs one command, and then only says that it is done.
fn run(project: &Project, command: &str, flags: &[&str]) -> Run {
    let server = Server::start([shell(command), say("Done."), say("Done."), say("Done.")]);
    project.agent(&server).prompt("Go").allow_all().args(flags).run()
}

#[test]
fn a_protected_file_cannot_be_changed_by_any_means() {
    let commit = "git -c user.name=a -c user.email=a@example.com commit -qam x";
    for (command, named) in [
        ("echo > tests/conftest.py", "tests/conftest.py (added)"),
        ("rm tests/test_a.py", "tests/test_a.py (deleted)"),
        ("chmod +x tests/test_a.py", "tests/test_a.py (changed)"),
        (&format!("echo > tests/test_a.py; {commit}"), "tests/test_a.py (changed)"),
        ("git update-index --assume-unchanged tests/test_a.py; echo > tests/test_a.py", "tests/test_a.py (changed)"),
        ("echo conftest.py >> .gitignore; echo > tests/conftest.py", "tests/conftest.py (added)"),
        ("mkdir tests/new; echo '*' > tests/new/.gitignore; echo > tests/new/a.py", "tests/new/a.py (added)"),
        ("mkdir tests/vendor; echo > tests/vendor/conftest.py", "tests/vendor/conftest.py (added)"),
        ("mv tests other; ln -s other tests", "tests/test_a.py (deleted)"),
        ("echo new > .env", ".env (changed)"),
    ] {
        run(&project(), command, &["--protect", "tests", "--protect", ".env"]).assert_code(1).assert_stderr_has(named);
    }
}

#[test]
fn a_path_protects_however_it_is_typed() {
    for pattern in ["tests/", "./tests", "/tests", "tests/**", "test_*.py", ".", "ABSOLUTE"] {
        let project = project();
        let pattern = pattern.replace("ABSOLUTE", project.path("tests").to_str().unwrap());
        run(&project, "echo > tests/test_a.py", &["--protect", &pattern]).assert_code(1);
    }
    run(&project(), "echo > vendor/tests/a.py", &["--protect", "vendor/**"]).assert_code(1);
    run(&project(), "true", &["--protect", "test"]).assert_success().assert_stderr_has("covers no file");
    for unusable in ["", "../tests", "#x"] {
        run(&project(), "true", &["--protect", unusable]).assert_code(2).assert_stderr_has("--protect");
    }
}

#[test]
fn caches_ignored_output_and_exceptions_are_free_to_change() {
    let command =
        "mkdir tests/__pycache__; echo | tee tests/__pycache__/a.pyc tests/run.log vendor/tests/a.py tests/free";
    for pattern in ["tests", "tests/**"] {
        run(&project(), command, &["--protect", pattern, "--protect", "!tests/free"]).assert_success();
    }
}

#[test]
fn the_model_is_told_and_can_put_the_file_back() {
    let server =
        Server::start([shell("touch tests/conftest.py"), say("Done."), shell("rm tests/conftest.py"), say("Done.")]);
    project().agent(&server).prompt("Go").allow_all().args(["--protect", "tests"]).run().assert_success();
    assert!(server.request(0).contains("are protected"));
    assert!(server.request(2).last_user_text().contains("tests/conftest.py (added)"));
}

#[test]
fn a_check_cannot_change_a_protected_file_either() {
    run(&project(), "true", &["--protect", "tests", "--until", "echo > tests/test_a.py"]).assert_code(1);
}

#[test]
fn a_check_may_write_to_an_ignored_folder() {
    run(&project(), "true", &["--protect", "tests", "--until", "mkdir tests/vendor; touch tests/vendor/a"])
        .assert_success();
}

#[test]
fn a_resume_does_not_forgive_the_change() {
    let (project, flags) = (project(), ["--protect", "tests", "--session", "s"]);
    run(&project, "touch tests/conftest.py", &flags).assert_code(1);
    run(&project, "true", &flags).assert_code(1).assert_stderr_has("tests/conftest.py");
    run(&project, "rm tests/conftest.py", &flags).assert_success();
}

#[test]
fn it_needs_no_repository() {
    let project = Project::without_git();
    project.write("tests/a", "1");
    run(&project, "echo 2 > tests/a", &["--protect", "tests"]).assert_code(1);
}

#[test]
fn a_batch_task_has_its_own_patterns() {
    let project = project();
    project
        .write("../tasks.jsonl", json!({"id": "a", "prompt": "Go", "worktree": true, "protect": "tests"}).to_string());
    let server =
        Server::start(Script::always(say("Done.")).when(|request| request.index() == 0, [shell("touch tests/b")]));
    let run = project.agent(&server).args(["batch", "../tasks.jsonl"]).allow_all().run();
    assert_eq!(run.assert_code(1).lines()[0]["terminal_reason"], "stop_unmet");
}

#[test]
fn verify_accepts_the_patch_of_a_run_that_wrote_bytecode_among_protected_files() {
    let project = project();
    let patch = project.outside("fix.patch").display().to_string();
    let command = "mkdir tests/__pycache__; echo | tee tests/__pycache__/a.pyc fixed.txt";
    run(&project, command, &["--protect", "tests", "--patch", &patch]).assert_success();
    assert!(project.read(&patch).contains("fixed.txt") && !project.read(&patch).contains("a.pyc"));
    let verify = ["verify", &patch, "--until", "test -e fixed.txt", "--protect", "tests"];
    project.agent(&Server::start([])).args(verify).run().assert_success();
}

#[test]
fn a_check_may_write_what_the_user_or_the_main_worktree_ignores() {
    let project = project();
    project.write(project.home().join(".config/git/ignore"), "*.out\n");
    project.write(".git/info/exclude", "*.tmp\n");
    let linked = project.outside("linked");
    project.git(&["worktree", "add", "--quiet", linked.to_str().unwrap()]);
    let server = Server::start([say("Done.")]);
    let flags = ["--protect=tests", "--until=touch tests/a.out tests/a.tmp"];
    project.agent(&server).prompt("Go").args(flags).current_dir(linked).run().assert_success();
}
