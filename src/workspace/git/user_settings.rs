//! The few of the person's git settings that commands and searches share. Credentials and their helpers are never among them.

use std::{
    env,
    ffi::OsString,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bstr::{BString, ByteSlice};
use gix_config::{
    File, Source,
    file::{Metadata, includes, init},
    path::interpolate,
};

use super::{
    RepositoryLayout,
    drivers::{Driver, is_true},
    read_repository_config, read_small_file,
};

const LINE_END_KEYS: [&str; 3] = ["autocrlf", "eol", "safecrlf"];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct UserGitSettings {
    pub name: Option<BString>,
    pub email: Option<BString>,
    /// `core.excludesFile` or its default, if that file exists.
    pub ignore_file: Option<PathBuf>,
    /// `core.attributesFile` or its default, if that file exists.
    pub attributes_file: Option<PathBuf>,
    /// Keys of the `core` section, with their values.
    pub line_ends: Vec<(&'static str, BString)>,
    pub drivers: Vec<Driver>,
    /// Of `commit` and `tag`, those that the person signs.
    pub signed: Vec<&'static str>,
    /// A sentence for each file that could not be read, and was passed over.
    pub problems: Vec<String>,
}

impl UserGitSettings {
    /// Reads the system's and the person's files, or only the file `instead`, with the includes that apply to
    /// `repository`. In `instead`, a relative path starts at its folder, so that the folder can be mounted anywhere.
    /// An `instead` that starts with `[` is the configuration itself.
    pub fn read(instead: Option<&Path>, repository: Option<&RepositoryLayout>) -> Self {
        Self::read_with(instead, repository, &|name| env::var_os(name))
    }

    pub(super) fn read_with(
        instead: Option<&Path>,
        repository: Option<&RepositoryLayout>,
        variable: &dyn Fn(&str) -> Option<OsString>,
    ) -> Self {
        let mut variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let text = instead.map(|text| text.as_os_str().as_bytes()).filter(|text| text.starts_with(b"["));
        let instead = if text.is_some() { None } else { instead.and_then(|file| std::path::absolute(file).ok()) };
        let home = variable("HOME").map(PathBuf::from);
        let xdg = variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(".config")));
        let mut files: Vec<PathBuf> = match &instead {
            Some(file) => vec![file.clone()],
            None if text.is_some() => Vec::new(),
            None => [Source::System, Source::Git, Source::User]
                .into_iter()
                .filter_map(|source| source.storage_location(&mut variable))
                .filter(|file| file.is_file())
                .collect(),
        };
        files.dedup();

        // `~user` is not expanded: that needs the host's NSS modules, which a static binary cannot load.
        let paths = interpolate::Context { git_install_dir: None, home_dir: home.as_deref(), home_for_user: None };
        let (mut config, mut problems) = (File::default(), Vec::new());
        match text.map(|text| File::from_bytes_no_includes(text, Metadata::api(), Default::default())) {
            Some(Ok(given)) => config = given,
            Some(Err(_)) => problems.push("MCP_GIT_CONFIG is not readable git configuration".to_owned()),
            None => {}
        }
        for file in files {
            if load(&file, repository, paths).and_then(|loaded| config.append(loaded).ok()).is_none() {
                problems
                    .push(format!("{} or a file that it includes is not readable git configuration", file.display()));
            }
        }
        let named_file = |key: &str, default: &str| {
            let path = match (config.path(key), &instead) {
                (Some(path), Some(file)) => file.parent()?.join(path.interpolate(paths).ok()?),
                (Some(path), None) => path.interpolate(paths).ok()?,
                (None, None) if text.is_none() => xdg.as_ref()?.join("git").join(default),
                (None, _) => return None,
            };
            (path.is_absolute() && path.is_file()).then_some(path)
        };
        // A key with no `=` is true.
        let line_end =
            |key| Some((key, config.string_implicit_by("core", None, key)?.unwrap_or_else(|| "true".into())));
        let is_signed = |kind: &&str| {
            config.string_implicit_by(*kind, None, "gpgSign").is_some_and(|value| value.is_none_or(|it| is_true(&it)))
        };
        Self {
            name: config.string("user.name"),
            email: config.string("user.email"),
            ignore_file: named_file("core.excludesFile", "ignore"),
            attributes_file: named_file("core.attributesFile", "attributes"),
            line_ends: LINE_END_KEYS.into_iter().filter_map(line_end).collect(),
            drivers: Driver::all_in(&config),
            signed: ["commit", "tag"].into_iter().filter(is_signed).collect(),
            problems,
        }
    }

    /// What is set, as a git configuration file. Any value stays one value, whatever it holds.
    pub fn to_config(&self) -> Vec<u8> {
        let user = [("name", &self.name), ("email", &self.email)];
        let user = user.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?.as_bytes())));
        let files = [("excludesFile", &self.ignore_file), ("attributesFile", &self.attributes_file)];
        let files = files.into_iter().filter_map(|(key, path)| Some((key, path.as_ref()?.as_os_str().as_bytes())));
        let core = files.chain(self.line_ends.iter().map(|(key, value)| (*key, value.as_bytes())));
        let mut text = [config_section("user", None, user), config_section("core", None, core)].concat();
        for Driver { section, name, values } in &self.drivers {
            text.extend(config_section(
                section,
                Some(name),
                values.iter().map(|(key, value)| (*key, value.as_bytes())),
            ));
        }
        for kind in &self.signed {
            text.extend(config_section(kind, None, [("gpgSign", "true".as_bytes())]));
        }
        text
    }
}

/// One file with its includes.
fn load(file: &Path, repository: Option<&RepositoryLayout>, paths: interpolate::Context<'_>) -> Option<File> {
    let mut config = File::from_path_no_includes(file.to_owned(), Source::User).ok()?;
    // `includeIf "hasconfig:remote.*.url:…"` asks about the repository's remotes. Nothing else of its file is taken.
    let local = repository.and_then(|repository| read_repository_config(&repository.common_dir, "config"));
    for remote in local.iter().filter_map(|local| local.sections_by_name("remote")).flatten() {
        for url in remote.values("url") {
            config.new_section("remote", "any").ok()?.push("url", url.as_bstr()).ok()?;
        }
    }
    let head = repository.and_then(|repository| read_small_file(&repository.git_dir, "HEAD")).unwrap_or_default();
    let conditional = includes::conditional::Context {
        git_dir: repository.map(|repository| repository.git_dir.as_path()),
        branch_name: head.strip_prefix(b"ref: ").and_then(|name| name.trim_ascii().as_bstr().try_into().ok()),
    };
    let includes = includes::Options::follow(paths, conditional);
    config.resolve_includes(init::Options { includes, ..Default::default() }).ok()?;
    Some(config)
}

/// A section of a git configuration file, or nothing if it has no entries. `subsection` must be one line.
pub fn config_section<'a>(
    name: &str,
    subsection: Option<&[u8]>,
    entries: impl IntoIterator<Item = (&'a str, &'a [u8])>,
) -> Vec<u8> {
    let quoted = |text: &[u8]| {
        let escaped = text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
        [b"\"", &escaped[..], b"\""].concat()
    };
    let mut body = Vec::new();
    for (key, value) in entries {
        body.extend([b"\t", key.as_bytes(), b" = ", &quoted(value), b"\n"].concat());
    }
    if body.is_empty() {
        return body;
    }
    let subsection = subsection.map(|text| [b" ", &quoted(text)[..]].concat()).unwrap_or_default();
    [b"[", name.as_bytes(), &subsection, b"]\n", &body].concat()
}
