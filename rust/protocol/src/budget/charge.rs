//! Whose account a request is charged to.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intent {
    Interactive,
    UserResume,
    AutomaticRestore,
    Automation,
}

impl Intent {
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "interactive" => Self::Interactive,
            "user-resume" => Self::UserResume,
            "automatic-restore" => Self::AutomaticRestore,
            "automation" => Self::Automation,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Charge {
    User,
    Automatic,
    /// Also any charge that a later release adds: it counts against the cap alone.
    #[default]
    #[serde(other)]
    Interactive,
}

impl Charge {
    pub(crate) fn of(intent: Option<Intent>, restore: bool, has_allowance: impl FnOnce() -> bool) -> Self {
        match intent {
            None | Some(Intent::Interactive) if !restore => Self::Interactive,
            Some(Intent::UserResume) if has_allowance() => Self::User,
            _ => Self::Automatic,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Charge::{Automatic, Interactive, User};
    use super::*;

    #[test]
    fn a_request_is_charged_by_its_intent_its_allowance_and_whether_it_restores() {
        let names = ["", "interactive", "user-resume", "automatic-restore", "automation"];
        let charges = |restore, has_allowance| {
            names.map(|it| Charge::of(Intent::from_name(it), restore, || has_allowance))
        };
        assert_eq!(charges(false, true), [Interactive, Interactive, User, Automatic, Automatic]);
        assert_eq!(charges(true, false), [Automatic; 5]);
        assert_eq!(names.map(|it| Intent::from_name(it).is_some()), [false, true, true, true, true]);
    }
}
