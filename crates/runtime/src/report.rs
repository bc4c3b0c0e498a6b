//! A stored session as a report.

use std::path::PathBuf;

use agent_core::Record;
use agent_report::Report;
use agent_session::Sink;

struct ReportSink(Report);

impl Sink for ReportSink {
    fn accept(&mut self, record: Record) {
        self.0.add(&record);
    }
}

pub(crate) async fn read(file: PathBuf) -> Result<Report, agent_session::Error> {
    let transcript = agent_session::read(file, None, ReportSink(Report::default())).await?;
    let ReportSink(mut report) = transcript.records;
    report.set_session(transcript.id);
    transcript.damage.iter().for_each(|damage| report.note(&damage.to_string()));
    Ok(report)
}
