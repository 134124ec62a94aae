//! A parallel walk on directory handles. It follows no link, and skips what git ignores and the folders of tools.
//!
//! Work is taken depth first, so open folders number about the depth times the threads, however large the tree.
//! Names come from the watcher's memory where it has them.

mod folder;
mod ignore;
mod ignored_paths;
mod rule_file;

use std::{
    ffi::OsStr,
    io,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use self::folder::OpenFolder;
pub use self::ignored_paths::IgnoredPaths;
use super::{LastLink, Workspace};
use crate::fs::{
    Dir, FileKind,
    work_queue::{WorkQueue, on_all_cores},
};

/// The most names in one task, and the work that makes more threads worth starting.
const MAX_NAMES_PER_TASK: usize = 128;

/// Each costs a look at where it leads.
const MAX_NOTED_LINKS: usize = 200;

/// Which part of the tree a walk is about. Paths start at the workspace's root.
pub trait WalkScope: Sync {
    /// Whether anything in this folder could be wanted.
    fn enters(&self, folder: &Path) -> bool;
    fn wants(&self, file: &Path) -> bool;
    /// Whether a folder of this name is entered even if it would be skipped.
    fn spells_out(&self, name: &OsStr) -> bool;
    fn obeys_gitignore(&self) -> bool;
}

/// Every file, ignored or not, but those in the folders of tools and package managers.
pub(super) struct ProjectFiles;

impl WalkScope for ProjectFiles {
    fn enters(&self, _: &Path) -> bool {
        true
    }
    fn wants(&self, _: &Path) -> bool {
        true
    }
    fn spells_out(&self, _: &OsStr) -> bool {
        false
    }
    fn obeys_gitignore(&self) -> bool {
        false
    }
}

/// Anything but a folder.
pub struct WalkEntry<'a> {
    pub dir: &'a Dir,
    pub name: &'a OsStr,
    pub path: &'a Path,
    pub kind: FileKind,
}

/// What a walk did not see.
#[derive(Debug, Default)]
pub struct WalkGaps {
    /// Whether something that could be wanted was skipped as ignored.
    pub has_ignored: bool,
    /// How many folders and files could not be read, and one of them.
    pub unreadable: Option<(usize, PathBuf, io::Error)>,
    /// Links to folders that the walk did not reach another way, sorted.
    pub linked_folders: Vec<PathBuf>,
    /// Further checkouts of the repository that they lie in, sorted.
    pub worktrees: Vec<PathBuf>,
}

impl WalkGaps {
    pub fn add_unreadable(&mut self, path: &Path, error: io::Error) {
        // What vanished during the walk is not missing from it.
        if error.kind() != io::ErrorKind::NotFound {
            self.unreadable.get_or_insert_with(|| (0, path.to_owned(), error)).0 += 1;
        }
    }
}

/// Both hold positions in the folder's listing.
enum WalkTask {
    Enter(Arc<OpenFolder>, usize),
    Visit(Arc<OpenFolder>, Range<usize>),
}

struct ParallelWalk<'a> {
    workspace: &'a Workspace,
    scope: &'a dyn WalkScope,
    should_stop: &'a (dyn Fn() -> bool + Sync),
    queue: WorkQueue<WalkTask>,
    has_ignored: AtomicBool,
    gaps: Mutex<WalkGaps>,
}

type Visitor<'a> = dyn FnMut(WalkEntry<'_>) -> io::Result<()> + 'a;

