//! The connection on which messages arrive.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, ProtocolVersion, PushInfo, PushKind, Value};
use tokio::sync::SetOnce;

use super::topology::{Topology, within};
use super::{Layout, errors};
use crate::{Error, ErrorKind};

pub(in crate::remote) struct Subscriber {
    connection: MultiplexedConnection,
    lost: Arc<SetOnce<()>>,
    patience: Duration,
}

impl Subscriber {
    /// `hear` runs as each message is read, and so before any later ping is seen to be answered.
    pub(in crate::remote) async fn open(
        topology: &Topology,
        layout: &Layout,
        channel: &str,
        hear: impl Fn(&[u8]) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let lost = Arc::new(SetOnce::new());
        let signal = Arc::clone(&lost);
        let on_push = move |push: PushInfo| {
            match (push.kind, push.data.last()) {
                (PushKind::Message | PushKind::SMessage, Some(Value::BulkString(payload))) => {
                    hear(payload);
                }
                (PushKind::Subscribe | PushKind::SSubscribe, _) => {}
                // Cut, or unsubscribed because the channel's slot has moved.
                _ => drop(signal.set(())),
            }
            Ok::<_, Infallible>(())
        };
        let node = topology.node(&layout.nodes[layout.node_of(channel.as_bytes())]);
        let settings = node
            .redis_settings()
            .clone()
            .set_protocol(ProtocolVersion::RESP3);
        let config = AsyncConnectionConfig::new().set_push_sender(on_push);
        let connection = topology
            .connect(node.set_redis_settings(settings), config)
            .await?;

        let mut subscriber = Self {
            connection,
            lost,
            patience: topology.patience(),
        };
        let name = if layout.is_sharded() {
            "SSUBSCRIBE"
        } else {
            "SUBSCRIBE"
        };
        subscriber.ask(name, redis::cmd(name).arg(channel)).await?;
        Ok(subscriber)
    }

    /// Pings once `pause` is over. Fails as soon as the subscription is known to be lost.
    pub(in crate::remote) async fn ping_after<T>(
        &mut self,
        pause: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let lost = Arc::clone(&self.lost);
        let ping = async {
            let output = pause.await;
            self.ask("PING", &redis::cmd("PING")).await.map(|()| output)
        };
        tokio::select! {
            biased;
            () = lost.wait() => Err(Error::new(ErrorKind::Unreachable, "the subscription to Redis was cut")),
            result = ping => result,
        }
    }

    async fn ask(&mut self, name: &str, command: &Cmd) -> Result<(), Error> {
        match within(
            self.patience,
            name,
            self.connection.send_packed_command(command),
        )
        .await?
        {
            Value::ServerError(error) => Err(errors::refusal(&error, name)),
            _ => Ok(()),
        }
    }
}
