//! A failover that loses acknowledged writes.

use super::Deployment;
use crate::{Server, wait_until};

impl Deployment {
    /// [`crash_over`](Self::crash_over) to a replica that has all that was written so far, and
    /// misses all that is written while `meanwhile` runs.
    pub fn crash_over_lagging(&self, primary: &Server, meanwhile: impl FnOnce()) {
        self.promote_replica(primary, || {
            let written = offset(primary);
            let port = primary.port().to_string();
            wait_until("the replica has caught up", || {
                self.servers.iter().any(|server| {
                    server.info("master_port").as_ref() == Some(&port) && offset(server) >= written
                })
            });
            primary.command::<()>(&["ACL", "SETUSER", "default", "-psync", "-sync"]);
            primary.command::<()>(&["CLIENT", "KILL", "TYPE", "replica"]);
            meanwhile();
            primary.kill();
        });
    }
}

fn offset(server: &Server) -> Option<u64> {
    server.info("master_repl_offset")?.parse().ok()
}
