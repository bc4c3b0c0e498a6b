use agent_core::{End, StopReason, event::RoundReason::*};
use agent_testkit::{Answer, Script, ScriptedModel, error, say, think};
use serde_json::json;

use crate::harness::{TurnEvents, echo, engine, settings};

fn cut(text: &str) -> Answer {
    say(text).stop(StopReason::MaxTokens)
}

#[tokio::test]
async fn a_cut_reply_is_asked_for_again_and_then_continued() {
    let half_a_call = cut("one, ").call("Wait", json!({}));
    let model = ScriptedModel::new([cut("lost"), half_a_call, cut("two, "), say("three")]);
    let events = TurnEvents::of(&mut engine(&model).build(), "count").await;
    assert_eq!(events.reasons(), [MaxOutputTokensEscalate, MaxOutputTokensRecovery, MaxOutputTokensRecovery]);
    assert_eq!(events.result().text, "one, two, three");
    assert_eq!([0, 1].map(|index| model.request(index).max_tokens()), [32_000, 128_000]);
    assert!(model.request(2).last_user_text().contains("none ran, so make them again"));
    assert!(!model.last_request().contains("lost") && model.last_request().all_tool_results().is_empty());
}

#[tokio::test]
async fn a_limit_that_the_caller_set_is_never_raised() {
    let model = ScriptedModel::new(Script::always(cut("more")));
    let result = engine(&model).settings(settings(|s| s.max_output_tokens = Some(500))).build().ask("go").await;
    assert_eq!(result.end, End::MaxOutputTokens);
    assert_eq!(model.requests().iter().map(|request| request.max_tokens()).collect::<Vec<_>>(), [500; 4]);
}

#[tokio::test]
async fn empty_replies_are_nudged_twice() {
    let model = ScriptedModel::new([Answer::new(), say(" "), think("only thought")]);
    let events = TurnEvents::of(&mut engine(&model).build(), "go").await;
    assert_eq!((events.reasons(), &events.result().end), (vec![EmptyReply, EmptyReply], &End::EmptyReplies));
    model.assert_none_rejected();
}

#[tokio::test]
async fn a_paused_reply_goes_back_as_the_last_message() {
    let model = ScriptedModel::new([say("searching").stop(StopReason::PauseTurn), say("found")]);
    let events = TurnEvents::of(&mut engine(&model).build(), "go").await;
    assert_eq!((events.reasons(), events.result().text.as_str()), (vec![PauseTurn], "found"));
    assert_eq!(model.request(1).messages().last().unwrap().text(), "searching");
}

#[tokio::test]
async fn a_refusal_fails_and_leaves_nothing_in_history() {
    let model =
        ScriptedModel::new([say("I began").stop(StopReason::Refusal).stop_details(json!({"category": "cyber"}))]);
    let mut engine = engine(&model).build();
    let events = TurnEvents::of(&mut engine, "go").await;
    assert_eq!(events.result().end, End::Refusal);
    assert!(events.result().error.as_ref().unwrap().contains("cyber"));
    assert_eq!(engine.history().messages().len(), 1);
}

#[tokio::test]
async fn rejected_thinking_is_dropped_once() {
    let rejection = || error(400, "Invalid `signature` in `thinking` block");
    let model = ScriptedModel::new([think("pondering").call("Echo", json!({})), rejection(), rejection()]);
    let events = TurnEvents::of(&mut engine(&model).build(), "go").await;
    assert_eq!(events.reasons(), [ToolResults, RepairedHistory]);
    assert!(matches!(events.result().end, End::ApiError(_)));
    assert!(model.request(1).contains("pondering") && !model.request(2).contains("pondering"));
}

#[tokio::test]
async fn reused_and_malformed_call_ids_are_replaced() {
    let with_id = |id| Answer::new().call_with_id(id, "Echo", json!({"text": id}));
    let model = ScriptedModel::new([with_id("0"), with_id("0"), with_id("functions.Echo:1"), echo("x"), say("done")]);
    assert!(engine(&model).build().ask("go").await.is_success());
    assert_eq!(model.last_request().all_tool_results().len(), 4);
}
