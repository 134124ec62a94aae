//! The toolchains that a project's manifests ask for, and the image that has each.

use std::io::{self, Read};

use crate::{
    fs::{Dir, FileKind},
    text::escape::escape_name,
    workspace::policy::folder_rule,
};

const MAX_VERSION_FILE_BYTES: u64 = 64 << 10;

struct Toolchain {
    /// The tag of the workspace image that is built on it.
    tag: &'static str,
    program: &'static str,
    manifests: &'static [&'static str],
    /// Files that pin a version, each with what stands before the version on its line.
    pins: &'static [(&'static str, &'static str)],
    /// `{}` is the version.
    image: &'static str,
    default_version: &'static str,
}

const TOOLCHAINS: [Toolchain; 5] = [
    Toolchain {
        tag: "rust",
        program: "cargo",
        manifests: &["Cargo.toml"],
        pins: &[("rust-toolchain.toml", "channel"), ("rust-toolchain", "channel"), ("rust-toolchain", "")],
        image: "rust:{}-slim-bookworm",
        // The Dockerfile builds with this one, so it costs no second download.
        default_version: env!("CARGO_PKG_RUST_VERSION"),
    },
    Toolchain {
        tag: "go",
        program: "go",
        manifests: &["go.mod", "go.work"],
        // The version in `go.mod` is a minimum, and the images of old ones can no longer install packages.
        pins: &[],
        image: "golang:{}",
        default_version: "1",
    },
    Toolchain {
        tag: "maven",
        program: "mvn",
        manifests: &["pom.xml"],
        pins: &[(".java-version", "")],
        image: "maven:3-eclipse-temurin-{}",
        default_version: "21",
    },
    Toolchain {
        tag: "gradle",
        program: "gradle",
        manifests: &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"],
        pins: &[(".java-version", "")],
        image: "gradle:jdk{}",
        default_version: "21",
    },
    Toolchain {
        tag: "node",
        program: "npm",
        manifests: &["package.json"],
        pins: &[(".nvmrc", ""), (".node-version", "")],
        image: "node:{}",
        default_version: "lts",
    },
];

/// A toolchain that the project needs, and that the default image lacks.
#[derive(Debug, PartialEq, Eq)]
pub struct NeededToolchain {
    /// The path that gave it away, escaped.
    pub manifest: String,
    pub program: &'static str,
    base_image: String,
    tag: &'static str,
}

impl NeededToolchain {
    /// The name that [`Self::image_advice`] gives to the image.
    pub fn image_name(&self) -> String {
        format!("{}:{}", env!("CARGO_PKG_NAME"), self.tag)
    }

    /// How to get an image that has it, as lines for a person.
    pub fn image_advice(&self) -> String {
        let Self { manifest, program, base_image, tag } = self;
        let name = env!("CARGO_PKG_NAME");
        format!(
            "{manifest} needs {program}, which the default image lacks. In a checkout of {name}, run\n  \
             docker build --build-arg BASE_IMAGE={base_image} -t {name}:{tag} .\n\
             and add the option --image {name}:{tag}. Or use your own toolchains, with --local."
        )
    }
}

/// Looks in `root`, then in the folders directly below it, as in `backend/go.mod`. Each toolchain is named once.
pub fn needed_in(root: &Dir) -> Vec<NeededToolchain> {
    let mut needed: Vec<_> = TOOLCHAINS.iter().filter_map(|toolchain| toolchain.needed_in(root, "")).collect();
    let mut entries = root.entries().unwrap_or_default();
    entries.retain(|(name, kind)| {
        *kind == FileKind::Dir && !name.as_encoded_bytes().starts_with(b".") && !folder_rule(name).is_unsearched
    });
    entries.sort_by(|one, other| one.0.cmp(&other.0));
    for (name, _) in entries {
        let Ok(folder) = root.open_dir(&name) else { continue };
        let prefix = format!("{}/", escape_name(name));
        for toolchain in &TOOLCHAINS {
            if needed.iter().all(|known| known.tag != toolchain.tag) {
                needed.extend(toolchain.needed_in(&folder, &prefix));
            }
        }
    }
    needed
}

impl Toolchain {
    fn needed_in(&self, folder: &Dir, prefix: &str) -> Option<NeededToolchain> {
        let manifest = self.manifests.iter().find(|name| matches!(folder.stat(name), Ok(Some(_))))?;
        let pinned = self.pins.iter().find_map(|(file, key)| pinned_version(folder, file, key));
        let version = pinned.as_deref().unwrap_or(self.default_version);
        // Java's images are tagged by the major version alone.
        let is_java = matches!(self.tag, "maven" | "gradle");
        let version = if is_java { version.trim_start_matches("1.").split('.').next()? } else { version };
        Some(NeededToolchain {
            manifest: format!("{prefix}{manifest}"),
            program: self.program,
            base_image: self.image.replace("{}", version),
            tag: self.tag,
        })
    }
}

/// Digits and dots only: the result goes into a command line.
fn pinned_version(folder: &Dir, file: &str, key: &str) -> Option<String> {
    let text = io::read_to_string(folder.open_file(file).ok()?.0.take(MAX_VERSION_FILE_BYTES)).ok()?;
    let values = text.lines().filter_map(|line| line.trim_start_matches(['\u{feff}', ' ']).strip_prefix(key));
    let mut values = values
        .filter_map(|value| value.split(['#', '/']).next())
        .map(|value| value.trim_matches([' ', '\t', '=', '"', '\'', 'v']));
    let is_version =
        |value: &&str| value.split('.').all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()));
    values.find(is_version).map(str::to_owned)
}
