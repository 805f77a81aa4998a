use serde_json::Value;

/// What is wrong with the content of a file. Each text follows the file's name in a message.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it is empty")]
    Empty,
    #[error("it is over {0} bytes")]
    TooLarge(usize),
    #[error("{0}")]
    Json(#[from] serde_json::Error),
    #[error("it ends before its slots")]
    NoSlots,
    #[error("in its slots: {0}")]
    Slots(serde_json::Error),
    #[error("it lists more than {0} waiters")]
    TooManyWaiters(usize),
    #[error("it has a slot whose items take more than {0} bytes")]
    TooManyItems(usize),
    #[error("its limit or rate is out of range")]
    OutOfRange,
    #[error("it has a name or label of more than {0} characters")]
    TextTooLong(usize),
    #[error("it is not a JSON object in UTF-8 with no byte order mark: {0}")]
    NotAnObject(serde_json::Error),
    #[error("it has no {0}")]
    MissingField(&'static str),
    #[error("its {name} must be {accepts}, not {found}")]
    WrongField { name: &'static str, accepts: &'static str, found: Value },
}
