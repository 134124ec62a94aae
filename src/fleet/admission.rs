//! Whether a client gets the sandbox that it asks for, and making it.

use std::sync::Arc;

use super::{
    Fleet,
    failures::unknown_sandbox,
    reference::ImageReference,
    sandbox::{FilesState, Sandbox, SandboxOptions, SandboxStatus, looks_like_id, new_sandbox_id, unix_microseconds},
    store::{AdmissionConflict, Quotas},
};
use crate::{
    dispatch::Call,
    error::{Failure, Result},
};

const DEFAULT_TTL_S: u32 = 3600;
/// Each further attempt follows a race that another call has won.
const MAX_ADMISSION_ATTEMPTS: usize = 64;

pub struct SandboxRequest {
    pub owner: String,
    pub image: Option<ImageReference>,
    pub alias: Option<String>,
    pub options: SandboxOptions,
    pub ttl_s: Option<u32>,
    pub idempotency_key: Option<String>,
}

type AdmissionOutcome = Result<Sandbox, AdmissionConflict>;

impl Fleet {
    pub(super) async fn initialize(self: &Arc<Self>, request: SandboxRequest, call: &Call<Self>) -> Result<Sandbox> {
        let _work = self.work.token();
        self.check_permitted(request.options)?;
        let cause = call.entry().clone();
        for _ in 0..MAX_ADMISSION_ATTEMPTS {
            let mut admission = match request.alias.as_deref().filter(|alias| looks_like_id(alias)) {
                Some(id) => Err(self.holder_of_id(&request.owner, id).await?),
                None => self.create(&request, call).await?,
            };
            if let Err(AdmissionConflict::AliasHeld(id)) = &admission
                && let (_lock, Some(holder)) = self.settle(id, &cause).await?
                && holder.is_held()
            {
                admission = self.resume(holder, &request, call).await?;
            }
            match admission {
                Ok(sandbox) => return Ok(sandbox),
                Err(AdmissionConflict::KeyUsed(id)) => {
                    if let Some(earlier) = self.settle(&id, &cause).await?.1.filter(Sandbox::is_live) {
                        call.note("an earlier call with this idempotency_key made this sandbox");
                        return Ok(earlier);
                    }
                }
                Err(AdmissionConflict::UserQuota) => {
                    let limit = self.settings.max_sandboxes_per_user;
                    return Err(Failure::new(format!(
                        "You have reached your limit of {limit} (MCP_MAX_SANDBOXES_PER_USER)."
                    ))
                    .hint("Stop one of your sandboxes first; list_sandboxes shows them."));
                }
                Err(AdmissionConflict::FleetQuota) => {
                    let limit = self.settings.max_sandboxes;
                    return Err(Failure::new(format!(
                        "The fleet has reached its limit of {limit} sandboxes (MCP_MAX_SANDBOXES)."
                    ))
                    .hint("Stop a sandbox, or try again later."));
                }
                Err(AdmissionConflict::AliasHeld(_) | AdmissionConflict::Changed | AdmissionConflict::PoolFull) => {}
            }
        }
        Err(Failure::new("Other calls keep changing this sandbox.").hint("Nothing was made. Try again shortly."))
    }

    pub(super) fn quotas(&self) -> Quotas {
        Quotas {
            total: self.settings.max_sandboxes,
            per_user: self.settings.max_sandboxes_per_user,
            pooled: self.pool.size,
        }
    }

    fn check_permitted(&self, options: SandboxOptions) -> Result<()> {
        if options.as_root
            && let Some(reason) = self.engine.capabilities().root_refusal
        {
            return Err(Failure::new(format!("This fleet cannot give as_root=true: {reason}."))
                .hint("Leave it out. Install into the workspace, or use an image that has what you need."));
        }
        for (asked, allowed, argument, setting) in [
            (options.network, self.settings.allow_network, "network", "MCP_ALLOW_NETWORK"),
            (options.as_root, self.settings.allow_root, "as_root", "MCP_ALLOW_ROOT"),
        ] {
            if asked && !allowed {
                return Err(Failure::new(format!("This fleet does not allow {argument}=true."))
                    .hint(format!("Leave it out, or ask the operator to set {setting}.")));
            }
        }
        Ok(())
    }

    /// The files of a sandbox with no alias wait under its id. No new sandbox can have such an alias.
    async fn holder_of_id(&self, owner: &str, id: &str) -> Result<AdmissionConflict> {
        match self.store.get(id).await? {
            Some(holder) if holder.is_held() && holder.is_named(owner, id) => {
                Ok(AdmissionConflict::AliasHeld(holder.id))
            }
            _ => Err(unknown_sandbox(id).hint("Only an id may look like that. Choose another alias.")),
        }
    }

