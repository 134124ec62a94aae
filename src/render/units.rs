//! Numbers with their units.

/// As `1 file` or `2 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// As `12 bytes` or `3.4 KiB`.
pub fn size(bytes: u64) -> String {
    match ["GiB", "MiB", "KiB"].into_iter().zip([30, 20, 10]).find(|(_, shift)| bytes >> shift > 0) {
        Some((unit, shift)) => format!("{:.1} {unit}", bytes as f64 / (1_u64 << shift) as f64),
        None => count(bytes, "byte"),
    }
}

/// The first `most` of `items`, and then one that says how many more there are.
pub fn first_of(mut items: Vec<String>, most: usize) -> Vec<String> {
    if items.len() > most {
        let more = items.split_off(most).len();
        items.push(format!("and {more} more"));
    }
    items
}
