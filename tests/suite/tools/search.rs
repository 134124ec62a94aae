//! `search_workspace` and `search_content`.

mod git;
mod pages;

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::Scene;

#[test]
fn patterns_find_what_they_name_and_skip_what_is_ignored() {
    let scene = Scene::new();
    let names = "a.py s/b.py s/t/c.py s/gen.py .ci/x.yml app/[user-id]/p.ts app/[id]/p.ts app/i/p.ts out/o.js \
                 dist/d.js .venv/v.py s/node_modules/m/i.js a.log s/keep.log";
    for name in names.split_whitespace() {
        scene.put(name, "");
    }
    scene.put(".gitignore", "\u{feff}out/\r\n/dist/*\r\n*.log\r\n");
    scene.put("s/.gitignore", "/gen.py\n!keep.log\n");
    scene.put(".venv/.gitignore", "*\n");
    symlink("s/t", scene.root.join("link")).unwrap();
    let mut client = scene.serve();
    for (arguments, wanted) in [
        (json!({"pattern": "*.py"}), "a.py s/b.py s/t/c.py"),
        (json!({"pattern": "./*.py"}), "a.py"),
        (json!({"pattern": "*/*.py"}), "s/b.py"),
        (json!({"pattern": "/workspace/s/*.py"}), "s/b.py"),
        (json!({"pattern": "s/**/*.py"}), "s/b.py s/t/c.py"),
        (json!({"pattern": "link/*"}), "s/t/c.py"),
        (json!({"pattern": "*.{yml,log}"}), ".ci/x.yml s/keep.log"),
        (json!({"pattern": "app/[id]/*"}), "app/[id]/p.ts"),
        (json!({"pattern": "**/[user-id]/*.[jt]s"}), "app/[user-id]/p.ts"),
        (json!({"pattern": "{out,dist}/*.js"}), "dist/d.js out/o.js"),
        (json!({"pattern": ".venv/*.py"}), ".venv/v.py"),
        (json!({"pattern": "**/node_modules/**/*.js"}), "s/node_modules/m/i.js"),
        (json!({"pattern": "*.py", "exclude_patterns": ["t/", "a.*"]}), "s/b.py"),
        (json!({"pattern": "*.py", "exclude_patterns": [scene.root.join("s/t"), "/a.py"]}), "s/b.py"),
        (json!({"pattern": "*.py", "exclude_patterns": ["/workspace/t"]}), "a.py s/b.py s/t/c.py"),
        (json!({"pattern": "*.js", "include_ignored": true}), "dist/d.js out/o.js s/node_modules/m/i.js"),
    ] {
        let wanted: Vec<_> = wanted.split(' ').collect();
        let text = client.call("search_workspace", arguments.clone()).ok().text;
        assert_eq!(text, format!("Found {} matches:\n{}", wanted.len(), wanted.join("\n")), "{arguments}");
    }
    let mut find = |pattern: &str| client.call("search_workspace", json!({"pattern": pattern}));
    find("*.js").ok().says("No files found matching pattern '*.js'.").says("include_ignored");
    find("app/*.js").ok().omits("include_ignored");
    find(r"C:\code\*.py").refused().says("Windows path");
    find(r"s\*.py").ok().says("separate folders with /");
    find("{a").refused().says("Invalid glob");
    find("../ws2/*").refused().says("outside the workspace boundary");
}

#[test]
fn a_parallel_walk_gives_the_first_results_in_path_order() {
    let scene = Scene::new();
    let mut names: Vec<_> = (0..700).map(|n| format!("d{}/f{n}.txt", if n < 400 { 0 } else { n % 40 })).collect();
    for name in &names {
        scene.put(name, "word\n");
    }
    names.sort();
    let mut client = scene.serve_with(&[("MAX_SEARCH_RESULTS", "5")]);
    let by_name = client.call("search_workspace", json!({"pattern": "*.txt"})).ok();
    by_name.says(&format!("Found 700 matches:\n{}\n[showing the first 5 of 700", names[..5].join("\n")));
    let lines: String = names[..5].iter().map(|name| format!("{name}:1:word\n")).collect();
    let by_content = client.call("search_content", json!({"pattern": "word"})).ok().text;
    assert!(by_content.starts_with(&format!("{lines}[showing the first 5 matches")), "{by_content}");
}

#[test]
fn content_is_found_in_any_encoding_and_size() {
    let scene = Scene::new();
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let large = "filler\r\n".repeat(40_000) + "café\r\n";
    scene.put("a-latin", b"caf\xe9\r\n");
    scene.put("b-bom", "\u{feff}café");
    scene.put("c-utf16", utf16("x\r\ncafé\r\n"));
    scene.put("d-large", &large);
    scene.put("e-large-utf16", utf16(&large));
    scene.put("f-binary", "\0\ncafé\n");
    scene.put("g-large-cr", large.replace('\n', ""));
    symlink(&scene.outside, scene.root.join("door")).unwrap();
    let text = scene.serve().call("search_content", json!({"pattern": "^café$|private"})).ok().text;
    let small = "a-latin:1:café\nb-bom:1:café\nc-utf16:2:café\n";
    let (lines, note) = text.split_once('[').unwrap();
    assert_eq!(lines, format!("{small}d-large:40001:café\ne-large-utf16:40001:café\ng-large-cr:40001:café\n"));
    assert!(note.starts_with("links to folders were not followed: 'door'"), "{note}");
}

