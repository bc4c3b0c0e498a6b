//! What must hold of every request.

use std::{
    collections::{HashSet, VecDeque},
    sync::LazyLock,
};

use agent_core::{Block, Message, Request, RequestPurpose, Role};
use agent_testkit::Rules;

use crate::world::WorldState;

pub(crate) const LAST_CALL: &str = "Make this your last reply";
pub(crate) const SIDE_QUESTION: &str = "How far are you?";

static RULES: LazyLock<Rules> = LazyLock::new(|| Rules::new().window(u64::MAX));

#[derive(Default)]
pub(crate) struct RequestLog {
    /// The last round's request, and its epoch.
    last: Option<(u32, Request)>,
    /// The requests that were answered with thinking. A signature is a place in this list.
    signed_for: Vec<Request>,
}

impl RequestLog {
    pub(crate) fn sign(&mut self, request: &Request) -> String {
        self.signed_for.push(request.clone());
        (self.signed_for.len() - 1).to_string()
    }

    fn check_thinking(&self, request: &Request, at: usize, signature: &str) {
        let signed_for = &self.signed_for[signature.parse::<usize>().expect("only signed thinking is sent")];
        let is_unchanged = signed_for.prefix == request.prefix && *signed_for.messages == request.messages[..at];
        assert!(is_unchanged, "the thinking of message {at} follows another history than it was signed for");
    }

    fn check_shape(&self, request: &Request, after_pause: bool) {
        let role_of = |message: Option<&Message>| message.map(Message::role);
        assert_eq!(role_of(request.messages.first()), Some(Role::User), "the first message is not the user's");
        assert!(after_pause || role_of(request.messages.last()) == Some(Role::User), "the last message is a reply");
        let (mut ids, mut open) = (HashSet::new(), VecDeque::new());
        for (at, message) in request.messages.iter().enumerate() {
            assert!(message.content().last().is_some_and(|last| !last.is_thinking()), "message {at} says nothing");
            let is_reply = message.role() == Role::Assistant;
            assert!(!is_reply || open.is_empty(), "{open:?} have no result before message {at}");
            for block in message.content() {
                assert!(!block.is_blank(), "message {at} has blank text");
                match block {
                    Block::ToolUse(call) => {
                        let is_plain =
                            call.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
                        assert!(is_plain && !call.id.is_empty() && ids.insert(&call.id), "bad id {:?}", call.id);
                        assert!(is_reply && call.input.is_object(), "message {at} has a bad call");
                        open.push_back(&call.id);
                    }
                    Block::ToolResult(result) => {
                        assert_eq!(open.pop_front(), Some(&result.tool_use_id), "message {at} answers the wrong call");
                        assert!(
                            !is_reply && !result.content.iter().any(Block::is_blank),
                            "message {at} has a bad result"
                        );
                    }
                    Block::Thinking(thinking) => self.check_thinking(request, at, &thinking.signature),
                    _ => assert!(is_reply || open.is_empty(), "message {at} comes between calls and results"),
                }
            }
        }
        assert!(open.is_empty(), "{open:?} have no result");
    }
}

/// Checks a request of the conversation. Gives how many messages it shares with the last one of its epoch.
pub(crate) fn check(state: &mut WorldState, request: &Request, tokens: u64) -> Option<usize> {
    let WorldState { sent, disk, setup, .. } = state;
    sent.check_shape(request, disk.last_reply_paused);
    if setup.audited {
        let rules = RULES.clone().after_pause(disk.last_reply_paused);
        rules.validate_request(request).unwrap_or_else(|rejection| panic!("the API rejects this: {rejection}"));
    }
    let mut messages = request.messages.iter();
    assert!(disk.pinned.iter().all(|pinned| messages.any(|sent| sent == pinned)), "the user's words were lost");

    let earlier = sent.last.as_ref().filter(|(epoch, _)| *epoch == disk.epoch).map(|(_, earlier)| earlier);
    // `/btw` records nothing, so the epoch that a new tool list starts for it is not on the disk.
    let is_side_question = request.messages.last().is_some_and(|last| last.text().contains(SIDE_QUESTION));
    let earlier = earlier.filter(|earlier| !is_side_question || earlier.prefix == request.prefix);
    let extends =
        |earlier: &Request| earlier.prefix == request.prefix && request.messages.starts_with(&earlier.messages);
    assert!(earlier.is_none_or(extends), "the past changed inside an epoch");
    let shared = earlier.map(|earlier| earlier.messages.len());
    if request.purpose == RequestPurpose::Main {
        assert!(tokens <= setup.window() || !setup.is_predictable(), "{tokens} tokens overflow the window");
        sent.last = Some((disk.epoch, request.clone()));
    }
    shared
}
