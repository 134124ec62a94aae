//! What is particular to Kubernetes: the pod, several replicas, the cluster's failures, and `deploy/kubernetes`.

mod deploy;

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::{
    Client,
    engine::{
        PLAIN_IMAGE, Relay, Site,
        cluster::{Namespace, kubectl},
    },
    eventually,
};

fn namespace(site: &Site) -> &Namespace {
    site.namespace.as_ref().unwrap()
}

#[test]
#[ignore = "needs a cluster"]
fn a_pod_is_restricted_limited_and_has_no_token() {
    let site = Site::on_kubernetes();
    let limits = [("MCP_SANDBOX_MEMORY", "300m"), ("MCP_SANDBOX_CPUS", "0.5"), ("MCP_SANDBOX_DISK", "1g")];
    let others = [("MCP_ALLOW_ROOT", "true"), ("MCP_BEARER_TOKEN", "open-sesame"), ("COMMAND_TIMEOUT", "33")];
    let mut fleet = site.start(&[limits, others].concat());
    let id = fleet.sandbox(json!({"image": PLAIN_IMAGE, "persistent": true}));
    let pod = namespace(&site).get(&format!("pod/{id}"));
    let wanted = json!({"cpu": "500m", "ephemeral-storage": "1342177280", "memory": "314572800"});
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"], wanted);
    assert_eq!(namespace(&site).get(&format!("pvc/{id}"))["spec"]["resources"]["requests"]["storage"], "1073741824");
    assert!(!pod.to_string().contains("open-sesame"));
    let inside = "touch mine && ! touch /etc/x && ! touch /mcp-server/x && ! ls /state && ! ls /var/run/secrets";
    fleet.sh_in(&id, &format!("{inside} && echo time-out $COMMAND_TIMEOUT")).done().says("time-out 33");
    fleet.call("initialize_sandbox", json!({"as_root": true})).refused().says("restricted");
    assert!(fleet.status()["engine"]["warnings"][0].as_str().unwrap().contains("MCP_SANDBOX_PIDS"));
}

#[test]
#[ignore = "needs a cluster"]
fn both_kinds_of_image_start_with_no_pod_template() {
    let site = Site::on_kubernetes();
    let mut fleet = site.start(&[("MCP_KUBE_POD_TEMPLATE", "")]);
    for (arguments, init_containers) in [(json!({}), 0), (json!({"image": PLAIN_IMAGE}), 1)] {
        let id = fleet.sandbox(arguments);
        fleet.sh_in(&id, "echo runs").done().says("runs");
        let pod = namespace(&site).get(&format!("pod/{id}"));
        assert_eq!(pod["spec"]["initContainers"].as_array().map_or(0, Vec::len), init_containers);
    }
}

/// Offers each gateway every 64-digit word in what a command can read, and then a request with no token at all.
const TRY_GATEWAYS: &str = r#"
import glob, re, socket
seen = manifests.encode()
for path in glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline"):
    try: seen += open(path, "rb").read()
    except OSError: pass
request = b'{"jsonrpc": "2.0", "id": "1", "method": "tools/call", "params": {"name": "list_directory"}}\n'
for address in addresses:
    for first in [word + b"\n" for word in set(re.findall(b"[0-9a-f]{64}", seen))] + [b""]:
        with socket.create_connection((address, 61209), 30) as gateway, gateway.makefile("rb") as answers:
            assert b"gateway" in answers.readline()
            gateway.sendall(first + request)
            try: assert answers.read(1) == b"", "let in"
            except ConnectionResetError: pass
    print("refused")
"#;

