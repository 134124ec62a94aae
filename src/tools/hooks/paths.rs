//! The files that a client's edit names.

use std::path::Path;

use super::event::Event;
use crate::{tools::Call, tree::RelPath, workspace::LastLink};

const PATCH_HEADERS: [&str; 4] = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

/// Those in the workspace, in the order given. A link counts with its target, since either may be written.
pub fn edited(call: &Call, event: &Event) -> Vec<RelPath> {
    let workspace = call.workspace();
    let root = call.settings().host_root.as_deref().unwrap_or(workspace.root_path());
    let header = |line| PATCH_HEADERS.iter().find_map(|header| str::trim(line).strip_prefix(header));
    let names = event.text("patch").lines().filter_map(header).chain([event.text("file_path")]);
    let mut paths = Vec::new();
    for name in names.filter(|name| !name.is_empty()) {
        let whole = Path::new(event.text("cwd")).join(name);
        let inside = whole.strip_prefix(root).unwrap_or(&whole).to_string_lossy();
        for last in [LastLink::Follow, LastLink::Keep] {
            let place = workspace.resolve(&inside, last).ok().filter(|place| !place.is_root());
            paths.extend(place.map(|place| RelPath::from(place.path())));
        }
    }
    paths.dedup();
    paths
}
