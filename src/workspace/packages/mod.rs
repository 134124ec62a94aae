//! The person's package indexes, as their package managers' files name them. Commands have another `HOME`, and without
//! these an install would ask the public index for a private package's name.

mod addresses;
mod formats;
mod lines;
mod maven;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use formats::{Credentials, Format};
use parking_lot::Mutex;

use crate::{
    fs::{FileKind, Stat, host},
    settings::Settings,
};

/// Variables that name an index, or what must not be asked of the public one.
#[rustfmt::skip]
pub const INDEX_VARIABLES: [&str; 15] = [
    "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL", "NPM_CONFIG_REGISTRY", "npm_config_registry", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER",
    "GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB",
];

/// One file of a package manager's.
struct Kind {
    /// From the home folder.
    path: &'static str,
    /// The variables that name another file in its place.
    variables: &'static [&'static str],
    /// Where it lies on macOS, or lay in the past.
    elsewhere: Option<&'static str>,
    format: Format,
}

const fn kind(path: &'static str, variables: &'static [&'static str], format: Format) -> Kind {
    Kind { path, variables, elsewhere: None, format }
}

/// `.netrc` is last, since the others say which of its entries are wanted.
const KINDS: [Kind; 14] = [
    kind(".pip/pip.conf", &[], Format::Pip),
    Kind {
        elsewhere: Some("Library/Application Support/pip/pip.conf"),
        ..kind(".config/pip/pip.conf", &["PIP_CONFIG_FILE"], Format::Pip)
    },
    kind(".config/uv/uv.toml", &["UV_CONFIG_FILE"], Format::Uv),
    kind(".npmrc", &["NPM_CONFIG_USERCONFIG", "npm_config_userconfig"], Format::Npm),
    kind(".yarnrc", &[], Format::Npm),
    kind(".yarnrc.yml", &[], Format::Yarn),
    Kind { elsewhere: Some(".cargo/config"), ..kind(".cargo/config.toml", &[], Format::Cargo) },
    Kind { elsewhere: Some(".cargo/credentials"), ..kind(".cargo/credentials.toml", &[], Format::Cargo) },
    Kind { elsewhere: Some("Library/Application Support/go/env"), ..kind(".config/go/env", &["GOENV"], Format::Go) },
    kind(".m2/settings.xml", &[], Format::Maven),
    kind(".condarc", &["CONDARC"], Format::Conda),
    kind(".gemrc", &[], Format::Gem),
    kind(".bundle/config", &[], Format::Gem),
    kind(".netrc", &["NETRC"], Format::Netrc),
];

/// The variables that move a folder of the home.
const FOLDER_VARIABLES: [(&str, &str); 2] = [("XDG_CONFIG_HOME", ".config/"), ("CARGO_HOME", ".cargo/")];

/// What one of the person's files says about indexes, and nothing else of it.
#[derive(Debug)]
pub struct PackageFile {
    /// From the home folder.
    pub path: &'static str,
    pub text: String,
    pub without_credentials: String,
}

impl PackageFile {
    pub fn has_credentials(&self) -> bool {
        self.text != self.without_credentials
    }
}

#[derive(Debug, Default)]
pub struct PackageConfig {
    pub files: Vec<PackageFile>,
    /// A sentence for each file that could not be read, and was passed over.
    pub problems: Vec<String>,
}

impl PackageConfig {
    /// The hosts of all indexes, in lower case and without ports.
    pub fn hosts(&self) -> BTreeSet<String> {
        let in_files = self.files.iter().map(|file| file.text.clone());
        in_files.chain(index_variables()).flat_map(|text| addresses::hosts(&text)).collect()
    }

    /// As `MCP_PACKAGE_CONFIG` takes it.
    pub fn to_json(&self, with_credentials: bool) -> String {
        let text = |file: &PackageFile| if with_credentials { &file.text } else { &file.without_credentials }.clone();
        let files: BTreeMap<_, _> = self.files.iter().map(|file| (file.path, text(file))).collect();
        serde_json::json!(files).to_string()
    }

    fn add(&mut self, kind: &Kind, text: &str, passed: &[String]) {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let netrc_hosts = if kind.format == Format::Netrc { self.netrc_hosts() } else { BTreeSet::new() };
        let credentials = Credentials { passed, netrc_hosts };
        let (Some(text), Some(bare)) = (kind.format.keep(&text, Some(&credentials)), kind.format.keep(&text, None))
        else {
            return self
                .problems
                .push(format!("~/{} is not well-formed, so commands lack its package index", kind.path));
        };
        if !text.is_empty() {
            self.files.push(PackageFile {
                path: kind.path,
                text,
                without_credentials: addresses::without_users(&bare),
            });
        }
    }

    /// pip, uv and Go look there for an index's password.
    fn netrc_hosts(&self) -> BTreeSet<String> {
        let uses_netrc = |path: &str| {
            KINDS.iter().any(|kind| kind.path == path && matches!(kind.format, Format::Pip | Format::Uv | Format::Go))
        };
        let in_files = self.files.iter().filter(|file| uses_netrc(file.path)).map(|file| file.text.clone());
        in_files.chain(index_variables()).flat_map(|text| addresses::hosts(&text)).collect()
    }
}

fn index_variables() -> impl Iterator<Item = String> {
    INDEX_VARIABLES.into_iter().filter_map(|name| env::var(name).ok())
}

/// The variables that name one of the files.
pub fn file_variables() -> impl Iterator<Item = &'static str> {
    KINDS.iter().flat_map(|kind| kind.variables).copied()
}

