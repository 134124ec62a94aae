//! The hosts that the person's own secret files, lock files, git remotes and package indexes name. A command that has
//! opened a secret file may still reach those.
//! History says which ones a call wrote there, and they do not count.

mod formats;

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    io::Read,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::secrets::Secrets;
use crate::{
    fs::{Dir, FileKind, Stat, file_time, host},
    history::{History, Revision},
    settings::Settings,
    shell::can_commands_write,
    workspace::{WalkEntry, WalkScope, Workspace, git::RepositoryLayout},
    writers::log::{Place, Root},
};

const MAX_FILE_BYTES: u64 = 32 << 20;

type Hosts = BTreeSet<String>;

#[derive(Debug, Clone, Copy)]
enum Format {
    Secret,
    Lock,
    GitConfig,
}

/// A file that names hosts.
struct Source {
    format: Format,
    path: PathBuf,
    real_path: PathBuf,
    /// From before it was read.
    stat: Stat,
    hosts: Hosts,
}

/// In lower case and without ports. It walks the workspace, and waits for history.
pub fn named_by_person(settings: &Settings, history: &History, secrets: &Secrets) -> Hosts {
    let workspace = history.workspace();
    let repository = RepositoryLayout::around(workspace.root_path()).filter(|repository| repository.points_back);
    let outer_git = repository.as_ref().map(|repository| &*repository.common_dir);
    let found = find_files(history, secrets, repository.as_ref()).into_iter();
    let sources = found.filter_map(|(path, format)| Source::read(path, format, secrets, workspace));

    let (mut named, mut writable, mut places) = (workspace.package_config().hosts(), Vec::new(), Vec::new());
    for source in sources.filter(|source| !source.hosts.is_empty()) {
        match place_of(&source.real_path, workspace.root_path(), outer_git) {
            _ if !can_commands_write(settings, workspace, &source.real_path) => named.extend(source.hosts),
            Some(place) => {
                places.push(place);
                writable.push(source);
            }
            None if predates_calls(&source.stat, workspace) => named.extend(source.hosts),
            None => {}
        }
    }
    if places.is_empty() {
        return named;
    }
    let read = |index: usize, content: &[u8]| writable[index].format.hosts(&writable[index].path, content, secrets);
    for (source, revisions) in writable.iter().zip(history.revisions(&places, read)) {
        match revisions.as_deref() {
            // History has looked after we did, so it has seen what we read unless that has changed since.
            Some([]) if lstat(&source.real_path) == Some(source.stat) => named.extend(source.hosts.iter().cloned()),
            Some(revisions) => named.extend(written_by_person(revisions).intersection(&source.hosts).cloned()),
            None if predates_calls(&source.stat, workspace) => named.extend(source.hosts.iter().cloned()),
            None => {}
        }
    }
    named
}

/// What was there before the first change, and what the person's changes added.
fn written_by_person(revisions: &[Revision<Hosts>]) -> Hosts {
    let mut own = revisions.first().and_then(|first| first.before.clone()).unwrap_or_default();
    // A call's host stays the call's, also when the person's checkout or undo takes it away and brings it back.
    let mut by_calls = Hosts::new();
    for Revision { is_by_person, after, .. } in revisions {
        for host in after.iter().flatten() {
            if !is_by_person {
                by_calls.insert(host.clone());
            } else if !by_calls.contains(host) {
                own.insert(host.clone());
            }
        }
    }
    own
}

fn find_files(history: &History, secrets: &Secrets, repository: Option<&RepositoryLayout>) -> Vec<(PathBuf, Format)> {
    let (workspace, root) = (history.workspace(), history.workspace().root_path());
    let mut locks = Mutex::new(Vec::new());
    let note = |_: &mut (), file: WalkEntry<'_>| {
        locks.lock().push(root.join(file.path));
        Ok(())
    };
    let _ = workspace.walk(Path::new(""), &LockFiles, &|| false, || (), note);
    // Some projects ignore their own lock file, and a monorepo has one above its packages.
    let top = repository.map_or(root, |repository| &repository.work_tree);
    for folder in root.ancestors().take_while(|folder| folder.starts_with(top)) {
        let entries = Dir::open_ambient(folder).and_then(|dir| dir.entries()).unwrap_or_default();
        let paths = entries.into_iter().map(|(name, _)| folder.join(name));
        locks.get_mut().extend(paths.filter(|path| formats::is_lock_file(path)));
    }
    let git_folders = history.git_paths().into_iter().map(|path| root.join(path.as_path()));
    let configs = git_folders.chain(repository.map(|it| it.common_dir.clone())).map(|folder| folder.join("config"));
    let mut files: Vec<_> = configs.map(|path| (path, Format::GitConfig)).collect();
    files.extend(locks.into_inner().into_iter().map(|path| (path, Format::Lock)));
    files.extend(secrets.files_by_name().into_iter().map(|path| (path, Format::Secret)));
    files.sort_by(|(one, _), (other, _)| one.cmp(other));
    files.dedup_by(|(one, _), (other, _)| one == other);
    files
}

impl Format {
    fn hosts(self, path: &Path, content: &[u8], secrets: &Secrets) -> Hosts {
        match self {
            Self::Secret => secrets.hosts_in(path, content),
            Self::Lock => formats::of_lock_file(content),
            Self::GitConfig => formats::of_git_config(content),
        }
    }
}

impl Source {
    fn read(path: PathBuf, format: Format, secrets: &Secrets, workspace: &Workspace) -> Option<Self> {
        let real_path = host::real_path(&path);
        // A call's link could make any file of the person's pass for one of these.
        if real_path != path && path.starts_with(workspace.root_path()) {
            let is_own_link = |link: Stat| link.kind == FileKind::Link && predates_calls(&link, workspace);
            if !lstat(&path).is_some_and(is_own_link) {
                return None;
            }
        }
        // Opening a pipe would take a turn from its writer.
        let stat = lstat(&real_path).filter(|stat| stat.kind == FileKind::File)?;
        let (file, _) = Dir::open_ambient(real_path.parent()?).ok()?.open_file(real_path.file_name()?).ok()?;
        let mut content = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut content).ok()?;
        let hosts = format.hosts(&path, &content, secrets);
        Some(Self { format, path, real_path, stat, hosts })
    }
}

fn place_of(path: &Path, root: &Path, outer_git: Option<&Path>) -> Option<Place> {
    match path.strip_prefix(root) {
        Ok(below) => Some(Place { root: Root::Workspace, path: below.into() }),
        Err(_) => Some(Place { root: Root::OuterGit, path: path.strip_prefix(outer_git?).ok()?.into() }),
    }
}

/// For what history does not record: whether it is unchanged since the state folder was made, before any call wrote.
fn predates_calls(file: &Stat, workspace: &Workspace) -> bool {
    let made = workspace.state().path().metadata().and_then(|state| state.created());
    made.is_ok_and(|made| file.ctime < file_time(made))
}

fn lstat(path: &Path) -> Option<Stat> {
    rustix::fs::lstat(path).ok().map(Stat::from)
}

struct LockFiles;

impl WalkScope for LockFiles {
    fn enters(&self, _: &Path) -> bool {
        true
    }
    fn wants(&self, file: &Path) -> bool {
        formats::is_lock_file(file)
    }
    fn spells_out(&self, _: &OsStr) -> bool {
        false
    }
    fn obeys_gitignore(&self) -> bool {
        true
    }
}
