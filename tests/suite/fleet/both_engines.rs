//! What holds on Docker and on Kubernetes alike.

use std::collections::HashSet;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{
    engine::{PLAIN_IMAGE, Site, on_both_engines, project_image},
    eventually,
};

on_both_engines!(
    code_runs_in_the_projects_image_and_in_a_plain_one,
    a_read_only_fleet_still_runs_commands,
    progress_cancellation_and_images_pass_through,
    keys_aliases_and_quotas_hold_when_calls_race,
    a_persistent_sandboxs_files_wait_under_its_alias,
    an_idle_sandbox_expires_and_a_working_one_does_not,
    a_warm_sandbox_is_handed_out_once,
    every_step_is_audited_and_counted,
    thirty_sandboxes_serve_at_once,
    a_death_is_explained_and_frees_its_place,
    sigterm_lets_running_calls_finish_within_the_grace,
    the_guard_is_in_force_in_each_sandbox,
    a_sandbox_reaches_the_allowed_hosts_alone_and_none_without_a_network,
    a_sandbox_outlives_a_full_cache,
);

fn code_runs_in_the_projects_image_and_in_a_plain_one(site: &Site) {
    let mut fleet = site.start(&[]);
    for (image, language, code) in
        [(&*project_image(), "python", "print(6 * 7)"), (PLAIN_IMAGE, "shell", "expr 6 \\* 7")]
    {
        let made = fleet.call("initialize_sandbox", json!({"image": image, "alias": "box"})).record();
        assert_eq!((&made["status"], &made["alias"]), (&json!("running"), &json!("box")));
        assert!(made["image_digest"].as_str().unwrap().starts_with("sha256:"));
        let ran =
            fleet.call("run_sandbox_code", json!({"sandbox": "box", "language": language, "code": code})).record();
        assert_eq!(ran["stdout"], "42\n");

        let content = "line\n".repeat(1 << 20);
        fleet.call("write_file", json!({"sandbox": "box", "path": "big.txt", "content": content})).ok();
        fleet.sh_in("box", "wc -l < big.txt; id -u; ls -A; rm big.txt").done().says("1048576\n1000\nbig.txt\n");
        fleet.call("undo_change", json!({"sandbox": "box"})).ok();
        fleet.call("read_file", json!({"sandbox": "box", "path": "big.txt", "limit": "1"})).ok().says("line");

        assert_eq!(fleet.call("stop_sandbox", json!({"sandbox": "box"})).record()["status"], "stopped");
        fleet.sh_in("box", "true").refused().says("stopped").says("initialize_sandbox");
        assert_eq!(site.list("container"), [""; 0]);
    }
    assert!(fleet.close().success());
    assert_eq!(site.everything(), [""; 0]);
}

fn a_read_only_fleet_still_runs_commands(site: &Site) {
    let mut fleet = site.start(&[("MCP_READ_ONLY", "true")]);
    for persistent in [false, true] {
        let id = fleet.sandbox(json!({"image": PLAIN_IMAGE, "persistent": persistent}));
        fleet.sh_in(&id, "ls && ! touch file && touch /tmp/file").done();
    }
    assert!(fleet.close().success());
}

fn progress_cancellation_and_images_pass_through(site: &Site) {
    let mut fleet = site.start(&[]);
    let id = fleet.sandbox(json!({"image": PLAIN_IMAGE}));
    let pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
    fleet.call("write_file", json!({"sandbox": id, "path": "a.png", "content": pixel, "encoding": "base64"})).ok();
    let block = fleet.call("read_file", json!({"sandbox": id, "path": "a.png"})).ok().result["content"][0].take();
    assert_eq!((&block["type"], &block["mimeType"]), (&json!("image"), &json!("image/png")));

    let arguments = json!({"sandbox": id, "command": "echo half way; exec sleep 4321", "timeout": 600});
    let call =
        fleet.send("tools/call", json!({"name": "run_bash", "arguments": arguments, "_meta": {"progressToken": 5}}));
    fleet.wait_for(|message| message["params"]["message"].as_str().is_some_and(|text| text.contains("half way")));
    assert!(site.processes(&id).contains("sleep 4321"));
    fleet.notify("notifications/cancelled", json!({"requestId": call}));
    eventually("the command ends", || (!site.processes(&id).contains("sleep 4321")).then_some(()));
    assert!(fleet.close().success());
}

