//! The admission against a pool that does as it is told. The model checker has it against real gates.

use super::*;
use crate::fixtures::{at_ms, attempt_at, holding, idle, nest_among, program, weighing};
use crate::{Ask, Charge, Entry, Intent, OnLedgerError, Reason};

const LENDER: u32 = 1;

type Hook = fn(&mut Scripted);

struct Scripted {
    seen: Conditions,
    trouble: Option<Trouble>,
    own_entry: OwnEntry,
    unsettled: Usage,
    now: Instant,
    /// The policy's answer, whatever the count.
    forced: Option<Verdict>,
    /// For a request that runs inside the slot of `LENDER`.
    entries: Vec<Entry>,
    on_publish: Hook,
    on_list: Hook,
    on_withdraw: Hook,
    /// A letter for each publication, listing and withdrawal.
    steps: String,
}

fn pool() -> Scripted {
    Scripted {
        seen: idle(2),
        trouble: None,
        own_entry: OwnEntry::Listed,
        unsettled: Usage::default(),
        now: at_ms(0).instant,
        forced: None,
        entries: Vec::new(),
        on_publish: |_| (),
        on_list: |_| (),
        on_withdraw: |_| (),
        steps: String::new(),
    }
}

impl Pool for Scripted {
    fn publish(&mut self, claim: &Claim) {
        assert_eq!(claim.slot().starting, Some(Instant::NEVER));
        self.steps.push(if claim.checkpoint().is_some() { 'T' } else { 'P' });
        (self.on_publish)(self);
    }

    fn withdraw(&mut self) {
        self.steps.push('W');
        (self.on_withdraw)(self);
    }

    fn list(&mut self) -> OwnEntry {
        self.steps.push('L');
        (self.on_list)(self);
        self.own_entry
    }

    fn trouble(&self) -> Option<Trouble> {
        self.trouble
    }

    fn report_vanishing_entry(&mut self) {
        self.trouble = Some(Trouble::Unusable);
    }

    fn conditions(&self, _: &Attempt<'_>) -> Conditions {
        self.seen
    }

    fn verdict(&mut self, attempt: &Attempt<'_>, effort: Effort) -> Verdict {
        self.steps.extend((effort == Effort::ListAndProbe).then_some('l'));
        self.forced.unwrap_or(self.seen.verdict(&attempt.ask))
    }

    fn share(&mut self, attempt: &Attempt<'_>) -> Share {
        let free = self.seen.limit.saturating_sub(self.seen.usage.in_use);
        let borrowed =
            self.nest(attempt).and_then(|nest| nest.share(&attempt.ask, attempt.max_weight, &self.seen));
        borrowed.unwrap_or(Share {
            weight: free.clamp(attempt.ask.weight, attempt.max_weight),
            loan: None,
            memory: None,
        })
    }

    fn nest(&self, _: &Attempt<'_>) -> Option<Nest> {
        nest_among(&self.entries, &[LENDER])
    }

    fn unsettled_claims(&self, _: &Attempt<'_>) -> Usage {
        self.unsettled
    }

    fn memory_hangs_on_a_claim(&mut self, _: &Attempt<'_>) -> bool {
        !self.unsettled.is_nothing()
    }

    fn last_plain_admit(&self, _: Now) -> Option<i64> {
        Some(7)
    }

    fn instant(&self) -> Instant {
        self.now
    }

    fn random(&self) -> u32 {
        u32::MAX / 2 + 1
    }
}

fn interactive() -> Attempt<'static> {
    attempt_at(at_ms(0))
}

fn automatic(intent: Option<Intent>) -> Attempt<'static> {
    let ask = Ask { intent, charge: Charge::Automatic, remaining: Duration::ZERO, ..interactive().ask };
    Attempt { ask, ..interactive() }
}

/// The pauses before each retry, and the decision that ends them.
fn settle(pool: &mut Scripted, request: &Attempt<'_>, tries: &mut Tries) -> (Vec<u128>, Decision) {
    let mut pauses = Vec::new();
    while pauses.len() < 100 {
        pool.now = request.now.instant;
        match attempt(pool, request, tries) {
            Decision::Retry(pause) => pauses.push(pause.as_micros()),
            decision => return (pauses, decision),
        }
    }
    panic!("it is retried for ever")
}

