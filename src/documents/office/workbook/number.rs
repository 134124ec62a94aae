//! A number in its cell's format. Dates and times are written one way, so that none has two readings.

use ssfmt::{
    DateSystem, FormatOptions, NumberFormat,
    ast::{DatePart, FormatPart},
    date_serial::serial_to_date,
};

#[derive(Clone, Default)]
pub enum NumberStyle {
    #[default]
    Plain,
    Moment,
    /// It has no date, but a value from 1 on is one all the same.
    TimeOfDay,
    Duration,
    /// The format `;;;`.
    Invisible,
    Formatted(NumberFormat),
}

impl NumberStyle {
    /// `code` is the workbook's own format of this `id`, if it has one.
    pub fn of(id: u32, code: Option<&str>) -> Self {
        let Some(code) = code.or_else(|| ssfmt::format_code_from_id(id)) else {
            return match id {
                // Those of East Asia and Thailand.
                32 | 33 | 75 | 76 | 78..=80 => Self::TimeOfDay,
                27..=36 | 50..=58 | 71..=81 => Self::Moment,
                _ => Self::Plain,
            };
        };
        if code.len() > 1 && code.chars().all(|each| each == ';') {
            return Self::Invisible;
        } else if code.is_empty() || code == "@" || code.eq_ignore_ascii_case("general") {
            return Self::Plain;
        }
        let Ok(format) = NumberFormat::parse(code) else { return Self::Plain };
        let parts = || format.sections().iter().flat_map(|section| &section.parts);
        let is_of_the_day = |part: &DatePart| {
            use DatePart::{Hour, Hour2, Minute, Minute2, Second, Second2, SubSecond};
            matches!(part, Hour | Hour2 | Minute | Minute2 | Second | Second2 | SubSecond(_))
        };
        if parts().any(|part| matches!(part, FormatPart::Elapsed(_))) {
            Self::Duration
        } else if parts().any(|part| matches!(part, FormatPart::DatePart(part) if !is_of_the_day(part))) {
            Self::Moment
        } else if format.is_date_format() {
            Self::TimeOfDay
        } else {
            Self::Formatted(format)
        }
    }

    /// What the cell shows, and the stored number too if that does not tell it.
    pub fn show(&self, number: f64, dates: DateSystem) -> (String, Option<String>) {
        let text = match self {
            Self::Plain | Self::Invisible => plain(number),
            Self::Duration => clock(milliseconds(number)),
            Self::Moment if dates == DateSystem::Date1904 => moment(number, dates),
            Self::Moment | Self::TimeOfDay if (0.0..1.0).contains(&number) => clock(milliseconds(number)),
            Self::Moment | Self::TimeOfDay => moment(number, dates),
            // The library counts in 64 bits.
            Self::Formatted(_) if number.abs() >= 1e15 => plain(number),
            Self::Formatted(format) => {
                let shown = format.format(number, &FormatOptions::default());
                let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");
                let stored = if tells(&shown, number) { None } else { Some(plain(number)) };
                return (shown, stored);
            }
        };
        (text, None)
    }
}

/// Whether `shown` has the digits and the sign of `number`. A format can round, scale, or show a minus only as red.
fn tells(shown: &str, number: f64) -> bool {
    let digits: String = shown.chars().filter(|each| each.is_ascii_digit() || *each == '.').collect();
    let read = digits.trim_end_matches('.').parse().unwrap_or(0.0) / if shown.contains('%') { 100.0 } else { 1.0 };
    let has_sign = number >= 0.0 || shown.contains(['-', '−', '(']);
    has_sign && (read - number.abs()).abs() <= number.abs() * 1e-14
}

/// Excel shows 15 digits, which hides the noise in a sum such as 0.1 + 0.2.
fn plain(number: f64) -> String {
    let rounded = if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) };
    if rounded == 0.0 || (1e-9..1e21).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

const DAY_MILLISECONDS: i64 = 86_400_000;

fn milliseconds(days: f64) -> i64 {
    (days * DAY_MILLISECONDS as f64).round() as i64
}

fn clock(milliseconds: i64) -> String {
    let (seconds, rest) = (milliseconds.unsigned_abs() / 1000, milliseconds.unsigned_abs() % 1000);
    let sign = if milliseconds < 0 { "-" } else { "" };
    let fraction = if rest > 0 { format!(".{rest:03}") } else { String::new() };
    format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

fn moment(days: f64, dates: DateSystem) -> String {
    // The day after 9999-12-31. Excel shows no date from there on, nor before day 0.
    const END_OF_DATES: f64 = 2_958_466.0;
    const START_OF_1904: f64 = 1462.0;
    let since_1900 = days + if dates == DateSystem::Date1904 { START_OF_1904 } else { 0.0 };
    if !(0.0..END_OF_DATES).contains(&since_1900) {
        return plain(days);
    }
    let (day, time) = (milliseconds(since_1900) / DAY_MILLISECONDS, milliseconds(since_1900) % DAY_MILLISECONDS);
    let Some((year, month, day)) = serial_to_date(day as f64, DateSystem::Date1900) else { return plain(days) };
    let date = format!("{year:04}-{month:02}-{day:02}");
    if time == 0 { date } else { format!("{date} {}", clock(time)) }
}
