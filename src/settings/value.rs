//! The types that a setting can have, and how each is read from text.

use std::{net::IpAddr, path::PathBuf, str::FromStr, time::Duration};

use strum::{Display, EnumString, VariantArray, VariantNames};
use tracing::level_filters::LevelFilter;

/// A type that a setting can have. An unset setting is parsed from its default, which may be empty.
pub trait SettingValue: Sized {
    /// Stands for the value in `--help`.
    const PLACEHOLDER: &'static str;

    /// The words that it can be, if it is a choice.
    const CHOICES: &'static [&'static str] = &[];

    /// The error says what was expected.
    fn parse(text: &str) -> Result<Self, String>;
}

macro_rules! value {
    ($type:ty, $placeholder:literal, $expected:literal, |$text:ident| $parse:expr) => {
        impl SettingValue for $type {
            const PLACEHOLDER: &'static str = $placeholder;

            fn parse($text: &str) -> Result<Self, String> {
                $parse.ok_or_else(|| $expected.to_owned())
            }
        }
    };
}

/// Keeps a deadline within what the clock can add.
const MAX_SECONDS: f64 = 1e9;

value!(String, "TEXT", "text", |text| Some(text.to_owned()));
value!(PathBuf, "PATH", "a path", |text| Some(PathBuf::from(text)));
value!(u16, "PORT", "a port from 0 to 65535", |text| text.trim().parse().ok());
value!(u32, "N", "a whole number", |text| text.trim().parse().ok());
value!(usize, "N", "a whole number above 0", |text| text.trim().parse().ok().filter(|count| *count > 0));
value!(f64, "N", "a number above 0", |text| text.trim().parse().ok().filter(|n: &f64| n.is_finite() && *n > 0.0));
value!(u64, "BYTES", "a number of bytes above 0, such as 1048576, 512k or 64MiB", |text| bytes(text));
value!(Vec<PathBuf>, "DIR:DIR", "folders separated by ':'", |text| Some(items(text, ':').map(Into::into).collect()));
value!(Vec<String>, "A,B", "items separated by ','", |text| Some(items(text, ',').map(Into::into).collect()));
value!(Vec<u16>, "PORT,PORT", "ports separated by ','", |text| items(text, ',')
    .map(|port| port.parse().ok())
    .collect::<Option<_>>());
value!(Duration, "SECONDS", "a number of seconds above 0", |text| {
    f64::parse(text).ok().filter(|seconds| *seconds <= MAX_SECONDS).map(Duration::from_secs_f64)
});
value!(IpAddr, "ADDRESS", "an IP address", |text| match text.trim() {
    "localhost" => Some(IpAddr::from([127, 0, 0, 1])),
    address => address.parse().ok(),
});
value!(bool, "BOOL", "true or false", |text| match text.trim().to_ascii_lowercase().as_str() {
    "true" | "1" | "yes" | "on" => Some(true),
    "false" | "0" | "no" | "off" => Some(false),
    _ => None,
});
value!(LevelFilter, "LEVEL", "DEBUG, INFO, WARNING, ERROR or CRITICAL", |text| {
    match text.trim().to_ascii_lowercase().as_str() {
        "warning" => Some(LevelFilter::WARN),
        "critical" => Some(LevelFilter::ERROR),
        level => level.parse().ok(),
    }
});

fn items(text: &str, separator: char) -> impl Iterator<Item = &str> {
    // A separator inside braces belongs to a glob such as `*.{a,b}`.
    let mut depth = 0_usize;
    let separates = move |character: char| {
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == separator && depth == 0
    };
    text.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

fn bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(1 << shift).filter(|size| (1..=i64::MAX as u64).contains(size))
}

impl<T: SettingValue> SettingValue for Option<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;
    const CHOICES: &'static [&'static str] = T::CHOICES;

    fn parse(text: &str) -> Result<Self, String> {
        let switched_off = T::PLACEHOLDER == Duration::PLACEHOLDER && matches!(text.trim(), "off" | "0");
        if text.is_empty() || switched_off { Ok(None) } else { T::parse(text).map(Some) }
    }
}

/// A limit that can be switched off.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit<T> {
    Off,
    At(T),
}

impl<T> Limit<T> {
    pub fn get(self) -> Option<T> {
        if let Self::At(limit) = self { Some(limit) } else { None }
    }
}

impl<T: SettingValue> SettingValue for Limit<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;

    fn parse(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("off") {
            return Ok(Self::Off);
        }
        T::parse(text).map(Self::At).map_err(|expected| format!("{expected}, or off"))
    }
}

/// Text that must not reach a log.
#[derive(Clone)]
pub struct Secret(pub String);

value!(Secret, "SECRET", "text", |text| Some(Secret(text.to_owned())));

impl std::fmt::Debug for Secret {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("[redacted]")
    }
}

/// A setting that is one of a few words, in any letter case.
trait Choice: FromStr + VariantNames {}

impl<T: Choice> SettingValue for T {
    const PLACEHOLDER: &'static str = "WORD";
    const CHOICES: &'static [&'static str] = T::VARIANTS;

    fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| format!("one of {}", T::VARIANTS.join(", ")))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum LogFormat {
    Text,
    Json,
}

impl Choice for LogFormat {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Confine {
    Auto,
    Require,
    Off,
}

impl Choice for Confine {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum WriteLogMode {
    On,
    Off,
}

impl Choice for WriteLogMode {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Network {
    Guarded,
    Listed,
    On,
    Off,
}

impl Choice for Network {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum HistoryMode {
    Auto,
    Manual,
}

impl Choice for HistoryMode {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CodePolicy {
    Restricted,
    Open,
}

impl Choice for CodePolicy {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum AuthMode {
    None,
    Bearer,
    Oidc,
}

impl Choice for AuthMode {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames, VariantArray)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Toolset {
    Core,
    Search,
    Jobs,
    History,
    Paths,
    Code,
    Data,
    Metrics,
}

impl Choice for Toolset {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum SecretsMode {
    Open,
    Mask,
}

impl Choice for SecretsMode {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum AutorunMode {
    Report,
    Hold,
}

impl Choice for AutorunMode {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum EngineKind {
    Docker,
    Kubernetes,
}

impl Choice for EngineKind {}

impl SettingValue for Vec<Toolset> {
    const PLACEHOLDER: &'static str = "A,B";

    fn parse(text: &str) -> Result<Self, String> {
        let mut toolsets = Vec::new();
        for word in items(text, ',') {
            if word.eq_ignore_ascii_case("all") {
                toolsets.extend(<Toolset as VariantArray>::VARIANTS);
            } else {
                toolsets.push(Toolset::parse(word).map_err(|each| format!("all, or a list with each item {each}"))?);
            }
        }
        if toolsets.is_empty() { Err("at least one toolset".to_owned()) } else { Ok(toolsets) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Stdio,
    StreamableHttp,
}

impl SettingValue for Transport {
    const PLACEHOLDER: &'static str = "stdio|streamable-http";

    fn parse(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "stdio" => Ok(Self::Stdio),
            "streamable-http" => Ok(Self::StreamableHttp),
            "sse" => Err("streamable-http, the successor of the SSE transport, or stdio".to_owned()),
            _ => Err("stdio or streamable-http".to_owned()),
        }
    }
}
