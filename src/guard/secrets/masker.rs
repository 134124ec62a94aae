//! Replaces secrets with `[secret:NAME]`.

use std::{
    borrow::Cow,
    hash::{BuildHasher, RandomState},
    ops::Range,
    sync::LazyLock,
};

pub use super::value::MARKER_START;
use super::{
    patches,
    search::ValueSearch,
    shapes,
    value::{SecretValue, marker_name},
};
use crate::text::encoding;

/// So few first bytes give nothing away, and holding them back would take the last letters off a prompt.
const MAX_SHOWN_START_BYTES: usize = 3;
/// It ends the name of a marker that stands for less than the whole value.
const PART: &str = ".part";

/// Knows a fixed set of values, and the shapes of secrets. Masking keeps the number of lines.
/// The default masks nothing.
#[derive(Default)]
pub struct Masker(Option<ValueSearch>);

/// A stretch of text to mask, and the name in its marker.
pub(super) type FoundSecret<'a> = (Range<usize>, Cow<'a, str>);

impl Masker {
    pub(super) fn new(secrets: Vec<SecretValue>) -> Self {
        Self(Some(ValueSearch::new(secrets)))
    }

    /// Whether masking is off.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// How much text on each side of a cut decides whether the cut splits a secret.
    pub fn longest_value_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |values| values.longest_value_bytes().max(shapes::REACH_BYTES))
    }

    /// How many of the last bytes are the start of a secret, whose rest may be still to come.
    pub fn unfinished_tail(&self, bytes: &[u8]) -> usize {
        let Some(values) = &self.0 else { return 0 };
        let of_value = values.begun_at_end(bytes).map_or(bytes.len(), |(start, _)| start);
        let start = of_value.min(shapes::begun_at_end(bytes).unwrap_or(bytes.len()));
        // A whole value can end as another begins, and holding that end back would split it.
        let whole = values.find(bytes).into_iter().find(|found| found.is_whole && found.range.contains(&start));
        let held = bytes.len() - whole.map_or(start, |whole| whole.range.end);
        if held > MAX_SHOWN_START_BYTES { held } else { 0 }
    }

    /// The name of some secret in a file's raw bytes, whatever their encoding.
    pub fn first_name_in(&self, bytes: &[u8]) -> Option<String> {
        self.0.as_ref()?;
        let first = |bytes: &[u8]| Some(self.find(bytes, 0..bytes.len()).into_iter().next()?.1.into_owned());
        first(bytes).or_else(|| first(encoding::decode(bytes)?.text.as_bytes()))
    }

    /// Whether a marker of this name stands for a secret, and is not just text that looks like one.
    pub(super) fn gives_name(&self, name: &str) -> bool {
        let is_of_shape = name
            .rsplit_once('.')
            .is_some_and(|(_, tag)| tag.len() == 6 && tag.bytes().all(|byte| byte.is_ascii_hexdigit()));
        self.0.as_ref().is_some_and(|values| is_of_shape || values.has_name(name.trim_end_matches(PART)))
    }

    /// The secrets that reach into `part`, in order and apart.
    pub(super) fn find(&self, bytes: &[u8], part: Range<usize>) -> Vec<FoundSecret<'_>> {
        let Some(values) = &self.0 else { return Vec::new() };
        let reach = self.longest_value_bytes();
        let end = part.end.saturating_add(reach).min(bytes.len());
        let start = part.start.saturating_sub(reach).min(end);
        let window = &bytes[start..end];
        let mut all: Vec<FoundSecret> = Vec::new();
        for found in values.find(window) {
            let name = &found.secret.name;
            if found.is_whole {
                all.push((found.range, name.into()));
            } else if !shapes::is_in_public_block(window, found.range.start) {
                all.push((found.range, format!("{name}{PART}").into()));
            }
        }
        let by_shape = shapes::find(window).into_iter().map(|(range, kind)| (range, kind.to_owned()));
        for (range, kind) in by_shape.chain(patches::find(window)) {
            all.push((range.clone(), tagged(&kind, &window[range]).into()));
        }
        // The sort is stable, so a known value keeps its name where it also has a shape.
        all.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        let mut done = 0;
        all.retain_mut(|(range, _)| {
            let is_new = range.end > done;
            let fresh = start + range.start.max(done)..start + range.end;
            done = done.max(range.end);
            *range = fresh;
            is_new && range.start < part.end && range.end > part.start
        });
        all
    }

    /// `bytes[part]` with its markers, or `None` if there is nothing to mask.
    pub(super) fn replace(&self, bytes: &[u8], part: Range<usize>) -> Option<Vec<u8>> {
        let mut masked = None;
        let mut done = part.start;
        for (range, name) in self.find(bytes, part.clone()) {
            let masked = masked.get_or_insert_with(|| Vec::with_capacity(part.len()));
            for piece in [&bytes[done..range.start.max(done)], MARKER_START.as_bytes(), name.as_bytes(), b"]"] {
                masked.extend_from_slice(piece);
            }
            done = range.end.min(part.end);
        }
        masked.as_mut()?.extend_from_slice(&bytes[done..part.end]);
        masked
    }

    /// The earliest position from which the rest of `bytes` is the start, and not the whole, of a value.
    pub(super) fn begun_at_end(&self, bytes: &[u8]) -> Option<(usize, &SecretValue)> {
        self.0.as_ref()?.begun_at_end(bytes)
    }
}

