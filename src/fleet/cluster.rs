//! The connection to a Kubernetes API server, which the engine and the store share.

use std::{collections::BTreeMap, fmt::Debug, time::Duration};

use k8s_openapi::{NamespaceResourceScope, api::core::v1::Secret};
use kube::{
    Api, Client, Config, Resource,
    api::{ListParams, ObjectMeta, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::OnceCell,
    time::{Instant, sleep, timeout},
};

use super::{
    failures::root_cause,
    labels::{FLEET_LABEL, KIND_LABEL},
};
use crate::error::Failure;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a creation is tried again while the namespace's quota is being counted.
const QUOTA_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_QUOTA_BACKOFF_MS: u64 = 500;
const SECRET_NAME: &str = env!("CARGO_PKG_NAME");

pub type Result<T> = std::result::Result<T, ClusterError>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ClusterError {
    #[error("The engine cannot be reached: Kubernetes' API server is not available ({0}).")]
    Unreachable(String),
    #[error("Kubernetes refused: {message}.")]
    Refused { code: u16, message: String },
}

impl ClusterError {
    /// Whether the quota was changed by another request meanwhile, or is too new to have been counted.
    fn is_about_counting_quota(&self) -> bool {
        match self {
            Self::Refused { code: 409, message } => message.contains("resourcequotas"),
            Self::Refused { code: 403, message } => message.contains("status unknown for quota"),
            _ => false,
        }
    }
}

impl From<kube::Error> for ClusterError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 429 || status.code >= 500 => Self::Unreachable(status.message),
            kube::Error::Api(status) => {
                Self::Refused { code: status.code, message: status.message.trim_end_matches('.').to_owned() }
            }
            error => Self::Unreachable(root_cause(&error)),
        }
    }
}

impl From<ClusterError> for Failure {
    fn from(error: ClusterError) -> Self {
        let hint = match &error {
            ClusterError::Unreachable(_) => {
                "Try again shortly: the fleet reconnects by itself, and running sandboxes keep their files."
            }
            error if error.is_about_counting_quota() => "Try again shortly: the namespace's quota is being counted.",
            // The API has no code of its own for this.
            ClusterError::Refused { message, .. } if message.contains("exceeded quota") => {
                "Stop a sandbox or delete a stopped one's files, or ask the operator to raise the namespace's quota."
            }
            ClusterError::Refused { .. } => "Tell the operator: docs/teams.md lists what the fleet needs.",
        };
        Self::new(error).hint(hint)
    }
}

/// Connects on first use, so that the fleet starts while the API server is away.
pub struct Cluster {
    /// `None` for the namespace of the kubeconfig's context, or of the pod.
    namespace: Option<String>,
    connection: OnceCell<ApiConnection>,
}

struct ApiConnection {
    client: Client,
    is_inside: bool,
}

impl Cluster {
    pub fn new(namespace: Option<String>) -> Self {
        Self { namespace, connection: OnceCell::new() }
    }

    #[cfg(test)]
    pub fn with_client(client: Client) -> Self {
        Self { namespace: None, connection: OnceCell::from(ApiConnection { client, is_inside: false }) }
    }

    async fn connection(&self) -> Result<&ApiConnection> {
        let connect = async || {
            let unconfigured = |error| {
                ClusterError::Unreachable(format!("no usable kubeconfig or service account: {}", root_cause(&error)))
            };
            let mut config = Config::infer().await.map_err(unconfigured)?;
            if let Some(namespace) = &self.namespace {
                config.default_namespace.clone_from(namespace);
            }
            let is_inside = Config::incluster().is_ok_and(|own| own.cluster_url == config.cluster_url);
            Ok(ApiConnection { client: Client::try_from(config)?, is_inside })
        };
        self.connection.get_or_try_init(connect).await
    }

    pub async fn client(&self) -> Result<&Client> {
        Ok(&self.connection().await?.client)
    }

    /// Whether this process runs in one of the cluster's pods, and so can reach the others by address.
    pub async fn is_inside(&self) -> Result<bool> {
        Ok(self.connection().await?.is_inside)
    }

    /// A namespace holds one fleet, so this is the fleet's id too.
    pub async fn namespace(&self) -> Result<&str> {
        Ok(self.client().await?.default_namespace())
    }

