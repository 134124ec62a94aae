//! A state folder inside the project holds no readable copy of a secret.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;

use super::{MARKER, TOKEN, env};
use crate::support::Scene;

fn scene_with_state_inside() -> Scene {
    let mut scene = Scene::new();
    scene.state = scene.root.join(".mcp");
    scene.put(".env", env());
    scene.put(".envrc", env());
    scene
}

/// The files below `folder` in which a search finds the token.
fn readable_copies(folder: &Path) -> Vec<PathBuf> {
    let in_entry = |path: PathBuf| match fs::read(&path) {
        Ok(bytes) if memchr::memmem::find(&bytes, TOKEN.as_bytes()).is_some() => vec![path],
        Ok(_) => Vec::new(),
        Err(_) => readable_copies(&path),
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| in_entry(entry.unwrap().path())).collect()
}

#[test]
fn a_deleted_env_file_is_unreadable_there_and_comes_back_from_a_terminal() {
    let scene = scene_with_state_inside();
    let mut client = scene.serve();
    client.sh(&format!("cp .env .mcp.json; echo {TOKEN}; yes {TOKEN} | head -c 3000000")).says("[held-");
    let change = client.sh("rm .env").id("change");
    client.close();
    assert_eq!(readable_copies(&scene.state), Vec::<&Path>::new());

    scene.serve().call("show_changes", json!({"id": change})).ok().says(MARKER).omits("dummy");
    let mut terminal = scene.command(&[]);
    let undo = terminal.env_remove("MCP_STATE_DIR").env("XDG_STATE_HOME", &scene.outside).args(["undo", &change]);
    assert!(undo.output().unwrap().status.success());
    scene.holds(".env", env());
}

#[test]
fn a_packed_copy_of_the_project_cannot_be_made_to_give_it_up() {
    let scene = scene_with_state_inside();
    let change = scene.serve_with(&[("MCP_AUTORUN", "report")]).sh("rm .env .envrc").id("change");
    let is_key_an_attribute = fs::read(scene.state.join("seal.key")).unwrap().is_empty();
    for (copy, keeps_key) in [("tar -cf - . | tar -xf - -C \"$0\"", !is_key_an_attribute), ("cp -a . \"$0\"", true)] {
        let mut other = Scene::new();
        other.state = other.root.join(".mcp");
        assert!(
            Command::new("sh").args(["-c", copy]).arg(&other.root).current_dir(&scene.root).status().unwrap().success()
        );
        let mut client = other.serve();
        client.call("undo_change", json!({"change_id": change}));
        assert_eq!(other.has(".env"), keeps_key, "{copy}");
        client.sh("echo new > new.txt").id("change");
        client.call("undo_change", json!({})).ok();
    }
}

#[test]
fn what_was_stored_in_plain_text_is_cleaned_and_still_works() {
    let mut scene = Scene::new();
    // Too short to be compressed.
    let short = format!("API_TOKEN={TOKEN}\n");
    scene.put(".env", &short);
    scene.put(".envrc", env());
    let mut client = scene.serve();
    let held = client.sh("cp .env .mcp.json").id("held");
    let change = client.sh("rm .env").id("change");
    client.close();
    let inside = scene.root.join(".mcp");
    fs::rename(&scene.state, &inside).unwrap();
    scene.state = inside;
    let copies = readable_copies(&scene.state);
    for name in ["secrets", "history/pack-000001"] {
        assert!(copies.contains(&scene.state.join(name)), "{name} in {copies:?}");
    }

    let mut client = scene.serve();
    client.sh("true").done();
    assert_eq!(readable_copies(&scene.state), Vec::<&Path>::new());
    client.call("undo_change", json!({"change_id": change})).ok();
    scene.holds(".env", short);
    let waiting = scene.command(&[]).arg("approve").output().unwrap();
    assert!(String::from_utf8_lossy(&waiting.stdout).contains(&held), "{waiting:?}");
}
