use serde_json::Value;

use super::Encoder;
use crate::{Framing, prompt::string};

/// Server-sent events.
pub(super) struct Sse {
    framing: Vec<Framing>,
    started: bool,
}

impl Sse {
    pub(super) fn new(framing: &[Framing]) -> Self {
        Self { framing: framing.to_vec(), started: false }
    }

    pub(super) fn frame(&mut self, name: Option<&str>, data: &str) -> Vec<u8> {
        let first = !std::mem::replace(&mut self.started, true);
        let has = |framing| self.framing.contains(&framing);
        let space = if has(Framing::NoSpace) { "" } else { " " };
        let end = if has(Framing::CrLf) { "\r\n" } else { "\n" };
        let mut frame = String::from(if first && has(Framing::Bom) { "\u{feff}" } else { "" });
        if has(Framing::Comments) {
            frame += &format!(": keep-alive{end}{end}");
        }
        if let Some(name) = name.filter(|_| !has(Framing::NoEventNames)) {
            frame += &format!("event:{space}{name}{end}");
        }
        frame.extend(data.lines().map(|line| format!("data:{space}{line}{end}")));
        (frame + end).into_bytes()
    }
}

impl Encoder for Sse {
    fn content_type(&self) -> &'static str {
        "text/event-stream; charset=utf-8"
    }

    fn event(&mut self, event: &Value) -> Vec<u8> {
        let name = string(&event["type"]);
        let data =
            if self.framing.contains(&Framing::MultilineData) { format!("{event:#}") } else { event.to_string() };
        let mut bytes = self.frame(Some(name), &data);
        if name == "message_stop" && self.framing.contains(&Framing::DoneMarker) {
            bytes.extend(self.frame(None, "[DONE]"));
        }
        bytes
    }

    fn garbage(&mut self) -> Vec<u8> {
        self.frame(Some("content_block_delta"), r#"{"type":"content_block_delta","ind"#)
    }
}
