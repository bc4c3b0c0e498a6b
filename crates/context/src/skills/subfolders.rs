//! Tells the model of a subfolder's skills once it works there.

use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::{Attachment, AttachmentSource, RoundContext, StateChange, async_trait};

use crate::{Library, markdown::one_line};

pub(super) struct SubfolderSkills {
    pub(super) library: Library,
    pub(super) has_tool: bool,
    pub(super) has_begun: AtomicBool,
}

#[async_trait]
impl AttachmentSource for SubfolderSkills {
    async fn collect(&self, round: &RoundContext) -> Vec<Attachment> {
        let Some(subfolders) = self.library.subfolders() else { return Vec::new() };
        if !self.has_begun.swap(true, Ordering::Relaxed) {
            // A resumed conversation may know of skills that this run has not read yet.
            let read = round.state.files_read.iter().map(|(file, stamp)| StateChange::FileRead(file.clone(), *stamp));
            let earlier: Vec<_> = read.chain(round.state.cwd.clone().map(StateChange::Cwd)).collect();
            subfolders.enter(&earlier, &round.scope.events).await;
        }
        let skills = subfolders.enter(&round.changes, &round.scope.events).await;
        let offers = skills.iter().filter(|skill| skill.for_model).filter_map(|skill| {
            let key =
                Some(format!("subfolder-skill:{}", skill.name)).filter(|key| !round.state.announced.contains(key))?;
            // Adding the tool now would cost the conversation its cache and its thinking.
            let how = match self.has_tool {
                true => "load it with the Skill tool".to_owned(),
                false => format!("read {} and follow it", skill.file.display()),
            };
            let (name, description) = (&skill.name, one_line(&skill.description, 300));
            let text = format!("This folder has the skill {name}. When it fits the task, {how}. {description}");
            Some(Attachment::rules(text).with(StateChange::Announced(key)))
        });
        offers.collect()
    }
}
