//! `run_bash`: it always returns, and leaves no process behind.

use std::{fs, os::unix::process::CommandExt, process::Command};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    BINARY, Client, Scene, eventually,
    memory::memory_kib,
    processes::{children_of, is_alive, signal},
};

/// Three that are hard to end: in a session of its own, forked twice and deaf to SIGTERM, and stopped.
const STUBBORN: &str = r#"
    setsid sh -c 'echo $$ >> pids; exec sleep 600' &
    (setsid sh -c 'trap "" TERM HUP; echo $$ >> pids; while :; do sleep 1; done' &)
    sh -c 'echo $$ >> pids; kill -STOP $$' &
    echo $$ >> pids; echo begun; sleep 600"#;

fn stubborn_pids(scene: &Scene) -> Vec<u32> {
    eventually("all four have started", || {
        let pids: Vec<u32> = fs::read_to_string(scene.root.join("pids")).ok()?.lines().flat_map(str::parse).collect();
        (pids.len() == 4).then_some(pids)
    })
}

fn wait_until_gone(pids: &[u32]) {
    eventually("every process is gone", || (!pids.iter().any(|pid| is_alive(*pid))).then_some(()));
}

#[test]
fn the_exit_code_comes_first_and_the_streams_keep_their_order() {
    let scene = Scene::new();
    let mut client = scene.serve();
    assert_eq!(client.sh("echo a; echo b >&2; echo c; exit 3").ok().text, "[Exit code: 3]\na\nb\nc\n");
    assert_eq!(client.sh("cat; kill -9 $$").ok().text, "[Exit code: 137]\n");
    assert_eq!(client.sh("kill 0").ok().text, "[Exit code: 143]\n");
    client.sh("echo $0 {a,b}c").done().says("/bash ac bc");
}

#[test]
fn folder_variables_and_input_are_passed() {
    let scene = Scene::new();
    scene.put("sub/marker", "");
    let mut client = scene.serve();
    let arguments = json!({"command": "ls; echo \"$A\"; wc -c", "cwd": "sub", "env": {"A": "$(b) c"}, "stdin": "x".repeat(300_000)});
    assert_eq!(client.call("run_bash", arguments).text, "[Exit code: 0]\nmarker\n$(b) c\n300000\n");
    client.call("run_bash", json!({"command": "true", "stdin": "x".repeat(300_000)})).done();
    for (arguments, says) in [
        (json!({"command": "ls", "cwd": ".."}), "outside the workspace boundary"),
        (json!({"command": "ls", "cwd": "sub/marker"}), "must be a folder"),
        (json!({"command": "ls", "timeout": 60_000}), "not milliseconds"),
        (json!({"command": "ls", "env": {"A=B": "c"}}), "not a valid name"),
        (json!({"command": "echo \0"}), "NUL"),
    ] {
        client.call("run_bash", arguments).refused().says(says);
    }
}

#[test]
fn a_command_may_be_as_long_as_a_write() {
    let scene = Scene::new();
    let body = "0123456789\n".repeat(100_000);
    scene.serve().sh(&format!("cat > big <<'END'\n{body}END\n")).done();
    scene.holds("big", body);
    assert_eq!(fs::read_dir(scene.state.join("home")).unwrap().count(), 2, "only git's two files stay");
}

#[test]
fn input_past_the_write_limit_is_refused_with_the_setting() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MAX_WRITE_SIZE_BYTES", "10"), ("MCP_TOOLSETS", "all")]);
    let job = client.call("run_bash", json!({"command": "cat", "background": true})).ok().id("job");
    let long = "touch ran 1";
    for (tool, arguments) in [
        ("run_bash", json!({"command": long})),
        ("run_bash", json!({"command": "touch ran", "stdin": long})),
        ("run_sandbox_code", json!({"code": long})),
        ("send_job_input", json!({"job_id": job, "text": long})),
    ] {
        client.call(tool, arguments).refused().says("11 bytes, and the limit is 10 (MAX_WRITE_SIZE_BYTES)");
    }
    assert!(!scene.has("ran"));
}

#[test]
fn a_timeout_keeps_the_output_and_ends_every_descendant() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let reply = client.call("run_bash", json!({"command": STUBBORN, "timeout": 2}));
    assert!(reply.refused().text.starts_with("Command timed out after 2s\nbegun\n"));
    assert!(!stubborn_pids(&scene).into_iter().any(is_alive));
}

#[test]
#[ignore = "needs unshare, and root or user namespaces"]
fn in_session_zero_a_timeout_ends_every_descendant() {
    let scene = Scene::new();
    // A session that began outside a PID namespace has the id 0 inside it, as under an init that starts none.
    let mut server = Command::new("unshare");
    server.args((!rustix::process::geteuid().is_root()).then_some("--map-current-user"));
    server.args(["--pid", "--fork", "--kill-child", "--mount-proc", BINARY]);
    let mut client = Client::connect(server.env("WORKSPACE_ROOT", &scene.root).env("MCP_STATE_DIR", &scene.state));
    client.sh("cut -d' ' -f6 /proc/$PPID/stat").done().says("]\n0\n");
    client.call("run_bash", json!({"command": STUBBORN, "timeout": 2})).refused().says("timed out").omits("supervisor");
    for pid in stubborn_pids(&scene) {
        client.sh(&format!("test ! -e /proc/{pid}")).done();
    }
}

#[test]
fn a_cancellation_ends_every_descendant() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let call = client.start("run_bash", json!({"command": STUBBORN}));
    let pids = stubborn_pids(&scene);
    client.notify("notifications/cancelled", json!({"requestId": call}));
    wait_until_gone(&pids);
    client.sh("true").done();
}

