//! Checks tokens as an OAuth resource server, with the keys that an OIDC provider publishes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header, Validation,
    errors::ErrorKind,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use ureq::tls::{RootCerts, TlsConfig};

use super::{
    address::WebOrigin,
    auth_error::AuthError,
    claims::{self, ClaimRules},
    public_issuers::TENANT_PLACEHOLDER,
};
use crate::{
    dispatch::User,
    settings::{BadSetting, Settings},
};

/// A token with an unknown key triggers a fetch, and anyone can send one, so fetches are rate-limited.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(5);
/// A key that the provider has withdrawn works for this long at most, as long as the provider can be reached.
const MAX_KEY_AGE: Duration = Duration::from_secs(300);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DISCOVERY_BYTES: u64 = 1 << 20;
/// How far the provider's clock may be ahead of ours.
const CLOCK_SKEW_SECONDS: u64 = 60;

const UNKNOWN_KEY: AuthError = AuthError::BadToken("is not signed with a key of the identity provider");

pub struct OidcProvider {
    config_url: String,
    audience: String,
    rules: ClaimRules,
    keys: Mutex<Option<Arc<SigningKeys>>>,
    /// When the last fetch ended. Held during one, so that requests share it.
    last_fetch: tokio::sync::Mutex<Option<Instant>>,
}

struct SigningKeys {
    issuer: String,
    all: Vec<SigningKey>,
    fetched: Instant,
}

struct SigningKey {
    id: Option<String>,
    /// Entra ID limits each key to one issuer, or to its multi-tenant template.
    issuer: Option<String>,
    key: DecodingKey,
}

impl OidcProvider {
    pub fn new(settings: &Settings) -> Result<Self, BadSetting> {
        let url = settings.oauth_config_url.as_deref().unwrap_or_default().trim();
        let origin = WebOrigin::of(url).ok_or_else(|| {
            BadSetting::new(
                "MCP_OAUTH_CONFIG_URL",
                "oidc mode needs the provider's .well-known/openid-configuration URL",
            )
        })?;
        if !origin.secure && !origin.is_loopback() {
            tracing::warn!("MCP_OAUTH_CONFIG_URL is plain HTTP: whoever can alter that traffic can forge tokens");
        }
        let audience =
            settings.oauth_audience.clone().or_else(|| settings.oauth_client_id.clone()).ok_or_else(|| {
                BadSetting::new(
                    "MCP_OAUTH_AUDIENCE",
                    "oidc mode needs the audience of its tokens, or MCP_OAUTH_CLIENT_ID",
                )
            })?;
        let config_url = match url.contains("/.well-known/") {
            true => url.to_owned(),
            false => format!("{}/.well-known/openid-configuration", url.trim_end_matches('/')),
        };
        let rules = ClaimRules::new(settings)?;
        rules.check_strangers(&config_url)?;
        Ok(Self { config_url, audience, rules, keys: Mutex::default(), last_fetch: tokio::sync::Mutex::default() })
    }

    pub fn scopes(&self) -> &[String] {
        &self.rules.scopes
    }

    /// Asks the provider early, so that a wrong address or an open door shows in the log before a user finds it.
    pub async fn prepare(&self) {
        if let Ok(keys) = self.keys().await
            && let Err(problem) = self.rules.check_strangers(&keys.issuer)
        {
            tracing::error!("every token is refused: {problem}");
        }
    }

    /// Where clients log in: the issuer or, where that is a template, the address that the operator gave.
    pub async fn authorization_server(&self) -> Result<String, AuthError> {
        let keys = self.keys().await?;
        let configured = self.config_url.split("/.well-known/").next().unwrap_or_default();
        Ok(if keys.issuer.contains(TENANT_PLACEHOLDER) { configured } else { &keys.issuer }.to_owned())
    }

