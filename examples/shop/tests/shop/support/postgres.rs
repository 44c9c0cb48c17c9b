use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use cache_tests::{Port, Process, Scratch, eventually, wait_until};
use sqlx::{Connection, PgConnection};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// A new PostgreSQL server on a loopback port.
pub struct Postgres {
    process: Process,
    port: Port,
    _folder: Scratch,
}

impl Postgres {
    pub async fn start() -> Self {
        let (folder, port, programs) = (Scratch::create(), Port::reserve(), programs());
        let as_root = fs::metadata(folder.path()).unwrap().uid() == 0;
        if as_root {
            chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let command = |program: &str| {
            let mut command = Command::new(programs.join(program));
            // In macOS the server needs a locale to be named.
            command
                .current_dir(folder.path())
                .env("LC_ALL", "C")
                .args(["-D", "data"]);
            if as_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };

        let options = [
            "--username=shop",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-sync",
        ];
        let initdb = command("initdb")
            .args(options)
            .output()
            .expect("initdb starts");
        assert!(
            initdb.status.success(),
            "{}",
            String::from_utf8_lossy(&initdb.stderr)
        );

        let log = folder.path().join("log");
        let process = Process::spawn(
            command("postgres")
                .args([
                    "-F",
                    "-h",
                    "127.0.0.1",
                    "-k",
                    "",
                    "-p",
                    &port.number().to_string(),
                ])
                .stderr(File::create(&log).unwrap()),
        );
        let mut server = Self {
            process,
            port,
            _folder: folder,
        };
        eventually("PostgreSQL takes connections", async || {
            assert!(
                !server.process.has_exited(),
                "{}",
                fs::read_to_string(&log).unwrap()
            );
            PgConnection::connect(&server.url()).await.is_ok()
        })
        .await;
        server
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://shop@127.0.0.1:{}/postgres?sslmode=disable",
            self.port.number()
        )
    }
}

impl Drop for Postgres {
    /// Unlike a kill, this lets the server end its children and free its shared memory.
    fn drop(&mut self) {
        if !self.process.has_exited() {
            self.process.signal("QUIT");
            wait_until("PostgreSQL has stopped", || self.process.has_exited());
        }
    }
}

/// The folder of the server's programs, which most packages keep off the `PATH`.
fn programs() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let layouts = [
        ("/usr/lib/postgresql", ""),
        ("/usr", "pgsql-"),
        ("/opt/homebrew/opt", "postgresql"),
        ("/usr/local/opt", "postgresql"),
    ];
    let packaged = layouts.into_iter().flat_map(|(parent, name)| {
        let versions = Path::new(parent).read_dir().into_iter().flatten().flatten();
        versions
            .filter(move |version| version.file_name().to_string_lossy().starts_with(name))
            .map(|version| version.path().join("bin"))
    });
    std::env::split_paths(&path)
        .chain(packaged)
        .find(|folder| folder.join("initdb").is_file())
        .expect("PostgreSQL is installed; tests/run installs what the tests need")
}