#[test]
fn options_narrow_and_widen_a_content_search() {
    let scene = Scene::new();
    scene.put("s/a.py", "one\nFoo(1)\nthree\nfour\nfive\nFoo(2)\n");
    scene.put("s/b.txt", format!("{}foo(3){}\n", "x".repeat(5000), "y".repeat(5000)));
    scene.put("node_modules/c.js", "Foo(4)\n");
    let mut client = scene.serve();
    let mut search = |arguments| client.call("search_content", arguments);
    let wanted = "s/a.py-1-one\ns/a.py:2:Foo(1)\ns/a.py-3-three\n--\ns/a.py-5-five\ns/a.py:6:Foo(2)\n";
    assert_eq!(search(json!({"pattern": "Foo(", "literal": true, "context": 1})).ok().text, wanted);
    let long = search(json!({"pattern": "FOO", "ignore_case": true, "glob": "!*.py"})).ok();
    assert!(long.says("s/b.txt:1:…xx").says("xfoo(3)y").text.len() < 600);
    search(json!({"pattern": "Foo", "path": "s", "glob": "s/*.py"})).ok().says("s/a.py:2:");
    search(json!({"pattern": "Foo", "path": "node_modules"})).ok().says("node_modules/c.js:1:");
    search(json!({"pattern": "five", "path": "s/a.py"})).ok().says("s/a.py:5:five");
    search(json!({"pattern": "4"})).ok().says("No matches").says("include_ignored");
    search(json!({"pattern": "Foo("})).refused().says("literal=true");
    search(json!({"pattern": "one\nFoo", "literal": true})).refused().says("line break");
}

#[test]
fn a_glob_may_start_at_the_searched_folder_or_at_the_root() {
    let scene = Scene::new();
    for name in ["a.py", "s/b.py", "s/t/c.py"] {
        scene.put(name, "word\n");
    }
    let mut client = scene.serve();
    for (path, glob, wanted) in [
        (".", "/workspace/s/*.py", "s/b.py"),
        (".", scene.root.join("*.py").to_str().unwrap(), "a.py"),
        (".", "s/t/", "s/t/c.py"),
        ("s", "./s/*.py", "s/b.py"),
        ("s", "t/*.py", "s/t/c.py"),
        ("s", "!t/*", "s/b.py"),
        ("s", "!s/t/", "s/b.py"),
        ("s/t", "s/**/*.py", "s/t/c.py"),
        ("s/t", "**/t/*.py", "s/t/c.py"),
    ] {
        let text = client.call("search_content", json!({"pattern": "word", "path": path, "glob": glob})).ok().text;
        assert_eq!(text, format!("{wanted}:1:word\n"), "{glob} in {path}");
    }
}

#[test]
fn braces_with_no_comma_also_stand_for_themselves() {
    let scene = Scene::new();
    scene.put("t/{{name}}/{id}.py", "");
    scene.serve().call("search_workspace", json!({"pattern": "**/{{name}}/{id}.py"})).ok().says("Found 1 match");
}

#[test]
fn a_word_is_found_however_it_is_stored() {
    let scene = Scene::new();
    scene.put("composed", "cà phê 한\n");
    scene.put("decomposed", "ca\u{300} phe\u{302} \u{1112}\u{1161}\u{11ab}\n");
    scene.put("late", [&b"1,Smith\n".repeat(40_000)[..], b"2,M\xfcller\n"].concat());
    let mut client = scene.serve();
    for (pattern, wanted) in [
        ("cà phê 한", "composed\ndecomposed\n"),
        ("ca\u{300} phe\u{302}", "composed\ndecomposed\n"),
        ("Müller", "late\n"),
    ] {
        for option in ["literal", "multiline", "ignore_case"] {
            let arguments = json!({"pattern": pattern, "output": "files", option: true});
            assert_eq!(client.call("search_content", arguments).ok().text, wanted, "{pattern} {option}");
        }
    }
}

#[test]
fn a_list_of_globs_is_each_of_them_and_documents_are_named() {
    let scene = Scene::new();
    for name in ["src/a.ts", "src/a.test.ts", "lib/b.tsx", "c.js", "Smith, J/d.md"] {
        scene.put(name, "vat\n");
    }
    scene.put("slides.pptx", b"PK\x03\x04\0\0");
    let mut client = scene.serve();
    for (glob, wanted) in [
        ("*.ts,*.tsx", "lib/b.tsx\nsrc/a.test.ts\nsrc/a.ts\n"),
        ("src/*.{ts,js}, lib/*, !*.test.ts", "lib/b.tsx\nsrc/a.ts\n"),
        ("*.js *.tsx", "c.js\nlib/b.tsx\n"),
        ("Smith, J/*.md", "Smith, J/d.md\n"),
    ] {
        let arguments = json!({"pattern": "vat", "glob": glob, "output": "files"});
        assert_eq!(client.call("search_content", arguments).ok().text, wanted);
        let found = client.call("search_workspace", json!({"pattern": glob})).ok().text;
        assert_eq!(found.split_once('\n').unwrap().1, wanted.trim_end());
    }
    client.call("search_content", json!({"pattern": "vat"})).ok().says("c.js").says("not searched: 'slides.pptx'");
}
