//! What an operator has saved, which wins over what programs ask for.

use serde::{Deserialize, Serialize};

use super::slot::is_default;
use crate::budget::Budget;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Overrides {
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<u32>,
    #[serde(flatten)]
    pub budget: SavedBudget,
}

/// For a field that is left out, each gate keeps its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct SavedBudget {
    #[serde(skip_serializing_if = "is_default")]
    pub live: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub starting: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub rate: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub burst: Option<u32>,
}

impl SavedBudget {
    pub fn over(self, own: Budget) -> Budget {
        Budget {
            live: self.live.unwrap_or(own.live),
            starting: self.starting.unwrap_or(own.starting),
            rate: self.rate.unwrap_or(own.rate),
            burst: self.burst.unwrap_or(own.burst),
        }
    }

    pub fn or(self, earlier: Self) -> Self {
        Self {
            live: self.live.or(earlier.live),
            starting: self.starting.or(earlier.starting),
            rate: self.rate.or(earlier.rate),
            burst: self.burst.or(earlier.burst),
        }
    }
}

/// What a gate goes back to when nothing is saved. A command has neither, unless it was given a cap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unsaved {
    pub limit: Option<u32>,
    pub budget: Option<Budget>,
}
