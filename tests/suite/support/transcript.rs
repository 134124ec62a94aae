//! What a model or a person asked and read, written down for a snapshot test.

use std::fmt::Write;

use regex::{Captures, Regex};
use serde_json::Value;

use super::{Client, Reply, Scene};

pub struct Transcript<'a> {
    scene: &'a Scene,
    text: String,
}

impl<'a> Transcript<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        Self { scene, text: String::new() }
    }

    pub fn add(&mut self, asked: &str, answer: &str) {
        writeln!(self.text, "{asked}\n{}\n", answer.trim_end()).unwrap();
    }

    #[track_caller]
    pub fn call(&mut self, client: &mut Client, tool: &str, arguments: Value) -> Reply {
        let reply = client.call(tool, arguments.clone());
        self.add(&format!("> {tool} {arguments}{}", if reply.failed { "  (refused)" } else { "" }), &reply.text);
        reply
    }

    /// Runs the binary as a person does, with `line` split at its spaces.
    pub fn run(&mut self, line: &str) {
        let output = self.scene.command(&[("COLUMNS", "100")]).args(line.split(' ')).output().unwrap();
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        self.add(&format!("$ {line}{}", if output.status.success() { "" } else { "  (fails)" }), &shown);
    }

    /// The text, the same on every run: ids are numbered as they appear, and what depends on the machine is blanked.
    pub fn steady(&self) -> String {
        let mut text = self.text.replace(self.scene.base.path().to_str().unwrap(), "");
        for (pattern, blank) in [
            (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "TIME"),
            (r"\b\d+(\.\d+)?(ms|s)\b(:|\])", "DURATION$3"),
            (r#"("\w+_(ms|sec|seconds)":)[\d.]+"#, "${1}0"),
            (r"\bt?[0-9a-f]{16,}\b", "DIGEST"),
            (r"· [\d.]+ m?s ", "· DURATION "),
            (r"\bagent-[0-9a-f]{8}\b", "agent-ID"),
            (r"fresh shell \([^)]*\)", "fresh shell (SHELL)"),
        ] {
            text = Regex::new(pattern).unwrap().replace_all(&text, blank).into_owned();
        }
        let mut seen: Vec<String> = Vec::new();
        let number = |found: &Captures| {
            if found[0].ends_with("-timeout") {
                return found[0].to_owned();
            }
            if !seen.iter().any(|id| *id == found[0]) {
                seen.push(found[0].to_owned());
            }
            let of_kind = seen.iter().filter(|id| id.starts_with(&found[1]));
            format!("{}{}", &found[1], of_kind.take_while(|id| **id != found[0]).count() + 1)
        };
        Regex::new(r"\b(change-|snap-|held-|job-)[0-9a-z]{7,}\b").unwrap().replace_all(&text, number).into_owned()
    }
}
