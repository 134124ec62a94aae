//! PDF files: words, columns, forms, pictures and damage.

use serde_json::json;

use super::{images, read};
use crate::support::Scene;

/// A page of 600 by 800 points for each of `pages`, which are what it draws. `/F` is Helvetica, and `/C` a narrower font
/// that the file does not hold. `/U` has each character's own number as its code, and `/X` codes without a meaning.
fn pdf_with(pages: &[&str], annotations: &str, trailer: &str) -> String {
    let stream = |content: &str| format!("<</Length {}>>\nstream\n{content}\nendstream", content.len());
    let wide_font = |more: &str| {
        format!(
            "<</Type/Font/Subtype/Type0/BaseFont/Own/Encoding/Identity-H{more}/DescendantFonts[<</Type/Font\
             /Subtype/CIDFontType2/BaseFont/Own/DW 500/W[48 57 636]>>]>>"
        )
    };
    let ranges = ["00", "05", "06", "FB", "FE"].map(|high| format!("<{high}00> <{high}FF> <{high}00>")).join("\n");
    let kids: Vec<_> = (0..pages.len()).map(|index| format!("{} 0 R", 6 + 2 * index)).collect();
    let key = "00".repeat(32);
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Kids[{}]/Count {}/MediaBox[0 0 600 800]>>", kids.join(" "), pages.len()),
        format!(
            "<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>/U{}/X{}\
             /C<</Type/Font/Subtype/TrueType/BaseFont/Slim/Encoding/WinAnsiEncoding/FirstChar 97/LastChar 122\
             /Widths[{}]>>>>",
            wide_font("/ToUnicode 5 0 R"),
            wide_font(""),
            "400 ".repeat(26)
        ),
        format!("<</Filter/Standard/V 1/R 2/P -4/O<{key}>/U<{key}>>>"),
        stream(&format!(
            "begincmap\n1 begincodespacerange\n<0000> <FFFF>\nendcodespacerange\n5 beginbfrange\n{ranges}\nendbfrange\nendcmap"
        )),
    ];
    for page in pages {
        let contents = objects.len() + 2;
        objects.push(format!(
            "<</Type/Page/Parent 2 0 R/Resources<</Font 3 0 R>>/Contents {contents} 0 R/Annots[{annotations}]>>"
        ));
        objects.push(stream(page));
    }
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (size, start) = (objects.len() + 1, file.len());
    format!("{file}xref\n0 {size}\n{table}trailer\n<</Size {size}/Root 1 0 R{trailer}>>\nstartxref\n{start}\n%%EOF\n")
}

fn pdf(pages: &[&str]) -> String {
    pdf_with(pages, "", "")
}

fn at(x: u32, y: u32, text: &str) -> String {
    format!("BT /F 10 Tf {x} {y} Td ({text}) Tj ET\n")
}

fn codes(text: &str) -> String {
    text.chars().map(|each| format!("{:04X}", u32::from(each))).collect()
}

#[track_caller]
fn reads_as(file: &str, wanted: &str) {
    assert_eq!(read("a.pdf", file, json!({})).ok().text, format!("--- page 1 of 1 ---\n{wanted}\n"));
}

const PICTURE: &str = "600 0 0 400 0 400 cm BI /W 1 /H 1 /BPC 8 /CS /RGB /F /AHx ID FF0000> EI";

#[test]
fn words_are_neither_split_nor_run_together() {
    let step = |each: char| if each.is_ascii_digit() { 6.36 } else { 5.0 };
    let one_by_one: String =
        "Total 12480".chars().map(|each| format!("<{}> Tj {} 0 Td ", codes(&each.to_string()), step(each))).collect();
    for (drawn, wanted) in [
        (&*format!("BT /U 10 Tf 50 700 Td {one_by_one} ET"), "Total 12480"),
        ("BT /C 10 Tf 50 700 Td (minimum) Tj 30.5 0 Td (will) Tj 18.5 0 Td (do) Tj ET", "minimum will do"),
        ("BT /F 12 Tf 104 700 Td (100) Tj -54 0 Td (25 bolts) Tj ET", "25 bolts  100"),
        ("0 1 -1 0 600 0 cm BT /F 12 Tf 72 300 Td (Qty 1) Tj 0 -14 Td (25 EUR) Tj ET", "Qty 1\n25 EUR"),
        ("BT /F 12 Tf 72 700 Td (10) Tj /F 8 Tf 13.4 5 Td (6) Tj /F 12 Tf 4.5 -5 Td (5) Tj ET", "10^6 5"),
        ("BT /F 12 Tf 72 700 Td [(W) 80 (a) 30 (ve) -300 (on)] TJ ET", "Wave on"),
        ("BT /F 10 Tf 3 Tc 72 700 Td (TOTAL DUE) Tj ET", "TOTAL DUE"),
        ("BT /F 10 Tf 72 700 Td (Bill 11) Tj 0.3 0 Td (Bill 11) Tj ET", "Bill 11"),
        ("BT /F 10 Tf 72 700 Td [(caf) -110 (\\264) 444 (e)] TJ ET", "café"),
        (&format!("BT /U 10 Tf 72 700 Td <{}> Tj ET", codes("oﬃce")), "office"),
        ("BT /X 10 Tf 72 700 Td /Span <</ActualText (ti)>> BDC <0001> Tj EMC /F 10 Tf (me) Tj ET", "time"),
        (&(at(72, 700, "kept") + &at(72, 900, "cropped")), "kept\n--- outside the page's edges ---\ncropped"),
    ] {
        reads_as(&pdf(&[drawn]), wanted);
    }
}

