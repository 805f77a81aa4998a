//! Whether the way in which a daemon last ended calls for a pause.

use crate::format::RunMarker;

/// Many servers end even an orderly stop with a signal or `os._exit`.
macro_rules! with_cure {
    ($runs:literal) => {
        concat!(
            $runs,
            " ended uncleanly after starting automatic work",
            " (if that was an orderly stop, call gate.close() in the program's shutdown hook)"
        )
    };
}

/// How a run ended whose owner died and left its marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastRun {
    /// Once is no sign that the daemon brought the machine down.
    CutShortByReboot,
    Crashed,
    SecondUncleanEnd,
}

impl LastRun {
    /// `boot` is the reader's.
    pub fn of(marker: &RunMarker, boot: &str) -> Self {
        match marker {
            RunMarker { after_unclean: true, .. } => Self::SecondUncleanEnd,
            _ if marker.boot == boot => Self::Crashed,
            _ => Self::CutShortByReboot,
        }
    }

    pub fn reason_to_pause(self) -> Option<&'static str> {
        match self {
            Self::CutShortByReboot => None,
            Self::Crashed => Some(with_cure!("the last run")),
            Self::SecondUncleanEnd => Some(with_cure!("the last two runs")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_reboot_is_excused() {
        let reason = |boot: &str, after_unclean| {
            LastRun::of(&RunMarker { boot: boot.into(), after_unclean }, "this")
                .reason_to_pause()
                .map(|it| &it[..12])
        };
        assert_eq!([reason("this", false), reason("earlier", false)], [Some("the last run"), None]);
        assert_eq!([reason("this", true), reason("earlier", true)], [Some("the last two"); 2]);
    }
}
