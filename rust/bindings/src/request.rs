use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use spawngate::arguments::{GATE_TIMEOUT, INTENT, LABEL, MAX_WEIGHT, TIMEOUT, WEIGHT};
use spawngate::{Outcome, RequestHandle, SlotHandle};
use spawngate_protocol::{CommandLine, Pressure, RequestOptions, Spawn};

use crate::arguments::{
    Any, choice, flag, number, number_or_cpus, optional, size, text, wrong_type, wrong_value,
};
use crate::call::{quickly, while_dropping};
use crate::gate::Core;
use crate::slot::Slot;
use crate::waker::Waker;

#[pyclass(frozen, module = "spawngate._native")]
pub struct Request {
    core: Py<Core>,
    handle: RequestHandle,
}

/// A function, which Python calls faster than a class. A spawning helper has another name for its timeout.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "those of Gate.acquire")]
pub fn new_request(
    core: Py<Core>,
    intent: &Any<'_>,
    restore: &Any<'_>,
    client: &Any<'_>,
    timeout: &Any<'_>,
    wait: &Any<'_>,
    defer: &Any<'_>,
    weight: &Any<'_>,
    max_weight: &Any<'_>,
    memory: &Any<'_>,
    label: &Any<'_>,
    of_helper: bool,
) -> PyResult<Request> {
    let hash = |client: &Any<'_>| client.hash().map_err(|_| wrong_type("client", "hashable", client));
    let options = RequestOptions {
        intent: optional(intent, |intent| choice(&INTENT, intent))?,
        restore: flag("restore", restore)?,
        client: optional(client, hash)?.map(|hash| hash as i64),
        weight: number(&WEIGHT, weight)?,
        max_weight: optional(max_weight, |most| number_or_cpus(&MAX_WEIGHT, most))?,
        memory: optional(memory, size)?,
        timeout: optional(timeout, |timeout| {
            number(if of_helper { &GATE_TIMEOUT } else { &TIMEOUT }, timeout)
        })?,
        wait: optional(wait, |wait| flag("wait", wait))?,
        defers: flag("defer", defer)?,
        spawn: None,
        build: None,
    };
    // Too few cores are no mistake of the caller's.
    if options.max_weight.is_some_and(|most| most < options.weight)
        && !max_weight.is_instance_of::<PyString>()
    {
        return Err(wrong_value(&MAX_WEIGHT, max_weight));
    }
    Ok(Request { core, handle: RequestHandle::new(options, optional(label, |label| text(&LABEL, label))?) })
}

#[pymethods]
impl Request {
    /// A slot; or `None` if the pressure is needed; or what to wait for (`None` after a lost race) and for how long.
    #[pyo3(signature = (pressure = None))]
    fn attempt<'py>(&self, py: Python<'py>, pressure: Option<&str>) -> PyResult<Any<'py>> {
        let (gate, pressure) =
            (&self.core.get().0, pressure.map(|it| Pressure::from_name(it).unwrap_or_default()));
        match quickly(py, gate, |gate, caller| self.handle.attempt(gate, caller, pressure))? {
            Outcome::Granted(id, weight) => {
                Slot::new(SlotHandle::new(gate.clone(), Some(id)), weight).into_bound_py_any(py)
            }
            Outcome::NeedsPressure => py.None().into_bound_py_any(py),
            Outcome::Wait(reason, span) => (Some(reason.words()), span.as_secs_f64()).into_bound_py_any(py),
            Outcome::Retry(span) => (None::<&str>, span.as_secs_f64()).into_bound_py_any(py),
        }
    }

    /// Before the first attempt: what the child will look like, so that it can be found if this process is killed as it starts
    /// it. An argument that is no path is left for `subprocess` to reject.
    fn expect_child(&self, last_argument: &Any<'_>, leads: bool, follows: bool) {
        let bytes = match last_argument.cast::<PyBytes>() {
            Ok(bytes) => bytes.as_bytes().into(),
            Err(_) => {
                last_argument.extract::<PathBuf>().unwrap_or_default().into_os_string().into_encoded_bytes()
            }
        };
        let last_word = CommandLine::of(&bytes).last_word;
        self.handle.expect_child(Spawn { last_word, leads, follows, ..Spawn::default() });
    }

    /// Has `waker` give `token` when the request should attempt again.
    fn wake_through(&self, waker: &Waker, token: u64) {
        self.handle.wake_through(&waker.0, token);
    }

    /// Leaves the queue, and frees a slot that never reached the caller.
    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        let gate = &self.core.get().0;
        match gate.joined() {
            Some(_) => quickly(py, gate, |gate, caller| {
                self.handle.abort(gate, caller);
                Ok(())
            }),
            None => Ok(()),
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if self.handle.is_queued() {
            while_dropping(|py| self.abort(py));
        }
    }
}
