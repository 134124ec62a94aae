//! Fixed limits that more than one layer must agree on. The adjustable ones are in `settings`.

use std::time::Duration;

/// The most text in one tool result, notes included. Claude Code and Codex do not show a model much more than this.
pub const MAX_REPLY_TEXT_BYTES: usize = 46_000;

/// What a tool fills of that. The rest is for its notes.
pub const MAX_RESULT_BYTES: usize = MAX_REPLY_TEXT_BYTES - 3_000;

/// The longest protocol message, in either direction.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// The longest time-out that a call may ask for.
pub const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// The most lines in a file that is merged, or compared on the review page. Each costs about 100 bytes.
pub const MAX_COMPARED_LINES: usize = 1_000_000;
