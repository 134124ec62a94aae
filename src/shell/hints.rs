//! Explains a failure that shows in a command's output, and names the setting behind it.

use std::path::Path;

use super::{confine, context::uses_landlock, git_home::are_git_settings_unknown, job::Job, supervisor::RefusedWrite};
use crate::{
    settings::{self, Network, Settings, Toolset},
    text::escape::OneLine,
    workspace::{
        Workspace,
        git::{RepositoryKind, RepositoryLayout, dangling_git_dir},
    },
};

pub const RENAMES_DENIED: &str = "Landlock on Linux 5.13 to 5.18 denies every rename or link between folders (`mv` \
    copies instead); the user can move to Linux 5.19 or newer, or give up confinement with MCP_CONFINE=off";

const GIT_CURE: &str = "the user can run `agent-workspace-mcp config` again, which sets MCP_GIT_DIR and mounts what \
    git needs, or open that folder with MCP_ALLOW_READ or MCP_ALLOW_WRITE";

const CANNOT_SIGN: &str = "the user signs commits or tags, and commands have no key; leave the work uncommitted, and the \
    user's `agent-workspace-mcp commit` signs it; if an unsigned one is wanted, pass --no-gpg-sign (for a tag, --no-sign)";

const SIGNING_ERROR_TEXTS: [&str; 3] =
    ["failed to sign the data", "unable to sign the tag", "couldn't load public key"];
const FILTER_ERROR_TEXTS: [&str; 3] = [": clean filter '", ": smudge filter ", "filter-process: "];

#[rustfmt::skip]
const TOOLCHAIN_PROGRAMS: [&str; 15] = [
    "cargo", "rustc", "node", "npm", "npx", "pnpm", "yarn", "go", "java", "javac", "mvn", "gradle", "cc", "gcc", "g++",
];

const NAME_ERROR_TEXTS: [&str; 6] =
    ["name resolution", "service not known", "resolve host", "dns error", "eai_again", "unknownhost"];

const NETWORK_ERROR_TEXTS: [&str; 4] = ["not permitted", "couldn't connect", "failed to connect", "eperm"];

pub struct Hints<'a> {
    pub settings: &'a Settings,
    pub workspace: &'a Workspace,
    pub uses_landlock: bool,
    /// The commands' `TMPDIR`.
    pub temporary_folder: Option<&'a Path>,
}

