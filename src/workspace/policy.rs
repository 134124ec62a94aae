//! The one table of path rules: what is unlisted or rebuildable, and what runs by itself.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

/// What a folder's name says about it.
#[derive(Debug, Clone, Copy, Default)]
pub struct FolderRule {
    /// `list_directory` leaves it out.
    pub is_unlisted: bool,
    /// Searches leave it out, unless their pattern names it.
    pub is_unsearched: bool,
    /// A tool can make it again, so history keeps no copy.
    pub is_rebuildable: bool,
}

const HIDDEN: FolderRule = FolderRule { is_unlisted: true, is_unsearched: true, is_rebuildable: false };
const HIDDEN_CACHE: FolderRule = FolderRule { is_rebuildable: true, ..HIDDEN };
const PACKAGES: FolderRule = FolderRule { is_unlisted: false, ..HIDDEN_CACHE };

const FOLDER_RULES: [(&str, FolderRule); 7] = [
    (".git", HIDDEN),
    (".mcp", HIDDEN),
    (".ruff_cache", HIDDEN),
    (".venv", HIDDEN_CACHE),
    (".venv_container", HIDDEN_CACHE),
    ("__pycache__", HIDDEN_CACHE),
    ("node_modules", PACKAGES),
];

/// A folder that holds one of these is a cache or a virtual environment, whatever its name.
pub const REBUILDABLE_MARKERS: [&str; 3] = ["CACHEDIR.TAG", VENV_MARKER, "conda-meta"];

/// People also make a virtual environment in a folder of sources, of which then only the packages can be made again.
pub const VENV_MARKER: &str = "pyvenv.cfg";

/// Whether `folder` is where Python installs packages, such as `lib/python3.13/site-packages`.
pub fn is_site_packages(folder: &Path) -> bool {
    let mut names = folder.iter().rev().map(OsStr::as_encoded_bytes);
    names.next() == Some(b"site-packages") && names.next().is_some_and(|name| name.starts_with(b"python"))
}

/// The rule for a folder called `name`. For most names, nothing is set.
pub fn folder_rule(name: &OsStr) -> FolderRule {
    FOLDER_RULES.iter().find(|(each, _)| name == *each).map(|(_, rule)| *rule).unwrap_or_default()
}

/// A file that has been found to hold a secret. `guard/secrets` has the rules for that.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SecretFile {
    /// Absolute, and maybe a link. It can lie outside the workspace, as a monorepo's `.env` does.
    pub path: PathBuf,
    /// The hosts that it names, in lower case and without ports.
    pub hosts: Vec<String>,
}

/// Files and folders that an editor, a shell, a hook or an agent runs without being asked, or that say what may run.
/// Each counts in any folder. `*` is any text within a name.
#[rustfmt::skip]
pub const AUTORUN_PATHS: &[&str] = &[
    // direnv and mise, on entering the folder
    ".envrc", ".envrc.*",
    "mise.toml", "mise.*.toml", "mise/config*.toml", "mise/conf.d",
    ".mise.toml", ".mise.*.toml", ".mise/*.toml", ".mise/conf.d", ".miserc.toml", ".rtx.toml", ".rtx.*.toml",
    ".config/mise*.toml", ".config/mise/*.toml", ".config/mise/conf.d",
    // pre-commit, prek and lefthook, from their git hooks
    ".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml",
    "lefthook*.yml", "lefthook*.yaml", "lefthook*.toml", "lefthook*.json*", ".lefthook*", ".config/lefthook*",
    // VS Code, Zed, JetBrains, Neovim and Helix
    ".vscode/tasks.json", ".vscode/settings.json", ".vscode/mcp.json", "*.code-workspace",
    ".devcontainer", ".devcontainer.json",
    ".zed/*.json",
    ".idea/workspace.xml", ".idea/startup.xml", ".idea/watcherTasks.xml", ".idea/runConfigurations", ".idea/tools",
    ".exrc", ".nvimrc", ".nvim.lua", ".lazy.lua", ".helix/*.toml",
    // Claude Code. Its agents, commands and skills can hold hooks and shell lines.
    ".mcp.json", ".claude/*.json", ".claude/hooks", ".claude/agents", ".claude/commands", ".claude/workflows",
    ".claude/skills/*/SKILL.md", ".claude/skills/*/hooks", ".claude/skills/*/.claude-plugin",
    // Cursor, Codex, Copilot and Gemini
    ".cursor/*.json", ".cursor/hooks",
    ".codex/config.toml", ".codex/hooks.json", ".codex/hooks", ".codex/rules", ".codex/environments", ".codex/agents",
    ".github/hooks", ".github/agents", ".github/mcp.json", ".github/copilot/*.json",
    ".gemini/settings.json", ".gemini/.env", ".gemini/sandbox*", ".gemini/hooks", ".gemini/agents",
    ".gemini/commands", ".gemini/extensions", ".gemini/policies",
    // Windsurf, OpenCode, Kiro, Cline and Roo
    ".windsurf/hooks.json",
    "opencode.json*", ".opencode/opencode.json*", ".opencode/plugin*", ".opencode/tool*",
    ".kiro/settings", ".kiro/hooks", ".clinerules/hooks", ".roo/mcp.json",
];

