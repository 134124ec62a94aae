//! Chooses between the two readings of an exact match that starts after some of its line's indentation.
//!
//! The later lines of `new` may have their full indentation, and are then written as they are. Or they may be relative
//! to the quote, and must be re-indented. One reading is taken only if the other is impossible.

use super::style::{IndentStyle, TAB_COLUMNS, columns, hanging_indent, has_tab, indent_of, is_blank};
use crate::text::lines;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Literal,
    Reindented,
    Unclear,
}

/// An exact match of whole lines, but for the `margin` of the first.
pub struct MarginMatch<'a> {
    pub margin: &'a str,
    pub old: &'a str,
    pub new: &'a str,
    /// The text before the margin, and that after the last line.
    pub around: (&'a str, &'a str),
    pub style: &'a IndentStyle,
}

impl MarginMatch<'_> {
    /// `reindented` is `new` in the file's style, unless that is itself unclear.
    pub fn reading(&self, reindented: Option<&str>) -> Reading {
        let Self { margin, old, new, .. } = *self;
        let literal = format!("{margin}{new}");
        let starts_at_a_word = indent_of(old).is_empty();
        let Some(first) = filled(new).next() else { return Reading::Literal };
        if !starts_at_a_word && !new.trim_end().contains('\n') && !shows_depth(old) {
            // Where one line replaces one, changing its indentation is the point of the edit.
            return Reading::Literal;
        }
        let shifted: String = new.split_inclusive('\n').flat_map(|line| [margin, line]).collect();
        let [odd_literally, odd_shifted, odd_reindented] =
            [&literal, &shifted, reindented.unwrap_or(&shifted)].map(|text| self.impossible_steps(text));
        let is_doubled = (odd_literally[0] && odd_reindented[0]) || filled(old).skip(1).any(|line| line == first);
        if starts_at_a_word && new.starts_with([' ', '\t']) && is_doubled {
            // `new` repeats the indentation that `old` left out.
            return Reading::Unclear;
        } else if filled(&literal).eq(filled(reindented.unwrap_or(&shifted))) {
            return if new.starts_with('\n') && reindented.is_some() { Reading::Reindented } else { Reading::Literal };
        }

        // The first and the last step join `new` to the file's own lines.
        let inner = 1..odd_literally.len() - 1;
        let only_in = |ours: &[bool], theirs: &[bool]| ours.iter().zip(theirs).any(|(ours, theirs)| *ours && !theirs);
        let breaks_literally = only_in(&odd_literally[inner.clone()], &odd_reindented[inner.clone()]);
        let is_literal_impossible = only_in(&odd_literally, &odd_reindented);
        let is_reindented_impossible = only_in(&odd_reindented, &odd_literally);
        let may_reindent = reindented.is_some()
            && !is_reindented_impossible
            && !odd_reindented[inner].contains(&true)
            && self.level().is_none_or(|level| columns(&format!("{margin}{old}"), TAB_COLUMNS).is_multiple_of(level));

        let (is_literal, is_relative) = if starts_at_a_word {
            let stays_in_block = shallowest(&literal) >= shallowest(&format!("{margin}{old}"));
            let is_literal = match shows_depth(old) {
                true => (stays_in_block && !breaks_literally) || (is_reindented_impossible && !is_literal_impossible),
                false => {
                    let cannot_shift = stays_in_block && only_in(&odd_shifted, &odd_literally);
                    (cannot_shift || is_reindented_impossible) && !is_literal_impossible
                }
            };
            // A line at the left edge may be meant, as a label is, and an unfinished edit may fit its neighbours badly.
            // So only a block that `new` itself opens is proof.
            (is_literal, breaks_literally && !shows_depth(old) && filled(old).next() != Some(first))
        } else {
            // Who quotes too little indentation takes that for the line's depth, and means lines at one depth as siblings.
            let has_sibling = filled(new).skip(1).any(|line| indent_of(line) == indent_of(first));
            let is_literal = is_reindented_impossible && !is_literal_impossible && !has_sibling;
            (is_literal, is_literal_impossible || (has_sibling && indent_of(first) == indent_of(old)))
        };
        if is_literal {
            Reading::Literal
        } else if is_relative && may_reindent {
            Reading::Reindented
        } else {
            Reading::Unclear
        }
    }

    /// The columns in a level of the file, if they are known.
    fn level(&self) -> Option<usize> {
        if has_tab(self.margin) && !self.style.fills_with_tabs { Some(TAB_COLUMNS) } else { self.style.level }
    }

    /// For each filled line of `text` and for the next one in the file, whether it cannot follow the line above it.
    fn impossible_steps(&self, text: &str) -> Vec<bool> {
        let above = self.around.0.rsplit('\n').take(8).find(|line| !is_blank(line));
        let below = self.around.1.split('\n').take(8).find(|line| !is_blank(line));
        let lines: Vec<_> = [above].into_iter().chain(filled(text).map(Some)).chain([below]).collect();
        let (mut steps, mut open_brackets) = (Vec::new(), Vec::new());
        for pair in lines.windows(2) {
            let [Some(above), Some(below)] = *pair else {
                steps.push(false);
                continue;
            };
            let [above_depth, depth] = [above, below].map(|line| columns(line, TAB_COLUMNS));
            if above.trim_end().ends_with(['(', '[', '{']) {
                open_brackets.push(above_depth);
            }
            let opener = if below.trim_start().starts_with([')', ']', '}']) { open_brackets.pop() } else { None };
            // A closing bracket stands under the line that opened it or, in some styles, under what it holds.
            let closes_elsewhere = opener.is_some_and(|opener| depth != opener && depth < above_depth);
            steps.push(closes_elsewhere || self.mixes_tabs(below) || !self.can_follow(above, below));
        }
        steps
    }

    fn mixes_tabs(&self, line: &str) -> bool {
        let indent = indent_of(line);
        match has_tab(self.margin) {
            true => !self.style.fills_with_tabs && (indent.starts_with("  ") || indent.contains(" \t")),
            false => !self.style.fills_with_tabs && has_tab(indent),
        }
    }

    fn can_follow(&self, above: &str, below: &str) -> bool {
        let step = columns(below, TAB_COLUMNS).cast_signed() - columns(above, TAB_COLUMNS).cast_signed();
        let is_within = |levels: usize| self.level().is_none_or(|level| step <= (levels * level).cast_signed());
        match Follower::of(above.trim(), below.trim()) {
            Follower::Body => step > 0 && is_within(1),
            Follower::BodyOrNone => is_within(1),
            Follower::Continuation => step > 0,
            Follower::NoDeeper => step <= 0,
            Follower::Unknown => is_within(2),
        }
    }
}