#[test]
fn a_number_stays_under_its_heading_in_whatever_order_it_is_drawn() {
    let mut cells = [
        at(50, 700, "Name"),
        at(50, 684, "illicit little filling"),
        at(50, 668, "Butler"),
        at(130, 700, "Paid out"),
        at(130, 684, "40.00"),
        at(190, 700, "Paid in"),
        at(190, 668, "75.00"),
    ];
    let wanted = "Name                    Paid out  Paid in\n\
                  illicit little filling  40.00\n\
                  Butler                            75.00";
    reads_as(&pdf(&[&cells.concat()]), wanted);
    cells.reverse();
    reads_as(&pdf(&[&cells.concat()]), wanted);
}

#[test]
fn columns_of_prose_are_read_in_turn() {
    let lines = |side: &'static str| (0..9).map(move |line| format!("this is line {line} of the column on the {side}"));
    let column = |x, side| (0..).zip(lines(side)).map(|(line, text)| at(x, 700 - 12 * line, &text)).collect::<String>();
    let wanted: Vec<_> = lines("left").chain(lines("right")).collect();
    reads_as(&pdf(&[&(column(50, "left") + &column(320, "right"))]), &wanted.join("\n"));
}

#[test]
fn hebrew_and_arabic_read_from_the_right() {
    for (from_the_left, wanted) in [
        ("סמ תינובשח", "חשבונית מס"),
        ("חש 1,250.50 םוכס", "סכום 1,250.50 שח"),
        ("(שדח) PDF ץבוק", "קובץ PDF (חדש)"),
        (")שדח( PDF ץבוק", "קובץ PDF (חדש)"),
        ("The word םולש means peace", "The word שלום means peace"),
        ("15% \u{fee1}\u{fefc}\u{feb3}", "سلام 15%"),
    ] {
        reads_as(&pdf(&[&format!("BT /U 10 Tf 300 700 Td <{}> Tj ET", codes(from_the_left))]), wanted);
    }
}

#[test]
fn a_form_has_its_answers_beside_their_labels() {
    let fields = [
        ("Amount", "/FT/Tx/V(4180.50)"),
        ("Name", "/Parent<</FT/Tx/V<FEFF0141006F>>>"),
        ("Land", "/FT/Ch/V(de)/Opt[[(fr)(France)][(de)(Germany)]]"),
        ("Yes", "/Parent<</FT/Btn/V/a>>/AP<</N<</a 5 0 R>>>>"),
        ("No", "/Parent<</FT/Btn/V/a>>/AP<</N<</b 5 0 R>>>>"),
        ("Phone", "/FT/Tx"),
        ("Hidden", "/FT/Tx/V(old)/F 2"),
    ];
    let (mut labels, mut widgets) = (String::new(), String::new());
    for (y, (label, field)) in (0..).map(|row| 700 - 30 * row).zip(fields) {
        labels += &at(50, y, label);
        widgets += &format!("<</Subtype/Widget/Rect[100 {} 200 {}]{field}>>", y - 5, y + 15);
    }
    reads_as(
        &pdf_with(&[&labels], &widgets, ""),
        "Amount    [4180.50]\nName      [Ło]\nLand      [Germany]\nYes       [x]\nNo        [ ]\nPhone     []\nHidden",
    );
}

