//! The page over HTTP, for whoever has the token.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Json, Router,
    extract::{Query, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority},
    middleware::{self, Next},
    response::{Html, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::net::TcpListener;

use super::{
    html::shell::{self, PageHost},
    launcher::{Launcher, random_token},
    request::{Action, PageAnswer, ReviewRequest, ViewRequest},
    reviewer::{ReviewCache, Reviewer, SINCE_LAST_REVIEW},
};
use crate::{
    error::Result,
    guard::secrets::Secrets,
    history::{History, HistoryUser},
    settings::Settings,
    workspace::Workspace,
};

const NO_TOKEN: &str = "Open the address that `agent-workspace-mcp review` printed, with its token.\n";

pub struct ReviewServer {
    settings: Arc<Settings>,
    workspace: Arc<Workspace>,
    history: History,
    secrets: Arc<Secrets>,
    cache: ReviewCache,
    since: String,
    agent: Option<String>,
    token: String,
    /// Until the browser that it starts has come.
    launcher: Mutex<Option<Launcher>>,
}

#[derive(Deserialize)]
struct PageQuery {
    token: Option<String>,
    ticket: Option<String>,
}

impl ReviewServer {
    /// Fails if `since` or `agent` names nothing.
    pub fn new(settings: Settings, workspace: Workspace, since: String, agent: Option<&str>) -> Result<Self> {
        let (settings, workspace) = (Arc::new(settings), Arc::new(workspace));
        let mut server = Self {
            history: History::new(Arc::clone(&workspace), Arc::clone(&settings), HistoryUser::Terminal)?,
            secrets: Secrets::new(&workspace, &settings)?,
            cache: ReviewCache::default(),
            token: random_token()?,
            launcher: Mutex::default(),
            settings,
            workspace,
            since,
            agent: None,
        };
        server.agent = agent.map(|id| server.history.find_agent(id)).transpose()?;
        if server.since != SINCE_LAST_REVIEW {
            server.reviewer(None, None).net_change()?;
        }
        Ok(server)
    }

    /// A page names its own start once it has accepted.
    fn reviewer<'a>(&'a self, since: Option<&'a str>, agent: Option<&'a str>) -> Reviewer<'a> {
        let Self { settings, workspace, history, secrets, cache, .. } = self;
        let since = since.unwrap_or(&self.since);
        let agent = agent.or(self.agent.as_deref()).filter(|id| !id.is_empty());
        Reviewer { settings, workspace, history, secrets, cache, since, agent }
    }

    /// The page's address, with the token.
    pub fn address(&self, port: u16) -> String {
        format!("http://127.0.0.1:{port}/?token={}", self.token)
    }

    /// Lets in, once, the browser that `launcher` has started.
    pub fn expect(&self, launcher: Launcher) {
        *self.launcher.lock() = Some(launcher);
    }

    /// Serves until `stop`. A drop that is under way is finished first.
    pub async fn serve(self, socket: TcpListener, stop: impl Future<Output = ()> + Send + 'static) {
        let server = Arc::new(self);
        let router = Router::new()
            .route("/look", post(look))
            .route("/act", post(act))
            .route_layer(middleware::from_fn_with_state(Arc::clone(&server), require_token))
            .route("/", get(page))
            .layer(middleware::from_fn(check_and_harden))
            .with_state(Arc::clone(&server));
        let _ = axum::serve(socket, router).with_graceful_shutdown(stop).await;
        server.launcher.lock().take();
    }
}

/// Takes the same time wherever the two differ.
fn is_same_secret(given: &str, wanted: &str) -> bool {
    blake3::hash(given.as_bytes()) == blake3::hash(wanted.as_bytes())
}

/// Holds against a site whose name was pointed at loopback, and against a page on another local port.
fn is_from_this_page(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST).and_then(|host| host.to_str().ok()) else { return false };
    let is_loopback = host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    });
    is_loopback && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

async fn check_and_harden(request: Request, next: Next) -> Response {
    if !is_from_this_page(request.headers()) {
        return (StatusCode::FORBIDDEN, "The review page answers only to itself, on loopback.\n").into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        // The address holds the token.
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn require_token(State(server): State<Arc<ReviewServer>>, request: Request, next: Next) -> Response {
    let given =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    match given.is_some_and(|given| is_same_secret(given, &server.token)) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, NO_TOKEN).into_response(),
    }
}

async fn page(State(server): State<Arc<ReviewServer>>, Query(query): Query<PageQuery>) -> Response {
    if query.token.is_some_and(|given| is_same_secret(&given, &server.token)) {
        let policy = format!("{}; frame-ancestors 'none'", PageHost::Browser.content_security_policy());
        return ([(header::CONTENT_SECURITY_POLICY, policy)], Html(shell::page(PageHost::Browser))).into_response();
    }
    let is_expected =
        |launcher: &mut Launcher| query.ticket.is_some_and(|given| is_same_secret(&given, &launcher.ticket));
    match server.launcher.lock().take_if(is_expected) {
        Some(_) => Redirect::to(&format!("/?token={}", server.token)).into_response(),
        None => (StatusCode::FORBIDDEN, NO_TOKEN).into_response(),
    }
}

async fn look(State(server): State<Arc<ReviewServer>>, Json(request): Json<ReviewRequest<ViewRequest>>) -> Response {
    answer(server, request.since, request.agent, move |reviewer| reviewer.look(&request.body)).await
}

async fn act(State(server): State<Arc<ReviewServer>>, Json(request): Json<ReviewRequest<Action>>) -> Response {
    answer(server, request.since, request.agent, move |reviewer| Ok(reviewer.act(&request.body, request.newest))).await
}

async fn answer(
    server: Arc<ReviewServer>,
    since: Option<String>,
    agent: Option<String>,
    work: impl FnOnce(&Reviewer) -> Result<PageAnswer> + Send + 'static,
) -> Response {
    let answered = tokio::task::spawn_blocking(move || {
        let reviewer = server.reviewer(since.as_deref(), agent.as_deref());
        work(&reviewer).map_err(|failure| reviewer.masked(failure.to_string()))
    });
    match answered.await {
        Ok(Ok(answer)) => Json(answer).into_response(),
        Ok(Err(failure)) => (StatusCode::CONFLICT, failure.into_inner()).into_response(),
        Err(_) => (StatusCode::CONFLICT, "Internal error; the terminal has the details.").into_response(),
    }
}
