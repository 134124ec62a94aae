//! What no undo can mend.

mod autorun;
mod secrets;
