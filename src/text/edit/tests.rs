use super::*;
use crate::text::encoding::Charset;

fn edit(text: &str, old: &str, new: &str, replace_all: bool) -> Result<String, EditError> {
    let applied = Edit { old, new, replace_all, is_forced: false }
        .apply(&Document::with_charset(text.as_bytes(), Charset::UTF_8), 1000)?;
    Ok(String::from_utf8(applied.bytes).unwrap())
}

#[track_caller]
fn lands(text: &str, old: &str, new: &str, wanted: &str) {
    assert_eq!(edit(text, old, new, false).as_deref(), Ok(wanted));
}

#[test]
fn an_exact_match_is_literal() {
    lands("P\n", "P", r"$1 \n", "$1 \\n\n");
    lands("  x\n", "x", "y\n  z", "  y\n  z\n");
    lands("a\r\nb\nc\r\n", "a\r\nb\r\nc", "a\nx\nb\nC", "a\r\nx\nb\nC\r\n");
    lands("\t\ta\n\t\tb\n", "\ta\n\t\tb", "\ta\n\t\tb\n\t\tc", "\t\ta\n\t\tb\n\t\tc\n");
}

#[test]
fn a_match_inside_the_indentation_is_a_line_quoted_too_shallow() {
    let text = "class A:\n    def f():\n        a()\n        z()\n";
    let with = |lines: &str| text.replace("        a()\n", lines);
    lands(text, "    a()", "    a()\n    b()", &with("        a()\n        b()\n"));
    lands(text, "    a()", "    if c:\n        a()", &with("        if c:\n            a()\n"));
    lands(text, "    a()", "\n    a()", &with("\n        a()\n"));
    lands(text, "    a()\n", "", &with(""));
}

#[test]
fn a_match_inside_the_indentation_is_literal_if_that_could_be_meant() {
    let spaced = "if a:\n    if b:\n        x\n    y\n";
    let tabbed = &spaced.replace("    ", "\t");
    for (text, old, new) in [
        (spaced, "    x", "x"),
        (spaced, "    x", "  x"),
        (spaced, "    x", "        x"),
        (spaced, "    x", "\tx"),
        (spaced, "    x", "x\n    w"),
        (spaced, "    x", "    x,\n        w,"),
        (spaced, "    x", "    # why\n        x"),
        (spaced, "    x", "    if c:\n            x"),
        (spaced, "    x", "    x\n\ndef g():"),
        (spaced, "    ", "\t"),
        (tabbed, "\tx", "    x"),
        (tabbed, "\t", "  "),
        ("a\n\t    x\n", "    x", "\tx"),
        ("a\n    x\n        x\n", "    x", "  x"),
    ] {
        assert_eq!(edit(text, old, new, true), Ok(text.replace(old, new)), "{old:?} to {new:?}");
    }
}

#[test]
fn a_quote_from_the_first_word_is_read_in_the_only_possible_way() {
    let text = "def f():\n    if a:\n        b()\n    c()\n    d()\n";
    for (old, new, wanted) in [
        ("b()", "b()\n        x()", "b()\n        x()"),
        ("b()", "b()\n    x()", "b()\n    x()"),
        ("b()", "if x:\n            b()", "if x:\n            b()"),
        ("b()", "if x:\n    b()", "if x:\n            b()"),
        ("b()", "b(\n            1,\n        )", "b(\n            1,\n        )"),
        ("c()", "if x:\n    c()", "if x:\n        c()"),
        ("c()", "# why\n    c()", "# why\n    c()"),
        ("d()", "d()\n    x()\n\ndef g():\n    pass", "d()\n    x()\n\ndef g():\n    pass"),
        ("if a:\n        b()", "if a:\n        b()\n    x()", "if a:\n        b()\n    x()"),
    ] {
        lands(text, old, new, &text.replace(old, wanted));
    }
    lands(text, "c()\n", "", &text.replace("    c()\n", ""));
    lands("f {\n\ta;\n}\n", "a;", "if x {\n    a;\n}", "f {\n\tif x {\n\t\ta;\n\t}\n}\n");
}

#[test]
fn two_possible_readings_are_refused_unless_the_edit_is_forced() {
    for (text, old, new) in [
        ("if a:\n    b\n", "b", "b\nc"),
        ("if a:\n    x = b\n", "b", "b\nc"),
        ("if a:\n    b # why\n", "b", "c\nb"),
        ("if a:\n    b\n", "b", "    b\n    c"),
        ("f {\n    a;\n    b;\n}\n", "a;", "a;\n#endif"),
        ("db:\n  ssl: true\n", "ssl: true", "ssl:\n  verify: true"),
        ("a:\n  b:\n    c\n", "b:\n    c", "    c"),
        ("if a {\n    } else {\n        b\n", "} else {", "if c {\n  } else {\n}"),
        ("do\n  b\nend\n", "b", "if x\n  b\nend"),
    ] {
        assert_eq!(edit(text, old, new, false), Err(EditError::TwoReadings(2)), "{new}");
        let document = Document::with_charset(text.as_bytes(), Charset::UTF_8);
        let forced = Edit { old, new, replace_all: false, is_forced: true }.apply(&document, 99).unwrap();
        assert_eq!((forced.bytes, forced.doubtful_line), (text.replace(old, new).into_bytes(), Some(2)));
    }
}

