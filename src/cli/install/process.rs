//! Runs the person's own programs: git, docker, and the server as a client would start it.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    cli::config::ServerCommand,
    error::os_message,
    text::escape::{escape_name, truncate_chars},
};

/// As long as clients are told to wait for a start.
const PATIENCE: Duration = Duration::from_secs(60);

/// About what a desktop client hands on.
const INHERITED: [&str; 7] = ["HOME", "USER", "LOGNAME", "PATH", "LANG", "TMPDIR", "XDG_RUNTIME_DIR"];

#[allow(clippy::disallowed_methods, reason = "the person's own programs, which are no commands of the agent's")]
pub fn command(program: impl AsRef<OsStr>) -> Command {
    Command::new(program)
}

pub fn as_a_client_would(server: &ServerCommand) -> Command {
    let mut started = command(&server.command);
    let names = INHERITED.into_iter().chain(server.forwarded.iter().map(String::as_str));
    started.args(&server.args).env_clear().envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
    started.envs(server.env.iter().filter_map(|(name, value)| Some((name, value.as_str()?))));
    started
}

/// How a program ended.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if it did not start, or was killed.
    pub code: Option<i32>,
    pub stdout: String,
    /// Its first words on stderr that are no log, or else what became of it.
    pub complaint: String,
}

pub fn output(command: &mut Command, input: &str) -> Outcome {
    converse(command, input, None)
}

/// Starts the server, and gives the number of its tools. It makes no call, which history would list.
pub fn count_tools(server: &ServerCommand) -> Result<usize, String> {
    let client = json!({"name": "install", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let input = format!(
        "{}\n{}\n{}\n",
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    );
    let count = |line: &str| Some(serde_json::from_str::<Value>(line).ok()?["result"]["tools"].as_array()?.len());
    let outcome = converse(&mut as_a_client_would(server), &input, Some(&|line| count(line).is_some()));
    outcome.stdout.lines().find_map(count).ok_or(outcome.complaint)
}

/// Sends `input`, and closes it at once, or after the line that `is_last`.
fn converse(command: &mut Command, input: &str, is_last: Option<&dyn Fn(&str) -> bool>) -> Outcome {
    let mut child = match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        Ok(child) => child,
        Err(error) => {
            let complaint = format!("{}: {}", escape_name(command.get_program()), os_message(&error));
            return Outcome { code: None, stdout: String::new(), complaint };
        }
    };
    let deadline = Instant::now() + PATIENCE;
    let (mut stdin, lines, errors) = (child.stdin.take(), lines_of(child.stdout.take()), lines_of(child.stderr.take()));
    // A program that has already ended says why on stderr.
    let _ = stdin.as_mut().map(|stdin| stdin.write_all(input.as_bytes()));
    if is_last.is_none() {
        stdin.take();
    }
    let mut stdout = String::new();
    while let Ok(line) = lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        if is_last.is_some_and(|is_last| is_last(&line)) {
            stdin.take();
        }
        stdout.extend([&line, "\n"]);
    }
    drop(stdin);
    let code = wait_until(&mut child, deadline);
    let mut errors = std::iter::from_fn(|| errors.recv_timeout(Duration::from_secs(1)).ok()).take(100);
    let complaint = match (errors.find(|line| !line.is_empty() && !line.starts_with(char::is_numeric)), code) {
        (Some(line), _) => escape_name(truncate_chars(line.trim_start_matches("error: ").trim_end_matches('.'), 400)),
        (None, Some(code)) => format!("it ended with {code}"),
        (None, None) => format!("it gave no answer within {} seconds", PATIENCE.as_secs()),
    };
    Outcome { code, stdout, complaint }
}

fn wait_until(child: &mut Child, deadline: Instant) -> Option<i32> {
    while matches!(child.try_wait(), Ok(None)) {
        if Instant::now() >= deadline {
            let _ = child.kill();
        }
        thread::sleep(Duration::from_millis(2));
    }
    child.wait().ok()?.code()
}

fn lines_of(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        for line in pipe.into_iter().flat_map(|pipe| BufReader::new(pipe).split(b'\n')).map_while(Result::ok) {
            let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
        }
    });
    receiver
}
