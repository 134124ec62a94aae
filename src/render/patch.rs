//! Diffs for programs: git's patch format, byte for byte, which `git apply` takes in either direction.

use std::{
    collections::HashSet,
    io::{self, Write},
};

use flate2::{Compression, write::ZlibEncoder};

use super::{compared::ComparedFile, diff::MAX_COMPARED_BYTES, version::Version};
use crate::{
    guard::secrets::Masked,
    history::{FileDiff, PathSample},
    text::diff::{self, NEW, NO_LINE_END, OLD},
    tree::{DiffKind, RelPath},
};

const LINK_MODE: u32 = 0o120_000;

/// A name must be free before it is used again, in either direction: so deletions come first, and new files last.
pub fn in_order(files: &[FileDiff]) -> Vec<&FileDiff> {
    let names: HashSet<_> = files.iter().filter(|file| file.moved_from.is_some()).flat_map(both_names).collect();
    let mut ordered: Vec<_> = files.iter().collect();
    ordered.sort_by_key(|file| match file.kind() {
        DiffKind::Deleted if names.contains(&file.path) => 0,
        DiffKind::Added if names.contains(&file.path) => 2,
        _ => 1,
    });
    ordered
}

fn both_names(file: &FileDiff) -> impl Iterator<Item = &RelPath> {
    file.moved_from.iter().chain([&file.path])
}

pub struct PatchWriter<W> {
    out: W,
    /// How the repository names objects. `git apply` checks a binary file against that name.
    object_hash: gix_hash::Kind,
    /// What a patch cannot hold: folders, modes other than the executable bit, a `.git`, files without a copy.
    omitted: PathSample,
    /// The files whose secrets were masked, so that the patch does not apply to them.
    masked: PathSample,
}

/// One side of a file's patch.
#[derive(Clone, Copy)]
struct Blob<'a> {
    path: &'a RelPath,
    mode: u32,
    bytes: &'a [u8],
}

impl<W: Write> PatchWriter<W> {
    pub fn new(out: W, object_hash: gix_hash::Kind) -> Self {
        Self { out, object_hash, omitted: PathSample::default(), masked: PathSample::default() }
    }

