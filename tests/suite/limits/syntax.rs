//! The largest and deepest texts whose syntax is checked.

use serde_json::json;

use super::{MIB, capped};
use crate::support::Scene;

/// Writes the text of size `limit`, which is checked, and that of the next size, which passes with a note.
#[track_caller]
fn is_checked_up_to(name: &str, limit: usize, text: impl Fn(usize) -> String) {
    // A new file each time, since of a valid Python file only the changed statements are checked again.
    let write = |size| capped(&Scene::new()).call("write_file", json!({"filepath": name, "content": text(size)}));
    write(limit).ok().omits("not checked");
    write(limit + 1).ok().says("[syntax not checked");
}

fn nested(levels: usize, inside: &str) -> String {
    "[".repeat(levels) + inside + &"]".repeat(levels)
}

#[test]
fn python_is_checked_up_to_its_limits() {
    is_checked_up_to("a.py", 300_000, |lines| "a\n".repeat(lines));
    is_checked_up_to("a.py", 20, |hundreds| "-".repeat(hundreds * 100 - 10) + "a");
    is_checked_up_to("a.py", 200, |bindings| format!("[{}]", "(a := 1), ".repeat(bindings)));
}

#[test]
fn toml_is_checked_up_to_its_limits() {
    is_checked_up_to("a.toml", 599, |thousands| format!("a=[{}]", "1,".repeat(thousands * 500)));
    is_checked_up_to("a.toml", 40_000, |tables| (0..tables).map(|number| format!("[t{number}]\n")).collect());
    is_checked_up_to("a.toml", 80, |levels| format!("a = {}", nested(levels, "")));
}

#[test]
fn yaml_and_json_with_comments_are_checked_up_to_their_limits() {
    is_checked_up_to("a.yaml", 255, |levels| nested(levels, ""));
    is_checked_up_to("a.jsonc", 512, |levels| nested(levels, "1,"));
    is_checked_up_to("a.jsonc", MIB, |bytes| format!("[{}1,]", " ".repeat(bytes - 4)));
}

#[test]
fn repeated_keys_are_looked_for_in_4_mib_of_json() {
    let scene = Scene::new();
    let mut client = capped(&scene);
    for size in [4 * MIB, 4 * MIB + 1] {
        scene.put("a.json", format!(r#"{{"a":1,"b":2}}{}"#, "\n".repeat(size - 13)));
        let reply = client.edit("a.json", "b", "a");
        assert_eq!([reply.failed, reply.text.contains("duplicate key")], [size == 4 * MIB; 2]);
    }
}

#[test]
fn source_over_4_mib_gets_no_syntax_check() {
    let scene = Scene::new();
    let mut client = capped(&scene);
    for (size, wanted) in [(4 * MIB, "[syntax: "), (4 * MIB + 1, "[syntax not checked: it is too large")] {
        scene.put("a.go", "package a\n//".to_owned() + &"x".repeat(size - 12));
        client.edit("a.go", "package a", "package (").ok().says(wanted);
    }
}
