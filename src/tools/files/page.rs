//! Pages of lines: finding one in a stream in constant memory, fitting it into a result, and saying where it lies.

use std::{
    fs::File,
    io::{self, BufRead, Read},
    ops::Range,
    os::unix::fs::FileExt,
};

use memchr::memchr_iter;

use crate::{
    guard::secrets::Masker,
    limits::MAX_RESULT_BYTES,
    text::{encoding::SAMPLE_BYTES, lines},
    tools::Call,
};

/// Passes over `count` lines, and gives how many there were. A last line needs no line break.
pub fn skip_lines(reader: &mut dyn BufRead, count: usize) -> io::Result<usize> {
    let (mut skipped, mut is_inside_line) = (0, false);
    while skipped < count {
        let chunk = reader.fill_buf()?;
        let Some(last) = chunk.last() else { return Ok(skipped + usize::from(is_inside_line)) };
        is_inside_line = *last != b'\n';
        let breaks = lines::count_breaks(chunk).min(count - skipped);
        skipped += breaks;
        let end = if skipped == count { memchr_iter(b'\n', chunk).nth(breaks - 1) } else { None };
        let length = end.map_or(chunk.len(), |end| end + 1);
        reader.consume(length);
    }
    Ok(skipped)
}

/// Where the last `count` lines of a file of `size` bytes start, or `None` if it has no more than that.
pub fn start_of_last(call: &Call, file: &File, size: u64, mut count: usize) -> io::Result<Option<u64>> {
    let mut buffer = vec![0; SAMPLE_BYTES];
    // The file's last byte starts no line, whatever it is.
    let mut end = size.saturating_sub(1);
    while end > 0 {
        call.check_cancelled().map_err(io::Error::other)?;
        let start = end.saturating_sub(SAMPLE_BYTES as u64);
        let chunk = &mut buffer[..(end - start) as usize];
        file.read_exact_at(chunk, start)?;
        if let Some(at) = memchr_iter(b'\n', chunk).nth_back(count - 1) {
            return Ok(Some(start + at as u64 + 1));
        }
        count -= lines::count_breaks(chunk);
        end = start;
    }
    Ok(None)
}

/// The bytes of the next `count` lines, cut at `most` bytes, and whether anything follows them.
pub fn take_lines(reader: &mut dyn BufRead, count: usize, most: usize) -> io::Result<(Vec<u8>, bool)> {
    let (mut bytes, mut bounded) = (Vec::new(), reader.take(most as u64));
    for _ in 0..count {
        if bounded.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
    }
    Ok((bytes, !bounded.into_inner().fill_buf()?.is_empty()))
}

/// As many lines as fit in a result.
#[derive(Debug, PartialEq, Eq)]
pub struct Page {
    pub text: String,
    pub lines: usize,
    /// Its only line did not fit, and was cut.
    pub is_cut: bool,
    pub has_more: bool,
}

impl Page {
    /// The lines, from 0, that it is known to show in full. The last page reaches to `usize::MAX`.
    pub fn whole_lines(&self, start: PageStart) -> Range<usize> {
        match start {
            PageStart::After(skipped) if !self.is_cut && self.has_more => skipped..skipped.saturating_add(self.lines),
            PageStart::After(skipped) if !self.is_cut => skipped..usize::MAX,
            _ => 0..0,
        }
    }
}

/// Where in its file a page starts.
#[derive(Clone, Copy)]
pub enum PageStart {
    /// After this many lines.
    After(usize),
    /// This many lines before the end, in a file whose lines were not counted.
    BeforeEnd(usize),
}

/// The page that a call asks for.
#[derive(Clone, Copy)]
pub struct PageRequest {
    /// Lines to skip; negative counts from the end.
    pub offset: i64,
    pub max_lines: usize,
    pub max_bytes: usize,
    pub has_line_numbers: bool,
    /// Whether the call gave an offset or a limit.
    pub is_explicit: bool,
}

