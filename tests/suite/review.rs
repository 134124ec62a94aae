//! The review page's doors. Its script is tested in a browser, in `tests/browser`.

mod actions;

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{Scene, eventually};

pub struct Page {
    process: Child,
    /// `127.0.0.1:PORT`.
    host: String,
    token: String,
}

impl Page {
    pub fn start(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut address = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut address).unwrap();
        let (host, token) = address.trim().strip_prefix("http://").unwrap().split_once("/?token=").unwrap();
        Self { process, host: host.to_owned(), token: token.to_owned() }
    }

    /// The whole answer. `headers` end in CRLF.
    fn send(&self, request: &str, headers: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let fixed = format!("Connection: close\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{request} HTTP/1.1\r\n{headers}{fixed}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    fn own_headers(&self) -> String {
        format!("Host: {0}\r\nOrigin: http://{0}\r\nAuthorization: Bearer {1}\r\n", self.host, self.token)
    }

    pub fn post(&self, path: &str, request: Value) -> Value {
        let answer = self.send(&format!("POST {path}"), &self.own_headers(), &request.to_string());
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).expect(&answer)
    }

    pub fn terminate(&mut self) {
        let pid = rustix::process::Pid::from_child(&self.process);
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn only_the_page_itself_with_its_token_gets_in() {
    let scene = Scene::new();
    scene.serve().sh("echo words > made.txt").done();
    let page = Page::start(scene.command(&[]).args(["review", "--no-open"]));
    let (own, home) = (page.own_headers(), format!("GET /?token={}", page.token));
    let newest = page.post("/look", json!({"show": "overview", "from": 0}))["newest"].take();
    let drop_all = json!({"do": "drop_all", "newest": newest});
    for (request, headers, status) in [
        ("GET /", own.clone(), 403),
        ("GET /?token=", own.clone(), 403),
        ("GET /?ticket=", own.clone(), 403),
        (&home, "Host: other.test\r\n".to_owned(), 403),
        ("GET /act", own.clone(), 405),
        ("POST /act", own.replace(&page.token, "guess"), 403),
        ("POST /look", format!("Host: {}\r\nCookie: token={}\r\n", page.host, page.token), 403),
        ("POST /act", own.replace(&format!("http://{}", page.host), "http://127.0.0.1:3000"), 403),
        ("POST /act", own.replace(&format!("http://{}", page.host), "null"), 403),
        ("POST /act", own.replace("127.0.0.1", "127.0.0.1.other.test"), 403),
    ] {
        let answer = page.send(request, &headers, if request.starts_with("POST") { "{}" } else { "" });
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")) && !answer.contains("made.txt"),
            "{request} {answer}"
        );
    }
    let shell = page.send(&home, &own, "");
    assert!(shell.starts_with("HTTP/1.1 200") && shell.contains("content-security-policy: default-src 'none'"));
    assert!(!shell.contains("set-cookie") && !shell.contains("unsafe-inline") && scene.has("made.txt"));
    page.post("/act", drop_all);
    assert!(!scene.has("made.txt"));
}

#[test]
fn opening_a_browser_gives_the_token_to_no_command() {
    let scene = Scene::new();
    let (opener, opened) = (scene.outside.join("xdg-open"), scene.outside.join("opened"));
    fs::write(&opener, format!("#!/bin/sh\necho \"$@\" > {}\n", opened.display())).unwrap();
    fs::set_permissions(&opener, PermissionsExt::from_mode(0o755)).unwrap();
    let mut page = Page::start(scene.command(&[("PATH", scene.outside.to_str().unwrap())]).arg("review"));
    let file = eventually("a browser starts", || fs::read_to_string(&opened).ok().filter(|line| line.ends_with('\n')));
    let launcher = fs::read_to_string(file.trim()).unwrap();
    assert!(!file.contains(&page.token) && !launcher.contains(&page.token), "{file} {launcher}");

    let pid = page.process.id();
    let seen =
        scene.serve().sh(&format!("cat {} /proc/{pid}/cmdline /proc/{pid}/environ; ls /proc/{pid}/fd/1", file.trim()));
    seen.ok().omits("ticket=").omits(&page.token);
    let ticket = launcher.split(['?', '"']).find(|part| part.starts_with("ticket=")).unwrap();
    let redeem = || page.send(&format!("GET /?{ticket}"), &page.own_headers(), "");
    assert!(redeem().contains(&format!("location: /?token={}", page.token)));
    assert!(redeem().starts_with("HTTP/1.1 403") && !fs::exists(file.trim()).unwrap());
    page.terminate();
    assert!(!fs::read_to_string(scene.state.join("server.log")).unwrap().contains(&page.token));
}

#[test]
fn a_read_only_page_changes_nothing_and_a_wrong_start_is_refused() {
    let scene = Scene::new();
    scene.serve().sh("echo words > made.txt").done();
    let page = Page::start(scene.command(&[]).args(["review", "--no-open", "--read-only"]));
    let overview = page.post("/look", json!({"show": "overview", "from": 0}));
    assert!(!overview["html"].as_str().unwrap().contains("Drop"));
    let refusal = page.post("/act", json!({"do": "drop_all", "newest": overview["newest"]}));
    assert!(refusal["html"].as_str().unwrap().contains("MCP_READ_ONLY") && scene.has("made.txt"));
    let wrong = scene.command(&[]).args(["review", "--no-open", "--since", "change-none"]).output().unwrap();
    assert!(!wrong.status.success() && wrong.stdout.is_empty());
}
