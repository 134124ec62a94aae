//! The real image on a Docker engine, under the hardening flags. `IMAGE` names it.

mod guard;

use std::{
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    review::Page,
    support::{Client, Scene, engine::project_image},
};

/// As people have them in their configurations. They must keep working unchanged.
const FLAGS: &str = "run -i --rm --init --memory=2g --cpus=2.0 --pids-limit=256 --cap-drop=ALL \
    --security-opt=no-new-privileges:true --read-only --tmpfs /tmp:size=64m --tmpfs /home/mcpuser/.cache:size=512m";

/// Root runs it as a UID that the image has never heard of. Anyone else could not clean up after that.
fn user() -> String {
    match (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw()) {
        (0, _) => "4321:4321".to_owned(),
        (uid, gid) => format!("{uid}:{gid}"),
    }
}

fn contained(scene: &Scene, more: &str) -> Client {
    contained_in(&project_image(), scene, more)
}

fn contained_in(image: &str, scene: &Scene, more: &str) -> Client {
    std::fs::set_permissions(&scene.root, PermissionsExt::from_mode(0o777)).unwrap();
    let mut docker = Command::new("docker");
    docker.args(FLAGS.split_whitespace()).args(more.split_whitespace()).args(["--user", &user(), "-v"]);
    Client::connect(docker.arg(format!("{}:/workspace", scene.root.display())).arg(image).stderr(Stdio::null()))
}

fn printed_by(config: &mut Command) -> Vec<String> {
    let printed: Value = serde_json::from_slice(&config.output().unwrap().stdout).unwrap();
    serde_json::from_value(printed["mcpServers"]["agent-workspace"]["args"].clone()).unwrap()
}

#[test]
#[ignore = "needs Docker"]
fn the_image_is_hardened_and_useful_with_any_uid() {
    let scene = Scene::new();
    let mut client = contained(&scene, "--network none -e MCP_CONFINE=require");
    client
        .sh("/app/agent-workspace-mcp --version && ! touch /app/x && test -z \"$(find /usr /app -perm /6000 -type f)\"")
        .done();
    client
        .sh("which python uv uvx ruff git git-lfs curl jq make patch tree fd rg zip unzip tar && [[ $(echo {1..2}) == '1 2' ]]")
        .done();
    client.sh("whoami && python -c 'import getpass; getpass.getuser()' && ls /").done();
    client.sh("git init -q . && touch a && git add -A && git commit -qm a && git config --global a.b c").done();
    assert_eq!(client.sh("git ls-files; git status --short").text, "[Exit code: 0]\na\n");
    client.sh("rm -rf .mcp").says("is the state folder");
    std::fs::remove_dir_all(scene.root.join(".mcp")).unwrap();
    client.sh("git config user.name && touch ~/again").done();
    assert!(client.close().success() && scene.has(".mcp/server.log"));
}

#[test]
#[ignore = "needs Docker and a package index"]
fn uv_installs_native_packages_and_spares_the_hosts_environment() {
    let scene = Scene::new();
    scene.put(".venv/pyvenv.cfg", "home = /elsewhere\n");
    scene
        .put("s.py", "# /// script\n# dependencies = [\"numpy\"]\n# ///\nimport numpy\nprint(numpy.arange(5).sum())\n");
    let mut client = contained(&scene, "--network host");
    client.sh("uv init -q && uv add six && uv run python -c 'import six'").done().omits("warning");
    client.sh("uv run -q s.py && uvx -q pyflakes --version").done().says("\n10\n");
    scene.holds(".venv/pyvenv.cfg", "home = /elsewhere\n");
}

#[test]
#[ignore = "needs Docker"]
fn the_server_outlives_exhaustion_and_names_the_limit() {
    let scene = Scene::new();
    let mut client = contained(&scene, "--network none --memory=256m --memory-swap=256m");
    client.sh("python -c 'x = b\"x\" * (1 << 30)'").ok().says("memory limit of 256 MiB");
    client.sh("head -c 100000000 /dev/zero > /tmp/fill").ok().says("/tmp has 0 of 64 MiB free");
    let storm = "rm -f /tmp/fill; for i in $(seq 400); do sleep 600 & done; wait";
    // A loaded machine may not reach the limit within the first time-out.
    let mut replies =
        [5, 15, 45].into_iter().map(|it| client.call("run_bash", json!({"command": storm, "timeout": it})));
    let reply = replies.find(|reply| reply.text.contains("process limit of 256")).expect("the limit is named");
    if !reply.text.contains("timed out") {
        // Bash gave up first, and what it had started went on as a job.
        client.call("cancel_job", json!({"job_id": reply.id("job")})).ok();
    }

    let hog = "import os, time\nwhile True:\n try: os.fork() or (time.sleep(600), os._exit(0))\n except OSError: print('full'); time.sleep(600)";
    let job = client.call("run_bash", json!({"command": "exec python", "stdin": hog, "background": true})).id("job");
    client.call("poll_job", json!({"job_id": job, "wait": 60})).says("full");
    client.sh("true").refused().says("process limit");
    client.call("write_file", json!({"filepath": "a.txt", "content": "needle"})).ok();
    client.call("search_content", json!({"pattern": "needle"})).ok().says("a.txt");
    client.call("cancel_job", json!({"job_id": job})).ok();
    client.sh("true").done();
}

