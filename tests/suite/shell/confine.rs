//! What a command can and cannot reach. Each test holds a promise of `docs/safety.md`.

use std::{
    fs,
    net::TcpListener,
    os::unix::{net::UnixListener, process::CommandExt},
    process::{Command, Stdio},
};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use crate::support::{Client, Scene};

fn in_force(doctor: &mut Command, name: &str) -> bool {
    let report: Value = serde_json::from_slice(&doctor.args(["doctor", "--json"]).output().unwrap().stdout).unwrap();
    report["protections"].as_array().unwrap().iter().any(|each| each["name"] == name && each["in_force"] == true)
}

#[track_caller]
fn assert_denied(client: &mut Client, command: &str) {
    let reply = client.sh(command).ok().omits("[Exit code: 0]").omits("private-words");
    assert!(reply.text.contains("denied") || reply.text.contains("not permitted"), "{command}: {}", reply.text);
}

#[test]
fn files_outside_are_out_of_reach() {
    let scene = Scene::new();
    let mut client = scene.serve();
    for command in [
        "cat ../ws2/private.txt",
        "ls ..",
        "touch ../ws2/new",
        "ln -s ../ws2/private.txt link; cat link",
        "mv ../ws2/private.txt .",
        "echo x >> ../state/server.log",
        "ls $HOME/..",
        "touch /usr/new",
    ] {
        assert_denied(&mut client, command);
    }
    client.sh("cat ../ws2/private.txt").says("MCP_ALLOW_READ");
    client.sh("mkdir d && touch d/a ~/kept && mv d/a b && rm $(mktemp) && head -c1 /dev/urandom >/dev/null").done();
    scene.serve().sh("test -e ~/kept").done();
}

#[test]
fn settings_open_more_folders() {
    let scene = Scene::new();
    let outside = scene.outside.to_str().unwrap();
    let mut client = scene.serve_with(&[("MCP_ALLOW_READ", outside)]);
    client.sh("cat ../ws2/private.txt").done().says("private-words");
    assert_denied(&mut client, "touch ../ws2/new");
    scene.serve_with(&[("MCP_ALLOW_WRITE", &format!("/nowhere:{outside}"))]).sh("touch ../ws2/new").done();
}

#[test]
fn toolchains_in_the_home_folder_run_and_the_rest_of_it_is_closed() {
    let scene = Scene::new();
    let setup = "mkdir -p .local/lib/python3.0 .local/share/uv/python/a/bin .tool/bin .tool/lib .cargo/bin .local/bin .local/share && cp /bin/cat .tool/bin/tool
        cp /bin/cat .local/share/uv/python/a/bin/python3.0
        echo library > .tool/lib/data
        for each in .tool/token .cargo/credentials.toml .local/share/keyring; do cp private.txt $each; done
        printf '[user]\nname = Some One\n[alias]\nname = private-words\n' > .gitconfig";
    assert!(Command::new("sh").args(["-ec", setup]).current_dir(&scene.outside).status().unwrap().success());
    let home = scene.outside.to_str().unwrap();
    let path = format!("{home}:{home}/.tool/bin:{home}/.cargo/bin:{home}/.local/bin:/usr/bin:/bin");
    let mut client = scene.serve_with(&[("HOME", home), ("PATH", &path)]);
    client.sh("tool ../ws2/.tool/lib/data").done().says("library");
    client.sh("python3.0 /dev/null && ls $PYTHONUSERBASE/lib").done().says("python3.0");
    client.sh("git config user.name; cat ~/.gitconfig").done().says("\nSome One\n").omits("private-words");
    for file in ["private.txt", ".tool/token", ".cargo/credentials.toml", ".local/share/keyring"] {
        assert_denied(&mut client, &format!("cat ../ws2/{file}"));
    }
}

#[test]
fn links_planted_beside_a_folder_on_path_open_nothing() {
    let scene = Scene::new();
    let path = format!("{}/.venv/bin:/usr/bin:/bin", scene.root.display());
    let plant = "mkdir -p .venv/bin && ln -s ../../ws2 .venv/lib && ln -s ../../../ws2/private.txt .venv/bin/x";
    scene.serve_with(&[("PATH", &path)]).sh(plant).done();
    assert_denied(&mut scene.serve_with(&[("PATH", &path)]), "cat ../ws2/private.txt");
}

#[test]
fn the_server_cannot_be_inspected_or_signalled() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let server = client.process.id();
    assert_denied(&mut client, &format!("cat /proc/{server}/environ"));
    assert_denied(&mut client, &format!("echo x > /proc/{server}/fd/1"));
    assert_denied(
        &mut client,
        &format!("python3 -c 'import resource as r; r.prlimit({server}, r.RLIMIT_CORE, (0, 0))'"),
    );
    for target in [&server.to_string(), "$PPID"] {
        let reached = client.sh(&format!("kill -0 {target}")).text.starts_with("[Exit code: 0]");
        assert_eq!(reached, !in_force(&mut scene.command(&[]), "signals"));
    }
}

#[test]
fn a_command_has_no_privileges() {
    let scene = Scene::new();
    let reply = scene.serve().sh("grep -E 'Cap(Prm|Eff|Amb)|NoNewPrivs' /proc/self/status | cut -f2");
    assert_eq!(reply.text, format!("[Exit code: 0]\n{}1\n", "0000000000000000\n".repeat(3)));
}

