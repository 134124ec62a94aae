//! Running the person's git.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use bstr::ByteSlice;
use gix_hash::ObjectId;

use super::error::{CommitError, Result};
use crate::{
    fs::{Dir, FileLock, host},
    settings, shell,
    text::escape::{Scrutiny, spell_out},
    tree::RelPath,
    workspace::{Workspace, git::RepositoryLayout},
};

/// In the state folder. It holds the indexes of the one commit that is being made.
const SCRATCH_FOLDER: &str = "commit";
pub const COMMIT_INDEX: &str = "index";
const IMAGE_CONFIG: &str = "config";

/// Each would send git somewhere else than to the project's repository.
const REDIRECTING_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

/// The end of what a refused commit printed.
const MAX_SHOWN_BYTES: i64 = 8000;

pub struct Git {
    program: PathBuf,
    pub layout: RepositoryLayout,
    /// The workspace's path in the work tree.
    prefix: RelPath,
    pub scratch: Dir,
    scratch_path: PathBuf,
    _turn: FileLock,
}

impl Git {
    pub fn open(workspace: &Workspace) -> Result<Self> {
        let root = workspace.root_path();
        let layout = RepositoryLayout::around(root).ok_or(CommitError::NoRepository)?;
        let prefix = root.strip_prefix(&layout.work_tree).map_err(|_| CommitError::NoRepository)?.into();
        let scratch = workspace.state().open()?.own_folder(SCRATCH_FOLDER)?;
        let turn = scratch.lock(Duration::from_secs(30))?;
        let scratch_path = std::path::absolute(workspace.state().path().join(SCRATCH_FOLDER))?;
        let git = Self { program: find_git(root)?, layout, prefix, scratch, scratch_path, _turn: turn };
        git.clear_scratch();
        if settings::in_container() {
            // A container's user rarely owns what is mounted.
            let config = [b"[safe]\n\tdirectory = *\n", &workspace.user_git_settings().to_config()[..]].concat();
            git.scratch.create_new(IMAGE_CONFIG, 0o600)?.write_all(&config)?;
        }
        if git.path(&["rev-parse", "--show-toplevel"])? != git.layout.work_tree {
            return Err(CommitError::OtherWorkTree);
        }
        Ok(git)
    }

    /// From the top of the work tree.
    pub fn path_of(&self, in_workspace: &RelPath) -> Vec<u8> {
        self.prefix.join(in_workspace.bytes()).bytes().to_vec()
    }

    pub fn in_workspace<'a>(&self, path: &'a [u8]) -> Option<&'a Path> {
        Path::new(OsStr::from_bytes(path)).strip_prefix(self.prefix.as_path()).ok()
    }

    /// Gives what it prints.
    pub fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.run_with(None, arguments, b"")
    }

    /// With `index`, it works on that file of the scratch folder, and not on the person's index.
    pub fn run_with(&self, index: Option<&str>, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.command(index).args(arguments).stdin(self.file_with(input)?).output()?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let command = arguments.first().map(|name| name.as_ref().to_string_lossy().into_owned()).unwrap_or_default();
        Err(CommitError::Git { command, said: readable(&output.stderr) })
    }

    /// The line that it prints, or `None` if it fails.
    pub fn ask(&self, arguments: &[&str]) -> Result<Option<String>> {
        match self.run(arguments) {
            Ok(line) => Ok(Some(line.trim_ascii_end().to_str_lossy().into_owned())),
            Err(CommitError::Git { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The path that it prints, as a real one.
    pub fn path(&self, arguments: &[&str]) -> Result<PathBuf> {
        let line = self.run(arguments)?;
        Ok(host::real_path(&self.layout.work_tree.join(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)))))
    }

    /// `None` if there is no such commit.
    pub fn resolve(&self, name: &str) -> Result<Option<ObjectId>> {
        Ok(self.ask(&["rev-parse", "--quiet", "--verify", name])?.and_then(|id| ObjectId::from_hex(id.as_bytes()).ok()))
    }

    pub fn check_identity(&self) -> Result<()> {
        for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
            self.ask(&["var", role])?.ok_or(CommitError::NoIdentity)?;
        }
        Ok(())
    }

    /// Commits [`COMMIT_INDEX`] on `HEAD`, with the person's hooks and signature.
    pub fn commit(&self, message: &str, has_terminal: bool) -> Result<()> {
        let mut command = self.command(Some(COMMIT_INDEX));
        // Housekeeping would inherit this index, and might prune what only the person's own refers to.
        command.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--quiet", "--file=-"]);
        command.stdin(self.file_with(message.as_bytes())?);
        // No pipe: a hook may leave a process behind that keeps it open.
        let mut printed = self.scratch.scratch_file()?;
        if has_terminal {
            command.stdout(io::stderr());
        } else {
            command.stdout(printed.try_clone()?).stderr(printed.try_clone()?);
        }
        if command.status()?.success() {
            return Ok(());
        }
        let mut end = Vec::new();
        printed.seek(SeekFrom::End(-MAX_SHOWN_BYTES)).or_else(|_| printed.seek(SeekFrom::Start(0)))?;
        printed.take(MAX_SHOWN_BYTES.unsigned_abs()).read_to_end(&mut end)?;
        Err(CommitError::Refused(if end.is_empty() { String::new() } else { readable(&end) + "\n" }))
    }

    fn command(&self, index: Option<&str>) -> Command {
        #[allow(clippy::disallowed_methods, reason = "the person's own git, which is no command of the agent's")]
        let mut command = Command::new(&self.program);
        command.current_dir(&self.layout.work_tree);
        REDIRECTING_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        command.envs(index.map(|name| ("GIT_INDEX_FILE", self.scratch_path.join(name))));
        if settings::in_container() {
            command.env("GIT_CONFIG_SYSTEM", self.scratch_path.join(IMAGE_CONFIG));
        }
        command
    }

    fn file_with(&self, input: &[u8]) -> io::Result<Stdio> {
        if input.is_empty() {
            return Ok(Stdio::null());
        }
        let mut file: File = self.scratch.scratch_file()?;
        file.write_all(input).and_then(|()| file.rewind())?;
        Ok(file.into())
    }

    fn clear_scratch(&self) {
        self.scratch.entries().unwrap_or_default().iter().for_each(|(name, _)| _ = self.scratch.remove_file(name));
    }
}

impl Drop for Git {
    fn drop(&mut self) {
        self.clear_scratch();
    }
}

/// A folder of the project may be on `PATH`, as an active virtual environment is, and commands can write there.
fn find_git(root: &Path) -> Result<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_else(|| OsString::from("/usr/bin:/bin"));
    let mut folders =
        env::split_paths(&search_path).filter(|it| it.is_absolute() && !host::real_path(it).starts_with(root));
    folders.find_map(|folder| shell::find_program(folder.join("git"))).ok_or(CommitError::NoGit)
}

/// With nothing in it that a terminal would obey.
fn readable(printed: &[u8]) -> String {
    printed.trim_ascii().lines().map(|line| spell_out(line, Scrutiny::Reading)).collect::<Vec<_>>().join("\n")
}
