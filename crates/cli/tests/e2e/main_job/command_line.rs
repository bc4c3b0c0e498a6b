use agent_testkit::{Server, say};

use crate::support::Project;

#[test]
fn without_a_key_one_line_says_what_to_set_and_nothing_connects() {
    let (project, server) = (Project::new(), Server::start([]));
    let agent = || project.agent(&server).prompt("Go").json();
    for run in [agent().env_remove("ANTHROPIC_API_KEY").run(), agent().env("ANTHROPIC_API_KEY", "").run()] {
        run.assert_code(2).assert_stderr_has("set ANTHROPIC_API_KEY");
        assert_eq!((run.stderr.lines().count(), &*run.stdout), (1, ""));
    }
    assert_eq!(server.connection_count(), 0);
}

#[test]
fn a_flag_that_cannot_be_honoured_is_refused_by_name() {
    let (project, server) = (Project::without_git(), Server::start([]));
    for (arguments, words) in [
        ("--ide", "--ide is not supported: it concerns a terminal interface"),
        ("--teleport=x", "--teleport is not supported: it concerns a vendor's cloud"),
        ("--no-such-flag", "--no-such-flag"),
        ("--max-turns many", "--max-turns"),
        ("--output-format yaml", "--output-format"),
        ("--timeout soon", "--timeout"),
        ("--disallowedTools Bash(git", "Bash(git"),
        ("--system-prompt-file missing.txt", "missing.txt"),
        ("--ca-file missing.pem", "missing.pem"),
    ] {
        let run = project.agent(&server).prompt("Go").args(arguments.split(' ')).run();
        assert_eq!(run.assert_code(2).assert_stderr_has(words).stdout, "");
    }
    for (name, value, words) in [
        ("API_TIMEOUT_MS", "soon", "API_TIMEOUT_MS"),
        ("ANTHROPIC_BASE_URL", "localhost", "base URL"),
        ("HTTPS_PROXY", "socks5://127.0.0.1", "HTTPS proxy"),
    ] {
        project.agent(&server).prompt("Go").env(name, value).run().assert_code(2).assert_stderr_has(words);
    }
    assert_eq!(server.connection_count(), 0);
}

#[test]
fn flags_shape_the_request() {
    let server = Server::start(say("Done"));
    let flags = "--model sonnet --effort low --system-prompt Ours --append-system-prompt More --bare --tools Read";
    Project::new().agent(&server).prompt("Go").args(flags.split(' ')).run().assert_success();
    let sent = server.request(0);
    assert_eq!((sent.model(), sent.tool_names()), ("claude-sonnet-5-6", vec!["Read"]));
    assert!(sent.system().starts_with("Ours\nMore"), "{}", sent.system());
    assert_eq!(sent.json()["output_config"]["effort"], "low");
}