/// A name that tells this secret from the others of its kind, so that an edit can put each one back. The hash is keyed
/// anew in each process, and so checks no guess.
fn tagged(kind: &str, secret: &[u8]) -> String {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    format!("{}.{:06x}", marker_name(kind), KEY.hash_one(secret) & 0xff_ffff)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn masker(secrets: &[(&str, &str)]) -> Masker {
        Masker::new(secrets.iter().map(|(name, value)| SecretValue::new(name, value)).collect())
    }

    #[test]
    fn no_cut_shows_a_part_of_a_value() {
        let masker = masker(&[("A", "0123456789"), ("B", "0123456789ABC")]);
        let text = "é 0123456789 x 0123456789ABC0123456789";
        assert_eq!(masker.mask(text), "é [secret:A] x [secret:B][secret:A]");
        for cut in (0..=text.len()).filter(|cut| text.is_char_boundary(*cut)) {
            let halves = [masker.mask_part(text, 0..cut), masker.mask_part(text, cut..text.len())];
            assert!(!halves.concat().contains(|each: char| each.is_ascii_digit()), "{halves:?}");
            let safe = masker.find(text.as_bytes(), cut..cut).first().map_or(cut, |(value, _)| value.start);
            assert_eq!(masker.mask(&text[..safe]) + masker.mask(&text[safe..]), masker.mask(text));
        }
    }

    #[test]
    fn the_start_of_a_value_is_held_back_or_masked() {
        let masker = masker(&[("A", "dummy-0001dumm")]);
        let held = |text: &str| masker.unfinished_tail(text.as_bytes());
        assert_eq!(["a dummy-0", "a dum", "a dummy-0001dumm", "a dummy\n", ""].map(held), [7, 0, 0, 0, 0]);
        assert_eq!(masker.mask_message("not 'dummy-00…' and…"), "not '[secret:A]…' and…");
    }

    #[test]
    fn a_long_part_of_a_value_is_masked_unless_it_is_mere_words() {
        let key = "django-insecure-4f9a1c77e2b03d8b6e05a1c9f7";
        let masker = masker(&[("A", key)]);
        assert_eq!(masker.mask(&key[..30]), "[secret:A.part]");
        assert_eq!(masker.mask(&format!("<{}>", &key[19..35])), "<[secret:A.part]>");
        assert_eq!(masker.mask(&key[27..]), "[secret:A.part]");
        let certificate = format!("-----BEGIN CERTIFICATE-----\n{}", &key[19..]);
        assert_eq!(masker.mask(&certificate), certificate);
        assert_eq!(masker.mask("django-insecure-{} 4f9a1c77e2b"), "django-insecure-{} 4f9a1c77e2b");
    }

    #[test]
    fn no_marker_confirms_a_guess_at_a_part_of_a_withheld_value() {
        let masker =
            Masker::new(vec![SecretValue { is_withheld: true, ..SecretValue::new("A", "dummy-4f9a1c77e2b0") }]);
        assert_eq!(masker.mask_message("dummy-4f9a1c77e2b0 dummy-4f9a1c77e2b…"), "[secret:A] dummy-4f9a1c77e2b…");
        assert_eq!(masker.unfinished_tail(b"dummy-4f9a"), 0);
    }

    #[test]
    fn a_value_is_masked_as_programs_print_it() {
        let masker = masker(&[("A", "Tür/$7'7&\"x"), ("B", "Xk4!p9z")]);
        for printed in [
            r#"Tür/$7'7&\"x"#,
            r#"T\u00fcr/$7'7&\"x"#,
            r#"T\u00fcr\/$7'7&\"x"#,
            r#"Tür/$7'7\u0026\"x"#,
            r#"Tür/\$7'7&\"x"#,
            r#"Tür/$7'\''7&"x"#,
            "T%C3%BCr%2F%247%277%26%22x",
            "Tür/$7&#x27;7&amp;&quot;x",
        ] {
            assert_eq!(masker.mask(printed), "[secret:A]");
        }
        assert_eq!(masker.mask("Xk4!p9z, Xk4%21p9z, aXk4!p9z"), "[secret:B], [secret:B], aXk4!p9z");
    }

    #[test]
    fn a_word_is_masked_only_behind_its_label() {
        let masker = Masker::new(vec![SecretValue { label_bytes: 8, ..SecretValue::new("A", "DB_PASS=shop") }]);
        assert_eq!(masker.mask("DB_PASS=shop shop DB_PASS=shops"), "DB_PASS=[secret:A] shop DB_PASS=shops");
    }

    #[test]
    fn a_value_is_found_in_utf16() {
        let bytes: Vec<u8> = "\u{feff}A_KEY=dummy-0001\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(masker(&[("A", "dummy-0001")]).first_name_in(&bytes).as_deref(), Some("A"));
    }
}
