//! Changes one cell of a notebook by splicing its JSON, so that every other byte stays.

use std::{collections::HashMap, ops::Range, path::Path};

use agent_core::{Access, Id, StateChange, ToolOutput, tool::names};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use super::{
    change::{Evidence, LockedFile, detail},
    notebook::{cell_id, is_notebook},
    operation::{FileContext, FileOperation},
};
use crate::path::absolute;

#[derive(Deserialize, JsonSchema)]
pub(super) struct NotebookEdit {
    notebook_path: String,
    #[schemars(required)]
    new_source: Option<String>,
    cell_id: Option<String>,
    cell_type: Option<CellType>,
    edit_mode: Option<EditMode>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CellType {
    Code,
    Markdown,
    #[schemars(skip)]
    Raw,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum EditMode {
    #[default]
    Replace,
    Insert,
    Delete,
}

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: &'a RawValue,
    #[serde(default)]
    nbformat_minor: u32,
}

/// A cell's fields in the file's order, each value as JSON text.
#[derive(Default)]
struct Cell(Vec<(String, String)>);

/// The line ends and indentation of the notebook's JSON.
struct JsonStyle<'a> {
    line_end: &'a str,
    indent: &'a str,
}

impl FileOperation for NotebookEdit {
    const NAME: &str = names::NOTEBOOK_EDIT;
    const DESCRIPTION: &str = "Changes one cell of a Jupyter notebook that you have read. replace (the default) \
        also clears the cell's outputs. insert needs cell_type, and adds a cell after cell_id, or at the top without \
        one.";
    const PATH_ARGUMENT: &str = "notebook_path";

    fn access(&self, cwd: &Path) -> Result<Access, String> {
        let path = absolute(cwd, &self.notebook_path)?;
        let problem = match self.edit_mode.unwrap_or_default() {
            _ if !is_notebook(&path) => "notebook_path must end in .ipynb. Use Edit for other files.",
            EditMode::Replace | EditMode::Insert if self.new_source.is_none() => "new_source is missing.",
            EditMode::Replace | EditMode::Delete if self.cell_id.is_none() => "cell_id is missing. Read shows the ids.",
            EditMode::Insert if self.cell_type.is_none() => "cell_type is needed to insert a cell.",
            _ => return Ok(Access::Write(path)),
        };
        Err(problem.to_owned())
    }

    fn run(self, context: &FileContext) -> Result<ToolOutput, String> {
        let target = LockedFile::open(context, &self.notebook_path, Evidence::Read)?;
        target.require_existing()?;
        let old = target.text()?;
        let invalid = |error: &dyn std::error::Error| format!("{} is not a valid notebook: {error}.", target.name());
        let json = str::from_utf8(&old.body)
            .map_err(|_| format!("{} is not UTF-8, as a notebook must be. Nothing was changed.", target.name()))?;
        let (range, replacement, id) = self.splice(json).map_err(|error| invalid(&error))?.ok_or_else(|| {
            format!("No cell has the id {}. Read shows the ids.", self.cell_id.as_deref().unwrap_or_default())
        })?;
        let mode = self.edit_mode.unwrap_or_default();
        let verb = match mode {
            EditMode::Replace => "Replaced",
            EditMode::Insert => "Inserted",
            EditMode::Delete => "Deleted",
        };
        let new = [&json[..range.start], &replacement, &json[range.end..]].concat();
        // Before format 4.5 an id is the cell's position, so a further change by an old id would hit another cell.
        let ids_shift =
            mode != EditMode::Replace && id.strip_prefix("cell-").is_some_and(|at| at.parse::<u32>().is_ok());
        let advice = if ids_shift {
            " The later cells have new ids, so read the notebook again before the next change."
        } else {
            ""
        };
        let mut output =
            target.commit(&old, new.as_bytes(), format!("{verb} cell {id} in {}.{advice}", target.name()))?;
        output.changes.retain(|change| !(ids_shift && matches!(change, StateChange::FileRead(..))));
        output.details = json!({
            "notebook_path": target.path().to_string_lossy(),
            "new_source": self.new_source.as_deref().map(detail),
            "cell_id": id,
            "cell_type": self.cell_type,
            "edit_mode": mode,
        });
        Ok(output)
    }
}

