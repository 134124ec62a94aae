//! The mistakes that models make in what they write, and which no syntax check would show.

use std::{collections::HashSet, path::Path};

use super::{has_extension, is_binary_name, objection::Objection};
use crate::text::{diff, lines};

/// How many lines decide whether a text is numbered.
const SAMPLED_LINES: usize = 50;

/// Those in the name of a new file.
pub fn in_name(path: &Path) -> Option<Objection> {
    let path = path.to_str()?;
    let is_quoted =
        |name: &str| ['"', '\'', '`'].iter().any(|quote| name.starts_with(*quote) && name.ends_with(*quote));
    let name = path.rsplit('/').next()?;
    (is_quoted(path) || is_quoted(name) || path.trim() != path)
        .then(|| Objection::new("the quotes or white space around the path become part of its name", "Leave them out"))
}

/// Those of text where there should be none. `before` is empty for a new file, and `None` for a binary one.
pub fn in_format(path: &Path, before: Option<&str>, content: &str) -> Option<Objection> {
    let is_pdf = |text: &str| text.starts_with("%PDF-");
    let cause = match before {
        _ if is_pdf(content) => return None,
        None => "it is a binary file, and text takes its place",
        // Some files of such a name are text already, such as git-lfs's pointers.
        Some(before) if is_binary_name(path) && !content.is_empty() && (before.is_empty() || is_pdf(before)) => {
            "programs cannot open plain text under this extension"
        }
        Some(_) => return None,
    };
    Some(Objection::new(cause, "Use a program that knows the format, or give its bytes with encoding=\"base64\""))
}

/// What `read_file` adds to a text, if `content` holds some of that.
pub fn written_back(path: &Path, before: &str, content: &str) -> Option<Objection> {
    let is_new_note = |line: &str| is_read_note(line) && !before.contains(line);
    // A new file may well quote a note, but does not end in one.
    let has_note = match before.is_empty() {
        true => content.trim_end().lines().next_back().is_some_and(is_new_note),
        false => content.lines().any(is_new_note),
    };
    if has_note {
        let way_on = "Leave out the lines in square brackets. To change a part of a file, use search_and_replace";
        return Some(Objection::new("the content holds a note of read_file's, which is no part of the file", way_on));
    }
    let unnumbered = without_numbers(content)?;
    let known: HashSet<&str> = before.lines().collect();
    let repeats_the_file = unnumbered.iter().filter(|line| known.contains(*line)).count() * 2 > unnumbered.len();
    let may_be_table = path.extension().is_none()
        || has_extension(path, "tsv tab csv txt dat log out")
        || without_numbers(before).is_some();
    (repeats_the_file || !may_be_table)
        .then(|| Objection::new("the content holds read_file's line numbers", "Leave them out"))
}

/// Whether `line` is one of the notes that follow the text in a result of `read_file`.
fn is_read_note(line: &str) -> bool {
    const PHRASES: [&str; 4] =
        ["; continue with offset=", "this line is cut after ", "; edits keep that", "; edits leave them"];
    let Some(note) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) else { return false };
    let is_number = |word: &str| word.parse::<u64>().is_ok();
    let is_span = |span: &str| span.split([' ', ';', '-']).take(2).filter(|part| is_number(part)).count() == 2;
    note.strip_prefix("lines ").is_some_and(is_span)
        || note.strip_prefix("etag ").is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
        || note.split_once(" of the last ").is_some_and(|(count, _)| is_number(count))
        || PHRASES.iter().any(|words| note.contains(words))
}

/// The first lines that start with a number and a tab, without those, if most of them do.
fn without_numbers(text: &str) -> Option<Vec<&str>> {
    let sample = || text.lines().take(SAMPLED_LINES);
    let numbered = sample().filter_map(|line| line.split_once('\t'));
    let rests: Vec<_> = numbered.filter(|(number, _)| number.trim().parse::<u64>().is_ok()).map(|it| it.1).collect();
    (rests.len() * 2 > sample().count()).then_some(rests)
}

