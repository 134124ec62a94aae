//! Colour for a terminal, around text that can hold no escape of its own.

use std::io::IsTerminal;

use crate::{
    guard::secrets::Masked,
    render::{Style, StyledText},
    text::escape::{Scrutiny, spell_out},
};

#[derive(Debug, Clone, Copy)]
pub struct Painter {
    colours: bool,
}

impl Painter {
    pub fn for_stdout() -> Self {
        let is = |name, test: fn(&std::ffi::OsStr) -> bool| std::env::var_os(name).is_some_and(|value| test(&value));
        let is_unwanted = is("NO_COLOR", |value| !value.is_empty()) || is("TERM", |value| value == "dumb");
        Self { colours: std::io::stdout().is_terminal() && !is_unwanted }
    }

    pub fn text(self, text: &Masked<StyledText>) -> String {
        text.spans().map(|(style, span)| self.span(span, style)).collect()
    }

    /// Control and invisible characters are spelt out, but for line feeds, tabs and the CR of a CRLF.
    fn span(self, text: &str, style: Style) -> String {
        text.split('\n').map(|line| self.line(line, style)).collect::<Vec<_>>().join("\n")
    }

    fn line(self, text: &str, style: Style) -> String {
        let body = text.strip_suffix('\r').unwrap_or(text);
        let (safe, end) = (spell_out(body.as_bytes(), Scrutiny::Reading), &text[body.len()..]);
        match colour_code(style) {
            Some(code) if self.colours && !body.is_empty() => format!("\x1b[{code}m{safe}\x1b[0m{end}"),
            _ => safe + end,
        }
    }
}

fn colour_code(style: Style) -> Option<u8> {
    match style {
        Style::Plain => None,
        Style::Strong => Some(1),
        Style::Faint => Some(2),
        Style::Removed => Some(31),
        Style::Added => Some(32),
        Style::Id => Some(36),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_own_escapes_never_reach_the_terminal() {
        let painted = Painter { colours: true }.span("+\x1b[2J\ta\rb\r\n", Style::Added);
        assert_eq!(painted, "\x1b[32m+\\u{1b}[2J\ta\\rb\x1b[0m\r\n");
    }
}
