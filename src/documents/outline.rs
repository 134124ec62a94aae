//! The definitions in source code, or the headings in Markdown, nested, each with its first and last line.

use std::{ops::Range, path::Path};

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::{Deserialize, Serialize};
use tree_sitter::Node;

use super::{
    error::DocumentError,
    excerpt::ExcerptWriter,
    grammar::{Grammar, walk},
};
use crate::text::{escape::truncate_bytes, lines};

const MAX_SIGNATURE_BYTES: usize = 200;
/// A longer run of constants and type aliases, as bindings and tables have them, is one entry.
const MAX_LISTED_CONSTANTS: usize = 8;
const MAX_INDENT_LEVELS: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutlineKind {
    Source(Grammar),
    Markdown,
}

impl OutlineKind {
    /// The kind of outline that a file of this name has.
    pub fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_ascii_lowercase();
        let is_markdown = ["md", "markdown", "mdx"].iter().any(|each| extension == *each);
        if is_markdown { Some(Self::Markdown) } else { Grammar::of(path).map(Self::Source) }
    }
}

struct OutlineEntry {
    /// All of the definition or section.
    extent: Range<usize>,
    signature: Range<usize>,
    is_constant: bool,
}

pub fn write(kind: OutlineKind, text: &str, out: &mut ExcerptWriter) -> Result<(), DocumentError> {
    let entries = match kind {
        OutlineKind::Markdown => headings(text),
        OutlineKind::Source(grammar) => definitions(grammar, text, out),
    };
    if entries.is_empty() {
        let what = if kind == OutlineKind::Markdown { "headings" } else { "definitions" };
        out.note(format!("no {what} were found in its {} lines; read it without `view`", lines::count(text)));
    }
    let breaks: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let line_at = |at: usize| breaks.partition_point(|each| *each < at) + 1;
    let mut open_ends: Vec<usize> = Vec::new();
    // The bytes between two constants of one block hold no closing brace.
    let is_run = |one: &OutlineEntry, next: &OutlineEntry| {
        let between = text.get(one.extent.end..next.extent.start);
        one.is_constant && next.is_constant && between.is_some_and(|between| !between.contains('}'))
    };
    for run in entries.chunk_by(is_run) {
        let is_folded = run.len() > MAX_LISTED_CONSTANTS;
        for OutlineEntry { extent, signature, .. } in if is_folded { &run[..1] } else { run } {
            while open_ends.pop_if(|end| *end <= extent.start).is_some() {}
            let indent = "  ".repeat(open_ends.len().min(MAX_INDENT_LEVELS));
            let end = if is_folded { run[run.len() - 1].extent.end } else { extent.end };
            let (first, last) = (line_at(extent.start), line_at(end.saturating_sub(1).max(extent.start)));
            let signature = &text[signature.clone()];
            let signature =
                on_one_line(if kind == OutlineKind::Markdown { signature } else { without_opener(signature) });
            let more =
                if is_folded { format!(", and {} more constants and aliases", run.len() - 1) } else { String::new() };
            out.line(&format!("{indent}{first}-{last} {signature}{more}"));
            open_ends.push(end);
        }
    }
    Ok(())
}

fn without_opener(signature: &str) -> &str {
    signature.trim_end().trim_end_matches(['{', ':', ';', '=', ',', ' '])
}

fn on_one_line(signature: &str) -> String {
    let mut joined = String::new();
    for line in signature.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//")) {
        if line.starts_with([')', ']']) {
            joined.truncate(joined.trim_end_matches(',').len());
        } else if !joined.is_empty() && !joined.ends_with(['(', '[']) {
            joined.push(' ');
        }
        joined.push_str(&line[..line.floor_char_boundary(2 * MAX_SIGNATURE_BYTES)]);
        if joined.len() > MAX_SIGNATURE_BYTES {
            break;
        }
    }
    truncate_bytes(&joined, MAX_SIGNATURE_BYTES)
}

/// A section lasts until the next heading of its level or a higher one.
fn headings(text: &str) -> Vec<OutlineEntry> {
    let (mut entries, mut open) = (Vec::<OutlineEntry>::new(), Vec::new());
    for (event, range) in Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter() {
        let Event::Start(Tag::Heading { level, .. }) = event else { continue };
        let start = lines::start_of(text, range.start);
        while let Some((_, index)) = open.pop_if(|(other, _): &mut (_, usize)| *other >= level) {
            entries[index].extent.end = start;
        }
        open.push((level, entries.len()));
        entries.push(OutlineEntry {
            extent: start..text.len(),
            signature: range.start..lines::end_of(text, range.start),
            is_constant: false,
        });
    }
    entries
}

fn definitions(grammar: Grammar, text: &str, out: &mut ExcerptWriter) -> Vec<OutlineEntry> {
    let tree = grammar.parse(text);
    if tree.root_node().has_error() {
        out.note("part of the file does not parse, so the outline may be incomplete");
    }
    let mut entries = Vec::new();
    walk(&tree, |node, ancestors| {
        if node.is_named()
            && let Some(end) = signature_end(grammar, node, ancestors, text)
        {
            let whole = with_wrappers(node, ancestors);
            let start = if grammar == Grammar::Python { node.start_byte() } else { whole.start_byte() };
            let start = after_annotations(node, start, text).min(end);
            entries.push(OutlineEntry {
                extent: whole.byte_range(),
                signature: start..end,
                is_constant: matches!(node.kind(), "const_item" | "static_item" | "type_item"),
            });
        }
        true
    });
    entries
}

