//! The writers as one reader finds them, around one look at the disk.
//!
//! A write is logged before it happens, so the logs are read once more after the look: whatever it saw is then claimed.
//! A claim is used up only if its write had ended before the look began.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufReader, Read, Seek, Write},
    os::unix::fs::FileExt,
    sync::Arc,
};

use super::{
    call::CallInfo,
    claims::Claims,
    log::{LogRecord, Place, Seal},
    progress::{Progress, Reader},
    registry::{Announcement, CALL, JOB, OwnWriter, WriterKind, Writers, remove_files, stem_of},
};
use crate::{
    fs::{Dir, FileTime, is_locked, release_bytes},
    tree::read_file,
};

const MAX_ANNOUNCEMENT_BYTES: u64 = 4 << 20;

/// How much of a log is read at a time. No record is longer.
const LOG_BUFFER_BYTES: u64 = 256 << 10;

#[derive(Debug)]
pub struct KnownWriter {
    pub announcement: Announcement,
    /// The job that it has become.
    pub job: Option<String>,
    /// Whether it is this server's.
    pub is_own: bool,
    /// False if it was killed or given up before the look began.
    pub is_live: bool,
    stem: String,
    /// Its file, and where the log starts in it.
    file: Option<(Arc<File>, u64)>,
    progress: Progress,
    /// How much of the log had been read when the progress was last saved.
    saved_bytes: u64,
}

impl KnownWriter {
    pub fn cause(&self) -> &CallInfo {
        &self.announcement.cause
    }

    /// What it has written. `None` if it may have written anything.
    pub fn claims(&self) -> Option<&Claims> {
        let claims = &self.progress.claims;
        if self.announcement.kind == WriterKind::Logged && !claims.has_gap { Some(claims) } else { None }
    }

    /// Tells history that the guard has put back what this writer did at `place`, so that the person is not credited.
    pub fn log_put_back(&self, place: Place, state: Option<Seal>) {
        let mut bytes = Vec::new();
        if self.claims().is_some()
            && let Some((file, _)) = &self.file
            && (LogRecord::PutBack { place, state }).encode(&mut bytes).is_ok()
        {
            let _ = (&**file).write_all(&bytes);
        }
    }

    fn of_own(OwnWriter { announcement, file, job }: OwnWriter) -> Self {
        let stem = stem_of(&announcement.cause);
        Self {
            announcement,
            job,
            is_own: true,
            is_live: true,
            stem,
            file,
            progress: Progress::default(),
            saved_bytes: 0,
        }
    }

    /// Also gives the time of its last sign of life. `None` if it has just ended.
    fn of_files(folder: &Dir, stem: &str, names: &BTreeSet<String>) -> Option<(FileTime, Self)> {
        let (call_name, job_name) = (format!("{stem}.{CALL}"), format!("{stem}.{JOB}"));
        // In history store 2, a job has one file, which is named after it.
        let is_bare_job = !names.contains(&call_name);
        let name = if is_bare_job { &job_name } else { &call_name };
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::APPEND;
        let (file, stat) = folder.open_regular(name.as_ref(), flags, 0).ok()?;
        let is_live = is_locked(&file);
        // A writer that ends removes its file before it lets go of the lock.
        folder.stat(name).ok()??;
        let job = if is_bare_job {
            Some(stem.to_owned())
        } else {
            read_file(folder, job_name.as_ref(), 100).ok().and_then(|(id, _)| String::from_utf8(id).ok())
        };
        let unknown = || (Announcement::new(CallInfo::new("a call", ""), WriterKind::Unlogged), 0);
        let (announcement, log_start) = read_announcement(&file).unwrap_or_else(unknown);
        let (stem, file) = (stem.to_owned(), Some((Arc::new(file), log_start)));
        Some((
            stat.mtime,
            Self {
                announcement,
                job,
                is_own: false,
                is_live,
                stem,
                file,
                progress: Progress::default(),
                saved_bytes: 0,
            },
        ))
    }

    fn read_log(&mut self, reader: Reader, is_late: bool) {
        let Some((file, start)) = &self.file else { return };
        if self.announcement.kind != WriterKind::Logged {
            return;
        }
        let Progress { read_bytes, claims, .. } = &mut self.progress;
        let end = file.metadata().map_or(0, |metadata| metadata.len()).saturating_sub(*start);
        // A log that has shrunk was cut by somebody.
        claims.has_gap |= end < *read_bytes;
        while *read_bytes < end && !claims.has_gap {
            let mut buffer = vec![0; (end - *read_bytes).min(LOG_BUFFER_BYTES) as usize];
            claims.has_gap = file.read_exact_at(&mut buffer, *start + *read_bytes).is_err();
            let mut rest = &buffer[..];
            while let Some(record) = LogRecord::decode(&mut rest) {
                // The guard knows what it has put back.
                if reader == Reader::History || !matches!(record, LogRecord::PutBack { .. }) {
                    claims.apply(record, is_late);
                }
            }
            if rest.len() == buffer.len() {
                // Unless the last record is just being written, its length is nonsense.
                claims.has_gap |= buffer.len() as u64 == LOG_BUFFER_BYTES;
                break;
            }
            *read_bytes += (buffer.len() - rest.len()) as u64;
        }
        if claims.has_gap {
            *read_bytes = end;
        }
    }
}

