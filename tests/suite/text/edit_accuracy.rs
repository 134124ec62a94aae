//! Measures how often a misquoted edit of real source comes out right to the byte. See `docs/contributing/methods.md`.

use std::{collections::BTreeMap, env, ffi::OsStr, fs, path::PathBuf};

use fastrand::Rng;
use serde_json::json;

use crate::support::Scene;

const LANGUAGES: [&str; 10] = ["c", "go", "java", "js", "json", "py", "rs", "sh", "ts", "yml"];

/// A line, apart from any style of indentation.
#[derive(Clone, Default)]
struct Line {
    levels: usize,
    spaces: usize,
    body: String,
}

fn line(levels: usize, body: &str) -> Line {
    Line { levels, spaces: 0, body: body.to_owned() }
}

fn render(lines: &[Line], level: &str, shift: isize) -> String {
    let one = |line: &Line| match line.body.as_str() {
        "" => String::new(),
        body => level.repeat(line.levels.checked_add_signed(shift).unwrap()) + &" ".repeat(line.spaces) + body,
    };
    lines.iter().map(one).collect::<Vec<_>>().join("\n")
}

/// The lines of a source file, and its own level of indentation.
fn parse(text: &str) -> Option<(Vec<Line>, &'static str)> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let all: Vec<&str> = text.lines().collect();
    let opened = all.windows(2).filter(|two| {
        [":", "{", "then", "do"].iter().any(|end| two[0].ends_with(end)) && indent(two[1]) > indent(two[0])
    });
    let steps: Vec<&str> = opened.filter_map(|two| two[1].get(indent(two[0])..indent(two[1]))).collect();
    let count = |level: &&str| steps.iter().filter(|step| *step == level).count();
    let level =
        ["\t", "  ", "    "].into_iter().max_by_key(count).filter(|level| count(level) * 10 > steps.len() * 9)?;
    let lines = all.iter().map(|text| {
        let (rest, body) = (text.trim_start_matches(level), text.trim_start_matches([' ', '\t']));
        let (levels, spaces) = ((text.len() - rest.len()) / level.len(), rest.len() - body.len());
        (!rest[..spaces].contains('\t')).then(|| Line { levels, spaces, body: body.to_owned() })
    });
    Some((lines.collect::<Option<_>>()?, level)).filter(|_| (20..1500).contains(&all.len()))
}

/// One of the changes that models make, some adding deeper lines and some shallower ones.
fn change(random: &mut Rng, old: &[Line], has_braces: bool) -> Vec<Line> {
    let filled: Vec<usize> = (0..old.len()).filter(|index| !old[*index].body.is_empty()).collect();
    let at = filled[random.usize(..filled.len())];
    let (mut new, depth) = (old.to_vec(), old[at].levels);
    let block = |depth: usize, inside: Vec<Line>| {
        let mut block = vec![line(depth, if has_braces { "if (added) {" } else { "if added:" })];
        block.extend(inside.into_iter().map(|line| Line { levels: line.levels + 1, ..line }));
        block.extend(has_braces.then(|| line(depth, "}")));
        block
    };
    match random.u8(..7) {
        0 => new[at].body.push_str(" changed"),
        1 => new.insert(at + 1, Line { body: "added(é)".to_owned(), ..old[at].clone() }),
        2 => {
            drop(new.splice(at..at, block(depth, vec![line(depth, "added()"), Line::default(), line(depth, "more()")])))
        }
        3 => drop(new.splice(at + 1..=at, block(depth, block(depth, vec![line(depth, "added()")])))),
        4 => new = block(filled.iter().map(|index| old[*index].levels).min().unwrap(), new),
        5 if filled.len() > 1 => drop(new.remove(at)),
        _ => new.push(line(old[old.len() - 1].levels.saturating_sub(1), "shallower()")),
    }
    new
}

