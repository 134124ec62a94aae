//! SIGKILL at random moments of the undo of a run.

use std::{
    fs,
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::json;

use super::{terminal, undo_run};
use crate::{
    history::git::{git, host, picture, repository},
    support::{Client, Scene},
};

const KILLS: usize = 25;
const FILES: usize = 30;

/// True if the kill came before the answer. `window` is the longest wait for it, and settles where most kills do.
fn kill_an_undo(client: &mut Client, window: &mut Duration, random: &mut Rng) -> bool {
    let started = Instant::now();
    let call = client.start("undo_change", json!({"since": "review"}));
    std::thread::sleep(window.mul_f64(random.f64()).saturating_sub(started.elapsed()));
    let is_answered = client.kill().iter().any(|message| message["id"] == call);
    *window = window.mul_f64(if is_answered { 0.8 } else { 1.1 });
    !is_answered
}

#[test]
fn a_killed_undo_of_a_run_tears_no_file_and_the_next_one_finishes_it() {
    let (scene, mut random) = (Scene::new(), Rng::with_seed(13));
    let text = |call: &str, person: usize| format!("{call}\nperson {person}\n");
    (0..FILES).for_each(|file| drop(scene.put(format!("app/{file}"), text("start", 0))));
    let (mut client, mut window, mut kills) = (scene.serve(), Duration::from_millis(30), 0);
    for round in 1.. {
        assert!(round < 20 * KILLS, "only {kills} kills landed inside an undo");
        client.sh("mv app moved").done();
        client.sh("for f in moved/*; do { echo call; tail -n 1 $f; } > made; cat made > $f; done").done();
        (0..FILES).for_each(|file| drop(scene.put(format!("moved/{file}"), text("call", round))));

        kills += usize::from(kill_an_undo(&mut client, &mut window, &mut random));

        let folder = scene.root.join(if scene.has("app") { "app" } else { "moved" });
        for file in 0..FILES {
            let found = fs::read_to_string(folder.join(file.to_string())).unwrap();
            assert!([text("start", round), text("call", round)].contains(&found), "{file} is torn: {found:?}");
        }
        client = scene.serve();
        undo_run(&mut client).ok().omits("Partly");
        (0..FILES).for_each(|file| scene.holds(format!("app/{file}"), text("start", round)));
        assert_eq!(fs::read_dir(scene.root.join("app")).unwrap().count(), FILES, "no temporary file is left");
        assert!(!scene.has("moved") && !scene.has("made"));
        assert!(terminal(&scene, &["accept"]).status.success());
        if kills == KILLS {
            break;
        }
    }
}

#[test]
fn a_killed_undo_of_a_run_in_git_is_finished_by_the_next_one() {
    let (scene, mut random) = (repository(), Rng::with_seed(14));
    let (before, mut client) = (picture(&scene.root), scene.serve());
    let (mut window, mut kills) = (Duration::from_millis(100), 0);
    for round in 0.. {
        if kills == KILLS {
            break;
        }
        assert!(round < 20 * KILLS, "only {kills} kills landed inside an undo");
        git(&mut client, "git checkout -qb work; git commit -qam one; git branch -qD mine");
        git(&mut client, "echo 3 >> a.txt; git commit -qam two; git tag v2; git stash drop -q");
        if random.bool() {
            git(&mut client, "rm -rf .git");
        }
        kills += usize::from(kill_an_undo(&mut client, &mut window, &mut random));
        client = scene.serve();
        let finished = undo_run(&mut client).ok().omits("Partly");
        assert_eq!(picture(&scene.root), before, "{}", finished.text);
        assert_eq!(host(&scene.root, "find .git -name '*.lock'"), "", "{}", finished.text);
        assert!(terminal(&scene, &["accept"]).status.success());
    }
}
