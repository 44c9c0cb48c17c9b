//! Asks the Sentinels who the primary is. An old primary goes on answering, so they are asked
//! again with every heartbeat.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, ConnectionInfo, ProtocolVersion, RedisConnectionInfo, RedisResult,
};

use super::Layout;
use super::topology::{Address, Topology, within};
use crate::remote::Credentials;
use crate::{Error, ErrorKind, background};

/// How long the slower Sentinels get to disagree with the fastest.
const SECOND_OPINIONS: Duration = Duration::from_millis(50);

/// How long a heartbeat waits for any. Without them a healthy primary stays in use.
const HEARTBEAT_WAIT: Duration = Duration::from_millis(250);

/// For this long a lower epoch comes from a Sentinel that lags; after it, from rebuilt ones.
const LONGEST_LAG: Duration = Duration::from_secs(5);

type Details = HashMap<String, String>;
type HostAndPort = (String, u16);

pub(super) struct Group {
    primary: String,
    login: Option<RedisConnectionInfo>,
}

impl Group {
    pub(super) fn new(primary: &str, credentials: &Credentials) -> Result<Self, Error> {
        if primary.trim().is_empty() {
            return Err(Error::config(
                "Redis Sentinel needs the name of the primary",
            ));
        }
        let password = credentials.sentinel_password.as_deref();
        let login =
            password.map(|password| login(credentials.sentinel_user.as_deref(), Some(password)));
        Ok(Self {
            primary: primary.trim().to_owned(),
            login,
        })
    }
}

fn login(user: Option<&str>, password: Option<&str>) -> RedisConnectionInfo {
    let login = RedisConnectionInfo::default()
        .set_protocol(ProtocolVersion::RESP2)
        .set_skip_set_lib_name();
    let login = user
        .into_iter()
        .fold(login, RedisConnectionInfo::set_username);
    password
        .into_iter()
        .fold(login, RedisConnectionInfo::set_password)
}

#[derive(Default)]
pub(super) struct Sentinels {
    connections: Vec<Option<MultiplexedConnection>>,
    /// The highest epoch, which every failover raises, and when a Sentinel last gave it.
    newest: Option<(u64, Instant)>,
}

impl Sentinels {
    pub(super) async fn find(
        &mut self,
        topology: &Topology,
        group: &Group,
    ) -> Result<Layout, Error> {
        let (epoch, primary) = self.poll(topology, group).await?;
        if self
            .newest
            .is_some_and(|(newest, seen)| epoch < newest && seen.elapsed() < LONGEST_LAG)
        {
            return Err(Error::new(
                ErrorKind::Unreachable,
                "the Sentinels disagree about the primary",
            ));
        }
        self.newest = Some((epoch, Instant::now()));
        Ok(Layout::new(vec![primary], Vec::new()))
    }

    pub(super) async fn find_again(
        &mut self,
        topology: &Topology,
        group: &Group,
    ) -> Option<Layout> {
        background::timeout(HEARTBEAT_WAIT, self.find(topology, group))
            .await
            .ok()?
            .ok()
    }

    async fn poll(&mut self, topology: &Topology, group: &Group) -> Result<(u64, Address), Error> {
        self.connections.resize(topology.seeds.len(), None);
        let sentinels = topology.seeds.iter().zip(&mut self.connections);
        let mut answers: FuturesUnordered<_> = sentinels
            .map(|(seed, kept)| ask(topology, group, seed, kept))
            .collect();
        let mut newest = Err(Error::timeout());
        while let Some(answer) = answers.next().await {
            newest = answer;
            if newest.is_ok() {
                break;
            }
        }
        let mut newest = newest?;
        let mut others = std::pin::pin!(answers.take_until(background::sleep(SECOND_OPINIONS)));
        while let Some(answer) = others.next().await {
            newest = answer.into_iter().fold(newest, Ord::max);
        }
        Ok(newest)
    }
}

/// The connection is kept only if it answers.
async fn ask(
    topology: &Topology,
    group: &Group,
    seed: &ConnectionInfo,
    kept: &mut Option<MultiplexedConnection>,
) -> Result<(u64, Address), Error> {
    let mut connection = match kept.take() {
        Some(connection) => connection,
        None => connect(topology, group, seed).await?,
    };
    // During a failover only the second of these already names the new primary.
    let mut pipeline = redis::pipe();
    pipeline.ignore_errors();
    pipeline.cmd("SENTINEL").arg("MASTER").arg(&group.primary);
    pipeline
        .cmd("SENTINEL")
        .arg("GET-MASTER-ADDR-BY-NAME")
        .arg(&group.primary);
    let (details, address): (RedisResult<Details>, RedisResult<Option<HostAndPort>>) = within(
        topology.patience(),
        "SENTINEL",
        pipeline.query_async(&mut connection),
    )
    .await?;
    let address = address.map_err(|error| super::errors::failure(&error, "SENTINEL"))?;
    let (host, port) = address.ok_or_else(|| {
        Error::new(
            ErrorKind::Refused,
            format!("the Sentinels know no primary named {:?}", group.primary),
        )
    })?;
    let epoch = details
        .ok()
        .and_then(|details| details.get("config-epoch")?.parse().ok());
    *kept = Some(connection);
    Ok((epoch.unwrap_or_default(), Some((host.into(), port))))
}

/// The login in the URL is the primary's. Sentinels mostly have the same one, or none.
async fn connect(
    topology: &Topology,
    group: &Group,
    seed: &ConnectionInfo,
) -> Result<MultiplexedConnection, Error> {
    let with = |login| {
        topology.connect(
            seed.clone().set_redis_settings(login),
            AsyncConnectionConfig::new(),
        )
    };
    if let Some(own) = &group.login {
        return with(own.clone()).await;
    }
    let shared = seed.redis_settings();
    match with(login(shared.username(), shared.password())).await {
        Err(error) if error.kind() == ErrorKind::Authentication => with(login(None, None)).await,
        result => result,
    }
}
