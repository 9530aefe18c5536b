//! The library's errors as Python exceptions, with the same messages.

use ctxfold::EngineError;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::{PyErr, create_exception};

create_exception!(ctxfold, Error, PyException, "A compaction failed, and changed nothing.");
create_exception!(ctxfold, NoRoomError, Error, "What must be kept does not fit the window.");
create_exception!(ctxfold, SummaryError, Error, "The model gave no usable summary.");

pub(crate) fn raised(error: impl Into<ctxfold::Error>) -> PyErr {
    use ctxfold::Error::{Config, Engine, Model, NoModel, Summary};

    let error = error.into();
    let message = error.to_string();
    match error {
        Engine(EngineError::NoRoom { .. } | EngineError::TailTooLarge { .. }) => {
            NoRoomError::new_err(message)
        }
        Model(_) | Summary(_) => SummaryError::new_err(message),
        Engine(_) | Config(_) | NoModel => PyValueError::new_err(message),
        _ => Error::new_err(message),
    }
}
