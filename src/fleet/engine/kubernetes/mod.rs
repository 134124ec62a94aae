//! Kubernetes: a sandbox is a pod of the same name, and a persistent one also has a claim of that name.

mod manifest;
mod status;
mod template;
mod watch;

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{
    ResourceExt,
    api::{DeleteParams, Portforwarder, Preconditions},
};
use manifest::{DEFAULT_DISK_BYTES, PodPlan, RUN_LABEL};
use status::{PodState, PullOutlook};
pub use template::PodTemplate;
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};
use watch::watch_pod;

use super::{
    ContainerSpec, ContainerState, Engine, EngineCapabilities, ProgressFn, ResolvedImage, Result, STOP_GRACE_S,
    ServerStreams, StartedContainer,
};
use crate::{
    error::{Failure, os_message},
    fleet::{
        cluster::{Cluster, SharedSecret, request, unless_changed},
        gateway::{GATEWAY_PORT, GatewayToken, tune_connection},
        reference::ImageReference,
    },
};

const POD_KIND: &str = "sandbox";
const CLAIM_KIND: &str = "files";

/// The pull is part of it.
const START_TIMEOUT: Duration = Duration::from_secs(600);
/// Long enough for a claim to bind, or for another pod to leave. A new node takes longer, and serves the next call.
const SCHEDULING_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a pull that is throttled or cut off may keep failing. The kubelet tries again after 10, 20, 40 and 80 s.
const PULL_RETRY_TIMEOUT: Duration = Duration::from_secs(180);
/// A gateway listens a moment after its container runs, and a pod's status tells of its end a moment after that end.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONNECT_DELAY: Duration = Duration::from_millis(500);
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Kubernetes {
    cluster: Arc<Cluster>,
    default_image: String,
    template: PodTemplate,
}

/// The forwarder's task would otherwise outlive its connection.
struct AbortForwardOnDrop(Portforwarder);

impl Drop for AbortForwardOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Kubernetes {
    pub fn new(cluster: Arc<Cluster>, default_image: &ImageReference, template: PodTemplate) -> Self {
        Self { cluster, default_image: default_image.to_string(), template }
    }

    async fn pod(&self, id: &str) -> Result<Option<Pod>> {
        Ok(request(self.cluster.api::<Pod>().await?.get_opt(id)).await?)
    }

    async fn token(&self, id: &str, run: u64) -> Result<GatewayToken> {
        Ok(GatewayToken::derive(&self.cluster.secret(SharedSecret::SandboxKey).await?, id, run))
    }

    async fn ensure_claim(&self, id: &str, spec: &ContainerSpec) -> Result<()> {
        let claims = self.cluster.api::<PersistentVolumeClaim>().await?;
        // Under a full quota, creating one that exists is refused for the quota.
        if request(claims.get_opt(id)).await?.is_none() {
            let claim = manifest::claim(self.cluster.metadata(id, CLAIM_KIND).await?, spec.limits)?;
            self.cluster.create(&claim).await?;
        }
        Ok(())
    }

    /// Gives the pod's address and its image's digest.
    async fn wait_until_running(&self, id: &str, progress: ProgressFn<'_>) -> Result<(IpAddr, String)> {
        let (started, mut last_step) = (Instant::now(), String::new());
        // When a pull first failed in a way that may pass, and its latest such failure.
        let mut passing: Option<(Instant, String)> = None;
        let decide = |pod: Option<&Pod>| match PodState::of(pod) {
            PodState::Running { address, image_digest } => Some(Ok((address, image_digest))),
            PodState::Ended(reason) => Some(Err(did_not_start(&reason))),
            PodState::CannotPull { image, problem, outlook } => {
                if outlook == PullOutlook::MayPass {
                    passing.get_or_insert_with(|| (Instant::now(), String::new())).1.clone_from(&problem);
                }
                let failure = |problem: &str| Failure::new(format!("Cannot pull {image}: {problem}."));
                match (&passing, outlook) {
                    (None, _) | (_, PullOutlook::Lasting) => Some(Err(failure(&problem).hint(
                        "Check the name and the tag. A private image needs imagePullSecrets in MCP_KUBE_POD_TEMPLATE.",
                    ))),
                    (Some((since, problem)), _) if since.elapsed() > PULL_RETRY_TIMEOUT => {
                        Some(Err(failure(problem).hint("Try again later. If this lasts, tell the operator.")))
                    }
                    (Some((_, problem)), _) => {
                        progress(format!("Waiting to pull {image} again: {problem}"));
                        None
                    }
                }
            }
            PodState::Unschedulable(problem) if started.elapsed() > SCHEDULING_TIMEOUT => {
                Some(Err(Failure::new(format!("The sandbox's pod cannot be scheduled: {problem}."))
                    .hint("Stop a sandbox or try again later. If this lasts, tell the operator.")))
            }
            PodState::Pending(step) | PodState::Unschedulable(step) => {
                progress(format!("Starting the pod: {step}"));
                last_step = step;
                None
            }
        };
        let outcome = watch_pod(self.cluster.api().await?, id, START_TIMEOUT, decide).await?;
        let too_slow = || {
            Failure::new(format!("The sandbox's pod did not start within {} s ({last_step}).", START_TIMEOUT.as_secs()))
                .hint("Try again. If this lasts, ask the operator to look at the namespace's events.")
        };
        Ok(outcome.ok_or_else(too_slow)??)
    }

