//! What becomes of a request when the ledger cannot be used. No other place decides that.

/// The program's choice between starting too much and starting nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnLedgerError {
    Local,
    Raise,
}

/// Of a ledger, the better first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Usable,
    /// Another program has one of the files open. That passes within a second, or else becomes `Unusable`.
    Busy,
    /// The gate's entry cannot be published, or the others cannot be read.
    Unusable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    Proceed,
    Postpone,
    Fail,
}

pub fn course(health: Health, choice: OnLedgerError) -> Course {
    match (health, choice) {
        (Health::Usable, _) => Course::Proceed,
        (Health::Busy, _) => Course::Postpone,
        (Health::Unusable, OnLedgerError::Raise) => Course::Fail,
        // Failing open. A full disk must not keep a person from opening the terminal that would mend it, so the
        // request is judged by the gate's own slots and whatever can still be read. Others may not see the slot.
        (Health::Unusable, OnLedgerError::Local) => Course::Proceed,
    }
}
