//! The command line: settings, `call`, `config` and `doctor`.

mod config;
mod history;
mod install;
mod wording;

use std::{fs, process::Command};

use crate::support::{BINARY, Scene};

/// The exit code, stdout and stderr.
fn run(command: &mut Command, arguments: &[&str]) -> (i32, String, String) {
    let output = command.args(arguments).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn call_prints_the_text_and_exits_with_the_outcome() {
    let scene = Scene::new();
    let (code, stdout, _) = run(&mut scene.command(&[]), &["call", "run_bash", r#"{"command": "echo hi; exit 2"}"#]);
    assert_eq!((code, stdout.as_str()), (0, "[Exit code: 2]\nhi\n"));
    assert_eq!(run(&mut scene.command(&[]), &["call", "read_file", r#"{"path": "none"}"#]).0, 1);
    assert!(run(&mut scene.command(&[]), &["call", "read_file", "none"]).2.contains("not a JSON object"));
    let piped = fs::File::open(scene.put("in.json", r#"{"filepath": "a", "content": "b"}"#)).unwrap();
    assert_eq!(run(scene.command(&[]).stdin(piped), &["call", "write_file", "-"]).0, 0);
    scene.holds("a", "b");
}

#[test]
fn a_flag_beats_a_variable_and_empty_means_unset() {
    let scene = Scene::new();
    let write = ["call", "write_file", r#"{"filepath": "a", "content": "", "create_only": false}"#];
    for (variable, flags, code) in [
        ("true", &[][..], 1),
        ("", &[], 0),
        ("false", &["--read-only"], 1),
        ("true", &["--read-only=false"], 0),
        ("nonsense", &["--read-only", "false"], 0),
    ] {
        assert_eq!(run(scene.command(&[("MCP_READ_ONLY", variable)]).args(flags), &write).0, code, "{flags:?}");
    }
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named() {
    let scene = Scene::new();
    for (name, value) in [
        ("COMMAND_TIMEOUT", "soon"),
        ("WORKSPACE_ROOT", "/no/such/folder"),
        ("MCP_COMMAND_SHELL", "/no/such/shell"),
        ("MCP_STATE_DIR", scene.root.to_str().unwrap()),
    ] {
        let (code, stdout, stderr) = run(&mut scene.command(&[(name, value)]), &[]);
        assert!(code == 1 && stdout.is_empty() && stderr.contains(name), "{stderr}");
    }
    for folder in ["/".as_ref(), scene.outside.as_path()] {
        let (code, _, stderr) = run(Command::new(BINARY).current_dir(folder).env("HOME", &scene.outside), &[]);
        assert!(code == 1 && stderr.contains("refused as a default"), "{stderr}");
    }
}

#[test]
fn doctor_warns_of_a_state_folder_that_commands_can_reach() {
    let scene = Scene::new();
    let (code, healthy, _) = run(&mut scene.command(&[]), &["doctor"]);
    assert!(code == 0 && healthy.contains("  in force      files") && !healthy.contains("Warning"), "{healthy}");
    let inside = scene.root.join(".mcp");
    let (_, exposed, _) = run(&mut scene.command(&[("MCP_STATE_DIR", inside.to_str().unwrap())]), &["doctor"]);
    assert!(exposed.contains("commands can destroy the history"), "{exposed}");
    let (code, broken, _) = run(&mut scene.command(&[("MCP_STATE_DIR", "/dev/null/state")]), &["doctor"]);
    assert!(code == 1 && broken.contains("cannot be written"), "{broken}");
}

#[test]
fn doctor_says_how_changes_are_found_what_history_has_of_git_and_which_guards_stand() {
    let scene = Scene::new();
    let doctor = |settings: &[(&str, &str)], wanted: &[&str]| {
        let (code, report, _) = run(&mut scene.command(settings), &["doctor"]);
        assert!(code == 0 && wanted.iter().all(|each| report.contains(each)), "{wanted:?} in {report}");
    };
    doctor(&[], &["no repository", "in force      secrets", "in force      autorun", "in force      network"]);
    doctor(&[("MCP_COMMAND_NETWORK", "on")], &["NOT in force  network"]);
    doctor(&[("MCP_SECRETS", "open"), ("MCP_AUTORUN", "report")], &["NOT in force  secrets", "NOT in force  autorun"]);
    assert!(Command::new("git").args(["init", "-q"]).current_dir(&scene.root).status().unwrap().success());
    let guards = [("MCP_COMMAND_NETWORK", "listed")];
    doctor(&guards, &["in force      secrets", "in force      autorun", "in force      network"]);
    doctor(&[], &["watched with inotify", "refs, index and objects are under history"]);
    doctor(&[("MCP_MAX_WATCHES", "0"), ("MCP_HISTORY", "manual")], &["found by scanning", "in snapshots only"]);
    scene.put(".git/objects/pack/large.pack", vec![0; 2 << 20]);
    doctor(&[("MCP_HISTORY_MAX_GIT_BYTES", "1MiB")], &["only partly", "MCP_HISTORY_MAX_GIT_BYTES is 1.0 MiB"]);
    doctor(&[("MCP_CONFINE", "off")], &["Nothing keeps commands out of the state folder"]);
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&mut Command::new(BINARY), &["completions", shell]).1.contains("command-timeout"));
    }
}

#[test]
fn a_subcommand_takes_only_the_settings_that_it_uses() {
    let scene = Scene::new();
    let help = |subcommand| run(&mut scene.command(&[]), &[subcommand, "--help"]).1;
    let undo = help("undo");
    assert!(undo.contains("--dry-run") && undo.contains("--state-dir") && undo.lines().count() < 60, "{undo}");
    assert!(help("config").contains("--allow-hosts") && !help("config").contains("--oauth"));
    assert!(help("fleet").contains("--oauth"));
    assert_eq!(run(&mut scene.command(&[("MCP_OAUTH_CLIENT_ID", "x")]), &["--read-only", "history"]).0, 0);
    for words in [&["history", "--oauth-client-id", "x"][..], &["--port", "1", "doctor"], &["--max-sandboxes", "1"]] {
        let output = scene.command(&[]).args(words).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("does not use"));
    }
}

#[test]
fn doctor_names_a_toolchain_that_the_project_needs() {
    let scene = Scene::new();
    scene.put("go.mod", "module a\n\ngo 1.24\n");
    let inside = [("AGENT_WORKSPACE_CONTAINER", "1"), ("PATH", "/nowhere")];
    let (_, report, _) = run(&mut scene.command(&inside), &["doctor"]);
    assert!(report.contains("--build-arg BASE_IMAGE=golang:1 "), "{report}");
    let (_, report, _) = run(&mut scene.command(&inside[1..]), &["doctor"]);
    assert!(report.contains("go.mod needs go, which is not on PATH"), "{report}");
}
