//! The secrets in a patch of a secret file, as `git log -p` prints of one that is long gone from the folder.

use std::{ops::Range, path::Path};

use memchr::memmem;

use super::{files::built_in_format, parse, search::ValueSearch};

/// Where each secret is, and its name.
pub fn find(bytes: &[u8]) -> Vec<(Range<usize>, String)> {
    let mut found = Vec::new();
    let starts: Vec<usize> = memmem::find_iter(bytes, "diff --git ").collect();
    for (start, end) in starts.iter().copied().zip(starts.iter().copied().skip(1).chain([bytes.len()])) {
        let patch = &bytes[start..end];
        let (header, rest) = patch.split_at(memchr::memchr(b'\n', patch).unwrap_or(patch.len()));
        let header = String::from_utf8_lossy(header);
        let path = header
            .rsplit_once(" b/")
            .or_else(|| header.rsplit_once(" \"b/"))
            .map_or(&*header, |(_, path)| path)
            .trim_end_matches(['"', '\r']);
        let Some(format) = built_in_format(Path::new(path)) else { continue };
        let rest = String::from_utf8_lossy(rest);
        let lines = rest.lines().skip_while(|line| !line.starts_with("@@"));
        let content: Vec<_> = lines.filter_map(|line| line.strip_prefix(['+', '-', ' '])).collect();
        let file_name = path.rsplit('/').next().unwrap_or(path);
        let values = ValueSearch::new(parse::of_file(file_name, format, &content.join("\n")));
        for value in values.find(patch) {
            found.push((start + value.range.start..start + value.range.end, value.secret.name.clone()));
        }
    }
    found
}
