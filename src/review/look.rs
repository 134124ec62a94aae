//! The requests that change nothing.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use maud::Markup;

use super::{
    commits,
    files::{held_cards, key_of},
    html::{self, diff::DiffTable, files::CardList},
    model::{ChangeDetails, CommentCard, Decision, Overview, TimelinePiece},
    request::{Attention, FileAddress, PageAnswer, ViewRequest},
    reviewer::{NetChange, Reviewer, out_of_date},
    timeline::Recent,
};
use crate::{
    error::Result,
    fs::Stamps,
    history::PathSelection,
    messages::{self, Comment, Messages, PostedComment},
    render::{compared::ComparedFile, git::describe_move, notices, run, version::Version},
    shell::network,
    text::escape::escape_name,
    workspace::IgnoredPaths,
};

/// The files in one piece of an overview, or of one call.
const MAX_LISTED_FILES: usize = 250;
const MAX_LISTED_COMMENTS: usize = 50;
const MAX_LISTED_DECISIONS: usize = 100;
const MAX_IMAGE_BYTES: u64 = 8 << 20;

impl Reviewer<'_> {
    pub fn look(&self, request: &ViewRequest) -> Result<PageAnswer> {
        if !matches!(request, ViewRequest::Version) {
            self.secrets.refresh();
        }
        match request {
            ViewRequest::Version => {
                Ok(PageAnswer { version: Some(self.version(self.history.revision()?)?), ..PageAnswer::default() })
            }
            ViewRequest::Overview { from } => self.overview(*from),
            ViewRequest::Waiting => {
                let awaited = self.awaited(self.history.start_of(self.since)?)?;
                Ok(PageAnswer { attention: Some(self.attention(&awaited)), ..PageAnswer::default() })
            }
            ViewRequest::Timeline { from } => {
                Ok(html::timeline::older(&self.masked(self.timeline(*from)?.piece)).into())
            }
            ViewRequest::Call { id, command } => Ok(self.call(id.as_deref(), command.as_deref())?.into()),
            ViewRequest::Commit { id } => Ok(self.commit_details(id)?.into()),
            ViewRequest::CommitForm => Ok(self.commit_form()?.into()),
            ViewRequest::File { file, from } => Ok(self.file(file, |table| table.page(*from))?.into()),
            ViewRequest::Context { file, gap, unfold } => {
                Ok(self.file(file, |table| table.unfold(*gap, *unfold))?.into())
            }
        }
    }

    /// Covers all that an overview shows.
    fn version(&self, revision: u64) -> Result<String> {
        let (state, mut digest) = (self.workspace.state(), DefaultHasher::new());
        let mut logs = Stamps::default();
        logs.add(self.history.commands_file());
        logs.add(Messages(state).file());
        // A killed server leaves its jobs on record as running.
        (revision, logs, self.history.writers().running_jobs().len()).hash(&mut digest);
        self.held().list()?.iter().for_each(|change| change.id.hash(&mut digest));
        for contact in network::contacts_since(state, Timestamp::UNIX_EPOCH) {
            contact.host.hash(&mut digest);
            if !contact.allowed {
                contact.time.hash(&mut digest);
            }
        }
        network::added_hosts(state).len().hash(&mut digest);
        Ok(digest.finish().to_string())
    }

    fn overview(&self, from: usize) -> Result<PageAnswer> {
        let net = self.net_change()?;
        let version = Some(self.version(net.revision)?);
        let piece = from.min(net.cards.len())..from.saturating_add(MAX_LISTED_FILES).min(net.cards.len());
        let own_files = net.report.files.len();
        let mut overview = Overview {
            project: escape_name(self.workspace.name()),
            since: self.since.to_owned(),
            agents: Vec::new(),
            agent: self.authors().only,
            changes: net.run.changes,
            own_files,
            first_ignored: net.first_ignored,
            counted: if piece.end == net.cards.len() { net.counted.clone() } else { Vec::new() },
            own_counts: net.own_counts(),
            files: net.cards[piece.clone()].to_vec(),
            first_index: piece.start,
            previous_file: net.cards[..piece.start].last().map(|card| card.header.clone()),
            commits: commits::rows(&net),
            can_commit: self.can_commit(&net),
            decisions: Vec::new(),
            work: Vec::new(),
            comments: Vec::new(),
            timeline: TimelinePiece::default(),
            is_read_only: self.settings.read_only,
        };
        if from == 0 {
            let Recent { piece, agents, commands } = self.timeline(0)?;
            (overview.timeline, overview.agents) = (piece, agents);
            overview.work = self.work(&commands)?;
            overview.comments = self.comments(net.run.start);
            overview.decisions = self.decisions(&net)?;
        }
        let next = if piece.end < net.cards.len() { Some(piece.end) } else { None };
        Ok(PageAnswer {
            version,
            newest: Some(net.run.newest_serial),
            next,
            attention: if from == 0 { Some(self.attention(&overview.decisions)) } else { None },
            ..html::overview(&self.masked(overview)).into()
        })
    }

    fn attention(&self, decisions: &[Decision]) -> Attention {
        let waiting = decisions.iter().filter(|each| each.needs_answer()).filter_map(Decision::headline).collect();
        let (project, waiting) = self.masked((escape_name(self.workspace.name()), waiting)).into_inner();
        Attention { project, waiting }
    }

    /// Those of the run that began at `start`, and older ones that still wait.
    fn comments(&self, start: Timestamp) -> Vec<CommentCard> {
        let mut comments = messages::comments(&Messages(self.workspace.state()).after(0));
        comments.retain(|each| each.is_waiting() || each.time() >= start);
        let card = |PostedComment { number, comment, sent_to }| {
            let Comment { text, path, line, is_in_chat } = comment;
            CommentCard {
                number,
                text,
                path,
                line,
                sent_to: if is_in_chat { Some("the chat".into()) } else { sent_to },
            }
        };
        comments.split_off(comments.len().saturating_sub(MAX_LISTED_COMMENTS)).into_iter().map(card).collect()
    }

    /// What has stopped the agent: held changes, and the hosts that were refused from `start` on.
    pub(super) fn awaited(&self, start: Timestamp) -> Result<Vec<Decision>> {
        let (state, mut decisions) = (self.workspace.state(), Vec::new());
        for change in self.held().list()? {
            let time = Timestamp::from_second(change.time).unwrap_or_default();
            decisions.push(Decision::Held { files: held_cards(&change), time, cause: change.cause, id: change.id });
        }
        for contact in network::contacts_since(state, start) {
            if !contact.allowed && !network::is_allowed(self.settings, state, &contact.host) {
                decisions.push(Decision::RefusedHost(contact.host));
            }
        }
        Ok(decisions)
    }

    fn decisions(&self, net: &NetChange) -> Result<Vec<Decision>> {
        let mut decisions = self.awaited(net.run.start)?;
        let contacts = network::contacts_since(self.workspace.state(), net.run.start);
        let contacted: Vec<_> = contacts.into_iter().filter(|it| it.allowed).map(|it| it.host).collect();
        let (git_autorun, git): (Vec<_>, Vec<_>) = net.report.git.iter().partition(|moved| moved.runs_by_itself());
        let files = net.cards.iter().filter(|card| card.runs_by_itself).map(|card| card.header.path.to_string());
        let autorun: Vec<_> = files.chain(git_autorun.into_iter().map(describe_move)).collect();
        if !autorun.is_empty() {
            decisions.push(Decision::RunsByItself(autorun));
        }
        if !git.is_empty() {
            decisions.push(Decision::GitMoves(git.into_iter().map(describe_move).collect()));
        }
        decisions.extend(notices::untracked(&net.report.untracked).map(Decision::NotCovered));
        for change in &net.run.unrecorded {
            let origin = notices::origin(&change.origin, html::MAX_COMMAND_CHARS);
            decisions.push(Decision::NotCovered(format!("{origin} went unrecorded")));
        }
        if net.run.is_incomplete {
            decisions.push(Decision::NotCovered(run::INCOMPLETE.to_owned()));
        }
        if !contacted.is_empty() {
            decisions.push(Decision::ContactedHosts(contacted));
        }
        if decisions.len() > MAX_LISTED_DECISIONS {
            let more = decisions.split_off(MAX_LISTED_DECISIONS).len();
            decisions.push(Decision::NotCovered(format!(
                "{more} more are not listed here; `diff --since {}` names them",
                self.since
            )));
        }
        Ok(decisions)
    }

    fn call(&self, id: Option<&str>, command: Option<&str>) -> Result<Markup> {
        let command = command.and_then(|token| self.history.command(u64::from_str_radix(token, 16).ok()?));
        let output = command.map(|command| command.output_tail);
        let Some(id) = id else {
            let details = ChangeDetails { output, ..ChangeDetails::default() };
            return Ok(html::timeline::call_body(&self.masked(details), CardList::ReadOnly));
        };
        let report = self.history.diff(id, &PathSelection::default())?;
        let mut files = report.files.clone();
        let mut rules = IgnoredPaths::new(self.workspace);
        files.sort_by_cached_key(|file| rules.top_of(file.path.as_path(), false).is_some());
        let (listed, omitted) = files.split_at(files.len().min(MAX_LISTED_FILES));
        let details = ChangeDetails {
            output,
            git_moves: report.git.iter().map(describe_move).collect(),
            files: self.cards(listed, id)?,
            omitted_files: omitted.len(),
        };
        Ok(html::timeline::call_body(&self.masked(details), CardList::Change(id)))
    }

    fn file(&self, address: &FileAddress, render: impl FnOnce(DiffTable) -> Markup) -> Result<Markup> {
        let (file, has_droppable_hunks) = self.find_file(address)?;
        let file = file.masked(self.secrets);
        if !file.versions.iter().all(Version::is_text_or_absent) {
            // Two images, in base64, must fit one answer.
            let reply_bytes = self.settings.max_reply_bytes.get().unwrap_or(u64::MAX);
            return Ok(html::files::previews(&file, MAX_IMAGE_BYTES.min(reply_bytes / 3)));
        }
        let droppable = if has_droppable_hunks && file.recoding.is_none() { Some(&*address.file) } else { None };
        Ok(render(DiffTable::new(&file, address.split, droppable)))
    }

    /// The file, and whether the page may drop single hunks of it.
    fn find_file(&self, address: &FileAddress) -> Result<(ComparedFile, bool)> {
        let Some(id) = address.change.as_deref() else {
            let net = self.net_change()?;
            let (file, is_apart) = net.find(&address.file)?;
            let has_both = file.before.is_some() && file.after.is_some();
            return Ok((self.compare(file)?, has_both && !is_apart && !self.settings.read_only));
        };
        if id.starts_with(commits::ID_PREFIX) {
            return Ok((self.commit_file(id, &address.file)?, false));
        }
        if let Some(change) = self.held().list()?.into_iter().find(|change| change.id == id) {
            let file =
                address.file.parse().ok().and_then(|index: usize| change.files.get(index)).ok_or_else(out_of_date)?;
            return Ok((ComparedFile::of_held(file), false));
        }
        let report = self.history.diff(id, &PathSelection::default())?;
        let file = report.files.iter().find(|file| key_of(file, id) == address.file).ok_or_else(out_of_date)?;
        Ok((self.compare(file)?, false))
    }
}