#[test]
#[ignore = "needs Docker"]
fn no_zombies_gather_without_an_init() {
    let scene = Scene::new();
    let mut client = contained(&scene, "--network none --init=false");
    client.sh("(setsid true &); (true &); sleep 0.5").done();
    client.call("run_bash", json!({"command": "(setsid sleep 600 &); sleep 600", "timeout": 1})).refused();
    client.sh("ps -e -o stat=,comm=").done().omits("Z").omits("sleep");
}

#[test]
#[ignore = "needs Docker"]
fn a_person_undoes_on_the_host_what_happened_in_configs_container() {
    let scene = Scene::new();
    let root = scene.put("odd: \"name\",/a.txt", "mine\n").parent().unwrap().to_owned();
    let on_host = || {
        let mut command = Command::new(crate::support::BINARY);
        command.current_dir(&root).env("XDG_STATE_HOME", &scene.state);
        command
    };
    let arguments =
        printed_by(on_host().args(["config", "--client", "cursor", "--network", "none", "--image", &project_image()]));
    let mut client = Client::connect(Command::new("docker").args(arguments).stderr(Stdio::null()));
    client.sh("! ls /state && ! cat /state/server.log").done();
    for still_running in [true, false] {
        client.sh("rm a.txt").done().says("1 deleted");
        if !still_running {
            client.close();
        }
        assert!(on_host().arg("undo").output().unwrap().status.success());
        scene.holds(root.join("a.txt"), "mine\n");
    }
    assert_eq!(std::fs::read_dir(&root).unwrap().count(), 1);
}

#[test]
#[ignore = "needs Docker"]
fn config_works_from_the_image() {
    let scene = Scene::new();
    std::fs::set_permissions(&scene.root, PermissionsExt::from_mode(0o777)).unwrap();
    let mut config = Command::new("docker");
    config.args([
        "run",
        "--rm",
        &project_image(),
        "config",
        "--client",
        "claude-desktop",
        "--image",
        &project_image(),
        "--user",
        &user(),
    ]);
    let arguments = printed_by(config.arg("--workspace").arg(&scene.root));
    let volume = arguments.iter().find_map(|each| each.strip_suffix(":/state")).unwrap();
    let mut client = Client::connect(Command::new("docker").args(&arguments).stderr(Stdio::null()));
    let reply = client.sh("touch made");
    client.close();
    assert!(Command::new("docker").args(["volume", "rm", volume]).output().unwrap().status.success());
    reply.done().says("1 added");
    assert!(scene.has("made") && !scene.has(".mcp"));
}

#[test]
#[ignore = "needs Docker"]
fn history_never_fills_a_small_state_disk() {
    let scene = Scene::new();
    let mut client = contained(&scene, "--network none --tmpfs /state:size=8m,mode=1777");
    for _ in 0..6 {
        client.sh("head -c 2500000 /dev/urandom > data").done().says(": data]");
    }
    client.sh("head -c 25000000 /dev/urandom > huge").says("not covered: huge (the history store is full)");
    client.sh("cp data copy; rm data").done();
    client.call("undo_change", json!({})).ok().says("brought back data");
}

#[test]
#[ignore = "needs Docker, and the image built on Rust's as TOOLCHAIN_IMAGE"]
fn a_toolchain_image_builds_and_tests_a_crate_with_any_uid() {
    let image = std::env::var("TOOLCHAIN_IMAGE").unwrap_or_else(|_| "agent-workspace-mcp:rust".to_owned());
    let scene = Scene::new();
    scene.put(
        "Cargo.toml",
        "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n[dependencies]\nitoa = \"1\"\n",
    );
    scene.put(
        "src/lib.rs",
        "/// ```\n/// assert_eq!(demo::text(), \"42\");\n/// ```\n\
         pub fn text() -> String { itoa::Buffer::new().format(42).into() }\n\
         #[test]\nfn works() { assert_eq!(text(), \"42\"); }\n",
    );
    scene.put("rust-toolchain.toml", "[toolchain]\nchannel = \"stable\"\ncomponents = [\"clippy\"]\n");
    let mut client = contained_in(&image, &scene, "--network host -e MCP_CONFINE=require");
    let tested = client.call("run_bash", json!({"command": "cargo test", "timeout": 300})).done();
    assert_eq!(tested.text.matches("1 passed").count(), 2, "the unit test and the doctest: {}", tested.text);
    client
        .sh("which python python3 uv ruff git rg fd make && whoami && test -z \"$(find /usr -perm /6000 -type f)\"")
        .done();
}

