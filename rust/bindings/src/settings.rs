use std::ffi::OsString;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use spawngate::arguments::{LIMIT, MODE, NAME, ON_LEDGER_ERROR, ORDER, POOL, REFRESH, STALE_AFTER};
use spawngate::{LogRecords, Options, PressureSource};
use spawngate_system::System;

use crate::arguments::{
    Any, choice, items, number, number_or_cpus, optional, path, string, text, wrong_type,
};
use crate::budget::Budget;
use crate::{errors, log};

/// A gate's options, checked and with the environment applied. Making one touches no ledger.
#[pyclass(frozen, module = "spawngate._native")]
pub struct Settings(pub spawngate::Settings);

#[pymethods]
impl Settings {
    /// An option that is left out has its default.
    #[new]
    #[pyo3(signature = (pool, **given))]
    fn new(pool: &Any<'_>, given: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let mut options = Options::new(&string(&POOL, pool)?.to_string_lossy());
        for (name, value) in given.into_iter().flatten() {
            set(&mut options, name.extract()?, &value)?;
        }
        let mut log = LogRecords::default();
        let resolved = spawngate::Settings::resolve(System::current(), options, &mut log);
        let settings = resolved.map_err(|error| errors::raised(pool.py(), error))?;
        log::deliver(pool.py(), log)?;
        Ok(Self(settings))
    }

    /// The ledger's path.
    #[getter]
    fn ledger(&self) -> OsString {
        self.0.location.path().into()
    }

    /// The `directory` option, made absolute; `state_dir` likewise.
    #[getter]
    fn directory(&self) -> Option<OsString> {
        self.0.options.directory.clone().map(Into::into)
    }

    #[getter]
    fn items(&self) -> Option<Vec<String>> {
        self.0.options.items.as_ref().map(|list| list.names.clone())
    }

    #[getter]
    fn state_dir(&self) -> Option<OsString> {
        self.0.options.state_dir.clone().map(Into::into)
    }
}

fn set(options: &mut Options, name: &str, value: &Any<'_>) -> PyResult<()> {
    match name {
        "limit" => options.limit = optional(value, |limit| number_or_cpus(&LIMIT, limit))?,
        "items" => options.items = optional(value, items)?,
        "budget" => {
            options.budget =
                value.cast::<Budget>().map_err(|_| wrong_type("budget", "a Budget", value))?.get().0
        }
        "mode" => options.mode = choice(&MODE, value)?,
        "order" => options.order = choice(&ORDER, value)?,
        "name" => options.name = text(&NAME, value)?,
        "directory" => options.directory = optional(value, |directory| path("directory", directory))?,
        "refresh" => options.refresh = number(&REFRESH, value)?,
        "stale_after" => options.stale_after = optional(value, |span| number(&STALE_AFTER, span))?,
        "on_ledger_error" => options.on_ledger_error = choice(&ON_LEDGER_ERROR, value)?,
        "pressure" => options.pressure = pressure_source(value)?,
        "state_dir" => options.state_dir = optional(value, |directory| path("state_dir", directory))?,
        "orca" => options.orca = value.extract()?,
        _ => return Err(PyTypeError::new_err(format!("there is no option {name:?}"))),
    }
    Ok(())
}

fn pressure_source(value: &Any<'_>) -> PyResult<PressureSource> {
    match value {
        _ if value.is_none() => Ok(PressureSource::None),
        _ if value.is(value.py().Ellipsis()) => Ok(PressureSource::Sensors),
        _ if value.is_callable() => Ok(PressureSource::Caller),
        _ => Err(wrong_type("pressure", "a callable or None", value)),
    }
}
