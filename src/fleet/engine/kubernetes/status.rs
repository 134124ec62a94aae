//! What a pod's status means for its sandbox.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodStatus};

use super::template::SANDBOX_CONTAINER;

const PULL_FAILURES: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
/// In a pull's error, in lower case: the kubelet's or the registry's throttle, or a registry that is busy.
#[rustfmt::skip]
const PASSING_PULL_ERRORS: [&str; 12] = [
    "qps exceeded", "toomanyrequests", "too many requests", "rate exceeded", "internal server error", "bad gateway",
    "service unavailable", "gateway timeout", "i/o timeout", "handshake timeout", "connection reset", "unexpected eof",
];
const CREATE_FAILURES: [&str; 3] = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];
const MAX_MESSAGE_CHARS: usize = 600;

#[derive(Debug, PartialEq, Eq)]
pub enum PodState {
    /// With the step that it is at.
    Pending(String),
    Unschedulable(String),
    CannotPull {
        image: String,
        problem: String,
        outlook: PullOutlook,
    },
    Running {
        address: IpAddr,
        image_digest: String,
    },
    /// With the reason, as a clause.
    Ended(String),
}

/// Whether the kubelet's next try at a pull is worth waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PullOutlook {
    MayPass,
    Lasting,
    /// The pause between two tries, whose message need not repeat the cause.
    AsBefore,
}

impl PullOutlook {
    fn of(reason: &str, message: &str) -> Self {
        let message = message.to_lowercase();
        if PASSING_PULL_ERRORS.iter().any(|sign| message.contains(sign)) {
            Self::MayPass
        } else if reason == "ImagePullBackOff" {
            Self::AsBefore
        } else {
            Self::Lasting
        }
    }
}

impl PodState {
    pub fn of(pod: Option<&Pod>) -> Self {
        // An eviction deletes the pod with its status, which may be before anyone has looked.
        let Some(pod) = pod else { return Self::Ended("its pod was evicted or deleted".to_owned()) };
        let status = pod.status.clone().unwrap_or_default();
        if let Some(reason) = end_reason(&status, pod.metadata.deletion_timestamp.is_some()) {
            return Self::Ended(reason);
        }
        let mut step = "waiting for a node".to_owned();
        for container in containers(&status) {
            let state = container.state.clone().unwrap_or_default();
            if let Some(waiting) = state.waiting {
                step = waiting.reason.unwrap_or_default();
                let problem = one_line(waiting.message.as_deref().unwrap_or(&step));
                if PULL_FAILURES.contains(&&*step) {
                    let outlook = PullOutlook::of(&step, waiting.message.as_deref().unwrap_or_default());
                    return Self::CannotPull { image: container.image.clone(), problem, outlook };
                } else if CREATE_FAILURES.contains(&&*step) {
                    return Self::Ended(format!("its container cannot be made: {problem}"));
                }
            } else if container.name == SANDBOX_CONTAINER
                && let Some(address) = status.pod_ip.as_ref().and_then(|ip| ip.parse().ok())
            {
                // One that has exited counts too, until the pod's phase follows and says why.
                let image_digest = container.image_id.rsplit(['@', '/']).next().unwrap_or_default().to_owned();
                return Self::Running { address, image_digest };
            }
        }
        match condition(&status, "PodScheduled", "False") {
            Some(problem) => Self::Unschedulable(problem),
            None => Self::Pending(step),
        }
    }
}

fn end_reason(status: &PodStatus, is_deleted: bool) -> Option<String> {
    if !is_deleted && !matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")) && !is_outlived(status) {
        return None;
    }
    let message = one_line(status.message.as_deref().unwrap_or_default());
    let evicted = (status.reason.as_deref() == Some("Evicted")).then(|| message.clone());
    if let Some(why) = evicted.or_else(|| condition(status, "DisruptionTarget", "True")) {
        return Some(format!("its pod was evicted: {why}"));
    }
    if is_deleted {
        return Some("its pod was deleted".to_owned());
    }
    // The template's containers are killed after the sandbox ends, so they are the cause only if it never ran.
    let first_failure = || containers(status).filter_map(exit_of).find(|exit| exit.exit_code != 0);
    Some(match sandbox_exit(status).or_else(first_failure) {
        // The reason may still say OOMKilled, of a command that was killed long before.
        Some(exit) if exit.exit_code == 0 => {
            "its pod was told to stop, as by an eviction, or had no fleet for an hour".to_owned()
        }
        Some(exit) if exit.reason.as_deref() == Some("OOMKilled") => "it ran out of memory".to_owned(),
        Some(exit) => {
            let output = exit.message.as_deref().map(|output| format!(": {}", one_line(output))).unwrap_or_default();
            format!("its container exited with code {}{output}", exit.exit_code)
        }
        None => format!("its pod failed: {message}"),
    })
}

/// Whether the sandbox's container has exited beside one that has not, so that the pod's phase will not follow.
fn is_outlived(status: &PodStatus) -> bool {
    sandbox_exit(status).is_some() && containers(status).any(|container| exit_of(container).is_none())
}

fn sandbox_exit(status: &PodStatus) -> Option<&ContainerStateTerminated> {
    containers(status).find(|container| container.name == SANDBOX_CONTAINER).and_then(exit_of)
}

fn exit_of(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

/// The condition's message, if it has that value.
fn condition(status: &PodStatus, name: &str, value: &str) -> Option<String> {
    let found = status.conditions.iter().flatten().find(|each| each.type_ == name && each.status == value)?;
    Some(one_line(found.message.as_deref().or(found.reason.as_deref()).unwrap_or_default()))
}

/// A container's last output comes from the sandbox, and goes into a record.
fn one_line(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    words.trim_end_matches('.').chars().filter(|each| !each.is_control()).take(MAX_MESSAGE_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_status_gives_its_cause() {
        let container =
            |state: Value| json!([{"name": "sandbox", "image": "i", "imageID": "r/i@sha256:1", "state": state}]);
        let ended = |reason: &str| PodState::Ended(reason.to_owned());
        for (status, state) in [
            (json!({}), PodState::Pending("waiting for a node".to_owned())),
            (
                json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/1 nodes."}]}),
                PodState::Unschedulable("0/1 nodes".to_owned()),
            ),
            (
                json!({"initContainerStatuses": container(json!({"waiting": {"reason": "ErrImagePull", "message": "no"}}))}),
                PodState::CannotPull { image: "i".to_owned(), problem: "no".to_owned(), outlook: PullOutlook::Lasting },
            ),
            (
                json!({"podIP": "192.0.2.1", "containerStatuses": container(json!({"running": {}}))}),
                PodState::Running { address: [192, 0, 2, 1].into(), image_digest: "sha256:1".to_owned() },
            ),
            (
                json!({"phase": "Failed", "reason": "Evicted", "message": "Disk\nfull."}),
                ended("its pod was evicted: Disk full"),
            ),
            (
                json!({"phase": "Failed", "containerStatuses": container(json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}))}),
                ended("it ran out of memory"),
            ),
            (
                json!({"phase": "Failed", "containerStatuses": container(json!({"terminated": {"exitCode": 2, "message": "why\n"}}))}),
                ended("its container exited with code 2: why"),
            ),
        ] {
            assert_eq!(PodState::of(Some(&serde_json::from_value(json!({"status": status})).unwrap())), state);
        }
    }
}
