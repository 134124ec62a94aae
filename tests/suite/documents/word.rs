//! Word documents: clauses, forms, equations, tables and the parts around the body.

use serde_json::json;

use super::{package, read, relationships};

/// `parts` are the kind and the content of each other part. None has its usual name. The id of a link is `r1`.
fn shown_with(body: &str, parts: &[(&str, &str)]) -> String {
    let names: Vec<_> = (0..parts.len()).map(|index| format!("text/part{index}.xml")).collect();
    let mut targets = vec![("hyperlink", "https://example.com/spec")];
    targets.extend(parts.iter().zip(&names).map(|(part, name)| (part.0, &name["text/".len()..])));
    let own = [
        ("_rels/.rels", relationships(&[("officeDocument", "/text/main.xml")])),
        ("text/_rels/main.xml.rels", relationships(&targets)),
        ("text/main.xml", format!("\u{feff}<w:document><w:body>{body}</w:body></w:document>")),
    ];
    let others = names.iter().zip(parts).map(|(name, part)| (name.as_str(), part.1));
    let all: Vec<_> = own.iter().map(|(name, content)| (*name, content.as_str())).chain(others).collect();
    read("a.docx", package(&all), json!({})).ok().text
}

fn shown(body: &str) -> String {
    shown_with(body, &[])
}

fn run(format: &str, text: &str) -> String {
    format!("<w:r><w:rPr>{format}</w:rPr><w:t>{text}</w:t></w:r>")
}

fn paragraph(format: &str, text: &str) -> String {
    format!("<w:p><w:pPr>{format}</w:pPr>{}</w:p>", run("", text))
}

#[track_caller]
fn paragraphs_read_as(cases: &[(String, &str)]) {
    let body: String = cases.iter().map(|(content, _)| format!("<w:p>{content}</w:p>")).collect();
    assert_eq!(shown(&body).lines().collect::<Vec<_>>(), cases.iter().map(|case| case.1).collect::<Vec<_>>());
}