/// Each file that is there, for each of [`KINDS`] or for `MCP_PACKAGE_CONFIG`.
type Sources = Vec<Option<(PathBuf, Stat)>>;

/// Reads the files again only once one has changed.
#[derive(Debug)]
pub struct PackageConfigReader {
    /// `MCP_PACKAGE_CONFIG`.
    instead: Option<PathBuf>,
    /// `MCP_PASS_ENV`.
    passed: Vec<String>,
    last: Mutex<Option<(Sources, Arc<PackageConfig>)>>,
}

impl PackageConfigReader {
    pub fn new(settings: &Settings) -> Self {
        Self { instead: settings.package_config.clone(), passed: settings.pass_env.clone(), last: Mutex::default() }
    }

    /// The same `Arc` for as long as nothing has changed.
    pub fn read(&self) -> Arc<PackageConfig> {
        let sources = match &self.instead {
            Some(file) => vec![existing(file.clone())],
            None => KINDS.iter().map(find).collect(),
        };
        let mut last = self.last.lock();
        if let Some((_, config)) = last.as_ref().filter(|(earlier, _)| *earlier == sources) {
            return Arc::clone(config);
        }
        let config = Arc::new(match &self.instead {
            Some(given) => self.read_given(given),
            None => self.read_files(&sources),
        });
        *last = Some((sources, Arc::clone(&config)));
        config
    }

    fn read_files(&self, sources: &Sources) -> PackageConfig {
        let mut config = PackageConfig::default();
        for (kind, source) in KINDS.iter().zip(sources) {
            let Some((path, _)) = source else { continue };
            match host::read_text(path) {
                Ok(text) => config.add(kind, &text, &self.passed),
                Err(_) => config.problems.push(format!("{} cannot be read for its package index", path.display())),
            }
        }
        config
    }

    fn read_given(&self, given: &Path) -> PackageConfig {
        let (mut config, text) = (PackageConfig::default(), given.as_os_str().as_bytes());
        let json = if text.starts_with(b"{") { text.to_vec() } else { host::read(given).unwrap_or_default() };
        let Ok(mut texts) = serde_json::from_slice::<BTreeMap<String, String>>(&json) else {
            let problem =
                "MCP_PACKAGE_CONFIG is not readable JSON, so commands lack your package indexes; run `config`";
            return PackageConfig { problems: vec![problem.to_owned()], ..config };
        };
        for kind in &KINDS {
            if let Some(text) = texts.remove(kind.path) {
                config.add(kind, &text, &self.passed);
            }
        }
        config.problems.extend(texts.keys().map(|path| format!("MCP_PACKAGE_CONFIG has the unknown file {path:?}")));
        config
    }
}

fn find(kind: &Kind) -> Option<(PathBuf, Stat)> {
    let variable = |name: &str| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    if let Some(named) = kind.variables.iter().copied().find_map(variable) {
        return existing(named);
    }
    let in_home = |path: &str| {
        let moved = |(name, folder): (&str, &str)| Some(variable(name)?.join(path.strip_prefix(folder)?));
        FOLDER_VARIABLES.into_iter().find_map(moved).or_else(|| Some(variable("HOME")?.join(path)))
    };
    [kind.path].into_iter().chain(kind.elsewhere).filter_map(in_home).find_map(existing)
}

fn existing(path: PathBuf) -> Option<(PathBuf, Stat)> {
    let stat = Stat::from(rustix::fs::stat(&path).ok()?);
    if stat.kind == FileKind::File { Some((path, stat)) } else { None }
}
