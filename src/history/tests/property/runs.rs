//! Random runs with the person's edits in between. Undoing one must give the start plus those edits.
//!
//! The person makes each edit twice: in the project, wherever the calls have put the file, and in a copy of the start.

use std::process::Command;

use super::*;
use crate::history::model::moves::DisjointPaths;

const FOLDERS: [&str; 4] = ["app", "app/deep", "lib", "web"];
const FILES: usize = 8;
const LINES: usize = 6;

struct Model {
    project: Project,
    /// The start, with the person's edits.
    oracle: PathBuf,
    random: Rng,
    /// Makes each new name and line unlike any other.
    counter: usize,
    has_git: bool,
}

/// Every entry but git's, which are compared by what they mean.
fn work_tree(root: &Path) -> Picture {
    let mut all = without_times(picture(root));
    all.retain(|path, _| !path.starts_with(".git"));
    all
}

fn first_path(file: usize) -> PathBuf {
    Path::new(FOLDERS.get(file % 5).unwrap_or(&"")).join(format!("file{file}"))
}

fn git(root: &Path, words: &str) -> String {
    let mut command = Command::new("git");
    command.args(["-c", "user.name=t", "-c", "user.email=t", "-c", "maintenance.auto=false"]).args(words.split(' '));
    let output = command.current_dir(root).env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
    assert!(output.status.success(), "git {words}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Model {
    fn new(seed: u64) -> Self {
        let project = Project::new();
        let oracle = project.base.path().join("oracle");
        for root in [&project.root, &oracle] {
            for folder in FOLDERS.into_iter().chain(["web/node_modules", "lib/excluded"]) {
                fs::create_dir_all(root.join(folder)).unwrap();
            }
            fs::write(root.join("web/node_modules/module"), "has no copy").unwrap();
            fs::write(root.join("lib/excluded/data"), "has no copy").unwrap();
            for file in 0..FILES {
                let lines: String = (0..LINES).map(|line| format!("call {line}\nperson {line}\n")).collect();
                fs::write(root.join(first_path(file)), format!("file {file}\n{lines}")).unwrap();
            }
        }
        let has_git = seed.is_multiple_of(4);
        if has_git {
            ["init -qb main", "add -A", "commit -qm first", "tag old"]
                .iter()
                .for_each(|it| drop(git(&project.root, it)));
        }
        Self { project, oracle, random: Rng::with_seed(seed), counter: 0, has_git }
    }

    fn git_state(&self) -> Vec<String> {
        let questions = ["symbolic-ref HEAD", "for-each-ref", "ls-files --stage"];
        questions.iter().filter(|_| self.has_git).map(|words| git(&self.project.root, words)).collect()
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.counter += 1;
        format!("{prefix}{}", self.counter)
    }

    /// A covered file or folder, if there is one.
    fn choose(&mut self, folder: bool) -> Option<PathBuf> {
        let is_covered = |path: &PathBuf| !path.iter().any(|name| name == "node_modules" || name == "excluded");
        let all = work_tree(&self.project.root).into_keys().filter(is_covered).map(|it| self.project.root.join(it));
        let fitting: Vec<_> = all.filter(|path| path.is_dir() == folder).collect();
        self.random.choice(fitting)
    }

    fn fresh_path(&mut self) -> PathBuf {
        self.choose(true).unwrap().join(self.fresh("new"))
    }

    fn person_edits(&mut self) {
        // Every other line, since a deleted line has no sure place to return to between two that were both edited.
        let (new, line) = (self.fresh("mine"), format!("person {}\n", self.random.usize(..LINES / 2) * 2));
        let file = self.choose(false).map(|path| (fs::read_to_string(&path).unwrap(), path));
        let original = file.and_then(|(text, path)| Some((text.strip_prefix("file ")?[..1].parse().ok()?, path)));
        let Some((number, path)) = original.filter(|_| self.random.u8(..4) > 0) else {
            return [&self.project.root, &self.oracle]
                .iter()
                .for_each(|root| fs::write(root.join(&new), &new).unwrap());
        };
        for path in [path, self.oracle.join(first_path(number))] {
            fs::write(&path, fs::read_to_string(&path).unwrap().replace(&line, &format!("{new}\n"))).unwrap();
        }
    }

    fn call_changes_files(&mut self) {
        let (new, line) = (self.fresh("call new"), format!("call {}\n", self.random.usize(..LINES)));
        let (file, folder) = (self.choose(false), self.choose(true).filter(|folder| *folder != self.project.root));
        let has_copies = |folder: &PathBuf| !picture(folder).values().any(|entry| entry.1 == b"has no copy");
        match (self.random.u8(..10), file, folder) {
            (0, Some(file), _) => fs::remove_file(file).unwrap(),
            (1, _, Some(folder)) if has_copies(&folder) => fs::remove_dir_all(folder).unwrap(),
            (2, ..) => fs::create_dir(self.fresh_path()).unwrap(),
            (3, ..) | (_, None, _) => fs::write(self.fresh_path(), new).unwrap(),
            (4, Some(file), _) => fs::set_permissions(file, PermissionsExt::from_mode(0o700)).unwrap(),
            (kind, Some(file), _) => {
                let edited = [String::new(), format!("{new}\n"), format!("{line}{new}\n")];
                let text = fs::read_to_string(&file).unwrap().replace(&line, &edited[usize::from(kind) % 3]);
                fs::write(file, text).unwrap();
            }
        }
    }

    /// Gives the place that it has left, and whether a folder was there.
    fn call_moves(&mut self) -> Option<(PathBuf, bool)> {
        let is_folder = self.random.bool();
        let (from, to) = (self.choose(is_folder), self.fresh_path());
        let from = from.filter(|from| !to.starts_with(from))?;
        fs::rename(&from, to).unwrap();
        Some((from, is_folder))
    }

    /// A folder in a file's old place makes its move a deletion and an addition, with which an edit conflicts.
    fn call_refills(&mut self, place: &Path, was_folder: bool) {
        if was_folder && self.random.bool() { fs::create_dir(place) } else { fs::write(place, "moved") }.unwrap();
    }

    fn call_runs_git(&mut self) {
        let name = self.fresh("ref");
        let (branch, tag) = (format!("checkout -qb {name}"), format!("tag {name}"));
        let choices = [&branch, &tag, "add -A", "reset -q", "update-ref -d refs/tags/old", "gc -q --prune=now"];
        git(&self.project.root, choices[self.random.usize(..choices.len())]);
        if self.random.bool() {
            git(&self.project.root, "commit -qam work --allow-empty");
        }
    }

    fn step(&mut self, history: &History, other: &History) {
        match self.random.u8(..10) {
            0..3 => self.person_edits(),
            3..5 => {
                let mut old_place = None;
                command(history, || old_place = self.call_moves());
                if let Some((place, was_folder)) = old_place.filter(|_| self.random.u8(..4) == 0) {
                    command(history, || self.call_refills(&place, was_folder));
                }
            }
            5 if self.has_git => drop(command(history, || self.call_runs_git())),
            // One command starts and ends while another runs.
            6 => drop(command(history, || {
                self.call_changes_files();
                command(other, || self.call_changes_files());
                self.call_changes_files();
            })),
            _ => drop(command(history, || (0..self.random.usize(1..4)).for_each(|_| self.call_changes_files()))),
        }
    }
}

fn run(seed: u64, settings: &[(&'static str, &str)]) {
    let mut model = Model::new(seed);
    let (root, all, git_before) = (model.project.root.clone(), PathSelection::default(), model.git_state());
    let settings = [settings, &[("MCP_HISTORY_EXCLUDE", "excluded")]].concat();
    let servers = [model.project.history(&settings), model.project.history(&settings)];
    command(&servers[0], || {});
    for _ in 0..20 {
        let first = model.random.usize(..2);
        model.step(&servers[first], &servers[1 - first]);
    }
    let (history, after, git_after) = (&servers[0], work_tree(&root), model.git_state());
    let undo_run = || {
        let report = history.undo_since("review", &RevertRequest::new("undo", &all)).unwrap();
        let context = format!("seed {seed}: {}", render::revert::undo(&report).text.plain());
        assert_same(&work_tree(&root), &work_tree(&model.oracle), &context);
        assert_eq!(model.git_state(), git_before, "{context}");
        assert!(history.net_diff("review", &all, &Authors::default()).unwrap().files.is_empty(), "{context}");
        report.outcome
    };
    let undone = undo_run();
    // A change cannot hold one move inside another, so the redo of such an undo copies the inner one.
    let mut ends = DisjointPaths::default();
    let has_no_nested_moves = undone.moved.iter().all(|each| ends.insert_pair(&each.from, &each.to));
    let Some(id) = undone.change_id.filter(|_| has_no_nested_moves) else { return };
    let context = format!("seed {seed}: {}", undo(history, Some(&id)).unwrap());
    assert_same(&work_tree(&root), &after, &context);
    assert_eq!(model.git_state(), git_after, "{context}");
    undo_run();
    assert_eq!(undo_run().change_id, None, "seed {seed}");
}

#[test]
fn undoing_a_run_leaves_the_start_with_the_persons_edits() {
    seeds().for_each(|seed| run(seed, &[]));
}

#[test]
fn undoing_a_run_gives_the_same_without_the_watcher() {
    seeds().for_each(|seed| run(seed, &[("MCP_MAX_WATCHES", "0")]));
}
