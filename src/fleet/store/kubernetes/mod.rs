//! The records of a fleet with several replicas: one ConfigMap for each sandbox, and one Lease for each replica.
//!
//! The API server has no transaction over several objects, so an admission takes three steps. A replica writes its
//! *proposal* into the sandbox's ConfigMap, then lists all records and proposals, then commits or withdraws. Of two
//! that race, at least one sees the other. Nothing rests on a clock: a proposal that seems abandoned is withdrawn
//! before it is ignored, which makes its commit fail.

mod record;
mod replicas;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, PostParams, Preconditions};
use record::{ALIAS_LABEL, RECORD_KIND, STAGE_LABEL, StoredRecord, alias_hash};
use replicas::Replicas;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::{AdmissionConflict, Quotas, SandboxStore, find_conflict};
use crate::{
    error::{Failure, Result},
    fleet::{
        cluster::{Cluster, request, unless_changed},
        sandbox::{Sandbox, looks_like_id},
    },
};

const ADMISSION_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BACKOFF_MS: u64 = 500;

pub struct KubernetesStore {
    cluster: Arc<Cluster>,
    replicas: Replicas,
    /// One admission at a time in each replica, so that only replicas race.
    admitting: Mutex<()>,
}

impl KubernetesStore {
    pub fn new(cluster: Arc<Cluster>, replica: String) -> Self {
        Self { replicas: Replicas::new(Arc::clone(&cluster), replica), cluster, admitting: Mutex::default() }
    }

    async fn read(&self, id: &str) -> Result<Option<StoredRecord>> {
        // Any other name could be a ConfigMap that is not ours, or no name at all to the API.
        if !looks_like_id(id) {
            return Ok(None);
        }
        let found = request(self.cluster.api::<ConfigMap>().await?.get_opt(id)).await?;
        found.as_ref().map(StoredRecord::parse).transpose()
    }

    async fn list(&self, selector: &str) -> Result<Vec<StoredRecord>> {
        self.cluster.list(RECORD_KIND, selector).await?.iter().map(StoredRecord::parse).collect()
    }

    async fn list_unfinished(&self) -> Result<Vec<StoredRecord>> {
        self.list(&format!("{STAGE_LABEL}!=ended")).await
    }

    /// Creates the record, or replaces the revision that was read. `None` if another replica was first.
    async fn write(&self, record: &StoredRecord) -> Result<Option<StoredRecord>> {
        let map = record.to_config_map(self.cluster.metadata(&record.id, RECORD_KIND).await?);
        let (maps, options) = (self.cluster.api::<ConfigMap>().await?, PostParams::default());
        let written = match record.revision {
            None => self.cluster.create(&map).await,
            Some(_) => request(maps.replace(&record.id, &options, &map)).await,
        };
        unless_changed(written)?.as_ref().map(StoredRecord::parse).transpose()
    }

    async fn delete(&self, id: &str, revision: Option<String>) -> Result<bool> {
        let options = DeleteParams::default().preconditions(Preconditions { resource_version: revision, uid: None });
        let deleted = request(self.cluster.api::<ConfigMap>().await?.delete(id, &options)).await;
        Ok(unless_changed(deleted)?.is_some())
    }

    /// Takes a proposal back, and gives what is left. `None` if another replica has changed the record.
    async fn withdraw(&self, record: &StoredRecord) -> Result<Option<StoredRecord>> {
        let rest = StoredRecord { proposal: None, ..record.clone() };
        if rest.sandbox.is_some() {
            return self.write(&rest).await;
        }
        let deleted = self.delete(&record.id, record.revision.clone()).await?;
        Ok(deleted.then_some(StoredRecord { revision: None, ..rest }))
    }
}

#[async_trait]
impl SandboxStore for KubernetesStore {
    async fn fleet_id(&self) -> Result<String> {
        Ok(self.cluster.namespace().await?.to_owned())
    }

    async fn get(&self, id: &str) -> Result<Option<Sandbox>> {
        Ok(self.read(id).await?.and_then(StoredRecord::into_sandbox))
    }

    async fn find_alias(&self, owner: &str, alias: &str) -> Result<Option<Sandbox>> {
        let records = self.list(&format!("{ALIAS_LABEL}={}", alias_hash(owner, alias))).await?;
        Ok(sandboxes_of(records).into_iter().max_by_key(|each| (each.is_held(), each.ended)))
    }

