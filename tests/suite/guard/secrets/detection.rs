//! What is taken for a secret, wherever it lies, and what is not.

use std::{fs, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{MARKER, TOKEN, secrets_protection};
use crate::support::{Client, Reply, Scene};

fn read(client: &mut Client, path: &str) -> Reply {
    client.call("read_file", json!({"filepath": path})).ok()
}

fn host(scene: &Scene, script: &str) -> String {
    let script = format!("git() {{ command git -c user.name=t -c user.email=t@example.com \"$@\"; }}; {script}");
    let output = Command::new("sh").args(["-ec", &script]).current_dir(&scene.root).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A private key's text, with lines of random bytes.
fn private_key(seed: u64, lines: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let body: String = (0..lines).map(|_| BASE64_STANDARD.encode([(); 48].map(|()| random.u8(..))) + "\n").collect();
    format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n")
}

#[test]
fn the_credential_files_of_other_programs_are_masked() {
    let scene = Scene::new();
    let files = [
        (
            "gcp/credentials.json",
            r#"{"private_key": "-----BEGIN PRIVATE KEY-----\nVALUE\n-----END PRIVATE KEY-----\n"}"#,
        ),
        ("prod.tfvars", "db_password = \"VALUE\""),
        ("terraform.tfstate", r#"{"resources": [{"attributes": {"password": "VALUE"}}]}"#),
        (".kube/config", "users:\n- user:\n    token: VALUE"),
        (".docker/config.json", r#"{"auths": {"example.com": {"auth": "VALUE"}}}"#),
        (".aws/credentials", "[default]\naws_secret_access_key = VALUE"),
        (".envrc", "export API_TOKEN=VALUE"),
        (".streamlit/secrets.toml", "api_key = 'VALUE'"),
        (".pgpass", "db:5432:app:app:VALUE"),
        (".git-credentials", "https://me:VALUE@example.com"),
        (".cursor/mcp.json", "// Ours\n{\"mcpServers\": {\"a\": {\"env\": {\"API_TOKEN\": \"VALUE\"}}}}"),
        (".codex/config.toml", "env = { API_TOKEN = \"VALUE\" }"),
        (".m2/settings.xml", "<server><password>VALUE</password></server>"),
    ];
    for (number, (name, text)) in files.iter().enumerate() {
        scene.put(name, text.replace("VALUE", &format!("dummy-10{number:02}")));
    }
    scene.put("app.log", (0..files.len()).map(|number| format!("dummy-10{number:02}\n")).collect::<String>());
    let mut client = scene.serve();
    for name in files.map(|(name, _)| name).into_iter().chain(["app.log"]) {
        read(&mut client, name).says("[secret:").omits("dummy");
    }
}

#[test]
fn the_servers_variables_are_masked_and_harmless_ones_reach_commands() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[
        ("DB_PASS", "dummy-1001"),
        ("DATABASE_URL", "postgres://app:dummy-1002@db/app"),
        ("MAX_TOKENS", "100"),
        ("SORT_KEY", "date"),
    ]);
    scene.put("app.log", "dummy-1001\n");
    client
        .sh("echo $MAX_TOKENS $SORT_KEY ${#DB_PASS} $DATABASE_URL")
        .says("100 date 0 postgres://app:[secret:DATABASE_URL]@db");
    read(&mut client, "app.log").says("[secret:DB_PASS]");
    assert!(!scene.state.join("secrets").exists());
}

#[test]
fn a_weak_password_is_masked_in_its_file_and_the_source_stays_readable() {
    let scene = Scene::new();
    scene.put(".env", "CACHE_KEY_PREFIX=shop_api\nDB_PASSWORD=sunshine\nADMIN_PASSWORD=Xk4!p9z\n");
    let source = "from shop_api import db\n\nweather = 'sunshine'\n";
    scene.put("shop_api/views.py", source);
    let mut client = scene.serve();
    read(&mut client, ".env")
        .says("=shop_api\nDB_PASSWORD=[secret:DB_PASSWORD]\nADMIN_PASSWORD=[secret:ADMIN_PASSWORD]");
    read(&mut client, "shop_api/views.py").says(source);
    client.sh("set -a; . ./.env; env | grep PASSWORD; echo $ADMIN_PASSWORD").omits("sunshine").omits("Xk4");
}

#[test]
fn a_value_is_masked_when_it_is_cut_or_escaped() {
    let scene = Scene::new();
    scene.put(".env", format!("API_TOKEN={TOKEN}\nDB_PASSWORD=Tür-7741-xq9L\n"));
    let mut client = scene.serve();
    client.sh(". ./.env; echo $API_TOKEN | cut -c1-16; echo $API_TOKEN | cut -c4-").says(".part]").omits("4f9a");
    scene.put("app.log", r#"{"password": "T\u00fcr-7741-xq9L"} T%C3%BCr-7741-xq9L"#);
    read(&mut client, "app.log").says(r#"{"password": "[secret:DB_PASSWORD]"} [secret:DB_PASSWORD]"#);
}

#[test]
fn what_git_remembers_is_masked() {
    let scene = Scene::new();
    scene.put(".env", format!("API_TOKEN={TOKEN}\nPORT=3000\n"));
    scene.put("prod.tfvars", "db_password = \"dummy-1001\"\n");
    host(&scene, "git init -q; git add -f .; git commit -qm a; git rm -qr .; git commit -qm b");
    host(&scene, "git remote add origin https://me:dummy-1002@example.com/shop.git");
    let mut client = scene.serve();
    client.sh("git log -p").says("-PORT=3000").says("+db_password = \"[secret:db_password.").omits("dummy");
    client.sh("git show HEAD~:.env; git remote -v").says("@example.com/shop.git").omits("dummy");
}

#[test]
fn the_env_file_above_a_package_is_masked_and_not_saved() {
    let scene = Scene::new();
    scene.put(".env", format!("API_TOKEN={TOKEN}\n"));
    let package = scene.put("api/app.log", TOKEN).parent().unwrap().to_owned();
    host(&scene, "git init -q");
    let mut client = scene.serve_with(&[("WORKSPACE_ROOT", package.to_str().unwrap())]);
    read(&mut client, "app.log").says(MARKER);
    assert!(!scene.state.join("secrets").exists());
}

#[test]
fn a_link_is_not_followed_to_where_commands_cannot_read() {
    let scene = Scene::new();
    fs::write(scene.outside.join("keys"), "A_KEY=dummy-1001\n").unwrap();
    host(&scene, "ln -s ../ws2/keys .env");
    scene.serve().sh("echo dummy-1001").says("dummy-1001");
    scene
        .serve_with(&[("MCP_ALLOW_READ", scene.outside.to_str().unwrap())])
        .sh("echo dummy-1001")
        .says("[secret:A_KEY]");
}

#[test]
fn an_env_file_that_a_pipe_serves_is_masked_or_reported() {
    let scene = Scene::new();
    host(&scene, "mkfifo .env");
    let unserved = secrets_protection(&mut scene.serve());
    assert_eq!(unserved["remedy"], "cannot read .env: its writer gave nothing");

    let pipe = scene.root.join(".env");
    let writer = std::thread::spawn(move || fs::write(pipe, format!("API_TOKEN={TOKEN}\n")).unwrap());
    scene.serve().sh(&format!("echo {TOKEN}")).says(MARKER);
    writer.join().unwrap();
    assert!(!scene.state.join("secrets").exists());
}

#[test]
fn tokens_and_private_keys_are_masked_in_any_file() {
    let scene = Scene::new();
    let (key, token) = (private_key(1, 10), format!("ghp_{}", "dummy0".repeat(6)));
    scene.put("notes", &key);
    scene.put("app.py", format!("client = connect('{token}')\nretries = 1\n"));
    let middle = key.lines().nth(5).unwrap();
    scene.serve().sh("head -n 7 notes; tail -n 7 notes").says("[secret:private-key.").omits(middle);
    scene.serve().call("search_content", json!({"pattern": "^[^-]", "glob": "notes"})).says("[secret:").omits(middle);
    fs::remove_file(scene.state.join("secrets")).unwrap();
    let mut client = scene.serve();
    client.call("read_file", json!({"filepath": "notes", "offset": 5, "limit": 2})).says("[secret:").omits(middle);

    let shown = read(&mut client, "app.py").says("connect('[secret:github-token.").text.replace("= 1", "= 2");
    client.call("write_file", json!({"filepath": "app.py", "content": shown, "create_only": false})).ok();
    scene.holds("app.py", format!("client = connect('{token}')\nretries = 2\n"));
}

#[test]
fn commands_git_ignores_untracked_secret_files() {
    let scene = Scene::new();
    scene.put("tracked.env", "A_KEY=dummy-1001\n");
    host(&scene, "git init -q; git add -f .; git commit -qm a");
    scene.put("tracked.env", "A_KEY=dummy-1002\n");
    scene.put("infra [x]/prod.tfvars", "db_password = \"dummy-1003\"\n");
    scene.put("infra [x]/size.tfvars", "count = 2\n");
    scene.put(".env.example", "A_KEY=\n");
    let commit = "echo A_KEY=dummy-1004 > .env; git add -A; git commit -qm b";
    scene.serve().sh(commit).done();
    assert_eq!(host(&scene, "git show --name-only --format="), ".env.example\ninfra [x]/size.tfvars\ntracked.env\n");
    scene.serve_with(&[("MCP_SECRETS", "open"), ("HOME", "/nowhere")]).sh("git status -s").says("?? .env\n");
}
