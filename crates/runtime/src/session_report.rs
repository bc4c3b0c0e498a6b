//! A stored session as a report.

use std::path::PathBuf;

use agent_core::Record;
use agent_report::Report;
use agent_session::Sink;

use crate::{Agent, Builder, SetupError, error::About, sessions};

impl Builder {
    /// A report on the session with this id, name or path. The session is not changed, and may still be running.
    pub async fn report(self, session: &str) -> Result<Report, SetupError> {
        let config = self.resolve().await?;
        let file = match sessions::store(&config) {
            Some(store) => store.find(session).await.about("the session")?,
            None => config.root.join(session),
        };
        read(file).await.about("the session")
    }
}

impl Agent {
    /// The file that holds the session, if it is saved.
    pub fn session_file(&self) -> Option<PathBuf> {
        self.engine.scope().transcript_path
    }
}

struct Gathering(Report);

impl Sink for Gathering {
    fn accept(&mut self, record: Record) {
        self.0.add(&record);
    }
}

pub(crate) async fn read(file: PathBuf) -> Result<Report, agent_session::Error> {
    let transcript = agent_session::read(file, None, Gathering(Report::default())).await?;
    let Gathering(mut report) = transcript.records;
    report.set_session(transcript.id);
    transcript.damage.iter().for_each(|damage| report.note(&damage.to_string()));
    Ok(report)
}
