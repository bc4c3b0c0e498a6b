//! Handles the requests and notifications that a server sends.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{ElicitRequestParams, ElicitResult, InitializeRequestParams, ProtocolVersion},
    service::{NotificationContext, RequestContext},
};
use serde_json::json;

use crate::{Elicitor, elicitation};

#[derive(Clone)]
pub(crate) struct Handler {
    pub server: String,
    pub elicitor: Option<Arc<dyn Elicitor>>,
    /// Set when the server says that its tools or prompts have changed.
    pub stale: Arc<AtomicBool>,
    /// The extension of the protocol by which the client signs in, if it does.
    pub auth_extension: Option<&'static str>,
}

impl ClientHandler for Handler {
    // No roots are declared: a server that is told of some puts them in place of the folders that its user named.
    fn get_info(&self) -> InitializeRequestParams {
        let mut capabilities = json!({});
        if self.elicitor.is_some() {
            capabilities["elicitation"] = json!({"form": {}, "url": {}});
        }
        if let Some(extension) = self.auth_extension {
            capabilities["extensions"] = json!({extension: {}});
        }
        let info = json!({
            "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
            "capabilities": capabilities,
            "clientInfo": {"name": "agent", "version": env!("CARGO_PKG_VERSION")},
        });
        serde_json::from_value(info).expect("these are the parameters of `initialize`")
    }

    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let params = json!(params);
        let asking = elicitation::answer(self.elicitor.as_deref(), &self.server, &params);
        let answer = context.ct.run_until_cancelled(asking).await.unwrap_or_else(|| json!({"action": "cancel"}));
        serde_json::from_value(answer).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.stale.store(true, Ordering::Relaxed);
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.stale.store(true, Ordering::Relaxed);
    }
}
