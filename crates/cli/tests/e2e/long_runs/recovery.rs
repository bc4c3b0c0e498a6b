use agent_core::StopReason;
use agent_testkit::{Answer, Script, Server, error, raw, say};
use serde_json::json;

use crate::{long_runs::job::*, support::Project};

const BAD_SIGNATURE: &str = "messages.1.content.0: Invalid `signature` in `thinking` block";

fn cut(text: &str) -> Answer {
    say(text).stop(StopReason::MaxTokens)
}

#[test]
fn a_cut_reply_is_asked_for_again_with_more_room_and_then_continued() {
    let (run, server) = play([cut("Lost. "), cut("One, "), cut("two, "), say("three.")], &[]);
    assert_eq!(run.assert_success().result()["result"], "One, two, three.");
    let recovery = "max_output_tokens_recovery";
    assert_eq!(reasons(&run), ["max_output_tokens_escalate", recovery, recovery]);
    assert_eq!([0, 1].map(|index| server.request(index).max_tokens()), [32_000, 128_000]);
    assert_eq!(server.request(0).messages(), server.request(1).messages());
    assert!(!run.stdout.contains("Lost.") && run.of_type("assistant").iter().all(|line| line["error"].is_null()));
}

#[test]
fn replies_that_are_always_cut_fail_and_none_of_their_calls_runs() {
    let (project, server) =
        (Project::new(), Server::start(Script::always(bash("touch x").stop(StopReason::MaxTokens))));
    assert_ends(&agent(&project, &server, TASK).run(), 1, "max_output_tokens");
    assert_eq!((server.request_count(), project.exists("x")), (5, false));
}

#[test]
fn every_wording_of_too_long_shrinks_history_without_a_model() {
    let body = |error| raw(400, "application/json", json!({"error": error}).to_string());
    let wordings = [
        error(400, "prompt is too long: 40000 tokens > 30000 maximum"),
        error(400, "input length and `max_tokens` exceed context limit: 40000 + 32000 > 60000"),
        error(400, "Input is too long for requested model"),
        error(413, "Prompt is too long"),
        body(json!({"type": "exceed_context_size_error", "n_prompt_tokens": 40000, "n_ctx": 30000,
            "message": "request (40000 tokens) exceeds the available context size (30000 tokens)"})),
        error(400, "This model's maximum context length is 30000 tokens."),
        body(json!({"code": "context_length_exceeded", "message": "Please shorten it."})),
        error(400, "Your input exceeds the context window of this model."),
        error(400, "The prompt is longer than the maximum model length of 30000."),
        say("The reply ran out of ro").stop(StopReason::ModelContextWindowExceeded),
    ];
    for (case, wording) in wordings.into_iter().enumerate() {
        let (run, server) = play(steps(5, 6_000).take(5).chain([wording, say("Done.")]), &[]);
        assert_eq!(reasons(run.assert_success()), ["collapse_drain_retry"], "case {case}");
        let (rejected, retried) = (server.request(5), server.request(6));
        assert!(retried.bytes().len() < rejected.bytes().len() * 2 / 3 && retried.contains(TASK), "case {case}");
        assert!(!run.stdout.contains("too long"), "case {case}: the error is withheld");
    }
}

#[test]
fn a_prompt_that_is_still_too_long_is_summarised_and_only_then_fails() {
    let script = |rejections| {
        let too_long = std::iter::repeat_n(error(400, "Input is too long for requested model"), rejections);
        with_summaries(steps(8, 6_000).take(8).chain(too_long).chain([say("Done.")]))
    };
    let (run, server) = play(script(2), &[]);
    assert_eq!(reasons(run.assert_success()), ["collapse_drain_retry", "reactive_compact_retry"]);
    assert!(server.last_request().contains(SUMMARY));

    let (run, _) = play(script(3), &[]);
    assert_ends(&run, 3, "prompt_too_long");
    assert!(run.result()["errors"][0].as_str().unwrap().contains("Input is too long"));
}

