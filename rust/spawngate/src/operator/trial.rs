//! Whether a gate in this process would be counted. Only trying can tell, since a sandbox may deny any one call.

use spawngate_protocol::MEMORY_LEDGER;
use spawngate_system::{Host, IoError};

use crate::diagnostic::Diagnostic;
use crate::ledger::OwnEntry;
use crate::owner::Owner;
use crate::settings::{Options, Settings};

/// Makes a claim of no weight in the pool's ledger and in that of memory. If neither exists, it uses one of its own, and
/// removes the folders that it has had to create.
pub fn try_claims(host: &impl Host, settings: &Settings) -> Option<Diagnostic> {
    let options = Options { follows_pool: true, limit: None, ..settings.options.clone() };
    let in_pool = Settings { options, forced_limit: None, ..settings.clone() };
    let beside = |folder: &str| Settings {
        options: Options { pool: folder.into(), orca: false, ..in_pool.options.clone() },
        location: settings.memory_location(host).beside(folder),
        ..in_pool.clone()
    };
    let existing: Vec<_> =
        [in_pool.clone(), beside(MEMORY_LEDGER)].into_iter().filter(|it| host.exists(&it.location)).collect();
    if !existing.is_empty() {
        return existing.into_iter().find_map(|settings| try_claim(host, settings));
    }
    let own = beside(&format!(".trial-{}", host.nonce()));
    let paths = [Some(own.location.path()), own.location.in_mirror().map(|it| it.path())];
    let missing =
        paths.iter().flatten().flat_map(|it| it.ancestors().take_while(|it| host.file_age(it).is_none()));
    let (missing, found): (Vec<_>, _) = (missing.collect(), try_claim(host, own));
    // A folder that a gate has begun to use meanwhile is not empty, and stays.
    missing.into_iter().for_each(|folder| _ = host.remove_folder(folder));
    found
}

fn try_claim<H: Host>(host: &H, settings: Settings) -> Option<Diagnostic> {
    let mut owner = Owner::new(host.clone(), settings, false);
    owner.connect();
    // A gate's first write creates its entry, and a claim replaces that.
    owner.ledgers.pool.expire();
    owner.publish();
    let (is_listed, ledger) = (owner.ledgers.pool.scan() == OwnEntry::Listed, &owner.ledgers.pool);
    let unlisted = || {
        IoError::invalid(
            "an entry that was written there is not listed",
            owner.local.settings.location.path(),
        )
    };
    let error = ledger.errors().error().cloned().or_else(|| (!is_listed).then(unlisted));
    let found = error
        .map(Diagnostic::LedgerUnusable)
        .or(ledger.mirror_error().cloned().map(Diagnostic::MirrorUnusable));
    owner.leave([false; 2]);
    found
}
