use agent_testkit::{Server, say};
use serde_json::json;

use super::driver::{assert_has, bash, hosted};
use crate::support::Project;

#[test]
fn flag_settings_apply_whole_or_not_at_all_and_replace_the_earlier_ones() {
    let steps = ["a", "b", "c"].map(|file| [bash(&format!("touch {file}")), say("Done.")]);
    let (project, server) = (Project::new(), Server::start(steps.into_iter().flatten().collect::<Vec<_>>()));
    let mut host = hosted(&project, &server).spawn();
    let settings = json!({"model": "sonnet", "effortLevel": "low", "permissions": {"allow": ["Bash(touch *)"]}});
    host.request("apply_flag_settings", json!({"settings": settings}));
    host.turn("One");
    for (settings, cause) in [
        (json!({"model": "haiku", "hooks": {}}), "hooks"),
        (json!({"model": "haiku", "permissions": {"deny": ["Bash(rm"]}}), "Bash(rm"),
        (json!({"permissions": {"deny": ["Bash"], "defaultMode": "bypassPermissions"}}), "bypassing"),
    ] {
        assert_has(host.refusal("apply_flag_settings", json!({"settings": settings})), cause);
    }
    host.turn("Two");
    assert_has(server.last_request().model(), "sonnet");
    assert_eq!(server.last_request().json()["output_config"]["effort"], "low");

    host.request("apply_flag_settings", json!({"settings": {"model": null, "effortLevel": null, "permissions": null}}));
    host.turn("Three");
    assert_eq!(["a", "b", "c"].map(|file| project.exists(file)), [true, true, false]);
    assert_has(server.last_request().model(), "opus");
    assert!(server.last_request().json()["output_config"]["effort"].is_null());
}

#[test]
fn a_managed_value_cannot_be_changed_and_a_style_keeps_its_name() {
    let (project, server) = (Project::new(), Server::start([]));
    let managed = r#"{"model": "sonnet", "outputStyle": "Explanatory"}"#;
    let mut host = hosted(&project, &server).args(["--managed-settings", managed]).spawn();
    assert_eq!(host.request("initialize", json!({}))["output_style"], "Explanatory");
    assert_has(host.refusal("apply_flag_settings", json!({"settings": {"model": "opus"}})), "managed settings");
}
