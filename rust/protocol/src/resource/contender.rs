use crate::format::SlotName;
use crate::request::Request;
use crate::verdict::{Conditions, Verdict};

/// A request of any gate, with what decides how that gate will judge it.
pub struct Contender<'a> {
    pub request: Request,
    pub conditions: Conditions,
    /// See `nesting.rs`.
    pub inside: &'a [SlotName],
    pub detached: &'a [SlotName],
}

impl Contender<'_> {
    /// What it is told at a full cap.
    pub(crate) fn verdict_when_full(&self, weight: u32) -> Verdict {
        Conditions { limit: 0, ..self.conditions }.verdict(&self.request.policy, weight.max(1))
    }
}
