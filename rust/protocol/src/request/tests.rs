use super::*;
use crate::fixtures::{SECOND, at_ms, bounds_of, machine, person, robot};

#[test]
fn a_request_queues_if_it_is_told_to_or_has_a_timeout() {
    let of = |timeout, wait| {
        let options = RequestOptions { timeout, wait, ..RequestOptions::default() };
        (options.queues(), options.deadline(at_ms(1000).instant))
    };
    let [soon, by_default] = [2000, 13_000].map(|ms| at_ms(ms).instant);
    assert_eq!([of(None, None), of(None, Some(false))], [(false, by_default); 2]);
    assert_eq!([of(Some(SECOND), None), of(Some(SECOND), Some(false))], [(true, soon), (false, soon)]);
    assert_eq!(of(None, Some(true)), (true, Instant::NEVER));
}

#[test]
fn a_resume_is_charged_to_the_user_while_its_client_has_an_allowance() {
    let options = RequestOptions { intent: Some(Intent::UserResume), ..RequestOptions::default() };
    assert_eq!(options.charge(&Allowances::default(), Instant(0)), Charge::User);
}

#[test]
fn what_can_never_fit_does_not_queue() {
    let asks = [person(1).weight(4), person(1).weight(5), person(1).memory(900), person(1).memory(901)];
    assert_eq!(
        asks.map(|it| it.request(4, bounds_of(&machine(0))).policy.queues),
        [true, false, true, false]
    );
}

#[test]
fn an_elastic_request_wants_no_more_than_the_cap() {
    let weights = |most| person(1).weight(2).up_to(most).request(4, WantedMemory::default()).weights();
    assert_eq!([1, 3, 9].map(weights), [(2, 2), (2, 3), (2, 4)]);
}

#[test]
fn another_gate_reads_a_waiter_as_the_request_that_it_is() {
    for ask in [person(1), robot(2).weight(2).up_to(5).memory(7), robot(3).with(|it| it.defers = false)] {
        let request = ask.request(9, bounds_of(&machine(0)));
        let read = Request::of_waiter(&request.as_waiter(), None);
        assert_eq!(
            (read.rank, &read.wants, read.as_waiter()),
            (ask.rank(), &request.wants, request.as_waiter())
        );
        assert_eq!(read.memory().map(|it| it.bytes), ask.options.memory);
        assert_eq!(read.policy.defers, ask.options.defers);
    }
}
