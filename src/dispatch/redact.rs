//! Removes credentials and e-mail addresses from text that is about to be logged.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use crate::{guard::secrets::MARKER_START, settings::is_secret_variable};

const REDACTED: &str = "[redacted]";

/// In each alternative the group, if there is one, is the label before the secret, and stays.
static CREDENTIAL_PATTERNS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let value = r#"(?:"[^"]*"?|'[^']*'?|[^\s"'&;]+)"#;
    let label = r"(?i:key|token|secret|passw(?:or)?d|passphrase|pass\b|_pwd?\b|credential)";
    let alternatives = [
        // Matched only so that its "secret:" is not taken for a label.
        r"\[secret:[\w.-]+\]".to_owned(),
        r"-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*)".to_owned(),
        r#"((?i:authorization|cookie)["']?\s*[:=]\s*["']?)[^"'\n]+"#.to_owned(),
        r"(\b(?i:bearer)\s+)[\w.~+/=-]+".to_owned(),
        r"(://)[^\s/@]+@".to_owned(),
        format!(r#"({label}[\w-]*\\?["']?\s*[:=]\s*\\?){value}"#),
        format!(r"(--[\w-]*{label}\s+){value}"),
        r#"(\s(?:-u|--user)[\s=]*["']?[\w.@-]*[A-Za-z][\w.@-]*:)[^\s"']+"#.to_owned(),
        format!(r"(\b(?:sshpass|mysql\w*|login)\b[^\n;|]*?\s-p\s*){value}"),
        r"\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|AIza|A[KS]IA)[\w-]{12,}"
            .to_owned(),
        r"\beyJ[\w-]+\.[\w-]+\.[\w-]*".to_owned(),
        r"[\w.%+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}\b".to_owned(),
    ];
    Regex::new(&format!("(?-u){}", alternatives.join("|"))).ok()
});

/// The values of this process's own secret-looking variables, whatever their shape.
static OWN_SECRETS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let secret = std::env::vars_os().filter(|(name, value)| is_secret_variable(name, value));
    secret.filter_map(|(_, value)| value.into_string().ok()).filter(|value| value.len() >= 8).collect()
});

/// Goes by shape and by label, so it also finds what is in no secret file.
pub fn redact(text: &str) -> String {
    let text = OWN_SECRETS
        .iter()
        .filter(|secret| secret.len() <= text.len())
        .fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED));
    // Every pattern needs a separator or a long word, so plain names and commands never pay for building them.
    let mut words = text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    if !text.contains([':', '=', '-', '@'])
        && words.all(|word| word.len() < 15)
        && !text.to_ascii_lowercase().contains("bearer")
        && !text.contains("eyJ")
    {
        return text;
    }
    let Some(secrets) = &*CREDENTIAL_PATTERNS else { return REDACTED.to_owned() };
    let redacted = secrets.replace_all(text.as_bytes(), |found: &Captures<'_>| {
        if found[0].starts_with(MARKER_START.as_bytes()) {
            return found[0].to_vec();
        }
        let label = found.iter().skip(1).flatten().next().map_or(&[][..], |label| label.as_bytes());
        [label, REDACTED.as_bytes()].concat()
    });
    String::from_utf8_lossy(&redacted).into_owned()
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn credentials_go_and_their_labels_stay() {
        for (text, wanted) in [
            ("curl -H 'Authorization: Basic dXNlcg==' x", "curl -H 'Authorization: [redacted]' x"),
            ("echo Bearer abc", "echo Bearer [redacted]"),
            ("API_KEY=abc DB_PASSWORD='a b' run", "API_KEY=[redacted] DB_PASSWORD=[redacted] run"),
            ("PGPASS=abc DB_PWD=abc run --pass abc", "PGPASS=[redacted] DB_PWD=[redacted] run --pass [redacted]"),
            (r#"{"token": "abc"}"#, r#"{"token": [redacted]}"#),
            ("tool --api-key abc --verbose", "tool --api-key [redacted] --verbose"),
            ("git clone https://me:pw@example.com/r", "git clone https://[redacted]example.com/r"),
            ("curl -u me:pw x", "curl -u me:[redacted] x"),
            ("mysql -u me -phunter2 db", "mysql -u me -p[redacted] db"),
            ("echo ghp_0123456789abcdef", "echo [redacted]"),
            ("mail a.b+c@example.org", "mail [redacted]"),
        ] {
            assert_eq!(redact(text), wanted);
        }
    }

    #[test]
    fn ordinary_commands_are_untouched() {
        for text in [
            "ls -la src/é.rs",
            "npm i left-pad@1.3.0",
            "mkdir -p keys",
            "docker run -u 1000:1000 x",
            "echo [secret:API_TOKEN]",
            "**/*.rs",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
