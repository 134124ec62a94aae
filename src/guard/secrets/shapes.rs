//! Secrets that give themselves away, in any text: vendors' tokens, private keys, passwords in URLs and headers, and
//! `NAME=value` as an env file or `env` prints it.
//!
//! Every result is searched, so this compiles no pattern, and looks closely only where a cheap scan has hit.

use std::ops::Range;

use memchr::memmem;

use super::strength::{Strength, has_blank, is_phrase};
use crate::settings::{NameKind, looks_random};

/// How much text on each side of a cut is searched for a shape that the cut splits. An RSA key of 4,096 bits fits.
pub const REACH_BYTES: usize = 4096;

/// No token in [`TOKENS`] is shorter.
const MIN_TOKEN_BYTES: usize = 20;
/// Between two lines of a private key there may be quotes, a line's number or a file's name, and no more than this.
const MAX_KEY_GAP_BYTES: usize = 200;
const MAX_KEY_BYTES: usize = 16 << 10;
const MAX_VALUE_BYTES: usize = 1024;

/// The prefixes that vendors document, each with a marker's name and the least length of the whole token.
#[rustfmt::skip]
const TOKENS: [(&str, &[&str], usize); 41] = [
    ("1password-token", &["ops_eyJ"], 200),
    ("age-key", &["AGE-SECRET-KEY-1"], 60),
    ("api-key", &["sk-"], 30), // OpenAI, Anthropic, and the many who copy them
    ("artifactory-key", &["AKCp"], 73),
    ("atlassian-token", &["ATATT3"], 60),
    ("aws-key-id", &["AKIA", "ASIA"], 20),
    ("bedrock-key", &["ABSK", "bedrock-api-key-"], 100),
    ("brevo-key", &["xkeysib-"], 80),
    ("crates-token", &["cio"], 35),
    ("databricks-token", &["dapi"], 36),
    ("digitalocean-token", &["dop_v1_", "doo_v1_", "dor_v1_"], 60),
    ("docker-token", &["dckr_pat_", "dckr_oat_"], 30),
    ("doppler-token", &["dp.pt.", "dp.st.", "dp.sa.", "dp.ct."], 40),
    ("fly-token", &["fo1_", "fm1a_", "fm1r_", "fm2_"], 45),
    ("github-token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], 30),
    ("gitlab-token", &["glpat-", "gldt-", "glrt-", "glptt-", "glcbt-", "glagent-", "gloas-", "glsoat-"], 25),
    ("google-key", &["AIza", "GOCSPX-", "ya29."], 35),
    ("grafana-token", &["glsa_", "glc_"], 36),
    ("groq-key", &["gsk_"], 40),
    ("heroku-key", &["HRKU-"], 40),
    ("hugging-face-token", &["hf_", "api_org_"], 33),
    ("jwt", &["eyJ"], 60),
    ("linear-key", &["lin_api_"], 40),
    ("notion-token", &["ntn_"], 46),
    ("npm-token", &["npm_"], 36),
    ("perplexity-key", &["pplx-"], 50),
    ("planetscale-token", &["pscale_tkn_", "pscale_oauth_", "pscale_pw_"], 42),
    ("postman-key", &["PMAK-"], 60),
    ("pulumi-token", &["pul-"], 44),
    ("pypi-token", &["pypi-"], 60),
    ("rubygems-key", &["rubygems_"], 50),
    ("sendgrid-key", &["SG."], 60),
    ("sentry-token", &["sntrys_", "sntryu_"], 64),
    ("shopify-token", &["shpat_", "shpca_", "shppa_", "shpss_"], 38),
    ("slack-token", &["xoxb-", "xoxp-", "xoxe-", "xoxe.", "xapp-", "xoxa-", "xoxr-", "xoxs-"], 30),
    ("sourcegraph-token", &["sgp_"], 44),
    ("square-token", &["sq0atp-"], 29),
    ("stripe-key", &["sk_live_", "sk_test_", "sk_prod_", "rk_live_", "rk_test_", "rk_prod_", "whsec_"], 24),
    ("supabase-key", &["sbp_", "sb_secret_"], 36),
    ("vault-token", &["hvs.", "hvb."], 28),
    ("xai-key", &["xai-"], 60),
];

/// Addresses whose path is a secret.
const WEBHOOKS: [&str; 2] = ["hooks.slack.com/services/", "discord.com/api/webhooks/"];

/// Where a secret is, and what kind it is.
pub type Shape<'a> = (Range<usize>, &'a str);

