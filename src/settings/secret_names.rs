//! What a setting's name says about its value: whether that is a secret.

use std::ffi::OsStr;

const MARKERS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL"];

/// What may follow a marker in the same word, as in `ACCESSKEYID`.
const ENDINGS: [&str; 14] =
    ["", "S", "ID", "FILE", "PATH", "DATA", "VALUE", "STRING", "BASE", "B", "HASH", "PAIR", "JSON", "PEM"];

/// These give a word away if it also holds a marker, as in `KEYSTOREPWD`.
const PASSWORD_ENDINGS: [&str; 5] = ["PASS", "PASSWD", "PWD", "PW", "PHRASE"];

/// These give a word away wherever in it they stand.
const UNMISTAKABLE: [&str; 7] = ["PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "ACCESSKEY", "PRIVATEKEY"];

/// These name a secret at the end of a name, as in `DB_PASS`, and often something else before, as in `AUTH_MODE`.
const LAST_WORDS: [&str; 11] =
    ["PASS", "PW", "PWD", "PGPASS", "DBPASS", "AUTH", "AUTHORIZATION", "SALT", "PEPPER", "PAT", "MNEMONIC"];

/// Ordinary words that end like a marker.
const LOOKALIKES: [&str; 7] = ["MONKEY", "DONKEY", "TURKEY", "HOCKEY", "JOCKEY", "WHISKEY", "HOTKEY"];

/// At the end of a name, these only say which of several secrets it is.
const STAGES: [&str; 10] = ["PROD", "PRODUCTION", "STAGING", "DEV", "TEST", "LOCAL", "LIVE", "OLD", "NEW", "V"];

/// After the word for a secret, these say that the value is something about it, as in `CACHE_KEY_PREFIX`.
#[rustfmt::skip]
const ATTRIBUTES: [&str; 58] = [
    "NAME", "NAMES", "PREFIX", "SUFFIX", "FIELD", "COLUMN", "HEADER", "PARAM", "LABEL", "ALIAS", "REF", "ARN", "USER",
    "FILE", "FILES", "PATH", "DIR", "LOCATION", "URL", "URI", "ENDPOINT", "HOST", "PORT", "REGION", "DOMAIN", "ENV",
    "TYPE", "MODE", "FORMAT", "METHOD", "ALGORITHM", "ALG", "BACKEND", "PROVIDER", "MANAGER", "HELPER", "COMMAND",
    "TTL", "TIMEOUT", "LIFETIME", "EXPIRY", "EXPIRES", "EXPIRE", "EXPIRATION", "SECONDS", "MINUTES", "DAYS",
    "LENGTH", "SIZE", "LIMIT", "COUNT", "BUDGET", "ENABLED", "REQUIRED", "ISSUER", "AUDIENCE", "SCOPE", "VERSION",
];

/// Directly before `KEY` or `TOKEN`, these make it a word of databases or of language models.
#[rustfmt::skip]
const OTHER_SENSES: [&str; 22] = [
    "SORT", "CACHE", "PRIMARY", "FOREIGN", "PARTITION", "RANGE", "ROUTING", "LOOKUP", "GROUP", "INDEX", "ORDER", "JOIN",
    "OBJECT", "IDEMPOTENCY", "MAX", "MIN", "NUM", "PER", "EOS", "BOS", "PAD", "STOP",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameKind {
    /// Such as `PORT`, `TOKENIZERS_PARALLELISM` or `KEYCLOAK_URL`.
    Plain,
    /// Such as `STRIPE_PUBLISHABLE_KEY`: it may look like a secret, and is meant to be seen.
    Public,
    /// Such as `SORT_KEY` or `AUTH_HEADER`: the value decides.
    Doubtful,
    /// Such as `GH_TOKEN`, `APIKEY` or `DB_PASS`.
    Secret,
}

impl NameKind {
    pub fn of(name: &str) -> Self {
        let mut words = name_words(name);
        while words.last().is_some_and(|word| STAGES.contains(&word.as_str())) {
            words.pop();
        }
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let Some(at) = words.iter().rposition(|word| is_secret_word(word) || LAST_WORDS.contains(word)) else {
            return Self::Plain;
        };
        let (before, word, after) = (&words[..at], words[at], &words[at + 1..]);
        let has_two_senses = matches!(word, "KEY" | "KEYS" | "TOKEN");
        if name == "PWD" {
            Self::Plain
        } else if has_two_senses && before.iter().any(|word| matches!(*word, "PUBLIC" | "PUBLISHABLE")) {
            Self::Public
        } else if word == "TOKENS" && !before.last().is_some_and(|word| matches!(*word, "API" | "AUTH" | "ACCESS"))
            || has_two_senses && before.last().is_some_and(|word| OTHER_SENSES.contains(word))
            || after.iter().any(|word| ATTRIBUTES.contains(word))
            || LAST_WORDS.contains(&word) && !after.is_empty() && !before.iter().any(|word| is_secret_word(word))
        {
            Self::Doubtful
        } else {
            Self::Secret
        }
    }
}

/// Whether a variable is one to keep from commands and logs.
pub fn is_secret_variable(name: &OsStr, value: &OsStr) -> bool {
    let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
    let is_switch = ["0", "1", "true", "false", "yes", "no", "on", "off"].contains(&value.to_lowercase().as_str());
    match NameKind::of(&name) {
        NameKind::Secret => !is_switch && name != "MCP_SECRETS",
        NameKind::Doubtful => !value.starts_with('/') && looks_random(value.as_bytes()),
        NameKind::Plain | NameKind::Public => false,
    }
}

fn is_secret_word(word: &str) -> bool {
    let ends_in_marker =
        |stem: &str| MARKERS.iter().any(|marker| stem.ends_with(marker)) && !LOOKALIKES.contains(&stem);
    let holds_marker = MARKERS.iter().any(|marker| word.contains(marker));
    ENDINGS.iter().filter_map(|ending| word.strip_suffix(ending)).any(ends_in_marker)
        || UNMISTAKABLE.iter().any(|part| word.contains(part))
        || (holds_marker && PASSWORD_ENDINGS.iter().any(|ending| word.ends_with(ending)))
        || (word.contains("SECRET") && !word.contains("SECRETAR"))
        || (word.contains("TOKEN") && !word.contains("TOKENIZ") && !word.contains("TOKENIS"))
}

/// Whether some stretch of `text` was made by a machine: digits and letters, or the two cases, keep taking turns.
pub fn looks_random(text: &[u8]) -> bool {
    text.split(|byte| !byte.is_ascii_alphanumeric()).any(|run| {
        let turns =
            |is_turn: fn(u8, u8) -> bool| run.array_windows().filter(|[one, next]| is_turn(*one, *next)).count();
        let capitals = run.iter().filter(|byte| byte.is_ascii_uppercase()).count();
        let mixes_digits = turns(|one, next| one.is_ascii_digit() != next.is_ascii_digit()) >= 3;
        let mixes_cases = turns(|one, next| one.is_ascii_lowercase() && next.is_ascii_uppercase()) >= 3;
        (run.len() >= 7 && mixes_digits) || (run.len() >= 12 && mixes_cases && capitals * 3 >= run.len())
    })
}

/// The words of a name in upper case: `myApi_key2` has `MY`, `API` and `KEY`.
pub fn name_words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let is_one_word = |left: &char, right: &char| {
        left.is_alphabetic() && right.is_alphabetic() && !(left.is_lowercase() && right.is_uppercase())
    };
    let words = letters.chunk_by(is_one_word).filter(|word| word[0].is_alphabetic());
    words.map(|word| word.iter().map(char::to_ascii_uppercase).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_their_words() {
        let secret = "GH_TOKEN APIKEY api_key apiKey PGPASSWORD AWS_ACCESS_KEY_ID ACCESSKEYID SECRETKEY KEY2 SSH_KEYS \
                      GOOGLE_APPLICATION_CREDENTIALS GITHUBTOKEN npm_config__authToken SECRETSTUFF MYAPIKEYPROD KEYFILE \
                      KEYSTORE_PASS KEYSTOREPWD KEYPHRASE KEYPASS SSHKEYB64 GCPKEYJSON TOKENPROD GHTOKENV2 DB_PASS \
                      MYSQL_PWD GITHUB_PAT NPM_AUTH GPG_PASSPHRASE DB_PASS_PROD SECRET_KEY_BASE CACHE_PASSWORD";
        let plain = "TOKENIZERS_PARALLELISM KEYCLOAK_URL KEYBOARD_LAYOUT MONKEY_PATCH PYTHON_KEYRING_BACKEND HOTKEYS \
                     SECRETARY_NAME KEYWORDS PATH PWD OLDPWD XAUTHORITY GIT_AUTHOR_NAME";
        let doubtful = "MAX_TOKENS MAX_NEW_TOKENS SORT_KEY CACHE_KEY_PREFIX TOKEN_COOKIE_NAME SSH_AUTH_SOCK AUTH_MODE \
                        PASSWORD_MIN_LENGTH TLS_KEY_FILE MCP_PASS_ENV EOS_TOKEN";
        for (names, wanted) in [
            (secret, NameKind::Secret),
            (plain, NameKind::Plain),
            (doubtful, NameKind::Doubtful),
            ("NEXT_PUBLIC_MAPS_KEY STRIPE_PUBLISHABLE_KEY", NameKind::Public),
        ] {
            for name in names.split_whitespace() {
                assert_eq!(NameKind::of(name), wanted, "{name}");
            }
        }
    }

    #[test]
    fn a_value_settles_a_doubt() {
        let is_secret = |name: &str, value: &str| is_secret_variable(name.as_ref(), value.as_ref());
        assert!(is_secret("PRIMARY_KEY", "4f9a1c77e2b0") && is_secret("DB_PASS", "word"));
        assert!(!is_secret("PRIMARY_KEY", "user_id") && !is_secret("USE_AUTH", "True"));
        assert!(!is_secret("SSH_AUTH_SOCK", "/tmp/ssh-4f9a1c77e2b0/agent.1"));
    }
}