fn once(pool: &mut Scripted, request: &Attempt<'_>) -> Decision {
    attempt(pool, request, &mut Tries::default())
}

#[test]
fn a_grant_is_one_publication_and_then_one_listing() {
    let mut pool = Scripted { seen: Conditions { usage: weighing(1), ..idle(2) }, ..pool() };
    let Decision::Grant(grant) = once(&mut pool, &Attempt { label: Some("job"), ..interactive() }) else {
        panic!()
    };
    assert_eq!((&*pool.steps, grant.checkpoint()), ("PL", None));
    assert_eq!(grant.into_slot().label.as_deref(), Some("job"));
}

#[test]
fn a_full_pool_is_not_written_to() {
    let mut pool = Scripted { seen: Conditions { usage: weighing(2), ..idle(2) }, ..pool() };
    assert!(matches!(once(&mut pool, &interactive()), Decision::Refuse(_)));
    let queued = Attempt { ask: Ask { queues: true, ..interactive().ask }, ..interactive() };
    assert!(matches!(once(&mut pool, &queued), Decision::Wait(WaitReason::Cap)));
    assert_eq!(pool.steps, "ll");
}

#[test]
fn no_policy_can_grant_over_the_cap() {
    for (spends_token, request) in [(false, interactive()), (true, automatic(None))] {
        let forced = Some(Verdict::Go { spends_token });
        let mut pool = Scripted { forced, on_list: |pool| pool.seen.usage.in_use = 2, ..pool() };
        assert!(matches!(once(&mut pool, &request), Decision::Retry(_)));
        assert!(pool.steps.ends_with("LWl"));
    }
}

#[test]
fn after_24_lost_races_the_last_listing_decides() {
    let (on_list, on_withdraw): (Hook, Hook) = (|it| it.seen.usage.in_use = 2, |it| it.seen.usage.in_use = 0);
    let (mut pool, mut tries) = (Scripted { on_list, on_withdraw, ..pool() }, Tries::default());
    for _ in 0..2 {
        let (pauses, decision) = settle(&mut pool, &interactive(), &mut tries);
        assert!(matches!(decision, Decision::Refuse(Refusal { reason: Reason::HostCap, .. })));
        assert_eq!((&pauses[..8], pauses.len()), (&[100, 200, 400, 800, 1600, 3200, 6400, 6400][..], 24));
        tries.start_over();
    }
}

#[test]
fn a_rival_that_stays_is_no_collision() {
    let mut pool = Scripted { on_list: |pool| pool.seen.usage.in_use = 2, ..pool() };
    assert!(matches!(once(&mut pool, &interactive()), Decision::Refuse(_)));
    assert_eq!(pool.steps, "PLWl");
}

#[test]
fn an_entry_that_is_missing_is_published_again_and_in_the_end_is_trouble() {
    let on_list: Hook =
        |it| it.own_entry = if it.steps == "PL" { OwnEntry::Missing } else { OwnEntry::Listed };
    let mut cleaned_once = Scripted { on_list, ..pool() };
    assert!(matches!(once(&mut cleaned_once, &interactive()), Decision::Grant(_)));
    assert_eq!(cleaned_once.steps, "PLPL");

    let strict = Attempt { on_ledger_error: OnLedgerError::Raise, ..interactive() };
    let mut always = Scripted { own_entry: OwnEntry::Missing, ..pool() };
    let (pauses, decision) = settle(&mut always, &strict, &mut Tries::default());
    assert!(pauses.len() == 24 && matches!(decision, Decision::Fail));
}

#[test]
fn trouble_at_any_step_stops_a_grant_unless_the_gate_fails_open() {
    let (unusable, busy): (Hook, Hook) =
        (|it| it.trouble = Some(Trouble::Unusable), |it| it.trouble = Some(Trouble::Busy));
    let strict = Attempt { on_ledger_error: OnLedgerError::Raise, ..interactive() };
    let at_each_step = |hook: Hook| {
        let mut before = pool();
        hook(&mut before);
        [
            (before, ""),
            (Scripted { on_publish: hook, ..pool() }, "PWl"),
            (Scripted { on_list: hook, ..pool() }, "PLWl"),
        ]
    };
    for (mut pool, steps) in at_each_step(unusable) {
        assert!(matches!(once(&mut pool, &strict), Decision::Fail) && pool.steps == steps, "{}", pool.steps);
        (pool.own_entry, pool.steps) = (OwnEntry::Missing, String::new());
        assert!(matches!(once(&mut pool, &interactive()), Decision::Grant(_)) && pool.steps == "PL");
    }
    for (mut pool, steps) in at_each_step(busy) {
        assert!(matches!(once(&mut pool, &interactive()), Decision::Postpone) && pool.steps == steps);
    }
}

