//! What release 0.1 wrote must read the same for ever, so these texts and numbers never change.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::own_waiters::as_many_as_fit;
use crate::{Budget, Charge, Checkpoint, Identity, Instant, Process, Usage, fingerprint, fixtures};

const ENTRY: &str = concat!(
    r#"{"version":1,"boot":"b","name":"n","updated":9,"stale_after_ms":null,"limit":4,"#,
    r#""budget":{"live":8,"starting":3,"rate":1.0,"burst":3},"usage":{"in_use":2,"automatic":0,"starting":0},"#,
    r#""waiting":1,"waiters":[{"since":1,"charge":"user","weight":1,"deferrable":false,"held":true}],"follows":true}"#,
    "\n",
    r#"[{"since":8,"weight":2,"label":"job","child":{"pid":7,"start":5,"group":6}}]"#,
    "\n"
);

const NESTED: &str = include_str!("../../../../tests/stored/entry-1-nested.held");
const REMARKED: &str = include_str!("../../../../tests/stored/entry-1-remarks.held");

fn written(entry: &Entry) -> String {
    format!(
        "{}\n{}\n",
        serde_json::to_string(&entry.header).unwrap(),
        serde_json::to_string(entry.slots()).unwrap()
    )
}

fn plain(change: impl FnOnce(&mut Value)) -> Result<Entry, String> {
    let mut fields =
        json!({"schemaVersion": 1, "pid": 7, "updatedAt": 1.79e12, "terminals": 5.0, "automaticLive": 2});
    change(&mut fields);
    parse_plain(fields.to_string().as_bytes(), 7).map_err(|error| error.to_string())
}

#[test]
fn an_entry_is_written_as_it_was_read() {
    let entry = Entry::parse(ENTRY.as_bytes(), true).unwrap();
    assert_eq!(written(&entry), ENTRY);
    assert_eq!(
        entry.slots()[0].child.unwrap().followed_group().map(|it| (it.id, it.first.pid)),
        Some((6, 7))
    );
    assert!(Entry::parse(ENTRY.as_bytes(), false).unwrap().slots.is_none());
}

