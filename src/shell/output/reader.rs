//! Reads stretches of a command's output as clean text, within a budget, without splitting a secret.

use std::ops::Range;

use super::{screen::TerminalScreen, store::OutputBuffer};

/// Bounds the work of one read when nearly all of the output is redrawn progress.
const MAX_SCANNED_BYTES: u64 = 1 << 20;

/// How far around a cut we look for escapes that may lie inside a secret.
const MAX_ESCAPE_BYTES: u64 = 256;

const CUT_MARK: &str = "[... output cut here ...]\n";

/// A cleaned stretch of output.
#[derive(Debug, Default)]
pub struct OutputView {
    pub text: String,
    /// Where to go on reading.
    pub end: u64,
    /// Where a part that was left out of the middle begins.
    pub cut_at: Option<u64>,
}

/// What a reader must know of the secrets. Whole values are masked later anyway; it is the cuts that matter here.
pub trait SecretMask {
    /// 0 if there is nothing to mask.
    fn longest_value_bytes(&self) -> usize;
    /// `whole[part]`, with a marker for each value that lies in it even partly.
    fn mask_part(&self, whole: &str, part: Range<usize>) -> String;
    /// How many of the last bytes could be the start of a value.
    fn unfinished_tail(&self, bytes: &[u8]) -> usize;
}

#[derive(Clone, Copy)]
pub struct OutputReader<'a> {
    buffer: &'a OutputBuffer,
    mask: &'a dyn SecretMask,
    /// Where reading stops.
    length: u64,
    /// No more will come.
    complete: bool,
}

impl<'a> OutputReader<'a> {
    /// Unless the output is `complete`, an end that may be the start of a secret is held back.
    pub fn new(buffer: &'a OutputBuffer, mask: &'a dyn SecretMask, complete: bool) -> Self {
        let held_back = if complete { 0 } else { mask.unfinished_tail(&buffer.last_bytes(mask.longest_value_bytes())) };
        Self { buffer, mask, length: buffer.len() - held_back as u64, complete }
    }

    /// Unbroken output from `start`, up to `budget` bytes of text.
    pub fn page(&self, start: u64, budget: usize) -> OutputView {
        let start = self.aligned(start);
        within(budget, |budget| self.masked(start, self.unmasked_page(start, budget), 0))
    }

    /// `position`, or the start of the character or escape that it splits, whose remains would disguise a secret.
    fn aligned(&self, position: u64) -> u64 {
        let from = self.buffer.next_kept(position.saturating_sub(MAX_ESCAPE_BYTES));
        if self.mask.longest_value_bytes() == 0 || from >= position || position >= self.length {
            return position;
        }
        let end = Self { length: position, complete: false, ..*self }.unmasked_page(from, usize::MAX).end;
        if end > from { end } else { position }
    }

    /// Gives `view`, which begins at `start`, without its first `skip` bytes and with its secrets masked.
    fn masked(&self, start: u64, mut view: OutputView, mut skip: usize) -> OutputView {
        let longest = self.mask.longest_value_bytes();
        if longest == 0 {
            view.text.drain(..skip);
            return view;
        }
        // Colours, as grep puts them into a value, take room in the raw output only.
        let context = longest as u64 + MAX_ESCAPE_BYTES;
        let text_of = |part: Range<u64>| {
            let reader = Self { length: part.end.min(self.buffer.len()), complete: true, ..*self };
            reader.unmasked_page(self.buffer.next_kept(part.start), usize::MAX).text
        };
        let is_lost = |position: u64| self.buffer.next_kept(position) > position;
        // Next to bytes that are no longer kept, a part of a value cannot be recognised, so it is left out.
        if start > 0 && is_lost(start - 1) {
            skip = skip.max(view.text.ceil_char_boundary(view.text.find('\n').unwrap_or(longest).min(longest)));
        }
        let mut end = view.text.len();
        if is_lost(view.end) {
            end -= self.mask.unfinished_tail(view.text.as_bytes());
        }
        let before = text_of(start.saturating_sub(context)..start);
        let whole = format!("{before}{}{}", view.text, text_of(view.end..view.end + context));
        let text = self.mask.mask_part(&whole, before.len() + skip.min(end)..before.len() + end);
        OutputView { text, ..view }
    }

