//! The notes that tell an agent what the person has said and done, without their square brackets.

use super::git::{name, value};
use crate::{
    messages::{Comment, Content},
    text::escape::OneLine,
    workspace::git::Head,
};

/// How each of them starts.
pub const FROM_USER: &str = "user:";

/// `None` for what is no news.
pub fn message(content: &Content) -> Option<String> {
    let news = match content {
        Content::Comment(Comment { is_in_chat: true, .. }) | Content::Delivered { .. } => return None,
        Content::Comment(comment) => match place(comment) {
            Some(place) => format!("comment on {place}: {}", comment.text),
            None => format!("comment: {}", comment.text),
        },
        Content::Reverted { paths, removed, more } => {
            let removed = removed.iter().map(|path| format!("{path} (removed)"));
            let files = paths.iter().cloned().chain(removed).collect::<Vec<_>>().join(", ");
            let more = if *more > 0 { format!(" and {more} more") } else { String::new() };
            format!(
                "dropped or undid changes in {files}{more}; read before you edit there, and do not redo them unasked"
            )
        }
        Content::Approved { paths } => format!("approved the change to {}, so it is now in place", paths.join(", ")),
        Content::Discarded { paths } => {
            format!("discarded the change to {}, so do not make it again", paths.join(", "))
        }
        Content::Allowed { host } => format!("allowed commands to reach {host}"),
    };
    Some(format!("{FROM_USER} {}", OneLine(news.as_bytes())))
}

/// As `app.py:12`.
pub fn place(Comment { path, line, .. }: &Comment) -> Option<String> {
    let path = path.as_ref()?;
    Some(line.map_or_else(|| path.clone(), |line| format!("{path}:{line}")))
}

pub fn head_moved(old: &Head, new: &Head) -> String {
    let commit = |head: &Head| head.commit.as_deref().map_or_else(|| "no commit".to_owned(), value);
    let branch = |full: &str| format!("branch {}", name(full.strip_prefix("refs/heads/").unwrap_or(full)));
    let checkout = |head: &Head| head.branch.as_deref().map_or_else(|| format!("{} (detached)", commit(head)), branch);
    match &new.branch {
        Some(same) if old.branch == new.branch => {
            format!(
                "{FROM_USER} committed on or moved {}: HEAD was {} and is {}",
                branch(same),
                commit(old),
                commit(new)
            )
        }
        _ => format!("{FROM_USER} switched HEAD from {} to {}; files may differ", checkout(old), checkout(new)),
    }
}
