//! A case: a few programs, and the bounds within which every schedule of them is tried.

use std::fmt;
use std::time::Duration;

use spawngate::{Blocking, Error, Options, Outcome, SlotId, Tie, parse_items};
use spawngate_protocol::{Build, Intent, OnLedgerError, PerJob, RequestOptions, Spawn};
use spawngate_system::{Clock, Events};

use crate::daemon::Daemon;
use crate::host::{Flaw, Simulated};
use crate::machine::{Ledger, Op, Platform, Who};
use crate::witness::{Event, Load, Terms};

pub const UNBOUNDED: u8 = u8::MAX;
const CHECK_EVERY: Duration = Duration::from_secs(2);
const RECOVERY: Duration = Duration::from_secs(3);
/// The pause of a request that waits for holders to come back.
const PUT_OFF: Duration = Duration::from_millis(100);

/// Acts on a slot concern the one that was granted last, and are skipped if the request was refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Join,
    /// As a command does, which writes nothing until its claim.
    JoinLazily,
    /// A second pool of the same directory, whose cap the witness does not check.
    JoinOther,
    /// As a command, whose process descends from that owner's if one is named.
    Run(Option<Who>),
    /// As a build does where nobody has set a cap. The witness still checks the case's.
    RunWithoutCap,
    /// An interactive request of this weight, which does not wait.
    Ask(u32),
    /// The same, for as much as is free between these weights.
    Stretch(u32, u32),
    /// A build's, for up to so many jobs, and for a fair part of so many cores. Its share can then move, and
    /// it says that it is idle, so that others take as much as they ever may.
    Jobs(u32, Option<u32>),
    /// The same with no fair part, and with so many bytes for each job.
    JobsOf(u32, u64),
    /// It tries to raise its share to this, or lowers it.
    Grow(u32, Option<u32>),
    Shrink(u32),
    /// One of weight 1, for so many bytes of memory.
    Need(u64),
    /// The owner's child grows or shrinks to so many.
    Uses(u64),
    /// A deferrable one.
    Restore,
    Started,
    /// To the child of this owner, of which each has one.
    Tie,
    /// A helper's request, and then the fork of the owner's child.
    Spawn,
    /// The process becomes its program.
    Exec,
    /// The child of that owner.
    Adopt(Who),
    Release,
    Status,
    /// A cleaner removes the gate's marker.
    LoseMarker,
    /// The machine sleeps for days, and then its cleaner runs.
    Clean,
    /// Someone removes every file of this ledger.
    Wipe(Ledger),
    /// Before the race: time passes, until no gate waits for holders to come back.
    Idle,
    /// Once every other owner has finished or is put off: the gate's keeper makes its next periodic check.
    Check,
    Close,
    /// The process is killed here in every schedule.
    Die,
    /// What comes before this runs first, one owner after another. Without it, that is nothing.
    Race,
}

impl Act {
    fn request(self) -> RequestOptions {
        let usual = RequestOptions { timeout: Some(Duration::ZERO), ..RequestOptions::default() };
        match self {
            Self::Ask(weight) => RequestOptions { weight, ..usual },
            Self::Stretch(weight, most) => RequestOptions { weight, max_weight: Some(most), ..usual },
            Self::Jobs(most, cores) => RequestOptions {
                max_weight: Some(most),
                build: Some(Build { cores, ..Build::default() }),
                ..usual
            },
            Self::JobsOf(most, bytes) => {
                let build = Build { per_job: Some(PerJob { bytes, is_optional: false }), ..Build::default() };
                RequestOptions { max_weight: Some(most), memory: Some(bytes), build: Some(build), ..usual }
            }
            Self::Need(bytes) => RequestOptions { memory: Some(bytes), ..usual },
            Self::Spawn => usual,
            _ => RequestOptions { intent: Some(Intent::AutomaticRestore), ..usual },
        }
    }
}

