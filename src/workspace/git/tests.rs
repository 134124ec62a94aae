//! Both readers, against what real git makes and reads.
#![allow(clippy::disallowed_methods, reason = "tests set up files by path, and run git")]

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::*;

/// A scratch folder in which `script` has run, and its real path.
fn scratch(script: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path().canonicalize().unwrap();
    sh(&base, script);
    (folder, base)
}

fn sh(folder: &Path, script: &str) -> String {
    let git = "git() { command git -c user.name=t -c user.email=t@localhost -c protocol.file.allow=always \"$@\"; }";
    let mut command = Command::new("sh");
    command.args(["-ec", &format!("{git}\n{script}")]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

const REPOSITORIES: &str = "git init -q lib; git -C lib commit -q --allow-empty -m one
    git init -q main; cd main; git submodule add -q ../lib sub; git commit -qm one; git worktree add -q ../linked
    mkdir -p pkg/deep; cd ..";

#[test]
fn each_layout_is_what_git_says() {
    let (_folder, base) = scratch(REPOSITORIES);
    for (folder, kind) in [
        ("main", RepositoryKind::Plain),
        ("main/pkg/deep", RepositoryKind::Plain),
        ("main/sub", RepositoryKind::Submodule),
        ("linked", RepositoryKind::LinkedWorktree),
    ] {
        let found = RepositoryLayout::around(&base.join(folder)).unwrap();
        let said =
            sh(&base.join(folder), "git rev-parse --path-format=absolute --show-toplevel --git-dir --git-common-dir");
        let said: Vec<_> = said.lines().map(Path::new).collect();
        assert_eq!(said, [&found.work_tree, &found.git_dir, &found.common_dir]);
        assert_eq!((found.kind, found.points_back), (kind, true), "{folder}");
    }
}

#[test]
fn a_git_file_that_a_command_wrote_is_not_trusted() {
    let (_folder, base) = scratch(&format!(
        "{REPOSITORIES}; mkdir a b c d e e/.git main/gone
        echo 'gitdir: ../main/.git' > a/.git; cp linked/.git b/.git; ln -s ../main/.git c/.git
        echo 'gitdir: ../main/.git/modules/sub' > d/.git
        touch e/.git/HEAD; echo ../../main/.git > e/.git/commondir; echo \"$PWD/e/.git\" > e/.git/gitdir
        echo 'gitdir: /not/mounted' > main/gone/.git"
    ));
    for folder in ["a", "b", "c", "d", "e"] {
        assert!(!RepositoryLayout::at(&base.join(folder)).unwrap().points_back, "{folder}");
    }
    assert_eq!(RepositoryLayout::around(&base.join("main/gone")), None);
    assert_eq!(dangling_git_dir(&base.join("main/gone")), Some("/not/mounted".into()));
}

#[test]
fn includes_apply_by_folder_branch_and_remote() {
    let (_folder, home) = scratch(
        r#"git init -q -b topic work/p; git -C work/p remote add origin https://example.com/team/p
        git -C work/p config user.name Local; mkdir -p .config/git; touch .config/git/ignore attributes
        printf '[user]\nname = Pat\nemail = home@example.com\n[credential]\nhelper = store\n' > .gitconfig
        printf '[includeIf "%s"]\npath = %s\n' 'gitdir:~/work/' a onbranch:topic b \
            'hasconfig:remote.*.url:https://example.com/team/**' c 'gitdir:~/other/' d >> .gitconfig
        printf '[user]\nemail = work@example.com\n' > a; printf '[core]\nautocrlf\n' > b
        printf '[core]\nattributesFile = ~/attributes\n' > c; printf '[user]\nname = Other\n' > d"#,
    );
    let variable = |name: &str| match name {
        "HOME" => Some(home.clone().into()),
        "GIT_CONFIG_NOSYSTEM" => Some("1".into()),
        _ => None,
    };
    let wanted = UserGitSettings {
        name: Some("Pat".into()),
        email: Some("work@example.com".into()),
        ignore_file: Some(home.join(".config/git/ignore")),
        attributes_file: Some(home.join("attributes")),
        line_ends: vec![("autocrlf", "true".into())],
        ..UserGitSettings::default()
    };
    assert_eq!(
        UserGitSettings::read_with(None, RepositoryLayout::at(&home.join("work/p")).as_ref(), &variable),
        wanted
    );
    assert_eq!(UserGitSettings::read_with(None, None, &variable).email.unwrap(), "home@example.com");
    assert_eq!(UserGitSettings::read_with(Some(&home.join("attributes")), None, &variable), UserGitSettings::default());
    assert_eq!(UserGitSettings::read_with(Some(&home.join("missing")), None, &variable).problems.len(), 1);
}

#[test]
fn a_written_value_stays_one_value() {
    let (_folder, base) = scratch("");
    let name = " Pat \"P\" \\ #; \n[core]\n\tpager = x ";
    let settings = UserGitSettings { name: Some(name.into()), ..Default::default() };
    fs::write(base.join("config"), settings.to_config()).unwrap();
    assert_eq!(sh(&base, "git config --file config --list --null"), format!("user.name\n{name}\0"));
    assert_eq!(UserGitSettings::read(Some(&base.join("config")), None), settings);
    let text = String::from_utf8(settings.to_config()).unwrap();
    assert_eq!(UserGitSettings::read(Some(text.as_ref()), None), settings);
}
