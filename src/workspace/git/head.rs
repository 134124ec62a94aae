//! What a work tree has checked out.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use super::{layout::RepositoryLayout, read_small_file};
use crate::fs::{Dir, Stamps};

const MAX_REF_BYTES: u64 = 200;
const MAX_PACKED_REFS_BYTES: u64 = 64 << 20;

/// Commands can write both, so escape them for display.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Head {
    /// As `refs/heads/main`. `None` if it is detached.
    pub branch: Option<String>,
    /// `None` before the branch's first commit.
    pub commit: Option<String>,
}

impl Head {
    /// That of the repository around `root`. `sources` gets the files that change when it moves.
    pub fn read(root: &Path, sources: &mut Stamps) -> Option<Self> {
        let Some(layout) = RepositoryLayout::around(root).filter(|layout| layout.points_back) else {
            sources.add(root.join(".git/HEAD"));
            return None;
        };
        sources.add(layout.git_dir.join("HEAD"));
        let text = String::from_utf8_lossy(&read_small_file(&layout.git_dir, "HEAD")?).into_owned();
        let Some(branch) = text.trim_end().strip_prefix("ref: ") else {
            return Some(Self { branch: None, commit: Some(object_id(&text)?) });
        };
        if !branch.starts_with("refs/") {
            return None;
        }
        sources.add(layout.common_dir.join(branch));
        let common = Dir::open_ambient(&layout.common_dir).ok()?;
        let commit = match common.open_file_beneath(Path::new(branch)) {
            Ok(file) => object_id(&std::io::read_to_string(file.take(MAX_REF_BYTES)).ok()?),
            Err(_) => {
                sources.add(layout.common_dir.join("packed-refs"));
                packed_ref(&common, branch)
            }
        };
        Some(Self { branch: Some(branch.to_owned()), commit })
    }
}

fn packed_ref(common: &Dir, name: &str) -> Option<String> {
    let (file, _) = common.open_file("packed-refs").ok()?;
    let mut lines = BufReader::new(file.take(MAX_PACKED_REFS_BYTES)).split(b'\n').map_while(Result::ok);
    lines.find_map(|line| object_id(str::from_utf8(line.strip_suffix(name.as_bytes())?.strip_suffix(b" ")?).ok()?))
}

fn object_id(text: &str) -> Option<String> {
    let id = text.trim_end();
    if matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit()) { Some(id.into()) } else { None }
}
