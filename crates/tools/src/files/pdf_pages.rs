//! Makes a PDF of some pages of another.

use hayro_write::{
    ChunkSettings, ExtractionQuery, extract,
    hayro_syntax::Pdf,
    pdf_writer::{self, Ref},
};

const MAX_PAGES: usize = 100;
const DAMAGED: &str = "the PDF is damaged or needs a password";

/// The new PDF, and a sentence that introduces it. `pages` is a list such as `1-5,8`.
pub(super) fn select_pages(bytes: &[u8], pages: &str) -> Result<(Vec<u8>, String), String> {
    let source = Pdf::new(bytes.to_vec()).map_err(|_| DAMAGED)?;
    let total = source.pages().len();
    let (mut queries, mut ranges) = (Vec::new(), Vec::new());
    for part in pages.split(',') {
        let (first, last) = range(part, total)
            .ok_or_else(|| format!("pages must be a list such as 1-5,8, and the PDF has {total} of them"))?;
        queries.extend((first - 1..last).map(ExtractionQuery::new_page));
        ranges.push(if first == last { first.to_string() } else { format!("{first}-{last}") });
        if queries.len() > MAX_PAGES {
            return Err(format!("pages may name {MAX_PAGES} pages at most"));
        }
    }

    let mut next = Ref::new(1);
    let catalog = next.bump();
    let copied = extract(&source, Box::new(|| next.bump()), ChunkSettings::default(), &queries).map_err(|_| DAMAGED)?;
    let kids: Vec<_> = copied.root_refs.into_iter().collect::<Result<_, _>>().map_err(|_| DAMAGED)?;
    let mut pdf = pdf_writer::Pdf::new();
    pdf.catalog(catalog).pages(copied.page_tree_parent_ref);
    pdf.pages(copied.page_tree_parent_ref).count(kids.len() as i32).kids(kids);
    pdf.extend(&copied.chunk);
    let note = format!("Pages {} of {total} follow, without their annotations and form fields.", ranges.join(","));
    Ok((pdf.finish(), note))
}

/// Reads `3`, `3-5` or `3-`. A range may run past the last page.
fn range(text: &str, total: usize) -> Option<(usize, usize)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first = first.trim().parse().ok()?;
    let last = if last.trim().is_empty() { total } else { total.min(last.trim().parse().ok()?) };
    (1..=last).contains(&first).then_some((first, last))
}