fn keys_aliases_and_quotas_hold_when_calls_race(site: &Site) {
    let mut fleet = site.start(&[("MCP_MAX_SANDBOXES", "3")]);
    let mut race = |arguments: Value| {
        let calls = [(); 3].map(|()| fleet.start("initialize_sandbox", arguments.clone()));
        calls.map(|call| fleet.finish(call)).into_iter().partition::<Vec<_>, _>(|reply| !reply.failed)
    };
    let (made, _) = race(json!({"image": PLAIN_IMAGE, "idempotency_key": "once"}));
    assert_eq!((made.len(), made.iter().map(|reply| reply.id("sb")).collect::<HashSet<_>>().len()), (3, 1));
    for (arguments, cause) in [(json!({"image": PLAIN_IMAGE, "alias": "a"}), "taken"), (json!({}), "MCP_MAX_SANDBOXES")]
    {
        let (made, refused) = race(arguments);
        assert!(made.len() == 1 && refused.iter().all(|reply| reply.text.contains(cause)), "{made:?} {refused:?}");
    }
    let attached = fleet.call("attach_sandbox", json!({"sandbox": "a", "client_name": "editor"})).record();
    assert_eq!(attached["roots"], json!(["/workspace"]));
    assert_eq!(fleet.sandboxes()[1]["clients"][0]["client_name"], "editor");
    assert!(fleet.close().success());
    assert_eq!(site.everything(), [""; 0]);
}

fn a_persistent_sandboxs_files_wait_under_its_alias(site: &Site) {
    let mut fleet = site.start(&[("MCP_TRANSIENT_GC_DAYS", "0"), ("MCP_ALLOW_ROOT", "true")]);
    let id = fleet.sandbox(json!({"image": PLAIN_IMAGE, "alias": "dev", "persistent": true}));
    fleet.sh_in("dev", "echo kept > file").done();
    assert_eq!(fleet.call("stop_sandbox", json!({"sandbox": "dev"})).record()["files_kept"], true);
    fleet.call("collect_garbage", json!({})).ok();
    assert_eq!((site.list("container").len(), &fleet.sandboxes()[0]["status"]), (0, &json!("stopped")));
    fleet.call("initialize_sandbox", json!({"alias": "dev"})).refused().says("persistent=true");
    fleet.call("initialize_sandbox", json!({"alias": "dev", "persistent": true, "as_root": true})).refused();
    let missing = json!({"alias": "dev", "persistent": true, "image": "agent-workspace-mcp:never-built"});
    let advice = if site.namespace.is_some() { "Cannot pull" } else { "docker build" };
    fleet.call("initialize_sandbox", missing).refused().says(advice);

    assert_eq!(fleet.sandbox(json!({"alias": "dev", "persistent": true})), id);
    fleet.sh_in("dev", "cat file").done().says("kept");
    fleet.call("show_changes", json!({"sandbox": "dev"})).ok().says("echo kept");
    fleet.call("stop_sandbox", json!({"sandbox": "dev", "force": true, "delete_data": true})).ok();
    assert_eq!(fleet.call("collect_garbage", json!({})).record()["records_removed"], 1);
    assert!(fleet.sandboxes().is_empty() && fleet.close().success());
    assert_eq!(site.everything(), [""; 0]);
}

fn an_idle_sandbox_expires_and_a_working_one_does_not(site: &Site) {
    let mut fleet = site.start(&[]);
    let busy = fleet.sandbox(json!({"image": PLAIN_IMAGE, "ttl_s": 2}));
    let job = fleet.call("run_bash", json!({"sandbox": busy, "command": "sleep 600", "background": true})).id("job");
    let idle = fleet.sandbox(json!({"image": PLAIN_IMAGE, "ttl_s": 2}));
    fleet.sh_in(&idle, "sleep 3").done();
    eventually("the idle one goes", || (site.list("container") == [&*busy]).then_some(()));
    fleet.sh_in(&idle, "true").refused().says("idle for 2 s");
    fleet.call("cancel_job", json!({"sandbox": busy, "job_id": job})).ok();
    eventually("the other goes too", || site.list("container").is_empty().then_some(()));
}

fn a_warm_sandbox_is_handed_out_once(site: &Site) {
    let mut fleet = site.start(&[("MCP_WARM_POOL_SIZE", "1")]);
    let mut seen = HashSet::new();
    for _ in 0..3 {
        eventually("the pool is full", || (fleet.status()["warm_pool"]["ready"] == 1).then_some(()));
        let (waiting, id) = (site.list("container"), fleet.sandbox(json!({})));
        assert!(waiting == [&*id] && seen.insert(id.clone()));
        fleet.sh_in(&id, "test ! -e mark && touch mark").done();
        fleet.call("stop_sandbox", json!({"sandbox": id})).ok();
    }
    assert_eq!(fleet.call("get_fleet_metrics", json!({})).record()["sandboxes_warm_starts"], 3);
    assert!(fleet.close().success());
    assert_eq!(site.everything(), [""; 0]);
}

