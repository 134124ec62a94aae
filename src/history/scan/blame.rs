//! Guessing which of several commands changed a path. The file system does not say, so their text has to.

use std::collections::HashSet;

use gix_glob::wildmatch;

use crate::{history::model::change::CallInfo, tree::RelPath};

/// Programs that write nothing but their output.
const READERS: [&str; 28] = [
    "[",
    "cat",
    "cd",
    "cmp",
    "cut",
    "diff",
    "du",
    "echo",
    "egrep",
    "false",
    "file",
    "grep",
    "head",
    "jq",
    "less",
    "ls",
    "md5sum",
    "nl",
    "printf",
    "pwd",
    "rg",
    "sha256sum",
    "sleep",
    "stat",
    "tail",
    "test",
    "true",
    "wc",
];

/// Programs that change what they are given. They win a tie with one that may only read it, such as `python3`.
const WRITERS: [&str; 7] = ["cp", "mv", "rm", "rmdir", "tee", "touch", "truncate"];

/// Programs that only read, unless one of their options starts like one of these.
const WRITING_OPTIONS: [(&str, &[&str]); 2] =
    [("sed", &["-i", "-Ei", "-ni", "-ri", "--in-place"]), ("find", &["-delete", "-exec", "-ok", "-fprint"])];

/// Whether the simple command `part` writes, where its program tells.
fn writes(part: &str) -> Option<bool> {
    let mut words = part.split_whitespace();
    let program = words.next().filter(|_| !part.contains(['`', '(']))?;
    match WRITING_OPTIONS.iter().find(|(name, _)| *name == program) {
        Some((_, options)) => Some(words.any(|word| options.iter().any(|option| word.starts_with(option)))),
        None if READERS.contains(&program) => Some(false),
        None => WRITERS.contains(&program).then_some(true),
    }
}

/// What a command's text says about where it writes.
struct CommandWords<'a> {
    /// The words and the parts of paths, without those that are only read.
    words: HashSet<&'a [u8]>,
    /// Its words that hold a `*`, whole.
    globs: Vec<&'a str>,
    has_writer: bool,
}

impl<'a> CommandWords<'a> {
    fn new(command: &'a str) -> Self {
        let parts = || command.split([';', '&', '|', '\n']);
        let mut writing: Vec<_> = parts()
            .filter_map(|part| if writes(part) == Some(false) { Some(part.split_once('>')?.1) } else { Some(part) })
            .filter(|part| !part.trim().is_empty())
            .collect();
        // The folder that it enters counts only if it goes on to write.
        if !writing.is_empty() {
            writing.extend(parts().filter_map(|part| part.trim_start().strip_prefix("cd ")));
        }
        let is_break = |each: char| each.is_whitespace() || "\"'`<>()=,".contains(each);
        let paths = || writing.iter().flat_map(|part| part.split(is_break));
        Self {
            words: paths()
                .flat_map(|path| path.split('/'))
                .filter(|word| !word.is_empty())
                .map(str::as_bytes)
                .collect(),
            globs: paths().filter(|path| path.contains('*')).map(|glob| glob.trim_start_matches("./")).collect(),
            has_writer: parts().any(|part| writes(part) == Some(true)),
        }
    }

    /// How many of the names in `path` it gives, as they are or by a glob.
    fn names_of(&self, path: &RelPath) -> usize {
        let is_match = |glob: &&&str| {
            let subject = if glob.contains('/') { path.bytes() } else { path.split().1 };
            wildmatch(glob.as_bytes().into(), subject.into(), wildmatch::Mode::NO_MATCH_SLASH_LITERAL)
        };
        let literal = path.bytes().split(|byte| *byte == b'/').filter(|name| self.words.contains(name)).count();
        self.globs.iter().filter(is_match).map(|glob| glob.split('/').count()).fold(literal, usize::max)
    }
}

/// The commands that were running, the likeliest first.
pub struct Suspects<'a>(Vec<CommandWords<'a>>);

impl<'a> Suspects<'a> {
    pub fn new(calls: &[&'a CallInfo]) -> Self {
        Self(calls.iter().map(|call| CommandWords::new(&call.subject)).collect())
    }

    /// The position of the one whose text names most of `path`, and else of the first that can write.
    pub fn of_path(&self, path: &RelPath) -> usize {
        self.best(|command| command.names_of(path))
    }

    /// The position of the one that most likely moved git's refs.
    pub fn of_git(&self) -> usize {
        self.best(|command| usize::from(command.words.contains(&b"git"[..]) || command.words.contains(&b".git"[..])))
    }

    fn best(&self, score: impl Fn(&CommandWords) -> usize) -> usize {
        let rank = |command: &CommandWords| {
            let score = score(command);
            (score, score > 0 && command.has_writer, !command.words.is_empty())
        };
        self.0.iter().enumerate().rev().max_by_key(|(_, command)| rank(command)).map_or(0, |(at, _)| at)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_command_that_only_reads_a_path_is_not_blamed_for_it() {
        for (commands, path, wanted) in [
            (["wc -l lib/util.py; sleep 3", "rm -rf lib"], "lib/util.py", 1),
            (["cat lib/util.py | grep x", "make clean"], "lib/util.py", 1),
            (["cat lib/util.py > copy", "rm lib/*"], "lib/util.py", 1),
            (["make", "cat lib/util.py > copy"], "copy", 1),
            (["make", "echo $(touch x)"], "x", 1),
            (["sed -n 1,5p lib/util.py; sleep 1", "rm lib/*.py"], "lib/util.py", 1),
            (["python3 lib/util.py", "sed -i s/a/b/ lib/*.py"], "lib/util.py", 1),
            (["cd lib && cat util.py", "find . -name '*.py' -delete"], "lib/util.py", 1),
            (["make", "cd lib && make"], "lib/util.o", 1),
            (["make", "rm other/*"], "lib/util.o", 0),
            (["make a", "make b"], "other", 0),
        ] {
            let calls = commands.map(|command| CallInfo::new("run_bash", command));
            assert_eq!(Suspects::new(&calls.each_ref()).of_path(&Path::new(path).into()), wanted, "{commands:?}");
        }
    }
}
