//! Syntax colours and changed words, as ranges of a line.

use std::{
    ops::Range,
    path::Path,
    sync::LazyLock,
    time::{Duration, Instant},
};

use similar::DiffTag;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use crate::text::diff;

/// A longer line gets no colours: a grammar's patterns can take quadratic time.
const MAX_COLOURED_LINE_BYTES: usize = 500;

/// How many lines are parsed, unseen, to learn whether the next hunk starts inside a comment or a string.
const MAX_LEAD_IN_LINES: usize = 200;

/// What is left of a page after this long comes plain.
const COLOURING_TIME: Duration = Duration::from_millis(if cfg!(debug_assertions) { 5000 } else { 400 });

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

/// Languages without a grammar of their own, and a near one.
const NEAR_LANGUAGES: [(&[&str], &str); 4] = [
    (&["ts", "tsx", "jsx", "mjs", "cjs", "mts", "jsonc"], "js"),
    (&["kt", "kts", "swift", "dart"], "java"),
    (&["toml", "ini", "cfg", "env"], "properties"),
    (&["vue", "svelte", "astro"], "html"),
];

/// The style sheet's class for each kind of scope. The first that fits counts.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "c"),
        ("string", "s"),
        ("keyword.operator", ""),
        ("keyword", "k"),
        ("storage", "k"),
        ("constant", "v"),
        ("entity", "f"),
        ("support", "f"),
        ("variable.function", "f"),
    ];
    classes.into_iter().filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class))).collect()
});

/// Colours the lines of one version of a file. They must be asked for in rising order.
pub struct Colourer {
    grammar: Option<&'static SyntaxReference>,
    parser: Option<(ParseState, ScopeStack)>,
    next_line: usize,
    deadline: Instant,
}

impl Colourer {
    pub fn new(path: &Path) -> Self {
        let extension = path.extension().or(path.file_name()).unwrap_or_default().to_string_lossy();
        let near = NEAR_LANGUAGES.iter().find(|(extensions, _)| extensions.contains(&&*extension));
        let grammar = GRAMMARS.find_syntax_by_extension(near.map_or(&extension, |(_, near)| near));
        Self { grammar, parser: None, next_line: 0, deadline: Instant::now() + COLOURING_TIME }
    }

    /// Where each class starts in `text`, which is line `index`. `earlier` gives the lines before it.
    pub fn colour(
        &mut self,
        index: usize,
        text: &str,
        earlier: impl Fn(usize) -> String,
    ) -> Vec<(usize, &'static str)> {
        if self.grammar.is_none() {
            return Vec::new();
        }
        if (self.next_line..=self.next_line + MAX_LEAD_IN_LINES).contains(&index) {
            for skipped in self.next_line..index {
                self.parse(&earlier(skipped));
            }
        } else {
            self.parser = None;
        }
        self.next_line = index + 1;
        self.parse(text).unwrap_or_default()
    }

    fn parse(&mut self, text: &str) -> Option<Vec<(usize, &'static str)>> {
        if text.len() > MAX_COLOURED_LINE_BYTES || Instant::now() >= self.deadline {
            return None;
        }
        let grammar = self.grammar?;
        let (parser, scopes) = self.parser.get_or_insert_with(|| (ParseState::new(grammar), ScopeStack::new()));
        let mut starts = vec![(0, class_of(scopes))];
        for (at, operation) in parser.parse_line(&format!("{text}\n"), &GRAMMARS).ok()? {
            scopes.apply(&operation).ok()?;
            starts.push((at, class_of(scopes)));
        }
        Some(starts)
    }
}

fn class_of(scopes: &ScopeStack) -> &'static str {
    let class = |scope: &Scope| CLASSES.iter().find(|(kind, _)| kind.is_prefix_of(*scope)).map(|(_, class)| *class);
    scopes.as_slice().iter().rev().find_map(class).unwrap_or_default()
}

/// The changed stretches of `old` and of `new`. Lines that share less than half have none: marking them would be noise.
pub fn changed_words(old: &str, new: &str) -> [Vec<Range<usize>>; 2] {
    let (old_words, new_words) = (words(old), words(new));
    let (mut changed, mut ends, mut shared) = ([Vec::new(), Vec::new()], [0, 0], 0);
    for op in diff::align(&old_words, &new_words) {
        for (side, words) in [&old_words[op.old_range()], &new_words[op.new_range()]].into_iter().enumerate() {
            let start = ends[side];
            ends[side] += words.iter().map(|word| word.len()).sum::<usize>();
            match op.tag() {
                DiffTag::Equal => shared += words.iter().map(|word| word.trim().len()).sum::<usize>(),
                _ => changed[side].push(start..ends[side]),
            }
        }
    }
    let visible = old.bytes().chain(new.bytes()).filter(|byte| !byte.is_ascii_whitespace()).count();
    if 2 * shared < visible { Default::default() } else { changed }
}

/// Runs of letters and digits, and every other character by itself.
fn words(line: &str) -> Vec<&str> {
    let mut rest = line;
    let next_word = || {
        let first = rest.chars().next()?;
        let end = rest.find(|each: char| !each.is_alphanumeric()).unwrap_or(rest.len());
        let word;
        (word, rest) = rest.split_at(end.max(first.len_utf8()));
        Some(word)
    };
    std::iter::from_fn(next_word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_changed_words_of_similar_lines_are_marked() {
        let (old, new) = ("total = price * 19 # é", "total = price * 21 # é");
        let [removed, added] = changed_words(old, new);
        assert_eq!((&old[removed[0].clone()], &new[added[0].clone()], added.len()), ("19", "21", 1));
        assert!(changed_words("import os", "x = compute()").iter().all(Vec::is_empty));
    }

    #[test]
    fn a_hunk_inside_a_string_is_coloured_as_one() {
        let lines = ["text = '''", "not code", "return 1"];
        let starts = Colourer::new("a.py".as_ref()).colour(2, lines[2], |index| lines[index].to_owned());
        assert!(starts.iter().all(|(_, class)| *class == "s") && !starts.is_empty(), "{starts:?}");
    }
}
