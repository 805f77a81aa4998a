use std::ffi::OsString;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use pythonize::pythonize;
use spawngate::arguments::{self, BURST, LIMIT, LIVE, RATE, STARTING};
use spawngate::{Diagnostic, LogRecords, Operator};
use spawngate_protocol::SavedBudget;
use spawngate_system::{IoError, System};

use crate::arguments::{Any, number, optional};
use crate::settings::Settings;
use crate::{errors, log};

/// A value on a command line. `kind` is `cap`, `count`, `burst`, `rate`, or else `time`, which is given in seconds.
#[pyfunction]
pub fn typed<'py>(kind: &str, text: &Bound<'py, PyString>) -> PyResult<Any<'py>> {
    let (py, text) = (text.py(), &text.to_string_lossy());
    let value = match kind {
        "cap" => arguments::parse_cap(System::current(), text).map(|it| it.into_bound_py_any(py)),
        "count" => arguments::parse_count(text).map(|it| it.into_bound_py_any(py)),
        "burst" => arguments::parse_whole(&BURST, text).map(|it| it.into_bound_py_any(py)),
        "rate" => arguments::parse_rate(text).map(|it| it.into_bound_py_any(py)),
        _ => arguments::parse_time(text).map(|it| it.as_secs_f64().into_bound_py_any(py)),
    };
    value.map_err(PyValueError::new_err)?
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
        Ok(self.diagnosis(py, true)?.0)
    }

    /// The status, and the kind of each of its problems.
    #[pyo3(signature = (*, with_memory = false))]
    fn diagnosis<'py>(&self, py: Python<'py>, with_memory: bool) -> PyResult<(Any<'py>, Vec<&'static str>)> {
        let operator = self.operator();
        let status =
            py.detach(|| if with_memory { operator.status() } else { operator.status_without_memory() });
        Ok((pythonize(py, &status)?, status.problems.iter().map(Diagnostic::kind).collect()))
    }

    /// Whether it is the pool in which Orca's own daemons are.
    #[getter]
    fn is_orcas(&self) -> bool {
        self.0.orca_settings.is_some()
    }

    fn may_miss_memory_limit(&self, py: Python<'_>) -> bool {
        py.detach(|| self.operator().may_miss_memory_limit())
    }

    #[getter(name)]
    fn pool(&self) -> &str {
        &self.0.options.pool
    }

    /// `since` is in Unix seconds.
    fn log<'py>(&self, py: Python<'py>, since: f64) -> PyResult<Any<'py>> {
        let log = py.detach(|| self.operator().log((since * 1000.0) as i64));
        Ok(pythonize(py, &log.map_err(|error| errors::raised(py, error))?)?)
    }

    fn logged_neighbours(&self, py: Python<'_>) -> Vec<String> {
        py.detach(|| self.operator().logged_neighbours().into_iter().collect())
    }

    /// The names of the pools in use in the same directory, sorted.
    fn neighbours(&self, py: Python<'_>) -> Vec<String> {
        py.detach(|| self.operator().neighbours().into_iter().collect())
    }

    /// The variable that overrides every other cap, and its value if that is valid.
    fn forced_limit(&self) -> (String, Option<u32>) {
        (self.0.options.limit_variable(), self.0.forced_limit)
    }

    /// The cap and those fields of the budget that are saved, by their names.
    fn saved<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        Ok(pythonize(py, &py.detach(|| self.operator().overrides()))?)
    }

    fn save_limit(&self, py: Python<'_>, limit: &Any<'_>) -> PyResult<()> {
        let limit = optional(limit, |limit| number(&LIMIT, limit))?;
        self.change(py, |operator| operator.save_limit(limit))
    }

    /// With nothing given, it removes the saved budget.
    fn save_budget(
        &self,
        live: &Any<'_>,
        starting: &Any<'_>,
        rate: &Any<'_>,
        burst: &Any<'_>,
    ) -> PyResult<()> {
        let changes = SavedBudget {
            live: optional(live, |it| number(&LIVE, it))?,
            starting: optional(starting, |it| number(&STARTING, it))?,
            rate: optional(rate, |it| number(&RATE, it))?,
            burst: optional(burst, |it| number(&BURST, it))?,
        };
        self.change(live.py(), |it| it.save_budget(Some(changes).filter(|it| *it != SavedBudget::default())))
    }

    fn set_paused(&self, py: Python<'_>, paused: bool) -> PyResult<()> {
        self.change(py, |operator| operator.set_paused(paused))
    }
}

impl Pool {
    fn change(
        &self,
        py: Python<'_>,
        act: impl FnOnce(Operator<'_, System>) -> Result<LogRecords, IoError> + Send,
    ) -> PyResult<()> {
        log::deliver(py, py.detach(|| act(self.operator())).map_err(|error| errors::raised(py, error))?)
    }

    fn operator(&self) -> Operator<'_, System> {
        Operator { host: System::current(), settings: &self.0 }
    }
}
