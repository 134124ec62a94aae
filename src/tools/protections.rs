//! The one list of protections, for `doctor` and `sandbox://status`.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::WorkspaceContext;
use crate::{
    dispatch::{Dispatcher, on_blocking_thread},
    settings::AutorunMode,
    shell::{Protection, Requirement},
};

/// Tries each protection, and says whether it is in force.
pub async fn probe_protections(dispatcher: &Dispatcher<WorkspaceContext>) -> Vec<Protection> {
    // Probes start processes, so many requests at once must not multiply them.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    let (context, secrets) = (Arc::clone(&dispatcher.context), Arc::clone(dispatcher.secrets()));
    let mut protections = context.shell.probe_protections().await;
    let is_confined = protections.iter().any(|each| each.name == "files" && each.in_force);
    let (masking, holding) = on_blocking_thread(move || {
        let is_state_exposed = !is_confined || context.shell.state_exposed_in().is_some();
        let holds = context.settings.autorun == AutorunMode::Hold;
        (secrets.is_on().then(|| secrets.probe()), holds.then(|| context.autorun.probe(is_state_exposed)))
    })
    .await;
    protections.extend([
        guard(
            "secrets",
            "results and logs do not show secrets",
            masking,
            "shown by choice; leave MCP_SECRETS unset to hide them",
        ),
        guard(
            "autorun",
            "a change to a file that runs by itself waits for your approval",
            holding,
            "only reported, by choice; leave MCP_AUTORUN unset to hold it",
        ),
    ]);
    protections
}

/// `probe` is `None` for a guard that the settings leave off.
fn guard(
    name: &'static str,
    promise: &'static str,
    probe: Option<Result<(), String>>,
    how_to_enable: &str,
) -> Protection {
    let (need, remedy) = match probe {
        Some(outcome) => (Requirement::Wanted, outcome.err()),
        None => (Requirement::Declined, Some(how_to_enable.to_owned())),
    };
    Protection { name, promise, in_force: remedy.is_none(), remedy, need }
}
