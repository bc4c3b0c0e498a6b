//! Fits what the caller wants to what one model accepts.

use agent_core::{Block, Effort, Message, ModelFacts, Request, Role, ThinkingChoice, model::ThinkingMode};
use serde_json::{Value, json};

use crate::{
    quirks::{Quirk, Quirks},
    resolved_model::nearest_effort,
};

const MIN_THINKING_BUDGET: u64 = 1_024;
/// Stands in for adaptive thinking on a model that has only budgets.
const DEFAULT_THINKING_BUDGET: u64 = 16_000;
const MIN_TASK_BUDGET: u64 = 20_000;
const TASK_BUDGET_BETA: &str = "task-budgets-2026-03-13";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Thinking {
    Unstated,
    Adaptive,
    Budget(u64),
    Disabled,
    BetweenTools,
}

/// The request's parameters as a JSON object, and the betas that they need.
pub(super) fn fit(
    request: &Request,
    facts: &ModelFacts,
    max_tokens: u64,
    quirks: &Quirks,
) -> (Value, Vec<&'static str>) {
    let takes = |beta: &str| !quirks.rejected_betas.contains(beta);
    let mut parameters = json!({"max_tokens": max_tokens});
    let mut betas = Vec::new();

    let thinking = match nearest_thinking(request, facts, max_tokens) {
        _ if quirks.has(Quirk::NoThinkingParameter) => Thinking::Unstated,
        Thinking::Budget(_) if quirks.has(Quirk::NoThinkingBudget) => Thinking::Adaptive,
        nearest => nearest,
    };
    match thinking {
        Thinking::Unstated => {}
        Thinking::Adaptive => parameters["thinking"] = json!({"type": "adaptive"}),
        Thinking::Disabled => parameters["thinking"] = json!({"type": "disabled"}),
        Thinking::BetweenTools => parameters["thinking"] = json!({"type": "between_tools"}),
        Thinking::Budget(tokens) => {
            parameters["thinking"] = json!({"type": "enabled", "budget_tokens": tokens});
            betas.push("interleaved-thinking-2025-05-14");
        }
    }
    if let (Thinking::Adaptive | Thinking::Budget(_), Some(display)) = (thinking, &request.thinking_display) {
        let beta = match display.as_str() {
            "updates" => Some("thinking-display-updates-2026-08-18"),
            "titles" => Some("thinking-display-titles-2026-12-01"),
            _ => None,
        };
        if beta.is_none_or(takes) {
            parameters["thinking"]["display"] = json!(display);
            betas.extend(beta);
        }
    }

    if let Some(effort) = effort(request, facts, thinking).filter(|_| !quirks.has(Quirk::NoEffort)) {
        parameters["output_config"]["effort"] = json!(effort);
    }
    // Task budgets came with the same generation of models as the `xhigh` effort.
    if let Some(budget) =
        request.task_budget.filter(|_| facts.effort_levels.contains(&Effort::XHigh) && takes(TASK_BUDGET_BETA))
    {
        let total = budget.total.max(MIN_TASK_BUDGET);
        let sent = &mut parameters["output_config"]["task_budget"];
        *sent = json!({"type": "tokens", "total": total});
        if let Some(remaining) = budget.remaining {
            sent["remaining"] = json!(remaining.min(total));
        }
        betas.push(TASK_BUDGET_BETA);
    }
    (parameters, betas)
}

fn nearest_thinking(request: &Request, facts: &ModelFacts, max_tokens: u64) -> Thinking {
    let has = |mode| facts.thinking_modes.contains(&mode);
    let adaptive = if has(ThinkingMode::Adaptive) { Thinking::Adaptive } else { Thinking::Unstated };
    let off = if has(ThinkingMode::Disabled) {
        Thinking::Disabled
    } else if has(ThinkingMode::BetweenTools) {
        Thinking::BetweenTools
    } else {
        adaptive
    };
    let budget = match request.thinking {
        ThinkingChoice::Off | ThinkingChoice::Budget(0) => return off,
        ThinkingChoice::Budget(tokens) if has(ThinkingMode::Enabled) || facts.thinking_modes.is_empty() => tokens,
        _ if has(ThinkingMode::Enabled) && !has(ThinkingMode::Adaptive) => DEFAULT_THINKING_BUDGET.min(max_tokens / 2),
        _ => return adaptive,
    };
    if max_tokens <= MIN_THINKING_BUDGET || continues_without_thinking(&request.messages) {
        return off;
    }
    Thinking::Budget(budget.clamp(MIN_THINKING_BUDGET, max_tokens - 1))
}

/// Whether the request goes on from a reply that has no thinking, which the API refuses under a budget.
fn continues_without_thinking(messages: &[Message]) -> bool {
    let Some(at) = messages.iter().rposition(|message| message.role() == Role::Assistant) else {
        return false;
    };
    let continues = at + 1 == messages.len() || messages[at].tool_uses().next().is_some();
    let mut reply = messages[..=at].iter().rev().take_while(|message| message.role() == Role::Assistant);
    let is_own_thinking = |block: &Block| block.is_thinking() && block.provider_data().is_none();
    continues && !reply.any(|message| message.content().iter().any(is_own_thinking))
}

fn effort(request: &Request, facts: &ModelFacts, thinking: Thinking) -> Option<Effort> {
    let is_off = matches!(thinking, Thinking::Disabled | Thinking::BetweenTools);
    let ceiling = facts.max_effort_without_thinking.filter(|_| is_off);
    let lowered = ceiling.filter(|ceiling| request.effort.or(facts.default_effort) > Some(*ceiling));
    nearest_effort(facts, lowered.or(request.effort)?)
}
