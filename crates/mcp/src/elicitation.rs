use agent_core::async_trait;
use serde_json::{Value, json};

/// Answers the questions that servers put to the user.
#[async_trait]
pub trait Elicitor: Send + Sync {
    /// Answers one question. Dropping the future withdraws the question.
    async fn elicit(&self, question: Elicitation) -> ElicitationAnswer;
}

/// A server's question.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Elicitation {
    /// The server's name, as configured.
    pub server: String,
    /// The text of the question.
    pub message: String,
    /// How the user is to answer.
    pub mode: ElicitationMode,
    /// The page to visit, in [`Url`](ElicitationMode::Url) mode.
    pub url: Option<String>,
    /// A JSON Schema of the answer, in [`Form`](ElicitationMode::Form) mode.
    pub requested_schema: Option<Value>,
}

/// How the user is to answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ElicitationMode {
    /// With values.
    Form,
    /// On a web page.
    Url,
}

/// An [`Elicitor`]'s answer.
#[derive(Clone, Debug, PartialEq)]
pub enum ElicitationAnswer {
    /// The user accepts, with a form's values. A field that is left out gets the schema's default, if it has one.
    Accept(Option<Value>),
    /// The user declines.
    Decline,
    /// The question was dismissed.
    Cancel,
}

/// Handles `elicitation/create`, and returns its result.
pub(crate) async fn answer(elicitor: Option<&dyn Elicitor>, server: &str, params: &Value) -> Value {
    let schema = params.get("requestedSchema");
    let question = Elicitation {
        server: server.to_owned(),
        message: params["message"].as_str().unwrap_or_default().to_owned(),
        mode: if params["mode"] == "url" { ElicitationMode::Url } else { ElicitationMode::Form },
        url: params["url"].as_str().map(str::to_owned),
        requested_schema: schema.cloned(),
    };
    let answer = match elicitor {
        Some(elicitor) => elicitor.elicit(question).await,
        None => ElicitationAnswer::Decline,
    };
    match (answer, schema) {
        (ElicitationAnswer::Accept(content), Some(schema)) => {
            json!({"action": "accept", "content": with_defaults(content, schema)})
        }
        (ElicitationAnswer::Accept(_), None) => json!({"action": "accept"}),
        (ElicitationAnswer::Decline, _) => json!({"action": "decline"}),
        (ElicitationAnswer::Cancel, _) => json!({"action": "cancel"}),
    }
}

fn with_defaults(content: Option<Value>, schema: &Value) -> Value {
    let mut content = content.unwrap_or_else(|| json!({}));
    if let Some((given, fields)) = content.as_object_mut().zip(schema["properties"].as_object()) {
        for (name, default) in fields.iter().filter_map(|(name, field)| Some((name, field.get("default")?))) {
            given.entry(name).or_insert_with(|| default.clone());
        }
    }
    content
}
