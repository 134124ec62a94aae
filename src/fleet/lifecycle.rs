//! A sandbox's life after its start: reaching it, finding out what became of it, and ending it.

use std::{sync::Arc, time::Duration};

use super::{
    Fleet, background_cause,
    connections::SandboxConnection,
    engine::ContainerState,
    failures::{not_running, shutting_down, unknown_sandbox, unreachable_sandbox},
    link::SandboxLink,
    locks::KeyedLockGuard,
    sandbox::{FilesState, Sandbox, SandboxStatus, looks_like_id, unix_microseconds, unix_seconds},
};
use crate::{dispatch::AuditEntry, error::Result};

/// How often to look whether another replica has finished starting a sandbox.
const START_POLL: Duration = Duration::from_millis(250);

impl Fleet {
    /// By id or alias. Another user's sandbox looks like one that does not exist.
    pub(super) async fn find(&self, owner: &str, name: &str) -> Result<Sandbox> {
        let found =
            if looks_like_id(name) { self.store.get(name).await? } else { self.store.find_alias(owner, name).await? };
        found.filter(|sandbox| sandbox.is_named(owner, name)).ok_or_else(|| unknown_sandbox(name))
    }

    /// The connection to a sandbox, or the reason why there is none.
    pub(super) async fn reach(self: &Arc<Self>, id: &str, cause: &AuditEntry) -> Result<Arc<SandboxConnection>> {
        let (_lock, sandbox) = self.settle(id, cause).await?;
        let sandbox = sandbox.ok_or_else(|| unknown_sandbox(id))?;
        let lost =
            || if sandbox.is_live() { unreachable_sandbox(id, "the connection broke") } else { not_running(&sandbox) };
        self.connections.get(id).ok_or_else(lost)
    }

    /// Waits until no replica is starting the sandbox, and recovers it. Gives its lock and its record.
    pub(super) async fn settle(
        self: &Arc<Self>,
        id: &str,
        cause: &AuditEntry,
    ) -> Result<(KeyedLockGuard, Option<Sandbox>)> {
        loop {
            let lock = self.locks.lock(id).await;
            match self.recover(id, cause).await? {
                Some(sandbox) if sandbox.status == SandboxStatus::Starting => drop(lock),
                settled => return Ok((lock, settled)),
            }
            self.closing.run_until_cancelled(tokio::time::sleep(START_POLL)).await.ok_or_else(shutting_down)?;
        }
    }

    pub(super) fn adopt(self: &Arc<Self>, sandbox: &Sandbox, link: SandboxLink, idle: Duration) {
        let (fleet, id, closed) = (Arc::clone(self), sandbox.id.clone(), link.closed().clone());
        self.connections.insert(SandboxConnection::new(sandbox.clone(), link, idle));
        // A death is on record before anyone asks. If the engine is away, the next call or reconciliation sees to it.
        tokio::spawn(async move {
            closed.cancelled().await;
            // One that the fleet has let go of needs no explaining.
            if !fleet.connections.has_broken(&id) {
                return;
            }
            let _lock = fleet.locks.lock(&id).await;
            if !fleet.closing.is_cancelled() {
                let _ = fleet.recover(&id, &background_cause()).await;
            }
        });
    }

    /// Leaves the sandbox connected, ended, or starting on another replica, and gives its record. The caller holds its
    /// lock.
    pub(super) async fn recover(self: &Arc<Self>, id: &str, cause: &AuditEntry) -> Result<Option<Sandbox>> {
        let sandbox = match self.store.get(id).await? {
            Some(sandbox) if sandbox.is_live() => sandbox,
            ended => {
                self.connections.remove(id);
                return Ok(ended);
            }
        };
        if let Some(connection) = self.connections.get(id).filter(|each| each.record().run == sandbox.run) {
            connection.set_record(sandbox.clone());
            return Ok(Some(sandbox));
        }
        let was_connected = self.connections.remove(id).is_some();
        let (status, reason) = if sandbox.status == SandboxStatus::Starting {
            // Had this replica been at it, we would not have the lock.
            if self.store.other_replicas().await?.contains(&sandbox.started_by) {
                return Ok(Some(sandbox));
            }
            (SandboxStatus::Failed, "its start was interrupted".to_owned())
        } else if self.outlives_connection(&sandbox) {
            match self.reconnect(&sandbox, cause).await? {
                ContainerState::Running => return Ok(Some(sandbox)),
                ContainerState::Ended(reason) => (SandboxStatus::Died, reason),
            }
        } else if was_connected {
            match self.engine.state(id).await {
                Ok(ContainerState::Ended(reason)) => (SandboxStatus::Died, reason),
                _ => (SandboxStatus::Died, "the connection to the container engine broke".to_owned()),
            }
        } else {
            (SandboxStatus::Stopped, "it ended with an earlier run of the fleet".to_owned())
        };
        self.end(&sandbox, status, &reason, false, cause).await?;
        self.store.get(id).await
    }