#[test]
fn new_takes_the_files_depth_width_and_tabs() {
    lands("a:\n\tb\n", "    b", "    if c\n        b", "a:\n\tif c\n\t\tb\n");
    lands("a:\n  b\n", "\tb", "\tif c:\n\t\tb\nd", "a:\n  if c:\n    b\nd\n");
    lands("a:\n  b:\n    c\n", "        c", "        c\n    d", "a:\n  b:\n    c\n  d\n");
    lands("a:\n    b  = 1\n", "b = 1", "b = f(1,\n      2)", "a:\n    b  = f(1,\n           2)\n");
    lands("a {\n\tb\n}\n", "    b", "    /*\n     * c\n     */\n    b", "a {\n\t/*\n\t * c\n\t */\n\tb\n}\n");
    lands("all:  x\n\tcc\n", "all: x", "all: x\n    ld", "all:  x\n\tld\n\tcc\n");
    lands("a:\n\tb\n", "    b", "\tb\n\tc", "a:\n\tb\n\tc\n");
}

#[test]
fn a_quote_may_start_at_the_first_word() {
    let (old, new) = ("if a {\n        b\n    }", "if x {\n        b\n    }\n    c");
    lands("f {\n\tif a {\n\t\tb\n\t}\n}\n", old, new, "f {\n\tif x {\n\t\tb\n\t}\n\tc\n}\n");
}

#[test]
fn shared_lines_keep_their_bytes_even_when_they_move() {
    lands("a  =  1 \nb\t= 2\n", "a = 1\nb = 2", "b = 2\na = 1", "b\t= 2\na  =  1 \n");
    lands("if a:\n  b  = 1\n", "b = 1", "if c:\n  b = 1", "if a:\n  if c:\n    b  = 1\n");
}

#[test]
fn whole_lines_keep_the_break_after_them() {
    lands("a\n\tb", "  b\n", "  c\n", "a\n\tc");
    lands("\ta\nb\n", "  a\n", "  c", "\tc\nb\n");
    lands("a\n\tb\nc\n", "  b\n", "", "a\nc\n");
    lands("a\r\nb\r\n", "a\r", "c\r", "c\r\nb\r\n");
}

#[test]
fn unclear_indentation_is_refused() {
    assert_eq!(edit("a:\n  b\nc\n", "b\nc ", "b\nx\nc ", false), Err(EditError::UnclearIndent(2)));
    assert_eq!(edit("a\n", "    a", "    a\nb", false), Err(EditError::UnclearIndent(1)));
}

#[test]
fn several_matches_are_named_or_all_replaced() {
    let ambiguous = |lines: &[usize]| Err(EditError::Ambiguous { lines: lines.to_vec(), has_more: false });
    assert_eq!(edit("aaa\n", "aa", "b", false), ambiguous(&[1, 1]));
    assert_eq!(edit("\tx\n\tx\n\tx\n", " x\n x", "y", false), ambiguous(&[1, 2]));
    assert_eq!(edit("\tx\n\t\tx\n", "  x", "  y", true).unwrap(), "\ty\n\t\ty\n");
    assert_eq!(edit("aaa", "aa", "b", true).unwrap(), "ba");
    assert_eq!(edit("aaa", "a", &"b".repeat(400), true), Err(EditError::TooLarge));
}

#[test]
fn nothing_looser_is_applied() {
    assert_eq!(edit("a\n", "", "x", false), Err(EditError::EmptyOld));
    assert_eq!(edit("a\n\nb\n", "  \n", "x", false), Err(EditError::Miss(None)));
    assert!(matches!(edit("a=1\n", "a = 1", "x", false), Err(EditError::Miss(_))));
    assert!(matches!(edit("\ta\n", " a\n\n", "x", false), Err(EditError::Miss(_))));
}

#[test]
fn a_miss_shows_the_nearest_passage() {
    let text = "import os\n\ndef rate():\n    base = 10\n    return base\n";
    let nearest = |old| match edit(text, old, "x", false) {
        Err(EditError::Miss(Some(nearest))) => (nearest.line, nearest.differs_at, nearest.lines.join("|")),
        other => panic!("{other:?}"),
    };
    assert_eq!(nearest("base = 12"), (4, 4, "    base = 10".to_owned()));
    assert_eq!(nearest("def rate():\n  base = 12"), (3, 4, "def rate():|    base = 10".to_owned()));
}

#[test]
fn white_space_that_the_edit_does_not_change_keeps_its_bytes() {
    let row = "1\tbolt\t4\t\n";
    lands(row, "1 bolt 4", "1 bolt 6", "1\tbolt\t6\t\n");
    lands(row, "1 bolt 4", "2 nut 5", "2\tnut\t5\t\n");
    lands(row, "1 bolt 4", "1 hex nut 4", "1\thex nut\t4\t\n");
    lands(row, "1 bolt 4", "1 bolt 6\n2 bolt 7", "1\tbolt\t6\t\n2\tbolt\t7\t\n");
    lands(row, "1 bolt 4", "1  bolt 4", "1  bolt\t4\t\n");
    lands("1\tbig bolt\t4\n", "1 big bolt 4", "1 bolt 4", "1\tbolt\t4\n");
    lands("a b  \nc  \n", "a b\nc", "a B\nd", "a B  \nd\n");
    lands("Prix\u{a0}: 5\u{202f}€\n", "Prix : 5 €", "Prix : 6 €", "Prix\u{a0}: 6\u{202f}€\n");
    lands("x   = 1    # why\n", "x = 1 # why", "x = 1 + 2 # why", "x   = 1 + 2    # why\n");
    assert_eq!(edit(row, "1 bolt 4", "1 bolt M8 4", false), Err(EditError::UnclearSpacing(1)));
    assert_eq!(edit(row, "1 bolt 4", "1 bolt 4\n2 nut 9", false), Err(EditError::UnclearSpacing(1)));
}

#[test]
fn re_indenting_stops_at_the_size_limit() {
    let text = " ".repeat(400) + "a  b\n";
    assert!(edit(&text, "a b", "a b\nc\nc", false).is_ok());
    assert_eq!(edit(&text, "a b", "a b\nc\nc\nc", false), Err(EditError::TooLarge));
}
