//! `run_sandbox_code`: runs a snippet as a command is run, without network, and keeps its two streams apart.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::foreground;
use crate::{
    dispatch::{Effect, Reply, milliseconds},
    error::{Failure, Result},
    limits::MAX_RESULT_BYTES,
    settings::{self, CodePolicy, Settings},
    shell::{Job, JobState, Launch, OutputBuffer, OutputMode, OutputReader, OutputView, Program, Stdin, find_program},
    text::{
        escape::truncate_bytes,
        python_policy::{self, ALLOWED_MODULES},
        syntax::python::ParseError,
    },
    tools::{Call, Tool, tracking::TrackedCommand},
};

/// For both streams as JSON strings. The rest is for the other fields.
const MAX_STREAM_BYTES: usize = MAX_RESULT_BYTES - 400;
const MAX_FINDINGS: usize = 100;

struct SnippetLanguage {
    /// The first is the one that is shown.
    names: &'static [&'static str],
    /// Whether the `restricted` policy can check its source, and so takes it.
    is_checked: bool,
    program: PrepareSnippet,
}

/// Says what to start for `code`, given the workspace's virtual environment.
type PrepareSnippet = fn(code: String, environment: Option<&Path>) -> Result<(Program, Stdin)>;

const LANGUAGES: [SnippetLanguage; 2] = [
    SnippetLanguage { names: &["python", "python3", "py"], is_checked: true, program: python },
    SnippetLanguage {
        names: &["shell", "sh", "bash"],
        is_checked: false,
        program: |code, _| Ok((Program::Shell(code), Stdin::Empty)),
    },
];

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    code: String,
    /// Default: python
    language: Option<String>,
    /// Seconds, at most 3600
    timeout_sec: Option<f64>,
}

pub fn tool(settings: &Settings) -> Tool {
    let policy = match settings.code_policy {
        CodePolicy::Open => format!("Languages: {}.", offered(settings)),
        CodePolicy::Restricted => {
            format!("Python only, with no eval, exec or dunder attributes, and no imports but: {ALLOWED_MODULES}.")
        }
    };
    let description = format!(
        "Run a snippet at the workspace root, without network, in the workspace's virtual environment if there is \
         one. Returns stdout, stderr, exit_code and duration_ms. Killed after {}s unless timeout_sec is given. \
         {policy}",
        settings.command_timeout.as_secs_f64()
    );
    Tool::new("run_sandbox_code", Effect::Runs, description, run)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let mut launch = call.blocking(|call| launch(call, arguments)).await?;
    let tracked = TrackedCommand::begin(&call, &mut launch).await;
    call.check_cancelled()?;
    let job = call.shell().start(launch)?;
    tracked.follow(&job);
    let state = foreground::wait_foreground(&call, &job).await;
    let reply = report(&call, &job, &state).await;
    tracked.finish().await;
    reply
}

fn launch(call: &Call, Arguments { code, language, timeout_sec }: Arguments) -> Result<Launch> {
    let settings = call.settings();
    let timeout = foreground::timeout(timeout_sec, settings.command_timeout)?;
    call.check_size("The code", code.len(), "Put its data in a file, and read that.")?;
    let language = language_named(settings, language.as_deref().filter(|name| !name.is_empty()).unwrap_or("python"))?;
    if settings.code_policy == CodePolicy::Restricted {
        check_policy(&code)?;
    }
    let environment = virtual_environment(call);
    let (program, stdin) = (language.program)(code, environment.as_deref())?;
    let mut variables = vec![("PYTHONIOENCODING".to_owned(), "utf-8:backslashreplace".to_owned())];
    if let Some(folder) = environment.as_ref().map(|folder| folder.display()) {
        let path = format!("{folder}/bin:{}", env::var("PATH").as_deref().unwrap_or("/usr/bin:/bin"));
        variables.extend([("VIRTUAL_ENV".to_owned(), folder.to_string()), ("PATH".to_owned(), path)]);
    }
    Ok(Launch { variables, stdin, output_mode: OutputMode::Separate, offline: true, ..Launch::new(program, timeout) })
}

fn is_offered(settings: &Settings, language: &SnippetLanguage) -> bool {
    language.is_checked || settings.code_policy == CodePolicy::Open
}

fn offered(settings: &Settings) -> String {
    let names = LANGUAGES.iter().filter(|language| is_offered(settings, language)).map(|language| language.names[0]);
    names.collect::<Vec<_>>().join(", ")
}

