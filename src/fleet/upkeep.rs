//! What the fleet does in the background: idle time-outs, reconciliation, collection, and leaving.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all, stream};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::{
    Fleet, background_cause,
    connections::SandboxConnection,
    link::SandboxLinkError,
    sandbox::{FilesState, Sandbox, SandboxStatus, unix_seconds},
    store::ANNOUNCE_INTERVAL,
};
use crate::{dispatch::AuditEntry, error::Result};

const RECONCILE_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_secs(5);
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// For each of the two steps of leaving. What remains goes with its connection, or at the next reconciliation.
const LEAVE_STEP_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPAIRS_AT_ONCE: usize = 32;
const SECONDS_PER_DAY: i64 = 24 * 3600;

#[derive(Debug, Default, Serialize)]
pub struct ReconcileReport {
    pub running: usize,
    pub reconnected: usize,
    /// Found to have no container any more.
    pub ended: usize,
    /// Their containers run, but their servers do not answer.
    pub unreachable: usize,
    pub containers_removed: usize,
}

#[derive(Debug, Default, Serialize)]
pub struct GarbageReport {
    pub containers_removed: usize,
    pub files_deleted: usize,
    pub volumes_removed: usize,
    pub records_removed: usize,
    /// Ids with files that the store knows nothing of, as after restoring an old backup. They are never deleted.
    pub unknown_files: Vec<String>,
}

impl Fleet {
    pub(super) async fn announce_regularly(self: Arc<Self>) {
        let announcements = async {
            loop {
                // Reconciliation reports a store that is away.
                let _ = self.store.announce().await;
                sleep(ANNOUNCE_INTERVAL).await;
            }
        };
        self.closing.run_until_cancelled(announcements).await;
    }

    pub(super) async fn reconcile_regularly(self: Arc<Self>) {
        let rounds = async {
            let mut failing = false;
            loop {
                let cause = background_cause();
                let round = async { self.reconcile(&cause).await.and(self.collect_garbage(&cause).await) }.await;
                match (&round, failing) {
                    (Err(failure), false) => tracing::warn!(problem = failure.to_string(), "cannot reconcile"),
                    (Ok(_), true) => tracing::info!("reconciled again"),
                    _ => {}
                }
                failing = round.is_err();
                sleep(if failing { RETRY_DELAY } else { RECONCILE_INTERVAL }).await;
            }
        };
        self.closing.run_until_cancelled(rounds).await;
    }

    /// Makes the store, the engine and this replica's connections agree.
    pub(super) async fn reconcile(self: &Arc<Self>, cause: &AuditEntry) -> Result<ReconcileReport> {
        self.drop_stale_connections(cause).await;
        let mut unconnected = self.store.unfinished().await?;
        unconnected.retain(|sandbox| sandbox.is_active() && self.connections.get(&sandbox.id).is_none());
        let recoveries = stream::iter(unconnected).map(|sandbox| async move {
            let _lock = self.locks.try_lock(&sandbox.id)?;
            // A call may have connected before the lock was ours.
            if self.connections.get(&sandbox.id).is_some() {
                return None;
            }
            Some(self.recover(&sandbox.id, cause).await)
        });
        let recoveries: Vec<_> = recoveries.buffer_unordered(MAX_REPAIRS_AT_ONCE).collect().await;
        let mut report = ReconcileReport::default();
        for recovery in recoveries.into_iter().flatten() {
            match recovery {
                Ok(Some(sandbox)) if sandbox.status == SandboxStatus::Starting => {}
                Ok(Some(sandbox)) if sandbox.is_live() => report.reconnected += 1,
                Ok(_) => report.ended += 1,
                Err(_) => report.unreachable += 1,
            }
        }
        report.containers_removed = self.remove_strays(cause).await?;
        report.running = self.connections.matching(|each| each.record().is_active()).len();
        Ok(report)
    }

    /// A connection to a pod stays open for a while when its node is lost, or when another replica has recorded its end
    /// and could not remove it.
    async fn drop_stale_connections(self: &Arc<Self>, cause: &AuditEntry) {
        if !self.engine.capabilities().is_shared {
            return;
        }
        let connections = self.connections.matching(|_| true);
        let (Ok(records), Ok(containers)) = tokio::join!(self.store.unfinished(), self.engine.containers()) else {
            return;
        };
        let live: HashSet<_> = records.into_iter().filter(Sandbox::is_live).map(|each| (each.id, each.run)).collect();
        let containers = HashSet::<_>::from_iter(containers);
        for connection in connections {
            let run = (connection.id.clone(), connection.record().run);
            if !(live.contains(&run) && containers.contains(&run))
                && let Some(_lock) = self.locks.try_lock(&connection.id)
            {
                self.connections.remove(&connection.id);
                let _ = self.recover(&connection.id, cause).await;
            }
        }
    }

