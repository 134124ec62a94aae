//! `install` and `uninstall`, for a person with a home of their own. `tests/clients` has the real clients.

mod files;
mod image;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use super::run;
use crate::support::{BINARY, Client, Scene};

const PATH: &str = "/usr/bin:/bin";

/// Each client, its file, and where the entry stands in it.
const ENTRIES: [(&str, &str, &str); 5] = [
    ("claude-code", ".mcp.json", "/mcpServers/agent-workspace"),
    ("codex", ".codex/config.toml", "/mcp_servers/agent-workspace"),
    ("gemini-cli", ".gemini/settings.json", "/mcpServers/agent-workspace"),
    ("cursor", ".cursor/mcp.json", "/mcpServers/agent-workspace"),
    ("vscode", ".vscode/mcp.json", "/servers/agent-workspace"),
];
const DESKTOP: &str = ".config/Claude/claude_desktop_config.json";

struct Person {
    scene: Scene,
    home: PathBuf,
}

impl Person {
    fn new() -> Self {
        let scene = Scene::new();
        let person = Self { home: scene.outside.clone(), scene };
        person.git("init -q");
        person
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("HOME", &self.home).env("PATH", PATH).current_dir(&self.scene.root);
        command
    }

    #[track_caller]
    fn runs_in(&self, folder: &Path, line: &str) -> String {
        let (code, stdout, stderr) = run(self.command(BINARY).current_dir(folder), &words(line));
        assert_eq!(code, 0, "{stdout}{stderr}");
        stdout
    }

    #[track_caller]
    fn runs(&self, line: &str) -> String {
        self.runs_in(&self.scene.root, line)
    }

    #[track_caller]
    fn is_refused(&self, line: &str) -> String {
        let (code, stdout, stderr) = run(&mut self.command(BINARY), &words(line));
        assert_eq!(code, 1, "{stdout}{stderr}");
        stdout + &stderr
    }

    fn git(&self, line: &str) -> String {
        let (code, stdout, stderr) =
            run(self.command("git").args(["-c", "user.name=t", "-c", "user.email=t@example.com"]), &words(line));
        assert_eq!(code, 0, "{stderr}");
        stdout
    }

    fn text(&self, file: impl AsRef<Path>) -> String {
        fs::read_to_string(self.scene.root.join(file)).unwrap()
    }

    fn value(&self, file: impl AsRef<Path>) -> Value {
        let text = self.text(&file);
        let text = text.trim_start_matches('\u{feff}');
        match file.as_ref().extension().unwrap() == "toml" {
            true => toml::from_str(text).unwrap(),
            false => jsonc_parser::parse_to_serde_value(text, &Default::default()).unwrap(),
        }
    }

    /// Starts the server as a client does.
    fn connect(&self, entry: &Value) -> Client {
        let mut command = self.command(entry["command"].as_str().unwrap());
        command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        for (name, value) in entry["env"].as_object().unwrap() {
            command.env(name, value.as_str().unwrap().replace("${workspaceFolder}", self.scene.root.to_str().unwrap()));
        }
        Client::connect(command.stderr(std::process::Stdio::null()))
    }

