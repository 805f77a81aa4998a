//! Python's values as the runtime's rules take them. A wrong type is a `TypeError`, and a wrong value a `ValueError`.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyString};
use spawngate::arguments::{ArgumentError, MEMORY, Rule, cpus};
use spawngate::{item_list, parse_size, printable, shortened};
use spawngate_protocol::{ItemList, MAX_TEXT};
use spawngate_system::System;

pub type Any<'py> = Bound<'py, PyAny>;

pub fn wrong_type(name: &'static str, accepts: &'static str, value: &Any<'_>) -> PyErr {
    let found = value.get_type().name().map(|found| found.to_string()).unwrap_or_default();
    PyTypeError::new_err(ArgumentError { name, accepts, found }.to_string())
}

pub fn wrong_value<Raw: ?Sized, T>(rule: &Rule<Raw, T>, value: &Any<'_>) -> PyErr {
    let found = value.repr().map_or("that".into(), |found| shortened(&found.to_string_lossy()));
    PyValueError::new_err(rule.error(found).to_string())
}

/// `None` for Python's `None`.
pub fn optional<'py, T>(
    value: &Any<'py>,
    check: impl FnOnce(&Any<'py>) -> PyResult<T>,
) -> PyResult<Option<T>> {
    if value.is_none() { Ok(None) } else { check(value).map(Some) }
}

pub fn number<'py, Raw, T>(rule: &Rule<Raw, T>, value: &Any<'py>) -> PyResult<T>
where
    Raw: for<'a> FromPyObject<'a, 'py, Error = PyErr>,
{
    match value.extract::<Raw>() {
        Ok(raw) if !value.is_instance_of::<PyBool>() => {
            (rule.parse)(&raw).ok_or_else(|| wrong_value(rule, value))
        }
        Err(error) if error.is_instance_of::<PyOverflowError>(value.py()) => Err(wrong_value(rule, value)),
        _ => Err(wrong_type(rule.name, rule.accepts, value)),
    }
}

pub fn number_or_cpus(rule: &Rule<i64, u32>, value: &Any<'_>) -> PyResult<u32> {
    let text = value.cast::<PyString>().ok().and_then(|text| text.to_str().ok());
    text.and_then(|text| cpus(System::current(), text)).map_or_else(|| number(rule, value), Ok)
}

pub fn size(value: &Any<'_>) -> PyResult<u64> {
    let Ok(text) = value.cast::<PyString>() else { return number(&MEMORY, value) };
    parse_size(&text.to_string_lossy()).map_err(|mistake| named_mistake("memory", &mistake))
}

/// Numbers stand for their digits, so that a `range` of ports will do.
pub fn items(value: &Any<'_>) -> PyResult<Arc<ItemList>> {
    let wrong = |found: &Any<'_>| wrong_type("items", "a list of strings or whole numbers", found);
    let is_text = value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>();
    let each = value.try_iter().ok().filter(|_| !is_text).ok_or_else(|| wrong(value))?;
    let name = |item: PyResult<Any<'_>>| match item? {
        item if item.is_instance_of::<PyString>() => item.extract(),
        item if item.is_instance_of::<PyBool>() => Err(wrong(&item)),
        item => item.extract::<i64>().map(|number| number.to_string()).map_err(|_| wrong(&item)),
    };
    let mut error = None;
    let list = item_list(each.map(name).map_while(|name| name.map_err(|it| error = Some(it)).ok()));
    error.map_or_else(|| list.map_err(|mistake| named_mistake("items", &mistake)), Err)
}

/// For a `mistake` that completes the name of an argument.
pub fn named_mistake(name: &str, mistake: &str) -> PyErr {
    PyValueError::new_err(format!("{name} {}", printable(mistake)))
}

pub fn string<'a, 'py, T>(rule: &Rule<str, T>, value: &'a Any<'py>) -> PyResult<&'a Bound<'py, PyString>> {
    value.cast::<PyString>().map_err(|_| wrong_type(rule.name, rule.accepts, value))
}

pub fn choice<T>(rule: &Rule<str, T>, value: &Any<'_>) -> PyResult<T> {
    string(rule, value)?.to_str().ok().and_then(rule.parse).ok_or_else(|| wrong_value(rule, value))
}

pub fn text(rule: &Rule<str, String>, value: &Any<'_>) -> PyResult<String> {
    let string = string(rule, value)?;
    let length = string.len()?;
    // A lone surrogate, as in an undecodable file name, becomes more than one replacement character. So the length
    // is Python's, and what that makes too long is cut.
    let cut = || string.to_string_lossy().chars().take(MAX_TEXT).collect::<String>();
    let text = (length <= MAX_TEXT).then(cut).as_deref().and_then(rule.parse);
    text.ok_or_else(|| PyValueError::new_err(rule.error(format!("one of {length}")).to_string()))
}

pub fn flag(name: &'static str, value: &Any<'_>) -> PyResult<bool> {
    value.cast::<PyBool>().map(|flag| flag.is_true()).map_err(|_| wrong_type(name, "True or False", value))
}

pub fn path(name: &'static str, value: &Any<'_>) -> PyResult<PathBuf> {
    value.extract().map_err(|_| wrong_type(name, "a path or None", value))
}
