//! What `install` and `uninstall` tell the person.

use std::path::{Path, PathBuf};

use super::{additions::Kind, clients, plan::Plan, record::InstalledClient};
use crate::{cli::config::Client, error::Result, text::escape::escape_name, workspace::git::RepositoryLayout};

pub fn runs(installed: &InstalledClient) -> String {
    match &installed.image {
        Some(image) => format!("the image {}", escape_name(image)),
        None => "this binary".to_owned(),
    }
}

/// From the project's folder, for those inside it.
pub fn names<'a>(root: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    paths.into_iter().map(|path| escape_name(path.strip_prefix(root).unwrap_or(path))).collect::<Vec<_>>().join(", ")
}

/// A paragraph on one client. A dry run lists what is added.
pub fn client(plan: &mut Plan, client: Client, is_dry_run: bool) -> Result<String> {
    let Some(installed) = plan.installation.client(client) else { return Ok(String::new()) };
    let (root, mut is_changed) = (&plan.installation.root, false);
    for file in &installed.files {
        is_changed |= plan.files.open(&file.path)?.is_changed();
    }
    let files = names(root, installed.files.iter().map(|file| &file.path));
    let mut lines = vec![format!("{}: {files}{}", client.title(), if is_changed { "" } else { " (no change)" })];
    if is_dry_run && is_changed {
        for addition in installed.files.iter().flat_map(|file| &file.additions) {
            let (keys, value) = (escape_name(addition.keys.join(".")), &addition.value);
            match addition.kind {
                Kind::Entry | Kind::Key => lines.push(format!("{keys} = {value}")),
                Kind::Element => lines.push(format!("{keys} += {value}")),
                Kind::Container => {}
            }
        }
    }
    lines.extend(clients::advice(client, root, installed.keeps_built_in_tools));
    Ok(lines.join("\n  "))
}

/// What becomes of the project's files in git.
pub fn git(plan: &Plan) -> Vec<String> {
    let root = &plan.installation.root;
    let has_private = plan.installation.clients.iter().flat_map(|it| &it.files).any(|file| file.is_excluded);
    let mut paragraphs = Vec::new();
    if !plan.shared.is_empty() {
        paragraphs.push(format!(
            "Git shares {}, so no path of this machine went there. If you commit that change, others need to run \
             `install` too.",
            names(root, &plan.shared)
        ));
    }
    if has_private {
        paragraphs.push(match RepositoryLayout::around(root) {
            Some(_) => {
                "Files that name this machine's paths are kept out of commits, by git's info/exclude.".to_owned()
            }
            None => "These files name this machine's paths. After `git init`, run `install` again.".to_owned(),
        });
    }
    paragraphs
}
