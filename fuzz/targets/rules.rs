//! Any list of rules is refused or works, and adding the same list as deny rules takes back all that it allowed.

#![no_main]

use agent_core::{Access, Behavior, Decision, PermissionPolicy, ToolUse, permission::split_rule_list};
use agent_fuzz::{scratch, two_texts};
use agent_permissions::Policy;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (list, subject) = two_texts(input);
    let (rules, root) = (split_rule_list(&list), scratch("project"));
    let plain = Policy::builder(&root).home(scratch("home"));
    let allowing = plain.clone().rules(Behavior::Allow, &rules, "allow");
    let both = allowing.clone().rules(Behavior::Deny, &rules, "deny");
    let (plain, Ok(allowing), Ok(both)) = (plain.build().unwrap(), allowing.build(), both.build()) else { return };

    for (tool, access) in [
        ("Read", Access::Read(root.join(&subject))),
        ("Edit", Access::Write(root.join(&subject))),
        ("WebFetch", Access::Fetch(subject.clone())),
        ("Agent", Access::Named(subject.clone())),
        ("Bash", Access::Command(subject.clone())),
    ] {
        let call = ToolUse::new("call", tool, serde_json::json!({"model": subject}));
        let [plain, allowing, both] =
            [&plain, &allowing, &both].map(|policy| policy.judge(&call, &access, &root) == Decision::Allow);
        assert!(allowing || !plain, "an allow rule took something away from {tool}");
        // `Edit` allows reading too but does not deny it, and an exception may reach further in a deny list.
        let is_symmetric = tool != "Read" && !list.contains('!');
        assert!(!(is_symmetric && both && !plain), "an allow rule beat the same deny rule for {tool}");
    }
});
