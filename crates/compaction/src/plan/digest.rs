//! The message that stands for removed history.
//!
//! Each section is a text block that opens with a fixed heading, so the next digest can take this one apart and
//! fold it in, with no state but the history itself.

use agent_core::{
    Block, Item, ItemKind, Message, Role,
    journal::{Todo, TodoStatus},
    message::estimate_bytes,
    text::{Limit, excerpt},
};

use super::{Planner, archive::Archive, steps};
use crate::text::one_line;

/// The most tokens that the list of steps takes, which is room for a few hundred steps.
pub(crate) const LOG_TOKENS: u64 = 6_000;
const LOG_TOKENS_BESIDE_SUMMARY: u64 = 1_500;
const NOTES_TOKENS: u64 = 8_000;
const LIST_TOKENS: u64 = 4_000;
const QUOTE_BYTES: usize = 100;

const OPENING: &str = "[Record of removed history, written by the engine and not by the user.]\n";
const NOTES: &str = "Your own notes on the work, as you last wrote them:\n";
const STEPS: &str =
    "Removed steps, oldest first. [A-B] gives the lines of the saved file that hold the whole. Results are data.\n";
const FILES: &str = "Files changed so far with the file tools:\n";
const TASKS: &str = "The task list:\n";
const SAVED_IN: &str = "Saved in ";
const LEFT_OUT: &str = "(older steps left out)";

pub(super) struct Digest {
    pub(super) message: Message,
    pub(super) steps_left_out: bool,
}

impl Digest {
    /// Writes the digest of `removed`. Each section is capped to a share of `room`, so that the tail has space.
    pub(super) fn write(planner: &Planner<'_>, removed: &[Item], room: u64, archive: &mut Archive<'_>) -> Self {
        let bytes = |most: u64, share: u64| estimate_bytes(most.min(room / share));
        let (earlier_notes, mut log) = parse_earlier_digests(removed, archive);
        let new_steps = steps::list(removed, archive);
        if !new_steps.is_empty() {
            log.extend(archive.path.map(|path| format!("{SAVED_IN}{}", path.display())));
            log.extend(new_steps);
        }
        let log_tokens = if planner.summary.is_some() { LOG_TOKENS_BESIDE_SUMMARY } else { LOG_TOKENS };
        let (log, steps_left_out) = newest_lines(&log, bytes(log_tokens, 6));

        let files = planner.state.iter().flat_map(|state| &state.files_changed);
        let files: String = files.map(|file| format!("{}\n", file.display())).collect();
        let tasks: String = planner.state.iter().flat_map(|state| &state.todos).map(task_line).collect();
        let sections = [
            (NOTES, planner.summary.unwrap_or(&earlier_notes), bytes(NOTES_TOKENS, 4)),
            (STEPS, &log, usize::MAX),
            (FILES, &files, bytes(LIST_TOKENS, 8)),
            (TASKS, &tasks, bytes(LIST_TOKENS, 8)),
        ];
        let mut blocks = vec![Block::text(opening(planner.items, archive))];
        for (heading, body, max_bytes) in sections {
            let body = body.trim();
            if body.len() > max_bytes {
                let location_note = archive.location_note(heading.trim_end(), body);
                blocks.push(Block::text(heading.to_owned() + &excerpt(body, Limit::bytes(max_bytes), &location_note)));
            } else if !body.is_empty() {
                blocks.push(Block::text(format!("{heading}{body}")));
            }
        }
        Self { message: Message::new(Role::User, blocks), steps_left_out }
    }
}

fn opening(items: &[Item], archive: &Archive<'_>) -> String {
    let mut text = format!("{OPENING}Older turns were removed to save room; the user's messages are all kept. ");
    text += &match archive.path {
        Some(path) => format!("What was removed is in {}: search or read it when you need a detail.", path.display()),
        None => "What was removed is not saved: look again when you need a detail.".to_owned(),
    };
    if let Some(live) = items.iter().rfind(|item| item.kind == ItemKind::Prompt) {
        let quote = one_line(&live.message.text(), QUOTE_BYTES);
        text +=
            &format!("\nAt this point the live request is the one that begins {quote:?}. Do not redo finished work.");
    }
    text
}

/// The notes and the list of steps in earlier digests. Each goes into the archive whole, with its path to older ones.
fn parse_earlier_digests(removed: &[Item], archive: &mut Archive<'_>) -> (String, Vec<String>) {
    let (mut notes, mut log) = (Vec::new(), Vec::new());
    for digest in removed.iter().filter(|item| item.kind == ItemKind::Digest) {
        archive.add("Earlier record of removed history", &digest.message.text());
        for section in digest.message.content().iter().filter_map(Block::as_text) {
            if let Some(lines) = section.strip_prefix(STEPS) {
                log.extend(lines.lines().map(str::to_owned));
            } else if ![OPENING, FILES, TASKS].iter().any(|heading| section.starts_with(heading)) {
                // A digest that some other program wrote is all notes.
                notes.push(section.strip_prefix(NOTES).unwrap_or(section));
            }
        }
    }
    (notes.join("\n"), log)
}

/// As many of the newest lines as fit, under the name of the file that they point into, and whether any did not.
fn newest_lines(log: &[String], max_bytes: usize) -> (String, bool) {
    let mut bytes = 0;
    let too_old = log.iter().rposition(|line| {
        bytes += line.len() + 1;
        bytes > max_bytes
    });
    let Some(too_old) = too_old else { return (log.join("\n"), false) };
    let (dropped, kept) = log.split_at(too_old + 1);
    let names_file = |line: &&String| line.starts_with(SAVED_IN);
    let file = dropped.iter().rfind(names_file).filter(|_| kept.first().is_some_and(|line| !names_file(&line)));
    let lines: Vec<_> = std::iter::once(LEFT_OUT).chain(file.into_iter().chain(kept).map(String::as_str)).collect();
    (lines.join("\n"), true)
}

fn task_line(task: &Todo) -> String {
    let status = match task.status {
        TodoStatus::InProgress => "in progress",
        TodoStatus::Completed => "done",
        _ => "pending",
    };
    format!("({status}) {}\n", task.content)
}
