//! An engine whose containers are tasks. Their servers answer every call with the tool's name and the sandbox's id.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, duplex, split};
use tokio_util::sync::CancellationToken;

use crate::{
    fleet::{
        engine::{
            ContainerSpec, ContainerState, Engine, EngineCapabilities, EngineError, ProgressFn, ResolvedImage, Result,
            ServerStreams, StartedContainer,
        },
        reference::ImageReference,
    },
    mcp::{ACTIVITY_METHOD, EXIT_CODE_META},
};

#[derive(Clone)]
pub struct FakeEngine {
    is_shared: bool,
    world: Arc<Mutex<FakeWorld>>,
}

#[derive(Default)]
pub struct FakeWorld {
    pub containers: BTreeMap<String, FakeContainer>,
    pub files: BTreeSet<String>,
    pub is_away: bool,
    pub lacks_images: bool,
    pub has_old_server: bool,
    pub pulls: usize,
    /// While there is one, starts and pulls wait for it to be cancelled.
    pub gate: Option<CancellationToken>,
    pub start_refusal: Option<String>,
    pub warnings: Vec<String>,
}

pub struct FakeContainer {
    pub run: u64,
    pub spec: ContainerSpec,
    /// What its server says of its activity.
    pub activity: Value,
    pub killed: CancellationToken,
}

impl FakeEngine {
    pub fn new(is_shared: bool) -> Self {
        Self { is_shared, world: Arc::default() }
    }

    pub fn world(&self) -> MutexGuard<'_, FakeWorld> {
        self.world.lock()
    }

    pub fn ids(&self) -> Vec<String> {
        self.world().containers.keys().cloned().collect()
    }

    /// Holds up starts and pulls until the token is cancelled.
    pub fn close_gate(&self) -> CancellationToken {
        self.world().gate.insert(CancellationToken::new()).clone()
    }

    fn reachable(&self) -> Result<MutexGuard<'_, FakeWorld>> {
        Some(self.world()).filter(|world| !world.is_away).ok_or_else(|| EngineError::Unreachable("away".to_owned()))
    }

    async fn pass_gate(&self) {
        let gate = self.world().gate.clone();
        match gate {
            Some(gate) => gate.cancelled().await,
            None => tokio::task::yield_now().await,
        }
    }
}

#[async_trait]
impl Engine for FakeEngine {
    fn capabilities(&self) -> EngineCapabilities {
        let is_shared = self.is_shared;
        EngineCapabilities {
            is_shared,
            cuts_network: !is_shared,
            root_refusal: None,
            default_disk_bytes: None,
            limitations: &[],
        }
    }

    async fn describe(&self) -> Result<String> {
        self.reachable().map(|_| "fake".to_owned())
    }

    async fn find_image(&self, reference: &ImageReference) -> Result<Option<ResolvedImage>> {
        let image = ResolvedImage { id: reference.to_string(), digest: "sha256:1".to_owned() };
        Ok((!self.reachable()?.lacks_images).then_some(image))
    }

    async fn pull(&self, _: &ImageReference, _: ProgressFn<'_>) -> Result<()> {
        self.reachable()?.pulls += 1;
        self.pass_gate().await;
        self.world().lacks_images = false;
        Ok(())
    }

    async fn start(&self, id: &str, run: u64, spec: &ContainerSpec, _: ProgressFn<'_>) -> Result<StartedContainer> {
        self.pass_gate().await;
        let warnings = {
            let mut world = self.reachable()?;
            if spec.options.persistent {
                world.files.insert(id.to_owned());
            }
            let activity = json!({"version": (!world.has_old_server).then_some(env!("CARGO_PKG_VERSION"))});
            let container = FakeContainer { run, spec: spec.clone(), activity, killed: CancellationToken::new() };
            assert!(world.containers.insert(id.to_owned(), container).is_none(), "{id} has two containers");
            world.start_refusal.clone().map_or(Ok(world.warnings.clone()), |why| Err(EngineError::Refused(why)))?
        };
        Ok(StartedContainer { streams: self.attach(id).await?, image_digest: spec.image.digest.clone(), warnings })
    }

    async fn attach(&self, id: &str) -> Result<ServerStreams> {
        let killed = self.reachable()?.containers.get(id).map(|container| container.killed.clone());
        let killed = killed.ok_or_else(|| EngineError::Refused("no such container".to_owned()))?;
        let ((near, far), engine, id) = (duplex(4096), self.clone(), id.to_owned());
        tokio::spawn(killed.run_until_cancelled_owned(async move {
            let (requests, mut answers) = split(far);
            let mut requests = BufReader::new(requests).lines();
            while let Ok(Some(line)) = requests.next_line().await {
                let request: Value = serde_json::from_str(&line).unwrap_or_default();
                let result = if request["method"] == ACTIVITY_METHOD {
                    engine.world().containers.get(&id).map(|container| container.activity.clone()).unwrap_or_default()
                } else {
                    let text = format!("{} in {id}", request["params"]["name"]);
                    json!({"content": [{"text": text}], "_meta": {EXIT_CODE_META: 3}})
                };
                let _ =
                    answers.write_all(format!("{}\n", json!({"id": request["id"], "result": result})).as_bytes()).await;
            }
        }));
        Ok(ServerStreams::over(near, ()))
    }

    async fn state(&self, id: &str) -> Result<ContainerState> {
        let runs = self.reachable()?.containers.get(id).is_some_and(|container| !container.killed.is_cancelled());
        Ok(if runs { ContainerState::Running } else { ContainerState::Ended("it was killed".to_owned()) })
    }

    async fn memory(&self, _: &str) -> Result<Option<u64>> {
        Ok(Some(1))
    }

    async fn remove(&self, id: &str, run: u64, _: bool) -> Result<()> {
        let mut world = self.reachable()?;
        for (_, removed) in world.containers.extract_if(.., |name, container| name == id && container.run <= run) {
            removed.killed.cancel();
        }
        Ok(())
    }

    async fn remove_files(&self, id: &str) -> Result<()> {
        self.reachable()?.files.remove(id);
        Ok(())
    }

    async fn containers(&self) -> Result<Vec<(String, u64)>> {
        Ok(self.reachable()?.containers.iter().map(|(id, container)| (id.clone(), container.run)).collect())
    }

    async fn stored_files(&self) -> Result<Vec<String>> {
        Ok(self.reachable()?.files.iter().cloned().collect())
    }
}
