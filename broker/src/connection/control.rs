//! Handles every packet from a client except CONNECT and PUBLISH.

use rumqttd::protocol::{
    DisconnectReasonCode, Filter, Packet, PingResp, PubComp, PubCompReason, PubRecReason, SubAck,
    SubscribeReasonCode as Code, UnsubAck, UnsubAckReason,
};
use tokio::task::consume_budget;

use super::{CloseReason, Connection, release};
use crate::{
    codec::ProtocolError,
    handshake::session_expiry,
    limits::FILTERS,
    session::{Options, Stage},
    topic,
};

impl Connection {
    pub(super) async fn handle_control(&mut self, packet: Packet) -> Result<(), CloseReason> {
        let answer = match packet {
            Packet::PingReq(_) => Packet::PingResp(PingResp),
            Packet::Subscribe(subscribe, properties) => {
                let id = properties.and_then(|it| it.id);
                let version = self.negotiated.version;
                let refused = |code| version.v5(code).unwrap_or(Code::Failure);
                let mut return_codes = Vec::new();
                for filter in subscribe.filters {
                    // One packet can hold thousands of filters, and each searches the retained
                    // messages.
                    consume_budget().await;
                    return_codes.push(self.subscribe(filter, id).unwrap_or_else(refused));
                }
                Packet::SubAck(SubAck { pkid: subscribe.pkid, return_codes }, None)
            }
            Packet::Unsubscribe(unsubscribe, _) => {
                let reasons = unsubscribe.filters.iter().map(|it| self.unsubscribe(it)).collect();
                Packet::UnsubAck(UnsubAck { pkid: unsubscribe.pkid, reasons }, None)
            }
            Packet::PubAck(ack, _) => return self.on_ack(ack.pkid, Stage::Done),
            Packet::PubComp(comp, _) => return self.on_ack(comp.pkid, Stage::Done),
            Packet::PubRec(rec, _) => match rec.reason {
                PubRecReason::Success | PubRecReason::NoMatchingSubscribers => {
                    self.on_ack(rec.pkid, Stage::Release)?;
                    release(rec.pkid)
                }
                _ => return self.on_ack(rec.pkid, Stage::Done),
            },
            Packet::PubRel(rel, _) => {
                self.release_packet_id(rel.pkid);
                Packet::PubComp(PubComp { pkid: rel.pkid, reason: PubCompReason::Success }, None)
            }
            Packet::Disconnect(disconnect, properties) => {
                if let Some(seconds) = properties.and_then(|it| it.session_expiry_interval) {
                    if seconds > 0 && self.owner.expiry.is_zero() {
                        let cause = "a session cannot become persistent at its end";
                        return Err(ProtocolError::Forbidden(cause).into());
                    }
                    self.owner.expiry = session_expiry(seconds);
                }
                if disconnect.reason_code == DisconnectReasonCode::NormalDisconnection {
                    self.owner.will = None;
                }
                return Err(CloseReason::ClientClosed);
            }
            _ => return Err(ProtocolError::Unexpected.into()),
        };
        let before = self.output.bytes.len();
        self.send(answer);
        self.output.answer_bytes += self.output.bytes.len() - before;
        Ok(())
    }

    fn on_ack(&mut self, id: u16, stage: Stage) -> Result<(), CloseReason> {
        self.unsaved |= self.session.state.lock().acknowledge(id, stage);
        Ok(())
    }

    fn subscribe(&mut self, filter: Filter, id: Option<usize>) -> Result<Code, Code> {
        if !topic::is_filter(&filter.path) {
            return Err(Code::TopicFilterInvalid);
        }
        if filter.path.starts_with("$share/") {
            return Err(Code::SharedSubscriptionsNotSupported);
        }
        let permit = {
            let mut state = self.session.state.lock();
            match state.filters.remove(filter.path.as_str()) {
                Some((_, permit)) => Some(permit),
                None if state.filters.len() == FILTERS => None,
                None => self.owner.client.account.filters.clone().try_acquire_owned().ok(),
            }
        };
        let options = Options {
            qos: filter.qos as u8,
            no_local: filter.nolocal,
            retain_as_published: filter.preserve_retain,
            id,
        };
        let permit = permit.ok_or(Code::QuotaExceeded)?;
        let (path, retained) = (filter.path.into(), filter.retain_forward_rule);
        self.owner.broker.subscriptions().subscribe(&self.session, path, options, permit, retained);
        self.unsaved = true;
        Ok(Code::Success(filter.qos))
    }

    fn unsubscribe(&mut self, filter: &str) -> UnsubAckReason {
        self.unsaved = true;
        match self.owner.broker.subscriptions().unsubscribe(&self.session, filter) {
            true => UnsubAckReason::Success,
            false => UnsubAckReason::NoSubscriptionExisted,
        }
    }
}
