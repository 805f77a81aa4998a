//! Sizes of memory, as people write and read them. Multiples are of 1,024.

use crate::arguments::{MAX_MEMORY, with_ascii_digits};
use crate::text::quoted;

const UNITS: [(&str, &str, &str); 5] =
    [("B", "", ""), ("KiB", "k", "kilo"), ("MiB", "m", "mega"), ("GiB", "g", "giga"), ("TiB", "t", "tera")];

/// Whether it asks for a size to be learned.
pub fn is_auto(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("auto")
}

/// A mistake completes the name of the argument.
pub fn parse_size(text: &str) -> Result<u64, String> {
    parse_size_or_zero(text).and_then(|bytes| {
        Some(bytes)
            .filter(|it| *it > 0)
            .ok_or_else(|| format!("must be more than nothing, not {}", quoted(text)))
    })
}

pub fn parse_size_or_zero(text: &str) -> Result<u64, String> {
    let mistake =
        |hint: &str| format!("must be a size such as 700M, 1.5G or 512 MiB, not {}{hint}", quoted(text));
    if text.len() > 100 {
        return Err(mistake(""));
    }
    let narrow = |letter: char| match u32::from(letter) {
        wide @ 0xff01..=0xff5e => char::from((wide - 0xfee0) as u8),
        _ => letter,
    };
    let typed: String = with_ascii_digits(text.trim()).chars().map(narrow).collect::<String>().to_lowercase();
    let digits = typed.trim_end_matches(char::is_alphabetic);
    let (digits, unit) = (digits.trim_end(), &typed[digits.len()..]);
    let number = Some(digits).filter(|it| it.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'));
    let Some(number) = number.and_then(|it| it.parse::<f64>().ok()) else {
        // `1,500M` is one and a half in some countries, and fifteen hundred in others.
        return Err(mistake(if digits.contains(',') { "; write it without a comma" } else { "" }));
    };
    if unit.is_empty() && number > 0.0 {
        let likely = match number {
            ..64.0 => format!("{digits}G"),
            ..1e6 => format!("{digits}M"),
            _ => format!("{digits}B"),
        };
        return Err(format!("needs a unit, as in {likely}: {} has none", quoted(text)));
    }
    let is_it = |(_, letter, word): &(&str, &str, &str)| {
        let is_short = unit.strip_prefix(letter).is_some_and(|rest| ["", "b", "i", "ib"].contains(&rest));
        (is_short && !unit.starts_with('i'))
            || unit.strip_prefix(word).is_some_and(|it| ["byte", "bytes"].contains(&it))
    };
    let bytes = number * 1024f64.powi(UNITS.iter().position(is_it).ok_or_else(|| mistake(""))? as i32);
    if bytes > MAX_MEMORY as f64 {
        return Err(format!("must be at most {}, not {}", size(MAX_MEMORY), quoted(text)));
    }
    Ok(bytes.ceil() as u64)
}

/// To three digits.
pub fn size(bytes: u64) -> String {
    let power = (bytes.checked_ilog2().unwrap_or(0) / 10).min(UNITS.len() as u32 - 1);
    let number = bytes as f64 / 1024f64.powi(power as i32);
    let scale = if number < 10.0 {
        100.0
    } else if number < 100.0 {
        10.0
    } else {
        1.0
    };
    format!("{} {}", (number * scale).round() / scale, UNITS[power as usize].0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_shown_to_three_digits_and_reads_back() {
        let sizes = [0, 999, 1536, 700 << 20, 1023 << 20, 3 << 29, (32 << 30) / 10, 12_345 << 20, MAX_MEMORY];
        let shown =
            ["0 B", "999 B", "1.5 KiB", "700 MiB", "1023 MiB", "1.5 GiB", "3.2 GiB", "12.1 GiB", "1024 TiB"];
        assert_eq!(sizes.map(size), shown);
        for (bytes, text) in sizes.into_iter().zip(shown) {
            assert!(parse_size_or_zero(text).unwrap().abs_diff(bytes) <= bytes / 200, "{text}");
        }
    }
}
