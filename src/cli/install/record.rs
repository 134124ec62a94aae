//! What `install` did for one project. `uninstall` takes that back, and the other subcommands find the server by it.
//!
//! It names programs to run, so it lies where no command and no container can write: outside the state folder.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{additions::Addition, files};
use crate::{
    cli::config::{Client, ServerCommand},
    error::{Failure, Result},
    fs::host,
    settings::Settings,
    text::escape::escape_name,
    workspace::state_name,
};

/// Below the home folder whatever XDG's variables say, since clients do not hand those on.
pub const OWN_FOLDER: &str = concat!(".local/share/", env!("CARGO_PKG_NAME"));

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installation {
    pub root: PathBuf,
    /// Those of the server's settings that hold for the person's subcommands too.
    pub settings: Vec<(String, String)>,
    /// The one that was set up last comes last.
    pub clients: Vec<InstalledClient>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstalledClient {
    pub client: Client,
    pub server: ServerCommand,
    /// `None` for this binary.
    pub image: Option<String>,
    pub keeps_built_in_tools: bool,
    pub files: Vec<EditedFile>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EditedFile {
    pub path: PathBuf,
    pub additions: Vec<Addition>,
    /// The file and its folders, as far as they were not there before.
    pub made: Vec<PathBuf>,
    /// Whether git is told to ignore it.
    pub is_excluded: bool,
    pub original: Option<Original>,
}

/// A file's first text, if taking the additions back would not give its layout again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    pub text: String,
    /// Of what taking them back gives instead, as long as the person changes nothing.
    pub instead_of_hash: String,
}

pub fn home() -> Result<PathBuf> {
    let home = env::home_dir().filter(|home| home.is_absolute()).map(|home| host::real_path(&home));
    home.ok_or_else(|| Failure::new("There is no home folder.").hint("Set HOME."))
}

/// A file of the project at `root`, beside its record.
pub fn own_file(root: &Path, ending: &str) -> Result<PathBuf> {
    Ok(home()?.join(OWN_FOLDER).join("projects").join(format!("{}.{ending}", state_name(root))))
}

impl Installation {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), settings: Vec::new(), clients: Vec::new() }
    }

    pub fn of(root: &Path) -> Result<Option<Self>> {
        let Ok(path) = own_file(root, "json") else { return Ok(None) };
        match host::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map(Some).map_err(|error| {
                Failure::new(format!("{} is damaged: {error}.", escape_name(&path)))
                    .hint("Delete it, and run `install` again.")
            }),
            Err(_) => Ok(None),
        }
    }

    /// That of the folder that the person named, or else the nearest one from the current folder upwards.
    pub fn find(settings: &Settings) -> Result<Option<Self>> {
        match &settings.workspace_root {
            Some(root) => Self::of(&host::real_path(root)),
            None => host::real_path(Path::new(".")).ancestors().find_map(|root| Self::of(root).transpose()).transpose(),
        }
    }

    pub fn client(&self, client: Client) -> Option<&InstalledClient> {
        self.clients.iter().find(|each| each.client == client)
    }

    /// `settings`, with the server's where the person has given none.
    pub fn complete(&self, settings: &Settings) -> Result<Settings> {
        let mut settings = settings.or(&self.settings)?;
        settings.workspace_root = Some(self.root.clone());
        Ok(settings)
    }

    /// Without a client, there is no record.
    pub fn save(&self) -> Result<()> {
        let path = own_file(&self.root, "json")?;
        if self.clients.is_empty() {
            return files::remove(&path);
        }
        let text = serde_json::to_string_pretty(self).map_err(Failure::new)?;
        files::write(&path, text.as_bytes(), 0o600)
    }
}
