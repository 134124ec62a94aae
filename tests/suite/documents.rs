//! Outlines, syntax notes, notebooks and documents.

mod pdf;
mod word;
mod workbook;

use std::io::{Cursor, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{ImageFormat, RgbImage};
use serde_json::{Value, json};
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::support::{Reply, Scene};

fn read(name: &str, content: impl AsRef<[u8]>, mut arguments: Value) -> Reply {
    let scene = Scene::new();
    scene.put(name, content);
    arguments["filepath"] = name.into();
    scene.serve().call("read_file", arguments)
}

#[track_caller]
fn has_outline(name: &str, source: &str, wanted: &str) {
    assert_eq!(read(name, source, json!({"view": "outline"})).ok().text, wanted);
}

#[test]
fn outlines_of_python_rust_go_and_java() {
    has_outline(
        "a.py",
        "import os\r\n\r\n@final\r\nclass A(B):\r\n    # why\r\n    async def f(\r\n        self,\r\n        x: int,\r\n    ) -> str:\r\n        pass\r\n",
        "3-10 class A(B)\n  6-10 async def f(self, x: int) -> str\n",
    );
    has_outline(
        "a.rs",
        "mod b;\nconst N: u8 = 1;\npub struct Cart;\nimpl Cart {\n    pub fn total(&self) -> u32 {\n        42\n    }\n}\n",
        "2-2 const N: u8\n3-3 pub struct Cart\n4-8 impl Cart\n  5-7 pub fn total(&self) -> u32\n",
    );
    has_outline(
        "a.go",
        "package a\ntype S interface {\n\tLen() int\n}\nfunc (c *Cart) Total() (int, error) {\n\treturn 0, nil\n}\n",
        "2-4 type S interface\n  3-3 Len() int\n5-7 func (c *Cart) Total() (int, error)\n",
    );
    has_outline(
        "A.java",
        "public class A {\n  int n;\n  @Override\n  public String toString() {\n    return \"\";\n  }\n}\n",
        "1-7 public class A\n  3-6 public String toString()\n",
    );
}

#[test]
fn outlines_of_scripts_and_markdown() {
    has_outline(
        "a.js",
        "export const add = (a, b) => {\n  return a + b;\n};\napp.stop = function () {};\nit('adds', () => {\n  const n = 1;\n});\n",
        "1-3 export const add = (a, b) =>\n4-4 app.stop = function ()\n5-7 it('adds'\n",
    );
    has_outline(
        "a.tsx",
        "type Id = string;\nexport default class A {\n  show(id: Id): Node {\n    return <b>{id}</b>;\n  }\n}\n",
        "1-1 type Id\n2-6 export default class A\n  3-5 show(id: Id): Node\n",
    );
    has_outline(
        "a.md",
        "---\nk: v\n---\n# One\n```\n# code\n```\n## Two\ntext\n\nThree\n=====\n",
        "4-10 # One\n  8-10 ## Two\n11-12 Three\n",
    );
    has_outline("b.rs", &"const A: u8 = 1;\n".repeat(9), "1-9 const A: u8, and 8 more constants and aliases\n");
    read("a.c", "int n;", json!({"view": "outline"})).refused().says("Python, Rust");
    read("a.rs", "fn a() {}\nfn b( {", json!({"view": "outline"})).ok().says("1-1 fn a()").says("incomplete");
}

#[test]
fn only_a_new_syntax_error_gets_a_note() {
    let scene = Scene::new();
    let mut client = scene.serve();
    for (name, source) in [
        ("a.rs", "fn f() {\n    one();\n}\n"),
        ("a.js", "function f() {\n    one();\n}\n"),
        ("a.ts", "function f(): void {\n    one();\n}\n"),
        ("a.go", "package a; func f() {\n    one();\n}\n"),
        ("A.java", "class A { void f() {\n    one();\n}}\n"),
    ] {
        client.call("write_file", json!({"filepath": name, "content": source})).ok().omits("[syntax");
        client.edit(name, "one()", "two(1").ok().says("\n[syntax: ").says("line 2");
        client.edit(name, "f()", "g()").ok().omits("[syntax");
        client.edit(name, "two(1", "two(1)").ok().omits("[syntax");
    }
    let broken = |name: &str, validate: bool| json!({"filepath": name, "content": "fn f() {\n", "validate": validate});
    client.call("write_file", broken("b.rs", true)).ok().says("[syntax: 'b.rs'");
    client.call("write_file", broken("c.rs", false)).ok().omits("[syntax");
    scene.holds("b.rs", "fn f() {\n");
}

fn notebook(cells: &Value) -> String {
    serde_json::to_string_pretty(&json!({"cells": cells, "metadata": {"name": "python3"}, "nbformat": 4})).unwrap()
}

#[test]
fn a_notebook_reads_as_cells_with_the_plots_of_its_page() {
    let mut png = Vec::new();
    RgbImage::new(8, 8).write_to(&mut Cursor::new(&mut png), ImageFormat::Png).unwrap();
    let plot = |base64: &str| json!({"data": {"image/png": base64, "text/plain": ["<Figure>"]}});
    let file = notebook(&json!([
        {"cell_type": "markdown", "source": "# Sales"},
        {"cell_type": "code", "source": ["x = 1\n", "plot(x)"], "outputs": [
            {"name": "stdout", "text": ["10%\r100%\n"]}, plot(&BASE64_STANDARD.encode(png)), plot("QUJD"),
        ]},
        {"cell_type": "code", "source": [], "outputs": [
            {"ename": "KeyError", "evalue": "'k'", "traceback": ["\u{1b}[0;31mline 1\u{1b}[0m"]},
        ]},
    ]));
    let reply = read("n.ipynb", &file, json!({"view": "cells"})).ok().says(
        "--- cell 1: markdown ---\n# Sales\n--- cell 2: code ---\nx = 1\nplot(x)\n--- output ---\n100%\n\
         --- output: image ---\n--- output: image ---\n--- cell 3: code ---\n--- error: KeyError: 'k' ---\nline 1\n",
    );
    assert_eq!(images(&reply.says("damaged images are left out")).len(), 1);
    assert_eq!(images(&read("n.ipynb", &file, json!({"view": "cells", "limit": 3})).ok().says("offset=3]")).len(), 0);
    read("n.ipynb", &file, json!({"limit": 3})).ok().says("view=\"cells\"");
    read("n.ipynb", "{}", json!({"view": "cells"})).refused().says("no Jupyter notebook");
}

#[test]
fn an_edit_of_a_notebook_applies_to_its_cells_where_the_raw_text_will_not_do() {
    let scene = Scene::new();
    let with = |first: Value| {
        notebook(&json!([{"cell_type": "code", "source": first}, {"cell_type": "code", "source": ["a = 1\n", "b"]}]))
    };
    scene.put("n.ipynb", with(json!(["x = 1\n", "print(x)"])));
    let mut client = scene.serve();
    client.edit("n.ipynb", "print(x)", "print(\"x\", x)").ok();
    client.edit("n.ipynb", "x = 1\nprint(\"x\"", "a = 1\nb\nprint(\"y\"").ok();
    let edited = with(json!(["a = 1\n", "b\n", "print(\"y\", x)"]));
    scene.holds("n.ipynb", &edited);
    client.edit("n.ipynb", "a = 1\nb", "c").refused().says("line 1 of cell 1; line 1 of cell 2");
    client.edit("n.ipynb", "\"nbformat\": 4", "\"nbformat\": ").refused().says("valid JSON");
    client.edit("n.ipynb", "python3", "julia").ok();
    scene.holds("n.ipynb", edited.replace("python3", "julia"));

    scene.put("n.ipynb", with(json!(["show(x)"])));
    client.call("read_file", json!({"filepath": "n.ipynb", "view": "cells"})).ok();
    client.edit("n.ipynb", "(x)", "(x, y)").ok();
    client.edit("n.ipynb", ", y)", r", end='\n')").ok();
    scene.holds("n.ipynb", with(json!([r"show(x, end='\n')"])));
}

#[test]
fn a_notebook_may_hold_the_numbers_that_only_python_writes() {
    let scene = Scene::new();
    let with = |source: &str| {
        let output = r#"{"data": {"application/json": [NaN, -Infinity], "text/plain": "a \" NaN"}}"#;
        format!(r#"{{"cells": [{{"cell_type": "code", "outputs": [{output}], "source": "{source}"}}]}}"#)
    };
    scene.put("n.ipynb", with("x = NaN"));
    let mut client = scene.serve();
    let reply = client.call("read_file", json!({"filepath": "n.ipynb", "view": "cells"})).ok();
    assert_eq!(reply.text, "--- cell 1: code ---\nx = NaN\n--- output ---\na \" NaN\n");
    client.edit("n.ipynb", "x = NaN", "x = \"NaN\"").ok().omits("invalid");
    client.edit("n.ipynb", "-Infinity]", "-Infinity").refused().says("valid JSON");
    scene.holds("n.ipynb", with(r#"x = \"NaN\""#));
}

#[test]
fn a_rename_in_a_notebook_spares_its_keys_and_plots() {
    let scene = Scene::new();
    let with = |source: &str| {
        notebook(&json!([{"cell_type": "code", "source": [source], "outputs": [{"data": {"image/png": "AAdfAA=="}}]}]))
    };
    scene.put("n.ipynb", with("outputs = f(df)"));
    let mut client = scene.serve();
    let mut rename = |old, new| {
        let edits = json!([{"old": old, "new": new, "replace_all": true}]);
        client.call("search_and_replace", json!({"filepath": "n.ipynb", "edits": edits})).ok()
    };
    rename("outputs", "logits");
    rename("df", "sales");
    scene.holds("n.ipynb", with("logits = f(sales)"));
    rename("python3", "julia").says("matches no cell's source");
}

pub fn package(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The part that lists what another refers to, as kinds and targets. Their ids are `r1`, `r2` and so on.
fn relationships(targets: &[(&str, &str)]) -> String {
    let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let item = |(number, (kind, target)): (u32, &(&str, &str))| {
        format!(r#"<Relationship Id="r{number}" Type="{kinds}/{kind}" Target="{target}"/>"#)
    };
    format!("<Relationships>{}</Relationships>", (1..).zip(targets).map(item).collect::<String>())
}

fn images(reply: &Reply) -> Vec<RgbImage> {
    let blocks = reply.result["content"].as_array().unwrap().iter().filter(|block| block["type"] == "image");
    let bytes = blocks.map(|block| BASE64_STANDARD.decode(block["data"].as_str().unwrap()).unwrap());
    bytes.map(|bytes| image::load_from_memory(&bytes).unwrap().to_rgb8()).collect()
}

#[test]
fn a_search_that_finds_nothing_names_the_documents_that_it_cannot_read() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let mut search = || client.call("search_content", json!({"pattern": "due"})).ok();
    search().omits("read_file");
    scene.put("a.docx", package(&[("word/document.xml", "")]));
    search().says("not searched: 'a.docx'; read_file shows");
}
