//! All that a client sends to the broker, from its CONNECT on. The first byte is the size of reads.
#![no_main]

use std::{future::ready, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use mship_broker::{
    Access, Authenticator, Broker, Denied, Identity, Message, Outcome, Peer, Publish, SavedSession,
    Slot,
};
use tokio::io::{self, AsyncWriteExt};

struct Anyone;

impl Authenticator for Anyone {
    fn login(&self, _: Peer, _: &str, _: &str) -> BoxFuture<'_, Result<Arc<dyn Identity>, Denied>> {
        ready(Ok(Arc::new(Anyone) as _)).boxed()
    }
}

impl Identity for Anyone {
    fn account(&self) -> &str {
        "anyone"
    }

    fn may_receive(&self, _: &str) -> bool {
        true
    }

    fn access(&self, topic: &str) -> Access {
        match topic {
            "f" => Access::Forbidden,
            "r" => Access::Request,
            "t" => Access::Take,
            _ => Access::Route,
        }
    }

    fn take(self: Arc<Self>, publish: Publish) -> BoxFuture<'static, Outcome> {
        let outcome = match publish.payload {
            Ok(payload) if publish.topic == "r" => Outcome::Response(Message::new("r", payload)),
            Ok(_) => Outcome::Accepted,
            Err(error) => Outcome::Rejected(error.to_string()),
        };
        ready(outcome).boxed()
    }

    fn missed(&self, _: &str, _: u64, _: u64) -> BoxFuture<'_, Result<Vec<Message>, String>> {
        ready(Ok(Vec::new())).boxed()
    }

    fn save(&self, _: &str, _: Option<SavedSession>) -> BoxFuture<'_, Result<(), String>> {
        ready(Ok(())).boxed()
    }
}

async fn converse(piece: usize, bytes: &[u8]) {
    let broker = Broker::new(Anyone);
    let (client, server) = io::duplex(piece);
    broker.accept(Peer::Local { pid: 1 }, Slot::default(), ready(Ok(server)));
    let (mut reader, mut writer) = io::split(client);
    let writing = async { writer.write_all(bytes).await.and(writer.shutdown().await) };
    let reading = async { io::copy(&mut reader, &mut io::sink()).await };
    let ending = async {
        let _ = tokio::join!(writing, reading);
        broker.stop().await;
    };
    // The clock is paused, so this passes only if every task is stuck.
    tokio::time::timeout(Duration::from_secs(3600), ending).await.expect("the broker hangs");
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&piece, bytes)) = data.split_first() else { return };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(converse(usize::from(piece) + 1, bytes));
});
