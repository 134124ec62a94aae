//! `MCP_COMMAND_NETWORK=listed`, against servers of the test's own on loopback. Each holds a promise of `docs/safety.md`.

mod direct;
mod guarded;
mod two_hosts;

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::{Command, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
};

use serde_json::json;

use crate::support::{BINARY, Client, Scene, eventually};

/// Sends even a request for loopback through the proxy.
const CURL: &str = "curl -sS --noproxy ''";

/// Answers each request with its own head and body, and also hands the head over. It takes a `CONNECT` for a tunnel
/// to itself, so it can stand in for a proxy.
fn echo_server() -> (u16, Receiver<String>) {
    let (listener, (heads, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            let (mut reader, mut writer) = (BufReader::new(&stream), &stream);
            loop {
                let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head: String = lines.map(|line| line + "\n").collect();
                let _ = heads.send(head.clone());
                if head.starts_with("CONNECT") {
                    writer.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                    continue;
                }
                let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
                let mut body = head.into_bytes();
                reader.take(length.unwrap_or(0)).read_to_end(&mut body).unwrap();
                let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
                let _ = writer.write_all(&[head.into_bytes(), body].concat());
                break;
            }
        }
    });
    (port, received)
}

fn listed(scene: &Scene, settings: &[(&str, &str)]) -> Command {
    without_proxy(scene, &[&[("MCP_COMMAND_NETWORK", "listed")], settings].concat())
}

/// The server, without the proxy that this machine may have.
fn without_proxy(scene: &Scene, settings: &[(&str, &str)]) -> Command {
    let mut command = scene.command(&[]);
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command.envs(settings.iter().copied());
    command
}

fn serve(scene: &Scene, settings: &[(&str, &str)]) -> Client {
    Client::connect(listed(scene, settings).stderr(Stdio::null()))
}

fn python(code: &str) -> String {
    format!("python3 - <<'END'\nimport os, socket as s\n{code}\nEND")
}

