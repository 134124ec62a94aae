//! The hooks by which a client tells the server what it does.

use serde_json::{Value, json};

/// Merged into `.claude/settings.local.json`.
pub fn for_claude_code(_keeps_built_in_tools: bool) -> Value {
    json!({})
}

/// Merged into `.codex/config.toml`.
pub fn for_codex(_keeps_built_in_tools: bool) -> Value {
    json!({})
}
