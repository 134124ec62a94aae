//! Who may call: anyone on this machine, whoever holds the shared token, or the users of an OIDC provider.

use axum::http::{HeaderMap, header};

use super::{auth_error::AuthError, oidc::OidcProvider};
use crate::{
    dispatch::User,
    settings::{AuthMode, BadSetting, Settings},
};

const OIDC_SETTINGS: [&str; 5] =
    ["MCP_OAUTH_CONFIG_URL", "MCP_OAUTH_CLIENT_ID", "MCP_OAUTH_AUDIENCE", "MCP_OAUTH_SCOPES", "MCP_OAUTH_ISSUERS"];

pub enum Auth {
    None,
    /// The token's hash. Hashes compare in constant time, whatever the length of the guess.
    Bearer(blake3::Hash),
    Oidc(Box<OidcProvider>),
}

impl Auth {
    pub fn new(settings: &Settings) -> Result<Self, BadSetting> {
        match mode(settings)? {
            AuthMode::None if settings.host.is_loopback() => Ok(Self::None),
            AuthMode::None => Err(BadSetting::new(
                "MCP_AUTH_MODE",
                format!(
                    "none is refused off loopback, and MCP_HOST is {}; set MCP_BEARER_TOKEN, or use oidc",
                    settings.host
                ),
            )),
            AuthMode::Bearer => {
                let token =
                    settings.bearer_token.as_ref().map(|token| token.0.trim()).filter(|token| !token.is_empty());
                let token = token.ok_or_else(|| BadSetting::new("MCP_BEARER_TOKEN", "bearer mode needs a token"))?;
                Ok(Self::Bearer(blake3::hash(token.as_bytes())))
            }
            AuthMode::Oidc => Ok(Self::Oidc(Box::new(OidcProvider::new(settings)?))),
        }
    }

    pub fn mode(&self) -> AuthMode {
        match self {
            Self::None => AuthMode::None,
            Self::Bearer(_) => AuthMode::Bearer,
            Self::Oidc(_) => AuthMode::Oidc,
        }
    }

    pub fn provider(&self) -> Option<&OidcProvider> {
        if let Self::Oidc(provider) = self { Some(provider) } else { None }
    }

    /// Only OIDC tells users apart.
    pub async fn check(&self, headers: &HeaderMap) -> Result<Option<User>, AuthError> {
        match self {
            Self::None => Ok(None),
            Self::Bearer(expected) if blake3::hash(token(headers)?) == *expected => Ok(None),
            Self::Bearer(_) => Err(AuthError::BadToken("is wrong")),
            Self::Oidc(provider) => provider.verify(token(headers)?).await.map(Some),
        }
    }
}

/// The mode that was chosen, or else the one whose settings are given. A setting that asks for protection gives it, or
/// stops the start.
fn mode(settings: &Settings) -> Result<AuthMode, BadSetting> {
    let bad = |problem: &str| Err(BadSetting::new("MCP_AUTH_MODE", problem));
    let of_oidc = OIDC_SETTINGS.into_iter().find(|name| settings.given(name).is_some());
    let mode = match (settings.auth_mode, settings.bearer_token.is_some(), of_oidc) {
        (Some(AuthMode::None), true, _) => return bad("with none, nobody would be asked for MCP_BEARER_TOKEN"),
        (Some(AuthMode::None), _, Some(name)) => return bad(&format!("with none, {name} would keep nobody out")),
        (Some(chosen), ..) => chosen,
        (None, true, Some(name)) => return bad(&format!("MCP_BEARER_TOKEN and {name} are set; choose bearer or oidc")),
        (None, true, None) => AuthMode::Bearer,
        (None, false, Some(_)) => AuthMode::Oidc,
        (None, false, None) if settings.public_url.is_some() => {
            return bad("whoever reaches MCP_PUBLIC_URL could run commands. Set MCP_BEARER_TOKEN or the MCP_OAUTH \
                        settings, or choose none if a proxy in front asks for credentials");
        }
        (None, false, None) => AuthMode::None,
    };
    if mode != AuthMode::Oidc && !settings.oauth_require.is_empty() {
        return Err(BadSetting::new("MCP_OAUTH_REQUIRE", "it would not be checked, since MCP_AUTH_MODE is not oidc"));
    }
    Ok(mode)
}

fn token(headers: &HeaderMap) -> Result<&[u8], AuthError> {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
    let bearer = value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
    bearer.map(|(_, token)| token.trim_ascii()).ok_or(AuthError::NoToken)
}