    pub async fn verify(&self, token: &[u8]) -> Result<User, AuthError> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| AuthError::BadToken("is not a signed JWT"))?;
        // With a symmetric algorithm, the provider's public key would do for signing.
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(AuthError::BadToken("is not signed with an asymmetric algorithm"));
        }
        let kind = header.typ.as_deref().unwrap_or_default().to_ascii_lowercase();
        if matches!(kind.trim_start_matches("application/"), "logout+jwt" | "secevent+jwt") {
            return Err(AuthError::BadToken("is a logout or event token, not an access token"));
        }
        match self.keys().await?.verify(token, &header, self) {
            Err(UNKNOWN_KEY) => self.refetch().await?.verify(token, &header, self),
            verdict => verdict,
        }
    }

    async fn keys(&self) -> Result<Arc<SigningKeys>, AuthError> {
        let known = self.keys.lock().clone();
        // While one request waits for a slow provider, the others go on with the keys that there are.
        match known.filter(|keys| keys.fetched.elapsed() < MAX_KEY_AGE || self.last_fetch.try_lock().is_err()) {
            Some(keys) => Ok(keys),
            None => self.refetch().await,
        }
    }

    /// The newest keys that can be had. The old ones stay while the provider is away.
    async fn refetch(&self) -> Result<Arc<SigningKeys>, AuthError> {
        let mut last_fetch = self.last_fetch.lock().await;
        if last_fetch.is_none_or(|last| last.elapsed() >= MIN_FETCH_INTERVAL) {
            // Set before too: a client that hangs up ends this future, and must not get a fetch each time.
            *last_fetch = Some(Instant::now());
            let url = self.config_url.clone();
            match tokio::task::spawn_blocking(move || SigningKeys::fetch(&url))
                .await
                .unwrap_or_else(|e| Err(e.to_string()))
            {
                Ok(keys) => *self.keys.lock() = Some(Arc::new(keys)),
                Err(problem) => tracing::warn!(problem, "cannot get the keys that MCP_OAUTH_CONFIG_URL leads to"),
            }
            *last_fetch = Some(Instant::now());
        }
        self.keys.lock().clone().ok_or(AuthError::ProviderUnreachable)
    }
}

impl SigningKeys {
    fn fetch(config_url: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Discovery {
            issuer: String,
            jwks_uri: String,
        }
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let origin = WebOrigin::of(config_url);
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, and only public keys travel here")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let is_local = origin.as_ref().is_some_and(|origin| origin.is_loopback());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .https_only(origin.as_ref().is_some_and(|origin| origin.secure))
            .proxy(if is_local { None } else { ureq::Proxy::try_from_env() })
            .timeout_global(Some(FETCH_TIMEOUT));
        let agent = config.build().new_agent();
        let Discovery { issuer, jwks_uri } = get(&agent, config_url)?;
        let KeySet { keys } = get(&agent, &jwks_uri)?;
        // One key of a kind that we cannot use must not cost us the others.
        let all = keys.into_iter().filter_map(|key| {
            let issuer = key["issuer"].as_str().map(str::to_owned);
            let jwk = serde_json::from_value::<Jwk>(key).ok()?;
            let key = DecodingKey::from_jwk(&jwk).ok()?;
            let is_for_signing = jwk.common.public_key_use != Some(PublicKeyUse::Encryption);
            is_for_signing.then_some(SigningKey { id: jwk.common.key_id, issuer, key })
        });
        Ok(Self { issuer, all: all.collect(), fetched: Instant::now() })
    }

    fn verify(&self, token: &[u8], header: &Header, provider: &OidcProvider) -> Result<User, AuthError> {
        // The provider's address may not have shown this at the start.
        provider.rules.check_strangers(&self.issuer).map_err(|_| AuthError::OpenProvider)?;
        let mut rules = Validation::new(header.alg);
        rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        rules.set_audience(&claims::audiences(&provider.audience, &self.issuer));
        rules.validate_nbf = true;
        // Together: leeway for "not before", and none for the expiry.
        rules.leeway = CLOCK_SKEW_SECONDS;
        rules.reject_tokens_expiring_in_less_than = CLOCK_SKEW_SECONDS;
        let fitting = self.all.iter().filter(|SigningKey { id, key, .. }| {
            key.family() == header.alg.family() && (header.kid.is_none() || id.is_none() || *id == header.kid)
        });
        for SigningKey { issuer: key_issuer, key, .. } in fitting {
            let problem = match jsonwebtoken::decode::<Value>(token, key, &rules).map_err(|error| error.into_kind()) {
                Ok(token) => return provider.rules.user(&token.claims, &self.issuer, key_issuer.as_deref()),
                Err(ErrorKind::ExpiredSignature) => "has expired",
                Err(ErrorKind::ImmatureSignature) => "is not valid yet",
                Err(ErrorKind::InvalidAudience) => "is meant for another audience",
                Err(ErrorKind::MissingRequiredClaim(_) | ErrorKind::Json(_)) => {
                    "needs the claims exp, iss, aud and sub"
                }
                Err(ErrorKind::InvalidToken | ErrorKind::InvalidClaimFormat(_)) => "is malformed",
                Err(_) => continue,
            };
            return Err(AuthError::BadToken(problem));
        }
        Err(UNKNOWN_KEY)
    }
}

fn get<T: DeserializeOwned>(agent: &ureq::Agent, url: &str) -> Result<T, String> {
    let response = agent.get(url).call();
    let body =
        response.and_then(|mut response| response.body_mut().with_config().limit(MAX_DISCOVERY_BYTES).read_to_vec());
    serde_json::from_slice(&body.map_err(|error| format!("{url}: {error}"))?).map_err(|error| format!("{url}: {error}"))
}
