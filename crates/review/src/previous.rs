//! Reads the fingerprints of earlier reviews.

use std::{collections::BTreeSet, str::FromStr};

use serde_json::Value;

use crate::{
    Error, fingerprint,
    format::{github, sarif},
};

/// The findings that earlier reviews reported.
///
/// It is parsed from any number of JSON values in a row: results in any [`Format`](crate::Format) but text, and
/// GitHub's reviews and review comments, alone or in lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Previous {
    pub(crate) fingerprints: BTreeSet<String>,
}

impl FromStr for Previous {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut previous = Self::default();
        for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
            previous.read(&value.map_err(|error| Error::Previous(error.to_string()))?)?;
        }
        Ok(previous)
    }
}

impl Previous {
    fn read(&mut self, value: &Value) -> Result<(), Error> {
        let has = |key| value.get(key).is_some();
        if let Some(items) = value.as_array() {
            items.iter().try_for_each(|item| self.read(item))?;
        } else if has("fingerprint") {
            // Before `body`, which in a finding is the model's own text.
            self.add(value["fingerprint"].as_str());
        } else if has("findings") {
            self.read(&value["findings"])?;
            self.add(items(&value["earlier_fingerprints"]).filter_map(Value::as_str));
        } else if has("runs") {
            let results = items(&value["runs"]).flat_map(|run| items(&run["results"]));
            self.add(results.filter_map(|result| result["partialFingerprints"][sarif::FINGERPRINT].as_str()));
        } else if has("body") {
            let bodies = [value].into_iter().chain(items(&value["comments"])).filter_map(|it| it["body"].as_str());
            self.add(bodies.flat_map(github::marked_fingerprints));
        } else {
            return Err(Error::Previous(format!("found {:.200}", value.to_string())));
        }
        Ok(())
    }

    fn add<'a>(&mut self, fingerprints: impl IntoIterator<Item = &'a str>) {
        self.fingerprints
            .extend(fingerprints.into_iter().filter(|it| fingerprint::is_well_formed(it)).map(String::from));
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
