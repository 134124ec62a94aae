//! The steps that both writing tools take: lock, read, check the etag, work out the new bytes, record, write.

use std::{fs::File, thread};

use encoding_rs::Encoding;

use super::{
    charset::FileCharset,
    document_jobs::SourceChange,
    etag, open, read_up_to,
    seen::{self, SeenFile},
};
use crate::{
    error::{Failure, Result},
    fs::Stat,
    text::encoding::{self, SAMPLE_BYTES},
    tools::{
        Call,
        recording::{self, PlannedWrite},
    },
    tree::Entry,
    workspace::{
        LastLink, ResolvedPath,
        write::{self, ExistingFile, WriteError, WriteRemark},
    },
};

/// A larger file is never held in memory, unless the write limit is larger still.
const MAX_HELD_BYTES: u64 = 64 << 20;

/// How often to start again when a process that takes no lock changes a file meanwhile.
const MAX_TRIES: usize = 4;

/// From this size on, disk work is worth another thread.
const MIN_THREADED_BYTES: usize = 256 << 10;

/// The file as it is.
pub struct CurrentFile {
    /// All of it if `is_whole`, else its start.
    pub bytes: Vec<u8>,
    pub is_whole: bool,
    pub stat: Stat,
    pub version: Entry,
    /// The file as the agent last read or wrote it, which may be another version.
    pub seen: Option<SeenFile>,
    file: File,
}

impl CurrentFile {
    /// The encoding that the agent named when it read this version.
    pub fn named_encoding(&self) -> Option<&'static Encoding> {
        self.seen.as_ref().filter(|seen| seen.is_of(&self.version))?.encoding()
    }

    /// `None` if it is binary.
    pub fn charset(&self) -> Option<FileCharset> {
        FileCharset::of(&self.bytes, self.is_whole, self.named_encoding())
    }
}

/// How much of the new content the agent has given.
#[derive(Clone, Copy)]
pub enum Given {
    Edits,
    /// With the encoding that it has named, if the file stays in that.
    Whole(Option<&'static Encoding>),
}

/// What a tool wants done with one file.
pub struct FilePlan<T> {
    /// `None` leaves the file alone.
    pub bytes: Option<Vec<u8>>,
    pub given: Given,
    pub notes: Vec<String>,
    /// For a note on its syntax, once the locks are released.
    pub source: Option<SourceChange>,
    /// What the tool needs for its reply.
    pub outcome: T,
}

/// A plan that was carried out.
pub struct Rewritten<T> {
    pub place: ResolvedPath,
    pub notes: Vec<String>,
    pub source: Option<SourceChange>,
    pub outcome: T,
}

pub fn max_held_bytes(call: &Call) -> u64 {
    MAX_HELD_BYTES.max(call.settings().max_write_bytes)
}

pub fn check_size(call: &Call, what: &str, size: usize) -> Result<()> {
    call.check_size(what, size, "Nothing was written. Split it into smaller files, or generate it with a command.")
}

/// Changes the files at `paths`, all or none. Only a single file may be a new one, and `if_match` is for the first.
///
/// `plan` gets each file once, with the indices of the paths that lead to it. It runs again if a file changes meanwhile.
pub fn rewrite<T>(
    call: &Call,
    paths: &[&str],
    if_match: Option<&str>,
    plan: impl Fn(&ResolvedPath, Option<&CurrentFile>, &[usize]) -> Result<FilePlan<T>>,
) -> Result<Vec<Rewritten<T>>> {
    let mut tries = 1;
    loop {
        match attempt(call, paths, etag::wanted(if_match), &plan)? {
            Ok(done) => return Ok(done),
            Err(overtaken) if tries == MAX_TRIES => return Err(overtaken),
            Err(_) => tries += 1,
        }
    }
}

struct PlannedFile<'a, T> {
    place: &'a ResolvedPath,
    current: Option<CurrentFile>,
    plan: FilePlan<T>,
}

