//! A pool's learned sizes, as the command shows and forgets them.

use std::collections::BTreeSet;

use serde::Serialize;
use spawngate_protocol::Estimate;
use spawngate_system::{Host, IoError};

use crate::all_pools::pools_in;
use crate::settings::Settings;
use crate::stored::{StoredRuns, kind_id, runs_in, saved_folder, sizes_beside};

#[derive(Default, Serialize)]
pub struct Sizes {
    /// By label.
    pub kinds: Vec<LearnedSize>,
    /// How many files could not be read.
    pub damaged: usize,
}

/// The names of these fields are a promise. Sizes are in bytes.
#[derive(Serialize)]
pub struct LearnedSize {
    pool: String,
    /// Or the program's file name.
    label: String,
    size: u64,
    peak: Option<u64>,
    runs: usize,
    new: bool,
}

pub struct SizeReader<'a, H> {
    pub host: &'a H,
    pub settings: &'a Settings,
}

impl<H: Host> SizeReader<'_, H> {
    /// A user who has no home has none.
    pub fn sizes(&self) -> Sizes {
        let (mut sizes, Some(stored)) = (Sizes::default(), self.stored()) else { return Sizes::default() };
        for kind in stored.kinds() {
            let Ok(files) = stored.read(kind, &[]) else {
                sizes.damaged += 1;
                continue;
            };
            let runs: Vec<_> = runs_in(&files).collect();
            let estimate = Estimate::of(&runs);
            sizes.damaged += files.len() - runs.len();
            sizes.kinds.extend(runs.first().map(|run| LearnedSize {
                pool: self.settings.options.pool.clone(),
                label: run.kind.clone(),
                size: estimate.bytes(),
                peak: estimate.peak,
                runs: estimate.runs,
                new: estimate.is_new(),
            }));
        }
        sizes.kinds.sort_by(|one, other| one.label.cmp(&other.label));
        sizes
    }

    /// Of one kind, or of all. Returns how many there were.
    pub fn forget(&self, label: Option<&str>) -> Result<usize, IoError> {
        let Some(stored) = self.stored() else { return Ok(0) };
        let mut kinds = stored.kinds();
        kinds.retain(|kind| label.is_none_or(|label| kind_id(label) == *kind));
        kinds.iter().try_for_each(|kind| stored.forget(*kind)).map(|()| kinds.len())
    }

    /// The pools in the same directory as this one that have learned sizes.
    pub fn neighbours(&self) -> BTreeSet<String> {
        let of_directory = saved_folder(self.host, self.settings).and_then(|it| sizes_beside(&it));
        of_directory.iter().flat_map(|it| pools_in(self.host, it)).collect()
    }

    fn stored(&self) -> Option<StoredRuns<'_, H>> {
        StoredRuns::beside(self.host, saved_folder(self.host, self.settings).as_deref()).ok()
    }
}
