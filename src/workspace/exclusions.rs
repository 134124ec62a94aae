//! A list of globs that name paths as a `.gitignore` at the root would, with `{a,b}` too.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};

#[derive(Debug)]
pub struct Exclusions {
    globs: GlobSet,
    /// One for each glob.
    rules: Vec<Rule>,
}

#[derive(Debug)]
struct Rule {
    /// It starts with `!`.
    is_exception: bool,
    /// It ends in `/`.
    is_for_folders: bool,
}

impl Exclusions {
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let (mut globs, mut rules) = (GlobSet::builder(), Vec::new());
        for pattern in patterns {
            rules.push(Rule { is_exception: pattern.starts_with('!'), is_for_folders: pattern.ends_with('/') });
            let pattern = pattern.trim_start_matches('!').trim_end_matches('/');
            let mut glob = match pattern.contains('/') {
                true => pattern.trim_start_matches("./").trim_start_matches('/').to_owned(),
                false => format!("**/{pattern}"),
            };
            // `out/**` names what is in the folder, and not the folder.
            if glob.ends_with("/**") {
                glob.push_str("/*");
            }
            globs.add(GlobBuilder::new(&glob).literal_separator(true).allow_unclosed_class(true).build()?);
        }
        Ok(Self { globs: globs.build()?, rules })
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The last glob that matches decides. `path` starts at the root, and the folders above it are not looked at.
    pub fn excludes(&self, path: &Path, is_dir: bool) -> bool {
        let matching = self.globs.matches(path).into_iter().map(|index| &self.rules[index]);
        matching.rev().find(|rule| is_dir || !rule.is_for_folders).is_some_and(|rule| !rule.is_exception)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_mean_what_they_would_in_a_gitignore() {
        let patterns = ["*.{log,tmp}", "!keep.log", "data/", "./top", "/docs/*.pdf", "out/**"].map(String::from);
        let exclusions = Exclusions::new(&patterns).unwrap();
        for (path, is_dir, wanted) in [
            ("a/b.tmp", false, true),
            ("a/keep.log", false, false),
            ("a/data", true, true),
            ("a/data", false, false),
            ("top", false, true),
            ("a/top", false, false),
            ("docs/a.pdf", false, true),
            ("docs/a/b.pdf", false, false),
            ("out", true, false),
            ("out/a/b", false, true),
        ] {
            assert_eq!(exclusions.excludes(Path::new(path), is_dir), wanted, "{path}");
        }
    }
}
