//! MCP over streamable HTTP, for both roles. A request passes the address checks, then authentication.

mod address;
mod auth;
mod auth_error;
mod body;
mod claims;
mod endpoint;
mod events;
mod oidc;
mod public_issuers;
mod sessions;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use address::{METADATA_PATH, ServerAddress};
use auth::Auth;
use auth_error::{AuthError, LoginHints};
use axum::{
    Json, Router,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{any, get},
    serve::ListenerExt,
};
use endpoint::McpEndpoint;
use serde_json::json;
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    dispatch::{Dispatcher, ServerRole},
    error::{Result, os_message},
    settings::{BadSetting, Settings},
};

const LAST_ANSWERS_TIMEOUT: Duration = Duration::from_millis(900);
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

/// A bound port with validated settings. Once it exists, serving cannot fail.
pub struct HttpListener {
    socket: TcpListener,
    checks: Arc<AccessChecks>,
}

struct AccessChecks {
    address: ServerAddress,
    auth: Auth,
}

impl HttpListener {
    pub async fn bind(settings: &Settings) -> Result<Self> {
        let auth = Auth::new(settings)?;
        let wanted = SocketAddr::new(settings.host, settings.port);
        let cannot = |error| BadSetting::new("MCP_PORT", format!("cannot listen on {wanted}: {}", os_message(&error)));
        let socket = TcpListener::bind(wanted).await.map_err(cannot)?;
        let bound = socket.local_addr().map_err(cannot)?;
        let address = ServerAddress::new(bound, settings.public_url.as_deref())?;
        if matches!(auth, Auth::None) && !address.is_loopback() {
            tracing::warn!("MCP_AUTH_MODE is none: whoever reaches MCP_PUBLIC_URL can run commands");
        }
        tracing::info!(auth = %auth.mode(), "listening on http://{bound}/mcp");
        Ok(Self { socket, checks: Arc::new(AccessChecks { address, auth }) })
    }

    pub async fn serve<C: ServerRole>(self, dispatcher: Arc<Dispatcher<C>>, stop: impl Future<Output = ()>) {
        let Self { socket, checks } = self;
        let endpoint = Arc::new(McpEndpoint::new(Arc::clone(&dispatcher)));
        let router = Router::new()
            .route("/mcp", any(McpEndpoint::answer))
            .route("/mcp/", any(McpEndpoint::answer))
            .with_state(Arc::clone(&endpoint))
            .route("/metrics", get(metrics).with_state(Arc::clone(&dispatcher)))
            .route_layer(middleware::from_fn_with_state(Arc::clone(&checks), authenticate))
            .route(METADATA_PATH, get(metadata))
            .route(&format!("{METADATA_PATH}/{{*resource}}"), get(metadata))
            .route_layer(middleware::from_fn_with_state(Arc::clone(&checks), check_address))
            .route("/healthz", get(Json(json!({"status": "ok"}))))
            .fallback((StatusCode::NOT_FOUND, "Not found. MCP is served at /mcp, over streamable HTTP.\n"))
            .with_state(Arc::clone(&checks));
        // Without this, each event of a stream would wait for the acknowledgement of the one before.
        let socket = socket.tap_io(|stream| _ = stream.set_nodelay(true));
        let closing = CancellationToken::new();
        let server = axum::serve(socket, router).with_graceful_shutdown(closing.clone().cancelled_owned());
        let server = tokio::spawn(server.into_future());
        tokio::spawn(async move {
            if let Some(provider) = checks.auth.provider() {
                provider.prepare().await;
            }
        });

        stop.await;
        closing.cancel();
        let _ = timeout(dispatcher.context.drain_grace(), endpoint.answered()).await;
        let last_answers = async {
            let _ = timeout(LAST_ANSWERS_TIMEOUT, endpoint.answered()).await;
            endpoint.close();
            let _ = timeout(CLOSE_TIMEOUT, server).await;
        };
        tokio::join!(last_answers, dispatcher.context.shut_down());
    }
}

async fn check_address(State(checks): State<Arc<AccessChecks>>, request: Request, next: Next) -> Response {
    match checks.address.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(problem) => (StatusCode::FORBIDDEN, problem).into_response(),
    }
}

async fn authenticate(State(checks): State<Arc<AccessChecks>>, mut request: Request, next: Next) -> Response {
    let hints = checks.auth.provider().map(|provider| LoginHints {
        metadata_url: checks.address.metadata_url(request.headers()),
        scopes: provider.scopes(),
    });
    let error = match checks.auth.check(request.headers()).await {
        Ok(user) => {
            // No later layer has a use for the token, so none can leak it.
            request.headers_mut().remove(header::AUTHORIZATION);
            if let Some(user) = user {
                request.extensions_mut().insert(user);
            }
            let mut response = next.run(request).await;
            let Some(missing_scope) = response.extensions_mut().remove::<AuthError>() else { return response };
            missing_scope
        }
        Err(error) => error,
    };
    tracing::info!(reason = %error, "refused a request");
    error.response(hints)
}

async fn metadata(State(checks): State<Arc<AccessChecks>>, request: Request) -> Response {
    let Some(provider) = checks.auth.provider() else { return StatusCode::NOT_FOUND.into_response() };
    let authorization_server = match provider.authorization_server().await {
        Ok(address) => address,
        Err(error) => return error.response(None),
    };
    let mut metadata = json!({
        "resource": checks.address.resource(request.headers()),
        "resource_name": env!("CARGO_PKG_NAME"),
        "authorization_servers": [authorization_server],
        "bearer_methods_supported": ["header"],
    });
    if !provider.scopes().is_empty() {
        metadata["scopes_supported"] = provider.scopes().into();
    }
    Json(metadata).into_response()
}

async fn metrics<C: ServerRole>(State(dispatcher): State<Arc<Dispatcher<C>>>) -> impl IntoResponse {
    dispatcher.context.measure().await;
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, kind)], dispatcher.telemetry.metrics.encode())
}
