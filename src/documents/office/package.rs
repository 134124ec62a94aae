//! The zip of an Office file, whose parts are found by their relationships.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufReader, Read, Seek},
};

use percent_encoding::percent_decode_str;
use zip::ZipArchive;

use super::xml::{Element, XmlStream};
use crate::documents::{COMPOUND_FILE_SIGNATURE, error::DocumentError};

pub struct Package<'a> {
    archive: ZipArchive<BufReader<&'a File>>,
    /// By [`key_of`] each part's name.
    indexes: HashMap<String, usize>,
}

struct Relationship {
    /// The last word of its type, such as `styles`.
    kind: String,
    /// A part's name, or an address outside the package.
    target: String,
}

/// What one part refers to.
#[derive(Default)]
pub struct Relationships {
    listed: Vec<Relationship>,
    by_id: HashMap<String, usize>,
}

impl Relationships {
    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.listed.iter().filter(move |each| each.kind == kind).map(|each| each.target.as_str())
    }

    /// The kind and the target of what `element` refers to.
    pub fn follow(&self, element: &Element) -> Option<(&str, &str)> {
        let found = &self.listed[*self.by_id.get(&element.attribute("id")?)?];
        Some((&found.kind, &found.target))
    }
}

impl<'a> Package<'a> {
    pub fn open(mut file: &'a File) -> Result<Self, DocumentError> {
        let mut signature = [0; 4];
        file.read_exact(&mut signature).map_err(DocumentError::damaged)?;
        file.rewind()?;
        if signature == COMPOUND_FILE_SIGNATURE {
            return Err(DocumentError::EncryptedOrOld);
        }
        let archive = ZipArchive::new(BufReader::new(file)).map_err(DocumentError::damaged)?;
        let indexes = (0..archive.len())
            .filter_map(|index| Some((key_of(&archive.name_for_index(index)?.ok()?), index)))
            .collect();
        Ok(Self { archive, indexes })
    }

    /// The name of the document or the workbook itself.
    pub fn main_part(&mut self, usual_name: &str) -> Result<String, DocumentError> {
        Ok(self.relationships("")?.of_kind("officeDocument").next().unwrap_or(usual_name).to_owned())
    }

    pub fn has(&self, part: &str) -> bool {
        self.indexes.contains_key(&key_of(part))
    }

    pub fn bytes(&mut self, part: &str) -> Result<impl Read + use<'_, 'a>, DocumentError> {
        let index = self.indexes.get(&key_of(part)).ok_or_else(|| DocumentError::damaged(format!("it has no {part}")));
        self.archive.by_index(*index?).map_err(DocumentError::damaged)
    }

    pub fn stream(&mut self, part: &str) -> Result<XmlStream<'_>, DocumentError> {
        Ok(XmlStream::new(self.bytes(part)?))
    }

    /// Gives `visit` each element of one of these `names`, if there is such a part.
    pub fn for_each(
        &mut self,
        part: Option<&str>,
        names: &[&str],
        mut visit: impl FnMut(Element),
    ) -> Result<(), DocumentError> {
        let Some(part) = part.filter(|part| self.has(part)) else { return Ok(()) };
        let mut stream = self.stream(part)?;
        while let Some(element) = stream.next_of(names)? {
            visit(element);
        }
        Ok(())
    }

    pub fn relationships(&mut self, part: &str) -> Result<Relationships, DocumentError> {
        let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
        let mut found = Relationships::default();
        self.for_each(Some(&format!("{folder}/_rels/{name}.rels")), &["Relationship"], |element| {
            let [id, kind, mut target] =
                ["Id", "Type", "Target"].map(|name| element.attribute(name).unwrap_or_default());
            let kind = kind.rsplit('/').next().unwrap_or_default().to_owned();
            if kind != "hyperlink" {
                target = resolve(folder, &target);
            }
            found.by_id.insert(id, found.listed.len());
            found.listed.push(Relationship { kind, target });
        })?;
        Ok(found)
    }
}

/// Names are addresses, in which case does not count. Some writers on Windows put backslashes in them.
fn key_of(name: &str) -> String {
    percent_decode_str(name).decode_utf8_lossy().replace('\\', "/").trim_start_matches('/').to_lowercase()
}

fn resolve(folder: &str, target: &str) -> String {
    let start = if target.starts_with(['/', '\\']) { "" } else { folder };
    let mut names = Vec::new();
    for name in start.split('/').chain(target.split(['/', '\\'])) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names.join("/")
}