    fn unmasked_page(&self, start: u64, budget: usize) -> OutputView {
        let mut screen = TerminalScreen::default();
        let mut buffer = [0; 8192];
        let (mut position, mut complete_to) = (start, start);
        let mut line_end = None;
        'reading: while position - start < MAX_SCANNED_BYTES {
            let bytes = self.buffer.read(position, &mut buffer);
            let bytes = &bytes[..bytes.len().min(self.length.saturating_sub(position) as usize)];
            if bytes.is_empty() {
                let end = if self.complete || position < self.length { position } else { complete_to };
                return OutputView { text: screen.into_text(), end, cut_at: None };
            }
            for &byte in bytes {
                position += 1;
                let starts_inside_a_character = start > 0 && complete_to + 1 == position && position - start <= 3;
                if (starts_inside_a_character && screen.text_length() == 0 && byte & 0xc0 == 0x80) || screen.feed(byte)
                {
                    complete_to = position;
                    if byte == b'\n' {
                        line_end = Some((position, screen.text_length()));
                    }
                    // One more byte can add line breaks, a replacement character and a character.
                    if screen.text_length() + 10 > budget {
                        break 'reading;
                    }
                }
            }
        }
        let mut text = screen.into_text();
        if complete_to < self.length
            && let Some((end, length)) = line_end.filter(|(_, length)| *length > budget / 2)
            && text.as_bytes().get(length - 1) == Some(&b'\n')
        {
            text.truncate(length);
            complete_to = end;
        }
        OutputView { text, end: if complete_to == start { position } else { complete_to }, cut_at: None }
    }

    /// All output from `start`, or its head and its tail if that is more than `budget` bytes of text.
    pub fn head_and_tail(&self, start: u64, budget: usize) -> OutputView {
        let whole = self.page(start, budget);
        if self.length.saturating_sub(whole.end) < 8 && self.unmasked_page(whole.end, budget).end == whole.end {
            return whole;
        }
        let head = self.page(start, budget * 2 / 5);
        let tail =
            within(budget.saturating_sub(head.text.len() + CUT_MARK.len() + 1), |budget| self.tail(head.end, budget));
        if tail.cut_at.is_none() {
            return OutputView { text: head.text + &tail.text, ..tail };
        }
        let newline = if head.text.is_empty() || head.text.ends_with('\n') { "" } else { "\n" };
        OutputView { text: format!("{}{newline}{CUT_MARK}{}", head.text, tail.text), ..tail }
    }

    /// The end of the output, in up to `budget` bytes of text.
    pub fn last_text(&self, budget: usize) -> String {
        within(budget, |budget| self.tail(0, budget)).text
    }

    /// The last `budget` bytes of text after `earliest`.
    fn tail(&self, earliest: u64, budget: usize) -> OutputView {
        let mut window = budget as u64;
        loop {
            let wanted = self.length.saturating_sub(window).max(earliest);
            let mut start = self.buffer.next_kept(wanted);
            let mut reaches_window = start == wanted;
            start = self.aligned(start);
            let mut view = self.unmasked_page(start, usize::MAX);
            if self.buffer.next_kept(view.end) > view.end {
                reaches_window = false;
                start = self.buffer.next_kept(view.end);
                view = self.unmasked_page(start, usize::MAX);
            }
            // Escapes take room in the window and none in the text, so look further back.
            if view.text.len() < budget / 2 && reaches_window && start > earliest && window * 4 < MAX_SCANNED_BYTES {
                window *= 4;
                continue;
            }
            let mut skip = 0;
            if start > earliest || view.text.len() > budget {
                let cut = view.text.ceil_char_boundary(view.text.len().saturating_sub(budget));
                let rest = &view.text[cut..];
                let line = rest.find('\n').filter(|at| *at < rest.len() / 2).map_or(0, |at| at + 1);
                skip = cut + line;
                view.cut_at = Some(earliest);
            }
            return self.masked(start, view, skip);
        }
    }

    /// Whether there is anything to read at `position`. Half a character or half an escape does not count.
    pub fn has_new_text(&self, position: u64) -> bool {
        self.unmasked_page(self.buffer.next_kept(position), 1).end > position
    }

    /// The latest line that is not blank, for progress notifications.
    pub fn latest_line(&self) -> String {
        let text = self.page(self.buffer.next_kept(self.length.saturating_sub(1024)), usize::MAX).text;
        let line = text.lines().rev().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
        line[..line.floor_char_boundary(200)].to_owned()
    }
}

