//! Numbers as spreadsheets and people write them.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

const MAX_NUMBER_BYTES: usize = 400;
const CURRENCY_SIGNS: [char; 12] = ['$', '€', '£', '¥', '₹', '₽', '₩', '₺', '₪', '₴', '₱', '฿'];
/// Three capitals could be any unit, so only the codes of common currencies count.
const CURRENCY_NAMES: &str = "AED ARS AUD BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY \
                              KES KRW MXN MYR NGN NOK NZD PEN PHP PKR PLN RON RSD RUB SAR SEK SGD THB TRY TWD UAH USD \
                              VND ZAR US$ R$ A$ C$ Fr. kr. kr zł Kč Ft";
/// How statements mark a debit and a credit.
const DEBIT_AND_CREDIT: [&str; 8] = ["DR", "CR", "Dr", "Cr", "Dr.", "Cr.", "dr", "cr"];

/// The decimal mark. The other of the two may group thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Point { "point" } else { "comma" }
    }

    fn symbol(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NumberShape {
    pub is_whole: bool,
    pub has_fraction_or_exponent: bool,
    pub is_grouped: bool,
    /// It has a currency or a percent sign, a debit or credit mark, brackets or a trailing sign for minus,
    /// or characters outside ASCII.
    pub has_symbols: bool,
}

/// Whether `text` is a number under either decimal mark.
pub fn is_number(text: &str) -> bool {
    [DecimalMark::Point, DecimalMark::Comma].into_iter().any(|mark| parse(text.trim(), mark).is_some())
}

/// Digits with at most a sign: the same number under either mark.
pub fn is_plain_integer(text: &str) -> bool {
    is_digits(text.strip_prefix(['-', '+']).unwrap_or(text))
}

pub fn is_digits(text: &str) -> bool {
    (1..=MAX_NUMBER_BYTES).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `None` unless `text` is a number when `mark` is its decimal mark.
pub fn parse(text: &str, mark: DecimalMark) -> Option<NumberShape> {
    if text.len() > MAX_NUMBER_BYTES {
        return None;
    }
    let plain = to_plain(text)?;
    let (bare, has_symbols) = strip_symbols(&plain);
    let (mantissa, exponent) = match bare.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, Some(i64::from(exponent.parse::<i16>().ok()?))),
        None => (bare, None),
    };
    let (integer, fraction) = mantissa.split_once(mark.symbol()).unwrap_or((mantissa, ""));
    let is_grouped = !integer.is_empty() && !is_digits(integer);
    if (is_grouped && !has_valid_groups(integer, mark))
        || !(is_digits(fraction) || (fraction.is_empty() && !integer.is_empty()))
    {
        return None;
    }
    let digits = integer.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit);
    let is_whole = match digits.rev().position(|digit| digit != b'0') {
        Some(zeros) => zeros as i64 + exponent.unwrap_or(0) >= fraction.len() as i64 && !plain.ends_with('%'),
        None => true,
    };
    Some(NumberShape {
        is_whole,
        has_fraction_or_exponent: integer.len() < bare.len(),
        is_grouped,
        has_symbols: has_symbols || !(is_grouped || text.is_ascii()),
    })
}

/// Full-width digits, no-break spaces, and typographic minus signs and apostrophes, as ASCII.
fn to_plain(text: &str) -> Option<Cow<'_, str>> {
    if text.is_ascii() {
        return Some(Cow::Borrowed(text));
    }
    // Normalising would turn 10² into 102.
    let is_odd_digit = |each: char| each.is_numeric() && !matches!(each, '0'..='9' | '０'..='９');
    let plain = text.nfkc().map(|each| match each {
        '−' | '–' => '-',
        '’' => '\'',
        other => other,
    });
    (!text.contains(is_odd_digit)).then(|| plain.collect())
}

/// Takes off at most one sign and one unit, and says whether that was more than a leading sign.
fn strip_symbols(text: &str) -> (&str, bool) {
    fn without_unit(text: &str) -> Option<&str> {
        let after = || text.strip_suffix(CURRENCY_SIGNS).or_else(|| text.strip_suffix('%'));
        let named = || {
            let mut names = CURRENCY_NAMES.split(' ');
            let has_letter = text.contains(char::is_alphabetic);
            has_letter.then(|| names.find_map(|name| text.strip_prefix(name).or_else(|| text.strip_suffix(name))))?
        };
        text.strip_prefix(CURRENCY_SIGNS).or_else(after).or_else(named).map(str::trim)
    }
    fn without_sign(text: &str) -> Option<&str> {
        let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
        let booked = || {
            // The R of a currency such as IDR is no debit.
            let rest = DEBIT_AND_CREDIT.iter().find_map(|mark| text.strip_suffix(mark))?;
            if rest.ends_with(char::is_alphabetic) { None } else { Some(rest.trim_end()) }
        };
        text.strip_prefix(['-', '+']).or_else(|| text.strip_suffix('-')).or_else(bracketed).or_else(booked)
    }
    let bare = match without_sign(text) {
        Some(unsigned) => without_unit(unsigned).unwrap_or(unsigned),
        None => without_unit(text).map_or(text, |signed| without_sign(signed).unwrap_or(signed)),
    };
    (bare, bare.len() < text.strip_prefix(['-', '+']).unwrap_or(text).len())
}

/// Groups of three, or India's twos before a last three, all with the same separator.
fn has_valid_groups(integer: &str, mark: DecimalMark) -> bool {
    let Some(separator) = [mark.other().symbol(), ' ', '\''].into_iter().find(|each| integer.contains(*each)) else {
        return false;
    };
    let mut groups = integer.split(separator);
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    let has_groups_of = |size| first.len() <= size && groups.clone().all(|each| each.len() == size && is_digits(each));
    let has_valid_ends = is_digits(first) && !first.starts_with('0') && is_digits(last) && last.len() == 3;
    has_valid_ends && (has_groups_of(3) || (separator == ',' && has_groups_of(2)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_read_under_the_marks_that_allow_it() {
        let (whole, part) = (Some(true), Some(false));
        for (text, point, comma) in [
            ("-12", whole, whole),
            ("2.5", part, None),
            (".5", part, None),
            ("2,5", None, part),
            ("12.0", whole, None),
            ("1,234", whole, part),
            ("0,234", None, part),
            ("1.234.567", None, whole),
            ("1,234.5", part, None),
            ("1\u{a0}234,5", None, part),
            ("1’234.50", part, None),
            ("12,34,567", whole, None),
            ("1.2E+03", whole, None),
            ("15e-1", part, part),
            ("($1,200.00)", whole, None),
            ("−3", whole, whole),
            ("3,5- €", None, part),
            ("12%", part, part),
            ("5.00 DR", whole, None),
            ("£1,200.50CR", part, None),
            ("-12,50 EUR", None, part),
            ("USD -3.25", part, None),
            ("5 IDR", whole, whole),
            ("１２", whole, whole),
        ] {
            let is_whole = |mark| parse(text, mark).map(|number| number.is_whole);
            assert_eq!((is_whole(DecimalMark::Point), is_whole(DecimalMark::Comma)), (point, comma), "{text}");
        }
    }

    #[test]
    fn look_alikes_are_no_numbers() {
        for text in
            "|-|.|$|e5|1e|--1|-1-|NaN|inf|1.2.3|1,23,4|12 kg|12 KGS|EUR|DR|-5 DR|1 2|10²|0x1f|1_000|2026-03-04|#N/A"
                .split('|')
        {
            assert!(!is_number(text), "{text}");
        }
    }
}
