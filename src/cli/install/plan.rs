//! Works out, in memory, what the clients' files and the record become.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{
    additions::{self, Addition, INSTALLED, Kind},
    clients,
    document::Document,
    files::Files,
    git,
    program::{Program, portable_command},
    record::{EditedFile, Installation, InstalledClient, Original},
};
use crate::{
    cli::config::{self, Client, Draft, NAME, ServerCommand, ServerOptions, path_text},
    error::Result,
    fs::host,
    settings::{Settings, TABLE},
    workspace::{
        Workspace,
        git::{RepositoryKind, RepositoryLayout},
    },
};

/// These would keep the person from undoing, name what only a container has, or are about the server's own log.
const SERVER_ONLY: [&str; 6] =
    ["WORKSPACE_ROOT", "MCP_HOST_ROOT", "MCP_READ_ONLY", "MCP_GIT_CONFIG", "LOG_LEVEL", "MCP_LOG_FORMAT"];

/// What each file is to hold.
type Wanted = Vec<(PathBuf, Vec<Addition>)>;

pub struct Plan<'a> {
    settings: &'a Settings,
    pub installation: Installation,
    pub files: Files,
    /// Paragraphs for the person, each once.
    pub advice: Vec<String>,
    /// The files that git shares, and that are changed all the same.
    pub shared: Vec<PathBuf>,
}

/// How one client is to start the server.
pub struct Request<'a> {
    pub options: &'a ServerOptions,
    pub program: &'a Program,
    pub keeps_built_in_tools: bool,
    pub is_dry_run: bool,
}

impl<'a> Plan<'a> {
    pub fn new(settings: &'a Settings, installation: Installation) -> Self {
        let files = Files::new(&installation.root);
        Self { settings, installation, files, advice: Vec::new(), shared: Vec::new() }
    }

    pub fn add(&mut self, client: Client, request: &Request) -> Result<()> {
        let keeps_built_in_tools = request.keeps_built_in_tools && clients::has_hooks(client);
        let server = self.server(client, request)?;
        let (file, entry) = self.entry(client, &server)?;
        let mut wanted = vec![(file, vec![entry])];
        match self.other_settings(client, keeps_built_in_tools)? {
            (file, additions) if file == wanted[0].0 => wanted[0].1 = [additions, wanted[0].1.clone()].concat(),
            other => wanted.push(other),
        }
        let files = self.edit(client, wanted)?;
        let image = request.options.image.clone();
        self.installation.clients.push(InstalledClient { client, server, image, keeps_built_in_tools, files });
        Ok(())
    }

    /// Gives the files that change.
    pub fn remove(&mut self, client: Client) -> Result<Vec<PathBuf>> {
        let mut changed = Vec::new();
        for EditedFile { path, .. } in self.edit(client, Vec::new())? {
            if self.files.open(&path)?.is_changed() {
                changed.push(path);
            }
        }
        Ok(changed)
    }

    /// Whether Claude Desktop's one entry is that of another project.
    pub fn desktop_serves_another(&mut self) -> Result<bool> {
        let client = Client::ClaudeDesktop;
        let document = &self.files.open(&clients::entry_file(client, &self.installation.root)?)?.document;
        let ours = self.installation.client(client).map(|installed| json!(installed.server.args));
        Ok(document.get(client.entry_keys()).is_some_and(|entry| Some(&entry["args"]) != ours.as_ref()))
    }

    fn server(&mut self, client: Client, request: &Request) -> Result<ServerCommand> {
        let mut draft = Draft { is_dry_run: request.is_dry_run, ..Draft::new(self.settings) };
        clients::server_variables(client, self.settings, &mut draft);
        if clients::has_hooks(client) && request.options.image.is_some() {
            draft.set("MCP_HOST_ROOT", path_text(&self.installation.root)?);
        }
        let mut server = config::server_for(client, self.settings, request.options, &mut draft)?;
        request.program.make_lasting(&mut server)?;
        server.env.insert(INSTALLED.to_owned(), "1".into());

        draft.set("MCP_STATE_DIR", path_text(Workspace::open(self.settings)?.state().path())?);
        // Masking is the default anyway, and when asked for it also masks a piped patch, which then would not apply.
        draft.variables.retain(|(name, value)| !(*name == "MCP_SECRETS" && value.eq_ignore_ascii_case("mask")));
        draft.variables.retain(|(name, _)| TABLE.iter().any(|it| it.name == *name) && !SERVER_ONLY.contains(name));
        self.installation.settings =
            draft.variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        for advice in draft.advice {
            if !self.advice.contains(&advice) {
                self.advice.push(advice);
            }
        }
        Ok(server)
    }

    /// The entry names this machine's paths, unless it has to go into a file that git shares.
    fn entry(&self, client: Client, server: &ServerCommand) -> Result<(PathBuf, Addition)> {
        let root = &self.installation.root;
        let (mut file, mut keys) = (clients::entry_file(client, root)?, client.entry_keys().to_vec());
        let (root_text, mut is_portable) = (path_text(root)?, git::is_shared(root, &file));
        // Claude Code has a private place too, but only for a whole repository.
        let is_whole = RepositoryLayout::at(root).is_some_and(|it| it.kind == RepositoryKind::Plain);
        if is_portable && client == Client::ClaudeCode && is_whole {
            (file, keys) = (clients::claude_code_user_file()?, vec!["projects", &root_text, "mcpServers", NAME]);
            is_portable = false;
        }
        let mut command = server.clone();
        if is_portable {
            command = portable_command(client, server);
            command.env.insert(INSTALLED.to_owned(), "1".into());
        } else {
            client.check_literal(server)?;
        }
        let timeout = config::client_timeout(self.settings);
        let mut entry = client.entry(&command, timeout);
        for (key, value) in clients::entry_options(client, timeout).as_object().into_iter().flatten() {
            entry[key] = value.clone();
        }
        Ok((file, Addition::new(Kind::Entry, &keys, entry)))
    }