#[derive(Clone)]
pub struct Case {
    pub name: &'static str,
    pub terms: Terms,
    pub scripts: Vec<&'static [Act]>,
    /// Each owner's list of items, which are digits. Empty if the pool has none.
    pub items: &'static [&'static str],
    /// Whether each owner has a pid namespace of its own.
    pub apart: bool,
    /// Whether the gates write plain entries.
    pub plain: bool,
    /// The fewest grants that any schedule may end with, less one for each crash.
    pub grants: u32,
    /// How many owners may be killed, each before any step or after its last.
    pub crashes: u8,
    /// How many listings may differ from the directory as it is at their end, or opens meet a rename.
    pub torn: u8,
    /// How many children may end, each at any step.
    pub exits: u8,
    /// The clock stands still, but may jump by these milliseconds in turn, each at any step.
    pub ticks: &'static [u64],
    /// How many attempts of one request race. An owner that needs more goes on when the others have finished.
    pub attempts: u8,
    pub flaw: Option<Flaw>,
}

/// Where a script waits for the explorer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cue {
    Race,
    Die,
    Alone,
    End,
}

impl Case {
    pub fn is_timeless(&self) -> bool {
        let passes_time = |act: &Act| matches!(act, Act::Idle | Act::Check);
        self.ticks.is_empty() && !self.has_cleaner() && !self.scripts.concat().iter().any(passes_time)
    }

    pub fn has_cleaner(&self) -> bool {
        self.scripts.iter().any(|script| script.contains(&Act::Clean))
    }

    pub fn child_of(&self, owner: Who) -> Who {
        self.scripts.len() + owner
    }

    /// `pids` are those of all processes.
    pub fn perform(&self, host: &Simulated, pids: &[u32], cue: impl Fn(Cue)) {
        let script = self.scripts[host.who];
        if !script.contains(&Act::Race) {
            cue(Cue::Race);
        }
        let (mut gate, mut held) = (None, None);
        for (position, act) in script.iter().enumerate() {
            match (*act, &gate, held) {
                (Act::Race, ..) => cue(Cue::Race),
                (Act::Die, ..) => cue(Cue::Die),
                (Act::Clean, ..) => host.perform(Op::Clean),
                (Act::Wipe(ledger), ..) => host.perform(Op::Wipe(ledger)),
                (Act::Idle, ..) => host.perform(Op::Pass(RECOVERY)),
                (Act::Join | Act::JoinLazily | Act::JoinOther | Act::Run(_) | Act::RunWithoutCap, ..) => {
                    let options = Options {
                        pool: if *act == Act::JoinOther { "other" } else { "pool" }.into(),
                        follows_pool: matches!(act, Act::Run(_) | Act::RunWithoutCap),
                        is_build: *act == Act::RunWithoutCap,
                        limit: Some(self.terms.limit).filter(|_| *act != Act::RunWithoutCap),
                        items: self.items.get(host.who).map(|list| parse_items(list).expect("a list")),
                        single_request: *act == Act::JoinLazily,
                        orca: self.plain,
                        on_ledger_error: OnLedgerError::Raise,
                        ..self.terms.options()
                    };
                    gate = Some(Daemon::join(host, options));
                }
                (_, None, _) => panic!("{act:?} comes before Join"),
                (Act::Ask(_) | Act::Stretch(..) | Act::Need(_) | Act::Restore, Some(gate), _) => {
                    held = self.ask(gate, position as u64, act.request(), &cue)
                }
                (Act::Jobs(most, _) | Act::JobsOf(most, _), Some(gate), _) => {
                    held = self.ask(gate, position as u64, act.request(), &cue);
                    held.inspect(|(_, id)| gate.shrink(*id, most, 0));
                }
                (Act::Grow(most, cores), Some(gate), Some((slot, id))) => {
                    let weight = gate.grow(id, (1, most), cores);
                    host.tell(Event::Resized { slot, weight });
                }
                (Act::Shrink(weight), Some(gate), Some((slot, id))) => {
                    host.tell(Event::Resized { slot, weight });
                    gate.shrink(id, weight, 0);
                }
                (Act::Grow(..) | Act::Shrink(_), _, None) => {}
                (Act::Spawn, Some(gate), _) => {
                    let options = RequestOptions { spawn: Some(Spawn::default()), ..act.request() };
                    held = self.ask(gate, position as u64, options, &cue);
                    if let Some((slot, id)) = held {
                        gate.begin_spawn(&Blocking, id).expect("open");
                        host.perform(Op::Fork(self.child_of(host.who), slot));
                    }
                }
                (Act::Check, Some(gate), _) => {
                    cue(Cue::Alone);
                    host.perform(Op::Pass(CHECK_EVERY));
                    gate.tick(Events::default());
                }
                (Act::Adopt(owner), Some(gate), _) => {
                    _ = gate.adopt(pids[self.child_of(owner)]).expect("open")
                }
                (Act::LoseMarker, ..) => host.remove_own_marker(),
                (Act::Status, Some(gate), _) => _ = gate.status(),
                (Act::Close, Some(gate), _) => {
                    host.tell(Event::Closing);
                    gate.close();
                }
                (Act::Started | Act::Tie | Act::Uses(_) | Act::Exec | Act::Release, _, None) => {}
                (Act::Uses(bytes), ..) => host.resize(self.child_of(host.who), bytes),
                (Act::Started, Some(gate), Some((slot, id))) => {
                    host.tell(Event::Started { slot, at: Default::default() });
                    gate.started(&Blocking, id);
                }
                (Act::Tie, Some(gate), Some((slot, id))) => {
                    let child = self.child_of(host.who);
                    host.tell(Event::Started { slot, at: Default::default() });
                    host.tell(Event::Tying { slot, child });
                    gate.tie(&Blocking, id, pids[child], Tie::default()).expect("an untied slot");
                    host.tell(Event::Tied { slot });
                }
                (Act::Exec, Some(gate), Some((_, id))) => gate.become_program(id, None),
                (Act::Release, Some(gate), Some((slot, id))) => {
                    host.tell(Event::Released { slot });
                    gate.release(&Blocking, id);
                }
            }
        }
        cue(Cue::End);
    }

