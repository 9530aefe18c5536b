//! The native half of the Python package. It converts values and runs jobs, and decides nothing.

mod engine;
mod errors;
mod job;
mod json;
mod models;

#[pyo3::pymodule]
mod _native {
    use ctxfold::{Format, Recall};
    use pyo3::prelude::*;
    use serde_json::json;

    #[pymodule_export]
    use crate::engine::Engine;
    use crate::errors::raised;
    #[pymodule_export]
    use crate::errors::{Error, NoRoomError, SummaryError};
    #[pymodule_export]
    use crate::job::{Job, Outcome};
    #[pymodule_export]
    use crate::models::Client;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn should_auto_compact(tokens: usize, window: usize, ratio: f64, reserve: usize) -> bool {
        ctxfold::should_auto_compact(tokens, window, ratio, reserve)
    }

    /// The recall tool's definition, as JSON.
    #[pyfunction]
    fn recall_tool(format: &str) -> PyResult<String> {
        let tool = Recall::tool();
        let (name, description, schema) = (tool.name, tool.description, tool.parameters);
        let definition = match format.parse().map_err(raised)? {
            Format::Anthropic => {
                json!({"name": name, "description": description, "input_schema": schema})
            }
            // Strict, which is the default there, would make every argument required.
            Format::Responses => json!({
                "type": "function", "name": name, "description": description,
                "parameters": schema, "strict": false,
            }),
            _ => json!({
                "type": "function",
                "function": {"name": name, "description": description, "parameters": schema},
            }),
        };
        Ok(definition.to_string())
    }
}
