//! Room that history holds back on its disk, so that it can still list and undo once a command has filled that.

use std::fs::File;

use rustix::fs::{FallocateFlags, fallocate};

use crate::fs::Dir;

const FILE: &str = "history-reserve";
const MAX_BYTES: u64 = 4 << 20;

/// While it lives, a disk that is nearly full has the reserve's room. What is left is then taken back, or the next
/// command would fill that too.
pub struct LentReserve<'a> {
    state: &'a Dir,
    file: File,
    bytes: u64,
}

impl<'a> LentReserve<'a> {
    /// Makes the reserve in the state folder where there is room to spare, and lends it where there is none.
    /// History works without one, so nothing here fails.
    pub fn if_needed(state: &'a Dir) -> Option<Self> {
        let (free, total) = state.space()?;
        // No more than copies leave free, so that it goes to records and to the files of an undo.
        let wanted = (total / 20).min(MAX_BYTES);
        let held = state.stat(FILE).ok()?.map_or(0, |stat| stat.size);
        if free < wanted && held > 0 {
            let (file, _) = state.own_file(FILE).ok()?;
            file.set_len(0).ok()?;
            return Some(Self { state, file, bytes: held });
        }
        if held < wanted && free > 4 * wanted {
            let (file, _) = state.own_file(FILE).ok()?;
            let _ = fallocate(&file, FallocateFlags::empty(), 0, wanted);
        }
        None
    }
}

impl Drop for LentReserve<'_> {
    fn drop(&mut self) {
        // The next call writes its log before it gets to history.
        const LEFT_FREE: u64 = 64 << 10;
        let free = self.state.space().map_or(0, |(free, _)| free);
        let _ = fallocate(&self.file, FallocateFlags::empty(), 0, self.bytes.min(free.saturating_sub(LEFT_FREE)));
    }
}