/// Folders in any repository's work tree that hold its hooks.
pub const AUTORUN_IN_WORK_TREE: &[&str] = &[".husky"];

/// Keys of git's configuration that start a program, include a file or move the work tree, in lower case.
/// `*` is any subsection or name.
pub const AUTORUN_GIT_KEYS: &[&str] = &[
    "alias.*",
    "alias.*.command",
    "browser.*.cmd",
    "browser.*.path",
    "core.alternaterefscommand",
    "core.askpass",
    "core.editor",
    "core.fsmonitor",
    "core.gitproxy",
    "core.hookspath",
    "core.pager",
    "core.sshcommand",
    "core.worktree",
    "credential.helper",
    "credential.*.helper",
    "diff.external",
    "diff.*.command",
    "diff.*.textconv",
    "difftool.*.cmd",
    "difftool.*.path",
    "filter.*.clean",
    "filter.*.process",
    "filter.*.smudge",
    "gc.recentobjectshook",
    "gpg.program",
    "gpg.*.program",
    "gpg.*.defaultkeycommand",
    "guitool.*.cmd",
    "hook.*.*",
    "imap.tunnel",
    "include.path",
    "includeif.*.path",
    "init.templatedir",
    "instaweb.httpd",
    "interactive.difffilter",
    "lfs.standalonetransferagent",
    "lfs.*.args",
    "lfs.*.clean",
    "lfs.*.path",
    "lfs.*.smudge",
    "lfs.*.standalonetransferagent",
    "man.*.cmd",
    "man.*.path",
    "merge.*.driver",
    "mergetool.*.cmd",
    "mergetool.*.path",
    "pager.*",
    "protocol.allow",
    "protocol.ext.allow",
    "remote.*.receivepack",
    "remote.*.uploadpack",
    "remote.*.vcs",
    "sendemail.cccmd",
    "sendemail.headercmd",
    "sendemail.sendmailcmd",
    "sendemail.smtpserver",
    "sendemail.tocmd",
    "sendemail.*.cccmd",
    "sendemail.*.headercmd",
    "sendemail.*.sendmailcmd",
    "sendemail.*.smtpserver",
    "sendemail.*.tocmd",
    "sequence.editor",
    "submodule.*.update",
    "svn.authorsprog",
    "tar.*.command",
    "trailer.*.cmd",
    "trailer.*.command",
    "uploadpack.packobjectshook",
];

/// Git's names for its hooks. Only used where `core.hooksPath` is a work tree's top folder.
pub const GIT_HOOK_NAMES: &[&str] = &[
    "applypatch-msg",
    "commit-msg",
    "fsmonitor-watchman",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-index-change",
    "post-merge",
    "post-receive",
    "post-rewrite",
    "post-update",
    "pre-applypatch",
    "pre-auto-gc",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "pre-receive",
    "prepare-commit-msg",
    "proc-receive",
    "push-to-checkout",
    "reference-transaction",
    "sendemail-validate",
    "update",
];
