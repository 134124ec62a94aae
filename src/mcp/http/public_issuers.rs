//! The identity providers at which anyone can get an account, and what keeps those accounts out.

use url::Url;

/// Where Entra ID's multi-tenant documents leave the tenant open.
pub const TENANT_PLACEHOLDER: &str = "{tenantid}";

/// The Entra ID tenant of all personal Microsoft accounts.
const CONSUMER_TENANT: &str = "9188040d-6c67-4c5b-b112-36a304b66dad";
/// What stands for "any tenant" in the address of Entra ID's documents.
const ANY_TENANT: [&str; 3] = ["common", "organizations", "consumers"];

/// A stranger administers their own tenant, and so chooses their roles, scopes and e-mail address.
const ENTRA_CLAIMS: &[&str] = &["tid", "iss", "oid", "sub", "groups"];
const PERSON_CLAIMS: &[&str] = &["sub", "email"];

/// Issuers that serve the whole world, with the claims that a stranger cannot choose there.
#[rustfmt::skip]
const SHARED_ISSUERS: [(&str, &[&str]); 11] = [
    ("accounts.google.com", &["hd", "sub", "email"]),
    ("token.actions.githubusercontent.com", &[
        "repository", "repository_id", "repository_owner", "repository_owner_id", "enterprise", "workflow_ref", "sub",
    ]),
    ("gitlab.com", &[
        "project_path", "project_id", "namespace_path", "namespace_id", "groups_direct", "user_id", "sub", "email",
    ]),
    ("appleid.apple.com", PERSON_CLAIMS),
    ("huggingface.co", PERSON_CLAIMS),
    ("id.twitch.tv", PERSON_CLAIMS),
    ("login.live.com", PERSON_CLAIMS),
    ("login.salesforce.com", &["sub"]),
    ("slack.com", &["https://slack.com/team_id", "sub", "email"]),
    ("www.facebook.com", PERSON_CLAIMS),
    ("www.linkedin.com", PERSON_CLAIMS),
];

/// Domains of services whose tenants let anyone sign up until told otherwise. The tenant is the operator's own, so
/// any claim that the operator requires can keep strangers out.
const OPEN_SIGN_UP_DOMAINS: [&str; 6] =
    ["auth0.com", "b2clogin.com", "ciamlogin.com", "clerk.accounts.dev", "securetoken.google.com", "supabase.co"];

/// If anyone with an account at `issuer` would meet `required`, gives a claim that would keep them out.
/// `issuer` may also be the address of its discovery document.
pub fn missing_claim(issuer: &str, required: &[(String, String)]) -> Option<&'static str> {
    let url = Url::parse(issuer).or_else(|_| Url::parse(&format!("https://{issuer}"))).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
    let tenant = url.as_ref().and_then(|url| url.path_segments()?.next()).unwrap_or_default();
    let is_any_tenant = host.starts_with("login.microsoftonline.") && ANY_TENANT.contains(&tenant);
    let claims = if is_any_tenant || issuer.contains(TENANT_PLACEHOLDER) || issuer.contains(CONSUMER_TENANT) {
        ENTRA_CLAIMS
    } else if let Some((_, claims)) = SHARED_ISSUERS.iter().find(|(shared, _)| *shared == host) {
        claims
    } else if required.is_empty() && has_open_sign_up(host) {
        return Some("sub");
    } else {
        return None;
    };
    let narrows =
        |(claim, value): &(String, String)| claims.contains(&claim.as_str()) && !value.contains(CONSUMER_TENANT);
    if required.iter().any(narrows) { None } else { claims.first().copied() }
}

fn has_open_sign_up(host: &str) -> bool {
    let is_under = |domain: &&str| host == *domain || host.ends_with(&format!(".{domain}"));
    OPEN_SIGN_UP_DOMAINS.iter().any(is_under) || (host.starts_with("cognito-idp.") && host.ends_with(".amazonaws.com"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_claim_that_a_stranger_cannot_choose_keeps_them_out() {
        let entra = |tenant: &str| format!("https://login.microsoftonline.com/{tenant}/v2.0");
        let (any, consumers) = (entra(TENANT_PLACEHOLDER), format!("tid={CONSUMER_TENANT}"));
        for (issuer, required, wanted) in [
            (&*any, "", Some("tid")),
            (&any, "roles=agents scope=mcp email=a@example.com", Some("tid")),
            (&any, &consumers, Some("tid")),
            (&any, "roles=agents tid=t1", None),
            (&entra("organizations"), "", Some("tid")),
            (&entra(CONSUMER_TENANT), "", Some("tid")),
            (&entra("t1"), "", None),
            ("accounts.google.com", "iss=accounts.google.com email_verified=true", Some("hd")),
            ("https://accounts.google.com/.well-known/openid-configuration", "", Some("hd")),
            ("https://accounts.google.com", "hd=example.com", None),
            ("https://token.actions.githubusercontent.com", "ref=refs/heads/main", Some("repository")),
            ("https://team.eu.auth0.com/", "", Some("sub")),
            ("https://team.eu.auth0.com/", "scope=mcp", None),
            ("https://cognito-idp.eu-west-1.amazonaws.com/pool", "", Some("sub")),
            ("https://id.example.com/realms/common", "", None),
        ] {
            let pairs = required.split(' ').filter_map(|pair| pair.split_once('='));
            let pairs: Vec<_> = pairs.map(|(claim, value)| (claim.to_owned(), value.to_owned())).collect();
            assert_eq!(missing_claim(issuer, &pairs), wanted, "{issuer} {required}");
        }
    }
}
