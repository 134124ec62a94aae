//! Which files are secret ones, and how each is written.

use std::{ffi::OsStr, path::Path};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::settings::BadSetting;

/// How a secret file names its values. A private key, a vendor's token or a URL's password is found in any of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SecretFormat {
    /// `NAME=value`.
    Env,
    /// `password value`.
    Netrc,
    /// `host:port:database:user:password`.
    Pgpass,
    /// `name = value`, `name: value`, JSON, XML, or nothing but the value.
    Other,
}

/// The names of secret files, at any depth and in lower case. A `*` is any text, and a `/` follows the folder's name.
#[rustfmt::skip]
const BUILT_IN: [(SecretFormat, &[&str]); 4] = [
    (SecretFormat::Env, &[
        ".env", ".env.*", ".env-*", ".env_*", ".env~", "*.env", ".envrc", ".envrc.*", ".dev.vars", ".dev.vars.*",
        ".flaskenv", ".secrets", ".npmrc",
    ]),
    (SecretFormat::Netrc, &[".netrc", "_netrc", ".authinfo"]),
    (SecretFormat::Pgpass, &[".pgpass", "pgpass.conf"]),
    (SecretFormat::Other, &[
        // Keys
        "*.pem", "*.key", "*.p8", "*.ppk", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*_rsa", "*_ed25519",
        "*_key", ".ssh/*",
        // Any program's
        "credentials", "credentials.*", "*credentials.json", "secret.*", "secrets.*", "*secrets.json", "*secrets.yaml",
        "*secrets.yml", "*-secret.yaml", "token.json",
        // Clouds and clusters
        ".aws/*", ".azure/*", ".boto", ".s3cfg", "client_secret*.json", "*service-account*.json",
        "*service_account*.json", "serviceaccount*.json", "*-adminsdk-*.json", "local.settings.json", "rclone.conf",
        ".databrickscfg", ".sentryclirc", ".vault-token", "*.tfvars", "*.tfvars.json", "*.tfstate", "*.tfstate.backup",
        ".terraformrc", "*.tfrc.json", "kubeconfig", "kubeconfig.*", "*.kubeconfig", ".kube/*",
        // Registries
        ".docker/config.json", ".dockercfg", ".dockerconfigjson", ".pypirc", "pip.conf", ".yarnrc", ".yarnrc.yml",
        ".cargo/config", ".cargo/config.toml", ".bundle/config", ".m2/settings.xml", "nuget.config", "auth.json",
        "auth.toml", "gradle.properties", "local.properties", "key.properties", "keystore.properties",
        // Databases and git
        ".my.cnf", ".pg_service.conf", ".git-credentials", ".git/config", "gh/hosts.yml",
        // MCP clients
        "mcp.json", ".mcp.json", "mcp_config.json", "*mcp_settings.json", "claude_desktop_config.json", ".claude.json",
        ".claude/settings.json", ".claude/settings.local.json", ".codex/config.toml", ".gemini/settings.json",
        ".zed/settings.json", "opencode.json",
    ]),
];

/// A name with one of these between its dots, dashes or underscores is a stand-in for a secret file, or a public key.
const STAND_INS: [&str; 10] =
    ["example", "examples", "sample", "samples", "template", "tmpl", "tpl", "dist", "pub", "schema"];

/// `credentials.py` is about credentials, and holds none.
#[rustfmt::skip]
const SOURCE_EXTENSIONS: [&str; 32] = [
    "py", "pyi", "pyc", "js", "mjs", "cjs", "jsx", "ts", "tsx", "vue", "rs", "go", "java", "kt", "scala", "rb", "php",
    "cs", "swift", "dart", "ex", "c", "h", "cc", "cpp", "tf", "proto", "html", "md", "mdx", "rst", "svg",
];

/// In these, `auth.json` holds the word for "password".
const TRANSLATION_FOLDERS: [&str; 6] = ["locales", "locale", "i18n", "lang", "translations", "messages"];

pub struct SecretFileRules {
    /// From `MCP_SECRET_FILES`.
    added: GlobSet,
}

