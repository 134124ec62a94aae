//! A fleet on a real engine, which leaves nothing behind however its test ends.

pub mod cluster;
mod relay;

use std::{
    cell::OnceCell,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::{Command, Stdio},
};

use cluster::Namespace;
pub use relay::Relay;
use serde_json::{Value, json};

use super::{Client, Reply, Scene};

pub const PLAIN_IMAGE: &str = "debian:bookworm-slim";

pub fn project_image() -> String {
    std::env::var("IMAGE").unwrap_or_else(|_| "agent-workspace-mcp".to_owned())
}

#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    let output = Command::new("docker").args(arguments).output().unwrap();
    assert!(output.status.success(), "docker {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub fn inspect(name: &str) -> Value {
    serde_json::from_str::<Value>(&docker(&["inspect", name])).unwrap()[0].take()
}

/// Runs each of these functions, which take a `Site`, as `docker::NAME` and as `kubernetes::NAME`.
macro_rules! on_both_engines {
    ($($test:ident),* $(,)?) => {
        mod docker {
            $(#[test]
            #[ignore = "needs Docker"]
            fn $test() {
                super::$test(&super::Site::new());
            })*
        }

        mod kubernetes {
            $(#[test]
            #[ignore = "needs a cluster"]
            fn $test() {
                super::$test(&super::Site::on_kubernetes());
            })*
        }
    };
}
pub(crate) use on_both_engines;

/// One fleet's identity, through any number of runs. Declare it before its clients, so that it is dropped last.
pub struct Site {
    pub scene: Scene,
    /// `None` on Docker.
    pub namespace: Option<Namespace>,
    label: OnceCell<String>,
}

impl Site {
    pub fn new() -> Self {
        // A missing image would be pulled, and no test may depend on a registry.
        docker(&["image", "inspect", PLAIN_IMAGE, &project_image()]);
        Self { scene: Scene::new(), namespace: None, label: OnceCell::new() }
    }

    /// The cluster's nodes must have both images.
    pub fn on_kubernetes() -> Self {
        let scene = Scene::new();
        scene.put("pod.yaml", "containers: [{name: sandbox, imagePullPolicy: Never}]");
        Self { scene, namespace: Some(Namespace::new()), label: OnceCell::new() }
    }

    /// With no warm pool, unless `settings` ask for one.
    pub fn start(&self, settings: &[(&str, &str)]) -> Client {
        let (image, template) = (project_image(), self.scene.root.join("pod.yaml"));
        let mut defaults = vec![("MCP_DEFAULT_IMAGE_ALIAS", image.as_str()), ("MCP_WARM_POOL_SIZE", "0")];
        if let Some(Namespace(name)) = &self.namespace {
            defaults.extend([("MCP_ENGINE", "kubernetes"), ("MCP_KUBE_NAMESPACE", name)]);
            defaults.push(("MCP_KUBE_POD_TEMPLATE", template.to_str().unwrap()));
        }
        let mut command = self.scene.command(&[&defaults, settings].concat());
        let mut client = Client::connect(command.arg("fleet").stderr(Stdio::null()));
        let id = client.status()["fleet_id"].take();
        self.label.get_or_init(|| format!("agent-workspace-mcp.fleet={}", id.as_str().unwrap()));
        client
    }

    pub fn label(&self) -> &str {
        self.label.get().unwrap()
    }

    /// The names of this fleet's containers, volumes or networks. On Kubernetes: its pods, its claims, or nothing.
    pub fn list(&self, kind: &str) -> Vec<String> {
        if let Some(namespace) = &self.namespace {
            return match kind {
                "container" => namespace.names("pods", self.label()),
                "volume" => namespace.names("persistentvolumeclaims", self.label()),
                _ => Vec::new(),
            };
        }
        let format: &[_] = if kind == "container" { &["-a", "--format={{.Names}}"] } else { &["--format={{.Name}}"] };
        let filter = format!("--filter=label={}", self.label());
        docker(&[&[kind, "ls", &filter], format].concat()).lines().map(str::to_owned).collect()
    }