fn every_step_is_audited_and_counted(site: &Site) {
    let mut fleet = site.start(&[]);
    let id = fleet.sandbox(json!({"image": PLAIN_IMAGE}));
    fleet.call("write_file", json!({"sandbox": id, "path": "a.txt", "content": "private-words"})).ok();
    fleet.sh_in(&id, "exit 3").ok();
    let metrics = fleet.call("get_fleet_metrics", json!({})).record();
    for counted in ["sandboxes_created", "sandboxes_active", "commands", "file_operations"] {
        assert_eq!(metrics[counted], 1, "{counted}");
    }
    assert!(metrics["sandboxes_memory_bytes"].as_u64().unwrap() > 100_000);
    fleet.call("stop_sandbox", json!({"sandbox": id})).ok();

    let trail: Vec<_> = site.audit_trail().into_iter().filter(|entry| entry["sandbox"] == id).collect();
    let steps: Vec<_> = trail.iter().map(|entry| entry["event"].as_str().or(entry["tool"].as_str()).unwrap()).collect();
    let wanted = "container_started initialized initialize_sandbox write_file run_bash stopped stop_sandbox";
    assert_eq!(steps.join(" "), wanted);
    assert_eq!((&trail[1]["call_id"], &trail[4]["exit_code"]), (&trail[2]["call_id"], &json!(3)));
    assert!(trail[1]["detail"].as_str().unwrap().contains("sha256:") && !json!(trail).to_string().contains("private-"));
}

fn thirty_sandboxes_serve_at_once(site: &Site) {
    let mut fleet = site.start(&[("MCP_WARM_POOL_SIZE", "2")]);
    let aliases: Vec<_> = (0..30).map(|number| format!("box{number}")).collect();
    let mut at_once = |tool: &str, rounds: usize, arguments: &dyn Fn(&str, usize) -> Value| {
        let all = (0..rounds).flat_map(|round| aliases.iter().map(move |alias| (alias, round)));
        let calls: Vec<_> =
            all.map(|(alias, round)| (alias, round, fleet.start(tool, arguments(alias, round)))).collect();
        Vec::from_iter(calls.into_iter().map(|(alias, round, call)| (alias, round, fleet.finish(call).ok())))
    };
    at_once("initialize_sandbox", 1, &|alias, _| json!({"alias": alias}));
    at_once("write_file", 1, &|alias, _| json!({"sandbox": alias, "path": "name", "content": alias}));
    let echo = |alias: &str, round| json!({"sandbox": alias, "command": format!("echo \"<$(cat name) {round}>\"")});
    for (alias, round, reply) in at_once("run_bash", 10, &echo) {
        reply.done().says(&format!("<{alias} {round}>"));
    }
    assert!(fleet.close().success());
    assert_eq!(site.everything(), [""; 0]);
}

fn a_death_is_explained_and_frees_its_place(site: &Site) {
    let mut fleet = site.start(&[("MCP_MAX_SANDBOXES", "1")]);
    for (persistent, advice) in [(false, "for a new one"), (true, "alias='dev' and persistent=true")] {
        let id = fleet.sandbox(json!({"image": PLAIN_IMAGE, "alias": "dev", "persistent": persistent}));
        let call = fleet.start("run_bash", json!({"sandbox": id, "command": "echo kept > file; sleep 4321"}));
        eventually("the command runs", || fleet.sh_in(&id, "ls").text.contains("\nfile\n").then_some(()));
        site.kill(&id);
        fleet.finish(call).refused().says("died").says(advice);
        fleet.sh_in("dev", "true").refused().says("died");
    }
    fleet.sandbox(json!({"alias": "dev", "persistent": true}));
    fleet.sh_in("dev", "ls").done().says("file");
}

fn sigterm_lets_running_calls_finish_within_the_grace(site: &Site) {
    let mut fleet = site.start(&[("MCP_DRAIN_GRACE_S", "8")]);
    let kept = fleet.sandbox(json!({"image": PLAIN_IMAGE, "persistent": true}));
    let transient = fleet.sandbox(json!({"image": PLAIN_IMAGE}));
    let command = "touch begun; until [ -e go ]; do sleep 0.1; done; echo finished";
    let short = fleet.start("run_bash", json!({"sandbox": transient, "command": command}));
    eventually("the short command runs", || fleet.sh_in(&transient, "ls").text.contains("begun").then_some(()));
    fleet.start("run_bash", json!({"sandbox": kept, "command": "sleep 4321", "timeout": 600}));
    eventually("the command runs", || site.processes(&kept).contains("sleep 4321").then_some(()));
    kill_process(Pid::from_child(&fleet.process), Signal::TERM).unwrap();
    eventually("new calls are refused", || fleet.sh_in(&kept, "true").text.contains("shutting down").then_some(()));
    site.touch(&transient, "go");
    fleet.finish(short).done().says("finished");
    assert!(eventually("the fleet exits", || fleet.process.try_wait().unwrap()).success());
    assert_eq!(site.list("container"), [&*kept]);
    eventually("the long command ends", || (!site.processes(&kept).contains("sleep 4321")).then_some(()));
}

