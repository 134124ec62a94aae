//! The steps that take a move back.

use super::{database, folder::LockedFolder, write::check};
use crate::{
    fs::Dir,
    history::{model::moves::Move, run::SkipReason, session::Session},
    tree::{Entry, RelPath, UntrackedReason},
};

/// Removes the file or link that is `expected` at `path`.
pub fn remove(session: &mut Session, path: &RelPath, expected: &Entry) -> Result<(), SkipReason> {
    let parent = open_writable_parent(session, path)?;
    check(session, &parent, path, Some(expected), true)?;
    Ok(parent.remove_file(path.name())?)
}

pub fn make_folder(session: &Session, path: &RelPath) -> Result<(), SkipReason> {
    let parent = open_writable_parent(session, path)?;
    parent.create_dir(path.name(), 0o755)?;
    parent.chown_to_parent_owner(path.name());
    Ok(())
}

/// Replaces nothing, so it needs no copy and no lock.
pub fn rename(session: &Session, Move { from, to }: &Move) -> Result<(), SkipReason> {
    if database::is_in_use(session.root(), from) {
        return Err(SkipReason::DatabaseOpen);
    }
    let (source, target) = (open_writable_parent(session, from)?, open_writable_parent(session, to)?);
    let mut folders = [LockedFolder::unlocked(source, from), LockedFolder::unlocked(target, to)];
    folders.iter_mut().for_each(LockedFolder::allow_writing);
    Ok(folders[0].dir.move_new(from.name(), &folders[1].dir, to.name())?)
}

fn open_writable_parent(session: &Session, path: &RelPath) -> Result<Dir, SkipReason> {
    if !session.coverage.may_write(path) {
        return Err(SkipReason::NoCopyOfPresent(UntrackedReason::Excluded));
    }
    Ok(path.open_parent(session.root())?)
}
