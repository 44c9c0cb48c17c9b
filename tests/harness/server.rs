//! One Redis server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use redis::{Connection, FromRedisValue, RedisResult, ToRedisArgs};

use crate::{PATIENCE, Port, Process, Scratch, wait_until};

/// How to start a [`Server`].
#[derive(Debug, Default, Clone)]
#[must_use]
pub struct ServerBuilder {
    args: Vec<String>,
    password: Option<String>,
    config_file: String,
}

impl ServerBuilder {
    /// Adds command-line arguments, such as `["--maxmemory", "2mb"]`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Requires a password of the default user. [`Server::url`] includes it.
    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.to_owned());
        self.args(["--requirepass", password])
    }

    /// Adds an ACL user, as in `.user("app", "on >secret ~* &* +@all")`.
    pub fn user(self, name: &str, rules: &str) -> Self {
        self.args(["--user", name]).args(rules.split_whitespace())
    }

    /// Sets the text of the configuration file, which a Sentinel needs.
    pub fn config_file(mut self, text: &str) -> Self {
        text.clone_into(&mut self.config_file);
        self
    }

    /// Reserves a port and starts nothing: [`Server::restart`] does that later.
    pub fn reserve(self) -> Server {
        let folder = Scratch::create();
        std::fs::write(folder.path().join("redis.conf"), &self.config_file)
            .expect("the configuration file is written");
        Server {
            process: Mutex::new(None),
            port: Port::reserve(),
            other_ports: Vec::new(),
            folder,
            options: self,
        }
    }

    /// Starts the server and waits until it answers.
    pub fn start(self) -> Server {
        let server = self.reserve();
        server.restart();
        server
    }
}

/// A Redis server on a loopback port and a Unix socket, killed on drop.
#[derive(Debug)]
pub struct Server {
    process: Mutex<Option<Process>>,
    port: Port,
    other_ports: Vec<Port>,
    folder: Scratch,
    options: ServerBuilder,
}

impl Server {
    /// Starts a server with no options.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Options for a server.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// Keeps a further port of this server, such as its Cluster bus, reserved for its lifetime.
    #[must_use]
    pub fn holding(mut self, port: Port) -> Self {
        self.other_ports.push(port);
        self
    }

    /// The TCP port, which stays the same over restarts.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// `redis://127.0.0.1:port`, with the password if there is one.
    pub fn url(&self) -> String {
        match &self.options.password {
            Some(password) => format!("redis://:{password}@127.0.0.1:{}", self.port()),
            None => format!("redis://127.0.0.1:{}", self.port()),
        }
    }

    /// The URL of the Unix socket, without a password.
    pub fn unix_url(&self) -> String {
        format!("redis+unix://{}", self.file("redis.sock").display())
    }

    /// Pauses the server: it accepts connections and answers nothing.
    pub fn freeze(&self) {
        self.process().as_ref().expect("a running server").freeze();
    }

    /// Resumes a frozen server.
    pub fn thaw(&self) {
        self.process().as_ref().expect("a running server").thaw();
    }

    /// Kills the server, which saves nothing.
    pub fn kill(&self) {
        *self.process() = None;
    }

    /// Whether the server has been started and not killed. A frozen one is running.
    pub fn is_running(&self) -> bool {
        self.process().is_some()
    }

    /// Saves the data, which every later restart loads.
    pub fn snapshot(&self) {
        self.command::<()>(&["SAVE"]);
    }

    /// Kills the server if it runs, starts it on the same port, and waits until it answers, if
    /// only to say that it is loading. It is empty unless there is a [snapshot](Self::snapshot).
    pub fn restart(&self) {
        self.restart_with(&[]);
    }

    /// [`restart`](Self::restart), with further arguments for this run.
    pub fn restart_with(&self, args: &[&str]) {
        self.kill();
        let binary = std::env::var_os("CACHE_TEST_SERVER").unwrap_or("redis-server".into());
        let mut command = Command::new(binary);
        command
            .current_dir(self.folder.path())
            .arg(self.file("redis.conf"))
            .args(["--bind", "127.0.0.1", "--port", &self.port().to_string()])
            .args([
                "--logfile",
                "redis.log",
                "--save",
                "",
                "--unixsocket",
                "redis.sock",
            ])
            .args(&self.options.args)
            .args(args)
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        let mut process = Process::spawn(&mut command);
        wait_until("the server answers", || {
            assert!(!process.has_exited(), "the server exited:\n{}", self.log());
            self.try_command::<()>(&["PING"])
                .map_or_else(|error| error.code().is_some(), |()| true)
        });
        *self.process() = Some(process);
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.file("redis.log")).unwrap_or_default()
    }

    /// A new blocking connection, as the default user.
    ///
    /// # Errors
    /// If the server is down.
    pub fn connection(&self) -> RedisResult<Connection> {
        let connection = redis::Client::open(self.url())?.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    /// Runs one command on a new connection.
    ///
    /// # Errors
    /// If the server is down or refuses.
    pub fn try_command<T: FromRedisValue>(&self, words: &[impl ToRedisArgs]) -> RedisResult<T> {
        let mut command = redis::Cmd::new();
        for word in words {
            command.arg(word);
        }
        command.query(&mut self.connection()?)
    }

    /// Runs one command that must succeed, as in `server.command::<u64>(&["DBSIZE"])`.
    #[track_caller]
    pub fn command<T: FromRedisValue>(&self, words: &[impl ToRedisArgs]) -> T {
        self.try_command(words)
            .expect("the server runs the command")
    }

    /// The keys that match a pattern. This itself counts as a call of `keys`.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.command(&["KEYS", pattern])
    }

    /// One field of `INFO`, such as `connected_clients`.
    pub fn info(&self, field: &str) -> Option<String> {
        let info: String = self.try_command(&["INFO"]).ok()?;
        info.lines()
            .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    /// How often each command has run, by its name in lower case.
    pub fn command_stats(&self) -> BTreeMap<String, u64> {
        let info: String = self.command(&["INFO", "commandstats"]);
        info.lines()
            .filter_map(|line| {
                let (name, figures) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
                Some((name.to_owned(), figures.split(',').next()?.parse().ok()?))
            })
            .collect()
    }

    /// How often one command, in lower case, has run.
    pub fn calls(&self, command: &str) -> u64 {
        self.command_stats().get(command).copied().unwrap_or(0)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn process(&self) -> MutexGuard<'_, Option<Process>> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
