//! A raw MCP client over a child's stdio.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use serde_json::{Value, json};

/// Only ever reached by a test that is failing.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub struct Client {
    pub process: Child,
    input: Option<Box<dyn Write + Send>>,
    messages: Receiver<Value>,
    /// Everything that has arrived and was not waited for, notifications included.
    pub unclaimed: Vec<Value>,
    last_id: u64,
}

impl Client {
    /// Starts `command` on pipes, with no handshake.
    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
        Self::over(process, input, output)
    }

    pub fn over(process: Child, input: impl Write + Send + 'static, output: impl Read + Send + 'static) -> Self {
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                let _ = sender.send(serde_json::from_str(&line).expect("stdout carries only JSON"));
            }
        });
        Self { process, input: Some(Box::new(input)), messages, unclaimed: Vec::new(), last_id: 0 }
    }

    /// Starts `command` and shakes hands.
    pub fn connect(command: &mut Command) -> Self {
        let mut client = Self::spawn(command);
        client.handshake("2025-11-25");
        client
    }

    pub fn handshake(&mut self, revision: &str) -> Value {
        self.handshake_with(revision, json!({}))
    }

    pub fn handshake_with(&mut self, revision: &str, capabilities: Value) -> Value {
        let hello = json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": {"name": "t", "version": "1"}});
        let greeting = self.request("initialize", hello)["result"].take();
        self.notify("notifications/initialized", json!({}));
        greeting
    }

    pub fn write_line(&mut self, line: &[u8]) {
        self.input.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string().as_bytes());
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request = json!({"jsonrpc": "2.0", "method": method, "params": params, "id": self.last_id});
        self.write_line(request.to_string().as_bytes());
        self.last_id
    }

    pub fn wait_for(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.unclaimed.iter().position(&wanted) {
            return self.unclaimed.remove(index);
        }
        loop {
            let message = self.messages.recv_timeout(PATIENCE).expect("an answer");
            if wanted(&message) {
                return message;
            }
            self.unclaimed.push(message);
        }
    }

    pub fn wait(&mut self, id: u64) -> Value {
        self.wait_for(|message| message["id"] == id && message["method"].is_null())
    }

    /// Answers the server's next question to the person, and gives its text.
    pub fn answer_question(&mut self, answer: Value) -> String {
        let question = self.wait_for(|message| message["method"] == "elicitation/create");
        self.write_line(json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}).to_string().as_bytes());
        question["params"]["message"].as_str().unwrap().to_owned()
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.wait(id)
    }

    pub fn start(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn finish(&mut self, call: u64) -> Reply {
        let mut message = self.wait(call);
        let blocks = message["result"]["content"].as_array().unwrap_or_else(|| panic!("no result: {message}"));
        let text = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        Reply { text, failed: message["result"]["isError"] == true, result: message["result"].take() }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let call = self.start(tool, arguments);
        self.finish(call)
    }

    #[track_caller]
    pub fn sh(&mut self, command: &str) -> Reply {
        self.call("run_bash", json!({"command": command}))
    }

    #[track_caller]
    pub fn edit(&mut self, path: &str, old: &str, new: &str) -> Reply {
        self.call("search_and_replace", json!({"filepath": path, "edits": [{"old": old, "new": new}]}))
    }

    pub fn tools(&mut self) -> Vec<Value> {
        serde_json::from_value(self.request("tools/list", json!({}))["result"]["tools"].take()).unwrap()
    }

    /// Ends the server with SIGKILL, and gives the messages that it had sent by then.
    pub fn kill(&mut self) -> Vec<Value> {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        std::iter::from_fn(|| self.messages.recv_timeout(PATIENCE).ok()).collect()
    }

    /// Ends the input, and waits for the server to exit by itself.
    pub fn close(&mut self) -> ExitStatus {
        self.input = None;
        super::eventually("the server exits", || self.process.try_wait().unwrap())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.input = None;
        for _ in 0..1000 {
            if matches!(self.process.try_wait(), Ok(Some(_))) {
                return;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[derive(Debug)]
pub struct Reply {
    pub text: String,
    pub failed: bool,
    pub result: Value,
}

impl Reply {
    fn excerpt(&self) -> &str {
        &self.text[..self.text.floor_char_boundary(3000)]
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(!self.failed, "tool error: {}", self.excerpt());
        self
    }

    #[track_caller]
    pub fn refused(self) -> Self {
        assert!(self.failed, "should have failed: {}", self.excerpt());
        self
    }

    /// A command that exited with 0.
    #[track_caller]
    pub fn done(self) -> Self {
        self.ok().says("[Exit code: 0]\n")
    }

    #[track_caller]
    pub fn says(self, piece: &str) -> Self {
        assert!(self.text.contains(piece), "{piece:?} is not in: {}", self.excerpt());
        self
    }

    #[track_caller]
    pub fn omits(self, piece: &str) -> Self {
        assert!(!self.text.contains(piece), "{piece:?} is in: {}", self.excerpt());
        self
    }

    /// The first `PREFIX-ID` in the text.
    #[track_caller]
    pub fn id(&self, prefix: &str) -> String {
        let found = regex::Regex::new(&format!(r"\b{prefix}-[0-9a-z]+")).unwrap().find(&self.text);
        found.unwrap_or_else(|| panic!("no {prefix} id in: {}", self.excerpt())).as_str().to_owned()
    }

    /// The JSON object, which must be the same as text and as `structuredContent`.
    #[track_caller]
    pub fn record(self) -> Value {
        let reply = self.ok();
        let record: Value = serde_json::from_str(&reply.text).unwrap();
        assert_eq!(record, reply.result["structuredContent"]);
        record
    }
}
