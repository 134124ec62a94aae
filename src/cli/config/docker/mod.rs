//! A configuration that runs the image.

mod engine;
mod git;
mod mounts;

use std::{env, num::NonZero, path::Path};

use mounts::{Access, HostFolders, Mounts};
use rustix::process::{getgid, getuid};

use super::{
    clients::ServerCommand,
    draft::{Draft, allowed_folders, own_binary, path_text},
    options::ServerOptions,
    outer_git, packages,
};
use crate::{
    cli::toolchains,
    error::{Failure, Result},
    fs::Dir,
    hardening::ContainerLimits,
    settings::{self, Network, Settings},
    shell::find_program,
    workspace::{CONTAINER_ROOT, CONTAINER_STATE},
};

/// The `docker run` line for these settings. Creates the state folder, which Docker would give to root.
pub fn server(settings: &Settings, arguments: &ServerOptions, draft: &mut Draft) -> Result<ServerCommand> {
    if !arguments.publish.is_empty() && arguments.network.as_deref() == Some("none") {
        return Err(Failure::new("--publish needs a network, and --network none takes it away."));
    }
    if engine::is_remote() {
        draft.advise("DOCKER_HOST names another machine, and Docker looks for the mounted folders there.");
    }
    let user = container_user(arguments, draft);
    let HostFolders { project, state } = HostFolders::find(settings, &user, draft)?;
    let mut args: Vec<String> = ["run", "-i", "--rm"].map(Into::into).into();
    args.extend(limits().docker_flags());
    args.extend(["--user".to_owned(), user]);
    args.extend(arguments.network.iter().flat_map(|network| ["--network".to_owned(), network.clone()]));
    args.extend(arguments.publish.iter().flat_map(|port| ["-p".to_owned(), format!("127.0.0.1:{port}:{port}")]));
    if settings.command_network == Network::Listed && !arguments.publish.is_empty() {
        draft.set("MCP_RELAY_PORTS", arguments.publish.iter().map(u16::to_string).collect::<Vec<_>>().join(","));
    }

    let (mut mounts, root) = (Mounts::default(), Path::new(&project));
    let access = if settings.read_only { Access::ReadOnly } else { Access::Writable };
    match outer_git::find(settings, arguments, root, draft) {
        Some(repository) => git::mount_with_repository(root, &repository, access, &mut mounts, draft)?,
        None => mounts.add(&project, CONTAINER_ROOT, access),
    }
    mounts.add(&state, CONTAINER_STATE, Access::Writable);
    git::pass_user_settings(settings, root, &mut mounts, draft)?;
    packages::pass_files(settings, draft)?;
    for (name, folders) in allowed_folders(settings)? {
        let access = if name == "MCP_ALLOW_READ" { Access::ReadOnly } else { Access::Writable };
        folders.iter().for_each(|folder| mounts.add(folder, folder, access));
        draft.set(name, folders.join(":"));
    }
    args.extend(mounts.into_flags());

    args.extend(draft.variables.iter().flat_map(|(name, value)| ["-e".to_owned(), format!("{name}={value}")]));
    // Given without a value, Docker takes it from its own environment.
    args.extend(draft.forwarded.iter().flat_map(|name| ["-e".to_owned(), name.clone()]));
    args.push(arguments.image.clone().unwrap_or_else(default_image));
    if arguments.image.is_none() {
        advise_on_toolchains(root, draft);
    }
    // Desktop clients start servers with a bare PATH, and none of these variables.
    let found = if settings::in_container() { None } else { find_program("docker") };
    let mut command = path_text(&found.unwrap_or_else(|| "docker".into()))?;
    // Docker starts no second container with the same port, so `launch` leaves out those that are taken.
    if !arguments.publish.is_empty() && !settings::in_container() {
        args.splice(..0, ["launch".to_owned(), "--".to_owned(), command]);
        command = own_binary()?;
    }
    Ok(ServerCommand { command, args, env: engine::variables(), forwarded: draft.forwarded.clone() })
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// A release is built with the name under which its image is published.
pub fn default_image() -> String {
    let published = option_env!("AGENT_WORKSPACE_IMAGE").filter(|name| !name.is_empty());
    variable("AGENT_WORKSPACE_IMAGE").unwrap_or_else(|| published.unwrap_or(env!("CARGO_PKG_NAME")).to_owned())
}

/// Docker refuses a limit above the number of CPUs that it has.
fn limits() -> ContainerLimits {
    let present = std::thread::available_parallelism().map_or(1, NonZero::get) as f64;
    ContainerLimits { cpus: ContainerLimits::DESKTOP.cpus.min(present), ..ContainerLimits::DESKTOP }
}

fn container_user(arguments: &ServerOptions, draft: &mut Draft) -> String {
    if let Some(user) = &arguments.user {
        return user.clone();
    }
    if engine::is_rootless() {
        draft.advise("The engine is rootless, so the container runs as 0:0, which is you. --user chooses another.");
        return "0:0".to_owned();
    }
    let user = format!("{}:{}", getuid().as_raw(), getgid().as_raw());
    if settings::in_container() {
        draft.advise(format!("Assuming that {user} owns the project; if not, add --user \"$(id -u):$(id -g)\"."));
    }
    user
}

fn advise_on_toolchains(root: &Path, draft: &mut Draft) {
    let in_container = settings::in_container();
    let mounted = || if in_container { Dir::open_ambient(CONTAINER_ROOT.as_ref()).ok() } else { None };
    let Some(project) = Dir::open_ambient(root).ok().or_else(mounted) else { return };
    for needed in toolchains::needed_in(&project) {
        // A container cannot learn the name of its image.
        draft.advise(match in_container && find_program(needed.program).is_some() {
            true => {
                format!("{} needs {}. This image has it, so name it with --image.", needed.manifest, needed.program)
            }
            false => needed.image_advice(),
        });
    }
}
