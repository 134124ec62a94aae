//! The two things that are put to the person, where the client can ask: a held change, and a refused host.

use std::sync::Arc;

use super::Call;
use crate::{
    dispatch::Question,
    error::Result,
    guard::autorun::{AutorunNotice, HeldChanges},
    render,
    shell::network::allow_host,
};

pub fn note_autorun(call: &Call) {
    for notice in call.autorun().take_notices() {
        let note = render::autorun::notice(&notice);
        match notice {
            AutorunNotice::Held { id, files, is_kept: true } if call.caller().can_ask => {
                let Some(text) = render::autorun::question(&id, &files, call.secrets()) else {
                    call.note(note);
                    continue;
                };
                let held = HeldChanges::open(&call.context().workspace, call.settings());
                ask(call, id.clone(), text, note, move || {
                    held.approve_shown(&id, &files)?;
                    Ok(format!("the user approved {id}, so that change is made"))
                });
            }
            _ => call.note(note),
        }
    }
}

/// `note` says that `host` was refused, which `allow` would cure.
pub fn note_refused_host(call: &Call, host: String, note: String) {
    // A name that holds a secret would give it away.
    if !call.caller().can_ask || *call.masker().mask_all(host.clone()) != host {
        return call.note(note);
    }
    let text = format!(
        "A command of the agent's was refused {host}. Allow that host from now on? Commands could then send it anything, secrets included."
    );
    let context = Arc::clone(call.context());
    ask(call, host.clone(), text, note, move || {
        allow_host(&context.settings, &context.workspace, &host)?;
        Ok(format!("network: refused {host}, which the user has now allowed; run the command again"))
    });
}

fn ask(
    call: &Call,
    subject: String,
    text: String,
    note: String,
    on_yes: impl FnOnce() -> Result<String> + Send + 'static,
) {
    let settings = call.settings();
    let own_limit = call.time_limit().unwrap_or(settings.command_timeout);
    let time_limit = own_limit.min(settings.reply_within.unwrap_or(own_limit));
    call.note_or_ask(note, Question { subject, text, time_limit, on_yes: Box::new(on_yes) });
}