fn language_named(settings: &Settings, name: &str) -> Result<&'static SnippetLanguage> {
    let cause = match LANGUAGES.iter().find(|each| each.names.iter().any(|own| own.eq_ignore_ascii_case(name.trim()))) {
        Some(language) if is_offered(settings, language) => return Ok(language),
        Some(language) => format!("The restricted policy (MCP_CODE_POLICY) does not take {}.", language.names[0]),
        None => format!("Unknown language '{}'.", truncate_bytes(name, 40)),
    };
    Err(Failure::new(cause).hint(format!("Use one of: {}.", offered(settings))))
}

fn check_policy(code: &str) -> Result<()> {
    let mut findings = python_policy::violations(code.trim_start_matches('\u{feff}')).map_err(|error| {
        let kind = if matches!(error, ParseError::Invalid(_)) { "SyntaxError" } else { "It cannot be screened" };
        Failure::new(format!("The code was not run. {kind}: {error}.")).hint("Mend that, then call again.")
    })?;
    if findings.is_empty() {
        return Ok(());
    }
    if findings.len() > MAX_FINDINGS {
        findings[MAX_FINDINGS] = format!("and {} more", findings.len() - MAX_FINDINGS);
        findings.truncate(MAX_FINDINGS + 1);
    }
    Err(Failure::new(format!("The code was not run. The restricted policy does not allow:\n{}", findings.join("\n")))
        .hint(format!(
            "Do without them, or ask the user for MCP_CODE_POLICY=open. Allowed modules: {ALLOWED_MODULES}."
        )))
}

/// A host's `.venv` does not count inside a container, where its interpreter is missing.
fn virtual_environment(call: &Call) -> Option<PathBuf> {
    let chosen = env::var_os("UV_PROJECT_ENVIRONMENT").filter(|name| !name.is_empty());
    let in_container = settings::in_container().then(|| ".venv_container".into());
    let names = chosen.into_iter().chain(in_container).chain([".venv".into(), "venv".into()]);
    let mut folders = names.map(|name| call.workspace().root_path().join(name));
    folders.find(|folder| folder.join("pyvenv.cfg").is_file() && find_program(folder.join("bin/python")).is_some())
}

fn python(code: String, environment: Option<&Path>) -> Result<(Program, Stdin)> {
    let own = environment.map(|folder| folder.join("bin/python"));
    let interpreter = own.or_else(|| find_program("python3")).or_else(|| find_program("python")).ok_or_else(|| {
        Failure::new("Python was not found on the server's PATH.").hint("The user can install it, or use the image.")
    })?;
    // -B: a snippet that imports a workspace module leaves no __pycache__ behind.
    let arguments = ["-B", "-c", include_str!("run_sandbox_code.py")].map(String::from).to_vec();
    Ok((Program::Direct(interpreter, arguments), Stdin::Given(code.into_bytes())))
}

async fn report(call: &Call, job: &Arc<Job>, state: &JobState) -> Result<Reply> {
    let (masker, complete) = (call.refreshed_masker().await, state.ended.is_some());
    let read = |output: &Mutex<OutputBuffer>, room| {
        view_within_json_size(OutputReader::new(&output.lock(), &*masker, complete), room)
    };
    let stdout_needs = json_length(&read(&job.output, MAX_STREAM_BYTES / 2).text);
    let stderr = read(&job.stderr, MAX_STREAM_BYTES - stdout_needs);
    let stdout = read(&job.output, MAX_STREAM_BYTES - json_length(&stderr.text));
    foreground::note_view(call, job, &stdout);
    if stderr.cut_at.is_some() {
        call.note(format!("stderr of {} bytes was cut; to see all of it, write it to a file", job.stderr.lock().len()));
    }
    let both = format!("{}{}", stdout.text, stderr.text);
    foreground::note_limits_and_denials(call, job, &both);
    if let (Some(stopped), Some(_)) = (&state.stopped, state.exit_code) {
        return Err(foreground::stopped_early(call, stopped, &both, "timeout_sec"));
    }
    if state.exit_code.is_none() {
        call.note("the job shows stdout only");
    }
    call.entry().exit_code = state.exit_code;
    let duration_ms = milliseconds(job.started.elapsed());
    Reply::record(
        json!({"stdout": stdout.text, "stderr": stderr.text, "exit_code": state.exit_code, "duration_ms": duration_ms}),
    )
}

/// As much of `output` as takes at most `room` bytes as a JSON string.
fn view_within_json_size(output: OutputReader<'_>, room: usize) -> OutputView {
    let mut budget = room;
    loop {
        let view = output.head_and_tail(0, budget);
        let length = json_length(&view.text);
        if length <= room {
            return view;
        }
        budget = view.text.len().min(budget) * room / length - 16;
    }
}

fn json_length(text: &str) -> usize {
    Value::from(text).to_string().len()
}
