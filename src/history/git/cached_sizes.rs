//! Git calls a file modified, unread, if its size is not the one in the index. Where git converts line ends or runs a
//! filter, a file that an undo has put back may be clean at another size. A size of 0 has git read the file.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use gix_hash::Kind;

use super::report::GitReport;
use crate::{
    fs::Dir,
    history::{
        model::git::{GitFolder, GitMoveKind},
        session::Session,
    },
    tree::{Attributes, Diff, Entry, Expected, PutError, RelPath, Tree, Wanted},
    workspace::{
        MAX_PATH_BYTES,
        git::{GitLock, IndexReader, LockOwner, RepositoryLayout},
    },
};

/// Clears the cached sizes that are wrong for the files of `written`, and all that are in an index which was put back.
pub(in crate::history) fn clear_stale_sizes(session: &Session, written: &[Diff], git: &GitReport) {
    let (index, root) = (&session.store.index, session.copy.workspace.root_path());
    let has_old_index =
        git.done.iter().any(|each| matches!(each.kind, GitMoveKind::Index | GitMoveKind::RepositoryRestored));
    let mut tops: BTreeMap<RelPath, BTreeSet<&RelPath>> = index
        .git_paths()
        .filter_map(RelPath::parent)
        .chain([RelPath::default()])
        .map(|top| (top, BTreeSet::new()))
        .collect();
    for step in written.iter().filter(|step| matches!(step.after, Some(Entry::File { .. }))) {
        let top = step.path.ancestors().find(|folder| tops.contains_key(folder)).unwrap_or_default();
        tops.entry(top).or_default().insert(&step.path);
    }
    for (top, paths) in tops.iter().filter(|(_, paths)| has_old_index || !paths.is_empty()) {
        let layout = RepositoryLayout::around(&root.join(top.as_path())).filter(|layout| layout.points_back);
        let Some(layout) = layout else { continue };
        let Some((dir, index_path)) = open_covered(session, &layout) else { continue };
        let present_size = |name: &Path| {
            let path = RelPath::from(layout.work_tree.join(name).strip_prefix(root).ok()?);
            if has_old_index || paths.contains(&path) { Some(index.state(&path)?.size_and_time()?.0) } else { None }
        };
        // It is only a cache, so an index that is locked or damaged fails no undo.
        if let Err(error) = clear_in(&dir, &index_path, layout.object_hash(), present_size) {
            tracing::debug!("cannot refresh the index of {top}: {error}");
        }
    }
}

/// The git folder of `layout` and the path of its index there, if history covers that repository.
fn open_covered(session: &Session, layout: &RepositoryLayout) -> Option<(Dir, RelPath)> {
    let folder = match layout.common_dir.strip_prefix(session.copy.workspace.root_path()) {
        Ok(inside) => GitFolder::Inside(inside.into()),
        Err(_) => GitFolder::Outer(layout.common_dir.clone()),
    };
    session.store.git.repositories().find(|(_, repository)| repository.exists() && repository.folder == folder)?;
    let own_part = RelPath::from(layout.git_dir.strip_prefix(&layout.common_dir).ok()?);
    Some((session.copy.open_git_folder(&folder).ok()??, own_part.join(b"index")))
}

fn clear_in(
    dir: &Dir,
    path: &RelPath,
    hash_kind: Kind,
    present_size: impl Fn(&Path) -> Option<u64>,
) -> Result<(), PutError> {
    let read = || -> io::Result<_> {
        let (file, stat) = path.open_parent(dir)?.open_file(path.name())?;
        let length = stat.size.saturating_sub(hash_kind.len_in_bytes() as u64);
        let offsets = stale_offsets((&file).take(length), hash_kind, &present_size)?;
        Ok((file, stat, length, offsets))
    };
    if read()?.3.is_empty() {
        return Ok(());
    }
    let _lock = GitLock::take(dir, path.as_path(), LockOwner::Undo)?;
    let (mut file, stat, length, offsets) = read()?;
    file.rewind()?;
    // Git trusts an entry's cached times only if they are older than the index itself.
    let attributes = Attributes { mtime: Some(stat.mtime), ..Attributes::of_mode(stat.mode & 0o777) };
    let mut fill = |out: &mut File| Ok(copy_cleared((&file).take(length), &offsets, hash_kind, out)?);
    Tree::new(dir).put(path, Expected::Anything, Wanted::File(attributes, &mut fill))?;
    Ok(())
}

fn stale_offsets(
    index: impl Read,
    hash_kind: Kind,
    present_size: impl Fn(&Path) -> Option<u64>,
) -> io::Result<Vec<u64>> {
    let (mut index, mut offsets) = (IndexReader::new(index, hash_kind.len_in_bytes(), MAX_PATH_BYTES)?, Vec::new());
    while let Some(entry) = index.next_entry()? {
        let size = present_size(Path::new(OsStr::from_bytes(&entry.path)));
        if entry.cached_size != 0 && size.is_some_and(|size| size as u32 != entry.cached_size) {
            offsets.push(entry.cached_size_offset);
        }
    }
    Ok(offsets)
}

/// Copies `index`, which lacks its checksum, with four zeros at each of the rising `offsets`, and adds a new one.
fn copy_cleared(index: impl Read, offsets: &[u64], hash_kind: Kind, out: &mut File) -> io::Result<()> {
    let (mut index, mut position) = (BufReader::new(index), 0);
    let mut out = gix_hash::io::Write::new(BufWriter::new(out), hash_kind);
    for offset in offsets {
        io::copy(&mut index.by_ref().take(offset - position), &mut out)?;
        index.read_exact(&mut [0; 4])?;
        out.write_all(&[0; 4])?;
        position = offset + 4;
    }
    io::copy(&mut index, &mut out)?;
    let checksum = out.hash.try_finalize().map_err(|_| io::ErrorKind::InvalidData)?;
    out.inner.write_all(checksum.as_bytes())?;
    out.inner.flush()
}