/// Those in a change from the text `before` to `after`, by either tool.
pub fn in_change(path: &Path, before: &str, after: &str) -> Option<Objection> {
    spaced_row(path, before, after).or_else(|| placeholder(before, after))
}

fn spaced_row(path: &Path, before: &str, after: &str) -> Option<Objection> {
    if !has_extension(path, "tsv tab") || !after.contains('\t') {
        return None;
    }
    let columns = after.lines().find(|line| line.contains('\t'))?.split('\t').count();
    let is_spaced = |line: &&str| {
        !line.starts_with('#') && line.split('\t').count() < columns && line.split_whitespace().count() >= columns
    };
    // What stands above the header is a title.
    let count = |text: &str| text.lines().skip_while(|line| !line.contains('\t')).filter(is_spaced).count();
    (count(after) > count(before))
        .then(|| Objection::new("a row has spaces where the table has tabs", "Put a tab between its columns"))
}

/// A line such as `# ... rest unchanged ...` that takes the place of the lines that it speaks of.
fn placeholder(before: &str, after: &str) -> Option<Objection> {
    // Most changes are small, and most files large.
    let (head, tail) = lines::common_ends(before, after);
    let [old, new] = [before, after].map(|text| {
        let changed = lines::start_of(text, head)..lines::end_of(text, text.len() - tail);
        text[changed].lines().map(str::trim).filter(|line| !line.is_empty())
    });
    if !new.clone().any(is_placeholder) {
        return None;
    }
    let (old, new): (Vec<_>, Vec<_>) = (old.collect(), new.collect());
    let lost = diff::align(&old, &new).into_iter().find_map(|op| {
        let (removed, added) = (&old[op.old_range()], &new[op.new_range()]);
        let count = |lines: &[&str]| lines.iter().filter(|line| is_placeholder(line)).count();
        (removed.len() > 1 && count(added) > count(removed)).then_some(removed.len())
    })?;
    Some(Objection::new(
        format!("a comment that stands for unchanged text replaces {lost} lines, which are lost"),
        "Give those lines in full, or change only the others with search_and_replace",
    ))
}

fn is_placeholder(line: &str) -> bool {
    const OPENERS: [&str; 11] = ["#", "//", "/*", "{/*", "<!--", "--", ";", "%", "[", "(", "<"];
    const SUBJECTS: [&str; 7] =
        ["rest of", "the rest", "remaining", "existing", "previous", "other", "everything else"];
    const CLAIMS: [&str; 8] =
        ["unchanged", "the same", "as before", "as is", "omitted", "not shown", "no change", "snip"];
    let has_dots = line.contains("...") || line.contains('…');
    let is_comment = OPENERS.iter().any(|opener| line.starts_with(opener));
    if line.len() > 120 || !(is_comment || line.starts_with("...") || line.starts_with('…')) {
        return false;
    }
    let text = line.trim_matches(|each: char| !each.is_alphanumeric()).to_lowercase();
    let has_subject = SUBJECTS.iter().any(|subject| text.trim_start_matches("keep ").starts_with(subject));
    let has_claim = CLAIMS.iter().any(|claim| text.contains(claim));
    match has_dots {
        // Bare dots are a statement in Python, and `...existing` spreads a value in JavaScript.
        true => has_claim || (has_subject && text.contains(' ')) || (is_comment && text.is_empty()),
        false => {
            (has_subject && (has_claim || text.ends_with(" here")))
                || text.starts_with("rest of the")
                || text == "unchanged"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_is_told_from_a_comment_or_a_statement() {
        for line in [
            "# ... rest of the file unchanged ...",
            "// ... existing code ...",
            "/* ... */",
            "<!-- remaining sections stay the same -->",
            "{/* Existing markup here */}",
            "[… other entries omitted …]",
            "// Rest of the class",
        ] {
            assert!(is_placeholder(line), "{line}");
        }
        for line in
            ["...", "...existing,", "# Other errors are fatal.", "// Loading...", "x = 1  # unchanged", "#!/bin/sh"]
        {
            assert!(!is_placeholder(line), "{line}");
        }
    }
}
