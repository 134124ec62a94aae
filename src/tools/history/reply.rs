//! The reply of a history tool.

use crate::{
    dispatch::Reply,
    error::Result,
    history::HistoryError,
    render::{Rendered, notices::notice},
    tools::Call,
};

pub fn reply_with(call: &Call, outcome: Result<Rendered, HistoryError>) -> Result<Reply> {
    text_with_notes(call, outcome).map(Reply::text)
}

/// Adds the notes to `call`, with any loss of the store, which is worth knowing after a failure too.
pub fn text_with_notes(call: &Call, outcome: Result<Rendered, HistoryError>) -> Result<String> {
    if let Ok(rendered) = &outcome {
        for note in &rendered.notes {
            call.note(note);
        }
    }
    if let Some(loss) = call.history().take_loss_notice() {
        call.note(notice(&loss));
    }
    Ok(outcome?.text.plain())
}
