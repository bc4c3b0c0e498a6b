use std::path::{Path, PathBuf};

use agent_core::{Access, ToolOutput, tool::names};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder};
use ignore::{DirEntry, WalkBuilder, overrides::OverrideBuilder, types::TypesBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    listing::Listing,
    matches::{Counter, Printer, search},
    walk::{self, WalkResult},
};
use crate::{
    files::{
        disk::{self, MAX_LOADED},
        operation::{FileContext, FileOperation},
        text::counted,
    },
    path::absolute,
};

const DEFAULT_LIMIT: usize = 250;
/// The cap on `head_limit`, which is more lines than fit in a result.
const MAX_LIMIT: usize = 20_000;
const MAX_OFFSET: usize = 100_000;
const MAX_CONTEXT: usize = 1_000;

#[derive(Deserialize, JsonSchema)]
pub(in crate::files) struct Grep {
    pattern: String,
    /// File or folder; default: the working folder
    path: Option<String>,
    /// Only these files: *.{ts,tsx}; or not these: !*.md
    glob: Option<String>,
    /// ripgrep file type: rust, py, js
    #[serde(rename = "type")]
    file_type: Option<String>,
    output_mode: Option<OutputMode>,
    /// Lines after
    #[serde(rename = "-A")]
    after: Option<usize>,
    /// Lines before
    #[serde(rename = "-B")]
    before: Option<usize>,
    /// Lines around
    #[serde(rename = "-C")]
    around: Option<usize>,
    /// Same as -C
    context: Option<usize>,
    /// Line numbers; default true
    #[serde(rename = "-n")]
    line_numbers: Option<bool>,
    /// Ignore case
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    /// Only the matched text
    #[serde(rename = "-o")]
    only_matching: Option<bool>,
    /// Most result lines; default 250
    head_limit: Option<usize>,
    /// Result lines to skip
    offset: Option<usize>,
    /// Matches, and ., may span lines
    multiline: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[default]
    FilesWithMatches,
    Content,
    Count,
}

impl FileOperation for Grep {
    const NAME: &str = names::GREP;
    const DESCRIPTION: &str = "Searches file contents with a ripgrep regular expression (escape literal ( [ { and \
        dots; no look-around). Skips git-ignored files, unless path names them. Lists the matching files by default; \
        output_mode content gives path:line:text.";
    const PATH_ARGUMENT: &str = "path";

    fn access(&self, cwd: &Path) -> Result<Access, String> {
        if self.offset > Some(MAX_OFFSET) {
            return Err(format!("offset may be {MAX_OFFSET} at most. Narrow the search."));
        }
        self.root(cwd).map(Access::Read)
    }

    fn run(self, context: &FileContext) -> Result<ToolOutput, String> {
        let root = self.root(context.cwd())?;
        let (matcher, mode) = (self.matcher()?, self.output_mode.unwrap_or_default());
        let in_folder = walk::root_is_folder(&root, context)?;
        let offset = self.offset.unwrap_or(0);
        let limit =
            self.head_limit.map_or(DEFAULT_LIMIT, |limit| if limit == 0 { MAX_LIMIT } else { limit.min(MAX_LIMIT) });

        let may_read = context.read_filter();

        // All threads find the files; then the few on this page are searched again, in order, for their lines.
        // Each file gives a line at least, so no later one can be on the page.
        let real_root = root.canonicalize().map_err(|error| context.explain("search", &root, &error))?;
        let root_depth = root.components().count();
        let mut found =
            walk::find(&self.walker(&root)?, offset + limit + 1, context, DirEntry::path_is_symlink, || {
                let (mut searcher, matcher) = (self.searcher().line_number(false).build(), matcher.clone());
                let may_read = may_read.as_ref().zip(Some(&real_root));
                move |entry: &DirEntry| {
                    if entry.depth() > 0 && !entry.file_type().is_some_and(|kind| kind.is_file()) {
                        return Ok(0);
                    }
                    let mut counter = Counter { matches: 0, one_is_enough: mode != OutputMode::Count };
                    let Some((may_read, real_root)) = may_read else {
                        search(&mut searcher, &matcher, entry.path(), None, &mut counter, context)?;
                        return Ok(counter.matches);
                    };
                    // The filter is slow, so it judges only files that match. It judges the very path that was opened,
                    // through no link, or swapping one would tell whether a hidden file matches.
                    let below = entry.path().components().skip(root_depth);
                    let real: std::path::PathBuf = real_root.components().chain(below).collect();
                    searcher.search_reader(&matcher, context.cancellable(disk::open(&real)?.0), &mut counter)?;
                    Ok(if counter.matches > 0 && may_read(&real) { counter.matches } else { 0 })
                }
            });
        if !in_folder && found.unreadable > 0 {
            disk::open_unchecked(&root).map_err(|error| context.explain("search", &root, &error))?;
        }
        let mut listing = Listing::new(offset, limit);
        if mode == OutputMode::Content {
            self.list_lines(&mut found, &matcher, in_folder, &mut listing, context);
        } else {
            let count = |matches| if mode == OutputMode::Count { format!(":{matches}") } else { String::new() };
            found.first.iter().all(|(path, matches)| listing.push(|| context.display_path(path) + &count(matches)));
        }
        let nothing =
            || self.nothing_found(&root, in_folder) + &found.hints(given(&self.glob).unwrap_or_default(), context);
        Ok(report(mode, &found, listing, offset, nothing))
    }
}

