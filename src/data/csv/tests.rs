use proptest::prelude::*;

use super::*;

fn rules(types: &[(&str, &str)]) -> TableRules {
    let types = types.iter().map(|(name, kind)| ((*name).to_owned(), ColumnType::named(kind).unwrap())).collect();
    TableRules { types, ..TableRules::default() }
}

fn prices() -> TableRules {
    rules(&[("id", "integer"), ("price", "Number")])
}

/// Each error as `line:column`.
fn places(text: &str, rules: &TableRules) -> Vec<String> {
    let errors = check(text.as_bytes(), rules).unwrap().errors;
    errors.into_iter().map(|error| format!("{}:{}", error.line, error.column.unwrap_or_default())).collect()
}

#[test]
fn files_as_people_save_them_get_the_verdict_of_the_clean_one() {
    let utf16: Vec<u8> = "\u{feff}id\tprice\r\n1\t2.5\r\n2\t3\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, note) in [
        (&b"id,price\n1,2.5\n2,3"[..], ""),
        (b"id,price\r1,2.5\r2,3\r", ""),
        (b"id,price,\n1,2.5,\n2,3\n", ""),
        (b"id, name, price\n1, \"a, b\", 2.5\n2, \"c\nd\", 3\n", ""),
        (&utf16, "UTF-16LE"),
        (b"id;name;price\n1;Caf\xe9;1\xa0234,5\n2;x;3\n", "thousands"),
        (b"\xef\xbb\xbfID; Price \r\n1;2,5\r\n\r\n2;3\r\n;\r\n", "blank rows skipped: 2"),
        (b"sep=|\r\nid|price\r\n1|2,5\r\n2|3\r\n", "the separator is '|'"),
        (b"Prices, all shops\nExported,2026-03-04\n\nid;x;price\n1;a;1.234,5\n2;b;3\n", "header is on line 4"),
        (b"Prices,\n,\nid,price\n1,\"1,234.50\"\n2,(3)\n", "header is on line 3"),
        (b"id,price\n,(EUR)\n1,2.5\n2,3\n", "units"),
        (b"id,price\n1,2.5\n2,3\nTotal,5.5\n", "totals"),
        (b"id,price\n1,2.5\n2,3\n\n\"For information only.\"\n", "line 5 was taken as a footer"),
        (b"id,x,price\n1,a,2.5\n2,b,3\nClosing balance,,5.5\nEnd of statement,,\n", "line 5 was taken as a footer"),
        (b"id;x;price\n1;a;2,50 EUR\n2;b;3,00 DR\n;;\nExported;2026-03-04\nPage 1\n", "line 6 was taken as a footer"),
        (b"```csv\nid,price\n1,2.5\n2,3\n```\n", "header is on line 2"),
        (b"id,price\r\n1,2.5\r\n2,3\r\n\x1a", ""),
        (b"id,price\n--,-----\n1,2.5\n2,3\n", "a rule"),
        (b"| id | price |\n|:---|---:|\n| 1 | 2.5 |\n| 2 | 3 |\n", "a rule"),
    ] {
        for rules in [prices(), TableRules::default()] {
            let report = check(bytes, &rules).unwrap();
            assert_eq!((report.valid, report.rows), (true, Some(2)), "{}: {report:?}", bytes.escape_ascii());
            assert!(rules.types.is_empty() || report.notes.concat().contains(note), "{note}: {report:?}");
        }
    }
}

#[test]
fn a_nul_is_named_and_a_late_legacy_character_is_decoded() {
    assert!(check(&b"id,name,price\n1,a\0,2.5\n"[..], &prices()).unwrap_err().to_string().contains("NUL"));
    let late = [&b"id,price\n"[..], &b"1,2\n".repeat(50_000), b"M\xfcller,3\n"].concat();
    let report = check(&late[..], &prices()).unwrap();
    assert!(report.errors[0].message.contains("Müller") && report.notes[0].contains("windows-1252"), "{report:?}");
}

