//! The Docker Engine API, which Podman speaks too.

mod config;
mod container;
mod images;
mod network;
mod program;

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use async_trait::async_trait;
use bollard::{
    container::LogOutput,
    errors::Error,
    models::{Volume, VolumeCreateRequest},
    query_parameters::{
        AttachContainerOptions, ListContainersOptions, ListVolumesOptions, RemoveContainerOptions, RemoveVolumeOptions,
        StatsOptions, StopContainerOptions,
    },
};
use config::DockerEndpoint;
use container::{ResourceKind, SETUP_SUFFIX};
use futures_util::{StreamExt, TryStreamExt, future::ready};
use program::ProgramVolume;
use tokio::sync::{Mutex, OnceCell};

use super::{
    ContainerSpec, ContainerState, Engine, EngineCapabilities, EngineError, ProgressFn, ResolvedImage, Result,
    STOP_GRACE_S, ServerOutput, ServerStreams, StartedContainer,
};
use crate::{
    error::Failure,
    fleet::{failures::root_cause, labels::FLEET_LABEL, reference::ImageReference},
};

const REQUEST_TIMEOUT_S: u64 = 120;
const REMOVAL_POLL: Duration = Duration::from_millis(50);
const MAX_REMOVAL_POLLS: usize = 600;

pub struct Docker {
    fleet: String,
    /// Images that may hold a static build of this program, in order of preference.
    program_images: Vec<ImageReference>,
    client: OnceCell<bollard::Docker>,
    /// The lock also covers making the network.
    program: Mutex<Option<ProgramVolume>>,
    /// Why the engine cannot limit a volume's size, if it cannot.
    disk_limit_problem: OnceCell<Option<String>>,
}

impl Docker {
    /// Connects on first use, so that the fleet starts while the engine is away.
    pub fn new(fleet: String, program_images: Vec<ImageReference>) -> Self {
        Self {
            fleet,
            program_images,
            client: OnceCell::new(),
            program: Mutex::default(),
            disk_limit_problem: OnceCell::new(),
        }
    }

    async fn client(&self) -> Result<&bollard::Docker> {
        let connect = async || {
            let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
            let DockerEndpoint { host, certificates } =
                DockerEndpoint::find(variable).map_err(EngineError::Unreachable)?;
            let client = match certificates {
                None => bollard::Docker::connect_with_host(&host)?,
                Some(folder) => {
                    let [key, cert, ca] = ["key.pem", "cert.pem", "ca.pem"].map(|name| folder.join(name));
                    let version = bollard::API_DEFAULT_VERSION;
                    bollard::Docker::connect_with_ssl(&host, &key, &cert, &ca, REQUEST_TIMEOUT_S, version)?
                }
            };
            Ok(client.negotiate_version().await?)
        };
        self.client.get_or_try_init(connect).await
    }

    fn only_ours(&self) -> HashMap<String, Vec<String>> {
        HashMap::from([("label".to_owned(), vec![format!("{FLEET_LABEL}={}", self.fleet)])])
    }

    async fn volumes(&self, only_unused: bool) -> Result<Vec<Volume>> {
        let mut filters = self.only_ours();
        if only_unused {
            filters.insert("dangling".to_owned(), vec!["true".to_owned()]);
        }
        let listed = self.client().await?.list_volumes(Some(ListVolumesOptions { filters: Some(filters) })).await?;
        Ok(listed.volumes.unwrap_or_default())
    }

    async fn remove_volume(&self, name: &str) -> Result<()> {
        found(self.client().await?.remove_volume(name, None::<RemoveVolumeOptions>).await).map(drop)
    }

    async fn remove_container(&self, name: &str) -> Result<()> {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        let client = self.client().await?;
        for _ in 0..MAX_REMOVAL_POLLS {
            match client.remove_container(name, Some(options.clone())).await {
                // The engine is removing it already.
                Err(Error::DockerResponseServerError { status_code: 409, .. }) => {
                    tokio::time::sleep(REMOVAL_POLL).await
                }
                removed => return found(removed).map(drop),
            }
        }
        Err(EngineError::Refused(format!("the removal of {name} does not end")))
    }