/// The inner failure is that another process got there first.
fn attempt<T>(
    call: &Call,
    paths: &[&str],
    if_match: Option<&str>,
    plan: &impl Fn(&ResolvedPath, Option<&CurrentFile>, &[usize]) -> Result<FilePlan<T>>,
) -> Result<Result<Vec<Rewritten<T>>>> {
    let (places, indices) = resolve_distinct(call, paths)?;
    // Before the locks, so that nobody who holds one waits for memory.
    let memory: u64 = places.iter().map(|place| memory_for(call, place)).sum();
    let _memory = call.reserve_memory(memory, format_args!("Changing '{}'", places[0]))?;
    let locks = write::lock_folders(&places, &|| call.check_cancelled().is_err());
    let locks = locks.map_err(|(place, error)| Failure::io("write", place, &error))?;

    let mut files: Vec<PlannedFile<'_, T>> = Vec::new();
    for (place, indices) in places.iter().zip(&indices) {
        let current = read(call, place)?;
        if files.is_empty()
            && let Some(wanted) = if_match
        {
            let actual = current.as_ref().map(|current| match current.is_whole {
                true => Ok(etag::of_bytes(&current.bytes)),
                false => etag::of_file(call, place, &current.file),
            });
            etag::require(place, wanted, actual.transpose()?.as_deref())?;
        }
        let is_same = |other: &&PlannedFile<'_, T>| {
            other.current.as_ref().zip(current.as_ref()).is_some_and(|(one, two)| one.stat.is_same_file(&two.stat))
        };
        if let Some(other) = files.iter().find(is_same) {
            return Err(Failure::new(format!("'{}' and '{place}' are two names of one file.", other.place))
                .hint("Nothing was written. Give all its edits the same name."));
        }
        let plan = plan(place, current.as_ref(), indices)?;
        if let Some(bytes) = &plan.bytes {
            call.secrets().check_write(place.path(), current.as_ref().map_or(&[], |current| &current.bytes), bytes)?;
        }
        call.check_cancelled()?;
        files.push(PlannedFile { place, current, plan });
    }

    let mut remarks = match write_all(call, &files) {
        Ok(remarks) => remarks.into_iter(),
        Err((failure, true)) => return Ok(Err(failure)),
        Err((failure, false)) => return Err(failure),
    };
    for (index, PlannedFile { place, current, plan }) in files.iter_mut().enumerate() {
        let Some(bytes) = &plan.bytes else { continue };
        plan.notes.extend(remarks.next().flatten().map(|remark| remark.to_string()));
        if index == 0 && if_match.is_some() {
            plan.notes.push(format!("etag {}", etag::of_bytes(bytes)));
        }
        if let Ok(Some(stat)) = place.stat() {
            let written = seen::version(&Stat { size: bytes.len() as u64, ..stat }, Some(bytes));
            match (plan.given, current) {
                (Given::Edits, Some(old)) => {
                    seen::record_edit(call, place.path(), old.seen.take(), &old.version, written)
                }
                (Given::Edits, None) => {}
                (Given::Whole(encoding), _) => seen::record_write(call, place.path(), written, encoding),
            }
        }
    }
    drop(locks);
    let (old_files, plans): (Vec<_>, Vec<_>) = files.into_iter().map(|file| (file.current, file.plan)).unzip();
    close_soon(old_files.into_iter().flatten());
    let done = places.into_iter().zip(plans);
    Ok(Ok(done
        .map(|(place, FilePlan { notes, source, outcome, .. })| Rewritten { place, notes, source, outcome })
        .collect()))
}

/// Each file that `paths` lead to, and for each the indices of its paths.
fn resolve_distinct(call: &Call, paths: &[&str]) -> Result<(Vec<ResolvedPath>, Vec<Vec<usize>>)> {
    let (mut places, mut indices) = (Vec::<ResolvedPath>::new(), Vec::<Vec<usize>>::new());
    for (index, path) in paths.iter().enumerate() {
        let place = call.workspace().resolve_for_writing(path, LastLink::Follow)?;
        if let Some(earlier) = places.iter().position(|other| other.path() == place.path()) {
            indices[earlier].push(index);
        } else {
            places.push(place);
            indices.push(vec![index]);
        }
    }
    Ok((places, indices))
}

/// A change holds the bytes and the text of the file, each before and after.
fn memory_for(call: &Call, place: &ResolvedPath) -> u64 {
    const MAX_UNSAMPLED_BYTES: u64 = 4 << 20;
    let size =
        place.stat().ok().flatten().map(|stat| stat.size).filter(|size| *size <= max_held_bytes(call)).unwrap_or(0);
    let sampled = || {
        let sample = read_up_to(&open(place).ok()??.0, size, SAMPLE_BYTES as u64).ok()?;
        let text = encoding::detect(&sample, false)?.decode(&sample).text;
        (size * text.len() as u64).checked_div(sample.len() as u64)
    };
    let text_size = if size > MAX_UNSAMPLED_BYTES { sampled().unwrap_or(size) } else { size };
    2 * (size + text_size)
}

