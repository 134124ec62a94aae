//! The writes that Landlock allows and the supervisor refuses.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
};

use serde_json::json;

use crate::support::Scene;

#[test]
fn a_state_folder_in_the_project_cannot_be_changed() {
    let scene = Scene::new();
    let state = scene.root.join("var/.mcp");
    let mut client = scene.serve_with(&[("MCP_STATE_DIR", state.to_str().unwrap())]);
    client.sh("git init -q . && mkdir -p ~/cache && echo x > ~/cache/a && ln -s var/.mcp link").done();
    scene.put("var/.mcp/kept", "kept");
    for command in [
        "rm -rf var/.mcp",
        "echo x > link/kept",
        "sed -i s/k/x/ var/.mcp/kept",
        "mv var/.mcp elsewhere",
        "mv var elsewhere",
        "ln var/.mcp/kept hard",
        "chmod 0 var/.mcp",
    ] {
        client.sh(command).omits("[Exit code: 0]").says("var/.mcp is the state folder").omits("MCP_ALLOW_READ");
    }
    scene.put("junk", "");
    client.sh("echo built > ~/kept && git clean -fdxq && cat ~/kept").done().says("built").says("is the state folder");
    scene.holds("var/.mcp/kept", "kept");
    assert!(!scene.has("junk"));
    client.sh("rm -rf var; cd && git init -q r && cd r && touch a && git clean -fq && test ! -e a").done();
}

#[test]
fn the_attributes_of_a_file_outside_cannot_be_changed() {
    let scene = Scene::new();
    let private = scene.outside.join("private.txt");
    symlink(&private, scene.root.join("link")).unwrap();
    let changed = || private.metadata().map(|it| (it.ctime(), it.ctime_nsec())).unwrap();
    let before = changed();
    let outside = scene.outside.to_str().unwrap();
    let mut client = scene.serve_with(&[("MCP_ALLOW_READ", outside)]);
    for command in [
        "chmod 777 *",
        "touch -c link",
        "chown $(id -u) link",
        "python3 -c 'import os; os.fchmod(os.open(\"link\", os.O_RDONLY), 0o777)'",
        "python3 -c 'import os; os.setxattr(\"link\", \"user.a\", b\"\")'",
    ] {
        client
            .sh(command)
            .omits("[Exit code: 0]")
            .says("cannot change the mode, owner or times of")
            .says("private.txt");
    }
    assert_eq!(changed(), before);
    client.sh("touch -h link && touch /dev/null ~/a && chmod 600 ~/a").done().omits("refused");
    scene.serve_with(&[("MCP_ALLOW_WRITE", outside)]).sh("chmod 640 link").done();
    scene.serve_with(&[("MCP_CONFINE", "off")]).sh("chmod 600 link").done();
}

#[test]
fn a_read_only_workspace_keeps_its_modes() {
    let scene = Scene::new();
    let file = scene.put("a", "");
    scene.serve_with(&[("MCP_READ_ONLY", "true")]).sh("chmod 777 a").omits("[Exit code: 0]");
    assert_ne!(file.metadata().unwrap().mode() & 0o777, 0o777);
}

#[test]
fn only_what_commands_made_in_tmp_is_theirs() {
    let (scene, folder) = (Scene::new(), tempfile::tempdir_in("/tmp").unwrap());
    let (draft, path) = (folder.path().join("draft"), folder.path().to_str().unwrap());
    fs::write(&draft, "mine").unwrap();
    let mut client = scene.serve_with(&[("T", path)]);
    for command in
        ["rm $T/draft", "echo >> $T/draft", "mv $T/draft .", "chmod 0 $T/draft", "touch a; mv a $T/draft", "mv $T $T.2"]
    {
        client.sh(command).omits("[Exit code: 0]").says(&format!("no command made {path}"));
    }
    assert_eq!(fs::read_to_string(&draft).unwrap(), "mine");

    scene.put("tree/deep/file", "");
    client.sh("mkdir -p $T/d && echo 1 > $T/d/a && sed -i s/1/2/ $T/d/a && mv tree $T").done().omits("refused");
    fs::write(folder.path().join("d/added"), "mine").unwrap();
    drop(client);
    let mut client = scene.serve_with(&[("T", path)]);
    client.sh("echo 3 >> $T/d/a && chmod 600 $T/d/a && rm -r $T/d/a $T/tree").done().omits("refused");
    client.sh("rm -r $T/d").says("no command made").says("d/added");
    scene.serve_with(&[("MCP_ALLOW_WRITE", path)]).sh(&format!("rm {path}/draft")).done();
}

#[test]
fn one_command_can_remove_what_another_has_just_made() {
    let (scene, folder) = (Scene::new(), tempfile::tempdir_in("/tmp").unwrap());
    let mut client = scene.serve_with(&[("T", folder.path().to_str().unwrap())]);
    let maker = "for n in $(seq 20); do : > $T/$n; while [ -e $T/$n ]; do :; done; done";
    client.call("run_bash", json!({"command": maker, "background": true})).ok();
    client.sh("set -e; for n in $(seq 20); do until [ -e $T/$n ]; do sleep 0.001; done; rm $T/$n; done").done();
}
