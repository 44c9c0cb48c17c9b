//! A network that can be made to fail, between one client and its servers.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};

use crate::{Port, Server};

/// The connections that a fault strikes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Links {
    /// Every connection.
    All,
    /// Those that have asked to subscribe, from that request on.
    Subscribers,
    /// Those that have not, which includes every new connection.
    Commands,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Delay(Duration),
    Stall,
    Cut,
    Swallow,
}

#[derive(Debug, Default)]
struct Link {
    subscriber: AtomicBool,
    swallowed: AtomicBool,
    cut: AtomicBool,
}

impl Link {
    fn is_among(&self, links: Links) -> bool {
        links == Links::All || (links == Links::Subscribers) == self.subscriber.load(SeqCst)
    }
}

#[derive(Debug, Default)]
struct State {
    fault: Option<(Links, Fault)>,
    open: Vec<Arc<Link>>,
}

impl State {
    /// The fault that `link` is under. Being cut or swallowed is for good.
    fn strike(&self, link: &Link) -> Option<Fault> {
        let fault = self
            .fault
            .filter(|(links, _)| link.is_among(*links))
            .map(|(_, fault)| fault);
        link.cut.fetch_or(fault == Some(Fault::Cut), SeqCst);
        link.swallowed
            .fetch_or(fault == Some(Fault::Swallow), SeqCst);
        fault
    }
}

#[derive(Debug)]
struct Shared {
    state: watch::Sender<State>,
    accepted: AtomicUsize,
    /// Each server's port, and the relay's port for it.
    routes: Vec<(u16, Port)>,
}

/// Forwards connections on a thread of its own. One fault holds at a time, for present and future
/// connections, until [`heal`](Self::heal) or the next fault.
#[derive(Debug)]
pub struct Relay {
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

impl Relay {
    /// A relay to one server.
    pub fn to(server: &Server) -> Self {
        Self::to_ports([server.port()])
    }

    /// A relay to several loopback servers. Where one names another in a reply, as Sentinel and
    /// Cluster do, the client is given the relay's address.
    pub fn to_ports(ports: impl IntoIterator<Item = u16>) -> Self {
        Self::with_front(ports, |client| async { Some(client) })
    }

