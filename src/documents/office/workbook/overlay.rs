//! What a sheet lays over its cells: merges and links. Its XML has them after the last row.

use std::{cmp::Reverse, io::Read};

use memchr::{memmem, memrchr};

use super::reference::Area;
use crate::documents::{
    error::DocumentError,
    office::{package::Relationships, xml::XmlStream},
};

/// Areas with a text each, of which only those that cross the present row are looked at.
#[derive(Default)]
pub struct AreasByRow {
    /// The next to start is last.
    coming: Vec<(Area, String)>,
    pub present: Vec<(Area, String)>,
}

impl AreasByRow {
    fn new(mut coming: Vec<(Area, String)>) -> Self {
        coming.sort_by_key(|(area, _)| Reverse(area.first.row));
        Self { coming, present: Vec::new() }
    }

    pub fn move_to(&mut self, row: u32) {
        while let Some(started) = self.coming.pop_if(|(area, _)| area.first.row <= row) {
            self.present.push(started);
        }
        self.present.retain(|(area, _)| area.last.row >= row);
    }
}

pub struct Overlay {
    /// Each with its value, once its first row has been read.
    pub merges: AreasByRow,
    /// Each with its address.
    pub links: AreasByRow,
}

impl Overlay {
    pub fn read(mut sheet: impl Read, relationships: &Relationships) -> Result<Self, DocumentError> {
        let (mut merges, mut links) = (Vec::new(), Vec::new());
        if let Some(start) = skip_rows(&mut sheet).map_err(DocumentError::damaged)? {
            let mut stream = XmlStream::new(start.as_slice().chain(sheet));
            while let Some(element) = stream.next_of(&["mergeCell", "hyperlink"])? {
                let Some(area) = element.attribute("ref").and_then(|area| Area::parse(&area)) else { continue };
                if element.name() == "mergeCell" {
                    merges.push((area, String::new()));
                } else if let Some((_, address)) = relationships.follow(&element) {
                    let place = element.attribute("location").map(|place| format!("#{place}")).unwrap_or_default();
                    links.push((area, format!("{address}{place}")));
                }
            }
        }
        Ok(Self { merges: AreasByRow::new(merges), links: AreasByRow::new(links) })
    }
}

/// Passes the rows without parsing them, which is many times faster. Gives the start of a sheet that has none, and
/// that the rest of `sheet` completes.
fn skip_rows(sheet: &mut impl Read) -> std::io::Result<Option<Vec<u8>>> {
    const LONGEST_TAG: usize = 64;
    let mut buffer = Vec::new();
    while sheet.take(64 * 1024).read_to_end(&mut buffer)? > 0 {
        for name in memmem::find_iter(&buffer, b"sheetData") {
            let Some(tag) = memrchr(b'<', &buffer[..name]) else { continue };
            let Some(prefix) = buffer[tag..name].strip_prefix(b"</") else { continue };
            if !prefix.contains(&b'>') {
                return Ok(Some([b"<", prefix, b"worksheet><", prefix, b"sheetData>", &buffer[tag..]].concat()));
            }
        }
        buffer.drain(..buffer.len().saturating_sub(LONGEST_TAG));
    }
    Ok(None)
}
