//! The characters of fonts that have pictures in place of letters.

/// What the codes from 0x20 to 0x7e, and from 0xa0 on, are in the font Symbol.
const SYMBOL_LOW: &str =
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼";
const SYMBOL_HIGH: &str = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑";

pub const UNKNOWN_SYMBOL: &str = "[symbol]";

pub fn is_symbol_font(font: &str) -> bool {
    font == "Symbol" || font == "Webdings" || font.starts_with("Wingdings")
}

/// What `code` looks like in `font`. Word may store it in Unicode's private range, from 0xf000.
pub fn symbol(font: &str, code: u32) -> String {
    let is_private = (0xf000..0xf100).contains(&code);
    let code = if is_private { code - 0xf000 } else { code };
    let known = match (font, code) {
        (_, 0x20) => Some(' '),
        ("Symbol", 0x21..0x7f) => SYMBOL_LOW.chars().nth(code as usize - 0x20),
        ("Symbol", 0xa0..0x100) => SYMBOL_HIGH.chars().nth(code as usize - 0xa0),
        ("Wingdings", 0x6f..=0x72 | 0xa8) | ("Wingdings 2", 0x2a | 0xa3) | ("Webdings", 0x63) => Some('☐'),
        ("Wingdings", 0xfe) | ("Wingdings 2", 0x52) => Some('☑'),
        ("Wingdings", 0x78 | 0xfd) | ("Wingdings 2", 0x51 | 0x53 | 0x54) => Some('☒'),
        ("Wingdings", 0xfc) | ("Wingdings 2", 0x50) | ("Webdings", 0x61) => Some('✓'),
        ("Wingdings", 0xfb) | ("Wingdings 2", 0x4f) | ("Webdings", 0x72) => Some('✗'),
        ("Wingdings", 0x4a) => Some('☺'),
        ("Wingdings", 0x4c) => Some('☹'),
        ("Wingdings", 0x6c | 0x9f) => Some('●'),
        ("Wingdings", 0xa1) => Some('○'),
        ("Wingdings", 0x6e | 0xa7) => Some('■'),
        ("Wingdings", 0xdf | 0xe7) => Some('←'),
        ("Wingdings", 0xe0 | 0xe8) => Some('→'),
        _ if code > 0xff || !(is_private || is_symbol_font(font)) => char::from_u32(code),
        _ => None,
    };
    known.map_or_else(|| UNKNOWN_SYMBOL.to_owned(), String::from)
}
