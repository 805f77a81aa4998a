//! The variables that the gates of a pool ignore.

use spawngate_protocol::{Member, Remarks};

use crate::diagnostic::Diagnostic;
use crate::text::pid_words;

const MOST_NAMED: usize = 8;

/// Each once, although all the workers of a daemon have the same. `own` are those of the reader.
pub fn ignored_variables<'a>(
    own: &[String],
    members: impl Iterator<Item = &'a Member<'a>>,
    scope: u32,
) -> Vec<Diagnostic> {
    let mut found: Vec<_> = own.iter().map(|variable| (None, variable.clone())).collect();
    for member in members {
        for variable in Remarks::parse(&member.entry.remarks).ignored {
            if found.len() < MOST_NAMED && found.iter().all(|(_, known)| *known != variable) {
                let pid = pid_words(member.id.pid(), !member.id.is_in(scope));
                found.push((Some(format!("{} ({pid})", member.entry.header.name)), variable));
            }
        }
    }
    found.into_iter().map(|(gate, variable)| Diagnostic::IgnoredVariable { gate, variable }).collect()
}