impl Grep {
    fn root(&self, cwd: &Path) -> Result<PathBuf, String> {
        absolute(cwd, given(&self.path).unwrap_or("."))
    }

    fn nothing_found(&self, root: &Path, in_folder: bool) -> String {
        let filters: Vec<_> = given(&self.glob).into_iter().chain(given(&self.file_type)).collect();
        let among = if filters.is_empty() { String::new() } else { format!(", among {} files", filters.join(" and ")) };
        let skipped = if in_folder { "Git-ignored and binary files are" } else { "A binary file is" };
        format!("No matches found in {}{among}. {skipped} not searched.", root.display())
    }

    fn matcher(&self) -> Result<RegexMatcher, String> {
        let multiline = self.multiline == Some(true);
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(self.ignore_case == Some(true)).multi_line(true).dot_matches_new_line(multiline);
        // In this order, `$` also matches before a CRLF while lines still end at the LF.
        builder.crlf(true).line_terminator((!multiline).then_some(b'\n'));
        builder.build(&self.pattern).map_err(|error| match error.kind() {
            grep_regex::ErrorKind::NotAllowed(_) => "The pattern holds a line break. Set multiline to true.".to_owned(),
            _ => format!("Invalid pattern: {error}\nPut a backslash before each character that is meant literally."),
        })
    }

    fn searcher(&self) -> SearcherBuilder {
        let mut builder = SearcherBuilder::new();
        builder.binary_detection(BinaryDetection::quit(0)).multi_line(self.multiline == Some(true));
        builder.heap_limit(Some(MAX_LOADED as usize));
        builder
    }

    fn walker(&self, root: &Path) -> Result<WalkBuilder, String> {
        let invalid = |error: ignore::Error| format!("Invalid glob: {error}.");
        let mut globs = OverrideBuilder::new(root);
        for glob in split_globs(self.glob.as_deref().unwrap_or_default()) {
            globs.add(glob.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(glob)).map_err(invalid)?;
        }
        let globs = globs.build().map_err(invalid)?;
        // As a filter the globs only narrow the search; as the walker's overrides they would bring ignored files back.
        let mut walker = walk::walker(root, move |entry| {
            // A link to a folder counts as one, so that it is named if nothing is found.
            let is_folder = walk::is_folder(entry) || (entry.path_is_symlink() && entry.path().is_dir());
            !globs.matched(entry.path(), is_folder).is_ignore()
        });
        if let Some(name) = given(&self.file_type) {
            let types = TypesBuilder::new().add_defaults().select(name).build();
            walker.types(types.map_err(|_| format!("There is no file type `{name}`. Use glob instead."))?);
        }
        Ok(walker)
    }

    fn list_lines(
        &self,
        found: &mut WalkResult,
        matcher: &RegexMatcher,
        with_names: bool,
        listing: &mut Listing,
        context: &FileContext,
    ) {
        let only_matching = self.only_matching == Some(true);
        let lines = |side: Option<usize>| {
            side.or(self.around).or(self.context).filter(|_| !only_matching).unwrap_or(0).min(MAX_CONTEXT)
        };
        let (before, after) = (lines(self.before), lines(self.after));
        let numbered = self.line_numbers != Some(false);
        let mut searcher = self.searcher().line_number(numbered).before_context(before).after_context(after).build();
        let may_read = context.read_filter();
        for (index, (path, _)) in found.first.iter().enumerate() {
            if listing.overflowed || (index > 0 && before + after > 0 && !listing.push(|| "--".to_owned())) {
                break;
            }
            let name = with_names.then(|| context.display_path(path));
            let printer = Printer { name, matcher, only_matching, secrets: context.secrets(), listing };
            found.unreadable +=
                usize::from(search(&mut searcher, matcher, path, may_read.as_ref(), printer, context).is_err());
        }
    }
}

fn report(
    mode: OutputMode,
    found: &WalkResult,
    listing: Listing,
    offset: usize,
    nothing: impl Fn() -> String,
) -> ToolOutput {
    let (files, shown, content) = (counted(found.files, "file"), listing.lines.len(), listing.lines.join("\n"));
    let mut text = match (found.files, shown) {
        (0, _) => nothing(),
        (_, 0) => format!("Nothing is left after offset {offset}; there are matches in {files}."),
        _ => content.clone(),
    };
    if mode == OutputMode::Count && found.files > 1 {
        text += &format!("\n[{} in {files}.]", counted(found.matches as usize, "matching line"));
    }
    if listing.overflowed {
        text += &format!(
            "\n[There is more, from {files} in all. Go on with offset={}, or narrow the search.]",
            offset + shown
        );
    }
    let mut output = ToolOutput::text(text + &found.caveats());
    output.details = json!({"mode": mode, "numFiles": found.files, "filenames": [], "truncated": listing.overflowed});
    match mode {
        OutputMode::FilesWithMatches => output.details["filenames"] = listing.lines.into(),
        OutputMode::Content => (output.details["content"], output.details["numLines"]) = (content.into(), shown.into()),
        OutputMode::Count => {
            (output.details["content"], output.details["numMatches"]) = (content.into(), found.matches.into())
        }
    }
    output
}

/// Models send an empty string for an argument that they mean to leave out.
fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.is_empty())
}

/// Splits at the commas outside braces.
fn split_globs(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let at_comma = move |character: char| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    };
    list.split(at_comma).map(str::trim).filter(|glob| !glob.is_empty())
}