#[test]
fn other_programs_sockets_are_closed_where_doctor_says_so() {
    let scene = Scene::new();
    let _listeners = [&scene.outside, &scene.root].map(|folder| UnixListener::bind(folder.join("socket")).unwrap());
    let connect = |path| format!("python3 -c 'import socket as s; s.socket(s.AF_UNIX).connect(\"{path}\")'");
    let mut client = scene.serve();
    client.sh(&connect("socket")).done();
    let reached = client.sh(&connect("../ws2/socket")).text.starts_with("[Exit code: 0]");
    assert_eq!(reached, !in_force(&mut scene.command(&[]), "sockets"));
}

#[test]
fn secrets_stay_out_of_the_environment() {
    let scene = Scene::new();
    let variables = [("my_api_key", "hidden"), ("A_TOKEN", "passed"), ("COLOUR", "teal"), ("MCP_PASS_ENV", "A_TOKEN")];
    let git = [("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "a.b"), ("GIT_CONFIG_VALUE_0", "hidden")];
    // Masking would hide a value that got through.
    let mut client = scene.serve_with(&[&variables[..], &git, &[("MCP_SECRETS", "open")]].concat());
    client.sh("env && git config -l").done().says("=passed").says("=teal").omits("=hidden");
}

#[test]
fn the_network_can_be_switched_off() {
    let scene = Scene::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let python = |code: &str| format!("python3 -c 'import ctypes, socket as s; {code}'");
    let connect = python(&format!("s.create_connection((\"127.0.0.1\", {}))", listener.local_addr().unwrap().port()));
    scene.serve().sh(&connect).done();
    let mut client = scene.serve_with(&[("MCP_COMMAND_NETWORK", "off")]);
    client.sh(&connect).says("not permitted").says("MCP_COMMAND_NETWORK");
    assert_denied(&mut client, &python("s.socket(type=s.SOCK_DGRAM)"));
    assert_denied(&mut client, &python("s.socket(s.AF_INET6)"));
    let ring = format!("print(ctypes.CDLL(None).syscall({}, 1, bytes(120)))", libc::SYS_io_uring_setup);
    assert_eq!(client.sh(&python(&ring)).text, "[Exit code: 0]\n-1\n");
    assert!(in_force(&mut scene.command(&[("MCP_COMMAND_NETWORK", "off")]), "network"));
    client.sh(&python("s.socketpair(); s.socket(s.AF_UNIX)")).done();
}

#[test]
fn a_read_only_workspace_stays_as_it_is_even_inside_tmp() {
    let (scene, in_tmp) = (Scene::new(), tempfile::tempdir_in("/tmp").unwrap());
    for root in [&scene.root, in_tmp.path()] {
        fs::write(root.join("a.txt"), "kept\n").unwrap();
        let mut client = scene.serve_with(&[("MCP_READ_ONLY", "true"), ("WORKSPACE_ROOT", root.to_str().unwrap())]);
        client.call("write_file", json!({"filepath": "b", "content": ""})).refused();
        for command in ["rm a.txt", "echo x > a.txt", "mv a.txt b", "mkdir d"] {
            assert_denied(&mut client, command);
        }
        client.sh("cat a.txt && rm $(mktemp)").done().says("kept");
    }
}

#[test]
fn without_landlock_the_server_says_what_is_missing() {
    let scene = Scene::new();
    let on_old_kernel = |settings: &[(&str, &str)]| {
        let (missing, architecture) = (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH.try_into());
        let calls = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
        let filter = SeccompFilter::new(calls, SeccompAction::Allow, missing, architecture.unwrap()).unwrap();
        let filter = BpfProgram::try_from(filter).unwrap();
        let mut command = scene.command(settings);
        // SAFETY: installing a filter takes two system calls and no allocation.
        unsafe {
            command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error()))
        };
        command
    };
    assert!(!in_force(&mut on_old_kernel(&[]), "files") && in_force(&mut on_old_kernel(&[]), "privileges"));
    let log = on_old_kernel(&[]).stdin(Stdio::null()).output().unwrap();
    assert!(log.status.success() && String::from_utf8_lossy(&log.stderr).contains("Landlock is unavailable"));
    let strict = on_old_kernel(&[("MCP_CONFINE", "require")]).stdin(Stdio::null()).output().unwrap();
    assert!(!strict.status.success() && String::from_utf8_lossy(&strict.stderr).contains("MCP_CONFINE"));

    let mut client = Client::connect(on_old_kernel(&[]).stderr(Stdio::null()));
    client.sh("cat ../ws2/private.txt").done();
    let server = client.process.id();
    assert_denied(&mut client, &format!("cat /proc/{server}/environ"));
    let mut read_only = Client::connect(on_old_kernel(&[("MCP_READ_ONLY", "1")]).stderr(Stdio::null()));
    read_only.sh("touch a").refused().says("MCP_READ_ONLY");
}

#[test]
fn cargo_and_git_work_confined() {
    let scene = Scene::new();
    let build =
        "cargo init -q --name demo --vcs git && cargo run -q && git add -A && git commit -qm first && git ls-files";
    scene
        .serve()
        .call("run_bash", json!({"command": build, "timeout": 170}))
        .done()
        .says("Hello, world!")
        .says("main.rs");
}

#[test]
#[ignore = "needs uv and a package index"]
fn uv_and_pytest_work_confined() {
    let scene = Scene::new();
    scene.put("test_it.py", "def test_it(tmp_path):\n    (tmp_path / 'a').touch()\n");
    let test = "uv init -q --bare && uv add -q --dev pytest && uv run pytest -q";
    scene.serve().call("run_bash", json!({"command": test, "timeout": 170})).done().says("1 passed");
}