/// In no order. They may overlap, and none holds a line break.
pub fn find(bytes: &[u8]) -> Vec<Shape<'_>> {
    let mut found = tokens(bytes);
    found.extend(key_lines(bytes).into_iter().map(|line| (line, "private-key")));
    found.extend(memmem::find_iter(bytes, "://").filter_map(|at| in_url(bytes, at + 3)));
    for scheme in ["Bearer ", "Basic ", "AUTHORIZATION: basic "] {
        let starts = memmem::find_iter(bytes, scheme).map(|at| at + scheme.len());
        let values = starts.map(|start| run_from(bytes, start, |byte| is_base64(byte) || byte == b'.'));
        let secret = values.filter(|value| value.len() >= 16 && looks_random(&bytes[value.clone()]));
        found.extend(secret.map(|value| (value, "authorization")));
    }
    found.extend(memchr::memchr_iter(b'=', bytes).filter_map(|at| assigned(bytes, at)));
    found
}

/// Where a token, or a URL's password, begins that the end of `bytes` may have cut short.
pub fn begun_at_end(bytes: &[u8]) -> Option<usize> {
    let word = run_before(bytes, bytes.len(), |byte| !ends_value(byte));
    let is_token = |start: &usize| starts_word(bytes, *start) && vendor_of(&bytes[*start..]).is_some();
    let token = run_before(bytes, bytes.len(), is_token_byte).find(is_token);
    let password = memmem::rfind(&bytes[word.clone()], b"://").and_then(|at| {
        let authority = &bytes[word.start + at + 3..];
        let password = &authority[memchr::memchr(b':', authority)? + 1..];
        let is_over = authority.contains(&b'@') || authority.contains(&b'/');
        let is_port = !password.iter().any(u8::is_ascii_alphabetic);
        if is_over || is_port { None } else { Some(bytes.len() - password.len()) }
    });
    let value =
        word.filter(|at| bytes[*at] == b'=').find(|at| secret_name_before(bytes, *at).is_some()).map(|at| at + 1);
    [token, password, value].into_iter().flatten().min()
}

pub fn tokens(bytes: &[u8]) -> Vec<Shape<'static>> {
    let mut found = Vec::new();
    let mut probe = MIN_TOKEN_BYTES - 1;
    // Every run that is long enough holds one of the probed bytes.
    while let Some(byte) = bytes.get(probe) {
        if is_token_byte(*byte) {
            let start = bytes[..probe].iter().rposition(|byte| !is_token_byte(*byte)).map_or(0, |at| at + 1);
            probe += bytes[probe..].iter().take_while(|byte| is_token_byte(**byte)).count();
            let mut from = start;
            while from + MIN_TOKEN_BYTES <= probe {
                let token = token_at(bytes, from);
                from = token.as_ref().map_or(from + 1, |(range, _)| range.end);
                found.extend(token);
            }
        }
        probe += MIN_TOKEN_BYTES;
    }
    found
}

fn token_at(bytes: &[u8], start: usize) -> Option<Shape<'static>> {
    if !starts_word(bytes, start) {
        return None;
    }
    let (name, prefix, least) = vendor_of(&bytes[start..])?;
    let has_dots = prefix.contains('.') || matches!(name, "jwt" | "gitlab-token");
    let in_base64 = matches!(name, "1password-token" | "bedrock-key" | "fly-token" | "grafana-token" | "sentry-token");
    let belongs = |byte| if in_base64 { is_base64(byte) } else { is_token_byte(byte) && (has_dots || byte != b'.') };
    let body = run_from(bytes, start + prefix.len(), belongs);
    let text = str::from_utf8(&bytes[body.clone()]).ok()?.trim_end_matches('.');
    let is_made_up = match name {
        "aws-key-id" => text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()),
        "jwt" => text.matches('.').count() == 2 && text.contains(".eyJ"),
        // These prefixes are so short that base64 and hashes begin with them by chance.
        "artifactory-key" | "crates-token" | "databricks-token" => {
            prefix.len() + text.len() == least && looks_random(text.as_bytes())
        }
        _ => text.split(['-', '_', '.']).any(|part| part.len() >= 8 && looks_random(part.as_bytes())),
    };
    let is_token = prefix.len() + text.len() >= least && is_made_up && !has_blank(text);
    if is_token { Some((start..body.start + text.len(), name)) } else { None }
}

