//! A page of a text file: from memory if the file is within the read limit, and else from a stream.

use std::{
    fs::File,
    io::{self, BufReader, Seek, SeekFrom},
    sync::Arc,
};

use encoding_rs::Encoding;

use super::{
    CancellableReader,
    page::{self, Page, PageRequest, PageStart},
    seen::{self, Shown},
};
use crate::{
    dispatch::Reply,
    error::{Failure, Result},
    fs::Stat,
    guard::secrets::Masker,
    text::{
        document::Document,
        encoding::{Charset, SAMPLE_BYTES, Utf8Stream},
        lines::{self, LfStream},
        notebook::is_notebook_name,
    },
    tools::{Call, files},
    workspace::ResolvedPath,
};

const CELLS_HINT: &str = "view=\"cells\" shows this notebook's cells and plots";

/// A file that is being read.
pub struct OpenedFile {
    pub place: ResolvedPath,
    pub file: File,
    pub stat: Stat,
    /// All of a file within the read limit, and the start of a larger one.
    pub head: Vec<u8>,
    pub is_whole: bool,
    /// With the file's own secrets, if it is a secret file.
    pub masker: Arc<Masker>,
}

impl OpenedFile {
    pub fn open(call: &Call, place: ResolvedPath) -> Result<Self> {
        let (file, stat) = files::open(&place)?.ok_or_else(|| files::not_found(&place))?;
        let read_limit = call.settings().max_read_bytes;
        let is_whole = stat.size <= read_limit;
        let head = files::read_up_to(&file, stat.size, if is_whole { read_limit } else { SAMPLE_BYTES as u64 });
        let head = head.map_err(|error| Failure::io("read", &place, &error))?;
        let masker = call.secrets().notice(place.path(), &head);
        Ok(Self { place, file, stat, head, is_whole, masker })
    }

    /// Notes what the agent has seen of the file as it is.
    pub fn remember(&self, call: &Call, shown: Shown) {
        let version = seen::version(&self.stat, self.is_whole.then_some(&self.head));
        seen::record_read(call, self.place.path(), version, shown);
    }

    pub fn too_large(&self, call: &Call) -> Failure {
        let (place, size, limit) = (&self.place, self.stat.size, call.settings().max_read_bytes);
        Failure::new(format!("'{place}' is too large: {size} bytes, and the limit is {limit} (MAX_READ_SIZE_BYTES)."))
    }

    pub fn binary_kind(&self) -> &'static str {
        let kind = infer::get(&self.head).filter(|kind| kind.matcher_type() != infer::MatcherType::Text);
        let is_utf32 = self.head.starts_with(b"\xff\xfe\0\0") || self.head.starts_with(b"\0\0\xfe\xff");
        if is_utf32 { "UTF-32" } else { kind.map_or("unknown kind", |kind| kind.mime_type()) }
    }

    /// `flaw` follows the file's kind.
    pub fn binary_failure(&self, flaw: &str) -> Failure {
        let (place, kind, size) = (&self.place, self.binary_kind(), self.stat.size);
        Failure::new(format!("'{place}' is a binary file ({kind}{flaw}, {size} bytes).")).hint(
            "Inspect or convert it with a command, or pass encoding=\"base64\" for its raw bytes. UTF-16 without a \
             byte-order mark needs encoding=\"utf-16le\".",
        )
    }
}

pub struct TextReader<'a> {
    pub call: &'a Call,
    pub opened: &'a OpenedFile,
    pub request: PageRequest,
    /// The encoding that the call has named.
    pub named: Option<&'static Encoding>,
}

