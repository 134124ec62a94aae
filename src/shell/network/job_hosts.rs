//! The hosts of one job: each is logged, and each refusal is kept for the job's next result.

use std::{
    collections::HashMap,
    fmt,
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    contacts::HostContact,
    host_pattern::{Destination, NO_PORT},
};
use crate::workspace::StateDir;

/// An install opens hundreds of connections to one host, which need not have a line each.
const LOG_REPEAT_INTERVAL: Duration = Duration::from_secs(60);
const MAX_REMEMBERED_HOSTS: usize = 1024;
const MAX_REFUSAL_NOTES: usize = 10;

/// Writes `HOST:PORT`, and whether it was allowed, to the audit log. Returns the host with secrets masked.
pub struct HostAuditor(pub Box<AuditHost>);

type AuditHost = dyn Fn(&str, bool) -> String + Send + Sync;

impl fmt::Debug for HostAuditor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("HostAuditor")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RefusalReason {
    NotListed,
    /// Only a wildcard matched, and the host has no public address.
    NotPublic,
    /// The command did not use the proxy.
    Direct,
    /// The command may hold a secret, and the host is not allowed.
    AfterSecret,
    /// It may hold a secret, and what it would ask the resolver could not be read.
    UnreadableLookUp,
    LinkLocal,
}

/// The refusals since they were last taken.
#[derive(Debug, Default)]
pub struct HostRefusals {
    pub first: Vec<(Destination, RefusalReason)>,
    pub has_more: bool,
    /// The file because of which the command may hold a secret.
    pub secret_file: PathBuf,
}

#[derive(Debug)]
pub struct JobHosts {
    state: Arc<StateDir>,
    auditor: Option<HostAuditor>,
    /// Whether hosts that `allow` added count. Under `listed`, they do not where commands could add them.
    pub trusts_added_hosts: bool,
    logged: Mutex<HashMap<(Destination, bool), Instant>>,
    refusals: Mutex<HostRefusals>,
    /// Where datagram sockets were connected, and no connection has followed yet.
    aims: Mutex<Vec<SocketAddr>>,
    /// Why the proxy last failed to connect, which most programs do not show.
    failure: Mutex<Option<String>>,
}

impl JobHosts {
    pub fn new(state: Arc<StateDir>, auditor: Option<HostAuditor>, trusts_added_hosts: bool) -> Self {
        let (logged, refusals, aims, failure) = Default::default();
        Self { state, auditor, trusts_added_hosts, logged, refusals, aims, failure }
    }

    pub(super) fn record_allowed(&self, destination: &Destination) {
        self.log(destination, true);
    }

    /// A resolver library aims at each of a name's addresses, only to sort them. A connection to one shows that.
    pub(super) fn record_aim(&self, address: SocketAddr) {
        if self.aims.lock().len() == MAX_REMEMBERED_HOSTS {
            self.log_aims();
        }
        if address.port() != NO_PORT {
            self.aims.lock().push(address);
        }
    }

    pub(super) fn record_direct(&self, address: SocketAddr) {
        let mut aims = self.aims.lock();
        if aims.contains(&address) {
            aims.retain(|aim| aim.port() != address.port());
        }
        self.log(&address.into(), true);
    }

    pub fn log_aims(&self) {
        let aims = std::mem::take(&mut *self.aims.lock());
        aims.into_iter().for_each(|address| self.log(&address.into(), true));
    }

    pub(super) fn set_secret_file(&self, path: PathBuf) {
        self.refusals.lock().secret_file = path;
    }

    pub fn record_refused(&self, destination: Destination, reason: RefusalReason) {
        self.log(&destination, false);
        let (mut refusals, refusal) = (self.refusals.lock(), (destination, reason));
        if refusals.first.contains(&refusal) {
            return;
        }
        if refusals.first.len() < MAX_REFUSAL_NOTES {
            refusals.first.push(refusal);
        } else {
            refusals.has_more = true;
        }
    }

    pub(super) fn record_failure(&self, reason: String) {
        *self.failure.lock() = Some(reason);
    }

    pub fn take_failure(&self) -> Option<String> {
        self.failure.lock().take()
    }

    pub fn take_refusals(&self) -> HostRefusals {
        std::mem::take(&mut self.refusals.lock())
    }

    fn log(&self, destination: &Destination, allowed: bool) {
        let (mut logged, key) = (self.logged.lock(), (destination.clone(), allowed));
        if logged.get(&key).is_some_and(|at| at.elapsed() < LOG_REPEAT_INTERVAL) {
            return;
        }
        if logged.len() == MAX_REMEMBERED_HOSTS {
            logged.clear();
        }
        logged.insert(key, Instant::now());
        let mut host = destination.to_string();
        if let Some(HostAuditor(audit)) = &self.auditor {
            host = audit(&host, allowed);
        }
        // The audit log reports a state folder that cannot be written.
        let _ = HostContact { host, allowed, time: jiff::Timestamp::now() }.append_to(&self.state);
    }
}
