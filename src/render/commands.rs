//! The words for a command on record.

use crate::{
    history::{CommandEnding, CommandRecord},
    text::escape::{OneLine, truncate_chars},
};

/// As `exit 1` or `timed out`.
pub fn ending(command: &CommandRecord) -> String {
    match (command.ending, command.exit_code) {
        (CommandEnding::Exited, Some(code)) => format!("exit {code}"),
        (CommandEnding::Exited, None) => "ended".to_owned(),
        (other, _) => <&str>::from(other).replace('_', " "),
    }
}

/// The start of the command, on one line.
pub fn text(command: &CommandRecord, max_chars: usize) -> String {
    OneLine(truncate_chars(command.call.subject.trim(), max_chars).as_bytes()).to_string()
}

/// The last line of its output that says something, which is where a test runner sums up.
pub fn last_line(command: &CommandRecord) -> &str {
    let line = command.output_tail.lines().rfind(|line| line.chars().any(char::is_alphanumeric));
    line.unwrap_or_default().trim_matches(|each: char| each == '=' || each.is_whitespace())
}

/// As `0.4 s` or `3 min 20 s`.
pub fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0 => format!("{milliseconds} ms"),
        1..10 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        seconds @ 10..60 => format!("{seconds} s"),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}
