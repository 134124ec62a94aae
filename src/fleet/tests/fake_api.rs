//! As much of Kubernetes' API server as the fleet uses: objects with versions, lists by label, and a pod's status.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Query, State},
    http::{Method, StatusCode, Uri},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::fleet::cluster::Cluster;

#[derive(Clone)]
pub struct FakeApiServer(Arc<Mutex<FakeObjects>>);

pub struct FakeObjects {
    /// By the kind's plural, and name.
    pub objects: BTreeMap<(String, String), Value>,
    pub is_away: bool,
    /// By the kind's plural: the code and the message with which its next creations are refused.
    pub refusals: BTreeMap<&'static str, Vec<(StatusCode, &'static str)>>,
    /// What every pod's status is, one for each look. The last stays.
    pub statuses: VecDeque<Value>,
    version: u64,
    /// Decides how the requests of racing replicas interleave.
    delays: fastrand::Rng,
}

impl FakeApiServer {
    pub fn new(seed: u64) -> Self {
        let delays = fastrand::Rng::with_seed(seed);
        Self(Arc::new(Mutex::new(FakeObjects {
            objects: BTreeMap::new(),
            is_away: false,
            refusals: BTreeMap::new(),
            statuses: VecDeque::new(),
            version: 0,
            delays,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, FakeObjects> {
        self.0.lock()
    }

    pub fn cluster(&self) -> Arc<Cluster> {
        let service = Router::new().fallback(answer).with_state(self.clone());
        Arc::new(Cluster::with_client(kube::Client::new(service, "fleet")))
    }

    async fn delay(&self) {
        let yields = self.state().delays.usize(..20);
        for _ in 0..yields {
            tokio::task::yield_now().await;
        }
    }
}

async fn answer(
    State(server): State<FakeApiServer>,
    method: Method,
    uri: Uri,
    Query(query): Query<BTreeMap<String, String>>,
    body: Bytes,
) -> (StatusCode, Json<Value>) {
    let path = uri.path().split_once("/namespaces/fleet/").unwrap().1;
    let (kind, name) = path.split_once('/').unwrap_or((path, ""));
    server.delay().await;
    let outcome = match query.get("labelSelector") {
        _ if server.state().is_away => Err((StatusCode::INTERNAL_SERVER_ERROR, "Away")),
        // A watch that has expired at once, so that its client lists again.
        _ if query.contains_key("watch") => {
            Ok(json!({"type": "ERROR", "object": {"status": "Failure", "reason": "Expired", "code": 410}}))
        }
        None if query.contains_key("fieldSelector") => Ok(server.state().next_look_at_pods()),
        Some(selector) => Ok(server.state().list(kind, selector)),
        None => server.state().apply(&method, kind, name, serde_json::from_slice(&body).unwrap_or_default()),
    };
    server.delay().await;
    match outcome {
        Ok(object) => (StatusCode::OK, Json(object)),
        Err((code, reason)) => {
            (code, Json(json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "message": reason})))
        }
    }
}

impl FakeObjects {
    fn list(&self, kind: &str, selector: &str) -> Value {
        let matches = |object: &Value| {
            selector.split(',').map(|term| term.split_once('=').unwrap()).all(|(label, value)| {
                (object["metadata"]["labels"][label.trim_end_matches('!')] == value) != label.ends_with('!')
            })
        };
        let items = self.objects.iter().filter(|((each, _), object)| each == kind && matches(object));
        json!({"metadata": {}, "items": Vec::from_iter(items.map(|(_, object)| object))})
    }

    fn next_look_at_pods(&mut self) -> Value {
        let status = if self.statuses.len() > 1 { self.statuses.pop_front() } else { self.statuses.front().cloned() };
        let pods = self.objects.iter_mut().filter(|((kind, _), _)| kind == "pods").map(|(_, pod)| {
            pod["status"] = json!(status);
            pod.clone()
        });
        json!({"metadata": {"resourceVersion": "1"}, "items": Vec::from_iter(pods)})
    }

    fn apply(
        &mut self,
        method: &Method,
        kind: &str,
        name: &str,
        mut body: Value,
    ) -> Result<Value, (StatusCode, &'static str)> {
        if method == Method::POST
            && let Some(refusal) = self.refusals.get_mut(kind).and_then(Vec::pop)
        {
            return Err(refusal);
        }
        if let Some(texts) = body.get("stringData").and_then(Value::as_object) {
            let encoded =
                texts.iter().map(|(name, text)| (name.clone(), BASE64_STANDARD.encode(text.as_str().unwrap())));
            body["data"] = encoded.collect();
        }
        let key = (kind.to_owned(), body["metadata"]["name"].as_str().unwrap_or(name).to_owned());
        let expected =
            [&body["metadata"], &body["preconditions"]].into_iter().find_map(|each| each.get("resourceVersion"));
        match (self.objects.get(&key), method.as_str()) {
            (Some(_), "POST") => return Err((StatusCode::CONFLICT, "AlreadyExists")),
            (None, "GET" | "PUT" | "DELETE") => return Err((StatusCode::NOT_FOUND, "NotFound")),
            (Some(found), _) if expected.is_some_and(|version| *version != found["metadata"]["resourceVersion"]) => {
                return Err((StatusCode::CONFLICT, "Conflict"));
            }
            (Some(found), "GET") => return Ok(found.clone()),
            (Some(_), "DELETE") => return Ok(self.objects.remove(&key).unwrap()),
            _ => {}
        }
        self.version += 1;
        body["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.objects.insert(key, body.clone());
        Ok(body)
    }
}
