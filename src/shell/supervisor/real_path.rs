//! An absolute path with no link in it, as bytes: every write of a command is compared with several.

use std::{os::unix::ffi::OsStrExt, path::Path};

use serde::{Deserialize, Serialize};

/// Each name after a slash, so the root is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RealPath(Vec<u8>);

impl RealPath {
    pub fn from_bytes(path: &[u8]) -> Self {
        Self(path.strip_suffix(b"/").unwrap_or(path).to_vec())
    }

    pub fn bytes(&self) -> &[u8] {
        if self.0.is_empty() { b"/" } else { &self.0 }
    }

    pub fn name(&self) -> &[u8] {
        self.0.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
    }

    pub fn push(&mut self, name: &[u8]) {
        self.0.push(b'/');
        self.0.extend(name);
    }

    /// Goes to the parent. False at the root.
    pub fn pop(&mut self) -> bool {
        let Some(slash) = memchr::memrchr(b'/', &self.0) else { return false };
        self.0.truncate(slash);
        true
    }

    /// The way here from `folder`, if this is that folder or lies beneath it.
    pub fn way_from(&self, folder: &Self) -> Option<&[u8]> {
        match self.0.strip_prefix(&*folder.0)? {
            [] => Some(&[]),
            [b'/', way @ ..] => Some(way),
            _ => None,
        }
    }

    pub fn is_within(&self, folder: &Self) -> bool {
        self.way_from(folder).is_some()
    }
}

impl From<&Path> for RealPath {
    fn from(path: &Path) -> Self {
        Self::from_bytes(path.as_os_str().as_bytes())
    }
}
