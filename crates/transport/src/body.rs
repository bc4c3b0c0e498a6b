use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body::Frame;
use hyper::body::Incoming;
use tokio::time::{Sleep, sleep};

use crate::{Error, ErrorKind};

/// A response's body, read as it arrives, under the request's idle timeout.
///
/// It is also a `Stream` of chunks and an `http_body::Body`. It ends after its first error.
/// Read it to the end to let an HTTP/1 connection be reused; dropping it cancels the response.
#[derive(Debug)]
pub struct Body {
    incoming: Option<Incoming>,
    idle: Duration,
    /// The idle timer. It runs only while the caller waits, so a slow reader is not mistaken for a silent server.
    waiting: Option<Pin<Box<Sleep>>>,
}

impl Body {
    pub(crate) fn new(incoming: Incoming, idle: Duration) -> Self {
        Self { incoming: Some(incoming), idle, waiting: None }
    }

    /// The next piece of the body, or `None` at its end. Cancel safe.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let next = std::future::poll_fn(|cx| self.poll_chunk(cx));
        next.await.transpose()
    }

    /// The whole body, or [`ErrorKind::TooLarge`] as soon as it passes `limit` bytes.
    pub async fn collect(self, limit: usize) -> Result<Bytes, Error> {
        match self.collect_prefix(limit).await? {
            (whole, false) => Ok(whole),
            (_, true) => Err(Error::new(ErrorKind::TooLarge, format!("the response is longer than {limit} bytes"))),
        }
    }

    /// The first `limit` bytes, and whether more followed.
    pub async fn collect_prefix(mut self, limit: usize) -> Result<(Bytes, bool), Error> {
        let mut kept = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            let room = limit - kept.len();
            kept.extend_from_slice(&chunk[..chunk.len().min(room)]);
            if chunk.len() > room {
                return Ok((kept.freeze(), true));
            }
        }
        Ok((kept.freeze(), false))
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, Error>>> {
        while let Some(incoming) = &mut self.incoming {
            let error = match http_body::Body::poll_frame(Pin::new(incoming), cx) {
                Poll::Ready(None) => break,
                Poll::Ready(Some(Ok(frame))) => {
                    self.waiting = None;
                    match frame.into_data() {
                        Ok(data) => return Poll::Ready(Some(Ok(data))),
                        Err(_trailers) => continue,
                    }
                }
                Poll::Ready(Some(Err(cause))) => Error::caused(ErrorKind::Broken, "the response was cut short", cause),
                Poll::Pending => {
                    let idle = self.idle;
                    let timer = self.waiting.get_or_insert_with(|| Box::pin(sleep(idle)));
                    ready!(timer.as_mut().poll(cx));
                    let message = format!("the response timed out: nothing came for {idle:?}");
                    Error::new(ErrorKind::Timeout, message)
                }
            };
            self.incoming = None;
            return Poll::Ready(Some(Err(error)));
        }
        self.incoming = None;
        Poll::Ready(None)
    }
}

impl futures_util::Stream for Body {
    type Item = Result<Bytes, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_chunk(cx)
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        self.get_mut().poll_chunk(cx).map_ok(Frame::data)
    }
}
