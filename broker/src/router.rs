//! rumqttd's router, which finds the filters that each topic matches.
//!
//! The router drops what a slow link has not read, mixes up the order between filters, and never
//! frees a client id, filter or topic. So it gets one link, on which topics go through in rounds
//! that are read to their end, and it is shown a bounded number of names. Payloads stay outside.

use std::{collections::HashSet, sync::Arc};

use bytes::Bytes;
use rumqttd::{
    Notification, RouterConfig,
    local::{LinkBuilder, LinkError, LinkRx, LinkTx},
    protocol::{Filter, Packet, Publish, QoS, RetainForwardRule, Subscribe, SubscribeProperties},
};

/// How many filters the router is ever shown. Each costs 6 to 20 kB for good.
const FILTERS: usize = 256;

/// How many topics the router is ever shown. Each costs about 150 bytes for good.
const TOPICS: usize = 4096;

/// The size of a segment of a filter's log. A log keeps two, so it holds any round of this size.
const ROUND_BYTES: usize = 1024;

/// What the router counts for a publish beyond its topic, with room to spare.
const PUBLISH_OVERHEAD: usize = 16;

/// The topics that end a round. The router serves filters in the order in which they got data, so
/// the end comes last. They take turns because the one just used may still be first in line.
const ENDS: [&str; 2] = ["even", "odd"];

/// The router's thread has ended, and nothing can be delivered any more.
#[derive(Debug, thiserror::Error)]
#[error("the MQTT router has stopped")]
pub struct RouterDied;

impl From<LinkError> for RouterDied {
    fn from(_: LinkError) -> RouterDied {
        RouterDied
    }
}

/// The learnt filters that a topic matches. None if the router has no room for the topic.
pub type Route = Option<Vec<Arc<str>>>;

pub struct Router {
    tx: LinkTx,
    rx: LinkRx,
    /// A filter's subscription identifier is its index plus one.
    filters: Vec<Arc<str>>,
    topics: HashSet<Arc<str>>,
    rounds: usize,
}

impl Router {
    /// Starts the router's thread, and blocks until it answers.
    pub fn start() -> Result<Router, RouterDied> {
        let config = RouterConfig {
            max_connections: 1,
            max_outgoing_packet_count: ROUND_BYTES as u64,
            max_segment_size: ROUND_BYTES,
            max_segment_count: 2,
            ..RouterConfig::default()
        };
        let events = rumqttd::Router::new(0, config).spawn();
        let (mut tx, mut rx, _) = LinkBuilder::new("gate", events).build()?;
        for end in ENDS {
            tx.subscribe(end)?;
            while rx.recv()?.is_none() {}
        }
        Ok(Router { tx, rx, filters: Vec::new(), topics: HashSet::new(), rounds: 0 })
    }

    /// Whether the router matches `filter` from now on. It does unless it is full.
    pub fn learn(&mut self, filter: &Arc<str>) -> bool {
        if self.filters.contains(filter) {
            return true;
        }
        if self.is_full() {
            return false;
        }
        self.filters.push(filter.clone());
        let filters = vec![Filter {
            path: inner_name(filter),
            qos: QoS::AtMostOnce,
            nolocal: false,
            preserve_retain: false,
            retain_forward_rule: RetainForwardRule::Never,
        }];
        let id = SubscribeProperties { id: Some(self.filters.len()), user_properties: Vec::new() };
        self.tx.buffer().push_back(Packet::Subscribe(Subscribe { pkid: 1, filters }, Some(id)));
        true
    }

    pub fn is_full(&self) -> bool {
        self.filters.len() == FILTERS
    }

    /// Each topic's route. Not cancel safe.
    pub async fn route(&mut self, topics: &[Arc<str>]) -> Result<Vec<Route>, RouterDied> {
        let mut routes = vec![None; topics.len()];
        let mut round = 0;
        for (index, topic) in topics.iter().enumerate() {
            let size = topic.len() + PUBLISH_OVERHEAD;
            if size > ROUND_BYTES || (self.topics.len() == TOPICS && !self.topics.contains(topic)) {
                continue;
            }
            if round + size > ROUND_BYTES {
                self.finish_round(&mut routes).await?;
                round = 0;
            }
            round += size;
            self.topics.insert(topic.clone());
            routes[index] = Some(Vec::new());
            let index = Bytes::copy_from_slice(&index.to_ne_bytes());
            let publish = Publish::new(inner_name(topic).into(), index, false);
            self.tx.buffer().push_back(Packet::Publish(publish, None));
        }
        self.finish_round(&mut routes).await?;
        Ok(routes)
    }

    async fn finish_round(&mut self, routes: &mut [Route]) -> Result<(), RouterDied> {
        self.rounds += 1;
        // This cannot block: the router's channel holds no more than this round.
        self.tx.publish(ENDS[self.rounds % 2], "end")?;
        loop {
            match self.rx.next().await? {
                Some(Notification::Forward(forward)) => {
                    let Some(properties) = forward.properties else { return Ok(()) };
                    let index = forward.publish.payload.first_chunk().ok_or(RouterDied)?;
                    let ids = properties.subscription_identifiers.iter();
                    routes[usize::from_ne_bytes(*index)]
                        .get_or_insert_default()
                        .extend(ids.map(|id| self.filters[id - 1].clone()));
                }
                Some(Notification::Unschedule) => self.rx.wake().await?,
                _ => {}
            }
        }
    }

    /// Between rounds, waits for the router's thread to end. Cancel safe.
    pub async fn died(&mut self) -> RouterDied {
        loop {
            match self.rx.next().await {
                Ok(Some(Notification::Unschedule)) if self.rx.ready().is_err() => {
                    return RouterDied;
                }
                Ok(_) => {}
                Err(error) => return error.into(),
            }
        }
    }
}

/// A topic or filter as the router sees it. The extra level keeps it apart from [`ENDS`], and keeps
/// `$` and wide characters, on which the router fails, from coming first.
fn inner_name(name: &str) -> String {
    format!("{}/{name}", if name.starts_with('$') { 's' } else { 't' })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        Broker,
        tests::{Open, config},
        topic,
    };

    fn names(level: &'static str, last: &'static str) -> impl Strategy<Value = Vec<Arc<str>>> {
        let name = proptest::string::string_regex(&format!("(({level})/){{0,3}}({last})")).unwrap();
        prop::collection::vec(name.prop_map(Arc::from), 1..150)
    }

    proptest! {
        #![proptest_config(config(12))]

        /// Many filters match most topics, so that the router's buffer fills within a round.
        #[test]
        fn the_router_agrees_with_the_gates_own_matching(
            steps in prop::collection::vec((names(r"a|é|\$a||\+", r"a|é|\+|#"), names(r"a|é|\$a|", "a|é|b")), 1..5),
        ) {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            let mut router = Router::start().unwrap();
            for (filters, topics) in steps {
                filters.iter().for_each(|filter| _ = router.learn(filter));
                let routes = runtime.block_on(router.route(&topics)).unwrap();
                for (topic, route) in topics.iter().zip(routes) {
                    let expected = router.filters.iter().filter(|it| topic::matches(topic, it));
                    let route = route.unwrap();
                    prop_assert_eq!(HashSet::<_>::from_iter(&route), expected.collect(), "{}", topic);
                }
            }
        }
    }

    #[tokio::test]
    async fn the_routers_death_is_noticed() {
        let mut router = Router::start().unwrap();
        // What `inner_name` is there to prevent.
        router.tx.publish("é", "").unwrap();
        let broker = Broker::with_router(Open::default(), router);
        broker.died().await;
        assert!(broker.publish(Vec::new()).await.is_err());
    }
}
