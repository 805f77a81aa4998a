//! A search through all the pools of a directory: for the slots around a gate, and for deadlocks. All of it is slow.

use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::FxHashMap;
use spawngate_protocol::{
    AllPools, Child, Cycle, Entry, Lineage, MAX_NESTING, Member, Nesting, PoolEntries, Process, Promised,
    Requester, Uses, fifo_of, scope,
};
use spawngate_system::{FileKind, Host, Location, Notice, Precision};

use crate::arguments::POOL;
use crate::ledger::{Directories, Found, Onlooker, Reader, Reading, Rules};
use crate::measurement::{read_limits, read_uses};
use crate::settings::Settings;

pub struct PoolSearch {
    pub settings: Settings,
    pub stem: String,
    /// The slot of a gate that has become its program.
    pub program: Option<Child>,
    pub seeks_cycles: bool,
}

#[derive(Default)]
pub struct Findings {
    pub nesting: Nesting,
    /// The stems of the gates in other pid namespaces that run inside the `program`.
    pub encloses: Vec<String>,
    pub cycles: Vec<Cycle>,
    /// Whether a gate in another pid namespace was asked if this one runs inside its slot.
    pub has_asked: bool,
}

pub fn pools_in<H: Host>(host: &H, folder: &Path) -> impl Iterator<Item = String> + use<H> {
    let found = host.list_folder(folder).unwrap_or_default().into_iter();
    found.filter(|(_, kind)| *kind != FileKind::Regular).filter_map(|(name, _)| (POOL.parse)(name.to_str()?))
}

/// Those in the directory of `location`, and in its mirror.
pub fn pools_beside(host: &impl Host, location: &Location) -> BTreeSet<String> {
    let mirror = Found::now(host, location).mirror_of(location);
    [location].into_iter().chain(&mirror).flat_map(|it| pools_in(host, &it.base)).collect()
}

pub fn read_lineage(host: &impl Host, pid: u32) -> Lineage {
    let ancestors = host.ancestors(pid);
    let mut groups: Vec<_> = ancestors.iter().filter_map(|it| host.group_of(it.pid)).collect();
    groups.dedup();
    let leader = |pid| {
        let known = ancestors.iter().find(|it| it.pid == pid).copied();
        known.unwrap_or_else(|| Process { pid, start: host.inspect(pid).map_or(0, |it| it.start) })
    };
    Lineage { groups: groups.into_iter().map(leader).collect(), ancestors }
}

impl PoolSearch {
    /// A ledger that cannot be read is left out. Its own gates report it.
    pub fn run<H: Host>(&self, host: &H) -> Findings {
        let (process, scope, shared) =
            (host.identity().process, scope(host.identity()), self.settings.memory_location(host));
        let requester = Requester { process, scope, stem: &self.stem, named: &self.settings.slots_around };
        let rules = self.seeks_cycles.then(|| Rules::new(None, &self.settings.options));
        let (mut found, mut pools) = (Findings::default(), Vec::new());
        for folder in pools_beside(host, &shared).into_iter().chain([shared.folder.clone()]) {
            let location = shared.beside(&folder);
            if let Ok(Onlooker { directories, reader, .. }) =
                Onlooker::read(host, &location, Reading::Slots, rules)
            {
                for member in reader.snapshot().members().filter(|member| requester.awaits_word_from(member))
                {
                    directories.notify(&fifo_of(member.stem), Notice::Urgent);
                    found.has_asked = true;
                }
                found.encloses.extend(
                    self.program.into_iter().flat_map(|it| enclosed(host, it, &directories, &reader)),
                );
                pools.push((folder, reader));
            }
        }
        found.encloses.sort();
        found.encloses.dedup();
        found.encloses.truncate(MAX_NESTING);

        let members: Vec<_> = pools.iter().flat_map(|(_, reader)| reader.snapshot().members()).collect();
        found.nesting = nesting_of(host, &requester, &members);
        if self.seeks_cycles {
            let promises = pools
                .pop_if(|(folder, _)| *folder == shared.folder)
                .map(|(_, reader)| reader)
                .unwrap_or_default();
            found.cycles = self.cycles(host, &pools, &promises);
        }
        found
    }

