use pyo3::prelude::*;
use spawngate::{Advice, FullPool, Holder};

use crate::arguments::Any;

/// `holder` has the fields of the largest one, if there is any.
#[pyfunction]
pub fn full_pool_message(
    locale: &str,
    pool: &str,
    numbers: (u32, u32, u32),
    holder: &Any<'_>,
    orca: bool,
    advice: &Any<'_>,
) -> PyResult<String> {
    let (in_use, limit, weight) = numbers;
    let holder: Option<Holder> = pythonize::depythonize(holder)?;
    let advice: Advice = pythonize::depythonize(advice)?;
    Ok(FullPool { pool, in_use, limit, weight, holder: holder.as_ref(), orca, advice }.message(locale))
}

#[pyfunction]
pub fn duration(seconds: f64) -> String {
    spawngate::duration(seconds)
}

#[pyfunction]
pub fn size(bytes: u64) -> String {
    spawngate::size(bytes)
}

#[pyfunction]
pub fn run_options() -> Vec<(&'static str, Option<&'static str>, &'static str)> {
    spawngate::RUN_OPTIONS.into()
}
