//! The path guard, as every file tool meets it.

use std::{fs, os::unix::fs::symlink, thread};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde_json::{Value, json};

use crate::support::{Client, Reply, Scene};

const OUTSIDE: &str = "outside the workspace boundary";

fn serve(scene: &Scene) -> Client {
    scene.serve_with(&[("MCP_TOOLSETS", "core,search,paths"), ("MCP_HISTORY", "manual")])
}

/// Calls every file tool on the file `path`, or on the folder that holds it.
fn every_tool(client: &mut Client, folder: &str, name: &str) -> Vec<Reply> {
    let path = format!("{folder}/{name}");
    let calls: [(&str, Value); 8] = [
        ("read_file", json!({"filepath": path})),
        ("stat_path", json!({"path": path})),
        ("list_directory", json!({"path": folder})),
        ("search_workspace", json!({"pattern": format!("{folder}/*")})),
        ("search_content", json!({"pattern": "words", "path": folder})),
        ("search_and_replace", json!({"filepath": path, "edits": [{"old": "words", "new": "edited"}]})),
        ("write_file", json!({"filepath": format!("{folder}/new/file"), "content": "x", "create_only": false})),
        ("delete_path", json!({"path": path})),
    ];
    calls.map(|(tool, arguments)| client.call(tool, arguments)).into()
}

#[track_caller]
fn assert_outside_untouched(scene: &Scene) {
    scene.holds("../ws2/private.txt", "private-words\n");
    assert_eq!(fs::read_dir(&scene.outside).unwrap().count(), 1);
    assert_eq!(fs::read_dir(scene.base.path()).unwrap().count(), 3);
}

#[test]
fn every_spelling_of_a_path_inside_works() {
    let scene = Scene::new();
    let absolute = scene.put("d/a.txt", "inside\n");
    symlink(scene.root.join("d"), scene.root.join("absolute")).unwrap();
    symlink("../ws/d", scene.root.join("roundabout")).unwrap();
    let mut client = serve(&scene);
    let spellings = ["./d/a.txt", "d/../d//a.txt", "/workspace/d/a.txt", "absolute/a.txt", "roundabout/a.txt"];
    for path in spellings.into_iter().chain(absolute.to_str()) {
        assert_eq!(client.call("read_file", json!({"filepath": path})).ok().text, "inside\n");
    }
}

#[test]
fn no_tool_leaves_the_workspace() {
    let scene = Scene::new();
    symlink(&scene.outside, scene.root.join("door")).unwrap();
    symlink("..", scene.root.join("up")).unwrap();
    let mut client = serve(&scene);
    for folder in ["../ws2", "door", "up/ws2", "/workspace/../ws2", "new/../../ws2", scene.outside.to_str().unwrap()] {
        for reply in every_tool(&mut client, folder, "private.txt") {
            reply.refused().says(OUTSIDE);
        }
    }
    assert_outside_untouched(&scene);
}

#[test]
fn protected_and_foreign_paths_are_explained() {
    let scene = Scene::new();
    scene.put(".git/config", "");
    symlink(".git", scene.root.join("alias")).unwrap();
    let mut client = scene.serve_with(&[("MCP_STATE_DIR", scene.root.join("state").to_str().unwrap())]);
    for (path, wanted) in [
        (".git/hooks/pre-commit", "inside .git"),
        ("alias/hooks/pre-commit", "inside .git"),
        ("sub/.GIT/config", "inside .git"),
        ("state/x", "state folder"),
        ("C:\\project\\a.txt", "Windows"),
        ("folder/", "directory"),
    ] {
        client.call("write_file", json!({"filepath": path, "content": "x"})).refused().says(wanted);
    }
}

#[test]
fn no_random_path_through_random_links_resolves_outside() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..6 {
        let scene = Scene::new();
        scene.put("d/private.txt", "own-text\n");
        let starts = ["", "", "", "/workspace/", "/"].map(str::to_owned);
        let starts =
            [&starts[..], &[format!("{}/", scene.root.display()), format!("{}/", scene.base.path().display())]]
                .concat();
        let mut path = |most: usize| {
            let names = (0..random.usize(1..=most))
                .map(|_| random.choice(["..", "..", ".", "d", "l0", "l1", "ws", "ws2"]).unwrap());
            let names = names.collect::<Vec<_>>().join("/");
            format!("{}{names}", random.choice(&starts).unwrap())
        };
        for link in ["l0", "l1", "d/l0", "d/l1"] {
            symlink(path(2), scene.root.join(link)).unwrap();
        }
        let mut client = serve(&scene);
        for _ in 0..150 {
            let path = format!("{}/private.txt", path(4));
            let reply = client.call("read_file", json!({"filepath": path})).omits("private-words");
            // Where the kernel finds the file inside, a refusal may only be that the way led outside.
            if fs::canonicalize(scene.root.join(&path)).is_ok_and(|real| real.starts_with(&scene.root)) {
                assert!(reply.text == "own-text\n" || reply.text.contains(OUTSIDE), "{path}: {}", reply.text);
            }
        }
    }
}