    fn vscode_entry(&self) -> Value {
        self.value(".vscode/mcp.json")["servers"]["agent-workspace"].take()
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn every_client_is_set_up_out_of_gits_sight_and_taken_out_again() {
    let person = Person::new();
    let excluded = person.text(".git/info/exclude");
    for folder in [".claude", ".codex", ".gemini", ".cursor", ".vscode", ".config/Claude"] {
        fs::create_dir_all(person.home.join(folder)).unwrap();
    }
    let said = person.runs("install --local");
    let said = said.replace(person.scene.base.path().to_str().unwrap(), "BASE");
    insta::assert_snapshot!(regex::Regex::new(r"\d+ tools").unwrap().replace(&said, "N tools"));

    person.scene.put("marker", "");
    let desktop = person.home.join(DESKTOP);
    for (_, file, pointer) in ENTRIES.into_iter().chain([("", desktop.to_str().unwrap(), ENTRIES[0].2)]) {
        let entry = person.value(file).pointer(pointer).unwrap().clone();
        person.connect(&entry).call("list_directory", json!({})).ok().says("marker");
        // A slow command goes on as a job.
        assert!(entry["env"]["COMMAND_TIMEOUT"] == "3600" && entry["env"]["MCP_REPLY_WITHIN"].is_string(), "{entry}");
    }
    assert_eq!(person.git("status --porcelain"), "?? marker\n");
    assert_eq!(person.runs("install --local").matches("(no change)").count(), 6);

    person.runs("uninstall --client codex");
    assert!(!person.scene.has(".codex") && person.scene.has(".mcp.json"));
    person.runs("uninstall");
    assert_eq!(fs::read_dir(&person.scene.root).unwrap().count(), 2, "only .git and the marker are left");
    assert!(!desktop.exists() && person.text(".git/info/exclude") == excluded);
    assert!(person.runs("uninstall").contains("Nothing"));
}

#[test]
fn a_dry_run_writes_nothing() {
    let person = Person::new();
    assert!(person.is_refused("install --local").contains("--client"));
    let said = person.runs("install --local --client claude-code --dry-run");
    assert!(said.contains("permissions.deny += \"Bash\""), "{said}");
    assert!(!person.scene.has(".mcp.json") && !person.home.join(".local").exists());
}

#[test]
fn keeping_the_built_in_tools_turns_them_on_again_and_is_told_by_doctor() {
    let person = Person::new();
    person.scene.put(".claude/settings.local.json", r#"{"permissions": {"deny": ["Write"]}}"#);
    person.runs("install --local --client claude-code --client codex");
    assert_eq!(person.value(".codex/config.toml")["features"]["shell_tool"], false);
    assert!(!person.runs("doctor").contains("not masked"));

    let said = person.runs("install --local --client claude-code --client codex --keep-built-in-tools");
    assert!(said.contains("not confined") && person.runs("doctor").contains("not masked"), "{said}");
    assert_eq!(person.value(".claude/settings.local.json")["permissions"]["deny"], json!(["Write"]));
    assert!(!person.text(".codex/config.toml").contains("shell_tool"));
    assert!(person.is_refused("install --local --client cursor --keep-built-in-tools").contains("cannot be recorded"));
}

#[test]
fn a_file_that_git_shares_gets_no_path_of_this_machine() {
    let person = Person::new();
    for (_, file, _) in &ENTRIES[..4] {
        person.scene.put(file, if file.ends_with("toml") { "# ours\n" } else { "{\"ours\": 1}\n" });
    }
    person.scene.put(".gitignore", ".vscode/*\n!.vscode/mcp.json\n");
    person.git("add -A");
    person.git("commit -qm first");
    for (client, ..) in ENTRIES {
        person.runs(&format!("install --local --client {client}"));
    }
    person.git("add -A");
    let staged = person.git("diff --cached");
    assert!(!staged.contains(person.scene.base.path().to_str().unwrap()) && !staged.contains(BINARY), "{staged}");
    person.git("reset -q");

    person.scene.holds(".mcp.json", "{\"ours\": 1}\n");
    let private = person.value(person.home.join(".claude.json"));
    let mut entries =
        vec![private["projects"][person.scene.root.to_str().unwrap()].pointer(ENTRIES[0].2).unwrap().clone()];
    entries.extend(ENTRIES[1..].iter().map(|(_, file, pointer)| person.value(file).pointer(pointer).unwrap().clone()));
    for entry in entries {
        person.connect(&entry).call("read_file", json!({"filepath": ".gitignore"})).ok().says(".vscode");
    }
    person.runs("uninstall");
    assert_eq!(person.git("status --porcelain --ignored"), "");
}

#[test]
fn the_persons_subcommands_find_the_installed_server_from_any_folder() {
    let person = Person::new();
    let below = person.scene.put("below/a.txt", "a").parent().unwrap().to_owned();
    let state = person.scene.state.display();
    person.runs(&format!("install --local --client vscode --state-dir {state} --allow-hosts example.com"));
    assert!(person.runs_in(&below, "allow example.org").contains(&format!("{state}/")));

    let (mut one, mut other) = (person.connect(&person.vscode_entry()), person.connect(&person.vscode_entry()));
    one.sh("rm below/a.txt").done();
    // What `install` writes meanwhile is the person's.
    person.runs(&format!("install --local --client claude-code --state-dir {state} --allow-hosts example.com"));
    other.sh("touch b.txt").done().omits("held-").omits(".mcp.json");
    let run = person.runs_in(&below, "diff --since review --stat");
    assert!(run.contains("a.txt") && run.contains("b.txt") && !run.contains("json"), "{run}");
    person.runs_in(&below, "undo --since review");
    assert!(person.scene.has("below/a.txt") && person.scene.has(".mcp.json"));

    let report: Value = serde_json::from_str(&person.runs_in(&below, "doctor --json")).unwrap();
    assert_eq!((&report["state_dir"], &report["workspace"]), (&json!(person.scene.state), &json!(person.scene.root)));
    assert_eq!(report["installed"][1]["client"], "claude-code");
    person.scene.put(".claude/settings.local.json", "{}");
    assert!(person.is_refused("doctor").contains("settings.local.json no longer holds"));
}

#[test]
fn a_server_that_does_not_start_is_not_installed() {
    let person = Person::new();
    let said = person.is_refused("install --local --client vscode --secret-files [");
    assert!(said.contains("MCP_SECRET_FILES") && !person.scene.has(".vscode"), "{said}");
}

#[test]
fn claude_desktop_serves_the_project_that_was_named_last() {
    let person = Person::new();
    let (second, file) = (&person.scene.state, person.home.join(DESKTOP));
    fs::create_dir(person.home.join(".codex")).unwrap();
    person.runs("install --local --client claude-desktop");
    assert!(person.runs_in(second, "install --local").contains("Claude Desktop keeps the entry"));
    person.runs_in(second, "install --local --client claude-desktop");
    person.runs("uninstall");
    assert_eq!(person.value(&file)["mcpServers"]["agent-workspace"]["args"][1], json!(second));
    person.runs_in(second, "uninstall");
    assert!(!person.text(&file).contains("agent-workspace"));
}

#[test]
fn the_agents_sdk_gets_a_file_of_arguments() {
    let person = Person::new();
    let said = person.runs("install --local --client openai-agents");
    let file = said.lines().find_map(|line| line.strip_prefix("OpenAI Agents SDK: ")).unwrap();
    assert_eq!(person.value(file)["name"], "agent-workspace");
    person.connect(&person.value(file)["params"]).sh("true").done();
    person.runs("uninstall");
    assert!(!Path::new(file).exists());
}

#[test]
fn a_binary_in_uvs_cache_is_copied_out_of_it() {
    let person = Person::new();
    let cache = person.home.join(".cache/uv");
    let folder = cache.join("archive-v0/abc/bin");
    fs::create_dir_all(&folder).unwrap();
    fs::write(cache.join("CACHEDIR.TAG"), "").unwrap();
    // A copy made here could still be open in another test's child, and then would not start.
    assert!(Command::new("cp").arg(BINARY).arg(&folder).status().unwrap().success());
    let mut uvx = person.command(folder.join("agent-workspace-mcp"));
    let (code, _, stderr) =
        run(uvx.env("PATH", format!("{}:{PATH}", folder.display())), &words("install --local --client vscode"));
    assert_eq!(code, 0, "{stderr}");
    fs::remove_dir_all(cache).unwrap();
    assert_eq!(person.vscode_entry()["env"]["PATH"], PATH);
    person.connect(&person.vscode_entry()).sh("true").done();
}
