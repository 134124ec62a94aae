//! The page as an MCP App, which a client shows beside `show_changes`.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    html::shell::{self, PageHost},
    request::{Action, PageAnswer, ReviewRequest, ViewRequest},
    reviewer::{ReviewCache, Reviewer, SINCE_LAST_REVIEW},
};
use crate::settings::Settings;
use crate::{
    dispatch::{App, Effect, Reply},
    error::{Failure, Result},
    tools::{Call, Tool, WorkspaceContext},
};

/// A process serves one workspace.
static CACHE: LazyLock<ReviewCache> = LazyLock::new(ReviewCache::default);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The page's request, as JSON
    request: String,
}

pub fn app(settings: &Settings) -> App<WorkspaceContext> {
    let mut tools = vec![
        Tool::blocking("review_look", Effect::Reads, "For the review page: a piece of it.", |call, arguments| {
            answer(call, &arguments, |reviewer, request: ReviewRequest<ViewRequest>| reviewer.look(&request.body))
        }),
        Tool::blocking(
            "review_act",
            Effect::Changes,
            "For the review page: a button was pressed.",
            |call, arguments| {
                answer(call, &arguments, |reviewer, request: ReviewRequest<Action>| {
                    Ok(reviewer.act(&request.body, request.newest))
                })
            },
        ),
    ];
    tools.retain(|tool| !settings.read_only || tool.effect == Effect::Reads);
    App {
        uri: "ui://agent-workspace-mcp/review",
        name: "Review",
        description: "What the agent changed, to keep or to drop",
        html: || shell::page(PageHost::McpClient),
        shown_by: &["show_changes"],
        tools,
    }
}

fn answer<T: DeserializeOwned>(
    call: &Call,
    arguments: &Arguments,
    work: fn(&Reviewer, ReviewRequest<T>) -> Result<PageAnswer>,
) -> Result<Reply> {
    let invalid = |error| Failure::new(format!("That is no request of the review page: {error}."));
    let mut request: ReviewRequest<T> = serde_json::from_str(&arguments.request).map_err(invalid)?;
    let since = request.since.take().unwrap_or_else(|| SINCE_LAST_REVIEW.to_owned());
    let WorkspaceContext { settings, workspace, history, .. } = &**call.context();
    let agent = request.agent.take().filter(|id| !id.is_empty());
    let reviewer = Reviewer {
        settings,
        workspace,
        history,
        secrets: call.secrets(),
        cache: &CACHE,
        since: &since,
        agent: agent.as_deref(),
    };
    Ok(Reply::text(serde_json::to_string(&work(&reviewer, request)?).map_err(Failure::new)?))
}
