//! The one place where the runtime's errors become exceptions. Their classes are defined in Python.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pythonize::pythonize;
use spawngate::{Error, RefusalKind, Refused};

pub fn raised(py: Python<'_>, error: impl Into<Error>) -> PyErr {
    let classes = || py.import("spawngate._errors");
    let made = match error.into() {
        Error::Refused(refused) => classes().and_then(|classes| refusal(&classes, &refused)),
        closed @ Error::Closed(_) => {
            classes().and_then(|it| it.call_method1("GateClosed", (closed.to_string(),)))
        }
        Error::Ledger(error) => classes().and_then(|it| {
            it.call_method1("ledger_error", (error.os_error, &error.cause, error.path.as_os_str()))
        }),
        mistake => return PyValueError::new_err(mistake.to_string()),
    };
    made.map_or_else(|error| error, PyErr::from_value)
}

fn refusal<'py>(classes: &Bound<'py, PyModule>, refused: &Refused) -> PyResult<Bound<'py, PyAny>> {
    let class = classes.getattr(match refused.kind {
        RefusalKind::CapReached => "CapReached",
        RefusalKind::Deferred => "Deferred",
        RefusalKind::UnderPressure => "UnderPressure",
        RefusalKind::Deadlock => "Refused",
    })?;
    let (error, fields) = (class.call1((refused.to_string(),))?, pythonize(classes.py(), refused)?);
    let wording = (refused.orca, refused.weight, pythonize(classes.py(), &refused.advice)?);
    classes.call_method1("refusal", (error, refused.code(), fields, &refused.pool, wording))
}
