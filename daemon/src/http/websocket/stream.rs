//! Either end of a WebSocket (RFC 6455), as one run of bytes in each direction.
//!
//! WebSocket libraries allocate a whole frame as soon as its header names a length, and keep that
//! buffer. MQTT packets need not line up with frames, so this passes a payload on as it comes, and
//! the broker's limits apply as they do on TCP. Frame headers are tungstenite's.

use std::{
    io::{self, Cursor},
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tungstenite::protocol::frame::{
    FrameHeader,
    coding::{CloseCode, Control, Data, OpCode},
};

const READ_BYTES: usize = 4096;

/// The largest payload of a frame that is sent.
const WRITE_BYTES: usize = 16_000;

const HEADER_BYTES: usize = 14;
const CONTROL_BYTES: u64 = 125;

pub struct WebSocketStream<S> {
    socket: BufReader<S>,
    /// A client masks what it sends, and a server does not.
    is_client: bool,
    reading: Reading,
    /// The part of a header, or of a control frame's payload, that has come.
    partial: Vec<u8>,
    /// The last data frame was not the final one of its message.
    in_message: bool,
    /// The rest of the frame that is being written.
    unsent: Bytes,
    /// The pong or close frame to write next. A client that does not read is owed only its last pong.
    control: Option<Bytes>,
    needs_flush: bool,
    sent_close: bool,
}

enum Reading {
    Header,
    /// `mask` is rotated so that it starts at the next byte.
    Payload {
        opcode: OpCode,
        mask: [u8; 4],
        left: u64,
    },
    Closed,
}

impl<S: AsyncRead + AsyncWrite + Unpin> WebSocketStream<S> {
    pub fn client(socket: S) -> Self {
        WebSocketStream { is_client: true, ..WebSocketStream::new(socket) }
    }

    /// The server's end.
    pub fn new(socket: S) -> Self {
        WebSocketStream {
            socket: BufReader::with_capacity(READ_BYTES, socket),
            is_client: false,
            reading: Reading::Header,
            partial: Vec::new(),
            in_message: false,
            unsent: Bytes::new(),
            control: None,
            needs_flush: false,
            sent_close: false,
        }
    }

    /// Takes the next piece of a frame from the socket. A data frame's payload goes to `output`.
    fn poll_piece(&mut self, cx: &mut Context, output: &mut ReadBuf) -> Poll<io::Result<()>> {
        if let Reading::Payload { opcode, left: 0, .. } = self.reading {
            self.end_frame(opcode);
            return Poll::Ready(Ok(()));
        }
        let input = ready!(Pin::new(&mut self.socket).poll_fill_buf(cx))?;
        let used = match &mut self.reading {
            Reading::Header if !input.is_empty() => {
                let earlier = self.partial.len();
                self.partial.extend(input.iter().take(HEADER_BYTES));
                let mut cursor = Cursor::new(&self.partial);
                match FrameHeader::parse(&mut cursor).map_err(io::Error::other)? {
                    None => self.partial.len() - earlier,
                    Some((header, length)) => {
                        let used = cursor.position() as usize - earlier;
                        self.begin_frame(header, length).map_err(io::Error::other)?;
                        used
                    }
                }
            }
            Reading::Payload { opcode, mask, left } if !input.is_empty() => {
                let mut count = input.len().min((*left).try_into().unwrap_or(usize::MAX));
                let piece = if let OpCode::Data(_) = opcode {
                    count = count.min(output.remaining());
                    output.put_slice(&input[..count]);
                    output.filled_mut()
                } else {
                    self.partial.extend(&input[..count]);
                    &mut self.partial
                };
                let start = piece.len() - count;
                apply_mask(&mut piece[start..], *mask);
                mask.rotate_left(count % 4);
                *left -= count as u64;
                count
            }
            _ => {
                self.reading = Reading::Closed;
                0
            }
        };
        Pin::new(&mut self.socket).consume(used);
        Poll::Ready(Ok(()))
    }

    fn begin_frame(&mut self, header: FrameHeader, length: u64) -> Result<(), &'static str> {
        let FrameHeader { is_final, rsv1, rsv2, rsv3, opcode, mask } = header;
        self.partial.clear();
        // Nothing is read after a frame that is refused.
        self.reading = Reading::Closed;
        match (opcode, self.in_message) {
            _ if rsv1 || rsv2 || rsv3 => return Err("a reserved bit is set"),
            (OpCode::Control(_), _) if is_final && length <= CONTROL_BYTES => {}
            (OpCode::Data(Data::Binary), false) | (OpCode::Data(Data::Continue), true) => {
                self.in_message = !is_final;
            }
            _ => return Err("MQTT needs well-formed binary messages"),
        }
        if mask.is_some() == self.is_client {
            return Err("a client's frames must be masked, and a server's must not");
        }
        let mask = mask.unwrap_or_default();
        self.reading = Reading::Payload { opcode, mask, left: length };
        Ok(())
    }

    fn end_frame(&mut self, opcode: OpCode) {
        let payload = mem::take(&mut self.partial);
        self.reading = Reading::Header;
        match opcode {
            OpCode::Control(Control::Ping) if !self.sent_close => {
                self.control = Some(self.frame(OpCode::Control(Control::Pong), &payload));
            }
            OpCode::Control(Control::Close) => self.reading = Reading::Closed,
            _ => {}
        }
    }

    /// Passes the unsent frames to the socket.
    fn poll_send(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        loop {
            if self.unsent.is_empty() {
                // An empty buffer is replaced too, which frees it.
                self.unsent = self.control.take().unwrap_or_default();
            }
            if self.unsent.is_empty() {
                return Poll::Ready(Ok(()));
            }
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.unsent.advance(written),
            }
            self.needs_flush = true;
        }
    }

    fn frame(&self, opcode: OpCode, payload: &[u8]) -> Bytes {
        let mut bytes = Vec::with_capacity(HEADER_BYTES + payload.len());
        let mask = self.is_client.then(mship_protocol::random_bytes);
        let header = FrameHeader { opcode, mask, ..FrameHeader::default() };
        header.format(payload.len() as u64, &mut bytes).expect("a Vec takes any write");
        let start = bytes.len();
        bytes.extend_from_slice(payload);
        if let Some(mask) = mask {
            apply_mask(&mut bytes[start..], mask);
        }
        bytes.into()
    }
}

fn apply_mask(bytes: &mut [u8], mask: [u8; 4]) {
    bytes.iter_mut().zip(mask.iter().cycle()).for_each(|(byte, key)| *byte ^= key);
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for WebSocketStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        output: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let room = output.remaining();
        while room > 0 && output.remaining() == room && !matches!(self.reading, Reading::Closed) {
            if self.poll_piece(cx, output)?.is_pending() {
                // Sends a pong. If that fails, so does the next read or write.
                let _ = self.poll_flush(cx);
                return Poll::Pending;
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for WebSocketStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_send(cx))?;
        let count = bytes.len().min(WRITE_BYTES);
        self.unsent = self.frame(OpCode::Data(Data::Binary), &bytes[..count]);
        Poll::Ready(Ok(count))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        if self.needs_flush {
            ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        if !mem::replace(&mut self.sent_close, true) {
            let code = u16::from(CloseCode::Normal).to_be_bytes();
            self.control = Some(self.frame(OpCode::Control(Control::Close), &code));
        }
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
