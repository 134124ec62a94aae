//! Authentication over HTTP, against a provider that the tests play themselves.

use std::sync::{
    Arc,
    atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst},
};

use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp as now, jwk::Jwk};
use serde_json::{Value, json};

use crate::support::{
    Scene, eventually,
    web::{Web, mock},
};

/// Publishes one key, which is made from `seed`.
struct Provider {
    issuer: String,
    seed: Arc<AtomicU8>,
    fetches: Arc<AtomicUsize>,
}

fn key(seed: u8) -> EncodingKey {
    let pkcs8_start = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
    EncodingKey::from_ed_der(&[pkcs8_start.as_slice(), &[seed; 32]].concat())
}

impl Provider {
    fn start() -> Self {
        Self::named("https://id.example.com")
    }

    fn named(name: &'static str) -> Self {
        let (seed, fetches) = (Arc::new(AtomicU8::new(1)), Arc::new(AtomicUsize::new(0)));
        let (published, counted) = (Arc::clone(&seed), Arc::clone(&fetches));
        let keys = mock(move || {
            counted.fetch_add(1, SeqCst);
            let mut jwk = Jwk::from_encoding_key(&key(published.load(SeqCst)), Algorithm::EdDSA).unwrap();
            jwk.common.key_id = Some(published.load(SeqCst).to_string());
            (200, json!({"keys": [{"kty": "unheard-of"}, {"kty": "oct", "k": "c2hhcmVk"}, jwk]}))
        });
        let issuer = mock(move || (200, json!({"issuer": name, "jwks_uri": keys})));
        Self { issuer, seed, fetches }
    }

    fn guard(&self, scene: &Scene) -> Web {
        self.guard_with(scene, &[])
    }

    fn guard_with(&self, scene: &Scene, settings: &[(&str, &str)]) -> Web {
        let url = format!("{}/.well-known/openid-configuration", self.issuer);
        let oidc = [("MCP_OAUTH_CONFIG_URL", url.as_str()), ("MCP_OAUTH_CLIENT_ID", "workspace")];
        Web::start(&mut scene.command(&[&oidc, settings].concat()))
    }
}

fn claims(changes: Value) -> Value {
    let mut claims = json!({"iss": "https://id.example.com", "aud": ["workspace"], "sub": "a", "exp": now() + 600});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

fn bearer(seed: u8, changes: Value) -> String {
    let header = Header { kid: Some(seed.to_string()), ..Header::new(Algorithm::EdDSA) };
    format!("Bearer {}", jsonwebtoken::encode(&header, &claims(changes), &key(seed)).unwrap())
}

#[test]
fn unsafe_or_incomplete_settings_stop_the_start() {
    let scene = Scene::new();
    let oidc = [("MCP_AUTH_MODE", "oidc"), ("MCP_OAUTH_CONFIG_URL", "http://127.0.0.1:1"), ("MCP_OAUTH_AUDIENCE", "a")];
    for (settings, named) in [
        (vec![("MCP_HOST", "0.0.0.0")], "MCP_AUTH_MODE"),
        (vec![("MCP_AUTH_MODE", "bearer")], "MCP_BEARER_TOKEN"),
        (vec![("MCP_AUTH_MODE", "oidc")], "MCP_OAUTH_CONFIG_URL"),
        (vec![("MCP_AUTH_MODE", "oidc"), ("MCP_OAUTH_CONFIG_URL", "https://id.example.com")], "MCP_OAUTH_AUDIENCE"),
        (vec![("MCP_AUTH_MODE", "none"), ("MCP_PUBLIC_URL", "example.com")], "MCP_PUBLIC_URL"),
        (vec![("MCP_PUBLIC_URL", "https://mcp.example.com")], "MCP_AUTH_MODE"),
        (vec![("MCP_AUTH_MODE", "none"), ("MCP_BEARER_TOKEN", "a")], "MCP_BEARER_TOKEN"),
        (vec![("MCP_AUTH_MODE", "none"), oidc[1]], "MCP_OAUTH_CONFIG_URL"),
        (vec![("MCP_BEARER_TOKEN", "a"), oidc[1]], "choose bearer or oidc"),
        (vec![oidc[2]], "MCP_OAUTH_CONFIG_URL"),
        ([&oidc[..], &[("MCP_OAUTH_ISSUERS", "https://id.example.com/{tenantid}")]].concat(), "MCP_OAUTH_REQUIRE"),
        (vec![("MCP_OAUTH_REQUIRE", "hd=example.com")], "MCP_OAUTH_REQUIRE"),
        ([&oidc[..], &[("MCP_OAUTH_REQUIRE", "hd")]].concat(), "MCP_OAUTH_REQUIRE"),
        ([&oidc[..], &[("MCP_OAUTH_SCOPES", "a\"b")]].concat(), "MCP_OAUTH_SCOPES"),
    ] {
        let http = [("MCP_TRANSPORT_MODE", "streamable-http"), ("MCP_PORT", "0")];
        let output = scene.command(&settings).envs(http).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(named), "{output:?}");
    }
}

