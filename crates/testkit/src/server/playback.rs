//! From a planned answer to bytes.

use std::{
    convert::Infallible,
    future::pending,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::{
    Response,
    body::Frame,
    header::{CONTENT_TYPE, HeaderName},
};
use serde_json::Value;
use tokio::sync::{Notify, mpsc};

use super::connection::BoxError;
use crate::{
    Fault, Framing, Rejection,
    answer::{Delivery, Failure},
    api::{ResponsePlan, Running},
    dialect::{Dialect, Encoder},
    stream::{StreamStep, beats},
};

/// A reset discards what has not left yet, so the bytes before it get a head start.
const FLUSH_TIME: Duration = Duration::from_millis(50);

pub(super) type Body = Either<Full<Bytes>, Chunks>;

pub(super) struct Chunks(mpsc::Receiver<Bytes>);

impl hyper::body::Body for Chunks {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(context).map(|chunk| chunk.map(|bytes| Ok(Frame::data(bytes))))
    }
}

fn response(status: u16, content_type: &str, body: Body) -> Result<Response<Body>, BoxError> {
    Ok(Response::builder().status(status).header(CONTENT_TYPE, content_type).body(body)?)
}

pub(super) fn json(status: u16, body: &Value) -> Result<Response<Body>, BoxError> {
    response(status, "application/json", Either::Left(body.to_string().into()))
}

pub(super) struct Playback {
    pub(super) dialect: &'static dyn Dialect,
    pub(super) request: Bytes,
    pub(super) streamed: bool,
    pub(super) reset: Arc<Notify>,
}

impl Playback {
    pub(super) async fn respond(self, plan: ResponsePlan) -> Result<Response<Body>, BoxError> {
        let ResponsePlan { request_id, mut delivery, outcome, running } = plan;
        for hold in &delivery.holds {
            hold.pass().await;
        }
        if let Err(Failure::Error(error)) = &outcome {
            delivery.headers.splice(..0, self.dialect.error_headers(error));
        }
        let id_header = self.dialect.request_id_header();
        let mut response = match outcome {
            Ok(reply) if self.streamed && !delivery.framing.contains(&Framing::Unstreamed) => {
                let encoder = self.dialect.encoder(&self.request, &delivery.framing);
                let content_type = encoder.content_type();
                let (sink, body) = Sink::new(&delivery);
                let mut beats = beats(&reply);
                for beat in &mut beats {
                    if let (StreamStep::Event(event), Some(edit)) = (beat, delivery.edit_event) {
                        edit(event);
                    }
                }
                tokio::spawn(self.stream(beats, encoder, sink, running));
                response(200, content_type, body)
            }
            Ok(reply) => match self.wait_out(beats(&reply)).await {
                None => json(200, &self.dialect.message(reply.message())),
                Some(error) => json(error.status, &self.dialect.error(&error, &request_id)),
            },
            Err(Failure::Error(error)) => json(error.status, &self.dialect.error(&error, &request_id)),
            Err(Failure::Raw { status, content_type, body }) if delivery.chunk_bytes.is_none() => {
                response(status, &content_type, Either::Left(body.into()))
            }
            Err(Failure::Raw { status, content_type, body: bytes }) => {
                let (sink, body) = Sink::new(&delivery);
                tokio::spawn(async move { sink.send(bytes).await });
                response(status, &content_type, body)
            }
            Err(Failure::Hang) => pending().await,
            Err(Failure::Reset) => self.reset_connection().await,
        }?;
        for (name, value) in [(id_header.to_owned(), request_id)].into_iter().chain(delivery.headers) {
            response.headers_mut().insert(name.parse::<HeaderName>()?, value.parse()?);
        }
        Ok(response)
    }

    async fn reset_connection<T>(&self) -> T {
        self.reset.notify_one();
        pending().await
    }

    /// Plays the pauses and the fault of a reply that is not streamed.
    async fn wait_out(&self, beats: Vec<StreamStep>) -> Option<Rejection> {
        for beat in beats {
            match beat {
                StreamStep::Event(_) => {}
                StreamStep::Hold(hold) => hold.pass().await,
                StreamStep::Fault(Fault::Error(status)) => return Some(Rejection::mid_stream(status)),
                StreamStep::Fault(Fault::Stall) => pending().await,
                StreamStep::Fault(_) => self.reset_connection().await,
            }
        }
        None
    }

    async fn stream(self, beats: Vec<StreamStep>, mut encoder: Box<dyn Encoder>, sink: Sink, running: Running) {
        let play = async {
            for beat in beats {
                match beat {
                    StreamStep::Event(event) => sink.send(encoder.event(&event).into()).await,
                    StreamStep::Hold(hold) => hold.pass().await,
                    StreamStep::Fault(Fault::Eof) => {}
                    StreamStep::Fault(Fault::Stall) => pending().await,
                    StreamStep::Fault(Fault::Garbage) => sink.send(encoder.garbage().into()).await,
                    StreamStep::Fault(Fault::Cut) => {
                        let whole = Bytes::from(encoder.garbage());
                        sink.send(whole.slice(..whole.len() * 3 / 4)).await;
                    }
                    StreamStep::Fault(Fault::Error(status)) => {
                        sink.send(encoder.event(&Rejection::mid_stream(status).to_json()).into()).await;
                    }
                    StreamStep::Fault(Fault::Reset) => {
                        tokio::time::sleep(FLUSH_TIME).await;
                        self.reset_connection().await
                    }
                }
            }
        };
        tokio::select! {
            () = play => {}
            () = sink.sender.closed() => {}
        }
        drop(running);
    }
}

struct Sink {
    sender: mpsc::Sender<Bytes>,
    chunk_bytes: usize,
    drip: Option<Duration>,
}

impl Sink {
    fn new(delivery: &Delivery) -> (Self, Body) {
        // With room for one, each chunk is written before the next is made.
        let (sender, receiver) = mpsc::channel(1);
        let sink = Self { sender, chunk_bytes: delivery.chunk_bytes.unwrap_or(usize::MAX), drip: delivery.drip };
        (sink, Either::Right(Chunks(receiver)))
    }

    async fn send(&self, mut bytes: Bytes) {
        if let Some(interval) = self.drip {
            tokio::time::sleep(interval).await;
        }
        while !bytes.is_empty() && self.sender.send(bytes.split_to(self.chunk_bytes.min(bytes.len()))).await.is_ok() {}
    }
}
