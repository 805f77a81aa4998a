//! Pauses, the log, and the files of a `state_dir`.
#![no_main]

use spawngate_protocol::{
    MAX_ARCHIVE, Pause, PoolPause, RunMarker, archive, decode_stored, encode_stored, parse_records,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (_, mut records) = (decode_stored::<RunMarker>(bytes), Vec::new());
    parse_records(bytes, &mut records);
    assert!(archive(records).len() <= MAX_ARCHIVE);
    if let Ok(pause) = decode_stored::<Pause>(bytes) {
        assert_eq!(decode_stored::<Pause>(&encode_stored(&pause).unwrap()).unwrap(), pause);
    }
    if let Ok(pause) = decode_stored::<PoolPause>(bytes) {
        assert!(pause.paused(-1).generation.min(pause.lifted(0).generation) >= pause.generation);
    }
});
