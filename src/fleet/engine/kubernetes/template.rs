//! `MCP_KUBE_POD_TEMPLATE`: the operator's part of each pod.

use std::path::Path;

use k8s_openapi::api::core::v1::{Container, Pod};
use serde_json::{Value, json};

use crate::{error::os_message, fs::host, settings::BadSetting};

pub const SANDBOX_CONTAINER: &str = "sandbox";
/// The init container that copies this program for an image that lacks it.
pub const INSTALL_CONTAINER: &str = "install";

/// Part of a pod, to be merged as `kubectl patch` merges: containers, variables and volumes by name.
#[derive(Debug, Clone)]
pub struct PodTemplate {
    /// Without the entry for the install container, which not every pod has.
    pub pod: Pod,
    pub install: Container,
}

impl PodTemplate {
    pub fn load(path: Option<&Path>) -> Result<Self, BadSetting> {
        let Some(path) = path else { return Ok(Self::of(Pod::default())) };
        let bad =
            |problem| BadSetting::new("MCP_KUBE_POD_TEMPLATE", format!("cannot use {}: {problem}", path.display()));
        Self::parse(&host::read_text(path).map_err(|error| bad(os_message(&error)))?).map_err(bad)
    }

    /// YAML or JSON: a pod's manifest, or just its `spec`.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut given: Value = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
        if given.get("spec").is_none() && given.get("metadata").is_none() {
            given = json!({"spec": given});
        }
        let pod: Pod = serde_path_to_error::deserialize(&given).map_err(|error| error.to_string())?;
        // A misspelt runtimeClassName would otherwise run every sandbox on the host's kernel, without a word.
        if let Some(field) = first_lost_field(&given, &json!(pod)) {
            return Err(format!("a pod has no field {}", field.trim_start_matches('.')));
        }
        Ok(Self::of(pod))
    }

    fn of(mut pod: Pod) -> Self {
        let spec = pod.spec.get_or_insert_default();
        // Any other container would need an image.
        for container in spec.containers.iter_mut().filter(|each| each.image.is_none()) {
            SANDBOX_CONTAINER.clone_into(&mut container.name);
        }
        let mut init_containers = spec.init_containers.iter_mut();
        let install = init_containers.find_map(|all| all.extract_if(.., |each| each.name == INSTALL_CONTAINER).next());
        let mut install = install.unwrap_or_default();
        INSTALL_CONTAINER.clone_into(&mut install.name);
        let sandbox = spec.containers.iter().find(|each| each.name == SANDBOX_CONTAINER);
        install.image_pull_policy = install.image_pull_policy.or_else(|| sandbox?.image_pull_policy.clone());
        Self { pod, install }
    }
}

/// The path of a field that is in `given` and not in `kept`.
fn first_lost_field(given: &Value, kept: &Value) -> Option<String> {
    match given {
        Value::Object(fields) => fields.iter().filter(|(_, value)| !value.is_null()).find_map(|(name, value)| {
            let below = kept.get(name).map_or(Some(String::new()), |kept| first_lost_field(value, kept))?;
            Some(format!(".{name}{below}"))
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| first_lost_field(item, &kept[index]).map(|below| format!("[{index}]{below}"))),
        _ => None,
    }
}