fn vendor_of(text: &[u8]) -> Option<(&'static str, &'static str, usize)> {
    let starts = |prefix: &str| text.first() == prefix.as_bytes().first() && text.starts_with(prefix.as_bytes());
    TOKENS.iter().find_map(|(name, prefixes, least)| Some((*name, *prefixes.iter().find(|it| starts(it))?, *least)))
}

/// Also after an escape that ends in a letter or a digit, such as `\n` or `%3D`.
fn starts_word(bytes: &[u8], at: usize) -> bool {
    match bytes[..at] {
        [] | [.., b'\\', b'n' | b't' | b'r'] | [.., b'%', _, _] => true,
        // A plus is a diff's sign at the start of a line, and else may be base64.
        [b'+'] | [.., b'\n', b'+'] => true,
        [.., before] => !before.is_ascii_alphanumeric() && before != b'+',
    }
}

/// The lines of base64 that follow a private key's `BEGIN`, or lead up to its `END`, however they are quoted.
pub fn key_lines(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut lines = Vec::new();
    for at in memmem::find_iter(bytes, "PRIVATE KEY") {
        let label = &bytes[run_before(bytes, at, |byte| byte.is_ascii_uppercase() || b" 0123456789".contains(&byte))];
        if label.trim_ascii_start().starts_with(b"BEGIN ") {
            let start = run_from(bytes, at, |byte| byte.is_ascii_uppercase() || byte == b' ').end;
            let start = run_from(bytes, start, |byte| byte == b'-').end;
            let body = &bytes[start..bytes.len().min(start + MAX_KEY_BYTES)];
            let body = start..start + memmem::find(body, b"-----").unwrap_or(body.len());
            let mut end = start;
            let is_near = |line: &Range<usize>| line.start - std::mem::replace(&mut end, line.end) <= MAX_KEY_GAP_BYTES;
            lines.extend(base64_lines(bytes, body).into_iter().take_while(is_near));
        } else if label.trim_ascii_start().starts_with(b"END ") {
            let end = run_before(bytes, at - label.len(), |byte| byte == b'-').start;
            let from = end.saturating_sub(MAX_KEY_BYTES);
            let body = from + memmem::rfind(&bytes[from..end], b"-----").map_or(0, |at| at + 5)..end;
            let mut start = end;
            let is_near =
                |line: &Range<usize>| std::mem::replace(&mut start, line.start) - line.end <= MAX_KEY_GAP_BYTES;
            lines.extend(base64_lines(bytes, body).into_iter().rev().take_while(is_near));
        }
    }
    lines.sort_by_key(|line| line.start);
    lines.dedup();
    lines
}

/// Whether `at` lies in a certificate or a public key, which shares long stretches with its private key.
pub fn is_in_public_block(bytes: &[u8], at: usize) -> bool {
    let before = &bytes[at.saturating_sub(REACH_BYTES)..at];
    let Some(start) = memmem::rfind(before, b"-----BEGIN ") else { return false };
    let holds = |text: &str| memmem::find(&before[start..], text.as_bytes()).is_some();
    (holds("CERTIFICATE") || holds("PUBLIC KEY")) && !holds("-----END")
}