/// Words that start a statement with a body, in one language or another.
const HEADS: [&str; 18] = [
    "if", "else", "elif", "elsif", "for", "while", "until", "unless", "try", "except", "with", "when", "def", "class",
    "module", "begin", "function", "do",
];

fn first_word(line: &str) -> &str {
    line.split([' ', '(', ':']).next().unwrap_or_default()
}

/// What a line is to the one above it.
enum Follower {
    /// The first line of a block: one level deeper.
    Body,
    /// The same, unless the block is empty or not indented, as after a key in YAML or a label in C.
    BodyOrNone,
    /// More of the same statement: deeper by any amount.
    Continuation,
    NoDeeper,
    Unknown,
}

impl Follower {
    fn of(above: &str, below: &str) -> Self {
        let starts_with = |line: &str, starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
        let is_operator = |line: &str| starts_with(line, &[".", "?", ":", "+ ", "&&", "||", "| "]);
        let is_closer = starts_with(below, &["}", ")", "]", "</"]) || ["end", "fi", "done"].contains(&below);
        if is_closer || starts_with(above, &["#", "//"]) {
            Self::NoDeeper
        } else if starts_with(above, &["/*", "*"])
            || starts_with(below, &["#", "//", "*"]) && !above.ends_with([':', '{'])
        {
            if above.ends_with([';', ',', ')', '}', '/']) { Self::NoDeeper } else { Self::Unknown }
        } else if above.starts_with("- ") {
            if below.starts_with("- ") { Self::Unknown } else { Self::Continuation }
        } else if above.ends_with(['{', ':']) || above.ends_with(" then") || above.ends_with(" do") {
            let is_label = above.ends_with(':') && !above.ends_with("):") && !HEADS.contains(&first_word(above));
            if is_label || starts_with(below, &["case ", "default:", "public:", "private:"]) {
                Self::BodyOrNone
            } else {
                Self::Body
            }
        } else if above.ends_with(['(', '[', '\\', '=']) || hanging_indent(above).is_some() {
            Self::Continuation
        } else if is_operator(below) {
            if is_operator(above) { Self::NoDeeper } else { Self::Unknown }
        } else if above.ends_with([';', ',', '}']) || above.contains("</") || above.ends_with("/>") {
            Self::NoDeeper
        } else if HEADS.contains(&first_word(above)) || below == "{" {
            Self::Unknown
        } else if above.ends_with(|last: char| last.is_alphanumeric() || ")]\"'`.!?_".contains(last)) {
            Self::NoDeeper
        } else {
            Self::Unknown
        }
    }
}

/// Whether a match that is no whole lines can take `new` as it is: that is so unless `new` goes on left of the line
/// in which the match starts, `line`, with nothing in `old` to show that it knows how deep that is.
pub fn stays_in_line(line: &str, old: &str, new: &str) -> bool {
    let later = |text: &'_ str| shallowest(&text[lines::forward(text, 0, 1)..]);
    shows_depth(old) || later(new).is_none_or(|depth| depth >= columns(line, TAB_COLUMNS))
}

/// Whether `old` has a later line, which matched with its full indentation.
fn shows_depth(old: &str) -> bool {
    old.split('\n').skip(1).any(|line| !line.is_empty())
}

fn filled(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').filter(|line| !is_blank(line))
}

fn shallowest(text: &str) -> Option<usize> {
    filled(text).map(|line| columns(line, TAB_COLUMNS)).min()
}
