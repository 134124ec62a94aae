//! Word and Excel files, which are both a zip of XML parts.

mod package;
pub mod word;
pub mod workbook;
mod xml;

/// Text that the program has but does not show.
fn hidden(text: &str) -> String {
    format!("[hidden: {text}]")
}

/// A link as in Markdown, unless its text is its address.
fn linked(text: &str, address: &str) -> String {
    let is_spelled_out = text.trim() == address.trim_start_matches("mailto:").trim_end_matches('/');
    if is_spelled_out || text.trim() == address { text.to_owned() } else { format!("[{text}]({address})") }
}
