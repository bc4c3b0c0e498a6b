//! A collector may answer 200 and still reject part of an export.

use opentelemetry_otlp::Protocol;
use prost::Message;
use serde_json::Value;

/// The answers for all three signals have this shape.
#[derive(Message)]
struct Answer {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected: i64,
}

/// How many spans, data points or log records the answer says were rejected.
pub(super) fn rejected(body: &[u8], protocol: Protocol) -> i64 {
    if protocol != Protocol::HttpJson {
        return Answer::decode(body)
            .ok()
            .and_then(|answer| answer.partial_success)
            .map_or(0, |partial| partial.rejected);
    }
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let counts =
        ["rejectedSpans", "rejectedDataPoints", "rejectedLogRecords"].map(|key| &answer["partialSuccess"][key]);
    counts.iter().find_map(|count| count.as_i64().or_else(|| count.as_str()?.parse().ok())).unwrap_or(0)
}
