//! The fence and real clients, in two new network namespaces that are joined to each other alone.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::json;

use super::{listed, python};
use crate::support::{BINARY, Client, Scene};

/// The far host has a private address, and one from a range for documentation, which counts as public.
const HOSTS_FILE: &str = "127.0.0.1 localhost\n10.77.0.2 files.test private.wild.test\n203.0.113.2 public.wild.test\n";

struct TwoHosts {
    scene: Scene,
    near: String,
    far: String,
    web: Option<Child>,
}

impl TwoHosts {
    fn new() -> Self {
        let [near, far] = ["near", "far"].map(|name| format!("mcp-{name}-{:08x}", fastrand::u32(..)));
        let mut hosts = Self { scene: Scene::new(), near: near.clone(), far: far.clone(), web: None };
        let mut script =
            format!("ip netns add {near}; ip netns add {far}; ip -n {near} link add e type veth peer e netns {far}");
        for (number, name) in [(1, &near), (2, &far)] {
            script += &format!(
                "; for net in 10.77.0 203.0.113; do ip -n {name} address add $net.{number}/24 dev e; done
                 ip -n {name} link set e up; ip -n {name} link set lo up"
            );
        }
        hosts.run(&script);
        hosts.run(include_str!("packages.sh"));
        fs::write(hosts.scene.outside.join("hosts"), HOSTS_FILE).unwrap();
        let mut web = Command::new("ip");
        web.args(["netns", "exec", &far, "python3", "-c", include_str!("far_host.py")])
            .current_dir(&hosts.scene.outside);
        let web = hosts.web.insert(web.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        assert_eq!(BufReader::new(web.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "ready");
        hosts
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&self.scene.outside).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The server on the near host. `ip netns exec` gives it mounts of its own.
    fn serve(&self, settings: &[(&str, &str)]) -> Client {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.near, "sh", "-ec", "mount --bind hosts /etc/hosts; exec \"$0\"", BINARY]);
        for (name, value) in listed(&self.scene, settings).get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Client::connect(command.current_dir(&self.scene.outside).stderr(Stdio::null()))
    }
}

impl Drop for TwoHosts {
    fn drop(&mut self) {
        if let Some(web) = &mut self.web {
            let _ = web.kill();
            let _ = web.wait();
        }
        for name in [&self.near, &self.far] {
            let _ = Command::new("ip").args(["netns", "delete", name]).status();
        }
    }
}

#[test]
#[ignore = "needs root, iproute2, openssl, pip and uv"]
fn pip_uv_cargo_curl_and_git_work_through_the_proxy() {
    let hosts = TwoHosts::new();
    fs::copy(hosts.scene.outside.join("authority.pem"), hosts.scene.root.join("authority.pem")).unwrap();
    let manifest = "[package]\nname = 'a'\n[dependencies]\ndemo = { version = '1', registry = 'far' }\n";
    hosts.scene.put("Cargo.toml", manifest);
    hosts.scene.put("src/lib.rs", "");
    let mut client = hosts.serve(&[("MCP_ALLOW_HOSTS", "files.test")]);
    let trust = "for name in SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO CARGO_HTTP_CAINFO PIP_CERT REQUESTS_CA_BUNDLE
                 do export $name=$PWD/authority.pem; done; python=$(python3 -c 'import sys; print(sys.executable)')";
    for scheme in ["http", "https"] {
        let (far, install) = (format!("{scheme}://files.test"), "install -q demo --target");
        for (command, words) in [
            (format!("curl -sS {far}/page"), "far-words"),
            (format!("git clone -q {far}/repository/.git {scheme} && git -C {scheme} log"), "commit-words"),
            (
                format!(
                    "$python -m pip {install} p{scheme} -i {far}/simple --trusted-host files.test && python3 p{scheme}/demo.py"
                ),
                "wheel-words",
            ),
            (
                format!("uv pip {install} u{scheme} --default-index {far}/simple && python3 u{scheme}/demo.py"),
                "wheel-words",
            ),
            (
                format!("rm -f Cargo.lock; CARGO_REGISTRIES_FAR_INDEX=sparse+{far}/index/ cargo fetch"),
                "Downloaded demo",
            ),
        ] {
            client
                .call("run_bash", json!({"command": format!("{trust}; {command}"), "timeout": 170}))
                .done()
                .says(words);
        }
    }
}

#[test]
#[ignore = "needs root, iproute2 and openssl"]
fn nothing_gets_round_the_proxy() {
    let hosts = TwoHosts::new();
    let direct = "curl -sS --noproxy '*' http://10.77.0.2/page";
    hosts.serve(&[("MCP_COMMAND_NETWORK", "on")]).sh(direct).done().says("far-words");
    for confine in ["auto", "off"] {
        let mut client = hosts.serve(&[("MCP_ALLOW_HOSTS", "*.wild.test"), ("MCP_CONFINE", confine)]);
        client.sh("curl -sS http://public.wild.test/page").done().says("far-words");
        client.sh("curl -sS http://private.wild.test/page").says("no private address").omits("far-words");
        client.sh(direct).says("[Exit code: 7]").says("[network: refused 10.77.0.2:80 ");
        client.sh(&python("s.socket(type=s.SOCK_DGRAM).sendto(b'x', ('10.77.0.2', 80))")).says("BrokenPipeError");
        for denied in
            ["s.socket().sendto(b'x', s.MSG_FASTOPEN, ('10.77.0.2', 80))", "s.socket().connect(('127.0.0.53', 53))"]
        {
            client.sh(&python(denied)).says("PermissionError");
        }
        // The kernel would move this socket to the other interface. Before Linux 6.7 there is no IPv6 socket to move.
        let rebind = "try: six = s.socket(s.AF_INET6)
except OSError: print(b'lo'); exit()
try: six.bind(('fe80::1', 0, 0, s.if_nametoindex('e')))
except OSError: print(six.getsockopt(s.SOL_SOCKET, s.SO_BINDTODEVICE, 16))";
        client.sh(&python(rebind)).done().says("b'lo");
    }
}

#[test]
#[ignore = "needs root, iproute2 and openssl"]
fn only_a_relayed_port_is_reached_from_outside() {
    let hosts = TwoHosts::new();
    hosts.scene.put("page", "near-words\n");
    let mut client = hosts.serve(&[("MCP_RELAY_PORTS", "8001")]);
    for port in [8001, 8002] {
        let serve = json!({"command": format!("python3 -m http.server {port}"), "background": true});
        let job = client.call("run_bash", serve).ok().id("job");
        client.call("poll_job", json!({"job_id": job, "until": "Serving", "wait": 100})).says("until matched: ");
    }
    let fetch = |port| {
        hosts.run(&format!("ip netns exec {} curl -s --noproxy '*' 10.77.0.1:{port}/page || echo $?", hosts.far))
    };
    assert_eq!([fetch(8001), fetch(8002)], ["near-words\n", "7\n"]);
}
