//! What becomes of sandboxes when the fleet or the Docker engine goes away.

use serde_json::json;

use crate::support::{
    engine::{PLAIN_IMAGE, Relay, Site, docker},
    eventually,
};

#[test]
#[ignore = "needs Docker"]
fn a_persistent_sandbox_and_its_job_outlive_a_killed_fleet() {
    let site = Site::new();
    let mut fleet = site.start(&[("MCP_WARM_POOL_SIZE", "1")]);
    let kept = fleet.sandbox(json!({"alias": "dev", "persistent": true, "idempotency_key": "k"}));
    let transient = fleet.sandbox(json!({"image": PLAIN_IMAGE}));
    fleet.sh_in("dev", "echo kept > file").done();
    let job = fleet.call("run_bash", json!({"sandbox": "dev", "command": "cat", "background": true})).id("job");
    // Its answer comes after the restart, and must not pass for that of a new call.
    fleet.start(
        "run_bash",
        json!({"sandbox": "dev", "command": "touch a; until [ -e b ]; do sleep 0.1; done; echo old"}),
    );
    eventually("the command runs", || {
        (!fleet.call("stat_path", json!({"sandbox": "dev", "path": "a"})).failed).then_some(())
    });
    eventually("the pool is full", || (fleet.status()["warm_pool"]["ready"] == 1).then_some(()));
    fleet.process.kill().unwrap();
    eventually("all else ends with the fleet", || (site.list("container") == [&*kept]).then_some(()));

    docker(&["create", "--label", site.label(), PLAIN_IMAGE]);
    docker(&["volume", "create", "--label", site.label()]);
    let mut fleet = site.start(&[]);
    let command = "touch b; until [ -e c ]; do sleep 0.1; done; cat file";
    let new = fleet.start("run_bash", json!({"sandbox": "dev", "command": command}));
    eventually("the old command ends while the new one runs", || {
        let processes = site.processes(&kept);
        (processes.contains("-e c") && !processes.contains("-e b")).then_some(())
    });
    site.touch(&kept, "c");
    fleet.finish(new).done().says("kept").omits("old\n");
    fleet.call("send_job_input", json!({"sandbox": "dev", "job_id": job, "text": "still here\n"})).ok();
    fleet
        .call("poll_job", json!({"sandbox": "dev", "job_id": job, "wait": 30, "cursor": 0}))
        .says("running")
        .says("still here");
    fleet.sh_in(&transient, "true").refused().says("earlier run of the fleet");
    assert_eq!(fleet.sandbox(json!({"alias": "dev", "persistent": true, "idempotency_key": "k"})), kept);
    // Its workspace, its state and the program that it runs.
    eventually("the leftovers are collected", || (site.everything().len() == 1 + 3).then_some(()));

    fleet.call("stop_sandbox", json!({"sandbox": "dev", "delete_data": true})).ok();
    assert!(fleet.close().success());
    assert_eq!(site.everything(), [""; 0]);
}

#[test]
#[ignore = "needs Docker"]
fn the_fleet_recovers_when_the_engine_is_back() {
    let site = Site::new();
    let relay = Relay::to_docker(&site.scene.outside.join("docker.sock"));
    let mut fleet = site.start(&[("DOCKER_HOST", &relay.address)]);
    let [kept, doomed] = [(); 2].map(|()| fleet.sandbox(json!({"image": PLAIN_IMAGE, "persistent": true})));
    let transient = fleet.sandbox(json!({"image": PLAIN_IMAGE}));
    relay.cut();
    fleet.sh_in(&kept, "true").refused().says("engine cannot be reached");
    fleet.sh_in(&transient, "true").refused().says("died");
    fleet.call("initialize_sandbox", json!({})).refused().says("engine cannot be reached");
    fleet.call("stop_sandbox", json!({"sandbox": doomed, "delete_data": true})).refused().says("on record");

    relay.mend();
    fleet.sh_in(&kept, "true").done();
    assert_eq!(fleet.call("collect_garbage", json!({})).record()["files_deleted"], 1);
    assert_eq!(site.list("container"), [&*kept]);
    fleet.sandbox(json!({"image": PLAIN_IMAGE}));
}

#[test]
#[ignore = "needs Docker"]
fn a_fleet_touches_neither_another_fleets_work_nor_files_that_it_does_not_know() {
    let (site, other_site) = (Site::new(), Site::new());
    let (mut fleet, mut other) = (site.start(&[]), other_site.start(&[]));
    let theirs = other.sandbox(json!({"image": PLAIN_IMAGE}));
    let forgotten = ["--label", site.label(), "--label=agent-workspace-mcp.kind=files"];
    let id = format!("sb-{}", &site.label()[site.label().len() - 12..]);
    docker(&[&["volume", "create", &format!("{id}-workspace")], forgotten.as_slice()].concat());

    fleet.call("stop_sandbox", json!({"sandbox": theirs})).refused();
    assert_eq!(fleet.call("reconcile_fleet", json!({})).record()["containers_removed"], 0);
    assert_eq!(fleet.call("collect_garbage", json!({})).record()["unknown_files"], json!([id]));
    assert!(fleet.close().success());
    assert_eq!(site.list("volume").len(), 1);
    other.sh_in(&theirs, "true").done();
}
