//! Finds the names and values in a secret file's text.
//!
//! Not a dotenv parser: masking needs each value as it is spelt and as any parser would read it, commented-out lines,
//! and what follows a bad line.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{
    files::SecretFormat,
    found::FoundSecrets,
    strength::{Strength, is_phrase, is_reference},
    value::{SecretValue, is_name_char},
};
use crate::settings::{NameKind, name_words};

/// A name that ends in one of these holds a host without a URL around it.
const HOST_WORDS: [&str; 6] = ["HOST", "HOSTNAME", "SERVER", "ENDPOINT", "DOMAIN", "ADDR"];

/// A name and its value as a file spells them.
struct Assignment<'a> {
    name: &'a str,
    /// All from the name's start to the value's.
    label: &'a str,
    value: &'a str,
    is_quoted: bool,
}

/// The secrets in `text`.
pub fn of_file(file_name: &str, format: SecretFormat, text: &str) -> Vec<SecretValue> {
    let suspects_all = format == SecretFormat::Env || file_name.starts_with("secret");
    let mut found = FoundSecrets { suspects_all, ..FoundSecrets::default() };
    match format {
        SecretFormat::Env => read_assignments(&mut found, text),
        SecretFormat::Netrc => netrc(&mut found, text),
        SecretFormat::Pgpass => pgpass(&mut found, text),
        SecretFormat::Other if text.trim_start().starts_with('<') => xml(&mut found, text),
        SecretFormat::Other => {
            read_assignments(&mut found, text);
            match serde_json::from_str(text) {
                Ok(json @ (Value::Object(_) | Value::Array(_))) => found.json(file_name, &json),
                _ => yaml_blocks(&mut found, text),
            }
            putty_key(&mut found, file_name, text);
        }
    }
    if format != SecretFormat::Env || text.contains("PRIVATE KEY") {
        found.by_shape(file_name, text);
    }
    let whole = text.trim();
    let is_bare_value = !whole.contains(char::is_whitespace) && !whole.trim_end_matches('=').contains(['=', '{', '<']);
    if format == SecretFormat::Other && found.all.is_empty() && is_bare_value {
        found.add_secret(file_name, "", whole);
    }
    found.all
}

/// The secrets in a variable of the server's. One that `MCP_PASS_ENV` names is a secret whatever it is called.
pub fn of_variable(name: &str, value: &str, is_passed: bool) -> Vec<SecretValue> {
    let mut found = FoundSecrets::default();
    if is_passed {
        value.lines().filter(|line| !is_phrase(line)).for_each(|line| found.add_secret(name, "", line.trim()));
    }
    found.named_value(name, &format!("{name}="), value);
    found.all
}

/// The hosts that `text` names, in lower case and without ports.
pub fn hosts(format: SecretFormat, text: &str) -> BTreeSet<String> {
    let mut named: Vec<&str> = Vec::new();
    // npm leaves the scheme out, as in `//host/:_authToken`.
    let in_urls = text.split("//").skip(1).filter_map(|rest| rest.split(['/', '?', '"', '\'', ' ', '\n', '<']).next());
    named.extend(in_urls.filter_map(|authority| authority.rsplit('@').next()));
    match format {
        SecretFormat::Netrc => {
            named.extend(text.split("machine").skip(1).filter_map(|it| it.split_whitespace().next()))
        }
        SecretFormat::Pgpass => named.extend(text.lines().filter(|line| !line.starts_with('#'))),
        SecretFormat::Env | SecretFormat::Other => {
            let is_host = |name: &str| name_words(name).last().is_some_and(|word| HOST_WORDS.contains(&word.as_str()));
            let values = assignments(text).into_iter().filter(|each| is_host(each.name)).map(|each| each.value);
            named.extend(values.filter(|value| !value.contains("//")));
        }
    }
    let hosts = named.into_iter().filter_map(|host| url::Host::parse(host.split([':', '/']).next()?).ok());
    hosts.map(|host| host.to_string()).filter(|host| host.chars().all(is_name_char)).collect()
}

