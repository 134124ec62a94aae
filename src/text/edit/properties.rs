//! What holds for every edit, tried on seeded random ones.

use encoding_rs::{SHIFT_JIS, UTF_8, UTF_16BE, WINDOWS_1252};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::text::encoding::Charset;

fn config() -> ProptestConfig {
    ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn pieces(from: &'static [&'static [u8]]) -> impl Strategy<Value = Vec<u8>> {
    vec(select(from), 0..12).prop_map(|pieces| pieces.concat())
}

/// Lines as their depth and their text: a block opens at each step of `steps` that is above 0.
fn program(steps: &[i8]) -> Vec<(usize, String)> {
    let mut depth = 1usize;
    let lines = steps.iter().enumerate().map(|(number, step)| {
        let line = (depth, format!("line{number}{}", if *step > 0 { ":" } else { "()" }));
        depth = depth.saturating_add_signed(isize::from(*step)).max(1);
        line
    });
    [(0, "top:".to_owned())].into_iter().chain(lines).collect()
}

fn render(lines: &[(usize, String)], level: &str, shift: isize, end: &str) -> String {
    lines.iter().map(|(depth, text)| level.repeat(depth.saturating_add_signed(shift)) + text + end).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn bytes_outside_a_match_never_change(
        head in pieces(&[b"\0a", b"a ", b"\r\n", b"\0\n", b"\xc3\xa9", b"\xff ", b"\x87\x90", b"\xd8\x00", b"\n\t"]),
        tail in pieces(&[b"\0a", b"a ", b"\r\n", b"\0\n", b"\xc3\xa9", b"\xff ", b"\x87\x90", b"\xd8\x00", b"\n\t"]),
        encoding in select(vec![UTF_8, WINDOWS_1252, SHIFT_JIS, UTF_16BE]),
        new in "[a-z §]{0,6}",
    ) {
        let charset = Charset { encoding, bom: b"" };
        let file = |middle: &str| {
            let mut bytes = head.clone();
            charset.encode(&format!(" <{middle}> "), &mut bytes).unwrap();
            [bytes, tail.clone()].concat()
        };
        let before = file("OLD");
        let applied = Edit { old: "OLD", new: &new, replace_all: false, is_forced: false }.apply(&Document::with_charset(&before, charset), 99);
        prop_assert_eq!(applied.map(|applied| applied.bytes), Ok(file(&new)));
    }

    #[test]
    fn a_block_quoted_any_way_comes_back_in_the_files_style(
        steps in vec(-2..=1i8, 8..20),
        (start, length) in (1..5usize, 1..5usize),
        level in select(&["\t", "  ", "    "][..]),
        quoted_level in select(&["\t", "  ", "    ", "        "][..]),
        shift in -1..=2isize,
        end in select(&["\n", "\r\n"][..]),
    ) {
        let lines = program(&steps);
        let old = &lines[start..start + length];
        let depth = old[0].0;
        let added = [(depth, "if added:".to_owned()), (depth + 1, "deeper()".to_owned()), (depth, "back()".to_owned())];
        let new = [&added, old].concat();
        let (before, quoted) = (render(&lines, level, 0, end), render(old, quoted_level, shift, "\n"));
        // A quote that is in the file as it stands is replaced literally.
        let is_one_indented_line = length == 1 && quoted != quoted.trim_start() && quoted != render(old, level, 0, "\n");
        prop_assume!(is_one_indented_line || !lines::to_lf(&before).contains(&quoted));

        let edit = Edit { old: &quoted, new: &render(&new, quoted_level, shift, "\n"), replace_all: false, is_forced: false };
        let applied = edit.apply(&Document::with_charset(before.as_bytes(), Charset::UTF_8), 999);
        let wanted = render(&[&lines[..start], &new, &lines[start + length..]].concat(), level, 0, end);
        prop_assert_eq!(applied.map(|applied| String::from_utf8(applied.bytes).unwrap()), Ok(wanted));
    }
}