fn the_guard_is_in_force_in_each_sandbox(site: &Site) {
    let mut fleet = site.start(&[("MCP_SECRET_FILES", "*.conf")]);
    let ids = [json!({"image": PLAIN_IMAGE}), json!({})].map(|request| fleet.sandbox(request));
    for id in &ids {
        fleet
            .sh_in(id, "echo API_TOKEN=made-up-$((4710 + 1)) > .env; echo DB_PASSWORD=made-up-$((814 + 1)) > a.conf")
            .done();
        fleet
            .sh_in(id, "cat .env a.conf")
            .done()
            .says("[secret:API_TOKEN]")
            .says("[secret:DB_PASSWORD]")
            .omits("made-up");
    }
    let [_, held] = ids.each_ref().map(|id| {
        let held = fleet.sh_in(id, "echo true > .envrc").id("held");
        fleet.sh_in(id, "test ! -e .envrc").done();
        held
    });
    fleet.sh_in(&ids[1], &format!("agent-workspace-mcp approve {held}; test ! -e .envrc")).done();
    site.operate(&ids[1], &["approve", &held]);
    fleet.sh_in(&ids[1], "test -e .envrc").done();

    fleet.handshake_with("2025-11-25", json!({"elicitation": {}}));
    let call =
        fleet.start("run_bash", json!({"sandbox": ids[0], "command": "echo run >> runs; echo asked > mise.toml"}));
    let question = fleet.answer_question(json!({"action": "accept", "content": {"approve": true}}));
    assert!(question.contains(&ids[0]) && question.contains("+asked"), "{question}");
    fleet.finish(call).done().says("the user approved");
    fleet.sh_in(&ids[0], "cat runs mise.toml").says("]\nrun\nasked");
}

fn a_sandbox_reaches_the_allowed_hosts_alone_and_none_without_a_network(site: &Site) {
    let [allowed, other] = site.web_servers();
    let fetch =
        |address| format!("python -c \"import urllib.request as r; r.urlopen('http://{address}', timeout=20)\"");
    let dial = |address: &str| format!("timeout 20 bash -c ': < /dev/tcp/{}'", address.replace(':', "/"));
    let mut open = site.start(&[("MCP_ALLOW_NETWORK", "true")]);
    let id = open.sandbox(json!({"network": true}));
    eventually("both servers answer", || {
        open.sh_in(&id, &format!("{} && {}", dial(&allowed), dial(&other)))
            .text
            .starts_with("[Exit code: 0]")
            .then_some(())
    });
    assert!(open.close().success());

    let mut fleet = site.start(&[("MCP_ALLOW_NETWORK", "true"), ("MCP_ALLOW_HOSTS", &allowed)]);
    let [listed, offline] = [true, false].map(|network| fleet.sandbox(json!({"network": network})));
    fleet.sh_in(&listed, &fetch(&allowed)).done();
    fleet.sh_in(&listed, &fetch(&other)).says(&format!("[network: refused {other}"));
    for (id, command) in [(&listed, dial(&other)), (&offline, dial(&allowed)), (&offline, fetch(&allowed))] {
        fleet.sh_in(id, &command).ok().says("[Exit code: 1]");
    }
    site.operate(&listed, &["allow", &other]);
    fleet.sh_in(&listed, &fetch(&other)).done();
    let loopback = "import socket as s; l = s.create_server(('127.0.0.1', 0)); s.create_connection(l.getsockname())";
    fleet.sh_in(&offline, &format!("python -c {loopback:?}")).done();
}

fn a_sandbox_outlives_a_full_cache(site: &Site) {
    let mut fleet = site.start(&[("MCP_SANDBOX_MEMORY", "256m")]);
    let id = fleet.sandbox(json!({"image": PLAIN_IMAGE}));
    let fill = "for d in /tmp /home/mcpuser/.cache; do head -c 300M /dev/zero > $d/x; du -m $d/x; done; rm $d/x /tmp/x";
    fleet.sh_in(&id, fill).done().says("No space left").says("32\t/tmp/x").says("64\t/home/mcpuser/.cache/x");
}