    async fn create(self: &Arc<Self>, request: &SandboxRequest, call: &Call<Self>) -> Result<AdmissionOutcome> {
        let image = self.permitted_image(request.image.clone())?;
        let SandboxRequest { options, ttl_s, .. } = *request;
        let sandbox = Sandbox {
            id: new_sandbox_id(),
            owner: request.owner.clone(),
            alias: request.alias.clone(),
            idempotency_key: request.idempotency_key.clone(),
            image: image.to_string(),
            options,
            ttl_s: ttl_s.or((!options.persistent).then_some(DEFAULT_TTL_S)),
            status: SandboxStatus::Starting,
            // Until the start has succeeded, the volumes hold nothing to keep.
            files: if options.persistent { FilesState::ToDelete } else { FilesState::None },
            created_us: unix_microseconds(),
            started_by: self.replica.clone(),
            ..Sandbox::default()
        };
        if options == SandboxOptions::default()
            && image.is_same_image(&self.default_image)
            && let Some(admission) = self.claim_warm(&sandbox).await?
        {
            if let Ok(claimed) = &admission {
                self.count_handed_out(claimed, call);
            }
            return Ok(admission);
        }
        let _lock = self.locks.lock(&sandbox.id).await;
        match self.store.admit(sandbox, None, self.quotas()).await? {
            Ok(admitted) => self.start_cold(&admitted, &image, call).await.map(Ok),
            conflict => Ok(conflict),
        }
    }

    /// Gives a persistent sandbox that has ended a new container for its files. The caller holds its lock.
    async fn resume(
        self: &Arc<Self>,
        holder: Sandbox,
        request: &SandboxRequest,
        call: &Call<Self>,
    ) -> Result<AdmissionOutcome> {
        if holder.is_live() && holder.idempotency_key.is_some() && holder.idempotency_key == request.idempotency_key {
            return Ok(Err(AdmissionConflict::KeyUsed(holder.id)));
        }
        self.check_resumable(&holder, request).await?;
        let image = self.permitted_image(request.image.clone().or_else(|| holder.image.parse().ok()))?;
        let sandbox = Sandbox {
            idempotency_key: request.idempotency_key.clone(),
            image: image.to_string(),
            options: request.options,
            ttl_s: request.ttl_s,
            status: SandboxStatus::Starting,
            reason: String::new(),
            ended: None,
            run: holder.run + 1,
            started_by: self.replica.clone(),
            ..holder.clone()
        };
        self.engine.remove(&holder.id, holder.run, false).await?;
        let admitted = match self.store.admit(sandbox, Some(&holder), self.quotas()).await? {
            Ok(admitted) => admitted,
            conflict => return Ok(conflict),
        };
        let started = self.start_cold(&admitted, &image, call).await;
        if started.is_ok() {
            call.note("the files that waited under this alias are back");
        } else {
            // The next attempt starts from the image that worked.
            let restore = |now: &mut Sandbox| {
                if now.run == admitted.run && now.status == SandboxStatus::Failed {
                    *now = Sandbox { run: now.run, files: now.files, revision: now.revision.take(), ..holder.clone() };
                }
            };
            self.update(&holder.id, restore).await?;
        }
        started.map(Ok)
    }

    async fn check_resumable(&self, holder: &Sandbox, request: &SandboxRequest) -> Result<()> {
        let name = request.alias.as_deref().unwrap_or_default();
        let or_delete = "or delete them with stop_sandbox and delete_data=true";
        if holder.is_live() {
            return Err(Failure::new(format!("The alias '{name}' is taken by the running sandbox {}.", holder.id))
                .hint("Use that sandbox, stop it first, or choose another alias."));
        }
        if !request.options.persistent {
            return Err(Failure::new(format!("A persistent sandbox's files wait under the alias '{name}'."))
                .hint(format!("Pass persistent=true to go on with them, {or_delete}.")));
        }
        if request.options.as_root != holder.options.as_root {
            return Err(Failure::new(format!(
                "The files under '{name}' belong to another user than the one asked for."
            ))
            .hint(format!("Pass as_root={} to go on with them, {or_delete}.", holder.options.as_root)));
        }
        if !self.engine.stored_files().await?.contains(&holder.id) {
            return Err(Failure::new(format!("The engine no longer has the files of '{name}'."))
                .hint("Ask the operator for them, or free the alias with stop_sandbox and delete_data=true."));
        }
        Ok(())
    }

    async fn start_cold(
        self: &Arc<Self>,
        admitted: &Sandbox,
        name: &ImageReference,
        call: &Call<Self>,
    ) -> Result<Sandbox> {
        let (cause, progress) = (call.entry().clone(), |message| call.progress(|| message));
        let started = async {
            let image = self.ensure_image(name, &progress, &call.caller().cancel).await?;
            let spec = self.container_spec(name, image, admitted.options);
            let server = self.launch(admitted, &spec, &progress, &cause).await?;
            // With no alias and no key, a client that has left could never find it.
            if admitted.alias.is_none() && admitted.idempotency_key.is_none() && admitted.files != FilesState::Kept {
                call.check_cancelled()?;
            }
            self.finish_start(admitted, server).await
        };
        let started = started.await;
        match &started {
            Ok(sandbox) => self.count_handed_out(sandbox, call),
            Err(_) => self.abandon_start(admitted, &cause).await,
        }
        started
    }

    fn count_handed_out(&self, sandbox: &Sandbox, call: &Call<Self>) {
        self.metrics.created.inc();
        self.audit(&call.entry(), "initialized", &sandbox.id, &format!("{} {}", sandbox.image, sandbox.image_digest));
    }
}
