//! Puts a result and its notes together, within the size that clients pass on whole.
//!
//! Tools leave room for the usual notes, so cutting here is the last resort. It keeps both ends of a text, where the
//! exit code and a failure are, and the start and end of every note.

use std::borrow::Cow;

use serde_json::Value;

use super::JsonObject;

/// What a note, or a record's list of notes, takes besides its text.
const NOTE_FRAME_BYTES: usize = 3;
const NOTES_FIELD_BYTES: usize = r#","notes":[]"#.len();

/// Where there is less than this for each note, the last are left out instead.
const MIN_NOTE_BYTES: usize = 200;

/// `text` with each note on a line of its own, in at most `limit` bytes.
pub fn text_with_notes(text: String, notes: Vec<String>, limit: usize) -> String {
    // A note is one line, whatever file name it quotes.
    let notes = notes.iter().map(|note| note.replace('\n', "\\n").replace('\r', "\\r")).collect();
    let notes = fit_notes(notes, room_for_notes(text.len(), limit), str::len);
    let room = limit - notes.iter().map(|note| note.len() + NOTE_FRAME_BYTES).sum::<usize>();
    let mut text = if text.len() <= room { text } else { cut_lines(&text, room) };
    for note in notes {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text.extend(["[", &note, "]"]);
    }
    text
}

/// Adds `notes` to the record's own, and gives it as JSON of at most `limit` bytes.
pub fn record_with_notes(record: &mut JsonObject, notes: Vec<String>, limit: usize) -> String {
    if !notes.is_empty()
        && let Value::Array(all) = record.entry("notes").or_insert_with(|| Value::Array(Vec::new()))
    {
        all.extend(notes.into_iter().map(Value::from));
    }
    let whole = to_json(record);
    if whole.len() <= limit {
        return whole;
    }
    let notes = record.shift_remove("notes").unwrap_or_default();
    let notes = notes.as_array().into_iter().flatten().filter_map(|note| Some(note.as_str()?.to_owned()));
    let notes = std::iter::once("this result is cut to fit".to_owned()).chain(notes).collect();
    let limit = limit - NOTES_FIELD_BYTES;
    let notes = fit_notes(notes, room_for_notes(to_json(record).len(), limit), |note| to_json(note).len() - 2);
    shrink_record(record, limit - to_json(&notes).len());
    record.insert("notes".to_owned(), notes.into());
    to_json(record)
}

/// What the payload leaves, and at least half.
fn room_for_notes(payload_bytes: usize, limit: usize) -> usize {
    limit - payload_bytes.min(limit / 2)
}

/// Shortens the longest notes until all take at most `room` bytes, each counted by `size`.
fn fit_notes(mut notes: Vec<String>, room: usize, size: fn(&str) -> usize) -> Vec<String> {
    let total = |notes: &[String], longest: usize| -> usize {
        notes.iter().map(|note| size(note).min(longest) + NOTE_FRAME_BYTES).sum()
    };
    if total(&notes, usize::MAX) <= room {
        return notes;
    }
    if total(&notes, MIN_NOTE_BYTES) > room {
        // History's and the guard's come last, so those in the middle go.
        let (count, each_end) = (notes.len(), (room / (MIN_NOTE_BYTES + NOTE_FRAME_BYTES) - 1) / 2);
        notes.splice(each_end..count - each_end, [format!("{} more notes are left out", count - 2 * each_end)]);
    }
    let mut longest = room;
    while total(&notes, longest) > room {
        longest = (longest * 9 / 10).max(MIN_NOTE_BYTES);
    }
    for note in &mut notes {
        let mut kept = longest;
        while size(note) > longest {
            *note = cut_middle(note, kept).into_owned();
            kept = kept * 3 / 4;
        }
    }
    notes
}

