use std::path::PathBuf;

use serde::{Serialize, Serializer};
use spawngate_protocol::MEMORY_LEDGER;
use spawngate_system::IoError;

/// Something that is wrong and that stops no call. Status lists it for as long as it lasts.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Diagnostic {
    #[error("the ledger cannot be used: {0}")]
    LedgerUnusable(IoError),
    #[error("the ledger of memory cannot be used, so gates may not see each other's promises: {0}")]
    PromisesUnusable(IoError),
    #[error("isolated services cannot count this gate's slots: {0}")]
    MirrorUnusable(IoError),
    #[error("ignoring {name:?} in the ledger: {why}")]
    IgnoredFile { name: String, why: String },
    #[error("ignoring {0} more files in the ledger")]
    MoreIgnoredFiles(usize),
    #[error("cannot read the saved cap: {0}")]
    SavedCap(IoError),
    #[error("cannot read the limit that is saved in Orca's settings: {0}")]
    OrcaCap(IoError),
    #[error("cannot read the saved budget: {0}")]
    SavedBudget(IoError),
    #[error("cannot copy what is saved to the ledger, for gates that do not see the home folder: {0}")]
    SavedCopy(IoError),
    #[error("cannot write to the pool's log, so `spawngate log` will have gaps: {0}")]
    Log(IoError),
    #[error(
        "cannot keep learned sizes, so other programs will take each kind for new and run one at a time: {0}"
    )]
    Sizes(IoError),
    #[error("cannot read the saved pause: {0}")]
    SavedPause(IoError),
    #[error("state_dir cannot be used, so a crash or a pause may be forgotten: {}: {cause}", folder.display())]
    StateDir { folder: PathBuf, cause: String },
    #[error("gates disagree on the limit: from {lowest} to {highest}")]
    LimitsDisagree { lowest: u32, highest: u32 },
    #[error("gates list different items: {}", .0.join(", and "))]
    ItemsDiffer([String; 2]),
    /// With the gate that ignores it, unless that is the reader.
    #[error("{}ignoring {variable}", gate.iter().map(|gate| format!("{gate} is ")).collect::<String>())]
    IgnoredVariable { gate: Option<String>, variable: String },
    #[error("cannot start the thread that refreshes the ledger and watches children: {0}")]
    NoKeeper(String),
}

impl Diagnostic {
    /// For one that was found in the ledger of memory.
    pub(crate) fn among_promises(self) -> Self {
        match self {
            Self::IgnoredFile { name, why } => {
                Self::IgnoredFile { name: format!("../{MEMORY_LEDGER}/{name}"), why }
            }
            other => other,
        }
    }

    /// For the command, which has a remedy for each kind.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::LedgerUnusable(_) => "ledger",
            Self::PromisesUnusable(_) => "memory ledger",
            Self::MirrorUnusable(_) => "mirror",
            Self::IgnoredFile { .. } | Self::MoreIgnoredFiles(_) => "ignored file",
            Self::SavedCap(_) => "saved cap",
            Self::OrcaCap(_) => "orca's cap",
            Self::SavedBudget(_) => "saved budget",
            Self::SavedCopy(_) => "saved copy",
            Self::Log(_) => "log",
            Self::Sizes(_) => "sizes",
            Self::SavedPause(_) => "saved pause",
            Self::StateDir { .. } => "state_dir",
            Self::LimitsDisagree { .. } => "disagreement",
            Self::ItemsDiffer(_) => "items",
            Self::IgnoredVariable { gate: None, .. } => "own variable",
            Self::IgnoredVariable { .. } => "variable",
            Self::NoKeeper(_) => "keeper",
        }
    }
}

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
