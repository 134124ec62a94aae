//! What a document's styles say about meaning: headings, lists, and text that is raised, struck or hidden.

use std::collections::HashMap;

use crate::documents::{
    error::DocumentError,
    office::{package::Package, xml::Element},
};

/// Styles can be based on each other in a circle.
const MAX_ANCESTORS: usize = 20;

pub struct Styles(HashMap<String, Element>);

impl Styles {
    pub fn read(package: &mut Package, part: Option<&str>) -> Result<Self, DocumentError> {
        let mut styles = HashMap::new();
        package.for_each(part, &["style"], |style| styles.extend(style.attribute("styleId").map(|id| (id, style))))?;
        Ok(Self(styles))
    }

    /// The style of this `id`, then those that it is based on.
    pub fn lineage(&self, id: Option<&str>) -> impl Iterator<Item = &Element> + use<'_> {
        let first = id.and_then(|id| self.0.get(id));
        std::iter::successors(first, |style| self.0.get(&style.property("basedOn")?)).take(MAX_ANCESTORS)
    }

    /// From 1. A style's id is in the author's language, but the names of the built-in ones are always English.
    pub fn heading_level(&self, id: Option<&str>) -> Option<usize> {
        let level = self.lineage(id).find_map(|style| {
            let name = style.property("name").unwrap_or_default().to_ascii_lowercase();
            let named =
                if name == "title" { Some(1) } else { name.strip_prefix("heading ").and_then(|n| n.parse().ok()) };
            named.or_else(|| Some(usize::from(style.child("pPr")?.number_property::<u8>("outlineLvl")?) + 1))
        });
        level.filter(|level| (1..=9).contains(level))
    }
}