/// Cuts the largest fields until the record takes at most `room` bytes as JSON.
fn shrink_record(record: &mut JsonObject, room: usize) {
    const MIN_CUT_BYTES: usize = 1000;
    while let Some(excess @ 1..) = to_json(record).len().checked_sub(room) {
        let sizes = record.values_mut().map(|value| (to_json(value).len(), value));
        let Some((size, value)) = sizes.max_by_key(|(size, _)| *size).filter(|(size, _)| *size > MIN_CUT_BYTES) else {
            return record.clear();
        };
        // Halving at most lets two long fields both keep a part.
        let share = |length: usize| length * size.saturating_sub(excess).max(size / 2) / size;
        match value {
            Value::String(text) => *text = cut_lines(text, share(text.len())),
            Value::Array(items) => items.truncate(share(items.len())),
            _ => *value = Value::Null,
        }
    }
}

/// The first and the last lines of `text`, which is longer than `room`, and between them a line that says so.
fn cut_lines(text: &str, room: usize) -> String {
    const MARK_BYTES: usize = 70;
    let (mut head, mut tail) = ends_of(text, room.saturating_sub(MARK_BYTES));
    if let Some(at) = head.rfind('\n').filter(|at| *at > head.len() / 2) {
        head = &head[..at];
    }
    if let Some(at) = tail.find('\n').filter(|at| *at < tail.len() / 2) {
        tail = &tail[at + 1..];
    }
    format!("{head}\n[... {} bytes cut here; ask for less ...]\n{tail}", text.len() - head.len() - tail.len())
}

fn cut_middle(line: &str, room: usize) -> Cow<'_, str> {
    if line.len() <= room {
        return line.into();
    }
    let (head, tail) = ends_of(line, room.saturating_sub('…'.len_utf8()));
    format!("{head}…{tail}").into()
}

/// The start and the end of `text`, which has more than `bytes`. Together they have no more than that.
fn ends_of(text: &str, bytes: usize) -> (&str, &str) {
    let head = bytes * 2 / 5;
    (&text[..text.floor_char_boundary(head)], &text[text.ceil_char_boundary(text.len() - (bytes - head))..])
}

fn to_json(value: &(impl serde::Serialize + ?Sized)) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::limits::MAX_REPLY_TEXT_BYTES as LIMIT;

    fn notes(count: usize, filler: &str, times: usize) -> Vec<String> {
        (0..count).map(|number| format!("note {number} {} end {number}.", filler.repeat(times))).collect()
    }

    #[test]
    fn any_text_and_notes_fit_and_keep_their_ends() {
        for lines in [0, 1, 9_000, 11_490, 11_500, 300_000] {
            for (count, times) in [(0, 0), (1, 0), (3, 900), (2, 90_000), (100, 300), (5_000, 0), (5_000, 100)] {
                let text = format!("first\n{}3 tests failed", "語\n".repeat(lines));
                let shown = text_with_notes(text.clone(), notes(count, "é\n", times), LIMIT);
                assert!(shown.len() <= LIMIT && shown.starts_with("first\n") && shown.contains("\n3 tests failed"));
                let kept = if count > 100 { vec![0, count - 1] } else { (0..count).collect() };
                for number in kept {
                    assert!(
                        shown.contains(&format!("\n[note {number} ")) && shown.contains(&format!("end {number}.]"))
                    );
                }
                assert_eq!(shown.contains("bytes cut here"), !shown.starts_with(&text));
            }
        }
    }

    #[test]
    fn any_record_fits_and_stays_json() {
        for times in [0, 5_000, 7_600, 200_000] {
            for (count, note_times) in [(1, 0), (2, 90_000), (5_000, 100)] {
                let stream = format!("first{}last", "\u{1}".repeat(times));
                let given = json!({"exit_code": 3, "stdout": stream, "stderr": stream, "rows": vec![[1, 2]; times]});
                let mut record = given.as_object().unwrap().clone();
                let shown = record_with_notes(&mut record, notes(count, "\u{1}", note_times), LIMIT);
                assert!(shown.len() <= LIMIT && shown.contains(&format!("end {}.", count - 1)));
                assert_eq!(serde_json::from_str::<JsonObject>(&shown).unwrap(), record);
                let stderr = record["stderr"].as_str().unwrap();
                assert!(record["exit_code"] == 3 && stderr.starts_with("first") && stderr.ends_with("last"));
            }
        }
    }
}