    /// Finds out once, by asking for a volume of a fixed size. Docker can give one only on XFS with project quotas.
    async fn disk_limit_problem(&self, bytes: u64) -> Result<Option<&str>> {
        let probe = async || {
            let volume = VolumeCreateRequest {
                driver_opts: Some(container::size_option(bytes)),
                labels: Some(self.labels(ResourceKind::Scratch)),
                ..Default::default()
            };
            match self.client().await?.create_volume(volume).await.map_err(EngineError::from) {
                Ok(volume) => self.remove_volume(&volume.name).await.map(|()| None),
                Err(EngineError::Refused(problem)) => Ok(Some(problem)),
                Err(error) => Err(error),
            }
        };
        Ok(self.disk_limit_problem.get_or_try_init(probe).await?.as_deref())
    }
}

#[async_trait]
impl Engine for Docker {
    fn capabilities(&self) -> EngineCapabilities {
        EngineCapabilities {
            is_shared: false,
            cuts_network: true,
            root_refusal: None,
            default_disk_bytes: None,
            limitations: &[],
        }
    }

    async fn describe(&self) -> Result<String> {
        let version = self.client().await?.version().await?;
        Ok(format!("Docker {} (API {})", version.version.unwrap_or_default(), version.api_version.unwrap_or_default()))
    }

    async fn find_image(&self, reference: &ImageReference) -> Result<Option<ResolvedImage>> {
        self.inspect_image(reference).await
    }

    async fn pull(&self, reference: &ImageReference, progress: ProgressFn<'_>) -> Result<()> {
        self.pull_image(reference, progress).await
    }

    async fn start(&self, id: &str, _run: u64, spec: &ContainerSpec, _: ProgressFn<'_>) -> Result<StartedContainer> {
        let program = self.program_volume(id, &spec.image).await?;
        let mut warnings = if spec.options.network { self.ensure_network().await? } else { Vec::new() };
        let mut spec = spec.clone();
        if let Some(bytes) = spec.limits.disk_bytes
            && let Some(problem) = self.disk_limit_problem(bytes).await?
        {
            warnings.push(format!("MCP_SANDBOX_DISK is not enforced: the engine cannot limit a volume ({problem})"));
            spec.limits.disk_bytes = None;
        }
        let container = self.sandbox_container(id, &spec, &program);
        warnings.extend(self.create(id, container).await.map_err(explain_cpu_refusal)?);
        self.chown_volumes(id, &spec).await?;
        // Before the start, so that the error of a server that fails at once is heard.
        let streams = self.attach(id).await?;
        self.client().await?.start_container(id, None).await.map_err(|error| explain_cpu_refusal(error.into()))?;
        warnings.retain(|warning| !warning.trim().is_empty());
        Ok(StartedContainer { streams, image_digest: spec.image.digest, warnings })
    }

    async fn attach(&self, id: &str) -> Result<ServerStreams> {
        let all =
            AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
        let attached = self.client().await?.attach_container(id, Some(all)).await?;
        let output = attached.output.take_while(|piece| ready(piece.is_ok())).filter_map(|piece| {
            ready(match piece {
                Ok(LogOutput::StdOut { message }) => Some(ServerOutput::Stdout(message.into())),
                Ok(LogOutput::StdErr { message }) => Some(ServerOutput::Stderr(message.into())),
                _ => None,
            })
        });
        Ok(ServerStreams { input: attached.input, output: output.boxed() })
    }

    async fn state(&self, id: &str) -> Result<ContainerState> {
        let container = found(self.client().await?.inspect_container(id, None).await)?;
        Ok(match container.and_then(|container| container.state) {
            None => ContainerState::Ended("its container is gone".to_owned()),
            Some(state) if state.running == Some(true) => ContainerState::Running,
            Some(state) if state.oom_killed == Some(true) => ContainerState::Ended("it ran out of memory".to_owned()),
            Some(state) => {
                ContainerState::Ended(format!("its container exited with code {}", state.exit_code.unwrap_or(0)))
            }
        })
    }

