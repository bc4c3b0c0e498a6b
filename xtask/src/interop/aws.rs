//! botocore signs the binary's requests again, and reads the frames of the testkit's Bedrock.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use agent_testkit::{Fault, Server, say};
use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use crate::{exec, install, scratch::Scratch, workspace::Workspace};

const TEXT: &str = "Grüße, 世界 🦀";
const ARN: &str = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc";

struct Botocore {
    python: PathBuf,
    script: PathBuf,
    scratch: Scratch,
}

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let botocore = Botocore {
        python: install::pip(workspace, "botocore", &["botocore==1.45.8"])?.join("python"),
        script: workspace.root.join("xtask/interop/aws/peer.py"),
        scratch: Scratch::new(&[])?,
    };
    // Colons, slashes and queries are where signers differ.
    for (model, base, session_token) in [
        ("opus", "", ""),
        ("claude-haiku-4-5", "", "session/token+=="),
        (ARN, "", ""),
        ("opus", "/gateway/aws/?team=a%20b&env=ci", ""),
    ] {
        botocore.agrees_with_signature(agent, model, base, session_token)?;
    }
    for (fault, failure) in [
        (None, None),
        (Some(Fault::Error(429)), Some("throttlingException")),
        (Some(Fault::Error(529)), Some("serviceUnavailableException")),
        (Some(Fault::Error(400)), Some("validationException")),
        (Some(Fault::Garbage), Some("ChecksumMismatch")),
    ] {
        botocore.reads_stream(fault, failure)?;
    }
    Ok(())
}

impl Botocore {
    fn with_keys(&self, program: &Path, session_token: &str) -> Command {
        let mut command = self.scratch.command(program);
        command.env("AWS_ACCESS_KEY_ID", "DUMMYKEYID").env("AWS_SECRET_ACCESS_KEY", "dummy/secret+key");
        command.env("AWS_SESSION_TOKEN", session_token).env("AWS_DEFAULT_REGION", "eu-west-1");
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }

    fn ask(&self, job: &str, argument: impl AsRef<OsStr>) -> Result<Value> {
        Ok(exec::read(self.with_keys(&self.python, "").arg(&self.script).arg(job).arg(argument))?.parse()?)
    }

    fn agrees_with_signature(&self, agent: &Path, model: &str, base: &str, session_token: &str) -> Result<()> {
        let server = Server::start(say("Hi"));
        let mut command = self.with_keys(agent, session_token);
        command.env("ANTHROPIC_BEDROCK_BASE_URL", format!("{}{base}", server.url()));
        let output = exec::capture(command.args(["-p", TEXT, "--provider", "bedrock", "--model", model]))?;
        ensure!(output.status.success(), "the run failed: {output}");

        let request = server.request(0);
        let must_be_signed = request.headers().filter(|(name, _)| *name == "host" || name.starts_with("x-amz-"));
        let headers: Map<_, _> = must_be_signed.map(|(name, value)| (name.to_owned(), value.into())).collect();
        let (url, file) = (format!("{}{}", server.url(), request.path()), self.scratch.home.join("request.json"));
        fs::write(
            &file,
            json!({"url": url, "headers": headers, "body": str::from_utf8(request.bytes())?}).to_string(),
        )?;
        let (ours, theirs) = (request.header("authorization"), self.ask("sign", &file)?);
        ensure!(ours.is_some() && ours == theirs.as_str(), "{url} was signed {ours:?}, and by botocore {theirs}");
        println!("same signature: {}", request.path());
        Ok(())
    }

    fn reads_stream(&self, fault: Option<Fault>, failure: Option<&str>) -> Result<()> {
        let server = Server::start(fault.into_iter().fold(say(TEXT).split_every(11), |reply, fault| reply.fail(fault)));
        let read = self.ask("invoke", server.url())?;
        let events = || read["events"].as_array().into_iter().flatten();
        let text: String = events().filter_map(|event| event["delta"]["text"].as_str()).collect();
        let is_whole = events().any(|event| event["type"] == "message_stop");
        ensure!(
            text == TEXT && read["failure"].as_str() == failure && is_whole == fault.is_none(),
            "of a stream with the fault {fault:?}, botocore read {read}"
        );
        println!("read {} events, then {}", events().count(), failure.unwrap_or("the end"));
        Ok(())
    }
}
