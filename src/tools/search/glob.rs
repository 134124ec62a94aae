//! Glob patterns, as the scope of a walk.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobSet};

use crate::{
    error::{Failure, Result},
    tools::Call,
    workspace::{CONTAINER_ROOT, WalkScope, Workspace},
};

const MAX_GLOB_BYTES: usize = 4096;
const MAX_ALL_GLOBS_BYTES: usize = 64 * 1024;

/// The parser recurses into braces.
const MAX_GLOB_BRACES: usize = 64;

/// Whether `name` means more than itself in a glob.
pub fn has_wildcard(name: &str) -> bool {
    name.contains(['*', '?', '[', '{', '\\'])
}

/// For a glob that matched nothing: `src\*.py` looks for a star.
pub fn note_backslash(call: &Call, pattern: &str) {
    if pattern.contains('\\') {
        call.note("in a glob, a backslash makes the next character literal; separate folders with /");
    }
}

/// Spells an absolute pattern as `./rest`. A slash alone stands for the root, as in `.gitignore`.
pub fn relative(workspace: &Workspace, pattern: &str) -> String {
    let roots = [workspace.root_path().to_str(), Some(CONTAINER_ROOT), Some("")];
    let rest = roots.into_iter().find_map(|root| pattern.strip_prefix(root?)?.strip_prefix('/'));
    rest.map_or(pattern.to_owned(), |rest| format!("./{rest}"))
}

/// The globs in a list such as `*.ts, *.tsx`, or `text` alone. Names hold commas and spaces too, so it is a list only
/// if each part has a wildcard or, between commas, a dot.
pub fn split_list(text: &str) -> Vec<&str> {
    for (separators, marks) in [(&[','][..], &['*', '.'][..]), (&[',', ' ', '|', ';'], &['*'])] {
        let mut depth = 0_usize;
        let is_separator = |each: char| {
            match each {
                '{' | '[' => depth += 1,
                '}' | ']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && separators.contains(&each)
        };
        let parts: Vec<_> = text.split(is_separator).map(str::trim).filter(|part| !part.is_empty()).collect();
        if parts.len() > 1 && parts.iter().all(|part| part.contains(marks) || part.ends_with('/')) {
            return parts;
        }
    }
    vec![text]
}

/// The globs of a list that name files, and those after `!`, which exclude some.
pub fn wanted_and_excluded(workspace: &Workspace, list: &str) -> (Vec<String>, Vec<String>) {
    let (mut wanted, mut excluded) = (Vec::new(), Vec::new());
    for glob in split_list(list).into_iter().filter(|glob| !glob.is_empty()) {
        match glob.strip_prefix('!') {
            Some(glob) => excluded.push(relative(workspace, glob).trim_end_matches('/').to_owned()),
            None if glob.ends_with('/') => wanted.push(relative(workspace, glob) + "**"),
            None => wanted.push(relative(workspace, glob)),
        }
    }
    (wanted, excluded)
}

/// Patterns without a `/`, which are tried on a name, and patterns with one, which are tried on a path.
#[derive(Default)]
pub struct GlobPatterns {
    names: GlobSet,
    paths: GlobSet,
    /// The plain text that each pattern ends in. Comparing it is ten times as fast as matching.
    endings: Vec<String>,
}

impl GlobPatterns {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let (mut names, mut paths) = (GlobSet::builder(), GlobSet::builder());
        let mut endings = Vec::new();
        let mut total_bytes = 0;
        for pattern in patterns {
            total_bytes += pattern.len() + 1;
            if total_bytes > MAX_ALL_GLOBS_BYTES {
                return Err(Failure::new(format!("The glob patterns have over {MAX_ALL_GLOBS_BYTES} bytes in all."))
                    .hint("Use fewer, such as one for a whole folder."));
            }
            if pattern.len() > MAX_GLOB_BYTES || pattern.matches('{').count() > MAX_GLOB_BRACES {
                return Err(
                    Failure::new("The glob pattern is too long.").hint("Use a simpler one, such as 'src/**/*.py'.")
                );
            }
            // Matching a name alone is much faster than matching a path.
            let pattern = pattern.strip_prefix("**/").filter(|name| !name.contains('/')).unwrap_or(pattern);
            let set = if pattern.contains('/') { &mut paths } else { &mut names };
            let pattern = pattern.trim_start_matches("./");
            endings.extend(pattern.rsplit(['*', '?', ']', '}', '/', '\\']).next().map(str::to_owned));
            let build = |spelling: &str| GlobBuilder::new(spelling).literal_separator(true).build();
            let as_written = build(pattern);
            let mut spellings: Vec<_> = with_literal_brackets(pattern)
                .into_iter()
                .chain(with_literal_braces(pattern))
                .filter_map(|each| build(&each).ok())
                .collect();
            match as_written {
                Ok(glob) => spellings.push(glob),
                Err(error) if spellings.is_empty() => return Err(invalid(&error)),
                Err(_) => {}
            }
            for glob in spellings {
                set.add(glob);
            }
        }
        Ok(Self {
            names: names.build().map_err(|error| invalid(&error))?,
            paths: paths.build().map_err(|error| invalid(&error))?,
            endings,
        })
    }

    /// `spellings` are `path` from each folder that a pattern may start at.
    fn match_either(&self, path: &[u8], spellings: &[&[u8]]) -> bool {
        let name = &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..];
        let matches = |set: &GlobSet, text| !set.is_empty() && set.is_match(OsStr::from_bytes(text));
        matches(&self.names, name) || spellings.iter().any(|spelling| matches(&self.paths, spelling))
    }
}

