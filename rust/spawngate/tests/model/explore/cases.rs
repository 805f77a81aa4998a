//! What is explored, and the evidence that the explorer can fail.

use spawngate_protocol::Budget;

use super::script::Act::{self, *};
use super::script::{Case, UNBOUNDED};
use super::{Explored, explore};
use crate::host::Flaw;
use crate::machine::Ledger;
use crate::machine::Platform::{self, MacOs, Windows};
use crate::witness::{Rule, Terms, Violation};

type Script = &'static [Act];

const ASKS: Script = &[Join, Race, Ask(1)];
const RESTORES: Script = &[Join, Race, Restore];
const LIVES: Script = &[Join, Ask(1), Close];
const ROOMY: Budget = Budget { live: 8, starting: 8, rate: 1.0, burst: 8 };

/// With one crash and any number of torn listings.
fn case(name: &'static str, limit: u32, grants: u32, scripts: &[Script]) -> Case {
    Case {
        name,
        terms: Terms { budget: ROOMY, ..Terms::cap(limit) },
        scripts: scripts.into(),
        items: &[],
        apart: false,
        plain: false,
        grants,
        crashes: 1,
        torn: UNBOUNDED,
        exits: 0,
        ticks: &[],
        attempts: 1,
        flaw: None,
    }
}

fn paced(name: &'static str, budget: Budget, scripts: &[Script]) -> Case {
    Case { terms: Terms { budget, ..Terms::cap(8) }, ..case(name, 8, 1, scripts) }
}

fn bounded(crashes: u8, torn: u8, case: Case) -> Case {
    Case { crashes, torn, ..case }
}

fn last_slot(owners: usize) -> Case {
    case("the last slot", 1, 1, &vec![ASKS; owners])
}

fn two_slots() -> Case {
    case("the last two slots", 2, 2, &[ASKS; 3])
}

fn last_start(owners: usize) -> Case {
    paced("the last start", Budget { starting: 1, ..ROOMY }, &vec![RESTORES; owners])
}

fn last_live(owners: usize) -> Case {
    paced(
        "the last live restore",
        Budget { live: 1, ..ROOMY },
        &vec![&[Join, Race, Restore, Started] as Script; owners],
    )
}

fn last_token(owners: usize) -> Case {
    paced("the last token", Budget { burst: 1, ..ROOMY }, &vec![RESTORES; owners])
}

fn two_tokens(owners: usize) -> Case {
    // One grant may be all: a winner's debt can include the token of a racer that then withdrew.
    paced("the last two tokens", Budget { burst: 2, ..ROOMY }, &vec![RESTORES; owners])
}

fn newcomer() -> Case {
    case("a newcomer beside a holder that rewrites", 1, 1, &[&[Join, Race, Ask(1), Started], &[Join, Ask(1)]])
}

/// The first gate has never seen the second, so only a listing can tell it of that entry.
fn lost_marker() -> Case {
    case("a gate puts back its marker", 1, 1, &[ASKS, &[Join, LoseMarker, Race, Ask(1), Started]])
}

fn first_write() -> Case {
    case("a claim is a gate's first write", 1, 1, &[&[JoinLazily, Race, Ask(1)], &[JoinLazily, Race, Ask(1)]])
}

fn handover() -> Case {
    case("a release and two requests", 1, 2, &[&[Join, Ask(1), Race, Release, Ask(1)], ASKS])
}

fn tying() -> Case {
    let scripts: [Script; 2] = [&[Join, Ask(1), Race, Tie], &[Join, Race, Ask(1), Ask(1)]];
    Case { exits: 1, ..case("a holder ties a child", 1, 1, &scripts) }
}

fn closing() -> Case {
    let scripts: [Script; 2] = [&[Join, Ask(1), Race, Tie, Close], &[Join, Ask(1), Status, Close]];
    Case { exits: 1, ..case("a gate closes and its child runs on", 1, 1, &scripts) }
}

fn lives() -> Case {
    case("two whole lives", 1, 1, &[LIVES; 2])
}

fn reaping() -> Case {
    Case {
        exits: 1,
        ..case("two readers and a dying holder", 1, 1, &[&[Join, Ask(1), Race, Tie, Die], ASKS, ASKS])
    }
}

fn dead_holder() -> Case {
    case("two reap a dead holder", 1, 2, &[ASKS, ASKS, &[Join, Ask(1), Die, Race]])
}

