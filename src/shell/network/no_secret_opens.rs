//! Systems other than Linux, where no command is guarded.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::workspace::policy::SecretFile;

#[derive(Debug, Default)]
pub struct SecretOpens;

impl SecretOpens {
    pub fn watch(self: &Arc<Self>, _: &Arc<[SecretFile]>, _: &Path) -> u64 {
        0
    }

    pub fn since(&self, _: u64) -> Option<PathBuf> {
        None
    }

    pub fn problem(&self) -> Option<String> {
        None
    }
}
