//! Decodes any bytes, applies any edit, and checks what must always hold.
//!
//! An input is `FILE`, `OLD` and `NEW`, separated by the byte 0x01.
#![no_main]
#![expect(dead_code, unused_imports, reason = "the modules come whole, and only decoding and editing are called")]

#[path = "../../../src/text"]
mod text {
    pub mod diff;
    pub mod document;
    pub mod edit;
    pub mod encoding;
    pub mod lines;
}

use text::{diff, document::Document, edit::Edit, encoding};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut parts = data.rsplitn(3, |byte| *byte == 1);
    let (Some(new), Some(old), Some(bytes)) = (parts.next(), parts.next(), parts.next()) else { return };
    let Some(charset) = encoding::detect(bytes, true) else { return };
    let before = Document::with_charset(bytes, charset);
    assert_eq!(before.splice(&[]).as_deref(), Ok(bytes));
    let _ = text::document::file_bytes(before.text(), charset, before.uniform_ending());

    // Text from the file itself matches far more often than random bytes do.
    let (old, new) = (charset.decode(old).text, charset.decode(new).text);
    let replace_all = data.len().is_multiple_of(2);
    let Ok(applied) = (Edit { old: &old, new: &new, replace_all, is_forced: false }).apply(&before, 1 << 16) else { return };
    let after = Document::with_charset(&applied.bytes, charset);
    assert!(applied.bytes.starts_with(charset.bom));
    assert_eq!(diff::unified(before.text(), after.text(), "a", "b").is_empty(), before.text() == after.text());
    if old == new {
        assert_eq!(applied.bytes, bytes);
    }

    let (old, new) = (before.normalise(&old), before.normalise(&new));
    let words = |text: &str| text.split_whitespace().collect::<String>();
    if applied.is_fuzzy {
        let (gone, added) = (words(&old).len() * applied.places, words(&new).len() * applied.places);
        assert_eq!(words(after.text()).len() + gone, words(before.text()).len() + added);
    } else if !before.text().contains('\r') && !new.contains('\r') {
        assert_eq!(after.text(), before.text().replace(&*old, &new));
    }
});
