//! Holds the layers of `docs/architecture.md`: imports go down, and never round in a circle.

use std::{collections::BTreeSet, fs, path::Path, sync::LazyLock};

use regex::Regex;

/// From the bottom up.
const LAYERS: &str = "limits error settings hardening text fs tree workspace writers data documents shell messages \
                      history guard commit render dispatch tools mcp fleet review cli";

/// Comments and items for tests; a submodule; the innermost group of a `use`; a path that leaves its module.
static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"//.*|#\[cfg\(test\)\]\n.*",
        r"(?-u)\bmod (\w+);",
        r"((?-u:[\w:])+::)\{([^{}]*)\}",
        r"(?-u)\b(crate::|(?:super::)+)([\w:]+)",
    ]
    .map(|pattern| Regex::new(pattern).unwrap())
});

/// Adds each import of `module` and its submodules as a pair of neighbours, such as `text` and `limits`, or
/// `text::edit` and `text::lines`.
fn collect_imports(module: &str, imports: &mut BTreeSet<(String, String)>) {
    let source_of = |module: &str| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module.replace("::", "/"));
        fs::read_to_string(path.with_extension("rs")).or_else(|_| fs::read_to_string(path.join("mod.rs"))).ok()
    };
    let Some(source) = source_of(module) else { return };
    let [ignored, submodule, group, outer_path] = &*PATTERNS;
    let code = source.split("\n#[cfg(test)]\nmod tests {").next().unwrap();
    let mut code = ignored.replace_all(code, "").into_owned();
    for child in submodule.captures_iter(&code) {
        collect_imports(&format!("{module}::{}", &child[1]), imports);
    }
    // Spells `a::{b, c}` out as `a::b, a::c`, from the inside.
    while group.is_match(&code) {
        let spell_out = |found: &regex::Captures| {
            found[2].split(',').map(|item| format!("{}{},", &found[1], item.trim())).collect::<String>()
        };
        code = group.replace_all(&code, spell_out).into_owned();
    }
    let own: Vec<_> = module.split("::").collect();
    for path in outer_path.captures_iter(&code) {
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

    // What is left once every chain is cut back from both ends is a circle.
    loop {
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
        let count = imports.len();
        imports.retain(|(from, to)| targets.contains(from) && sources.contains(to));
        if imports.len() == count {
            break;
        }
    }
    assert!(imports.is_empty(), "circles: {imports:#?}");
}