    fn cycles<H: Host>(
        &self,
        host: &H,
        pools: &[(String, Reader<H::Directory>)],
        promises: &Reader<H::Directory>,
    ) -> Vec<Cycle> {
        let (scope, mut uses, mut domain, mut nearby) =
            (scope(host.identity()), Uses::default(), 0, Vec::new());
        let members: Vec<_> = pools.iter().flat_map(|(_, reader)| reader.snapshot().members()).collect();
        let nested = || members.iter().filter(|member| !member.entry.header.inside.is_empty());
        if nested().flat_map(|member| &member.entry.header.waiters).any(|waiter| waiter.memory.is_some()) {
            let slots = members.iter().filter(|it| it.id.is_in(scope)).flat_map(|it| it.entry.slots());
            uses = read_uses(
                host,
                &slots.clone().filter_map(|it| it.tied()).collect::<Vec<_>>(),
                Precision::Rough,
            )
            .unwrap_or_default();
            domain = read_limits(host, self.settings.memory_limit).0.domain();
            let unpromised =
                slots.filter(|slot| slot.memory.is_none() && domain != 0).filter_map(|slot| slot.tied());
            nearby.extend(unpromised.filter(|it| host.shares_cgroups_with(it.pid)).map(|it| it.process()));
        }
        let find = |corrected: &FxHashMap<&str, Entry>| {
            let pools = pools.iter().map(|(name, reader)| {
                let members = reader
                    .snapshot()
                    .members()
                    .map(|it| Member { entry: corrected.get(it.stem).unwrap_or(it.entry), ..it });
                PoolEntries { name, members: members.collect() }
            });
            let promises = Promised::among(&promises.snapshot().members().collect::<Vec<_>>(), scope);
            AllPools { pools: pools.collect(), promises, scope, uses: &uses, nearby: (domain, &nearby) }
                .cycles()
        };
        if find(&FxHashMap::default()).is_empty() {
            return Vec::new();
        }
        // A waiter that sleeps does not notice that it has been detached, by the end of its parent.
        let corrected = nested().filter_map(|member| {
            let requester =
                Requester { process: member.id.process_in(scope)?, scope, stem: member.stem, named: &[] };
            let (inside, mut entry) = (nesting_of(host, &requester, &members).inside, member.entry.clone());
            let header = &mut entry.header;
            header.detached.extend(header.inside.extract_if(.., |name| !inside.contains(name)));
            Some((member.stem, entry))
        });
        find(&corrected.collect())
    }
}

fn nesting_of(host: &impl Host, requester: &Requester<'_>, members: &[Member<'_>]) -> Nesting {
    let needs_lineage = members.iter().any(|member| requester.may_descend_from(member));
    let lineage = if needs_lineage { read_lineage(host, requester.process.pid) } else { Lineage::default() };
    Nesting::find(requester, &lineage, members, &Nesting::default())
}

/// The lock on a gate's marker gives its pid here, if its pid namespace is below ours.
fn enclosed<H: Host>(
    host: &H,
    program: Child,
    directories: &Directories<H::Directory>,
    reader: &Reader<H::Directory>,
) -> Vec<String> {
    let foreign = reader
        .snapshot()
        .peers
        .iter()
        .map(|peer| &peer.names)
        .filter(|it| !it.id.is_in(scope(host.identity())));
    let with_pids =
        foreign.filter_map(|names| Some((names, directories.marker_holder(names.marker.as_ref()?)?)));
    with_pids
        .filter(|(_, pid)| read_lineage(host, *pid).is_part_of(program))
        .map(|(names, _)| names.stem.clone())
        .collect()
}
