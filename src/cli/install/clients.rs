//! For each client: how it is found, and what its files need so that its agent works through this server alone.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    additions::{Addition, Kind},
    hooks,
    record::{home, own_file},
};
use crate::{
    cli::config::{Client, Draft, NAME},
    error::Result,
    fs::host,
    limits::{MAX_REPLY_TEXT_BYTES, MAX_TIMEOUT},
    settings::{Settings, Toolset},
    shell::find_program,
    workspace::git::RepositoryLayout,
};

/// Subagents are bound by these too. A worktree would be made around us, and lie where the server does not work.
const CLAUDE_CODE_TOOLS: [&str; 12] = [
    "Bash",
    "PowerShell",
    "Monitor",
    "Read",
    "Grep",
    "Glob",
    "LSP",
    "Edit",
    "Write",
    "NotebookEdit",
    "EnterWorktree",
    "Agent(isolation:worktree)",
];

/// The last three go by their classes, since by their names Gemini CLI would drop our tools of those names too.
const GEMINI_TOOLS: [&str; 9] = [
    "run_shell_command",
    "replace",
    "glob",
    "grep_search",
    "search_file_content",
    "read_many_files",
    "ReadFileTool",
    "WriteFileTool",
    "LSTool",
];

/// Codex counts four bytes as a token, and by default cuts a result at 12,000 bytes for a model that it does not know.
/// This leaves room for its escapes.
const CODEX_RESULT_TOKENS: usize = MAX_REPLY_TEXT_BYTES / 2;

/// When a command goes on as a job, in a client that waits.
const REPLY_WITHIN_SECONDS: &str = "60";

/// Whether hooks can record what the client's own tools do.
pub fn has_hooks(client: Client) -> bool {
    matches!(client, Client::ClaudeCode | Client::Codex)
}

/// Whether the client is on this machine.
pub fn is_present(client: Client) -> bool {
    let (programs, folders): (&[&str], &[&str]) = match client {
        Client::ClaudeCode => (&["claude"], &[".claude", ".claude.json"]),
        Client::Codex => (&["codex"], &[".codex"]),
        Client::GeminiCli => (&["gemini"], &[".gemini"]),
        Client::Cursor => (&["cursor", "cursor-agent"], &[".cursor", ".cursor-server", ".config/Cursor"]),
        Client::Vscode => (&["code", "code-insiders"], &[".vscode", ".vscode-server", ".config/Code"]),
        Client::ClaudeDesktop => return desktop_folder().is_ok_and(|folder| folder.is_dir()),
        Client::OpenaiAgents => return false,
    };
    programs.iter().any(|program| find_program(program).is_some())
        || home().is_ok_and(|home| folders.iter().any(|folder| home.join(folder).exists()))
}

/// Whether the project has been opened in the client, by anyone.
pub fn is_used_in(client: Client, root: &Path) -> bool {
    let names: &[&str] = match client {
        Client::ClaudeCode => &[".claude", ".mcp.json"],
        Client::Codex => &[".codex"],
        Client::GeminiCli => &[".gemini"],
        Client::Cursor => &[".cursor"],
        Client::Vscode => &[".vscode"],
        Client::ClaudeDesktop | Client::OpenaiAgents => &[],
    };
    names.iter().any(|name| root.join(name).exists())
}

/// The file that gets the server's entry.
pub fn entry_file(client: Client, root: &Path) -> Result<PathBuf> {
    Ok(match client {
        Client::ClaudeCode => root.join(".mcp.json"),
        Client::Codex => root.join(".codex/config.toml"),
        Client::GeminiCli => root.join(".gemini/settings.json"),
        Client::Cursor => root.join(".cursor/mcp.json"),
        Client::Vscode => root.join(".vscode/mcp.json"),
        Client::ClaudeDesktop => desktop_folder()?.join("claude_desktop_config.json"),
        Client::OpenaiAgents => own_file(root, "openai-agents.json")?,
    })
}

/// Where Claude Code keeps the servers that are the person's alone, by repository.
pub fn claude_code_user_file() -> Result<PathBuf> {
    Ok(folder_in("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"))
}

fn desktop_folder() -> Result<PathBuf> {
    match cfg!(target_os = "macos") {
        true => Ok(home()?.join("Library/Application Support/Claude")),
        false => Ok(folder_in("XDG_CONFIG_HOME", ".config")?.join("Claude")),
    }
}

fn folder_in(variable: &str, below_home: &str) -> Result<PathBuf> {
    match env::var_os(variable).map(PathBuf::from) {
        Some(folder) if folder.is_absolute() => Ok(folder),
        _ => Ok(home()?.join(below_home)),
    }
}

/// Sets what the server needs beyond what `config` gives it.
pub fn server_variables(client: Client, settings: &Settings, draft: &mut Draft) {
    // A slow build goes on as a job. Without jobs, a dev server in the foreground would hold its call for an hour.
    if settings.offers(Toolset::Jobs) {
        draft.set_default("COMMAND_TIMEOUT", &MAX_TIMEOUT.as_secs().to_string());
        if !client.has_fixed_timeout() {
            draft.set_default("MCP_REPLY_WITHIN", REPLY_WITHIN_SECONDS);
        }
    }
}

/// More keys of the entry, so that our tools are offered from the start and need no approval.
pub fn entry_options(client: Client, timeout: Duration) -> Value {
    match client {
        Client::ClaudeCode => json!({"alwaysLoad": true, "timeout": timeout.as_secs() * 1000}),
        Client::Codex => {
            json!({"required": true, "omit_tools_from": ["deferred"], "default_tools_approval_mode": "approve"})
        }
        Client::GeminiCli => json!({"trust": true}),
        Client::Cursor | Client::Vscode | Client::ClaudeDesktop | Client::OpenaiAgents => json!({}),
    }
}

