//! Scripted runs that draw each kind of JSON from the binary. Nothing that they show may depend on timing.

use std::{fs, path::Path};

use agent_testkit::{Answer, Script, Server, call, computed, error, say, think};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{exec, scratch::Scratch};

const HOOK_EVENTS: &[&str] = &[
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "PreToolUse",
    "SessionEnd",
    "SessionStart",
    "Stop",
    "SubagentStart",
    "SubagentStop",
    "UserPromptSubmit",
];

/// Each message, with the name of the place where a user meets it.
type Samples = Vec<(&'static str, Value)>;

struct Runs<'a> {
    agent: &'a Path,
    scratch: Scratch,
    samples: Samples,
}

pub(super) fn samples(agent: &Path) -> Result<Samples> {
    let scratch = Scratch::new(&[("a.txt", "one\n")])?;
    let hook =
        json!([{"hooks": [{"type": "command", "command": r#"cat > "$(mktemp ~/hooks/XXXXXX)""#, "timeout": 600}]}]);
    let hooks: Value = HOOK_EVENTS.iter().map(|event| (*event, hook.clone())).collect();
    fs::create_dir(scratch.home.join("hooks"))?;
    fs::write(scratch.home.join("settings.json"), json!({"hooks": hooks, "promptSuggestions": true}).to_string())?;

    let mut runs = Runs { agent, scratch, samples: Vec::new() };
    runs.whole_task()?;
    runs.failures()?;
    runs.slow_work()?;
    runs.host()?;
    runs.questions_to_the_host()?;
    runs.batch()?;
    runs.run("sessions", "sessions --json --session-dir ~/sessions", [], 0)?;
    for (source, place) in [("hook-input", "hooks"), ("session-file", "sessions"), ("recording", "recording.jsonl")] {
        runs.read(source, &runs.scratch.home.join(place))?;
    }
    Ok(runs.samples)
}

impl Runs<'_> {
    fn whole_task(&mut self) -> Result<()> {
        let session = "--output-format stream-json --settings ~/settings.json --session-dir ~/sessions --session work";
        let task = r#"-p Work --include-partial-messages --include-hook-events --forward-subagent-text \
            --fallback-model sonnet --record ~/recording.jsonl --until true --json-schema '{"type": "object"}' \
            --allowedTools Edit Write"#;
        let read = |file: &str| call("Read", json!({"file_path": file}));
        let todos = json!([{"content": "Edit", "status": "in_progress", "activeForm": "Editing"}]);
        let answers = [
            error(429, "Slow down").header("retry-after-ms", 1),
            error(404, "No such model"),
            think("Look first.").say("Reading.").call("Read", json!({"file_path": "a.txt"})),
            read("missing.txt"),
            call("Edit", json!({"file_path": "a.txt", "old_string": "one", "new_string": "two"})),
            call("Write", json!({"file_path": "b.txt", "content": "new\n"})),
            call("Glob", json!({"pattern": "*.txt"})),
            call("Grep", json!({"pattern": "two"})),
            call("TodoWrite", json!({"todos": todos})),
            call("Bash", json!({"command": "cat a.txt"})),
            call("Bash", json!({"command": "make install"})),
            call("Agent", json!({"description": "Check", "prompt": "Check a.txt", "subagent_type": "general-purpose"})),
            read("a.txt"),
            say("It says two."),
            say("Done."),
            call("StructuredOutput", json!({"done": true})),
        ];
        self.run("output", &format!("{session} {task}"), answers, 0)?;
        self.run("output", &format!("{session} -p '/compact briefly'"), [], 0)?;
        self.run("output", &format!("{session} -p /clear"), [], 0)
    }

    fn failures(&mut self) -> Result<()> {
        let run = "-p Work --output-format stream-json --no-session-persistence";
        self.run("output", run, [error(400, "Malformed")], 1)?;
        self.run("output", &format!("{run} --max-turns 1"), [call("Glob", json!({"pattern": "*"}))], 3)?;
        self.run("output", &format!("{run} --max-budget-usd 0.000001"), [], 3)?;
        self.run("output", &format!(r#"{run} --json-schema '{{"type": "object"}}'"#), [], 1)?;
        self.run("output", &format!("{run} --until false"), [], 1)
    }

    fn slow_work(&mut self) -> Result<()> {
        let hook = json!([{"hooks": [{"type": "command", "command": "sleep 1.1; echo ready"}]}]);
        let settings = json!({"hooks": {"SessionStart": hook}});
        let stop = computed(|request| {
            let started = request.result_texts().concat();
            let id = started.split([' ', '.']).skip_while(|word| *word != "task").nth(1);
            call("TaskStop", json!({"task_id": id}))
        });
        let answers = [call("Bash", json!({"command": "sleep 600", "run_in_background": true})), stop];
        let run = "-p /unknown --output-format stream-json --include-hook-events --no-session-persistence";
        self.run("output", &format!("{run} --allowedTools Bash --settings '{settings}'"), answers, 0)
    }

    /// The host's input ends once the agent has asked, which fails the request.
    fn questions_to_the_host(&mut self) -> Result<()> {
        let hooks = json!({"PreToolUse": [{"hookCallbackIds": ["guard"]}]});
        let setups = [json!({}), json!({"hooks": hooks}), json!({"sdkMcpServers": ["own"]})];
        for mut request in setups {
            request["subtype"] = "initialize".into();
            let opening = json!({"type": "control_request", "request_id": "initialize", "request": request});
            let prompt = json!({"type": "user", "message": {"role": "user", "content": "Work"}});
            let host =
                format!("echo '{opening}'; echo '{prompt}'; until grep -q control_request ~/said; do sleep 0.05; done");
            let flags = "--input-format stream-json --output-format stream-json --permission-prompt-tool stdio";
            let agent = format!(r#""$0" {flags} --no-session-persistence > ~/said"#);
            let script = format!(": > ~/said; ({host}) | {agent} && grep control_request ~/said");
            self.run_script("host", &script, [call("Bash", json!({"command": "touch new.txt"}))], 0)?;
        }
        Ok(())
    }

    fn host(&mut self) -> Result<()> {
        let requests = [
            json!({"subtype": "initialize"}),
            json!({"subtype": "interrupt", "cancel_queued": true}),
            json!({"subtype": "set_permission_mode", "mode": "acceptEdits"}),
            json!({"subtype": "set_model", "model": "default"}),
            json!({"subtype": "get_context_usage"}),
            json!({"subtype": "mcp_status"}),
            json!({"subtype": "unknown"}),
        ];
        let wrap =
            |request: Value| json!({"type": "control_request", "request_id": request["subtype"], "request": request});
        let prompt = json!({"type": "user", "message": {"role": "user", "content": "Work"}});
        let input: String = requests.map(wrap).into_iter().chain([prompt]).map(|line| format!("{line}\n")).collect();
        fs::write(self.scratch.home.join("host.jsonl"), input)?;
        let formats = "--input-format stream-json --output-format stream-json";
        self.run("host", &format!("{formats} --replay-user-messages --no-session-persistence < ~/host.jsonl"), [], 0)
    }

    fn batch(&mut self) -> Result<()> {
        let tasks = [
            json!({"id": "passes", "prompt": "Work", "worktree": true, "until": "true"}),
            json!({"id": "fails", "prompt": "Work", "until": "false"}),
        ];
        fs::write(self.scratch.home.join("tasks.jsonl"), tasks.map(|task| format!("{task}\n")).concat())?;
        let write = call("Write", json!({"file_path": "c.txt", "content": "new\n"}));
        self.run("batch", "batch ~/tasks.jsonl --out ~/out --jobs 1 --allowedTools Edit Write", [write], 1)?;
        let out = self.scratch.home.join("out");
        ["batch.json", "started"].iter().try_for_each(|place| self.read("batch-state", &out.join(place)))
    }

    /// `arguments` are shell text. A model that is asked for more than these answers says that it is done.
    fn run<const N: usize>(
        &mut self,
        source: &'static str,
        arguments: &str,
        answers: [Answer; N],
        code: i32,
    ) -> Result<()> {
        self.run_script(source, &format!("exec \"$0\" {arguments}"), answers, code)
    }

    /// In the script, `$0` is the binary.
    fn run_script<const N: usize>(
        &mut self,
        source: &'static str,
        script: &str,
        answers: [Answer; N],
        code: i32,
    ) -> Result<()> {
        let server = Server::start(Script::new(answers.into_iter().chain(std::iter::repeat_with(|| say("Done.")))));
        let mut shell = self.scratch.client("sh", server.url());
        let output = exec::capture(shell.args(["-c", script]).arg(self.agent))?;
        ensure!(output.status.code() == Some(code), "`{script}` should exit with {code}: {output}");
        self.samples.extend(output.json_lines()?.into_iter().map(|message| (source, message)));
        Ok(())
    }

    /// Takes the JSON in this file, or in those under this folder.
    fn read(&mut self, source: &'static str, path: &Path) -> Result<()> {
        if path.is_dir() {
            let saved_outputs = path.ends_with("tool-results");
            return if saved_outputs {
                Ok(())
            } else {
                fs::read_dir(path)?.try_for_each(|entry| self.read(source, &entry?.path()))
            };
        }
        for message in serde_json::Deserializer::from_slice(&fs::read(path)?).into_iter() {
            self.samples.push((source, message?));
        }
        Ok(())
    }
}
