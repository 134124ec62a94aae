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

/// What the reader of a line must be able to see.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scrutiny {
    /// Prose keeps its special spaces, and the joiners and selectors that emoji and some scripts need.
    Reading,
    /// What will be run: to a shell, each of those is a letter.
    Approving,
}

/// A line for a person's eyes: as [`OneLine`], but tabs stay, and characters that show as nothing are spelt out.
pub fn spell_out(line: &[u8], scrutiny: Scrutiny) -> String {
    let parts: Vec<_> = line.split(|byte| *byte == b'\t').map(|part| OneLine(part).to_string()).collect();
    let (mut shown, mut previous) = (String::with_capacity(line.len()), ' ');
    for each in parts.join("\t").chars() {
        let is_hidden = match each {
            '\u{200c}' | '\u{200d}' | '\u{180b}'..='\u{180f}' | '\u{fe00}'..='\u{fe0f}' => {
                scrutiny == Scrutiny::Approving || previous.is_ascii()
            }
            _ if each.is_whitespace() => scrutiny == Scrutiny::Approving && !each.is_ascii(),
            _ => is_invisible(each),
        };
        if is_hidden {
            shown.extend(each.escape_unicode());
        } else {
            shown.push(each);
        }
        previous = each;
    }
    shown
}

/// Unicode's default-ignorable code points that [`spell_out`] has not decided on, and the blank Braille pattern.
fn is_invisible(each: char) -> bool {
    matches!(
        u32::from(each),
        0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x200b..=0x200f | 0x2060..=0x206f | 0x2800 | 0x3164
            | 0xfeff | 0xffa0 | 0xfff0..=0xfff8 | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a | 0xe0000..=0xe0fff
    )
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

    #[test]
    fn what_shows_as_nothing_is_spelt_out() {
        let read = |line: &str| spell_out(line.as_bytes(), Scrutiny::Reading);
        assert_eq!(read("ad\u{200b}m\u{200d}in\t\u{3164}\r"), "ad\\u{200b}m\\u{200d}in\t\\u{3164}\\r");
        let prose = "oui\u{a0}! \u{1f469}\u{200d}\u{1f4bb}";
        assert_eq!(read(prose), prose);
        assert_eq!(spell_out(prose.as_bytes(), Scrutiny::Approving), "oui\\u{a0}! \u{1f469}\\u{200d}\u{1f4bb}");
    }
}
