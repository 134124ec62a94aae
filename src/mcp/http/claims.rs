//! What a token must say, once its signature, audience and times are checked.

use serde_json::Value;

use super::{
    auth_error::{AuthError, add_scope},
    public_issuers::{self, TENANT_PLACEHOLDER},
};
use crate::{
    dispatch::User,
    settings::{BadSetting, Settings},
};

/// In `MCP_OAUTH_REQUIRE`, it says that strangers are meant to get in.
const ANYONE: &str = "anyone";
const ENTRA_V2_ISSUER: &str = "https://login.microsoftonline.com/";
const ENTRA_V1_ISSUER: &str = "https://sts.windows.net/";
const GOOGLE_BARE_ISSUER: &str = "accounts.google.com";

/// Entra ID and Okta put scopes in `scp`.
const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];

/// Keycloak names a token's kind in the claim `typ`.
const KINDS_WITHOUT_ACCESS: [&str; 3] = ["Logout", "Refresh", "Offline"];

pub struct ClaimRules {
    /// What clients are told to ask for.
    pub scopes: Vec<String>,
    more_issuers: Vec<String>,
    /// Claims and values.
    required: Vec<(String, String)>,
    admits_anyone: bool,
}

impl ClaimRules {
    pub fn new(settings: &Settings) -> Result<Self, BadSetting> {
        let scopes: Vec<_> = settings.oauth_scopes.iter().flat_map(|each| each.split_whitespace()).collect();
        if let Some(bad) = scopes.iter().find(|scope| !is_scope(scope)) {
            return Err(BadSetting::new("MCP_OAUTH_SCOPES", format!("{bad:?} is not a valid scope")));
        }
        let is_waiver = |item: &String| item.eq_ignore_ascii_case(ANYONE);
        let required = settings.oauth_require.iter().filter(|item| !is_waiver(item)).map(|pair| {
            let parts = pair.split_once('=').map(|(claim, value)| (claim.trim(), value.trim()));
            parts
                .filter(|(claim, value)| !claim.is_empty() && !value.is_empty())
                .filter(|(claim, value)| !SCOPE_CLAIMS.contains(claim) || is_scope(value))
                .map(|(claim, value)| (claim.to_owned(), value.to_owned()))
                .ok_or_else(|| BadSetting::new("MCP_OAUTH_REQUIRE", format!("expected claim=value, not {pair:?}")))
        });
        let required: Vec<_> = required.collect::<Result<_, _>>()?;
        let mut scopes: Vec<_> = scopes.into_iter().map(str::to_owned).collect();
        for (_, scope) in required.iter().filter(|(claim, _)| SCOPE_CLAIMS.contains(&claim.as_str())) {
            add_scope(&mut scopes, scope);
        }
        let admits_anyone = settings.oauth_require.iter().any(is_waiver);
        Ok(Self { scopes, more_issuers: settings.oauth_issuers.clone(), required, admits_anyone })
    }

    /// Fails if anyone could get in by making an account, or a tenant, at this provider, unless that is meant.
    pub fn check_strangers(&self, issuer: &str) -> Result<(), BadSetting> {
        match self.issuers(issuer).find_map(|issuer| public_issuers::missing_claim(issuer, &self.required)) {
            Some(claim) if !self.admits_anyone => Err(BadSetting::new(
                "MCP_OAUTH_REQUIRE",
                format!(
                    "anyone can sign up to this provider, and could then run commands. Say who may, as in \
                     {claim}=VALUE, or set it to {ANYONE}"
                ),
            )),
            _ => Ok(()),
        }
    }

    fn issuers<'a>(&'a self, discovered: &'a str) -> impl Iterator<Item = &'a str> {
        [discovered].into_iter().chain(self.more_issuers.iter().map(String::as_str))
    }

    /// `issuer` is the provider's own, and `key_issuer` the one that the signing key is limited to, if any.
    pub fn user(&self, claims: &Value, issuer: &str, key_issuer: Option<&str>) -> Result<User, AuthError> {
        let text = |name: &str| claims[name].as_str().unwrap_or_default();
        // Logout and other event tokens have the same key, issuer and audience as ID tokens.
        if claims["events"].is_object() {
            return Err(AuthError::BadToken("is a logout or event token, not an access token"));
        } else if KINDS_WITHOUT_ACCESS.contains(&text("typ")) {
            return Err(AuthError::BadToken("is a logout or refresh token, not an access token"));
        } else if text("sub").is_empty() {
            return Err(AuthError::BadToken("names no subject"));
        }
        let tenant = text("tid");
        let is_tenant = !tenant.is_empty() && tenant.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let is_the_tokens = |issuer: &str| {
            (is_tenant || !issuer.contains(TENANT_PLACEHOLDER))
                && canonical_issuer(&issuer.replace(TENANT_PLACEHOLDER, tenant)) == canonical_issuer(text("iss"))
        };
        let subject = match self.issuers(issuer).find(|issuer| is_the_tokens(issuer)) {
            Some(issuer) if !issuer.contains(TENANT_PLACEHOLDER) => text("sub").to_owned(),
            // A subject is unique only within its tenant.
            Some(_) if key_issuer.is_none_or(is_the_tokens) => format!("{tenant}/{}", text("sub")),
            _ => return Err(AuthError::BadToken("is from another issuer")),
        };

        let scopes = SCOPE_CLAIMS.iter().flat_map(|name| values(&claims[name]));
        let mut scopes: Vec<_> =
            scopes.flat_map(|all| all.split_whitespace().map(str::to_owned).collect::<Vec<_>>()).collect();
        for (name, wanted) in &self.required {
            if SCOPE_CLAIMS.contains(&name.as_str()) {
                if !scopes.contains(wanted) {
                    return Err(AuthError::MissingScope(wanted.clone()));
                }
            } else if !claim(claims, name).is_some_and(|found| values(found).contains(wanted)) {
                return Err(AuthError::UnmetRequirement(name.clone()));
            }
        }
        // What an Entra ID administrator grants to a user or an application.
        scopes.extend(values(&claims["roles"]));
        Ok(User { subject, scopes })
    }
}

