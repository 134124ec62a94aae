//! Image references, and the list of those that are allowed. Both are compared by their parts, never as text.

use std::{fmt, str::FromStr};

use crate::settings::BadSetting;

const HUB: &str = "docker.io";
const MAX_REFERENCE_BYTES: usize = 512;

/// `[REGISTRY/]PATH[:TAG][@DIGEST]`, with Docker's defaults for the registry and the path filled in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ImageReference {
    registry: String,
    path: String,
    tag: Option<String>,
    pub digest: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("expected an image such as python:3.14-slim or ghcr.io/owner/name@sha256:DIGEST")]
pub struct BadImageReference;

impl FromStr for ImageReference {
    type Err = BadImageReference;

    fn from_str(text: &str) -> Result<Self, BadImageReference> {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let (registry, name) = match name.split_once('/') {
            Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
            _ => (HUB, name),
        };
        let (path, tag) = name.split_once(':').map_or((name, None), |(path, tag)| (path, Some(tag)));
        let is_path = path.split('/').all(|part| is_word(part, "._-") && part == part.to_ascii_lowercase());
        let is_tag = |tag: &str| (1..=128).contains(&tag.len()) && is_made_of(tag, "._-");
        if !(text.len() <= MAX_REFERENCE_BYTES && is_path && tag.is_none_or(is_tag) && digest.is_none_or(is_digest)) {
            return Err(BadImageReference);
        }
        let registry = parse_registry(registry).ok_or(BadImageReference)?;
        let path = if registry == HUB && !path.contains('/') { format!("library/{path}") } else { path.to_owned() };
        Ok(Self { registry, path, tag: tag.map(str::to_owned), digest: digest.map(str::to_owned) })
    }
}

fn is_made_of(text: &str, marks: &str) -> bool {
    text.chars().all(|each| each.is_ascii_alphanumeric() || marks.contains(each))
}

/// Letters and digits, with `marks` between them.
fn is_word(text: &str, marks: &str) -> bool {
    let is_plain = |each: char| each.is_ascii_alphanumeric();
    text.starts_with(is_plain) && text.ends_with(is_plain) && is_made_of(text, marks)
}

fn is_digest(text: &str) -> bool {
    let is_hex = |hex: &str| hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix("sha256:").is_some_and(|hex| hex.len() == 64 && is_hex(hex))
}

fn parse_registry(text: &str) -> Option<String> {
    let (host, port) = text.split_once(':').unwrap_or((text, "0"));
    (is_word(host, ".-") && is_made_of(port, "") && port.parse::<u16>().is_ok()).then(|| {
        let registry = text.to_ascii_lowercase();
        if matches!(&*registry, "index.docker.io" | "registry-1.docker.io") { HUB.to_owned() } else { registry }
    })
}

impl ImageReference {
    /// The project's own image, which is built locally.
    pub fn project() -> Self {
        let path = concat!("library/", env!("CARGO_PKG_NAME")).to_owned();
        Self { registry: HUB.to_owned(), path, tag: None, digest: None }
    }

    pub fn registry(&self) -> &str {
        &self.registry
    }

    /// Whether both name one repository, whatever their tags.
    pub fn shares_name(&self, other: &Self) -> bool {
        self.registry == other.registry && self.path == other.path
    }

    /// Whether both ask the engine for the same thing.
    pub fn is_same_image(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }

    /// A digest decides alone, so a tag beside it counts for nothing.
    fn deciding_tag(&self) -> Option<&str> {
        self.digest.is_none().then(|| self.tag.as_deref().unwrap_or("latest"))
    }
}

/// In full, so that the engine cannot take it for an image id, or for all of a repository's tags.
impl fmt::Display for ImageReference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.registry, self.path)?;
        self.deciding_tag().iter().try_for_each(|tag| write!(out, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(out, "@{digest}"))
    }
}

#[derive(Debug)]
pub struct ImageAllowList(Vec<ImageRule>);

#[derive(Debug)]
enum ImageRule {
    Registry(String),
    /// A repository, and all below it.
    Prefix(ImageReference),
    Exactly(ImageReference),
    Digest(String),
}

impl ImageAllowList {
    pub fn new(entries: &[String]) -> Result<Self, BadSetting> {
        let rule = |entry: &String| {
            let problem = format!("expected a registry, a repository prefix, an image or a digest, not {entry:?}");
            ImageRule::parse(entry).ok_or_else(|| BadSetting::new("MCP_ALLOWED_REGISTRIES", problem))
        };
        entries.iter().map(rule).collect::<Result<_, _>>().map(Self)
    }

