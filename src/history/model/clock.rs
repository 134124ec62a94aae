//! The time of day, which tests can set forward instead of sleeping.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use parking_lot::Mutex;

#[derive(Debug, Default)]
pub struct Clock {
    ahead: Mutex<Duration>,
}

impl Clock {
    pub fn now(&self) -> SystemTime {
        SystemTime::now() + *self.ahead.lock()
    }

    pub fn timestamp(&self) -> Timestamp {
        Timestamp::try_from(self.now()).unwrap_or_default()
    }

    /// Files written so far then count as old enough for their stamps to be trusted. So do later ones.
    #[cfg(test)]
    pub fn advance(&self, by: Duration) {
        *self.ahead.lock() += by;
    }
}
