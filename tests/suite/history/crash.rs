//! SIGKILL at random moments of snapshots, restores and collections.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::json;

use crate::support::{Client, Scene};

const KILLS: usize = 200;

/// Small enough that snapshots and restores have to collect as well.
const SETTINGS: [(&str, &str); 2] = [("MCP_HISTORY_MAX_BYTES", "1500000"), ("LOG_LEVEL", "ERROR")];

type Files = BTreeMap<PathBuf, Vec<u8>>;

fn files(scene: &Scene) -> Files {
    let folders = fs::read_dir(&scene.root).unwrap().map(|folder| folder.unwrap().path());
    let paths = folders.flat_map(|folder| fs::read_dir(folder).unwrap()).map(|file| file.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn scribble(scene: &Scene, random: &mut Rng) {
    for _ in 0..8 {
        let number = random.usize(..25);
        let mut content = vec![0; if number == 0 { 70_000 } else { random.usize(..8000) }];
        random.fill(&mut content);
        let path = scene.put(format!("{}/{number}", number % 3), content);
        if random.u8(..5) == 0 {
            fs::remove_file(path).unwrap();
        }
    }
}

fn listed(client: &mut Client) -> Vec<String> {
    let listing = client.call("list_state_snapshots", json!({})).ok().text;
    listing.split_whitespace().filter(|word| word.starts_with("snap-")).map(String::from).collect()
}

#[test]
fn no_kill_leaves_a_store_that_fails_to_open_or_a_snapshot_that_fails_to_restore() {
    let (scene, mut random) = (Scene::new(), Rng::with_seed(7));
    let mut saved: BTreeMap<String, Files> = BTreeMap::new();
    let mut client = scene.serve_with(&SETTINGS);
    // The longest wait before the kill, for each kind of call. It settles where most kills land in the call.
    let (mut windows, mut kills) = ([Duration::from_millis(10); 3], 0);
    for round in 0.. {
        if kills == KILLS {
            break;
        }
        assert!(round < 20 * KILLS, "only {kills} kills landed inside a call");
        scribble(&scene, &mut random);
        let (before, chosen) = (files(&scene), random.choice(saved.keys().cloned()));
        let kind = match saved.len() {
            0..2 => 0,
            2..4 => random.usize(..3),
            _ => random.usize(1..3),
        };
        let tool = ["create_state_snapshot", "restore_state_snapshot", "delete_state_snapshot"][kind];
        let started = Instant::now();
        let call = client.start(tool, if kind == 0 { json!({}) } else { json!({"snapshot_id": chosen}) });
        std::thread::sleep(windows[kind].mul_f64(random.f64()).saturating_sub(started.elapsed()));
        let answer = client.kill().into_iter().find(|message| message["id"] == call);
        assert!(answer.as_ref().is_none_or(|answer| answer["result"]["isError"] != true), "{answer:?}");
        windows[kind] = windows[kind].mul_f64(if answer.is_some() { 0.8 } else { 1.08 });
        kills += usize::from(answer.is_none());

        client = scene.serve_with(&SETTINGS);
        let ids = listed(&mut client);
        let is_excused = |id: &String| kind == 2 && Some(id) == chosen.as_ref();
        assert!(saved.keys().all(|id| ids.contains(id) || is_excused(id)), "a snapshot is gone after {tool}");
        assert!(kind != 0 || answer.is_none() || ids.len() > saved.len(), "a snapshot that was promised is missing");
        saved = ids.into_iter().map(|id| (id.clone(), saved.remove(&id).unwrap_or_else(|| before.clone()))).collect();
        if kind == 1 {
            // Each file is whole: as it was, or as it was to become.
            let target = &saved[chosen.as_ref().unwrap()];
            for (path, content) in
                files(&scene).iter().filter(|(path, _)| !path.to_string_lossy().contains(".mcp-tmp-"))
            {
                assert!([&before, target].iter().any(|files| files.get(path) == Some(content)), "{path:?} is torn");
            }
        }
        for (id, wanted) in &saved {
            client.call("restore_state_snapshot", json!({"snapshot_id": id})).ok().says("Restored");
            assert!(files(&scene) == *wanted, "{id} is not restored after a kill in {tool}");
        }
    }
}
