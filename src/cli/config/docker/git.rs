//! Making git in the container behave as it does on the host.

use std::path::{Path, PathBuf};

use super::mounts::{Access, Mounts, config_from_the_image};
use crate::{
    cli::config::draft::{Draft, path_text},
    error::Result,
    fs::host,
    settings::{self, Settings},
    text::escape::escape_name,
    workspace::git::{RepositoryLayout, UserGitSettings},
};

/// Where the person's ignore and attribute files appear.
const USER_FILES: &str = "/etc/agent-workspace-mcp";

/// What names a program, or another repository or work tree. Without `worktrees`, git would prune the other ones,
/// whose folders it cannot see.
const READ_ONLY_PARTS: [&str; 7] =
    ["hooks", "config", "config.worktree", "modules", "worktrees", "commondir", "gitdir"];

/// Git's files refer to one another by path, so here the project keeps its place on the host too.
pub fn mount_with_repository(
    root: &Path,
    repository: &RepositoryLayout,
    access: Access,
    mounts: &mut Mounts,
    draft: &mut Draft,
) -> Result<()> {
    // If the rest were missing, `git commit -a` would record it as deleted.
    if repository.work_tree != root {
        mounts.add_in_place(&repository.work_tree, Access::ReadOnly)?;
        let rest = escape_name(&repository.work_tree);
        draft.advise(format!("Commands can read the rest of {rest}, ignored files too, and change none of it."));
    }
    mounts.add_in_place(root, access)?;
    let mut folders = vec![&repository.common_dir, &repository.git_dir];
    folders.dedup();
    for folder in folders {
        mounts.add_in_place(folder, access)?;
        // Docker would follow a link, and mount whatever that leads to.
        let is_plain = |part: &PathBuf| part.symlink_metadata().is_ok_and(|found| !found.is_symlink());
        for part in READ_ONLY_PARTS.iter().map(|name| folder.join(name)).filter(is_plain) {
            mounts.add_in_place(&part, Access::ReadOnly)?;
        }
    }
    draft.set("WORKSPACE_ROOT", path_text(root)?);
    draft.set("MCP_GIT_DIR", path_text(&repository.git_dir)?);
    Ok(())
}

/// Hands on the identity, the filters and the like as they are now, and mounts the ignore and attribute files.
pub fn pass_user_settings(settings: &Settings, root: &Path, mounts: &mut Mounts, draft: &mut Draft) -> Result<()> {
    let mut user = UserGitSettings::read(settings.git_config.as_deref(), RepositoryLayout::around(root).as_ref());
    draft.advice.append(&mut user.problems);
    for (file, name) in [(&mut user.ignore_file, "ignore"), (&mut user.attributes_file, "attributes")] {
        if let Some(file) = file {
            let target = format!("{USER_FILES}/{name}");
            mounts.add(&path_text(&host::real_path(file))?, &target, Access::ReadOnly);
            *file = target.into();
        }
    }
    // The image has a filter of its own.
    let is_unseen = UserGitSettings { drivers: Vec::new(), ..user.clone() } == UserGitSettings::default();
    if is_unseen && settings::in_container() && !root.exists() {
        draft.advise(format!(
            "Your git settings are out of sight, so commands will lack your name and your global ignore file. \
             To include them, run:\n  {}",
            config_from_the_image()
        ));
    } else if user != UserGitSettings::default() {
        draft.set("MCP_GIT_CONFIG", String::from_utf8_lossy(&user.to_config()));
    }
    Ok(())
}