    pub fn admits(&self, image: &ImageReference) -> bool {
        self.0.iter().any(|rule| match rule {
            ImageRule::Registry(registry) => image.registry == *registry,
            ImageRule::Prefix(prefix) => {
                // docker.io/NAME is an official image, or an owner.
                let owner = if prefix.registry == HUB { prefix.path.strip_prefix("library/") } else { None };
                let is_above = |path: &str| image.path.strip_prefix(path).is_some_and(|rest| rest.starts_with('/'));
                image.shares_name(prefix)
                    || (image.registry == prefix.registry && is_above(owner.unwrap_or(&prefix.path)))
            }
            ImageRule::Exactly(allowed) => image.is_same_image(allowed),
            ImageRule::Digest(digest) => image.digest.as_ref() == Some(digest),
        })
    }
}

impl ImageRule {
    fn parse(entry: &str) -> Option<Self> {
        if entry.starts_with("sha256:") {
            return is_digest(entry).then(|| Self::Digest(entry.to_owned()));
        }
        let name = entry.strip_suffix('/').unwrap_or(entry);
        let host = name.split(':').next()?;
        // Without a slash, node:22 is an image; registry:5000/ is a registry.
        if !name.contains('/') && (host.contains('.') || host == "localhost" || (name != entry && name != host)) {
            return parse_registry(name).map(Self::Registry);
        }
        let image: ImageReference = name.parse().ok()?;
        Some(if image.tag.is_none() && image.digest.is_none() { Self::Prefix(image) } else { Self::Exactly(image) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_digests(text: &str) -> String {
        text.replace("#a", &format!("sha256:{}", "a".repeat(64))).replace("#b", &format!("sha256:{}", "b".repeat(64)))
    }

    #[test]
    fn references_are_completed_as_docker_does() {
        for (given, full) in [
            ("debian", "docker.io/library/debian:latest"),
            ("index.docker.io/python:3.14-slim", "docker.io/library/python:3.14-slim"),
            ("owner/name", "docker.io/owner/name:latest"),
            ("localhost:5000/a/b_c:V1", "localhost:5000/a/b_c:V1"),
            ("GHCR.io/a/b:1@#a", "ghcr.io/a/b@#a"),
            ("d9fe631ca70d", "docker.io/library/d9fe631ca70d:latest"),
        ] {
            assert_eq!(with_digests(given).parse::<ImageReference>().unwrap().to_string(), with_digests(full));
        }
        for bad in ["", "A", "a b", "a:", "a//b", "a/../b", "a?b=c", "a@sha256:12", "https://a.io/b", "a.io:x/b", "é"]
        {
            assert!(bad.parse::<ImageReference>().is_err(), "{bad}");
        }
    }

    #[test]
    fn the_list_compares_whole_parts() {
        for (entry, image, allowed) in [
            ("docker.io", "python:3", true),
            ("docker.io", "docker.io.example.com/python", false),
            ("docker.io", "example.com/docker.io/python", false),
            ("ghcr.io", "ghcr.io:8443/a/b", false),
            ("ghcr.io/team", "ghcr.io/team/a/b:1", true),
            ("ghcr.io/team/", "ghcr.io/team-b/a", false),
            ("docker.io/team", "team/a", true),
            ("docker.io/library", "debian", true),
            ("docker.io/library", "team/a", false),
            ("python", "python:3", true),
            ("python", "python2", false),
            ("node:22", "node:22", true),
            ("node:22", "node:20", false),
            ("node:22", "node:22@#a", false),
            ("registry:5000/", "registry:5000/a", true),
            ("ghcr.io/a/b@#a", "ghcr.io/a/b:any@#a", true),
            ("ghcr.io/a/b@#a", "ghcr.io/a/b@#b", false),
            ("ghcr.io/a/b@#a", "ghcr.io/a/b", false),
            ("#a", "example.com/a@#a", true),
            ("#a", "example.com/a@#b", false),
        ] {
            let list = ImageAllowList::new(&[with_digests(entry)]).unwrap();
            assert_eq!(list.admits(&with_digests(image).parse().unwrap()), allowed, "{entry} {image}");
        }
        assert!(ImageAllowList::new(&["https://ghcr.io".to_owned()]).is_err());
    }
}
