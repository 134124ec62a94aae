//! Commands that go on after their call.

use serde_json::{Value, json};

use crate::support::{Client, Reply, Scene, eventually, processes::is_alive};

fn background(client: &mut Client, command: &str, mut options: Value) -> String {
    (options["command"], options["background"]) = (json!(command), json!(true));
    client.call("run_bash", options).ok().id("job")
}

/// All of the job's output, once it holds `wanted`.
fn until(client: &mut Client, job: &str, wanted: &str) -> Reply {
    eventually(wanted, || {
        Some(client.call("poll_job", json!({"job_id": job, "cursor": 0})).ok()).filter(|r| r.text.contains(wanted))
    })
}

#[test]
fn each_poll_gives_what_is_new() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let job = background(&mut client, "echo first; read word; echo $word >&2; cat; exit 4", json!({}));
    let poll = json!({"job_id": job, "wait": 60});
    assert_eq!(client.call("poll_job", poll.clone()).text, format!("[Job {job}: running]\nfirst\n"));
    client.call("send_job_input", json!({"job_id": job, "text": "second\n"})).ok();
    assert_eq!(client.call("poll_job", poll).text, format!("[Job {job}: running]\nsecond\n"));
    client.call("send_job_input", json!({"job_id": job, "text": "third", "close": true})).ok();
    let last = client.call("poll_job", json!({"job_id": job, "wait": 60, "until_exit": true}));
    assert_eq!(last.text, format!("[Job {job}: exit code 4]\nthird"));
    client.call("send_job_input", json!({"job_id": job, "text": "late"})).refused().says("closed");
    client.call("list_jobs", json!({})).ok().says(&format!("[Job {job}: exit code 4]"));
    client.call("poll_job", json!({"job_id": "job-none"})).refused().says("list_jobs");
}

#[test]
fn a_python_repl_runs_on_a_terminal() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let job = background(&mut client, "exec python3 -q", json!({"tty": true}));
    for (typed, shown) in [
        ("", ">>> "),
        ("6 * 7\n", "\n42\n"),
        ("import time; print('a' + 'sleep'); time.sleep(600)\n", "asleep"),
        ("\x03", "KeyboardInterrupt\n>>> "),
    ] {
        client.call("send_job_input", json!({"job_id": job, "text": typed})).ok();
        until(&mut client, &job, shown).omits("\x1b").omits("\r");
    }
    client.call("send_job_input", json!({"job_id": job, "text": "exit(5)\n"})).ok();
    until(&mut client, &job, "exit code 5");
}

#[test]
fn a_second_command_fetches_from_a_dev_server() {
    let scene = Scene::new();
    scene.put("page.txt", "served-words");
    let mut client = scene.serve();
    let job = background(&mut client, "python3 -m http.server 0 --bind 127.0.0.1", json!({}));
    let banner = until(&mut client, &job, "/) ...").text;
    let address = banner.split(['(', ')']).nth(1).unwrap();
    let fetch = format!("python3 -c 'import urllib.request as u; print(u.urlopen(\"{address}page.txt\").read())'");
    client.sh(&fetch).done().says("served-words");
    client.call("cancel_job", json!({"job_id": job})).ok().says("exit code 143").says("cancelled");
    client.sh(&fetch).ok().says("Connection refused");
}

#[test]
fn what_a_command_leaves_running_becomes_a_job_or_is_ended() {
    let scene = Scene::new();
    let pid = |reply: &Reply| reply.text.lines().nth(1).unwrap().parse().unwrap();
    let mut client = scene.serve();
    let reply = client.sh("sleep 600 & echo $!").done();
    assert!(is_alive(pid(&reply)));
    client.call("poll_job", json!({"job_id": reply.id("job")})).ok().says("running]");
    client.call("cancel_job", json!({"job_id": reply.id("job")})).ok();
    assert!(!is_alive(pid(&reply)));

    let mut client = scene.serve_with(&[("MCP_TOOLSETS", "core")]);
    let reply = client.sh("sleep 600 & echo $!; seq 100000").done().says("was ended").omits("_job");
    assert!(!is_alive(pid(&reply)));
    client.call("run_bash", json!({"command": "true", "background": true})).refused();
}

#[test]
fn a_slow_call_goes_on_as_a_job_under_its_own_timeout() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_REPLY_WITHIN", "0.5")]);
    let job = client.call("run_bash", json!({"command": "sleep 600", "timeout": 3})).ok().says("running]").id("job");
    until(&mut client, &job, "timed out after 3s");
}

