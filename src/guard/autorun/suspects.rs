//! Whose a change to a watched file is. In doubt it is a writer's, since the guard fails closed.

use crate::writers::{
    CallInfo, KnownWriter, RollCall,
    log::{Place, Seal},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Whose {
    /// That of the writer at this position, which is this server's, or whose own server is gone.
    Writer(usize),
    /// That of a killed server which left only a mark.
    Unknown,
    /// Another server's writer has made it, and that server deals with it.
    OtherServer,
    Person,
}

impl Whose {
    /// Whether this server is the one to hold or report it.
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Writer(_) | Self::Unknown)
    }
}

/// The tool, and its command or path.
pub fn describe(CallInfo { tool, subject, .. }: &CallInfo) -> String {
    if subject.is_empty() { tool.clone() } else { format!("{tool}: {subject}") }
}

pub struct Suspects<'a> {
    pub roll: RollCall<'a>,
    /// The call that is looked after.
    pub caller: Option<&'a CallInfo>,
    pub has_old_mark: bool,
}

impl Suspects<'_> {
    /// Unless the file `was_watched`, a writer may have woken it without touching it, as by making a `.git` beside it.
    pub fn whose(&self, place: &Place, inode: Option<u64>, was_watched: bool) -> Whose {
        let has_written = |writer: &KnownWriter| {
            writer
                .claims()
                .is_some_and(|claims| claims.reaches(place) || claims.files().any(|(own, _)| Some(own) == inode))
        };
        let may_have = |writer: &KnownWriter| writer.claims().is_none_or(|claims| !was_watched && !claims.is_empty());
        let is_ours = |writer: &KnownWriter| writer.is_own || !writer.is_live;
        for is_suspect in [&has_written as &dyn Fn(&KnownWriter) -> bool, &may_have] {
            let suspects: Vec<_> = self.roll.writers.iter().enumerate().filter(|(_, it)| is_suspect(it)).collect();
            let caller = suspects.iter().find(|(_, writer)| Some(writer.cause()) == self.caller);
            match caller.or_else(|| suspects.iter().find(|(_, writer)| is_ours(writer))) {
                Some((at, _)) => return Whose::Writer(*at),
                None if !suspects.is_empty() => return Whose::OtherServer,
                None => {}
            }
        }
        if self.has_old_mark { Whose::Unknown } else { Whose::Person }
    }

    fn writer(&self, whose: Whose) -> Option<&KnownWriter> {
        if let Whose::Writer(at) = whose { self.roll.writers.get(at) } else { None }
    }

    pub fn is_live(&self, whose: Whose) -> bool {
        self.writer(whose).is_some_and(|writer| writer.is_live)
    }

    pub fn is_dead(&self, whose: Whose) -> bool {
        whose.is_ours() && !self.is_live(whose)
    }

    pub fn is_caller(&self, whose: Whose) -> bool {
        self.writer(whose).is_some_and(|writer| Some(writer.cause()) == self.caller)
    }

    /// Whether it is this server's only writer that is no job.
    pub fn is_only_call(&self, whose: Whose) -> bool {
        let is_call = |writer: &KnownWriter| writer.is_own && writer.job.is_none();
        self.writer(whose).is_some_and(is_call) && self.roll.writers.iter().filter(|it| is_call(it)).count() == 1
    }

    /// The tool and its command or path, if the writer is more than a guess.
    pub fn cause(&self, whose: Whose) -> Option<String> {
        let writer = self.writer(whose).filter(|writer| writer.claims().is_some() || self.is_caller(whose))?;
        Some(describe(writer.cause()))
    }

    pub fn log_put_back(&self, whose: Whose, place: Place, state: Option<Seal>) {
        if let Some(writer) = self.writer(whose) {
            writer.log_put_back(place, state);
        }
    }
}