#[test]
fn a_ledger_that_is_always_busy_is_given_up() {
    let strict = Attempt { on_ledger_error: OnLedgerError::Raise, ..interactive() };
    let (mut pool, mut tries) = (Scripted { trouble: Some(Trouble::Busy), ..pool() }, Tries::default());
    let postponed =
        (0..2000).take_while(|_| matches!(attempt(&mut pool, &strict, &mut tries), Decision::Postpone));
    assert_eq!(postponed.count(), 1000);
    assert!(matches!(attempt(&mut pool, &strict, &mut tries), Decision::Fail));
}

#[test]
fn a_claim_publishes_all_the_debt_that_its_listing_showed() {
    let mut pool = Scripted { on_list: |pool| pool.seen.owed = TOKEN + 1, ..pool() };
    pool.seen.owed = TOKEN;
    let Decision::Grant(grant) = once(&mut pool, &automatic(None)) else { panic!() };
    let expected = Checkpoint { at: Instant(0), owed: 2 * TOKEN + 1, plain_until: 7 };
    assert_eq!((&*pool.steps, grant.checkpoint()), ("TLTL", Some(expected)));
}

#[test]
fn a_request_that_loses_every_race_for_a_token_meets_an_empty_bucket() {
    for (intent, goes) in [(Some(Intent::Automation), false), (None, true)] {
        let mut pool = Scripted { on_list: |pool| pool.seen.owed += 1, ..pool() };
        let (pauses, decision) = settle(&mut pool, &automatic(intent), &mut Tries::default());
        assert_eq!((pauses.len(), matches!(decision, Decision::Grant(_))), (24, goes));
    }
}

#[test]
fn a_slow_attempt_at_a_token_is_made_again_twice() {
    let (prompt, slow): (Hook, Hook) = (|it| it.now = at_ms(20).instant, |it| it.now = at_ms(21).instant);
    for (on_list, request, retries) in
        [(prompt, automatic(None), 0), (slow, automatic(None), 2), (slow, interactive(), 0)]
    {
        let (mut pool, mut tries) = (Scripted { on_list, ..pool() }, Tries::default());
        let (pauses, decision) = settle(&mut pool, &request, &mut tries);
        assert!(pauses.len() == retries && matches!(decision, Decision::Grant(_)));
        tries.start_over();
        assert_eq!(settle(&mut pool, &request, &mut tries).0, [], "a machine is as slow after a wait");
    }
}

#[test]
fn a_refusal_is_put_off_three_times_for_a_claim_that_alone_is_in_its_way() {
    for (in_use, unsettled, expected) in [(2, 1, &[1000; 3][..]), (3, 1, &[]), (2, 0, &[])] {
        let seen = Conditions { usage: weighing(in_use), ..idle(2) };
        let mut pool = Scripted { seen, unsettled: weighing(unsettled), ..pool() };
        let (pauses, decision) = settle(&mut pool, &interactive(), &mut Tries::default());
        assert!(pauses == expected && matches!(decision, Decision::Refuse(_)), "{pauses:?}");
    }
}

fn granted(pool: &mut Scripted, request: &Attempt<'_>) -> (usize, Slot) {
    match settle(pool, request, &mut Tries::default()) {
        (pauses, Decision::Grant(grant)) => {
            assert_eq!(grant.weight(), grant.0.slot.weight);
            (pauses.len(), grant.into_slot())
        }
        other => panic!("{other:?}"),
    }
}

fn elastic() -> Attempt<'static> {
    Attempt { max_weight: 2, ..interactive() }
}

#[test]
fn an_elastic_request_lists_first_only_if_the_snapshot_gives_it_less_than_its_most() {
    for (in_use, weight, steps) in [(0, 2, "PL"), (1, 1, "lPL")] {
        let mut pool = pool();
        pool.seen.usage = weighing(in_use);
        assert_eq!((granted(&mut pool, &elastic()).1.weight, &*pool.steps), (weight, steps));
    }
}

