//! Answers one client's requests, in any of the five protocol revisions.
#![expect(deprecated, reason = "the newest revision deprecates logging; the four before it have it")]

use std::{
    borrow::Cow,
    convert::Infallible,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::http::Extensions;
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CustomRequest, CustomResult, ErrorCode,
        GetPromptRequestParams, GetPromptResponse, Implementation, InitializeRequestParams, InitializeResult,
        ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, LoggingLevel,
        LoggingMessageNotificationParam, MetaObject, PaginatedRequestParams, ProgressNotificationParam,
        ProtocolVersion, ReadResourceRequestParams, ReadResourceResponse, ServerCapabilities, ServerConfig,
        SetLevelRequestParams, ToolAnnotations,
    },
    service::RequestContext,
};

use super::{
    EXIT_CODE_META, apps, elicitation,
    http_request::{ParsedArguments, SessionEnd},
    prompts, resources,
};
use crate::{
    dispatch::{
        App, AuditEntry, Backlog, Caller, Client, Dispatcher, Effect, JsonObject, Reply, ServerRole, Tool, User,
    },
    guard::secrets::Masked,
};

type RequestInfo = RequestContext<RoleServer>;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

const SERVER_INFO_META: &str = "io.modelcontextprotocol/serverInfo";

/// How Claude Code and Codex mark the calls of their models.
const MODEL_CALL_META: [&str; 2] = ["claudecode/toolUseId", "callId"];

pub struct Handler<C> {
    dispatcher: Arc<Dispatcher<C>>,
    /// What `logging/setLevel` asked for. Until then no log goes to the client.
    log_level: Mutex<Option<LoggingLevel>>,
    backlog: Option<Arc<Backlog>>,
    connected: jiff::Timestamp,
    /// Made at its first call.
    client: OnceLock<Arc<Client>>,
}

impl<C: ServerRole> Handler<C> {
    /// `backlog` counts the replies that this client has not read, if the transport can tell.
    pub fn new(dispatcher: Arc<Dispatcher<C>>, backlog: Option<Arc<Backlog>>) -> Self {
        Self {
            dispatcher,
            log_level: Mutex::default(),
            backlog,
            connected: jiff::Timestamp::now(),
            client: OnceLock::new(),
        }
    }

    /// Over HTTP, a request without a session has a handler of its own.
    fn client(&self, request: &RequestInfo, http: Option<&Extensions>) -> Arc<Client> {
        let make = || {
            let name = request.client_info().map(|info| info.name).unwrap_or_default();
            match http {
                Some(http) if request.extensions.get::<SessionEnd>().is_none() => {
                    Client::without_session(&name, http.get::<User>().map_or("", |user| &user.subject))
                }
                _ => Client::new(&name, self.connected),
            }
        };
        Arc::clone(self.client.get_or_init(|| Arc::new(make())))
    }

    /// The MCP App, if there is one and this client can show it.
    fn app(&self, request: &RequestInfo) -> Option<&App<C>> {
        let app = self.dispatcher.app()?;
        if apps::is_declared(&request.client_capabilities()?) { Some(app) } else { None }
    }

    /// In a revision with sessions, it also puts the call's questions to the person.
    async fn call(
        &self,
        request: &RequestInfo,
        name: &str,
        arguments: JsonObject,
        caller: Caller,
    ) -> (Masked<Reply>, Masked<AuditEntry>) {
        if !caller.can_ask || is_stateless(request) {
            return self.dispatcher.call(name, arguments, caller).await;
        }
        let (reply, entry) = self.dispatcher.call(name, arguments.clone(), caller.clone()).await;
        let Some(asking) = reply.asking.clone() else { return (reply, entry) };
        let answers = Some(elicitation::ask(request, asking).await);
        (self.dispatcher.call(name, arguments, Caller { answers, can_ask: false, ..caller }).await.0, entry)
    }