    fn other_settings(&self, client: Client, keeps_built_in_tools: bool) -> Result<(PathBuf, Vec<Addition>)> {
        let timeout = config::client_timeout(self.settings);
        clients::other_settings(client, &self.installation.root, keeps_built_in_tools, timeout)
    }

    /// Takes the client out of the record, and makes its files hold `wanted` in place of what they were given before.
    fn edit(&mut self, client: Client, wanted: Wanted) -> Result<Vec<EditedFile>> {
        let is_taken_over = client == Client::ClaudeDesktop
            && self.installation.client(client).is_some()
            && self.desktop_serves_another()?;
        let position = self.installation.clients.iter().position(|each| each.client == client);
        let mut earlier = match position.map(|index| self.installation.clients.remove(index)) {
            Some(_) if is_taken_over => Vec::new(),
            Some(installed) => installed.files,
            None => self.recognise(client)?,
        };
        let is_removal = wanted.is_empty();
        let mut edited = Vec::new();
        for (path, additions) in wanted {
            let known = earlier.iter().position(|file| file.path == path).map(|index| earlier.remove(index));
            edited.push(self.add_to(path, known, &additions)?);
        }
        for file in earlier {
            self.take_back(&file)?;
            if is_removal {
                edited.push(file);
            }
        }
        Ok(edited)
    }

    fn add_to(&mut self, path: PathBuf, known: Option<EditedFile>, wanted: &[Addition]) -> Result<EditedFile> {
        let (is_new, root) = (known.is_none(), &self.installation.root);
        let mut file = known.unwrap_or_else(|| EditedFile { path, ..EditedFile::default() });
        let document = &mut self.files.open(&file.path)?.document;
        let text = document.text();
        file.additions = additions::merge(document, wanted, &file.additions)?;
        if !file.path.exists() {
            file.made =
                host::real_path(&file.path).ancestors().take_while(|it| !it.exists()).map(Path::to_owned).collect();
        } else if is_new && file.path.starts_with(root) {
            let mut taken_back = document.clone();
            additions::merge(&mut taken_back, &[], &file.additions)?;
            if taken_back.text() != text {
                file.original = Some(Original { text, instead_of_hash: hash(&taken_back) });
            }
        }
        let is_shared = git::is_shared(root, &file.path);
        file.is_excluded = file.path.starts_with(root) && !is_shared;
        if is_shared {
            self.shared.push(file.path.clone());
        }
        Ok(file)
    }

    fn take_back(&mut self, file: &EditedFile) -> Result<()> {
        let open = self.files.open(&file.path)?;
        additions::merge(&mut open.document, &[], &file.additions)?;
        if let Some(original) = &file.original
            && hash(&open.document) == original.instead_of_hash
        {
            open.document = Document::parse(&file.path, &original.text)?;
        }
        open.disposable.extend(file.made.iter().cloned());
        Ok(())
    }

    /// What an `install` wrote whose record is not at hand, as after the project was moved.
    fn recognise(&mut self, client: Client) -> Result<Vec<EditedFile>> {
        let path = clients::entry_file(client, &self.installation.root)?;
        // A file that is refused here is refused again if it is to be changed.
        let entry = self.files.open(&path).ok().and_then(|file| file.document.get(client.entry_keys()).cloned());
        let Some(entry) = entry.filter(additions::is_installed) else { return Ok(Vec::new()) };
        // Through a link, it may be the entry that another client has just been given.
        let mut recorded = self.installation.clients.iter().flat_map(|other| &other.files);
        let is_anothers = recorded.any(|file| host::real_path(&file.path) == host::real_path(&path));
        if client == Client::ClaudeDesktop || is_anothers {
            return Ok(Vec::new());
        }
        let mut files: Vec<EditedFile> = Vec::new();
        let entry = (path, vec![Addition::new(Kind::Entry, client.entry_keys(), entry)]);
        for (path, additions) in [entry, self.other_settings(client, false)?, self.other_settings(client, true)?] {
            if files.last().is_none_or(|file| file.path != path) {
                let made = path.ancestors().take_while(|it| *it != self.installation.root).take(2).map(Path::to_owned);
                files.push(EditedFile { made: made.collect(), path, ..EditedFile::default() });
            }
            let Some(file) = files.last_mut() else { continue };
            for addition in additions.iter().flat_map(|each| each.containers().chain([each.clone()])) {
                if !file.additions.contains(&addition) {
                    file.additions.push(addition);
                }
            }
        }
        Ok(files)
    }

    /// The record comes first, so that `uninstall` can clear up after a failure.
    pub fn carry_out(&self) -> Result<()> {
        self.installation.save()?;
        git::exclude(&self.installation)?;
        self.files.save()
    }

    /// Here the record goes last, for the same reason.
    pub fn carry_out_removal(&self) -> Result<()> {
        self.files.save()?;
        git::exclude(&self.installation)?;
        self.installation.save()
    }
}

fn hash(document: &Document) -> String {
    blake3::hash(document.text().as_bytes()).to_string()
}
