//! A stored session and its subagents as one ATIF trajectory.

use std::path::Path;

use agent_core::{Id, Record};
use agent_report::Trajectory;
use agent_session::{Error, Sink, SubagentFile};

struct TrajectorySink(Trajectory);

impl Sink for TrajectorySink {
    fn accept(&mut self, record: Record) {
        self.0.add(&record);
    }
}

pub(crate) async fn read(file: &Path) -> Result<Trajectory, Error> {
    let (session, mut main) = read_one(file).await?;
    let mut subagents = Vec::new();
    for file in agent_session::subagent_files(file, session).await? {
        match read_one(&file.path).await {
            Ok((_, trajectory)) => subagents.push((file, trajectory)),
            Err(error) => main.note(&format!("The subagent {} is left out: {error}", file.id)),
        }
    }
    embed(&mut main, &mut subagents);
    // The call of these is not on record, as when a slash command started them.
    for (file, trajectory) in subagents {
        main.add_subagent(&file.id, "", trajectory);
    }
    Ok(main)
}

async fn read_one(file: &Path) -> Result<(Id, Trajectory), Error> {
    let transcript = agent_session::read(file, None, TrajectorySink(Trajectory::default())).await?;
    let TrajectorySink(mut trajectory) = transcript.records;
    trajectory.set_session(transcript.id);
    transcript.damage.iter().for_each(|damage| trajectory.note(&damage.to_string()));
    Ok((transcript.id, trajectory))
}

/// Moves the subagents that `parent` started, each with its own, from `rest` into it.
fn embed(parent: &mut Trajectory, rest: &mut Vec<(SubagentFile, Trajectory)>) {
    let is_child = |file: &SubagentFile| file.call_id.as_ref().is_some_and(|call| parent.has_call(call));
    let children: Vec<_> = rest.extract_if(.., |(file, _)| is_child(file)).collect();
    for (file, mut child) in children {
        embed(&mut child, rest);
        parent.add_subagent(&file.id, &file.call_id.unwrap_or_default(), child);
    }
}
