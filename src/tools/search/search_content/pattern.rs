//! Compiles a search's regular expression, once it is known to fit in time and memory.
//!
//! One run of the engine cannot be interrupted. At worst it takes a step for each byte of text and each place in the
//! pattern that a match could have reached. The number of those places is the pattern's width: 500 for `.{500}`.

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use regex_syntax::ast::{self, Ast, ClassSet, ClassSetItem, RepetitionKind, RepetitionRange};

use super::accents;
use crate::error::{Failure, Result};

const MAX_PATTERN_BYTES: usize = 64 * 1024;
const MAX_PATTERN_WIDTH: usize = 4096;

/// Each Unicode class is built as a table of some kilobytes before the engine looks at its size.
const MAX_PATTERN_CLASSES: usize = 1000;

/// Where case is ignored, a wide class is built one character at a time, which cannot be interrupted.
const MAX_CASELESS_CLASSES: usize = 100;

const MAX_LINE_BYTES: usize = 32 << 20;

/// The steps that one line may cost at worst, which is some seconds.
const MAX_STEPS_PER_LINE: usize = 1 << 28;

/// The steps between two looks at whether the call was cancelled, unless one line needs more.
const MAX_STEPS_PER_RUN: usize = 1 << 23;

#[derive(Clone, Copy)]
pub struct PatternOptions {
    pub is_literal: bool,
    pub ignores_case: bool,
    pub is_multiline: bool,
}

pub struct SearchPattern {
    pub matcher: RegexMatcher,
    pub is_multiline: bool,
    width: usize,
}

/// What a pattern may cost, known before it is compiled.
#[derive(Default, Clone, Copy)]
pub struct PatternCost {
    width: usize,
    classes: usize,
    /// Whether it has the flag `i`.
    ignores_case: bool,
}

impl PatternCost {
    /// Refuses a pattern that is malformed or over a limit.
    pub fn of(pattern: &str, options: PatternOptions) -> Result<Self> {
        if pattern.is_empty() || pattern.len() > MAX_PATTERN_BYTES {
            return Err(Failure::new(format!("The pattern must have from 1 to {MAX_PATTERN_BYTES} bytes."))
                .hint("Give the text or the regular expression to look for."));
        }
        let cost = match options.is_literal {
            true => Self::default(),
            false => Self::of_tree(&ast::parse::Parser::new().parse(pattern).map_err(|error| invalid(error.kind()))?),
        };
        let max_classes =
            if options.ignores_case || cost.ignores_case { MAX_CASELESS_CLASSES } else { MAX_PATTERN_CLASSES };
        if cost.classes > max_classes {
            Err(Failure::new(format!("The pattern is too large: it has over {max_classes} character classes."))
                .hint("Use a shorter one, with * or + for what repeats."))
        } else if cost.width > MAX_PATTERN_WIDTH {
            Err(Failure::new(format!("The pattern is too large: its repetitions add up to over {MAX_PATTERN_WIDTH}."))
                .hint("Use smaller counts, or * and +. To find long lines, run: awk 'length > 10000' FILE"))
        } else {
            // Plain characters rarely keep many matches going at once, but a long list of words does.
            Ok(Self { width: cost.width.max(1) + pattern.len() / 64, ..cost })
        }
    }

