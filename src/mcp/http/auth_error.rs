//! Why a request fails authentication, and the HTTP response that says so.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

/// Why a request is turned away. It never quotes the token.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AuthError {
    #[error("send a token in the header Authorization: Bearer")]
    NoToken,
    #[error("the token {0}")]
    BadToken(&'static str),
    #[error("the token lacks the scope {0}")]
    MissingScope(String),
    /// It names the claim, and not the value that would pass.
    #[error("this account may not use this server: the claim {0} is not as MCP_OAUTH_REQUIRE asks")]
    UnmetRequirement(String),
    #[error("anyone can sign up to the identity provider, so nobody gets in until the operator sets MCP_OAUTH_REQUIRE")]
    OpenProvider,
    #[error("the identity provider cannot be reached; try again shortly")]
    ProviderUnreachable,
}

/// What a client needs to get a token from an OIDC provider.
pub struct LoginHints<'a> {
    pub metadata_url: String,
    pub scopes: &'a [String],
}

impl AuthError {
    /// As RFC 6750 has it.
    pub fn response(&self, hints: Option<LoginHints<'_>>) -> Response {
        let (status, error) = match self {
            Self::NoToken => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::BadToken(_) => (StatusCode::UNAUTHORIZED, "invalid_token"),
            Self::MissingScope(_) => (StatusCode::FORBIDDEN, "insufficient_scope"),
            Self::UnmetRequirement(_) | Self::OpenProvider => (StatusCode::FORBIDDEN, "access_denied"),
            Self::ProviderUnreachable => (StatusCode::SERVICE_UNAVAILABLE, "temporarily_unavailable"),
        };
        let body = Json(json!({"error": error, "error_description": self.to_string()}));
        match self {
            Self::ProviderUnreachable => (status, [(header::RETRY_AFTER, "5")], body).into_response(),
            // No challenge, since logging in again would not help.
            Self::UnmetRequirement(_) | Self::OpenProvider => (status, body).into_response(),
            _ => (status, [(header::WWW_AUTHENTICATE, self.challenge(error, hints))], body).into_response(),
        }
    }

    fn challenge(&self, error: &str, hints: Option<LoginHints<'_>>) -> String {
        let mut parameters = vec![("realm", env!("CARGO_PKG_NAME").to_owned())];
        if let Some(LoginHints { metadata_url, scopes }) = hints {
            parameters.push(("resource_metadata", metadata_url));
            // The usual scopes stay in, or the client's next token would lack them.
            let mut scopes = scopes.to_vec();
            if let Self::MissingScope(scope) = self {
                add_scope(&mut scopes, scope);
            }
            if !scopes.is_empty() {
                parameters.push(("scope", scopes.join(" ")));
            }
        }
        if *self != Self::NoToken {
            parameters.extend([("error", error.to_owned()), ("error_description", self.to_string())]);
        }
        let parameters: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}=\"{value}\"")).collect();
        format!("Bearer {}", parameters.join(", "))
    }
}

/// Adds `scope` unless it is there. At Entra ID a client asks for `URI/NAME`, and the token then has `NAME`.
pub fn add_scope(scopes: &mut Vec<String>, scope: &str) {
    if !scopes.iter().any(|each| each == scope || each.ends_with(&format!("/{scope}"))) {
        scopes.push(scope.to_owned());
    }
}
