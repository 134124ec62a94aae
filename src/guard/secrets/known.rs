//! Every value seen so far, with its name.

use std::collections::{HashMap, HashSet};

use super::{masker::Masker, search::ValueSearch, value::SecretValue};

/// Past this, values are forgotten: first those that no file holds any more, then those of the deepest files.
pub const MAX_KNOWN_BYTES: usize = 4 << 20;

/// One reading of one file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reading(u64);

struct KnownValue {
    secret: SecretValue,
    /// Of the shallowest file that it was seen in. A project's own keys lie near its root, and fixtures far below.
    depth: usize,
    reading: Reading,
}

#[derive(Default)]
pub struct KnownValues {
    by_value: HashMap<String, KnownValue>,
    bytes: usize,
    readings: u64,
    /// The readings of what is still there.
    current: HashSet<Reading>,
    /// Those that are new or renamed since they were last taken, and that may be written down.
    pub unsaved: Vec<SecretValue>,
    is_masker_current: bool,
    pub has_forgotten: bool,
}

impl KnownValues {
    /// Adds the secrets of one file, which lies `depth` names below the root. A known value keeps its name, and no two
    /// in `text` share one, so that a marker that the model has seen keeps its meaning.
    pub fn add_file(&mut self, found: Vec<SecretValue>, text: &str, depth: usize) -> Reading {
        let reading = self.next_reading();
        self.current.insert(reading);
        let mut seen = HashSet::new();
        let found: Vec<_> = found.into_iter().filter(|secret| seen.insert(secret.value.clone())).collect();
        let search = ValueSearch::new(found.clone());
        let spelt: HashSet<&str> = search.find(text.as_bytes()).iter().map(|it| it.secret.value.as_str()).collect();
        let mut taken = HashSet::new();
        let mut unnamed = Vec::new();
        for secret in found {
            match self.by_value.get(&secret.value).map(|known| known.secret.name.clone()) {
                Some(name) if !spelt.contains(secret.value.as_str()) || taken.insert(name.clone()) => {
                    self.insert(SecretValue { name, ..secret }, depth, reading);
                }
                _ => unnamed.push(secret),
            }
        }
        let mut next_numbers = HashMap::new();
        for mut secret in unnamed {
            let stem = secret.name.clone();
            while spelt.contains(secret.value.as_str()) && !taken.insert(secret.name.clone()) {
                let number = next_numbers.entry(stem.clone()).or_insert(1);
                *number += 1;
                secret.name = format!("{stem}.{number}");
            }
            self.insert(secret, depth, reading);
        }
        reading
    }

    /// Adds what an earlier process knew.
    pub fn add_saved(&mut self, saved: Vec<SecretValue>) {
        let unsaved = std::mem::take(&mut self.unsaved);
        for secret in saved {
            let reading = self.next_reading();
            self.insert(secret, usize::MAX, reading);
        }
        self.unsaved = unsaved;
    }

    /// The file has changed or gone since `reading`.
    pub fn retire(&mut self, reading: Reading) {
        self.current.remove(&reading);
    }

    fn next_reading(&mut self) -> Reading {
        self.readings += 1;
        Reading(self.readings)
    }

    fn insert(&mut self, secret: SecretValue, depth: usize, reading: Reading) {
        let mut new = KnownValue { secret, depth, reading };
        let old = self.by_value.remove(&new.secret.value);
        match &old {
            None => self.bytes += new.secret.value.len(),
            Some(old) => {
                new.secret.is_withheld &= old.secret.is_withheld;
                if old.depth <= depth && self.current.contains(&old.reading) {
                    (new.depth, new.reading) = (old.depth, old.reading);
                }
            }
        }
        if old.is_none_or(|old| old.secret != new.secret) {
            self.is_masker_current = false;
            if !new.secret.is_withheld {
                self.unsaved.push(new.secret.clone());
            }
        }
        self.by_value.insert(new.secret.value.clone(), new);
        if self.bytes > MAX_KNOWN_BYTES {
            self.forget_a_quarter();
        }
    }

    fn forget_a_quarter(&mut self) {
        let mut all: Vec<KnownValue> = std::mem::take(&mut self.by_value).into_values().collect();
        all.sort_by_key(|it| (!self.current.contains(&it.reading), it.depth, std::cmp::Reverse(it.reading)));
        self.bytes = 0;
        for known in all {
            if self.bytes + known.secret.value.len() <= MAX_KNOWN_BYTES / 4 * 3 {
                self.bytes += known.secret.value.len();
                self.by_value.insert(known.secret.value.clone(), known);
            }
        }
        self.unsaved.retain(|secret| self.by_value.contains_key(&secret.value));
        self.has_forgotten = true;
    }

    /// A new masker, if the values have changed since the last.
    pub fn take_new_masker(&mut self) -> Option<Masker> {
        if std::mem::replace(&mut self.is_masker_current, true) {
            return None;
        }
        let mut all: Vec<&KnownValue> = self.by_value.values().collect();
        all.sort_by_key(|known| (known.secret.is_withheld, &known.secret.name));
        Some(Masker::new(all.into_iter().map(|known| known.secret.clone()).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::secrets::{files::SecretFormat, parse};

    fn masked(known: &mut KnownValues, text: &str) -> String {
        known.add_file(parse::of_file(".env", SecretFormat::Env, text), text, 1);
        known.take_new_masker().unwrap().mask(text).into_owned()
    }

    #[test]
    fn a_value_keeps_its_name_and_shares_it_with_no_other_in_its_file() {
        let mut known = KnownValues::default();
        assert_eq!(masked(&mut known, "A_KEY=dummy-01"), "A_KEY=[secret:A_KEY]");
        assert_eq!(masked(&mut known, "A_KEY=dummy-02"), "A_KEY=[secret:A_KEY]");
        assert_eq!(
            masked(&mut known, "A_KEY=dummy-03\nA_KEY=dummy-02\nA_KEY=dummy-01"),
            "A_KEY=[secret:A_KEY.2]\nA_KEY=[secret:A_KEY]\nA_KEY=[secret:A_KEY.3]"
        );
    }

    #[test]
    fn past_the_limit_the_live_key_is_the_last_to_be_forgotten() {
        let mut known = KnownValues::default();
        let mut add = |letter: &str, depth: usize, is_current: bool| {
            let reading = known.next_reading();
            if is_current {
                known.current.insert(reading);
            }
            known.insert(SecretValue::new(letter, &letter.repeat(MAX_KNOWN_BYTES / 4)), depth, reading);
            known.has_forgotten
        };
        assert!(![add("a", 1, true), add("b", 1, false), add("c", 3, true), add("d", 3, true)].contains(&true));
        assert!(add("e", 3, true));
        let mut left: Vec<_> = known.by_value.values().map(|known| known.secret.name.as_str()).collect();
        left.sort();
        assert_eq!(left, ["a", "d", "e"]);
    }
}
