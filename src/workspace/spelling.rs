//! What models write for a path that is not plainly one: addresses, drives, `~` and shell variables.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::path_error::{MAX_PATH_BYTES, PathError};

/// `path`, or the path in a `file:` address. Refuses what cannot be in the workspace.
pub(super) fn plain_path(path: &str) -> Result<Cow<'_, str>, PathError> {
    let plain = match address_path(path) {
        Some(encoded) => percent_decode_str(encoded).decode_utf8().map_err(|_| PathError::Address(path.to_owned()))?,
        None => Cow::Borrowed(path),
    };
    if plain.len() > MAX_PATH_BYTES || plain.contains('\0') {
        Err(PathError::Malformed)
    } else if is_windows_path(&plain) {
        Err(PathError::Windows(path.to_owned()))
    } else if plain.split_once("://").is_some_and(|(scheme, _)| is_word(scheme, u8::is_ascii_alphanumeric)) {
        Err(PathError::Address(path.to_owned()))
    } else if first_name(&plain) == "~" {
        // It means the home folder. Taken literally it would make a folder whose removal is `rm -r ~`.
        Err(PathError::Outside(path.to_owned()))
    } else {
        Ok(plain)
    }
}

/// The first name of `path`, if it looks like `$HOME`, `${home}`, `$(pwd)`, `$env:TEMP` or `%TEMP%`.
/// Web frameworks name files `$id`, so a bare variable counts only in capitals.
pub(super) fn leading_variable(path: &str) -> Option<&str> {
    let name = first_name(path);
    let between = |open, close| name.strip_prefix(open)?.strip_suffix(close);
    let is_capital = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_';
    let is_bare = between("$", "").or_else(|| between("%", "%")).is_some_and(|word| is_word(word, is_capital));
    (is_bare || name.starts_with("$env:") || between("${", "}").or_else(|| between("$(", ")")).is_some())
        .then_some(name)
}

/// The three forms of RFC 8089 that name a local file. A `#` or `?` is taken for part of the name.
fn address_path(address: &str) -> Option<&str> {
    let (scheme, rest) = address.split_once(':')?;
    if !scheme.eq_ignore_ascii_case("file") {
        return None;
    }
    let path = rest.strip_prefix("//").map_or(rest, |rest| rest.strip_prefix("localhost").unwrap_or(rest));
    path.starts_with('/').then_some(path)
}

fn first_name(path: &str) -> &str {
    path.split(['/', '\\']).next().unwrap_or(path)
}

fn is_word(text: &str, is_allowed: impl Fn(&u8) -> bool) -> bool {
    !text.is_empty() && text.as_bytes().iter().all(is_allowed)
}

fn is_windows_path(path: &str) -> bool {
    let path = path.strip_prefix('/').unwrap_or(path);
    matches!(path.as_bytes(), [drive, b':', b'\\' | b'/', ..] if drive.is_ascii_alphabetic()) || path.starts_with(r"\\")
}
