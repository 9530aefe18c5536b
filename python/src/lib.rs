//! The native half of the Python package. It converts values and runs jobs, and decides nothing.

mod engine;
mod errors;
mod job;
mod json;
mod models;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use ctxfold::internal::client_for;
    use ctxfold::{Recall, SqliteStore};
    use pyo3::prelude::*;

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

    /// Runs the `ctxfold` command in this process, so that the wheel has the engine only once.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>, program: PathBuf) -> u8 {
        py.detach(|| ctxfold_cli::execute(arguments, Some(program)))
    }

    /// Makes the store, or says why it cannot be used.
    #[pyfunction]
    fn check_store(path: PathBuf) -> PyResult<()> {
        SqliteStore::open(path).map(drop).map_err(raised)
    }

    /// The recall tool's definition, as JSON.
    #[pyfunction]
    fn recall_tool(format: &str) -> PyResult<String> {
        Ok(client_for(format.parse().map_err(raised)?).tool(&Recall::tool()).to_string())
    }
}