fn adoption() -> Case {
    let scripts: [Script; 3] = [
        &[Join, Ask(1), Tie, Race, Die],
        &[Join, Race, Adopt(0), Close],
        &[Join, Race, Status, Ask(1), Ask(1)],
    ];
    Case { exits: 1, ..case("an orphan is adopted", 2, 2, &scripts) }
}

fn debt(ticks: &'static [u64], first: Script) -> Case {
    let scripts = [first, &[Join, Race, Restore, Restore]];
    Case { ticks, ..paced("a debt outlasts its gate", Budget { burst: 1, ..ROOMY }, &scripts) }
}

fn elastic() -> Case {
    case("two take what is free", 3, 1, &[&[Join, Race, Stretch(1, 2)], &[Join, Race, Stretch(1, 3)]])
}

fn elastic_beside_a_release() -> Case {
    case(
        "an elastic request and a release",
        3,
        2,
        &[&[Join, Ask(2), Race, Release, Ask(1)], &[Join, Race, Stretch(1, 3)]],
    )
}

const LENDS: Script = &[Run(None), Ask(1), Exec, Race];
const BORROWS: Script = &[Run(Some(0)), Race, Ask(1)];

fn last_unit() -> Case {
    case("two borrow the last unit", 1, 2, &[LENDS, BORROWS, BORROWS])
}

/// The stranger last saw the pool empty, so it claims before it lists, and may miss the borrower's claim.
fn dying_lender() -> Case {
    let scripts: [Script; 3] = [
        &[Join, Race, Ask(1), Started],
        &[Run(None), Ask(1), Exec, Race, Die],
        &[Run(Some(1)), Race, Ask(1)],
    ];
    case("a lender ends beside a borrower and a stranger", 1, 1, &scripts)
}

fn loan_and_room() -> Case {
    case("a borrower needs the last slot too", 2, 2, &[LENDS, &[Run(Some(0)), Race, Ask(2)], ASKS])
}

fn elastic_loans() -> Case {
    let borrows: Script = &[Run(Some(0)), Race, Stretch(1, 2)];
    case("two borrow what is unlent", 2, 2, &[&[Run(None), Ask(2), Exec, Race], borrows, borrows])
}

fn chain() -> Case {
    let middle: Script = &[Run(Some(0)), Ask(1), Exec, Race, Die];
    case("a borrower that lends ends", 1, 2, &[LENDS, middle, &[Run(Some(1)), Race, Ask(1)], BORROWS])
}

const GROWS_TO_TWO: Script = &[Run(None), Jobs(1, None), Exec, Race, Grow(2, None)];

/// In these, both may withdraw, since a build tries again only at its next look.
fn growing() -> Case {
    case("a build grows beside a request", 2, 1, &[GROWS_TO_TWO, ASKS])
}

fn growing_into_a_free_slot() -> Case {
    case("a build and a request both have room", 3, 3, &[GROWS_TO_TWO, ASKS])
}

fn two_grow() -> Case {
    case("two builds grow into the last slot", 3, 2, &[GROWS_TO_TWO; 2])
}

fn share_changes_hands() -> Case {
    let first: Script = &[Run(None), Jobs(2, None), Exec, Race, Shrink(1), Grow(2, None)];
    case("a build shrinks and grows again", 2, 1, &[first, &[Run(None), Race, Jobs(2, None)]])
}

/// The stranger's second write ends its claim, so the borrower may see it beside the lender's old weight.
fn shrinking_lender() -> Case {
    let scripts: [Script; 3] = [
        &[Join, Race, Ask(1), Started],
        &[Run(None), Jobs(2, None), Exec, Race, Shrink(1)],
        &[Run(Some(1)), Race, Ask(2)],
    ];
    case("a lender shrinks beside a borrower and a stranger", 2, 1, &scripts)
}

fn nested_builds() -> Case {
    let scripts: [Script; 3] = [
        &[Run(None), Jobs(2, None), Exec, Race],
        &[Run(Some(0)), Jobs(1, None), Exec, Race, Grow(2, None)],
        &[Run(Some(0)), Race, Jobs(2, None)],
    ];
    case("a nested build grows beside another", 2, 2, &scripts)
}

const ARRIVES: Script = &[RunWithoutCap, Race, Jobs(4, Some(4))];
const STRETCHES: Script = &[RunWithoutCap, Jobs(1, Some(4)), Exec, Race, Grow(4, Some(4))];