fn read_announcement(file: &File) -> Option<(Announcement, u64)> {
    let mut reader = BufReader::new(file);
    let announcement = ciborium::from_reader((&mut reader).take(MAX_ANNOUNCEMENT_BYTES)).ok()?;
    Some((announcement, reader.stream_position().ok()?))
}

pub struct RollCall<'a> {
    registry: &'a Writers,
    reader: Reader,
    /// Every stem that has been looked at.
    met: BTreeSet<String>,
    /// This server's first, and each kind newest first.
    pub writers: Vec<KnownWriter>,
}

impl Writers {
    /// Call it before looking at the disk, and [`RollCall::update`] afterwards.
    pub fn roll_call(&self, reader: Reader) -> RollCall<'_> {
        RollCall::take(self, reader)
    }
}

impl<'a> RollCall<'a> {
    fn take(registry: &'a Writers, reader: Reader) -> Self {
        let mut roll = Self { registry, reader, met: BTreeSet::new(), writers: Vec::new() };
        roll.read(false);
        roll
    }

    /// Adds what has been announced and logged since.
    pub fn update(&mut self) {
        self.read(true);
    }

    fn read(&mut self, is_late: bool) {
        let folder = self.registry.folder();
        let entries = folder.iter().flat_map(|folder| folder.entries().unwrap_or_default());
        let names: BTreeSet<String> = entries.filter_map(|(name, _)| name.into_string().ok()).collect();
        let mut found: Vec<_> = self.registry.own_writers().into_iter().rev().map(KnownWriter::of_own).collect();
        found.retain(|own| self.met.insert(own.stem.clone()));
        let mut others = Vec::new();
        for (stem, extension) in names.iter().filter_map(|name| name.rsplit_once('.')) {
            if let Some(folder) = &folder
                && [CALL, JOB].contains(&extension)
                && self.met.insert(stem.to_owned())
            {
                others.extend(KnownWriter::of_files(folder, stem, &names));
            }
        }
        others.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        found.extend(others.into_iter().map(|(_, writer)| writer));
        for mut writer in found.into_iter().filter(|writer| writer.announcement.readers.contains(&self.reader)) {
            if let Some(folder) = &folder
                && names.contains(&format!("{}.{}", writer.stem, self.reader.extension()))
            {
                writer.progress = Progress::load(folder, &writer.stem, self.reader);
                writer.saved_bytes = writer.progress.read_bytes;
            }
            // One that turns up late may have written during the look.
            writer.is_live |= is_late;
            if !writer.progress.is_finished {
                self.writers.push(writer);
            }
        }
        self.writers.iter_mut().for_each(|writer| writer.read_log(self.reader, is_late));
    }

    /// For when the reader has dealt with all that it saw, which is the places that it `has_seen`, of the writers that
    /// are `its_own`.
    pub fn use_up(&mut self, is_its_own: impl Fn(&KnownWriter) -> bool, has_seen: impl Fn(&Place) -> bool) {
        for writer in self.writers.iter_mut().filter(|writer| is_its_own(writer)) {
            if writer.progress.claims.is_empty() && writer.progress.read_bytes == writer.saved_bytes {
                continue;
            }
            writer.progress.claims.use_up(&has_seen);
            if let Some(folder) = self.registry.folder()
                && writer.progress.save(&folder, &writer.stem, self.reader)
            {
                release_read_part(&folder, writer);
            }
        }
    }

    /// For after a look at everything, which has seen all that the writers did that are no longer live.
    pub fn finish_abandoned(&mut self) {
        for writer in self.writers.extract_if(.., |writer| !writer.is_live) {
            let Some(folder) = self.registry.folder() else { return };
            // Two readers may finish at once, so each says so before it looks at the other.
            let is_saved = Progress::finished().save(&folder, &writer.stem, self.reader);
            let has_finished = |reader: &Reader| {
                (*reader == self.reader && !is_saved) || Progress::load(&folder, &writer.stem, *reader).is_finished
            };
            if writer.announcement.readers.iter().all(has_finished) {
                remove_files(&folder, &writer.stem);
            }
        }
    }
}

/// Gives the disk back what every reader has read of a long log.
fn release_read_part(folder: &Dir, writer: &KnownWriter) {
    if let Some((file, start)) = &writer.file
        && writer.progress.read_bytes > LOG_BUFFER_BYTES
    {
        let read_by = |reader: &Reader| Progress::load(folder, &writer.stem, *reader).read_bytes;
        release_bytes(file, *start, writer.announcement.readers.iter().map(read_by).min().unwrap_or(0));
    }
}