    async fn unfinished(&self) -> Result<Vec<Sandbox>> {
        Ok(sandboxes_of(self.list_unfinished().await?))
    }

    async fn pooled(&self) -> Result<Vec<Sandbox>> {
        Ok(sandboxes_of(self.list(&format!("{STAGE_LABEL}=pooled")).await?))
    }

    async fn admit(
        &self,
        candidate: Sandbox,
        replaces: Option<&Sandbox>,
        quotas: Quotas,
    ) -> Result<Result<Sandbox, AdmissionConflict>> {
        let deadline = Instant::now() + ADMISSION_TIMEOUT;
        let _alone = self.admitting.lock().await;
        let mut before = Some(replaces.cloned().map_or_else(|| StoredRecord::empty(&candidate.id), StoredRecord::of));
        let mut backoff_ms = 10;
        while Instant::now() < deadline {
            // Without a lease, the others would take this replica's start for an abandoned one.
            self.replicas.ensure_announced().await?;
            let Some(record) = before else { return Ok(Err(AdmissionConflict::Changed)) };
            let Some(proposed) = self.write(&record.proposing(candidate.clone())).await? else {
                return Ok(Err(AdmissionConflict::Changed));
            };
            let records = self.list_unfinished().await?;
            let mut known: Vec<_> = records.iter().filter_map(|each| each.sandbox.clone()).collect();
            if let Some(conflict) = find_conflict(&candidate, &known, quotas) {
                self.withdraw(&proposed).await?;
                return Ok(Err(conflict));
            }
            known.extend(records.iter().filter_map(|each| Some(each.proposal.as_ref()?.sandbox.clone())));
            if find_conflict(&candidate, &known, quotas).is_none() {
                let saved = self.save(Sandbox { revision: proposed.revision, ..candidate }).await?;
                return Ok(saved.ok_or(AdmissionConflict::Changed));
            }
            before = self.withdraw(&proposed).await?;
            for abandoned in records.iter().filter(|each| each.has_abandoned_proposal()) {
                self.withdraw(abandoned).await?;
            }
            sleep(Duration::from_millis(fastrand::u64(..backoff_ms))).await;
            backoff_ms = (backoff_ms * 2).min(MAX_BACKOFF_MS);
        }
        Err(Failure::new("Too many sandboxes are being asked for at once.")
            .hint("Nothing was made. Try again shortly."))
    }

    async fn save(&self, sandbox: Sandbox) -> Result<Option<Sandbox>> {
        Ok(self.write(&StoredRecord::of(sandbox)).await?.and_then(StoredRecord::into_sandbox))
    }

    async fn forget_pooled(&self, sandbox: &Sandbox) -> Result<bool> {
        self.delete(&sandbox.id, sandbox.revision.clone()).await
    }

    async fn forget_ended(&self, by: i64) -> Result<usize> {
        let mut forgotten = 0;
        for record in self.list("").await? {
            if record.has_abandoned_proposal() {
                self.withdraw(&record).await?;
            } else if record.sandbox.is_some_and(|each| record::is_finished(&each) && each.ended <= Some(by))
                && self.delete(&record.id, record.revision).await?
            {
                forgotten += 1;
            }
        }
        self.replicas.forget_dead().await?;
        Ok(forgotten)
    }

    async fn announce(&self) -> Result<()> {
        Ok(self.replicas.announce().await?)
    }

    async fn other_replicas(&self) -> Result<Vec<String>> {
        Ok(self.replicas.others().await?)
    }

    /// Inside the cluster a replica that ends is replaced, as in an upgrade, so the fleet never ends with it.
    async fn leave(&self) -> Result<bool> {
        self.replicas.leave().await?;
        Ok(!self.cluster.is_inside().await? && self.replicas.others().await?.is_empty())
    }
}

/// Oldest first.
fn sandboxes_of(records: Vec<StoredRecord>) -> Vec<Sandbox> {
    let mut sandboxes: Vec<_> = records.into_iter().filter_map(StoredRecord::into_sandbox).collect();
    sandboxes.sort_by_key(|sandbox| sandbox.created_us);
    sandboxes
}
