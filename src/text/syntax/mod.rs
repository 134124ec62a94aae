//! A syntax check per format. No check refuses a valid text, and each bounds its own stack and memory.

mod json;
pub mod python;
mod toml;
mod yaml;

pub use json::JSON_WITH_COMMENTS;

use std::{fmt, path::Path};

pub use json::with_finite_numbers;
use parking_lot::Mutex;

use super::lines;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Python,
    Json,
    JsonWithComments,
    JsonLines,
    /// JSON as Python writes it, with `NaN`.
    Notebook,
    Toml,
    Yaml,
}

/// Why a text was not found plainly valid.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    Invalid(SyntaxError),
    /// It is well formed, but most readers keep only the last value of a key. `lines` are those of the first few.
    RepeatedKeys {
        count: usize,
        lines: Vec<usize>,
    },
    /// It passes, and the writer should know this: it is too large to check, say, or a template.
    Remark(String),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct SyntaxError {
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    pub message: String,
    /// The line itself, cut if it is long.
    pub excerpt: String,
}

impl SyntaxError {
    /// An error at byte `offset` of `text`. One at the very end is shown on the last line that holds anything.
    fn at(text: &str, offset: usize, message: impl fmt::Display) -> Self {
        let offset = text.floor_char_boundary(offset.min(text.trim_end().len()));
        let start = lines::start_of(text, offset);
        Self {
            line: lines::number_at(text, offset),
            column: text[start..offset].chars().count() + 1,
            message: lines::excerpt(&message.to_string(), 0, 300).into_owned(),
            excerpt: lines::excerpt(&text[start..lines::end_of(text, offset)], offset - start, 200).into_owned(),
        }
    }
}

impl Finding {
    fn invalid(text: &str, offset: usize, message: impl fmt::Display) -> Self {
        Self::Invalid(SyntaxError::at(text, offset, message))
    }

    /// `lines` holds that of each repeated key, in order. Only the first few are worked out.
    fn repeated_keys(lines: impl ExactSizeIterator<Item = usize>) -> Result<(), Self> {
        const MAX_NAMED_LINES: usize = 5;
        match lines.len() {
            0 => Ok(()),
            count => Err(Self::RepeatedKeys { count, lines: lines.take(MAX_NAMED_LINES).collect() }),
        }
    }

    fn unchecked(reason: impl fmt::Display) -> Self {
        Self::Remark(format!("syntax not checked: {reason}"))
    }
}

const TOO_DEEP: &str = "it is nested too deeply";
const TOO_LARGE: &str = "it is too large";

impl Format {
    /// The format that a file at `path` must keep, if any.
    pub fn of(path: &Path) -> Option<Self> {
        let path = path.to_string_lossy().to_ascii_lowercase();
        let name = path.rsplit('/').next()?;
        let extension = match name {
            "pipfile" | "cargo.lock" | "uv.lock" | "poetry.lock" | "pdm.lock" | "gopkg.lock" => "toml",
            "pipfile.lock" | "composer.lock" | "flake.lock" | "deno.lock" | "package.resolved" => "json",
            "bun.lock" | ".babelrc" | ".jshintrc" | ".swcrc" => "jsonc",
            "pixi.lock" | "pubspec.lock" | "podfile.lock" | ".clang-format" | ".clang-tidy" | "citation.cff" => "yaml",
            _ => name.rsplit_once('.')?.1,
        };
        Some(match extension {
            "py" | "pyi" | "pyw" => Self::Python,
            "jsonc" | "code-workspace" | "code-snippets" => Self::JsonWithComments,
            "json" if json::may_hold_comments(&path) => Self::JsonWithComments,
            "ipynb" => Self::Notebook,
            "json" | "geojson" | "topojson" | "jsonld" | "webmanifest" | "har" | "avsc" | "gltf" | "sarif"
            | "tfstate" => Self::Json,
            "jsonl" | "ndjson" | "geojsonl" => Self::JsonLines,
            "toml" => Self::Toml,
            "yaml" | "yml" => Self::Yaml,
            _ => return None,
        })
    }

    /// Checks `text`, which has no BOM.
    pub fn check(self, text: &str) -> Result<(), Finding> {
        // A syntax tree is many times the size of its text, so large ones are built one at a time.
        static LARGE: Mutex<()> = Mutex::new(());
        let _turn = if text.len() > 64 * 1024 { Some(LARGE.lock()) } else { None };
        match self {
            Self::Python => python::with_tree(text, |_| ()).map_err(Finding::from),
            Self::Json => json::check(text).and_then(|()| json::check_keys(text)),
            Self::JsonWithComments => json::check_with_comments(text).and_then(|()| json::check_keys(text)),
            Self::JsonLines => json::check_lines(text).and_then(|()| json::check_keys(text)),
            Self::Notebook => json::check_notebook(text),
            Self::Toml => toml::check(text),
            Self::Yaml => yaml::check(text),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Python => "Python",
            Self::Json | Self::JsonWithComments | Self::Notebook => "JSON",
            Self::JsonLines => "JSON Lines",
            Self::Toml => "TOML",
            Self::Yaml => "YAML",
        })
    }
}

