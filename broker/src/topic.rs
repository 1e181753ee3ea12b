//! MQTT's rules for topics and filters.

use rumqttd::protocol;

use crate::limits::NAME_BYTES;

fn is_name(name: &str) -> bool {
    (1..=NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control)
}

pub fn is_topic(topic: &str) -> bool {
    is_name(topic) && protocol::valid_topic(topic)
}

pub fn is_filter(filter: &str) -> bool {
    is_name(filter) && protocol::valid_filter(filter)
}

/// rumqttd's function of this name panics on a topic that starts with a wide character.
pub fn matches(topic: &str, filter: &str) -> bool {
    if topic.starts_with('$') != filter.starts_with('$') {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (wanted, Some(level)) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

/// What every topic that matches `filter` starts with.
pub fn stem(filter: &str) -> &str {
    let literal = filter.split(['+', '#']).next().unwrap_or_default();
    literal.strip_suffix('/').unwrap_or(literal)
}
