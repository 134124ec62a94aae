//! The clients' files: all are read and edited in memory first, so that one which is refused leaves the others alone.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use super::document::Document;
use crate::{
    error::{Failure, Result},
    fs::{Dir, Stat, host},
    text::escape::escape_name,
};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// By their real paths, since two clients' files may be links to one.
#[derive(Debug)]
pub struct Files {
    root: PathBuf,
    open: BTreeMap<PathBuf, OpenFile>,
}

#[derive(Debug)]
pub struct OpenFile {
    pub document: Document,
    /// As it was read, if it is there.
    read: Option<(String, Stat)>,
    /// The file and the folders that go if nothing is left in them.
    pub disposable: Vec<PathBuf>,
}

impl Files {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), open: BTreeMap::new() }
    }

    pub fn open(&mut self, path: &Path) -> Result<&mut OpenFile> {
        let real = host::real_path(path);
        // A cloned repository chooses where its links lead, and a shared file would set other projects up too.
        if (path.starts_with(&self.root) && !real.starts_with(&self.root)) || real.ancestors().any(Path::is_symlink) {
            return Err(Failure::new(format!("A link leads {} out of the project, or nowhere.", escape_name(path)))
                .hint("Nothing was changed. Replace the link with a copy, or leave this client out."));
        }
        let file = match self.open.remove(&real) {
            Some(file) => file,
            None => OpenFile::read(path, &real)?,
        };
        Ok(self.open.entry(real).or_insert(file))
    }

    pub fn save(&self) -> Result<()> {
        for (path, file) in self.open.iter().filter(|(_, file)| file.is_changed()) {
            // Outside the project it may come to hold a token.
            let mode = if path.starts_with(&self.root) { 0o666 } else { 0o600 };
            file.save(path, mode).map_err(|error| Failure::io("write", escape_name(path), &error))?;
        }
        Ok(())
    }
}

impl OpenFile {
    fn read(path: &Path, real: &Path) -> Result<Self> {
        let read = || {
            let (folder, name) = split(real)?;
            let (file, stat) = Dir::open_ambient(folder)?.open_file(name)?;
            if stat.size > MAX_FILE_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            Ok::<_, io::Error>((io::read_to_string(file.take(MAX_FILE_BYTES))?, stat))
        };
        let read = match read() {
            Ok(read) => Some(read),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(Failure::io("read", escape_name(path), &error)),
        };
        let document = Document::parse(path, read.as_ref().map_or("", |(text, _)| text))?;
        Ok(Self { document, read, disposable: Vec::new() })
    }

    pub fn is_changed(&self) -> bool {
        self.document.text() != self.read.as_ref().map_or("", |(text, _)| text)
    }

    fn save(&self, path: &Path, mode: u32) -> io::Result<()> {
        let (folder, name) = split(path)?;
        host::create_dir(folder)?;
        let dir = Dir::open_ambient(folder)?;
        if self.document.is_blank() && self.disposable.iter().any(|each| each == path) {
            dir.remove_file(name)?;
            // A folder that holds something else stays.
            for (parent, name) in self.disposable.iter().filter_map(|each| split(each).ok()) {
                let _ = Dir::open_ambient(parent).and_then(|parent| parent.remove_dir(name));
            }
            return Ok(());
        }
        let mut staged = dir.stage(mode)?;
        if let Some((_, stat)) = &self.read {
            staged.inherit(&dir.open_file(name)?.0, stat, stat.mode);
        }
        staged.file.write_all(self.document.text().as_bytes())?;
        staged.file.sync_all()?;
        let Some((_, read)) = &self.read else { return staged.create(name) };
        // A running client writes its own files too.
        match staged.replace_if(name, |now| (now.inode, now.size, now.mtime) == (read.inode, read.size, read.mtime))? {
            true => Ok(()),
            false => Err(io::Error::other("another program has just written it")),
        }
    }
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

/// Puts `bytes` at `path` whole, unless they are there. A file that it replaces hands on its owner and mode.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let write = || {
        if !path.is_symlink() && host::read(path).is_ok_and(|old| old == bytes) {
            return Ok(());
        }
        let (folder, name) = split(path)?;
        host::create_dir(folder)?;
        let dir = Dir::open_ambient(folder)?;
        let mut staged = dir.stage(mode)?;
        if let Ok((old, stat)) = dir.open_file(name) {
            staged.inherit(&old, &stat, stat.mode);
        }
        staged.file.write_all(bytes)?;
        staged.file.sync_all()?;
        staged.replace(name)
    };
    write().map_err(|error| Failure::io("write", escape_name(path), &error))
}

pub fn remove(path: &Path) -> Result<()> {
    match split(path).and_then(|(folder, name)| Dir::open_ambient(folder)?.remove_file(name)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Failure::io("delete", escape_name(path), &error)),
        _ => Ok(()),
    }
}
