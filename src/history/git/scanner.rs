//! What every look at the repositories works with. Its steps are in `identify`, `scan`, `bulk`, `pruned` and `preserve`.

use crate::history::{notice::Notice, store::Store, working_copy::WorkingCopy};

pub struct GitScanner<'a> {
    pub(super) store: &'a mut Store,
    pub(super) copy: WorkingCopy<'a>,
    pub(super) notices: &'a mut Vec<Notice>,
}

impl<'a> GitScanner<'a> {
    pub fn new(store: &'a mut Store, copy: WorkingCopy<'a>, notices: &'a mut Vec<Notice>) -> Self {
        Self { store, copy, notices }
    }
}
