//! Searches see the files that git sees.

use std::{collections::BTreeSet, fs, os::unix::fs::symlink, path::Path, process::Command};

use serde_json::json;

use crate::support::{Client, Scene};

/// Runs `script` in `folder`, with the scene's neighbour as the home folder.
fn sh(scene: &Scene, folder: &str, script: &str) -> String {
    let git = "git() { command git -c user.name=t -c user.email=t@localhost -c protocol.file.allow=always \"$@\"; }";
    let mut command = Command::new("sh");
    command.args(["-ec", &format!("{git}\n{script}")]).current_dir(scene.root.join(folder));
    let output = command.envs(home(scene)).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn home(scene: &Scene) -> [(&str, &str); 3] {
    let home = scene.outside.to_str().unwrap();
    [("HOME", home), ("XDG_CONFIG_HOME", home), ("GIT_CONFIG_NOSYSTEM", "1")]
}

fn serve(scene: &Scene, folder: &str) -> Client {
    let root = scene.root.join(folder);
    let settings = [("WORKSPACE_ROOT", root.to_str().unwrap()), ("MAX_SEARCH_RESULTS", "1000")];
    scene.serve_with(&[&home(scene)[..], &settings].concat())
}

/// The files that both searches find.
fn searched(client: &mut Client) -> BTreeSet<String> {
    let paths = |text: String, heading| -> BTreeSet<_> {
        let is_path = |line: &&str| !line.starts_with("No ") && !line.ends_with(']');
        text.lines().skip(heading).filter(is_path).map(str::to_owned).collect()
    };
    let by_name = paths(client.call("search_workspace", json!({"pattern": "*"})).ok().text, 1);
    assert_eq!(paths(client.call("search_content", json!({"pattern": ".", "output": "files"})).ok().text, 0), by_name);
    by_name
}

/// The files that git tracks or would add, with those of the repositories inside.
fn listed_by_git(scene: &Scene, folder: &str) -> BTreeSet<String> {
    let listed = sh(scene, folder, "git ls-files -z --cached --others --exclude-standard");
    let expand = |path: &str| -> Vec<_> {
        let full = Path::new(folder).join(path);
        if !scene.root.join(&full).is_dir() {
            return vec![path.to_owned()];
        }
        let inner = listed_by_git(scene, full.to_str().unwrap());
        inner.iter().map(|inner| format!("{}/{inner}", path.trim_end_matches('/'))).collect()
    };
    listed.split_terminator('\0').flat_map(expand).collect()
}

const FOLDERS: [&str; 8] = ["", "lib/", "lib/out/", "pkg/", "pkg/lib/", "pkg/lib/{c,d}/", "inner/", "inner/lib/"];
const FILES: [&str; 9] = ["a", "b", "a.log", "B.LOG", "{a,b}", "#x", "!x", "x y", "é.js"];
const RULES: [&str; 28] = [
    "a",
    "/a",
    "b ",
    "*.log",
    "!a.log",
    "lib",
    "lib/",
    "/lib/",
    "!lib/",
    "lib/*",
    "!lib/out",
    "lib/**",
    "**/lib/a",
    "pkg/**/b",
    "{a,b}",
    "{c,d}/",
    "*.{log,js}",
    "\\#x",
    "#x",
    "\\!x",
    "x\\ y",
    "[ab]",
    "[!a].LOG",
    "[[:alpha:]]",
    "??.js",
    "[a",
    "!*/",
    "*/a",
];

#[test]
fn searches_agree_with_git_on_random_rules() {
    let mut random = fastrand::Rng::with_seed(12);
    for round in 0..24 {
        let scene = Scene::new();
        for folder in FOLDERS {
            for file in FILES {
                scene.put(format!("{folder}{file}"), "text\n");
            }
        }
        let format = if round % 5 == 4 { "sha256" } else { "sha1" };
        let mut script = format!("git init -q --object-format={format}; git init -q inner\n");
        script += &format!("git config core.ignoreCase {}\n", round % 4 == 3);
        for _ in 0..8 {
            let (folder, file) = (random.choice(FOLDERS).unwrap(), random.choice(FILES).unwrap());
            script += &format!("git -C './{folder}' add {} './{file}'\n", random.choice(["", "", "-N"]).unwrap());
        }
        script += ["", "git update-index --index-version 4", "git update-index --split-index"][round % 3];
        sh(&scene, "", &script);
        let others = [".git/info/exclude", "inner/.git/info/exclude", "../ws2/git/ignore"].map(str::to_owned);
        for file in FOLDERS.map(|folder| format!("{folder}.gitignore")).into_iter().chain(others) {
            let rules: Vec<_> = (0..random.usize(..4)).map(|_| random.choice(RULES).unwrap()).collect();
            scene.put(file, format!("# rules\n{}", rules.join(random.choice(["\n", "\r\n"]).unwrap())));
        }
        for folder in ["", "pkg"] {
            let (ours, gits) = (searched(&mut serve(&scene, folder)), listed_by_git(&scene, folder));
            let (extra, missing) = (Vec::from_iter(&ours - &gits), Vec::from_iter(&gits - &ours));
            assert!(ours == gits, "round {round} in {folder:?}: extra {extra:?}, missing {missing:?}");
        }
    }
}

#[test]
fn a_file_counts_as_soon_as_git_tracks_it() {
    let scene = Scene::new();
    for (name, text) in [(".gitignore", "out/\n"), ("out/kept", "x"), ("out/built", "x")] {
        scene.put(name, text);
    }
    sh(&scene, "", "git init -q; git add .");
    let mut client = serve(&scene, "");
    assert_eq!(Vec::from_iter(searched(&mut client)), [".gitignore"]);
    sh(&scene, "", "git add -f out/kept");
    assert_eq!(Vec::from_iter(searched(&mut client)), [".gitignore", "out/kept"]);
    client.call("search_content", json!({"pattern": "x", "path": "out"})).ok().says("out/built:1:");
    assert_eq!(Vec::from_iter(searched(&mut serve(&scene, "out"))), ["built", "kept"]);
    scene.put(".git/index", "DIRC\0\0\0\x02\x7f\x7f\x7f\x7fdamaged");
    assert_eq!(Vec::from_iter(searched(&mut client)), [".gitignore"]);
}

#[test]
fn a_submodule_has_its_own_rules_and_a_worktree_doubles_no_hit() {
    let scene = Scene::new();
    scene.put("../ws2/lib/tax.js", "vat\n");
    scene.put(".gitignore", "lib/\n");
    scene.put("main.js", "vat\n");
    sh(&scene, "../ws2", "git init -q; git add lib; git commit -qm one");
    sh(
        &scene,
        "",
        "git init -q; git submodule add -q ../ws2 money; git add .; git commit -qm one; git worktree add -q w/task",
    );
    let mut client = serve(&scene, "");
    let wanted =
        "main.js:1:vat\nmoney/lib/tax.js:1:vat\n[other git worktrees were skipped: 'w/task'; name one to search it]";
    assert_eq!(client.call("search_content", json!({"pattern": "vat"})).ok().text, wanted);
    client.call("search_content", json!({"pattern": "vat", "path": "w/task"})).ok().says("w/task/main.js:1:");
    assert_eq!(Vec::from_iter(searched(&mut serve(&scene, "w/task"))), [".gitignore", ".gitmodules", "main.js"]);
    // As a container sees it.
    scene.put("w/task/.git", "gitdir: /on/the/host/.git/worktrees/task\n");
    assert_eq!(client.call("search_content", json!({"pattern": "vat"})).ok().text, wanted);
}

#[test]
fn what_a_command_writes_under_git_reveals_nothing_outside() {
    let scene = Scene::new();
    scene.put("private-words", "x");
    sh(&scene, "", "git init -q; git config core.excludesFile ../ws2/private.txt");
    let mut client = serve(&scene, "");
    assert!(searched(&mut client).contains("private-words"));
    sh(&scene, "../ws2", "git init -q; mkdir -p .git/info; cp private.txt .git/info/exclude");
    fs::remove_dir_all(scene.root.join(".git")).unwrap();
    scene.put(".git", "gitdir: ../ws2/.git\n");
    assert!(searched(&mut client).contains("private-words"));
}

#[test]
fn a_linked_folder_is_named_unless_it_was_searched_anyway() {
    let scene = Scene::new();
    scene.put("common/money.ts", "vat\n");
    scene.put("app/main.ts", "vat\n");
    symlink("../common", scene.root.join("app/lib")).unwrap();
    let mut client = scene.serve();
    let mut search = |path: &str| client.call("search_content", json!({"pattern": "vat", "path": path})).ok();
    search("app").says("app/main.ts:1:").says("not followed: 'app/lib'");
    search("app/lib").says("common/money.ts:1:");
    search(".").says("common/money.ts:1:").omits("not followed");
    scene.put(".gitignore", "/common\n");
    search(".").says("not followed: 'app/lib'");
    client.call("search_workspace", json!({"pattern": "*.ts"})).ok().says("not followed: 'app/lib'");
}