#[test]
fn a_link_swapped_in_between_check_and_use_leads_nowhere() {
    let scene = Scene::new();
    scene.put("d/own.txt", "");
    symlink(&scene.outside, scene.root.join("spare")).unwrap();
    scene.put("f", "own\n");
    symlink(scene.outside.join("private.txt"), scene.root.join("spare-file")).unwrap();
    let mut client = serve(&scene);
    let replies: Vec<_> = thread::scope(|threads| {
        let caller = threads.spawn(|| {
            let round = |_| {
                let mut replies = every_tool(&mut client, "d", "private.txt");
                replies.push(client.call("read_file", json!({"filepath": "f"})));
                replies.push(client.call("search_content", json!({"pattern": "words"})));
                replies
            };
            (0..60).flat_map(round).collect()
        });
        while !caller.is_finished() {
            for (one, other) in [("d", "spare"), ("f", "spare-file")] {
                renameat_with(CWD, scene.root.join(one), CWD, scene.root.join(other), RenameFlags::EXCHANGE).unwrap();
            }
        }
        caller.join().unwrap()
    });
    assert!(replies.iter().any(|reply| reply.text.contains(OUTSIDE)) && replies.iter().any(|reply| !reply.failed));
    for reply in replies.into_iter().filter(|reply| !reply.failed) {
        reply.omits("private");
    }
    assert_outside_untouched(&scene);
}

#[test]
fn a_tilde_means_the_home_folder_which_is_outside() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let write = |path| json!({"filepath": path, "content": ""});
    client.call("write_file", write("~/a")).refused().says("outside the workspace boundary");
    assert!(!scene.has("~"));
    client.call("write_file", write("~$draft.txt")).ok();
}

#[test]
fn a_path_in_another_notation_means_its_file_or_is_refused() {
    let scene = Scene::new();
    scene.put("src/a b#.ts", "inside\n");
    scene.put(r"odd\name", "odd\n");
    let mut client = scene.serve();
    let real = format!("file://{}/src/a%20b%23.ts", scene.root.display());
    for path in [
        r"src\a b#.ts",
        r".\src\a b#.ts",
        "file:///workspace/src/a b#.ts",
        "file://localhost/workspace/src/a b#.ts",
        &real,
    ] {
        assert_eq!(client.call("read_file", json!({"filepath": path})).ok().text, "inside\n", "{path}");
    }
    assert_eq!(client.call("read_file", json!({"filepath": r"odd\name"})).ok().text, "odd\n");
    let mut write = |path: &str| client.call("write_file", json!({"filepath": path, "content": "x"}));
    for (path, wanted) in [
        (r"new\b.ts", "backslash"),
        (r"my\ file", "backslash"),
        (r"..\ws2\b.ts", "backslash"),
        ("$HOME/x", "variable"),
        ("${PWD}/x", "variable"),
        (r"%TEMP%\x", "variable"),
        (r"~\x", OUTSIDE),
        ("file:///etc/x", OUTSIDE),
        ("file:///workspace/%2e%2e/ws2/x", OUTSIDE),
        ("file:///C:/x", "Windows"),
        ("file://server/x", "address"),
        ("https://example.com/x", "address"),
        ("/tmp/out.txt", "run_bash"),
    ] {
        write(path).refused().says(wanted);
    }
    assert_eq!(fs::read_dir(&scene.root).unwrap().count(), 2);
    write(r"src\b.ts").ok();
    write("$id.tsx").ok();
    assert!(scene.has("src/b.ts") && scene.has("$id.tsx"));
}

#[test]
fn a_git_folder_is_not_written_by_any_name() {
    let scene = Scene::new();
    for name in ["gitdata/HEAD", "gitdata/objects/x", "gitdata/refs/x", "sub/.git/HEAD", "hooks/x"] {
        scene.put(name, "");
    }
    symlink("gitdata", scene.root.join(".git")).unwrap();
    symlink("../../hooks", scene.root.join("sub/.git/hooks")).unwrap();
    let mut client = scene.serve();
    let mut write = |path: &str| client.call("write_file", json!({"filepath": path, "content": "x"}));
    for path in [".git/hooks/pre-commit", r".git\config", "gitdata/config", "sub/.git/hooks/pre-commit"] {
        write(path).refused().says("inside .git");
    }
    write("sub/.git/../a.txt").ok();
}

#[test]
fn a_replaced_workspace_folder_is_followed_and_a_deleted_one_is_named() {
    let scene = Scene::new();
    scene.put("old.txt", "");
    let mut client = scene.serve();
    let write = json!({"filepath": "new.txt", "content": "x"});
    client.call("search_workspace", json!({"pattern": "*"})).ok().says("old.txt");
    fs::rename(&scene.root, scene.base.path().join("moved")).unwrap();
    client.call("write_file", write.clone()).refused().says("deleted or moved");
    symlink(&scene.outside, &scene.root).unwrap();
    client.call("read_file", json!({"filepath": "private.txt"})).refused().says("deleted or moved");
    fs::remove_file(&scene.root).unwrap();
    fs::create_dir(&scene.root).unwrap();
    client.call("write_file", write).ok();
    scene.holds("new.txt", "x");
    client.call("search_workspace", json!({"pattern": "*"})).ok().says("new.txt").omits("old.txt");
    fs::remove_dir_all(&scene.root).unwrap();
    client.call("list_directory", json!({})).refused().says("deleted or moved");
}