impl PageRequest {
    pub fn new(
        call: &Call,
        offset: Option<i64>,
        limit: Option<usize>,
        default_lines: usize,
        has_line_numbers: bool,
    ) -> Self {
        let (max_lines, max_bytes) = match limit.unwrap_or(default_lines) {
            0 if call.settings().returns_whole_files() => (usize::MAX, call.settings().max_read_bytes as usize),
            0 => (usize::MAX, MAX_RESULT_BYTES),
            lines => (lines, MAX_RESULT_BYTES),
        };
        let is_explicit = offset.is_some() || limit.is_some();
        Self { offset: offset.unwrap_or(0), max_lines, max_bytes, has_line_numbers, is_explicit }
    }

    pub fn lines_to_skip(&self, total: usize) -> usize {
        let lines = self.offset.unsigned_abs() as usize;
        if self.offset < 0 { total.saturating_sub(lines) } else { lines }
    }

    /// As much as fits of `text`, which begins at `start`. A secret that a cut would split becomes its marker.
    pub fn page(&self, text: &str, start: PageStart, masker: &Masker) -> Page {
        let mut smaller = *self;
        loop {
            let page = smaller.page_before_masking(text, start, masker);
            // A marker can be several times as long as its value.
            let is_in_doubt = self.max_bytes == MAX_RESULT_BYTES && page.text.len() > MAX_RESULT_BYTES / 8;
            let shown_bytes = if is_in_doubt { masker.mask(&page.text).len() } else { 0 };
            if shown_bytes <= self.max_bytes {
                return page;
            }
            smaller.max_bytes = smaller.max_bytes.min(page.text.len()) * self.max_bytes / shown_bytes;
        }
    }

    fn page_before_masking(&self, text: &str, start: PageStart, masker: &Masker) -> Page {
        let first_number = match start {
            PageStart::After(skipped) if self.has_line_numbers => Some(skipped.saturating_add(1)),
            _ => None,
        };
        let wanted = &text[..lines::forward(text, 0, self.max_lines)];
        if first_number.is_none() && wanted.len() <= self.max_bytes {
            let (lines, has_more) = (lines::count(wanted), wanted.len() < text.len());
            return Page { text: wanted.to_owned(), lines, is_cut: false, has_more };
        }
        let mut page = Page { text: String::new(), lines: 0, is_cut: false, has_more: false };
        let mut taken = 0;
        for line in wanted.split_inclusive('\n') {
            let number = first_number.map(|first| format!("{}\t", first + page.lines)).unwrap_or_default();
            let room = self.max_bytes.saturating_sub(page.text.len() + number.len());
            if line.len() > room && page.lines > 0 {
                break;
            }
            page.is_cut = line.len() > room;
            let kept =
                if page.is_cut { masker.mask_part(line, 0..line.floor_char_boundary(room)) } else { line.into() };
            page.text.extend([number.as_str(), &kept]);
            page.lines += 1;
            taken += line.len();
            if page.is_cut {
                break;
            }
        }
        page.has_more = taken < text.len();
        page
    }

    /// Says where `page` lies among `total` lines, unless it is all of them, and how to get the rest.
    pub fn add_notes(&self, call: &Call, page: &Page, start: PageStart, total: Option<usize>) {
        let of_total = total.map(|total| format!(" of {total}")).unwrap_or_default();
        let (span, next) = match start {
            PageStart::After(skipped) => {
                let last = skipped.saturating_add(page.lines);
                (format!("lines {}-{last}{of_total}", skipped.saturating_add(1)), last.to_string())
            }
            PageStart::BeforeEnd(lines) => {
                (format!("{} of the last {lines} lines", page.lines), format!("-{}", lines - page.lines))
            }
        };
        if page.lines == 0 && self.offset > 0 {
            call.note(format!("offset {} is past the end: the file has {} lines", self.offset, total.unwrap_or(0)));
        } else if page.has_more && next != "-0" {
            call.note(format!("{span}; continue with offset={next}"));
        } else if !matches!(start, PageStart::After(0)) {
            call.note(span);
        }
        if page.is_cut {
            let way = "a command such as cut or tail -c shows the rest";
            call.note(format!("this line is cut after {} bytes; {way}", page.text.len()));
        }
    }
}
