use std::borrow::Cow;

use agent_core::{
    Access, Block, OutputKind, PartError, StateChange, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::{CallEffects, Concurrency, names},
};
use serde_json::{Value, json};

use super::{Listing, Skills, told_key};
use crate::{library::Skill, markdown::one_line};

const DESCRIPTION: &str = "Loads a skill: instructions written for one kind of task. When a skill below fits the \
    task, load it before you start, and follow it.\n";

pub(super) struct SkillTool {
    skills: Skills,
    spec: ToolSpec,
}

impl SkillTool {
    pub(super) fn new(skills: Skills) -> Option<Self> {
        let listing = Some(Listing::of(skills.library.skills()).text).filter(|text| !text.is_empty())?;
        let schema = json!({
            "type": "object",
            "properties": {
                "skill": {"type": "string", "description": "Its name"},
                "args": {"type": "string", "description": "Its arguments, if any"},
            },
            "required": ["skill"],
        });
        let spec = ToolSpec::new(names::SKILL, format!("{DESCRIPTION}{listing}"), schema);
        Some(Self { skills, spec })
    }

    fn chosen<'a>(&self, input: &'a Value) -> Result<(Cow<'_, Skill>, &'a str), String> {
        let name = input["skill"].as_str().ok_or("`skill` must be the name of a skill, as a string.")?;
        let name = name.trim().trim_start_matches('/');
        let arguments = if input["args"].is_null() { Some("") } else { input["args"].as_str() };
        match self.skills.library.skill(name) {
            Some(skill) if skill.for_model => Ok((skill, arguments.ok_or("`args` must be one string.")?)),
            Some(skill) if skill.is_off => Err(format!("`{name}` is turned off. Go on without it.")),
            Some(_) => Err(format!("Only the user may start `{name}`. Go on without it.")),
            None => {
                Err(format!("There is no skill `{}`. Use a name from this tool's description.", one_line(name, 128)))
            }
        }
    }
}

#[async_trait]
impl Tool for SkillTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&[])
    }

    fn inspect(&self, input: &Value, _: &ToolContext) -> Result<CallEffects, PartError> {
        let (skill, _) = self.chosen(input)?;
        Ok(CallEffects::new(Access::Named(skill.name.clone()), Concurrency::Exclusive))
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        let load = async {
            let (skill, arguments) = self.chosen(&call.input)?;
            let rendered = self.skills.apply(&skill, arguments, &call.id, context.cwd(), &context.scope).await?;
            let reads: Vec<_> = rendered.files.iter().flat_map(|file| file.changes.clone()).collect();
            let texts = std::iter::once(rendered.text).chain(rendered.files.into_iter().map(|file| file.text));
            let mut output = ToolOutput::blocks(texts.map(Block::text).collect());
            output.kind = OutputKind::File;
            output.details = json!({"success": true, "commandName": skill.name});
            output.changes = reads.into_iter().chain([StateChange::Announced(told_key(&skill.name))]).collect();
            output.overrides = Some(rendered.overrides);
            Ok::<_, String>(output)
        };
        load.await.unwrap_or_else(ToolOutput::error)
    }
}
