use agent_core::{Block, ToolResult};
use agent_testkit::{Server, error, say};
use serde_json::json;

use crate::{long_runs::job::*, support::Project};

const PDF: &str = "%PDF-1.4\n1 0 obj << /Type /Page >> endobj\n%%EOF\n";

/// A GIF whose canvas is so wide and 16 high, with one pixel drawn.
fn gif(width: u16) -> Vec<u8> {
    let rest = b"\x10\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0;";
    [b"GIF89a".as_slice(), &width.to_le_bytes(), rest].concat()
}

/// What the model gets for this file, in a request that the server accepts.
fn result_of(name: &str, content: impl AsRef<[u8]>) -> ToolResult {
    let (project, server) = (Project::without_git(), Server::start([read(name), say("Seen.")]));
    project.write(name, content);
    agent(&project, &server, TASK).run().assert_success();
    server.request(1).tool_results().remove(0)
}

fn media_type(result: &ToolResult) -> Option<&str> {
    result.content.iter().find_map(|block| match block {
        Block::Image(media) | Block::Document(media) => media.source["media_type"].as_str(),
        _ => None,
    })
}

#[test]
fn the_type_comes_from_the_bytes() {
    assert_eq!(media_type(&result_of("a.png", gif(16))), Some("image/gif"));
    assert_eq!(media_type(&result_of("a.txt", PDF)), Some("application/pdf"));
    let page = result_of("a.png", "<html>Not found</html>");
    assert!(media_type(&page).is_none() && agent_core::text_of(&page.content).contains("Not found"));
}

#[test]
fn an_image_past_the_limit_is_scaled_down() {
    let result = result_of("wide.gif", gif(9_000));
    assert!(media_type(&result).is_some() && agent_core::text_of(&result.content).contains("from 9000x16 to 2000x"));
}

#[test]
fn empty_and_damaged_media_never_reach_the_api() {
    assert_eq!(media_type(&result_of("a.png", "")), None);
    assert!(result_of("a.gif", &gif(16)[..20]).is_error);
    assert!(result_of("a.pdf", &PDF[..20]).is_error);
}

#[test]
fn a_notebook_is_read_as_cells_with_their_outputs() {
    let output = json!({"output_type": "stream", "name": "stdout", "text": ["forty-two\n"]});
    let cell =
        json!({"cell_type": "code", "id": "sum", "metadata": {}, "source": ["print(answer)"], "outputs": [output]});
    let notebook = json!({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5});
    let text = agent_core::text_of(&result_of("a.ipynb", notebook.to_string()).content);
    assert!(text.contains("print(answer)") && text.contains("forty-two") && !text.contains("nbformat"), "{text}");
}

#[test]
fn an_image_that_the_api_rejects_becomes_a_note_for_good() {
    let project = Project::new();
    project.write("a.gif", gif(16));
    let server = Server::start([read("a.gif"), error(400, "Could not process image"), say("Done."), say("Again.")]);
    assert_eq!(reasons(agent(&project, &server, TASK).run().assert_success()), ["reactive_compact_retry"]);
    agent(&project, &server, "More.").arg("--continue").run().assert_success();
    assert_eq!([1, 2, 3].map(|index| server.request(index).contains("image/gif")), [true, false, false]);
    assert!(server.request(2).result_texts()[0].contains("was removed"));
}