fn base64_lines(bytes: &[u8], within: Range<usize>) -> Vec<Range<usize>> {
    let (mut lines, mut start) = (Vec::new(), within.start);
    for run in bytes[within].split(|byte| !is_base64(*byte) || matches!(byte, b'-' | b'_')) {
        // Neither the `n` of `\n` nor the sign of a diff's added line is a part of the key.
        let skipped = usize::from(run.starts_with(b"+") || bytes[..start].ends_with(b"\\"));
        if run.len() >= 60 || (run.len() >= 12 && looks_random(run)) {
            lines.push(start + skipped..start + run.len());
        }
        start += run.len() + 1;
    }
    lines
}

/// `start` follows the `://`.
fn in_url(bytes: &[u8], start: usize) -> Option<Shape<'static>> {
    if let Some(address) = WEBHOOKS.iter().find(|address| bytes[start..].starts_with(address.as_bytes())) {
        let path = run_from(bytes, start + address.len(), |byte| is_token_byte(byte) || byte == b'/');
        return if looks_random(&bytes[path.clone()]) { Some((path, "webhook")) } else { None };
    }
    let authority = &bytes[run_from(bytes, start, |byte| !ends_value(byte) && !b"/?".contains(&byte))];
    let (user_info, host) = str::from_utf8(authority).ok()?.rsplit_once('@')?;
    let end = start + user_info.len();
    let Some((user, password)) = user_info.split_once(':').filter(|(_, it)| Strength::of(it) > Strength::NoSecret)
    else {
        // A token can stand in the user's place.
        let user = user_info.split(':').next()?;
        let is_token = user.len() >= MIN_TOKEN_BYTES && looks_random(user.as_bytes()) && !is_code(user);
        return if is_token { Some((start..start + user.len(), "url-token")) } else { None };
    };
    // Tests and manuals are full of passwords that are words, for hosts that do not exist.
    let is_real_host =
        host.contains('.') && !["example", ".test", ".local", "127.0."].iter().any(|it| host.contains(it));
    let is_word = Strength::of(password) == Strength::Weak || is_phrase(password);
    let is_secret = password != user && !is_code(password) && (!is_word || (is_real_host && password.len() >= 6));
    if is_secret { Some((end - password.len()..end, "url-password")) } else { None }
}

/// The value after the `=` at `at`, if it follows the name of a secret in capitals and is no word.
fn assigned(bytes: &[u8], at: usize) -> Option<Shape<'_>> {
    let name = secret_name_before(bytes, at)?;
    let start = at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'"' | b'\'')));
    let value = run_from(bytes, start, |byte| !ends_value(byte) && byte != b';' && byte != b',');
    let text = str::from_utf8(&bytes[value]).ok()?.trim_end_matches(['.', ')']);
    let mixes = text.contains(|each: char| each.is_ascii_digit()) && text.contains(char::is_alphabetic);
    let is_key_like = (mixes && text.len() >= 8) || looks_random(text.as_bytes());
    let is_secret = is_key_like && !is_code(text) && !has_blank(text) && Strength::of(text) == Strength::Strong;
    if is_secret { Some((start..start + text.len(), name)) } else { None }
}

