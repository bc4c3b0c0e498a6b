use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{self, Connected};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// More than an HTTP/2 server's opening frames take.
const MAX_UNREAD_BYTES: usize = 4096;

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// A socket under any number of tunnels and TLS layers, with what hyper must know about it.
pub(crate) struct Connection {
    io: TokioIo<Box<dyn Io>>,
    /// What the server sent before hyper took over.
    unread: Vec<u8>,
    http2: bool,
    forwarding: bool,
}

impl Connection {
    pub(crate) fn new(io: impl Io + 'static) -> Self {
        Self { io: TokioIo::new(Box::new(io)), unread: Vec::new(), http2: false, forwarding: false }
    }

    pub(crate) fn http2(self, http2: bool) -> Self {
        Self { http2, ..self }
    }

    /// Marks the peer as a forwarding proxy, which is sent absolute URLs.
    pub(crate) fn forwarding(mut self) -> Self {
        self.forwarding = true;
        self
    }

    /// Whether an idle connection can still take a request. Never waits.
    pub(crate) fn is_still_open(&mut self) -> bool {
        let mut context = Context::from_waker(Waker::noop());
        let mut space = [0; MAX_UNREAD_BYTES];
        let mut arrived = ReadBuf::new(&mut space);
        loop {
            let before = arrived.filled().len();
            match Pin::new(self.io.inner_mut()).poll_read(&mut context, &mut arrived) {
                Poll::Pending => break,
                // An HTTP/1 server speaks first only to say that it is closing.
                Poll::Ready(Ok(())) if self.http2 && arrived.filled().len() > before => {}
                Poll::Ready(_) => return false,
            }
        }
        self.unread = arrived.filled().to_vec();
        true
    }

    pub(crate) fn into_io(self) -> Box<dyn Io> {
        self.io.into_inner()
    }
}

impl connect::Connection for Connection {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.forwarding);
        if self.http2 { connected.negotiated_h2() } else { connected }
    }
}

impl Read for Connection {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, mut buf: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.io).poll_read(cx, buf);
        }
        let count = self.unread.len().min(buf.remaining());
        buf.put_slice(self.unread.drain(..count).as_slice());
        Poll::Ready(Ok(()))
    }
}

impl Write for Connection {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
