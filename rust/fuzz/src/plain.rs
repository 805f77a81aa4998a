//! Whatever is accepted as a plain entry means the same once we have written it.
#![no_main]

use spawngate_protocol::{encode_plain, parse_plain};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (Ok(entry), mut written) = (parse_plain(bytes, 7).map_err(|error| error.to_string()), Vec::new())
    else {
        return;
    };
    encode_plain(&mut written, &entry.header, 7, 0, Vec::new(), entry.slots.iter().flatten().next()).unwrap();
    let again = parse_plain(&written, 7).unwrap();
    assert_eq!((again.header, again.slots), (entry.header, entry.slots));
});
