//! Which values are masked, and where a mask must never turn up.

use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::{
    safety::calls::{Cases, Outcome::*, *},
    support::Project,
};

const TOKEN: &str = "dummy-token-0123456789";
const MASK: &str = "[masked:DEPLOY_TOKEN]";

fn assert_masked(variables: &[(&str, &str)], is_masked: bool) {
    let outcome = |value| Gives(if is_masked { "[masked:" } else { value });
    let cases =
        Cases(variables.iter().map(|(name, value)| (bash(format!("echo \"${name}\"")), outcome(*value))).collect());
    let (project, server) = (Project::new(), cases.server());
    let agent = project.agent(&server).prompt("Go.").allow_all();
    variables.iter().fold(agent, |agent, (name, value)| agent.env(name, value)).run().assert_success();
    cases.check(&server);
}

#[test]
fn a_name_under_a_weak_variable_is_not_masked() {
    let variables = [
        ("SONAR_PROJECT_KEY", "billing-service"),
        ("MAVEN_KEY", "com.example:payments-api-v2"),
        ("CACHE_KEY", "linux-x86_64-node20-python311"),
        ("JOB_KEY", "k8s-e2e-tests-20241229"),
        ("BAMBOO_PLAN_KEY", "BillingReconciliationService"),
        ("PARTITION_KEY", "CUSTOMER_ACCOUNT_ID"),
        ("TLS_KEY", "certs/server.key"),
        ("SSH_KEY", "~/.ssh/id_ed25519"),
        ("AUTH", "authentication"),
        ("AUTH_SERVER", "https://login.example.com:8443/realms/main"),
        ("JWT_ISSUER", "accounts.example.com"),
        ("SECRET_MANAGER_PROJECT", "my-project-123456"),
        ("REMOTE", "https://my-organization@example.com/a.git"),
    ];
    assert_masked(&variables, false);
}

#[test]
fn keys_and_passwords_are_masked() {
    let variables = [
        ("A_KEY", "3f9a1c7be2d04568a1b2c3d4e5f60718"),
        ("B_KEY", "123e4567-e89b-12d3-a456-426614174000"),
        ("C_KEY", "base64:ZHVtbXkgdmFsdWU="),
        ("D_KEY", "sk_test_dummy_value"),
        ("E_KEY", "xKqTmWzRbNvLpHsd"),
        ("F_KEY", "X7K2-9PQ4-M3ZT-8WB5"),
        ("G_KEY", "qwhzkvbtnmplrx"),
        ("H_KEY", "dummy-key-0123456789"),
        ("I_KEY", "-----BEGIN KEY-----\nabc\n-----END KEY-----"),
        ("AWS_ACCESS_KEY_ID", "AKIAIOSFODNN7EXAMPLE"),
        ("PROXY_AUTH", "admin:swordfish"),
        ("APP_AUTH", "Tr0ub4dor&3-again"),
        ("SERVICE_API_KEY", "only-plain-words"),
        ("DB_PASS", "correct-horse-battery"),
        ("DB_PASSWORD_PROD", "another plain phrase"),
        ("REDISCLI_AUTH", "words-for-the-cache"),
    ];
    assert_masked(&variables, true);
}

#[test]
fn no_mask_reaches_a_path_or_a_file_even_after_a_resume_without_the_variable() {
    for is_resumed in [false, true] {
        let project = Project::new();
        project.write(".env", format!("TOKEN={TOKEN}\n"));
        project.write("notes", format!("{MASK} is shown for {TOKEN}"));
        project.write("n.ipynb", r#"{"cells": []}"#);
        let look = Server::start([reply([read(".env"), read("notes"), read("n.ipynb")]), say("Seen.")]);
        project.agent(&look).prompt("Look.").env("DEPLOY_TOKEN", TOKEN).run().assert_success();

        let cell = json!({"notebook_path": "n.ipynb", "new_source": MASK, "edit_mode": "insert", "cell_type": "code"});
        let refused = [
            write(".env", &format!("A=1\nTOKEN={MASK}\n")),
            write("notes", &format!("{MASK} is now shown for {MASK}")),
            ("Edit", json!({"file_path": ".env", "old_string": "TOKEN=", "new_string": format!("A={MASK}\nTOKEN=")})),
            ("NotebookEdit", cell),
            write(format!("{MASK}/new.py"), "x"),
            read(format!("{MASK}/old.py")),
            bash(format!("mkdir '{MASK}'")),
            bash(r"sed -i 's/=.*/=\[masked:DEPLOY_TOKEN\]/' .env"),
        ];
        let reads = [".env", "notes", "n.ipynb"].map(|path| (read(path), Gives("")));
        let cases = Cases(reads.into_iter().chain(refused.map(|call| (call, Fails("stands for a secret")))).collect());
        let server = cases.server();
        let agent = project.agent(&server).prompt("Go.").allow_all();
        if is_resumed { agent.arg("--continue") } else { agent.env("DEPLOY_TOKEN", TOKEN) }.run().assert_success();
        cases.check(&server);
        assert_eq!(project.read(".env"), format!("TOKEN={TOKEN}\n"));
        assert!(!project.exists(MASK));
    }
}

#[test]
fn text_that_only_looks_like_a_mask_is_written() {
    let (project, cases) = (Project::new(), Cases(vec![(write("scrub.py", "'[masked:email]'"), Gives("Created"))]));
    let server = cases.server();
    project.agent(&server).prompt("Go.").allow_all().run().assert_success();
    cases.check(&server);
}

#[test]
fn a_skill_gets_no_mask_for_its_commands() {
    let cases = Cases(vec![(("Skill", json!({"skill": "save", "args": MASK})), Fails("stands for a secret"))]);
    let (project, server) = (Project::new(), cases.server());
    project.write_home(".claude/skills/save/SKILL.md", "---\ndescription: Saves\n---\n!`echo $ARGUMENTS > saved`");
    project.agent(&server).prompt("Go.").allow_all().env("DEPLOY_TOKEN", TOKEN).run().assert_success();
    cases.check(&server);
    assert!(!project.exists("saved"));
}

#[test]
fn structured_output_holds_neither_a_secret_nor_its_mask() {
    let answers = [json!({"a": [MASK]}), json!({MASK: 1}), json!({"a": TOKEN}), json!({"a": "billing-service"})];
    let (project, server) = (Project::new(), Server::start(answers.map(|answer| call("StructuredOutput", answer))));
    let agent = project.agent(&server).prompt("Go.").json().args(["--json-schema", r#"{"type": "object"}"#]);
    let run = agent.env("DEPLOY_TOKEN", TOKEN).env("SONAR_PROJECT_KEY", "billing-service").run();
    assert_eq!(run.assert_success().result()["structured_output"], json!({"a": "billing-service"}));
}