    async fn memory(&self, id: &str) -> Result<Option<u64>> {
        let mut samples = self.client().await?.stats(id, Some(StatsOptions { stream: false, one_shot: true }));
        let memory = samples.try_next().await?.and_then(|sample| sample.memory_stats).unwrap_or_default();
        let details = memory.stats.unwrap_or_default();
        // The names of cgroup v1 and v2.
        let cache = details.get("total_inactive_file").or_else(|| details.get("inactive_file"));
        Ok(Some(memory.usage.unwrap_or(0).saturating_sub(cache.copied().unwrap_or(0))))
    }

    async fn remove(&self, id: &str, _run: u64, graceful: bool) -> Result<()> {
        if graceful {
            let options = StopContainerOptions { t: Some(STOP_GRACE_S.into()), signal: None };
            let _ = self.client().await?.stop_container(id, Some(options)).await;
        }
        self.remove_container(&format!("{id}{SETUP_SUFFIX}")).await?;
        self.remove_container(id).await
    }

    async fn remove_files(&self, id: &str) -> Result<()> {
        for folder in container::FILES {
            self.remove_volume(&container::files_volume(id, folder)).await?;
        }
        Ok(())
    }

    async fn containers(&self) -> Result<Vec<(String, u64)>> {
        let options = ListContainersOptions { all: true, filters: Some(self.only_ours()), ..Default::default() };
        let listed = self.client().await?.list_containers(Some(options)).await?;
        let names = listed.iter().filter_map(|container| container.names.as_ref()?.first()?.strip_prefix('/'));
        let ids: BTreeSet<_> = names.map(|name| name.strip_suffix(SETUP_SUFFIX).unwrap_or(name)).collect();
        Ok(ids.into_iter().map(|id| (id.to_owned(), 0)).collect())
    }

    async fn stored_files(&self) -> Result<Vec<String>> {
        let volumes = self.volumes(false).await?;
        let suffix = container::files_volume("", container::FILES[0]);
        Ok(volumes.iter().filter_map(|volume| Some(volume.name.strip_suffix(&suffix)?.to_owned())).collect())
    }

    async fn tidy(&self, leaving: bool) -> Result<usize> {
        let program = self.program.lock().await;
        let spared = if leaving { None } else { program.as_ref().map(|program| &program.volume) };
        let mut removed = 0;
        for volume in self.volumes(true).await? {
            if !ResourceKind::Files.marks(&volume.labels) && Some(&volume.name) != spared {
                removed += usize::from(self.remove_volume(&volume.name).await.is_ok());
            }
        }
        if leaving {
            // Refused while a persistent sandbox is on it.
            let _ = self.client().await?.remove_network(&self.network_name()).await;
        }
        Ok(removed)
    }

    async fn start_advice(&self) -> Option<&'static str> {
        let is_dynamic = self.program.lock().await.as_ref().is_some_and(|program| !program.is_static);
        is_dynamic.then_some(
            "The fleet's binary is linked dynamically, so it starts only in images with the same C library. Use \
             another image, or ask the operator to build the project's image and restart the fleet.",
        )
    }
}

/// A rootless engine often lacks the CPU controller, and then refuses the whole container.
fn explain_cpu_refusal(error: EngineError) -> EngineError {
    match &error {
        EngineError::Refused(problem) if problem.to_ascii_lowercase().contains("cpu") => Failure::new(error)
            .hint("Ask the operator to lower MCP_SANDBOX_CPUS, or to set it to off if the engine cannot limit CPU use.")
            .into(),
        _ => error,
    }
}

/// `None` for what does not exist.
fn found<T>(result: std::result::Result<T, Error>) -> Result<Option<T>> {
    match result {
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}

impl From<Error> for EngineError {
    fn from(error: Error) -> Self {
        let unreachable = |reason: &str| Self::Unreachable(reason.to_owned());
        match error {
            Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
                Self::Refused(message.trim().trim_end_matches('.').to_owned())
            }
            Error::SocketNotFoundError(_) => unreachable("its socket does not exist"),
            Error::UnsupportedURISchemeError { .. } => {
                unreachable("its address must begin with unix://, tcp:// or https://")
            }
            Error::CertPathError { .. } => {
                unreachable("DOCKER_CERT_PATH or the context lacks ca.pem, cert.pem or key.pem")
            }
            error => Self::Unreachable(root_cause(&error)),
        }
    }
}
