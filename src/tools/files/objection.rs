//! A reason not to write something. It refuses the call, and with `validate=false` it is a warning.

use crate::{
    error::{Failure, Result},
    workspace::ResolvedPath,
};

pub struct Objection {
    /// It is logged, so it quotes nothing of the file.
    pub cause: String,
    /// What to do instead, as the start of a sentence.
    pub way_on: String,
}

impl Objection {
    pub fn new(cause: impl Into<String>, way_on: impl Into<String>) -> Self {
        Self { cause: cause.into(), way_on: way_on.into() }
    }

    pub fn refusal(self, place: &ResolvedPath) -> Failure {
        Failure::new(format!("Cannot write '{place}': {}.", self.cause))
            .hint(format!("Nothing was written. {}, or pass validate=false if this is meant.", self.way_on))
    }
}

/// Fails with the first of `objections`, or gives a note for each if the call waives them.
pub fn raise(
    place: &ResolvedPath,
    validate: bool,
    objections: impl IntoIterator<Item = Objection>,
) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for objection in objections {
        if validate {
            return Err(objection.refusal(place));
        }
        notes.push(format!("warning: {}", objection.cause));
    }
    Ok(notes)
}
