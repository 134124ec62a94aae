//! The Kubernetes engine, on the fake API server. Nothing runs there, so exit code 7 stands for a start that got as
//! far as it can.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::fake_api::FakeApiServer;
use crate::{
    error::Failure,
    fleet::{
        engine::{ContainerSpec, ContainerState, Engine, Kubernetes, PodTemplate, ResolvedImage, SandboxLimits},
        sandbox::SandboxOptions,
    },
};

const ID: &str = "sb-1";
const OWN_END: &str = "its container exited with code 7";
const QUOTA_CONFLICT: (StatusCode, &str) =
    (StatusCode::CONFLICT, "Operation cannot be fulfilled on resourcequotas \"quota\": the object has been modified");

fn container(name: &str, state: Value) -> Value {
    json!({"name": name, "image": "foreign", "imageID": "", "ready": false, "restartCount": 0, "state": state})
}

fn exited(name: &str, code: i32) -> Value {
    container(name, json!({"terminated": {"exitCode": code}}))
}

fn ended() -> Value {
    json!({"phase": "Failed", "containerStatuses": [exited("sandbox", 7)]})
}

fn pulling(reason: &str, message: &str) -> Value {
    let waiting = json!({"waiting": {"reason": reason, "message": message}});
    json!({"phase": "Pending", "containerStatuses": [container("sandbox", waiting)]})
}

fn api_with(statuses: impl IntoIterator<Item = Value>) -> FakeApiServer {
    let api = FakeApiServer::new(0);
    api.state().statuses.extend(statuses);
    api
}

/// With no pod template.
fn engine(api: &FakeApiServer) -> Kubernetes {
    Kubernetes::new(api.cluster(), &"ours".parse().unwrap(), PodTemplate::load(None).unwrap())
}

/// Starts a persistent sandbox of a foreign image, and asserts how that fails.
async fn assert_start_ends_with(api: &FakeApiServer, wanted: &str) {
    let spec = ContainerSpec {
        image: ResolvedImage { id: "foreign".to_owned(), digest: String::new() },
        options: SandboxOptions { persistent: true, ..SandboxOptions::default() },
        read_only: false,
        limits: SandboxLimits { memory_bytes: 512 << 20, cpus: None, pids: 1, disk_bytes: None },
        own_folders: &[],
        environment: Vec::new(),
    };
    let error = engine(api).start(ID, 0, &spec, &|_| {}).await.err().unwrap();
    let said = Failure::from(error).to_string();
    assert!(said.contains(wanted), "{said}");
}

#[tokio::test]
async fn with_no_template_a_foreign_image_gets_one_whole_init_container() {
    let api = api_with([ended()]);
    assert_start_ends_with(&api, OWN_END).await;
    let spec = api.state().objects[&("pods".to_owned(), ID.to_owned())]["spec"].clone();
    let [install] = &spec["initContainers"].as_array().unwrap()[..] else { panic!("{spec}") };
    assert_eq!([&install["name"], &install["command"][0]], ["install", "cp"]);
    assert!(install["image"].as_str().unwrap().contains("ours"));
}

#[tokio::test]
async fn a_quota_that_is_being_counted_is_waited_for_and_a_full_one_is_not() {
    let api = api_with([ended()]);
    let uncounted = (StatusCode::FORBIDDEN, "status unknown for quota: quota");
    for kind in ["secrets", "persistentvolumeclaims", "pods"] {
        api.state().refusals.insert(kind, vec![QUOTA_CONFLICT, uncounted, QUOTA_CONFLICT]);
    }
    assert_start_ends_with(&api, OWN_END).await;
    assert!(api.state().refusals.values().all(Vec::is_empty));

    let full = api_with([ended()]);
    full.state().refusals.insert("pods", vec![(StatusCode::FORBIDDEN, "exceeded quota: quota")]);
    assert_start_ends_with(&full, "exceeded quota").await;
}

#[tokio::test]
async fn a_throttled_pull_is_waited_for_and_a_missing_image_is_not() {
    let pause = || pulling("ImagePullBackOff", "Back-off pulling image");
    let missing = || pulling("ErrImagePull", "manifest unknown");
    for throttle in ["pull QPS exceeded", "unexpected status: 429 Too Many Requests"] {
        assert_start_ends_with(&api_with([pulling("ErrImagePull", throttle), pause(), ended()]), OWN_END).await;
    }
    assert_start_ends_with(&api_with([missing(), ended()]), "Cannot pull foreign: manifest unknown").await;
    let throttled_first = [pulling("ErrImagePull", "pull QPS exceeded"), missing(), ended()];
    assert_start_ends_with(&api_with(throttled_first), "manifest unknown").await;
}

#[tokio::test]
async fn a_sandbox_ends_with_its_own_container_whatever_is_beside_it() {
    for (phase, other) in [("Running", container("logs", json!({"running": {}}))), ("Failed", exited("logs", 137))] {
        let status = json!({"phase": phase, "podIP": "127.0.0.1", "containerStatuses": [other, exited("sandbox", 7)]});
        let api = api_with([status]);
        assert_start_ends_with(&api, OWN_END).await;
        assert_eq!(engine(&api).state(ID).await.unwrap(), ContainerState::Ended(OWN_END.to_owned()));
    }
}
