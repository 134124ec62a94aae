//! What Docker's own command line would read: which engine to use, and the credentials for a registry.

use std::path::{Path, PathBuf};

use bollard::auth::DockerCredentials;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use serde_json::Value;

use crate::fs::{Dir, host};

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";
/// The name under which `docker login` keeps Docker Hub's credentials.
const HUB_SERVER: &str = "https://index.docker.io/v1/";

#[derive(Debug, PartialEq, Eq)]
pub struct DockerEndpoint {
    pub host: String,
    /// A context's folder with `ca.pem`, `cert.pem` and `key.pem`.
    pub certificates: Option<PathBuf>,
}

impl DockerEndpoint {
    /// `DOCKER_HOST`, else the context in `DOCKER_CONTEXT`, else the one that `docker context use` chose.
    pub fn find(variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        if let Some(host) = variable("DOCKER_HOST") {
            return Ok(Self { host, certificates: None });
        }
        let home = || Path::new(&variable("HOME").unwrap_or_default()).join(".docker");
        let folder = variable("DOCKER_CONFIG").map_or_else(home, PathBuf::from);
        let current = || Some(read_json(&folder.join("config.json"))["currentContext"].as_str()?.to_owned());
        match variable("DOCKER_CONTEXT").or_else(current).as_deref() {
            None | Some("" | "default") => Ok(Self { host: DEFAULT_HOST.to_owned(), certificates: None }),
            Some(name) => Self::of_context(&folder.join("contexts"), name)
                .ok_or_else(|| format!("the Docker context {name:?} does not exist")),
        }
    }

    fn of_context(contexts: &Path, name: &str) -> Option<Self> {
        let entries = Dir::open_ambient(&contexts.join("meta")).and_then(|dir| dir.entries()).ok()?;
        entries.into_iter().find_map(|(hash, _)| {
            let context = read_json(&contexts.join("meta").join(&hash).join("meta.json"));
            if context["Name"] != name {
                return None;
            }
            let host = context["Endpoints"]["docker"]["Host"].as_str()?.to_owned();
            Some(Self {
                host,
                certificates: Some(contexts.join("tls").join(hash).join("docker")).filter(|tls| tls.is_dir()),
            })
        })
    }
}

/// Null for a file that is missing or broken.
fn read_json(path: &Path) -> Value {
    host::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

/// What `docker login` or `podman login` has stored. It may run a credential helper, so it blocks.
pub fn registry_credentials(registry: &str) -> Option<DockerCredentials> {
    let server = if registry == "docker.io" { HUB_SERVER } else { registry };
    let from_docker = docker_credential::get_credential(server).inspect_err(|error| {
        use CredentialRetrievalError::{ConfigNotFound, ConfigReadError, HelperFailure, NoCredentialConfigured};
        // A helper also fails when it has nothing for this registry. What it printed is not for a log.
        if !matches!(error, ConfigNotFound | ConfigReadError | NoCredentialConfigured | HelperFailure { .. }) {
            tracing::warn!(registry, problem = error.to_string(), "cannot read the registry's credentials");
        }
    });
    let mut credentials = DockerCredentials { serveraddress: Some(server.to_owned()), ..Default::default() };
    match from_docker.or_else(|_| docker_credential::get_podman_credential(registry)).ok()? {
        DockerCredential::IdentityToken(token) => credentials.identitytoken = Some(token),
        DockerCredential::UsernamePassword(name, password) => {
            credentials.username = Some(name);
            credentials.password = Some(password);
        }
    }
    Some(credentials)
}
