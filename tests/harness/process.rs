//! Processes and folders that do not outlive the test process, however it ends.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// A shell that runs a command once its input closes, which it does when this process dies.
#[derive(Debug)]
struct Watchdog(Child);

impl Watchdog {
    fn new(command: &str, argument: impl AsRef<OsStr>) -> Self {
        let shell = Command::new("sh")
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; read -r _; {command} \"$0\""))
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(shell.expect("sh starts"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        end(&mut self.0);
    }
}

fn end(child: &mut Child) {
    let _ = child.kill();
    let _ = child.wait();
}

/// A child process that is killed on drop, and when the test process dies.
#[derive(Debug)]
pub struct Process {
    child: Child,
    watchdog: Option<Watchdog>,
}

impl Process {
    /// Starts `command`.
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.spawn().unwrap_or_else(|error| {
            let program = command.get_program().display();
            panic!("cannot start {program}: {error}; tests/run installs what the tests need")
        });
        let watchdog = Some(Watchdog::new("kill -KILL", child.id().to_string()));
        Self { child, watchdog }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Takes the process's input, which must be piped.
    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("the input is piped")
    }

    /// Takes the process's output, which must be piped.
    pub fn stdout(&mut self) -> ChildStdout {
        self.child.stdout.take().expect("the output is piped")
    }

    /// Whether the process has ended.
    pub fn has_exited(&mut self) -> bool {
        if !matches!(self.child.try_wait(), Ok(None)) {
            // The id may now be given to another process.
            self.watchdog = None;
        }
        self.watchdog.is_none()
    }

    /// Pauses the process. Its sockets stay open.
    pub fn freeze(&self) {
        self.signal("STOP");
    }

    /// Resumes a frozen process.
    pub fn thaw(&self) {
        self.signal("CONT");
    }

    /// Sends a signal by its name, such as `TERM`.
    pub fn signal(&self, name: &str) {
        assert!(self.watchdog.is_some(), "the process has exited");
        let command = format!("kill -{name} {}", self.id());
        let status = Command::new("sh").arg("-c").arg(&command).status();
        assert!(status.expect("sh starts").success(), "`{command}` failed");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.watchdog = None;
        end(&mut self.child);
    }
}

/// A temporary folder that is removed on drop, and when the test process dies.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _watchdog: Watchdog,
}

impl Scratch {
    /// Makes an empty folder.
    pub fn create() -> Self {
        let name = format!("cache-test-{:016x}", rand::random::<u64>());
        let path = std::env::temp_dir().join(name);
        std::fs::create_dir(&path).expect("a temporary folder");
        // The pause lets whatever writes there die first.
        let watchdog = Watchdog::new("sleep 1; rm -rf", &path);
        Self {
            path,
            _watchdog: watchdog,
        }
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.path);
    }
}
