//! `search_content`'s `output`, `offset` and `multiline`.

use serde_json::json;

use crate::support::Scene;

#[test]
fn following_the_offsets_gives_every_match_once() {
    let scene = Scene::new();
    let mut wanted = Vec::new();
    for (name, count) in [("a", 3), ("b", 137), ("c/d", 1), ("e", 60)] {
        scene.put(name, "hit\nother\n".repeat(count));
        wanted.extend((0..count).map(|index| format!("{name}:{}:hit", 2 * index + 1)));
    }
    let mut client = scene.serve();
    for context in [0, 3] {
        let (mut found, mut offset) = (Vec::new(), Some(0));
        while let Some(at) = offset {
            let reply = client.call("search_content", json!({"pattern": "hit", "offset": at, "context": context}));
            let text = reply.ok().says("of 201, in 4 files").text;
            found.extend(text.lines().filter(|line| line.ends_with(":hit")).map(str::to_owned));
            offset = text.split_once("offset=").map(|(_, rest)| rest.split(' ').next().unwrap().parse().unwrap());
        }
        assert_eq!(found, wanted);
    }
    let mut search = |arguments| client.call("search_content", arguments).ok();
    search(json!({"pattern": "hit", "offset": 500})).says("No results at offset=500").says("201 matches in 4 files");
    assert_eq!(search(json!({"pattern": "hit", "output": "files"})).text, "a\nb\nc/d\ne\n");
    let counts = search(json!({"pattern": "hit", "output": "count"})).text;
    assert_eq!(counts, "a:3\nb:137\nc/d:1\ne:60\n[201 matches in 4 files]");
    let mut client = scene.serve_with(&[("MAX_SEARCH_RESULTS", "2")]);
    let second = client.call("search_content", json!({"pattern": "hit", "output": "files", "offset": 1})).ok();
    second.says("b\nc/d\n[showing files 2-3 of 4").says("offset=3");
    client.call("search_content", json!({"pattern": "hit", "output": "json"})).refused().says("count");
}

#[test]
fn a_page_that_its_context_fills_still_shows_a_match() {
    let scene = Scene::new();
    let name = "n".repeat(200);
    scene.put(&name, format!("{}hit\n", format!("{}\n", "x".repeat(600)).repeat(300)).repeat(2));
    let reply = scene.serve().call("search_content", json!({"pattern": "hit", "context": 100})).ok();
    reply.says(&format!("{name}:301:hit")).says("offset=1 ");
}

#[test]
fn a_multiline_pattern_spans_lines_whatever_their_ends() {
    let scene = Scene::new();
    scene.put("crlf", "zero\r\nfn a(\r\n  b)\r\nlast\r\n");
    scene.put("large", "filler\r\n".repeat(150_000) + "fn a(\r\n  b)");
    scene.put("lf", "fn a(\n  b)\n");
    let mut client = scene.serve();
    let wanted = "crlf:2:fn a(\ncrlf:3:  b)\nlarge:150001:fn a(\nlarge:150002:  b)\nlf:1:fn a(\nlf:2:  b)\n";
    for (pattern, literal) in [(r"^fn a\($\n\s+b", false), (r"(?s)fn.*?\)", false), ("a(\r\n  b", true)] {
        let reply = client.call("search_content", json!({"pattern": pattern, "literal": literal, "multiline": true}));
        assert_eq!(reply.ok().text, wanted, "{pattern}");
    }
    client.call("search_content", json!({"pattern": r"a\(\n"})).refused().says("multiline=true");
    client.call("search_content", json!({"pattern": "zero.*last", "multiline": true})).ok().says("(?s)");
}

#[test]
fn no_cut_of_a_long_line_shows_part_of_a_secret() {
    let scene = Scene::new();
    let secret = "Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7";
    scene.put(".env", format!("API_TOKEN={secret}\n"));
    let line = |gap: usize| format!("{0}{secret}{1}hit{1}{secret}{0}\n", "x".repeat(900), "y".repeat(gap));
    scene.put("bundle.js", (220..255).map(line).collect::<String>());
    let mut client = scene.serve();
    client.call("search_content", json!({"pattern": "hit"})).ok().says("[secret:API_TOKEN]").omits("Z").omits("7y");
}
