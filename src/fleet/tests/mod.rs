//! The fleet's logic, with a fake engine and each of the real stores. No test here needs Docker or a cluster.

mod fake_api;
mod fake_engine;
mod lifecycle;
mod pods;
mod replicas;

use std::{sync::Arc, time::Duration};

use fake_api::FakeApiServer;
use fake_engine::FakeEngine;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Backend, Fleet,
    store::{KubernetesStore, SandboxStore, SqliteStore},
};
use crate::{
    dispatch::{Caller, Dispatcher, Reply, ServerRole, User},
    settings::Settings,
};

/// An engine and a store, which outlast the fleet's processes.
struct TestSite {
    engine: FakeEngine,
    /// `None` for SQLite.
    api: Option<FakeApiServer>,
    folder: TempDir,
}

impl TestSite {
    fn single() -> Self {
        Self { engine: FakeEngine::new(false), api: None, folder: tempfile::tempdir().unwrap() }
    }

    fn shared(seed: u64) -> Self {
        Self {
            engine: FakeEngine::new(true),
            api: Some(FakeApiServer::new(seed)),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn both() -> [Self; 2] {
        [Self::single(), Self::shared(0)]
    }

    /// With no warm pool unless `given` asks for one, and no background work until `start`.
    fn replica(&self, given: &[(&'static str, &str)]) -> TestReplica {
        let replica = format!("replica-{}", fastrand::u64(..));
        let store: Box<dyn SandboxStore> = match &self.api {
            Some(api) => Box::new(KubernetesStore::new(api.cluster(), replica.clone())),
            None => Box::new(SqliteStore::open(&self.folder.path().join("fleet.db")).unwrap()),
        };
        let defaults = [("MCP_STATE_DIR", self.folder.path().to_str().unwrap()), ("MCP_WARM_POOL_SIZE", "0")];
        let settings = Settings::from_pairs(&[given, &defaults].concat()).unwrap();
        TestReplica(
            Fleet::with_backend(settings, Backend { replica, store, engine: Box::new(self.engine.clone()) }).unwrap(),
        )
    }
}

struct TestReplica(Dispatcher<Fleet>);

impl TestReplica {
    fn start(self) -> Self {
        Arc::clone(&self.0.context).start();
        self
    }

    async fn call_as(&self, caller: Caller, tool: &str, arguments: Value) -> Reply {
        self.0.call(tool, serde_json::from_value(arguments).unwrap(), caller).await.0.into_inner()
    }

    async fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.call_as(Caller::default(), tool, arguments).await
    }

    async fn record(&self, tool: &str, arguments: Value) -> Value {
        let reply = self.call(tool, arguments).await;
        reply.record.unwrap_or_else(|| panic!("{tool}: {}", reply.text)).into()
    }

    /// Makes a sandbox, and gives its id.
    async fn sandbox(&self, arguments: Value) -> String {
        self.record("initialize_sandbox", arguments).await["sandbox_id"].as_str().unwrap().to_owned()
    }

    async fn run_in(&self, sandbox: &str) -> Reply {
        self.call("run_bash", json!({"sandbox": sandbox, "command": "true"})).await
    }

    async fn listed(&self) -> Vec<Value> {
        serde_json::from_value(self.record("list_sandboxes", json!({})).await["sandboxes"].take()).unwrap()
    }
}

fn user(subject: &str) -> Caller {
    Caller { user: Some(User { subject: subject.to_owned(), scopes: Vec::new() }), ..Caller::default() }
}

#[track_caller]
fn assert_refused(reply: &Reply, cause: &str) {
    assert!(reply.is_error && reply.text.contains(cause), "no {cause:?} in: {}", reply.text);
}

#[track_caller]
fn assert_ran_in(reply: &Reply, id: &str) {
    assert_eq!(reply.text, format!("\"run_bash\" in {id}"));
}

async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}
