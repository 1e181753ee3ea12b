//! Limits how much is read from a connection, below the library that buffers it.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use mship_broker::Stream;
use tokio::io::{AsyncRead, ReadBuf};

/// How many more bytes a connection may send. Clones share the count.
#[derive(Clone)]
pub struct ReadLimit(Arc<AtomicUsize>);

impl ReadLimit {
    pub const UNLIMITED: usize = usize::MAX;

    pub fn unlimited() -> ReadLimit {
        ReadLimit(Arc::new(AtomicUsize::new(ReadLimit::UNLIMITED)))
    }

    pub fn set(&self, bytes: usize) {
        self.0.store(bytes, Relaxed);
    }

    /// `stream`, whose reads fail once the limit is used up.
    pub fn meter(self, stream: impl Stream) -> impl Stream {
        let (reader, writer) = tokio::io::split(stream);
        tokio::io::join(Metered { reader, read_limit: self }, writer)
    }
}

struct Metered<R> {
    reader: R,
    read_limit: ReadLimit,
}

impl<R: AsyncRead + Unpin> AsyncRead for Metered<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.reader).poll_read(cx, buffer))?;
        let read = buffer.filled().len() - before;
        let spent = self.read_limit.0.fetch_update(Relaxed, Relaxed, |left| match left {
            ReadLimit::UNLIMITED => Some(left),
            _ => left.checked_sub(read),
        });
        Poll::Ready(spent.map(drop).map_err(|_| io::Error::other("too much was sent before login")))
    }
}
