//! `validate_json_data`: checks JSON against a schema, in a worker process, since a schema can take without limit.

use std::{process::ExitCode, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    data::json::{self, JsonSource},
    dispatch::{Effect, Reply},
    error::{Failure, Result},
    limits::MAX_TIMEOUT,
    settings::Settings,
    shell::Worker,
    tools::{
        Call, Tool,
        files::{
            self,
            worker::{CallWorker, WorkerLimits},
        },
    },
    workspace::Workspace,
};

const JSON_WORKER: &str = "agent-workspace-mcp-json";
const BASE_CPU_SECONDS: u64 = 5;
const BYTES_PER_CPU_SECOND: u64 = 512 * 1024;
const BASE_MEMORY_BYTES: u64 = 256 << 20;
const MEMORY_BYTES_PER_BYTE: u64 = 16;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The value to check, as JSON text. Give this or filepath
    #[schemars(extend("x-json-text" = true))]
    data: Option<String>,
    /// A JSON file, or a JSON Lines file to check record by record
    filepath: Option<String>,
    /// A schema as JSON text, the path of a schema file, or a built-in name: config, user, dataset
    #[schemars(extend("x-json-text" = true))]
    schema_name_or_dict: String,
}

#[derive(Serialize, Deserialize)]
struct CheckRequest {
    data: JsonSource,
    schema: String,
    root: String,
    state: String,
}

#[derive(Serialize, Deserialize)]
enum CheckAnswer {
    /// The report up to the first error.
    Early(Value),
    Whole(Value),
    Failed(String),
}

pub fn tool(_: &Settings) -> Tool {
    let description = "Check JSON against a JSON Schema (draft 4 to 2020-12). Returns valid, and the first 100 errors, \
                       each with its JSON Pointer path. A $ref may name a file in the workspace; nothing is fetched.";
    Tool::new("validate_json_data", Effect::Reads, description, run)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let (data, size) = match (arguments.data, arguments.filepath.filter(|path| !path.is_empty())) {
        (Some(text), None) => {
            let size = text.len() as u64;
            (JsonSource::Text(text), size)
        }
        (text, Some(path)) if text.as_ref().is_none_or(String::is_empty) => {
            let size = files::open_path(call.workspace(), &path)?.1.size;
            (JsonSource::File(path), size)
        }
        _ => {
            return Err(Failure::new("Give either data or filepath.").hint("To check null, send the text \"null\"."));
        }
    };
    let workspace = call.workspace();
    let request = CheckRequest {
        data,
        schema: arguments.schema_name_or_dict,
        root: call.settings().workspace_root.as_deref().unwrap_or(".".as_ref()).display().to_string(),
        state: workspace.state().path().display().to_string(),
    };
    let limits = WorkerLimits {
        cpu_seconds: (BASE_CPU_SECONDS + size / BYTES_PER_CPU_SECOND).min(MAX_TIMEOUT.as_secs()),
        memory_bytes: BASE_MEMORY_BYTES.saturating_add(size.saturating_mul(MEMORY_BYTES_PER_BYTE)),
    };
    let mut worker = CallWorker::start(&call, "The check", JSON_WORKER, limits, &request, None).await?;
    let mut early = None;
    while let Some(answer) = worker.answer().await? {
        match answer {
            CheckAnswer::Early(report) => early = Some(report),
            CheckAnswer::Whole(report) => return Reply::record(report),
            CheckAnswer::Failed(failure) => return Err(Failure::new(failure)),
        }
    }
    let limits = worker.limits;
    let Some(report) = early else {
        return Err(Failure::new(format!("The check gave no verdict: it ran out of {limits}."))
            .hint("Simplify the schema's patterns and $ref chains, or write large data as lines of a .jsonl file."));
    };
    call.note(format!("only the first error is listed and counted: the search for the rest ran out of {limits}"));
    Reply::record(report)
}

/// Does the worker's part, if this process was started as one.
pub fn run_if_json_worker() -> Option<ExitCode> {
    fn workspace(request: &CheckRequest) -> Option<&std::path::Path> {
        Some(request.root.as_ref())
    }
    Worker::serve_reading(JSON_WORKER, workspace, |request, _| {
        Worker::send(
            &work(request).map_or_else(|failure| CheckAnswer::Failed(failure.to_string()), CheckAnswer::Whole),
        );
    })
}

fn work(CheckRequest { data, schema, root, state }: CheckRequest) -> Result<Value> {
    let workspace = Workspace::open(&Settings::from_pairs(&[("WORKSPACE_ROOT", &root), ("MCP_STATE_DIR", &state)])?)
        .map_err(|_| Failure::new("The workspace cannot be opened.").hint("It may have been moved or deleted."))?;
    let open = Arc::new(move |path: &str| Ok(files::open_path(&workspace, path)?.0));
    Ok(json!(json::check(&data, &schema, open, &|report| Worker::send(&CheckAnswer::Early(json!(report))))?))
}