#[test]
fn stored_entries_lose_no_field() {
    let command = include_str!("../../../../tests/stored/entry-1-command.held");
    let memory = include_str!("../../../../tests/stored/entry-1-memory.held");
    let waiter = include_str!("../../../../tests/stored/entry-1-waiter.held");
    for stored in [command, memory, waiter, NESTED, REMARKED] {
        let entry = Entry::parse(stored.as_bytes(), true).unwrap();
        let mut again = written(&entry).into_bytes();
        Remarks::parse(&entry.remarks).write(&mut again).unwrap();
        // With that field 0.2 offered a way of being woken that no later release uses.
        assert_eq!(String::from_utf8(again).unwrap(), stored.replace(r#","rings":true"#, ""));
    }
}

#[test]
fn remarks_that_are_damaged_or_past_a_limit_say_nothing_and_the_entry_still_counts() {
    let heard = |line: String| {
        let entry = Entry::parse((ENTRY.to_owned() + &line).as_bytes(), true).unwrap();
        Remarks::parse(&entry.remarks).ignored.len()
    };
    let ignoring = |count, length| json!({"ignored": vec!["é".repeat(length); count]}).to_string();
    let padded = |size: usize| ignoring(1, 0).replace(':', &(" ".repeat(size - 16) + ":"));
    assert_eq!(
        [ignoring(64, 256) + "\n[7]", ignoring(65, 1), ignoring(1, 257), "{".into()].map(heard),
        [64, 0, 0, 0]
    );
    assert_eq!([262_144, 262_145].map(padded).map(heard), [1, 0]);
    assert!(Entry::parse(ENTRY.lines().next().unwrap().as_bytes(), true).is_err());
}

#[test]
fn a_gate_has_its_own_terms_whatever_is_saved() {
    let header = Entry::parse(REMARKED.as_bytes(), false).unwrap().header;
    let (own, budget) = (header.own_terms(), header.budget.unwrap());
    let saved = SavedBudget { live: Some(2), ..SavedBudget::default() };
    assert_eq!((own.limit, header.limit, saved.over(own.budget.unwrap())), (Some(4), Some(2), budget));
    let all = SavedBudget { live: Some(5), starting: Some(6), rate: Some(7.0), burst: Some(9) };
    assert_eq!(saved.or(all).over(budget), Budget { live: 2, starting: 6, rate: 7.0, burst: 9 });
    let never = REMARKED.replace(r#""unsaved":{"limit":4"#, r#""unsaved":{"limit":0"#);
    assert!(Entry::parse(never.as_bytes(), false).is_err());
}

#[test]
fn an_entry_may_reach_each_limit_and_not_pass_it() {
    let changes: [fn(&mut Entry, usize); 6] = [
        |entry, over| entry.header.passes = vec![Pass { updated: Instant(1), until: Instant(2) }; 64 + over],
        |entry, over| entry.header.waiters = vec![entry.header.waiters[0]; 64 + over],
        |entry, over| entry.slots = Some(vec![entry.slots()[0].clone(); 8192 + over]),
        |entry, over| entry.header.name = "é".repeat(256 + over),
        |entry, over| entry.header.limit = Some(1 - over as u32),
        |entry, over| entry.header.budget.as_mut().unwrap().rate = 10_000.0 + over as f64,
    ];
    for change in changes {
        let is_read = |over| {
            let mut entry = Entry::parse(ENTRY.as_bytes(), true).unwrap();
            change(&mut entry, over);
            Entry::parse(written(&entry).as_bytes(), true).is_ok()
        };
        assert_eq!([0, 1].map(is_read), [true, false]);
    }
    let padded = |size: usize| " ".repeat(size - ENTRY.find('\n').unwrap()) + ENTRY;
    assert_eq!(
        [16_384, 16_385].map(|size| Entry::parse(padded(size).as_bytes(), true).is_ok()),
        [true, false]
    );
    let error = Entry::parse(ENTRY.replace("\n[", "\n7[").as_bytes(), true).unwrap_err();
    assert!(error.to_string().contains("expected a list of slots"), "{error}");
}

#[test]
fn the_largest_headers_that_a_gate_writes_can_be_read() {
    let three_years = Instant(99_999_999_999_999_999);
    let mut entry = Entry::parse(ENTRY.as_bytes(), true).unwrap();
    let (memory, charge) = (
        Some(WantedMemory {
            bytes: 1 << 50,
            sizing: Sizing::Learned,
            domain: u64::MAX,
            most: Some(1 << 50),
            lacking: true,
        }),
        Charge::Interactive,
    );
    let waiter = Waiter {
        since: three_years,
        charge,
        weight: 4096,
        more: 4096,
        stays: true,
        memory,
        ..entry.header.waiters[0]
    };
    entry.header.name = "\0".repeat(MAX_TEXT);
    entry.header.items = Some(ItemSummary { list: u64::MAX, count: 4096, repeats: 4096 });
    entry.header.inside = vec![SlotName { pid: u32::MAX, start: 1 << 40, since: three_years }; MAX_NESTING];
    entry.header.passes = vec![Pass { updated: three_years, until: three_years }; 16];
    let of_pool =
        Header { waiters: vec![Waiter { memory: None, ..waiter }; MAX_WAITERS], ..entry.header.clone() };
    let [of_declared, of_learned] = [Sizing::Declared, Sizing::Learned].map(|sizing| Header {
        waiters: as_many_as_fit(std::iter::repeat_n(
            Waiter { memory: memory.map(|it| WantedMemory { sizing, ..it }), ..waiter },
            99,
        )),
        cgroups: vec![u64::MAX; 64],
        items: None,
        ..entry.header.clone()
    });
    assert_eq!([&of_declared, &of_learned].map(|it| it.waiters.len()), [32, 21]);
    for header in [of_pool, of_declared, of_learned] {
        entry.header = header;
        // The rest of a header, with a pause, is shorter than this.
        let text = " ".repeat(800) + &written(&entry);
        assert!(Entry::parse(text.as_bytes(), true).is_ok(), "{}", text.len());
    }
}

#[test]
fn a_plain_entry_is_read_as_people_write_it_and_a_mistake_is_named() {
    let entry = plain(|fields| fields["automaticAdmits"] = (0..70).collect()).unwrap();
    assert_eq!(entry.header.usage, Usage { in_use: 5, automatic: 2, starting: 0 });
    assert_eq!((entry.updated_unix_ms, entry.admits), (Some(1_790_000_000_000), (6..70).collect()));
    let wrong = [("schemaVersion", json!(2)), ("pid", json!(8)), ("updatedAt", json!(1.79e9))];
    for (name, value) in wrong.into_iter().chain([json!(-1), json!(0.5)].map(|it| ("terminals", it))) {
        assert!(
            plain(|fields| fields[name] = value).unwrap_err().starts_with(&format!("its {name} must be"))
        );
    }
}

#[test]
fn the_last_plain_entry_of_a_run_still_says_whose_it_is() {
    let is_of_run = |closed| {
        let mut bytes = Vec::new();
        encode_plain(&mut bytes, &Header { closed, ..Header::default() }, 7, 1, Vec::new(), None).unwrap();
        parse_plain(&bytes, 7).unwrap().is_of_run
    };
    assert_eq!([false, true].map(is_of_run), [false, true]);
}

#[test]
fn orcas_limit_is_read_as_orca_reads_it() {
    let read = |version, most: Value| {
        parse_orca_limit(json!({"schemaVersion": version, "maxTerminals": most}).to_string().as_bytes()).ok()
    };
    assert_eq!([json!(1), json!(4.0), json!(4096)].map(|it| read(1, it)), [1, 4, 4096].map(Some));
    assert_eq!([json!(0), json!(4097), json!(1.5), json!("4")].map(|it| read(1, it)), [None; 4]);
    assert_eq!(read(2, json!(4)), None);
}

#[test]
fn a_plain_entry_carries_the_slot_of_a_run_if_that_is_all_that_it_counts() {
    let slot = fixtures::program(7, 2, &[1]);
    for (in_use, slots) in [(2, vec![slot.clone()]), (3, vec![])] {
        let (header, mut bytes) =
            (Header { usage: fixtures::weighing(in_use), ..Header::default() }, Vec::new());
        encode_plain(&mut bytes, &header, 7, 1, Vec::new(), Some(&slot)).unwrap();
        assert_eq!(parse_plain(&bytes, 7).unwrap().slots(), slots);
    }
    assert_eq!(plain(|fields| fields["spawngateRun"] = json!("another's")).unwrap().slots(), []);
}

#[test]
fn names_say_whose_they_are() {
    let identity = Identity::new(Process { pid: 4242, start: 911 }, "boot".into(), 7);
    let (own, plain) = (Names::for_gate(&identity, 36), Names::for_plain(7));
    assert_eq!((&*own.entry, &*own.draft), ("4242-pb-1pnj9wp-10.held", ".next/4242-pb-1pnj9wp-10"));
    for (names, is_plain) in [(&own, false), (&plain, true)] {
        let (stem, leads_to_it) = (names.stem.as_bytes(), names.marker.as_ref().unwrap_or(&names.draft));
        assert_eq!(Name::of(names.entry.as_bytes()), Name::Entry { stem, is_plain });
        assert_eq!(Name::of(leads_to_it.as_bytes()), Name::Marker { stem, is_plain });
        assert_eq!(Names::parse(stem, is_plain).map(|it| it.id), Some(names.id));
    }
    assert_eq!(
        [own.id, plain.id].map(|id| (id.pid(), id.max_entry_size())),
        [(4242, 16_777_216), (7, 65_536)]
    );
    assert_eq!([&b"pause.json"[..], b"notes"].map(Name::of), [Name::PoolPause, Name::Other]);
    assert_eq!([&b".later"[..], b"a.tmp", b"notes"].map(Name::is_reserved), [true, true, false]);
    assert_eq!(fingerprint(b"a"), 0xaf63_dc4c_8601_ec8c);
}

fn of_ticket() -> Header {
    let waiter = Waiter {
        since: Instant(900),
        charge: Charge::Automatic,
        weight: 2,
        more: 3,
        deferrable: true,
        stays: false,
        blocked_locally: false,
        memory: Some(WantedMemory {
            bytes: 36,
            sizing: Sizing::New,
            domain: 7,
            most: Some(72),
            lacking: false,
        }),
        is_build: false,
    };
    let waiters = vec![waiter];
    Header { limit: Some(4), borrows_limit: true, waiting: 1, waiters, notifies: true, ..Header::default() }
}

#[test]
fn the_name_of_a_ticket_gives_its_waiter() {
    let (stem, name) = ("4242-pb-1pnj9wp-10", "4242-pb-1pnj9wp-10+p0-2-1-0-2-3-4-10-7-20-2");
    assert_eq!(ticket_name(stem, &of_ticket()).as_deref(), Some(name));
    assert_eq!((ticket_owner(name.as_bytes()), fifo_of(stem)), (stem.as_bytes(), format!(".wake/{stem}")));
    assert_eq!(parse_ticket(&format!("{name}-later")).unwrap().header, of_ticket());
    for memory in [None, Some(WantedMemory { bytes: 1, ..WantedMemory::default() })] {
        let mut header = of_ticket();
        header.waiters[0] = Waiter { memory, stays: true, deferrable: false, ..header.waiters[0] };
        assert_eq!(parse_ticket(&ticket_name(stem, &header).unwrap()).unwrap().header, header);
    }
    let of_items =
        Header { items: Some(ItemSummary { list: u64::MAX, count: 3, repeats: 2 }), ..of_ticket() };
    assert_eq!(parse_ticket(&ticket_name(stem, &of_items).unwrap()).unwrap().header, of_items);
    for junk in [
        "x+p0-2-1-0-2-3-4-10-7-20-3",
        "x",
        "x+1-2",
        "x+p0-3-1-0-2-3-4-10-7-20-2",
        "x+p0-2-1-0-zzzzzzz-3-4-10-7-20-2",
        "x+?-2-1-0-2-3-4-10-7-20-2",
    ] {
        assert!(parse_ticket(junk).is_none(), "{junk}");
    }
}

#[test]
fn a_gate_that_has_more_to_say_gets_no_ticket() {
    let changes: [fn(&mut Header); 8] = [
        |it| it.usage.in_use = 1,
        |it| it.bucket = Some(Checkpoint { at: Instant(1), owed: 1, plain_until: 0 }),
        |it| it.observe = true,
        |it| it.waiting = 2,
        |it| it.waiters.push(it.waiters[0]),
        |it| it.waiters[0].blocked_locally = true,
        |it| it.inside.push(fixtures::name(1)),
        |it| it.detached.push(fixtures::name(1)),
    ];
    for change in changes {
        let mut header = of_ticket();
        change(&mut header);
        assert_eq!(ticket_name("stem", &header), None, "{header:?}");
    }
}

#[test]
fn an_owners_process_is_known_only_in_its_own_scope() {
    let process = Process { pid: 7, start: 5 };
    assert_eq!(
        [1, 2].map(|ours| OwnerId::Gate { process, scope: 1 }.process_in(ours)),
        [Some(process), None]
    );
}

#[test]
fn the_names_of_slots_come_back_from_the_environment() {
    let names = fixtures::names(&[12, 3]);
    assert_eq!(
        (SlotName::join(&names), SlotName::split("12-5-12,3-5-3")),
        ("12-5-12,3-5-3".into(), Some(names))
    );
    assert_eq!(["", "1-2", "1-2-3,", "1-2-x"].map(SlotName::split), [None, None, None, None]);
}

#[test]
fn a_pause_keeps_its_beginning_and_generations_rise_whatever_the_clock() {
    let paused = PoolPause::default().paused(100).paused(50);
    let stored = encode_stored(&paused).unwrap();
    assert_eq!(stored, b"{\"version\":1,\"generation\":101,\"resumed\":0,\"since_unix_ms\":100}\n");
    assert_eq!(decode_stored::<PoolPause>(&stored).unwrap(), paused);
    assert_eq!(paused.lifted(200), PoolPause { generation: 200, resumed: 200, since_unix_ms: None });
    assert_eq!(MAX_STORED, 16_384);
}

proptest! {
    #![proptest_config(fixtures::cases(500))]

    #[test]
    fn any_text_and_counts_come_back_from_both_kinds_of_entry(name in any::<String>(), counts in any::<[u16; 3]>()) {
        let [in_use, live, starting] = counts.map(u32::from);
        let (usage, mut bytes) = (Usage { in_use, automatic: live + starting, starting }, Vec::new());
        let slots = Some(vec![Slot::starting(Instant(1), 1, Charge::User, Some(&name))]);
        let entry = Entry { header: Header { name, usage, ..Header::default() }, slots, ..Entry::default() };
        let read = Entry::parse(written(&entry).as_bytes(), true).unwrap();
        prop_assert_eq!((&read.header, &read.slots), (&entry.header, &entry.slots));
        encode_plain(&mut bytes, &entry.header, 7, 1, vec![2], None).unwrap();
        prop_assert_eq!(parse_plain(&bytes, 7).unwrap().header, entry.header);
    }
}

#[test]
fn an_entrys_waiters_are_those_of_its_remarks_while_it_has_any() {
    let stored = |text: &str| Entry::parse(text.as_bytes(), true).unwrap();
    let mut described = stored(include_str!("../../../../tests/stored/entry-1-remarks.held"));
    let plain = stored(include_str!("../../../../tests/stored/entry-1-waiter.held"));
    assert_eq!(Remarks::of(&described).waiters, Remarks::parse(&described.remarks).waiters);
    assert_eq!(
        Remarks::of(&plain).waiters.iter().map(|it| it.waiter).collect::<Vec<_>>(),
        plain.header.waiters
    );
    (described.header.waiting, described.header.waiters) = (0, Vec::new());
    assert_eq!(Remarks::of(&described).waiters, []);
}

#[test]
fn the_notes_of_a_command_are_written_as_they_were_read_unless_a_text_is_too_long() {
    let stored = include_str!("../../../../tests/stored/entry-1-notes.held");
    let remarks_of = |text: &str| Remarks::parse(&Entry::parse(text.as_bytes(), true).unwrap().remarks);
    let mut written = Vec::new();
    remarks_of(stored).write(&mut written).unwrap();
    assert_eq!(str::from_utf8(&written).ok(), stored.split_inclusive('\n').nth(2));
    for (text, most) in [("/home/ana/web", MAX_CWD), ("/home/ana/api", MAX_CWD), ("cargo", MAX_TEXT)] {
        let is_read = |length| remarks_of(&stored.replace(text, &"é".repeat(length))).command.is_some();
        assert!(is_read(most) && !is_read(most + 1));
    }
}

#[test]
fn a_stored_spawn_is_written_as_it_was_read_and_its_word_is_hashed_as_it_was() {
    let stored = include_str!("../../../../tests/stored/entry-1-spawn.held");
    let entry = Entry::parse(stored.as_bytes(), true).unwrap();
    assert_eq!(written(&entry), stored);
    let last_word = entry.slots()[0].spawn.as_ref().map(|spawn| spawn.last_word);
    assert_eq!(last_word, Some(crate::CommandLine::of(b"/bin/a").last_word));
}

#[test]
fn the_items_and_the_kind_of_a_slot_have_limits() {
    let is_read = |items: usize, kind: usize| {
        let mut entry = Entry::parse(ENTRY.as_bytes(), true).unwrap();
        let slot = &mut entry.slots.as_mut().unwrap()[0];
        slot.items = Some(HeldItems { names: "a".repeat(items), list: 1 }.into());
        slot.learned = Some(Learned { kind: "é".repeat(kind), bytes: 1 }.into());
        Entry::parse(written(&entry).as_bytes(), true).is_ok()
    };
    assert_eq!([is_read(65_536, 256), is_read(65_537, 1), is_read(1, 257)], [true, false, false]);
}

#[test]
fn a_run_of_version_1_or_later_is_read() {
    let stored = include_str!("../../../../tests/stored/sizes-1/3-77.json");
    let run = Run::parse(stored.as_bytes()).unwrap();
    assert_eq!((&*run.kind, run.peak, run.complete), ("encode", Some(400 << 20), false));
    assert_eq!(encode_stored(&run).unwrap(), stored.as_bytes());
    assert_eq!(Run::parse(stored.replace(":1,", r#":2,"new":[],"#).as_bytes()).unwrap(), run);
    let of_length = |length| Run::parse(stored.replace("encode", &"é".repeat(length)).as_bytes()).is_ok();
    assert_eq!([256, 257].map(of_length), [true, false]);
}

#[test]
fn only_a_whole_line_ties_a_slot_and_only_one_that_awaits_its_child() {
    let stored = include_str!("../../../../tests/stored/entry-1-tie.held");
    let children = |text: &str| {
        let entry = Entry::parse(text.as_bytes(), true).unwrap();
        (Vec::from_iter(entry.slots().iter().map(|it| Some(it.child?.pid))), entry.may_lack_slots_or_ties())
    };
    assert_eq!(children(stored), (vec![Some(7), Some(4243)], false));
    let (before, line) = stored.split_at(stored.trim_end().rfind('\n').unwrap() + 1);
    let tie = |slot| TieLine { slot, child: Child { pid: 4243, start: 911, group: None } }.encode();
    assert_eq!(tie(1), line.as_bytes());
    let torn = (0..line.len() - 1).map(|length| line[..length].to_owned());
    for more in torn.chain([0, 2, usize::MAX].map(|slot| String::from_utf8(tie(slot)).unwrap())) {
        assert_eq!(children(&format!("{before}{more}")), (vec![Some(7), None], true), "{more}");
    }
    let entry = Entry::parse(stored.as_bytes(), true).unwrap();
    assert_eq!((entry.slots()[1].starting, Remarks::parse(&entry.remarks).items), (None, Some("0,1".into())));
    assert!(Entry::parse(stored.as_bytes(), false).unwrap().may_lack_slots_or_ties());
}
