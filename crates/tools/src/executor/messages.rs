//! What the model is told of a call that did not run to its end.

use std::any::Any;

pub(super) const INTERRUPTED_BEFORE: &str = "Not run: the turn was interrupted before this call began.";
pub(super) const INTERRUPTED_DURING: &str =
    "The turn was interrupted while this call ran, so it may have done part of its work. Check before you repeat it.";
pub(super) const TURN_ENDED: &str = "Not run: the turn was ended at an earlier call.";
pub(super) const NOBODY_TO_ASK: &str = "Nobody can be asked for permission in this run.";

pub(super) fn denial(reason: &str, allow_rules: &[String]) -> String {
    let rules = match allow_rules {
        [] => String::new(),
        [rule] => format!("\nThe allow rule `{rule}` would have permitted it."),
        rules => format!("\nThe allow rules `{}` together would have permitted it.", rules.join("`, `")),
    };
    format!(
        "Permission denied, so the call did not run. {reason}{rules}\n\
         Do not repeat it or try to get round the denial. Go on with what is permitted, and say what you could not do."
    )
}

pub(super) fn hook_objection(objection: &str, guard_failed: bool) -> String {
    if guard_failed {
        format!("A PreToolUse hook failed to answer, and a call does not run unchecked: {objection}")
    } else {
        format!("A PreToolUse hook refused it: {objection}")
    }
}

pub(super) fn mask_in_arguments(mask: &str) -> String {
    format!(
        "Not run: {mask} stands for a secret that you are not shown, and this tool could store the mask in the \
         secret's place. Leave it out, or give the variable's name."
    )
}

pub(super) fn panic(tool: &str, payload: &(dyn Any + Send)) -> String {
    let owned = || payload.downcast_ref::<String>().map(String::as_str);
    let cause = payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no cause given");
    format!("The {tool} call crashed ({cause}). It may have done part of its work; check before you repeat it.")
}
