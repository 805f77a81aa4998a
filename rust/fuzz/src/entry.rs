//! A grant reads only a header, so that must agree with a full reading. And what is read can be written again.
#![no_main]

use spawngate_protocol::Entry;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let header = Entry::parse(bytes, false).map(|entry| entry.header);
    let Ok(whole) = Entry::parse(bytes, true) else { return };
    assert_eq!(header.unwrap(), whole.header);
    let written = [serde_json::to_vec(&whole.header).unwrap(), serde_json::to_vec(whole.slots()).unwrap()];
    let again = Entry::parse(&written.join(&b'\n'), true).unwrap();
    assert_eq!((again.header.usage, again.slots), (whole.header.usage, whole.slots));
});
