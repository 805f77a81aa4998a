//! Reading saved settings, which people may have edited. So a mistake names the field and what it accepts.

use serde_json::{Map, Value};
use spawngate_protocol::{FormatError, Overrides, SavedBudget};

use crate::arguments::{BURST, LIMIT, LIVE, RATE, Rule, STARTING};

pub type Fields = Map<String, Value>;

pub fn limit_in(fields: &Fields) -> Result<u32, FormatError> {
    field(fields, &LIMIT, Value::as_i64)?.ok_or(FormatError::MissingField(LIMIT.name))
}

pub fn budget_in(fields: &Fields) -> Result<SavedBudget, FormatError> {
    Ok(SavedBudget {
        live: field(fields, &LIVE, Value::as_i64)?,
        starting: field(fields, &STARTING, Value::as_i64)?,
        rate: field(fields, &RATE, Value::as_f64)?,
        burst: field(fields, &BURST, Value::as_i64)?,
    })
}

pub fn overrides_in(fields: &Fields) -> Result<Overrides, FormatError> {
    Ok(Overrides { limit: field(fields, &LIMIT, Value::as_i64)?, budget: budget_in(fields)? })
}

fn field<Raw, T>(
    fields: &Fields,
    rule: &Rule<Raw, T>,
    raw: fn(&Value) -> Option<Raw>,
) -> Result<Option<T>, FormatError> {
    let check = |value: &Value| match raw(value).as_ref().and_then(rule.parse) {
        Some(sound) => Ok(sound),
        None if raw(value).is_none() && value.as_f64().is_some_and(|number| number.fract() == 0.0) => {
            Err(FormatError::WrongField {
                name: rule.name,
                accepts: "written in digits alone",
                found: value.clone(),
            })
        }
        None => Err(FormatError::WrongField { name: rule.name, accepts: rule.accepts, found: value.clone() }),
    };
    fields.get(rule.name).map(check).transpose()
}