#[test]
#[ignore = "needs a cluster"]
fn a_sandbox_can_call_neither_another_nor_its_own_server() {
    let site = Site::on_kubernetes();
    // Unconfined, as on a node without Landlock.
    let mut fleet = site.start(&[("MCP_ALLOW_NETWORK", "true"), ("MCP_CONFINE", "off")]);
    let [caller, other] = [(); 2].map(|()| fleet.sandbox(json!({"network": true})));
    let addresses = json!(["127.0.0.1", namespace(&site).pod_address(&other)]);
    let manifests = json!(namespace(&site).get("pods").to_string());
    let code = format!("addresses = {addresses}\nmanifests = {manifests}\n{TRY_GATEWAYS}");
    fleet.call("write_file", json!({"sandbox": caller, "filepath": "try.py", "content": code})).ok();
    fleet.sh_in(&caller, "python try.py").done().says("refused\nrefused\n");
    fleet.sh_in(&caller, "! cat /proc/1/environ && ! ls /proc/1/fd").done();
    fleet.sh_in(&other, "true").done();
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_goes_on_when_its_replica_is_killed() {
    let site = Site::on_kubernetes();
    let (mut first, mut second) = (site.start(&[]), site.start(&[]));
    let id = first.sandbox(json!({"alias": "dev"}));
    let job = first.call("run_bash", json!({"sandbox": "dev", "command": "cat", "background": true})).id("job");
    first.start("run_bash", json!({"sandbox": "dev", "command": "exec sleep 4321", "timeout": 600}));
    eventually("the command runs", || site.processes(&id).contains("sleep 4321").then_some(()));
    first.start("initialize_sandbox", json!({"alias": "half", "image": PLAIN_IMAGE, "persistent": true}));
    eventually("the other is starting", || (second.sandboxes().len() == 2).then_some(()));
    first.kill();

    second.call("send_job_input", json!({"sandbox": "dev", "job_id": job, "text": "still here\n"})).ok();
    let poll = json!({"sandbox": "dev", "job_id": job, "wait": 30, "cursor": 0});
    second.call("poll_job", poll).says("running").says("still here");
    eventually("its call is cancelled", || (!site.processes(&id).contains("sleep 4321")).then_some(()));
    // This waits until the first is known to be dead.
    second.sh_in("half", "true").refused().says("its start was interrupted");
    assert_eq!(site.everything(), [id]);
    assert!(second.close().success());
    assert_eq!(site.everything(), [""; 0]);
}

#[test]
#[ignore = "needs a cluster"]
fn keys_aliases_quotas_and_the_pool_stay_exact_when_two_replicas_race() {
    let site = Site::on_kubernetes();
    let mut replicas = [(); 2].map(|()| site.start(&[("MCP_MAX_SANDBOXES", "4"), ("MCP_WARM_POOL_SIZE", "2")]));
    let is_full = |replica: &mut Client| replica.status()["warm_pool"]["ready"] == 2;
    eventually("the pool is full", || replicas.iter_mut().all(is_full).then_some(()));
    assert_eq!(site.list("container").len(), 2);
    let mut ids = HashSet::new();
    for (arguments, answered, total) in
        [(json!({"idempotency_key": "k"}), 4, 1), (json!({"alias": "a"}), 1, 2), (json!({}), 2, 4)]
    {
        let calls = [0, 1, 0, 1].map(|each| (each, replicas[each].start("initialize_sandbox", arguments.clone())));
        let replies = calls.map(|(each, call)| replicas[each].finish(call));
        let made: Vec<_> = replies.iter().filter(|reply| !reply.failed).map(|reply| reply.id("sb")).collect();
        ids.extend(made.iter().cloned());
        assert_eq!((made.len(), ids.len()), (answered, total), "{replies:?}");
    }
    eventually("the pool is full again", || replicas.iter_mut().all(is_full).then_some(()));
    assert_eq!(site.list("container").len(), 6);
    assert!(replicas[0].close().success());
    for id in &ids {
        replicas[1].sh_in(id, "true").done();
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_eviction_a_full_quota_and_no_fitting_node_are_explained_and_lose_nothing() {
    let site = Site::on_kubernetes();
    let (mut fleet, namespace) = (site.start(&[]), namespace(&site));
    let dev = json!({"alias": "dev", "persistent": true});
    let id = fleet.sandbox(dev.clone());
    fleet.sh_in("dev", "echo kept > file").done();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": id}});
    let eviction = site.scene.put("eviction.json", eviction.to_string());
    let path = format!("/api/v1/namespaces/{}/pods/{id}/eviction", namespace.0);
    kubectl(&["create", "--raw", &path, "--filename", eviction.to_str().unwrap()]);
    eventually("its death is on record", || (fleet.sandboxes()[0]["status"] == "died").then_some(()));
    fleet.sh_in("dev", "true").refused().says("evicted").says("persistent=true");

    namespace.kubectl(&["create", "quota", "full", "--hard=pods=0"]);
    eventually("the quota counts", || namespace.get("quota/full")["status"].get("used").map(drop));
    for arguments in [dev.clone(), json!({"persistent": true})] {
        fleet.call("initialize_sandbox", arguments).refused().says("exceeded quota").says("Stop a sandbox");
    }
    namespace.kubectl(&["delete", "quota", "full"]);

    let nowhere = site.scene.put("nowhere.yaml", "nodeSelector: {no-such: node}");
    let mut choosy = site.start(&[("MCP_KUBE_POD_TEMPLATE", nowhere.to_str().unwrap())]);
    choosy.call("initialize_sandbox", dev.clone()).refused().says("cannot be scheduled").says("selector");
    assert_eq!((site.list("container"), site.list("volume")), (vec![], vec![id.clone()]));

    assert_eq!(fleet.sandbox(dev), id);
    fleet.sh_in("dev", "cat file").done().says("kept");
    fleet.call("show_changes", json!({"sandbox": "dev"})).ok().says("echo kept");
}

#[test]
#[ignore = "needs a cluster"]
fn sandboxes_outlast_an_absent_api_server() {
    let site = Site::on_kubernetes();
    let mut config: Value =
        serde_json::from_str(&kubectl(&["config", "view", "--minify", "--flatten", "-o=json"])).unwrap();
    let cluster = &mut config["clusters"][0]["cluster"];
    let server = url::Url::parse(cluster["server"].as_str().unwrap()).unwrap();
    let relay = Relay::to_api_server(format!("{}:{}", server.host().unwrap(), server.port_or_known_default().unwrap()));
    cluster["server"] = relay.address.as_str().into();
    cluster["tls-server-name"] = "kubernetes".into();
    let config = site.scene.put("kubeconfig", config.to_string());
    let mut fleet = site.start(&[("KUBECONFIG", config.to_str().unwrap())]);
    let id = fleet.sandbox(json!({}));
    fleet.sh_in(&id, "echo kept > file").done();

    relay.cut();
    fleet.sh_in(&id, "true").refused().says("API server is not available");
    fleet.call("initialize_sandbox", json!({})).refused().says("API server is not available");
    assert_eq!(fleet.status()["engine"]["reachable"], false);
    relay.mend();
    fleet.sh_in(&id, "cat file").done().says("kept");
}
