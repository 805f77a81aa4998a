//! A name that is taken for an owner's leads back to the same file, and to a pid that is safe to probe. That of a
//! ticket gives a waiter that can be written again.
#![no_main]

use spawngate_protocol::{Entry, Name, Names, parse_ticket, ticket_name};

libfuzzer_sys::fuzz_target!(|name: &[u8]| {
    if let Some(Entry { header, .. }) = str::from_utf8(name).ok().and_then(parse_ticket) {
        let again = ticket_name("stem", &header).and_then(|name| parse_ticket(&name));
        assert_eq!(again.map(|entry| entry.header), Some(header));
    }
    let Name::Entry { stem, is_plain } = Name::of(name) else { return };
    let Some(names) = Names::parse(stem, is_plain) else { return };
    assert_eq!(names.entry.as_bytes(), name);
    assert!((1..=i32::MAX as u32).contains(&names.id.pid()) && !names.stem.contains('/'));
});
