//! The sizes past which input is refused. `docs/protocol.md` states each one.

use std::time::Duration;

/// The largest text of one message, counted as the inside of a JSON string.
pub const TEXT_BYTES: usize = 256 * 1024;

/// The largest MQTT packet. A connection buffers at most one of these in each direction.
pub const PACKET_BYTES: usize = 1024 * 1024;

/// A longer sealed payload travels in chunks of this size. With its header and topic, each fits a
/// packet of 16 KiB.
pub const CHUNK_BYTES: usize = 16_000;

/// The size for the chunks of files, and the least for any. Each fits a packet of 4 KiB: over
/// WebSocket, Mosquitto 2.0 sends a client only about ten larger ones a second.
pub const SMALL_CHUNK_BYTES: usize = 3_800;

/// A page of results ends before it passes this size, so that it fits the strictest hosted
/// brokers. A single larger message gets a page of its own.
pub const PAGE_BYTES: usize = 64 * 1024;

/// The longest subject. Every change to a thread carries its subject.
pub const SUBJECT_CHARS: usize = 500;

/// How much of a text stands in for it in a list, or as the default subject.
pub const PREVIEW_CHARS: usize = 120;

/// The most options on one decision card.
pub const OPTIONS: usize = 32;

/// The longest option.
pub const OPTION_CHARS: usize = 1000;

/// The most open cards in one thread. Every change to a thread lists them.
pub const OPEN_CARDS: usize = 200;

/// The most words in a search.
pub const SEARCH_WORDS: usize = 32;

/// The most files on one message.
pub const FILES: usize = 20;

/// The largest file.
pub const FILE_BYTES: u64 = 100 << 20;

/// What all files on a host may take, unless a setting says otherwise.
pub const FILE_QUOTA_BYTES: u64 = 10 << 30;

/// The most files on a host that no message has yet.
pub const UPLOADS: usize = 500;

/// The longest name of a file, and the longest media type.
pub const FILE_NAME_CHARS: usize = 255;

/// The most bytes of a file in one request or response.
pub const BODY_BYTES: usize = 256 * 1024;

/// The largest file whose changes are counted and shown.
pub const DIFF_FILE_BYTES: u64 = 2 * 1024 * 1024;

/// How long a pairing code or link lasts.
pub const PAIRING: Duration = Duration::from_mins(10);

/// `inbox wait` adds no message that takes its output past this, since harnesses cut longer output.
pub const WAIT_BYTES: usize = 24_000;

/// The most messages that `reply`, `ask` or `ack` prints as left unanswered.
pub const UNREAD_MESSAGES: usize = 50;