#[test]
fn an_elastic_claim_that_no_longer_fits_is_published_again_with_less() {
    let mut pool = Scripted { on_list: |pool| pool.seen.usage = weighing(1), ..pool() };
    assert_eq!((granted(&mut pool, &elastic()).1.weight, &*pool.steps), (1, "PLPL"));
}

#[test]
fn an_elastic_request_that_loses_every_race_settles_for_its_least() {
    let mut pool = Scripted {
        on_list: |pool| pool.seen.usage = weighing(2),
        on_withdraw: |pool| pool.seen.usage = weighing(0),
        ..pool()
    };
    let mut tries = Tries::default();
    while !tries.is_last() {
        assert!(matches!(attempt(&mut pool, &elastic(), &mut tries), Decision::Retry(_)));
    }
    pool.on_list = |_| ();
    assert!(
        matches!(attempt(&mut pool, &elastic(), &mut tries), Decision::Grant(grant) if grant.weight() == 1)
    );
}

/// Full, and the request's verdict is a go by a loan.
fn lending() -> Scripted {
    let (seen, entries) =
        (Conditions { usage: weighing(2), ..idle(2) }, vec![holding([program(LENDER, 2, &[])])]);
    Scripted { seen, entries, forced: Some(Verdict::Go { spends_token: false }), ..pool() }
}

#[test]
fn a_borrower_is_not_charged_as_automatic_work() {
    let (_, slot) = granted(&mut lending(), &automatic(Some(Intent::Automation)));
    assert_eq!((slot.charge, slot.loan.map(|loan| loan.units)), (Charge::Interactive, Some(1)));
}

#[test]
fn a_claim_is_never_granted_on_a_verdict_for_another_kind_of_share() {
    let lender_appears: Hook = |pool| pool.entries = lending().entries;
    let mut pool = Scripted { on_list: lender_appears, ..pool() };
    assert!(granted(&mut pool, &interactive()).1.loan.is_some());
    assert_eq!(pool.steps, "PLPL");
}

#[test]
fn a_loan_is_taken_back_if_its_lender_is_no_longer_the_one() {
    let lender_borrows: Hook = |pool| pool.entries = vec![holding([program(LENDER, 2, &[9])])];
    let mut pool = Scripted { on_list: lender_borrows, ..lending() };
    assert_eq!(granted(&mut pool, &interactive()).0, 1);
    assert_eq!(pool.steps, "PLWlPL");
}

#[test]
fn a_borrower_looks_again_before_it_is_refused_for_a_racers_claim() {
    let mut racer = holding([]);
    racer.header.claim = Some(weighing(1));
    let mut pool = Scripted { forced: None, ..lending() };
    pool.entries.push(racer);
    assert_eq!(settle(&mut pool, &interactive(), &mut Tries::default()).0.len(), 3);
}

#[test]
fn a_refusal_for_memory_looks_again_if_a_rival_may_take_its_claim_back() {
    let forced = Some(Verdict::without_memory(&interactive().ask));
    for (unsettled, looks_again) in [(weighing(0), false), (weighing(1), true)] {
        let mut pool = Scripted { forced, unsettled, ..pool() };
        let (pauses, decision) = settle(&mut pool, &interactive(), &mut Tries::default());
        assert!(matches!(
            decision,
            Decision::Refuse(Refusal { reason: Reason::Memory, deferred: false, .. })
        ));
        assert_eq!(!pauses.is_empty(), looks_again);
    }
}

#[test]
fn without_memory_a_request_queues_if_it_may_and_only_automatic_work_is_deferred() {
    let ask = |intent, charge| Ask { intent, charge, ..interactive().ask };
    assert!(Verdict::without_memory(&interactive().ask).lacks_memory());
    let is_deferred = |ask| matches!(Verdict::without_memory(&ask), Verdict::Refuse(it) if it.deferred);
    assert!(is_deferred(ask(Some(Intent::Automation), Charge::Automatic)));
    assert!(!is_deferred(ask(None, Charge::Automatic)));
    assert!(!is_deferred(ask(Some(Intent::Interactive), Charge::Interactive)));
    assert_eq!(
        Verdict::without_memory(&Ask { queues: true, ..interactive().ask }),
        Verdict::Wait(WaitReason::Memory)
    );
}