impl NotebookEdit {
    /// Returns the range to replace, its replacement and the cell's id. `None` if there is no such cell.
    fn splice(&self, json: &str) -> serde_json::Result<Option<(Range<usize>, String, String)>> {
        let notebook: Notebook = serde_json::from_str(json)?;
        let raw_cells: Vec<&RawValue> = serde_json::from_str(notebook.cells.get())?;
        let mut cells = raw_cells.iter().map(|raw| Cell::parse(raw)).collect::<Result<Vec<_>, _>>()?;
        let spans: Vec<_> = raw_cells.iter().map(|raw| span_in(json, raw)).collect();
        let (list, style) = (span_in(json, notebook.cells), JsonStyle::of(json));
        let id_at = |index: usize| cell_id(cells[index].get::<String>("id").as_deref(), index);
        let found = self.cell_id.as_ref().map(|wanted| (0..cells.len()).find(|&index| id_at(index) == *wanted));
        let named = self.cell_id.clone().unwrap_or_default();

        Ok(Some(match (self.edit_mode.unwrap_or_default(), found) {
            (_, Some(None)) | (EditMode::Replace | EditMode::Delete, None) => return Ok(None),
            (EditMode::Replace, Some(Some(at))) => (spans[at].clone(), self.fill(&mut cells[at], &style), named),
            (EditMode::Delete, _) if spans.len() == 1 => (list, "[]".to_owned(), named),
            (EditMode::Delete, Some(Some(0))) => (spans[0].start..spans[1].start, String::new(), named),
            (EditMode::Delete, Some(Some(at))) => (spans[at - 1].end..spans[at].end, String::new(), named),
            (EditMode::Insert, after) => {
                let (after, mut cell) = (after.flatten(), Cell::default());
                cell.set("metadata", "{}");
                // Before format 4.5, an id makes a notebook invalid.
                let own_id = (notebook.nbformat_minor >= 5).then(|| Id::random().to_string()[..8].to_owned());
                if let Some(id) = &own_id {
                    cell.set("id", json!(id));
                }
                let (cell, gap) = (self.fill(&mut cell, &style), style.gap(2));
                let id = cell_id(own_id.as_deref(), after.map_or(0, |index| index + 1));
                match (after, spans.first()) {
                    (Some(at), _) => (spans[at].end..spans[at].end, format!(",{gap}{cell}"), id),
                    (None, Some(first)) => (first.start..first.start, format!("{cell},{gap}"), id),
                    (None, None) => (list, style.enclose('[', vec![cell], ']', 1), id),
                }
            }
        }))
    }

    /// Gives a cell the new source, and just the fields that its type allows. Returns its JSON.
    fn fill(&self, cell: &mut Cell, style: &JsonStyle) -> String {
        let kind = self.cell_type.or_else(|| cell.get("cell_type")).unwrap_or(CellType::Code);
        let lines = self.new_source.iter().flat_map(|source| source.split_inclusive('\n'));
        cell.set("cell_type", json!(kind));
        cell.set("source", style.enclose('[', lines.map(|line| json!(line).to_string()).collect(), ']', 3));
        if kind == CellType::Code {
            cell.0.retain(|(name, _)| name != "attachments");
            cell.set("execution_count", "null");
            cell.set("outputs", "[]");
        } else {
            cell.0.retain(|(name, _)| name != "execution_count" && name != "outputs");
        }
        let colon = if style.line_end.is_empty() { ":" } else { ": " };
        let fields = cell.0.iter().map(|(name, value)| format!("{}{colon}{value}", json!(name)));
        style.enclose('{', fields.collect(), '}', 2)
    }
}

impl Cell {
    fn parse(raw: &RawValue) -> serde_json::Result<Self> {
        let mut fields = Vec::from_iter(serde_json::from_str::<HashMap<String, &RawValue>>(raw.get())?);
        fields.sort_by_key(|(_, value)| value.get().as_ptr());
        Ok(Self(fields.into_iter().map(|(name, value)| (name, value.get().to_owned())).collect()))
    }

    fn get<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(&self.0.iter().find(|(field, _)| field == name)?.1).ok()
    }

    /// Sets a field. A new one goes where Jupyter, which sorts the fields, would put it.
    fn set(&mut self, name: &str, json: impl ToString) {
        if let Some((_, value)) = self.0.iter_mut().find(|(field, _)| field == name) {
            *value = json.to_string();
        } else {
            let place = self.0.iter().take_while(|(field, _)| field.as_str() < name).count();
            self.0.insert(place, (name.to_owned(), json.to_string()));
        }
    }
}

impl<'a> JsonStyle<'a> {
    fn of(json: &'a str) -> Self {
        let inside = json.trim_start().trim_start_matches('{');
        let gap = &inside[..inside.len() - inside.trim_start().len()];
        match gap.rsplit_once('\n') {
            Some((before, indent)) => Self { line_end: if before.ends_with('\r') { "\r\n" } else { "\n" }, indent },
            None => Self { line_end: "", indent: "" },
        }
    }

    /// The line end and indentation before an item at this depth.
    fn gap(&self, depth: usize) -> String {
        format!("{}{}", self.line_end, self.indent.repeat(depth))
    }

    fn enclose(&self, open: char, items: Vec<String>, close: char, depth: usize) -> String {
        if items.is_empty() {
            return format!("{open}{close}");
        }
        let gap = self.gap(depth + 1);
        format!("{open}{gap}{}{}{close}", items.join(&format!(",{gap}")), self.gap(depth))
    }
}

/// Where a value lies in the text from which it was borrowed.
fn span_in(json: &str, value: &RawValue) -> Range<usize> {
    let start = value.get().as_ptr().addr() - json.as_ptr().addr();
    start..start + value.get().len()
}
