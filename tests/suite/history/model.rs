//! Two agents and the person work in one folder at once, with real commands, jobs and git. Undoing the first agent must
//! give the start plus all that it did not do. `HISTORY_SEEDS=0..500` tries more than the usual few.
//!
//! The other two make each edit twice: in the project, wherever the file is by now, and in a copy of the start.
//!
//! One refusal is right. A file that one command both moves and edits, or moves beside a folder, may be on record as a
//! deletion and a new file. An edit of the others then stops the undo, which must name that file and lose nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use fastrand::Rng;
use serde_json::json;

use super::{
    authors::{beside, changes, terminal},
    git::{git, host},
};
use crate::support::{Client, Scene, eventually};

const FILES: usize = 6;
const LINES: usize = 4;

struct Model {
    scene: Scene,
    oracle: PathBuf,
    other_agent: Client,
    random: Rng,
    /// Makes each new name and line unlike any other.
    counter: usize,
    /// Where each of the first files is now.
    places: Vec<String>,
    /// Those that the first agent has written since history last looked.
    unseen: Vec<usize>,
    command: CommandSteps,
    /// The files whose moves history need not have seen as moves.
    unfollowed: BTreeSet<usize>,
}

/// What the first agent's present command does, and to which files.
#[derive(Default)]
struct CommandSteps {
    edited: BTreeSet<usize>,
    moved: BTreeSet<usize>,
    moved_with_folder: BTreeSet<usize>,
}

impl CommandSteps {
    fn unfollowed(&self) -> BTreeSet<usize> {
        let moved_and_edited = &(&self.moved | &self.moved_with_folder) & &self.edited;
        if self.moved_with_folder.is_empty() { moved_and_edited } else { &moved_and_edited | &self.moved }
    }
}

fn first_place(file: usize) -> String {
    format!("{}/file{file}", ["app", "lib"][file % 2])
}

fn work_tree(root: &Path) -> BTreeMap<String, String> {
    let listing = host(root, "find . -name .git -prune -o -printf '%p %m\\n'");
    let content = |line: &str| fs::read_to_string(root.join(line.split(' ').next().unwrap())).unwrap_or_default();
    listing.lines().map(|line| (line.to_owned(), content(line))).collect()
}

impl Model {
    fn new(seed: u64) -> Self {
        let scene = Scene::new();
        let (oracle, places) = (scene.base.path().join("oracle"), (0..FILES).map(first_place).collect::<Vec<_>>());
        let text: String =
            (0..LINES).map(|line| format!("first {line}\n\nsecond {line}\n\nperson {line}\n\n")).collect();
        places.iter().for_each(|place| drop(scene.put(place, &text)));
        host(&scene.root, "cp -a . ../oracle; git init -qb main; git add .; git commit -qm first");
        let (other_agent, random) = (scene.serve(), Rng::with_seed(seed));
        let (unseen, command, unfollowed) = Default::default();
        Self { scene, oracle, other_agent, random, counter: 0, places, unseen, command, unfollowed }
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.counter += 1;
        format!("{prefix}{}", self.counter)
    }

    /// One or two things for the first agent to do.
    fn script(&mut self) -> String {
        let steps: Vec<_> = (0..self.random.usize(1..3)).map(|_| self.step_of_first_agent()).collect();
        steps.join("; ")
    }

    fn step_of_first_agent(&mut self) -> String {
        let (new, file, line) = (self.fresh("first-"), self.random.usize(..FILES), self.random.usize(..LINES));
        let place = self.places[file].clone();
        self.unseen.push(file);
        let kind = self.random.u8(..9);
        if kind >= 6 {
            self.command.edited.insert(file);
        }
        match kind {
            0 => format!("mkdir {new}; echo {new} > {new}/file"),
            1 => format!("git tag {new}"),
            2 => format!("git branch {new}; git pack-refs --all"),
            3 => format!("chmod 700 {place}"),
            4 => {
                self.places[file].clone_from(&new);
                self.command.moved.insert(file);
                format!("mv {place} {new}")
            }
            5 => {
                let Some((folder, _)) = place.split_once('/') else { return "true".into() };
                let prefix = format!("{folder}/");
                self.command.moved_with_folder.extend((0..FILES).filter(|at| self.places[*at].starts_with(&prefix)));
                self.places.iter_mut().for_each(|place| *place = place.replace(&prefix, &format!("{new}/")));
                format!("mv {folder} {new}")
            }
            6 => format!(
                "text=$(sed 's/^first {line}.*/first {line} {new}/' {place}; echo .); printf %s \"${{text%.}}\" > {place}"
            ),
            _ => format!("sed -i 's/^first {line}.*/first {line} {new}/' {place}"),
        }
    }

