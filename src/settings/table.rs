//! Every setting, once. This table yields the typed fields, the flags, `--help` and `docs/settings.md`.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use tracing::level_filters::LevelFilter;

use super::{BadSetting, Setting, value::*};

macro_rules! settings {
    ($($group:literal { $($(#[doc = $help:literal])+ $field:ident: $type:ty = $name:literal or $default:literal;)* })*) => {
        #[derive(Debug, Clone)]
        pub struct Settings {
            $($($(#[doc = $help])+ pub $field: $type,)*)*
            /// The settings that were set, by variable name, as they were spelt.
            pub(super) given: Vec<(&'static str, String)>,
        }

        pub static TABLE: &[Setting] = &[$($(Setting {
            name: $name,
            group: $group,
            default: $default,
            placeholder: <$type>::PLACEHOLDER,
            choices: <$type>::CHOICES,
            help: concat!($($help),+).trim_ascii(),
        },)*)*];

        impl Settings {
            pub(super) fn parse(given: Vec<(&'static str, String)>) -> Result<Self, BadSetting> {
                Ok(Self { $($($field: super::parse(&given, $name, $default)?,)*)* given }.with_implied())
            }
        }
    };
}

settings! {
    "Workspace" {
        /// The project folder. Default: the current folder, unless that is `/` or your home; `/workspace` in the image
        workspace_root: Option<PathBuf> = "WORKSPACE_ROOT" or "";
        /// Where the project is on the host, so that a server in a container can follow a client's own edits.
        /// `install` sets it
        host_root: Option<PathBuf> = "MCP_HOST_ROOT" or "";
        /// Holds the log, the history, job output and the commands' home. Default: a folder per workspace under the
        /// XDG state folder; in the image `/state` if mounted, else `/workspace/.mcp`
        state_dir: Option<PathBuf> = "MCP_STATE_DIR" or "";
        /// The tools to offer: `core`, `search`, `jobs`, `history`, `paths`, `code`, `data`, `metrics` or `all`
        toolsets: Vec<Toolset> = "MCP_TOOLSETS" or "core,search,jobs,history";
        /// Hide the writing tools, and keep commands from changing the workspace's names or contents
        read_only: bool = "MCP_READ_ONLY" or "false";
        /// The most results of one search
        max_search_results: usize = "MAX_SEARCH_RESULTS" or "50";
        /// The largest file that `read_file` takes without `offset` or `limit`. If set, `limit=0` and base64 return
        /// that much in one result
        max_read_bytes: u64 = "MAX_READ_SIZE_BYTES" or "1048576";
        /// The largest write, and the longest command
        max_write_bytes: u64 = "MAX_WRITE_SIZE_BYTES" or "5242880";
        /// The largest result as JSON, escapes and images included, for a client that drops larger ones
        max_reply_bytes: Limit<u64> = "MCP_MAX_REPLY_BYTES" or "off";
        /// The most folders to watch for changes; past it, and with 0, the tree is scanned instead. Default: a quarter
        /// of the system's limit
        max_watches: Option<u32> = "MCP_MAX_WATCHES" or "";
        /// Exit after this long without a request or a running job
        idle_exit: Option<Duration> = "MCP_IDLE_EXIT" or "off";
        /// What reaches stderr: `DEBUG`, `INFO`, `WARNING`, `ERROR` or `CRITICAL`. Also read from `MCP_LOG_LEVEL`
        log_level: LevelFilter = "LOG_LEVEL" or "INFO";
        /// The format on stderr: `text` or `json`
        log_format: LogFormat = "MCP_LOG_FORMAT" or "text";
    }
    "Commands" {
        /// Seconds before `run_bash` kills a command
        command_timeout: Duration = "COMMAND_TIMEOUT" or "60";
        /// Seconds before a background job is killed
        job_timeout: Duration = "MCP_JOB_TIMEOUT" or "3600";
        /// Seconds after which a call returns the output so far and goes on as a job, under its own time-out
        reply_within: Option<Duration> = "MCP_REPLY_WITHIN" or "off";
        /// The shell that runs commands. Default: bash where there is one, else `/bin/sh`
        command_shell: Option<PathBuf> = "MCP_COMMAND_SHELL" or "";
        /// `auto`: confine commands as far as the kernel allows, and say so. `require`: else refuse to start. `off`
        confine: Confine = "MCP_CONFINE" or "auto";
        /// `on`: trace commands, to know what each writes and to copy a file before it is destroyed. `off`: a command
        /// has all that changed while it ran
        write_log: WriteLogMode = "MCP_WRITE_LOG" or "on";
        /// More folders that commands may read, separated by `:`
        allow_read: Vec<PathBuf> = "MCP_ALLOW_READ" or "";
        /// More folders that commands may write, separated by `:`
        allow_write: Vec<PathBuf> = "MCP_ALLOW_WRITE" or "";
        /// The git folder of a linked worktree, a submodule or a repository around the workspace. Commands may use it,
        /// but a change to its hooks or to a key that starts a program is put back. `config` finds it
        git_dir: Option<PathBuf> = "MCP_GIT_DIR" or "";
        /// A git configuration file from which commands get your identity, ignore and attribute files, filters, merge
        /// drivers and line-end settings, and whether you sign; or, if it starts with `[`, that file's text. Default: your own
        git_config: Option<PathBuf> = "MCP_GIT_CONFIG" or "";
        /// A JSON object, or a file with one, from which commands get your package indexes: each file's text by its
        /// path in the home, such as `.npmrc`. `{}` gives them none. Default: your own files
        package_config: Option<PathBuf> = "MCP_PACKAGE_CONFIG" or "";
        /// Secret-looking variables that commands may see, separated by `,`
        pass_env: Vec<String> = "MCP_PASS_ENV" or "";
        /// `restricted`: `run_sandbox_code` takes Python only, and screens it first. `open`: any language, unscreened
        code_policy: CodePolicy = "MCP_CODE_POLICY" or "restricted";
    }
    "Guard" {
        /// `mask`: show secrets, such as the keys in `.env`, as `[secret:NAME]`. `open`: as they are
        secrets: SecretsMode = "MCP_SECRETS" or "mask";
        /// More globs that name secret files, separated by `,`
        secret_files: Vec<String> = "MCP_SECRET_FILES" or "";
        /// For files that run by themselves, such as git's hooks. `report`: note each change. `hold`: put it back until
        /// you approve it
        autorun: AutorunMode = "MCP_AUTORUN" or "hold";
        /// `guarded`: commands reach any host, but only allowed ones after opening a secret file. `listed`: only loopback
        /// and the allowed hosts. `on`: nothing is limited or logged. `off`: they cannot open IP sockets. With
        /// `MCP_ALLOW_HOSTS`, the default is `listed`
        command_network: Network = "MCP_COMMAND_NETWORK" or "guarded";
        /// The allowed hosts, such as `example.com`, `*.example.com` or `example.com:8443`, separated by `,`
        allow_hosts: Vec<String> = "MCP_ALLOW_HOSTS" or "";
        /// A container's published ports, which under `listed` are relayed to commands. `config --publish` sets it
        relay_ports: Vec<u16> = "MCP_RELAY_PORTS" or "";
    }
    "History" {
        /// `auto`: record every change. `manual`: named snapshots only
        history: HistoryMode = "MCP_HISTORY" or "auto";
        /// Globs that history leaves out, separated by `,`
        history_exclude: Vec<String> = "MCP_HISTORY_EXCLUDE" or "";
        /// The largest file that history copies ahead of need. A larger one is copied before it is destroyed
        history_max_file_bytes: u64 = "MCP_HISTORY_MAX_FILE_BYTES" or "64MiB";
        /// The size of the store at which changes are evicted, accepted ones before unreviewed ones
        history_max_bytes: u64 = "MCP_HISTORY_MAX_BYTES" or "2GiB";
        /// The room for copies of git's objects. Past it, refs are still covered
        history_max_git_bytes: u64 = "MCP_HISTORY_MAX_GIT_BYTES" or "4GiB";
    }
    "HTTP" {
        /// `stdio`, or `streamable-http` at `/mcp`
        transport: Transport = "MCP_TRANSPORT_MODE" or "stdio";
        /// The address to listen on
        host: IpAddr = "MCP_HOST" or "127.0.0.1";
        /// The port to listen on. `review` takes a free one unless this is set, or it runs in the image
        port: u16 = "MCP_PORT" or "8000";
        /// The address that clients use, when a proxy or a port mapping stands in between
        public_url: Option<String> = "MCP_PUBLIC_URL" or "";
        /// `none` (loopback only), `bearer` or `oidc`. Default: the one whose settings are given, else `none`, which
        /// must be spelt out with `MCP_PUBLIC_URL`
        auth_mode: Option<AuthMode> = "MCP_AUTH_MODE" or "";
        /// The token for `bearer`. Prefer the variable: other users can see a flag
        bearer_token: Option<Secret> = "MCP_BEARER_TOKEN" or "";
        /// The provider's `.well-known/openid-configuration` address, for `oidc`
        oauth_config_url: Option<String> = "MCP_OAUTH_CONFIG_URL" or "";
        /// This server's client id at the provider
        oauth_client_id: Option<String> = "MCP_OAUTH_CLIENT_ID" or "";
        /// The audience that tokens must name. Default: the client id
        oauth_audience: Option<String> = "MCP_OAUTH_AUDIENCE" or "";
        /// The scopes that clients are told to ask for, separated by `,`
        oauth_scopes: Vec<String> = "MCP_OAUTH_SCOPES" or "";
        /// More accepted issuers, separated by `,`
        oauth_issuers: Vec<String> = "MCP_OAUTH_ISSUERS" or "";
        /// `claim=value` pairs that a token must all have, separated by `,`. Needed where anyone can sign up to the
        /// provider; `anyone` lets them in
        oauth_require: Vec<String> = "MCP_OAUTH_REQUIRE" or "";
    }
    "Fleet" {
        /// What runs the sandboxes: `docker`, or `kubernetes` by the usual kubeconfig or the pod's service account
        engine: EngineKind = "MCP_ENGINE" or "docker";
        /// Where sandboxes run on Kubernetes. Default: the context's namespace
        kube_namespace: Option<String> = "MCP_KUBE_NAMESPACE" or "";
        /// A YAML or JSON file that is merged into each pod: runtime class, node selector, tolerations, pull policy
        /// and secrets
        kube_pod_template: Option<PathBuf> = "MCP_KUBE_POD_TEMPLATE" or "";
        /// The image of a sandbox that names none
        default_image: String = "MCP_DEFAULT_IMAGE_ALIAS" or "agent-workspace-mcp";
        /// Registries, repository prefixes and digests that images may come from, separated by `,`
        allowed_registries: Vec<String> = "MCP_ALLOWED_REGISTRIES" or "docker.io,ghcr.io";
        /// The fleet's SQLite file. Default: `fleet.db` in the fleet's state folder
        state_db: Option<PathBuf> = "MCP_STATE_DB" or "";
        /// Keep sandboxes of the default image started and waiting
        warm_pool_enabled: bool = "MCP_WARM_POOL_ENABLED" or "true";
        /// How many wait
        warm_pool_size: u32 = "MCP_WARM_POOL_SIZE" or "2";
        /// The most sandboxes at once
        max_sandboxes: usize = "MCP_MAX_SANDBOXES" or "64";
        /// The most sandboxes of one user, under OIDC
        max_sandboxes_per_user: usize = "MCP_MAX_SANDBOXES_PER_USER" or "8";
        /// Let clients ask for a sandbox with network access
        allow_network: bool = "MCP_ALLOW_NETWORK" or "false";
        /// Let clients ask for a sandbox that runs as root
        allow_root: bool = "MCP_ALLOW_ROOT" or "false";
        /// Seconds that running calls get to finish after SIGTERM
        drain_grace_s: u32 = "MCP_DRAIN_GRACE_S" or "60";
        /// Days before the records of an ended transient sandbox are collected
        transient_gc_days: u32 = "MCP_TRANSIENT_GC_DAYS" or "7";
        /// Memory per sandbox
        sandbox_memory: u64 = "MCP_SANDBOX_MEMORY" or "512m";
        /// Disk per sandbox, or `off`. Default: off on Docker, 10 GiB on Kubernetes
        sandbox_disk: Option<Limit<u64>> = "MCP_SANDBOX_DISK" or "";
        /// CPUs per sandbox, or `off`
        sandbox_cpus: Limit<f64> = "MCP_SANDBOX_CPUS" or "1";
        /// Processes and threads per sandbox
        sandbox_pids: usize = "MCP_SANDBOX_PIDS" or "256";
    }
}
