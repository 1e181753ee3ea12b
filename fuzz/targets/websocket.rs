//! A client's WebSocket frames. What is read from them must not depend on the size of reads.
#![no_main]

#[path = "../../daemon/src/http/websocket/stream.rs"]
#[allow(dead_code)]
mod stream;

use futures_util::FutureExt;
use tokio::io::{self, AsyncRead, AsyncReadExt};

/// The payload, and whether it ended without an error.
fn payload(socket: impl AsyncRead + Unpin, piece: usize) -> (Vec<u8>, bool) {
    let mut stream = stream::WebSocketStream::new(io::join(socket, io::sink()));
    let (mut payload, mut buffer) = (Vec::new(), vec![0; piece]);
    loop {
        match stream.read(&mut buffer).now_or_never().expect("the socket never blocks") {
            Ok(count @ 1..) => payload.extend(&buffer[..count]),
            end => return (payload, end.is_ok()),
        }
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [cut, piece, frames @ ..] = data else { return };
    let (head, tail) = frames.split_at(frames.len().min(usize::from(*cut)));
    assert_eq!(payload(head.chain(tail), usize::from(*piece) + 1), payload(frames, 8192));
});
