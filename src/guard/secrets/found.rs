//! Decides which of a file's values are secrets, given the names that they stand under.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::{
    shapes,
    strength::{Strength, is_phrase, is_word},
    value::{SecretValue, is_name},
};
use crate::settings::{NameKind, looks_random, name_words};

/// Under a name that says nothing, a shorter value is not taken for a key.
const MIN_UNNAMED_KEY_BYTES: usize = 16;
/// JSON in a string in JSON is followed this far.
const MAX_JSON_DEPTH: usize = 32;

const ADDRESS_WORDS: [&str; 3] = ["URL", "URI", "ENDPOINT"];
/// A name that ends in one of these holds no key, however random it looks.
#[rustfmt::skip]
const IDENTIFIER_WORDS: [&str; 22] = [
    "ID", "IDS", "UUID", "GUID", "SHA", "HASH", "DIGEST", "COMMIT", "REVISION", "VERSION", "TAG", "IMAGE", "MODEL",
    "NAME", "BUCKET", "HOST", "ADDRESS", "PROJECT", "FILE", "PATH", "DIR", "PREFIX",
];
/// In JSON, these hold the value of the name above them, as in Terraform's outputs.
const VALUE_MEMBERS: [&str; 3] = ["value", "default", "result"];

#[derive(Default)]
pub struct FoundSecrets {
    pub all: Vec<SecretValue>,
    /// Whether the file is there for secrets, so that a random value is one under any name.
    pub suspects_all: bool,
}

impl FoundSecrets {
    pub fn add(&mut self, name: &str, value: &str) {
        self.all.extend(Some(SecretValue::new(name, value)).filter(SecretValue::is_maskable));
    }

    /// Adds a value that is known to be a secret. `label` is the text before it, which a weak one is masked behind.
    pub fn add_secret(&mut self, name: &str, label: &str, value: &str) {
        match Strength::of(value) {
            Strength::Strong => self.add(name, value),
            Strength::Weak if !label.is_empty() => {
                let secret =
                    SecretValue { label_bytes: label.len(), ..SecretValue::new(name, &format!("{label}{value}")) };
                self.all.extend(Some(secret).filter(SecretValue::is_maskable));
            }
            Strength::Weak | Strength::NoSecret => {}
        }
    }

    /// Adds `value` if it is a secret, and the secrets inside it.
    pub fn named_value(&mut self, name: &str, label: &str, value: &str) {
        self.value_at_depth(name, label, value, 0);
    }

    fn value_at_depth(&mut self, name: &str, label: &str, value: &str, depth: usize) {
        let token = ["Bearer ", "Basic ", "Token "].iter().find_map(|scheme| value.strip_prefix(scheme));
        if self.is_secret(name, value) {
            let lines = token.unwrap_or(value).split(['\n', '\r']).map(str::trim);
            lines.filter(|line| !is_key_boundary(line)).for_each(|line| self.add_secret(name, label, line));
            self.decoded_password(name, token.unwrap_or(value));
        }
        if value.starts_with('{')
            && let Ok(json) = serde_json::from_str(value)
        {
            self.json_at_depth(name, &json, depth + 1);
        }
        for token in value.split("Bearer ").skip(1).filter_map(|rest| rest.split([' ', ',', ';', '"', '\'']).next()) {
            self.add_secret(name, "", token);
        }
        self.by_shape(name, value);
        if !is_public(name) {
            self.keys_in_address(name, value);
        }
        // A URL's query, options, or a connection string such as `Server=db;Password=...` or `host=db password=...`.
        let parts = value.split([';', '&', '?']).flat_map(|part| std::iter::once(part).chain(part.split(' ')));
        for (inner_name, inner) in parts.filter_map(|part| part.split_once('=')) {
            if is_name(inner_name.trim())
                && NameKind::of(inner_name) == NameKind::Secret
                && !inner.starts_with("Bearer")
            {
                self.add_secret(name, &format!("{}=", inner_name.trim()), inner);
            }
        }
    }

    pub fn is_secret(&self, name: &str, value: &str) -> bool {
        let words = name_words(name);
        let ends_in = |endings: &[&str]| words.last().is_some_and(|word| endings.contains(&word.as_str()));
        let has = |wanted: &str| words.iter().any(|word| word == wanted);
        let is_key = || {
            let is_one_token = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+/=:".contains(&byte));
            let is_random = is_one_token && !value.contains("://") && looks_random(value.as_bytes());
            is_random && !ends_in(&IDENTIFIER_WORDS) && !is_public(name)
        };
        match NameKind::of(name) {
            NameKind::Public => false,
            // Knowing such an address is the secret.
            _ if has("WEBHOOK") && value.contains("://") => true,
            // Go's drivers take `user:password@tcp(host)/database`.
            _ if has("DSN") && !value.contains("://") => value.contains('@'),
            NameKind::Secret if self.suspects_all => true,
            // A bare `key` is as often a map's.
            NameKind::Secret if words.len() == 1 && ends_in(&["KEY", "KEYS"]) => {
                value.contains(|each: char| each.is_ascii_digit()) || is_key()
            }
            // A sentence is a form's label.
            NameKind::Secret if is_phrase(value) => !value.contains([' ', '/']),
            NameKind::Secret => true,
            NameKind::Doubtful if ends_in(&ADDRESS_WORDS) => has("SECRET") || !is_public_address(value),
            NameKind::Doubtful => is_key(),
            NameKind::Plain => self.suspects_all && value.len() >= MIN_UNNAMED_KEY_BYTES && is_key(),
        }
    }

