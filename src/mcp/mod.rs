//! The protocol: transports, and the handler that joins them to a dispatcher.

mod apps;
mod elicitation;
mod handler;
mod http;
mod http_request;
mod message;
mod prompts;
mod resources;
mod stdio;

use std::{sync::Arc, time::Duration};

pub use elicitation::yes;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    dispatch::{Dispatcher, ServerRole},
    error::{Failure, Result},
    settings::{Settings, Transport},
};

/// Our one addition to the protocol. It answers `{"busy": BOOL}`, so that the fleet spares a sandbox that runs a job.
pub const ACTIVITY_METHOD: &str = "agent-workspace-mcp/activity";

/// The key in a result's `_meta` for the exit code of the call's command.
pub const EXIT_CODE_META: &str = "agent-workspace-mcp/exitCode";

/// The key in the `_meta` of an `input_required` for the seconds that are left of the call's time.
pub const ANSWER_WAIT_META: &str = "agent-workspace-mcp/answerWithin";

/// Serves until the client leaves, a signal arrives or the idle time runs out.
pub async fn serve<C: ServerRole>(dispatcher: Dispatcher<C>, settings: &Settings) -> Result<()> {
    let dispatcher = Arc::new(dispatcher);
    let signalled = stop_signal()?;
    let stop = async {
        tokio::select! {
            () = signalled => {}
            () = idle(&dispatcher, settings.idle_exit) => tracing::info!("exiting: idle"),
        }
        dispatcher.context.begin_drain();
    };
    let listener = match settings.transport {
        Transport::Stdio => None,
        Transport::StreamableHttp => Some(http::HttpListener::bind(settings).await?),
    };
    Arc::clone(&dispatcher.context).start();
    match listener {
        None => stdio::serve(Arc::clone(&dispatcher), stop).await,
        Some(listener) => listener.serve(Arc::clone(&dispatcher), stop).await,
    }
    Ok(())
}

/// Starts listening now, and completes on SIGTERM, SIGINT or SIGHUP.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).map_err(|error| Failure::new(format!("Cannot listen for signals: {error}.")));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut hang_up = listen(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hang_up.recv() => {}
        }
    })
}

async fn idle<C: ServerRole>(dispatcher: &Dispatcher<C>, limit: Option<Duration>) {
    let Some(limit) = limit else { return std::future::pending().await };
    while dispatcher.idle_for() < limit {
        tokio::time::sleep((limit / 4).min(Duration::from_secs(1))).await;
        if dispatcher.context.is_busy() {
            dispatcher.touch();
        }
    }
}