/// The limit is twice the 4 cores, and the one job that the last to come has in any case.
fn twice_the_cores(second: Script) -> Case {
    let holds: Script = &[RunWithoutCap, Jobs(4, Some(4)), Exec, Race];
    case("builds keep within twice the cores", 9, 3, &[holds, second, ARRIVES])
}

/// On a machine of 9 bytes.
fn with_memory(name: &'static str, limit: u32, grants: u32, scripts: &[Script]) -> Case {
    let case = case(name, limit, grants, scripts);
    Case { terms: Terms { memory: Some(9), ..case.terms }, ..case }
}

/// These have been in the ledger of memory before, which counts as a grant each.
const NEEDS: Script = &[Join, Need(1), Release, Race, Need(5)];
const NEEDS_ELSEWHERE: Script = &[JoinOther, Need(1), Release, Race, Need(5)];

fn last_bytes() -> Case {
    with_memory("the last bytes, from two pools", 4, 3, &[NEEDS, NEEDS_ELSEWHERE])
}

fn first_promises() -> Case {
    with_memory("two pools' first promises", 4, 1, &[&[Join, Race, Need(5)], &[JoinOther, Race, Need(5)]])
}

fn slot_and_bytes() -> Case {
    with_memory("the last slot and the last bytes", 1, 3, &[NEEDS, ASKS, NEEDS_ELSEWHERE])
}

fn resizing(job: Script) -> Case {
    with_memory("a job changes size while it is measured", 4, 1, &[job, &[JoinOther, Race, Need(6)]])
}

const GROWS: Script = &[Join, Need(4), Tie, Uses(1), Race, Uses(4)];
const SHRINKS: Script = &[Join, Need(4), Tie, Uses(4), Race, Uses(1)];

fn used_once() -> Case {
    let scripts: [Script; 2] = [&[Join, Need(4), Tie, Uses(4), Race, Close], &[JoinOther, Race, Need(5)]];
    with_memory("what is used is not promised too", 4, 2, &scripts)
}

fn orphaned_promise() -> Case {
    let scripts: [Script; 2] = [&[Join, Need(5), Race, Tie, Uses(2), Die], NEEDS_ELSEWHERE];
    Case { exits: 1, ..with_memory("an orphan keeps its promise", 4, 2, &scripts) }
}

const LENDS_BYTES: Script = &[Run(None), Need(8), Exec, Race];
const BORROWS_BYTES: Script = &[Run(Some(0)), Race, Need(5)];
const BORROWS_BYTES_AGAIN: Script = &[Run(Some(0)), Need(1), Release, Race, Need(5)];

fn lent_bytes() -> Case {
    with_memory("two borrow one promise", 4, 2, &[LENDS_BYTES, BORROWS_BYTES, BORROWS_BYTES])
}

/// With a crash, a race that includes joining both ledgers has too many states.
fn lent_bytes_after_joining() -> Case {
    let scripts = &[LENDS_BYTES, BORROWS_BYTES_AGAIN, BORROWS_BYTES_AGAIN];
    with_memory("two that have joined borrow one promise", 4, 4, scripts)
}

fn dying_lender_of_bytes() -> Case {
    let lender: Script = &[Run(None), Need(6), Exec, Race, Die];
    let stranger: Script = &[JoinOther, Need(1), Release, Race, Need(5)];
    let borrower: Script = &[Run(Some(1)), Need(1), Release, Race, Need(5)];
    with_memory("a promise ends beside a borrower and a stranger", 4, 3, &[stranger, lender, borrower])
}

const GROWS_IN_MEMORY: Script = &[Run(None), JobsOf(1, 3), Exec, Race, Grow(3, None)];

fn growing_into_the_last_bytes() -> Case {
    with_memory("a build grows beside a request for memory", 4, 2, &[GROWS_IN_MEMORY, NEEDS_ELSEWHERE])
}

/// The stranger's tie ends its claim, so the borrower may see it beside the lender's old promise. The borrower's
/// first request is refused, which leaves it a measurement of the lender.
fn shrinking_promise() -> Case {
    let lender: Script = &[Run(None), JobsOf(2, 4), Exec, Race, Shrink(1)];
    let stranger: Script = &[JoinOther, Need(1), Idle, Race, Need(4), Tie];
    let borrower: Script = &[Run(Some(1)), Need(9), Race, Need(8)];
    with_memory("a promise shrinks beside a borrower and a stranger", 4, 1, &[stranger, lender, borrower])
}