    pub(super) fn outlives_connection(&self, sandbox: &Sandbox) -> bool {
        sandbox.options.persistent || self.engine.capabilities().is_shared
    }

    /// `Running` means that it is connected now.
    async fn reconnect(self: &Arc<Self>, sandbox: &Sandbox, cause: &AuditEntry) -> Result<ContainerState> {
        let id = &sandbox.id;
        let state = self.engine.state(id).await?;
        if state != ContainerState::Running {
            return Ok(state);
        }
        let connected = async {
            let link = SandboxLink::new(self.engine.attach(id).await?);
            let activity = link.activity().await.map_err(|error| unreachable_sandbox(id, error))?;
            // A pod's own count includes its time in the warm pool.
            let age = Duration::from_micros((unix_microseconds() - sandbox.created_us).try_into().unwrap_or(0));
            self.adopt(sandbox, link, Duration::from_millis(activity.idle_ms.unwrap_or(0)).min(age));
            Ok(())
        };
        match connected.await {
            Ok(()) if sandbox.is_pooled() => {}
            Ok(()) => self.audit(cause, "reconnected", id, ""),
            // The engine may have learnt of its end only now.
            Err(failure) => {
                let now = self.engine.state(id).await?;
                return if now == state { Err(failure) } else { Ok(now) };
            }
        }
        Ok(state)
    }

    /// Changes the latest record, again if another replica comes between. `None` if there is no record.
    pub(super) async fn update(&self, id: &str, mut change: impl FnMut(&mut Sandbox)) -> Result<Option<Sandbox>> {
        while let Some(before) = self.store.get(id).await? {
            let mut after = before.clone();
            change(&mut after);
            if after == before {
                return Ok(Some(before));
            }
            if let Some(saved) = self.store.save(after).await? {
                return Ok(Some(saved));
            }
        }
        Ok(None)
    }

    /// Ends the sandbox, unless another replica has meanwhile taken it from the pool, finished its start or restarted
    /// it. What the engine cannot remove now, reconciliation will. The caller holds its lock.
    pub(super) async fn end(
        &self,
        seen: &Sandbox,
        status: SandboxStatus,
        reason: &str,
        graceful: bool,
        cause: &AuditEntry,
    ) -> Result<()> {
        if seen.is_pooled() {
            if self.store.forget_pooled(seen).await? && self.clean_up(seen.clone(), false, cause).await.is_ok() {
                self.audit(cause, "container_removed", &seen.id, "never handed out");
            }
            return Ok(());
        }
        let is_as_seen = |now: &mut Sandbox| now.run == seen.run && now.status == seen.status;
        let latest = self.record_end(&seen.id, status, reason, is_as_seen, cause).await?;
        if let Some(ended) = latest.filter(|sandbox| !sandbox.is_live()) {
            let _ = self.clean_up(ended, graceful, cause).await;
        }
        Ok(())
    }

    /// Records the end, unless there was one already or `prepare` says no. Gives the latest record.
    pub(super) async fn record_end(
        &self,
        id: &str,
        status: SandboxStatus,
        reason: &str,
        prepare: impl Fn(&mut Sandbox) -> bool,
        cause: &AuditEntry,
    ) -> Result<Option<Sandbox>> {
        let mut ends_now = false;
        let end = |sandbox: &mut Sandbox| {
            ends_now = prepare(sandbox) && sandbox.is_live();
            if ends_now {
                sandbox.status = status;
                reason.clone_into(&mut sandbox.reason);
                sandbox.ended = Some(unix_seconds());
            }
        };
        let latest = self.update(id, end).await?;
        if ends_now {
            self.metrics.count_end(status);
            self.audit(cause, status.into_str(), id, reason);
        }
        Ok(latest)
    }

    /// Removes the container of a sandbox that has ended, and its files unless they are kept. The caller holds its lock.
    pub(super) async fn clean_up(&self, sandbox: Sandbox, graceful: bool, cause: &AuditEntry) -> Result<Sandbox> {
        // Kept open until the container is gone, or Docker would start a removal of its own.
        let _connection = self.connections.remove(&sandbox.id);
        // The grace is for the sake of the files.
        self.engine.remove(&sandbox.id, sandbox.run, graceful && sandbox.files == FilesState::Kept).await?;
        if sandbox.files != FilesState::ToDelete {
            return Ok(sandbox);
        }
        self.engine.remove_files(&sandbox.id).await?;
        self.update(&sandbox.id, |sandbox| sandbox.files = FilesState::None).await?;
        self.audit(cause, "files_deleted", &sandbox.id, "");
        Ok(Sandbox { files: FilesState::None, ..sandbox })
    }
}
