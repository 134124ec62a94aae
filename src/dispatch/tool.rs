//! A tool: its name, description, argument schema and body.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Call, JsonObject, Reply, User, arguments, schema};
use crate::error::Result;

/// What a tool can do. It yields the tool's annotations, and decides whether a read-only server lists it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Changes nothing.
    Reads,
    /// Stores something new and destroys nothing.
    Adds,
    /// May overwrite or delete.
    Changes,
    /// Starts or steers a process, which may do anything that confinement allows.
    Runs,
}

type ToolBody<C> = Box<dyn Fn(Call<C>, JsonObject) -> BoxFuture<'static, Result<Reply>> + Send + Sync>;

/// `C` is what the body works on: a workspace, or the fleet.
pub struct Tool<C> {
    pub name: &'static str,
    pub effect: Effect,
    pub description: String,
    pub schema: Arc<JsonObject>,
    /// The OAuth scope that a user's token needs.
    pub scope: Option<&'static str>,
    /// Whether a setting lets its results be larger than others.
    pub is_uncut: bool,
    pub(super) body: ToolBody<C>,
}

impl<C> Tool<C> {
    /// The schema as clients get it.
    pub fn listed_schema(&self) -> JsonObject {
        let mut listed = JsonObject::clone(&self.schema);
        schema::remove_private_keys(&mut listed);
        listed
    }

    /// The scope that keeps `user` from this tool.
    pub fn missing_scope(&self, user: Option<&User>) -> Option<&'static str> {
        self.scope.filter(|scope| user.is_some_and(|user| !user.scopes.iter().any(|each| each == scope)))
    }
}

impl<C: Send + Sync + 'static> Tool<C> {
    /// A tool that waits without blocking. The doc comments on `A`'s fields describe the arguments to the model.
    pub fn new<A, F>(
        name: &'static str,
        effect: Effect,
        description: impl Into<String>,
        run: fn(Call<C>, A) -> F,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        Self::untyped(name, effect, description, schema::of::<A>(), move |call, given| async move {
            run(call, arguments::typed(given)?).await
        })
    }

    /// A tool that does file work, and so runs on a thread of its own.
    pub fn blocking<A>(
        name: &'static str,
        effect: Effect,
        description: impl Into<String>,
        run: fn(&Call<C>, A) -> Result<Reply>,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
    {
        Self::untyped(name, effect, description, schema::of::<A>(), move |call, given| async move {
            let arguments = arguments::typed(given)?;
            // A call that is cancelled while it waits for a thread does not start.
            call.blocking(move |call| call.check_cancelled().and_then(|()| run(call, arguments))).await
        })
    }

    /// A tool that gets its arguments as JSON, repaired to fit `schema`.
    pub fn untyped<F>(
        name: &'static str,
        effect: Effect,
        description: impl Into<String>,
        schema: JsonObject,
        run: impl Fn(Call<C>, JsonObject) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        let body = Box::new(move |call, given| run(call, given).boxed());
        Self {
            name,
            effect,
            description: description.into(),
            schema: Arc::new(schema),
            scope: None,
            is_uncut: false,
            body,
        }
    }

    /// Has `wrap` run each call. It gets the tool's own work, which starts when it is awaited.
    #[must_use]
    pub fn around<F>(
        self,
        wrap: impl Fn(Call<C>, BoxFuture<'static, Result<Reply>>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        let inner = self.body;
        Self { body: Box::new(move |call, given| wrap(call.clone(), inner(call, given)).boxed()), ..self }
    }

    /// Keeps the tool from users whose token lacks `scope`. Without OIDC there are no users, and anyone may call it.
    #[must_use]
    pub fn requiring_scope(self, scope: &'static str) -> Self {
        Self { scope: Some(scope), ..self }
    }

    #[must_use]
    pub fn uncut_if(self, is_uncut: bool) -> Self {
        Self { is_uncut, ..self }
    }

    /// Takes away arguments that the settings leave without a use.
    #[must_use]
    pub fn without(mut self, arguments: &[&str]) -> Self {
        if let Some(properties) = Arc::make_mut(&mut self.schema).get_mut("properties").and_then(|p| p.as_object_mut())
        {
            properties.retain(|name, _| !arguments.contains(&name.as_str()));
        }
        self
    }
}
