//! What a container gets of the host's folders.

use std::path::{Path, PathBuf};

use crate::{
    cli::config::draft::{Draft, path_text},
    error::{Failure, Result},
    fs::{Stat, host},
    settings::{self, Settings},
    text::escape::shell_word,
    workspace::{CONTAINER_ROOT, Workspace, state_name},
};

/// The line that runs `config` from the image. With the home folder in sight, it finds the project's toolchains, its
/// repository and the git settings.
pub fn config_from_the_image() -> String {
    let image = super::default_image();
    format!(
        r#"docker run --rm --user "$(id -u):$(id -g)" -e HOME -v "$HOME:$HOME:ro" {image} config --client NAME --workspace "$PWD""#
    )
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    Writable,
}

/// Arguments of `docker run`. Docker mounts the shallower targets first, whatever their order here.
#[derive(Debug, Default)]
pub struct Mounts(Vec<String>);

impl Mounts {
    /// `source` is a path on the host, or the name of a volume.
    pub fn add(&mut self, source: &str, target: &str, access: Access) {
        let is_read_only = access == Access::ReadOnly;
        // `-v` splits at colons. `--mount` is a line of CSV, which can quote anything.
        if source.starts_with('/') && source.contains(':') {
            let [source, target] = [source, target].map(|path| path.replace('"', "\"\""));
            let mode = if is_read_only { ",readonly" } else { "" };
            self.0.extend(["--mount".to_owned(), format!("type=bind,\"source={source}\",\"target={target}\"{mode}")]);
        } else {
            self.0.extend(["-v".to_owned(), format!("{source}:{target}{}", if is_read_only { ":ro" } else { "" })]);
        }
    }

    /// Mounts `path` where it is on the host.
    pub fn add_in_place(&mut self, path: &Path, access: Access) -> Result<()> {
        let path = path_text(path)?;
        self.add(&path, &path, access);
        Ok(())
    }

    pub fn into_flags(self) -> Vec<String> {
        self.0
    }
}

/// The two mounts that every container has, as the host names them.
#[derive(Debug)]
pub struct HostFolders {
    pub project: String,
    /// A path, or the name of a volume.
    pub state: String,
}

impl HostFolders {
    pub fn find(settings: &Settings, user: &str, draft: &mut Draft) -> Result<Self> {
        if settings::in_container() {
            Self::as_given(settings, draft)
        } else {
            Self::on_this_machine(settings, user, draft)
        }
    }

    /// The project and its usual state folder, where `history` and `undo` look.
    fn on_this_machine(settings: &Settings, user: &str, draft: &mut Draft) -> Result<Self> {
        let workspace = Workspace::open(settings)?;
        let state = workspace.state();
        let folders = Self { project: path_text(workspace.root_path())?, state: path_text(state.path())? };
        if draft.is_dry_run {
            return Ok(folders);
        }
        // Left to Docker, the folder would belong to root.
        let dir = state.open().map_err(|error| Failure::io("create", state.path().display(), &error))?;
        let owner = Stat::of(&dir).ok().map(|stat| stat.uid);
        match user.split(':').next().and_then(|uid| uid.parse().ok()) {
            uid if uid.is_none() || uid == owner => {}
            Some(0) => draft.advise(
                "As 0:0 the container is you under rootless Docker or Podman. Under any other engine it can write \
                 neither the project nor its history: there, leave --user out.",
            ),
            uid => {
                let is_empty = dir.entries().is_ok_and(|entries| entries.is_empty());
                if !is_empty || std::os::unix::fs::fchown(&*dir, uid, None).is_err() {
                    let (user, state) = (shell_word(user), shell_word(state.path()));
                    draft.advise(format!(
                        "The container cannot keep a history until you run: sudo chown -R {user} {state}"
                    ));
                }
            }
        }
        Ok(folders)
    }

    /// Inside the image, paths are the host's and may be out of sight. The state goes into a volume unless one is given.
    fn as_given(settings: &Settings, draft: &mut Draft) -> Result<Self> {
        let given = settings.workspace_root.clone().filter(|root| root != Path::new(CONTAINER_ROOT));
        let root =
            given.or_else(|| mounted_from(draft)).filter(|root| is_absolute_on_some_host(root)).ok_or_else(|| {
                Failure::new("From inside the image, the project's absolute path on the host must be given.")
                    .hint(config_from_the_image())
            })?;
        let state = match &settings.state_dir {
            Some(state) if is_absolute_on_some_host(state) => {
                draft.advise(format!("Create {} first: left to Docker, it would belong to root.", shell_word(state)));
                path_text(state)?
            }
            Some(_) => return Err(Failure::new("--state-dir must be an absolute path on the host.")),
            None => format!("{}-{}", env!("CARGO_PKG_NAME"), state_name(&root)),
        };
        Ok(Self { project: path_text(&root)?, state })
    }
}

fn is_absolute_on_some_host(path: &Path) -> bool {
    matches!(path.as_os_str().as_encoded_bytes(), [b'/', ..] | [_, b':', b'\\' | b'/', ..])
}

/// Where `/workspace` was mounted from. This is a path within its file system, which is not always the host's path.
fn mounted_from(draft: &mut Draft) -> Option<PathBuf> {
    let source = host::mount_source(CONTAINER_ROOT)?;
    draft.advise(format!(
        "Assuming that the project is {} on the host; if not, add --workspace \"$PWD\".",
        source.display()
    ));
    Some(source)
}
