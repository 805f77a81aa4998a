use std::ffi::OsString;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use pythonize::pythonize;
use spawngate::arguments::{self, BURST, LIMIT, LIVE, RATE, STARTING};
use spawngate::{
    Diagnostic, Editor, LogFilter, LogReader, LogRecords, MemoryReport, Operator, SizeReader, Status,
};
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

type Diagnosis<'py> = (Any<'py>, Vec<&'static str>);

fn diagnosis<'py>(py: Python<'py>, status: &Status) -> PyResult<Diagnosis<'py>> {
    Ok((pythonize(py, status)?, status.problems.iter().map(Diagnostic::kind).collect()))
}

/// The diagnosis of each of some pools of one directory, with the memory that they share. That is measured once.
#[pyfunction]
pub fn diagnose<'py>(py: Python<'py>, pools: Vec<Py<Pool>>) -> PyResult<Vec<Diagnosis<'py>>> {
    let statuses = py.detach(|| {
        let mut statuses: Vec<_> =
            pools.iter().map(|pool| pool.get().operator().status_without_memory()).collect();
        if let Some(first) = pools.first() {
            let memory = MemoryReport::read(System::current(), &first.get().0);
            statuses.iter_mut().for_each(|status| memory.add_to(status));
        }
        statuses
    });
    statuses.iter().map(|status| diagnosis(py, status)).collect()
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

    /// The status without its memory, and the kind of each of its problems.
    fn diagnosis<'py>(&self, py: Python<'py>) -> PyResult<Diagnosis<'py>> {
        diagnosis(py, &py.detach(|| self.operator().status_without_memory()))
    }

    /// The path of the ledger's mirror, while that is in use.
    fn mirror(&self, py: Python<'_>) -> Option<OsString> {
        py.detach(|| self.operator().mirror()).map(Into::into)
    }

    /// What would keep a gate of this process from being counted, and the kind of that problem.
    fn try_claims(&self, py: Python<'_>) -> Option<(String, &'static str)> {
        py.detach(|| spawngate::try_claims(System::current(), &self.0)).map(|it| (it.to_string(), it.kind()))
    }

    fn saved_folder(&self, py: Python<'_>) -> Option<OsString> {
        py.detach(|| self.operator().saved_folder()).map(Into::into)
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

    /// The times are in Unix seconds, and `after` is the `end` of an earlier result.
    #[pyo3(signature = (since, until = f64::INFINITY, label = None, after = (0, 0)))]
    fn log<'py>(
        &self,
        py: Python<'py>,
        since: f64,
        until: f64,
        label: Option<OsString>,
        after: (u64, usize),
    ) -> PyResult<Any<'py>> {
        let (during, label) =
            ((since * 1000.0) as i64..=(until * 1000.0) as i64, label.map(|it| it.to_string_lossy().into()));
        let log = py.detach(|| self.log_reader().log(&LogFilter { from: after, during, label }));
        Ok(pythonize(py, &log.map_err(|error| errors::raised(py, error))?)?)
    }

    fn logged_neighbours(&self, py: Python<'_>) -> Vec<String> {
        py.detach(|| self.log_reader().logged_neighbours().into_iter().collect())
    }

    fn sizes<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        Ok(pythonize(py, &py.detach(|| self.size_reader().sizes()))?)
    }

    /// Of one kind, or of all. Returns how many there were.
    fn forget_sizes(&self, py: Python<'_>, label: Option<OsString>) -> PyResult<usize> {
        let label = label.as_ref().map(|label| label.to_string_lossy());
        py.detach(|| self.size_reader().forget(label.as_deref())).map_err(|error| errors::raised(py, error))
    }

    fn neighbours_with_sizes(&self, py: Python<'_>) -> Vec<String> {
        py.detach(|| self.size_reader().neighbours().into_iter().collect())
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
        Ok(pythonize(py, &py.detach(|| self.editor().overrides()))?)
    }

    fn save_limit(&self, py: Python<'_>, limit: &Any<'_>) -> PyResult<()> {
        let limit = optional(limit, |limit| number(&LIMIT, limit))?;
        self.change(py, |editor| editor.save_limit(limit))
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
        self.change(py, |editor| editor.set_paused(paused))
    }
}

impl Pool {
    fn change(
        &self,
        py: Python<'_>,
        act: impl FnOnce(Editor<'_, System>) -> Result<LogRecords, IoError> + Send,
    ) -> PyResult<()> {
        log::deliver(py, py.detach(|| act(self.editor())).map_err(|error| errors::raised(py, error))?)
    }

    fn editor(&self) -> Editor<'_, System> {
        Editor { host: System::current(), settings: &self.0 }
    }

    fn log_reader(&self) -> LogReader<'_, System> {
        LogReader { host: System::current(), settings: &self.0 }
    }

    fn size_reader(&self) -> SizeReader<'_, System> {
        SizeReader { host: System::current(), settings: &self.0 }
    }

    fn operator(&self) -> Operator<'_, System> {
        Operator { host: System::current(), settings: &self.0 }
    }
}
