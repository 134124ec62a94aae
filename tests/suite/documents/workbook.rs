//! Excel workbooks: formats, formulas, and what a sheet hides or merges.

use serde_json::json;

use super::{package, read, relationships};

/// The cells of style 1 have the first of `formats`, and so on.
fn workbook_with(sheet: &str, formats: &[&str], settings: &str) -> Vec<u8> {
    let (mut codes, mut styles) = (String::new(), String::new());
    for (id, code) in (164..).zip(formats) {
        codes += &format!(r#"<numFmt numFmtId="{id}" formatCode="{}"/>"#, code.replace('"', "&quot;"));
        styles += &format!(r#"<xf numFmtId="{}"/>"#, code.strip_prefix("id ").map_or(id.to_string(), str::to_owned));
    }
    let parts = [("worksheet", "/Book/one%20sheet.xml"), ("styles", "../looks.xml"), ("sharedStrings", "texts.xml")];
    package(&[
        ("_rels/.rels", &relationships(&[("officeDocument", "book/main.xml")])),
        (
            "book/main.xml",
            &format!(r#"<workbook><sheets><sheet name="R&amp;D" r:id="r1"/></sheets>{settings}</workbook>"#),
        ),
        ("book/_rels/main.xml.rels", &relationships(&parts)),
        ("looks.xml", &format!("<styleSheet><numFmts>{codes}</numFmts><cellXfs><xf/>{styles}</cellXfs></styleSheet>")),
        ("book/texts.xml", "<sst><si><r><t>a_x000A_</t></r><r><t>b</t></r><rPh><t>reading</t></rPh></si></sst>"),
        ("book/one sheet.xml", &format!("<x:worksheet>{sheet}</x:worksheet>")),
        (
            "book/_rels/one sheet.xml.rels",
            &relationships(&[("hyperlink", "https://example.com/?a&amp;b"), ("comments", "remarks.xml")]),
        ),
    ])
}

fn rows(rows: &[&str]) -> String {
    format!("<x:sheetData><row>{}</row></x:sheetData>", rows.join("</row><row>"))
}

fn text(text: &str) -> String {
    format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#)
}

/// Without the sheet's mark.
fn shown(book: &[u8]) -> String {
    read("a.xlsx", book, json!({})).ok().text.strip_prefix("--- sheet 1 of 1: R&D ---\n").unwrap().to_owned()
}

#[test]
fn a_workbook_reads_as_csv_sheet_by_sheet() {
    let sheets = [("worksheet", "a.xml"), ("worksheet", "b.xml"), ("chartsheet", "c.xml")];
    let book = package(&[
        (
            "xl/workbook.xml",
            r#"<workbook><sheets><sheet name="Sales" r:id="r1"/><sheet name="Old" state="hidden" r:id="r2"/>
               <sheet name="Plot" r:id="r3"/></sheets></workbook>"#,
        ),
        ("xl/_rels/workbook.xml.rels", &relationships(&sheets)),
        (
            "xl/a.xml",
            &format!(
                r#"<worksheet><sheetData><row r="1">{}<c r="C1"><v>0.30000000000000004</v></c></row>
                   <row r="900"><c r="B900" t="b"><v>1</v></c></row></sheetData></worksheet>"#,
                text(r#"Tee, "grün""#)
            ),
        ),
        ("xl/_rels/a.xml.rels", &relationships(&[("comments", "remarks.xml")])),
        ("xl/remarks.xml", r#"<comments><comment ref="C1"><text><t>an estimate</t></text></comment></comments>"#),
        ("xl/b.xml", "<worksheet><sheetData/></worksheet>"),
    ]);
    read("a.xlsx", &book, json!({}))
        .ok()
        .says(
            "--- sheet 1 of 3: Sales ---\n\"Tee, \"\"grün\"\"\",,0.3\n--- rows 2-899 are empty ---\n,TRUE,\n\
             --- comment on C1 ---\nan estimate\n--- sheet 2 of 3: Old (hidden) ---\n\
             --- sheet 3 of 3: Plot (a chart or a macro, not shown) ---\n",
        )
        .says("'Old' at offset=6");
    read("a.xlsx", &book, json!({"offset": -3, "limit": 1})).ok().says("[lines 6-6 of 8; continue with offset=6]");
    read("a.xlsx", &book[..book.len() / 2], json!({})).refused().says("damaged");
    read("a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", json!({})).refused().says("password");
}

#[test]
fn a_number_has_its_format_and_loses_no_digit() {
    let cases = [
        ("0.075", "0.0%", "7.5%"),
        ("2134", "00000", "02134"),
        ("0.07", "id 9", "7%"),
        ("-1234.5", r#"_("$"* #,##0.00_);_("$"* \(#,##0.00\)"#, "\"$(1,234.50)\""),
        ("12.5", "0.00\\ [$€-407]", "12.50 €"),
        ("3", r#"0 "days""#, "3 days"),
        ("5551234", "000-0000", "555-1234"),
        ("0.3333", "0%", "33% [0.3333]"),
        ("5000", r#"0,"k""#, "5k [5000]"),
        ("-5", "0;[Red]0", "5 [-5]"),
        ("123456789012", "General", "123456789012"),
        ("1e20", "#,##0", "100000000000000000000"),
        ("9", ";;;", "[hidden: 9]"),
        ("46095", "id 14", "2026-03-14"),
        ("46095", "id 31", "2026-03-14"),
        ("46095.5", "dd/mm/yy", "2026-03-14 12:00:00"),
        ("46095.9999999999", "[$-409]mmmm d, yyyy;@", "2026-03-15"),
        ("0.395833333333", "id 21", "09:30:00"),
        ("1.5", "[h]:mm", "36:00:00"),
    ];
    let cells: Vec<_> =
        (1..).zip(cases).map(|(style, case)| format!(r#"<c s="{style}"><v>{}</v></c>"#, case.0)).collect();
    let sheet = rows(&cells.iter().map(String::as_str).collect::<Vec<_>>());
    let seen = shown(&workbook_with(&sheet, &cases.map(|case| case.1), ""));
    assert_eq!(seen.lines().take(cases.len()).collect::<Vec<_>>(), cases.map(|case| case.2));
    let from_1904 = workbook_with(&rows(&[r#"<c s="1"><v>1</v></c>"#]), &["id 14"], r#"<workbookPr date1904="1"/>"#);
    assert_eq!(shown(&from_1904), "1904-01-02\n");
}

#[test]
fn a_formula_that_was_not_calculated_is_no_zero() {
    let sheet = rows(&[
        r#"<c><f>1-1</f><v>0</v></c><c><f>1+1</f><v>2</v></c><c><f>Z1</f></c><c t="str"><f>T(1)</f><v/></c>"#,
        r#"<c><f t="shared" si="0">LOG10(Z1)+$A1+Q1!B$1+SUM(C:C)&amp;'A1'!A1</f></c>"#,
        r#"<c r="B3"><f t="shared" si="0"/></c>"#,
    ]);
    let copied = "=LOG10(Z1)+$A1+Q1!B$1+SUM(C:C)&'A1'!A1";
    let calculated = shown(&workbook_with(&sheet, &[], ""));
    assert!(calculated.starts_with(&format!("0,2,=Z1\n{copied},,\n,=LOG10(AA2)+$A2+Q1!C$1+SUM(D:D)&'A1'!B2,\n[some")));
    let awaiting = |sheet: &str| shown(&workbook_with(sheet, &[], r#"<calcPr fullCalcOnLoad="1"/>"#));
    assert!(awaiting(&sheet).starts_with("=1-1,2,=Z1,=T(1)\n"));
    let array = r#"<c><f t="array" ref="A1:B1">C1:D1</f><v>0</v></c><c><v>0</v></c><c><v>0</v></c>"#;
    assert!(awaiting(&rows(&[array])).starts_with("=C1:D1,=C1:D1,0\n"));
    assert!(awaiting(&rows(&[&(text("=1+1") + "<c><f>1+1</f></c>")])).starts_with("[text: =1+1],=1+1\n"));
}

#[test]
fn hidden_merged_and_linked_cells_are_marked() {
    let sheet = format!(
        r#"<cols><col min="3" max="3" hidden="1"/></cols><x:sheetData><row>{}<c/>{}</row><row>{}{}</row>
           <row><c/><c t="s"><v>0</v></c></row><row hidden="1">{}</row></x:sheetData>
           <mergeCells><mergeCell ref="A2:A3"/><mergeCell ref="A1:B1"/></mergeCells>
           <hyperlinks><hyperlink ref="B2" r:id="r1"/></hyperlinks>"#,
        text("Place"),
        text("Cost"),
        text("North"),
        text("Ayr"),
        text("South"),
    );
    assert_eq!(
        shown(&workbook_with(&sheet, &[], "")),
        "Place,[merged],[hidden: Cost]\nNorth,[Ayr](https://example.com/?a&b),\n[merged: North],\"a\nb\",\n[hidden: South],,\n"
    );
}

#[test]
fn a_merge_is_found_behind_many_rows() {
    let rows = rows(&vec!["<c><v>1</v></c>"; 9000]);
    let book = workbook_with(&(rows + r#"<mergeCells><mergeCell ref="A1:B1"/></mergeCells>"#), &[], "");
    assert!(shown(&book).starts_with("1,[merged]\n1,\n"));
}

#[test]
fn a_zip_may_have_two_times_for_a_part_but_not_lack_one() {
    let mut book = workbook_with(&rows(&[&text("bolt")]), &[], "");
    for header in memchr::memmem::find_iter(&book.clone(), b"PK\x03\x04") {
        book[header + 10] ^= 1;
    }
    assert_eq!(shown(&book), "bolt\n");
    let lacking = workbook_with(&rows(&[r#"<c t="s"><v>7</v></c>"#]), &[], "");
    read("a.xlsx", lacking, json!({})).refused().says("a cell's text is missing");
}
