//! A project whose git folder lies outside it: a linked worktree, a submodule, or a part of a larger repository.

use std::path::Path;

use super::{draft::Draft, options::ServerOptions};
use crate::{
    fs::host,
    settings::Settings,
    text::escape::{escape_name, shell_word},
    workspace::git::{RepositoryKind, RepositoryLayout},
};

/// The repository that commands are to be let into, if any. Either way the person is told.
pub fn find(
    settings: &Settings,
    arguments: &ServerOptions,
    root: &Path,
    draft: &mut Draft,
) -> Option<RepositoryLayout> {
    let repository = RepositoryLayout::around(root).filter(|found| !found.common_dir.starts_with(root))?;
    if arguments.no_outer_git {
        return None;
    }
    let (git_dir, common_dir) = (shell_word(&repository.git_dir), escape_name(&repository.common_dir));
    let is_named = settings.git_dir.as_ref().is_some_and(|named| host::real_path(named) == repository.git_dir);
    // Commands can write the project, so what lies in it vouches for nothing outside.
    let is_vouched_for = repository.points_back && !repository.git_dir.starts_with(root);
    let is_home = std::env::home_dir().is_some_and(|home| host::real_path(&home).starts_with(&repository.work_tree));
    if !is_named && (!is_vouched_for || is_home) {
        let doubt = match is_home {
            true => "The repository around this folder holds your whole home".to_owned(),
            false => format!("A .git file leads to {common_dir}, which does not name this folder as its own"),
        };
        draft.advise(format!("{doubt}, so commands get nothing of it. If they should, add --git-dir {git_dir}"));
        return None;
    }
    let kind = match repository.kind {
        _ if repository.work_tree != root => "a part of a larger repository",
        RepositoryKind::LinkedWorktree => "a linked worktree",
        RepositoryKind::Submodule | RepositoryKind::Plain => "a submodule",
    };
    let protected = if arguments.local {
        "Changes to its hooks and configuration are put back"
    } else {
        "Its hooks and configuration are read-only"
    };
    draft.advise(format!(
        "This folder is {kind}. So that git works, commands may use {common_dir}, with its branches and all that was \
         ever committed. {protected}. --no-outer-git gives them nothing of it."
    ));
    if repository.work_tree != root {
        let work_tree = escape_name(&repository.work_tree);
        let reading = match arguments.local {
            true => format!(
                " Nor can they read it, so git fails on a submodule or a changed file there. To mend that, add \
                 --allow-read {}",
                shell_word(&repository.work_tree)
            ),
            false => String::new(),
        };
        draft.advise(format!(
            "Commands cannot write the rest of {work_tree}, so git is stopped where it would change it.{reading}"
        ));
    }
    Some(repository)
}
