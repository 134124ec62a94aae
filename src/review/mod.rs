//! The review page: what the agent did, to keep or to drop. It is served in a browser, and as an MCP App.
//!
//! Both send the requests of `request.rs` to a `Reviewer`, which reads history into `model.rs`, and answers with
//! pieces of HTML. The script in `assets/` only puts them in place.

mod actions;
mod app;
mod colours;
mod commits;
mod files;
mod html;
mod http;
mod launcher;
mod look;
mod model;
mod request;
mod reviewer;
mod status;
mod timeline;
mod work;

pub use app::app;
pub use http::ReviewServer;
pub use launcher::Launcher;
pub use reviewer::SINCE_LAST_REVIEW;
pub use status::Status;
