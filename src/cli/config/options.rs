//! How the server is to run: the options that `config` and `install` share. Settings come on top of these.

#[derive(Debug, Clone, clap::Args)]
pub struct ServerOptions {
    /// Run this binary directly, not the Docker image
    #[arg(long, conflicts_with_all = ["publish", "image", "user"])]
    pub local: bool,
    /// The container's network: "none" for no network at all
    #[arg(long, value_name = "NAME")]
    pub network: Option<String>,
    /// Make this port of the container reachable on the host's loopback; may be repeated
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub publish: Vec<u16>,
    /// The image to run [default: the published one of this release, else agent-workspace-mcp]
    #[arg(long, value_name = "REF", value_parser = one_word)]
    pub image: Option<String>,
    /// Who the container runs as [default: you]
    #[arg(long, value_name = "UID:GID", value_parser = one_word)]
    pub user: Option<String>,
    /// Give commands nothing of a git repository that lies outside the project
    #[arg(long)]
    pub no_outer_git: bool,
}

fn one_word(text: &str) -> Result<String, &'static str> {
    let is_word = !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_whitespace);
    if is_word { Ok(text.to_owned()) } else { Err("expected one word that does not start with '-'") }
}