    /// Removes this fleet's containers that belong to no live sandbox.
    async fn remove_strays(&self, cause: &AuditEntry) -> Result<usize> {
        // In this order, since a record comes before its container.
        let mut strays = self.engine.containers().await?;
        let records = self.store.unfinished().await?;
        let live: HashSet<_> = records.into_iter().filter(Sandbox::is_live).map(|each| (each.id, each.run)).collect();
        strays.retain(|container| !live.contains(container));
        let removals = stream::iter(strays).map(|(id, run)| async move {
            // One that will not go must not keep the others.
            self.remove_stray(&id, run, cause).await.unwrap_or_else(|failure| {
                tracing::warn!(sandbox = id, problem = failure.to_string(), "cannot remove a container");
                false
            })
        });
        let removed: Vec<_> = removals.buffer_unordered(MAX_REPAIRS_AT_ONCE).collect().await;
        Ok(removed.into_iter().filter(|removed| *removed).count())
    }

    async fn remove_stray(&self, id: &str, run: u64, cause: &AuditEntry) -> Result<bool> {
        let Some(_lock) = self.locks.try_lock(id) else { return Ok(false) };
        let record = self.store.get(id).await?;
        if record.as_ref().is_some_and(|sandbox| sandbox.is_live() && sandbox.run <= run) {
            return Ok(false);
        }
        // Another replica may be stopping it right now, with a grace that this must not cut short.
        self.engine.remove(id, run, record.is_some_and(|sandbox| sandbox.files == FilesState::Kept)).await?;
        self.audit(cause, "container_removed", id, "left over");
        Ok(true)
    }

    pub(super) async fn collect_garbage(&self, cause: &AuditEntry) -> Result<GarbageReport> {
        let mut report =
            GarbageReport { containers_removed: self.remove_strays(cause).await?, ..GarbageReport::default() };
        let stored = self.engine.stored_files().await?;
        let records = self.store.unfinished().await?;
        let has_unwanted_files = |sandbox: &Sandbox| sandbox.files == FilesState::ToDelete && !sandbox.is_live();
        for id in records.iter().filter(|each| has_unwanted_files(each)).map(|each| &each.id) {
            if let Some(_lock) = self.locks.try_lock(id)
                && let Some(sandbox) = self.store.get(id).await?.filter(has_unwanted_files)
            {
                report.files_deleted += usize::from(self.clean_up(sandbox, false, cause).await.is_ok());
            }
        }
        let known: HashSet<_> = records.iter().map(|sandbox| &sandbox.id).collect();
        for id in stored.into_iter().filter(|id| !known.contains(id)) {
            if self.store.get(&id).await?.is_none() {
                report.unknown_files.push(id);
            }
        }
        report.volumes_removed = self.engine.tidy(false).await?;
        let kept_for = i64::from(self.settings.transient_gc_days) * SECONDS_PER_DAY;
        report.records_removed = self.store.forget_ended(unix_seconds() - kept_for).await?;
        Ok(report)
    }

    pub(super) async fn expire_idle(self: Arc<Self>) {
        while self.draining.run_until_cancelled(sleep(IDLE_CHECK_INTERVAL)).await.is_some() {
            for connection in self.connections.matching(SandboxConnection::is_overdue) {
                if let Some(lock) = self.locks.try_lock(&connection.id) {
                    let fleet = Arc::clone(&self);
                    self.work.spawn(async move {
                        let _ = fleet.expire(&connection).await;
                        drop(lock);
                    });
                }
            }
        }
    }

    async fn expire(&self, connection: &SandboxConnection) -> Result<()> {
        // With the connection gone, there is no telling whether it is idle.
        if connection.observe().await == Err(SandboxLinkError::Closed) || !connection.is_overdue() {
            return Ok(());
        }
        let sandbox = connection.record().clone();
        let reason = format!("it was idle for {} s", sandbox.ttl_s.unwrap_or_default());
        self.end(&sandbox, SandboxStatus::Expired, &reason, true, &background_cause()).await
    }

    /// If the fleet ends with this process, so do all but the persistent sandboxes.
    pub(super) async fn leave(&self) {
        self.draining.cancel();
        self.closing.cancel();
        self.work.close();
        let _ = timeout(LEAVE_STEP_TIMEOUT, self.work.wait()).await;
        let staying = self.connections.matching(|each| self.outlives_connection(&each.record()));
        // Once these are answered, the cancellations before them have arrived.
        let flush = join_all(staying.iter().map(|connection| connection.link.activity()));
        let _ = timeout(LEAVE_STEP_TIMEOUT, async { tokio::join!(flush, self.end_transient_if_last()) }).await;
    }

    async fn end_transient_if_last(&self) -> Result<()> {
        if !self.store.leave().await? {
            return Ok(());
        }
        let cause = &background_cause();
        let mut transient = self.store.unfinished().await?;
        transient.retain(|sandbox| sandbox.is_live() && !sandbox.options.persistent);
        let reason = "it ended with the fleet";
        join_all(transient.iter().map(|sandbox| self.end(sandbox, SandboxStatus::Stopped, reason, false, cause))).await;
        let _ = self.remove_strays(cause).await;
        self.engine.tidy(true).await?;
        Ok(())
    }
}
