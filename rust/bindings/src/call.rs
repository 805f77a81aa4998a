//! A call from Python into a gate.

use pyo3::prelude::*;
use spawngate::{Caller, Error, GateHandle};
use spawngate_system::System;

use crate::{errors, exit, log};

pub type Gate = spawngate::Gate<System>;

/// A caller that holds the GIL.
pub struct Attached<'py>(pub Python<'py>);

impl Caller for Attached<'_> {
    fn slowly<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.0.detach(work)
    }
}

/// Acts on this process's gate, which a forked child joins now, and then logs what it had to say.
pub fn quickly<T>(
    py: Python<'_>,
    handle: &GateHandle,
    act: impl FnOnce(&Gate, &Attached<'_>) -> Result<T, Error>,
) -> PyResult<T> {
    let gate = match handle.joined() {
        Some(gate) => Ok(gate),
        None => exit::prepare(py).map(|()| py.detach(|| handle.join()))?,
    };
    let answer = gate.and_then(|gate| act(gate, &Attached(py)));
    log::deliver(py, handle.take_log_records())?;
    answer.map_err(|error| errors::raised(py, error))
}

/// The same, without the GIL.
pub fn slowly<T: Send>(
    py: Python<'_>,
    handle: &GateHandle,
    act: impl FnOnce(&Gate) -> Result<T, Error> + Send,
) -> PyResult<T> {
    quickly(py, handle, |gate, caller| caller.slowly(|| act(gate)))
}

/// Runs Python code from a destructor, which may be called while an exception is on its way up. Once the interpreter
/// is being torn down it does nothing, since every gate is about to be closed.
pub fn while_dropping(act: impl FnOnce(Python<'_>) -> PyResult<()>) {
    if exit::is_finalizing() {
        return;
    }
    Python::try_attach(|py| {
        let passing = PyErr::take(py);
        if let Err(error) = act(py) {
            error.write_unraisable(py, None);
        }
        if let Some(error) = passing {
            error.restore(py);
        }
    });
}
