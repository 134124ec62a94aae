//! The settings that a store keeps.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::settings::{HistoryMode, Settings};

/// The history settings. A server leaves its own in the store, for the terminal commands to follow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryPolicy {
    pub automatic: bool,
    pub exclude: Vec<String>,
    pub max_file_bytes: u64,
    pub max_bytes: u64,
    /// Format 1 had none.
    #[serde(default = "default_max_git_bytes")]
    pub max_git_bytes: u64,
    #[serde(default)]
    pub git_dir: Option<PathBuf>,
}

fn default_max_git_bytes() -> u64 {
    4 << 30
}

impl HistoryPolicy {
    /// Takes each value from `settings` if it was set there, else from `inherited`, else the default.
    pub fn new(settings: &Settings, inherited: Option<&Self>) -> Self {
        let from = |name| if settings.given(name).is_none() { inherited } else { None };
        Self {
            automatic: from("MCP_HISTORY").map_or(settings.history == HistoryMode::Auto, |it| it.automatic),
            exclude: from("MCP_HISTORY_EXCLUDE").map_or(&settings.history_exclude, |it| &it.exclude).clone(),
            max_file_bytes: from("MCP_HISTORY_MAX_FILE_BYTES")
                .map_or(settings.history_max_file_bytes, |it| it.max_file_bytes),
            max_bytes: from("MCP_HISTORY_MAX_BYTES").map_or(settings.history_max_bytes, |it| it.max_bytes),
            max_git_bytes: from("MCP_HISTORY_MAX_GIT_BYTES")
                .map_or(settings.history_max_git_bytes, |it| it.max_git_bytes),
            git_dir: from("MCP_GIT_DIR").map_or(&settings.git_dir, |it| &it.git_dir).clone(),
        }
    }
}