    pub async fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Result<Api<K>> {
        Ok(Api::default_namespaced(self.client().await?.clone()))
    }

    /// The name and labels of one of this fleet's objects.
    pub async fn metadata(&self, name: &str, kind: &str) -> Result<ObjectMeta> {
        let labels = [(FLEET_LABEL, self.namespace().await?), (KIND_LABEL, kind)];
        let labels = labels.into_iter().map(|(label, value)| (label.to_owned(), value.to_owned())).collect();
        Ok(ObjectMeta { name: Some(name.to_owned()), labels: Some(labels), ..ObjectMeta::default() })
    }

    /// This fleet's objects of one kind that also match `selector`, if that is not empty. The list is never stale.
    pub async fn list<K>(&self, kind: &str, selector: &str) -> Result<Vec<K>>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + DeserializeOwned + Debug,
    {
        let selector = format!("{FLEET_LABEL}={},{KIND_LABEL}={kind},{selector}", self.namespace().await?);
        let options = ListParams::default().labels(selector.trim_end_matches(','));
        Ok(request(self.api().await?.list(&options)).await?.items)
    }

    /// Each creation updates the namespace's quota, so of several at once, some are refused for no fault of their own.
    pub async fn create<K>(&self, object: &K) -> Result<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Serialize + DeserializeOwned + Debug,
    {
        let (api, options) = (self.api::<K>().await?, PostParams::default());
        let (deadline, mut backoff_ms) = (Instant::now() + QUOTA_TIMEOUT, 20);
        loop {
            match request(api.create(&options, object)).await {
                Err(error) if error.is_about_counting_quota() && Instant::now() < deadline => {}
                outcome => return outcome,
            }
            sleep(Duration::from_millis(fastrand::u64(..backoff_ms))).await;
            backoff_ms = (backoff_ms * 2).min(MAX_QUOTA_BACKOFF_MS);
        }
    }

    /// One of the random values that all replicas share. The first replica to ask makes them all.
    pub async fn secret(&self, which: SharedSecret) -> Result<String> {
        let secrets = self.api::<Secret>().await?;
        let mut secret = request(secrets.get_opt(SECRET_NAME)).await?;
        if secret.is_none() {
            let mut values = BTreeMap::new();
            for each in [SharedSecret::SandboxKey, SharedSecret::BearerToken] {
                values.insert(each.into_str().to_owned(), random_hex()?);
            }
            let metadata = self.metadata(SECRET_NAME, "secret").await?;
            let new = Secret { metadata, string_data: Some(values), ..Secret::default() };
            unless_changed(self.create(&new).await)?;
            secret = Some(request(secrets.get(SECRET_NAME)).await?);
        }
        let value = secret.and_then(|secret| String::from_utf8(secret.data?.remove(which.into_str())?.0).ok());
        value.filter(|value| !value.trim().is_empty()).ok_or_else(|| ClusterError::Refused {
            code: 422,
            message: format!("the Secret {SECRET_NAME} has no text under {}", which.into_str()),
        })
    }
}

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub enum SharedSecret {
    /// Each pod's token is derived from it.
    SandboxKey,
    /// For clients, where `MCP_AUTH_MODE` is `bearer` and no token is set.
    BearerToken,
}

fn random_hex() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| ClusterError::Unreachable(format!("no random bytes: {error}")))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Gives a request a time-out. A write that times out may still have been applied.
pub async fn request<T>(sent: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let silent = |_| ClusterError::Unreachable(format!("no answer in {} s", REQUEST_TIMEOUT.as_secs()));
    Ok(timeout(REQUEST_TIMEOUT, sent).await.map_err(silent)??)
}

/// `None` where a write lost a race: the object exists already, has another version, or is gone.
pub fn unless_changed<T>(written: Result<T>) -> Result<Option<T>> {
    match written {
        Err(error) if error.is_about_counting_quota() => Err(error),
        Err(ClusterError::Refused { code: 409, .. }) => Ok(None),
        // A missing namespace is a 404 too, and no race.
        Err(ClusterError::Refused { code: 404, message }) if !message.starts_with("namespaces ") => Ok(None),
        other => other.map(Some),
    }
}
