//! Transient sandboxes of the default image, started before anybody asks. One that has left the pool for a client
//! never comes back. Replicas share one pool, and each stays connected to all of it.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::Notify, time::timeout};

use super::{
    Fleet, background_cause,
    connections::SandboxConnection,
    engine::ContainerSpec,
    sandbox::{Sandbox, SandboxOptions, SandboxStatus, new_sandbox_id, unix_microseconds},
    store::AdmissionConflict,
};
use crate::{
    dispatch::{Caller, JsonObject},
    error::Result,
};

/// Starting a container takes the CPU that the first command of the one just taken could use.
const REFILL_DELAY: Duration = Duration::from_millis(100);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// Where other replicas take from the pool and add to it.
const SHARED_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// Each attempt may be a pull, and registries count those.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);

pub struct WarmPool {
    pub size: usize,
    /// Of the sandboxes that this replica would start. It hands out no others: their guard may be another.
    fingerprint: Mutex<Option<String>>,
    taken: Notify,
    /// Why it cannot be filled.
    pub problem: Mutex<Option<String>>,
}

impl WarmPool {
    pub fn new(size: usize) -> Self {
        Self { size, fingerprint: Mutex::default(), taken: Notify::new(), problem: Mutex::default() }
    }
}

impl Fleet {
    pub(super) fn warm_ready(&self) -> usize {
        self.warm_connections().len()
    }

    fn warm_connections(&self) -> Vec<Arc<SandboxConnection>> {
        let Some(wanted) = self.pool.fingerprint.lock().clone() else { return Vec::new() };
        self.connections.matching(|each| each.record().pool_fingerprint.as_ref() == Some(&wanted))
    }

    /// Makes a warm sandbox into `wanted`, which then has the warm one's id. `None` if the pool is empty.
    pub(super) async fn claim_warm(
        self: &Arc<Self>,
        wanted: &Sandbox,
    ) -> Result<Option<Result<Sandbox, AdmissionConflict>>> {
        if self.pool.size > 0 && self.engine.capabilities().is_shared && self.warm_ready() == 0 {
            self.sync_pool().await?;
        }
        let mut candidates = self.warm_connections();
        // So that two replicas seldom reach for the same one.
        fastrand::shuffle(&mut candidates);
        let Some((connection, _lock)) = candidates.iter().find_map(|each| Some((each, self.locks.try_lock(&each.id)?)))
        else {
            self.pool.taken.notify_one();
            return Ok(None);
        };
        let warm = connection.record().clone();
        let Sandbox { id, image_digest, status, run, .. } = warm.clone();
        let claimed = Sandbox { id, image_digest, status, run, ..wanted.clone() };
        let admission = self.store.admit(claimed, Some(&warm), self.quotas()).await?;
        match &admission {
            Ok(sandbox) => {
                connection.set_record(sandbox.clone());
                self.metrics.warm_starts.inc();
                self.pool.taken.notify_one();
            }
            // Whoever has it now, our copy of its record is out of date.
            Err(_) => _ = self.recover(&connection.id, &background_cause()).await?,
        }
        Ok(Some(admission))
    }

    pub(super) async fn keep_pool_full(self: Arc<Self>) {
        let is_shared = self.engine.capabilities().is_shared;
        let interval = if is_shared && self.pool.size > 0 { SHARED_CHECK_INTERVAL } else { CHECK_INTERVAL };
        let mut wait = interval;
        // With no pool of its own, a replica still clears away the one that an earlier configuration left.
        while (self.pool.size > 0 || is_shared) && !self.draining.is_cancelled() {
            let problem = match self.fill_pool().await {
                Err(failure) if self.pool.size > 0 => Some(failure.to_string().replace('\n', " ")),
                _ => None,
            };
            let before = std::mem::replace(&mut *self.pool.problem.lock(), problem.clone());
            if problem.is_some() && before.is_none() && !self.draining.is_cancelled() {
                tracing::warn!(problem, "cannot fill the warm pool");
            }
            wait = if problem.is_some() && before.is_some() { (wait * 2).min(MAX_RETRY_DELAY) } else { interval };
            let pause = async {
                let _ = timeout(wait, self.pool.taken.notified()).await;
                tokio::time::sleep(REFILL_DELAY).await;
            };
            self.draining.run_until_cancelled(pause).await;
        }
    }

