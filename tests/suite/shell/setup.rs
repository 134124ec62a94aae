//! Commands on other people's kernels and mounts, and in their repositories.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
    process::{Command, Stdio},
};

use serde_json::json;

use crate::support::{Client, Scene, eventually};

const IDENTITY: &str = "-c user.name=Test -c user.email=test@example.com";

/// Runs a shell script outside the server.
#[track_caller]
pub(super) fn host(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(super) fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub(super) fn doctor(scene: &Scene, settings: &[(&str, &str)]) -> String {
    String::from_utf8(scene.command(settings).arg("doctor").output().unwrap().stdout).unwrap()
}

/// Builds a library that puts the C statement `rule` before each `syscall(n, a, b, c, ...)` of the server.
fn imitate_kernel(scene: &Scene, rule: &str) -> String {
    let source = format!(
        "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <sys/stat.h>\n#include <sys/syscall.h>\n\
         long syscall(long n, long a, long b, long c, long d, long e, long f) {{\n\
           static long (*real)(long, ...);\n  {rule}\n  if (!real) real = dlsym(RTLD_NEXT, \"syscall\");\n\
           return real(n, a, b, c, d, e, f);\n}}\n"
    );
    fs::write(scene.outside.join("kernel.c"), source).unwrap();
    host(&scene.outside, "cc -shared -fPIC -o kernel.so kernel.c");
    text(&scene.outside.join("kernel.so")).to_owned()
}

/// Landlock accepts a rule on `folder`, which has no effect.
fn ignore_rules_on(scene: &Scene, folder: &Path) -> String {
    let inode = folder.metadata().unwrap().ino();
    let is_on_folder = format!("!fstat(*(int *)(c + 8), &s) && s.st_ino == {inode}ul");
    imitate_kernel(scene, &format!("struct stat s; if (n == SYS_landlock_add_rule && {is_on_folder}) return 0;"))
}

#[test]
fn a_workspace_that_ignores_rules_costs_only_the_folder_above_it() {
    let scene = Scene::new();
    let root = scene.put("share/project/a.txt", "words\n").parent().unwrap().to_owned();
    let library = ignore_rules_on(&scene, &root);
    let settings = [("LD_PRELOAD", &*library), ("MCP_ALLOW_READ", &*library), ("WORKSPACE_ROOT", text(&root))];
    let log = scene.outside.join("stderr");
    let mut client = Client::connect(scene.command(&settings).stderr(fs::File::create(&log).unwrap()));
    client.sh("cat a.txt && mkdir d && mv a.txt d/").done().says("words");
    client.sh(&format!("cat {}/private.txt", text(&scene.outside))).says("denied");
    let status = client.request("resources/read", json!({"uri": "sandbox://status"})).to_string();
    for said in [status, fs::read_to_string(log).unwrap(), doctor(&scene, &settings)] {
        assert!(said.contains("read and write all of the folder that holds the workspace"), "{said}");
    }
    let strict = scene.command(&settings).env("MCP_CONFINE", "require").stdin(Stdio::null()).output().unwrap();
    assert!(!strict.status.success() && String::from_utf8_lossy(&strict.stderr).contains("has no effect"));

    let mut read_only = scene.serve_with(&[&settings[..], &[("MCP_READ_ONLY", "1")]].concat());
    read_only.sh("cat d/a.txt; rm d/a.txt").says("words").says("denied");
}

#[test]
fn a_git_folder_or_an_allowed_one_that_ignores_rules_works_too() {
    let scene = Scene::new();
    let first = format!("git init -q share/main; cd share/main; git {IDENTITY} commit -q --allow-empty -m first");
    host(&scene.outside, &format!("{first}; git worktree add -q ../../../ws; touch ../beside"));
    let (main, git_dir) = (scene.outside.join("share/main"), scene.outside.join("share/main/.git/worktrees/ws"));

    let library = ignore_rules_on(&scene, &main.join(".git"));
    let settings = [("LD_PRELOAD", &*library), ("MCP_ALLOW_READ", &*library), ("MCP_GIT_DIR", text(&git_dir))];
    let mut client = scene.serve_with(&settings);
    client.sh("git commit -q --allow-empty -m second").done();
    client.sh("cat ../ws2/share/beside").says("denied");
    assert!(doctor(&scene, &settings).contains("read and write all of the folder that holds an allowed folder"));
    client.close();

    let allowed = format!("{}:{}", ignore_rules_on(&scene, &main), text(&main));
    let settings = [("LD_PRELOAD", &*library), ("MCP_ALLOW_READ", &*allowed)];
    let mut client = scene.serve_with(&settings);
    client.sh("ls -a ../ws2/share/main").done().says(".git");
    client.sh("touch ../ws2/share/main/new").says("denied");
    client.sh("cat ../ws2/private.txt").says("denied");
    assert!(doctor(&scene, &settings).contains("can read all of the folder that holds an allowed folder"));
}

#[test]
fn a_rule_that_opens_the_state_folder_ends_the_trust_in_it() {
    let scene = Scene::new();
    let library = ignore_rules_on(&scene, &scene.root);
    scene.serve_with(&[("LD_PRELOAD", &library)]).sh("true").done();
    let allow = || {
        scene
            .command(&[("MCP_COMMAND_NETWORK", "listed")])
            .args(["allow", "example.com"])
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(!allow());
    scene.serve().sh("true").done();
    assert!(allow());
}

#[test]
fn a_home_that_ignores_rules_moves_and_the_state_folder_stays_closed() {
    let scene = Scene::new();
    fs::create_dir(scene.state.join("home")).unwrap();
    let library = ignore_rules_on(&scene, &scene.state.join("home"));
    let temporary = tempfile::tempdir().unwrap();
    let settings = [("LD_PRELOAD", &*library), ("MCP_ALLOW_READ", &*library), ("TMPDIR", text(temporary.path()))];
    let mut client = scene.serve_with(&settings);
    client.sh("touch ~/a && git config user.name").done();
    client.sh("ls ../state").says("denied");
    assert!(doctor(&scene, &settings).contains("HOME is in the temporary folder"));
}

#[test]
fn the_first_landlock_says_why_a_rename_fails() {
    let scene = Scene::new();
    let library = imitate_kernel(&scene, "if (n == SYS_landlock_create_ruleset && a == 0 && (int)c == 1) return 1;");
    let settings = [("LD_PRELOAD", &*library), ("MCP_ALLOW_READ", &*library)];
    let rename = "git init -q && mkdir d && touch a && git add a; git mv a d/";
    scene.serve_with(&settings).sh(rename).says("cross-device").says("5.19").says("MCP_CONFINE");
    assert!(doctor(&scene, &settings).contains("5.19"));
}

#[test]
fn allowed_paths_that_are_made_again_or_later_stay_allowed() {
    let scene = Scene::new();
    host(&scene.outside, "mkdir dist && echo one > dist/f && echo one > file");
    let [dist, file, later] = ["dist", "file", "later"].map(|name| text(&scene.outside.join(name)).to_owned());
    let mut client = scene.serve_with(&[("MCP_ALLOW_READ", &format!("{dist}:{file}")), ("MCP_ALLOW_WRITE", &later)]);
    client.sh("cat ../ws2/dist/f ../ws2/file").done().says("one\none");
    host(&scene.outside, "rm -r dist && mkdir dist later && echo two > dist/f && echo two > new && mv new file");
    client.sh("cat ../ws2/dist/f ../ws2/file && touch ../ws2/later/a").done().says("two\ntwo");
}

#[test]
fn an_allowed_path_that_a_command_turns_into_a_link_opens_nothing() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_ALLOW_WRITE", text(&scene.root.join("out")))]);
    client.sh("ln -s ../ws2 out").done();
    client.sh("cat ../ws2/private.txt").says("denied");
}

#[test]
fn commands_follow_a_replaced_workspace_and_name_a_deleted_one() {
    let scene = Scene::new();
    let mut client = scene.serve();
    client.sh("true").done();
    host(scene.base.path(), "mv ws old && mkdir ws");
    client.sh("touch new; touch ../old/stale").says("denied");
    assert!(scene.has("new"));
    fs::remove_dir_all(&scene.root).unwrap();
    client.sh("true").refused().says("deleted");
}

#[test]
fn a_command_sets_the_limits_of_its_own_processes_only() {
    let scene = Scene::new();
    let mut client = scene.serve();
    client.sh("prlimit --pid $$ --nofile=77:77 && ulimit -n").done().says("\n77\n");
    client.sh("prlimit --pid $PPID --core=0:0").says("not permitted");
}

#[test]
fn a_file_size_limit_spares_the_server_and_not_its_commands() {
    let scene = Scene::new();
    let mut client = scene.serve();
    host(&scene.root, &format!("prlimit --pid {} --fsize=200000", client.process.id()));
    client.call("write_file", json!({"filepath": "a", "content": "x".repeat(300_000)})).refused();
    client.sh("seq 100000").done().says("100000");
    client.sh("exec head -c 300000 /dev/zero > b").says(&format!("[Exit code: {}]", 128 + libc::SIGXFSZ));
}

#[test]
fn commands_get_the_persons_git_settings_and_no_helper() {
    let scene = Scene::new();
    let config = format!(
        "[user]\nname = Test\nemail = home@example.com\n[core]\nexcludesFile = ~/ignore\nautocrlf = input\n\
         [credential]\nhelper = private-words\n[includeIf \"gitdir:{}/\"]\npath = work\n",
        text(&scene.root)
    );
    fs::write(scene.outside.join(".gitconfig"), config).unwrap();
    let files = "echo .env > ignore; printf '[user]\nemail = work@example.com\n' > work
        mkdir -p .config/git; echo '*.bin -diff' > .config/git/attributes";
    host(&scene.outside, files);
    // As a command left it.
    let old = "[alias]\n\tst = status\n";
    fs::create_dir(scene.state.join("home")).unwrap();
    fs::write(scene.state.join("home/.gitconfig"), old).unwrap();
    host(&scene.root, "git init -q; touch .env a.bin");

    let mut client = scene.serve_with(&[("HOME", text(&scene.outside)), ("XDG_CONFIG_HOME", "")]);
    client.sh("git add -A && git commit -qm first && git st && git check-attr diff a.bin").done().says("diff: unset");
    assert_eq!(host(&scene.root, "git ls-files; git log --format=%ae"), "a.bin\nwork@example.com\n");
    client.sh("git config -l; grep -r '' ~").done().says("core.autocrlf=input").omits("private-words");
    client.sh("git config --global user.name Own && git config user.name").done().says("\nOwn\n");
    host(&scene.outside, "git config -f work user.email new@example.com");
    eventually("the change arrives", || client.sh("git config user.email").text.contains("new@").then_some(()));
    client.sh("git st").done();
}

#[test]
fn a_global_file_that_a_variable_names_is_copied_like_the_usual_one() {
    let scene = Scene::new();
    let config = scene.put("../ws2/config", "[user]\nname = Test\n[credential]\nhelper = private-words\n");
    let mut client = scene.serve_with(&[("GIT_CONFIG_GLOBAL", text(&config))]);
    client.sh("git config -l").done().says("user.name=Test").omits("private-words");
}

#[test]
fn an_ignore_file_that_commands_can_replace_is_not_copied() {
    let scene = Scene::new();
    let config = scene.outside.join("config");
    fs::write(&config, format!("[core]\nexcludesFile = {}/ignore\n", text(&scene.root))).unwrap();
    symlink(scene.outside.join("private.txt"), scene.root.join("ignore")).unwrap();
    scene.serve_with(&[("MCP_GIT_CONFIG", text(&config))]).sh("grep -r '' ~").done().omits("private-words");
}

/// Makes `ws2` a repository, and runs `script` there to put a workspace at `ws2/inner`.
fn assert_git_works_only_with_the_setting(script: &str, git_dir: &str, kind: &str) {
    let scene = Scene::new();
    let first = format!("echo '*.log' > .gitignore; git init -q; git add .; git {IDENTITY} commit -qm first");
    host(&scene.outside, &format!("{first}; {script}"));
    let (root, git_dir) = (scene.outside.join("inner"), scene.outside.join(git_dir));
    let without = [("WORKSPACE_ROOT", text(&root))];
    scene.serve_with(&without).sh("git log").says(kind).says("MCP_GIT_DIR").says("MCP_ALLOW_").omits("first");
    assert!(doctor(&scene, &without).contains("MCP_GIT_DIR"));

    let with = [without[0], ("MCP_GIT_DIR", text(&git_dir))];
    assert!(!doctor(&scene, &with).contains("MCP_GIT_DIR"));
    let mut client = scene.serve_with(&with);
    let work = "touch a a.log && git add . && git commit -qm second && echo b > a && git stash -q -- a && git stash pop -q \
                && git branch b && git branch -qd b && git ls-files";
    assert_eq!(client.sh(work).done().omits("denied").text.lines().filter(|line| line.starts_with('a')).count(), 1);
    client.sh("cat ../private.txt").says("denied");
    client.sh("touch ../new").says("denied");
    client.sh("echo x > $(git rev-parse --git-path hooks)/pre-commit; git config core.fsmonitor x").says("held-");
    host(&root, "test ! -e $(git rev-parse --git-path hooks)/pre-commit; test -z \"$(git config core.fsmonitor)\"");
}

#[test]
fn git_works_in_a_linked_worktree() {
    assert_git_works_only_with_the_setting("git worktree add -q inner", ".git/worktrees/inner", "linked worktree");
}

#[test]
fn git_works_in_a_submodule() {
    let add = "git -c protocol.file.allow=always submodule add -q ./ inner";
    assert_git_works_only_with_the_setting(add, ".git/modules/inner", "submodule");
}

#[test]
fn git_works_in_a_subfolder() {
    assert_git_works_only_with_the_setting("mkdir inner", ".git", "subfolder");
}

#[test]
fn a_git_file_that_a_command_wrote_opens_nothing() {
    let scene = Scene::new();
    host(&scene.outside, "git init -q");
    scene.serve().sh("echo 'gitdir: ../ws2/.git' > .git").done();
    scene.serve().sh("cat ../ws2/.git/config").says("denied");
}

#[test]
fn a_missing_builtin_or_toolchain_gets_a_hint() {
    let scene = Scene::new();
    for from_dash in ["source: not found", "[[: not found", "set: Illegal option -o pipefail"] {
        scene.serve().sh(&format!("echo 'sh: 1: {from_dash}'; exit 127")).says("MCP_COMMAND_SHELL");
    }
    let build = json!({"command": "cargo build", "env": {"PATH": "/nowhere"}});
    scene.serve().call("run_bash", build.clone()).says("127").omits("BASE_IMAGE");
    scene.serve_with(&[("AGENT_WORKSPACE_CONTAINER", "1")]).call("run_bash", build).says("no cargo").says("BASE_IMAGE");
}

#[test]
fn sqlite_has_a_temporary_folder() {
    let scene = Scene::new();
    let sort = "import sqlite3; sqlite3.connect('').executescript('pragma cache_size = 10; create table t as \
                with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000) \
                select randomblob(1000) a from n; create index i on t(a)')";
    let mut client = Client::connect(scene.command(&[]).env_remove("TMPDIR").stderr(Stdio::null()));
    client.call("run_bash", json!({"command": "python3", "stdin": sort})).done();
}

#[test]
fn a_temporary_folder_in_the_home_is_emptied_by_its_last_server() {
    let (scene, in_tmp) = (Scene::new(), tempfile::tempdir_in("/tmp").unwrap());
    let settings = [("WORKSPACE_ROOT", text(in_tmp.path())), ("MCP_READ_ONLY", "1")];
    let [mut first, mut second] = [(); 2].map(|()| scene.serve_with(&settings));
    first.sh("rmdir $TMPDIR").done();
    first.sh("mkdir $TMPDIR/d && touch $TMPDIR/d/kept").done();
    second.sh("true").done();
    first.close();
    second.sh("ls $TMPDIR/d").done().says("kept");
    second.close();
    assert_eq!(fs::read_dir(scene.state.join("home/tmp")).unwrap().count(), 0);
}