fn read_assignments(found: &mut FoundSecrets, text: &str) {
    let all = assignments(text);
    let mut referred_to = HashSet::new();
    for Assignment { name, label, value, is_quoted } in &all {
        found.named_value(name, label, value);
        if !found.is_secret(name, value) {
            continue;
        }
        if Strength::of(value) == Strength::Weak && found.suspects_all {
            // As `env` prints it.
            found.add_secret(name, &format!("{name}="), value);
        }
        for reading in readings(value, *is_quoted) {
            found.named_value(name, "", &reading);
        }
        referred_to.extend(value.split('$').skip(1).filter_map(|rest| rest.split(['}', ':', '-']).next()));
    }
    // `API_KEY=${LIVE}` makes a secret of `LIVE`.
    for Assignment { name, value, .. } in &all {
        let is_referred_to = referred_to.contains(name) || referred_to.contains(format!("{{{name}").as_str());
        if is_referred_to && !is_phrase(value) && !value.contains("://") {
            found.add_secret(name, "", value);
        }
    }
}

/// What python-dotenv, Node, Compose or a shell may make of `value`, where that is something else.
fn readings(value: &str, is_quoted: bool) -> Vec<String> {
    let mut all = vec![unescape(value), value.replace("$$", "$")];
    if !is_quoted && !is_reference(value) {
        let joined = value.replace(['"', '\''], "");
        let first_word = |stops: &[char]| value.split(stops).next().unwrap_or_default().to_owned();
        all.extend([unescape(&joined), first_word(&['#']), first_word(&[' ', '\t', ';'])]);
    }
    // The text around `${OTHER}`, and the default in `${OTHER:-default}`.
    if value.contains("${") {
        for (index, piece) in value.split("${").enumerate() {
            let after_name = piece.trim_start_matches(|each: char| each.is_ascii_alphanumeric() || each == '_');
            let operand = after_name.trim_start_matches(':').strip_prefix(['-', '=', '+']);
            let literal =
                if index == 0 { Some(piece) } else { operand.or(piece.split_once('}').map(|(_, rest)| rest)) };
            all.extend(literal.into_iter().flat_map(|text| text.split('}')).map(str::to_owned));
        }
    }
    all.retain(|reading| reading != value);
    all
}

/// The first `name = value` or `name: value` of each line, and any later one whose value is quoted.
fn assignments(text: &str) -> Vec<Assignment<'_>> {
    let mut all = Vec::new();
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        let (mut is_first, mut from) = (true, 0);
        while let Some(at) = line[from..].find(['=', ':']).map(|at| from + at) {
            // The last word leaves out `export`, a comment's sign, and the registry in `//host/:_authToken`.
            let before = line[from..at].trim_end().trim_end_matches(['"', '\'']);
            let name = before.rsplit(|each| !is_name_char(each)).next().unwrap_or_default();
            let name_start = from + before.len() - name.len();
            let after = line[at + 1..].trim_start_matches([' ', '\t']);
            let start = line.len() - after.len();
            from = at + 1;
            let is_separator = line[at..].starts_with('=') || start > from || after.starts_with(['"', '\'']);
            if name.is_empty() || !is_separator {
                continue;
            }
            let in_quotes = match quoted(after) {
                None if is_first => quoted_over_lines(&text[line_start + start..]),
                within_line => within_line,
            };
            if let Some(value) = in_quotes {
                all.push(Assignment { name, label: &line[name_start..=start], value, is_quoted: true });
                from = line.len().min(start + value.len() + 2);
            }
            // A shell joins `'one'"two"`.
            let goes_on = line[from..].starts_with(|each: char| each.is_alphanumeric() || "\"'\\".contains(each));
            if is_first && (in_quotes.is_none() || goes_on) && !(after.starts_with('{') && line[at..].starts_with(':'))
            {
                let comment = [" #", "\t#"].iter().filter_map(|sign| after.find(sign)).min();
                let value = after[..comment.unwrap_or(after.len())].trim_end().trim_end_matches(',');
                let value = value.trim_start_matches(['"', '\'']);
                all.push(Assignment { name, label: &line[name_start..start], value, is_quoted: false });
            }
            is_first = false;
        }
        line_start += line.len();
    }
    all
}

