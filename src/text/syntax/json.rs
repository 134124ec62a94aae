//! JSON, JSON with comments, and JSON Lines.

use std::borrow::Cow;

use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, errors::ParseErrorKind, tokens::Token};
use serde::de::IgnoredAny;

use super::{Finding, TOO_DEEP, TOO_LARGE, with_stack_for};
use crate::text::lines;

/// Comments and trailing commas, and nothing else of JSON5.
pub const JSON_WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Whether the programs that read the `.json` file at this lower-case path accept comments and trailing commas.
pub fn may_hold_comments(path: &str) -> bool {
    const FOLDERS: [&str; 5] = [".vscode", ".devcontainer", ".zed", ".cursor", ".theia"];
    const PREFIXES: [&str; 5] = ["tsconfig", "jsconfig", "appsettings", ".eslintrc", "api-extractor"];
    const SUFFIXES: [&str; 5] = ["devcontainer", "language-configuration", "-color-theme", "-icon-theme", ".tsconfig"];
    const NAMES: &str = ".babelrc babel.config .jshintrc .jscsrc .swcrc .markdownlint .oxlintrc .mocharc biome cspell \
                         .cspell deno devcontainer-feature launchsettings nx pyrightconfig renovate .renovaterc rush \
                         tsdoc tslint turbo typedoc wrangler angular .angular-cli global project workspace lerna knip \
                         dprint firebase omnisharp libman stylecop .stylelintrc local.settings host bundleconfig \
                         dotnet-tools keybindings";
    let mut names = path.trim_end_matches(".json").rsplit('/');
    let stem = names.next().unwrap_or_default();
    NAMES.split(' ').any(|name| name == stem)
        || PREFIXES.iter().any(|prefix| stem.starts_with(prefix))
        || SUFFIXES.iter().any(|suffix| stem.ends_with(suffix))
        || names.next().is_some_and(|folder| FOLDERS.contains(&folder))
}

pub fn check(text: &str) -> Result<(), Finding> {
    check_part(text, 0, text)
}

pub fn check_notebook(text: &str) -> Result<(), Finding> {
    let json = with_finite_numbers(text);
    check_part(text, 0, &json).and_then(|()| check_keys(&json))
}

/// `text` with a number of the same length for each `NaN` and `Infinity`, which Python writes and JSON lacks.
pub fn with_finite_numbers(text: &str) -> Cow<'_, str> {
    let (mut finite, mut at, mut is_in_string) = (Cow::Borrowed(text), 0, false);
    if !text.contains("NaN") && !text.contains("Infinity") {
        return finite;
    }
    while let Some(rest) = text.as_bytes().get(at..).filter(|rest| !rest.is_empty()) {
        match rest[0] {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => at += 1,
            _ if is_in_string => {}
            _ if rest.starts_with(b"NaN") => finite.to_mut().replace_range(at..at + 3, "0.0"),
            _ if rest.starts_with(b"Infinity") => finite.to_mut().replace_range(at..at + 8, "0.000000"),
            _ => {}
        }
        at += 1;
    }
    finite
}

pub fn check_lines(text: &str) -> Result<(), Finding> {
    let mut start = 0;
    for line in text.split('\n') {
        if !line.trim_ascii().is_empty() {
            check_part(text, start, line)?;
        }
        start += line.len() + 1;
    }
    Ok(())
}

/// Skipping a value builds nothing and does not recurse, so any size and depth can be checked.
fn check_part(text: &str, start: usize, part: &str) -> Result<(), Finding> {
    let Err(error) = serde_json::from_str::<IgnoredAny>(part) else { return Ok(()) };
    let offset = lines::forward(part, 0, error.line().saturating_sub(1)) + error.column().saturating_sub(1);
    let message = error.to_string();
    Err(Finding::invalid(text, start + offset, message.split(" at line ").next().unwrap_or_default()))
}

pub fn check_with_comments(text: &str) -> Result<(), Finding> {
    const MAX_JSONC_BYTES: usize = 1 << 20;
    const PARSER_DEPTH: usize = 512;
    if check(text).is_ok() {
        return Ok(());
    }
    if text.len() > MAX_JSONC_BYTES {
        return Err(Finding::unchecked(TOO_LARGE));
    }
    let parse = || jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &JSON_WITH_COMMENTS).map(drop);
    with_stack_for(PARSER_DEPTH, parse).map_err(|error| match error.kind() {
        ParseErrorKind::NestingDepthExceeded => Finding::unchecked(TOO_DEEP),
        kind => Finding::invalid(text, error.range().start, kind),
    })
}

/// Finds keys that their object already has, in a text that is well formed.
pub fn check_keys(text: &str) -> Result<(), Finding> {
    const MAX_KEY_CHECK_BYTES: usize = 4 << 20;
    if text.len() > MAX_KEY_CHECK_BYTES {
        return Ok(());
    }
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    // The keys of all open objects with their offsets, and where each object's keys start among them.
    let (mut keys, mut open) = (Vec::new(), Vec::new());
    let (mut last_string, mut repeated) = (None, Vec::new());
    while let Ok(Some(token)) = scanner.scan() {
        match token {
            Token::String(string) => last_string = Some((string, scanner.token_start())),
            // `"//"` is how people write comments in package.json.
            Token::Colon => keys.extend(last_string.take().filter(|(key, _)| key != "//")),
            Token::OpenBrace => open.push(keys.len()),
            Token::CloseBrace => {
                let first = open.pop().unwrap_or(0);
                keys[first..].sort_unstable();
                repeated.extend(keys[first..].windows(2).filter(|two| two[0].0 == two[1].0).map(|two| two[1].1));
                keys.truncate(first);
            }
            _ => {}
        }
    }
    repeated.sort_unstable();
    Finding::repeated_keys(repeated.into_iter().map(|at| lines::number_at(text, at)))
}
