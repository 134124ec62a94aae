//! `stat_path`: what is at a path.

use std::io::Read;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::etag;
use crate::text::escape::escape_name;
use crate::{
    dispatch::{Effect, Reply},
    error::{Failure, Result},
    fs::FileKind,
    settings::Settings,
    text::encoding::{self, SAMPLE_BYTES},
    tools::{Call, Tool, files},
    workspace::{LastLink, ResolvedPath},
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    path: String,
}

#[derive(Serialize)]
struct PathRecord {
    path: String,
    kind: String,
    size: u64,
    permissions: String,
    mtime: Option<String>,
    etag: Option<String>,
    mime_type: Option<&'static str>,
}

pub fn tool(_: &Settings) -> Tool {
    let description = "Give a path's kind, size, permissions, modification time, etag and MIME type. For a link, all \
                       but the kind are its target's.";
    Tool::blocking("stat_path", Effect::Reads, description, run)
}

fn run(call: &Call, Arguments { path }: Arguments) -> Result<Reply> {
    let named = call.workspace().resolve(&path, LastLink::Keep)?;
    let own = files::existing(&named)?;
    let place = call.workspace().resolve(&path, LastLink::Follow)?;
    let stat = place.stat().map_err(|error| Failure::io("open", &place, &error))?.unwrap_or(own);
    if own.kind == FileKind::Link {
        let missing = if stat.kind == FileKind::Link { ", which does not exist" } else { "" };
        call.note(format!("a link to '{}'{missing}", escape_name(place.path())));
    }
    // Its size and mode can be told even if it cannot be read.
    let explain = |failure: Failure| call.note(failure.to_string().replace('\n', " "));
    let (mut etag, mut mime_type) = (None, None);
    if stat.kind == FileKind::File {
        match identify(call, &place) {
            Ok((Ok(found), kind)) => (etag, mime_type) = (Some(found), Some(kind)),
            Ok((Err(failure), kind)) => {
                mime_type = Some(kind);
                explain(failure);
            }
            Err(failure) => explain(failure),
        }
    }
    Reply::record(PathRecord {
        path: named.to_string(),
        kind: own.kind.to_string(),
        size: stat.size,
        permissions: format!("{:04o}", stat.mode),
        mtime: Timestamp::from_second(stat.mtime.0).ok().map(|time| time.to_string()),
        etag,
        mime_type,
    })
}

/// The file's etag and MIME type. Binary data is known by its signature, and text by its extension.
fn identify(call: &Call, place: &ResolvedPath) -> Result<(Result<String>, &'static str)> {
    let (file, stat) = files::open(place)?.ok_or_else(|| files::not_found(place))?;
    let mut head = Vec::new();
    (&file).take(SAMPLE_BYTES as u64).read_to_end(&mut head).map_err(|error| Failure::io("read", place, &error))?;
    let by_name = mime_guess::from_path(place.path()).first_raw();
    let mime_type = if encoding::detect(&head, head.len() as u64 == stat.size).is_some() {
        // `.ts` is a video to the table, and source code here.
        let is_textual =
            |name: &&str| !["video/", "audio/", "application/octet-stream"].iter().any(|kind| name.starts_with(kind));
        by_name.filter(is_textual).unwrap_or("text/plain")
    } else {
        infer::get(&head).map(|kind| kind.mime_type()).or(by_name).unwrap_or("application/octet-stream")
    };
    Ok((etag::of_file(call, place, &file), mime_type))
}
