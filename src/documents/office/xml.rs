//! Reads XML as a stream, and any one element of it as a tree. Names are without their prefix.

use std::{
    io::{BufRead, BufReader, Read},
    str::FromStr,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_predefined_entity,
    events::{BytesStart, Event},
};

use crate::documents::error::DocumentError;

/// Trees are built, walked and dropped by recursion.
const MAX_DEPTH: usize = 200;

pub struct Element {
    tag: BytesStart<'static>,
    pub children: Vec<Element>,
    pub text: String,
}

impl Element {
    pub fn name(&self) -> &str {
        self.tag.local_name().into_inner()
    }

    pub fn attribute(&self, name: &str) -> Option<String> {
        let mut attributes = self.tag.attributes();
        let found = attributes.with_checks(false).flatten().find(|each| each.key.local_name().as_ref() == name)?;
        Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
    }

    pub fn number<T: FromStr>(&self, attribute: &str) -> Option<T> {
        self.attribute(attribute)?.trim().parse().ok()
    }

    /// Whether this attribute is there and true.
    pub fn flag(&self, attribute: &str) -> bool {
        matches!(self.attribute(attribute).as_deref(), Some("1" | "true" | "on"))
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name() == name)
    }

    pub fn child(&self, name: &'static str) -> Option<&Self> {
        self.all(name).next()
    }

    /// The first element of this name at any depth.
    pub fn find(&self, name: &str) -> Option<&Self> {
        self.children.iter().find_map(|child| if child.name() == name { Some(child) } else { child.find(name) })
    }

    /// A property, which is stored as `<name val="…"/>`.
    pub fn property(&self, name: &'static str) -> Option<String> {
        self.child(name)?.attribute("val")
    }

    pub fn number_property<T: FromStr>(&self, name: &'static str) -> Option<T> {
        self.child(name)?.number("val")
    }

    /// A property that is on by being there, unless its value says otherwise.
    pub fn switch(&self, name: &'static str) -> Option<bool> {
        Some(!matches!(self.child(name)?.attribute("val").as_deref(), Some("0" | "false" | "off")))
    }
}

pub struct XmlStream<'a> {
    reader: Reader<Box<dyn BufRead + 'a>>,
    buffer: Vec<u8>,
    depth: usize,
}

impl<'a> XmlStream<'a> {
    pub fn new(input: impl Read + 'a) -> Self {
        // A part may be in UTF-16.
        let input = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut reader = Reader::from_reader(Box::new(BufReader::new(input)) as Box<dyn BufRead>);
        reader.config_mut().expand_empty_elements = true;
        Self { reader, buffer: Vec::new(), depth: 0 }
    }

    /// The next element that starts, at any depth, as yet without its content.
    pub fn next_tag(&mut self) -> Result<Option<Element>, DocumentError> {
        loop {
            self.buffer.clear();
            match self.reader.read_event_into(&mut self.buffer).map_err(DocumentError::damaged)? {
                Event::Start(tag) => {
                    self.depth += 1;
                    return Ok(Some(Element { tag: tag.into_owned(), children: Vec::new(), text: String::new() }));
                }
                Event::End(_) => self.depth = self.depth.saturating_sub(1),
                Event::Eof if self.depth > 0 => return Err(ends_early()),
                Event::Eof => return Ok(None),
                _ => {}
            }
        }
    }

    /// Reads the content of the element that [`Self::next_tag`] just gave.
    pub fn complete(&mut self, mut element: Element) -> Result<Element, DocumentError> {
        if self.depth > MAX_DEPTH {
            return Err(DocumentError::damaged("it is nested too deeply"));
        }
        loop {
            self.buffer.clear();
            match self.reader.read_event_into(&mut self.buffer).map_err(DocumentError::damaged)? {
                Event::Start(tag) => {
                    let child = Element { tag: tag.into_owned(), children: Vec::new(), text: String::new() };
                    self.depth += 1;
                    element.children.push(self.complete(child)?);
                }
                Event::End(_) => {
                    self.depth -= 1;
                    return Ok(element);
                }
                Event::Text(text) => element.text.push_str(&text.xml10_content()),
                Event::CData(text) => element.text.push_str(&text.xml10_content()),
                Event::GeneralRef(name) => match name.resolve_char_ref().map_err(DocumentError::damaged)? {
                    Some(character) => element.text.push(character),
                    None => element.text += resolve_predefined_entity(&name.xml10_content()).unwrap_or("\u{fffd}"),
                },
                Event::Eof => return Err(ends_early()),
                _ => {}
            }
        }
    }

    /// The next element of one of these names, with its content.
    pub fn next_of(&mut self, names: &[&str]) -> Result<Option<Element>, DocumentError> {
        while let Some(tag) = self.next_tag()? {
            if names.contains(&tag.name()) {
                return self.complete(tag).map(Some);
            }
        }
        Ok(None)
    }
}

fn ends_early() -> DocumentError {
    DocumentError::damaged("its XML ends early")
}