    async fn fill_pool(self: &Arc<Self>) -> Result<()> {
        if self.pool.size == 0 {
            return self.sync_pool().await.map(drop);
        }
        let image = self.ensure_image(&self.default_image, &drop, &self.draining).await?;
        let spec = self.container_spec(&self.default_image, image, SandboxOptions::default());
        // It changes when the image's tag moves, and between replicas during an upgrade.
        let recipe =
            format!("{} {} {spec:?} {}", env!("CARGO_PKG_VERSION"), self.pool.size, self.engine.configuration());
        let fingerprint = blake3::hash(recipe.as_bytes()).to_string();
        *self.pool.fingerprint.lock() = Some(fingerprint.clone());
        while self.sync_pool().await? < self.pool.size && !self.draining.is_cancelled() {
            if !self.add_warm(&spec, &fingerprint).await? {
                break;
            }
        }
        Ok(())
    }

    /// Connects to what other replicas have added, lets go of what they have taken, and removes what is dead or out of
    /// date. Gives the number that is left.
    async fn sync_pool(self: &Arc<Self>) -> Result<usize> {
        let (cause, fingerprint) = (&background_cause(), self.pool.fingerprint.lock().clone());
        let known = self.connections.matching(|each| each.record().is_pooled());
        let pooled = self.store.pooled().await?;
        let refresh = async |id: &str| self.recover(id, cause).await.map(|now| now.is_some_and(|now| now.is_pooled()));
        for taken in known.iter().filter(|each| pooled.iter().all(|sandbox| sandbox.id != each.id)) {
            if let Some(_lock) = self.locks.try_lock(&taken.id) {
                refresh(&taken.id).await?;
            }
        }
        let checks = pooled.iter().map(|sandbox| async {
            let is_current = sandbox.pool_fingerprint == fingerprint;
            if is_current && self.connections.get(&sandbox.id).is_some_and(|each| *each.record() == *sandbox) {
                return Ok(true);
            }
            // Another replica may still want it.
            let is_unwanted = !is_current
                && (fingerprint.is_some() || self.pool.size == 0)
                && !self.store.other_replicas().await?.contains(&sandbox.started_by);
            match self.locks.try_lock(&sandbox.id) {
                Some(_lock) if is_unwanted => {
                    self.end(sandbox, SandboxStatus::Stopped, "", false, cause).await.map(|()| false)
                }
                Some(_lock) if is_current => refresh(&sandbox.id).await,
                _ => Ok(true),
            }
        });
        // One that cannot be reached still takes its place, and must not fail a client's call.
        Ok(join_all(checks).await.into_iter().filter(|stays: &Result<bool>| *stays != Ok(false)).count())
    }

    /// False if other replicas have filled the pool meanwhile.
    async fn add_warm(self: &Arc<Self>, spec: &ContainerSpec, fingerprint: &str) -> Result<bool> {
        let sandbox = Sandbox {
            id: new_sandbox_id(),
            image: self.default_image.to_string(),
            created_us: unix_microseconds(),
            pool_fingerprint: Some(fingerprint.to_owned()),
            started_by: self.replica.clone(),
            ..Sandbox::default()
        };
        let (_lock, cause) = (self.locks.lock(&sandbox.id).await, background_cause());
        let Ok(admitted) = self.store.admit(sandbox, None, self.quotas()).await? else { return Ok(false) };
        let started = async {
            let server = self.launch(&admitted, spec, &drop, &cause).await?;
            // The server does its one-time work on its first command, so that should not be the client's.
            let nothing = JsonObject::from_iter([("command".to_owned(), Value::from("true"))]);
            let _ = server.link.call("run_bash", nothing, &Caller::default()).await;
            self.finish_start(&admitted, server).await
        };
        let started = started.await;
        if started.is_err() {
            self.abandon_start(&admitted, &cause).await;
        }
        started.map(|_| true)
    }
}
