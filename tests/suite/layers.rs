//! Holds the layers of `docs/architecture.md`: imports go down, and never round in a circle.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;

/// From the bottom up.
const LAYERS: &str = "limits error settings hardening text fs tree workspace writers data documents shell history \
                      guard render dispatch tools mcp fleet review cli";

/// Imports that close a circle, and are still to go.
const KNOWN_CIRCLES: [(&str, &str); 2] =
    [("guard::autorun::paths", "guard::autorun::survey"), ("history::store::jobs", "history::store::running")];

/// Adds each import of `module` and its submodules as a pair of neighbours, such as `text` and `limits`, or
/// `text::edit` and `text::lines`.
fn collect_imports(module: &str, imports: &mut BTreeSet<(String, String)>) {
    let source_of = |module: &str| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module.replace("::", "/"));
        fs::read_to_string(path.with_extension("rs")).or_else(|_| fs::read_to_string(path.join("mod.rs"))).ok()
    };
    let Some(source) = source_of(module) else { return };
    let code = source.split("\n#[cfg(test)]\nmod tests {").next().unwrap();
    let mut code = Regex::new(r"//.*|#\[cfg\(test\)\]\n.*").unwrap().replace_all(code, "").into_owned();
    for child in Regex::new(r"\bmod (\w+);").unwrap().captures_iter(&code) {
        collect_imports(&format!("{module}::{}", &child[1]), imports);
    }
    // Spells `a::{b, c}` out as `a::b, a::c`, from the inside.
    let group = Regex::new(r"([\w:]+::)\{([^{}]*)\}").unwrap();
    while group.is_match(&code) {
        let spell_out = |found: &regex::Captures| {
            found[2].split(',').map(|item| format!("{}{},", &found[1], item.trim())).collect::<String>()
        };
        code = group.replace_all(&code, spell_out).into_owned();
    }
    let own: Vec<_> = module.split("::").collect();
    for path in Regex::new(r"\b(crate::|(?:super::)+)([\w:]+)").unwrap().captures_iter(&code) {
        let start = if &path[1] == "crate::" { 0 } else { own.len() - path[1].matches("super").count() };
        let target: Vec<_> = own[..start].iter().copied().chain(path[2].split("::")).collect();
        if let Some(fork) = own.iter().zip(&target).position(|(ours, theirs)| ours != theirs) {
            imports.insert((own[..=fork].join("::"), target[..=fork].join("::")));
        }
    }
}

#[test]
fn imports_go_down_and_form_no_circle() {
    let mut imports = BTreeSet::new();
    for layer in LAYERS.split(' ') {
        collect_imports(layer, &mut imports);
    }
    let height = |module: &str| LAYERS.split(' ').position(|layer| layer == module);
    let goes_up =
        |(from, to): &&(String, String)| !to.contains("::") && height(to).is_none_or(|to| Some(to) > height(from));
    let upward: Vec<_> = imports.iter().filter(goes_up).collect();
    assert!(upward.is_empty(), "imports from above: {upward:?}");
    assert!(imports.contains(&("cli".to_owned(), "fleet".to_owned())), "the source was not read");

    for (from, to) in KNOWN_CIRCLES {
        imports.remove(&(from.to_owned(), to.to_owned()));
    }
    // What is left once every chain is cut back from both ends is a circle.
    let is_inner = |all: &BTreeSet<(String, String)>, (from, to): &(String, String)| {
        all.iter().any(|other| other.1 == *from) && all.iter().any(|other| other.0 == *to)
    };
    while let Some(end) = imports.iter().find(|import| !is_inner(&imports, import)).cloned() {
        imports.remove(&end);
    }
    assert!(imports.is_empty(), "circles: {imports:#?}");
}
