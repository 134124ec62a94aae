//! `config`: what it prints for each client, machine and kind of project.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use super::run;
use crate::support::{Client, Scene};

/// The configuration and the advice, for a person whose home is the scene's neighbour.
fn config_with(scene: &Scene, variables: &[(&str, &str)], arguments: &[&str]) -> (String, String) {
    let mut command = scene.command(&[("GIT_CONFIG_NOSYSTEM", "1")]);
    command.env("HOME", &scene.outside).env_remove("XDG_CONFIG_HOME").env_remove("DOCKER_HOST");
    command.env_remove("DOCKER_CONTEXT").env_remove("DOCKER_CONFIG");
    let (code, stdout, stderr) = run(command.envs(variables.iter().copied()).args(["config", "--client"]), arguments);
    assert!(code == 0 && !stderr.is_empty(), "{stderr}");
    (stdout, stderr)
}

fn config(scene: &Scene, arguments: &[&str]) -> String {
    config_with(scene, &[], arguments).0
}

fn entry(printed: &str) -> Value {
    serde_json::from_str::<Value>(printed).unwrap()["mcpServers"]["agent-workspace"].take()
}

fn shell(folder: &Path, script: &str) {
    let identity =
        "git() { command git -c user.name=t -c user.email=t@example.com -c protocol.file.allow=always \"$@\"; }";
    let output =
        Command::new("sh").arg("-ec").arg(format!("{identity}; {script}")).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn config_gives_every_hardening_flag() {
    let scene = Scene::new();
    let options = ["cursor", "--user", "7:8", "--publish", "3000", "--image", "mine:1", "--read-only"];
    let printed: Value = serde_json::from_str(&config(&scene, &options)).unwrap();
    let arguments: Vec<String> =
        serde_json::from_value(printed["mcpServers"]["agent-workspace"]["args"].clone()).unwrap();
    let wanted = format!(
        "run -i --rm --init --memory=2g --cpus={}.0 --pids-limit=256 --cap-drop=ALL \
         --security-opt=no-new-privileges:true --read-only --tmpfs /tmp:size=64m \
         --tmpfs /home/mcpuser/.cache:size=512m --user 7:8 -p 127.0.0.1:3000:3000 -v {}:/workspace:ro -v {}:/state \
         -e MCP_READ_ONLY=true -e MCP_REPLY_WITHIN=38 mine:1",
        std::thread::available_parallelism().unwrap().get().min(2),
        scene.root.display(),
        scene.state.display()
    );
    // With a port to publish, `launch -- docker` stands in front.
    assert_eq!((arguments[0].as_str(), arguments[3..].join(" ")), ("launch", wanted));
}

#[test]
fn config_mounts_the_other_folders_and_minds_who_owns_the_state() {
    let scene = Scene::new();
    let outside = scene.outside.to_str().unwrap();
    let printed = config(&scene, &["cursor", "--allow-read", outside]);
    assert!(printed.contains(&format!("\"{outside}:{outside}:ro\"")), "{printed}");
    let (code, _, stderr) = run(&mut scene.command(&[]), &["config", "--client=cursor", "--allow-write=~/none"]);
    assert!(code == 1 && stderr.contains("MCP_ALLOW_WRITE"), "{stderr}");
    fs::write(scene.state.join("server.log"), "").unwrap();
    assert!(run(&mut scene.command(&[]), &["config", "--client=cursor", "--user=7:8"]).2.contains("chown -R 7:8"));
}

#[test]
fn every_clients_local_configuration_works_whatever_the_folder_is_called() {
    let scene = Scene::new();
    let folder = scene.put("a \"b\" \\ $c: é\x7f/marker", "").parent().unwrap().to_owned();
    for (client, pointer) in [
        ("claude-desktop", "/mcpServers/agent-workspace"),
        ("cursor", "/mcpServers/agent-workspace"),
        ("claude-code", "/mcpServers/agent-workspace"),
        ("vscode", "/servers/agent-workspace"),
        ("codex", "/mcp_servers/agent-workspace"),
        ("openai-agents", "/params"),
    ] {
        let text = config(&scene, &[client, "--local", "--workspace", folder.to_str().unwrap()]);
        let document: Value =
            if client == "codex" { toml::from_str(&text).unwrap() } else { serde_json::from_str(&text).unwrap() };
        let server = document.pointer(pointer).unwrap();
        let mut command = Command::new(server["command"].as_str().unwrap());
        command.args(server["args"].as_array().unwrap().iter().filter_map(Value::as_str)).current_dir("/").env_clear();
        command.envs(server["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
        Client::connect(command.arg("--log-level=error")).call("list_directory", json!({})).ok().says("marker");
    }
}

#[test]
fn passed_variables_are_forwarded_by_name_and_never_printed() {
    let scene = Scene::new();
    for (client, wanted) in [
        ("codex", r#"env_vars = ["GH_TOKEN"]"#),
        ("openai-agents", r#""env_vars""#),
        ("cursor", r#""GH_TOKEN": "${env:GH_TOKEN}""#),
        ("vscode", r#""GH_TOKEN": "${env:GH_TOKEN}""#),
        ("claude-code", r#""GH_TOKEN": "${GH_TOKEN:-}""#),
        ("gemini-cli", r#""GH_TOKEN": "${GH_TOKEN}""#),
        ("claude-desktop", "Add GH_TOKEN to this entry"),
    ] {
        for place in ["--local", "--image=mine"] {
            let (printed, advice) =
                config_with(&scene, &[("GH_TOKEN", "dummy-value")], &[client, place, "--pass-env=GH_TOKEN"]);
            let all = printed + &advice;
            assert!(all.contains(wanted) && !all.contains("dummy-value"), "{all}");
        }
    }
    let (code, stdout, stderr) =
        run(&mut scene.command(&[]), &["config", "--client=codex", "--pass-env=A=dummy-value"]);
    assert!(code == 1 && stdout.is_empty() && !stderr.contains("dummy-value"), "{stderr}");
}

#[test]
fn the_engine_is_kept_and_a_rootless_one_is_understood() {
    let scene = Scene::new();
    let engine = "unix:///run/user/1000/docker.sock";
    let (printed, advice) = config_with(&scene, &[("DOCKER_HOST", engine)], &["cursor"]);
    assert_eq!(entry(&printed)["env"], json!({"DOCKER_HOST": engine}));
    assert!(printed.contains("\"0:0\"") && advice.contains("rootless") && !advice.contains("chown"), "{advice}");

    scene.put("../ws2/.docker/config.json", r#"{"currentContext": "rootless"}"#);
    assert!(config_with(&scene, &[], &["cursor"]).1.contains("rootless"));
    assert!(!config_with(&scene, &[("DOCKER_CONTEXT", "default")], &["cursor"]).1.contains("rootless"));
    assert!(config_with(&scene, &[("DOCKER_HOST", "ssh://far.test")], &["cursor"]).1.contains("another machine"));
}

#[test]
fn a_host_with_one_cpu_is_asked_for_no_more() {
    let scene = Scene::new();
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let mut one = rustix::thread::CpuSet::new();
    one.set((0..).find(|cpu| allowed.is_set(*cpu)).unwrap());
    // A child inherits this thread's affinity.
    let printed = std::thread::scope(|threads| {
        let pinned =
            threads.spawn(|| rustix::thread::sched_setaffinity(None, &one).map(|()| config(&scene, &["cursor"])));
        pinned.join().unwrap().unwrap()
    });
    assert!(printed.contains("--cpus=1.0"), "{printed}");
}

#[test]
fn config_has_no_defaults_of_its_own_for_the_guard() {
    let scene = Scene::new();
    let (printed, advice) = config_with(&scene, &[], &["claude-desktop", "--local"]);
    let variables = &entry(&printed)["env"];
    assert_eq!((&variables["MCP_SECRETS"], &variables["MCP_MAX_REPLY_BYTES"]), (&Value::Null, &json!("1000000")));
    assert!(variables["MCP_COMMAND_SHELL"].is_null());
    assert!(!advice.contains("--secrets"), "{advice}");

    let options = ["cursor", "--secrets=open", "--autorun=report", "--allow-hosts=example.com", "--publish=3000"];
    let (printed, advice) = config_with(&scene, &[("HTTPS_PROXY", "http://me:dummy-pass@localhost:1")], &options);
    for wanted in
        ["MCP_SECRETS=open", "MCP_AUTORUN=report", "MCP_ALLOW_HOSTS=example.com", "MCP_RELAY_PORTS=3000", "HTTPS_PROXY"]
    {
        assert!(printed.contains(&format!("\"{wanted}\"")), "{printed}");
    }
    assert!(!printed.contains("dummy-pass") && !advice.contains("dummy-pass"), "{printed}{advice}");
    assert!(config_with(&scene, &[], &["cursor", "--allow-hosts", ""]).0.contains("MCP_COMMAND_NETWORK=listed"));
    assert_eq!(
        run(&mut scene.command(&[]), &["config", "--client=cursor", "--allow-hosts=a.test", "--network=none"]).0,
        1
    );
}

#[test]
fn each_toolchain_gets_its_build_line() {
    for (files, image) in [
        (&[("Cargo.toml", "")][..], "rust:1.95-slim-bookworm"),
        (
            &[("Cargo.toml", ""), ("rust-toolchain.toml", "[toolchain]\r\nchannel = \"1.90.0\" # msrv\r\n")],
            "rust:1.90.0-slim-bookworm",
        ),
        (&[("web/package.json", "{}"), ("web/.nvmrc", "\u{feff}v22.1.0\n")], "node:22.1.0"),
        (&[("package.json", "{}"), (".nvmrc", "22; rm -rf ~\n")], "node:lts"),
        (&[("go.mod", "module a\n\ngo 1.24.2\n")], "golang:1"),
        (&[("pom.xml", ""), (".java-version", "17.0.2\n")], "maven:3-eclipse-temurin-17"),
        (&[("build.gradle.kts", "")], "gradle:jdk21"),
    ] {
        let scene = Scene::new();
        for (name, content) in files {
            scene.put(name, content);
        }
        let advice = config_with(&scene, &[], &["cursor"]).1;
        assert!(advice.contains(&format!("docker build --build-arg BASE_IMAGE={image} -t ")), "{advice}");
        assert!(!config_with(&scene, &[], &["cursor", "--image=mine"]).1.contains("BASE_IMAGE"));
    }
}

#[test]
fn a_toolchain_image_asks_for_its_own_name() {
    let scene = Scene::new();
    scene.put("Cargo.toml", "");
    let advice = config_with(&scene, &[("AGENT_WORKSPACE_CONTAINER", "1")], &["cursor"]).1;
    assert!(advice.contains("Cargo.toml needs cargo. This image has it, so name it with --image."), "{advice}");
}

#[test]
fn a_release_names_its_published_image() {
    let (printed, _) = config_with(&Scene::new(), &[("AGENT_WORKSPACE_IMAGE", "example.com/ours:1")], &["cursor"]);
    assert_eq!(entry(&printed)["args"].as_array().unwrap().last().unwrap(), "example.com/ours:1");
}

#[test]
fn a_container_gets_the_persons_git_settings_and_no_credentials() {
    let scene = Scene::new();
    let settings = "[user]\nname = Tester\n[core]\nexcludesFile = ~/ignored\n[credential]\nhelper = store\n";
    fs::write(scene.outside.join(".gitconfig"), settings).unwrap();
    fs::write(scene.outside.join("ignored"), ".env\n").unwrap();
    let printed = config(&scene, &["cursor"]);
    assert!(printed.contains("/ignored:/etc/agent-workspace-mcp/ignore:ro"), "{printed}");
    assert!(printed.contains("Tester") && !printed.contains("helper") && !printed.contains(".gitconfig"), "{printed}");
}

#[test]
fn a_git_folder_outside_the_project_is_granted_if_it_names_the_project() {
    let scene = Scene::new();
    let outer = scene.root.join("outer");
    shell(
        &scene.root,
        "git init -q lib; git -C lib commit -q --allow-empty -m a; git init -q outer; cd outer; mkdir part; \
         git commit -q --allow-empty -m a; git worktree add -q ../linked; git submodule add -q ../lib; \
         mkdir ../forged; echo \"gitdir: $PWD/.git\" > ../forged/.git",
    );
    let advised = |folder: &str, more: &[&str]| {
        let folder = scene.root.join(folder);
        config_with(&scene, &[], &[&["cursor", "--workspace", folder.to_str().unwrap()], more].concat())
    };
    for (folder, git_dir, common_dir, kind) in [
        ("linked", ".git/worktrees/linked", ".git", "linked worktree"),
        ("outer/lib", ".git/modules/lib", ".git/modules/lib", "submodule"),
        ("outer/part", ".git", ".git", "larger repository"),
    ] {
        let (printed, advice) = advised(folder, &["--local"]);
        assert_eq!(entry(&printed)["env"]["MCP_GIT_DIR"], outer.join(git_dir).to_str().unwrap());
        assert!(advice.contains(kind), "{advice}");
        let printed = advised(folder, &[]).0;
        for part in ["hooks", "config"].map(|name| outer.join(common_dir).join(name)) {
            assert!(printed.contains(&format!("\"{0}:{0}:ro\"", part.display())), "{printed}");
        }
        assert!(!advised(folder, &["--no-outer-git"]).0.contains(".git"));
    }
    for place in ["--local", "--image=mine"] {
        let (printed, advice) = advised("forged", &[place]);
        assert!(!printed.contains("outer") && advice.contains("--git-dir"), "{printed}{advice}");
    }
    assert!(!advised("outer", &[]).0.contains("MCP_GIT_DIR"));
}

#[test]
fn a_path_in_the_advice_is_one_word_of_a_shell() {
    let scene = Scene::new();
    let git_dir = scene.outside.join("it's $(touch ran) `touch ran` \\");
    assert!(
        Command::new("git")
            .args(["init", "-q", "--separate-git-dir"])
            .args([&git_dir, &scene.root])
            .status()
            .unwrap()
            .success()
    );
    let advice = config_with(&scene, &[], &["cursor"]).1;
    let word = advice.split("add --git-dir ").nth(1).unwrap().lines().next().unwrap();
    shell(&scene.outside, &format!("test -f {word}/HEAD; test ! -e ran"));
}

#[test]
fn a_path_that_a_client_would_expand_is_refused() {
    let scene = Scene::new();
    let folder = scene.put("${env:NAME}/a", "").parent().unwrap().to_owned();
    for (client, expands) in [("cursor", true), ("vscode", true), ("claude-code", true), ("codex", false)] {
        for place in ["--local", "--image=mine"] {
            let options = ["config", "--client", client, place, "--workspace", folder.to_str().unwrap()];
            let (code, stdout, stderr) = run(&mut scene.command(&[]), &options);
            assert_eq!((code == 1, stdout.is_empty(), stderr.contains("would expand")), (expands, expands, expands));
        }
    }
}
