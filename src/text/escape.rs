//! Other people's text inside our own: escaped, so that it stays text, and cut to size.

use std::{
    ffi::OsStr,
    fmt::{self, Write},
    os::unix::ffi::OsStrExt,
};

/// Shows any bytes on one line, with nothing in it that a terminal would obey.
pub struct OneLine<'a>(pub &'a [u8]);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for each in chunk.valid().chars() {
                let reorders_text = matches!(each, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
                if each.is_control() || reorders_text {
                    write!(out, "{}", each.escape_default())?;
                } else {
                    out.write_char(each)?;
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// A file's name or path as [`OneLine`] shows it.
pub fn escape_name(name: impl AsRef<OsStr>) -> String {
    OneLine(name.as_ref().as_bytes()).to_string()
}

/// A name or path as one word of a command line that the person may paste into any shell.
pub fn shell_word(name: impl AsRef<OsStr>) -> String {
    let text = escape_name(name);
    if !text.is_empty() && text.chars().all(|each| each.is_ascii_alphanumeric() || "/._-+:,@".contains(each)) {
        return text;
    }
    // fish takes a backslash for an escape even inside single quotes, so that stands outside them too.
    let quote = |each| if matches!(each, '\'' | '\\') { format!("'\\{each}'") } else { each.to_string() };
    format!("'{}'", text.chars().map(quote).collect::<String>())
}

/// At most `bytes` of `text`, then `…` if that is not all.
pub fn truncate_bytes(text: &str, bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(bytes)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.to_owned() }
}

/// At most `count` characters of `text`, then `…` if that is not all.
pub fn truncate_chars(text: &str, count: usize) -> String {
    truncate_bytes(text, text.char_indices().nth(count).map_or(text.len(), |(end, _)| end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_stay_text() {
        assert_eq!(OneLine(b"a\n\x1b[2J\xff\xe7\x8c\xab").to_string(), r"a\n\u{1b}[2J\xff猫");
        assert_eq!(["/a/b.git", r"$(a) b's\"].map(shell_word), ["/a/b.git", r"'$(a) b'\''s'\\''"]);
    }
}
