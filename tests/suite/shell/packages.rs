//! Commands ask the person's package indexes, and show none of their credentials.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::{Command, Stdio},
    sync::mpsc,
};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::setup::{doctor, text};
use crate::support::{Client, Scene, eventually};

/// Each `dummy-kept` is a credential of a private index, and each `dropped` is of no use to an install.
const FILES: [(&str, &str); 11] = [
    (
        ".config/pip/pip.conf",
        "\u{feff}[global]\r\n  cache-dir = /dropped\r\n  index_url = https://me:dummy-kept-7c41e9a0@py.example.test/simple\r\n\
         # index-url = https://dropped@old.example.test\r\n[install]\r\nextra-index-url =\r\n    https://a.example.test\r\n    \
         https://b.example.test\r\ntarget = /dropped\r\n",
    ),
    (
        ".config/uv/uv.toml",
        "cache-dir = \"/dropped\"\n[[index]]\nurl = \"https://dummy-kept-5b33d2f8e1@uv.example.test/simple\"\ndefault = true\n\
         [pip]\ntarget = \"/dropped\"\n",
    ),
    (
        ".npmrc",
        "prefix=/dropped\n@team:registry=https://js.example.test/\n//js.example.test/:_authToken=dummy-kept-91d0c3aa\n  \
         //other.example.test/:_authToken=dropped\n_authToken=dropped\n//js.example.test/a/:_authToken=${DROPPED_TOKEN}\n",
    ),
    (".yarnrc", "\"@team:registry\" \"https://js.example.test/\"\ncache-folder \"/dropped\"\n"),
    (
        ".yarnrc.yml",
        "npmAuthToken: dropped\nnpmScopes:\n  team:\n    npmRegistryServer: https://js.example.test\n  public:\n    \
         npmAuthToken: dropped\nnpmRegistries:\n  \"https://js.example.test\":\n    npmAuthToken: dummy-kept-40e7b6c2\n  \
         //other.example.test:\n    npmAuthToken: dropped\n",
    ),
    (
        ".cargo/config.toml",
        "[build]\ntarget-dir = \"/dropped\"\n[source.crates-io]\nreplace-with = \"team\"\n[registries.team]\n\
         index = \"sparse+https://rs.example.test/\"\n",
    ),
    (
        ".cargo/credentials.toml",
        "[registry]\ntoken = \"dropped\"\n[registries.team]\ntoken = \"dummy-kept-2f6a8d14\"\n",
    ),
    (".config/go/env", "GOPROXY=https://go.example.test,direct\nGOPRIVATE=*.example.test\nGOBIN=/dropped\n"),
    (
        ".m2/settings.xml",
        "<?xml version=\"1.0\"?>\n<settings xmlns=\"urn:x\"><localRepository>/dropped</localRepository>\n\
         <servers><server><id>team</id><password>dummy-kept-c85e1f37</password></server>\n\
         <server><id>release</id><password>dropped</password></server></servers>\n\
         <mirrors><!-- dropped --><mirror><id>team</id><url>https://jvm.example.test</url><mirrorOf>*</mirrorOf></mirror></mirrors>\n\
         <profiles><profile><id>more</id><properties><gpg.passphrase>dropped</gpg.passphrase></properties>\n\
         <repositories><repository><id>more</id><url>https://more.example.test</url></repository></repositories></profile>\n\
         </profiles><activeProfiles><activeProfile>more</activeProfile></activeProfiles></settings>\n",
    ),
    (".condarc", "envs_dirs:\n- /dropped\nchannels:\n- https://conda.example.test/main\n"),
    (
        ".netrc",
        "machine js.example.test login me password dropped\nmachine a.example.test\n  login default\n  \
         password dummy-kept-e3b97a50\ndefault login me password dropped\n",
    ),
];

const SHOW_COPIES: &str = "cd; for f in $(find . -type f ! -name '.git*' ! -name '*-copied' | LC_ALL=C sort); do echo \"== $f\"; cat $f; done";

/// The binary, for a person whose home is the scene's neighbour and holds `files`.
fn as_person(scene: &Scene, files: &[(&str, &str)]) -> Command {
    for (name, content) in files {
        scene.put(scene.outside.join(name), content);
    }
    let mut command = scene.command(&[]);
    let own = [("WORKSPACE_ROOT", &scene.root), ("MCP_STATE_DIR", &scene.state), ("HOME", &scene.outside)];
    command.env_clear().envs(own).env("PATH", std::env::var_os("PATH").unwrap()).stderr(Stdio::null());
    command
}

