//! The page before it is filled: its frame, its style sheet and its script.

use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, PreEscaped, html};
use sha2::{Digest, Sha256};

use crate::{
    guard::secrets::Masker,
    messages::MAX_COMMENT_BYTES,
    review::{
        model::{Offer, Toast},
        request::Action,
    },
};

const STYLE: &str = concat!(include_str!("../assets/page.css"), include_str!("../assets/commit.css"));
const BROWSER_SCRIPT: &str = concat!(
    include_str!("../assets/page.js"),
    include_str!("../assets/comments.js"),
    include_str!("../assets/commit.js"),
    include_str!("../assets/http.js")
);
const APP_SCRIPT: &str = concat!(
    include_str!("../assets/page.js"),
    include_str!("../assets/comments.js"),
    include_str!("../assets/commit.js"),
    include_str!("../assets/app.js")
);

const KEYS: [(&str, &str); 11] = [
    ("j k", "Next and previous file"),
    ("n p", "Next and previous hunk"),
    ("y", "Keep the file or hunk"),
    ("d", "Drop the file or hunk"),
    ("c", "Comment on the file or hunk; or click a line's number"),
    ("u", "Undo what you just did"),
    ("o", "Fold or unfold the file"),
    ("s", "Unified or side by side"),
    ("t", "Files or timeline"),
    ("/", "Filter the files"),
    ("?", "This list"),
];

/// What shows the page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PageHost {
    Browser,
    McpClient,
}

impl PageHost {
    fn script(self) -> &'static str {
        if self == Self::Browser { BROWSER_SCRIPT } else { APP_SCRIPT }
    }

    /// Admits our own script and style sheet, by their hashes, and nothing that the agent wrote.
    pub fn content_security_policy(self) -> String {
        let hash = |source: &str| format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(source)));
        let (script, style) = (hash(self.script()), hash(STYLE));
        let connect = if self == Self::Browser { "'self'" } else { "'none'" };
        format!(
            "default-src 'none'; script-src {script}; style-src {style}; img-src data:; connect-src {connect}; \
             base-uri 'none'; form-action 'none'"
        )
    }
}

/// Holds nothing of the workspace.
pub fn page(host: PageHost) -> String {
    // Only the script knows what is marked as kept.
    let kept_warning = Toast {
        text: "Drop all also takes back what you marked as kept.".to_owned(),
        is_failure: false,
        offer: Some(Offer::Confirm(Action::DropAll)),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" data-version=(env!("CARGO_PKG_VERSION")) {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(host.content_security_policy());
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "Review" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header.bar {
                    div #summary.grow { h1 { "Review" } span.faint { "Looking at the files…" } }
                    span #progress.faint role="status" {}
                    div #verdict {}
                }
                div #offline role="alert" {}
                main.empty {
                    section #work aria-label="The last commands" {}
                    section #decisions aria-label="What needs a decision" {}
                    section #commits aria-label="The agent's commits" {}
                    section #comments aria-label="Your comments" {}
                    div.tools {
                        div.grow role="tablist" {
                            button.plain role="tab" data-do="tab" data-tab="files" aria-controls="changes" aria-selected="true" { "Files" }
                            button.plain role="tab" data-do="tab" data-tab="timeline" aria-controls="calls" aria-selected="false" { "Timeline" }
                        }
                        div.layout role="group" aria-label="Layout" {
                            button.plain data-do="unified" { "Unified" }
                            button.plain data-do="split" { "Side by side" }
                        }
                        button.plain data-do="expand" hidden { "Full screen" }
                        button.plain data-do="notify" title="When something waits for your decision" hidden { "Notify me" }
                        button.plain data-do="theme" aria-label="Switch between light and dark" { "◐" }
                        button.plain data-do="help" { "Keys" }
                    }
                    div #changes role="tabpanel" aria-label="Files" {
                        nav aria-label="Changed files" {
                            input #filter type="search" placeholder="Filter files" aria-label="Filter files";
                            ul #tree {}
                        }
                        div #files {}
                    }
                    div #calls role="tabpanel" aria-label="Timeline" hidden { ol #timeline {} }
                }
                div #composer role="dialog" aria-label="Comment" hidden {
                    label for="comment-text" { "Tell the agent " code #comment-place {} }
                    textarea #comment-text rows="3" maxlength=(MAX_COMMENT_BYTES) {}
                    div {
                        span.grow.faint { kbd { "Ctrl" } " " kbd { "Enter" } " sends" }
                        button data-do="cancel" { "Cancel" }
                        button.primary data-do="send" { "Send" }
                    }
                }
                div #toast role="status" {}
                template #kept-warning { (super::toast(&Masker::default().mask_all(kept_warning))) }
                dialog #commit aria-label="Commit" {}
                dialog #help aria-label="Keys" {
                    dl { @for (keys, meaning) in KEYS { dt { @for key in keys.split(' ') { kbd { (key) } " " } } dd { (meaning) } } }
                    button data-do="close" { "Close" }
                }
                script { (PreEscaped(host.script())) }
            }
        }
    };
    page.into_string()
}
