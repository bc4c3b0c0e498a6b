use std::{io, time::Duration};

use agent_core::{Block, End, Event, ToolOutput, message::Media};
use agent_headless::{Encoder, Format, Options, Printer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, BufWriter, duplex};

use crate::events::*;

async fn printed(format: Format, events: &[Event]) -> String {
    let mut output = Vec::new();
    let mut printer = Printer::new(&mut output, format, Encoder::new(SESSION, Options::default()));
    for event in events {
        printer.print(event).await.unwrap();
    }
    String::from_utf8(output).unwrap()
}

#[tokio::test]
async fn each_format_holds_only_itself() {
    let inner = in_subagent(finished(End::Completed, "Inner."));
    let run = [notice(), started(), reply(), inner, finished(End::Completed, "Done."), notice()];
    assert_eq!(printed(Format::Text, &run).await, "Done.\n");

    let result: Value = serde_json::from_str(&printed(Format::Json, &run).await).unwrap();
    assert_eq!(result["result"], "Done.");

    let array: Vec<Value> = serde_json::from_str(&printed(Format::JsonArray, &run).await).unwrap();
    assert_eq!(kinds(&array), ["notice", "init", "assistant", "assistant", "assistant", "success"]);

    let stream = printed(Format::StreamJson, &run).await;
    let lines: Vec<Value> = stream.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&lines[..6], lines.len()), (&array[..], 7));
}

#[tokio::test]
async fn a_failure_in_text_is_only_the_last_text() {
    assert_eq!(printed(Format::Text, &[finished(End::Timeout, "So far.")]).await, "So far.\n");
    assert_eq!(printed(Format::Text, &[finished(End::Timeout, "")]).await, "");
}

#[tokio::test]
async fn no_result_of_a_tool_makes_a_line_too_long() {
    let mut with_details = ToolOutput::text("small");
    with_details.details = json!({"originalFile": "x".repeat(2 << 20)});
    let image = Block::Image(Media::base64("image/png", "A".repeat(2 << 20)));
    for (output, kept) in [
        (with_details, "small"),
        (ToolOutput::blocks(vec![Block::text("caption"), image]), "caption"),
        (ToolOutput::text(format!("{}tail", "\u{1}漢\u{2028}".repeat(200_000))), "tail"),
        (ToolOutput::text(format!("{}tail", "\u{1}".repeat(200_000))), "tail"),
    ] {
        let line = printed(Format::StreamJson, &[tool_finished(output)]).await;
        assert!(line.len() < 1 << 20 && !line.contains('\u{2028}'));
        let message: Value = serde_json::from_str(&line).unwrap();
        assert!(message["message"]["content"][0]["content"].as_str().unwrap().contains(kept));
    }
}

#[tokio::test]
async fn each_event_is_flushed_and_a_closed_pipe_is_an_error() {
    let (writer, reader) = duplex(1 << 16);
    let mut printer = Printer::new(BufWriter::new(writer), Format::StreamJson, encoder());
    printer.print(&notice()).await.unwrap();
    let line = BufReader::new(reader).lines().next_line().await.unwrap().unwrap();
    assert!(line.contains("Mind this."));
    assert_eq!(printer.print(&notice()).await.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_gets_every_byte_even_of_a_cancelled_call() {
    let text = "é漢😀 ".repeat(100_000);
    let (writer, mut reader) = duplex(4096);
    let mut printer = Printer::new(writer, Format::Text, encoder());
    let event = finished(End::Completed, &text);
    assert!(tokio::time::timeout(Duration::from_secs(1), printer.print(&event)).await.is_err());

    let mut output = String::new();
    let (flushed, read) = tokio::join!(async move { printer.flush().await }, reader.read_to_string(&mut output));
    flushed.and(read).unwrap();
    assert_eq!(output, text + "\n");
}
