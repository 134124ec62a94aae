//! Outlines, syntax notes, notebooks and documents.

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
    let images = |reply: &Reply| reply.result["content"].as_array().unwrap().len() - 1;
    let reply = read("n.ipynb", &file, json!({"view": "cells"})).ok().says(
        "--- cell 1: markdown ---\n# Sales\n--- cell 2: code ---\nx = 1\nplot(x)\n--- output ---\n100%\n\
         --- output: image ---\n--- output: image ---\n--- cell 3: code ---\n--- error: KeyError: 'k' ---\nline 1\n",
    );
    assert_eq!(images(&reply.says("damaged images are left out")), 1);
    assert_eq!(images(&read("n.ipynb", &file, json!({"view": "cells", "limit": 3})).ok().says("offset=3]")), 0);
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

fn workbook(rows: &str) -> Vec<u8> {
    let relation = |id: &str, kind: &str, target: &str| {
        let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(r#"<Relationship Id="{id}" Type="{kinds}/{kind}" Target="{target}"/>"#)
    };
    let sheets = relation("a", "worksheet", "worksheets/a.xml") + &relation("b", "worksheet", "worksheets/b.xml");
    package(&[
        (
            "_rels/.rels",
            &format!("<Relationships>{}</Relationships>", relation("w", "officeDocument", "xl/workbook.xml")),
        ),
        (
            "xl/workbook.xml",
            r#"<workbook xmlns:r="r"><sheets><sheet name="Sales" sheetId="1" r:id="a"/>
               <sheet name="Old" sheetId="2" state="hidden" r:id="b"/></sheets></workbook>"#,
        ),
        ("xl/_rels/workbook.xml.rels", &format!("<Relationships>{sheets}</Relationships>")),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="21"/></cellXfs></styleSheet>"#,
        ),
        ("xl/worksheets/a.xml", &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
        ("xl/worksheets/b.xml", "<worksheet><sheetData></sheetData></worksheet>"),
    ])
}

#[test]
fn a_workbook_reads_as_csv_with_dates_as_dates() {
    let book = workbook(
        r#"<row r="1"><c r="A1" t="inlineStr"><is><t>Tee, "grün"</t></is></c><c r="B1"><v>0.30000000000000004</v></c>
           <c r="C1" s="1"><v>46095</v></c><c r="D1" s="2"><v>0.395833333333</v></c></row>
           <row r="900"><c r="B900"><f>SUM(B1:B2)</f></c><c r="C900" s="1"><v>46095.5</v></c></row>"#,
    );
    read("a.xlsx", &book, json!({}))
        .ok()
        .says(
            "--- sheet 1 of 2: Sales ---\n\"Tee, \"\"grün\"\"\",0.3,2026-03-14,09:30:00\n--- rows 2-899 are empty ---\n\
             ,=SUM(B1:B2),2026-03-14 12:00:00,\n--- sheet 2 of 2: Old (hidden) ---\n",
        )
        .says("'Old' at offset=4")
        .says("no saved result");
    read("a.xlsx", &book, json!({"offset": -3, "limit": 1})).ok().says("[lines 3-3 of 5; continue with offset=3]");
    read("a.xlsx", &book[..book.len() / 2], json!({})).refused().says("damaged");
    read("a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", json!({})).refused().says("password");
}

#[test]
fn a_word_document_reads_as_paragraphs_and_rows() {
    let cell = |text: &str| format!("<w:tc><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>");
    let body = format!(
        r#"<w:document><w:p><w:pPr><w:pStyle w:val="Titre2"/><w:tabs><w:tab/></w:tabs></w:pPr><w:r><w:t>R&amp;D</w:t></w:r></w:p>
           <w:p><w:pPr><w:numPr/></w:pPr><w:r><w:t>Pay </w:t></w:r><w:del><w:r><w:delText>5</w:delText></w:r></w:del>
           <w:ins><w:r><w:t>6 &#8364;</w:t></w:r></w:ins><w:r><w:footnoteReference w:id="1"/></w:r></w:p>
           <w:p><w:r><w:br w:type="page"/></w:r></w:p><w:tbl><w:tr>{}{}</w:tr></w:tbl></w:document>"#,
        cell("a"),
        cell("b")
    );
    let file = package(&[
        ("word/document.xml", &body),
        (
            "word/styles.xml",
            r#"<w:styles><w:style w:styleId="Titre2"><w:name w:val="heading 2"/></w:style></w:styles>"#,
        ),
        ("word/footnotes.xml", r#"<w:footnote w:id="1"><w:p><w:r><w:t>net</w:t></w:r></w:p></w:footnote>"#),
    ]);
    read("a.docx", file, json!({}))
        .ok()
        .says("## R&D\n- Pay 6 €[^1]\n--- page break ---\n| a | b |\n--- footnotes ---\n[^1]: net\n")
        .says("tracked changes");
    read("a.docx", package(&[("other", "")]), json!({})).refused().says("damaged");
}

#[test]
fn a_word_documents_numbers_and_columns_keep_their_meaning() {
    let run = |format: &str, text: &str| format!("<w:r><w:rPr>{format}</w:rPr><w:t>{text}</w:t></w:r>");
    let cell = |format: &str, text| format!("<w:tc><w:tcPr>{format}</w:tcPr><w:p>{}</w:p></w:tc>", run("", text));
    let paragraphs = [
        run("", "10") + &run(r#"<w:vertAlign w:val="superscript"/>"#, "6"),
        run("<w:strike/>", "100") + &run(r#"<w:strike w:val="0"/>"#, "200") + &run("<w:vanish/>", "3"),
        format!("<m:f><m:num>{}</m:num><m:den>{}</m:den></m:f>", run("", "1"), run("", "2")),
        run("", "5") + "<w:r><w:sym/></w:r>" + &run("", "g"),
    ];
    let body = format!(
        r#"<w:document><w:p>{}</w:p><w:tr><w:trPr><w:gridBefore w:val="1"/></w:trPr>{}{}</w:tr></w:document>"#,
        paragraphs.join("</w:p><w:p>"),
        cell(r#"<w:gridSpan w:val="2"/>"#, "a|b"),
        cell("", "c"),
    );
    assert_eq!(
        read("a.docx", package(&[("word/document.xml", &body)]), json!({})).ok().text,
        "10^6\n~~100~~200[hidden: 3]\n(1)/(2)\n5[symbol]g\n| | a\\|b | | c |\n"
    );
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

#[test]
fn a_pdfs_numbers_do_not_run_together() {
    for (drawn, wanted) in [
        ("BT /F 12 Tf 400 700 Td (100) Tj -350 0 Td (25 bolts) Tj ET", "100 25 bolts"),
        ("0 1 -1 0 600 0 cm BT /F 12 Tf 72 300 Td (Qty 1) Tj 0 -14 Td (25 EUR) Tj ET", "Qty 1\n25 EUR"),
        ("BT /F 12 Tf 72 700 Td (10) Tj /F 8 Tf 13.4 5 Td (6) Tj ET", "10^6"),
        ("BT /F 12 Tf 72 700 Td [(W) 80 (a) 30 (ve) -300 (on)] TJ ET", "Wave on"),
    ] {
        assert_eq!(read("a.pdf", pdf(&[drawn], ""), json!({})).ok().text, format!("--- page 1 of 1 ---\n{wanted}\n"));
    }
}

/// A page for each of `pages`, which are what it draws. `trailer` is added to the trailer's dictionary.
fn pdf(pages: &[&str], trailer: &str) -> String {
    let kids: Vec<_> = (0..pages.len()).map(|index| format!("{} 0 R", 5 + 2 * index)).collect();
    let key = "00".repeat(32);
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Kids[{}]/Count {}/MediaBox[0 0 600 800]>>", kids.join(" "), pages.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>".to_owned(),
        format!("<</Filter/Standard/V 1/R 2/P -4/O<{key}>/U<{key}>>>"),
    ];
    for page in pages {
        let contents = objects.len() + 2;
        objects.push(format!("<</Type/Page/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>/Contents {contents} 0 R>>"));
        objects.push(format!("<</Length {}>>\nstream\n{page}\nendstream", page.len()));
    }
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (size, start) = (objects.len() + 1, file.len());
    format!("{file}xref\n0 {size}\n{table}trailer\n<</Size {size}/Root 1 0 R{trailer}>>\nstartxref\n{start}\n%%EOF\n")
}

#[test]
fn a_pdf_reads_page_by_page_or_says_why_not() {
    let text = "BT /F 12 Tf 72 700 Td (Total due) Tj 0 -14 Td (caf\\351) Tj ET";
    let file = pdf(&[text, "", "BT /Missing 12 Tf (x) Tj ET"], "");
    assert_eq!(
        read("a.pdf", &file, json!({})).ok().text,
        "--- page 1 of 3 ---\nTotal due\ncafé\n--- page 2 of 3: no text; it is blank or a picture ---\n\
         --- page 3 of 3: it cannot be read ---\n"
    );
    let page = read("a.pdf", &file, json!({"offset": 1, "limit": 1})).ok().text;
    assert_eq!(page, "Total due\n[lines 2-2 of 5; continue with offset=2]");
    read("a.pdf", pdf(&[""], ""), json!({})).refused().says("scan");
    read("a.pdf", pdf(&[text], "/Encrypt 4 0 R/ID[<00><00>]"), json!({})).refused().says("password");
    read("a.pdf", &file[..200], json!({})).refused().says("damaged");
    read("a.pdf", &file, json!({"encoding": "latin1"})).ok().says("%PDF-1.4");
}
