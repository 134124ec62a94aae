//! The fence and real clients, in two new network namespaces that are joined to each other alone.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::json;

use super::{python, without_proxy};
use crate::support::{BINARY, Client, Scene};

/// The far host has a private address, and one from a range for documentation, which counts as public.
const HOSTS_FILE: &str = "127.0.0.1 localhost\n10.77.0.2 files.test private.wild.test\n203.0.113.2 public.wild.test\n";

pub struct TwoHosts {
    pub scene: Scene,
    near: String,
    far: String,
    servers: Vec<Child>,
}

impl TwoHosts {
    pub fn new() -> Self {
        let [near, far] = ["near", "far"].map(|name| format!("mcp-{name}-{:08x}", fastrand::u32(..)));
        let mut hosts = Self { scene: Scene::new(), near: near.clone(), far: far.clone(), servers: Vec::new() };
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
        fs::write(hosts.scene.outside.join("resolv.conf"), "nameserver 10.77.0.2\nsearch near.example\n").unwrap();
        hosts.start_far(["python3", "-c", include_str!("far_host.py")], "ready");
        hosts
    }

    /// Its client's key is `id_ed25519`, beside the project.
    pub fn start_ssh_server(&mut self) {
        self.start_far(["sh", "-c", include_str!("sshd.sh")], "Server listening");
    }

    fn start_far(&mut self, program: [&str; 3], first_words: &str) {
        let mut server = Command::new("ip");
        server.args(["netns", "exec", &self.far]).args(program).current_dir(&self.scene.outside);
        let mut server = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        self.servers.push(server);
        assert!(line.starts_with(first_words), "{line}");
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&self.scene.outside).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The server on the near host. `ip netns exec` gives it mounts of its own.
    pub fn serve(&self, settings: &[(&str, &str)]) -> Client {
        let mut command = Command::new("ip");
        let start = "for name in hosts resolv.conf; do mount --bind $name /etc/$name; done; exec \"$0\"";
        command.args(["netns", "exec", &self.near, "sh", "-ec", start, BINARY]);
        for (name, value) in without_proxy(&self.scene, settings).get_envs() {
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
        for server in &mut self.servers {
            let _ = server.kill();
            let _ = server.wait();
        }
        for name in [&self.near, &self.far] {
            let _ = Command::new("ip").args(["netns", "delete", name]).status();
        }
    }
}

#[test]
#[ignore = "needs root, iproute2, openssl, pip and uv"]
fn pip_uv_cargo_curl_and_git_work_by_default() {
    install_packages(&[]);
}

#[test]
#[ignore = "needs root, iproute2, openssl, pip and uv"]
fn pip_uv_cargo_curl_and_git_work_through_the_proxy() {
    install_packages(&[("MCP_ALLOW_HOSTS", "files.test")]);
}

fn install_packages(settings: &[(&str, &str)]) {
    let hosts = TwoHosts::new();
    fs::copy(hosts.scene.outside.join("authority.pem"), hosts.scene.root.join("authority.pem")).unwrap();
    let manifest = "[package]\nname = 'a'\n[dependencies]\ndemo = { version = '1', registry = 'far' }\n";
    hosts.scene.put("Cargo.toml", manifest);
    hosts.scene.put("src/lib.rs", "");
    let mut client = hosts.serve(settings);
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
    let mut client = hosts.serve(&[("MCP_COMMAND_NETWORK", "listed"), ("MCP_RELAY_PORTS", "8001")]);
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