fn save(text: &str, form: &str) -> Option<Vec<u8>> {
    let text = if form.contains("CRLF") { text.replace('\n', "\r\n") } else { text.to_owned() };
    match form.split(' ').next()? {
        "BOM" => Some(format!("\u{feff}{text}").into_bytes()),
        "UTF-16" => Some(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        "Latin-1" => text.chars().map(|character| u8::try_from(character).ok()).collect(),
        _ => Some(text.into_bytes()),
    }
}

struct Case {
    before: Vec<u8>,
    old: String,
    new: String,
    after: Vec<u8>,
}

fn case(random: &mut Rng, text: &str, has_braces: bool) -> Option<Case> {
    let (mut lines, own_level) = parse(text)?;
    lines.insert(0, line(0, "Généré à Zürich"));
    let start = random.usize(1..lines.len() - 8);
    let block = start..start + random.usize(1..=8);
    let old = &lines[block.clone()];
    let is_alike =
        |run: &&[Line]| run.iter().zip(old).all(|(a, b)| a.body.split_whitespace().eq(b.body.split_whitespace()));
    if old[0].body.is_empty()
        || old[old.len() - 1].body.is_empty()
        || lines.windows(old.len()).filter(is_alike).count() > 1
    {
        return None;
    }
    let new = change(random, old, has_braces);
    let edited = [&lines[..block.start], &new, &lines[block.end..]].concat();

    let level = if random.u8(..4) == 0 { "\t" } else { own_level };
    let shallowest =
        old.iter().chain(&new).filter(|line| !line.body.is_empty()).map(|line| line.levels).min()? as isize;
    let shift = random.choice([0, 0, -shallowest, -shallowest.min(1), 1])?;
    let quoted_level = random.choice([level, "  ", "    ", "    ", "\t"])?;
    let ending = random.choice(["", "\n"])?;
    // A quote that is as the file has it shows no other style, so neither does its replacement.
    let is_true = render(old, quoted_level, shift) == render(old, level, 0);
    let quote = |lines| if is_true { render(lines, level, 0) } else { render(lines, quoted_level, shift) } + ending;
    let (old, new) = (quote(old), quote(&new));

    let form = random.choice(["UTF-8", "UTF-8 CRLF", "BOM", "BOM CRLF", "Latin-1", "Latin-1 CRLF", "UTF-16 CRLF"])?;
    let (before, after) = (render(&lines, level, 0) + "\n", render(&edited, level, 0) + "\n");
    Some(Case { before: save(&before, form)?, old, new, after: save(&after, form)? })
}

fn sources(folders: &OsStr) -> BTreeMap<&'static str, Vec<PathBuf>> {
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut ahead: Vec<PathBuf> = env::split_paths(folders).collect();
    while let Some(path) = ahead.pop() {
        let data = path.symlink_metadata().unwrap();
        if data.is_dir() {
            ahead.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        // A frozen sample ends in `.txt`, which keeps formatters away from it.
        let name = path.to_string_lossy().trim_end_matches(".txt").to_owned();
        let language = LANGUAGES.into_iter().find(|each| name.ends_with(&format!(".{each}")));
        if let Some(language) = language
            && data.len() < 60_000
        {
            found.entry(language).or_default().push(path);
        }
    }
    for paths in found.values_mut() {
        paths.sort();
    }
    found
}

/// The corpus is a frozen one, so that no change to this project's own source moves the result.
#[test]
fn a_short_pass_of_misquoted_edits() {
    let tally = experiment(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/text/edit_corpus").as_ref(), 1, 400);
    assert!(tally["right"] >= 380, "{tally:?}");
}

#[test]
#[ignore = "needs folders of source code in EDIT_CORPUS"]
fn misquoted_edits_of_real_source() {
    let number = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let folders = env::var_os("EDIT_CORPUS").expect("EDIT_CORPUS names folders of source");
    experiment(&folders, number("EDIT_SEED", 1), number("EDIT_COUNT", 6000));
}

/// Counts the outcomes of `total` edits, and fails if one is wrong.
fn experiment(folders: &OsStr, seed: u64, total: u64) -> BTreeMap<&'static str, u64> {
    let mut random = Rng::with_seed(seed);
    let (scene, sources) = (Scene::new(), sources(folders));
    let mut client = scene.serve_with(&[("MCP_HISTORY", "manual")]);
    let (mut tally, mut languages) = (BTreeMap::<&str, u64>::new(), BTreeMap::<&str, u64>::new());
    while tally.values().sum::<u64>() < total {
        let (language, paths) = random.choice(&sources).unwrap();
        let path = random.choice(paths).unwrap();
        let text = fs::read_to_string(path).unwrap_or_default();
        let Some(case) = case(&mut random, &text, !["py", "yml"].contains(language)) else { continue };
        let file = scene.put("source", &case.before);
        let reply = client
            .call("search_and_replace", json!({"filepath": "source", "edits": [{"old": case.old, "new": case.new}]}));
        let outcome = match fs::read(file).unwrap() {
            bytes if bytes == case.after => "right",
            bytes if reply.failed && bytes == case.before && reply.text.contains("more than one") => {
                "refused: several matches"
            }
            bytes if reply.failed && bytes == case.before => "refused",
            _ => "wrong",
        };
        if ["wrong", "refused"].contains(&outcome) {
            println!("== {outcome}: {}\n{}\n-- new\n{}\n-- reply\n{}", path.display(), case.old, case.new, reply.text);
        }
        *tally.entry(outcome).or_default() += 1;
        *languages.entry(language).or_default() += 1;
    }
    println!("{languages:?}\n{tally:?}");
    assert_eq!(tally.get("wrong"), None);
    tally
}