/// The audiences that stand for `audience` at this provider. Entra ID's v1 tokens name an application by its URI.
pub fn audiences(audience: &str, issuer: &str) -> Vec<String> {
    let is_entra = canonical_issuer(issuer).starts_with(ENTRA_V2_ISSUER);
    let other_form = || audience.strip_prefix("api://").map_or_else(|| format!("api://{audience}"), str::to_owned);
    [audience.to_owned()].into_iter().chain(is_entra.then(other_form)).collect()
}

/// One spelling for the two that Entra ID and Google each use.
fn canonical_issuer(issuer: &str) -> String {
    match issuer.strip_prefix(ENTRA_V1_ISSUER).and_then(|tenant| tenant.strip_suffix('/')) {
        Some(tenant) => format!("{ENTRA_V2_ISSUER}{tenant}/v2.0"),
        None if issuer == GOOGLE_BARE_ISSUER => format!("https://{issuer}"),
        None => issuer.to_owned(),
    }
}

/// A claim by its whole name, which at Auth0 is a URL, or else by a path such as `realm_access.roles`.
/// A step of the path may hold dots itself, as the name of a Keycloak client does.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let mut splits = name.match_indices('.').map(|(at, _)| (&name[..at], &name[at + 1..]));
    claims.get(name).or_else(|| splits.find_map(|(outer, rest)| claim(claims.get(outer)?, rest)))
}

/// A claim's one value or its list, as text.
fn values(claim: &Value) -> Vec<String> {
    match claim {
        Value::String(text) => vec![text.clone()],
        Value::Bool(_) | Value::Number(_) => vec![claim.to_string()],
        Value::Array(items) => items.iter().flat_map(values).collect(),
        Value::Null | Value::Object(_) => Vec::new(),
    }
}

/// As RFC 6749 has it, which also keeps it from breaking out of a challenge's quotes.
fn is_scope(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rules(settings: &[(&'static str, &str)]) -> ClaimRules {
        ClaimRules::new(&Settings::from_pairs(settings).unwrap()).unwrap()
    }

    #[test]
    fn each_providers_spellings_of_its_issuer_pass_and_no_others() {
        let entra = |tenant: &str| format!("{ENTRA_V2_ISSUER}{tenant}/v2.0");
        let (any, one, two) = (entra(TENANT_PLACEHOLDER), entra("t1"), entra("t2"));
        let rules = rules(&[("MCP_OAUTH_ISSUERS", "https://inside.example.com")]);
        for (issuer, key_issuer, iss, tid, subject) in [
            (&*one, None, "https://sts.windows.net/t1/", "t1", Some("a")),
            (&one, None, "https://sts.windows.net/t2/", "t2", None),
            (&one, None, "https://inside.example.com", "", Some("a")),
            (&any, Some(&*any), &two, "t2", Some("t2/a")),
            (&any, Some(&any), "https://sts.windows.net/t1/", "t1", Some("t1/a")),
            (&any, Some(&one), &two, "t2", None),
            (&any, None, &two, "t1", None),
            (&any, None, &any, TENANT_PLACEHOLDER, None),
            ("https://accounts.google.com", None, "accounts.google.com", "", Some("a")),
            ("https://id.example.com", None, "id.example.com", "", None),
        ] {
            let user = rules.user(&json!({"sub": "a", "iss": iss, "tid": tid}), issuer, key_issuer);
            assert_eq!(user.ok().map(|user| user.subject).as_deref(), subject, "{iss} at {issuer}");
        }
        assert!(rules.check_strangers(&any).is_err() && rules.check_strangers(&one).is_ok());
        let passes = |required| self::rules(&[("MCP_OAUTH_REQUIRE", required)]).check_strangers(&any).is_ok();
        assert!(!passes("roles=agents,scope=mcp") && passes("roles=agents,tid=t1") && passes("roles=agents,anyone"));
        assert_eq!(audiences("app", &one), ["app", "api://app"]);
        assert_eq!(audiences("app", "https://id.example.com"), ["app"]);
    }

    #[test]
    fn every_required_claim_must_be_there() {
        let claims = json!({
            "sub": "a", "iss": "i", "hd": "example.com", "email_verified": true, "scp": "one two", "roles": ["admin"],
            "realm_access": {"roles": ["dev", "ops"]}, "https://example.com/team": "a b",
            "resource_access": {"mcp.example.com": {"roles": ["agents"]}},
        });
        let verdict = |required| rules(&[("MCP_OAUTH_REQUIRE", required)]).user(&claims, "i", None);
        let all =
            "hd=example.com, email_verified=true, scope=two, realm_access.roles=ops, https://example.com/team=a b";
        assert_eq!(verdict(all).unwrap().scopes, ["one", "two", "admin"]);
        assert!(verdict("resource_access.mcp.example.com.roles=agents").is_ok());
        assert!(rules(&[]).user(&json!({"sub": "a", "iss": "i", "typ": "Refresh"}), "i", None).is_err());
        for unmet in ["hd=example", "hd=example.com,tid=1", "https://example.com/team=a", "realm_access=ops"] {
            assert!(matches!(verdict(unmet), Err(AuthError::UnmetRequirement(_))), "{unmet}");
        }
        assert_eq!(verdict("scp=three").unwrap_err(), AuthError::MissingScope("three".into()));
    }
}
