//! The skills extension: a server lists each skill with a manifest, and serves its files as resources.
//!
//! A served skill is only text for the model. Its inline commands, hooks and `allowed-tools` have no effect.

use std::sync::Arc;

use agent_core::TraceContext;
use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{SKILL_MD, Skill, SkillResources};
use serde::Deserialize;
use serde_json::{Value, json};
use yaml_rust2::{Event, Yaml, parser::Parser};

use crate::server::Server;

/// The valid entries of `skills/list`, and what is wrong with the others.
pub(crate) fn parse(entries: &[Value]) -> (Vec<Skill>, Vec<String>) {
    let (mut skills, mut problems) = (Vec::new(), Vec::new());
    for entry in entries {
        let skill = Skill::deserialize(entry).map_err(|error| error.to_string());
        match skill.and_then(|skill| skill.validate().map_err(|error| error.to_string()).map(|()| skill)) {
            Ok(skill) => skills.push(skill),
            Err(problem) => {
                problems.push(format!("the skill {:.200} is left out: {problem:.300}", entry["uri"].to_string()))
            }
        }
    }
    (skills, problems)
}

/// The skill as an entry of a list of resources.
pub(crate) fn as_resource(skill: &Skill) -> Value {
    json!({"uri": skill.uri, "name": skill.name(), "description": skill.frontmatter.description})
}

/// The innermost skill that holds this resource.
pub(crate) fn holding<'a>(skills: &'a [Skill], uri: &str) -> Option<&'a Skill> {
    let holds = |skill: &&Skill| skill.uri.strip_suffix(SKILL_MD).is_some_and(|folder| uri.starts_with(folder));
    skills.iter().filter(holds).max_by_key(|skill| skill.uri.len())
}

/// Reads one file of a skill. No file is given unless the skill's `SKILL.md` is the one that was listed.
pub(crate) async fn read(
    server: &Arc<Server>,
    skill: &Skill,
    uri: &str,
    trace: Option<&TraceContext>,
) -> Result<Value, String> {
    let refuse = |cause: String| format!("The skill `{}` is not as its server listed it: {cause}.", skill.name());
    let fetch = async |uri: &str| {
        let listed = match &skill.resources {
            SkillResources::Files(files) => {
                Some(files.iter().find(|file| file.uri == uri).ok_or_else(|| refuse(format!("it has no file {uri}")))?)
            }
            _ => None,
        };
        let answer = server.request("resources/read", json!({"uri": uri}), trace).await?;
        let content = answer["contents"][0].clone();
        let bytes = match (content["text"].as_str(), content["blob"].as_str()) {
            (Some(text), _) => Some(text.as_bytes().to_vec()),
            (None, blob) => blob.and_then(|blob| BASE64_STANDARD.decode(blob).ok()),
        };
        let bytes = bytes.ok_or_else(|| refuse(format!("{uri} has no content")))?;
        listed.map_or(Ok(()), |file| file.verify(&bytes)).map_err(|error| refuse(error.to_string()))?;
        Ok::<_, String>((content, bytes))
    };
    let (main, bytes) = fetch(&skill.uri).await?;
    if !has_front_matter(&String::from_utf8_lossy(&bytes), &json!(skill.frontmatter)) {
        return Err(refuse("its front matter differs".to_owned()));
    }
    if uri == skill.uri { Ok(main) } else { Ok(fetch(uri).await?.0) }
}

/// Front matter is the first document of a YAML stream, so the parser never reaches the Markdown after it.
fn has_front_matter(text: &str, expected: &Value) -> bool {
    let text = text.trim_start_matches('\u{feff}');
    let mut parser = Parser::new_from_str(text);
    let mut events = std::iter::from_fn(|| parser.next_token().ok().map(|(event, _)| event));
    // The first two events start the stream and the document.
    text.starts_with("---") && events.nth(2).is_some_and(|first| is_same(first, &mut events, expected))
}

/// Compares the YAML value that starts at `first` with a JSON one, whose size and depth bound the work.
fn is_same(first: Event, events: &mut impl Iterator<Item = Event>, expected: &Value) -> bool {
    match (first, expected) {
        (Event::Scalar(text, ..), Value::String(expected)) => text == *expected,
        (Event::Scalar(text, ..), _) => match Yaml::from_str(&text) {
            Yaml::Integer(number) => expected.as_f64() == Some(number as f64),
            Yaml::Boolean(flag) => *expected == flag,
            Yaml::Null => expected.is_null(),
            other => other.as_f64().is_some_and(|number| expected.as_f64() == Some(number)),
        },
        (Event::SequenceStart(..), Value::Array(items)) => {
            items.iter().all(|item| events.next().is_some_and(|first| is_same(first, events, item)))
                && events.next() == Some(Event::SequenceEnd)
        }
        (Event::MappingStart(..), Value::Object(fields)) => {
            let mut left: std::collections::BTreeMap<_, _> = fields.iter().collect();
            loop {
                let value = match events.next() {
                    Some(Event::Scalar(key, ..)) => left.remove(&key),
                    end => return end == Some(Event::MappingEnd) && left.is_empty(),
                };
                if !value.zip(events.next()).is_some_and(|(value, first)| is_same(first, events, value)) {
                    return false;
                }
            }
        }
        _ => false,
    }
}
