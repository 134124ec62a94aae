//! Each client's configuration format, its place, and its time-out.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    error::{Failure, Result},
    text::escape::escape_name,
};

pub const NAME: &str = "agent-workspace";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Client {
    ClaudeCode,
    Codex,
    #[value(alias = "gemini")]
    GeminiCli,
    Cursor,
    Vscode,
    ClaudeDesktop,
    OpenaiAgents,
}

/// How a client starts the server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerCommand {
    pub command: String,
    pub args: Vec<String>,
    pub env: Map<String, Value>,
    /// Variables that the client must hand on from its own environment. Their values stay out of the file.
    pub forwarded: Vec<String>,
}

impl Client {
    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::GeminiCli => "Gemini CLI",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::OpenaiAgents => "OpenAI Agents SDK",
        }
    }

    /// Whether the client gives up on a call after 60 seconds, with no setting to change that.
    pub fn has_fixed_timeout(self) -> bool {
        matches!(self, Self::ClaudeDesktop | Self::Cursor)
    }

    /// The server's entry in the client's file. `timeout` is how long the client should wait, where it can be told.
    pub fn entry(self, server: &ServerCommand, timeout: Duration) -> Value {
        let ServerCommand { command, args, mut env, forwarded } = server.clone();
        let mut entry = json!({"command": command, "args": args});
        env.extend(forwarded.iter().filter_map(|name| Some((name.clone(), self.reference_to(name)?.into()))));
        if !env.is_empty() {
            entry["env"] = env.into();
        }
        if matches!(self, Self::Codex | Self::OpenaiAgents) && !forwarded.is_empty() {
            entry["env_vars"] = forwarded.into();
        }
        match self {
            Self::ClaudeCode | Self::Vscode => entry["type"] = "stdio".into(),
            Self::GeminiCli => entry["timeout"] = (timeout.as_secs() * 1000).into(),
            Self::Codex => {
                entry["startup_timeout_sec"] = 60.into();
                entry["tool_timeout_sec"] = timeout.as_secs().into();
            }
            Self::ClaudeDesktop | Self::Cursor | Self::OpenaiAgents => {}
        }
        entry
    }

    /// The keys under which the entry stands.
    pub fn entry_keys(self) -> &'static [&'static str] {
        match self {
            Self::ClaudeDesktop | Self::Cursor | Self::ClaudeCode | Self::GeminiCli => &["mcpServers", NAME],
            Self::Vscode => &["servers", NAME],
            Self::Codex => &["mcp_servers", NAME],
            Self::OpenaiAgents => &["params"],
        }
    }

    pub fn render(self, server: &ServerCommand, timeout: Duration) -> String {
        let (keys, entry) = (self.entry_keys(), self.entry(server, timeout));
        let document = match self {
            Self::Codex => return format!("[{}]\n{}", keys.join("."), toml_pairs(&entry).join("\n")),
            Self::OpenaiAgents => {
                json!({"name": NAME, "params": entry, "client_session_timeout_seconds": timeout.as_secs()})
            }
            _ => keys.iter().rev().fold(entry, |inner, key| json!({*key: inner})),
        };
        format!("{document:#}")
    }

    /// Fails if the client would take some of the command's own text for a variable. None has a way to escape that.
    pub fn check_literal(self, server: &ServerCommand) -> Result<()> {
        let words = server.args.iter().chain([&server.command]).map(String::as_str);
        let mut texts = words.chain(server.env.values().filter_map(Value::as_str));
        match texts.find(|text| self.would_expand(text)) {
            Some(text) => Err(Failure::new(format!("{} would expand the $… in {}.", self.title(), escape_name(text)))
                .hint("Rename that folder, or change that setting.")),
            None => Ok(()),
        }
    }

    fn would_expand(self, text: &str) -> bool {
        let starts_variable = |next: char| match self {
            Self::GeminiCli => next == '{' || next == '_' || next.is_ascii_alphanumeric(),
            _ => next == '{' && self.reference_to("").is_some(),
        };
        text.split('$').skip(1).any(|rest| rest.starts_with(starts_variable))
    }

    /// What the client expands to the value of one of its own variables, if it expands any.
    fn reference_to(self, name: &str) -> Option<String> {
        match self {
            Self::Cursor | Self::Vscode => Some(format!("${{env:{name}}}")),
            Self::GeminiCli => Some(format!("${{{name}}}")),
            // Without a default, an unset variable would arrive as this very text.
            Self::ClaudeCode => Some(format!("${{{name}:-}}")),
            Self::ClaudeDesktop | Self::Codex | Self::OpenaiAgents => None,
        }
    }

    /// What the person must do so that `names` reach the server, where a configuration cannot see to it.
    pub fn forwarding_advice(self, names: &[String]) -> Option<String> {
        let names = names.join(", ");
        match self {
            _ if names.is_empty() => None,
            Self::ClaudeDesktop => Some(format!(
                "Claude Desktop hands on none of your variables. Add {names} to this entry's \"env\" yourself."
            )),
            Self::OpenaiAgents => Some(format!(
                "The SDK hands on only what \"env\" holds, and no value is printed here. To pass {names}, run this first:\n  \
                 params = config[\"params\"]\n  \
                 params.setdefault(\"env\", {{}}).update((n, os.environ[n]) for n in params.pop(\"env_vars\") if n in os.environ)"
            )),
            _ => None,
        }
    }

    /// The configuration names one folder, so it belongs in that project's file, where the client has one.
    pub fn destination(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => {
                "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), then restart Claude."
            }
            Self::Cursor => "Merge this into .cursor/mcp.json in the project.",
            Self::ClaudeCode => "Merge this into .mcp.json in the project.",
            Self::GeminiCli => "Merge this into .gemini/settings.json in the project.",
            Self::Vscode => "Merge this into .vscode/mcp.json in the project.",
            Self::Codex => "Add this to .codex/config.toml in the project. Codex reads it once you trust the project.",
            Self::OpenaiAgents => "These are the arguments of MCPServerStdio: MCPServerStdio(**json.loads(text)).",
        }
    }
}

fn toml_pairs(object: &Value) -> Vec<String> {
    let pair = |(key, value): (&String, &Value)| match value {
        Value::Object(_) => format!("{key} = {{ {} }}", toml_pairs(value).join(", ")),
        // JSON's strings, numbers and arrays are TOML's too, except that TOML wants DEL escaped.
        _ => format!("{key} = {}", value.to_string().replace('\x7f', r"\u007f")),
    };
    object.as_object().into_iter().flatten().map(pair).collect()
}
