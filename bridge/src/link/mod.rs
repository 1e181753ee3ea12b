//! Links carry messages and requests from a broker to the bridge, and its events back.
