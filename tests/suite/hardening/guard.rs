//! Masking, holding and the list of hosts, together, under the hardening flags.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use super::contained;
use crate::support::{Client, Scene};

const GUARDS: &str = "-e MCP_COMMAND_NETWORK=listed";

/// Whether `secrets`, `autorun` and `network` are.
fn in_force(client: &mut Client) -> [bool; 3] {
    let read = client.request("resources/read", json!({"uri": "sandbox://status"}));
    let status: Value = serde_json::from_str(read["result"]["contents"][0]["text"].as_str().unwrap()).unwrap();
    let protections = status["protections"].as_array().unwrap();
    ["secrets", "autorun", "network"]
        .map(|name| protections.iter().any(|each| each["name"] == name && each["in_force"] == true))
}

fn serve_pages(client: &mut Client, port: u16) {
    let serve = json!({"command": format!("python -um http.server {port}"), "background": true});
    let job = client.call("run_bash", serve).ok().id("job");
    client.call("poll_job", json!({"job_id": job, "cursor": 0, "until": "Serving", "wait": 100})).says("until matched");
}

#[test]
#[ignore = "needs Docker"]
fn the_guards_work_in_the_image() {
    for has_state_mount in [false, true] {
        let scene = Scene::new();
        scene.put(".env", "API_TOKEN=dummy-4f9a1c77\n");
        fs::set_permissions(&scene.state, PermissionsExt::from_mode(0o777)).unwrap();
        let state = if has_state_mount { format!("-v {}:/state", scene.state.display()) } else { String::new() };
        let hosts = "--network none -e MCP_ALLOW_HOSTS=near.test:8123 --add-host near.test:127.0.0.1";
        let mut client = contained(&scene, &format!("{GUARDS} {hosts} {state}"));
        assert_eq!(in_force(&mut client), [true, has_state_mount, true]);

        client.sh("git init -q; echo x > .git/hooks/pre-push; cat .env").says("=[secret:API_TOKEN]").says("[held-");
        assert!(!scene.has(".git/hooks/pre-push"));
        serve_pages(&mut client, 8123);
        client.sh("curl -fsS http://near.test:8123/.env").done().says("=[secret:API_TOKEN]");
        client.sh("curl -fsS http://localhost:8123/.env").done().says("=[secret:API_TOKEN]");
        client.sh("curl -fsS http://other.test/").says("[network: refused other.test:80 ");
        client.sh("curl -fsS --noproxy '*' http://10.77.0.2/").says("[network: refused 10.77.0.2:80 ");
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_published_port_is_reached_through_the_fence() {
    let scene = Scene::new();
    scene.put("page", "near-words");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut client = contained(&scene, &format!("{GUARDS} -p 127.0.0.1:{port}:8123 -e MCP_RELAY_PORTS=8123"));
    serve_pages(&mut client, 8123);
    let fetched = Command::new("curl").args(["-sS", "--noproxy", "*", &format!("127.0.0.1:{port}/page")]).output();
    assert_eq!(String::from_utf8(fetched.unwrap().stdout).unwrap(), "near-words");
}
