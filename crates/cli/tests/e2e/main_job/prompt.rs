use agent_testkit::{Server, say};

use crate::{main_job::bash, support::Project};

#[test]
fn the_prompt_is_the_argument_then_stdin() {
    let project = Project::without_git();
    let cases: [(&[&str], &[u8], &str); 5] = [
        (&["-p", "Review"], b"", "Review"),
        (&["-p"], b"From a pipe", "From a pipe"),
        (&["-p", "Review"], b"\xef\xbb\xbfcaf\xe9", "Review\ncaf\u{fffd}"),
        (&["-p", "Review", "--stdin", "ignore"], b"unread", "Review"),
        (&["-p", "--", "--not-a-flag"], b"", "--not-a-flag"),
    ];
    for (arguments, piped, expected) in cases {
        let server = Server::start(say("Done"));
        project.agent(&server).args(["--bare", "--stdin", "wait"]).args(arguments).stdin(piped).run().assert_success();
        let sent = server.request(0).last_user_text();
        assert!(sent.ends_with(expected), "{sent:?}");
    }
}

#[test]
fn a_silent_pipe_is_given_up_and_no_command_inherits_it() {
    let server = Server::start([bash("cat; echo finished"), say("Done")]);
    let run = Project::new().agent(&server).prompt("Go").allow_all().open_stdin().run();
    run.assert_success().assert_stderr_has("nothing came on stdin");
    assert_eq!(server.request(1).result_texts()[0].trim(), "finished");
}

#[test]
fn a_missing_blank_or_huge_prompt_is_bad_usage() {
    let (project, server) = (Project::without_git(), Server::start([]));
    project.agent(&server).arg("-p").run().assert_code(2).assert_stderr_has("no prompt");
    project.agent(&server).prompt(" ").stdin("\r\n").run().assert_code(2).assert_stderr_has("no prompt");
    project.agent(&server).arg("-p").stdin(vec![b'x'; 11 << 20]).run().assert_code(2).assert_stderr_has("10 MiB");
    assert_eq!(server.request_count(), 0);
}
