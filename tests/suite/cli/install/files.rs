//! Clients' files, as people really keep them.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::json;

use super::{ENTRIES, Person};

#[test]
fn a_file_comes_back_byte_for_byte() {
    for (client, file, text) in [
        ("vscode", ".vscode/mcp.json", "{\n  // mine\n  \"servers\": {\"other\": {\"command\": \"x\"}}\n}\n"),
        ("vscode", ".vscode/mcp.json", "\u{feff}{\r\n\t\"servers\": {\r\n\t\t\"other\": {}, // mine\r\n\t},\r\n}"),
        ("vscode", ".vscode/mcp.json", "// mine\n"),
        ("vscode", ".vscode/mcp.json", ""),
        ("vscode", ".vscode/mcp.json", "{\"servers\": {\"agent-workspace\": {\"command\": \"by hand\"}}}"),
        (
            "codex",
            ".codex/config.toml",
            "\u{feff}sandbox_mode = 'workspace-write' # mine\r\n\r\n[features]\r\na = true\r\n",
        ),
        ("codex", ".codex/config.toml", "# mine\n"),
        ("codex", ".codex/config.toml", "features.a = true\nmcp_servers = { other = { command = \"x\" } } # mine"),
        (
            "codex",
            ".codex/config.toml",
            "# mine\n[mcp_servers.agent-workspace]\ncommand = \"x\"\n[mcp_servers.agent-workspace.env]\nA = \"b\"\n",
        ),
    ] {
        let person = Person::new();
        let path = person.scene.put(file, text);
        fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
        person.runs(&format!("install --local --client {client}"));
        let once = person.text(file);
        let pointer = ENTRIES.iter().find(|entry| entry.0 == client).unwrap().2;
        assert_eq!(person.value(file).pointer(pointer).unwrap()["args"][0], "--workspace", "{once}");
        assert_eq!(once.contains("mine"), text.contains("mine"), "{once}");
        assert!(text != "# mine\n" || once.find("# mine") < once.find('['), "{once}");
        assert_eq!(once.starts_with('\u{feff}'), text.starts_with('\u{feff}'));
        assert!(!text.contains('\r') || !once.replace("\r\n", "").contains('\n'), "{once:?}");
        person.runs(&format!("install --local --client {client}"));
        person.scene.holds(file, once);
        person.runs("uninstall");
        person.scene.holds(file, text);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[test]
fn what_the_person_has_or_adds_stays() {
    let person = Person::new();
    let (claude, codex) = (".claude/settings.local.json", ".codex/config.toml");
    person.scene.put(claude, r#"{"permissions": {"deny": ["Bash"]}}"#);
    person.scene.put(codex, "sandbox_mode = \"workspace-write\"\n");
    person.runs("install --local --client claude-code --client codex");
    let replace = |file, old, new: &str| {
        assert!(person.text(file).contains(old));
        person.scene.put(file, person.text(file).replace(old, new));
    };
    replace(claude, "\"mcp__agent-workspace\"", "\"mcp__agent-workspace\", \"WebFetch\"");
    replace(codex, "view_image = false", "view_image = true");
    replace(codex, "[mcp_servers.agent-workspace]", "# later\n[mcp_servers.agent-workspace]");
    replace(".mcp.json", "\"env\": {", "\"env\": {\"MINE\": \"1\",");

    person.runs("install --local --client claude-code --secrets open");
    let variables = &person.value(".mcp.json")["mcpServers"]["agent-workspace"]["env"];
    assert_eq!((&variables["MINE"], &variables["MCP_SECRETS"]), (&json!("1"), &json!("open")));
    person.runs("install --local --client claude-code");
    assert!(!person.text(".mcp.json").contains("MCP_SECRETS"));

    person.runs("uninstall");
    assert_eq!(person.value(claude), json!({"permissions": {"deny": ["Bash"], "allow": ["WebFetch"]}}));
    assert_eq!(person.value(codex), json!({"sandbox_mode": "workspace-write", "features": {"view_image": true}}));
    assert!(person.text(codex).contains("# later") && !person.scene.has(".mcp.json"));
}

#[test]
fn a_bad_file_is_named_and_nothing_is_written() {
    for (file, text, problem) in [
        (".vscode/mcp.json", &b"{\n\"servers\": {\n\"a\" 1}}"[..], "does not parse at line 3"),
        (".codex/config.toml", b"a = 1\r\na = 2\r\n", "does not parse at line 2"),
        (".vscode/mcp.json", b"[]", "does not hold an object"),
        (".vscode/mcp.json", b"{\"servers\": []}", "has another kind of value where servers.agent-workspace"),
        (".vscode/mcp.json", b"{\"servers\": {}, \"servers\": {}}", "twice"),
        (".vscode/mcp.json", b"\xff\xfe{\0}\0", "UTF-8"),
    ] {
        let person = Person::new();
        person.scene.put(file, text);
        let said = person.is_refused("install --local --client claude-code --client codex --client vscode");
        assert!(said.contains(file) && said.contains(problem), "{said}");
        person.scene.holds(file, text);
        assert!(!person.scene.has(".mcp.json"));
    }
}

#[test]
fn a_link_is_followed_only_within_the_project() {
    let person = Person::new();
    person.scene.put(".mcp.json", "{}");
    fs::create_dir(person.scene.root.join(".cursor")).unwrap();
    symlink("../.mcp.json", person.scene.root.join(".cursor/mcp.json")).unwrap();
    person.runs("install --local --client claude-code --client cursor");
    let once = person.text(".mcp.json");
    person.runs("install --local --client claude-code --client cursor");
    assert!(once.contains("alwaysLoad") && person.scene.root.join(".cursor/mcp.json").is_symlink());
    person.scene.holds(".mcp.json", once);

    symlink(&person.scene.state, person.scene.root.join(".vscode")).unwrap();
    assert!(person.is_refused("install --local --client vscode").contains("out of the project"));
    person.runs("uninstall");
    person.scene.holds(".mcp.json", "{}");
}

#[test]
fn a_moved_project_is_set_up_again_and_taken_out() {
    let person = Person::new();
    person.scene.put(".claude/settings.local.json", r#"{"model": "m"}"#);
    person.runs("install --local --client claude-code --client codex");
    let moved = person.scene.root.with_file_name("moved [1]");
    fs::rename(&person.scene.root, &moved).unwrap();
    person.runs_in(&moved, "install --local --client claude-code");
    assert_eq!(person.value(moved.join(".mcp.json"))["mcpServers"]["agent-workspace"]["args"][1], json!(moved));
    person.runs_in(&moved, "uninstall");
    assert_eq!(person.value(moved.join(".claude/settings.local.json")), json!({"model": "m"}));
    assert!(!moved.join(".mcp.json").exists() && !moved.join(".codex").exists());
}

#[test]
fn a_package_of_a_monorepo_is_excluded_whatever_it_is_called() {
    let person = Person::new();
    let package = person.scene.root.join("a [b] $c");
    fs::create_dir(&package).unwrap();
    person.runs_in(&package, "install --local --client claude-code");
    assert_eq!(person.git("status --porcelain"), "");
    let mut gemini = person.command(super::BINARY);
    let (code, _, stderr) = super::run(gemini.current_dir(&package), &["install", "--local", "--client=gemini"]);
    assert!(code == 1 && stderr.contains("would expand"), "{stderr}");
}
