//! Re-indentation: learns how `old` differs from the file in depth, width and tabs, and does the same to `new`.
//!
//! A depth that `old` shows is looked up. Any other is so many levels from a known one, and for that the width of a
//! level must be known on both sides: the file's from its own lines, the quote's from the best of a few candidates.

use std::collections::BTreeMap;

use super::{
    style::{IndentStep, IndentStyle, MatchedLine, TAB_COLUMNS, columns, hanging_indent, has_tab, indent_of, is_blank},
    width::WidthEvidence,
};

/// Gives the lines of `new` their indentation, in order.
pub struct Indenter<'a> {
    /// `old` had the file's own indentation, so `new` has too.
    is_quoted_as_is: bool,
    uses_tabs: bool,
    /// Columns to a level in the file.
    level: usize,
    /// Columns to a level in the quote.
    quoted_level: usize,
    /// Another width that the evidence allows. A line is placed only if both agree on it.
    rival_level: usize,
    /// Columns to a tab in the quote.
    quoted_tab: usize,
    /// The file's indentation for each quoted depth, as last seen.
    known: BTreeMap<usize, String>,
    /// The last line of `new` that was not blank, and its indentation in the file.
    above: Option<(&'a str, String)>,
    is_above_added: bool,
    /// Where its open bracket stands as it is written, with the file's spacing.
    written_hang: Option<usize>,
}