    /// `front` turns an accepted connection into the stream to forward, which is how TLS is ended.
    pub(crate) fn with_front<F, S>(
        ports: impl IntoIterator<Item = u16>,
        front: impl Fn(TcpStream) -> F + Clone + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Option<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        let shared = Arc::new(Shared {
            state: watch::Sender::default(),
            accepted: AtomicUsize::new(0),
            routes: ports
                .into_iter()
                .map(|port| (port, Port::reserve()))
                .collect(),
        });
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("relay")
            .enable_all()
            .build()
            .expect("a runtime for the relay");
        let entered = runtime.enter();
        for (target, port) in &shared.routes {
            let listener = listen(port).expect("the relay listens");
            let (shared, front, target) = (shared.clone(), front.clone(), *target);
            runtime.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    let _ = client.set_nodelay(true);
                    tokio::spawn(shared.clone().forward(front(client), target));
                }
            });
        }
        drop(entered);
        Self {
            shared,
            runtime: Some(runtime),
        }
    }

    /// The relay's port for its first server.
    pub fn port(&self) -> u16 {
        self.shared.routes[0].1.number()
    }

    /// The relay's port for the server on `target`.
    pub fn port_for(&self, target: u16) -> u16 {
        let route = self.shared.routes.iter().find(|(port, _)| *port == target);
        route.expect("a server behind this relay").1.number()
    }

    /// The URL of the first server through the relay, without a password.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    /// Delays bytes by `one_way` in each direction.
    pub fn delay(&self, links: Links, one_way: Duration) {
        self.set(Some((links, Fault::Delay(one_way))));
    }

    /// Holds bytes back until the fault ends, and then delivers them all.
    pub fn stall(&self, links: Links) {
        self.set(Some((links, Fault::Stall)));
    }

    /// Closes connections, and new ones as soon as they are made.
    pub fn cut(&self, links: Links) {
        self.set(Some((links, Fault::Cut)));
    }

    /// Loses bytes and tells nobody. A swallowed connection stays open and never works again.
    pub fn swallow(&self, links: Links) {
        self.set(Some((links, Fault::Swallow)));
    }

    /// Ends the fault.
    pub fn heal(&self) {
        self.set(None);
    }

    /// How many connections clients have made so far.
    pub fn accepted(&self) -> usize {
        self.shared.accepted.load(SeqCst)
    }

    /// How many connections are open.
    pub fn open(&self, links: Links) -> usize {
        self.shared
            .state
            .borrow()
            .open
            .iter()
            .filter(|link| link.is_among(links))
            .count()
    }

    fn set(&self, fault: Option<(Links, Fault)>) {
        self.shared.state.send_modify(|state| {
            state.fault = fault;
            for link in &state.open {
                state.strike(link);
            }
        });
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // A plain drop would block, which is not allowed in an async test.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn listen(port: &Port) -> std::io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port.number()))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

impl Shared {
    async fn forward(
        self: Arc<Self>,
        client: impl Future<Output = Option<impl AsyncRead + AsyncWrite>>,
        target: u16,
    ) -> Option<()> {
        self.accepted.fetch_add(1, SeqCst);
        let (from_client, to_client) = tokio::io::split(client.await?);
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, target))
            .await
            .ok()?;
        server.set_nodelay(true).ok()?;
        let (from_server, to_server) = server.into_split();

        let link = Arc::new(Link::default());
        self.state
            .send_modify(|state| state.open.push(link.clone()));
        let spot_subscriber = |bytes: &mut [u8]| {
            let mut words = bytes.windows(b"SUBSCRIBE\r\n".len());
            if words.any(|word| word.eq_ignore_ascii_case(b"SUBSCRIBE\r\n")) {
                link.subscriber.store(true, SeqCst);
                self.state.send_modify(|_| ());
            }
        };
        let is_cut = |state: &State| {
            state.strike(&link);
            link.cut.load(SeqCst)
        };
        let mut state = self.state.subscribe();
        tokio::select! {
            biased;
            _ = state.wait_for(is_cut) => {}
            () = self.pump(&link, from_client, to_server, spot_subscriber) => {}
            () = self.pump(&link, from_server, to_client, |bytes| self.readdress(bytes)) => {}
        }
        self.state
            .send_modify(|state| state.open.retain(|other| !Arc::ptr_eq(other, &link)));
        Some(())
    }

    /// Copies one direction until it closes. Reading goes on while writing waits, so that delays
    /// overlap as they do on a long wire.
    async fn pump(
        &self,
        link: &Link,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        inspect: impl Fn(&mut [u8]),
    ) {
        let (sender, mut receiver) = mpsc::channel(256);
        let read = async move {
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                inspect(&mut buffer[..length]);
                let _ = sender
                    .send((Instant::now(), buffer[..length].to_vec()))
                    .await;
            }
        };
        let write = async move {
            let mut state = self.state.subscribe();
            while let Some((arrived, bytes)) = receiver.recv().await {
                let flows = |state: &State| state.strike(link) != Some(Fault::Stall);
                let fault = state
                    .wait_for(flows)
                    .await
                    .ok()
                    .and_then(|state| state.strike(link));
                if let Some(Fault::Delay(delay)) = fault {
                    // Tokio's timer would round a short delay up to whole milliseconds.
                    let sleep = move || std::thread::sleep(delay.saturating_sub(arrived.elapsed()));
                    let _ = tokio::task::spawn_blocking(sleep).await;
                }
                if !link.swallowed.load(SeqCst) && !link.cut.load(SeqCst) {
                    // A failure shows in the other direction, as the end of its input.
                    let _ = to.write_all(&bytes).await;
                    let _ = to.flush().await;
                }
            }
        };
        tokio::join!(read, write);
    }

    /// Replaces the servers' ports by the relay's where they follow the loopback address.
    fn readdress(&self, reply: &mut [u8]) {
        const HOST: &[u8] = b"127.0.0.1";
        const SEPARATORS: [&[u8]; 4] = [b":", b" ", b"\r\n:", b"\r\n$5\r\n"];
        if self.routes.len() == 1 {
            return;
        }
        for start in 0..reply.len() {
            if !reply[start..].starts_with(HOST) {
                continue;
            }
            let rest = &mut reply[start + HOST.len()..];
            let Some(separator) = SEPARATORS.iter().find(|it| rest.starts_with(it)) else {
                continue;
            };
            let digits = &mut rest[separator.len()..];
            let mut routes = self.routes.iter();
            if let Some((_, port)) =
                routes.find(|(it, _)| digits.starts_with(it.to_string().as_bytes()))
            {
                digits[..5].copy_from_slice(port.number().to_string().as_bytes());
            }
        }
    }
}
