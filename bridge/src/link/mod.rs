//! Links carry messages and requests from a broker to the bridge, and its events back.

pub mod embedded;
pub mod external;
pub mod home_assistant;
