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
