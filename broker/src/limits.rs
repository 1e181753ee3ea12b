//! What one client, or one credential, may cost. `docs/broker.md` states each limit.

use std::time::Duration;

const MIB: usize = 1024 * 1024;

/// The largest PUBLISH. A larger one is read past, never held in memory.
pub const PACKET_BYTES: usize = MIB;

/// The largest packet of any other type, and so all that a stranger can make us buffer.
pub const CONTROL_BYTES: usize = 64 * 1024;

/// The longest topic, filter or client id.
pub const NAME_BYTES: usize = 1024;

/// The time from accepting a connection to its login.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// Network connections that have not logged in. One more displaces the oldest.
pub const HANDSHAKES: usize = 2048;

/// How long a failed login waits for its CONNACK.
pub const LOGIN_PENALTY: Duration = Duration::from_millis(500);

/// Connections under one credential.
pub const CONNECTIONS: usize = 2048;

/// Persistent sessions under one credential with no connection. One more ends the oldest.
pub const OFFLINE_SESSIONS: usize = 64;

/// How long a persistent session outlives its connection, at most.
pub const SESSION_EXPIRY: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Filters in one session. Home Assistant alone needs about 70, and one more for each topic.
pub const FILTERS: usize = 1024;

/// Filters in all sessions of one credential.
pub const CREDENTIAL_FILTERS: usize = 16 * 1024;

/// What may wait for one session. Past this the subscriber is too slow, and is told so.
pub const QUEUE_BYTES: usize = 32 * MIB;

/// The same for all sessions of one credential. Past this, those over their even share are too slow.
pub const CREDENTIAL_QUEUE_BYTES: usize = 256 * MIB;

/// Messages sent to one session and not yet acknowledged.
pub const INFLIGHT: u16 = 512;

/// The most that a stream is given in one write. A WebSocket takes each whole, as one message.
pub const WRITE_BYTES: usize = 128 * 1024;

/// How long a socket may accept none of the bytes that wait for it.
pub const STALL_TIME: Duration = Duration::from_secs(30);

/// The publishes of one connection that are not yet answered. Past this it is not read.
pub const WINDOW_BYTES: usize = 4 * MIB;

/// The same for all connections of one credential.
pub const CREDENTIAL_WINDOW_BYTES: usize = 16 * MIB;

/// What a publish counts in a window beyond its own size. So a window holds about a thousand
/// small ones: enough to fill a commit, and few enough that others do not queue long behind them.
pub const PUBLISH_OVERHEAD: usize = 4096;

/// What a request counts in a window for its response.
pub const RESPONSE_BYTES: usize = 256 * 1024;

/// All retained messages from clients. The host's own do not count.
pub const RETAINED_BYTES: usize = 16 * MIB;
