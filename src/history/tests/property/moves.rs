//! Calls that each do one thing to very few names, so that moves meet: names are swapped, used again and nested.
//!
//! The person edits whatever is there, the calls' own files too, so no oracle can say where each edit belongs.

use std::collections::BTreeSet;

use super::*;

struct Model {
    project: Project,
    random: Rng,
    counter: usize,
    /// What the calls and the person did, for a failure's message.
    story: String,
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut model =
            Self { project: Project::new(), random: Rng::with_seed(seed), counter: 0, story: String::new() };
        for name in ["p/p/q", "p/q", "q", "r/p"] {
            let text = model.fresh_text("first");
            model.project.put(name, text);
        }
        model
    }

    fn fresh_text(&mut self, kind: &str) -> String {
        self.counter += 1;
        format!("{kind} {}\n\ncall\n\nperson\n\nend\n", self.counter)
    }

    fn any_path(&mut self) -> PathBuf {
        (0..self.random.usize(1..=3)).map(|_| ["p", "q", "r"][self.random.usize(..3)]).collect()
    }

    fn existing(&mut self, is_wanted: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let root = &self.project.root;
        let paths: Vec<_> = picture(root).into_keys().skip(1).filter(|path| is_wanted(&root.join(path))).collect();
        self.random.choice(paths)
    }

    fn tell(&mut self, what: &str, paths: &[&Path]) {
        self.story += &format!("{what} {paths:?}; ");
    }

    /// An operation that fails, such as a move into a file, does nothing.
    fn call(&mut self) -> io::Result<()> {
        let (root, new, text) = (self.project.root.clone(), self.any_path(), self.fresh_text("new"));
        let old = self.existing(|_| true).unwrap_or_else(|| new.clone());
        let kind = ["mv", "mv", "mv", "mv", "rm", "cp", "mkdir", "write", "edit"][self.random.usize(..9)];
        self.tell(kind, &[&old, &new]);
        let (old, new) = (root.join(old), root.join(new));
        match kind {
            "mv" => fs::create_dir_all(new.parent().unwrap()).and_then(|()| fs::rename(old, new)),
            "rm" => vacate(&old),
            "cp" => picture_of(&old)?.into_iter().try_for_each(|(path, (_, content, _))| {
                let to = if path.as_os_str().is_empty() { new.clone() } else { new.join(path) };
                if content.is_empty() { fs::create_dir_all(to) } else { fs::write(to, content) }
            }),
            "mkdir" => fs::create_dir_all(new),
            "write" => fs::write(new, text),
            _ => fs::write(&old, fs::read_to_string(&old)?.replace("call\n", &format!("call {}\n", self.counter))),
        }
    }

    /// Gives the line that the person has added, if any.
    fn person(&mut self) -> Option<String> {
        let (root, new, text) = (self.project.root.clone(), self.any_path(), self.fresh_text("mine"));
        if self.random.u8(..4) == 0 && !root.join(&new).exists() {
            self.tell("PERSON writes", &[&new]);
            return fs::write(root.join(new), &text).ok().and(text.lines().next().map(String::from));
        }
        let (file, line) = (self.existing(Path::is_file)?, format!("edit {}", self.counter));
        self.tell("PERSON edits", &[&file]);
        let edited = fs::read_to_string(root.join(&file)).unwrap().replace("person\n", &format!("{line}\nperson\n"));
        fs::write(root.join(file), edited).unwrap();
        Some(line)
    }

    fn lines(&self) -> BTreeSet<String> {
        let texts = picture(&self.project.root).into_values().map(|entry| String::from_utf8(entry.1).unwrap());
        texts.flat_map(|text| text.lines().map(String::from).collect::<Vec<_>>()).collect()
    }

    fn tree(&self) -> Picture {
        without_times(picture(&self.project.root))
    }
}

fn picture_of(path: &Path) -> io::Result<Picture> {
    path.metadata().map(|_| picture(path))
}

fn undo_run(history: &History, partial: bool) -> (RevertOutcome, String) {
    let all = PathSelection::default();
    let report = history.undo_since("review", &RevertRequest { partial, ..RevertRequest::new("undo", &all) }).unwrap();
    let text = render::revert::undo(&report).text.plain();
    (report.outcome, text)
}

#[test]
fn moves_go_back_exactly_one_by_one_and_as_a_run() {
    for seed in seeds() {
        let mut model = Model::new(seed);
        let (history, start, mut steps) = (model.project.history(&[]), model.tree(), Vec::new());
        for _ in 0..14 {
            let (before, notes) = (model.tree(), command(&history, || drop(model.call())));
            if notes.starts_with("change-") {
                steps.push((id_in(&notes, "change"), before));
            }
        }
        let kept = model.random.usize(..=steps.len());
        for (id, before) in steps.split_off(kept).iter().rev() {
            let report = undo(&history, Some(id)).unwrap();
            assert_same(&model.tree(), before, &format!("seed {seed}: {}{report}", model.story));
        }
        let (_, report) = undo_run(&history, false);
        assert_same(&model.tree(), &start, &format!("seed {seed}: {}{report}", model.story));
    }
}

#[test]
fn no_undo_loses_a_line_of_the_persons_unsaid() {
    for seed in seeds() {
        let mut model = Model::new(seed);
        let (history, mut wanted) = (model.project.history(&[]), model.lines());
        command(&history, || {});
        for _ in 0..14 {
            if model.random.u8(..4) == 0 {
                wanted.extend(model.person());
            } else {
                command(&history, || drop(model.call()));
            }
        }
        let (before, lines_before) = (model.tree(), model.lines());
        let (outcome, report) = undo_run(&history, seed % 2 == 0);
        let (context, lines) = (format!("seed {seed}: {}{report}", model.story), model.lines());
        if outcome.is_refused {
            assert_same(&model.tree(), &before, &context);
        } else if outcome.left.is_empty() {
            assert_eq!(wanted.difference(&lines).next(), None, "{context}");
        } else {
            let mut own = wanted.iter().filter(|line| line.starts_with("edit ") || line.starts_with("mine "));
            assert_eq!(own.find(|line| lines_before.contains(*line) && !lines.contains(*line)), None, "{context}");
        }
    }
}
