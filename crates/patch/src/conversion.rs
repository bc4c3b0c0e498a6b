//! What git does to a file's content between the disk and a patch.

use std::path::Path;

use crate::{
    Error,
    git::{TempRepo, items},
    repo_path::RepoPath,
    settings::Settings,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conversion {
    None,
    /// Line ends are changed when the file is read, and nothing when it is written.
    OnReading,
    /// Line ends, `$Id$` or the encoding are changed both ways.
    BothWays,
    Filter,
    /// A filter whose program an untrusted checkout chose.
    RefusedFilter,
}

/// The conversion of each of these files, by the attributes in this tree.
pub(crate) fn conversions(
    scratch: &TempRepo<'_>,
    settings: &Settings,
    tree: &Path,
    names: &[&RepoPath],
) -> Result<Vec<Conversion>, Error> {
    let list: Vec<u8> = names.iter().flat_map(|name| [name.bytes(), b"\0"].concat()).collect();
    let asked = ["filter", "ident", "working-tree-encoding", "text", "crlf", "eol"];
    let command = scratch.command_in(tree).args(["check-attr", "-z", "--stdin"]).args(asked).stdin(list);
    let stdout = scratch.run(command)?;
    let values: Vec<_> = items(&stdout, 0).skip(2).step_by(3).map(String::from_utf8_lossy).collect();
    let conversions = values.as_chunks().0.iter().map(|[filter, ident, encoding, text, crlf, eol]| {
        let is_given = |value: &str| value != "unspecified" && value != "unset";
        let is_text = [text, crlf, eol].iter().any(|value| is_given(value)) || settings.autocrlf().is_some();
        match settings.filters.get(&**filter) {
            Some(filter) if filter.is_refused => Conversion::RefusedFilter,
            Some(_) => Conversion::Filter,
            None if is_given(ident) || is_given(encoding) => Conversion::BothWays,
            None if text == "unset" || !is_text => Conversion::None,
            None if eol == "crlf" || (eol != "lf" && settings.text_gets_crlf()) => Conversion::BothWays,
            None => Conversion::OnReading,
        }
    });
    Ok(conversions.collect())
}
