//! What is wrong with a pool, as only the whole of its entries show.

use std::collections::BTreeSet;

use spawngate_protocol::Remarks;

use super::describe::StatusSource;
use crate::diagnostic::Diagnostic;
use crate::text::pid_words;

const MOST_NAMED: usize = 8;

impl StatusSource<'_> {
    pub(super) fn disagreement(&self) -> Option<Diagnostic> {
        let headers =
            self.running().map(|member| &member.entry.header).filter(|header| !header.borrows_limit);
        // A gate that has never been asked has no thread. It takes up a saved cap at its first request.
        let headers =
            headers.filter(|header| !self.has_saved_limit || header.usage.in_use > 0 || header.waiting > 0);
        let limits: BTreeSet<_> = headers.filter_map(|header| self.limit_of(header)).collect();
        let (lowest, highest) = (*limits.first()?, *limits.last()?);
        (lowest != highest).then_some(Diagnostic::LimitsDisagree { lowest, highest })
    }

    /// Each once, although all the workers of a daemon have the same.
    pub(super) fn ignored_variables(&self) -> Vec<Diagnostic> {
        let mut found: Vec<_> = self.ignored.iter().map(|variable| (None, variable.clone())).collect();
        for member in self.running() {
            for variable in Remarks::parse(&member.entry.remarks).ignored {
                if found.len() < MOST_NAMED && found.iter().all(|(_, known)| *known != variable) {
                    let pid = pid_words(member.id.pid(), !member.id.is_in(self.scope));
                    found.push((Some(format!("{} ({pid})", member.entry.header.name)), variable));
                }
            }
        }
        found.into_iter().map(|(gate, variable)| Diagnostic::IgnoredVariable { gate, variable }).collect()
    }
}
