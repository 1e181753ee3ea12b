//! MQTT's rules for topics and filters.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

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

/// Used instead of rumqttd's `matches`, which panics if a topic starts with a non-ASCII character.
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

/// The entries whose key is a topic that matches `filter`.
pub fn matching_topics<'a, T>(
    topics: &'a BTreeMap<Arc<str>, T>,
    filter: &'a str,
) -> impl Iterator<Item = (&'a Arc<str>, &'a T)> {
    let literal = filter.split(['+', '#']).next().unwrap_or_default();
    let prefix = literal.strip_suffix('/').unwrap_or(literal);
    with_prefix(topics, prefix).filter(move |(topic, _)| matches(topic, filter))
}

/// The values whose key is a filter that matches `topic`.
///
/// This walks the sorted keys like a trie, one level at a time, so it never visits unrelated
/// filters. A real trie would cost a node for every level of every filter.
pub fn matching_filters<'a, T>(filters: &'a BTreeMap<Arc<str>, T>, topic: &str) -> Vec<&'a T> {
    let mut found = Vec::new();
    // The start of a filter, up to a slash, and the levels of `topic` that it has yet to match.
    let mut stack = vec![(String::new(), Some(topic))];
    while let Some((prefix, rest)) = stack.pop() {
        if rest.is_none() {
            found.extend(filters.get_key_value(&prefix[..prefix.len() - 1]));
        }
        if with_prefix(filters, &prefix).next().is_none() {
            continue;
        }
        found.extend(filters.get_key_value(format!("{prefix}#").as_str()));
        if let Some(rest) = rest {
            let (level, rest) = rest.split_once('/').map_or((rest, None), |(a, b)| (a, Some(b)));
            stack.extend([level, "+"].map(|level| (format!("{prefix}{level}/"), rest)));
        }
    }
    // The walk does not know that a leading wildcard never matches `$`.
    found.into_iter().filter(|(filter, _)| matches(topic, filter)).map(|(_, it)| it).collect()
}

fn with_prefix<'a, T>(
    map: &'a BTreeMap<Arc<str>, T>,
    prefix: &'a str,
) -> impl Iterator<Item = (&'a Arc<str>, &'a T)> {
    let from = map.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
    from.take_while(move |(key, _)| key.starts_with(prefix))
}
