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
pub struct Allowance(Arc<AtomicUsize>);

impl Allowance {
    pub const UNLIMITED: usize = usize::MAX;

    pub fn unlimited() -> Allowance {
        Allowance(Arc::new(AtomicUsize::new(Allowance::UNLIMITED)))
    }

    pub fn set(&self, bytes: usize) {
        self.0.store(bytes, Relaxed);
    }

    /// `stream`, whose reads fail once the allowance is used up.
    pub fn meter(self, stream: impl Stream) -> impl Stream {
        let (reader, writer) = tokio::io::split(stream);
        tokio::io::join(Metered { reader, allowance: self }, writer)
    }
}

struct Metered<R> {
    reader: R,
    allowance: Allowance,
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
        let spent = self.allowance.0.fetch_update(Relaxed, Relaxed, |left| match left {
            Allowance::UNLIMITED => Some(left),
            _ => left.checked_sub(read),
        });
        Poll::Ready(spent.map(drop).map_err(|_| io::Error::other("too much was sent before login")))
    }
}