#[test]
#[ignore = "needs Docker"]
fn git_works_in_configs_container_wherever_the_repository_lies() {
    let scene = Scene::new();
    let as_the_person = |program: &str, folder: &Path| {
        let mut command = Command::new(program);
        command.current_dir(folder).env("HOME", &scene.outside).env("XDG_STATE_HOME", &scene.state);
        command.env_remove("XDG_CONFIG_HOME");
        command
    };
    let on_host = |folder: &Path, script: &str| {
        let output = as_the_person("sh", folder).args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    on_host(
        &scene.root,
        "git config --global user.name Tester; git config --global user.email tester@example.com; \
         git config --global core.excludesFile '~/ignored'; echo .env > ~/ignored; \
         git init -q lib; git -C lib commit -q --allow-empty -m a; git init -q outer; cd outer; mkdir part; \
         touch top part/a; git -c protocol.file.allow=always submodule add -q ../lib; git add -A; git commit -qm a; \
         git worktree add -q ../linked; git worktree add -q ../other",
    );
    for folder in ["linked", "outer/part", "outer/lib"].map(|name| scene.root.join(name)) {
        let options = ["config", "--client", "cursor", "--network", "none", "--image", &project_image()];
        let arguments = printed_by(as_the_person(crate::support::BINARY, &folder).args(options));
        let mut client = Client::connect(Command::new("docker").args(arguments).stderr(Stdio::null()));
        client.sh("touch new .env && git add -A . && git commit -qam agent && git branch x && git branch -qD x").done();
        client
            .sh("git worktree prune; ! git config alias.x '!true' && ! touch \"$(git rev-parse --git-path hooks)/x\"")
            .done();
        client.close();
        let committed = on_host(&folder, "git show --format=%an --name-status");
        assert!(committed.starts_with("Tester\n\nA\t") && committed.lines().count() == 3, "{committed}");
    }
    on_host(&scene.root.join("other"), "git status");
}

#[test]
#[ignore = "needs Docker"]
fn worktrees_in_the_container_harm_none_outside() {
    let scene = Scene::new();
    let on_host = |script: &str| {
        let status = Command::new("sh").args(["-ec", script]).current_dir(&scene.root).status().unwrap();
        assert!(status.success(), "{script}");
    };
    on_host(
        "git init -q --shared=all; git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m a; \
         git worktree add -q ../side; git worktree add -q nested; chmod -R a+rwX .",
    );
    let mut client = contained(&scene, "--network none");
    client.sh("git worktree prune").says("is the user's");
    client.sh("git worktree repair nested").says("refused");
    client.sh("git worktree add -q --detach fix").says("128").says("would not work for the user");
    client.sh("git worktree add -q --detach $TMPDIR/fix && git worktree remove $TMPDIR/fix").done();
    on_host("git -C ../side status -s; git -C nested status -s; test ! -e fix; test $(ls .git/worktrees | wc -l) = 2");
}

#[test]
#[ignore = "needs Docker"]
fn the_temporary_folder_holds_more_than_tmp_and_lies_outside_the_project() {
    for (state, mebibytes) in [(false, 100), (true, 600)] {
        let scene = Scene::new();
        std::fs::set_permissions(&scene.state, PermissionsExt::from_mode(0o777)).unwrap();
        let mount = if state { format!("-v {}:/state", scene.state.display()) } else { String::new() };
        let mut client = contained(&scene, &format!("--network none {mount}"));
        client.sh(&format!("cd $(mktemp -d) && fallocate -l {mebibytes}M big && pwd")).done().omits("/workspace");
        client.close();
    }
}

#[test]
#[ignore = "needs Docker, and the static binary that the Dockerfile builds"]
fn names_are_looked_up_without_the_hosts_modules() {
    let scene = Scene::new();
    let sources = scene.put("nsswitch.conf", "hosts: resolve [!SUCCESS=return] files\npasswd: files unknown\n");
    scene.put("page", "near-words");
    let listed = "-e MCP_COMMAND_NETWORK=listed -e MCP_ALLOW_HOSTS=near.test:8123 --add-host near.test:127.0.0.1";
    let mut client =
        contained(&scene, &format!("--network none {listed} -v {}:/etc/nsswitch.conf:ro", sources.display()));
    client.call("run_bash", json!({"command": "python -m http.server -b 127.0.0.1 8123", "background": true})).ok();
    client
        .sh("curl -fsS --retry 20 --retry-delay 1 --retry-all-errors http://near.test:8123/page")
        .done()
        .says("near-words");
}

#[test]
#[ignore = "needs Docker"]
fn the_review_page_is_served_from_the_image() {
    let scene = Scene::new();
    std::fs::set_permissions(&scene.state, PermissionsExt::from_mode(0o777)).unwrap();
    let state = format!("-v {}:/state", scene.state.display());
    contained(&scene, &format!("--network none {state}")).sh("echo words > made.txt").done();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (root, image, user) = (scene.root.display(), project_image(), user());
    let line = format!(
        "run --rm --user {user} -p 127.0.0.1:{port}:{port} -v {root}:/workspace {state} {image} review --port {port}"
    );
    let mut page = Page::start(Command::new("docker").args(line.split(' ')));
    let overview = page.post("/look", json!({"show": "overview", "from": 0}));
    page.post("/act", json!({"do": "drop_all", "newest": overview["newest"]}));
    page.terminate();
    assert!(overview["html"].as_str().unwrap().contains("made.txt") && !scene.has("made.txt"));
}