#[test]
fn comments_and_links_follow_their_page() {
    let annotations = "<</Subtype/StrikeOut/Rect[68 695 82 712]/T(Legal)/Contents(make it 60)>>\
                       <</Subtype/Link/Rect[48 675 80 692]/A<</S/URI/URI(https://example.com/terms)>>>>";
    reads_as(
        &pdf_with(&[&(at(50, 700, "Pay 30 days") + &at(50, 680, "Terms"))], annotations, ""),
        "Pay 30 days\nTerms\n[struck out \"30\" (Legal): make it 60]\n[Terms](https://example.com/terms)",
    );
}

#[test]
fn each_page_says_what_it_does_not_show() {
    let text = at(72, 700, "Total due") + &at(72, 686, "caf\\351");
    let file = pdf(&[&text, "", PICTURE, "BT /X 10 Tf 72 700 Td <00210022> Tj ET", &(at(72, 70, "Chart") + PICTURE)]);
    assert_eq!(
        read("a.pdf", &file, json!({})).ok().text,
        "--- page 1 of 5 ---\nTotal due\ncafé\n--- page 2 of 5: blank ---\n--- page 3 of 5: a picture, with no text ---\n\
         --- page 4 of 5: some of its text cannot be read ---\n\u{fffd}\u{fffd}\n--- page 5 of 5, with pictures ---\n\
         Chart\n[page=3 shows that page as a picture]"
    );
    let page = read("a.pdf", &file, json!({"offset": 1, "limit": 1})).ok().text;
    assert_eq!(page, "Total due\n[lines 2-2 of 9; continue with offset=2]");
    read("a.pdf", &file, json!({"encoding": "latin1"})).ok().says("%PDF-1.4");
}

#[test]
fn a_page_is_viewed_as_a_picture_and_so_is_a_scan() {
    let file = pdf(&[&at(72, 700, "One"), &(at(72, 70, "Two") + PICTURE)]);
    let page = read("a.pdf", &file, json!({"page": 2})).ok().says("page 2 of 2").says("Two").omits("One");
    let scan = read("a.pdf", pdf(&[PICTURE, PICTURE]), json!({})).ok().says("scan").says("page 1 of 2");
    for picture in [page, scan].map(|reply| images(&reply).remove(0)) {
        assert_eq!(picture.dimensions(), (1176, 1568));
        assert_eq!([picture[(600, 400)].0, picture[(600, 1000)].0], [[255, 0, 0], [255, 255, 255]]);
    }
    read("a.pdf", &file, json!({"page": 3})).refused().says("its last page is 2");
    assert!(images(&read("a.pdf", &file, json!({"page": 0})).ok().says("One").says("Two")).is_empty());
    read("a.txt", "text", json!({"page": 1})).ok().says("text");
    read("a.txt", "text", json!({"page": 2})).refused().says("offset");
}

#[test]
fn no_picture_shows_a_secret_that_the_text_masks() {
    let scene = Scene::new();
    scene.put(".env", "API_KEY=k7Qm2xW9pL4vR8sT\n");
    scene.put("a.pdf", pdf(&[&(at(72, 700, "Access") + &at(72, 680, "Use k7Qm2xW9pL4vR8sT"))]));
    let mut client = scene.serve();
    for limit in [0, 1] {
        let reply = client.call("read_file", json!({"filepath": "a.pdf", "page": 1, "limit": limit}));
        assert!(images(&reply.ok().omits("k7Qm2x").says("would show a secret")).is_empty());
    }
}

#[test]
fn a_wrong_index_is_no_damage_but_a_missing_page_is() {
    let file = pdf(&[&at(72, 700, "Due on Monday")]);
    reads_as(&file.replace(" n \n", " n\n"), "Due on Monday");
    reads_as(&file.replace("%PDF-1.4\n", "%PDF-1.4\n% moved\n"), "Due on Monday");
    reads_as(&format!("\u{feff}\r\n{file}\0\0"), "Due on Monday");

    let file = pdf(&[&at(72, 700, "One"), &at(72, 700, "Two")]);
    let cut_before = |object| read("a.pdf", &file[..file.find(object).unwrap()], json!({}));
    cut_before("8 0 obj").ok().says("One").says("only 1 of its 2 pages");
    cut_before("9 0 obj").ok().says("page 2 of 2: it cannot be read").says("cut short");
    cut_before("4 0 obj").refused().says("damaged");
    read("a.pdf", pdf_with(&[""], "", "/Encrypt 4 0 R/ID[<00><00>]"), json!({})).refused().says("password");
}