const TWO: &[&str] = &["0,1"; 4];

fn with_items(name: &'static str, items: &'static [&'static str], grants: u32, scripts: &[Script]) -> Case {
    Case { items, ..case(name, 3, grants, scripts) }
}

/// Both claim the first item, so the cap alone would let both have it.
fn first_item(owners: usize) -> Case {
    with_items("all want the first item", TWO, 2, &vec![ASKS; owners])
}

fn item_changes_hands() -> Case {
    with_items("an item is released and taken again", TWO, 2, &[&[Join, Ask(1), Race, Release, Ask(2)], ASKS])
}

fn elastic_items() -> Case {
    with_items("two take the items that are free", &["0,1,2"; 2], 2, &[&[Join, Race, Stretch(1, 2)], ASKS])
}

fn different_lists() -> Case {
    with_items("gates list different items", &["0,1", "0,2"], 2, &[ASKS; 2])
}

fn orphaned_item() -> Case {
    let scripts: [Script; 2] = [&[Join, Race, Spawn, Tie, Die], &[Join, Race, Ask(1)]];
    Case { exits: 1, ..with_items("an orphan keeps its item", TWO, 2, &scripts) }
}

fn adopted_item() -> Case {
    let scripts: [Script; 3] = [&[Join, Ask(1), Tie, Race, Die], &[Join, Race, Adopt(0), Close], ASKS];
    Case { exits: 1, ..with_items("an adopted slot keeps its item", TWO, 2, &scripts) }
}

/// The lender has two slots to lend under a cap of two, and only one item is left.
fn nested_items() -> Case {
    let scripts: [Script; 3] = [&[Run(None), Ask(2), Exec, Race], BORROWS, BORROWS];
    Case { items: &["0,1,2"; 3], ..case("two borrow a slot, and want the last item", 2, 2, &scripts) }
}

fn item_of_a_dying_lender() -> Case {
    let scripts: [Script; 3] = [ASKS, &[Run(None), Ask(1), Exec, Race, Die], &[Run(Some(1)), Race, Ask(1)]];
    Case { items: TWO, ..case("a lender's item comes free beside a borrower and a stranger", 1, 1, &scripts) }
}

/// The bits say which owners.
fn confined(confined: u64, case: Case) -> Case {
    Case { terms: Terms { confined, ..case.terms }, ..case }
}

const SERVES: Script = &[Join, Idle, Race, Ask(1)];

fn beside_a_service() -> Case {
    confined(0b1, case("a service and a shell", 1, 1, &[SERVES, ASKS]))
}

fn two_shells_beside_a_service() -> Case {
    confined(0b1, case("a service and two shells", 1, 1, &[SERVES, ASKS, ASKS]))
}

fn first_service(shell: Script) -> Case {
    confined(0b10, case("the first service comes", 1, 1, &[shell, &[Race, Join, Ask(1)]]))
}

fn token_beside_a_service() -> Case {
    let scripts: [Script; 2] = [&[Join, Idle, Race, Restore], RESTORES];
    confined(0b1, paced("the last token, with a service", Budget { burst: 1, ..ROOMY }, &scripts))
}

fn bytes_beside_a_service() -> Case {
    let scripts: [Script; 2] = [&[Join, Idle, Need(1), Release, Race, Need(5)], NEEDS];
    confined(0b1, with_memory("the last bytes, with a service", 4, 3, &scripts))
}

fn orphan_beside_a_service() -> Case {
    let scripts: [Script; 2] = [SERVES, &[Join, Race, Spawn, Tie, Die]];
    confined(0b1, case("a shell's orphan beside a service", 1, 1, &scripts))
}

/// The orphan was left before there was a mirror, and a third gate has looked since.
fn orphan_before_a_service() -> Case {
    let scripts: [Script; 3] = [&[Join, Ask(1), Tie, Die, Race], SERVES, &[Join, Race, Close]];
    confined(0b10, case("an orphan is copied to the mirror", 1, 1, &scripts))
}

fn logout() -> Case {
    let scripts: [Script; 2] =
        [&[Join, Idle, Ask(1), Race, Check], &[Join, Race, Wipe(Ledger::MirrorOfPool), Ask(1)]];
    confined(0b1, case("a logout empties the mirror", 1, 1, &scripts))
}

fn wiped(holder: Script) -> Case {
    case("the ledger is emptied", 1, 1, &[holder, &[Join, Race, Wipe(Ledger::Pool), Ask(1)]])
}

fn spawning() -> Case {
    let scripts: [Script; 2] = [&[Join, Race, Spawn, Tie], &[Join, Race, Ask(1), Ask(1)]];
    Case { exits: 1, ..case("a daemon is killed while it spawns", 1, 1, &scripts) }
}

/// The pool is quiet and another tie came just before, so this one is appended.
fn appending() -> Case {
    let scripts: [Script; 2] =
        [&[Join, Ask(1), Tie, Release, Race, Spawn, Tie], &[Join, Race, Ask(2), Ask(2)]];
    Case { exits: 1, ..case("a daemon is killed while it appends a tie", 2, 2, &scripts) }
}

/// The other gate may have read that very version before the tie was in it.
fn appended(sees_ties: bool) -> Case {
    let scripts: [Script; 2] =
        [&[Join, Ask(1), Tie, Release, Race, Spawn, Tie, Die], &[Join, Race, Status, Ask(2)]];
    let case = bounded(0, 0, case("only an appended tie leads to an orphan", 2, 2, &scripts));
    Case { flaw: Some(Flaw::NoOrphans { sees_ties }), ..case }
}

fn two_search() -> Case {
    case("two look for a lost child", 1, 1, &[ASKS, ASKS, &[Join, Spawn, Die, Race]])
}

fn program_beside_a_request() -> Case {
    case("a command becomes its program", 1, 1, &[&[Run(None), Race, Ask(1), Exec], ASKS])
}

/// With the sandbox around each owner in turn.
fn in_mac_sandboxes(cases: impl IntoIterator<Item = Case>) -> impl Iterator<Item = Case> {
    let each =
        |case: Case| (0..case.scripts.len()).map(move |who| confined(1 << who, on(MacOs, case.clone())));
    cases.into_iter().flat_map(each)
}

fn on(platform: Platform, case: Case) -> Case {
    Case { terms: Terms { platform, ..case.terms }, ..case }
}

/// It sees the orphan once, as a command would.
const PASSES_BY: Script = &[Join, Close, Race];

fn cleaning(reader: Script) -> Case {
    let scripts: [Script; 3] = [&[Join, Ask(1), Tie, Die, Race], reader, &[Race, Clean, Join, Ask(1)]];
    on(MacOs, Case { exits: 1, ..bounded(0, 0, case("an orphan outlasts the cleaner", 1, 1, &scripts)) })
}

fn on_both(cases: impl IntoIterator<Item = Case>) -> impl Iterator<Item = Case> {
    cases.into_iter().flat_map(|case| [MacOs, Windows].map(|platform| on(platform, case.clone())))
}

/// Flickers are bounded with the torn listings, since a gate tries a busy file again for as long as it is busy.
fn quick_elsewhere() -> impl Iterator<Item = Case> {
    on_both([bounded(1, 2, last_slot(2)), bounded(0, 2, newcomer()), bounded(0, 1, tying())])
        .chain([cleaning(PASSES_BY)])
        .chain(in_mac_sandboxes(
            [program_beside_a_request(), last_unit(), last_bytes()].map(|it| bounded(0, 0, it)),
        ))
}

fn deep_elsewhere() -> impl Iterator<Item = Case> {
    let cases = quick()
        .into_iter()
        .chain(larger())
        .filter(|case| !case.apart && !case.plain && case.terms.confined == 0);
    let with_two =
        |case: Case| Case { torn: if case.scripts.len() == 2 { case.torn.min(2) } else { 0 }, ..case };
    let sandboxed =
        [program_beside_a_request(), tying(), spawning(), last_unit(), dead_holder(), last_bytes()];
    on_both(cases.map(with_two).chain([bounded(0, 2, last_slot(3))]))
        .chain([cleaning(&[Join, Race, Close])])
        .chain(in_mac_sandboxes(sandboxed.map(|case| bounded(1, 0, case))))
}

fn quick() -> Vec<Case> {
    vec![
        Case { attempts: 2, ..last_slot(2) },
        Case { apart: true, ..last_slot(2) },
        case("unequal weights", 2, 1, &[&[Join, Race, Ask(2)], ASKS]),
        last_start(2),
        last_live(2),
        last_token(2),
        two_tokens(2),
        newcomer(),
        lost_marker(),
        bounded(1, 1, first_write()),
        handover(),
        tying(),
        bounded(0, 0, closing()),
        bounded(0, 0, lives()),
        bounded(0, 0, Case { plain: true, ..lives() }),
        bounded(0, 0, debt(&[1100], &[Join, Race, Restore, Close])),
        bounded(0, 0, debt(&[995, 10, 990], &[Join, Restore, Close, Race])),
        bounded(0, 0, last_slot(3)),
        bounded(1, 0, two_slots()),
        bounded(0, 0, last_start(3)),
        bounded(0, 0, last_live(3)),
        bounded(0, 0, last_token(3)),
        dead_holder(),
        bounded(0, 0, reaping()),
        bounded(0, 0, adoption()),
        Case { attempts: 2, ..elastic() },
        elastic_beside_a_release(),
        bounded(1, 0, last_unit()),
        bounded(0, 0, dying_lender()),
        bounded(0, 0, loan_and_room()),
        bounded(0, 0, elastic_loans()),
        bounded(0, 0, chain()),
        bounded(1, 1, growing()),
        bounded(0, 0, growing_into_a_free_slot()),
        bounded(1, 0, two_grow()),
        bounded(0, 0, share_changes_hands()),
        bounded(0, 0, shrinking_lender()),
        bounded(0, 0, nested_builds()),
        bounded(0, 0, twice_the_cores(ARRIVES)),
        bounded(0, 0, twice_the_cores(STRETCHES)),
        last_bytes(),
        bounded(1, 0, first_promises()),
        bounded(0, 0, slot_and_bytes()),
        resizing(GROWS),
        resizing(SHRINKS),
        bounded(0, 0, used_once()),
        bounded(1, 0, orphaned_promise()),
        bounded(0, 0, lent_bytes()),
        bounded(0, 0, growing_into_the_last_bytes()),
        bounded(1, 0, first_item(2)),
        bounded(0, 0, item_changes_hands()),
        bounded(0, 0, elastic_items()),
        bounded(0, 0, different_lists()),
        bounded(1, 0, orphaned_item()),
        bounded(0, 0, adopted_item()),
        bounded(0, 0, nested_items()),
        bounded(0, 0, beside_a_service()),
        bounded(0, 0, first_service(&[Join, Race, Ask(1), Check])),
        bounded(0, 0, orphan_before_a_service()),
        bounded(0, 0, logout()),
        bounded(0, 0, wiped(&[Join, Ask(1), Race, Check])),
        bounded(1, 0, spawning()),
        Case { exits: 0, ..bounded(1, 0, appending()) },
    ]
}

/// Cases that would be most of the suite's time.
fn larger() -> [Case; 6] {
    [
        bounded(0, 0, dying_lender_of_bytes()),
        Case { attempts: 2, ..two_tokens(2) },
        bounded(1, 0, closing()),
        bounded(1, 0, lives()),
        bounded(1, 0, Case { plain: true, ..lives() }),
        bounded(1, 0, last_slot(3)),
    ]
}

fn deep() -> Vec<Case> {
    vec![
        bounded(2, UNBOUNDED, Case { attempts: 3, ..last_slot(2) }),
        bounded(2, UNBOUNDED, Case { apart: true, ..lives() }),
        bounded(2, UNBOUNDED, lives()),
        first_write(),
        closing(),
        Case { apart: true, exits: 0, ..closing() },
        debt(&[1100], &[Join, Race, Restore, Close]),
        bounded(3, 0, last_slot(3)),
        bounded(1, 2, last_slot(3)),
        two_slots(),
        bounded(1, 1, last_start(3)),
        bounded(1, 0, last_live(3)),
        bounded(1, 1, last_token(3)),
        bounded(0, 0, two_tokens(3)),
        Case { apart: true, ..dead_holder() },
        reaping(),
        adoption(),
        bounded(2, UNBOUNDED, Case { attempts: 3, ..elastic() }),
        Case { attempts: 2, ..last_unit() },
        dying_lender(),
        loan_and_room(),
        elastic_loans(),
        bounded(1, 0, chain()),
        growing(),
        two_grow(),
        bounded(1, 1, share_changes_hands()),
        bounded(1, 0, shrinking_lender()),
        bounded(1, 0, nested_builds()),
        bounded(1, 0, twice_the_cores(ARRIVES)),
        bounded(2, UNBOUNDED, Case { attempts: 2, ..last_bytes() }),
        Case { apart: true, ..last_bytes() },
        first_promises(),
        bounded(1, 0, slot_and_bytes()),
        orphaned_promise(),
        bounded(1, 0, lent_bytes_after_joining()),
        bounded(1, 1, dying_lender_of_bytes()),
        bounded(1, 0, growing_into_the_last_bytes()),
        bounded(0, 0, shrinking_promise()),
        Case { attempts: 2, ..first_item(2) },
        Case { apart: true, ..first_item(2) },
        bounded(0, 0, first_item(3)),
        item_changes_hands(),
        elastic_items(),
        different_lists(),
        orphaned_item(),
        bounded(1, 0, adopted_item()),
        bounded(1, 0, nested_items()),
        bounded(0, 0, item_of_a_dying_lender()),
        beside_a_service(),
        bounded(0, 0, two_shells_beside_a_service()),
        bounded(1, 1, first_service(&[Join, Race, Ask(1), Check])),
        bounded(1, 1, token_beside_a_service()),
        bounded(1, 0, bytes_beside_a_service()),
        bounded(1, 0, orphan_beside_a_service()),
        bounded(1, 1, logout()),
        wiped(&[Join, Ask(1), Race, Check]),
        spawning(),
        appending(),
        bounded(0, 0, two_search()),
    ]
}

fn keeps_every_rule(cases: impl IntoIterator<Item = Case>) {
    for case in cases {
        match explore(&case) {
            Ok(Explored { states, schedules }) => {
                println!("{states:>9} states {schedules:>8.1e} schedules: {case}")
            }
            Err(Violation { rule, story }) => panic!("{case}\n{story}\n{rule:?} is broken"),
        }
    }
}

#[test]
fn every_schedule_of_two_owners_keeps_every_rule() {
    keeps_every_rule(quick().into_iter().filter(|case| case.scripts.len() == 2));
}

#[test]
fn every_schedule_of_more_owners_keeps_every_rule() {
    keeps_every_rule(quick().into_iter().filter(|case| case.scripts.len() > 2));
}

#[test]
fn every_schedule_on_macos_and_windows_keeps_every_rule() {
    keeps_every_rule(quick_elsewhere());
}

#[test]
#[ignore = "make proof"]
fn proof_on_macos_and_windows() {
    keeps_every_rule(quick_elsewhere().chain(deep_elsewhere()));
}

#[test]
#[ignore = "make proof"]
fn proof() {
    keeps_every_rule(quick().into_iter().chain(larger()).chain(deep()));
}

fn broken(rule: Rule, flaw: Option<Flaw>, case: Case) -> Option<Rule> {
    Some(explore(&Case { flaw, terms: Terms { only: Some(rule), ..case.terms }, ..case }).err()?.rule)
}

/// Without the flaw, each of these cases is among those that keep every rule.
fn breaks(rule: Rule, flaw: Option<Flaw>, case: Case) {
    assert_eq!(broken(rule, flaw, case), Some(rule), "{flaw:?}");
}

#[test]
fn reading_before_writing_breaks_every_limit() {
    let flaw = Some(Flaw::ReadBeforeWrite);
    breaks(Rule::Cap, flaw, last_slot(2));
    breaks(Rule::Starting, flaw, last_start(2));
    breaks(Rule::Live, flaw, last_live(2));
    breaks(Rule::Rate, flaw, last_token(2));
}

#[test]
fn elastic_weights_and_loans_break_the_cap_without_what_they_rely_on() {
    breaks(Rule::Cap, Some(Flaw::ReadBeforeWrite), elastic());
    breaks(Rule::Cap, Some(Flaw::Unseen("claim")), bounded(0, 0, dying_lender()));
    breaks(Rule::FreeSlotIsTaken, Some(Flaw::Unseen("program")), bounded(0, 0, last_unit()));
}

#[test]
fn moving_shares_break_the_cap_without_what_they_rely_on() {
    breaks(Rule::Cap, Some(Flaw::ReadBeforeWrite), bounded(1, 0, two_grow()));
    breaks(Rule::Cap, Some(Flaw::Unseen("share")), bounded(0, 0, twice_the_cores(ARRIVES)));
    breaks(Rule::Cap, Some(Flaw::Unseen("wants")), bounded(0, 0, shrinking_lender()));
}

#[test]
fn memory_is_spent_twice_without_what_it_relies_on() {
    let without_promises = Some(Flaw::Unseen("\"memory\""));
    breaks(Rule::Memory, without_promises, last_bytes());
    breaks(Rule::Memory, without_promises, bounded(0, 0, orphaned_promise()));
    breaks(Rule::Memory, Some(Flaw::ReadBeforeWrite), last_bytes());
    breaks(Rule::Memory, Some(Flaw::AvailableFirst), resizing(GROWS));
    breaks(Rule::Memory, Some(Flaw::AvailableLast), resizing(SHRINKS));
}

#[test]
fn an_item_is_held_twice_without_what_it_relies_on() {
    breaks(Rule::NoItemIsHeldTwice, Some(Flaw::ReadBeforeWrite), bounded(0, 0, first_item(2)));
    breaks(Rule::NoItemIsHeldTwice, Some(Flaw::Unseen("\"items\"")), bounded(0, 0, nested_items()));
    breaks(Rule::NoItemIsHeldTwice, Some(Flaw::Unseen("spawn")), bounded(1, 0, orphaned_item()));
}

#[test]
#[ignore = "make proof"]
fn proof_that_a_shrinking_promise_relies_on_its_size_for_each_job() {
    breaks(Rule::Memory, Some(Flaw::Unseen("per_job")), bounded(0, 0, shrinking_promise()));
}

#[test]
fn without_markers_a_torn_listing_breaks_the_cap() {
    breaks(Rule::Cap, Some(Flaw::NoMarker), newcomer());
    assert_eq!(broken(Rule::Cap, Some(Flaw::NoMarker), Case { torn: 0, ..newcomer() }), None);
    // Plain entries have none, which is why they are not safe on btrfs.
    breaks(Rule::Cap, None, Case { plain: true, ..newcomer() });
}

#[test]
fn without_pins_a_reused_inode_breaks_the_cap() {
    breaks(Rule::Cap, Some(Flaw::NoPin), last_slot(2));
}

#[test]
fn three_opens_in_a_row_that_meet_a_rename_break_the_cap() {
    let case = on(MacOs, bounded(0, 3, newcomer()));
    breaks(Rule::Cap, None, Case { terms: Terms { flickers: 3, ..case.terms }, ..case });
}

#[test]
fn unless_readers_keep_it_the_cleaner_takes_an_orphans_entry() {
    breaks(Rule::Cap, Some(Flaw::NoKeeping), cleaning(PASSES_BY));
}

#[test]
fn a_service_breaks_the_cap_unless_other_gates_find_its_flag_in_time() {
    breaks(Rule::Cap, Some(Flaw::NoFlag), bounded(0, 0, beside_a_service()));
    // This holder's keeper never runs.
    breaks(Rule::Cap, None, bounded(0, 0, first_service(&[Join, Idle, Race, Ask(1)])));
}

#[test]
fn a_killed_spawn_breaks_the_cap_unless_its_claim_describes_the_child() {
    breaks(Rule::Cap, Some(Flaw::Unseen("spawn")), bounded(1, 0, spawning()));
}

#[test]
fn an_appended_tie_counts_an_orphan_that_no_search_would_find() {
    keeps_every_rule([appended(true)]);
    breaks(Rule::Cap, appended(false).flaw, appended(false));
}

#[test]
fn a_mac_sandbox_that_passes_for_another_namespace_breaks_the_cap() {
    breaks(Rule::Cap, None, on(MacOs, Case { apart: true, ..bounded(0, 0, program_beside_a_request()) }));
}

#[test]
fn every_other_rule_can_fail() {
    breaks(Rule::NoLiveOwnerIsReaped, Some(Flaw::FalseDeaths), last_slot(2));
    breaks(Rule::NoOrphanIsForgotten, Some(Flaw::Unseen("child")), tying());
    breaks(Rule::StatusIsExact, Some(Flaw::Unseen("adopted")), adoption());
    breaks(Rule::FreeSlotIsTaken, Some(Flaw::NoDeaths), dead_holder());
    breaks(Rule::NothingIsLeft, Some(Flaw::NoRemoval), lives());
}
