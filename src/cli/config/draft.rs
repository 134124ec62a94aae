//! A configuration while it is being worked out.

use std::path::{Path, PathBuf};

use crate::{
    error::{Failure, Result},
    fs::host,
    settings::{self, BadSetting, Settings},
};

#[derive(Debug)]
pub struct Draft {
    /// The server's variables, with their values.
    pub variables: Vec<(&'static str, String)>,
    /// Variables whose values must come from the client's environment, and never be printed.
    pub forwarded: Vec<String>,
    /// Paragraphs for the person.
    pub advice: Vec<String>,
    /// Whether nothing may be made on the disk.
    pub is_dry_run: bool,
}

impl Draft {
    /// Starts from the settings that the person gave and that mean the same inside a container.
    pub fn new(settings: &Settings) -> Self {
        let variables = settings.portable().map(|(name, value)| (name, value.to_owned())).collect();
        Self { variables, forwarded: Vec::new(), advice: Vec::new(), is_dry_run: false }
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.variables.retain(|(each, _)| *each != name);
        self.variables.push((name, value.into()));
    }

    /// Sets `name` unless the person has.
    pub fn set_default(&mut self, name: &'static str, value: &str) {
        if self.variables.iter().all(|(each, _)| *each != name) {
            self.set(name, value);
        }
    }

    pub fn advise(&mut self, advice: impl Into<String>) {
        self.advice.push(advice.into());
    }
}

/// The folders that the settings open to commands, as absolute paths, for each setting that names any.
pub fn allowed_folders(settings: &Settings) -> Result<Vec<(&'static str, Vec<String>)>> {
    let absolute = |name, folder: &PathBuf| match settings::in_container() || folder.exists() {
        true => path_text(&host::real_path(folder)),
        false => Err(BadSetting::new(name, format!("{folder:?} does not exist")).into()),
    };
    let named = settings.allowed_folders().into_iter().filter(|(_, folders)| !folders.is_empty());
    named
        .map(|(name, folders)| Ok((name, folders.iter().map(|each| absolute(name, each)).collect::<Result<_>>()?)))
        .collect()
}

pub fn path_text(path: &Path) -> Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.ok_or_else(|| Failure::new(format!("{} is not UTF-8, which a configuration cannot hold.", path.display())))
}

pub fn own_binary() -> Result<String> {
    path_text(&std::env::current_exe().map_err(|error| Failure::io("find", "this program", &error))?)
}
