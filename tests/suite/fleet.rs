//! The fleet's tools: what needs no engine, and then what is particular to Docker.

mod both_engines;
mod docker_api;
mod every_tool;
mod kubernetes;
mod recovery;

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{
    Client, Scene,
    engine::{PLAIN_IMAGE, Site, docker, inspect},
    eventually,
};

fn without_engine(scene: &Scene, settings: &[(&str, &str)]) -> std::process::Command {
    let mut command = scene.command(settings);
    command.arg("fleet").env("DOCKER_HOST", format!("unix://{}/no.sock", scene.outside.display()));
    command
}

#[test]
fn workspace_tools_are_offered_with_a_sandbox_argument() {
    let scene = Scene::new();
    let tools = |settings| Client::connect(without_engine(&scene, settings).stderr(Stdio::null())).tools();
    let find = |tools: &[Value], name: &str| tools.iter().find(|tool| tool["name"] == name).cloned();
    let all = tools(&[]);
    for name in ["read_file", "run_bash", "list_jobs", "stat_path", "run_sandbox_code"] {
        assert_eq!(find(&all, name).unwrap()["inputSchema"]["required"][0], "sandbox", "{name}");
    }
    assert!(find(&all, "run_bash").unwrap()["description"].as_str().unwrap().contains("bash, or /bin/sh in an image"));
    let read_only = tools(&[("MCP_READ_ONLY", "true")]);
    assert!(find(&read_only, "write_file").is_none() && find(&read_only, "stop_sandbox").is_some());
    assert!(find(&tools(&[("MCP_TOOLSETS", "core")]), "stat_path").is_none());
}

#[test]
fn what_is_not_allowed_is_refused_before_the_engine_is_asked() {
    let scene = Scene::new();
    let mut fleet = Client::connect(without_engine(&scene, &[]).stderr(Stdio::null()));
    for (arguments, cause) in [
        (json!({"network": true}), "MCP_ALLOW_NETWORK"),
        (json!({"as_root": true}), "MCP_ALLOW_ROOT"),
        (json!({"image": "docker.io.example.com/debian"}), "MCP_ALLOWED_REGISTRIES"),
        (json!({"image": "debian --privileged"}), "'image' is invalid"),
        (json!({"mounts": ["/:/host"]}), "Unknown argument"),
        (json!({"ttl_s": 0}), "'ttl_s' is invalid"),
        (json!({"alias": "two\nlines"}), "one line"),
        (json!({"alias": "sb-0123456789ab"}), "another alias"),
        (json!({"alias": "fine"}), "engine cannot be reached"),
    ] {
        fleet.call("initialize_sandbox", arguments).refused().says(cause).omits("no.sock");
    }
    fleet.sh_in("nobody", "true").refused().says("No sandbox is named 'nobody'");
    assert_eq!(fleet.status()["engine"]["reachable"], false);
    assert!(fleet.sandboxes().is_empty() && fleet.close().success());
}

#[test]
fn two_fleets_cannot_share_a_database() {
    let scene = Scene::new();
    let _first = Client::connect(without_engine(&scene, &[]).stderr(Stdio::null()));
    let second = without_engine(&scene, &[]).output().unwrap();
    let complaint = String::from_utf8_lossy(&second.stderr);
    assert!(!second.status.success() && complaint.contains("MCP_STATE_DB") && complaint.contains("another fleet"));
}

#[test]
#[ignore = "needs Docker"]
fn every_container_is_hardened() {
    let site = Site::new();
    let mut fleet = site.start(&[
        ("MCP_ALLOW_ROOT", "true"),
        ("MCP_SANDBOX_MEMORY", "300m"),
        ("MCP_SANDBOX_CPUS", "0.5"),
        ("MCP_BEARER_TOKEN", "open-sesame"),
        ("COMMAND_TIMEOUT", "33"),
    ]);
    for as_root in [false, true] {
        let id = fleet.sandbox(json!({"image": PLAIN_IMAGE, "as_root": as_root}));
        let container = inspect(&id);
        let wanted = json!({
            "Init": true, "CapDrop": ["ALL"], "SecurityOpt": ["no-new-privileges:true"], "ReadonlyRootfs": true,
            "Memory": 300 << 20, "NanoCpus": 500_000_000, "PidsLimit": 256, "NetworkMode": "none", "Binds": null,
            "MemorySwap": 300 << 20,
        });
        wanted.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&container["HostConfig"][name], value));
        assert_eq!(container["HostConfig"]["LogConfig"]["Type"], "none");
        assert!(container["Mounts"].as_array().unwrap().iter().all(|mount| mount["Type"] == "volume"));
        let environment = container["Config"]["Env"].to_string();
        assert!(environment.contains("COMMAND_TIMEOUT=33") && !environment.contains("open-sesame"));

        fleet.sh_in(&id, "touch mine && ! touch /etc/x && ! touch /mcp-server/x && ! ls /state").done();
        let install = fleet.sh_in(&id, "cp /bin/true /usr/local/bin/installed && installed && id -u");
        assert_eq!(install.text.starts_with("[Exit code: 0]\n0\n"), as_root, "{}", install.text);
    }
    assert!(fleet.close().success());
    assert_eq!(site.everything(), [""; 0]);
}

#[test]
#[ignore = "needs Docker"]
fn sandboxes_with_a_network_cannot_reach_each_other() {
    let site = Site::new();
    let mut fleet = site.start(&[("MCP_ALLOW_NETWORK", "true")]);
    let [server, other] = [(); 2].map(|()| fleet.sandbox(json!({"network": true})));
    fleet
        .call("run_bash", json!({"sandbox": server, "command": "python -m http.server 8000", "background": true}))
        .ok();
    let address = docker(&["inspect", "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", &server]);
    let fetch = format!("timeout 3 bash -c ': < /dev/tcp/{address}/8000'");
    eventually("the job listens", || fleet.sh_in(&server, &fetch).text.starts_with("[Exit code: 0]").then_some(()));
    fleet.sh_in(&other, &fetch).ok().omits("[Exit code: 0]");
    assert!(fleet.close().success());
    assert_eq!(site.everything(), [""; 0]);
}

#[test]
#[ignore = "needs Docker"]
fn a_disk_limit_is_enforced_or_said_to_be_missing() {
    let site = Site::new();
    let mut fleet = site.start(&[("MCP_SANDBOX_DISK", "64m"), ("MCP_SANDBOX_CPUS", "off")]);
    let made = fleet.call("initialize_sandbox", json!({"image": PLAIN_IMAGE}));
    let is_enforced = !made.text.contains("MCP_SANDBOX_DISK is not enforced");
    let filled = fleet.sh_in(&made.id("sb"), "head -c 40M /dev/zero > big; rm big");
    assert_eq!(filled.text.contains("No space left"), is_enforced, "{made:?} {filled:?}");
    assert_eq!(inspect(&made.id("sb"))["HostConfig"]["NanoCpus"], 0);
    assert!(fleet.close().success());
    assert_eq!(site.everything(), [""; 0]);
}