#[test]
fn one_key_starts_one_job() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let arguments = json!({"command": "echo x >> count; echo ran", "background": true, "idempotency_key": "k"});
    let calls: Vec<_> = (0..5).map(|_| client.start("run_bash", arguments.clone())).collect();
    let mut jobs: Vec<_> = calls.into_iter().map(|call| client.finish(call).id("job")).collect();
    jobs.dedup();
    assert_eq!(jobs.len(), 1);
    client.call("run_bash", json!({"command": "echo x >> count", "idempotency_key": "k"})).done().says("ran");
    scene.holds("count", "x\n");

    let job = background(&mut client, "sleep 600", json!({"idempotency_key": "long"}));
    let repeat = json!({"command": "sleep 600", "idempotency_key": "long", "timeout": 0.5});
    let cancelled = client.start("run_bash", repeat.clone());
    client.notify("notifications/cancelled", json!({"requestId": cancelled}));
    client.call("run_bash", repeat).ok().says(&format!("[Job {job}: running]"));
}

#[test]
fn jobs_are_capped_in_number_and_in_time() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let jobs: Vec<_> = (0..64).map(|_| background(&mut client, "exec sleep 600", json!({}))).collect();
    client.call("run_bash", json!({"command": "true", "background": true})).refused().says("64 jobs");
    client.sh("sleep 600 &").done().says("too many jobs");
    client.call("cancel_job", json!({"job_id": jobs[0]})).ok();
    background(&mut client, "true", json!({}));

    let mut client = scene.serve_with(&[("MCP_JOB_TIMEOUT", "0.2")]);
    let job = background(&mut client, "sleep 600", json!({}));
    until(&mut client, &job, "timed out after 0.2s");
}

#[test]
fn a_poll_waits_for_a_pattern_and_says_how_it_went() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let server = r"seq 30000; printf 'Now \033[1mlis'; read go; echo 'tening on 8123'; seq 30000; read stop";
    let job = client.call("run_bash", json!({"command": server, "background": true})).ok().id("job");
    let poll = |until: &str, wait: f64| json!({"job_id": job, "until": until, "wait": wait, "cursor": 0});
    client.call("poll_job", poll("^Now lis", 100.0)).ok().says("running").says("[until matched: Now lis]");
    client.call("poll_job", poll("listening", 0.1)).ok().says("[until matched no new output within 0.1s]");
    let waiting = client.start("poll_job", poll(r"listening on \d+$", 100.0));
    client.call("send_job_input", json!({"job_id": job, "text": "go\n"})).ok();
    client.finish(waiting).ok().says("[until matched: Now listening on 8123]");
    client.call("poll_job", poll("(", 1.0)).refused().says("until");
    client.call("poll_job", poll(r"\w{10000}", 1.0)).refused().says("size limit");
    client.call("send_job_input", json!({"job_id": job, "text": "stop\n"})).ok();
    client.call("poll_job", poll("never", 100.0)).ok().says("exit code 0").says("the job ended");
}

#[test]
fn no_cut_of_the_output_shows_a_part_of_a_secret() {
    let scene = Scene::new();
    scene.put(".env", "A_RATHER_LONG_NAME_OF_A_TOKEN=QZQZ-71-JXJX\n");
    let mut client = scene.serve();
    let hidden = |reply: crate::support::Reply| {
        assert!(reply.text.len() <= 46_000 && !reply.text.contains(['Q', 'Z', 'X']), "{}", reply.text.len());
        reply
    };
    let flood = r"for n in $(seq 9000); do printf 'QZQZ-\033[1m71\033[m-JXJX'; done";
    let job = hidden(client.sh(flood).done().says("[secret:").says("cut here")).id("job");
    for cursor in 65_530..65_550 {
        hidden(client.call("poll_job", json!({"job_id": job, "cursor": cursor})).ok());
    }
    let slow = "printf 'ready QZQZ-7'; read go; echo 1-JXJX";
    let job = client.call("run_bash", json!({"command": slow, "background": true})).ok().id("job");
    hidden(client.call("poll_job", json!({"job_id": job, "until": "ready"})).ok().says("ready"));
    client.call("send_job_input", json!({"job_id": job, "text": "go\n"})).ok();
    hidden(client.call("poll_job", json!({"job_id": job, "until_exit": true, "wait": 100})).ok().says("[secret:"));
}
