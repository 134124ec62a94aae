//! The top of the page: the last commands, and the person's comments.

use maud::{Markup, html};

use super::widgets::{command, details_button, ending_badge, id_for, spelt_out};
use crate::{
    render::units::count,
    review::model::{CommentCard, WorkRow},
    text::escape::truncate_chars,
};

const MAX_LINE_CHARS: usize = 200;

pub(super) fn commands(rows: &[WorkRow]) -> Markup {
    html! {
        @for row in rows {
            @let card = &row.command;
            div.run id=(id_for(row)) {
                div {
                    (details_button(None, Some(card)))
                    span.verdict { (ending_badge(card)) }
                    span.text { (command(&card.text)) }
                    span.grow.faint { (spelt_out(&truncate_chars(&card.last_line, MAX_LINE_CHARS))) }
                    @match &row.first_changed[..] {
                        _ if card.is_running => {}
                        [] => span.since.faint { "no file changed since" },
                        [path] => span.since.stale { (path) " changed since" },
                        paths => span.since.stale title=(paths.join("\n")) { (count(row.changed_files as u64, "file")) " changed since" },
                    }
                    time.faint datetime=(card.time) {}
                }
                div.call-body {}
            }
        }
    }
}

/// The script also puts a copy of each into its file's diff.
pub(super) fn comments(comments: &[CommentCard]) -> Markup {
    html! {
        @for each in comments {
            div.comment id=(id_for(&(each.number, &each.sent_to))) data-about=[each.path.as_ref()] data-line=[each.line] {
                span.kind { "You" }
                p.grow {
                    @if let Some(path) = &each.path { code.place { (path) @if let Some(line) = each.line { ":" (line) } } " " }
                    (each.text)
                }
                @match &each.sent_to {
                    Some(receiver) => span.badge.good title={ "Sent to " (receiver) } { "sent" },
                    None => span.badge.warn title="The agent gets it with its next result" { "waiting" },
                }
            }
        }
    }
}
