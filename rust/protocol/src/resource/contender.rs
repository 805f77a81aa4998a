use crate::format::SlotName;
use crate::request::Request;
use crate::verdict::Conditions;

/// A request of any gate, with what decides how that gate will judge it.
pub struct Contender<'a> {
    pub request: Request,
    pub conditions: Conditions,
    /// See `nesting.rs`.
    pub inside: &'a [SlotName],
    pub detached: &'a [SlotName],
}
