use agent_core::{Block, End, Entry, Id, Record, Reply, TurnEnd, TurnResult, UserEntry};
use agent_report::Report;

fn main() {
    let session = Id::random();
    let mut report = Report::default();
    for entry in [
        Entry::User(UserEntry::prompt(vec![Block::text("Which tag is never closed?")])),
        Entry::Reply(Reply::new("claude-opus-5-6", vec![Block::text("The <script> in the footer.")])),
        Entry::TurnEnd(Box::new(TurnEnd::of(&TurnResult::new(session, End::Completed)))),
    ] {
        report.add(&Record::now(entry));
    }

    assert!(report.markdown().starts_with("## ✅ Succeeded"));
    assert!(report.html().contains("The &lt;script&gt; in the footer."));
}
