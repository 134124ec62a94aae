//! Whether the server runs in an image, and in which.

use std::path::Path;

use super::{git_hooks, process};
use crate::{
    cli::{
        config::{ServerOptions, default_image},
        toolchains,
    },
    error::{Failure, Result},
    fs::Dir,
    text::escape::escape_name,
};

/// Prints those of its arguments that are no program.
const FIND_MISSING: &str = r#"for name; do command -v "$name" >/dev/null || printf '%s\n' "$name"; done"#;

#[derive(Debug)]
pub struct Choice {
    /// With `local` or `image` set.
    pub options: ServerOptions,
    /// Why no image is used, or what the one in use lacks.
    pub remark: Option<String>,
}

impl Choice {
    pub fn this_binary(options: &ServerOptions, remark: Option<String>) -> Self {
        Self { options: ServerOptions { local: true, image: None, ..options.clone() }, remark }
    }

    fn image(options: &ServerOptions, image: &str, remark: Option<String>) -> Self {
        Self { options: ServerOptions { image: Some(image.to_owned()), ..options.clone() }, remark }
    }
}

/// Whether the person has asked for something that only a container gives.
pub fn is_demanded(options: &ServerOptions) -> bool {
    options.image.is_some()
        || options.user.is_some()
        || !options.publish.is_empty()
        || options.network.as_ref().is_some_and(|network| network != "none")
}

/// Takes the first image that is here and has every program that the project needs. It pulls none.
pub fn choose(options: &ServerOptions, root: &Path) -> Result<Choice> {
    if options.local {
        return Ok(Choice::this_binary(options, None));
    }
    let toolchains = Dir::open_ambient(root).map(|dir| toolchains::needed_in(&dir)).unwrap_or_default();
    let mut needs: Vec<_> = toolchains.iter().map(|it| (it.program.to_owned(), it.manifest.clone())).collect();
    needs.extend(git_hooks::programs(root));
    let first = options.image.clone().unwrap_or_else(default_image);
    let lack = lack_of(&first, &needs);
    if lack == Ok(None) {
        return Ok(Choice::image(options, &first, None));
    }
    if options.image.is_none() {
        let mut others = toolchains.iter().map(toolchains::NeededToolchain::image_name);
        if let Some(image) = others.find(|image| lack_of(image, &needs) == Ok(None)) {
            return Ok(Choice::image(options, &image, None));
        }
    }
    let name = escape_name(&first);
    match (lack, is_demanded(options)) {
        (Ok(lack), true) => {
            let remark = lack.map(|lack| format!("The image lacks {lack}. That will not run; with --local it does."));
            Ok(Choice::image(options, &first, remark))
        }
        (Ok(lack), false) => Ok(Choice::this_binary(options, lack.map(|it| format!("The image {name} lacks {it}.")))),
        (Err(reason), true) => Err(Failure::new(format!("Cannot use the image {name}: {reason}."))
            .hint("Build or pull it, or run this binary with --local.")),
        (Err(reason), false) => {
            Ok(Choice::this_binary(options, Some(format!("The image {name} is not used: {reason}."))))
        }
    }
}

/// What `image` lacks of `needs`, in words. Fails if it cannot be run.
fn lack_of(image: &str, needs: &[(String, String)]) -> Result<Option<String>, String> {
    let docker = || process::command("docker");
    let found = process::output(docker().args(["image", "inspect", "--format", "{{.Id}}", "--", image]), "");
    match found.code {
        Some(0) if needs.is_empty() => return Ok(None),
        Some(0) => {}
        _ if found.complaint.contains("No such image") => return Err("it is not on this machine".to_owned()),
        _ => return Err(found.complaint),
    }
    let mut search = docker();
    search.args(["run", "--rm", "--network=none", "--cap-drop=ALL", "--read-only", "--entrypoint=sh", "--", image]);
    let missing = process::output(search.args(["-c", FIND_MISSING, "sh"]).args(needs.iter().map(|need| &need.0)), "");
    if missing.code != Some(0) {
        return Err(missing.complaint);
    }
    let mut lacks: Vec<_> =
        needs.iter().filter(|(program, _)| missing.stdout.lines().any(|it| it == program)).collect();
    // A hook may try several runners in turn.
    lacks.dedup_by_key(|(_, user)| user.clone());
    let lacks: Vec<_> = lacks.iter().map(|(program, user)| format!("{} for {user}", escape_name(program))).collect();
    Ok(if lacks.is_empty() { None } else { Some(lacks.join(", and ")) })
}