    pub fn everything(&self) -> Vec<String> {
        ["container", "volume", "network"].iter().flat_map(|kind| self.list(kind)).collect()
    }

    /// The command lines of a sandbox's processes, as the engine sees them.
    pub fn processes(&self, id: &str) -> String {
        match &self.namespace {
            None => docker(&["top", id]),
            Some(namespace) => {
                namespace.kubectl(&["exec", id, "--", "sh", "-c", r"cat /proc/[0-9]*/cmdline | tr '\0' ' '"])
            }
        }
    }

    /// Makes a file in a sandbox's workspace, behind the fleet's back.
    pub fn touch(&self, id: &str, name: &str) {
        let path = format!("/workspace/{name}");
        match &self.namespace {
            None => docker(&["exec", id, "touch", &path]),
            Some(namespace) => namespace.kubectl(&["exec", id, "--", "touch", &path]),
        };
    }

    /// Runs a subcommand in a sandbox, as the docs tell an operator to. On Kubernetes it must have the default image.
    pub fn operate(&self, id: &str, arguments: &[&str]) -> String {
        match &self.namespace {
            None => docker(&[&["exec", id, "/mcp-server/agent-workspace-mcp"], arguments].concat()),
            Some(namespace) => {
                namespace.kubectl(&[&["exec", id, "--", "/app/agent-workspace-mcp"], arguments].concat())
            }
        }
    }

    /// Takes a sandbox's container or pod away, behind the fleet's back.
    pub fn kill(&self, id: &str) {
        match &self.namespace {
            None => docker(&["kill", id]),
            Some(namespace) => namespace.kubectl(&["delete", "pod", id, "--now"]),
        };
    }

    /// Two web servers outside the sandboxes, as `ADDRESS:PORT`, which one with a network can reach.
    pub fn web_servers(&self) -> [String; 2] {
        if let Some(namespace) = &self.namespace {
            return namespace.web_servers();
        }
        let bridge = docker(&["network", "inspect", "bridge", "--format={{(index .IPAM.Config 0).Subnet}}"]);
        // The host has the first address of the default bridge.
        let subnet: std::net::Ipv4Addr = bridge.split('/').next().unwrap().parse().unwrap();
        [(); 2].map(|()| {
            let listener = TcpListener::bind((std::net::Ipv4Addr::from_bits(subnet.to_bits() + 1), 0)).unwrap();
            let address = listener.local_addr().unwrap().to_string();
            std::thread::spawn(move || {
                for mut stream in listener.incoming().map_while(Result::ok) {
                    BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                    let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
                }
            });
            address
        })
    }

    pub fn audit_trail(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.scene.state.join("server.log")).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let kinds: [(_, &[_]); 3] = [("container", &["-f", "-v"]), ("volume", &[]), ("network", &[])];
        for (kind, flags) in kinds.into_iter().filter(|_| self.namespace.is_none() && self.label.get().is_some()) {
            let _ = Command::new("docker").args([kind, "rm"]).args(flags).args(self.list(kind)).output();
        }
    }
}

impl Client {
    /// Makes a sandbox, and gives its id.
    #[track_caller]
    pub fn sandbox(&mut self, arguments: Value) -> String {
        self.call("initialize_sandbox", arguments).record()["sandbox_id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn sh_in(&mut self, sandbox: &str, command: &str) -> Reply {
        self.call("run_bash", json!({"sandbox": sandbox, "command": command}))
    }

    pub fn status(&mut self) -> Value {
        self.call("get_fleet_status", json!({})).record()
    }

    pub fn sandboxes(&mut self) -> Vec<Value> {
        serde_json::from_value(self.call("list_sandboxes", json!({})).record()["sandboxes"].take()).unwrap()
    }
}