    /// Tries until the gateway answers or the pod is known to have ended.
    async fn connect(&self, id: &str, address: IpAddr, token: &GatewayToken) -> Result<ServerStreams> {
        let (deadline, mut delay) = (Instant::now() + CONNECT_TIMEOUT, Duration::from_millis(5));
        loop {
            let problem = match timeout(CONNECT_ATTEMPT_TIMEOUT, self.connect_once(id, address, token)).await {
                Ok(attempt) => match attempt? {
                    Ok(streams) => return Ok(streams),
                    Err(error) => os_message(&error),
                },
                Err(_) => "it does not answer".to_owned(),
            };
            if let PodState::Ended(reason) = PodState::of(self.pod(id).await?.as_ref()) {
                return Err(did_not_start(&reason).into());
            }
            if Instant::now() > deadline {
                return Err(Failure::new(format!("Cannot connect to the pod of sandbox {id}: {problem}."))
                    .hint(format!("Try again. If this lasts, ask the operator whether the fleet may reach port {GATEWAY_PORT} of its pods."))
                    .into());
            }
            sleep(delay).await;
            delay = (delay * 2).min(MAX_CONNECT_DELAY);
        }
    }

    /// The outer error is the API server's; the inner one is worth another try.
    async fn connect_once(&self, id: &str, address: IpAddr, token: &GatewayToken) -> Result<io::Result<ServerStreams>> {
        if self.cluster.is_inside().await? {
            let direct = async {
                let mut stream = TcpStream::connect((address, GATEWAY_PORT)).await?;
                tune_connection(&stream)?;
                token.present(&mut stream, id).await?;
                Ok(ServerStreams::over(stream, ()))
            };
            return Ok(direct.await);
        }
        let forwarder = self.cluster.api::<Pod>().await?.portforward(id, &[GATEWAY_PORT]).await;
        let forwarded = async {
            let mut forwarder = AbortForwardOnDrop(forwarder.map_err(io::Error::other)?);
            let mut stream = forwarder.0.take_stream(GATEWAY_PORT).ok_or(io::ErrorKind::NotConnected)?;
            token.present(&mut stream, id).await?;
            Ok(ServerStreams::over(stream, forwarder))
        };
        Ok(forwarded.await)
    }
}

#[async_trait]
impl Engine for Kubernetes {
    fn capabilities(&self) -> EngineCapabilities {
        EngineCapabilities {
            is_shared: true,
            cuts_network: false,
            root_refusal: Some("on Kubernetes each pod keeps to the restricted Pod Security level, which forbids root"),
            default_disk_bytes: Some(DEFAULT_DISK_BYTES),
            limitations: &[
                "MCP_SANDBOX_PIDS is not enforced: on Kubernetes only the kubelet's podPidsLimit limits processes",
            ],
        }
    }

    fn configuration(&self) -> String {
        format!("{:?}", self.template)
    }

    async fn describe(&self) -> Result<String> {
        Ok(format!("Kubernetes {}", request(self.cluster.client().await?.apiserver_version()).await?.git_version))
    }

