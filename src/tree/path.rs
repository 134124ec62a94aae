//! A path in a tree: bytes, relative to its root, never resolved.

use std::{borrow::Borrow, cmp::Ordering, ffi::OsStr, fmt, io, os::unix::ffi::OsStrExt, path::Path};

use serde::{Deserialize, Serialize};

use crate::{fs::Dir, text::escape::OneLine};

/// Names joined by `/`. Empty for the root. Sorts a folder directly before all that it holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RelPath(Box<[u8]>);

impl RelPath {
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn join(&self, name: &[u8]) -> Self {
        if self.is_root() { Self(name.into()) } else { Self([&self.0, &b"/"[..], name].concat().into()) }
    }

    /// The parent's path and the last name. Both are empty for the root.
    pub fn split(&self) -> (&[u8], &[u8]) {
        match memchr::memrchr(b'/', &self.0) {
            Some(at) => (&self.0[..at], &self.0[at + 1..]),
            None => (&[], &self.0),
        }
    }

    pub fn name(&self) -> &OsStr {
        OsStr::from_bytes(if self.is_root() { b"." } else { self.split().1 })
    }

    pub fn is_python_cache(&self) -> bool {
        self.split().1 == b"__pycache__"
    }

    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| Self(self.split().0.into()))
    }

    /// The folders above, nearest first, ending with the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    /// Whether this is `folder` or lies beneath it.
    pub fn is_within(&self, folder: &Self) -> bool {
        folder.is_root() || self.0.strip_prefix(&*folder.0).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
    }

    /// Where this path lies once `old` has become `new`. `None` if it is not within `old`, which is not the root.
    pub fn rebase(&self, old: &Self, new: &Self) -> Option<Self> {
        self.is_within(old).then(|| Self([&new.0, &self.0[old.0.len()..]].concat().into()))
    }

    /// Opens the folder that holds this path, through no link.
    pub fn open_parent(&self, root: &Dir) -> io::Result<Dir> {
        root.open_dir_beneath(Path::new(OsStr::from_bytes(self.split().0)))
    }
}

impl From<&Path> for RelPath {
    fn from(path: &Path) -> Self {
        Self(path.as_os_str().as_bytes().into())
    }
}

/// For look-ups in hash maps only: bytes sort in another order.
impl Borrow<[u8]> for RelPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl Ord for RelPath {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |byte: u8| if byte == b'/' { 0 } else { u16::from(byte) + 1 };
        // Deep paths share long beginnings, which are passed over a word at a time.
        let words = self.0.as_chunks::<8>().0.iter().zip(other.0.as_chunks::<8>().0);
        let same = 8 * words.take_while(|(ours, theirs)| ours == theirs).count();
        match self.0[same..].iter().zip(&other.0[same..]).find(|(ours, theirs)| ours != theirs) {
            Some((ours, theirs)) => rank(*ours).cmp(&rank(*theirs)),
            None => self.0.len().cmp(&other.0.len()),
        }
    }
}

impl PartialOrd for RelPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        OneLine(if self.is_root() { b"." } else { &self.0 }).fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> RelPath {
        Path::new(text).into()
    }

    #[test]
    fn a_folder_sorts_directly_before_its_contents() {
        let mut paths = ["a.txt", "a/z", "a b", "a", "", "a/b/c"].map(path);
        paths.sort();
        assert_eq!(paths, ["", "a", "a/b/c", "a/z", "a b", "a.txt"].map(path));
        assert!(path("a/b").is_within(&path("a")) && !path("ab").is_within(&path("a")));
    }
}
