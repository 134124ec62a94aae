//! The one place where bytes get an encoding: a byte-order mark's, else UTF-8, else chardetng's guess.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

use super::charset::{Charset, Decoded};

/// How much of a file's start [`detect`] needs for a sound verdict.
pub const SAMPLE_BYTES: usize = 64 * 1024;

/// A NUL this early makes a file binary, as for git. One further on is a flaw in a text, as in a log after a crash.
const BINARY_WINDOW_BYTES: usize = 8 * 1024;

/// The detector is slow, and learns nothing from lines of ASCII.
const MAX_EVIDENCE_BYTES: usize = 16 * 1024;

/// The charset of a file that starts with `sample`, or `None` if it is binary. `is_whole` says that nothing follows.
pub fn detect(sample: &[u8], is_whole: bool) -> Option<Charset> {
    let window = &sample[..sample.len().min(BINARY_WINDOW_BYTES)];
    if let Some((encoding, _)) = Encoding::for_bom(sample) {
        // UTF-32 starts like UTF-16, and is full of zero units.
        let is_text = encoding == UTF_8 || !window.chunks_exact(2).any(|unit| unit == [0, 0]);
        return is_text.then_some(Charset::marked(encoding));
    }
    if window.contains(&0) {
        return None;
    }
    let charset = of_unmarked_text(sample, is_whole);
    // Any bytes are valid in some legacy encoding, so only control characters give data away.
    let is_data = !charset.is_utf8() && window.iter().filter(|byte| is_odd_control(**byte)).count() * 32 > window.len();
    if is_data { None } else { Some(charset) }
}

/// Decodes a whole file, or gives `None` if it is binary. Valid UTF-8 is not copied.
pub fn decode(bytes: &[u8]) -> Option<Decoded<'_>> {
    Some(detect(bytes, true)?.decode(bytes))
}

pub(super) fn of_unmarked_text(sample: &[u8], is_whole: bool) -> Charset {
    if is_utf8(sample, is_whole) {
        return Charset::UTF_8;
    }
    let (mut detector, mut room) = (EncodingDetector::new(Iso2022JpDetection::Deny), MAX_EVIDENCE_BYTES);
    for line in sample.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.is_ascii()) {
        let evidence = &line[Encoding::ascii_valid_up_to(line).saturating_sub(32)..];
        detector.feed(&evidence[..evidence.len().min(room)], false);
        room = room.saturating_sub(evidence.len());
        if room == 0 {
            break;
        }
    }
    Charset::unmarked(detector.guess(None, Utf8Detection::Deny))
}

/// A stray byte, as where a log line was cut, does not turn all other characters of a file into something else.
fn is_utf8(sample: &[u8], is_whole: bool) -> bool {
    match str::from_utf8(&sample[Encoding::utf8_valid_up_to(sample)..]) {
        Ok(_) => true,
        Err(error) if error.error_len().is_none() && !is_whole => true,
        Err(_) => {
            let whole = sample.utf8_chunks().flat_map(|chunk| chunk.valid().bytes()).filter(|byte| *byte >= 0xc0);
            whole.count() >= sample.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count()
        }
    }
}

/// A control character other than the bell, white space, backspace, end-of-file and escape.
fn is_odd_control(byte: u8) -> bool {
    byte < 0x20 && !matches!(byte, 0x07..=0x0d | 0x1a | 0x1b)
}

#[cfg(test)]
mod tests {
    use encoding_rs::{EUC_KR, GBK, SHIFT_JIS, UTF_16BE, UTF_16LE, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

    use super::*;

    #[test]
    fn legacy_text_comes_back_as_it_was_written() {
        for (encoding, text) in [
            (WINDOWS_1252, "café\n"),
            (WINDOWS_1252, "// Größe: 5 µm bei 20 °C\n"),
            (WINDOWS_1250, "Příliš žluťoučký kůň úpěl ďábelské ódy\n"),
            (WINDOWS_1251, "# Привет, это файл настроек\n"),
            (SHIFT_JIS, "// これは設定ファイルです。表示\n"),
            (GBK, "# 这是一个配置文件，请不要修改\n"),
            (EUC_KR, "# 이것은 설정 파일입니다\n"),
        ] {
            assert_eq!(decode(&encoding.encode(text).0).unwrap().text, text);
        }
    }

    #[test]
    fn utf16_is_known_by_its_mark() {
        for charset in [UTF_16LE, UTF_16BE].map(Charset::marked) {
            let mut bytes = charset.bom.to_vec();
            charset.encode("id,naïve 猫\r\n", &mut bytes).unwrap();
            let decoded = decode(&bytes).unwrap();
            assert_eq!((&*decoded.text, decoded.charset), ("id,naïve 猫\r\n", charset));
            assert_eq!(detect(&bytes[2..], true), None);
        }
    }

    #[test]
    fn utf8_survives_a_cut_sample_and_a_stray_byte() {
        assert_eq!(detect(&"ab語".as_bytes()[..4], false), Some(Charset::UTF_8));
        let decoded = decode(b"\xc3\xa9t\xc3\xa9 \xff\n").unwrap();
        assert_eq!((&*decoded.text, decoded.lossy), ("été \u{fffd}\n", true));
    }

    #[test]
    fn binary_data_is_no_text() {
        let all: Vec<u8> = (0..=255).collect();
        for bytes in [&all[..], &all[1..], b"\0\xff\0", b"\xff\xfe\0\0a\0\0\0", b"\x01\0\x02\0\x03\0\x04\0"] {
            assert_eq!(detect(bytes, true), None, "{bytes:?}");
        }
    }
}