/// Runs `work` with stack enough to recurse `depth` levels into a tree. It maps more only if the thread has too little.
fn with_stack_for<T>(depth: usize, work: impl FnOnce() -> T) -> T {
    let bytes = 256 * 1024 + depth * 16 * 1024;
    stacker::maybe_grow(bytes, bytes, work)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(name: &str, text: &str) -> Result<(), Finding> {
        Format::of(Path::new(name)).unwrap().check(text)
    }

    #[test]
    fn valid_texts_pass() {
        for (name, text) in [
            ("a.py", ""),
            (
                "a.PY",
                "d = {}\nprint(f\"{d[\"k\"]}\", t\"{d}\")\ntype N[T = int] = list[T]\ntry: pass\nexcept A, B: pass\n",
            ),
            ("a.py", "async def f():\n    def g(x=await h()): yield\n    return [await y async for y in z]\n"),
            ("a.py", "def f():\n    class A((yield)): pass\n    return (await x for x in y), lambda: (yield)\n"),
            ("a.py", "for a in b:\n    for c in d: pass\n    else: continue\n"),
            ("a.pyi", "def f(x: int = ...) -> str: ...\n"),
            ("a.json", "[1e999, {\"a\": {\"a\": \"a\"}, \"//\": 1, \"//\": 2}, {\"a\": 2}]"),
            ("angular.json", "{ // why\n}"),
            ("src/global.json", "{ /* why */ }"),
            ("web/tsconfig.app.json", "{ // why\n \"a\": [1,], /* so */ }"),
            (".vscode/settings.json", "// nothing yet\n"),
            ("a.ndjson", "{}\n\n[1]\n"),
            ("a.toml", "a = { b = 1,\n c = \"\\e\", }\nt = 07:32\n"),
            ("a.yml", "a: !Ref b\n---\n- &x 1\n- *x\n- ${{ github.sha }}\n- \"{{ var }}\"\n"),
            ("a.yml", "a: {x: 1}\nb: {x: 1}\n<<: {}\n<<: {}\n1: a\n\"1\": b\n"),
        ] {
            assert_eq!(check(name, text), Ok(()), "{text}");
        }
    }

    #[test]
    fn an_error_has_its_line_and_column() {
        for (name, text, place) in [
            ("a.py", "x = 1\ndef f(:\n", (2, 7)),
            ("a.py", "def f():\n    pass\nreturn 1\n", (3, 1)),
            ("a.py", "while a:\n    def f(): break\n", (2, 14)),
            ("a.py", "def f():\n    await g()\n", (2, 5)),
            ("a.py", "def f(a, a): pass\n", (1, 10)),
            ("a.json", "{\n\"é\": }", (2, 6)),
            ("package.json", "{ // why\n}", (1, 3)),
            ("a.jsonc", "{\"a\": 1 \"b\": 2}", (1, 8)),
            ("a.jsonl", "{}\n{}{}\n", (2, 3)),
            ("a.toml", "a = 1\na = 2\n", (2, 1)),
            ("web/Pipfile", "a = 1\na = 2\n", (2, 1)),
            ("uv.lock", "a = 1\na = 2\n", (2, 1)),
            ("a.geojson", "{\n\"é\": }", (2, 6)),
            ("a.ipynb", "{\n\"é\": }", (2, 6)),
            ("a.yaml", "a: \"{{ x }}\"\nb: c\nd: e: f\n", (3, 5)),
        ] {
            let Err(Finding::Invalid(error)) = check(name, text) else { panic!("{text} passed") };
            assert_eq!((error.line, error.column), place, "{text}: {error}");
            assert_eq!(error.excerpt, text.lines().nth(place.0 - 1).unwrap());
        }
    }

    #[test]
    fn a_repeated_key_has_its_line() {
        for (name, text, line) in [
            ("a.yaml", "a: 1\nb:\n  c: 1\na: 2\n", 4),
            ("a.json", "[{\"a\": 1,\n\"b\": {},\n\"\\u0061\": 2}]", 3),
            ("a.jsonc", "{\"a\": 1, // why\n\"a\" /* so */: 2}", 2),
        ] {
            assert_eq!(check(name, text), Err(Finding::RepeatedKeys { count: 1, lines: vec![line] }), "{text}");
        }
    }

    #[test]
    fn doubtful_texts_pass_with_a_remark() {
        for (name, text, wanted) in [
            ("a.yaml", "{{- if .Values.on }}\nk: v\n{{- end }}\n".to_owned(), "template"),
            ("a.yaml", "k: \"{{ include \"x\" . }}\"\n".to_owned(), "template"),
            ("a.yaml", "[".repeat(300) + &"]".repeat(300), "deeply"),
            ("a.toml", format!("a = {}{}", "[".repeat(100), "]".repeat(100)), "deeply"),
            ("a.jsonc", "[".repeat(600) + "1," + &"]".repeat(600), "deeply"),
            ("a.py", "-".repeat(100_000) + "1", "deeply"),
            ("a.py", "lambda a, b: ".repeat(10_000) + "1", "deeply"),
            ("a.py", format!("[{}]", "(a := 1), ".repeat(300)), "large"),
            ("a.py", "(,]".repeat(10_000), "deeply"),
        ] {
            let found = check(name, &text);
            assert!(matches!(&found, Err(Finding::Remark(remark)) if remark.contains(wanted)), "{name}: {found:?}");
        }
    }

    #[test]
    fn the_deepest_trees_that_are_checked_fit_the_stack() {
        assert_eq!(check("a.py", &("a+".repeat(1900) + "a")), Ok(()));
        assert_eq!(check("a.py", &("-".repeat(1900) + "a")), Ok(()));
        assert_eq!(check("a.py", &("[".repeat(900) + "a" + &"]".repeat(900) + " = 1")), Ok(()));
        let table = format!("{{{} = ", ["k"; 70].join("."));
        assert_eq!(check("a.toml", &format!("a = {}1{}", table.repeat(70), "}".repeat(70))), Ok(()));
    }
}
