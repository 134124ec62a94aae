//! The file tree, and a card for each file.

use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{Markup, html};

use super::widgets::{action_button, id_for, line_counts};
use crate::{
    guard::secrets::Masked,
    render::{
        compared::{ComparedFile, FileHeader},
        notices::diff_kind,
        version::Version,
    },
    review::{
        model::{FileCard, Overview},
        request::Action,
    },
    text::escape::{Scrutiny, spell_out},
    tree::RelPath,
};

/// What a browser shows without running anything. An SVG is text, and is shown as text.
const IMAGE_TYPES: [&str; 6] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/bmp"];

/// Which list a card stands in.
#[derive(Debug, Clone, Copy)]
pub enum CardList<'a> {
    /// The net change.
    Droppable,
    /// The net change, without buttons.
    ReadOnly,
    Change(&'a str),
    Held(&'a str),
}

pub(super) fn card(file: &FileCard, list: CardList) -> Markup {
    let (change, id) = match list {
        CardList::Droppable | CardList::ReadOnly => (None, format!("f{}", file.key)),
        CardList::Change(change) | CardList::Held(change) => (Some(change), format!("{change}-{}", file.key)),
    };
    let header = &file.header;
    let name = |path| shown_path(path) + if header.is_folder { "/" } else { "" };
    let (path, status) = (name(&header.path), status_of(header));
    let has_content = !header.has_same_content && !header.is_folder;
    let is_folded = file.fold.is_some() || !has_content;
    let key = if has_content { Some(&file.key) } else { None };
    html! {
        section.file.folded[is_folded] id=(id) tabindex="-1" aria-label=(path) data-path=(path)
            data-change=[change] data-key=[key] {
            header {
                button.plain.chevron data-do="fold" aria-expanded=(!is_folded) aria-label={ "Diff of " (path) } {}
                h3 { @if let Some(from) = &header.moved_from { span.faint { (name(from)) " → " } } (path) }
                @if status != "modified" { span.badge { (status) } }
                @if let Some(reason) = file.fold { span.badge { (<&str>::from(reason)) } }
                @if let Some(mode) = header.mode_change("→") { span.badge { (mode) } }
                @if file.runs_by_itself { span.badge.warn { "runs by itself" } }
                @if header.overlaps { span.badge.warn { "you changed these lines too" } }
                span.grow {}
                @if let Some(counts) = file.counts { (line_counts(counts)) }
                @if matches!(list, CardList::Droppable) {
                    button.plain data-do="comment" aria-label={ "Comment on " (path) } { "Comment" }
                    button data-do="keep" aria-pressed="false" aria-label={ "Keep " (path) } { "Keep" }
                    (action_button("drop", &Action::DropFile { file: file.key.clone(), confirmed_at: None }, "Drop", &path))
                }
            }
            div.body { @if !has_content { p { "No content changed." } } }
        }
    }
}

fn shown_path(path: &RelPath) -> String {
    spell_out(path.to_string().as_bytes(), Scrutiny::Reading)
}

fn status_of(header: &FileHeader) -> &'static str {
    if header.moved_from.is_some() { "moved" } else { diff_kind(header.kind) }
}

/// Flat rows with a depth, so that a long tree can come in pieces.
pub(super) fn tree(overview: &Overview) -> Markup {
    let split = |header: &FileHeader| {
        let mut folders: Vec<_> = shown_path(&header.path).split('/').map(str::to_owned).collect();
        (folders.pop().unwrap_or_default(), folders)
    };
    let previous = std::iter::once(overview.previous_file.as_ref());
    let previous = previous.chain(overview.files.iter().map(|file| Some(&file.header)));
    html! {
        @for (index, (file, previous)) in (overview.first_index..).zip(overview.files.iter().zip(previous)) {
            @let (name, folders) = split(&file.header);
            @let is_ignored = (overview.first_ignored..overview.own_files).contains(&index);
            @let above = if index == overview.own_files || index == overview.first_ignored { Vec::new() } else { previous.map(split).unwrap_or_default().1 };
            @if index == overview.own_files { li { h2 data-depth="0" { "Beside a job" } } }
            @if is_ignored && index == overview.first_ignored { li { h2 data-depth="0" { "Ignored by git" } } }
            @for depth in above.iter().zip(&folders).take_while(|(one, other)| one == other).count()..folders.len() {
                @let folder = (&folders[..=depth], index >= overview.own_files);
                li id=(if is_ignored { id_for(&(folder, "ignored")) } else { id_for(&folder) }) {
                    button.plain.chevron data-do="folder" data-depth=(depth) aria-expanded="true" { span.grow { (folders[depth]) } }
                }
            }
            @let status = status_of(&file.header);
            li id={ "t" (file.key) } {
                a href={ "#f" (file.key) } data-do="jump" data-file={ "f" (file.key) } data-depth=(folders.len()) {
                    span.status.(status) role="img" aria-label=(status) { (if status == "moved" { "→".to_owned() } else { status[..1].to_uppercase() }) }
                    span.grow { (name) }
                    @if let Some(counts) = file.counts { (line_counts(counts)) }
                }
            }
        }
    }
}

/// A file that is not text, before and after.
pub fn previews(file: &Masked<ComparedFile>, max_image_bytes: u64) -> Markup {
    html! {
        div.images {
            @for (label, version) in ["Before", "After"].into_iter().zip(&file.versions) {
                @if let Some(description) = version.describe() {
                    figure { (preview(label, version, &description, max_image_bytes)) }
                }
            }
        }
    }
}

fn preview(label: &str, version: &Version, description: &str, max_image_bytes: u64) -> Markup {
    let bytes = version.stored().unwrap_or_default();
    let mime_type = infer::get(bytes).map(|kind| kind.mime_type());
    html! {
        @match mime_type {
            Some(image) if IMAGE_TYPES.contains(&image) && bytes.len() as u64 <= max_image_bytes => {
                img src={ "data:" (image) ";base64," (BASE64_STANDARD.encode(bytes)) } alt=(label);
                figcaption.faint { (label) ", " (description) }
            }
            Some(image) if IMAGE_TYPES.contains(&image) => {
                p { "An image of " (description) ", too large to show here" } figcaption.faint { (label) }
            }
            Some(other) => { p { (other) ", " (description) } figcaption.faint { (label) } }
            None => { p { (description) } figcaption.faint { (label) } }
        }
    }
}
