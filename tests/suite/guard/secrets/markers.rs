//! A marker is never stored in place of a key.

use serde_json::json;

use super::{MARKER, env, masking};

#[test]
fn a_command_that_holds_a_marker_is_not_run() {
    let (scene, mut client) = masking();
    for arguments in [
        json!({"command": format!("cat > .env <<'EOF'\nAPI_TOKEN={MARKER}\nEOF")}),
        json!({"command": "cat > .env", "stdin": format!("API_TOKEN={MARKER}\n")}),
        json!({"command": "echo $A > .env", "env": {"A": MARKER}}),
    ] {
        client.call("run_bash", arguments).refused().says("Nothing was run").says(". ./.env");
    }
    client.call("run_sandbox_code", json!({"code": format!("print('{MARKER}')")})).refused();
    scene.holds(".env", env());
    client.sh(r"grep -c '\[secret:API_TOKEN\]' .env; echo [secret:NAME]").says("0\n[secret:NAME]");
}

#[test]
fn a_file_tool_does_not_store_a_marker_as_a_value() {
    let (scene, mut client) = masking();
    for (path, content) in [(".env.local", MARKER.to_owned()), ("app.py", format!("key = '{MARKER}'\n"))] {
        client.call("write_file", json!({"filepath": path, "content": content})).refused().says("with a command");
        assert!(!scene.has(path));
    }
    scene.put("app.py", "key = 'none'\n");
    client.edit("app.py", "none", MARKER).refused();
    scene.holds("app.py", "key = 'none'\n");
    client.sh("cp .env .env.local").done();
    client.edit(".env.local", &format!("3000\nAPI_TOKEN={MARKER}"), &format!("4000\nAPI_TOKEN={MARKER}")).ok();
    scene.holds(".env.local", env().replace("3000", "4000"));
}
