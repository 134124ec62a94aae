//! The encoding that a file names in its own text, and in which programs will therefore read it.

use encoding_rs::{Encoding, WINDOWS_1252};

use super::charset::named;

/// As far as a browser looks.
const HEAD_BYTES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Declaration {
    pub encoding: &'static Encoding,
    /// The web reads ASCII and Latin-1 as windows-1252. Other programs know nothing beyond their last character.
    last_character: char,
}

impl Declaration {
    /// That of XML, HTML, CSS, or a comment on one of the first two lines, as in Python and Ruby.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]).into_owned();
        let lower = head.trim_start().to_ascii_lowercase();
        let value = if let Some(prolog) = lower.strip_prefix("<?xml") {
            prolog.split_once("?>")?.0.split_once("encoding")?.1
        } else if lower.starts_with("<!doctype html") || lower.starts_with("<html") {
            lower.split("<meta").skip(1).find_map(|tag| tag.split_once('>')?.0.split_once("charset"))?.1
        } else if let Some(rule) = lower.strip_prefix("@charset") {
            rule
        } else {
            let mut comments = head.lines().take(2).filter(|line| line.starts_with('#'));
            comments.find_map(|line| line.split_once("coding:").or_else(|| line.split_once("coding=")))?.1
        };
        let value = value.trim_start_matches([' ', '\t', '=', '"', '\'']);
        let label = value.split(|each: char| !each.is_ascii_alphanumeric() && !"-_".contains(each)).next()?;
        let encoding = named(label.as_bytes())?;
        let last_character = if label.to_ascii_lowercase().contains("ascii") {
            '\x7f'
        } else if encoding == WINDOWS_1252 && !label.contains("1252") {
            '\u{ff}'
        } else {
            char::MAX
        };
        Some(Self { encoding, last_character })
    }

    /// The first character of `text` that [`Self::encoding`] may hold, but the declared one does not.
    pub fn first_beyond(self, text: &str) -> Option<char> {
        text.chars().find(|each| *each > self.last_character)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_formats_own_declaration_counts() {
        for (text, wanted) in [
            ("#!/usr/bin/python\n# -*- coding: latin-2 -*-\n", Some("ISO-8859-2")),
            ("<?xml version='1.0' encoding = 'Shift_JIS'?>", Some("Shift_JIS")),
            ("<!DOCTYPE html>\n<meta name=a>\n<META content=\"text/html; charset=gbk\">", Some("GBK")),
            ("@charset \"utf-8\";", Some("UTF-8")),
            ("<?xml version='1.0'?><a encoding='gbk'/>", None),
            ("Use `# coding: gbk` or charset=gbk.", None),
        ] {
            assert_eq!(Declaration::of(text.as_bytes()).map(|it| it.encoding.name()), wanted, "{text}");
        }
        let beyond = |header: &str| Declaration::of(header.as_bytes()).unwrap().first_beyond("aé€");
        assert_eq!(
            ["# coding: ascii", "# coding: latin-1", "# coding: cp1252"].map(beyond),
            [Some('é'), Some('€'), None]
        );
    }
}
