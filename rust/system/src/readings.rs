//! What the figures of macOS and Windows come to. They are apart from the calls, so that any machine can test them.
#![cfg_attr(not(test), allow(dead_code, reason = "each system uses one of these"))]

use spawngate_protocol::Memory;

/// Of `kern.memorystatus_vm_pressure_level`. Level 2, its warning, comes and goes on a healthy Mac.
const CRITICAL: u32 = 4;

/// `level` is `kern.memorystatus_level`, the percentage that the kernel takes to be free. It is no measure by itself,
/// since it stays high until the compressor fills.
pub fn of_macos(total: u64, available: u64, level: Option<u32>, pressure: Option<u32>) -> Memory {
    let by_kernel = match (pressure, level) {
        (Some(CRITICAL..), _) => 0,
        (_, Some(percent)) => total / 100 * u64::from(percent),
        (_, None) => total,
    };
    Memory { available: available.min(by_kernel), total }
}

/// Windows promises no page that it could not store, so allocations fail at the commit limit though memory is free.
pub fn of_windows(total: u64, available: u64, left_to_commit: u64) -> Memory {
    Memory { available: available.min(left_to_commit), total }
}

/// The text that Orca hashes to name a Mac: its hardware UUID, in lower case and with hyphens.
pub fn orca_id_of_mac(uuid: u128) -> Option<String> {
    let digits = format!("{uuid:032x}");
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]);
    (uuid != 0).then(|| format!("darwin:{}", groups.join("-")))
}

#[cfg(test)]
mod tests {
    use spawngate_protocol::{Instant, Monitor, Pressure, Reading, memory_taken};

    use super::*;

    const GIB: u64 = 1 << 30;

    fn level(Memory { available, total }: Memory) -> Pressure {
        let mut monitor = Monitor::default();
        monitor.note_signals(
            Reading { memory: memory_taken(available, total), ..Reading::default() },
            Instant(0),
        );
        monitor.level()
    }

    #[test]
    fn a_mac_is_critical_when_its_kernel_says_so_and_not_at_its_warning() {
        let at = |pressure| level(of_macos(16 * GIB, 4 * GIB, Some(30), Some(pressure)));
        assert_eq!([1, 2, 4].map(at), [Pressure::Ok, Pressure::Ok, Pressure::Critical]);
    }

    #[test]
    fn a_mac_has_the_lower_of_its_two_figures() {
        let available = |level| of_macos(100 * GIB, 30 * GIB, level, None).available / GIB;
        assert_eq!([Some(60), Some(10), None].map(available), [30, 10, 30]);
    }

    #[test]
    fn orca_names_a_mac_by_its_uuid_in_lower_case() {
        let id = orca_id_of_mac(0x0A1B2C3D_4E5F_5061_8273_94A5B6C7D8E9);
        assert_eq!(id.as_deref(), Some("darwin:0a1b2c3d-4e5f-5061-8273-94a5b6c7d8e9"));
        assert_eq!(orca_id_of_mac(0), None);
    }

    #[test]
    fn windows_is_critical_at_its_commit_limit_with_memory_to_spare() {
        assert_eq!(level(of_windows(16 * GIB, 8 * GIB, GIB / 2)), Pressure::Critical);
        assert_eq!(of_windows(16 * GIB, 8 * GIB, 20 * GIB).available, 8 * GIB);
    }
}
