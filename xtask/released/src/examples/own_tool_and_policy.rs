//! An engine with a tool and a policy of your own. It needs `agent-core`, `agent-query-loop` and `agent-tools`.
//!
//! A scripted model stands in for a real one from `agent-api-client`.

use std::{path::Path, sync::Arc};

use agent_core::*;
use agent_query_loop::QueryEngine;
use agent_testkit::{ScriptedModel, call, say};
use agent_tools::Executor;
use serde_json::json;

struct Deploy(ToolSpec);

#[async_trait]
impl Tool for Deploy {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn run(&self, call: &ToolUse, _: &ToolContext) -> ToolOutput {
        ToolOutput::text(format!("Deployed to {}.", call.input["to"]))
    }
}

struct StagingOnly;

impl PermissionPolicy for StagingOnly {
    fn judge(&self, call: &ToolUse, _: &Access, _: &Path) -> Decision {
        if call.input["to"] == "staging" { Decision::Allow } else { Decision::Deny(Question::new("Staging only.")) }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let deploy_to = |place| call("Deploy", json!({"to": place}));
    let model = ScriptedModel::new([deploy_to("production"), deploy_to("staging"), say("It is on staging.")]);

    let schema = json!({"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]});
    let deploy: Arc<dyn Tool> = Arc::new(Deploy(ToolSpec::new("Deploy", "Deploys the service.", schema)));
    let tools = Executor::builder(Arc::new(StagingOnly)).tools([deploy]).build();
    let result = QueryEngine::builder(model, ".").tools(Arc::new(tools)).build().ask("Ship it.").await;

    assert_eq!(result.text, "It is on staging.");
    assert_eq!(result.denials.iter().map(|denial| &denial.call.input["to"]).collect::<Vec<_>>(), ["production"]);
}