impl<'a> Indenter<'a> {
    /// `pairs` are the lines of `old` that are not blank.
    pub fn new(mut pairs: &[MatchedLine<'_>], new: &[&str], style: &IndentStyle) -> Self {
        let new: Vec<&str> = new.iter().copied().filter(|line| !is_blank(line)).collect();
        if starts_after_its_indentation(pairs) {
            pairs = &pairs[1..];
        }
        let shallowest = pairs.iter().map(|pair| columns(pair.actual, TAB_COLUMNS)).filter(|depth| *depth > 1).min();
        let new_has_tabs = new.iter().copied().any(has_tab);
        let uses_tabs = style.fills_with_tabs
            || match shallowest {
                Some(_) => pairs.iter().any(|pair| has_tab(pair.actual)),
                None => style.uses_tabs.unwrap_or(new_has_tabs),
            };
        let is_quoted_as_is = pairs.iter().all(|pair| indent_of(pair.quoted) == indent_of(pair.actual))
            && (shallowest.is_some() || uses_tabs == new_has_tabs);
        let is_tabbed = uses_tabs && !style.fills_with_tabs;
        let dividing = || [4, 2, 3].into_iter().find(|level| shallowest.unwrap_or(0) % level == 0);
        let is_credible = |level: &usize| style.is_level_sure || shallowest.unwrap_or(0) % level == 0;
        let level =
            if is_tabbed { TAB_COLUMNS } else { style.level.filter(is_credible).or_else(dividing).unwrap_or(4) };

        let old: Vec<&str> = pairs.iter().map(|pair| pair.quoted).collect();
        let is_spaced =
            |lines: &[&str]| !lines.iter().copied().any(has_tab) && lines.iter().any(|line| line.starts_with("  "));
        let (quoted_level, rival_level, quoted_tab) = if is_spaced(&old) || is_spaced(&new) {
            let (likely, rival) = WidthEvidence { pairs, new: &new, level, is_tabbed, style }.quoted_levels();
            (likely, rival, if style.fills_with_tabs { TAB_COLUMNS } else { likely })
        } else {
            (TAB_COLUMNS, TAB_COLUMNS, TAB_COLUMNS)
        };
        let known =
            pairs.iter().rev().map(|pair| (columns(pair.quoted, quoted_tab), indent_of(pair.actual).to_owned()));
        Self {
            is_quoted_as_is,
            uses_tabs,
            level,
            quoted_level,
            rival_level,
            quoted_tab,
            known: known.collect(),
            above: None,
            is_above_added: false,
            written_hang: None,
        }
    }

    /// Takes note of a line of `new` that stands at the file's `indent`.
    pub fn saw(&mut self, line: &'a str, indent: &str) {
        self.known.insert(self.depth(line), indent.to_owned());
        self.above = Some((line, indent.to_owned()));
        self.is_above_added = false;
    }

    /// Takes note of how the line that was last seen or placed is written.
    pub fn wrote(&mut self, line: &str) {
        self.written_hang = hanging_indent(line);
    }

    /// The file's indentation for the next line of `new`, unless it is unclear or left of the margin.
    /// `origin` is the line of `old` that it is, at another depth or in another position.
    pub fn place(&mut self, line: &'a str, origin: Option<MatchedLine<'_>>) -> Option<String> {
        let moved = origin.map(|pair| (self.depth(pair.quoted), indent_of(pair.actual)));
        let opener = self
            .above
            .as_ref()
            .filter(|(above, _)| self.is_above_added && IndentStep::between(above, line) == IndentStep::Block);
        let opener = opener.map(|(above, indent)| (self.depth(above), indent.as_str()));
        let is_next_level = |(depth, _): &(usize, &str)| depth.abs_diff(self.depth(line)) == self.quoted_level;
        let opener = opener.filter(|(depth, _)| *depth < self.depth(line));
        let indent = if self.is_quoted_as_is {
            indent_of(line).to_owned()
        } else if let Some(anchor) = moved.filter(is_next_level).or(opener.filter(is_next_level)) {
            self.relative_to(anchor, self.depth(line), self.quoted_level)?
        } else if let Some(indent) = self.known.get(&self.depth(line)) {
            indent.clone()
        } else if let Some(indent) = self.lined_up(line) {
            indent
        } else {
            let indent = self.derive(line, self.quoted_level)?;
            if self.derive(line, self.rival_level).is_some_and(|rival| rival != indent) {
                return None;
            }
            indent
        };
        self.saw(line, &indent);
        self.is_above_added = true;
        Some(indent)
    }

    fn depth(&self, line: &str) -> usize {
        columns(line, self.quoted_tab)
    }

    /// A line that is lined up with a bracket above stays so, whatever the width of a level.
    fn lined_up(&self, line: &str) -> Option<String> {
        if self.uses_tabs || has_tab(line) {
            return None;
        }
        let (above, indent) = self.above.as_ref()?;
        let hang = hanging_indent(above).filter(|hang| self.depth(line) == self.depth(above) + hang)?;
        Some(format!("{indent}{}", " ".repeat(self.written_hang.unwrap_or(hang))))
    }

    fn derive(&self, line: &str, quoted_level: usize) -> Option<String> {
        let depth = self.depth(line);
        let above = self.above.as_ref().map(|(above, indent)| (self.depth(above), indent));
        let nearby =
            self.known.range(..=depth).rev().take(TAB_COLUMNS).chain(self.known.range(depth..).take(TAB_COLUMNS));
        let nearby = nearby.map(|(depth, indent)| (*depth, indent));
        let mut anchors = above.filter(|(above, _)| *above <= depth).into_iter().chain(nearby);
        let whole_levels_away = anchors.clone().find(|(known, _)| known.abs_diff(depth) % quoted_level == 0);
        let (known, indent) = whole_levels_away.or_else(|| anchors.next())?;
        self.relative_to((known, indent), depth, quoted_level)
    }

    /// The file's indentation for the quoted `depth`, given its `indent` for the quoted depth `known`.
    fn relative_to(&self, (known, indent): (usize, &str), depth: usize, quoted_level: usize) -> Option<String> {
        // An anchor that stands some spaces past a level, as in a block comment, counts from that level.
        let from = columns(indent, TAB_COLUMNS);
        let past = from % self.level;
        if depth < known && past >= quoted_level && known >= past {
            // Going left, the quote may have dropped those spaces or a level.
            return None;
        }
        let is_off_level = known.abs_diff(depth) % quoted_level != 0 && known >= past;
        let (known, from) = if is_off_level { (known - past, from - past) } else { (known, from) };
        let (distance, quoted_level) = (depth.cast_signed() - known.cast_signed(), quoted_level.cast_signed());
        let width =
            from.checked_add_signed(distance / quoted_level * self.level.cast_signed() + distance % quoted_level)?;
        let tabs = if self.uses_tabs { width / TAB_COLUMNS } else { 0 };
        Some("\t".repeat(tabs) + &" ".repeat(width - tabs * TAB_COLUMNS))
    }
}

/// Models often start a quote at the first word of a line, and give the later lines their full depth.
fn starts_after_its_indentation(pairs: &[MatchedLine<'_>]) -> bool {
    let [first, rest @ ..] = pairs else { return false };
    let depth = columns(first.actual, TAB_COLUMNS);
    indent_of(first.quoted).is_empty()
        && depth > 0
        && rest.iter().any(|pair| columns(pair.actual, TAB_COLUMNS) <= depth && !indent_of(pair.quoted).is_empty())
}