    async fn send_progress(&self, request: &RequestInfo, latest: Option<Arc<Mutex<String>>>) -> Infallible {
        let (Some(token), Some(latest)) = (request.meta.get_progress_token(), latest) else {
            return std::future::pending().await;
        };
        let mut seconds = 0.0;
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            seconds += PROGRESS_INTERVAL.as_secs_f64();
            let message = latest.lock().clone();
            let mut progress = ProgressNotificationParam::new(token.clone(), seconds);
            if !message.is_empty() {
                progress.message = Some(self.dispatcher.mask(message).await.into_inner());
            }
            let _ = request.peer.notify_progress(progress).await;
        }
    }

    async fn send_log(&self, request: &RequestInfo, entry: &Masked<AuditEntry>) {
        let wanted = if is_stateless(request) { request.meta.log_level() } else { *self.log_level.lock() };
        let level = if entry.outcome == "error" { LoggingLevel::Error } else { LoggingLevel::Info };
        if wanted.is_some_and(|wanted| wanted as u8 <= level as u8) {
            let message = LoggingMessageNotificationParam::new(level, serde_json::json!(**entry)).with_logger("audit");
            let _ = request.peer.notify_logging_message(message).await;
        }
    }
}

impl<C: ServerRole> ServerHandler for Handler<C> {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_logging().enable_tools().build();
        capabilities.resources = (!C::RESOURCES.is_empty()).then(Default::default);
        capabilities.prompts = (!C::PROMPTS.is_empty()).then(Default::default);
        capabilities.extensions = self.dispatcher.app().map(|_| apps::server_extensions());
        ServerConfig::new(capabilities)
            .with_server_info(server_info())
            .with_instructions(self.dispatcher.context.instructions())
    }

    async fn initialize(
        &self,
        mut params: InitializeRequestParams,
        request: RequestInfo,
    ) -> Result<InitializeResult, ErrorData> {
        let result = self.negotiate_initialize(&params)?;
        // rmcp would go on in the revision that the client asked for, not in the one that it was answered.
        params.protocol_version = result.protocol_version.clone();
        request.peer.set_peer_info(params);
        Ok(result)
    }

    async fn set_level(&self, params: SetLevelRequestParams, _: RequestInfo) -> Result<(), ErrorData> {
        *self.log_level.lock() = Some(params.level);
        Ok(())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        request: RequestInfo,
    ) -> Result<ListToolsResult, ErrorData> {
        let app = self.app(&request);
        let of_model = self.dispatcher.tools.iter();
        let of_model = of_model.map(|tool| listing(tool, app.and_then(|app| apps::model_tool_meta(app, tool.name))));
        let of_page = app.into_iter().flat_map(|app| &app.tools);
        let of_page = of_page.map(|tool| listing(tool, Some(apps::page_tool_meta())));
        let mut result = ListToolsResult::with_all_items(of_model.chain(of_page).collect());
        result.meta = result_meta(&request);
        Ok(result)
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        request: RequestInfo,
    ) -> Result<ListResourcesResult, ErrorData> {
        let mut result = resources::list(self.app(&request));
        result.meta = result_meta(&request);
        Ok(result)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        request: RequestInfo,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let mut result = ListResourceTemplatesResult::with_all_items(Vec::new());
        result.meta = result_meta(&request);
        Ok(result)
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        request: RequestInfo,
    ) -> Result<ReadResourceResponse, ErrorData> {
        if let Some(backlog) = &self.backlog {
            backlog.wait_for_room().await;
        }
        let mut result = resources::read(&self.dispatcher, self.app(&request), &params.uri).await?;
        result.meta = result_meta(&request);
        Ok(result.into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        request: RequestInfo,
    ) -> Result<ListPromptsResult, ErrorData> {
        let mut result = prompts::list::<C>();
        result.meta = result_meta(&request);
        Ok(result)
    }

    async fn get_prompt(
        &self,
        params: GetPromptRequestParams,
        request: RequestInfo,
    ) -> Result<GetPromptResponse, ErrorData> {
        let mut result = prompts::get(&*self.dispatcher.context, params)?;
        result.meta = result_meta(&request);
        Ok(result.into())
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: RequestInfo,
    ) -> Result<CallToolResponse, ErrorData> {
        let progress = request.meta.get_progress_token().map(|_| Arc::default());
        let http = request.extensions.get::<axum::http::request::Parts>().map(|http| &http.extensions);
        let caller = Caller {
            cancel: request.ct.clone(),
            progress: progress.clone(),
            client: Some(self.client(&request, http)),
            user: http.and_then(|http| http.get()).cloned(),
            // Checked only for the page's tools, since it copies the client's capabilities.
            shows_app: self.dispatcher.app_tool(&params.name).is_some() && self.app(&request).is_some(),
            may_be_hook: http.is_none() && !MODEL_CALL_META.iter().any(|key| request.meta.contains_key(*key)),
            backlog: self.backlog.clone(),
            can_ask: elicitation::is_declared(&request),
            answers: elicitation::answers(&params),
        };
        let arguments = params.arguments.or_else(|| http?.get::<ParsedArguments>()?.take()).unwrap_or_default();
        let (reply, entry) = tokio::select! {
            biased;
            done = self.call(&request, &params.name, arguments, caller) => done,
            never = self.send_progress(&request, progress) => match never {},
            never = cancel_with_session(&request) => match never {},
        };
        if !entry.is_poll {
            self.send_log(&request, &entry).await;
        }
        if let Some(asking) = &reply.asking {
            return Ok(elicitation::input_required(asking.clone(), result_meta(&request)).into());
        }
        let mut result = result(reply);
        result.meta = result_meta(&request);
        if let Some(exit_code) = entry.exit_code {
            result.meta.get_or_insert_default().0.insert(EXIT_CODE_META.to_owned(), exit_code.into());
        }
        Ok(result.into())
    }

    async fn on_custom_request(&self, request: CustomRequest, _: RequestInfo) -> Result<CustomResult, ErrorData> {
        match request.method.as_str() {
            super::ACTIVITY_METHOD => {
                let busy = self.dispatcher.context.is_busy();
                Ok(CustomResult(serde_json::json!({"busy": busy, "version": env!("CARGO_PKG_VERSION")})))
            }
            // rmcp takes a request whose parameters it cannot read for one of an unknown kind.
            method @ ("initialize" | "logging/setLevel" | "prompts/get" | "resources/read") => {
                Err(ErrorData::invalid_params(format!("invalid parameters for {method}"), None))
            }
            _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None)),
        }
    }
}