    pub fn json(&mut self, name: &str, json: &Value) {
        self.json_at_depth(name, json, 0);
    }

    fn json_at_depth(&mut self, name: &str, json: &Value, depth: usize) {
        match json {
            _ if depth > MAX_JSON_DEPTH => {}
            Value::String(value) => self.value_at_depth(name, "", value, depth),
            Value::Array(items) => {
                // A program's arguments: `"--api-key", "..."`.
                let mut option = None;
                for item in items {
                    self.json_at_depth(option.unwrap_or(name), item, depth + 1);
                    option = item.as_str().and_then(|text| text.strip_prefix("--")).filter(|text| is_name(text));
                }
            }
            Value::Object(members) => {
                let own_name = members.get("name").and_then(Value::as_str).unwrap_or(name);
                for (key, member) in members {
                    self.json_at_depth(
                        if VALUE_MEMBERS.contains(&key.as_str()) { own_name } else { key },
                        member,
                        depth + 1,
                    );
                }
            }
            _ => {}
        }
    }

    /// What is a secret under any name. Knowing it, we can mask it where it has lost its shape.
    pub fn by_shape(&mut self, name: &str, text: &str) {
        self.key_bodies(name, text);
        self.url_passwords(name, text);
        if !is_public(name) {
            shapes::tokens(text.as_bytes()).into_iter().for_each(|(range, _)| self.add(name, &text[range]));
        }
    }

    /// Docker and npm keep `user:password` in base64.
    fn decoded_password(&mut self, name: &str, value: &str) {
        let decoded = BASE64_STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        if let Some((_, password)) = decoded.as_deref().and_then(|text| text.split_once(':')) {
            self.add_secret(name, "", password);
        }
    }

    /// The lines between a private key's `BEGIN` and `END`, also where each line break is written `\n`.
    fn key_bodies(&mut self, name: &str, text: &str) {
        for block in text.split("-----BEGIN ").skip(1) {
            let Some((_, body)) = block.split_once("-----").filter(|(kind, _)| kind.contains("PRIVATE KEY")) else {
                continue;
            };
            let body = body.split("-----END").next().unwrap_or_default().replace(r"\r", "").replace(r"\n", "\n");
            // A line with a colon is a header, such as `Proc-Type: 4,ENCRYPTED`.
            let lines = body.lines().filter(|line| !line.contains(':')).flat_map(str::split_whitespace);
            lines.filter(|line| line.len() >= 8 && !is_phrase(line)).for_each(|line| self.add(name, line));
        }
    }

    /// As in `https://rpc.example.com/v2/KEY`.
    fn keys_in_address(&mut self, name: &str, value: &str) {
        let path = value.split_once("://").and_then(|(_, rest)| rest.split_once('/')).map_or("", |(_, path)| path);
        let is_key = |part: &&str| part.len() >= MIN_UNNAMED_KEY_BYTES && looks_random(part.as_bytes());
        // In other files than env files, most such parts are the ids of resources.
        if self.suspects_all || name.eq_ignore_ascii_case("url") {
            let parts = path.split(['/', '?', '&', '=', '#', ' ']).filter(|part| !part.contains('.'));
            parts.filter(is_key).for_each(|key| self.add(name, key));
        }
    }

    fn url_passwords(&mut self, name: &str, text: &str) {
        for rest in text.split("://").skip(1) {
            let url = rest.split(|each: char| each.is_whitespace() || each == '"').next().unwrap_or_default();
            // People leave `@`, `#` and even `/` in passwords unescaped, but a `/` after a port begins the path.
            let authority = url.split('/').next().unwrap_or_default();
            let is_cut_short = authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
            let may_hold_user = if authority.contains('@') || !is_cut_short { authority } else { url };
            let Some((user_info, _)) = may_hold_user.rsplit_once('@') else { continue };
            let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
            if password != user {
                self.add_secret(name, &format!("://{user}:"), password);
                self.add_secret(name, "", &percent_decode_str(password).decode_utf8_lossy());
            }
            // A token in the user's place.
            if user.len() >= MIN_UNNAMED_KEY_BYTES && Strength::of(password) == Strength::NoSecret && !is_phrase(user) {
                self.add_secret(name, "", user);
            }
        }
    }
}

/// Frameworks put the variables with these prefixes into the page that they serve.
fn is_public(name: &str) -> bool {
    ["NEXT_PUBLIC_", "PUBLIC_", "EXPO_PUBLIC_"].iter().any(|prefix| name.starts_with(prefix))
        || NameKind::of(name) == NameKind::Public
}

/// Such as `http://localhost:3000/api/auth`: no part of it could be a key, and the source is full of it.
fn is_public_address(value: &str) -> bool {
    let is_plain_part = |part: &str| is_word(part.strip_suffix(|it: char| it.is_ascii_digit()).unwrap_or(part));
    let is_plain = |url: Url| url.has_host() && url.path().split(['/', '-', '_', '.']).all(is_plain_part);
    value.starts_with(['/', '$']) || !value.contains(['@', '?', '#']) && Url::parse(value).is_ok_and(is_plain)
}

fn is_key_boundary(line: &str) -> bool {
    line.starts_with("-----") && line.ends_with("-----") && line.matches("-----").count() == 2
}
