//! `resources/list` and `resources/read`. `app` is the MCP App, if there is one and the client can show it.

use rmcp::{
    ErrorData,
    model::{self, ListResourcesResult, ReadResourceResult, ResourceContents},
};

use super::apps::PAGE_MIME_TYPE;
use crate::dispatch::{App, Dispatcher, ServerRole};

pub fn list<C: ServerRole>(app: Option<&App<C>>) -> ListResourcesResult {
    let listing = |uri, name, description, mime_type| {
        model::Resource::new(uri, name).with_description(description).with_mime_type(mime_type)
    };
    let resources = C::RESOURCES.iter().map(|each| listing(each.uri, each.name, each.description, each.mime_type));
    let page = app.map(|app| listing(app.uri, app.name, app.description, PAGE_MIME_TYPE));
    ListResourcesResult::with_all_items(resources.chain(page).collect())
}

pub async fn read<C: ServerRole>(
    dispatcher: &Dispatcher<C>,
    app: Option<&App<C>>,
    uri: &str,
) -> Result<ReadResourceResult, ErrorData> {
    let (text, mime_type) = if let Some(resource) = C::RESOURCES.iter().find(|resource| resource.uri == uri) {
        (dispatcher.read(resource).await.into_inner(), resource.mime_type)
    } else if let Some(app) = app.filter(|app| app.uri == uri) {
        ((app.html)(), PAGE_MIME_TYPE)
    } else {
        let known: Vec<_> = C::RESOURCES.iter().map(|resource| resource.uri).collect();
        return Err(ErrorData::resource_not_found(format!("No such resource. There are: {}.", known.join(", ")), None));
    };
    Ok(ReadResourceResult::new(vec![ResourceContents::text(text, uri).with_mime_type(mime_type)]))
}