/// Where the signature of `node` ends, if it is a definition.
fn signature_end(grammar: Grammar, node: Node<'_>, ancestors: &[Node<'_>], text: &str) -> Option<usize> {
    let start_of = |node: Node<'_>, field: &str| node.child_by_field_name(field).map(|child| child.start_byte());
    let before_body = || start_of(node, "body").unwrap_or(node.end_byte());
    let first_line = || lines::end_of(text, node.start_byte()).min(node.end_byte());
    let is_script = matches!(grammar, Grammar::JavaScript | Grammar::TypeScript | Grammar::Tsx);
    Some(match (grammar, node.kind()) {
        // Comments between the colon and the body belong to neither.
        (Grammar::Python, "function_definition" | "class_definition") => {
            node.children(&mut node.walk()).find(|child| child.kind() == ":")?.start_byte()
        }
        (
            Grammar::Rust,
            "function_item"
            | "function_signature_item"
            | "struct_item"
            | "enum_item"
            | "union_item"
            | "trait_item"
            | "impl_item"
            | "type_item",
        ) => before_body(),
        (Grammar::Rust, "mod_item") => start_of(node, "body")?,
        (Grammar::Rust, "const_item" | "static_item") => start_of(node, "value").unwrap_or(node.end_byte()),
        (Grammar::Rust, "macro_definition") => node.child_by_field_name("name")?.end_byte(),
        (Grammar::Go, "function_declaration" | "method_declaration" | "method_elem") => before_body(),
        (Grammar::Go, "type_spec" | "type_alias") => first_line(),
        (
            Grammar::Java,
            "class_declaration"
            | "interface_declaration"
            | "enum_declaration"
            | "record_declaration"
            | "annotation_type_declaration"
            | "method_declaration"
            | "constructor_declaration"
            | "compact_constructor_declaration",
        ) => before_body(),
        (_, kind) if is_script => match kind {
            "function_declaration"
            | "generator_function_declaration"
            | "function_signature"
            | "class_declaration"
            | "abstract_class_declaration"
            | "method_definition"
            | "method_signature"
            | "abstract_method_signature"
            | "interface_declaration"
            | "enum_declaration"
            | "internal_module"
            | "module" => before_body(),
            "type_alias_declaration" => start_of(node, "value")?,
            "variable_declarator"
            | "field_definition"
            | "public_field_definition"
            | "pair"
            | "assignment_expression"
            | "export_statement" => {
                let value = node.child_by_field_name("value").or_else(|| node.child_by_field_name("right"))?;
                let is_large = value.end_position().row > value.start_position().row + 2;
                let is_top_level = ancestors.get(1).is_none_or(|top| *top == with_wrappers(node, ancestors));
                body_of_function(value).or_else(|| (is_large && is_top_level).then(first_line))?
            }
            // A group of tests or a route, such as `describe("cart", () => {`, down to the second level.
            "expression_statement" => {
                if ancestors.iter().rev().filter(|outer| outer.kind() == "arguments").nth(1).is_some() {
                    return None;
                }
                let arguments = node.named_child(0)?.child_by_field_name("arguments")?;
                arguments.named_child(0).filter(|name| name.kind() == "string")?;
                body_of_function(arguments.named_children(&mut node.walk()).last()?)?;
                arguments.named_child(0)?.end_byte()
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// Where the body starts, if `value` is a function or a class in JavaScript.
fn body_of_function(value: Node<'_>) -> Option<usize> {
    let is_function = matches!(value.kind(), "arrow_function" | "function_expression" | "generator_function" | "class");
    if is_function { Some(value.child_by_field_name("body")?.start_byte()) } else { None }
}

/// `node` with the decorators, `export`, `const` or `type` that belong to it alone.
fn with_wrappers<'t>(node: Node<'t>, ancestors: &[Node<'t>]) -> Node<'t> {
    let wraps = |outer: &&Node<'_>| match outer.kind() {
        "decorated_definition" | "export_statement" | "ambient_declaration" => true,
        "lexical_declaration" | "variable_declaration" | "expression_statement" => outer.named_child_count() == 1,
        "type_declaration" => outer.child_count() == 2,
        _ => false,
    };
    ancestors.iter().rev().take_while(wraps).last().copied().unwrap_or(node)
}

/// Skips the annotations and decorators that `node` starts with, if it starts at byte `start`.
fn after_annotations(node: Node<'_>, mut start: usize, text: &str) -> usize {
    let holder = node.child(0).filter(|first| first.kind() == "modifiers").unwrap_or(node);
    for child in holder.children(&mut holder.walk()) {
        if !matches!(child.kind(), "annotation" | "marker_annotation" | "decorator") || child.start_byte() != start {
            break;
        }
        start = text.len() - text[child.end_byte()..].trim_start().len();
    }
    start
}
