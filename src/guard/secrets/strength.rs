//! Whether a text that stands where a secret would is one, and whether it could be told from the words of the source.

use crate::settings::looks_random;

/// Anything shorter turns up in other text by chance.
const MIN_STRONG_CHARS: usize = 6;
/// From this length, neither a number nor one word turns up by chance.
const MIN_RARE_WORD_CHARS: usize = 12;
/// The same for several words, such as `access_token`.
const MIN_RARE_PHRASE_CHARS: usize = 16;

/// What templates and development set-ups have in a password's place.
#[rustfmt::skip]
const COMMON_WORDS: [&str; 45] = [
    "password", "passwd", "pass", "pwd", "pw", "secret", "token", "key", "apikey", "value", "string", "user", "username",
    "admin", "root", "guest", "test", "testing", "dev", "development", "local", "default", "demo", "dummy", "fake",
    "foo", "bar", "baz", "abc", "postgres", "mysql", "redis", "mongo", "minio", "minioadmin", "true", "false", "yes",
    "no", "on", "off", "none", "null", "disabled", "x-oauth-basic",
];

/// Words that ask the reader to fill something in.
const INSTRUCTIONS: [&str; 9] =
    ["your", "change", "changeme", "changethis", "replace", "placeholder", "example", "redacted", "todo"];
const BLANKS: [&str; 6] = ["xxxx", "XXXX", "***", "...", "…", "EXAMPLE"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// A placeholder, a reference, a path, or a password that everybody knows.
    NoSecret,
    /// Masking it everywhere would riddle the source.
    Weak,
    Strong,
}

impl Strength {
    pub fn of(value: &str) -> Self {
        let length = value.chars().count();
        let is_common = |text: &str| COMMON_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
        let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
        if length < 3 || (is_number && length < 4) || is_common(value) || is_placeholder(value) || is_location(value) {
            return Self::NoSecret;
        }
        let is_weak = if is_number || is_word(value) || is_common(value.trim_end_matches(char::is_numeric)) {
            length < MIN_RARE_WORD_CHARS
        } else if is_phrase(value) {
            length < MIN_RARE_PHRASE_CHARS
        } else {
            length < MIN_STRONG_CHARS
        };
        if is_weak { Self::Weak } else { Self::Strong }
    }
}

/// Such as `postgres` or `Password`.
pub fn is_word(value: &str) -> bool {
    let is_in_one_case = value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
        || value.bytes().all(|byte| byte.is_ascii_uppercase());
    let can_be_said = value.to_ascii_lowercase().split(['a', 'e', 'i', 'o', 'u', 'y']).all(|run| run.len() <= 4);
    value.bytes().all(|byte| byte.is_ascii_alphabetic()) && is_in_one_case && can_be_said
}

/// Such as `shop_api` or `state/network.tfstate`.
pub fn is_phrase(value: &str) -> bool {
    value.split(['_', '-', '.', '/', ':', ' ']).all(is_word)
}

pub fn has_blank(value: &str) -> bool {
    BLANKS.iter().any(|blank| value.contains(blank))
}

fn is_placeholder(value: &str) -> bool {
    let instructs = |word: &str| INSTRUCTIONS.iter().any(|each| each.eq_ignore_ascii_case(word));
    let has_instruction = value.split(|each: char| !each.is_ascii_alphabetic()).any(instructs);
    let is_repeated = value.bytes().all(|byte| value.as_bytes().first() == Some(&byte));
    let is_unfilled = (has_instruction && !value.contains("://")) || has_blank(value);
    is_reference(value) || is_repeated || (is_unfilled && !looks_random(value.as_bytes()))
}

/// Such as `${OTHER}`, `$(command)`, `{{ .Values.key }}` or `<key>`, which only says where the value comes from.
pub fn is_reference(value: &str) -> bool {
    let is_variable = |name: &str| !name.is_empty() && name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
    let brackets =
        [("${", "}"), ("$(", ")"), ("{", "}"), ("#{", "}"), ("%(", ")s"), ("%", "%"), ("<", ">"), ("[", "]")];
    let is_enclosed = |(open, close): (&str, &str)| value.starts_with(open) && value.ends_with(close);
    value.strip_prefix('$').is_some_and(is_variable)
        || brackets.into_iter().any(is_enclosed)
        || ["op://", "vault:", "arn:"].iter().any(|scheme| value.starts_with(scheme))
}

/// A file's path. A key in base64 can start with a slash too.
fn is_location(value: &str) -> bool {
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start)) && value[1..].contains('/');
    let is_key_file = [".json", ".pem", ".key", ".p12", ".jks"].iter().any(|ending| value.ends_with(ending));
    is_key_file || (is_path && !looks_random(value.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_source_would_not_hold_is_strong() {
        for (values, wanted) in [
            (
                "postgres Password 12 ${OTHER} $OTHER <token> your-api-key-here xxxx ./certs/a keys/sa.json",
                Strength::NoSecret,
            ),
            ("sunshine shop_api access_token admin123 2468 a1b2", Strength::Weak),
            (
                "Xk4!p9z hunter2 qhaneoturiksape correct-horse-battery dummy-01 $ecret-77 /4f9a1c77/e2b0",
                Strength::Strong,
            ),
        ] {
            for value in values.split(' ') {
                assert_eq!(Strength::of(value), wanted, "{value}");
            }
        }
    }
}
