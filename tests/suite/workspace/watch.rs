//! Names answered from what the watcher knows are never out of date.

use std::{fs, io::Write};

use serde_json::json;

use crate::support::{Client, Scene};

#[track_caller]
fn finds(client: &mut Client, wanted: &[&str]) {
    let text = client.call("search_workspace", json!({"pattern": "*.py"})).ok().text;
    assert_eq!(text.lines().filter(|line| line.ends_with(".py")).collect::<Vec<_>>(), wanted);
    let text = client.call("search_content", json!({"pattern": "word", "output": "files"})).ok().text;
    assert_eq!(text.lines().filter(|line| line.ends_with(".py")).collect::<Vec<_>>(), wanted);
}

#[test]
fn a_search_never_misses_what_was_written_just_before_it() {
    // Watching, scanning from the start, and running into the limit on the way.
    for max_watches in ["1000", "0", "3"] {
        let scene = Scene::new();
        let mut client = scene.serve_with(&[("MCP_MAX_WATCHES", max_watches)]);
        scene.put("a/x.py", "word");
        finds(&mut client, &["a/x.py"]);
        client.call("write_file", json!({"filepath": "a/y.py", "content": "word"})).ok();
        finds(&mut client, &["a/x.py", "a/y.py"]);
        client.sh("mkdir -p b/c/d && mv a/x.py b/c/d && rm a/y.py").done();
        finds(&mut client, &["b/c/d/x.py"]);
        fs::rename(scene.root.join("b"), scene.root.join("a")).unwrap();
        scene.put("a/c/d/z.py", "word");
        finds(&mut client, &["a/c/d/x.py", "a/c/d/z.py"]);
        scene.put("a/.gitignore", "x.py\n");
        finds(&mut client, &["a/c/d/z.py"]);
        scene.put("a/.gitignore", "z.py\n");
        finds(&mut client, &["a/c/d/x.py"]);
    }
}

#[test]
fn a_file_whose_event_was_lost_in_an_overflow_is_found() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let logs = ["a.log", "b.log"].map(|name| fs::File::create(scene.root.join(name)).unwrap());
    finds(&mut client, &[]);
    // The kernel queues 16,384 events by default, and merges one only with the one before it.
    logs.iter().cycle().take(20_000).for_each(|mut log| log.write_all(b"x").unwrap());
    scene.put("late.py", "word");
    finds(&mut client, &["late.py"]);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root, to see the server's descriptors"]
fn nothing_is_watched_before_the_first_call_or_past_the_limit() {
    let scene = Scene::new();
    scene.put("a/x.py", "word");
    scene.put("node_modules/m/i.js", "");
    let mut client = scene.serve_with(&[("MCP_MAX_WATCHES", "3"), ("MCP_HISTORY", "manual")]);
    let pid = client.process.id();
    let watches = || -> usize {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap().flatten();
        descriptors.map(|it| fs::read_to_string(it.path()).unwrap_or_default().matches("inotify wd:").count()).sum()
    };
    client.tools();
    assert_eq!(watches(), 0);
    finds(&mut client, &["a/x.py"]);
    assert_eq!(watches(), 2);
    scene.put("b/c/y.py", "word");
    finds(&mut client, &["a/x.py", "b/c/y.py"]);
    assert_eq!(watches(), 0);
}
