//! The protocol's limits, on a server with the memory of a sandbox.
#![cfg(target_os = "linux")]

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use super::{capped_command, capped_with};
use crate::support::{Client, Scene, eventually, memory::peak_mib, web::Web};

fn limit(process: u32, resource: Resource, value: u64) {
    prlimit(Pid::from_raw(process as i32), resource, Rlimit { current: Some(value), maximum: Some(value) }).unwrap();
}

/// The fields of a `stat` file in `/proc` that follow the program's name, from the state on.
fn status_fields(path: impl AsRef<std::path::Path>) -> Vec<String> {
    let stat = std::fs::read_to_string(path).unwrap_or_default();
    stat.rsplit(") ").next().unwrap().split(' ').map(str::to_owned).collect()
}

fn cpu_ticks(process: u32) -> u64 {
    status_fields(format!("/proc/{process}/stat"))[11..13].iter().map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

/// Waits until no thread has anything to do. One that waits for a core counts as running, so load cannot fake this.
fn wait_until_idle(process: u32) {
    let mut idle_looks = 0;
    eventually("the server has nothing left to do", || {
        let mut threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap();
        let is_idle = threads.all(|thread| status_fields(thread.unwrap().path().join("stat"))[0] == "S");
        idle_looks = if is_idle { idle_looks + 1 } else { 0 };
        (idle_looks == 5).then_some(())
    });
}

fn request(id: usize, method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
}

const WHOLE_FILES: (&str, &str) = ("MAX_READ_SIZE_BYTES", "1048576");

/// A read whose reply is 1.3 MB, with [`WHOLE_FILES`].
fn large_read(scene: &Scene) -> Value {
    scene.put("large.bin", vec![7; 1_000_000]);
    json!({"name": "read_file", "arguments": {"filepath": "large.bin", "encoding": "base64"}})
}

fn answer_to(client: &mut Client, line: &str) -> Value {
    client.write_line(line.as_bytes());
    client.wait_for(|_| true)
}

#[test]
fn a_batch_has_at_most_1024_messages() {
    let scene = Scene::new();
    let mut client = capped_with(&scene, &[]);
    let batch = |count| format!("[{}]", (0..count).map(|id| request(id, "ping", "{}")).collect::<Vec<_>>().join(","));
    assert_eq!(answer_to(&mut client, &batch(1024)).as_array().unwrap().len(), 1024);
    for refused in [batch(1025), format!("[{}1]", "1,".repeat(10_000_000))] {
        assert_eq!(answer_to(&mut client, &refused)["error"]["code"], -32600);
    }
    assert!(peak_mib(client.process.id()) < 128);
}

#[test]
fn a_batchs_answers_fit_one_message() {
    let scene = Scene::new();
    let read = large_read(&scene).to_string();
    let batch: Vec<_> = (0..40).map(|id| request(id, "tools/call", &read)).collect();
    let answers = answer_to(&mut capped_with(&scene, &[WHOLE_FILES]), &format!("[{}]", batch.join(",")));
    let (sent, left_out): (Vec<_>, Vec<_>) =
        answers.as_array().unwrap().iter().partition(|each| each["error"].is_null());
    assert_eq!((sent.len(), left_out.len()), (25, 15));
}

#[test]
fn a_message_has_at_most_250_000_values() {
    let scene = Scene::new();
    let mut client = capped_with(&scene, &[]);
    // Small objects take the most memory for their size. Each counts twice, and the rest of a message under 10.
    let with_objects =
        |count: usize| format!(r#"{{"name":"none","arguments":{{"a":[{}0]}}}}"#, r#"{"a":0},"#.repeat(count));
    for method in ["tools/call", "prompts/get"] {
        let below = answer_to(&mut client, &request(7, method, &with_objects(124_995))).to_string();
        assert!(below.contains("No tool named") || below.contains("No such prompt"), "{below}");
        let above = answer_to(&mut client, &request(8, method, &with_objects(125_000)));
        assert!(above["id"] == 8 && above["error"]["message"].as_str().unwrap().contains("250000"), "{above}");
    }
    assert!(peak_mib(client.process.id()) < 256, "{}", peak_mib(client.process.id()));
}

#[test]
fn a_call_may_be_32_mib_and_another_message_8() {
    let scene = Scene::new();
    let mut client = capped_with(&scene, &[]);
    let of_size = |method, bytes: usize| {
        let shell = request(7, method, r#"{"name":"none","arguments":{"a":"@"}}"#);
        shell.replace('@', &"x".repeat(bytes + 1 - shell.len()))
    };
    for (method, most, understood) in [("tools/call", 32 << 20, "No tool named"), ("prompts/get", 8 << 20, "No such")] {
        assert!(answer_to(&mut client, &of_size(method, most)).to_string().contains(understood));
        assert_eq!(answer_to(&mut client, &of_size(method, most + 1))["error"]["code"], -32600);
    }
    assert!(peak_mib(client.process.id()) < 192, "{}", peak_mib(client.process.id()));
}

#[test]
fn calls_wait_while_their_client_reads_no_replies() {
    let scene = Scene::new();
    let read = large_read(&scene).to_string();
    let mut server =
        capped_command(&scene, &[WHOLE_FILES]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let calls_done = || std::fs::read_to_string(scene.state.join("server.log")).unwrap_or_default().lines().count();
    (0..150).for_each(|id| writeln!(input, "{}", request(id, "tools/call", &read)).unwrap());
    eventually("the first replies are waiting", || (calls_done() >= 6).then_some(()));
    wait_until_idle(server.id());
    // However far the server gets ahead of this reader, it has kept the replies in between.
    let mut replies = BufReader::new(server.stdout.take().unwrap()).split(b'\n');
    for received in 0..150 {
        assert!(calls_done() < received + 40, "{} calls ran for {received} replies read", calls_done());
        assert!(replies.next().unwrap().unwrap().len() > 1_333_000);
    }
    assert!(peak_mib(server.id()) < 160, "{}", peak_mib(server.id()));
    drop(input);
    server.wait().unwrap();
}

#[test]
fn an_http_session_forgets_the_replies_that_it_has_delivered() {
    let scene = Scene::new();
    let read = large_read(&scene);
    let web = Web::start(&mut capped_command(&scene, &[WHOLE_FILES]));
    let session = web.session(&[]);
    let read_some = |count| {
        for _ in 0..count {
            assert!(web.request(&[("mcp-session-id", &session)], "tools/call", read.clone()).body.len() > 1_333_000);
        }
        peak_mib(web.process_id())
    };
    let after_a_few = read_some(5);
    assert!(read_some(60) < after_a_few + 40);
}

#[test]
fn large_http_requests_take_turns() {
    let scene = Scene::new();
    let web = Web::start(&mut capped_command(&scene, &[("MCP_HISTORY", "manual")]));
    let (web, content) = (&web, &"x".repeat(5_000_000));
    std::thread::scope(|threads| {
        for number in 0..100 {
            threads.spawn(move || {
                let arguments =
                    json!({"filepath": format!("{}.txt", number % 4), "content": content, "create_only": false});
                let answer = web.call(&[], "write_file", arguments);
                // A slow machine may turn some away, for lack of room or after the wait for their one folder.
                let is_turned_away = answer.status == 503 || answer.body.contains("holds its folder's lock");
                assert!(is_turned_away || answer.last()["result"]["isError"] == false, "{}", answer.body);
            });
        }
    });
    assert!(scene.has("3.txt") && peak_mib(web.process_id()) < 400);
}

#[test]
fn a_user_has_1024_http_sessions_and_then_loses_the_idlest() {
    let scene = Scene::new();
    let web = Web::start(&mut capped_command(&scene, &[]));
    let sessions: Vec<_> = (0..1024).map(|_| web.session(&[])).collect();
    let status_of = |index: usize| web.request(&[("mcp-session-id", &sessions[index])], "ping", json!({})).status;
    assert_eq!(status_of(0), 200);
    web.session(&[]);
    assert_eq!([0, 1, 2].map(status_of), [200, 404, 200]);
}

#[test]
fn a_reply_past_the_clients_limit_is_refused_counting_its_escapes() {
    let scene = Scene::new();
    let mut client = capped_with(&scene, &[("MCP_MAX_REPLY_BYTES", "100000"), WHOLE_FILES]);
    let mut read = |content: String| {
        scene.put("a.txt", content);
        client.call("read_file", json!({"filepath": "a.txt", "limit": 0}))
    };
    assert!(read("x".repeat(99_400)).ok().result.to_string().len() < 100_000);
    read("x".repeat(99_600)).refused().says("MCP_MAX_REPLY_BYTES");
    read("\"\x1b".repeat(12_400)).ok();
    read("\"\x1b".repeat(12_500)).refused().says("offset and limit");
}

#[test]
fn a_file_size_limit_fails_one_call() {
    let scene = Scene::new();
    let mut client = capped_with(&scene, &[]);
    limit(client.process.id(), Resource::Fsize, 200_000);
    client.call("write_file", json!({"filepath": "a", "content": "x".repeat(200_001)})).refused();
    client.call("write_file", json!({"filepath": "b", "content": "x".repeat(199_000)})).ok();
    assert!(!scene.has("a"));
}

#[test]
fn writes_that_wait_for_a_lock_leave_threads_for_history_reads_and_the_status() {
    let scene = Scene::new();
    scene.put("src/app.py", "precious\n");
    let mut client = capped_with(&scene, &[]);
    let folder = std::fs::File::open(scene.put("locked/file", "").parent().unwrap()).unwrap();
    folder.lock().unwrap();
    let write = |number| json!({"filepath": format!("locked/{number}"), "content": "x"});
    let writes: Vec<_> = (0..64).map(|number| client.start("write_file", write(number))).collect();
    client.call("search_content", json!({"pattern": "precious"})).ok().says("app.py");
    assert!(client.request("resources/read", json!({"uri": "sandbox://status"}))["result"].is_object());
    let change = client.sh("rm -rf src").done().omits("uncovered").id("change");
    for call in writes {
        client.notify("notifications/cancelled", json!({"requestId": call}));
    }
    client.call("undo_change", json!({"change_id": change})).ok();
    scene.holds("src/app.py", "precious\n");
}

#[test]
fn every_tool_that_could_read_for_hours_stops_when_cancelled() {
    let scene = Scene::new();
    let path = scene.put("vast.csv", "a,b\n".repeat(100_000));
    std::fs::File::options().write(true).open(path).unwrap().set_len(1 << 40).unwrap();
    let mut client = capped_with(&scene, &[("MCP_HISTORY", "manual")]);
    let edits = json!([{"old": "a", "new": "b"}]);
    for (done, (tool, arguments)) in [
        ("read_file", json!({"filepath": "vast.csv", "offset": 1_000_000})),
        ("read_file", json!({"filepath": "vast.csv", "limit": 1, "with_etag": true})),
        ("read_file", json!({"filepath": "vast.csv", "offset": -5})),
        ("stat_path", json!({"path": "vast.csv"})),
        ("search_content", json!({"pattern": "absent"})),
        ("validate_csv_data", json!({"filepath": "vast.csv"})),
        ("search_and_replace", json!({"filepath": "vast.csv", "edits": edits})),
        ("write_file", json!({"filepath": "vast.csv", "content": "", "create_only": false, "if_match": "0"})),
        ("run_bash", json!({"command": "touch begun; cat vast.csv > /dev/null"})),
    ]
    .into_iter()
    .enumerate()
    {
        let has_ended = || {
            let log = std::fs::read_to_string(scene.state.join("server.log")).unwrap_or_default();
            log.matches("\"outcome\"").count() > done
        };
        let (server, call) = (client.process.id(), client.start(tool, arguments.clone()));
        let ticks = cpu_ticks(server);
        // Some refuse so large a file at once.
        let has_begun = || cpu_ticks(server) >= ticks + 5 || scene.has("begun") || has_ended();
        eventually(&format!("{tool} {arguments} is at work"), || has_begun().then_some(()));
        client.notify("notifications/cancelled", json!({"requestId": call}));
        eventually(&format!("{tool} {arguments} stops"), || has_ended().then_some(()));
    }
    assert!(!Value::from(client.unclaimed.clone()).to_string().contains("rgument"), "{:?}", client.unclaimed);
}
