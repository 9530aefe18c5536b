//! The user's tools.

use async_trait::async_trait;
use serde_json::Value;

use crate::ToolSpec;

/// Why a tool failed. The model is told its text, and the turn goes on.
pub type ToolError = Box<dyn std::error::Error + Send + Sync>;

/// Something that an [`Agent`](crate::Agent)'s model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name, description and arguments.
    fn spec(&self) -> ToolSpec;

    /// Runs it. Output of any size is stored whole, and clipped in the view if it must be.
    async fn call(&self, arguments: Value) -> Result<String, ToolError>;
}

/// A tool from an async function.
pub fn tool_fn<F, R>(spec: ToolSpec, function: F) -> impl Tool
where
    F: Fn(Value) -> R + Send + Sync,
    R: Future<Output = Result<String, ToolError>> + Send,
{
    FunctionTool { spec, function }
}

struct FunctionTool<F> {
    spec: ToolSpec,
    function: F,
}

#[async_trait]
impl<F, R> Tool for FunctionTool<F>
where
    F: Fn(Value) -> R + Send + Sync,
    R: Future<Output = Result<String, ToolError>> + Send,
{
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, arguments: Value) -> Result<String, ToolError> {
        (self.function)(arguments).await
    }
}