#[test]
fn a_window_that_is_smaller_than_the_table_says_is_learned_once() {
    let server = Server::builder().window(30_000).start(with_summaries(steps(30, 2_500)));
    agent(&Project::new(), &server, TASK).run().assert_code(0);
    assert_eq!(server.rejections().len(), 1);
}

#[test]
fn rejected_thinking_is_dropped_once_and_stays_dropped_on_resume() {
    let project = Project::new();
    let server = Server::start(steps(1, 9).take(1).chain([error(400, BAD_SIGNATURE), say("Done."), say("Again.")]));
    assert_eq!(reasons(agent(&project, &server, TASK).run().assert_success()), ["repaired_history"]);
    agent(&project, &server, "More.").arg("--continue").run().assert_success();
    assert_eq!([1, 2, 3].map(|index| server.request(index).contains("Next.")), [true, false, false]);

    let (run, server) = play(steps(1, 9).take(1).chain(std::iter::repeat(error(400, BAD_SIGNATURE))), &[]);
    assert_ends(&run, 1, "api_error");
    assert_eq!(server.request_count(), 3);
}

#[test]
fn signed_thinking_goes_to_a_fallback_unchanged_and_unsigned_thinking_nowhere() {
    let unsigned = Answer::new().think("Unsigned.").call("Bash", json!({"command": "true"})).overlapping();
    let script = steps(1, 9).take(1).chain([unsigned, error(404, "model: gone"), say("Done.")]);
    let (run, server) = play(script, &["--fallback-model", "sonnet"]);
    run.assert_success();
    let last = server.last_request();
    assert!(last.model().contains("sonnet") && last.contains("Next.") && !last.contains("Unsigned."));
}

#[test]
fn a_paused_turn_goes_on_from_the_reply_itself() {
    let (run, server) = play([say("Searching.").stop(StopReason::PauseTurn), say("Found.")], &[]);
    assert_eq!(reasons(run.assert_success()), ["pause_turn"]);
    assert_eq!(server.request(1).messages().last().unwrap().text(), "Searching.");
}

#[test]
fn an_empty_reply_is_asked_for_again_twice() {
    let (run, _) = play([Answer::new(), say(" \n"), say("Done.")], &[]);
    assert_eq!(reasons(run.assert_success()), ["empty_reply", "empty_reply"]);
    let (run, server) = play(Script::always(Answer::new().think("Only a thought.")), &[]);
    assert_ends(&run, 1, "empty_replies");
    assert_eq!(server.request_count(), 3);
}

#[test]
fn a_refusal_moves_to_the_fallback_and_fails_without_one() {
    let script = || [say("No.").stop(StopReason::Refusal), say("Done.")];
    assert_ends(&play(script(), &[]).0, 1, "refusal");
    let (run, server) = play(script(), &["--fallback-model", "sonnet"]);
    assert_eq!(run.assert_success().result()["result"], "Done.");
    assert!(!server.request(1).contains("No."));
}

#[test]
fn other_stop_reasons_end_the_turn_or_are_recovered_from() {
    let cases = [
        (StopReason::StopSequence, "First."),
        (StopReason::Other("stop".to_owned()), "First."),
        (StopReason::Other("from_the_future".to_owned()), "Second."),
        (StopReason::ServerTimeout, "Second."),
        (StopReason::SchemaEnforcementFailed, "Second."),
    ];
    for (reason, answer) in cases {
        let (run, _) = play([say("First.").stop(reason.clone()), say("Second.")], &[]);
        assert_eq!(run.assert_success().result()["result"], answer, "{reason:?}");
    }
}

#[test]
fn a_stop_hook_that_objects_sends_the_model_back_to_work() {
    let command = "test -e fixed || { echo 'not fixed yet' >&2; exit 2; }";
    let settings = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}});
    let (run, server) = play([say("Done?"), bash("touch fixed"), say("Done.")], &["--settings", &settings.to_string()]);
    assert_eq!(reasons(run.assert_success()), ["stop_hook_blocking"]);
    assert!(server.request(1).last_user_text().contains("not fixed yet"));
}
