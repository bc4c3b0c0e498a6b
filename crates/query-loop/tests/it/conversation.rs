use std::sync::Arc;

use agent_core::{Effort, End, EventKind, History, Secrets};
use agent_query_loop::Prompt;
use agent_testkit::{MemoryJournal, ScriptedModel, call, hang, say, think};
use serde_json::json;

use crate::harness::{TurnEvents, echo, engine};

#[tokio::test]
async fn each_request_extends_the_last_across_turns_and_a_resume() {
    let model =
        ScriptedModel::new([think("hm").call("Echo", json!({"text": "a"})), say("one"), say("two"), say("three")]);
    let journal = MemoryJournal::new();
    let mut first = engine(&model).journal(Arc::new(journal.clone())).build();
    assert_eq!(TurnEvents::of(&mut first, "start").await.result().text, "one");
    assert_eq!(first.ask("more").await.text, "two");
    assert_eq!(journal.synced(), journal.records().len());

    let history: History = journal.records().iter().collect();
    assert_eq!(engine(&model).resume(history).build().ask("again").await.text, "three");
    model.assert_none_rejected();
    assert!(model.requests().windows(2).all(|pair| pair[1].extends(&pair[0])));
}

#[tokio::test]
async fn an_interrupted_turn_answers_its_calls_and_the_conversation_goes_on() {
    let model = ScriptedModel::new([call("Wait", json!({})).call("Wait", json!({})), say("back")]);
    let mut engine = engine(&model).build();
    let handle = engine.handle();
    let mut turn = engine.submit("start");
    while !matches!(turn.next_event().await.unwrap().kind, EventKind::ToolStarted(_)) {}
    handle.interrupt();
    assert_eq!(turn.result().await.end, End::AbortedTools);

    assert_eq!(engine.ask("go on").await.text, "back");
    assert_eq!(model.last_request().result_texts(), ["cancelled", "cancelled"]);
}

#[tokio::test]
async fn a_dropped_turn_leaves_calls_whose_outcome_is_unknown() {
    let model = ScriptedModel::new([call("Wait", json!({})), say("back")]);
    let mut engine = engine(&model).build();
    let mut turn = engine.submit("start");
    while !matches!(turn.next_event().await.unwrap().kind, EventKind::ToolStarted(_)) {}
    drop(turn);

    assert!(engine.ask("go on").await.is_success());
    assert!(model.last_request().result_texts()[0].contains("outcome is unknown"));
}

#[tokio::test]
async fn a_hanging_request_can_be_interrupted() {
    let model = ScriptedModel::new([hang()]);
    let engine = engine(&model).build();
    let handle = engine.handle();
    let interrupt = async {
        model.request_arrives(0).await;
        handle.interrupt();
    };
    assert_eq!(tokio::join!(engine.ask("start"), interrupt).0.end, End::AbortedStreaming);
}

#[tokio::test]
async fn a_queued_message_joins_the_turn_but_a_command_waits() {
    let model = ScriptedModel::new([echo("a"), say("done")]);
    let mut engine = engine(&model).build();
    let handle = engine.handle();
    handle.queue("also this");
    handle.queue("/cost");
    assert_eq!(TurnEvents::of(&mut engine, "start").await.result().prompt_ids.len(), 2);
    assert!(!model.request(0).contains("also this"));
    assert_eq!(model.request(1).last_user_text(), "also this");
    assert_eq!(handle.take_queued(), Some(Prompt::from("/cost")));
}

#[tokio::test]
async fn a_side_question_reads_history_and_leaves_it_alone() {
    let model = ScriptedModel::new([say("done"), say("aside")]);
    let mut engine = engine(&model).build();
    TurnEvents::of(&mut engine, "start").await;
    let before = engine.history().messages().to_vec();
    assert_eq!(TurnEvents::of(&mut engine, "/btw why?").await.result().text, "aside");
    assert!(model.request(1).extends(&model.request(0)) && model.request(1).contains("why?"));
    assert_eq!(engine.history().messages(), before);
}

#[tokio::test]
async fn clear_starts_another_session() {
    let model = ScriptedModel::new([say("one"), say("two")]);
    let mut engine = engine(&model).build();
    let first = TurnEvents::of(&mut engine, "first-marker").await.result().session_id;
    assert_ne!(TurnEvents::of(&mut engine, "/clear").await.result().session_id, first);
    engine.ask("second").await;
    assert!(!model.last_request().contains("first-marker"));
}

#[tokio::test]
async fn ultrathink_and_a_new_model_last_as_long_as_they_should() {
    let model = ScriptedModel::new([say("one"), say("two")]);
    let mut engine = engine(&model).build();
    TurnEvents::of(&mut engine, "Ultrathink, please").await;
    engine.handle().set_model(Some("haiku".to_owned()));
    engine.ask("plain").await;
    let asked = |index| model.request(index).request().map(|request| (request.model.clone(), request.effort));
    assert_eq!(asked(0), Some(("claude-opus-5-6".to_owned(), Some(Effort::Max))));
    assert_eq!(asked(1), Some(("claude-haiku-5-5".to_owned(), None)));
}

#[tokio::test]
async fn secrets_are_masked_in_prompts_and_results() {
    let model = ScriptedModel::new([echo("got 0123456789abcdef"), say("done")]);
    let secrets = Secrets::new([("TOKEN".to_owned(), "0123456789abcdef".to_owned())]);
    engine(&model).secrets(secrets).build().ask("use 0123456789abcdef").await;
    assert_eq!(model.request(0).last_user_text(), "use [masked:TOKEN]");
    assert_eq!(model.request(1).result_texts(), ["got [masked:TOKEN]"]);
}

#[tokio::test]
async fn a_blank_prompt_is_rejected_before_any_request() {
    let model = ScriptedModel::new([]);
    assert_eq!(engine(&model).build().ask(" \n").await.end, End::PromptRejected);
    assert_eq!(model.request_count(), 0);
}

#[tokio::test]
async fn no_call_runs_unless_its_reply_is_on_record() {
    let model = ScriptedModel::new([call("Wait", json!({}))]);
    let journal = MemoryJournal::new();
    journal.fail_after(3);
    let events = TurnEvents::of(&mut engine(&model).journal(Arc::new(journal)).build(), "start").await;
    assert_eq!((model.request_count(), &events.result().end), (1, &End::JournalFailed));
    assert!(!events.0.iter().any(|event| matches!(event.kind, EventKind::ToolStarted(_))));
}

#[tokio::test]
async fn a_verbatim_prompt_cannot_raise_the_effort() {
    for (verbatim, effort) in [(false, Some(agent_core::Effort::Max)), (true, None)] {
        let (model, mut prompt) = (ScriptedModel::new([say("done")]), agent_query_loop::Prompt::from("ultrathink"));
        prompt.verbatim = verbatim;
        engine(&model).build().ask(prompt).await;
        assert_eq!(model.request(0).request().unwrap().effort, effort);
    }
}

#[tokio::test]
async fn the_result_is_still_there_and_masked_after_the_last_event() {
    let secrets = Secrets::new([("TOKEN".to_owned(), "0123456789abcdef".to_owned())]);
    let mut engine = engine(&ScriptedModel::new([say("0123456789abcdef")])).secrets(secrets).build();
    let mut turn = engine.submit("go");
    while turn.next_event().await.is_some() {}
    assert_eq!(turn.result().await.text, "[masked:TOKEN]");
}
