//! The entries of a file of `key = value` or `key: value` lines, as INI and YAML both have them.

pub struct Entry<'a> {
    /// In lower case, without quotes, and with `-` for `_`. For a section's heading, it begins with `[`.
    pub key: String,
    pub first_line: &'a str,
    /// The lines that belong to it: those that are indented further, and a list's items.
    pub below: String,
}

impl Entry<'_> {
    pub fn text(&self) -> String {
        format!("{}\n{}", self.first_line, self.below)
    }
}

/// Comments are left out.
pub fn entries(text: &str) -> Vec<Entry<'_>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut entries: Vec<Entry> = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';'])) {
        let content = line.trim_start();
        match entries.last_mut() {
            Some(last)
                if !last.key.starts_with('[')
                    && (indent(line) > indent(last.first_line) || content.starts_with("- ")) =>
            {
                last.below.extend([line, "\n"]);
            }
            _ => {
                let key = content.split(['=', ' ', '\t']).next().unwrap_or_default().trim_end_matches(':');
                let key = key.trim_matches(['"', '\'']).to_lowercase().replace('_', "-");
                entries.push(Entry { key, first_line: line, below: String::new() });
            }
        }
    }
    entries
}