    fn others_work(&mut self) {
        if self.random.u8(..3) == 0 {
            // From another process, while the first agent's command runs.
            changes(&self.scene);
            self.unseen.clear();
        }
        for _ in 0..self.random.usize(1..4) {
            let who = if self.random.bool() { "person" } else { "second" };
            let (new, file, line) = (self.fresh(who), self.random.usize(..FILES), self.random.usize(..LINES));
            let edit = |place: &str| format!("sed -i 's/^{who} {line}.*/{who} {line} {new}/' {place}");
            let (script, in_oracle) = match self.random.u8(..5) {
                0 => (format!("git tag {new}"), "true".into()),
                1 => (format!("echo x > {new}; git add {new}; git commit -qm {new} {new}"), format!("echo x > {new}")),
                // The person's save right after a write that history has not seen is left and named, not merged.
                _ if who == "person" && self.unseen.contains(&file) => continue,
                _ => (edit(&self.places[file]), edit(&first_place(file))),
            };
            if who == "person" {
                host(&self.scene.root, &script);
            } else {
                git(&mut self.other_agent, &script);
            }
            host(&self.oracle, &in_oracle);
        }
    }

    /// The first agent works, the others do while it waits, and it works again.
    fn round(&mut self, agent: &mut Client) {
        let first_half = self.script();
        let (places, unseen) = (self.places.clone(), self.unseen.clone());
        let second_half = self.script();
        let later_places = std::mem::replace(&mut self.places, places);
        self.unseen = unseen;
        if self.random.bool() {
            beside(agent, &format!("set -e; {first_half}; WAIT; {second_half}"), || self.others_work());
        } else {
            let command = format!("set -e; {first_half}; mkdir -p ~/tmp; echo waiting; read go; {second_half}");
            let job = agent.call("run_bash", json!({"command": command, "background": true})).id("job");
            agent.call("poll_job", json!({"job_id": job, "until": "waiting", "wait": 30})).says("waiting");
            self.others_work();
            agent.call("send_job_input", json!({"job_id": job, "text": "\n"})).ok();
            let poll = json!({"job_id": job, "wait": 30, "until_exit": true});
            eventually("the job ends", || {
                agent.call("poll_job", poll.clone()).text.contains("exit code 0").then_some(())
            });
        }
        self.places = later_places;
        self.unseen.clear();
        self.unfollowed.extend(std::mem::take(&mut self.command).unfollowed());
    }

    fn check_refusal(&self, seed: u64, report: &str, first_agent: &str) {
        let named: Vec<_> =
            report.lines().filter_map(|line| line.trim().strip_suffix(" (it has changed since)")).collect();
        let is_unfollowed = |path: &&str| self.unfollowed.iter().any(|file| self.places[*file] == *path);
        assert!(!named.is_empty() && named.iter().all(is_unfollowed), "seed {seed}: {report}");
        terminal(&self.scene, &["undo", "--since", "review", "--agent", first_agent, "--partial"]);
        let left: String = work_tree(&self.scene.root).into_values().collect();
        for line in work_tree(&self.oracle).values().flat_map(|text| text.lines()) {
            assert!(left.contains(line), "seed {seed}: {line} is lost");
        }
    }
}

fn run(seed: u64) {
    let mut model = Model::new(seed);
    let mut agent = model.scene.serve();
    agent.sh("touch first-file").done();
    let first_agent = changes(&model.scene)[0]["agent"].as_str().unwrap().to_owned();
    (0..4).for_each(|_| model.round(&mut agent));
    let git_state = "git fsck --strict --no-dangling; git symbolic-ref HEAD; git for-each-ref; git ls-files --stage";
    let mut wanted: Vec<_> = host(&model.scene.root, git_state).lines().map(String::from).collect();
    wanted.retain(|line| !line.contains("/first-"));
    let before = work_tree(&model.scene.root);
    let report = if seed.is_multiple_of(2) {
        agent.call("undo_change", json!({"since": "review"})).text
    } else {
        String::from_utf8(terminal(&model.scene, &["undo", "--since", "review", "--agent", &first_agent]).stdout)
            .unwrap()
    };
    if report.starts_with("Nothing was undone") {
        assert_eq!(work_tree(&model.scene.root), before, "seed {seed}: {report}");
        model.check_refusal(seed, &report, &first_agent);
    } else {
        assert_eq!(work_tree(&model.scene.root), work_tree(&model.oracle), "seed {seed}: {report}");
    }
    assert_eq!(host(&model.scene.root, git_state).lines().collect::<Vec<_>>(), wanted, "seed {seed}: {report}");
}

#[test]
fn undoing_one_agent_leaves_the_start_with_all_that_the_others_did() {
    seeds(0..8).for_each(run);
}

#[test]
fn an_edit_in_a_file_that_one_command_edited_and_moved_is_not_lost() {
    [700, 1501, 1901].into_iter().for_each(run);
}

pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("HISTORY_SEEDS") else { return usual };
    let (first, end) = range.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}