fn allow(scene: &Scene, settings: &[(&str, &str)], host: &str) -> Result<(), String> {
    let output = scene.command(settings).args(["allow", host]).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[test]
fn the_proxy_passes_requests_and_tunnels_to_a_listed_host() {
    let (scene, (port, _)) = (Scene::new(), echo_server());
    let mut client = serve(&scene, &[("MCP_ALLOW_HOSTS", &format!("localhost:{port}"))]);
    let headers = "-H 'Host: other.test' -H 'Connection: X-Hop' -H 'X-Hop: 1' -H 'X-Kept: 1'";
    let reply = client.sh(&format!("{CURL} {headers} 'http://LOCALHOST.:{port}/a?b=c' http://localhost:{port}")).done();
    let reply =
        reply.says("GET /a?b=c HTTP").says("GET / HTTP").says(&format!("Host: localhost:{port}")).says("X-Kept");
    reply.omits("other.test").omits("X-Hop").omits("Proxy-");
    for tunnel in ["", "-p"] {
        let echo = format!("{CURL} {tunnel} -H Expect: --data-binary @/dev/stdin http://localhost:{port}");
        client
            .sh(&format!("test \"$(seq 500000 | {echo} | tail -n 500000 | cksum)\" = \"$(seq 500000 | cksum)\""))
            .done();
    }
    assert!(fs::read_to_string(scene.state.join("server.log")).unwrap().contains(&format!("\"localhost:{port}\"")));
}

#[test]
fn a_refusal_is_noted_and_logged_and_the_person_can_lift_it() {
    let (scene, (port, _)) = (Scene::new(), echo_server());
    let (mut client, host) = (serve(&scene, &[]), format!("localhost:{port}"));
    let (fetch, note) = (format!("{CURL} -f http://{host}/"), format!("[network: refused {host} "));
    client.sh(&fetch).says("403").says(&note).says(&format!("allow {host}"));
    client.sh("true").done().omits("network");

    let later = format!("read go; {CURL} -p http://later.test:{port}/; read stop");
    let job = client.call("run_bash", json!({"command": later, "background": true})).ok().id("job");
    client.call("send_job_input", json!({"job_id": job, "text": "go\n"})).ok();
    eventually("it is logged", || {
        fs::read_to_string(scene.state.join("server.log")).ok().filter(|log| log.contains("\"later.test"))
    });
    client.call("poll_job", json!({"job_id": job})).says("[network: refused later.test");
    assert!(fs::read_to_string(scene.state.join("hosts.log")).unwrap().contains(&format!("refused {host}\n")));

    let mut from_inside = serve(&scene, &[("MCP_ALLOW_READ", BINARY)]);
    from_inside.sh(&format!("{BINARY} allow {host} || echo {host} >> ../state/allowed-hosts")).says("denied");
    client.sh(&fetch).says(&note);
    assert!(allow(&scene, &[], "https://localhost/").unwrap_err().contains("no scheme"));
    allow(&scene, &[], &host).unwrap();
    client.sh(&fetch).done().says("GET /");
}

#[test]
fn added_hosts_do_not_count_where_commands_could_add_them() {
    let (scene, (port, _)) = (Scene::new(), echo_server());
    let state = scene.root.join("state");
    let settings =
        [("MCP_STATE_DIR", state.to_str().unwrap()), ("MCP_WRITE_LOG", "off"), ("MCP_COMMAND_NETWORK", "listed")];
    let add_and_fetch = format!("echo localhost:{port} > state/allowed-hosts; {CURL} http://localhost:{port}/");
    serve(&scene, &settings).sh(&add_and_fetch).says("[network: refused").says("add it to MCP_ALLOW_HOSTS");
    assert!(allow(&scene, &settings, "example.com").unwrap_err().contains("MCP_ALLOW_HOSTS"));
}

#[test]
fn a_wildcard_admits_no_private_address() {
    let (scene, (port, heads)) = (Scene::new(), echo_server());
    let mut client = serve(&scene, &[("MCP_ALLOW_HOSTS", &format!("*:{port}"))]);
    for host in ["localhost", "127.0.0.1", "[::ffff:127.0.0.1]", "0.0.0.0"] {
        client.sh(&format!("{CURL} -gp http://{host}:{port}/")).says("403").says("no private address");
    }
    assert!(heads.try_recv().is_err());
}

#[test]
fn the_servers_own_proxy_is_used_and_its_password_stays_with_the_server() {
    let (scene, (port, heads)) = (Scene::new(), echo_server());
    let upstream = format!("http://user:private-words@127.0.0.1:{port}");
    let settings = [("MCP_ALLOW_HOSTS", "files.test"), ("http_proxy", &upstream), ("HTTPS_PROXY", &upstream)];
    let mut client = serve(&scene, &settings);
    client.sh("curl -sS http://files.test/a").done().says("GET http://files.test/a HTTP");
    assert!(heads.recv().unwrap().contains(": Basic dXNlcjpwcml2YXRlLXdvcmRz"));
    client.sh("curl -sSp http://files.test/b; env").done().says("GET /b HTTP").omits("Basic").omits("private-words");
    let connect = heads.recv().unwrap();
    assert!(connect.starts_with("CONNECT files.test:80 ") && connect.contains(": Basic "), "{connect}");
    client.sh("curl -sS http://other.test/").says("[network: refused other.test:80 ");
}

#[test]
fn loopback_works_and_nothing_but_tcp_is_sent() {
    let scene = Scene::new();
    let mut client = serve(&scene, &[]);
    let both_ways = "server = s.create_server(('0.0.0.0', 0)); address = ('127.0.0.1', server.getsockname()[1])
near = s.create_connection(address); far, _ = server.accept(); near.close(); assert far.recv(1) == b''
server.close(); assert s.socket().connect_ex(address) != 0
s.socket(s.AF_UNIX).bind('socket'); os.mkdir('d'); os.rename('socket', 'd/socket')";
    client.sh(&python(both_ways)).done();
    client.sh(&python("print(s.getaddrinfo(None, 80, flags=s.AI_PASSIVE)[0][4])")).says("0.0.0.0").omits("network");
    let datagram =
        "u = s.socket(type=s.SOCK_DGRAM); u.bind(('127.0.0.1', 0)); u.connect(u.getsockname()); u.send(b'x')";
    client.sh(&python(datagram)).says("BrokenPipeError");
    for denied in [
        "s.socket(s.AF_INET, s.SOCK_STREAM, s.IPPROTO_SCTP)",
        "s.socket(s.AF_PACKET, s.SOCK_RAW)",
        "s.socket().setsockopt(s.SOL_SOCKET, s.SO_BINDTODEVICE, b'')",
    ] {
        client.sh(&python(denied)).says("PermissionError");
    }
    let ring = format!("import ctypes; print(ctypes.CDLL(None).syscall({}, 1, bytes(120)))", libc::SYS_io_uring_setup);
    client.sh(&python(&ring)).done().says("\n-1\n");
    let report = String::from_utf8(listed(&scene, &[]).arg("doctor").output().unwrap().stdout).unwrap();
    assert!(report.lines().any(|line| line.contains(" in force ") && line.contains("only loopback")), "{report}");
}

#[test]
fn connections_past_the_limit_are_turned_away() {
    let scene = Scene::new();
    let flood = "port = int(os.environ['HTTP_PROXY'].split(':')[2])
held = [s.create_connection(('127.0.0.1', port)) for _ in range(129)]
print(held[128].recv(12)); held[127].sendall(b'GET / HTTP/1.1\\r\\n\\r\\n'); print(held[127].recv(12))";
    serve(&scene, &[]).sh(&python(flood)).done().says("b'HTTP/1.1 503'\nb'HTTP/1.1 400'");
}

#[test]
fn requests_that_were_given_up_free_their_places() {
    let silent = "server = s.create_server(('127.0.0.1', PORT), backlog=512); held = []
proxy = ('127.0.0.1', int(os.environ['HTTP_PROXY'].split(':')[2])); server.settimeout(60)
for start in [b'CONNECT localhost:PORT'] * 140 + [b'GET http://localhost:PORT/'] * 140:
    with s.create_connection(proxy) as client:
        client.sendall(start + b' HTTP/1.1\\r\\n\\r\\n'); held.append(server.accept())
        if b'CONNECT' in start: assert b' 200 ' in client.recv(999)";
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let scene = Scene::new();
    serve(&scene, &[("MCP_ALLOW_HOSTS", &format!("localhost:{port}"))])
        .sh(&python(&silent.replace("PORT", &port)))
        .done();
}

#[test]
fn a_process_that_makes_itself_not_dumpable_still_connects() {
    let hidden = "import ctypes; prctl = ctypes.CDLL(None).prctl; open('.env')
assert [prctl(3), prctl(4, 0), prctl(3)] == [1, 0, 0]
server = s.create_server(('127.0.0.1', 0)); s.create_connection(server.getsockname()).close()
assert server.accept()[0].recv(1) == b''";
    let scene = Scene::new();
    scene.put(".env", format!("API_TOKEN={}\n", guarded::SECRET));
    for network in ["listed", "guarded"] {
        serve(&scene, &[("MCP_COMMAND_NETWORK", network)]).sh(&python(hidden)).done();
    }
}

#[test]
fn commands_are_refused_where_the_fence_cannot_stand() {
    // A process can have one seccomp listener, and this inner server's is its own supervisor's.
    let scene = Scene::new();
    let inner = format!("MCP_STATE_DIR=$HOME/state {BINARY} call run_bash '{{\"command\": \"touch ran\"}}'");
    serve(&scene, &[("MCP_ALLOW_READ", BINARY)]).sh(&inner).says("MCP_COMMAND_NETWORK=listed").says("nothing was run");
    assert!(!scene.has("ran"));
    let bad = listed(&scene, &[("MCP_ALLOW_HOSTS", "https://example.com")]).stdin(Stdio::null()).output().unwrap();
    assert!(!bad.status.success() && String::from_utf8_lossy(&bad.stderr).contains("MCP_ALLOW_HOSTS"));
}
