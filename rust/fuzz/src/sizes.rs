//! The files of a kind's runs, one on each line.
#![no_main]

use spawngate_protocol::{Estimate, Run, encode_stored, kept_runs};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let runs: Vec<_> = bytes.split(|byte| *byte == b'\n').filter_map(|line| Run::parse(line).ok()).collect();
    for run in &runs {
        assert_eq!(Run::parse(&encode_stored(run).unwrap()).unwrap(), *run);
    }
    let runs: Vec<_> = runs.iter().collect();
    let kept: Vec<_> = runs.iter().zip(kept_runs(&runs)).filter(|it| it.1).map(|it| *it.0).collect();
    let estimate = Estimate::of(&runs);
    assert!(kept.len() <= 20 && estimate.bytes() >= estimate.peak.unwrap_or(0).max(64 << 20));
    assert_eq!(Estimate::of(&kept), estimate, "removing the rest changes no size");
});
