//! Moves that meet the person's edits, or each other.

use serde_json::json;

use super::{edit, numbered, show_run, terminal, undo_run};
use crate::{history::git::host, support::Scene};

#[test]
fn the_persons_edit_of_a_new_file_outlasts_its_move_and_its_deletion() {
    let scene = Scene::new();
    let mut client = scene.serve();
    client.call("write_file", json!({"filepath": "draft.txt", "content": numbered(20)})).ok();
    edit(&scene, "draft.txt", "line 10\n", "mine\n");
    let edited = numbered(20).replace("line 10\n", "mine\n");
    client.sh("mv draft.txt final.txt").says("moved");
    undo_run(&mut client).refused().says("final.txt (it has changed since)");
    scene.holds("final.txt", &edited);
    client.sh("rm final.txt").done();
    undo_run(&mut client).ok();
    scene.holds("final.txt", &edited);
}

#[test]
fn changes_go_back_one_by_one_past_an_undone_move() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let commands = ["mkdir -p r/p", "mkdir p", "cp -r p r/p", "rm -rf r", "mkdir -p r/q", "mv p r/p"];
    for id in commands.map(|command| client.sh(command).id("change")).iter().rev() {
        client.call("undo_change", json!({"change_id": id})).ok().omits("Nothing to undo");
    }
    assert_eq!(scene.root.read_dir().unwrap().count(), 0);
}

#[test]
fn a_move_goes_back_into_the_folder_that_the_person_has_renamed() {
    let scene = Scene::new();
    scene.put("app/a", "a\n");
    scene.put("app/b", "b\n");
    let mut client = scene.serve();
    client.sh("mv app/a a").says("moved");
    host(&scene.root, "mv app lib");
    undo_run(&mut client).ok();
    assert_eq!(host(&scene.root, "find . -type f | sort"), "./lib/a\n./lib/b\n");
}

#[test]
fn a_moved_file_stays_where_the_person_has_taken_its_old_name() {
    let scene = Scene::new();
    scene.put("a", "old\n");
    let mut client = scene.serve();
    client.sh("mv a b").says("moved");
    scene.put("a", "mine\n");
    client.call("undo_change", json!({})).says("Left as it is");
    scene.holds("a", "mine\n");
    scene.holds("b", "old\n");
}

#[test]
fn the_patch_applies_where_names_are_swapped_or_used_again() {
    let scene = Scene::new();
    for name in ["a", "b", "c", "x", "y", "z"] {
        scene.put(name, format!("{name}\n{}", numbered(5)));
    }
    let (mut client, start) = (scene.serve(), host(&scene.root, "grep . *"));
    for command in ["mv a d", "echo new > a", "rm b", "mv c b", "mv x t", "mv y x", "mv t y", "mv z e", "echo new > z"]
    {
        client.sh(command).done();
    }
    let end = host(&scene.root, "grep . *");
    std::fs::write(scene.base.path().join("patch"), terminal(&scene, &["diff", "--since", "review"]).stdout).unwrap();
    assert_eq!(host(&scene.root, "git apply -R ../patch; grep . *"), start);
    assert_eq!(host(&scene.root, "git apply ../patch; grep . *"), end);
}

#[test]
fn a_change_far_along_a_line_is_shown() {
    let scene = Scene::new();
    scene.put("app.min.js", (0..20_000).map(|number| format!("var a{number}={number};")).collect::<String>());
    let mut client = scene.serve();
    client.sh("sed -i s/a19000=19000/a19000=-1/ app.min.js").done();
    show_run(&mut client).says("a19000=19000").says("a19000=-1");
}

#[test]
fn a_name_that_only_begins_like_our_temporary_files_is_covered() {
    let scene = Scene::new();
    let mut client = scene.serve();
    client.sh("echo x > .mcp-tmp-notes.py").says("1 added");
    client.call("list_directory", json!({})).says(".mcp-tmp-notes.py");
}

#[test]
fn merges_past_what_is_kept_in_memory_are_made_again() {
    let scene = Scene::new();
    let body = format!("{}\n", "x".repeat(100_000)).repeat(90);
    for name in 0..5 {
        scene.put(format!("{name}.txt"), format!("head {name}\n{body}"));
    }
    let mut client = scene.serve();
    client.sh("sed -i 1s/head/HEAD/ *.txt").says("5 modified");
    host(&scene.root, "for file in *.txt; do echo mine >> $file; done");
    undo_run(&mut client).ok();
    (0..5).for_each(|name| scene.holds(format!("{name}.txt"), format!("head {name}\n{body}mine\n")));
}
