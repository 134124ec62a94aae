//! Creating, listing and deleting snapshots.

use tokio_util::sync::CancellationToken;

use super::{
    error::Result,
    git,
    model::snapshot::Snapshot,
    notice::Notice,
    session::History,
    store::{CollectRequest, JournalRecord, kind},
};
use crate::text::escape::truncate_chars;

impl History {
    /// Names the present state, once all of it that can be copied is on the disk.
    pub fn create_snapshot(&self, description: &str, cancel: &CancellationToken) -> Result<(Snapshot, Vec<Notice>)> {
        let mut notices = Vec::new();
        // Room may have been made on the disk since a file last found none.
        self.wait_for_session(&mut notices, |session| {
            session.store.expect_room();
            Ok(())
        })?;
        let snapshot = self.after_full_scan(None, cancel, &mut notices, |session| {
            let snapshot = session.store.take_snapshot(truncate_chars(description.trim(), 500))?;
            let snapshot = Snapshot { git: git::snapshot(session.store)?, ..snapshot };
            session.store.put(&snapshot)?;
            session.store.commit_durably()?;
            // The store's own folder may be new too.
            self.workspace.state().open()?.sync()?;
            Ok(snapshot)
        })?;
        Ok((snapshot, notices))
    }

    /// Oldest first.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        self.wait_for_session(&mut Vec::new(), |session| Ok(session.store.snapshots.clone()))
    }

    /// Frees what only this snapshot held, and returns its full id.
    pub fn delete_snapshot(&self, id: &str) -> Result<(String, Vec<Notice>)> {
        let mut notices = Vec::new();
        let id = self.wait_for_session(&mut notices, |session| {
            let id = session.store.snapshot(id)?.id.clone();
            session.store.record(JournalRecord::removal(kind::SNAPSHOT, &id))?;
            session.store.collect(session.copy.coverage.policy.max_bytes, CollectRequest::default())?;
            Ok(id)
        })?;
        Ok((id, notices))
    }
}
