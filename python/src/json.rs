//! Python values as JSON. The whole history passes through here at every step, so it is written
//! straight from the objects.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

/// As deep as the engine reads. It also ends a value that contains itself.
const MAX_DEPTH: usize = 128;

pub(crate) struct Json {
    pub(crate) text: String,
    /// Whether the value was all dicts, lists and scalars.
    pub(crate) is_plain: bool,
}

/// `value` as JSON. An error starts with `name()`.
pub(crate) fn encode(value: &Bound<PyAny>, name: impl Fn() -> String) -> PyResult<Json> {
    let mut writer = Writer { bytes: Vec::new(), is_plain: true, name: &name };
    writer.value(value, 0)?;
    Ok(Json { text: String::from_utf8(writer.bytes)?, is_plain: writer.is_plain })
}

struct Writer<'a> {
    bytes: Vec<u8>,
    is_plain: bool,
    name: &'a dyn Fn() -> String,
}

impl Writer<'_> {
    fn value(&mut self, value: &Bound<PyAny>, depth: usize) -> PyResult<()> {
        if depth > MAX_DEPTH {
            let name = (self.name)();
            return Err(PyValueError::new_err(format!(
                "{name}: it contains itself, or is nested more than {MAX_DEPTH} deep"
            )));
        }
        if let Ok(text) = value.cast::<PyString>() {
            self.string(text)?;
        } else if let Ok(dict) = value.cast::<PyDict>() {
            // Converting an SDK's object runs Python, which lets another thread change the dict.
            let fields: Vec<_> = dict.iter().collect();
            self.sequence(*b"{}", fields, |writer, (key, value)| {
                writer.string(&key.str()?)?;
                writer.bytes.push(b':');
                writer.value(&value, depth + 1)
            })?;
        } else if let Ok(list) = value.cast::<PyList>() {
            self.sequence(*b"[]", list, |writer, item| writer.value(&item, depth + 1))?;
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            self.sequence(*b"[]", tuple, |writer, item| writer.value(&item, depth + 1))?;
        } else if value.is_none() {
            self.bytes.extend(b"null");
        } else if let Ok(flag) = value.cast::<PyBool>() {
            self.bytes.extend(flag.is_true().to_string().as_bytes());
        } else if value.is_instance_of::<PyInt>() {
            // A subclass, such as an enum, may print as its name.
            let digits = value.py().get_type::<PyInt>().call_method1("__repr__", (value,))?;
            self.bytes.extend(digits.extract::<&str>()?.as_bytes());
        } else if let Ok(number) = value.cast::<PyFloat>() {
            self.bytes.extend(serde_json::json!(number.value()).to_string().as_bytes());
        } else {
            self.is_plain = false;
            self.value(&self.converted(value)?, depth + 1)?;
        }
        Ok(())
    }

    fn converted<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let plain = value.py().import("ctxfold._values")?.call_method1("plain", (value,))?;
        if plain.is_none() {
            let (name, kind) = ((self.name)(), value.get_type().name()?);
            return Err(PyTypeError::new_err(format!(
                "{name}: a value of type {kind} is neither JSON nor an SDK's object"
            )));
        }
        Ok(plain)
    }

    /// A lone surrogate, as in a tool's undecodable output, is replaced.
    fn string(&mut self, text: &Bound<PyString>) -> PyResult<()> {
        Ok(serde_json::to_writer(&mut self.bytes, &text.to_string_lossy())
            .map_err(std::io::Error::from)?)
    }

    fn sequence<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> PyResult<()>,
    ) -> PyResult<()> {
        self.bytes.push(open);
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.bytes.push(b',');
            }
            write(self, item)?;
        }
        self.bytes.push(close);
        Ok(())
    }
}
