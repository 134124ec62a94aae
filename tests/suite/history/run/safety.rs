//! Undo loses no work, and says no more than it did.

use std::{fs, os::unix::fs::MetadataExt};

use serde_json::json;

use super::{edit, show_run, undo_last, undo_run};
use crate::{history::authors::UNLOGGED, support::Scene};

#[test]
fn a_move_goes_back_as_a_move_with_what_has_no_copy() {
    let scene = Scene::new();
    scene.put("app/main.py", "x = 1\ny = 2\n");
    scene.put("app/node_modules/module.js", "");
    fs::File::create(scene.root.join("app/huge")).unwrap().set_len(5 << 30).unwrap();
    let inode = |name| scene.root.join(name).metadata().unwrap().ino();
    let (huge, mut client) = (inode("app/huge"), scene.serve());
    client.sh("mkdir services; mv app services/backend").done();
    client.edit("services/backend/main.py", "x = 1", "x = 0").ok();
    edit(&scene, "services/backend/main.py", "y = 2", "y = 3");
    show_run(&mut client).says("moved app -> services/backend").says("+x = 0").omits("huge").omits("added");
    undo_run(&mut client).ok().says("Undid").says("moved services/backend back to app");
    scene.holds("app/main.py", "x = 1\ny = 3\n");
    assert!(scene.has("app/node_modules/module.js") && inode("app/huge") == huge && !scene.has("services"));
}

#[test]
fn a_move_whose_old_place_is_taken_is_not_split() {
    let scene = Scene::new();
    scene.put("app/main.py", "");
    scene.put("app/node_modules/module.js", "");
    let mut client = scene.serve();
    client.sh("mv app backend").done();
    scene.put("app/node_modules/mine.js", "");
    undo_last(&mut client).ok().says("backend (it cannot move back to app, which is taken)");
    assert!(scene.has("backend/main.py") && !scene.has("app/main.py"));
}

#[test]
fn a_folder_goes_back_into_one_that_the_person_has_made_in_its_old_place() {
    let scene = Scene::new();
    scene.put("app/main.py", "");
    scene.put("app/node_modules/module.js", "");
    let mut client = scene.serve();
    client.sh("mv app backend").done();
    scene.put("app/mine", "");
    undo_last(&mut client).ok().omits("Left");
    assert!(["app/mine", "app/main.py", "app/node_modules/module.js"].iter().all(|path| scene.has(path)));
    assert!(!scene.has("backend"));
}

#[test]
fn a_folder_that_a_marker_hides_is_not_shown_as_deleted_and_stops_no_undo() {
    let scene = Scene::new();
    scene.put("src/app.py", "");
    let mut client = scene.serve();
    client.sh(": > src/CACHEDIR.TAG; : > made").done().says("not covered: src");
    show_run(&mut client).says("not covered: src").omits("deleted");
    undo_run(&mut client).ok().says("Partly undid").says("removed made").says("src (not covered");
}

#[test]
fn a_database_goes_back_with_its_log_or_not_at_all() {
    let scene = Scene::new();
    scene.put("app.db", b"\0old");
    scene.put("app.db-wal", b"\0old log");
    let mut client = scene.serve();
    let change = client.sh(r"printf '\0new' > app.db").id("change");
    let mut undo = || client.call("undo_change", json!({"change_id": change})).ok();
    scene.put("app.db-wal", b"\0newer log");
    undo().says("app.db (it is one database with app.db-wal");
    scene.holds("app.db", b"\0new");

    let both = client.sh(r"printf '\0last' | tee app.db > app.db-wal").id("change");
    client.call("undo_change", json!({"change_id": both, "paths": ["app.db"]})).ok().says("Could undo nothing");
    client.call("undo_change", json!({"change_id": both})).ok().says("Undid");
    scene.holds("app.db", b"\0new");
    scene.holds("app.db-wal", b"\0newer log");
}

#[test]
fn a_database_that_comes_or_moves_back_brings_its_log() {
    let scene = Scene::new();
    scene.put("app.db", b"\0old");
    let mut client = scene.serve();
    let change = client.sh("mkdir data; mv app.db data").id("change");
    scene.put("data/app.db-wal", b"\0log");
    client.call("undo_change", json!({"change_id": change})).ok().says("Undid");
    scene.holds("app.db-wal", b"\0log");
    for command in ["rm app.db*", "mkdir old; mv app.db* old"] {
        let change = client.sh(command).id("change");
        client.call("undo_change", json!({"change_id": change, "paths": ["app.db"]})).ok().says("Undid");
        scene.holds("app.db", b"\0old");
        scene.holds("app.db-wal", b"\0log");
    }
}

