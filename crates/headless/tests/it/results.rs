use agent_core::{
    End, Event, EventKind, ModelError, ModelErrorKind, Money, TurnResult, cost::ModelTotals, permission::Denial,
};
use serde_json::{Value, json};

use crate::events::*;

fn encoded(result: TurnResult) -> Value {
    encode(&mut encoder(), &[Event::now(EventKind::Finished(Box::new(result)))]).pop().unwrap()
}

#[test]
fn a_failure_names_its_reason_and_keeps_the_last_text() {
    for (end, subtype, reason) in [
        (End::MaxRounds, "error_max_turns", "max_turns"),
        (End::BudgetExhausted, "error_max_budget_usd", "budget_exhausted"),
        (End::StructuredOutputExhausted, "error_max_structured_output_retries", "structured_output_retry_exhausted"),
        (End::Timeout, "error_during_execution", "timeout"),
        (End::AbortedTools, "error_during_execution", "aborted_tools"),
    ] {
        let result = encode(&mut encoder(), &[finished(end, "So far.")]).pop().unwrap();
        assert_eq!((&result["subtype"], &result["terminal_reason"]), (&json!(subtype), &json!(reason)));
        assert_eq!((&result["is_error"], &result["last_text"]), (&json!(true), &json!("So far.")));
        assert!(result.get("result").is_none() && result["errors"][0].is_string());
    }
}

#[test]
fn an_api_failure_is_a_success_that_is_an_error() {
    let mut error = ModelError::new(ModelErrorKind::Authentication, "bad key");
    error.status = Some(401);
    let messages = encode(&mut encoder(), &[finished(End::ApiError(error), "So far.")]);
    let [reply, result] = &messages[..] else { panic!("{messages:?}") };
    assert_eq!(reply["error"], "authentication_failed");
    assert_ne!(reply["uuid"], result["uuid"]);
    assert_eq!((&result["subtype"], &result["is_error"]), (&json!("success"), &json!(true)));
    assert_eq!((&result["result"], &result["api_error_status"]), (&json!("HTTP 401: bad key"), &json!(401)));
    assert_eq!(result["last_text"], "So far.");
}

#[test]
fn an_unknown_cost_is_null() {
    let mut result = TurnResult::new(SESSION, End::Completed);
    let mut priced = ModelTotals::default();
    priced.cost = Money::from_dollars(0.25);
    result.cost.models.insert("known".to_owned(), priced);
    assert_eq!(encoded(result.clone())["total_cost_usd"], 0.25);

    result.cost.models.insert("unknown".to_owned(), ModelTotals::default());
    let message = encoded(result);
    assert_eq!(message.get("total_cost_usd"), Some(&Value::Null));
    assert_eq!(message["modelUsage"]["known"]["costUSD"], 0.25);
    assert_eq!(message["modelUsage"]["unknown"].get("costUSD"), Some(&Value::Null));
}

#[test]
fn denials_say_what_would_allow_them_and_a_value_is_also_the_text() {
    let mut result = TurnResult::new(SESSION, End::Completed);
    result.denials.push(Denial::new(call(), "No rule.", vec!["Bash(make)".into()]));
    result.structured_output = Some(json!({"n": 7}));
    let message = encoded(result);
    let denial = json!({
        "tool_name": "Bash", "tool_use_id": "call_1", "tool_input": {"command": "make"},
        "reason": "No rule.", "allow_rules": ["Bash(make)"],
    });
    assert_eq!(message["permission_denials"], json!([denial]));
    assert_eq!((&message["structured_output"], &message["result"]), (&json!({"n": 7}), &json!(r#"{"n":7}"#)));
}