    /// The parser bounds the depth.
    fn of_tree(tree: &Ast) -> Self {
        let add = |sum: Self, part: Self| Self {
            width: sum.width.saturating_add(part.width),
            classes: sum.classes + part.classes,
            ignores_case: sum.ignores_case || part.ignores_case,
        };
        let of_classes = |classes| Self { width: 1, classes, ignores_case: false };
        let of_flags = |flags: Option<&ast::Flags>| Self {
            ignores_case: flags.and_then(|flags| flags.flag_state(ast::Flag::CaseInsensitive)) == Some(true),
            ..Self::default()
        };
        let sum = |parts: &[Ast]| parts.iter().map(Self::of_tree).fold(Self::default(), add);
        match tree {
            Ast::Empty(_) | Ast::Literal(_) | Ast::Assertion(_) => Self::default(),
            Ast::Flags(set) => of_flags(Some(&set.flags)),
            Ast::Dot(_) => of_classes(0),
            Ast::ClassUnicode(_) | Ast::ClassPerl(_) => of_classes(1),
            Ast::ClassBracketed(class) => of_classes(classes_in_set(&class.kind).max(1)),
            Ast::Group(group) => add(of_flags(group.flags()), Self::of_tree(&group.ast)),
            Ast::Alternation(branches) => sum(&branches.asts),
            Ast::Concat(parts) => sum(&parts.asts),
            Ast::Repetition(repetition) => {
                use RepetitionRange::{AtLeast, Bounded, Exactly};
                let count = match repetition.op.kind {
                    RepetitionKind::Range(Exactly(count) | AtLeast(count) | Bounded(_, count)) => count.max(1),
                    _ => 1,
                };
                let once = Self::of_tree(&repetition.ast);
                Self { width: once.width.max(1).saturating_mul(count as usize), ..once }
            }
        }
    }

    /// For a wide pattern, the automata, their caches and its longest line. The others need nothing to speak of.
    pub fn memory_bytes(self) -> u64 {
        const NARROW: usize = 32;
        let automata = (self.width * (256 << 10)).min(48 << 20);
        if self.width <= NARROW { 0 } else { (automata + 2 * MAX_STEPS_PER_LINE / self.width) as u64 }
    }
}

impl SearchPattern {
    pub fn compile(pattern: &str, options: PatternOptions, cost: PatternCost) -> Result<Self> {
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(options.ignores_case);
        builder.multi_line(true).crlf(true).line_terminator((!options.is_multiline).then_some(b'\n'));
        builder.size_limit(16 << 20).dfa_size_limit(8 << 20);
        // Files are searched with LF line ends.
        let mut pattern = if options.is_multiline { pattern.replace("\r\n", "\n") } else { pattern.to_owned() };
        if options.is_literal {
            pattern = regex_syntax::escape(&pattern);
        }
        if !pattern.is_ascii() {
            pattern = accents::in_any_spelling(&pattern);
        }
        let matcher = builder.build(&pattern).map_err(|error| match error.kind() {
            grep_regex::ErrorKind::NotAllowed(_) => {
                Failure::new("A pattern cannot match a line break, literal or not.")
                    .hint("Pass multiline=true, or search for one of the lines and use `context` to see the others.")
            }
            _ => invalid(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ")),
        })?;
        Ok(Self { matcher, is_multiline: options.is_multiline, width: cost.width })
    }

    /// The longest line that can be searched. For a multiline pattern, the largest file.
    pub fn max_line_bytes(&self) -> usize {
        (MAX_STEPS_PER_LINE / self.width).min(MAX_LINE_BYTES)
    }

    /// How much text to give the engine at once.
    pub fn run_bytes(&self) -> usize {
        MAX_STEPS_PER_RUN / self.width
    }
}

fn classes_in_set(set: &ClassSet) -> usize {
    match set {
        ClassSet::Item(item) => classes_in_item(item),
        ClassSet::BinaryOp(operation) => 1 + classes_in_set(&operation.lhs) + classes_in_set(&operation.rhs),
    }
}

fn classes_in_item(item: &ClassSetItem) -> usize {
    match item {
        ClassSetItem::Unicode(_) | ClassSetItem::Perl(_) => 1,
        ClassSetItem::Bracketed(class) => 1 + classes_in_set(&class.kind),
        ClassSetItem::Union(union) => union.items.iter().map(classes_in_item).sum(),
        _ => 0,
    }
}

fn invalid(reason: impl std::fmt::Display) -> Failure {
    Failure::new(format!("Invalid regular expression: {}.", reason.to_string().trim_end_matches('.')))
        .hint("Escape special characters with a backslash, or pass literal=true to search for the text as it is.")
}
