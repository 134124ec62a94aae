//! `write_file`: makes a file, or overwrites one in its own conventions.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    charset, etag,
    line_ends::{self, LineEnds},
    mistakes,
    objection::{self, Objection},
    rewrite::{self, CurrentFile, FilePlan, Given},
    syntax_gate::{self, GateResult},
    yes,
};
use crate::{
    dispatch::{Effect, Reply},
    error::{Failure, Result},
    settings::{HistoryMode, Settings},
    text::{
        document::{self, Document},
        encoding::{self, Charset, Declaration},
        lines,
    },
    tools::{Call, Tool},
    workspace::ResolvedPath,
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    filepath: String,
    content: String,
    /// false allows overwriting
    #[serde(default = "yes")]
    create_only: bool,
    /// Refuse bad syntax and likely losses
    #[serde(default = "yes")]
    validate: bool,
    /// Overwrite only if the file has this etag
    if_match: Option<String>,
    /// base64 for raw bytes
    encoding: Option<String>,
    /// Convert line ends
    line_ends: Option<LineEnds>,
}

pub fn tool(_: &Settings) -> Tool {
    let description = "Create a file and its parent folders, atomically. An overwrite keeps the file's mode, encoding \
                       and line ends. To change part of a file use search_and_replace.";
    Tool::new("write_file", Effect::Changes, description, run)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let mut text = String::new();
    for mut file in call.blocking(move |call| write(call, &arguments)).await? {
        text = format!("Successfully wrote {} bytes to {}", file.outcome, file.place);
        file.notes.iter().for_each(|note| call.note(note));
        syntax_gate::note_added_error(&call, &mut file).await;
    }
    Ok(Reply::text(text))
}

/// Gives the size of what was written.
fn write(call: &Call, arguments: &Arguments) -> Result<Vec<rewrite::Rewritten<usize>>> {
    let Arguments { filepath, content, create_only, if_match, encoding, .. } = arguments;
    if filepath.ends_with('/') || filepath.ends_with("/.") {
        return Err(Failure::new("The path ends in '/' or '/.', so it names a directory.")
            .hint("Name a file; its parent folders are made as needed."));
    }
    let label = encoding.as_deref().unwrap_or_default().trim().to_ascii_lowercase();
    let raw = match label.as_str() {
        "base64" => Some(from_base64(content)?),
        "" | "utf-8" | "utf8" => None,
        _ => return Err(Failure::new("Unknown encoding.").hint("Leave out `encoding` for text, or use \"base64\".")),
    };
    rewrite::check_size(call, "The content", raw.as_ref().map_or(content.len(), Vec::len))?;
    // Whoever gives an etag has read the file and means to overwrite it.
    let may_overwrite = !create_only || etag::wanted(if_match.as_deref()).is_some();
    rewrite::rewrite(call, &[filepath], if_match.as_deref(), |place, current, _| {
        if current.is_some() && !may_overwrite {
            return Err(Failure::new(format!("'{place}' already exists."))
                .hint("Pass create_only=false to overwrite it, or use search_and_replace to change a part."));
        }
        let may_convert = label.starts_with("utf");
        FileWrite { call, arguments, place, current, may_convert, notes: Vec::new(), objections: Vec::new() }
            .plan(raw.as_deref())
    })
}

struct FileWrite<'a> {
    call: &'a Call,
    arguments: &'a Arguments,
    place: &'a ResolvedPath,
    current: Option<&'a CurrentFile>,
    /// Whether a file may become UTF-8 if its own encoding cannot hold the content.
    may_convert: bool,
    notes: Vec<String>,
    objections: Vec<Objection>,
}

