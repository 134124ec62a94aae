//! What is kept of Maven's `settings.xml`: mirrors, repositories, and the servers that hold their passwords.

use quick_xml::{Reader, events::Event};

const REPOSITORY_LISTS: [&str; 2] = ["repositories", "pluginRepositories"];

struct Element<'a> {
    name: String,
    whole: &'a str,
    content: &'a str,
}

/// Empty if it names no repository, and `None` if it does not parse.
pub fn keep(text: &str, with_credentials: bool) -> Option<String> {
    let settings = children(children(text)?.first()?.content)?;
    let mirrors = items(&settings, &["mirrors"])?;
    let mut ids: Vec<_> = mirrors.iter().filter_map(id_of).collect();
    let mut profiles = String::new();
    for profile in items(&settings, &["profiles"])? {
        let mut parts = children(profile.content)?;
        let repositories = items(&parts, &REPOSITORY_LISTS)?;
        if !repositories.is_empty() {
            ids.extend(repositories.iter().filter_map(id_of));
            parts.retain(|part| matches!(&*part.name, "id" | "activation") || REPOSITORY_LISTS.contains(&&*part.name));
            profiles += &wrap("profile", &parts);
        }
    }
    if mirrors.is_empty() && profiles.is_empty() {
        return Some(String::new());
    }
    let mut servers = items(&settings, &["servers"])?;
    servers.retain(|server| with_credentials && id_of(server).is_some_and(|id| ids.contains(&id)));
    let active = wrap("activeProfiles", &items(&settings, &["activeProfiles"])?);
    let (mirrors, servers) = (wrap("mirrors", &mirrors), wrap("servers", &servers));
    Some(format!("<settings>\n{mirrors}{servers}<profiles>\n{profiles}</profiles>\n{active}</settings>\n"))
}

fn children(xml: &str) -> Option<Vec<Element<'_>>> {
    let (mut reader, mut found) = (Reader::from_str(xml), Vec::new());
    loop {
        let start = reader.buffer_position() as usize;
        match reader.read_event().ok()? {
            Event::Start(element) => {
                let content = reader.read_to_end(element.name()).ok()?;
                found.push(Element {
                    name: element.local_name().as_ref().to_owned(),
                    whole: xml.get(start..reader.buffer_position() as usize)?,
                    content: xml.get(content.start as usize..content.end as usize)?,
                });
            }
            Event::Eof => return Some(found),
            _ => {}
        }
    }
}

/// The children of those of `elements` that have one of these names.
fn items<'a>(elements: &[Element<'a>], lists: &[&str]) -> Option<Vec<Element<'a>>> {
    let mut items = Vec::new();
    for list in elements.iter().filter(|element| lists.contains(&&*element.name)) {
        items.extend(children(list.content)?);
    }
    Some(items)
}

fn id_of<'a>(element: &Element<'a>) -> Option<&'a str> {
    Some(children(element.content)?.into_iter().find(|child| child.name == "id")?.content.trim())
}

fn wrap(name: &str, elements: &[Element]) -> String {
    let content: String = elements.iter().flat_map(|element| [element.whole, "\n"]).collect();
    format!("<{name}>\n{content}</{name}>\n")
}