    /// The pod's node pulls it.
    async fn find_image(&self, reference: &ImageReference) -> Result<Option<ResolvedImage>> {
        Ok(Some(ResolvedImage { id: reference.to_string(), digest: String::new() }))
    }

    async fn pull(&self, _: &ImageReference, _: ProgressFn<'_>) -> Result<()> {
        Ok(())
    }

    async fn start(
        &self,
        id: &str,
        run: u64,
        spec: &ContainerSpec,
        progress: ProgressFn<'_>,
    ) -> Result<StartedContainer> {
        let token = self.token(id, run).await?;
        let (template, default_image) = (&self.template, self.default_image.as_str());
        let plan = PodPlan { id, run, spec, token_hash: token.hash(), template, default_image };
        let pod = plan.pod(self.cluster.metadata(id, POD_KIND).await?)?;
        if spec.options.persistent {
            self.ensure_claim(id, spec).await?;
        }
        self.cluster.create(&pod).await?;
        let (address, image_digest) = self.wait_until_running(id, progress).await?;
        Ok(StartedContainer { streams: self.connect(id, address, &token).await?, image_digest, warnings: Vec::new() })
    }

    async fn attach(&self, id: &str) -> Result<ServerStreams> {
        let pod = self.pod(id).await?;
        let (PodState::Running { address, .. }, Some(pod)) = (PodState::of(pod.as_ref()), &pod) else {
            return Err(Failure::new(format!("The pod of sandbox {id} is not running."))
                .hint("Try again shortly.")
                .into());
        };
        self.connect(id, address, &self.token(id, run_of(pod)).await?).await
    }

    async fn state(&self, id: &str) -> Result<ContainerState> {
        Ok(match PodState::of(self.pod(id).await?.as_ref()) {
            PodState::Ended(reason) => ContainerState::Ended(reason),
            _ => ContainerState::Running,
        })
    }

    async fn memory(&self, _: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    async fn remove(&self, id: &str, run: u64, graceful: bool) -> Result<()> {
        let Some(pod) = self.pod(id).await?.filter(|pod| run_of(pod) <= run) else { return Ok(()) };
        // With no grace at all, the API server would forget the pod while it may still write to its claim.
        let options = DeleteParams::default()
            .grace_period(if graceful { STOP_GRACE_S.into() } else { 1 })
            .preconditions(Preconditions { uid: pod.uid(), resource_version: None });
        let pods = self.cluster.api::<Pod>().await?;
        unless_changed(request(pods.delete(id, &options)).await)?;
        let is_gone = |now: Option<&Pod>| now.is_none_or(|now| now.uid() != pod.uid()).then_some(());
        let stuck = || {
            Failure::new(format!("The pod of sandbox {id} does not end."))
                .hint("Try again later. If its node is lost, the operator must delete that node.")
        };
        Ok(watch_pod(pods, id, REMOVAL_TIMEOUT, is_gone).await?.ok_or_else(stuck)?)
    }

    async fn remove_files(&self, id: &str) -> Result<()> {
        let claims = self.cluster.api::<PersistentVolumeClaim>().await?;
        unless_changed(request(claims.delete(id, &DeleteParams::default())).await)?;
        Ok(())
    }

    async fn containers(&self) -> Result<Vec<(String, u64)>> {
        Ok(self.cluster.list::<Pod>(POD_KIND, "").await?.iter().map(|pod| (pod.name_any(), run_of(pod))).collect())
    }

    async fn stored_files(&self) -> Result<Vec<String>> {
        let claims = self.cluster.list::<PersistentVolumeClaim>(CLAIM_KIND, "").await?;
        Ok(claims
            .iter()
            .filter(|claim| claim.metadata.deletion_timestamp.is_none())
            .map(ResourceExt::name_any)
            .collect())
    }
}

fn run_of(pod: &Pod) -> u64 {
    pod.labels().get(RUN_LABEL).and_then(|run| run.parse().ok()).unwrap_or(0)
}

fn did_not_start(reason: &str) -> Failure {
    Failure::new(format!("The sandbox's server did not start: {reason}.")).hint(format!(
        "Use another image, or tell the operator. MCP_DEFAULT_IMAGE_ALIAS must have this release, statically linked, at {}.",
        super::PROGRAM_IN_OUR_IMAGE
    ))
}
