use agent_core::{End, Event, EventKind, Id, TurnResult};
use agent_headless::{Encoder, Format, Options, Printer};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let session = Id::random();
    let mut result = TurnResult::new(session, End::Completed);
    result.text = "All tests pass.".to_owned();

    let mut output = Vec::new();
    let mut printer = Printer::new(&mut output, Format::Json, Encoder::new(session, Options::default()));
    printer.print(&Event::now(EventKind::Finished(Box::new(result)))).await?;

    let message: serde_json::Value = serde_json::from_slice(&output)?;
    assert_eq!(message["result"], "All tests pass.");
    Ok(())
}