impl TextReader<'_> {
    pub fn read(&self, charset: Charset) -> Result<Reply> {
        let OpenedFile { place, head, masker, .. } = self.opened;
        if self.opened.is_whole {
            let document = Document::with_charset(head, charset);
            let text = document.text();
            let total = lines::count(text);
            let skipped = self.request.lines_to_skip(total);
            let page = self.request.page(&text[lines::forward(text, 0, skipped)..], PageStart::After(skipped), masker);
            Ok(self.reply(page, PageStart::After(skipped), Some(total), charset, document.is_lossy()))
        } else if self.request.is_explicit {
            self.stream(charset).map_err(|error| Failure::io("read", place, &error))
        } else {
            if is_notebook_name(place.path()) {
                self.call.note(CELLS_HINT);
            }
            let hint = "Read a part of it: give offset and limit, or a negative offset for its end.";
            Err(self.opened.too_large(self.call).hint(hint))
        }
    }

    /// The text of the file from byte `at` on, as UTF-8 whose lines end in LF or CRLF.
    fn reader(&self, charset: Charset, at: u64) -> io::Result<BufReader<LfStream<Utf8Stream<'_>>>> {
        let mut file = &self.opened.file;
        file.seek(SeekFrom::Start(at))?;
        let text = Utf8Stream::new(CancellableReader(self.call, file), charset);
        Ok(BufReader::with_capacity(SAMPLE_BYTES, LfStream::new(text, &self.opened.head)))
    }

    fn stream(&self, charset: Charset) -> io::Result<Reply> {
        let OpenedFile { file, stat, head, masker, .. } = self.opened;
        let PageRequest { offset, max_lines, max_bytes, has_line_numbers, .. } = self.request;
        let reader_at = |at| self.reader(charset, at);
        let (from_end, text_start) = (offset.unsigned_abs() as usize, charset.bom.len() as u64);
        let can_scan_back = !has_line_numbers && !charset.is_utf16() && !lines::ends_in_cr(head);
        let (mut reader, start, mut total) = if offset < 0 && can_scan_back {
            match page::start_of_last(self.call, file, stat.size, from_end)? {
                Some(at) => (reader_at(at)?, PageStart::BeforeEnd(from_end), None),
                None => (reader_at(text_start)?, PageStart::After(0), None),
            }
        } else {
            let total =
                if offset < 0 { Some(page::skip_lines(&mut reader_at(text_start)?, usize::MAX)?) } else { None };
            let mut reader = reader_at(text_start)?;
            let skipped = page::skip_lines(&mut reader, self.request.lines_to_skip(total.unwrap_or(0)))?;
            (reader, PageStart::After(skipped), total)
        };
        // Dropping each CR can halve the bytes, and a line that is cut here must still be too long for the page, by
        // enough to show whether the page's own cut splits a secret.
        let enough = max_bytes.saturating_add(masker.longest_value_bytes() + 4).saturating_mul(2);
        let (bytes, has_more) = page::take_lines(&mut reader, max_lines, enough)?;
        let (charset, decoded) = (reader.get_ref().get_ref().charset(), Charset::UTF_8.decode(&bytes));
        let mut page = self.request.page(&lines::to_lf(&decoded.text), start, masker);
        page.has_more |= has_more;
        if let (PageStart::After(skipped), false) = (start, page.has_more) {
            total = Some(skipped + page.lines);
        }
        Ok(self.reply(page, start, total, charset, decoded.lossy))
    }

    fn reply(&self, page: Page, start: PageStart, total: Option<usize>, charset: Charset, is_lossy: bool) -> Reply {
        let call = self.call;
        self.request.add_notes(call, &page, start, total);
        if !charset.is_utf8() && (charset.is_utf16() || !self.opened.head.is_ascii() || !page.text.is_ascii()) {
            call.note(format!("decoded from {charset}; edits keep that encoding"));
        }
        if is_lossy && page.text.contains('\u{fffd}') {
            call.note(format!(
                "bytes that are not valid {charset} are shown as \u{fffd}; edits leave them as they are"
            ));
        }
        let is_part = page.has_more || page.is_cut || !matches!(start, PageStart::After(0));
        if is_part && is_notebook_name(self.opened.place.path()) {
            call.note(CELLS_HINT);
        }
        self.opened.remember(call, Shown { lines: page.whole_lines(start), as_cells: false, encoding: self.named });
        Reply::text(page.text)
    }
}
