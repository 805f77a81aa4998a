use std::ffi::OsString;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use pythonize::pythonize;
use spawngate::arguments::{self, LIMIT};
use spawngate::{Operator, Problem};
use spawngate_system::System;

use crate::arguments::{Any, number, optional};
use crate::errors;
use crate::settings::Settings;

/// A cap on a command line: digits, or `cpus`.
#[pyfunction]
pub fn typed_cap(text: &Bound<'_, PyString>) -> PyResult<u32> {
    arguments::typed_cap(System::current(), &text.to_string_lossy()).map_err(PyValueError::new_err)
}

/// A pool as the command sees it, without joining it.
#[pyclass(frozen, module = "spawngate._native")]
pub struct Pool(spawngate::Settings);

#[pymethods]
impl Pool {
    #[new]
    fn new(settings: &Settings) -> Self {
        Self(settings.0.clone())
    }

    /// The ledger's path, which status gives only as text.
    #[getter]
    fn ledger(&self) -> OsString {
        self.0.location.path().into()
    }

    fn status<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        Ok(self.diagnosis(py)?.0)
    }

    /// The status, and the kind of each of its problems.
    fn diagnosis<'py>(&self, py: Python<'py>) -> PyResult<(Any<'py>, Vec<&'static str>)> {
        let status = py.detach(|| self.operator().status());
        Ok((pythonize(py, &status)?, status.problems.iter().map(Problem::kind).collect()))
    }

    /// The names of the pools in use in the same directory, sorted.
    fn neighbours(&self, py: Python<'_>) -> Vec<String> {
        py.detach(|| self.operator().neighbours().into_iter().collect())
    }

    /// The variable that overrides every other cap, and its value if that is valid.
    fn forced_limit(&self) -> (String, Option<u32>) {
        (self.0.options.limit_variable(), self.0.forced_limit)
    }

    fn saved_limit(&self, py: Python<'_>) -> Option<u32> {
        py.detach(|| self.operator().saved_limit())
    }

    fn save_limit(&self, py: Python<'_>, limit: &Any<'_>) -> PyResult<()> {
        let limit = optional(limit, |limit| number(&LIMIT, limit))?;
        py.detach(|| self.operator().save_limit(limit)).map_err(|fault| errors::raised(py, fault))
    }

    fn set_paused(&self, py: Python<'_>, paused: bool) -> PyResult<()> {
        py.detach(|| self.operator().set_paused(paused)).map_err(|fault| errors::raised(py, fault))
    }
}

impl Pool {
    fn operator(&self) -> Operator<'_, System> {
        Operator { host: System::current(), settings: &self.0 }
    }
}
