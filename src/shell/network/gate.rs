//! Decides where one command may connect: through the proxy, and under `guarded` also directly.

use std::{
    collections::{HashMap, VecDeque},
    io,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use url::Host;

use super::{
    allow_list::{AllowList, admission},
    dial::Dialer,
    host_pattern::{Admission, Destination, HostPattern, NO_PORT, is_link_local, is_public},
    job_hosts::{JobHosts, RefusalReason},
    secret_limit::SecretLimit,
    this_machine::{DNS_PORT, Resolvers, is_own_address, is_own_host},
};
use crate::shell::supervisor::{Attempt, AttemptKind, NetworkQuestion};

/// For finding out whether an address is an allowed host's.
const NAMING_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_NAMES_TO_TRY: usize = 64;
const LOOK_UP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct HostGate {
    pub hosts: Arc<JobHosts>,
    allow_list: Arc<AllowList>,
    dialer: Arc<Dialer>,
    /// `None` under `listed`.
    limit: Option<SecretLimit>,
    /// The allowed names that the command has looked up, newest first.
    looked_up: Mutex<VecDeque<Host>>,
    /// Every address that an allowed name has had, and when it was last looked up.
    addresses: Mutex<HashMap<Host, (Vec<IpAddr>, Instant)>>,
}

/// For one connection through the proxy. `curl -F` opens its file only after it has connected.
#[derive(Debug)]
pub struct Pass {
    gate: Arc<HostGate>,
    destination: Destination,
    /// Whether it was admitted under the limit.
    is_final: AtomicBool,
}

impl Pass {
    /// Make it before [`HostGate::admit`].
    pub fn new(gate: &Arc<HostGate>, destination: Destination) -> Self {
        Self { gate: Arc::clone(gate), destination, is_final: gate.is_limited().into() }
    }

    /// Call before bytes of the command's are passed on.
    pub async fn check(&self) -> io::Result<()> {
        if !self.is_final.load(Relaxed) && self.gate.is_limited() {
            self.gate.admit(&self.destination).await.ok_or(io::ErrorKind::PermissionDenied)?;
            self.is_final.store(true, Relaxed);
        }
        Ok(())
    }
}

impl HostGate {
    pub fn new(hosts: JobHosts, allow_list: Arc<AllowList>, dialer: Arc<Dialer>, limit: Option<SecretLimit>) -> Self {
        let (looked_up, addresses) = Default::default();
        Self { hosts: Arc::new(hosts), allow_list, dialer, limit, looked_up, addresses }
    }

    pub fn is_guarded(&self) -> bool {
        self.limit.is_some()
    }

    /// For the proxy. It looks up no name, which would itself carry that outside. A refusal is recorded.
    pub async fn admit(&self, destination: &Destination) -> Option<Admission> {
        let Some(limit) = &self.limit else {
            let listed = admission(&self.patterns(), destination);
            if listed.is_none() {
                self.hosts.record_refused(destination.clone(), RefusalReason::NotListed);
            }
            return listed;
        };
        let Some(file) = limit.opened() else { return Some(Admission::AnyAddress) };
        if is_own_host(&destination.host) {
            return Some(Admission::AnyAddress);
        }
        let allowed = self.allowed(destination).await;
        if allowed.is_none() {
            self.refuse_after(file, destination.clone());
        }
        allowed
    }

    /// Whether a secret file has been opened, so that [`Self::admit`] no longer admits everything.
    fn is_limited(&self) -> bool {
        self.limit.as_ref().is_none_or(|limit| limit.opened().is_some())
    }

    /// Whether `address` is link-local, and the person has not allowed that very address.
    pub fn bars(&self, address: SocketAddr) -> bool {
        self.is_guarded()
            && is_link_local(address.ip())
            && admission(&self.patterns(), &address.into()) != Some(Admission::AnyAddress)
    }

    /// For the supervisor, while a command's system call waits.
    pub async fn answer(&self, question: NetworkQuestion) -> bool {
        let secret_file = self.limit.as_ref().and_then(SecretLimit::opened_or_mentioned);
        let NetworkQuestion::May(attempts) = question else { return secret_file.is_none() };
        for attempt in attempts {
            if !self.judge(attempt, secret_file.clone()).await {
                return false;
            }
        }
        true
    }

    async fn judge(&self, Attempt { address, kind }: Attempt, secret_file: Option<PathBuf>) -> bool {
        if address.port() == DNS_PORT {
            let resolvers = Resolvers::read();
            if resolvers.contain(address) {
                let Some(file) = secret_file else { return true };
                return self.judge_look_up(&resolvers, address, kind, file).await;
            }
        }
        if self.bars(address) {
            self.hosts.record_refused(address.into(), RefusalReason::LinkLocal);
            return false;
        }
        if is_own_address(address.ip()) {
            return true;
        }
        let Some(file) = secret_file else {
            match kind {
                AttemptKind::Aim => self.hosts.record_aim(address),
                AttemptKind::Connect | AttemptKind::Send { .. } => self.hosts.record_direct(address),
            }
            return true;
        };
        match self.allowed_host_at(address).await {
            Ok(destination) => self.hosts.record_allowed(&destination),
            Err(destination) => {
                self.refuse_after(file, destination);
                return false;
            }
        }
        true
    }

    async fn judge_look_up(&self, resolvers: &Resolvers, server: SocketAddr, kind: AttemptKind, file: PathBuf) -> bool {
        let query = if let AttemptKind::Send { query: Some(name) } = kind { name } else { String::new() };
        let names = resolvers.hosts_behind(&query);
        if names.iter().any(|name| resolvers.is_harmless(name)) {
            return true;
        }
        let mut hosts: Vec<_> = names.iter().filter_map(|name| Destination::parse(name, Some(NO_PORT)).ok()).collect();
        for destination in &hosts {
            if self.allowed(destination).await.is_some() {
                let mut looked_up = self.looked_up.lock();
                looked_up.retain(|host| *host != destination.host);
                looked_up.push_front(destination.host.clone());
                looked_up.truncate(MAX_NAMES_TO_TRY);
                return true;
            }
        }
        if hosts.is_empty() {
            self.hosts.set_secret_file(file);
            self.hosts.record_refused(server.into(), RefusalReason::UnreadableLookUp);
        } else {
            self.refuse_after(file, hosts.swap_remove(0));
        }
        false
    }

    /// The allowed destination that has `address`. The error is the best name for one that is not allowed.
    async fn allowed_host_at(&self, address: SocketAddr) -> Result<Destination, Destination> {
        let mut best = Destination::from(address);
        let admits = |admission| admission == Admission::AnyAddress || is_public(address.ip());
        if self.allowed(&best).await.is_some_and(admits) {
            return Ok(best);
        }
        // The command's own answer from the resolver is not seen, so the allowed names are looked up here too.
        let looked_up: Vec<_> = self.looked_up.lock().iter().cloned().collect();
        let mut others: Vec<_> = self.patterns().iter().filter_map(HostPattern::host).cloned().collect();
        if let Some(limit) = &self.limit {
            others.extend(limit.named_hosts().await.iter().filter_map(|name| Host::parse(name).ok()));
        }
        others.retain(|host| !looked_up.contains(host));
        others.truncate(MAX_NAMES_TO_TRY);
        for names in [looked_up, others] {
            let mut tries: FuturesUnordered<_> = names.into_iter().map(|host| self.if_at(host, address)).collect();
            let deadline = tokio::time::Instant::now() + NAMING_TIMEOUT;
            while let Ok(Some(tried)) = tokio::time::timeout_at(deadline, tries.next()).await {
                let Some(destination) = tried else { continue };
                if self.allowed(&destination).await.is_some_and(admits) {
                    return Ok(destination);
                }
                best = destination;
            }
        }
        Err(best)
    }

    /// `host` with the port of `address`, if it has that address.
    async fn if_at(&self, host: Host, address: SocketAddr) -> Option<Destination> {
        let (destination, ip) = (Destination { host, port: address.port() }, address.ip().to_canonical());
        match self.addresses.lock().get(&destination.host) {
            Some((known, _)) if known.contains(&ip) => return Some(destination),
            Some((_, at)) if at.elapsed() < LOOK_UP_INTERVAL => return None,
            _ => {}
        }
        let found = self.dialer.resolve(&destination).await.unwrap_or_default();
        let mut addresses = self.addresses.lock();
        let (known, at) = addresses.entry(destination.host.clone()).or_insert((Vec::new(), Instant::now()));
        known.extend(found.iter().map(|each| each.ip().to_canonical()));
        known.sort();
        known.dedup();
        *at = Instant::now();
        if known.contains(&ip) { Some(destination) } else { None }
    }

    /// What the person's list says of `destination`, or else their files, which name a host for all its ports.
    async fn allowed(&self, destination: &Destination) -> Option<Admission> {
        let listed = admission(&self.patterns(), destination);
        if listed != Some(Admission::AnyAddress)
            && let Some(limit) = &self.limit
            && limit.named_hosts().await.contains(&destination.host.to_string())
        {
            return Some(Admission::AnyAddress);
        }
        listed
    }

    fn patterns(&self) -> Vec<HostPattern> {
        self.allow_list.patterns(self.hosts.trusts_added_hosts)
    }

    fn refuse_after(&self, secret_file: PathBuf, destination: Destination) {
        self.hosts.set_secret_file(secret_file);
        self.hosts.record_refused(destination, RefusalReason::AfterSecret);
    }
}
