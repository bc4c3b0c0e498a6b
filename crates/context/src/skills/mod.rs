//! Runs skills and commands, for a user's `/name` and a model's `Skill` call alike.

mod awk;
mod inline;
mod listing;
mod script;
mod subfolders;
mod template;
mod tool;

use std::{path::Path, sync::Arc};

use agent_core::{
    Attachment, AttachmentSource, Behavior, Block, CommandInfo, Id, PartError, PermissionPolicy, PromptExpander, Scope,
    SubagentTask, Tool, async_trait,
    context::{Expansion, TurnOverrides, parse_slash_command},
    permission::PermissionUpdate,
    subagent::Spawner,
};
use agent_process::Launcher;
use serde_json::Value;

pub(crate) use self::listing::Listing;
use self::{
    script::InlineCommand,
    subfolders::SubfolderSkills,
    template::{Segment, Substitutions, segments},
};
use crate::{FileMentions, Library, library::Skill, markdown::references};

const MAX_INLINE_COMMANDS: usize = 32;

/// Runs the skills and commands of a [`Library`]: as a [`PromptExpander`] for `/name arguments`, and as a
/// [`tool`](Self::tool).
///
/// It adds a skill's rules to the policy itself, as [`PermissionUpdate::TurnRules`].
/// So end every turn with [`PermissionUpdate::EndTurn`], also one whose expansion failed.
#[derive(Clone, derive_more::Debug)]
#[debug("Skills({library:?})")]
#[must_use]
pub struct Skills {
    library: Library,
    policy: Arc<dyn PermissionPolicy>,
    launcher: Launcher,
    spawner: Option<Arc<dyn Spawner>>,
    start_hooks: Option<Arc<StartHooks>>,
    secrets: Option<(Vec<String>, Arc<CommandTest>)>,
}

type CommandTest = dyn Fn(&str, &Path) -> bool + Send + Sync;
type StartHooks = dyn Fn(SkillHooks<'_>) -> Result<Vec<String>, PartError> + Send + Sync;

/// The hooks in the front matter of a skill that is being used.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SkillHooks<'a> {
    /// The skill's name.
    pub skill: &'a str,
    /// The hooks, as in settings.
    pub hooks: &'a Value,
    variables: &'a [(&'static str, String)],
}

impl SkillHooks<'_> {
    /// The variables that the hooks may name, such as `CLAUDE_SKILL_DIR`, with their values.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().map(|(name, value)| (*name, value.as_str()))
    }
}

/// A skill with its arguments filled in and its inline commands run.
struct RenderedSkill {
    text: String,
    files: Vec<Attachment>,
    overrides: TurnOverrides,
}

impl Skills {
    /// The policy judges inline commands and `@file` mentions, and the launcher runs the commands.
    pub fn new(library: Library, policy: Arc<dyn PermissionPolicy>, launcher: Launcher) -> Self {
        Self { library, policy, launcher, spawner: None, start_hooks: None, secrets: None }
    }

    /// Keeps these variables, and any exported secret, from each inline command for which `test` holds, given its text and
    /// its folder.
    pub fn withhold(self, names: Vec<String>, test: impl Fn(&str, &Path) -> bool + Send + Sync + 'static) -> Self {
        Self { secrets: Some((names, Arc::new(test))), ..self }
    }

    /// Sets the spawner for skills with `context: fork`. Without one, they run in the conversation itself.
    pub fn spawner(self, spawner: Arc<dyn Spawner>) -> Self {
        Self { spawner: Some(spawner), ..self }
    }