fn read(call: &Call, place: &ResolvedPath) -> Result<Option<CurrentFile>> {
    let Some((file, stat)) = open(place)? else { return Ok(None) };
    let is_whole = stat.size <= max_held_bytes(call);
    let most = if is_whole { max_held_bytes(call) } else { SAMPLE_BYTES as u64 };
    let bytes = read_up_to(&file, stat.size, most).map_err(|error| Failure::io("read", place, &error))?;
    let version = seen::version(&stat, is_whole.then_some(&bytes));
    Ok(Some(CurrentFile { bytes, is_whole, stat, version, seen: seen::find(call, place.path()), file }))
}

/// Gives what is to be said of each file that was written. A failure comes with whether another try may succeed.
fn write_all<T>(call: &Call, files: &[PlannedFile<'_, T>]) -> Result<Vec<Option<WriteRemark>>, (Failure, bool)> {
    let (mut planned, mut olds) = (Vec::new(), Vec::new());
    for PlannedFile { place, current, plan } in files {
        let Some(after) = plan.bytes.as_deref() else { continue };
        let before = current.as_ref().filter(|current| current.is_whole).map(|current| &*current.bytes);
        planned.push(PlannedWrite { place, before, after });
        let old =
            current.as_ref().map(|CurrentFile { file, stat, .. }| ExistingFile { place, file, stat, content: before });
        olds.push(old.map(|old| (old, after)));
    }
    let are_held = recording::withhold(call, &planned);
    let (mut writes, mut replacements) = (Vec::new(), Vec::new());
    for ((write, old), _) in planned.into_iter().zip(olds).zip(&are_held).filter(|(_, is_held)| !**is_held) {
        writes.push(write);
        replacements.extend(old);
    }
    let Some(first) = writes.first() else { return Ok(Vec::new()) };
    let workspace = call.workspace();
    let prepare = || workspace.prepare_writes(&replacements, &|| call.check_cancelled().is_err());
    let mut is_overtaken = false;
    let written = thread::scope(|scope| {
        // The new content goes to the disk while history hashes and stores the old.
        let is_large = writes.iter().map(|write| write.after.len()).sum::<usize>() >= MIN_THREADED_BYTES;
        let preparing =
            (is_large && !replacements.is_empty()).then(|| thread::Builder::new().spawn_scoped(scope, prepare));
        let write = || {
            let written = if replacements.is_empty() {
                write::create(first.place, first.after).map(|()| vec![None]).map_err(|error| (first.place, error))
            } else {
                preparing
                    .and_then(|started| started.ok()?.join().ok())
                    .unwrap_or_else(prepare)
                    .and_then(write::publish_all)
            };
            written.map_err(|(place, error)| {
                is_overtaken = matches!(error, WriteError::Overtaken);
                write_failure(place, &error)
            })
        };
        if first.before.is_none() && !replacements.is_empty() {
            recording::record_path(call, first.place, write)
        } else {
            recording::record_edits(call, &writes, write)
        }
    });
    let mut remarks = written.map_err(|failure| (failure, is_overtaken))?.into_iter();
    Ok(are_held.iter().map(|is_held| if *is_held { None } else { remarks.next().flatten() }).collect())
}

fn write_failure(place: &ResolvedPath, error: &WriteError) -> Failure {
    match error {
        WriteError::Io(error) => Failure::io("write", place, error),
        WriteError::Overtaken => Failure::new(format!("Cannot write '{place}': another process keeps changing it."))
            .hint("Nothing was written. Stop that process, then try again."),
        WriteError::NotRestored(_) => Failure::new(format!("Cannot write '{place}': {error}."))
            .hint("Read those files to see what they hold now."),
    }
}

/// Closing a file that has lost its name frees its blocks, which takes a good part of the time that writing it did.
fn close_soon(old_files: impl Iterator<Item = CurrentFile>) {
    let large: Vec<File> = old_files.filter(|old| old.bytes.len() >= MIN_THREADED_BYTES).map(|old| old.file).collect();
    if !large.is_empty() {
        let _ = thread::Builder::new().spawn(move || drop(large));
    }
}
