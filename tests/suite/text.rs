//! Edits of real source.

mod edit_accuracy;