#[test]
fn only_indexes_and_their_credentials_are_copied_and_those_are_masked() {
    let scene = Scene::new();
    let mut client = Client::connect(&mut as_person(&scene, &FILES));
    insta::assert_snapshot!(client.sh(SHOW_COPIES).done().omits("dummy-kept").omits("dropped").text);
    client.sh("grep -rho 'dummy-[k]ept' ~ | wc -l").done().says("\n7\n");
}

#[test]
fn a_state_folder_in_the_project_gets_the_indexes_and_no_credential() {
    let scene = Scene::new();
    let mut client = Client::connect(as_person(&scene, &FILES).env("MCP_STATE_DIR", scene.root.join(".mcp")));
    client.sh(SHOW_COPIES).done().says("https://py.example.test/simple").says("jvm.example.test").omits("[secret:");
    client.sh("! grep -r 'dummy-[k]ept' ~").done();
}

#[test]
#[ignore = "needs pip"]
fn pip_asks_the_private_index_with_its_password() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map_while(Result::ok) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let _ = sender.send(lines.collect::<String>());
            let _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
        }
    });
    let scene = Scene::new();
    let config = format!("[global]\nindex-url = http://me:dummy-7c41e9a0@{address}/simple\n");
    let mut command = as_person(&scene, &[("elsewhere.conf", &config)]);
    // A version manager's shim finds its Python by way of these.
    command.envs(std::env::vars().filter(|(name, _)| name.starts_with("PYENV")));
    let mut client = Client::connect(command.env("PIP_CONFIG_FILE", scene.outside.join("elsewhere.conf")));
    let install =
        "python3 -m venv ~/v && ~/v/bin/pip config list && ~/v/bin/pip download --disable-pip-version-check team-only";
    client.sh(install).says("No matching distribution").omits("dummy-7c41e9a0");
    let request = requests.try_recv().unwrap();
    assert!(request.contains("/simple/team-only/") && request.contains(&BASE64_STANDARD.encode("me:dummy-7c41e9a0")));
}

#[test]
fn a_copy_follows_its_source_and_keeps_a_commands_edit_until_then() {
    let scene = Scene::new();
    let serve = |files: &[(&str, &str)]| Client::connect(&mut as_person(&scene, files));
    serve(&[(".npmrc", "registry=https://one.example.test/\n")]).sh("echo fund=false >> ~/.npmrc").done();
    let mut client = serve(&[]);
    client.sh("cat ~/.npmrc").says("one.example.test").says("fund=false");
    fs::write(scene.outside.join(".npmrc"), "registry=https://second.example.test/\n").unwrap();
    eventually("the change arrives", || client.sh("cat ~/.npmrc").text.contains("second.").then_some(()));
    Client::connect(as_person(&scene, &[]).env("MCP_PACKAGE_CONFIG", "{}")).sh("test ! -e ~/.npmrc").done();
}

#[test]
fn a_file_that_does_not_parse_is_named() {
    let scene = Scene::new();
    scene.put(scene.outside.join(".m2/settings.xml"), "<settings><mirrors></settings>");
    assert!(doctor(&scene, &[("HOME", text(&scene.outside))]).contains("~/.m2/settings.xml is not well-formed"));
}

#[test]
fn config_hands_the_indexes_to_a_container_and_prints_no_credential() {
    let scene = Scene::new();
    let variables = [("GOPRIVATE", "*.example.test"), ("UV_INDEX", "https://me:dummy-kept-1@uv.example.test")];
    let config = |more: &[(&str, &str)]| {
        let mut command = as_person(&scene, &FILES);
        command.envs(variables).envs(more.iter().copied()).args(["config", "--client", "cursor"]);
        let printed = String::from_utf8(command.output().unwrap().stdout).unwrap();
        assert!(!printed.contains("dummy-kept") && printed.contains("\"UV_INDEX\""), "{printed}");
        assert!(printed.contains("GOPRIVATE=*.example.test"), "{printed}");
        printed
    };
    assert!(config(&[("AGENT_WORKSPACE_CONTAINER", "1")]).contains("https://py.example.test/simple"));
    assert!(config(&[]).contains("MCP_PACKAGE_CONFIG=/state/package-config.json"));
    let saved = scene.state.join("package-config.json");
    let mut client = scene.serve_with(&[("MCP_PACKAGE_CONFIG", text(&saved))]);
    client.sh(SHOW_COPIES).done().omits("dummy-kept");
    client.sh("grep -rho 'dummy-[k]ept' ~ | wc -l").done().says("\n7\n");
}