    fn items_of(&self, gate: &Daemon, id: SlotId, weight: u32) -> u8 {
        let Some(list) = self.items.get(gate.host().who) else { return 0 };
        let (names, _) = gate.details(&Blocking, id);
        assert!(names.len() == weight as usize && names.iter().all(|name| list.contains(name)), "{names:?}");
        names.iter().map(|name| 1 << name.parse::<u8>().expect("a digit")).sum()
    }

    fn ask(
        &self,
        gate: &Daemon,
        slot: u64,
        options: RequestOptions,
        cue: impl Fn(Cue),
    ) -> Option<(u64, SlotId)> {
        let (mut request, automatic) = (gate.request(options, None), options.intent.is_some());
        for attempt in 0..UNBOUNDED {
            if attempt == self.attempts {
                cue(Cue::Alone);
            }
            let asked = gate.host().instant();
            match gate.attempt(&mut request) {
                Ok(Outcome::Granted(id, weight)) => {
                    let weight = if self.scripts[gate.host().who][0] == Act::JoinOther { 0 } else { weight };
                    let jobs = if options.build.is_some() { weight.into() } else { 1 };
                    let (memory, items) =
                        (options.memory.unwrap_or(0) * jobs, self.items_of(gate, id, weight));
                    let load = Load { memory, items, ..Load::of_start(weight, automatic) };
                    gate.host().tell(Event::Granted { slot, load, asked });
                    return Some((slot, id));
                }
                Err(Error::Refused(_)) => return None,
                Ok(Outcome::Retry(PUT_OFF)) => {
                    cue(Cue::Alone);
                    gate.host().perform(Op::Pass(RECOVERY));
                }
                Ok(Outcome::Retry(_)) => {}
                other => panic!("{other:?} for a request that does not wait"),
            }
        }
        panic!("a request is retried for ever");
    }
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, scripts, crashes, torn, exits, ticks, attempts, .. } = self;
        let torn = if *torn == UNBOUNDED { "any".into() } else { torn.to_string() };
        write!(
            out,
            "{name} (owners {}, crashes {crashes}, torn reads {torn}, attempts {attempts}",
            scripts.len()
        )?;
        let extras = [
            (*exits > 0, format!("exits {exits}")),
            (!ticks.is_empty(), format!("clock jumps {}", ticks.len())),
            (self.apart, "a namespace each".into()),
            (self.terms.platform != Platform::Linux, format!("{:?}", self.terms.platform)),
            (self.terms.confined != 0, format!("{} confined", self.terms.confined.count_ones())),
            (self.plain, "plain entries".into()),
        ];
        extras.iter().filter(|(applies, _)| *applies).try_for_each(|(_, extra)| write!(out, ", {extra}"))?;
        out.write_str(")")
    }
}
