//! A connection's reads and writes. An idle connection has no buffer in either direction.

use std::{
    future::poll_fn,
    io,
    mem::MaybeUninit,
    pin::Pin,
    task::{Poll, ready},
};

use bytes::BytesMut;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    sync::OwnedSemaphorePermit,
    time::Instant,
};

use crate::limits::READ_BYTES;

/// Appends one read to `input`, which grows only by what came. Returns its length. Cancel safe.
pub async fn read(
    reader: &mut (impl AsyncRead + Unpin),
    input: &mut BytesMut,
) -> io::Result<usize> {
    poll_fn(|cx| {
        let mut space = [MaybeUninit::uninit(); READ_BYTES];
        let mut read = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut *reader).poll_read(cx, &mut read))?;
        input.extend_from_slice(read.filled());
        Poll::Ready(Ok(read.filled().len()))
    })
    .await
}

/// Moves `input` to a buffer of its own size, which frees the packets that were taken from it.
pub fn compact(input: &mut BytesMut) {
    *input = BytesMut::from(&input[..]);
}

/// The bytes that wait for the socket. The counts start again when all has been written.
pub struct Output {
    pub bytes: BytesMut,
    needs_flush: bool,
    /// A write failed. What the client sent before that is still read.
    pub broken: bool,
    /// When a write last made progress, or there was nothing to write.
    pub last_write: Instant,
    /// The window's permits for the publishes whose acknowledgements are in `bytes`.
    pub permits: Option<OwnedSemaphorePermit>,
    /// How much was added from the session's queue.
    pub delivery_bytes: usize,
    /// How much was added in answer to packets other than PUBLISH.
    pub answer_bytes: usize,
}

impl Output {
    pub fn new(bytes: BytesMut) -> Output {
        Output {
            bytes,
            needs_flush: false,
            broken: false,
            last_write: Instant::now(),
            permits: None,
            delivery_bytes: 0,
            answer_bytes: 0,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.needs_flush || !self.bytes.is_empty() || self.permits.is_some()
    }

    /// Writes everything out. Cancel safe.
    pub async fn drain(&mut self, writer: &mut (impl AsyncWrite + Unpin)) {
        let broken = self.broken || self.write(writer).await.is_err();
        *self = Output { broken, ..Output::new(BytesMut::new()) };
    }

    async fn write(&mut self, writer: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        while !self.bytes.is_empty() {
            if writer.write_buf(&mut self.bytes).await? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.needs_flush = true;
            self.last_write = Instant::now();
        }
        writer.flush().await
    }
}