    /// Calls `start` whenever a skill that has hooks is used. It returns notices for the user, or why the skill fails.
    /// Without it, such a skill runs with a notice.
    pub fn hooks(
        self,
        start: impl Fn(SkillHooks<'_>) -> Result<Vec<String>, PartError> + Send + Sync + 'static,
    ) -> Self {
        Self { start_hooks: Some(Arc::new(start)), ..self }
    }

    /// The `Skill` tool, if there is a skill that a model may use.
    pub fn tool(&self) -> Option<Arc<dyn Tool>> {
        tool::SkillTool::new(self.clone()).map(|tool| Arc::new(tool) as _)
    }

    /// Tells one conversation of each subfolder's skills, once the model reads or changes a file there.
    pub fn of_subfolders(&self) -> Arc<dyn AttachmentSource> {
        let has_tool = self.library.skills().any(|skill| skill.for_model);
        Arc::new(SubfolderSkills { library: self.library.clone(), has_tool, has_begun: false.into() })
    }

    async fn apply(
        &self,
        skill: &Skill,
        arguments: &str,
        call_id: &str,
        cwd: &Path,
        scope: &Scope,
    ) -> Result<RenderedSkill, String> {
        let rendered = async {
            let rendered = self.render(skill, arguments, cwd, scope).await?;
            self.start_hooks_of(skill, scope).await?;
            // A subagent that forked in turn could go on doing so with the same skill.
            match self.spawner.as_deref().filter(|_| skill.forks && scope.subagent.is_none()) {
                Some(spawner) => self.fork(spawner, skill, rendered, call_id, scope).await,
                None => Ok(rendered),
            }
        };
        rendered.await.map_err(|cause| format!("/{} failed: {cause}", skill.name))
    }

    async fn start_hooks_of(&self, skill: &Skill, scope: &Scope) -> Result<(), String> {
        let Some(hooks) = &skill.hooks else { return Ok(()) };
        let notices = match &self.start_hooks {
            Some(start) => start(SkillHooks { skill: &skill.name, hooks, variables: &skill.variables })?,
            None => vec![format!("The hooks of /{} do not run here.", skill.name)],
        };
        for notice in notices {
            scope.events.notice(notice).await;
        }
        Ok(())
    }

    async fn render(&self, skill: &Skill, arguments: &str, cwd: &Path, scope: &Scope) -> Result<RenderedSkill, String> {
        let values = Substitutions::new(skill, arguments, Some(scope.session_id.to_string()));
        let segments = segments(&skill.body);
        let mut overrides = skill.overrides.clone();
        self.grant(&mut overrides.allowed_tools, skill, scope).await;
        let mut scripts = self.permitted_scripts(skill, &segments, &values, cwd, scope).await?.into_iter();
        // `prose` is the text less the commands' output, which must not be able to name files.
        let (mut text, mut prose, mut took_argument) = (heading(skill), String::new(), false);
        for segment in segments {
            match segment {
                Segment::Text(part) => {
                    let from = prose.len();
                    took_argument |= values.fill(part, &mut prose)?;
                    text.push_str(&prose[from..]);
                }
                Segment::Command(command) => match scripts.next() {
                    Some(script) => {
                        took_argument |= script.took_argument;
                        text += &self.run(script, cwd, scope).await?;
                    }
                    None => text += &not_run(command),
                },
            }
        }
        if !took_argument && !values.all.is_empty() {
            text += &format!("\n\nArguments: {}", values.all);
        }
        // Mentions in the arguments are the prompt's own, and attached as such.
        let own: std::collections::HashSet<_> = references(arguments).into_iter().collect();
        let named = references(&prose).into_iter().filter(|path| !own.contains(path)).collect();
        let files = FileMentions::new(self.policy.clone()).attach(named, skill.source.boundary.clone(), scope).await;
        Ok(RenderedSkill { text, files, overrides })
    }

    /// Adds a skill's allow rules to the policy. Those that it refuses are dropped with a notice, which only narrows.
    async fn grant(&self, rules: &mut Vec<String>, skill: &Skill, scope: &Scope) {
        let Err(cause) = self.add_turn_rules(Behavior::Allow, rules) else { return };
        // An exception narrows the rules before it, so those must not be added alone.
        let has_exception = rules.iter().any(|rule| rule.contains("(!"));
        let is_taken = |rule: &String| self.add_turn_rules(Behavior::Allow, std::slice::from_ref(rule)).is_ok();
        let dropped: Vec<_> = rules.extract_if(.., |rule| has_exception || !is_taken(rule)).collect();
        scope.events.notice(format!("/{} runs without {}: {cause}.", skill.name, dropped.join(", "))).await;
    }

    /// All of the skill's inline commands, or none: each is judged before the first runs.
    async fn permitted_scripts(
        &self,
        skill: &Skill,
        segments: &[Segment<'_>],
        values: &Substitutions<'_>,
        cwd: &Path,
        scope: &Scope,
    ) -> Result<Vec<InlineCommand>, String> {
        let commands: Vec<_> = segments
            .iter()
            .filter_map(|segment| if let Segment::Command(command) = segment { Some(*command) } else { None })
            .collect();
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let forbidden = self.library.forbids_inline_commands().then_some("disableSkillShellExecution is set");
        if let Some(cause) = forbidden.or(skill.source.distrust) {
            scope.events.notice(format!("The inline commands of /{} were not run: {cause}.", skill.name)).await;
            return Ok(Vec::new());
        }
        if commands.len() > MAX_INLINE_COMMANDS {
            return Err(format!("it has more than {MAX_INLINE_COMMANDS} inline commands"));
        }
        let scripts =
            commands.iter().map(|command| InlineCommand::new(command, values)).collect::<Result<Vec<_>, _>>()?;
        for script in &scripts {
            self.permit(script, cwd).await?;
        }
        Ok(scripts)
    }

    async fn fork(
        &self,
        spawner: &dyn Spawner,
        skill: &Skill,
        rendered: RenderedSkill,
        call_id: &str,
        scope: &Scope,
    ) -> Result<RenderedSkill, String> {
        let RenderedSkill { text, files, mut overrides } = rendered;
        self.add_turn_rules(Behavior::Deny, &overrides.disallowed_tools)?;
        let mut task = SubagentTask::default();
        task.id = Id::random().to_string();
        task.call_id = call_id.to_owned();
        let default_kind = || spawner.kinds().into_iter().next().map(|kind| kind.name);
        task.kind = skill.agent.clone().or_else(default_kind).unwrap_or_default();
        task.prompt = files.iter().fold(text, |prompt, file| prompt + "\n\n" + &file.text);
        task.model = overrides.model.take();
        task.effort = overrides.effort.take();
        let result = spawner.run(task, scope).await?;
        if !result.is_success() {
            let cause = result.error.as_deref().unwrap_or(result.end.name());
            return Err(format!("its subagent did not finish: {cause}\n{}", result.text).trim_end().to_owned());
        }
        let text = format!(
            "A subagent has carried out /{}. Do not repeat its work; pass on its report:\n\n{}",
            skill.name, result.text
        );
        Ok(RenderedSkill { text, files: Vec::new(), overrides })
    }

    fn add_turn_rules(&self, behavior: Behavior, rules: &[String]) -> Result<(), String> {
        if rules.is_empty() {
            return Ok(());
        }
        let update = PermissionUpdate::TurnRules(behavior, rules.to_vec());
        self.policy.update(&update).map_err(|cause| format!("its tool rules were refused: {cause}"))
    }
}

#[async_trait]
impl PromptExpander for Skills {
    async fn commands(&self) -> Vec<CommandInfo> {
        let info = |skill: &Skill| {
            CommandInfo::new(skill.name.clone(), skill.description.clone(), skill.argument_hint.clone())
        };
        self.library.skills().filter(|skill| skill.for_user).map(info).collect()
    }

    async fn expand(&self, text: &str, scope: &Scope) -> Result<Option<Expansion>, PartError> {
        let Some((name, arguments)) = parse_slash_command(text) else { return Ok(None) };
        let Some(skill) = self.library.skill(name) else { return Ok(None) };
        if skill.is_off {
            return Err(format!("/{name} is turned off by the setting skillOverrides").into());
        }
        if !skill.for_user {
            return Err(format!("/{name} is for the model alone: its front matter says `user-invocable: false`").into());
        }
        // A forked skill's messages need a parent call id. This one is fixed, so that a replay matches.
        let rendered = self.apply(&skill, arguments, &format!("skill_{}", skill.name), &scope.root, scope).await?;
        let mut expansion = Expansion::default();
        expansion.replacement = Some(vec![Block::text(rendered.text)]);
        expansion.attachments = rendered.files;
        expansion.overrides = rendered.overrides;
        Ok(Some(expansion))
    }
}

/// A skill's text with no arguments and no command run.
pub(crate) fn render_without_commands(skill: &Skill) -> String {
    let (values, mut text) = (Substitutions::new(skill, "", None), heading(skill));
    for segment in segments(&skill.body) {
        match segment {
            Segment::Text(part) if values.fill(part, &mut text).is_err() => break,
            Segment::Text(_) => {}
            Segment::Command(command) => text += &not_run(command),
        }
    }
    text
}

/// The key under which a conversation remembers that it knows of a skill.
pub(crate) fn told_key(name: &str) -> String {
    format!("skill:{name}")
}

/// The line that names a skill's folder, since a skill refers to the files beside it by their bare names.
fn heading(skill: &Skill) -> String {
    if skill.is_command {
        String::new()
    } else {
        format!("Skill {}; its files are in {}\n\n", skill.name, skill.folder.display())
    }
}

fn not_run(command: &str) -> String {
    format!("[`{command}` was not run]")
}
