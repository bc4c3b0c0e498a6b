//! A lenient front matter parser. Each key is parsed alone, so invalid YAML in one does not affect the others.

use std::collections::BTreeMap;

use agent_core::permission::split_rule_list;
use yaml_rust2::{Event, parser::Parser};

/// The keys at the head of a Markdown file, each with its value as written.
#[derive(Debug, Default)]
pub(crate) struct FrontMatter(BTreeMap<String, String>);

/// Front matter that is never closed. It is an error and not body text, since its keys may restrict something.
#[derive(Debug, thiserror::Error)]
#[error("its front matter has no closing `---` line")]
pub(crate) struct Unclosed;

impl FrontMatter {
    /// Splits a file into its front matter and its body.
    pub(crate) fn split(text: &str) -> Result<(Self, &str), Unclosed> {
        let (first, rest) = text.trim_start().split_once('\n').unwrap_or_default();
        if first.trim_end() != "---" {
            return Ok((Self::default(), text));
        }
        let (mut entries, mut read, mut indent) = (Vec::<(String, String)>::new(), 0, None);
        for line in rest.split_inclusive('\n') {
            read += line.len();
            if line.trim_end() == "---" {
                // With no key between them, the two lines are horizontal rules.
                let is_prose = entries.is_empty() && rest[..read - line.len()].contains(char::is_alphabetic);
                return Ok((Self(entries.into_iter().collect()), if is_prose { text } else { &rest[read..] }));
            }
            let depth = line.len() - line.trim_start().len();
            match entry(line.trim_start()).filter(|_| depth <= *indent.get_or_insert(depth)) {
                Some((key, value)) => entries.push((normalize_key(key), value.to_owned())),
                None if line.starts_with('#') => {}
                None => entries.last_mut().into_iter().for_each(|(_, value)| value.push_str(&line.replace('\t', "  "))),
            }
        }
        if entries.is_empty() { Ok((Self::default(), text)) } else { Err(Unclosed) }
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.written(key).is_some()
    }

    /// A free-text value. Unless it is quoted or a block, `:`, `#` and `[` in it are just text.
    pub(crate) fn prose(&self, key: &str) -> Option<String> {
        let written = self.written(key)?;
        let parsed = written.trim_start().starts_with(['"', '\'', '|', '>']).then(|| scalars(written)).flatten();
        let text = parsed.map_or_else(|| written.split_whitespace().collect::<Vec<_>>().join(" "), |all| all.join(" "));
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// A single value, such as a name, a number or a boolean.
    pub(crate) fn word(&self, key: &str) -> Option<String> {
        self.items(key)?.into_iter().next()
    }

    /// The items of a list, or a lone value as one item.
    pub(crate) fn items(&self, key: &str) -> Option<Vec<String>> {
        let written = self.written(key)?;
        // YAML would read an item that is indented further as more of the one before.
        let aligned = written.lines().map(str::trim).collect::<Vec<_>>().join("\n  ");
        let mut items = scalars(&aligned).unwrap_or_else(|| loose_items(written));
        items.iter_mut().for_each(|item| *item = item.trim().to_owned());
        let blank = items.len() == 1 && matches!(items[0].as_str(), "" | "~" | "null");
        items.retain(|item| !item.is_empty());
        (!blank).then_some(items)
    }

    /// Tools, rules or names, as a YAML list or separated by commas or spaces.
    pub(crate) fn names(&self, key: &str) -> Option<Vec<String>> {
        // The items are joined first, because YAML splits `[Bash(a,b)]` inside the parentheses.
        Some(split_rule_list(&self.items(key)?.join(",")))
    }

    /// Globs, as a YAML list or separated by commas outside braces.
    pub(crate) fn globs(&self, key: &str) -> Vec<String> {
        let mut depth = 0_usize;
        let at_separator = |character| {
            depth = (depth + usize::from(character == '{')).saturating_sub(usize::from(character == '}'));
            depth == 0 && character == ','
        };
        let all = self.items(key).unwrap_or_default().join(",");
        all.split(at_separator).map(unquoted).filter(|glob| !glob.is_empty()).map(str::to_owned).collect()
    }

    /// A nested value, which must be YAML. The error says why it is not.
    pub(crate) fn nested(&self, key: &str) -> Result<Option<serde_json::Value>, String> {
        let value = self.written(key).map(crate::yaml::to_json).transpose();
        Ok(value.map_err(|cause| format!("its `{key}` is not YAML: {cause}"))?.filter(|value| !value.is_null()))
    }

    fn written(&self, key: &str) -> Option<&str> {
        self.0.get(&normalize_key(key)).map(String::as_str).filter(|value| !value.trim().is_empty())
    }
}

fn entry(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let key = unquoted(key);
    let is_key = key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    (is_key && !value.starts_with("//")).then_some((key, value))
}

/// Skills spell keys as `allowed-tools`, agents as `allowedTools`, and people mix the two.
fn normalize_key(key: &str) -> String {
    key.replace(['-', '_'], "").to_lowercase()
}

/// The scalars of a YAML value that is one scalar or a list. Read as events, so aliases and nesting cost nothing.
fn scalars(written: &str) -> Option<Vec<String>> {
    let document = format!("key: {written}");
    let mut parser = Parser::new_from_str(&document);
    let (mut found, mut mappings) = (Vec::new(), 0);
    loop {
        match parser.next_token().ok()?.0 {
            Event::Scalar(text, ..) => found.push(text),
            Event::MappingStart(..) if mappings == 0 => mappings += 1,
            Event::MappingStart(..) | Event::Alias(_) => return None,
            Event::StreamEnd => return Some(found.into_iter().skip(1).collect()),
            _ => {}
        }
    }
}

fn loose_items(written: &str) -> Vec<String> {
    let written = written.trim();
    let inner = written.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(written);
    let lines = inner.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    lines.map(|line| unquoted(line.strip_prefix("- ").unwrap_or(line)).to_owned()).collect()
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}