#[test]
fn leniency_hides_no_error() {
    for (text, expected) in [
        ("id,price\r\n\r\n1,\"2\r\n\"\r\nx,3\r\n", &["5:id"][..]),
        ("id,price\n1,2,3\n4,5,6\n", &["2:", "3:"]),
        ("id,price\n1\n2,3\n", &["2:"]),
        ("id,cost\n1,price\n", &["1:price"]),
        ("id,price\n1.234,NaN\n", &["2:id", "2:price"]),
        ("id;price\n1;2,5\n2;2.5\n3;3,5\n", &["3:price"]),
        ("id,price\n1,\"2\n2,3\n", &["2:price"]),
        ("id,price\n1,2\n--,--\n", &["3:id", "3:price"]),
        ("id,price\n1,2\n\n3\n", &["4:"]),
        ("id,price\n1,2\n\nx y,3\n", &["4:id"]),
        ("id,price\n1,2\n\nSee the next page.\n2,3\n", &["4:"]),
        ("x,id,price\na,1,2\nAcme Trading Ltd\n", &["3:"]),
        ("id,price\n1,2\nTotal,2\n2,3\n", &["3:id"]),
    ] {
        assert_eq!(places(text, &prices()), expected, "{text:?}");
    }
    for text in ["a,b\n1,2,3\n4,5,6\n", "a,b\nx,y,z\nu,v,w\n", "a,b,c\nx,y\nu,v\n"] {
        assert_eq!(places(text, &TableRules::default()), ["2:", "3:"], "{text:?}");
    }
    assert_eq!(places("on\n31/01/2026\n01/31/2026\n", &rules(&[("on", "date")])), ["3:on"]);
}

#[test]
fn what_is_ambiguous_is_said() {
    for (text, kind, note) in [
        ("a,x\n03/04/2026,\n", "date", "03/04/2026 (line 2) is ambiguous: no date shows"),
        ("a,x\n03/04/2026,\n13/04/2026,\n", "date", "13/04/2026 (line 3) shows that the day comes first"),
        ("a;x\n1.234;\n", "int", "1.234 (line 2) is ambiguous; the comma"),
        ("a,x\n\"1,234\",\n", "float", "1,234 (line 2) is ambiguous; the point"),
        ("a\n1,5\n2\n", "float", "1,5 (line 2) has a decimal comma"),
        ("a,x\n,1\n", "bool", "empty cells pass; it has 1"),
    ] {
        let report = check(text.as_bytes(), &rules(&[("a", kind)])).unwrap();
        assert!(report.valid && report.notes.concat().contains(note), "{text:?}: {report:?}");
    }
}

#[test]
fn strict_means_rfc_4180_and_exact_headers() {
    let strict = TableRules { strict: true, ..prices() };
    for (text, expected) in [
        ("id,price,x\r\n1,2.5,\"a\"\"\r\n\"\r\n", &[][..]),
        ("id,price\n1,2.5", &[]),
        ("ID,price\n1,2\n", &["1:id"]),
        ("id;price\n1;2\n", &["1:", "1:id", "1:price"]),
        ("\nid,price\n1,2\n\n2,3,\n", &["1:", "4:", "5:"]),
        ("id,price\n1.0,\"2,5\"\n 1,2\n", &["2:id", "2:price", "3:id"]),
        ("id,price,x\n1,2,5\" disk\n", &["2:x"]),
    ] {
        assert_eq!(places(text, &strict), expected, "{text:?}");
    }
}

#[test]
fn what_is_no_table_is_refused_by_name() {
    let wide = ",x".repeat(MAX_COLUMNS);
    for (text, cause) in [
        (" \n,,\n", "empty"),
        ("PK\x03\x04\0\0\0", "binary"),
        ("[\n {\"id\": 1}\n]", "JSON"),
        ("<!DOCTYPE html>", "HTML"),
        (&wide, "65537 columns"),
    ] {
        let message = check(text.as_bytes(), &prices()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

proptest! {
    #[test]
    fn no_text_panics(text in "(sep=|id|price|on|[0-9]{1,4}|[-,;\t\"\r\n .:/eT(é−€月]){0,40}", strict: bool) {
        let rules = TableRules { strict, ..rules(&[("id", "int"), ("price", "float"), ("on", "date")]) };
        if let Ok(report) = check(text.as_bytes(), &rules) {
            prop_assert_eq!(report.valid, report.errors.is_empty());
        }
        date::parse(&text);
    }
}

#[test]
fn a_first_row_that_looks_like_data_is_doubted() {
    let is_doubted =
        |text: &str| check(text.as_bytes(), &TableRules::default()).unwrap().notes.concat().contains("no header");
    assert!(is_doubted("2026-01-02,Tea,-3.00\n2026-01-03,Pay,50.00\n") && is_doubted("Tea;3,00\n"));
    assert!(!is_doubted("Date,Text,Amount\n2026-01-03,Pay,50.00\n"));
}
