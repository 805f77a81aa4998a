use serde::Serialize;

/// How hard pressed the machine is. Only `Critical` changes a verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pressure {
    #[default]
    Unknown,
    Ok,
    Elevated,
    Critical,
}

impl Pressure {
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "unknown" => Self::Unknown,
            "ok" => Self::Ok,
            "elevated" => Self::Elevated,
            "critical" => Self::Critical,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_is_read_by_the_name_that_status_shows() {
        for level in [Pressure::Unknown, Pressure::Ok, Pressure::Elevated, Pressure::Critical] {
            assert_eq!(Pressure::from_name(serde_json::json!(level).as_str().unwrap()), Some(level));
        }
    }
}
