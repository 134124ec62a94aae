use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::limits::MAX_REPLY_TEXT_BYTES;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Size {
    bytes: u64,
}

fn dispatcher(tools: Vec<Tool<()>>) -> (Dispatcher<()>, TempDir) {
    let state = tempfile::tempdir().unwrap();
    (Dispatcher::new(Arc::new(()), Telemetry::new(Arc::new(StateDir::at(state.path()))), tools), state)
}

fn size(bytes: impl Into<Value>) -> JsonObject {
    JsonObject::from_iter([("bytes".to_owned(), bytes.into())])
}

fn repeater(name: &'static str) -> Tool<()> {
    Tool::blocking(name, Effect::Reads, "", |_, Size { bytes }| Ok(Reply::text("x".repeat(bytes as usize))))
}

#[tokio::test]
async fn a_panic_costs_one_call() {
    let tool = Tool::blocking("fragile", Effect::Reads, "", |call, Size { bytes }| {
        call.note("noted");
        assert!(bytes > 0);
        Ok(Reply::text("fine"))
    });
    let (dispatcher, _state) = dispatcher(vec![tool]);
    let (reply, entry) = dispatcher.call("fragile", size(0), Caller::default()).await;
    assert!(reply.is_error && reply.text.starts_with("Internal error in fragile"), "{reply:?}");
    assert_eq!(entry.outcome, "error");
    assert_eq!(dispatcher.call("fragile", size(1), Caller::default()).await.0.text, "fine\n[noted]");
}

#[tokio::test]
async fn the_models_results_are_cut_and_a_pages_polls_are_neither_cut_nor_audited() {
    let (dispatcher, _state) = dispatcher(vec![repeater("show")]);
    let tools = vec![repeater("poll")];
    let app = App { uri: "ui://page", name: "", description: "", html: String::new, shown_by: &["show"], tools };
    let dispatcher = dispatcher.with_app(app);
    let call = async |tool, bytes: Value| {
        dispatcher.call(tool, size(bytes), Caller { shows_app: true, ..Caller::default() }).await.0.into_inner().text
    };
    assert_eq!(call("show", json!(MAX_REPLY_TEXT_BYTES)).await.len(), MAX_REPLY_TEXT_BYTES);
    assert!(call("show", json!(MAX_REPLY_TEXT_BYTES + 1)).await.contains("x\n[... 71 bytes cut here"));
    assert_eq!(call("poll", json!(200_000)).await.len(), 200_000);
    call("poll", json!("many")).await;
    let audited: Vec<_> = dispatcher.telemetry.audit.recent().into_iter().map(|entry| entry.outcome).collect();
    assert_eq!(audited, ["ok", "ok", "error"]);
}

#[tokio::test]
async fn heavy_calls_take_turns_and_one_past_the_budget_is_refused() {
    let tool = Tool::new("hold", Effect::Reads, "", |call: Call<()>, Size { bytes }| async move {
        let _memory = call.reserve_memory_async(bytes, "Holding").await?;
        call.caller().cancel.cancelled().await;
        Ok(Reply::text("held"))
    });
    let (dispatcher, _state) = dispatcher(vec![tool]);
    let hold = |bytes: u64, caller: &Caller| {
        dispatcher.call("hold", size(bytes), caller.clone()).map(|(reply, _)| reply.into_inner().text)
    };
    assert!(hold(memory_budget() + 1, &Caller::default()).await.starts_with("Holding needs about"));

    let callers = [(); 2].map(|()| Caller::default());
    let [mut first, mut second] = callers.each_ref().map(|caller| hold(memory_budget(), caller).boxed());
    assert!((&mut first).now_or_never().is_none() && (&mut second).now_or_never().is_none());
    callers[1].cancel.cancel();
    assert_eq!(second.await, "The call was cancelled.");
    callers[0].cancel.cancel();
    assert_eq!(first.await, "held");
}

#[tokio::test]
async fn at_most_1024_calls_run_at_once() {
    let tool = Tool::new("wait", Effect::Reads, "", |_: Call<()>, _: Size| std::future::pending());
    let (dispatcher, _state) = dispatcher(vec![tool]);
    let mut calls: Vec<_> = (0..=1024).map(|_| dispatcher.call("wait", size(0), Caller::default()).boxed()).collect();
    let refused: Vec<_> = calls.iter_mut().map(|call| call.now_or_never().is_some()).collect();
    assert_eq!(refused.iter().position(|is_refused| *is_refused), Some(1024));
}

#[tokio::test]
async fn a_tool_with_a_scope_is_kept_from_users_without_it() {
    let (dispatcher, _state) = dispatcher(vec![repeater("admin").requiring_scope("a:b")]);
    for (scopes, is_refused) in [(None, false), (Some(vec!["a:b".to_owned()]), false), (Some(Vec::new()), true)] {
        let caller = Caller { user: scopes.map(|scopes| User { subject: "a".into(), scopes }), ..Caller::default() };
        assert_eq!(dispatcher.call("admin", size(1), caller).await.0.is_error, is_refused);
    }
}
