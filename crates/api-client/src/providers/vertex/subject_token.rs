//! The token of another identity provider that a federation exchanges: from a file, a URL, a program or AWS.

use std::{path::Path, time::Duration};

use agent_core::ModelError;
use agent_process::Command;
use aws_credential_types::Credentials;
use bytes::Bytes;
use http::{Request, Uri};
use serde_json::{Value, json};

use super::sign_in::{MAX_FILE_BYTES, SignIn, field, read, transient_error};
use crate::{
    auth::{auth_error, sigv4},
    json::non_empty,
    options::trim,
};

const ALLOW_EXECUTABLES: &str = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES";
const DEFAULT_PROGRAM_TIMEOUT_MS: u64 = 30_000;
const DEFAULT_AWS_URL: &str = "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15";

impl SignIn {
    pub(super) async fn subject_token(&self, file: &Value) -> Result<String, ModelError> {
        let source = &file["credential_source"];
        let text = if !source["environment_id"].is_null() {
            return self.aws_token(source, field(file, "audience")?).await;
        } else if !source["executable"].is_null() {
            return self.program_token(&source["executable"]).await;
        } else if let Some(path) = non_empty(&source["file"]) {
            read(Path::new(path)).await.map_err(|cause| auth_error(format!("{path}: {cause}")))?
        } else {
            let headers = source["headers"].as_object().into_iter().flatten();
            let headers = headers.filter_map(|(name, value)| Some((name, value.as_str()?)));
            let secrets: Vec<_> = headers.clone().filter_map(|(_, value)| value.strip_prefix("Bearer ")).collect();
            let get = headers.fold(Request::get(field(source, "url")?), |get, (name, value)| get.header(name, value));
            self.send(get, String::new(), &secrets).await?
        };
        if source["format"]["type"] != "json" {
            return Ok(trim(&text).to_owned());
        }
        let name = field(&source["format"], "subject_token_field_name")?;
        Ok(field(&serde_json::from_str(&text).map_err(auth_error)?, name)?.to_owned())
    }

    /// Runs the program, unless its `output_file` still holds a valid token.
    async fn program_token(&self, program: &Value) -> Result<String, ModelError> {
        if let Some(path) = non_empty(&program["output_file"])
            && let Ok(Ok(token)) = read(Path::new(path)).await.as_deref().map(parse_program_output)
        {
            return Ok(token);
        }
        if self.variable(ALLOW_EXECUTABLES) != Some("1") {
            return Err(auth_error(format!("they name a program, which runs only with {ALLOW_EXECUTABLES}=1")));
        }
        let mut words = field(program, "command")?.split_whitespace();
        let timeout = Duration::from_millis(program["timeout_millis"].as_u64().unwrap_or(DEFAULT_PROGRAM_TIMEOUT_MS));
        let command = Command::new(words.next().unwrap_or_default()).args(words);
        let output =
            self.launcher.run(command.timeout(timeout).output_limit(MAX_FILE_BYTES)).await.map_err(auth_error)?;
        if !output.exit.success() {
            return Err(transient_error(format!("the program {}: {:.500}", output.exit, output.stderr.text().trim())));
        }
        parse_program_output(&output.stdout.text())
    }

    /// A signed, unsent `GetCallerIdentity` request, which Google sends to AWS to learn who we are.
    async fn aws_token(&self, source: &Value, audience: &str) -> Result<String, ModelError> {
        let region = match self.variable("AWS_REGION").or(self.variable("AWS_DEFAULT_REGION")) {
            Some(region) => region.to_owned(),
            // The instance names its zone, which is the region and a letter.
            None => self
                .ec2_metadata(source, field(source, "region_url")?)
                .await?
                .trim_end_matches(char::is_alphabetic)
                .into(),
        };
        let keys = if let Some((id, secret)) =
            self.variable("AWS_ACCESS_KEY_ID").zip(self.variable("AWS_SECRET_ACCESS_KEY"))
        {
            Credentials::new(id, secret, self.variable("AWS_SESSION_TOKEN").map(Into::into), None, "environment")
        } else {
            let url = field(source, "url")?;
            let url = format!("{}/{}", url.trim_end_matches('/'), self.ec2_metadata(source, url).await?);
            let role: Value = serde_json::from_str(&self.ec2_metadata(source, &url).await?).map_err(auth_error)?;
            let token = non_empty(&role["Token"]).map(Into::into);
            Credentials::new(field(&role, "AccessKeyId")?, field(&role, "SecretAccessKey")?, token, None, "instance")
        };
        let url = non_empty(&source["regional_cred_verification_url"]).unwrap_or(DEFAULT_AWS_URL);
        let url: Uri = url.replace("{region}", &region).parse().map_err(auth_error)?;
        let request = Request::post(&url).header("host", url.host().unwrap_or_default());
        let mut request =
            request.header("x-goog-cloud-target-resource", audience).body(Bytes::new()).map_err(auth_error)?;
        sigv4::sign(&mut request, keys, &region, "sts")?;
        let headers = request.headers().iter().map(|(name, value)| {
            let name = if name == "authorization" { "Authorization" } else { name.as_str() };
            json!({"key": name, "value": value.to_str().ok()})
        });
        let token = json!({"url": url.to_string(), "method": "POST", "headers": Value::from_iter(headers), "body": ""});
        Ok(form_urlencoded::byte_serialize(token.to_string().as_bytes()).collect())
    }

    async fn ec2_metadata(&self, source: &Value, url: &str) -> Result<String, ModelError> {
        let mut get = Request::get(url);
        if let Some(url) = non_empty(&source["imdsv2_session_token_url"]) {
            let put = Request::put(url).header("x-aws-ec2-metadata-token-ttl-seconds", 300).header("content-length", 0);
            get = get.header("x-aws-ec2-metadata-token", self.send(put, String::new(), &[]).await?);
        }
        Ok(self.send(get, String::new(), &[]).await?.trim().to_owned())
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.launcher.variable(name)?.to_str().filter(|value| !value.is_empty())
    }
}

fn parse_program_output(output: &str) -> Result<String, ModelError> {
    let output: Value = serde_json::from_str(output).map_err(|_| auth_error("the program's output is not JSON"))?;
    if output["success"] != true {
        let [code, message] = ["code", "message"].map(|name| output[name].as_str().unwrap_or_default());
        return Err(transient_error(format!("the program reported a failure: {code:.50} {message:.500}")));
    }
    if output["expiration_time"].as_i64().is_some_and(|time| time < jiff::Timestamp::now().as_second()) {
        return Err(transient_error("the program's token has expired".to_owned()));
    }
    let is_saml = output["token_type"] == "urn:ietf:params:oauth:token-type:saml2";
    Ok(field(&output, if is_saml { "saml_response" } else { "id_token" })?.to_owned())
}
