//! The new files that a commit leaves out.

use std::collections::{HashMap, HashSet};

use crate::{
    guard::secrets::Secrets,
    tree::{RelPath, stat_at},
    workspace::{IgnoredPaths, Workspace},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum LeftOut {
    #[strum(to_string = "holds a secret")]
    Secret,
    #[strum(to_string = "in a repository of its own")]
    Nested,
    #[strum(to_string = "ignored by git")]
    Ignored,
}

pub struct Exclusions<'a> {
    workspace: &'a Workspace,
    rules: IgnoredPaths<'a>,
    secret_files: HashSet<RelPath>,
    is_repository: HashMap<RelPath, bool>,
}

impl<'a> Exclusions<'a> {
    pub fn new(workspace: &'a Workspace, secrets: &Secrets) -> Self {
        let found = secrets.known_files();
        let secret_files =
            found.iter().filter_map(|it| it.path.strip_prefix(workspace.root_path()).ok()).map(RelPath::from);
        let rules = IgnoredPaths::new(workspace);
        Self { workspace, rules, secret_files: secret_files.collect(), is_repository: HashMap::new() }
    }

    /// As in git, no rule applies to a file that `is_tracked`.
    pub fn of(&mut self, path: &RelPath, is_tracked: bool) -> Option<LeftOut> {
        if is_tracked {
            return None;
        }
        let has_dot_git =
            |folder: &RelPath| matches!(stat_at(self.workspace.root(), &folder.join(b".git")), Ok(Some(_)));
        let mut folders = path.ancestors().filter(|folder| !folder.is_root());
        if folders.any(|folder| *self.is_repository.entry(folder).or_insert_with_key(has_dot_git)) {
            Some(LeftOut::Nested)
        } else if self.rules.top_of(path.as_path(), false).is_some() {
            Some(LeftOut::Ignored)
        } else if self.secret_files.contains(path) {
            Some(LeftOut::Secret)
        } else {
            None
        }
    }
}