/// Reads with a smaller budget for as long as markers, which can be longer than their values, make the text too long.
fn within(budget: usize, read: impl Fn(usize) -> OutputView) -> OutputView {
    let mut smaller = budget;
    loop {
        let view = read(smaller);
        if view.text.len() <= budget || smaller < 64 {
            return view;
        }
        smaller = smaller * budget / view.text.len();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::{super::store::MAX_KEPT_BYTES, *};
    use crate::workspace::StateDir;

    struct NoSecrets;

    impl SecretMask for NoSecrets {
        fn longest_value_bytes(&self) -> usize {
            0
        }

        fn mask_part(&self, whole: &str, part: Range<usize>) -> String {
            whole[part].to_owned()
        }

        fn unfinished_tail(&self, _: &[u8]) -> usize {
            0
        }
    }

    fn reader(output: &OutputBuffer, complete: bool) -> OutputReader<'_> {
        OutputReader::new(output, &NoSecrets, complete)
    }

    fn output_of(state: &std::path::Path, raw: &[u8]) -> OutputBuffer {
        let mut output = OutputBuffer::new(Arc::new(StateDir::at(state)));
        raw.chunks(50_001).for_each(|chunk| output.append(chunk));
        output
    }

    #[test]
    fn pages_concatenate_to_the_cleaned_output() {
        let state = tempfile::tempdir().unwrap();
        let lines =
            |colour: &str| (0..9000).map(|n| format!("{colour}{n} {}\n", "€".repeat(n % 7))).collect::<String>();
        for (raw, wanted) in [(lines("\x1b[1;31m"), lines("")), ("€".repeat(50_000), "€".repeat(50_000))] {
            let output = output_of(state.path(), raw.as_bytes());
            let (mut text, mut cursor) = (String::new(), 0);
            while cursor < output.len() {
                let page = reader(&output, true).page(cursor, 5000);
                assert!(page.text.len() <= 5000);
                text += &page.text;
                cursor = page.end;
            }
            assert_eq!(text, wanted);
        }
    }

    #[test]
    fn half_a_character_waits_for_the_rest() {
        let state = tempfile::tempdir().unwrap();
        let mut output = output_of(state.path(), b"a\xe2\x82");
        let first = reader(&output, false).head_and_tail(0, 1000);
        assert_eq!((first.text.as_str(), first.end, first.cut_at), ("a", 1, None));
        assert!(reader(&output, false).has_new_text(0) && !reader(&output, false).has_new_text(first.end));
        output.append(b"\xac");
        assert_eq!(reader(&output, false).head_and_tail(first.end, 1000).text, "€");
    }

    #[test]
    fn a_flood_keeps_its_start_and_its_end_with_or_without_a_disk() {
        let state = tempfile::tempdir().unwrap();
        let raw = [b"FIRST\n", &*b"y\n".repeat(MAX_KEPT_BYTES as usize), b"LAST\n"].concat();
        for (folder, kept) in [(state.path(), MAX_KEPT_BYTES), ("/dev/null/none".as_ref(), 65_536)] {
            let output = output_of(folder, &raw);
            let view = reader(&output, true).head_and_tail(0, 1000);
            assert!(view.text.starts_with("FIRST\n") && view.text.ends_with("y\nLAST\n") && view.text.len() <= 1000);
            assert_eq!((view.end, view.cut_at.is_some()), (output.len(), true));
            assert_eq!(output.next_kept(70_000), output.len() - kept);
        }
    }
}