#[test]
fn a_bearer_token_guards_mcp_and_metrics() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[("MCP_BEARER_TOKEN", "open-sesame")]));
    for wrong in ["", "Bearer ", "Bearer open-sesam", "Bearer open-sesame2", "Basic open-sesame"] {
        let answer = web.initialize(&[("authorization", wrong)], "2025-11-25");
        assert!(answer.status == 401 && answer.header("www-authenticate").starts_with("Bearer"), "{wrong}");
        assert_eq!(web.get("/metrics", &[("authorization", wrong)]).status, 401);
    }
    let right = [("authorization", "bearer open-sesame")];
    assert_eq!(web.initialize(&right, "2025-11-25").status, 200);
    assert!(web.get("/metrics", &right).body.ends_with("# EOF\n"));
    assert_eq!(web.get("/healthz", &[]).status, 200);
    assert!(!web.stderr().contains("open-sesam"));
}

#[test]
fn only_a_sound_token_of_the_provider_passes() {
    let (scene, provider) = (Scene::new(), Provider::start());
    let web = provider.guard(&scene);
    let good = bearer(1, json!({}));
    assert_eq!(web.initialize(&[("authorization", &good)], "2025-11-25").status, 200);
    let shared = EncodingKey::from_secret(b"shared").unwrap();
    let symmetric = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims(json!({})), &shared).unwrap();
    let logout = Header { typ: Some("logout+jwt".into()), ..Header::new(Algorithm::EdDSA) };
    for (token, reason) in [
        (bearer(1, json!({"exp": now() - 2})), "expired"),
        (bearer(1, json!({"nbf": now() + 500})), "not valid yet"),
        (bearer(1, json!({"aud": "other"})), "audience"),
        (bearer(1, json!({"iss": "https://other.example.com"})), "issuer"),
        (bearer(1, json!({"aud": null})), "claims"),
        (bearer(1, json!({"exp": null})), "claims"),
        (bearer(1, json!({"sub": ""})), "subject"),
        (bearer(1, json!({"events": {"http://schemas.openid.net/event/backchannel-logout": {}}})), "logout"),
        (format!("Bearer {}", jsonwebtoken::encode(&logout, &claims(json!({})), &key(1)).unwrap()), "logout"),
        (bearer(9, json!({})), "key"),
        (format!("Bearer {symmetric}"), "asymmetric"),
        (format!("Bearer eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap()), "signed"),
    ] {
        let answer = web.initialize(&[("authorization", &token)], "2025-11-25");
        assert!(
            answer.status == 401 && answer.header("www-authenticate").contains(reason),
            "{reason}: {}",
            answer.body
        );
    }
    assert!(!web.stderr().contains("eyJ"));
}

#[test]
fn a_refusal_leads_to_the_provider() {
    let (scene, provider) = (Scene::new(), Provider::start());
    let web = provider.guard(&scene);
    let path = "/.well-known/oauth-protected-resource/mcp";
    let refusal = web.initialize(&[], "2025-11-25");
    assert!(refusal.header("www-authenticate").contains(&format!("resource_metadata=\"{}{path}\"", web.origin)));
    let metadata = web.get(path, &[]).last();
    assert_eq!(metadata["resource"], format!("{}/mcp", web.origin));
    assert_eq!(metadata["authorization_servers"], json!(["https://id.example.com"]));
}

#[test]
fn a_new_key_is_fetched_but_not_for_every_unknown_one() {
    let (scene, provider) = (Scene::new(), Provider::start());
    let web = provider.guard(&scene);
    let status = |seed| web.get("/metrics", &[("authorization", &bearer(seed, json!({})))]).status;
    assert_eq!(status(1), 200);
    provider.seed.store(2, SeqCst);
    eventually("the new key works", || (status(2) == 200).then_some(()));
    assert_eq!(provider.fetches.load(SeqCst), 2);
    assert_eq!(status(1), 401);
}

#[test]
fn a_provider_that_is_away_is_not_the_tokens_fault() {
    let scene = Scene::new();
    let issuer = mock(|| (500, Value::Null));
    let web = Provider { issuer, seed: Arc::default(), fetches: Arc::default() }.guard(&scene);
    assert_eq!(web.get("/metrics", &[("authorization", &bearer(1, json!({})))]).status, 503);
}

#[test]
fn a_session_belongs_to_its_subject() {
    let (scene, provider) = (Scene::new(), Provider::start());
    let web = provider.guard(&scene);
    let (owner, other) = (bearer(1, json!({"sub": "a@example.com"})), bearer(1, json!({"sub": "b"})));
    let session = web.session(&[("authorization", &owner)]);
    let as_other = [("authorization", other.as_str()), ("mcp-session-id", &session)];
    assert_eq!(web.request(&as_other, "ping", json!({})).status, 404);
    assert_eq!(web.get("/mcp", &as_other).status, 404);
    assert_eq!(web.send("DELETE", "/mcp", &as_other, "").status, 404);

    web.request(&[("authorization", &owner), ("mcp-session-id", &session)], "tools/call", json!({"name": "x"}));
    web.call(&[("authorization", &other)], "x", json!({}));
    let log = std::fs::read_to_string(scene.state.join("server.log")).unwrap();
    assert!(log.contains(r#""user":"blake3:"#) && log.contains(r#""user":"b""#) && !log.contains('@'), "{log}");
}

#[test]
fn clients_are_told_which_scopes_to_ask_for_and_a_token_must_have_what_is_required() {
    let (scene, provider) = (Scene::new(), Provider::start());
    let settings = [("MCP_OAUTH_SCOPES", "api://x/mcp, openid"), ("MCP_OAUTH_REQUIRE", "scope=shell,groups=dev")];
    let web = provider.guard_with(&scene, &settings);
    assert!(
        web.initialize(&[], "2025-11-25").header("www-authenticate").contains(r#"scope="api://x/mcp openid shell""#)
    );
    let metadata = web.get("/.well-known/oauth-protected-resource/mcp", &[]).last();
    assert_eq!(metadata["scopes_supported"], json!(["api://x/mcp", "openid", "shell"]));

    let with = |claims| web.initialize(&[("authorization", &bearer(1, claims))], "2025-11-25");
    assert_eq!(with(json!({"scp": "mcp shell", "groups": ["ops", "dev"]})).status, 200);
    let stranger = with(json!({"scp": "shell", "groups": ["ops"]}));
    assert_eq!((stranger.status, &stranger.last()["error"]), (403, &json!("access_denied")));
    let narrow = with(json!({"scp": "mcp", "groups": ["dev"]}));
    let challenge = r#"scope="api://x/mcp openid shell", error="insufficient_scope""#;
    assert!(narrow.status == 403 && narrow.header("www-authenticate").contains(challenge));
}

#[test]
fn a_public_address_is_served_without_credentials_only_by_choice() {
    let scene = Scene::new();
    let web =
        Web::start(&mut scene.command(&[("MCP_AUTH_MODE", "none"), ("MCP_PUBLIC_URL", "https://mcp.example.com")]));
    assert_eq!(web.initialize(&[], "2025-11-25").status, 200);
}

#[test]
fn a_stranger_of_a_multi_tenant_provider_gets_in_only_if_that_is_meant() {
    let (scene, provider) = (Scene::new(), Provider::named("https://id.example.com/{tenantid}"));
    for (required, wanted) in
        [("", [403, 403]), ("roles=agents", [403, 403]), ("tid=ours", [200, 403]), ("anyone", [200, 200])]
    {
        let web = provider.guard_with(&scene, &[("MCP_OAUTH_REQUIRE", required)]);
        let status = |tenant: &str| {
            let claims = json!({"iss": format!("https://id.example.com/{tenant}"), "tid": tenant, "roles": ["agents"]});
            web.initialize(&[("authorization", &bearer(1, claims))], "2025-11-25").status
        };
        assert_eq!(["ours", "theirs"].map(status), wanted, "{required}");
    }
}
