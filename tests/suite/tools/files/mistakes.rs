//! Writes that would lose or break something are refused, with the way on, unless `validate=false`.

use encoding_rs::GBK;
use serde_json::{Value, json};

use crate::support::{Client, Reply, Scene};

fn overwrite(client: &mut Client, name: &str, content: &str) -> Reply {
    client.call("write_file", json!({"filepath": name, "content": content, "create_only": false}))
}

fn force(client: &mut Client, name: &str, content: &str) -> Reply {
    client
        .call("write_file", json!({"filepath": name, "content": content, "create_only": false, "validate": false}))
        .ok()
}

fn read(client: &mut Client, name: &str, mut arguments: Value) -> String {
    arguments["filepath"] = name.into();
    client.call("read_file", arguments).ok().text
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn an_overwrite_spares_a_change_from_outside_but_not_the_agents_own() {
    let scene = Scene::new();
    scene.put("f", "one\n");
    let mut client = scene.serve();
    read(&mut client, "f", json!({}));
    scene.put("f", "one\nmine\n");
    overwrite(&mut client, "f", "two\n").refused().says("changed from outside").says("Read it again");
    // Neither an edit nor a command shows the agent that line.
    client.edit("f", "one", "1").ok();
    client.sh("echo more >> f").done();
    overwrite(&mut client, "f", "two\n").refused();
    scene.holds("f", "1\nmine\nmore\n");
    force(&mut client, "f", "two\n").says("[warning: it has changed from outside").says("undo_change");

    scene.put("f", "two\n");
    overwrite(&mut client, "f", "three\n").ok().omits("warning");
    client.sh("echo more >> f").done();
    overwrite(&mut client, "f", "four\n").ok().omits("warning");
    client.call("undo_change", json!({})).ok();
    overwrite(&mut client, "f", "five\n").ok();
    scene.put("f", "five\nmine\n");
    read(&mut client, "f", json!({}));
    client.sh("echo more >> f").done();
    overwrite(&mut client, "f", "six\n").ok();
    scene.put("never read", "one\n");
    overwrite(&mut client, "never read", "two\n").ok().omits("warning");
}

#[test]
fn what_was_seen_outlives_the_server() {
    let scene = Scene::new();
    scene.put("saved", "one\n");
    scene.put("untouched", "one\n");
    scene.put("long", "a\nb\n");
    let mut client = scene.serve();
    for name in ["saved", "untouched", "long"] {
        read(&mut client, name, json!({"limit": 1}));
    }
    client.close();
    scene.put("saved", "one\nmine\n");
    let mut client = scene.serve();
    overwrite(&mut client, "saved", "two\n").refused().says("changed from outside");
    overwrite(&mut client, "long", "A\n").refused().says("from line 2 on");
    overwrite(&mut client, "untouched", "two\n").ok();
    scene.holds("saved", "one\nmine\n");
}

#[test]
fn a_read_is_not_written_back_over_its_file() {
    let scene = Scene::new();
    let text: String = (0..150).map(|number| format!("item {number}\n")).collect();
    let mut client = scene.serve();
    for (name, arguments, keeps_notes, cause) in [
        ("a", json!({}), true, "a note of read_file's"),
        ("b", json!({}), false, "50 other lines are lost, from line 101 on"),
        ("c", json!({"offset": -20}), false, "130 other lines are lost, from line 1 on"),
        ("d", json!({"offset": 20, "limit": 20}), false, "130 other lines"),
        ("e", json!({"limit": 0, "line_numbers": true}), true, "line numbers"),
        ("f", json!({"limit": 0, "with_etag": true}), true, "a note of read_file's"),
    ] {
        scene.put(name, &text);
        let shown = read(&mut client, name, arguments);
        let content = if keeps_notes { &shown } else { shown.split('[').next().unwrap() };
        overwrite(&mut client, name, content).refused().says(cause).says("validate=false");
        scene.holds(name, &text);
        force(&mut client, name, content).says(cause).says("undo_change");
    }
    scene.put("g", &text);
    read(&mut client, "g", json!({}));
    read(&mut client, "g", json!({"offset": 100}));
    overwrite(&mut client, "g", "short\n").ok().omits("warning");
    overwrite(&mut client, "copy.sh", "1\techo\n2\tls\n").refused().says("line numbers");
    overwrite(&mut client, "table.tsv", "1\tbolt\n2\tnut\n").ok();
}

#[test]
fn a_placeholder_replaces_no_code() {
    let scene = Scene::new();
    let text: String = (0..20).map(|number| format!("def step{number}():\n    return {number}\n\n")).collect();
    scene.put("app.py", &text);
    let mut client = scene.serve();
    let shortened = "def step0():\n    return 0\n\n# ... rest of the file unchanged ...\n";
    overwrite(&mut client, "app.py", shortened).refused().says("replaces 38 lines");
    client.edit("app.py", "def step1():\n    return 1\n", "# ... existing code ...\n").refused().says("2 lines");
    scene.holds("app.py", &text);
    overwrite(&mut client, "app.py", &format!("# ... and the rest is unchanged\n{text}")).ok();
}

#[test]
fn text_is_no_document_and_quotes_are_no_part_of_a_name() {
    let scene = Scene::new();
    scene.put("old.docx", b"PK\x03\x04\0\0");
    let mut client = scene.serve();
    overwrite(&mut client, "old.docx", "Final\n").refused().says("binary file");
    scene.holds("old.docx", b"PK\x03\x04\0\0");
    overwrite(&mut client, "new.xlsx", "a,b\n").refused().says("cannot open plain text");
    for name in ["\"src/a.txt\"", "`a.txt`", "src/'a.txt'", " a.txt", "a.txt\n"] {
        overwrite(&mut client, name, "").refused().says("part of its name");
    }
    assert_eq!(std::fs::read_dir(&scene.root).unwrap().count(), 1);
    force(&mut client, " a.txt", "").says("part of its name");
    overwrite(&mut client, "it's a.txt", "").ok().omits("warning");
    client.call("write_file", json!({"filepath": "$env:TEMP/a", "content": ""})).refused();
}

#[test]
fn no_key_and_no_column_is_lost() {
    let scene = Scene::new();
    let mut client = scene.serve();
    for (name, text, old, new, cause) in [
        ("a.json", "{\"a\": 1,\n\"b\": 2}", "\"b\"", "\"a\"", "duplicate key on line 2"),
        ("a.yaml", "a: 1\na: 2\nb: 3\n", "b:", "a:", "duplicate key on line 2, line 3"),
        ("a.tsv", "id\tname\n1\tbolt\n", "1 bolt", "1 bolt\n2 nut", "tabs"),
        ("b.tsv", "id\tname\n1\tbolt\n", "bolt\n", "bolt\n2 nut\n", "tabs"),
        ("a.py", "if a:\n    b()\n", "b()", "b()\nc()", "full indentation"),
    ] {
        scene.put(name, text);
        client.edit(name, old, new).refused().says(cause);
        scene.holds(name, text);
        let edits = json!([{"old": old, "new": new}]);
        client.call("search_and_replace", json!({"filepath": name, "edits": edits, "validate": false})).ok();
    }
    client.edit("a.json", "2", "3").ok().says("duplicate key on line 2");
    client.call("write_file", json!({"filepath": "new.yaml", "content": "a: 1\na: 2\n"})).ok().says("duplicate key");
}

#[test]
fn a_doubtful_guess_decides_no_bytes_and_a_named_encoding_does() {
    let scene = Scene::new();
    let (text, edited) = ("// 初始化数据库连接\nint a;\n", "// 初始化数据库连接\nint b; // 最大数量\n");
    scene.put("db.c", GBK.encode(text).0);
    let mut client = scene.serve();
    client.edit("db.c", "int a;", "int b; // 最大数量").refused().says("guess").says("read_file with encoding=");
    overwrite(&mut client, "db.c", edited).refused().says("guess");
    assert!(read(&mut client, "db.c", json!({"encoding": "gbk"})).starts_with(text));
    client.edit("db.c", "int a;", "int b;").ok();
    client.edit("db.c", "int b;", "int b; // 最大数量").ok();
    scene.holds("db.c", GBK.encode(edited).0);
    overwrite(&mut client, "db.c", "// 关闭\n").ok();
    scene.holds("db.c", GBK.encode("// 关闭\n").0);

    let long = "// 这是一个配置文件，请不要修改。程序启动的时候会读取这个文件，并且检查所有的数据库连接。\n";
    scene.put("long.c", GBK.encode(&format!("{long}a\n")).0);
    client.edit("long.c", "a\n", "猫\n").ok();
    scene.holds("long.c", GBK.encode(&format!("{long}猫\n")).0);
}

#[test]
fn a_file_is_in_the_encoding_that_it_declares() {
    let scene = Scene::new();
    let xml = |encoding: &str, text: &str| format!("<?xml version=\"1.0\" encoding=\"{encoding}\"?>\n<a>{text}</a>\n");
    let mut client = scene.serve();
    overwrite(&mut client, "a.xml", &xml("ISO-8859-1", "é")).ok().says("as it declares");
    scene.holds("a.xml", encoding_rs::mem::encode_latin1_lossy(&xml("ISO-8859-1", "é")));
    overwrite(&mut client, "b.xml", &xml("UTF-16", "é")).ok();
    scene.holds("b.xml", utf16(&format!("\u{feff}{}", xml("UTF-16", "é"))));
    for (encoding, text) in [("ISO-8859-1", "猫"), ("ISO-8859-1", "€"), ("US-ASCII", "é")] {
        overwrite(&mut client, "c.xml", &xml(encoding, text)).refused();
    }
    client.edit("a.xml", "ISO-8859-1", "UTF-8").refused().says("declares");
    scene.put("a.py", b"# -*- coding: latin-2 -*-\nx = '\xe8'\n");
    assert!(read(&mut client, "a.py", json!({})).contains("'č'"));
}

#[test]
fn a_file_with_unmarked_utf16_is_binary_until_it_is_named_or_replaced() {
    let scene = Scene::new();
    scene.put("whole", utf16("é\r\n"));
    scene.put("tail", [&b"dist/\n"[..], &utf16(".env\r\n")].concat());
    let mut client = scene.serve();
    client.call("read_file", json!({"filepath": "whole"})).refused().says("encoding=\"utf-16le\"");
    assert!(read(&mut client, "whole", json!({"encoding": "utf-16le"})).starts_with("é\n"));
    client.edit("whole", "é", "à").ok();
    scene.holds("whole", utf16("à\r\n"));
    overwrite(&mut client, "tail", "dist/\n.env\n").refused().says("binary");
    force(&mut client, "tail", "dist/\n.env\n");
    scene.holds("tail", "dist/\n.env\n");
}

#[test]
fn a_secret_beside_unmarked_utf16_is_masked() {
    let scene = Scene::new();
    scene.put(".env", [&b"A_TOKEN=dummy-0123456789\n"[..], &utf16("B_TOKEN=dummy-9876543210\r\n")].concat());
    scene.serve_with(&[("MCP_SECRETS", "mask")]).sh("cat .env").done().says("[secret:B_TOKEN]").omits("dummy-");
}
