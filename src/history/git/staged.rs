//! What git's index stages, apart from its cached times.

use std::io::{self, BufWriter, ErrorKind::InvalidData, Read, Write};

use gix_hash::Kind;
use gix_index::entry::Flags;

use crate::{
    tree::Hash,
    workspace::{MAX_PATH_BYTES, git::IndexReader},
};

/// The flags that say something about an entry, rather than about its cache.
pub const MEANINGFUL: Flags =
    Flags::STAGE_MASK.union(Flags::ASSUME_VALID).union(Flags::INTENT_TO_ADD).union(Flags::SKIP_WORKTREE);

/// A hash of what the `size` bytes of `index` stage. `None` if they do not parse. No bytes stage nothing.
pub fn staged_hash(index: impl Read, size: u64, hash_kind: Kind) -> Option<Hash> {
    let mut staged = BufWriter::new(blake3::Hasher::new());
    if size > 0 {
        let before_checksum = index.take(size.checked_sub(hash_kind.len_in_bytes() as u64)?);
        write_staged(before_checksum, hash_kind, &mut staged).ok()?;
    }
    Some(staged.into_inner().ok()?.finalize().into())
}

fn write_staged(file: impl Read, hash_kind: Kind, staged: &mut impl Write) -> io::Result<()> {
    let mut index = IndexReader::new(file, hash_kind.len_in_bytes(), MAX_PATH_BYTES)?;
    while let Some(entry) = index.next_entry()? {
        let flags = (entry.flags & MEANINGFUL).bits();
        for part in [&entry.id[..], &entry.mode.to_le_bytes(), &flags.to_le_bytes(), &entry.path, b"\0"] {
            staged.write_all(part)?;
        }
    }
    while let Some((name, mut data)) = index.next_extension()? {
        // One with a capital is optional, such as a cache. Others count, such as a split index's link to its shared part.
        let out: &mut dyn Write = if name[0].is_ascii_uppercase() { &mut io::sink() } else { staged };
        io::copy(&mut data, out)?;
        if data.limit() > 0 {
            return Err(InvalidData.into());
        }
    }
    Ok(())
}

#[cfg(test)]
#[allow(clippy::disallowed_methods, reason = "git itself writes the indexes under test")]
mod tests {
    use std::{path::Path, process::Command};

    use super::*;

    fn index_after(folder: &Path, script: &str) -> Vec<u8> {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        std::fs::read(folder.join(".git/index")).unwrap()
    }

    fn hash(index: &[u8], kind: Kind) -> Option<Hash> {
        staged_hash(index, index.len() as u64, kind)
    }

    /// Names of each length, for each padding, and one that takes two bytes to cut off.
    const FILES: &str = "mkdir d; n=; for i in 1 2 3 4 5 6 7 8; do n=${n}x; echo $i >d/$n; done
        touch d/$(printf %0200d 0) e new; git add d e";

    #[test]
    fn the_hash_follows_what_is_staged_and_not_how_it_is_stored() {
        for (format, kind) in [("sha1", Kind::Sha1), ("sha256", Kind::Sha256)] {
            let folder = tempfile::tempdir().unwrap();
            let after = |script: &str| hash(&index_after(folder.path(), script), kind).unwrap();
            let mut seen = vec![hash(b"", kind).unwrap()];
            for change in [
                &format!("git init -q --object-format={format}; {FILES}"),
                "echo 9 >e; git add e",
                "chmod +x e; git add e",
                "git mv e f",
                "git update-index --assume-unchanged d/x",
                "git update-index --skip-worktree d/xx",
                "git add --intent-to-add new",
                "git rm -q --cached f",
            ] {
                let staged = after(change);
                assert!(!seen.contains(&staged), "{change}");
                seen.push(staged);
                for same in [
                    "touch -d 2020-01-01 d/*; git status; git write-tree",
                    "git update-index --index-version 4",
                    "git update-index --index-version 3",
                ] {
                    assert_eq!(after(same), staged, "{change}; {same}");
                }
            }
            assert_ne!(after("git update-index --split-index"), after("git rm -q --cached d/xxx"));
        }
    }

    #[test]
    fn a_cut_or_damaged_index_never_panics() {
        let folder = tempfile::tempdir().unwrap();
        for script in [&format!("git init -q; {FILES}"), "git update-index --index-version 4"] {
            let index = index_after(folder.path(), script);
            for at in 1..index.len() {
                assert_eq!(hash(&index[..at], Kind::Sha1), None, "{at}");
                for byte in [0, 0xff] {
                    hash(&[&index[..at], &[byte], &index[at + 1..]].concat(), Kind::Sha1);
                }
            }
        }
    }
}
