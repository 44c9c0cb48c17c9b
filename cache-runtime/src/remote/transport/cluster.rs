//! Slots, and what a Cluster says about who serves them.

use futures_util::future::select_ok;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, Value};

use super::topology::{Address, Topology, within};
use super::{Connections, Layout, errors};
use crate::{Error, ErrorKind};

const SLOTS: u16 = 16_384;

pub(super) fn slot(key: &[u8]) -> u16 {
    // Braces are escaped everywhere but around a digest.
    let tag = key.split(|byte| matches!(byte, b'{' | b'}')).nth(1);
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOTS
}

/// Asks all at once, so that a frozen node delays nothing.
pub(super) async fn find(topology: &Topology, last_nodes: &[Address]) -> Result<Layout, Error> {
    let nodes = last_nodes.iter().map(|address| topology.node(address));
    let attempts = nodes.chain(topology.seeds.iter().cloned()).map(|node| {
        Box::pin(async move {
            let connection = topology
                .connect(node.clone(), AsyncConnectionConfig::new())
                .await?;
            ask(topology, &node, connection).await
        })
    });
    select_ok(attempts).await.map(|(layout, _)| layout)
}

pub(super) async fn find_again(
    topology: &Topology,
    current: &Layout,
    connections: &Connections,
) -> Result<Layout, Error> {
    let address = &current.nodes[0];
    let node = connections.node(current, address).await?;
    ask(topology, &topology.node(address), node.connection()).await
}

async fn ask(
    topology: &Topology,
    node: &ConnectionInfo,
    mut connection: MultiplexedConnection,
) -> Result<Layout, Error> {
    let mut command = redis::cmd("CLUSTER");
    let request = connection.send_packed_command(command.arg("SLOTS"));
    match within(topology.patience(), "CLUSTER SLOTS", request).await? {
        Value::Array(ranges) => {
            read_layout(&ranges, node.addr()).ok_or_else(|| errors::unexpected("CLUSTER SLOTS"))
        }
        Value::ServerError(error) if error.code() == "ERR" => Err(Error::new(
            ErrorKind::Refused,
            "this Redis is not a Cluster; use `redis` and not `redis_cluster`",
        )),
        Value::ServerError(error) => Err(errors::refusal(&error, "CLUSTER SLOTS")),
        _ => Err(errors::unexpected("CLUSTER SLOTS")),
    }
}

fn read_layout(ranges: &[Value], asked: &ConnectionAddr) -> Option<Layout> {
    let read_range = |range: &Value| {
        let [_, Value::Int(last), primary, ..] = range.as_sequence()? else {
            return None;
        };
        let [host, Value::Int(port), ..] = primary.as_sequence()? else {
            return None;
        };
        let host = match host {
            Value::BulkString(host) => str::from_utf8(host).ok()?,
            _ => "",
        };
        Some((
            u16::try_from(*last).ok()?,
            Some(address(host, u16::try_from(*port).ok()?, asked)),
        ))
    };
    let mut owners: Vec<_> = ranges.iter().map(read_range).collect::<Option<_>>()?;
    owners.sort();
    let mut nodes: Vec<_> = owners.iter().map(|(_, address)| address.clone()).collect();
    nodes.sort();
    nodes.dedup();
    let index = |(last, address)| Some((last, nodes.binary_search(&address).ok()?));
    let ranges = owners.into_iter().map(index).collect::<Option<_>>()?;
    (!nodes.is_empty()).then(|| Layout::new(nodes, ranges))
}

/// A node that does not know its own host means the one by which it was reached.
fn address(host: &str, port: u16, asked: &ConnectionAddr) -> (Box<str>, u16) {
    let host = match (host, asked) {
        ("" | "?", ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. }) => host,
        _ => host,
    };
    (host.into(), port)
}

/// Where a `MOVED` or an `ASK` points, and whether it was an `ASK`.
pub(super) fn redirection(
    reply: &Value,
    from: impl FnOnce() -> ConnectionInfo,
) -> Option<(Address, bool)> {
    let Value::ServerError(error) = reply else {
        return None;
    };
    if !matches!(error.code(), "MOVED" | "ASK") {
        return None;
    }
    let (host, port) = error.details()?.split_once(' ')?.1.rsplit_once(':')?;
    Some((
        Some(address(host, port.parse().ok()?, from().addr())),
        error.code() == "ASK",
    ))
}
