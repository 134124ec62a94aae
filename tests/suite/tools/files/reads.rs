//! `read_file`, `list_directory`, `stat_path` and `delete_path`.

use std::{
    io::Cursor,
    os::unix::{fs::symlink, net::UnixListener},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{ImageFormat, RgbImage};
use serde_json::{Value, json};

use crate::support::{Client, Scene};

fn read(client: &mut Client, mut arguments: Value) -> String {
    arguments["filepath"] = "f".into();
    client.call("read_file", arguments).ok().text
}

#[test]
fn a_part_says_where_it_lies_and_a_whole_file_is_just_its_text() {
    let scene = Scene::new();
    scene.put("f", "\u{feff}a\r\nb\r\nc");
    let mut client = scene.serve();
    assert_eq!(read(&mut client, json!({})), "a\nb\nc");
    assert_eq!(read(&mut client, json!({"view": "", "encoding": "", "offset": ""})), "a\nb\nc");
    assert_eq!(read(&mut client, json!({"limit": 2})), "a\nb\n[lines 1-2 of 3; continue with offset=2]");
    assert_eq!(read(&mut client, json!({"offset": -2, "line_numbers": true})), "2\tb\n3\tc\n[lines 2-3 of 3]");
    assert_eq!(read(&mut client, json!({"offset": i64::MIN})), "a\nb\nc");
    assert_eq!(read(&mut client, json!({"offset": 3})), "[offset 3 is past the end: the file has 3 lines]");
}

#[test]
fn a_file_above_the_limit_is_read_in_parts() {
    let scene = Scene::new();
    scene.put("f", b"one\r\ntwo\r\nthr\xe9e\r\n");
    let mut client = scene.serve_with(&[("MAX_READ_SIZE_BYTES", "9")]);
    client.call("read_file", json!({"filepath": "f"})).refused().says("offset");
    client.call("read_file", json!({"filepath": "f", "encoding": "base64"})).refused();
    assert!(read(&mut client, json!({"limit": 0})).starts_with("one\ntwo\n[lines 1-2; continue with offset=2]"));
    assert!(read(&mut client, json!({"offset": -2, "limit": 1})).contains("continue with offset=-1]"));
    assert!(read(&mut client, json!({"offset": -1, "line_numbers": true})).starts_with("3\tthrée\n[lines 3-3 of 3]"));
    assert!(read(&mut client, json!({"offset": 9})).contains("has 3 lines"));
}

#[test]
fn a_large_file_is_decoded_where_its_ascii_ends() {
    let scene = Scene::new();
    scene.put("f", [&b"1,Smith\n".repeat(200_000)[..], b"2,M\xfcller\n"].concat());
    let mut client = scene.serve();
    for offset in [-1, 200_000] {
        assert!(read(&mut client, json!({"offset": offset})).starts_with("2,Müller\n"));
    }
}

#[test]
fn pages_concatenate_to_the_file() {
    let scene = Scene::new();
    let mut clients = [scene.serve(), scene.serve_with(&[("MAX_READ_SIZE_BYTES", "1")])];
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..36 {
        let mut line = || ["é", "word ", "語", ""][random.usize(..4)].repeat([1, 9, 5000][random.usize(..3)]) + ".";
        let text = (0..=round).map(|_| line()).collect::<Vec<_>>().join("\n") + ["", "\n"][round % 2];
        let stored = text.replace('\n', if round % 5 == 4 { "\r" } else { ["\r\n", "\n"][round / 2 % 2] });
        match round % 3 {
            0 => scene.put("f", stored),
            1 => scene.put("f", format!("\u{feff}{stored}")),
            _ => scene
                .put("f", format!("\u{feff}{stored}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        };
        for client in &mut clients {
            let limit = random.usize(1..20);
            let (mut joined, mut offset) = (String::new(), Some(if random.bool() { 0 } else { -1 - round as i64 }));
            while let Some(at) = offset {
                let page = read(client, json!({"offset": at, "limit": limit}));
                let (payload, notes) = page.split_once('[').unwrap_or((&page, ""));
                assert!(payload.len() <= 43_001);
                joined.push_str(payload);
                offset = notes.split_once("offset=").map(|(_, rest)| rest.split(']').next().unwrap().parse().unwrap());
            }
            // A note starts on a line of its own.
            assert!(joined == text || joined == format!("{text}\n") && !text.ends_with('\n'), "round {round}");
        }
    }
}

#[test]
fn a_long_line_is_cut_with_the_way_to_the_rest() {
    let scene = Scene::new();
    let line = "語".repeat(30_000);
    scene.put("f", format!("{line}\nnext\n"));
    let mut client = scene.serve();
    let page = read(&mut client, json!({}));
    assert!(page.len() < 43_500 && page.contains("offset=1]") && page.contains("tail -c"), "{}", page.len());
}

#[test]
fn what_is_no_text_is_refused_with_its_kind() {
    let scene = Scene::new();
    scene.put("a.zip", b"PK\x03\x04\0\0\0\0");
    let _socket = UnixListener::bind(scene.root.join("socket")).unwrap();
    let mut client = scene.serve();
    for (path, wanted) in [("a.zip", "application/zip, 8 bytes"), ("socket", "is a socket"), (".", "directory")] {
        client.call("read_file", json!({"filepath": path})).refused().says(wanted);
    }
    assert_eq!(client.call("read_file", json!({"filepath": "a.zip", "encoding": "base64"})).ok().text, "UEsDBAAAAAA=");
}

#[test]
fn an_image_is_shown_only_if_it_decodes_and_is_scaled_to_fit() {
    let scene = Scene::new();
    let mut png = Vec::new();
    RgbImage::new(4000, 10).write_to(&mut Cursor::new(&mut png), ImageFormat::Png).unwrap();
    scene.put("wide.dat", &png);
    scene.put("cut.png", &png[..60]);
    let mut client = scene.serve();
    client.call("read_file", json!({"filepath": "cut.png"})).refused().says("damaged");
    let reply = client.call("read_file", json!({"filepath": "wide.dat"})).ok();
    let block = reply.result["content"].as_array().unwrap().iter().find(|block| block["type"] == "image").unwrap();
    let shown = image::load_from_memory(&BASE64_STANDARD.decode(block["data"].as_str().unwrap()).unwrap()).unwrap();
    assert_eq!((shown.width(), shown.height(), &block["mimeType"]), (2000, 5, &json!("image/png")));
}

#[test]
fn a_missing_name_gets_its_near_misses() {
    let scene = Scene::new();
    for name in ["Docs/cafe\u{301}.md", "shot 1\u{202f}PM.png", "config.yaml"] {
        scene.put(name, "");
    }
    let mut client = scene.serve();
    for (path, wanted) in [
        ("docs/café.md", "Docs/cafe\u{301}.md"),
        ("Docs\\café.md", "Docs/cafe\u{301}.md"),
        ("shot 1 PM.png", "shot 1\u{202f}PM.png"),
        ("config.yml", "config.yaml"),
    ] {
        client.call("read_file", json!({"filepath": path})).refused().says(&format!("Did you mean '{wanted}'?"));
    }
}

#[test]
fn a_listing_is_sorted_with_folders_first() {
    let scene = Scene::new();
    for name in ["b.txt", "a\nb", "src/z.py", "src/lib/deep.py", ".git/HEAD", "src/__pycache__/z.pyc"] {
        scene.put(name, "");
    }
    symlink(scene.root.join("src"), scene.root.join("link")).unwrap();
    symlink("../ws2", scene.root.join("door")).unwrap();
    let mut client = scene.serve();
    let wanted = "[D] link -> /workspace/src\n[D] src\n[D] src/lib\n[F] src/z.py\n[F] a\\nb\n[F] b.txt\n\
                  [F] door -> ../ws2 (outside the workspace)";
    assert_eq!(client.call("list_directory", json!({"depth": 2})).ok().text, wanted);
    assert_eq!(client.call("list_directory", json!({"path": "link"})).ok().text, "[D] lib\n[F] z.py");
    std::fs::create_dir(scene.root.join("empty")).unwrap();
    assert_eq!(client.call("list_directory", json!({"path": "empty"})).ok().text, "Directory is empty.");
}

#[test]
fn stat_describes_and_delete_removes_only_what_it_may() {
    let scene = Scene::new();
    for name in ["d/a.json", "d/e/b", "vendor/a", "vendor/lib/.git/HEAD"] {
        scene.put(name, "{}");
    }
    symlink(&scene.outside, scene.root.join("d/door")).unwrap();
    let mut client = scene.serve_with(&[("MCP_TOOLSETS", "paths")]);
    let record = client.call("stat_path", json!({"path": "./d/a.json"})).record();
    let fields = ["path", "kind", "size", "mime_type"].map(|field| &record[field]);
    assert_eq!(json!(fields), json!(["d/a.json", "file", 2, "application/json"]));

    let mut delete = |arguments| client.call("delete_path", arguments);
    delete(json!({"path": "d/..", "recursive": true})).refused().says("root");
    delete(json!({"path": "d"})).refused().says("recursive=true");
    delete(json!({"path": "vendor", "recursive": true})).refused().says("vendor/lib/.git");
    delete(json!({"path": "d/a.json", "if_match": "0123"})).refused();
    delete(json!({"path": "d/a.json", "if_match": record["etag"]})).ok();
    delete(json!({"path": "d", "recursive": true})).ok().says("3 entries");
    assert!(!scene.has("d") && scene.has("vendor/a") && scene.has("../ws2/private.txt"));
}
