//! `call`: runs one tool and prints its text.

use std::{io::Read, process::ExitCode, sync::Arc};

use crate::{
    dispatch::{Caller, Client, JsonObject, Reply, ServerRole},
    error::{Failure, Result},
    guard::secrets::Masked,
    limits::MAX_MESSAGE_BYTES,
    mcp,
    settings::Settings,
    tools::WorkspaceContext,
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The tool's name, such as read_file
    tool: String,
    /// Its arguments as a JSON object, or - to read them from standard input
    #[arg(default_value = "{}")]
    json: String,
}

pub fn run(settings: Settings, Arguments { tool, mut json }: Arguments) -> Result<ExitCode> {
    if json == "-" {
        json.clear();
        let read = std::io::stdin().take(MAX_MESSAGE_BYTES as u64 + 1).read_to_string(&mut json);
        if read.map_err(|error| Failure::io("read", "standard input", &error))? > MAX_MESSAGE_BYTES {
            return Err(Failure::new(format!("The arguments are longer than {} MiB.", MAX_MESSAGE_BYTES >> 20)));
        }
    }
    let arguments = serde_json::from_str(&json).map_err(|error| {
        Failure::new(format!("The arguments are not a JSON object: {error}."))
            .hint(r#"For example: agent-workspace-mcp call read_file '{"filepath": "README.md"}'"#)
    })?;
    let reply = call_once(settings, &tool, arguments)?;
    for image in &reply.images {
        super::print(&format!("[{} image, which an MCP client would show]", image.mime_type));
    }
    super::print(&reply.text);
    Ok(if reply.is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Runs one tool as a client would, then ends whatever it started.
pub fn call_once(settings: Settings, tool: &str, arguments: JsonObject) -> Result<Masked<Reply>> {
    let dispatcher = WorkspaceContext::dispatcher(settings)?;
    super::logging::mask_with(dispatcher.secrets());
    dispatcher.context.shell.check_protections()?;
    let call = async {
        // Its calls are one agent's, though each is a process of its own.
        let client = Some(Arc::new(Client::without_session("call", "")));
        let (caller, signalled) = (Caller { client, ..Caller::default() }, mcp::stop_signal()?);
        let cancel = caller.cancel.clone();
        tokio::spawn(async move {
            signalled.await;
            cancel.cancel();
        });
        let (reply, _) = dispatcher.call(tool, arguments, caller).await;
        if dispatcher.context.is_busy() {
            eprintln!("Jobs end with the server, so this one ends now. Connect a client to keep jobs running.");
        }
        dispatcher.context.shut_down().await;
        Ok(reply)
    };
    super::progress::with_progress(&dispatcher.context.history, "", || super::block_on(call))?
}
