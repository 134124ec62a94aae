//! The run's commits, and the form for the person's own.

use maud::{Markup, html};

use super::{
    files::{self, CardList},
    widgets::{id_for, request_json},
};
use crate::{
    guard::secrets::Masked,
    render::units::count,
    review::{
        model::{ChangeDetails, CommitForm, CommitRow},
        request::ViewRequest,
    },
    text::escape::{Scrutiny, spell_out, truncate_chars},
};

const MAX_SUBJECT_CHARS: usize = 200;

pub(super) fn list(commits: &[CommitRow], can_commit: bool) -> Markup {
    html! {
        @if !commits.is_empty() { h2 { "The agent's commits" } }
        @for commit in commits { (row(commit, can_commit)) }
    }
}

fn row(commit: &CommitRow, can_commit: bool) -> Markup {
    let subject = spell_out(truncate_chars(&commit.subject, MAX_SUBJECT_CHARS).as_bytes(), Scrutiny::Reading);
    html! {
        div.call id=(id_for(&(commit, can_commit))) {
            div {
                button.plain.chevron data-do="call" data-request=(request_json(&ViewRequest::Commit { id: commit.id.clone() }))
                    aria-expanded="false" aria-label={ "Diff of commit " (commit.short_id) } {}
                div.grow {
                    p { strong { (subject) } }
                    p.faint { code { (commit.short_id) } " · " (commit.place) " · " (commit.files) }
                    @if let Some(paths) = &commit.dropped {
                        p.stale {
                            "It still holds what you dropped in " (paths) "."
                            @if can_commit && commit.is_replaceable { " Commit replaces it with what you kept." }
                        }
                    }
                }
                @if !commit.is_checked_out { span.badge.warn { "not checked out" } }
                @if can_commit && commit.is_checked_out && commit.dropped.is_some() { (open_button("")) }
            }
            div.call-body {}
        }
    }
}

pub(super) fn open_button(class: &str) -> Markup {
    html! { button class=(class) data-do="commit-form" aria-haspopup="dialog" { "Commit…" } }
}

pub fn body(details: &Masked<ChangeDetails>, list: CardList) -> Markup {
    html! {
        @for card in &details.files { (files::card(card, list)) }
        @if details.omitted_files > 0 { p.faint { "And " (details.omitted_files) " more files, which " code { "git show" } " has." } }
    }
}

pub fn form(form: &Masked<CommitForm>) -> Markup {
    html! {
        h2 { "Commit what you kept" }
        p.faint {
            "Your own lines stay as they are, and nothing is pushed."
            @if form.replaced > 0 { " It replaces the agent's " (count(form.replaced as u64, "commit")) "." }
        }
        label { "Message" textarea #commit-message rows="5" autofocus { (form.message) } }
        label {
            "New branch"
            input #commit-branch type="text" spellcheck="false"
                placeholder={ "None: commit to " (form.branch.as_deref().unwrap_or("the detached HEAD")) };
        }
        div {
            button data-do="commit-cancel" { "Cancel" }
            button.primary data-do="commit" { "Commit" }
        }
    }
}