impl SecretFileRules {
    /// As in `.gitignore`, a glob without a `/` matches at any depth, and one that matches a folder takes all in it.
    pub fn new(globs: &[String]) -> Result<Self, BadSetting> {
        let bad = |error: globset::Error| BadSetting::new("MCP_SECRET_FILES", error.to_string());
        let mut added = GlobSetBuilder::new();
        for glob in globs {
            let glob = glob.trim_end_matches('/');
            let depth = if glob.contains('/') { "" } else { "**/" };
            let glob = glob.trim_start_matches("./").trim_start_matches('/');
            for below in ["", "/**"] {
                added.add(
                    GlobBuilder::new(&format!("{depth}{glob}{below}")).literal_separator(true).build().map_err(bad)?,
                );
            }
        }
        Ok(Self { added: added.build().map_err(bad)? })
    }

    /// `None` if `path`, from the root, is not a secret file's.
    pub fn format_of(&self, path: &Path) -> Option<SecretFormat> {
        if self.added.is_empty() || !self.added.is_match(path) {
            return built_in_format(path);
        }
        Some(listed_format(path).unwrap_or(SecretFormat::Other))
    }
}

/// Asked of every file in the workspace. A set of globs would first have to be compiled, in every server.
pub fn built_in_format(path: &Path) -> Option<SecretFormat> {
    let is_any_of = |name: &OsStr, words: &[&str]| words.iter().any(|word| name.eq_ignore_ascii_case(word));
    if path.extension().is_some_and(|extension| is_any_of(extension, &SOURCE_EXTENSIONS)) {
        return None;
    }
    let format = listed_format(path)?;
    let name = path.file_name()?.to_string_lossy();
    let is_stand_in = name.split(['.', '-', '_']).any(|word| is_any_of(word.as_ref(), &STAND_INS));
    let is_translation = name.ends_with(".json") && path.iter().any(|folder| is_any_of(folder, &TRANSLATION_FOLDERS));
    if is_stand_in || is_translation { None } else { Some(format) }
}

fn listed_format(path: &Path) -> Option<SecretFormat> {
    let path = path.as_os_str().as_encoded_bytes().to_ascii_lowercase();
    let mut slashes = memchr::memrchr_iter(b'/', &path).map(|at| at + 1);
    let name = &path[slashes.next().unwrap_or(0)..];
    let with_folder = &path[slashes.next().unwrap_or(0)..];
    let is_listed = |pattern: &&str| {
        let pattern = pattern.as_bytes();
        // The first or the last byte rules nearly every pattern out.
        let may_match = match pattern {
            [b'*', .., b'*'] => true,
            [.., b'*'] => pattern.first() == name.first() || pattern.first() == with_folder.first(),
            _ => pattern.last() == name.last(),
        };
        may_match && matches(pattern, if pattern.contains(&b'/') { with_folder } else { name })
    };
    BUILT_IN.iter().find(|(_, patterns)| patterns.iter().any(is_listed)).map(|(format, _)| *format)
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    gix_glob::wildmatch(pattern.into(), name.into(), gix_glob::wildmatch::Mode::empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_files_are_known_by_name_at_any_depth() {
        let rules = SecretFileRules::new(&["*.secret".into(), "config/prod.yml".into(), "vault/".into()]).unwrap();
        let secret = ".env a/b/.env.local prod.env .npmrc a/id_rsa tls.key a/b.secret config/prod.yml a/vault/b/c .envrc \
                      .aws/credentials a/.docker/config.json .kube/config infra/prod.auto.tfvars NuGet.Config \
                      .cursor/mcp.json my-service-account-1.json .streamlit/secrets.toml deploy_key";
        let plain = ".env.example .env.local.sample example.env env.py id_rsa.pub a/config/prod.yml config.json \
                     credentials.py .env.d.ts locales/de/auth.json docker/config.json";
        for (paths, wanted) in [(secret, true), (plain, false)] {
            for path in paths.split_whitespace() {
                assert_eq!(rules.format_of(Path::new(path)).is_some(), wanted, "{path}");
            }
        }
        assert!(SecretFileRules::new(&["[".into()]).is_err());
    }
}
