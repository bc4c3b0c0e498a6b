//! A model's words as GitHub's Markdown, in which they form no mention, link, image or markup. Code stays code.

/// Prose with its paragraphs, code spans and fenced blocks.
pub(super) fn prose(text: &str) -> String {
    let (mut lines, mut written) = (text.lines(), Vec::new());
    while let Some(line) = lines.next() {
        let fence = line.trim_start().bytes().take_while(|byte| *byte == b'`').count();
        if fence >= 3 && !line.trim_start()[fence..].contains('`') {
            let is_end = |line: &str| line.trim().len() >= fence && line.trim().bytes().all(|byte| byte == b'`');
            let code: Vec<_> = lines.by_ref().take_while(|line| !is_end(line)).collect();
            // Its own language is dropped, since GitHub acts on some, such as `suggestion` and `mermaid`.
            written.push(block("text", &code.join("\n")));
        } else {
            written.push(inline(line));
        }
    }
    written.join("\n")
}

/// One line of prose.
pub(super) fn inline(line: &str) -> String {
    let mut written = String::new();
    let pieces: Vec<_> = line.split('`').collect();
    for (index, piece) in pieces.iter().enumerate() {
        let is_code = index % 2 == 1 && index + 1 < pieces.len();
        if is_code {
            push_code(&mut written, piece);
            continue;
        }
        for word in piece.split_inclusive(char::is_whitespace) {
            let letters = word.trim_end();
            if is_linked(letters) {
                push_code(&mut written, letters);
            } else {
                letters.chars().for_each(|character| push_escaped(&mut written, character));
            }
            if letters.len() < word.len() && !written.is_empty() && !written.ends_with(' ') {
                written.push(' ');
            }
        }
        // A backtick that was dropped must not join two words into a link.
        if pieces.get(index + 1).is_some_and(|next| next.trim().is_empty() || index + 2 == pieces.len())
            && !written.is_empty()
        {
            written.push(' ');
        }
    }
    let written = written.trim();
    // Such a line would make a heading or a table of the one above it.
    if written.chars().all(|character| "-=: ".contains(character)) { code(written) } else { written.to_owned() }
}

/// GitHub links mentions, issues and addresses after it has resolved escapes, so only a code span stops it.
fn is_linked(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    ["@", "#", "://", "www.", "gh-"].iter().any(|sign| word.contains(sign))
}

fn push_code(written: &mut String, text: &str) {
    // Two spans that touch would read as one longer delimiter.
    if written.ends_with('`') {
        written.push(' ');
    }
    *written += &code(text);
}

fn push_escaped(written: &mut String, character: char) {
    match character {
        '<' => *written += "&lt;",
        '>' => *written += "&gt;",
        '&' => *written += "&amp;",
        '\\' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => written.extend(['\\', character]),
        _ => written.push(character),
    }
}

/// One line as a code span.
pub(super) fn code(line: &str) -> String {
    if line.trim().is_empty() {
        return String::new();
    }
    let delimiter = "`".repeat(longest_backticks(line) + 1);
    let space = if line.contains('`') { " " } else { "" };
    format!("{delimiter}{space}{line}{space}{delimiter}")
}

/// A fenced block that nothing in the code can close.
pub(super) fn block(language: &str, code: &str) -> String {
    let fence = "`".repeat(longest_backticks(code).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", code.strip_suffix('\n').unwrap_or(code))
}

fn longest_backticks(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or_default()
}
