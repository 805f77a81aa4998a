//! A name that is taken for an owner's leads back to the same file, and to a pid that is safe to probe.
#![no_main]

use spawngate_protocol::{Name, Names};

libfuzzer_sys::fuzz_target!(|name: &[u8]| {
    let Name::Entry { stem, is_plain } = Name::of(name) else { return };
    let Some(names) = Names::parse(stem, is_plain) else { return };
    assert_eq!(names.entry.as_bytes(), name);
    assert!((1..=i32::MAX as u32).contains(&names.id.pid()) && !names.stem.contains('/'));
});