impl Hints<'_> {
    /// Notes for a job whose output ends with `output`.
    pub fn for_output(&self, job: &Job, output: &str) -> Vec<String> {
        // After a success only the end counts: such text further up is likely a file that was printed.
        let window = if job.state().exit_code == Some(0) { 300 } else { 4000 };
        let text = output[output.ceil_char_boundary(output.len().saturating_sub(window))..].to_lowercase();
        let shows = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        let refused = std::mem::take(&mut *job.refused_writes.lock());
        let mut hints: Vec<_> = refused.iter().filter_map(|refused| self.refused_write(refused)).collect();
        let is_denial_explained = !hints.is_empty();
        if job.state().write_log_failed {
            hints.push(
                "the log of this command's writes could not be kept; is the state folder's disk full?".to_owned(),
            );
        }
        let git_failed = shows(&["not a git repository"]) || (shows(&[".git/"]) && shows(&["permission denied"]));
        if let Some(cause) = git_failed.then(|| git_out_of_reach(self.settings, self.workspace)).flatten() {
            hints.push(cause);
        } else if settings::in_container() && shows(&["not a git repository (or any"]) {
            hints.push(format!("if the project is a subfolder of a repository, that is not mounted; {GIT_CURE}"));
        } else if self.uses_landlock && !is_denial_explained && shows(&["permission denied", "eacces"]) {
            hints.push(
                "if confinement caused that denial: commands reach only the workspace, /tmp, $HOME and system \
                 folders; the user can add others with MCP_ALLOW_READ or MCP_ALLOW_WRITE"
                    .to_owned(),
            );
        }
        if shows(&SIGNING_ERROR_TEXTS) {
            hints.push(CANNOT_SIGN.to_owned());
        }
        if shows(&FILTER_ERROR_TEXTS) && shows(&["fatal: "]) {
            hints.push(self.failed_filter());
        }
        if self.settings.read_only && shows(&["permission denied", "eacces", "read-only file system"]) {
            hints.push("the workspace is read-only because MCP_READ_ONLY is set".to_owned());
        }
        if self.uses_landlock && shows(&["kill"]) && shows(&["not permitted"]) {
            let instead = if self.settings.offers(Toolset::Jobs) { "; end a job with cancel_job" } else { "" };
            hints.push(format!("a command can signal only what it started itself (MCP_CONFINE){instead}"));
        } else if shows(&NETWORK_ERROR_TEXTS) || shows(&NAME_ERROR_TEXTS) {
            hints.extend(self.network(job.restrictions.network, &text).map(str::to_owned));
        }
        if self.uses_landlock && denies_renames(self.settings) && shows(&["cross-device link", "exdev"]) {
            hints.push(RENAMES_DENIED.to_owned());
        }
        let is_missing =
            |program: &str| shows(&[&format!(": {program}: not found"), &format!(": {program}: command not found")]);
        if is_missing("source") || is_missing("[[") || shows(&["illegal option -o pipefail"]) {
            hints.push(
                "this shell is not bash: write `. ./FILE` for `source FILE`, or use `bash -c`; the user can install \
                 bash, and leave MCP_COMMAND_SHELL unset"
                    .to_owned(),
            );
        }
        if settings::in_container()
            && let Some(program) = TOOLCHAIN_PROGRAMS.into_iter().find(|program| is_missing(program))
        {
            hints.push(format!(
                "this image has no {program}, and commands cannot install system packages; the user can build an image \
                 that has it (BASE_IMAGE), and `agent-workspace-mcp doctor` prints the line"
            ));
        }
        if !refused.contains(&RefusedWrite::ByGate) && shows(&["no space left", "quota exceeded", "enospc"]) {
            hints.push(self.full_disk());
        }
        hints
    }

    fn refused_write(&self, refused: &RefusedWrite) -> Option<String> {
        Some(match refused {
            RefusedWrite::StateFolder => {
                let folder = self.workspace.state().inside_workspace()?.as_os_str().as_encoded_bytes();
                format!(
                    "refused: {} is the state folder, which holds the history, so commands cannot change or remove it; \
                     leave it out",
                    OneLine(folder)
                )
            }
            RefusedWrite::AttributesOutside(path) => format!(
                "refused: commands cannot change the mode, owner or times of {}, which lies outside the folders that \
                 they may write; the user can add others with MCP_ALLOW_WRITE",
                OneLine(path.bytes())
            ),
            RefusedWrite::ForeignTemporary(path) => format!(
                "refused: no command made {}, so none can change or delete it; use another name, or the user can open \
                 its folder with MCP_ALLOW_WRITE",
                OneLine(path.bytes())
            ),
            RefusedWrite::RestOfWorkTree(path) => format!(
                "refused: git would change {}, which lies outside the workspace, so it was stopped before it moved the \
                 index; undo_change takes back what it had changed here; ask the user to switch or merge, or take this \
                 folder alone with `git restore --source=BRANCH .`",
                OneLine(path.bytes())
            ),
            RefusedWrite::UnseenWorktree(path) => format!(
                "refused: the worktree at {} is the user's, and only looks missing from inside this container; leave it",
                OneLine(path.bytes())
            ),
            RefusedWrite::NewWorktree => "refused: the project has another path outside this container, so a worktree \
                in it would not work for the user; use a branch, put a scratch worktree in $TMPDIR, or the user can \
                run without a container (`config --local`)"
                .to_owned(),
            RefusedWrite::ByGate => return None,
        })
    }

    fn failed_filter(&self) -> String {
        let cure = if are_git_settings_unknown(self.settings) {
            "this container lacks the user's git settings, which `agent-workspace-mcp config` passes on; only if the \
             user has no such filter, run `git config --global filter.NAME.required false`"
        } else if settings::in_container() {
            "the user can add its program to the image, or use `config --local`"
        } else {
            "the user can put its program on PATH, or open its files with MCP_ALLOW_READ"
        };
        format!("a git filter failed, and without it git would store or check out the wrong content; {cure}")
    }

    fn network(&self, of_job: Network, text: &str) -> Option<&'static str> {
        let is_about_names = NAME_ERROR_TEXTS.iter().any(|sign| text.contains(sign));
        match (of_job, self.settings.command_network) {
            (Network::On | Network::Guarded, _) => None,
            (Network::Off, Network::Off) => Some("commands have no network because MCP_COMMAND_NETWORK is off"),
            (Network::Off, _) => Some("this tool never has network access"),
            (Network::Listed, _) => (is_about_names || text.contains("not permitted")).then_some(
                "MCP_COMMAND_NETWORK is listed: there is no DNS and no UDP, and other machines are reached only \
                 through the proxy in $HTTPS_PROXY",
            ),
        }
    }

    fn full_disk(&self) -> String {
        let places = [
            ("/tmp", Path::new("/tmp")),
            ("the workspace", self.workspace.root_path()),
            ("$HOME", self.workspace.state().path()),
        ];
        let temporary = self.temporary_folder.filter(|folder| *folder != Path::new("/tmp"));
        let room = temporary.map(|folder| ("$TMPDIR", folder)).into_iter().chain(places).filter_map(|(name, path)| {
            let disk = rustix::fs::statvfs(path).ok()?;
            let mebibytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize) >> 20;
            Some(format!("{name} has {} of {} MiB free", mebibytes(disk.f_bavail), mebibytes(disk.f_blocks)))
        });
        format!(
            "disk limit: now {}; a program that fails may delete the temporary files that filled one; delete files, or \
             write or point TMPDIR elsewhere",
            room.collect::<Vec<_>>().join(", ")
        )
    }
}

/// Landlock's first version has no right for a rename between folders, and denies them all.
pub fn denies_renames(settings: &Settings) -> bool {
    uses_landlock(settings) && confine::kernel_support().landlock == 1
}

/// The cause and the cure, if the workspace's repository lies where commands cannot use it. This only words a
/// message: a `.git` file is no reason to grant anything.
pub fn git_out_of_reach(settings: &Settings, workspace: &Workspace) -> Option<String> {
    let root = workspace.root_path();
    let what = if dangling_git_dir(root).is_some() {
        "a linked worktree or a submodule"
    } else {
        let repository = RepositoryLayout::around(root)?;
        let folder = &repository.common_dir;
        if !uses_landlock(settings)
            || folder.starts_with(root)
            || confine::writable_around(settings, root, folder).is_some()
        {
            return None;
        }
        match repository.kind {
            _ if repository.work_tree != root => "a subfolder of a repository",
            RepositoryKind::LinkedWorktree => "a linked worktree",
            RepositoryKind::Plain | RepositoryKind::Submodule => "a submodule",
        }
    };
    Some(format!("the workspace is {what}, whose git folder is out of the reach of commands; {GIT_CURE}"))
}