fn secret_name_before(bytes: &[u8], at: usize) -> Option<&str> {
    let name = run_before(bytes, at, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    // A bare `KEY=value` is how manuals spell any variable.
    if name.len() < 5 || !starts_word(bytes, name.start) {
        return None;
    }
    str::from_utf8(&bytes[name]).ok().filter(|name| NameKind::of(name) == NameKind::Secret)
}

/// Whether a program fills the text in.
fn is_code(text: &str) -> bool {
    text.starts_with('$')
        || ["${", "$(", "%s", "%("].iter().any(|it| text.contains(it))
        || text.contains(['{', '[', ']', '('])
}

fn run_from(bytes: &[u8], start: usize, belongs: impl Fn(u8) -> bool) -> Range<usize> {
    start..start + bytes[start..].iter().take(REACH_BYTES).take_while(|byte| belongs(**byte)).count()
}

fn run_before(bytes: &[u8], end: usize, belongs: impl Fn(u8) -> bool) -> Range<usize> {
    end - bytes[..end].iter().rev().take(MAX_VALUE_BYTES).take_while(|byte| belongs(**byte)).count()..end
}

fn ends_value(byte: u8) -> bool {
    byte <= b' ' || matches!(byte, b'"' | b'\'' | b'`' | b'<' | b'>' | b'\\')
}

fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=' | b'-' | b'_')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No secret: it only keeps this file from looking as if it held tokens.
    const RANDOM: &str = "4f9a1c77e2b0Dummy3d8b6e05a1c9f7Dummy";

    fn found(text: &str) -> Vec<String> {
        let text = text.replace("RANDOM", RANDOM);
        let shown = |(range, name): Shape| format!("{name} {}", text[range].replace(RANDOM, "RANDOM"));
        find(text.as_bytes()).into_iter().map(shown).collect()
    }

    #[test]
    fn each_shape_is_found_and_no_more() {
        for (text, wanted) in [
            ("token: 'ghp_RANDOM'.", &["github-token ghp_RANDOM"][..]),
            (r"a\nsk-proj-RANDOM, sk_live_RANDOM.", &["api-key sk-proj-RANDOM", "stripe-key sk_live_RANDOM"]),
            ("glc_RANDOM/a+b= fm2_RANDOM+RANDOM", &["grafana-token glc_RANDOM/a+b=", "fly-token fm2_RANDOM+RANDOM"]),
            ("pplx-RANDOMRANDOM/a", &["perplexity-key pplx-RANDOMRANDOM"]),
            ("+hf_RANDOM", &["hugging-face-token hf_RANDOM"]),
            ("eyJhbGci.eyJzdWIi.RANDOMRANDOM.", &["jwt eyJhbGci.eyJzdWIi.RANDOMRANDOM"]),
            ("https://pat:dummy@01@git.example.com/a (fetch)", &["url-password dummy@01"]),
            ("https://me:sunshine@db.corp.internal", &["url-password sunshine"]),
            ("https://RANDOM:x-oauth-basic@git.example.com", &["url-token RANDOM"]),
            ("https://hooks.slack.com/services/T0/B0/RANDOM", &["webhook T0/B0/RANDOM"]),
            ("> Authorization: Bearer RANDOM\r\n", &["authorization RANDOM"]),
            ("-API_TOKEN=dummy-01\n+export DB_PASS='dummy-02'", &["API_TOKEN dummy-01", "DB_PASS dummy-02"]),
            (r#""-----BEGIN PRIVATE KEY-----\nRANDOM\nRANDOM""#, &["private-key RANDOM"; 2]),
            ("7\tRANDOM\n8\t-----END RSA PRIVATE KEY-----\nRANDOM", &["private-key RANDOM"]),
        ] {
            assert_eq!(found(text), wanted, "{text}");
        }
    }

    #[test]
    fn source_and_manuals_are_left_alone() {
        for text in [
            "task-RANDOM risk-RANDOM .sk-folding-cube-with-a-long-name-2 npm_package_config_something_long_enough",
            "ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx AKIAIOSFODNN7EXAMPLE hf_hub_download_with_a_very_long_name",
            "postgres://user:password@db.internal https://u:${PASS}@a.io http://%s:%s@a.io redis://:sunshine@localhost",
            "db://[user[:password]@]host https://a.io:8443/@me ssh://git@a.io postgres://app:[secret:URL]@db",
            "API_KEY=your-key-1 API_KEY=$KEY2 API_KEY=load(keys2) MAX_TOKENS=4096k8192 SORT_KEY=column12 KEY=value-01",
            "if pem.startswith('-----BEGIN PRIVATE KEY-----'):\n    return load_pem_private_key(pem, password)",
            "-----BEGIN CERTIFICATE-----\nRANDOM\n-----END CERTIFICATE-----",
        ] {
            assert_eq!(found(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_shape_that_has_only_begun_is_told_from_a_prompt() {
        let held = |text: &str| begun_at_end(text.as_bytes()).map(|start| text[start..].to_owned());
        for (text, wanted) in [("a ghp_4f", "ghp_4f"), ("https://me:dumm", "dumm"), ("A_TOKEN=dumm", "dumm")] {
            assert_eq!(held(text).as_deref(), Some(wanted));
        }
        assert_eq!(["Continue?", "on http://localhost:3000", "ghp_4f "].map(held), [None, None, None]);
    }
}
