//! The settings as flags. A subcommand takes those that it uses, before or after its name.

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::settings::{BadSetting, Setting, Settings, TABLE};

pub fn add_to(command: Command) -> Command {
    command.args(TABLE.iter().map(flag)).mut_subcommands(|subcommand| subcommand.defer(hide_unused_settings))
}

/// Whether `setting` has any effect on `subcommand`. `None` is the server.
fn is_used_by(subcommand: Option<&str>, setting: &Setting) -> bool {
    let Setting { name, group, .. } = *setting;
    let is_basic = matches!(name, "WORKSPACE_ROOT" | "MCP_STATE_DIR" | "LOG_LEVEL" | "MCP_LOG_FORMAT");
    let opens_history = group == "History"
        || matches!(name, "MCP_GIT_DIR" | "MCP_GIT_CONFIG" | "MCP_READ_ONLY" | "MCP_MAX_WATCHES")
        || matches!(name, "MCP_SECRETS" | "MCP_SECRET_FILES");
    // Commands that may write the state folder could forge what is in it.
    let exposes_state = matches!(name, "MCP_ALLOW_READ" | "MCP_ALLOW_WRITE" | "MCP_GIT_DIR");
    match subcommand {
        None => group != "Fleet",
        Some(_) if name == "MCP_HOST_ROOT" => false,
        Some("fleet") => setting.is_portable() || matches!(group, "HTTP" | "Fleet") || name == "MCP_STATE_DIR",
        Some("call" | "config" | "doctor" | "install") => !matches!(group, "HTTP" | "Fleet"),
        Some("review") => is_basic || opens_history || exposes_state || matches!(name, "MCP_PORT" | "MCP_ALLOW_HOSTS"),
        Some("allow") => is_basic || exposes_state,
        Some("status") => is_basic || opens_history || name == "MCP_ALLOW_HOSTS",
        Some("comment") => is_basic,
        Some("uninstall" | "launch") => is_basic,
        Some("completions") => false,
        Some(_) => is_basic || opens_history,
    }
}

/// The commands that read the history use many settings, but a person needs only those that find the project.
fn hide_unused_settings(subcommand: Command) -> Command {
    let name = subcommand.get_name().to_owned();
    let lists_all = matches!(&*name, "fleet" | "call" | "config" | "doctor" | "install");
    subcommand.mut_args(|flag| {
        let Some(setting) = TABLE.iter().find(|setting| flag.get_id() == setting.name) else { return flag };
        let is_common = matches!(setting.name, "WORKSPACE_ROOT" | "MCP_STATE_DIR" | "MCP_PORT" | "MCP_SECRETS");
        flag.hide(!(is_used_by(Some(&name), setting) && (lists_all || is_common)))
    })
}

fn flag(setting: &'static Setting) -> Arg {
    let default = if setting.default.is_empty() { String::new() } else { format!(", default {}", setting.default) };
    let flag = Arg::new(setting.name)
        .long(setting.flag())
        .value_name(if setting.choices.is_empty() { setting.placeholder.to_owned() } else { setting.choices.join("|") })
        .help(format!("{} [{}{default}]", setting.help.replace('`', ""), setting.name))
        .help_heading(setting.group)
        .hide_short_help(setting.name != "WORKSPACE_ROOT")
        .action(ArgAction::Set)
        .allow_negative_numbers(true)
        .global(true);
    if setting.is_switch() { flag.num_args(0..=1).require_equals(true).default_missing_value("true") } else { flag }
}

/// `--read-only false` as `--read-only=false`. A switch cannot simply take the next word: that may be a subcommand.
pub fn join_switch_values(words: impl Iterator<Item = std::ffi::OsString>) -> Vec<std::ffi::OsString> {
    let mut joined: Vec<std::ffi::OsString> = Vec::new();
    for word in words {
        let is_switch = |flag: &str| TABLE.iter().any(|each| each.is_switch() && each.flag() == flag);
        match joined.last_mut() {
            Some(last)
                if (word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false"))
                    && last.to_str().and_then(|last| last.strip_prefix("--")).is_some_and(is_switch) =>
            {
                last.push("=");
                last.push(word);
            }
            _ => joined.push(word),
        }
    }
    joined
}

/// Whether a flag says more than which project is meant, and how to log.
pub fn describe_a_server(matches: &ArgMatches) -> bool {
    let is_neutral = |name| matches!(name, "WORKSPACE_ROOT" | "LOG_LEVEL" | "MCP_LOG_FORMAT");
    TABLE.iter().any(|setting| matches.contains_id(setting.name) && !is_neutral(setting.name))
}

/// A flag that would have no effect is refused. A variable is not, since one environment serves every subcommand.
pub fn settings(matches: &ArgMatches) -> Result<Settings, BadSetting> {
    let subcommand = matches.subcommand_name();
    if let Some(unused) = TABLE.iter().find(|each| matches.contains_id(each.name) && !is_used_by(subcommand, each)) {
        let user = subcommand.map_or("the server".to_owned(), |name| format!("`{name}`"));
        return Err(BadSetting::new(unused.name, format!("{user} does not use this setting; leave it out")));
    }
    Settings::load(|setting| matches.get_one::<String>(setting.name).cloned())
}
