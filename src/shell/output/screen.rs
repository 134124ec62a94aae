//! Turns terminal output into plain text: escapes are dropped, and a redrawn line keeps its last state.
//!
//! A bare carriage return redraws a progress display, but it also ends the lines of old Mac files and of some exports.
//! A row is lost only if an escape erases it or it plainly shows progress.

use vte::{Params, Parser, Perform};

/// One character adds no more line breaks than this, so that a reader can keep to its budget.
const MAX_LINE_ENDS: usize = 3;

#[derive(Default)]
pub struct TerminalScreen {
    parser: Parser,
    lines: ScreenRows,
}

struct ScreenRows {
    rows: Vec<String>,
    /// The cursor's row.
    row: usize,
    /// Of the rows joined into one text.
    length: usize,
    /// The cursor went to the start of its row, so the next character replaces that row.
    returned: bool,
    /// The carriage returns since the last character that ended a line of text. A line feed next makes them padding.
    line_ends: usize,
    /// Such a line end began this row, so the next carriage return is one too.
    follows_line_end: bool,
    /// The last byte completed a character or an escape.
    is_complete: bool,
}

impl Default for ScreenRows {
    fn default() -> Self {
        Self {
            rows: vec![String::new()],
            row: 0,
            length: 0,
            returned: false,
            line_ends: 0,
            follows_line_end: false,
            is_complete: false,
        }
    }
}

impl TerminalScreen {
    /// Takes one byte, and says whether it completed a character or an escape, so that reading may resume after it.
    pub fn feed(&mut self, byte: u8) -> bool {
        self.lines.is_complete = false;
        self.parser.advance(&mut self.lines, &[byte]);
        // Binary output can open an escape that never ends. It must not swallow more than its line.
        if byte == b'\n' && !self.lines.is_complete {
            self.parser = Parser::new();
            self.lines.execute(byte);
        }
        self.lines.is_complete
    }

    pub fn text_length(&self) -> usize {
        self.lines.length
    }

    pub fn into_text(self) -> String {
        self.lines.rows.join("\n")
    }
}

impl ScreenRows {
    fn clear_row(&mut self) {
        self.length -= self.rows[self.row].len();
        self.rows[self.row].clear();
    }

    fn go_to(&mut self, row: usize) {
        self.row = row.min(self.rows.len() - 1);
        self.redraw();
    }

    fn redraw(&mut self) {
        (self.returned, self.line_ends, self.follows_line_end) = (true, 0, false);
    }

    fn next_row(&mut self) {
        if self.row + 1 == self.rows.len() {
            self.rows.push(String::new());
            self.length += 1;
        }
        self.go_to(self.row + 1);
    }

    fn carriage_return(&mut self) {
        let is_last_row = self.row + 1 == self.rows.len();
        let is_text =
            self.line_ends > 0 || self.follows_line_end || (!self.returned && !shows_progress(&self.rows[self.row]));
        if is_last_row && is_text {
            self.line_ends = (self.line_ends + 1).min(MAX_LINE_ENDS);
        } else {
            self.redraw();
        }
    }
}

/// Whether `row` is blank, or holds a spinner, a bar, or a word such as `45%` or `[3/10]`.
fn shows_progress(row: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let is_share = |word: &str| {
        word.strip_suffix('%').is_some_and(is_number)
            || word.split_once('/').is_some_and(|(done, all)| is_number(done) && is_number(all))
    };
    matches!(row.trim(), "" | "|" | "/" | "-" | "\\")
        || row.contains(|each| matches!(each, '━' | '\u{2580}'..='\u{259f}' | '\u{2800}'..='\u{28ff}'))
        || row.split([' ', '|', '(', ')', '[', ']']).any(is_share)
}

impl Perform for ScreenRows {
    fn print(&mut self, character: char) {
        for _ in 0..std::mem::take(&mut self.line_ends) {
            self.next_row();
            self.follows_line_end = true;
        }
        if std::mem::take(&mut self.returned) {
            self.clear_row();
        }
        if character == '\t' || !character.is_control() {
            self.rows[self.row].push(character);
            self.length += character.len_utf8();
        }
        self.is_complete = true;
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => self.next_row(),
            b'\r' => self.carriage_return(),
            b'\t' => self.print('\t'),
            0x08 => self.length -= self.rows[self.row].pop().map_or(0, char::len_utf8),
            _ => {}
        }
        self.is_complete = true;
    }

    fn csi_dispatch(&mut self, params: &Params, _: &[u8], _: bool, action: char) {
        let first = usize::from(params.iter().next().and_then(|param| param.first().copied()).unwrap_or(0));
        match action {
            'G' if first <= 1 => self.redraw(),
            'K' if first > 0 || self.line_ends > 0 => self.redraw(),
            'A' | 'F' => self.go_to(self.row.saturating_sub(first.max(1))),
            'B' | 'E' => self.go_to(self.row + first.max(1)),
            // Erases what is below. Clearing the whole screen is ignored: the reader has not seen what stood there.
            'J' if first == 0 => self.length -= self.rows.drain(self.row + 1..).map(|row| row.len() + 1).sum::<usize>(),
            _ => {}
        }
        self.is_complete = true;
    }

    fn esc_dispatch(&mut self, _: &[u8], _: bool, _: u8) {
        self.is_complete = true;
    }

    fn osc_dispatch(&mut self, _: &[&[u8]], bell_terminated: bool) {
        self.is_complete = bell_terminated;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_reads_as_a_terminal_would_leave_it() {
        for (raw, wanted) in [
            (&b"\x1b[?25l\x1b[31m1%\r99%\x1b[0m\nok\r\n"[..], "99%\nok\n"),
            (b"last state\r", "last state"),
            (b"id,share\r1,10%\r\r2,1/2/2026\rend", "id,share\n1,10%\n\n2,1/2/2026\nend"),
            (b"Sales\rup 10% on May\rend", "Sales\nup 10% on May\nend"),
            (b"a\r\r\nb\r\n", "a\nb\n"),
            (b"\r[1/3] a\r[2/3] b\r   \rworking\r\x1b[Kdone\n", "done\n"),
            (b"a 1\nb 1\n\x1b[2A\x1b[2Ka 2\n\x1b[2Kb 2\n", "a 2\nb 2\n"),
            (b"a: wait\nb: FAILED\n\x1b[2A\x1b[2Ka: done\r\x1b[2Bend\n", "a: done\nb: FAILED\nend\n"),
            (b"a\nb\nc\n\x1b[2A\x1b[Jdone\n", "a\ndone\n"),
            (b"wait |\x08/\x08-", "wait -"),
            (b"\x1b]8;;http://x\x1b\\link\x1b]8;;\x07\tend", "link\tend"),
            (b"\x1b]never ended\nnext", "\nnext"),
            (b"\xff\0z \xe2\x82\xac \xe2\x82x", "\u{fffd}z € \u{fffd}x"),
        ] {
            let mut screen = TerminalScreen::default();
            raw.iter().for_each(|byte| _ = screen.feed(*byte));
            assert_eq!(screen.text_length(), wanted.len());
            assert_eq!(screen.into_text(), wanted);
        }
    }
}