    /// Takes a file that is [`ComparedFile::undecoded`].
    pub fn write(&mut self, file: &Masked<ComparedFile>) -> io::Result<()> {
        let header = &file.header;
        let is_refused_by_git =
            [header.old_path(), &header.path].iter().any(|path| path.name().eq_ignore_ascii_case(".git"));
        let lacks_content = file.versions.iter().any(|version| matches!(version, Version::Unread { .. }));
        // A rename or a new mode needs no content.
        if is_refused_by_git || (lacks_content && !header.has_same_content) {
            return self.omit(file);
        }
        if file.holds_secrets && !header.has_same_content {
            self.masked.add(&header.path);
        }
        match (Blob::of(file, OLD), Blob::of(file, NEW)) {
            (Some(old), Some(new)) if (old.mode == LINK_MODE) != (new.mode == LINK_MODE) => {
                self.write_blobs(Some(old), None)?;
                self.write_blobs(None, Some(new))
            }
            (Some(old), Some(new)) if (old.path, old.mode, old.bytes) == (new.path, new.mode, new.bytes) => {
                self.omit(file)
            }
            (None, None) => self.omit(file),
            (old, new) => self.write_blobs(old, new),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Where the patch falls short.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let omitted = "a patch holds no folder, .git, file without a copy, or mode but the executable bit; left out";
        let masked = "secrets are masked, so the patch does not apply to";
        let shortfalls = [(omitted, &self.omitted), (masked, &self.masked)];
        shortfalls.into_iter().filter(|(_, paths)| paths.count > 0).map(|(what, paths)| format!("{what}: {paths}"))
    }

    fn omit(&mut self, file: &ComparedFile) -> io::Result<()> {
        self.omitted.add(&file.header.path);
        Ok(())
    }

    fn write_blobs(&mut self, old: Option<Blob>, new: Option<Blob>) -> io::Result<()> {
        let Some((first, last)) = old.or(new).zip(new.or(old)) else { return Ok(()) };
        let (old_name, new_name) = (quoted("a/", first.path), quoted("b/", last.path));
        let out = &mut self.out;
        writeln!(out, "diff --git {old_name} {new_name}")?;
        match (old, new) {
            (None, _) => writeln!(out, "new file mode {:o}", last.mode)?,
            (_, None) => writeln!(out, "deleted file mode {:o}", first.mode)?,
            _ if first.mode != last.mode => writeln!(out, "old mode {:o}\nnew mode {:o}", first.mode, last.mode)?,
            _ => {}
        }
        if first.path != last.path {
            writeln!(out, "rename from {}\nrename to {}", quoted("", first.path), quoted("", last.path))?;
        }
        let [old_bytes, new_bytes] = [old, new].map(|blob| blob.map_or(&[][..], |blob| blob.bytes));
        if old_bytes == new_bytes {
            return Ok(());
        }
        let is_binary = [old_bytes, new_bytes].iter().any(|it| it.len() as u64 > MAX_COMPARED_BYTES || it.contains(&0));
        if is_binary || last.mode == LINK_MODE {
            write!(out, "index {}..{}", object_id(old, self.object_hash)?, object_id(new, self.object_hash)?)?;
            let has_one_mode = old.is_some() && new.is_some() && first.mode == last.mode;
            if has_one_mode { writeln!(out, " {:o}", last.mode) } else { writeln!(out) }?;
        }
        if is_binary {
            writeln!(out, "GIT binary patch")?;
            return [new_bytes, old_bytes].into_iter().try_for_each(|bytes| write_literal(out, bytes));
        }
        let (old_label, new_label) = (old.map_or("/dev/null", |_| &old_name), new.map_or("/dev/null", |_| &new_name));
        writeln!(out, "--- {old_label}\n+++ {new_label}")?;
        write_hunks(out, old_bytes, new_bytes)
    }
}

impl<'a> Blob<'a> {
    fn of(file: &'a ComparedFile, side: usize) -> Option<Self> {
        let header = &file.header;
        let path = [header.old_path(), &header.path][side];
        let mode = if header.modes[side].unwrap_or(0) & 0o100 == 0 { 0o100_644 } else { 0o100_755 };
        match &file.versions[side] {
            Version::Absent | Version::Folder => None,
            Version::Link(target) => Some(Self { path, mode: LINK_MODE, bytes: target }),
            _ if header.has_same_content => Some(Self { path, mode, bytes: &[] }),
            version => Some(Self { path, mode, bytes: version.stored()? }),
        }
    }
}

fn write_hunks(out: &mut impl Write, old: &[u8], new: &[u8]) -> io::Result<()> {
    for hunk in diff::hunks(old, new) {
        writeln!(out, "{}", hunk.header())?;
        for line in hunk.texts([&old[hunk.bytes[OLD].clone()], &new[hunk.bytes[NEW].clone()]]) {
            write!(out, "{}", line.kind.sign())?;
            out.write_all(line.own)?;
            if !line.own.ends_with(b"\n") {
                writeln!(out, "\n{NO_LINE_END}")?;
            }
        }
    }
    Ok(())
}

fn object_id(blob: Option<Blob>, kind: gix_hash::Kind) -> io::Result<gix_hash::ObjectId> {
    let Some(Blob { bytes, .. }) = blob else { return Ok(kind.null()) };
    let mut hasher = gix_hash::hasher(kind);
    hasher.update(format!("blob {}\0", bytes.len()).as_bytes());
    hasher.update(bytes);
    hasher.try_finalize().map_err(|error| io::Error::other(error.to_string()))
}

/// The whole of a binary file: deflated, then in lines of base 85 that each start with a letter for their length.
fn write_literal(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const DIGITS: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    writeln!(out, "literal {}", bytes.len())?;
    for line in encoder.finish()?.chunks(LENGTHS.len()) {
        out.write_all(&[LENGTHS[line.len() - 1]])?;
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let value = u32::from_be_bytes(word);
            out.write_all(&[4, 3, 2, 1, 0].map(|place| DIGITS[(value / 85_u32.pow(place) % 85) as usize]))?;
        }
        writeln!(out)?;
    }
    writeln!(out)
}

/// In double quotes with C's escapes, unless it is plain ASCII without a space.
fn quoted(prefix: &str, path: &RelPath) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let escape = |byte: &u8| match byte {
        _ if is_plain(byte) || *byte == b' ' => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    if path.bytes().iter().all(is_plain) {
        return format!("{prefix}{path}");
    }
    format!("\"{prefix}{}\"", path.bytes().iter().map(escape).collect::<String>())
}
