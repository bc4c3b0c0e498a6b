//! Cross-checks the scanner's reading of a script with tree-sitter.

use std::ops::ControlFlow;

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

use super::{
    ParseError,
    scanner::{OPERATORS, SYNTAX},
};

/// The grammar keeps open here-documents in a buffer of fixed size.
const MAX_HEREDOCS: usize = 12;
/// Bounds the parser's work. It reports every hundred operations, and the longest valid command takes far fewer.
const MAX_PROGRESS_REPORTS: usize = 5_000;

const KNOWN_NODES: &str = "program list pipeline subshell compound_statement negated_command redirected_statement \
    if_statement elif_clause else_clause for_statement while_statement do_group command command_name \
    declaration_command unset_command test_command unary_expression binary_expression test_operator regex \
    extglob_pattern variable_assignment variable_assignments variable_name file_redirect file_descriptor \
    herestring_redirect heredoc_redirect heredoc_start heredoc_body heredoc_content heredoc_end word number \
    concatenation string string_content raw_string ansi_c_string brace_expression";

/// Checks that the script is well formed, holds only known constructs, and has operators that end just at `expected`.
pub(super) fn confirm(script: &[u8], expected: impl Iterator<Item = usize>) -> Result<(), ParseError> {
    if script.windows(2).filter(|pair| pair == b"<<").count() > MAX_HEREDOCS {
        return Err("it has more than 12 here-documents");
    }
    let tree = parse(script).filter(|tree| !tree.root_node().has_error()).ok_or(SYNTAX)?;
    let (mut cursor, mut operators) = (tree.walk(), Vec::new());
    loop {
        let node = cursor.node();
        let kind = node.kind();
        if node.is_named() && !KNOWN_NODES.split(' ').any(|known| known == kind) {
            return Err(SYNTAX);
        }
        if OPERATORS.contains(&kind) || matches!(kind, "(" | ")") {
            operators.push(node.end_byte());
        }
        if cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return if expected.eq(operators) { Ok(()) } else { Err(SYNTAX) };
            }
        }
    }
}

fn parse(script: &[u8]) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut reports = 0;
    let mut progress = |_: &ParseState| {
        reports += 1;
        if reports > MAX_PROGRESS_REPORTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut progress);
    parser.parse_with_options(&mut |at, _| script.get(at..).unwrap_or_default(), None, Some(options))
}