impl Workspace {
    /// Calls `visit`, in no order, for each wanted file below the folder `start`, which is a [`super::ResolvedPath::path`].
    /// Each thread has its own `state`. A file that was there before the call is never missed.
    pub fn walk<S>(
        &self,
        start: &Path,
        scope: &dyn WalkScope,
        should_stop: &(dyn Fn() -> bool + Sync),
        state: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, WalkEntry<'_>) -> io::Result<()> + Sync,
    ) -> io::Result<WalkGaps> {
        self.watcher().catch_up();
        let start = Arc::new(OpenFolder::at(self, start, scope.obeys_gitignore())?);
        let walk = ParallelWalk {
            workspace: self,
            scope,
            should_stop,
            queue: WorkQueue::new(),
            has_ignored: AtomicBool::new(false),
            gaps: Mutex::default(),
        };
        let work = |max_names| {
            let mut state = state();
            walk.work(max_names, &mut |entry| visit(&mut state, entry));
        };
        walk.queue.push(WalkTask::Visit(Arc::clone(&start), 0..start.listing.len()));
        work(MAX_NAMES_PER_TASK);
        if !walk.queue.is_empty() {
            on_all_cores(|| work(usize::MAX));
        }
        let mut gaps = WalkGaps { has_ignored: walk.has_ignored.into_inner(), ..walk.gaps.into_inner() };
        gaps.linked_folders.retain(|link| {
            let is_named = scope.obeys_gitignore() && link.file_name().is_some_and(|name| scope.spells_out(name));
            let target = link.to_str().and_then(|link| self.resolve(link, LastLink::Follow).ok());
            is_named || !target.is_some_and(|target| start.leads_to(self, target.path()))
        });
        gaps.linked_folders.sort();
        gaps.worktrees.sort();
        Ok(gaps)
    }
}

impl ParallelWalk<'_> {
    /// Takes tasks until they run out, or about `max_names` are done.
    fn work(&self, max_names: usize, visit: &mut Visitor<'_>) {
        let (mut done, mut path) = (0, Vec::new());
        while done < max_names
            && let Some((task, _guard)) = self.queue.take()
        {
            let (folder, mut range) = match task {
                _ if (self.should_stop)() => continue,
                WalkTask::Visit(folder, range) => (folder, range),
                WalkTask::Enter(parent, index) => {
                    let Some(folder) = self.enter(&parent, parent.listing.entry(index).0) else { continue };
                    let all = 0..folder.listing.len();
                    (Arc::new(folder), all)
                }
            };
            if range.len() > MAX_NAMES_PER_TASK {
                let end = range.start + MAX_NAMES_PER_TASK;
                self.queue.push(WalkTask::Visit(Arc::clone(&folder), end..range.end));
                range.end = end;
            }
            done += range.len() + 1;
            path.clear();
            path.extend_from_slice(folder.path.as_os_str().as_bytes());
            if !path.is_empty() {
                path.push(b'/');
            }
            let prefix_bytes = path.len();
            for index in range {
                path.truncate(prefix_bytes);
                path.extend_from_slice(folder.listing.entry(index).0.as_bytes());
                self.examine(&folder, index, Path::new(OsStr::from_bytes(&path)), visit);
            }
        }
    }

    fn enter(&self, parent: &OpenFolder, name: &OsStr) -> Option<OpenFolder> {
        let is_spelt_out = self.scope.spells_out(name);
        match parent.enter(self.workspace, name, is_spelt_out) {
            Ok(folder) if is_spelt_out || !parent.has_as_worktree(self.workspace, &folder) => return Some(folder),
            Ok(worktree) => self.gaps.lock().worktrees.push(worktree.path),
            Err(error) => self.gaps.lock().add_unreadable(&parent.path.join(name), error),
        }
        None
    }

    fn examine(&self, folder: &Arc<OpenFolder>, index: usize, path: &Path, visit: &mut Visitor<'_>) {
        let (name, kind) = folder.listing.entry(index);
        if kind == FileKind::Dir {
            if self.should_enter(folder, name, path) {
                self.queue.push(WalkTask::Enter(Arc::clone(folder), index));
            }
            return;
        }
        if kind == FileKind::Link && folder.dir.leads_to_dir(name) && self.should_enter(folder, name, path) {
            let links = &mut self.gaps.lock().linked_folders;
            if links.len() < MAX_NOTED_LINKS {
                links.push(path.to_owned());
            }
        }
        if !self.scope.wants(path) {
            return;
        }
        if folder.skips_file(name, path) {
            self.has_ignored.store(true, Relaxed);
        } else if let Err(error) = visit(WalkEntry { dir: &folder.dir, name, path, kind }) {
            self.gaps.lock().add_unreadable(path, error);
        }
    }

    /// Whether the walk goes into the subfolder `name`. One that is wanted but ignored is a gap.
    fn should_enter(&self, parent: &OpenFolder, name: &OsStr, path: &Path) -> bool {
        if !self.scope.enters(path) {
            return false;
        }
        let is_ignored = !self.scope.spells_out(name) && parent.skips_folder(name, path);
        if is_ignored {
            self.has_ignored.store(true, Relaxed);
        }
        !is_ignored
    }
}