fn invalid(error: &globset::Error) -> Failure {
    Failure::new(format!("Invalid glob pattern: {}.", error.kind()))
        .hint("Use *, **, ?, [abc] and {a,b}; a backslash makes the next character literal.")
}

/// Web frameworks name folders and files `[id]`, so brackets also stand for themselves: all, or those of the folders.
fn with_literal_brackets(pattern: &str) -> Vec<String> {
    let escape = |text: &str| text.replace('[', "\\[").replace(']', "\\]");
    let (folders, name) = pattern.split_at(pattern.rfind('/').unwrap_or(0));
    let has_brackets = pattern.contains('[') && pattern.contains(']') && !pattern.contains('\\');
    if has_brackets { vec![escape(pattern), escape(folders) + name] } else { Vec::new() }
}

/// Project templates name folders and files `{{name}}`, and braces with no comma offer no choice anyway.
fn with_literal_braces(pattern: &str) -> Option<String> {
    let has_braces = pattern.contains('{') && pattern.contains('}') && !pattern.contains([',', '\\']);
    has_braces.then(|| pattern.replace('{', "\\{").replace('}', "\\}"))
}

/// The files below `start` that some patterns name and no others exclude.
pub struct GlobScope {
    pub start: PathBuf,
    wanted: Option<GlobPatterns>,
    excluded: GlobPatterns,
    /// How many folders deep below `start` a match can lie.
    max_depth: usize,
    /// The folder names in `wanted`.
    spelt_out: Vec<String>,
    include_ignored: bool,
    starts_at_either: bool,
}

impl GlobScope {
    /// `wanted` are relative to `start`, and `excluded` to the root. Where none is given, every file is wanted.
    pub fn new(start: &Path, wanted: &[String], excluded: GlobPatterns, include_ignored: bool) -> Result<Self> {
        let depth = |glob: &String| match glob.contains('/') && !glob.contains("**") {
            true => glob.trim_start_matches("./").matches('/').count(),
            false => usize::MAX,
        };
        let folders = wanted.iter().filter_map(|glob| Some(glob.rsplit_once('/')?.0));
        Ok(Self {
            start: start.to_owned(),
            wanted: if wanted.is_empty() { None } else { Some(GlobPatterns::new(wanted.iter().map(String::as_str))?) },
            excluded,
            max_depth: wanted.iter().map(depth).max().unwrap_or(usize::MAX),
            spelt_out: folders.flat_map(|folders| folders.split(['/', '{', ',', '}'])).map(str::to_owned).collect(),
            include_ignored,
            starts_at_either: false,
        })
    }

    /// Lets every pattern start at `start` or at the root.
    pub fn starting_at_either(self) -> Self {
        Self { starts_at_either: true, ..self }
    }

    /// `usual` is `path` from the folder that `patterns` start at.
    fn is_named(&self, patterns: &GlobPatterns, path: &[u8], usual: &[u8]) -> bool {
        match self.starts_at_either {
            _ if !patterns.endings.iter().any(|ending| path.ends_with(ending.as_bytes())) => false,
            true => patterns.match_either(path, &[path, self.below_start(path)]),
            false => patterns.match_either(path, &[usual]),
        }
    }

    fn below_start<'a>(&self, path: &'a [u8]) -> &'a [u8] {
        let prefix = self.start.as_os_str().len();
        &path[prefix + usize::from(prefix > 0)..]
    }
}

impl WalkScope for GlobScope {
    fn enters(&self, folder: &Path) -> bool {
        let folder = folder.as_os_str().as_bytes();
        memchr::memchr_iter(b'/', self.below_start(folder)).count() < self.max_depth
            && !self.is_named(&self.excluded, folder, folder)
    }

    fn wants(&self, file: &Path) -> bool {
        let file = file.as_os_str().as_bytes();
        self.wanted.as_ref().is_none_or(|wanted| self.is_named(wanted, file, self.below_start(file)))
            && !self.is_named(&self.excluded, file, file)
    }

    fn spells_out(&self, name: &OsStr) -> bool {
        self.include_ignored || self.spelt_out.iter().any(|each| name == each.as_str())
    }

    fn obeys_gitignore(&self) -> bool {
        !self.include_ignored
    }
}
