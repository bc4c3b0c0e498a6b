//! An OTLP/HTTP receiver on loopback, which decodes JSON bodies. The program's end-to-end tests use it too.

#![allow(dead_code)]

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

pub(crate) struct Collector {
    pub url: String,
    requests: Arc<Mutex<Vec<Export>>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Export {
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

/// A span, a data point or a log record.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub name: String,
    pub attributes: Value,
    pub resource: Value,
    pub raw: Value,
}

impl Collector {
    pub(crate) fn start() -> Self {
        Self::answering(|_| Some(200))
    }

    /// `status` is given the number of earlier requests. With `None`, the request is never answered.
    pub(crate) fn answering(status: fn(usize) -> Option<u16>) -> Self {
        Self::listen(status, "")
    }

    /// Answers 200 with this body.
    pub(crate) fn accepting_with(body: &'static str) -> Self {
        Self::listen(|_| Some(200), body)
    }

    fn listen(status: fn(usize) -> Option<u16>, accepted: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let collector = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = collector.requests.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let requests = requests.clone();
                thread::spawn(move || serve(socket, &requests, status, accepted));
            }
        });
        collector
    }

    pub(crate) fn requests(&self) -> Vec<Export> {
        self.requests.lock().unwrap().clone()
    }

    /// Every body, as text.
    pub(crate) fn text(&self) -> String {
        self.requests().iter().map(|request| String::from_utf8_lossy(&request.body).into_owned()).collect()
    }

    pub(crate) fn spans(&self) -> Vec<Record> {
        self.records("Spans", "spans")
    }

    pub(crate) fn spans_named(&self, start: &str) -> Vec<Record> {
        self.spans().into_iter().filter(|span| span.name.starts_with(start)).collect()
    }

    /// The one span whose name starts so.
    #[track_caller]
    pub(crate) fn span(&self, start: &str) -> Record {
        let mut spans = self.spans_named(start);
        assert_eq!(spans.len(), 1, "spans named {start:?} in {:#?}", self.tree());
        spans.remove(0)
    }

    /// Each span's path from the root, with its failure if it has one, in the order of the alphabet.
    pub(crate) fn tree(&self) -> Vec<String> {
        let spans = self.spans();
        let parent = |span: &&Record| spans.iter().find(|other| other.raw["spanId"] == span.raw["parentSpanId"]);
        let path = |span| {
            let mut names: Vec<_> = std::iter::successors(Some(span), parent).map(|span| span.name.as_str()).collect();
            names.reverse();
            let failure = span.attributes["error.type"].as_str().map(|failure| format!(" ({failure})"));
            names.join(" > ") + &failure.unwrap_or_default()
        };
        let mut paths: Vec<_> = spans.iter().map(path).collect();
        paths.sort();
        paths
    }

    pub(crate) fn logs(&self, name: &str) -> Vec<Record> {
        self.records("Logs", "logRecords").into_iter().filter(|log| log.raw["body"]["stringValue"] == name).collect()
    }

    pub(crate) fn metrics(&self) -> Vec<Record> {
        self.records("Metrics", "metrics")
    }

    /// Adds up a counter's values, or a histogram's sums, over the points with these attributes.
    pub(crate) fn total(&self, metric: &str, wanted: &[(&str, &str)]) -> f64 {
        let mut total = 0.0;
        for Record { raw, .. } in self.metrics().iter().filter(|record| record.name == metric) {
            for point in items(&raw["sum"]["dataPoints"]).chain(items(&raw["histogram"]["dataPoints"])) {
                if wanted.iter().all(|(key, value)| attributes(point)[key] == *value) {
                    total += ["asInt", "asDouble", "sum"].iter().find_map(|key| number(&point[key])).unwrap();
                }
            }
        }
        total
    }

    fn records(&self, signal: &str, key: &str) -> Vec<Record> {
        let mut records = Vec::new();
        for request in self.requests() {
            let body: Value = serde_json::from_slice(&request.body).expect("a JSON body");
            for group in items(&body[format!("resource{signal}")]) {
                let found = items(&group[format!("scope{signal}")]).flat_map(|scope| items(&scope[key]));
                records.extend(found.map(|raw| Record {
                    name: raw["name"].as_str().unwrap_or_default().to_owned(),
                    attributes: attributes(raw),
                    resource: attributes(&group["resource"]),
                    raw: raw.clone(),
                }));
            }
        }
        records
    }
}

impl Record {
    /// A span's start and end, in nanoseconds.
    pub(crate) fn times(&self) -> [u64; 2] {
        ["startTimeUnixNano", "endTimeUnixNano"].map(|key| self.raw[key].as_str().unwrap().parse().unwrap())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn attributes(holder: &Value) -> Value {
    items(&holder["attributes"]).map(|pair| (pair["key"].as_str().unwrap(), plain(&pair["value"]))).collect()
}

fn plain(any: &Value) -> Value {
    match any.as_object().unwrap().iter().next().unwrap() {
        (kind, value) if kind == "intValue" => json!(number(value).unwrap() as i64),
        (kind, value) if kind == "arrayValue" => items(&value["values"]).map(plain).collect(),
        (_, value) => value.clone(),
    }
}

fn serve(
    socket: TcpStream,
    requests: &Mutex<Vec<Export>>,
    status: fn(usize) -> Option<u16>,
    accepted: &str,
) -> io::Result<()> {
    let mut reader = BufReader::new(&socket);
    loop {
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
        let fields = head[1..].iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        reader.read_exact(&mut body)?;
        // Like some gateways, it quotes the credential that it rejects.
        let echo = headers.get("authorization").cloned().unwrap_or_default();
        let mut requests = requests.lock().unwrap();
        let status = status(requests.len());
        requests.push(Export { target: target.to_owned(), headers, body });
        if let Some(status) = status {
            let body = if status == 200 { accepted } else { &echo };
            write!(&socket, "HTTP/1.1 {status} Status\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
        }
    }
}
