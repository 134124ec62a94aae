//! Skips quickly over text that holds none of the values, as nearly all text does.

/// A value is looked for by pieces of this length.
pub const ANCHOR_BYTES: usize = 8;
const SAMPLE_BYTES: usize = 4;
/// Wherever an anchor lies, one of the samples taken this far apart lies wholly inside it.
const STRIDE: usize = ANCHOR_BYTES - SAMPLE_BYTES + 1;
/// So few bits are set that about one sample in a hundred hits by chance.
const BITS_PER_ANCHOR: usize = 512;
const MAX_BITS: usize = 1 << 24;

/// A bit for the hash of each anchor, and of each sample that an anchor contains.
#[derive(Default)]
pub struct Prefilter(Vec<u64>);

impl Prefilter {
    pub fn new(anchors: &[&[u8; ANCHOR_BYTES]]) -> Self {
        if anchors.is_empty() {
            return Self::default();
        }
        let mut filter = Self(vec![0; (anchors.len() * BITS_PER_ANCHOR).next_power_of_two().min(MAX_BITS) / 64]);
        for anchor in anchors {
            let samples = anchor.array_windows().map(|sample| u64::from(u32::from_le_bytes(*sample)));
            for key in samples.chain([u64::from_le_bytes(**anchor)]) {
                let (word, bit) = filter.place_of(key);
                filter.0[word] |= bit;
            }
        }
        filter
    }

    /// The first position from `from` on at which an anchor may start.
    pub fn next_candidate(&self, bytes: &[u8], from: usize) -> Option<usize> {
        if self.0.is_empty() {
            return None;
        }
        let may_start =
            |start: &usize| bytes[*start..].first_chunk().is_some_and(|it| self.has(u64::from_le_bytes(*it)));
        let mut at = from + STRIDE - 1;
        loop {
            let sample = bytes.get(at..)?.first_chunk()?;
            if self.has(u32::from_le_bytes(*sample).into())
                && let Some(start) = (at + 1 - STRIDE..=at).find(may_start)
            {
                return Some(start);
            }
            at += STRIDE;
        }
    }

    fn has(&self, key: u64) -> bool {
        let (word, bit) = self.place_of(key);
        self.0[word] & bit != 0
    }

    /// Fibonacci hashing.
    fn place_of(&self, key: u64) -> (usize, u64) {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - (self.0.len() * 64).ilog2());
        (hash as usize / 64, 1 << (hash % 64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_at_every_offset_and_distance_from_the_end() {
        let filter = Prefilter::new(&[b"dummy-01", b"another-"]);
        for (before, after) in (0..12).flat_map(|before| (0..12).map(move |after| (before, after))) {
            // Hashes collide, so other places may be candidates too.
            let is_found = |value: &str| {
                let text = format!("{}{value}{}", ".".repeat(before), ".".repeat(after));
                let next = |from: usize| filter.next_candidate(text.as_bytes(), from);
                std::iter::successors(next(0), |at| next(at + 1)).any(|at| at == before)
            };
            assert_eq!(["dummy-01", "another-value", "dummy-02"].map(is_found), [true, true, false]);
        }
    }
}
