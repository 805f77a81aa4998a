//! Saved caps and pauses, and the files of a `state_dir`.
#![no_main]

use spawngate_protocol::{Pause, PoolPause, RunMarker, SavedLimit, decode_stored, encode_stored};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = (decode_stored::<SavedLimit>(bytes), decode_stored::<RunMarker>(bytes));
    if let Ok(pause) = decode_stored::<Pause>(bytes) {
        assert_eq!(decode_stored::<Pause>(&encode_stored(&pause).unwrap()).unwrap(), pause);
    }
    if let Ok(pause) = decode_stored::<PoolPause>(bytes) {
        assert!(pause.paused(-1).generation.min(pause.lifted(0).generation) >= pause.generation);
    }
});