#[test]
fn the_body_is_followed_by_every_part_that_it_refers_to() {
    let body = paragraph(r#"<w:pStyle w:val="Own"/><w:tabs><w:tab/></w:tabs>"#, "R&amp;D")
        + r#"<w:p><w:r><w:t>Pay </w:t></w:r><w:del><w:r><w:delText>5</w:delText></w:r></w:del>
             <w:ins><w:r><w:t>6 &#8364;</w:t></w:r></w:ins><w:r><w:footnoteReference w:id="7"/></w:r>
             <w:r><w:commentReference w:id="0"/><w:br w:type="page"/></w:r></w:p>"#;
    let styles = r#"<w:styles><w:style w:styleId="Titre2"><w:name w:val="heading 2"/></w:style>
                    <w:style w:styleId="Own"><w:basedOn w:val="Titre2"/></w:style></w:styles>"#;
    let footnotes = format!(r#"<w:footnote w:id="7">{}</w:footnote>"#, paragraph("", "net"));
    let comments = format!(r#"<w:comment w:id="0" w:author="Legal">{}</w:comment>"#, paragraph("", "Too low"));
    let last_header = paragraph("", "Annex");
    let mut parts = vec![("styles", styles), ("footnotes", &footnotes), ("comments", &comments)];
    parts.extend([("header", "<w:hdr><w:p/></w:hdr>"); 9]);
    parts.push(("header", &last_header));
    assert_eq!(
        shown_with(&body, &parts),
        "## R&D\nPay 6 €[^1][^comment 1]\n--- page break ---\n--- footnotes ---\n[^1]: net\n--- comments ---\n\
         [^comment 1] (Legal): Too low\n--- header ---\nAnnex\n\
         [it has tracked changes, and is shown as if they were accepted]"
    );
    read("a.docx", package(&[("other", "")]), json!({})).refused().says("damaged");
    read("a.docx", package(&[("word/document.xml", "<w:body><w:p/>")]), json!({})).refused().says("ends early");
    read("a.docx", package(&[("word/document.xml", &"<p>".repeat(99_000))]), json!({})).refused().says("too deeply");
}

#[test]
fn clauses_have_the_numbers_that_word_gives_them() {
    let level = |depth: u32, format: &str, pattern: &str| {
        format!(
            r#"<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{format}"/><w:lvlText w:val="{pattern}"/></w:lvl>"#
        )
    };
    let numbering = format!(
        r#"<w:numbering><w:abstractNum w:abstractNumId="0">{}{}{}</w:abstractNum>
           <w:abstractNum w:abstractNumId="1">{}{}</w:abstractNum>
           <w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num><w:num w:numId="3"><w:abstractNumId w:val="1"/></w:num>
           <w:num w:numId="2"><w:abstractNumId w:val="0"/>
           <w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num></w:numbering>"#,
        level(0, "upperRoman", "Article %1"),
        level(1, "decimal", "%1.%2").replace("<w:start", "<w:isLgl/><w:start"),
        level(2, "lowerLetter", "(%3)"),
        level(0, "bullet", "•"),
        level(1, "bullet", "☒"),
    );
    let styles = r#"<w:style w:styleId="Clause"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>"#;
    let of =
        |list: u32, depth: u32| format!(r#"<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list}"/></w:numPr>"#);
    let by_style = r#"<w:pStyle w:val="Clause"/>"#;
    let cases = [
        (of(1, 0), "Article I x"),
        (of(1, 1), "  1.1 x"),
        (of(1, 2), "    (a) x"),
        (of(3, 0), "- x"),
        (of(3, 1), "  - ☒ x"),
        (of(1, 2), "    (b) x"),
        (by_style.to_owned(), "Article II x"),
        (format!("{by_style}{}", of(0, 0)), "x"),
        (of(1, 1), "  2.1 x"),
        (of(2, 0), "Article IX x"),
        (of(2, 0), "Article X x"),
    ];
    let deleted = format!("<w:p><w:pPr>{}<w:rPr><w:del/></w:rPr></w:pPr></w:p>", of(1, 0));
    let body = deleted + &cases.iter().map(|(format, _)| paragraph(format, "x")).collect::<String>();
    let seen = shown_with(&body, &[("numbering", &numbering), ("styles", styles)]);
    assert_eq!(seen.lines().collect::<Vec<_>>(), cases.map(|case| case.1));
}

#[test]
fn formats_ticks_and_links_keep_their_meaning() {
    let mark = |kind: &str, data: &str| format!(r#"<w:r><w:fldChar w:fldCharType="{kind}">{data}</w:fldChar></w:r>"#);
    let field = |data: &str, code: &str, result: &str| {
        let code = format!("<w:r><w:instrText>{code}</w:instrText></w:r>");
        [mark("begin", data), code, mark("separate", ""), run("", result), mark("end", "")].concat()
    };
    let control = |settings: &str| format!("<w:sdt><w:sdtPr>{settings}</w:sdtPr>{}</w:sdt>", run("", "Date"));
    let raised = |text| run(r#"<w:vertAlign w:val="superscript"/>"#, text);
    let symbol = |font: &str, code: &str| format!(r#"<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>"#);
    let choices = r#"<w:ddList><w:result w:val="1"/><w:listEntry w:val="red"/><w:listEntry w:val="blue"/></w:ddList>"#;
    paragraphs_read_as(&[
        (run("", "10") + &raised("1") + &raised("2"), "10^12"),
        (run("", "2") + &raised("3") + &run("", "4"), "2^(3)4"),
        (
            run("<w:strike/>", "1") + &run(r#"<w:strike w:val="0"/>"#, "2") + &run("<w:vanish/>", "3"),
            "~~1~~2[hidden: 3]",
        ),
        (symbol("Symbol", "F0A3") + &run("", "5") + &symbol("Symbol", "F06D") + &run("", "g"), "≤5μg"),
        (symbol("Wingdings", "F0FE") + &run(r#"<w:rFonts w:ascii="Wingdings"/>"#, "ü!"), "☑✓[symbol]"),
        (field("<w:checkBox><w:checked/></w:checkBox>", "FORMCHECKBOX", ""), "☒"),
        (field(r#"<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>"#, "FORMCHECKBOX", ""), "☐"),
        (field(choices, "FORMDROPDOWN", ""), "blue"),
        (control(r#"<w14:checkbox><w14:checked w14:val="1"/></w14:checkbox>"#), "☒"),
        (control("<w:showingPlcHdr/>"), "[not filled in: Date]"),
        (
            format!(r#"<w:hyperlink r:id="r1">{}{}</w:hyperlink>"#, run("", "a"), run("", "b")),
            "[ab](https://example.com/spec)",
        ),
        (
            field("", r#" HYPERLINK "https://example.com" \l "top""#, "up") + &run("", "!"),
            "[up](https://example.com#top)!",
        ),
    ]);
}

#[test]
fn a_field_without_an_end_hides_nothing() {
    let body = format!(r#"<w:p><w:r><w:fldChar w:fldCharType="begin"/></w:r>{}</w:p>"#, run("", "Due"));
    assert_eq!(shown(&body.repeat(2)), "Due\nDue\n");
}

#[test]
fn an_equation_keeps_its_brackets() {
    let of = |name: &str, parts: &[(&str, &str)]| {
        let part = |(name, content): &(&str, &str)| match content.starts_with('<') {
            true => format!("<m:{name}>{content}</m:{name}>"),
            false => format!("<m:{name}>{}</m:{name}>", run("", content)),
        };
        format!("<m:{name}>{}</m:{name}>", parts.iter().map(part).collect::<String>())
    };
    let cases = [
        (run("", "A=P") + &of("sSup", &[("e", &of("d", &[("e", "1+r")])), ("sup", "n")]), "A=P(1+r)^n"),
        (run("", "1") + &of("f", &[("num", "1"), ("den", "2")]), "1(1/2)"),
        (of("f", &[("num", "a+b"), ("den", "2a")]) + &run("", "=c"), "(a+b)/(2a)=c"),
        (of("sSup", &[("e", "x"), ("sup", "2")]) + &run("", "3"), "x^2 3"),
        (of("rad", &[("deg", "3"), ("e", "x")]) + &of("rad", &[("deg", ""), ("e", "y")]), "root(3, x) sqrt(y)"),
        (of("nary", &[("naryPr", r#"<m:chr m:val="∑"/>"#), ("sub", "i=1"), ("sup", "n"), ("e", "i")]), "∑_(i=1)^n i"),
        (of("d", &[("dPr", r#"<m:begChr m:val="|"/><m:endChr m:val="|"/>"#), ("e", "x")]), "|x|"),
        (of("func", &[("fName", "sin"), ("e", "x")]), "sin(x)"),
    ];
    paragraphs_read_as(&cases.map(|(content, wanted)| (format!("<m:oMath>{content}</m:oMath>"), wanted)));
}

#[test]
fn a_table_keeps_its_columns_and_its_inner_tables() {
    let cell = |format: &str, content: &str| format!("<w:tc><w:tcPr>{format}</w:tcPr>{content}</w:tc>");
    let text = |text| cell("", &paragraph("", text));
    let inner = format!("<w:tbl><w:tr>{}{}{}</w:tr></w:tbl><w:p/>", text("bolt"), text(""), text("4"));
    let rows = [
        r#"<w:trPr><w:gridBefore w:val="1"/></w:trPr>"#.to_owned()
            + &cell(r#"<w:gridSpan w:val="2"/>"#, &paragraph("", "a|b")),
        cell("", &(paragraph("", "1") + &paragraph("", "2"))) + &cell("<w:vMerge/>", "<w:p/>") + &cell("", &inner),
    ];
    assert_eq!(
        shown(&format!("<w:tbl><w:tr>{}</w:tr></w:tbl>", rows.join("</w:tr><w:tr>"))),
        "| | a\\|b | [merged] |\n\
         | 1<br>2 | [merged above] | <table><tr><td>bolt</td><td></td><td>4</td></tr></table> |\n"
    );
}

#[test]
fn a_text_box_is_read_once_and_a_picture_is_named() {
    let text_box = format!("<w:txbxContent>{}</w:txbxContent>", paragraph("", "Boxed"));
    let body = paragraph(r#"<w:framePr w:dropCap="drop"/>"#, "S")
        + &format!(
            r#"<w:p>{}<w:r><mc:AlternateContent><mc:Choice><wp:anchor>{text_box}</wp:anchor></mc:Choice>
               <mc:Fallback>{text_box}</mc:Fallback></mc:AlternateContent>
               <wp:inline><wp:docPr descr="A plan"/><a:blip/></wp:inline></w:r></w:p>"#,
            run("", "ee ")
        );
    assert!(shown(&body).starts_with("See [picture: A plan]\nBoxed\n[its pictures"));
}