#[test]
fn the_servers_end_by_any_means_ends_every_descendant() {
    for means in [None, Some(Signal::TERM), Some(Signal::INT), Some(Signal::KILL)] {
        let scene = Scene::new();
        let mut client = scene.serve();
        client.call("run_bash", json!({"command": STUBBORN, "background": true})).ok();
        let mut pids = stubborn_pids(&scene);
        pids.extend(children_of(client.process.id()));
        pids.push(client.process.id());
        match means {
            Some(means) => signal(client.process.id(), means),
            None => assert!(client.close().success()),
        }
        wait_until_gone(&pids);
    }
}

#[test]
fn the_server_stands_in_for_a_supervisor_that_is_killed() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let call = client.start("run_bash", json!({"command": STUBBORN}));
    let pids = stubborn_pids(&scene);
    signal(children_of(client.process.id())[0], Signal::KILL);
    client.finish(call).refused().says("supervisor");
    wait_until_gone(&pids);
    eventually("no zombie is left", || children_of(client.process.id()).is_empty().then_some(()));
    client.sh("true").done();
}

#[test]
fn no_descriptor_or_ignored_signal_leaks_into_a_command() {
    let scene = Scene::new();
    let mut careless_parent = Command::new("sh");
    careless_parent.args(["-c", "trap '' USR1 QUIT; exec 7</dev/null; exec \"$0\"", BINARY]).process_group(0);
    let mut client =
        Client::connect(careless_parent.env("WORKSPACE_ROOT", &scene.root).env("MCP_STATE_DIR", &scene.state));
    let reply = client.sh("ls /proc/$$/fd; exec grep -E 'Sig(Ign|Blk)' /proc/self/status");
    assert_eq!(reply.text, "[Exit code: 0]\n0\n1\n2\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
}

#[test]
fn a_flood_is_bounded_and_the_rest_can_be_read() {
    let scene = Scene::new();
    let mut client = scene.serve();
    client.sh("true").done();
    let before = memory_kib(client.process.id(), "RssAnon");
    let reply = client.sh("echo FIRST; yes | head -c 200000000; echo LAST").done().says("FIRST").says("LAST");
    assert!(reply.text.len() <= 46_000 && memory_kib(client.process.id(), "RssAnon") < before + 4096);
    client.call("poll_job", json!({"job_id": reply.id("job"), "cursor": 100_000})).ok().says("no longer kept");

    let reply = client.sh("seq 100000").done().omits("\n50000\n");
    let (job, mut cursor, mut text) = (reply.id("job"), Some(0), String::new());
    while let Some(at) = cursor {
        let page = client.call("poll_job", json!({"job_id": job, "cursor": at})).ok().text;
        text.extend(page.split_inclusive('\n').filter(|line| !line.starts_with('[')));
        cursor = page.split_once("continue with cursor=").map(|(_, rest)| rest.trim_end_matches(']').parse().unwrap());
    }
    assert_eq!(text, (1..=100_000).map(|number| format!("{number}\n")).collect::<String>());
}

#[test]
fn progress_carries_the_latest_line() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let arguments = json!({"command": "echo first; echo latest; until [ -e go ]; do sleep 0.1; done"});
    let call =
        client.send("tools/call", json!({"name": "run_bash", "arguments": arguments, "_meta": {"progressToken": 7}}));
    client.wait_for(|message| message["params"]["progressToken"] == 7 && message["params"]["message"] == "latest");
    scene.put("go", "");
    client.finish(call).done();
}

#[test]
fn nothing_waits_for_a_person() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("GIT_PAGER", "sleep 600"), ("GIT_EDITOR", "sleep 600 #")]);
    client.sh("git init -q . && touch a && git add a && ! git commit && git commit -qm a && git -p log").done();
    client.sh("! (: < /dev/tty)").done();
    client.call("run_bash", json!({"command": "test -t 1 && ! read first && ! read second", "tty": true})).done();
    let long_line = json!({"command": "wc -c > count", "tty": true, "stdin": "x".repeat(9000)});
    client.call("run_bash", long_line).done();
    scene.holds("count", "9000\n");
}

#[test]
fn ten_thousand_commands_leave_descriptors_processes_and_memory_flat() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_HISTORY", "manual"), ("MCP_LOG_LEVEL", "error")]);
    let server = client.process.id();
    let mut random = fastrand::Rng::with_seed(4);
    let mut measure_after = |commands: usize| {
        for _ in 0..commands.div_ceil(32) {
            let doomed: Vec<_> = (0..32).map(|_| random.u8(..10) == 0).collect();
            let command = |doomed: &bool| if *doomed { "sleep 600 & exec sleep 600" } else { "echo hi" };
            let calls: Vec<_> =
                doomed.iter().map(|each| client.start("run_bash", json!({"command": command(each)}))).collect();
            for (call, doomed) in calls.into_iter().zip(doomed) {
                match doomed {
                    true => client.notify("notifications/cancelled", json!({"requestId": call})),
                    false => assert_eq!(client.finish(call).text, "[Exit code: 0]\nhi\n"),
                }
            }
        }
        eventually("only idle supervisors are left", || {
            let supervisors = children_of(server);
            (supervisors.len() <= 4 && supervisors.into_iter().all(|each| children_of(each).is_empty())).then_some(())
        });
        (fs::read_dir(format!("/proc/{server}/fd")).unwrap().count(), memory_kib(client.process.id(), "RssAnon"))
    };
    // The allocator keeps a little for each thread, and takes some thousand commands to level off.
    let (early, late) = (measure_after(3000), measure_after(7000));
    println!("descriptors and KiB after 3,000 and 10,000 commands: {early:?} {late:?}");
    assert!(late.0 <= early.0 + 4 && late.1 <= early.1 + 2048, "{early:?} grew to {late:?}");
}
