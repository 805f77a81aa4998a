//! What slots take from the cap and from the budget.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use crate::budget::Charge;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The weight of all starting and live slots.
    pub in_use: u32,
    /// Automatic slots, starting or live.
    pub automatic: u32,
    /// Those of `automatic` that are starting.
    pub starting: u32,
}

impl Usage {
    pub(crate) fn of_slot(weight: u32, charge: Charge, starting: bool) -> Self {
        let automatic = charge == Charge::Automatic;
        Self { in_use: weight, automatic: automatic.into(), starting: (automatic && starting).into() }
    }

    pub fn is_nothing(self) -> bool {
        self == Self::default()
    }

    fn combine(self, other: Self, each: fn(u32, u32) -> u32) -> Self {
        Self {
            in_use: each(self.in_use, other.in_use),
            automatic: each(self.automatic, other.automatic),
            starting: each(self.starting, other.starting),
        }
    }
}

// Saturating, because the numbers come from files that anything may have written.
impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u32::saturating_add)
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u32::saturating_sub)
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