/// The items of a list and the lines of a block value, which YAML puts below their name.
fn yaml_blocks(found: &mut FoundSecrets, text: &str) {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    // The name above, its indentation, and whether `|` or `>` made all below it text.
    let mut open: Option<(&str, usize, bool)> = None;
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let (content, below) = (line[indent(line)..].trim_end(), open.filter(|(_, at, _)| indent(line) > *at));
        let assignment = content.split_once(": ").or_else(|| Some((content.strip_suffix(':')?, "")));
        match (below, assignment) {
            (Some((name, _, true)), _) => found.named_value(name, "", line.trim()),
            (_, Some((name, value))) => {
                let is_text = value.starts_with(['|', '>']);
                open = (is_text || value.is_empty()).then_some((name, indent(line), is_text));
            }
            (Some((name, ..)), None) if !content.starts_with('#') => {
                let value = content.split(" #").next().unwrap_or_default().trim_end();
                found.named_value(name, "", quoted(content).unwrap_or(value));
            }
            _ => {}
        }
    }
}

/// Maven's `<password>...</password>`, and NuGet's `<add key="Password" value="..." />`.
fn xml(found: &mut FoundSecrets, text: &str) {
    for (tag, content) in text.split('<').filter_map(|element| element.split_once('>')) {
        let attribute = |name: &str| quoted(tag.split_once(name)?.1);
        match attribute(" key=").zip(attribute(" value=")) {
            Some((name, value)) => found.named_value(name, " value=\"", value),
            None if NameKind::of(tag) == NameKind::Secret => {
                found.named_value(tag, &format!("<{tag}>"), content.trim())
            }
            None => {}
        }
    }
}

fn netrc(found: &mut FoundSecrets, text: &str) {
    for (at, name) in text.match_indices("password").chain(text.match_indices("account")) {
        let after = &text[at + name.len()..];
        let value = quoted(after.trim_start()).or_else(|| after.split_whitespace().next());
        if let Some(value) = value.filter(|_| after.starts_with(char::is_whitespace)) {
            found.add_secret(name, &text[at..at + name.len() + after.find(value).unwrap_or(0)], value);
        }
    }
}

fn pgpass(found: &mut FoundSecrets, text: &str) {
    for line in text.lines() {
        if let Some(password) = line.splitn(5, ':').nth(4) {
            found.add_secret("password", &line[..line.len() - password.len()], password);
            found.add_secret("password", "", &unescape(password));
        }
    }
}

fn putty_key(found: &mut FoundSecrets, name: &str, text: &str) {
    let lines = text.lines().skip_while(|line| !line.starts_with("Private-Lines:")).skip(1);
    lines.take_while(|line| !line.contains(':')).for_each(|line| found.add_secret(name, "", line));
}

/// What is between the quote that `text` starts with and the one that closes it.
fn quoted(text: &str) -> Option<&str> {
    let quote = text.bytes().next().filter(|byte| matches!(byte, b'"' | b'\'' | b'`'))?;
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((at, byte)) = bytes.next() {
        if byte == quote {
            return Some(&text[1..at]);
        }
        // python-dotenv and Compose take `\'` for an escape, where a shell ends the value.
        let escapes = || text[at + 1..].strip_prefix('\'').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
        if byte == b'\\' && (quote == b'"' || escapes()) {
            bytes.next();
        }
    }
    None
}

/// As [`quoted`], if the closing quote ends its line. Otherwise it opens a later value, and this one was left open.
fn quoted_over_lines(text: &str) -> Option<&str> {
    let is_end = |rest: &str| rest.trim().is_empty() || rest.starts_with(" #");
    quoted(text).filter(|value| text[value.len() + 2..].lines().next().is_none_or(is_end))
}

fn unescape(value: &str) -> String {
    let mut plain = String::new();
    let mut chars = value.chars();
    while let Some(each) = chars.next() {
        plain.push(match (each == '\\').then(|| chars.next()).flatten() {
            Some('n' | 'r') => '\n',
            Some('t') => '\t',
            Some(escaped) => escaped,
            None => each,
        });
    }
    plain
}

#[cfg(test)]
mod tests;
