//! The AWS region, from its variables or the profile.

use std::{fs::File, io::Read};

use crate::sources::Sources;

const MAX_CONFIG_BYTES: u64 = 1 << 20;

pub(super) fn resolve(Sources { environment, paths, .. }: &Sources) -> Option<String> {
    if let Some(region) = environment.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]) {
        return Some(region.to_owned());
    }
    let named = environment.path("AWS_CONFIG_FILE").map(|file| paths.absolute(file));
    let (file, mut text) = (named.or_else(|| Some(paths.home.as_ref()?.join(".aws/config")))?, String::new());
    File::open(file).ok()?.take(MAX_CONFIG_BYTES).read_to_string(&mut text).ok()?;
    of_profile(&text, environment.get("AWS_PROFILE").unwrap_or("default")).map(str::to_owned)
}

fn of_profile<'a>(config: &'a str, profile: &str) -> Option<&'a str> {
    let (mut is_inside, mut nested_below) = (false, None);
    for line in config.lines() {
        let indent = line.len() - line.trim_start().len();
        let line = line.split(['#', ';']).next().unwrap_or_default().trim();
        if let Some(header) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let words: Vec<_> = header.split_whitespace().collect();
            (is_inside, nested_below) =
                (words == ["profile", profile] || (words == [profile] && profile == "default"), None);
        } else if let Some((key, value)) =
            line.split_once('=').filter(|_| nested_below.is_none_or(|outer| indent <= outer))
        {
            // A key without a value, such as `s3 =`, owns the lines that are indented below it.
            nested_below = value.is_empty().then_some(indent);
            if is_inside && key.trim() == "region" && !value.is_empty() {
                return Some(value.trim());
            }
        }
    }
    None
}