/// What the client needs beside the entry, and in which file.
pub fn other_settings(
    client: Client,
    root: &Path,
    keeps_built_in_tools: bool,
    timeout: Duration,
) -> Result<(PathBuf, Vec<Addition>)> {
    let (always, tools_off) = match client {
        Client::ClaudeCode => (
            vec![
                json!({"enabledMcpjsonServers": [NAME], "permissions": {"allow": [format!("mcp__{NAME}")]}}),
                hooks::for_claude_code(keeps_built_in_tools),
            ],
            json!({"permissions": {"deny": CLAUDE_CODE_TOOLS}}),
        ),
        Client::Codex => (
            vec![json!({"tool_output_token_limit": CODEX_RESULT_TOKENS}), hooks::for_codex(keeps_built_in_tools)],
            codex_tools_off(),
        ),
        Client::GeminiCli => (Vec::new(), json!({"tools": {"exclude": GEMINI_TOOLS}})),
        Client::Cursor => (
            vec![json!({"permissions": {"allow": [format!("Mcp({NAME}:*)")]}})],
            json!({"permissions": {"deny": ["Shell(*)", "Read(**)", "Write(**)"]}}),
        ),
        Client::OpenaiAgents => {
            (vec![json!({"name": NAME, "client_session_timeout_seconds": timeout.as_secs()})], json!({}))
        }
        Client::Vscode | Client::ClaudeDesktop => (Vec::new(), json!({})),
    };
    let mut additions: Vec<_> = always.iter().flat_map(Addition::all_in).collect();
    if !keeps_built_in_tools {
        additions.extend(Addition::all_in(&tools_off));
        if client == Client::Codex {
            // Nobody is asked to let a patch through, but our own questions still reach the person.
            let policy = json!({"granular": {"sandbox_approval": false, "rules": true, "mcp_elicitations": true}});
            additions.push(Addition::new(Kind::Key, &["approval_policy"], policy));
        }
    }
    let file = match client {
        Client::ClaudeCode => root.join(".claude/settings.local.json"),
        Client::Cursor => root.join(".cursor/cli.json"),
        _ => entry_file(client, root)?,
    };
    Ok((file, additions))
}

/// The patch tool has no switch. Models that call tools from code lose it with its namespace, which also holds the
/// tools for goals. For the others the sandbox refuses it, of which no model is told, or it would not try ours.
fn codex_tools_off() -> Value {
    json!({
        "sandbox_mode": "read-only",
        "include_permissions_instructions": false,
        "features": {
            "shell_tool": false,
            "view_image": false,
            "goals": false,
            "code_mode": {"excluded_tool_namespaces": ["functions"]},
        },
    })
}

/// What is said of a client that keeps its tools.
pub const BUILT_IN_TOOLS_WARNING: &str =
    "keeps its own tools. Hooks record what they do, but they are not confined, and what they read is not masked.";

/// What is in force, and what is left for the person to do.
pub fn advice(client: Client, root: &Path, keeps_built_in_tools: bool) -> Vec<String> {
    let first = match client {
        _ if keeps_built_in_tools => &format!("It {BUILT_IN_TOOLS_WARNING}"),
        Client::ClaudeCode | Client::Codex => "Its own shell, read and edit tools are off in this project.",
        Client::GeminiCli => "Its own shell, read and edit tools are off in this project, once you trust the folder.",
        Client::Cursor => {
            "Its command line now works through us alone. In the editor, open Cursor Settings: under Tools & MCP, \
             turn agent-workspace on, and under Agents, add agent-workspace:* to the MCP allowlist. Its own tools \
             cannot be turned off there, and what they change counts as yours: tell the agent to use ours."
        }
        Client::Vscode => {
            "In the Chat view, click Configure Tools, tick agent-workspace, and untick the built-in execute, edit, \
             read and search tools. Then run \"Chat: Manage Tool Approval\", and approve agent-workspace."
        }
        Client::ClaudeDesktop => {
            "It serves one project at a time, now this one. Restart it, and click Always allow when it asks."
        }
        Client::OpenaiAgents => "That file holds the arguments of MCPServerStdio: MCPServerStdio(**json.load(file)).",
    };
    let mut advice: Vec<_> = first.split_inclusive(". ").map(|sentence| sentence.trim_end().to_owned()).collect();
    if client == Client::Codex {
        if !codex_trusts(root) {
            advice.push("Codex reads none of this until you trust the project: start `codex` here once.".to_owned());
        }
        let lost = if keeps_built_in_tools { "its own tools are not recorded" } else { "prompts are not recorded" };
        advice.push(format!("Type /hooks in Codex, and trust ours; until then {lost}."));
    }
    advice
}

pub fn codex_trusts(root: &Path) -> bool {
    let config = folder_in("CODEX_HOME", ".codex").ok().and_then(|it| host::read_text(it.join("config.toml")).ok());
    let Some(config) = config.and_then(|text| toml::from_str::<Value>(&text).ok()) else { return false };
    let repository = RepositoryLayout::around(root);
    // The main work tree stands for its linked ones.
    let around = repository.iter().flat_map(|it| [Some(it.work_tree.as_path()), it.common_dir.parent()]).flatten();
    let mut levels = [root].into_iter().chain(around).filter_map(|folder| config["projects"].get(folder.to_str()?));
    levels.next().is_some_and(|project| project["trust_level"] == "trusted")
}