impl FileWrite<'_> {
    /// `raw` is the content, if it was given as base64.
    fn plan(mut self, raw: Option<&[u8]>) -> Result<FilePlan<usize>> {
        let Self { call, arguments, place, current, .. } = self;
        let masker = call.secrets().learn(place.path(), current.map_or(&[], |current| &current.bytes));
        let before = current.and_then(|file| Some(Document::with_charset(&file.bytes, file.charset()?.charset)));
        let before_text = before.as_ref().map(Document::text);
        let (bytes, charset) = if let Some(raw) = raw {
            (raw.to_vec(), encoding::detect(raw, true).unwrap_or(Charset::UTF_8))
        } else {
            let unmasked = masker.unmask(&arguments.content, before_text.unwrap_or_default())?;
            self.notes.extend(unmasked.note());
            self.check_text(before_text, &unmasked.text);
            self.encode(before.as_ref(), &unmasked.text)?
        };
        self.check_place(&bytes);
        let warnings = objection::raise(place, arguments.validate, self.objections)?;
        let way_back = match call.settings().history {
            HistoryMode::Auto => "undo_change takes this write back",
            _ => "history is not recording, so only a snapshot or git has any old content",
        };
        self.notes.extend(warnings.into_iter().map(|warning| format!("{warning}; {way_back}")));

        let mut gate = GateResult::default();
        if arguments.validate {
            let whole_before = if current.is_some_and(|current| current.is_whole) { before_text } else { None };
            gate = syntax_gate::check(place, &masker, whole_before, &Document::text_of(&bytes, charset))?;
        }
        self.notes.extend(gate.note);
        let named = current.and_then(CurrentFile::named_encoding).filter(|named| *named == charset.encoding);
        let (given, outcome) = (Given::Whole(named), bytes.len());
        Ok(FilePlan { bytes: Some(bytes), given, notes: self.notes, source: gate.source, outcome })
    }

    /// Objects to the name of a new file, or to replacing with `bytes` a version that the agent does not know.
    fn check_place(&mut self, bytes: &[u8]) {
        let path = self.place.path();
        let Some(current) = self.current else { return self.objections.extend(mistakes::in_name(path)) };
        // An etag that matched shows that the agent knows the file as it is.
        if let Some(seen) = &current.seen
            && etag::wanted(self.arguments.if_match.as_deref()).is_none()
            && current.bytes != bytes
        {
            self.objections.splice(..0, seen.against_outside_change(self.call, path, &current.version));
        }
    }

    /// `before` is the text of the current file, unless that is binary.
    fn check_text(&mut self, before: Option<&str>, content: &str) {
        let (path, old_text) = (self.place.path(), before.unwrap_or_default());
        let seen = self.current.and_then(|current| current.seen.as_ref());
        let objections = [
            mistakes::in_format(path, if self.current.is_some() { before } else { Some("") }, content),
            mistakes::written_back(path, old_text, content),
            seen.and_then(|seen| seen.against_unread_lines(old_text, content)),
            mistakes::in_change(path, old_text, &lines::to_lf(content)),
        ];
        self.objections.extend(objections.into_iter().flatten());
    }

    /// The bytes to write, and their charset.
    fn encode(&mut self, before: Option<&Document<'_>>, content: &str) -> Result<(Vec<u8>, Charset)> {
        let (place, ending) = (self.place, self.ending_for(before, content));
        let own = before.map(Document::charset);
        let mut charset = charset_for(before, content);
        if let Some(current) = self.current
            && own == Some(charset)
            && let Some(doubt) = current.charset().and_then(|found| found.doubt(&current.bytes, [content]))
        {
            if self.may_convert {
                charset = Charset::UTF_8;
            } else {
                self.notes.extend(objection::raise(place, self.arguments.validate, [doubt])?);
            }
        }
        let mut bytes = document::file_bytes(content, charset, ending);
        if bytes.is_err() && self.may_convert {
            charset = Charset::UTF_8;
            bytes = document::file_bytes(content, charset, ending);
        }
        let bytes = bytes.map_err(|error| {
            Failure::new(format!("Cannot write '{place}': {error}."))
                .hint("Nothing was written. Avoid that character, or pass encoding=\"utf-8\" to convert the file.")
        })?;
        self.objections.extend(charset::against_declaration(charset, before.map_or("", Document::text), content));
        match own {
            Some(own) if own.encoding != charset.encoding => {
                self.notes.push(format!("converted from {own} to {charset}"))
            }
            _ if charset.is_utf8() => {}
            Some(_) => self.notes.push(format!("kept the file's encoding, {charset}")),
            None => self.notes.push(format!("written in {charset}, as it declares")),
        }
        Ok((bytes, charset))
    }

    /// The line end to write: the call's, else the file's own, else the project's. `None` keeps those of `content`.
    fn ending_for(&mut self, before: Option<&Document<'_>>, content: &str) -> Option<&'static str> {
        if let Some(asked) = self.arguments.line_ends {
            return Some(asked.as_str());
        } else if !content.contains('\n') {
            return None;
        }
        let has_crlf = content.contains("\r\n");
        if let Some(own) = before.and_then(Document::uniform_ending) {
            let (name, other) = match own {
                "\n" => ("LF", "crlf"),
                "\r" => ("CR", "lf"),
                _ => ("CRLF", "lf"),
            };
            if lines::with_ending(content, own) != content {
                self.notes.push(format!("kept the file's {name} line ends; line_ends=\"{other}\" converts them"));
            }
            return Some(own);
        } else if before.is_some_and(|before| before.text().contains('\n')) {
            return None;
        }
        match line_ends::declared(self.call.workspace(), self.place.path())? {
            (LineEnds::Crlf, source) if !has_crlf => {
                self.notes.push(format!("written with CRLF line ends, as {source} declares"));
                Some("\r\n")
            }
            // Models write LF unless they mean otherwise.
            (LineEnds::Lf, source) if has_crlf => {
                self.notes.push(format!("written with CRLF line ends as given, though {source} declares LF"));
                None
            }
            _ => None,
        }
    }
}

/// A file keeps its charset, unless `content` declares another encoding than it did.
fn charset_for(before: Option<&Document<'_>>, content: &str) -> Charset {
    let declared = |text: &str| Declaration::of(text.as_bytes()).map(|declaration| declaration.encoding);
    let own = before.map_or(Charset::UTF_8, Document::charset);
    match (before.and_then(|before| declared(before.text())), declared(content)) {
        (old, new) if old == new => own,
        (_, Some(new)) if new == own.encoding => own,
        // UTF-16 cannot be read without its mark.
        (_, Some(new)) if Charset::unmarked(new).is_utf16() => Charset::marked(new),
        (_, Some(new)) => Charset::unmarked(new),
        (_, None) if own.bom.is_empty() => Charset::UTF_8,
        (_, None) => own,
    }
}

/// Takes base64 as tools print it: wrapped, unpadded, URL-safe or as a data URL.
fn from_base64(content: &str) -> Result<Vec<u8>> {
    let digits = content.strip_prefix("data:").and_then(|url| url.split_once(";base64,")).map_or(content, |url| url.1);
    let digits: Vec<u8> = digits.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let is_url_safe = digits.iter().any(|byte| matches!(byte, b'-' | b'_'));
    let config = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let engine = GeneralPurpose::new(if is_url_safe { &alphabet::URL_SAFE } else { &alphabet::STANDARD }, config);
    engine.decode(digits).map_err(|error| {
        Failure::new(format!("The content is not valid base64: {error}"))
            .hint("Nothing was written. Leave out `encoding` to write it as text.")
    })
}
