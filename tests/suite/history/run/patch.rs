//! The piped net diff, as `git apply` reads it.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{MetadataExt, symlink},
    },
    path::{Path, PathBuf},
    process::Command,
};

use super::{edit, numbered, terminal};
use crate::support::Scene;

/// Each file and link, with whether it is executable and what it holds.
fn files(root: &Path) -> BTreeMap<PathBuf, (bool, String)> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata().unwrap();
        if metadata.is_dir() {
            pending.extend(
                fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()).filter(|it| !it.ends_with(".git")),
            );
            continue;
        }
        let bytes = fs::read_link(&path).map_or_else(|_| fs::read(&path).unwrap(), |to| to.into_os_string().into_vec());
        found.insert(path, (metadata.mode() & 0o100 != 0, bytes.escape_ascii().to_string()));
    }
    found
}

fn git(scene: &Scene, words: &[&str]) {
    let output =
        Command::new("git").args(words).current_dir(&scene.root).env("GIT_CONFIG_GLOBAL", "/dev/null").output();
    let output = output.unwrap();
    assert!(output.status.success(), "git {words:?}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn git_applies_the_patch_of_any_run_in_both_directions() {
    for object_format in ["--object-format=sha1", "--object-format=sha256"] {
        let scene = Scene::new();
        git(&scene, &["init", "-q", object_format]);
        let starts: [(&str, &[u8]); 11] = [
            ("crlf", b"a\r\nb\r\n"),
            ("latin", b"caf\xe9\nb"),
            ("utf16", b"\xff\xfea\0\n\0"),
            ("binary", b"\0\x01\xff"),
            ("empty", b""),
            ("script", b"true\n"),
            ("to link", b"file\n"),
            ("to folder", b"file\n"),
            ("app/edited", b"old\n"),
            ("app/same", b"same\n"),
            ("odd \"\\\t\n猫", b"old\n"),
        ];
        starts.iter().for_each(|(name, bytes)| drop(scene.put(name, bytes)));
        // macOS refuses such a name.
        let _ = fs::write(scene.root.join(OsStr::from_bytes(b"odd\xff")), "old\n");
        symlink("crlf", scene.root.join("link")).unwrap();
        scene.put("shared", numbered(9));
        let mut start = files(&scene.root);

        let mut client = scene.serve();
        client.sh(r"printf 'a\r\nB\r\n' > crlf; printf 'caf\350\nb\n' > latin; printf 'b\0' >> utf16; rm empty").done();
        client.sh("head -c 5000 /dev/urandom >> binary; cp binary binary2; chmod +x script; ln -sf latin link").done();
        client.sh("ln -sf crlf 'to link'; rm 'to folder'; mkdir 'to folder' hollow; : > 'to folder/in'").done();
        client.sh("mv app backend").done();
        client.sh("echo new | tee backend/edited odd*").done();
        client.edit("shared", "line 4", "agent").ok();
        edit(&scene, "shared", "line 5", "mine");
        start.get_mut(&scene.root.join("shared")).unwrap().1 =
            numbered(9).replace("line 5", "mine").replace('\n', r"\n");
        let (end, output) = (files(&scene.root), terminal(&scene, &["diff", "--since", "review"]));
        assert!(
            output.stdout.starts_with(b"diff --git ") && String::from_utf8_lossy(&output.stderr).contains("hollow")
        );
        let patch = scene.outside.join("run.patch");
        fs::write(&patch, output.stdout).unwrap();

        git(&scene, &["apply", "-R", patch.to_str().unwrap()]);
        assert_eq!(files(&scene.root), start);
        git(&scene, &["apply", patch.to_str().unwrap()]);
        assert_eq!(files(&scene.root), end);
    }
}

#[test]
fn a_deleted_secret_is_masked_for_reading_and_kept_in_the_patch() {
    let scene = Scene::new();
    scene.put(".env", "API_KEY=sk-4f9a8b7c6d5e4f3a\n");
    let mut client = scene.serve_with(&[("MCP_SECRETS", "mask")]);
    let change = client.sh("rm .env").id("change");
    super::show_run(&mut client).says("-API_KEY=[secret:API_KEY]");
    let printed = |words: &[&str]| String::from_utf8(terminal(&scene, words).stdout).unwrap();
    assert!(printed(&["diff", &change]).contains("[secret:API_KEY]"));
    assert!(printed(&["diff", "--since", "review"]).contains("sk-4f9a8b7c6d5e4f3a"));
    assert!(printed(&["diff", "--since", "review", "--secrets", "mask"]).contains("[secret:API_KEY]"));
}
