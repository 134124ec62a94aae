//! The ways in which programs print a value.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A longer value is a line of a key, which nobody encodes by itself.
const MAX_BASE64_ENCODED_BYTES: usize = 60;

/// The spellings of `value` that differ from it.
pub fn spellings(value: &str) -> Vec<String> {
    let mut all = Vec::new();
    if value.len() <= MAX_BASE64_ENCODED_BYTES {
        // As in a Kubernetes secret.
        all.push(BASE64_STANDARD_NO_PAD.encode(value));
    }
    if value.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')) {
        // As a host's name. Without a digit, that could be a word of the source.
        if value.bytes().any(|byte| byte.is_ascii_uppercase()) && value.bytes().any(|byte| byte.is_ascii_digit()) {
            all.push(value.to_ascii_lowercase());
        }
        return all;
    }
    let json = backslashed(value, "\"\\");
    let in_url = utf8_percent_encode(value, RESERVED).to_string();
    let html = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    all.extend([
        // JSON as Python, PHP and Go write it.
        with_code_units(&json, |each| !each.is_ascii()),
        with_code_units(&json, |each| !each.is_ascii()).replace('/', "\\/"),
        with_code_units(&json, |each| "<>&".contains(each)),
        json,
        // Python's strings and bytes.
        backslashed(value, "\\"),
        value.as_bytes().escape_ascii().to_string(),
        // A shell's `export -p` and `set -x`.
        backslashed(value, "\"\\$`"),
        value.replace('\'', r"'\''"),
        in_url.replace("%20", "+"),
        in_url,
        html.replace('\'', "&#x27;"),
        html.replace('\'', "&#39;"),
    ]);
    all.retain(|spelling| spelling != value);
    all.sort();
    all.dedup();
    all
}

fn backslashed(value: &str, special: &str) -> String {
    let mut escaped = String::new();
    for each in value.chars() {
        if special.contains(each) {
            escaped.push('\\');
        }
        escaped.push(each);
    }
    escaped
}

fn with_code_units(value: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for each in value.chars() {
        if is_escaped(each) {
            for unit in each.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(each);
        }
    }
    escaped
}
