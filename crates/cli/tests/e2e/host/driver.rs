//! The host's side of the protocol.

use agent_testkit::{Answer, Server, call};
use serde_json::{Value, json};

use crate::support::{Agent, Project, Running};

pub(crate) const ASK_HOST: [&str; 2] = ["--permission-prompt-tool", "stdio"];
pub(crate) const FIRST: &str = "00000000-0000-4000-8000-000000000001";
pub(crate) const SECOND: &str = "00000000-0000-4000-8000-000000000002";

/// The binary with the flags that the SDKs always give.
pub(crate) fn hosted<'a>(project: &Project, server: &'a Server) -> Agent<'a> {
    let agent = project.agent(server).stream_json().args(["--verbose", "--input-format", "stream-json"]);
    agent.env("MCP_TIMEOUT", "170000").open_stdin()
}

pub(crate) fn bash(command: &str) -> Answer {
    call("Bash", json!({"command": command}))
}

pub(crate) fn prompt(content: impl Into<Value>) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": content.into()}})
}

pub(crate) fn with(mut message: Value, key: &str, value: impl Into<Value>) -> Value {
    message[key] = value.into();
    message
}

pub(crate) fn control(id: &str, request: Value) -> Value {
    json!({"type": "control_request", "request_id": id, "request": request})
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text}");
}

impl Running<'_> {
    /// Sends a request, and gives the envelope of its response.
    #[track_caller]
    fn exchange(&mut self, subtype: &str, fields: Value) -> Value {
        self.send(&control(subtype, with(fields, "subtype", subtype)));
        self.read_until(|line| line["response"]["request_id"] == subtype)["response"].take()
    }

    #[track_caller]
    pub(crate) fn request(&mut self, subtype: &str, fields: Value) -> Value {
        let mut envelope = self.exchange(subtype, fields);
        assert_eq!(envelope["subtype"], "success", "{envelope}");
        envelope["response"].take()
    }

    /// Sends a request that must fail, and gives the error.
    #[track_caller]
    pub(crate) fn refusal(&mut self, subtype: &str, fields: Value) -> String {
        let envelope = self.exchange(subtype, fields);
        envelope["error"].as_str().unwrap_or_else(|| panic!("not an error: {envelope}")).to_owned()
    }

    /// Reads up to the agent's next request, which must be of this kind.
    #[track_caller]
    pub(crate) fn asked(&mut self, subtype: &str) -> Value {
        let line = self.read_until(|line| line["type"] == "control_request" || line["type"] == "result");
        assert_eq!(line["request"]["subtype"], subtype, "{line}");
        line
    }

    #[track_caller]
    pub(crate) fn answer(&mut self, asked: &Value, response: Value) {
        let response = json!({"subtype": "success", "request_id": asked["request_id"], "response": response});
        self.send(&json!({"type": "control_response", "response": response}));
    }

    #[track_caller]
    pub(crate) fn read_system(&mut self, subtype: &str) -> Value {
        self.read_until(|line| line["type"] == "system" && line["subtype"] == subtype)
    }

    /// Sends a prompt, and gives its result.
    #[track_caller]
    pub(crate) fn turn(&mut self, text: &str) -> Value {
        self.send_prompt(text);
        self.read_type("result")
    }

    #[track_caller]
    pub(crate) fn end_input(mut self) -> crate::support::Run {
        self.close_stdin();
        self.wait()
    }
}