#[test]
fn an_open_database_is_neither_moved_nor_replaced_without_a_log() {
    let scene = Scene::new();
    let open = |name| rusqlite::Connection::open(scene.root.join(name)).unwrap();
    open("a.db").execute_batch("create table old(a)").unwrap();
    open("b.db").execute_batch("create table other(a)").unwrap();
    let mut client = scene.serve();
    let (copied, moved) = (client.sh("cp b.db a.db").id("change"), client.sh("mv b.db c.db").id("change"));
    let (idle, logged) = (open("a.db"), open("c.db"));
    idle.execute_batch("select * from other").unwrap();
    logged.execute_batch("pragma journal_mode = wal; create table new(a)").unwrap();
    for change in [moved, copied] {
        client.call("undo_change", json!({"change_id": change})).ok().says("a program has this database open");
    }
    assert!(scene.has("c.db") && scene.has("c.db-wal") && !scene.has("b.db"));
    idle.execute_batch("insert into other values (1)").unwrap();
}

#[test]
fn the_last_source_beside_a_virtual_environment_comes_back() {
    let scene = Scene::new();
    scene.put("api/a.py", "1");
    scene.put("api/pyvenv.cfg", "");
    let mut client = scene.serve();
    for command in ["rm api/a.py", "mkdir app; mv api/a.py app"] {
        client.sh(command).done();
        undo_last(&mut client).ok().says("Undid");
        scene.holds("api/a.py", "1");
    }
}

#[test]
fn an_open_database_is_left() {
    let scene = Scene::new();
    let database = rusqlite::Connection::open(scene.root.join("app.db")).unwrap();
    database.execute_batch("pragma journal_mode = wal; create table old(a);").unwrap();
    let mut client = scene.serve();
    let snapshot = client.call("create_state_snapshot", json!({})).id("snap");
    database.execute_batch("create table new(a); pragma wal_checkpoint(truncate);").unwrap();
    let mut restore = || client.call("restore_state_snapshot", json!({"snapshot_id": snapshot})).ok();
    restore().says("Partly restored").says("app.db (a program has this database open");
    database.execute_batch("insert into new values (1)").unwrap();
    drop(database);
    restore().says("Restored");
    let database = rusqlite::Connection::open(scene.root.join("app.db")).unwrap();
    assert!(
        database.execute_batch("select * from old").is_ok() && database.execute_batch("select * from new").is_err()
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_a_program_has_open_is_named() {
    let scene = Scene::new();
    scene.put("app.log", "old\n");
    let mut client = scene.serve();
    client.sh("echo new | tee app.log closed.log").done();
    let _writer = fs::OpenOptions::new().append(true).open(scene.root.join("app.log")).unwrap();
    undo_last(&mut client).ok().says("A program had app.log open");
}

#[cfg(target_os = "linux")]
#[test]
fn an_undo_keeps_a_files_access_list() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    const NAME: &str = "system.posix_acl_access";
    let scene = Scene::new();
    let path = scene.put("private", "old\n");
    // The owner and user 4242 may read and write, and the group nothing, though the mode shows 660.
    let entries: [(u16, u16, u32); 5] = [(1, 6, !0), (2, 6, 4242), (4, 0, !0), (0x10, 6, !0), (0x20, 0, !0)];
    let mut list = 2_u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        list.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    let folder = scene.root.join("folder");
    fs::create_dir(&folder).unwrap();
    // The owner may enter the folder.
    list[6] = 7;
    [&path, &folder].iter().for_each(|path| setxattr(*path, NAME, &list, XattrFlags::empty()).unwrap());
    let mut client = scene.serve();
    for (command, path) in [
        ("echo new > private", &path),
        ("rm private", &path),
        ("echo new > other; chmod 600 other; mv other private", &path),
        ("rmdir folder", &folder),
    ] {
        client.sh(command).done();
        undo_last(&mut client).ok().says("Undid");
        let mut found = [0; 256];
        let length = getxattr(path, NAME, &mut found[..]).expect(command);
        assert_eq!(found[..length], list, "{command}");
    }
}

#[test]
fn without_a_log_a_save_that_an_undo_took_comes_back_by_its_path() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[UNLOGGED]);
    let command = client.start("run_bash", json!({"command": ": > built; until [ -s notes ]; do sleep 0.02; done"}));
    crate::support::eventually("the command runs", || scene.has("built").then_some(()));
    scene.put("notes", "saved meanwhile");
    client.finish(command).done();
    let undone = undo_last(&mut client).ok().says("removed notes").text;
    let (_, rest) = undone.rsplit_once('[').unwrap();
    client.call("undo_change", json!({"change_id": rest.split(':').next(), "paths": ["notes"]})).ok();
    scene.holds("notes", "saved meanwhile");
    assert!(!scene.has("built"));
}

#[test]
fn deep_folders_come_back_and_go_again() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let deep = "d/".repeat(300);
    client.sh(&format!("mkdir -p {deep}; echo kept > {deep}file; echo > {}side", &deep[..200])).done();
    client.sh("rm -r d").done();
    undo_last(&mut client).ok().says("Undid");
    scene.holds(format!("{deep}file"), "kept\n");
    undo_last(&mut client).ok().says("Undid");
    assert!(!scene.has("d"));
}
