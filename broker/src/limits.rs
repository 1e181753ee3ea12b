//! What one client, or one credential, may cost. `docs/broker.md` states each limit.

use std::time::Duration;

const MIB: usize = 1024 * 1024;

/// The largest PUBLISH. A larger one is skipped without being buffered.
pub const PACKET_BYTES: usize = MIB;

/// The largest packet of any other type.
pub const CONTROL_BYTES: usize = 64 * 1024;

/// The longest topic, filter or client id.
pub const NAME_BYTES: usize = 1024;

/// The user properties in one list. Each takes far more memory than its five bytes on the wire.
pub const USER_PROPERTIES: usize = 128;

/// The time from accepting a connection to its login.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// Connections to the MQTT port that have not logged in.
pub const HANDSHAKES: usize = 1024;

/// How long a connection that has not logged in is safe from eviction by newer ones.
pub const LOGIN_GRACE: Duration = Duration::from_secs(1);

/// What any connection may send before its login. TLS, HTTP and CONNECT ordinarily need half of it.
pub const LOGIN_FREE_BYTES: usize = 8 * 1024;

/// What all such connections of one port may send beyond that. Past this the sender is closed.
pub const LOGIN_BUDGET_BYTES: usize = 4 * MIB;

/// How long a wrong password or pairing code waits for its answer.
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

/// The most that may be queued for one session. Past this it is disconnected as too slow.
pub const QUEUE_BYTES: usize = 32 * MIB;

/// The same for all sessions of one credential. Past half of it, each is held to an even share.
pub const CREDENTIAL_QUEUE_BYTES: usize = 256 * MIB;

/// Messages sent to one session and not yet acknowledged.
pub const INFLIGHT: u16 = 512;

/// The most that is read from a stream at once.
pub const READ_BYTES: usize = 16 * 1024;

/// What any connection may keep of its will, an unfinished packet other than PUBLISH, and its QoS 2
/// publishes that await PUBREL.
pub const STATE_FREE_BYTES: usize = READ_BYTES + 4096;

/// What all sessions of one credential may keep beyond that. Past this the connection is closed.
pub const CREDENTIAL_STATE_BYTES: usize = 8 * MIB;

/// What any connection may have taken from its queue and not yet written.
pub const OUTPUT_FREE_BYTES: usize = 8 * 1024;

/// What all connections of one credential may have beyond that. Past this, messages stay queued.
pub const CREDENTIAL_OUTPUT_BYTES: usize = 32 * MIB;

/// Unwritten answers to packets other than PUBLISH. Past this the connection is not read.
pub const ANSWER_BYTES: usize = 4096;

/// How long a write may make no progress.
pub const STALL_TIME: Duration = Duration::from_secs(30);

/// The size of one connection's unacknowledged publishes. Past this the connection is not read.
pub const WINDOW_BYTES: usize = 4 * MIB;

/// The same for all connections of one credential.
pub const CREDENTIAL_WINDOW_BYTES: usize = 16 * MIB;

/// Added to the size of each publish in a window. A window then holds about a thousand small
/// publishes: enough to fill a commit, and too few to delay other clients for long.
pub const PUBLISH_OVERHEAD: usize = 4096;

/// Added to the size of each request in a window, to reserve room for its response.
pub const RESPONSE_BYTES: usize = 256 * 1024;

/// The total size of the messages that clients retain. The application's do not count.
pub const RETAINED_BYTES: usize = 16 * MIB;