async fn cancel_with_session(request: &RequestInfo) -> Infallible {
    if let Some(SessionEnd(ended)) = request.extensions.get() {
        ended.cancelled().await;
        request.ct.cancel();
    }
    std::future::pending().await
}

fn server_info() -> Implementation {
    Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
}

fn is_stateless(request: &RequestInfo) -> bool {
    request.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

/// With no handshake to do it, each stateless result names the server.
fn result_meta(request: &RequestInfo) -> Option<MetaObject> {
    if !is_stateless(request) {
        return None;
    }
    Some(MetaObject([(SERVER_INFO_META.to_owned(), serde_json::json!(server_info()))].into_iter().collect()))
}

fn listing<C>(tool: &Tool<C>, meta: Option<MetaObject>) -> rmcp::model::Tool {
    let annotations = ToolAnnotations::new()
        .read_only(tool.effect == Effect::Reads)
        .destructive(matches!(tool.effect, Effect::Changes | Effect::Runs))
        .open_world(tool.effect == Effect::Runs);
    let mut listing = rmcp::model::Tool::new(tool.name, Cow::Owned(tool.description.clone()), tool.listed_schema());
    listing.meta = meta;
    listing.with_annotations(annotations)
}

fn result(reply: Masked<Reply>) -> CallToolResult {
    let reply = reply.into_inner();
    let images = reply.images.into_iter();
    let mut content: Vec<_> = images.map(|image| ContentBlock::image(image.base64, image.mime_type)).collect();
    if content.is_empty() || !reply.text.is_empty() {
        content.push(ContentBlock::text(reply.text));
    }
    let mut result = if reply.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
    result.structured_content = reply.record.map(Into::into);
    result
}
