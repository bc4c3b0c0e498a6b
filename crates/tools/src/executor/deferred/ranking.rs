//! Finds the tools that a query names or describes.

use std::collections::{BTreeSet, HashSet};

use agent_core::ToolSpec;

use super::{MAX_RESULTS, split_name};

/// How much more a word counts in a tool's name than in the rest of its definition.
const NAME_WEIGHT: f64 = 3.0;

/// The places of the tools that the query names, and then of the `limit` that best match its other words.
pub(super) fn search(specs: &[&ToolSpec], query: &str, limit: usize) -> Vec<usize> {
    // Some models have learnt to write `select:` before a list of names.
    let query = query.trim().trim_start_matches("select:");
    let terms: Vec<_> = query.split([',', ' ', '\n']).filter(|term| !term.is_empty()).collect();
    let is_named = |spec: &ToolSpec, term: &str| spec.name == term || split_name(&spec.name).1 == term;
    // Among keywords, a short name such as `search` is just another word.
    let only_names = terms.iter().all(|term| specs.iter().any(|spec| is_named(spec, term)));
    let (names, keywords): (Vec<&str>, Vec<&str>) =
        terms.iter().partition(|term| only_names || specs.iter().any(|spec| spec.name == **term));
    let mut found: Vec<_> = (0..specs.len()).filter(|&at| names.iter().any(|name| is_named(specs[at], name))).collect();
    let ranked: Vec<_> = rank(specs, &keywords.join(" ")).into_iter().filter(|at| !found.contains(at)).collect();
    found.extend(ranked.into_iter().take(limit));
    found.truncate(MAX_RESULTS);
    found
}

/// The tools that hold any of the words, best first. A word counts for more the fewer tools hold it.
fn rank(specs: &[&ToolSpec], keywords: &str) -> Vec<usize> {
    let keywords: BTreeSet<_> = words(keywords).collect();
    if keywords.is_empty() {
        return Vec::new();
    }
    let index = |spec: &&ToolSpec| {
        let arguments =
            spec.input_schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let text = arguments.chain([&spec.description]).flat_map(|text| words(text));
        (words(&spec.name).collect::<HashSet<_>>(), text.collect::<HashSet<_>>())
    };
    let (indexed, mut scores) = (specs.iter().map(index).collect::<Vec<_>>(), vec![0.0; specs.len()]);
    for word in &keywords {
        let weight = |(name, text): &(HashSet<_>, HashSet<_>)| {
            NAME_WEIGHT * f64::from(name.contains(word)) + f64::from(text.contains(word))
        };
        let holders = indexed.iter().filter(|tool| weight(tool) > 0.0).count().max(1);
        let rarity = (1.0 + specs.len() as f64 / holders as f64).ln();
        scores.iter_mut().zip(&indexed).for_each(|(score, tool)| *score += rarity * weight(tool));
    }
    let mut ranked: Vec<_> = (0..specs.len()).filter(|&at| scores[at] > 0.0).collect();
    ranked.sort_by(|&one, &other| scores[other].total_cmp(&scores[one]));
    ranked
}

/// The words of prose, `snake_case` or `camelCase`, in lower case and without the ending of a plural.
fn words(text: &str) -> impl Iterator<Item = String> + use<> {
    let (mut spaced, mut after_lower) = (String::new(), false);
    for character in text.chars() {
        spaced.extend((after_lower && character.is_uppercase()).then_some(' '));
        spaced.extend(character.to_lowercase());
        after_lower = character.is_lowercase();
    }
    let stem = |word: &str| match word.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None if word.len() > 3 => word.trim_end_matches('s').trim_end_matches('e').to_owned(),
        None => word.to_owned(),
    };
    let words = spaced.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(stem).collect::<Vec<_>>().into_iter()
}
