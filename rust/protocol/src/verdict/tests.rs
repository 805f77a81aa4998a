use proptest::prelude::*;

use super::*;
use crate::budget::{Intent, TOKEN};
use crate::fixtures::{self, SECOND};

const RESTORE: Option<Intent> = Some(Intent::AutomaticRestore);
const RESUME: Option<Intent> = Some(Intent::UserResume);

fn idle() -> Conditions {
    fixtures::idle(10)
}

fn using(in_use: u32, automatic: u32, starting: u32) -> Conditions {
    Conditions { usage: Usage { in_use, automatic, starting }, ..idle() }
}

fn automatic(intent: Option<Intent>, remaining: Duration) -> Policy {
    Policy { intent, charge: Charge::Automatic, queues: false, defers: true, remaining }
}

fn decide(policy: &Policy, now: &Conditions) -> Verdict {
    now.verdict(policy, 1)
}

fn refusal(policy: Policy, now: Conditions) -> (Reason, bool) {
    match decide(&policy, &now) {
        Verdict::Refuse(refusal) => (refusal.reason, refusal.deferred),
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn a_user_waits_for_three_starting_until_the_deadline() {
    let policy = Policy { charge: Charge::User, ..automatic(RESUME, SECOND) };
    let busy = Conditions { user_starting: 3, critical: true, paused: Some(Paused::Gate), ..idle() };
    assert_eq!(decide(&policy, &busy), Verdict::Wait(WaitReason::UserStarting));
    assert_eq!(
        decide(&policy, &Conditions { user_starting: 2, ..busy }),
        Verdict::Go { spends_token: false }
    );
    assert_eq!(
        decide(&Policy { remaining: Duration::ZERO, ..policy }, &busy),
        Verdict::Go { spends_token: false }
    );
}

#[test]
fn pressure_defers_the_declared_and_holds_the_rest() {
    let critical = Conditions { critical: true, paused: Some(Paused::Gate), ..idle() };
    assert_eq!(refusal(automatic(RESUME, SECOND), critical), (Reason::Pressure, true));
    assert_eq!(decide(&automatic(None, SECOND), &critical), Verdict::Wait(WaitReason::Pressure));
    assert_eq!(refusal(automatic(None, Duration::ZERO), critical), (Reason::Pressure, false));
}

#[test]
fn a_pause_and_the_live_limit_stop_only_the_deferrable() {
    let paused = Conditions { paused: Some(Paused::Gate), ..using(8, 8, 0) };
    assert_eq!(refusal(automatic(RESTORE, SECOND), paused), (Reason::Paused, true));
    assert_eq!(refusal(automatic(RESTORE, SECOND), using(8, 8, 0)), (Reason::LiveCap, true));
    let queued = Policy { queues: true, ..automatic(RESTORE, SECOND) };
    assert_eq!(decide(&queued, &using(8, 8, 0)), Verdict::Wait(WaitReason::Live));
    for intent in [None, RESUME] {
        assert_eq!(decide(&automatic(intent, SECOND), &paused), Verdict::Go { spends_token: true });
    }
}

#[test]
fn only_a_request_that_queues_stays_through_a_pause_and_pressure_and_only_until_its_deadline() {
    let stays = Policy { queues: true, defers: false, ..automatic(RESTORE, SECOND) };
    let paused = |whose| Conditions { paused: Some(whose), ..idle() };
    for (now, wait, reason, is_local) in [
        (paused(Paused::Gate), WaitReason::Resume(Paused::Gate), Reason::Paused, true),
        (paused(Paused::Pool), WaitReason::Resume(Paused::Pool), Reason::Paused, false),
        (Conditions { critical: true, ..idle() }, WaitReason::Pressure, Reason::Pressure, true),
    ] {
        assert_eq!(decide(&stays, &now), Verdict::Wait(wait));
        assert_eq!((wait.is_local(), wait.name()), (is_local, reason.name()));
        let due = Policy { remaining: Duration::ZERO, ..stays };
        for policy in [due, Policy { queues: false, ..stays }, Policy { defers: true, ..stays }] {
            assert_eq!(refusal(policy, now), (reason, true));
        }
    }
}

#[test]
fn a_token_that_would_come_too_late_is_not_waited_for() {
    let empty = Conditions { owed: 3 * TOKEN, ..idle() };
    assert!(matches!(decide(&automatic(RESTORE, 2 * SECOND), &empty), Verdict::Wait(WaitReason::Token(_))));
    assert_eq!(refusal(automatic(RESTORE, SECOND / 2), empty), (Reason::Deadline, true));
    assert_eq!(decide(&automatic(None, SECOND / 2), &empty), Verdict::Go { spends_token: false });
    let also_starting = Conditions { owed: 3 * TOKEN, ..using(3, 3, 3) };
    assert_eq!(decide(&automatic(RESTORE, SECOND / 2), &also_starting), Verdict::Wait(WaitReason::Starting));
}

#[test]
fn nobody_waits_only_to_be_refused_at_the_cap() {
    assert_eq!(refusal(automatic(RESTORE, SECOND), using(10, 3, 3)), (Reason::LiveCap, true));
    assert_eq!(refusal(automatic(None, SECOND), using(10, 3, 3)), (Reason::HostCap, false));
    assert_eq!(refusal(automatic(RESTORE, Duration::ZERO), using(10, 3, 3)), (Reason::Deadline, true));
}

#[test]
fn a_deadline_says_when_the_next_token_comes_and_one_just_in_time_is_waited_for() {
    let empty = Conditions { owed: 3 * TOKEN, ..idle() };
    let Verdict::Refuse(Refusal { retry_after: Some(wait), .. }) =
        decide(&automatic(RESTORE, SECOND / 2), &empty)
    else {
        panic!("no time to retry after")
    };
    assert_eq!(decide(&automatic(RESTORE, wait), &empty), Verdict::Wait(WaitReason::Token(wait)));
    let queued = Policy { queues: true, ..automatic(RESTORE, wait) };
    assert_eq!(decide(&queued, &Conditions { limit: 0, ..empty }), Verdict::Wait(WaitReason::Token(wait)));
}

#[test]
fn reasons_keep_their_released_names() {
    let reasons = [Reason::HostCap, Reason::LiveCap, Reason::Paused, Reason::Pressure, Reason::Deadline];
    assert_eq!(
        serde_json::to_string(&reasons).unwrap(),
        r#"["host_cap","live_cap","paused","pressure","deadline"]"#
    );
    assert_eq!(WaitReason::Cap.words(), "a free slot");
}

#[test]
fn without_memory_a_request_queues_if_it_may_and_only_automatic_work_is_deferred() {
    let policy = |intent, charge| Policy { charge, ..automatic(intent, SECOND) };
    let is_deferred = |policy| matches!(Verdict::without_memory(&policy), Verdict::Refuse(it) if it.deferred);
    assert!(is_deferred(policy(RESTORE, Charge::Automatic)));
    assert!(!is_deferred(policy(None, Charge::Automatic)));
    assert!(!is_deferred(policy(Some(Intent::Interactive), Charge::Interactive)));
    let queued = Verdict::without_memory(&Policy { queues: true, ..automatic(None, SECOND) });
    assert_eq!(queued, Verdict::Wait(WaitReason::Memory));
    let all = [queued, Verdict::without_memory(&automatic(None, SECOND)), Verdict::Wait(WaitReason::Cap)];
    assert_eq!(all.map(Verdict::lacks_memory), [true, true, false]);
}

fn any_policy() -> impl Strategy<Value = Policy> {
    let intents = vec![None, Some(Intent::Interactive), RESUME, RESTORE, Some(Intent::Automation)];
    (prop::sample::select(intents), any::<[bool; 4]>(), 0..4u32).prop_map(
        |(intent, [restore, has_allowance, queues, defers], halves)| Policy {
            defers,
            intent,
            charge: Charge::of(intent, restore, || has_allowance),
            queues,
            remaining: SECOND / 2 * halves,
        },
    )
}

fn any_conditions() -> impl Strategy<Value = Conditions> {
    let rarely = prop::bool::weighted(0.25);
    ([rarely; 3], 0..5u32, 0..=3 * TOKEN, (0..12u32, 0..10u32, 0..5u32)).prop_map(
        |([observes, paused, critical], user_starting, owed, (in_use, automatic, starting))| Conditions {
            mode: if observes { Mode::Observe } else { Mode::Enforce },
            paused: paused.then_some(Paused::Pool),
            critical,
            user_starting,
            owed,
            ..using(in_use, automatic, starting)
        },
    )
}

proptest! {
    #![proptest_config(fixtures::cases(20_000))]

    #[test]
    fn every_verdict_keeps_the_limits(policy in any_policy(), weight in 1..4u32, now in any_conditions()) {
        let fits = now.usage.in_use + weight <= now.limit;
        let paced = policy.charge == Charge::Automatic && now.mode == Mode::Enforce;
        let sound = match now.verdict(&policy, weight) {
            Verdict::Go { spends_token } => {
                let has_token = now.owed <= 2 * TOKEN;
                let in_budget = now.usage.automatic < 8 && now.usage.starting < 3 && has_token && now.paused.is_none();
                fits && spends_token == (policy.charge == Charge::Automatic && has_token)
                    && !(paced && now.critical)
                    && (in_budget || !(paced && policy.is_deferrable()))
            }
            Verdict::Wait(_) => !policy.remaining.is_zero() && (fits || policy.queues),
            Verdict::Refuse(refusal) => {
                refusal.at_cap != fits && (paced || !fits) && (policy.intent.is_some() || !refusal.deferred)
            }
        };
        prop_assert!(sound);
    }
}

#[test]
fn a_loan_helps_only_where_other_slots_are_in_the_way() {
    let refusal =
        |reason| Verdict::Refuse(Refusal { reason, deferred: true, at_cap: true, retry_after: None });
    let helped = [
        Verdict::Wait(WaitReason::Cap),
        Verdict::Wait(WaitReason::Live),
        refusal(Reason::HostCap),
        refusal(Reason::LiveCap),
    ];
    let others =
        [Verdict::Go { spends_token: false }, Verdict::Wait(WaitReason::Starting), refusal(Reason::Paused)];
    assert!(helped.into_iter().all(Verdict::lacks_room) && !others.into_iter().any(Verdict::lacks_room));
}
