//! What each argument accepts, for the library and the command alike.

use std::time::Duration;

use spawngate_protocol::{Budget, Intent, MAX_TEXT, Mode, NO_CAP, OnLedgerError, Order};
use spawngate_system::Environment;

use crate::text::quoted;

pub(crate) const CPUS_VARIABLE: &str = "SPAWNGATE_CPUS";

/// `Raw` is the plain value that a caller's own type is first converted to.
pub struct Rule<Raw: ?Sized, T> {
    pub name: &'static str,
    /// It completes "must be".
    pub accepts: &'static str,
    pub parse: fn(&Raw) -> Option<T>,
}

impl<Raw: ?Sized, T> Rule<Raw, T> {
    pub const fn called(&self, name: &'static str) -> Self {
        Self { name, accepts: self.accepts, parse: self.parse }
    }

    /// `found` shows the value as the caller wrote it.
    pub fn error(&self, found: impl Into<String>) -> ArgumentError {
        ArgumentError { name: self.name, accepts: self.accepts, found: found.into() }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{name} must be {accepts}, not {found}")]
pub struct ArgumentError {
    pub name: &'static str,
    pub accepts: &'static str,
    pub found: String,
}

macro_rules! whole {
    ($name:literal, $most:literal) => {
        Rule {
            name: $name,
            accepts: concat!("a whole number from 1 to ", $most),
            parse: |number| u32::try_from(*number).ok().filter(|number| (1..=$most).contains(number)),
        }
    };
}

macro_rules! seconds {
    ($name:literal, $least:literal) => {
        Rule {
            name: $name,
            accepts: concat!("a number of seconds, ", $least, " or more"),
            parse: |seconds| {
                (*seconds >= f64::from($least))
                    .then(|| Duration::try_from_secs_f64(*seconds).unwrap_or(Duration::MAX))
            },
        }
    };
}

pub const LIMIT: Rule<i64, u32> = whole!("limit", 4096);
pub const WEIGHT: Rule<i64, u32> = LIMIT.called("weight");
pub const MAX_WEIGHT: Rule<i64, u32> = Rule {
    name: "max_weight",
    accepts: "a whole number, no less than weight, or 'cpus'",
    parse: |number| (*number > 0).then(|| u32::try_from(*number).unwrap_or(u32::MAX)),
};
/// 1,024 TiB
pub(crate) const MAX_MEMORY: u64 = 1 << 50;
pub const MEMORY: Rule<i64, u64> = Rule {
    name: "memory",
    accepts: "a size such as '700M' or '1.5G', or a whole number of bytes from 1 to 2**50",
    parse: |bytes| u64::try_from(*bytes).ok().filter(|bytes| (1..=MAX_MEMORY).contains(bytes)),
};
pub const LIVE: Rule<i64, u32> = LIMIT.called("live");
pub const STARTING: Rule<i64, u32> = LIMIT.called("starting");
pub const BURST: Rule<i64, u32> = whole!("burst", 1000000);
pub const PID: Rule<i64, u32> = whole!("pid", 2147483647);

pub const RATE: Rule<f64, f64> = Rule {
    name: "rate",
    accepts: "a number from 0.0001 to 10000",
    parse: |rate| Budget::RATES.contains(rate).then_some(*rate),
};

/// One below 0 comes from a deadline that has passed. But -1 is how a lock is asked to wait for ever.
pub const TIMEOUT: Rule<f64, Duration> = Rule {
    name: "timeout",
    accepts: "a number of seconds (to wait for ever, pass wait=True)",
    parse: |seconds| {
        if *seconds < 0.0 && *seconds != -1.0 { Some(Duration::ZERO) } else { (WARM_UP.parse)(seconds) }
    },
};
pub const GATE_TIMEOUT: Rule<f64, Duration> = TIMEOUT.called("gate_timeout");
pub const WARM_UP: Rule<f64, Duration> = seconds!("warm_up", 0);
pub const REFRESH: Rule<f64, Duration> = seconds!("refresh", 0.001);
pub const STALE_AFTER: Rule<f64, Duration> = REFRESH.called("stale_after");

pub const NAME: Rule<str, String> = Rule {
    name: "name",
    accepts: "a string of at most 256 characters",
    parse: |text| text.chars().nth(MAX_TEXT).is_none().then(|| text.into()),
};
pub const LABEL: Rule<str, String> = NAME.called("label");

pub const POOL: Rule<str, String> = Rule {
    name: "pool",
    accepts: "1 to 64 of a-z, 0-9 and '-'",
    parse: |pool| {
        let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        ((1..=64).contains(&pool.len()) && pool.bytes().all(is_allowed)).then(|| pool.into())
    },
};

pub const INTENT: Rule<str, Intent> = Rule {
    name: "intent",
    accepts: "'interactive', 'user-resume', 'automatic-restore' or 'automation'",
    parse: Intent::from_name,
};

pub const MODE: Rule<str, Mode> = Rule {
    name: "mode",
    accepts: "'enforce' or 'observe'",
    parse: |mode| match mode {
        "enforce" => Some(Mode::Enforce),
        "observe" => Some(Mode::Observe),
        _ => None,
    },
};

pub const ORDER: Rule<str, Order> = Rule {
    name: "order",
    accepts: "'oldest' or 'turns'",
    parse: |order| match order {
        "oldest" => Some(Order::Oldest),
        "turns" => Some(Order::Turns),
        _ => None,
    },
};

pub const ON_LEDGER_ERROR: Rule<str, OnLedgerError> = Rule {
    name: "on_ledger_error",
    accepts: "'local' or 'raise'",
    parse: |choice| match choice {
        "local" => Some(OnLedgerError::Local),
        "raise" => Some(OnLedgerError::Raise),
        _ => None,
    },
};

/// The number of cores, if that is what `text` asks for.
pub fn cpus(host: &impl Environment, text: &str) -> Option<u32> {
    text.trim().eq_ignore_ascii_case("cpus").then(|| cores(host))
}

/// The number that `cpus` stands for. A variable that is not valid is reported with the other settings.
pub fn cores(host: &impl Environment) -> u32 {
    let set = host.variable(CPUS_VARIABLE).and_then(|text| in_digits(text.to_str()?.trim()));
    set.unwrap_or_else(|| host.cpus().min(NO_CAP))
}

/// A count in a variable.
pub(crate) fn in_digits(text: &str) -> Option<u32> {
    (LIMIT.parse)(&text.parse().ok()?)
}

/// A count on a command line. `1,000` and `1.000` are refused: each is one in some countries and a thousand in others.
pub fn parse_count(text: &str) -> Result<u32, String> {
    parse_whole(&LIMIT, text)
}

pub fn parse_whole(rule: &Rule<i64, u32>, text: &str) -> Result<u32, String> {
    let digits = with_ascii_digits(text.trim());
    digits
        .parse()
        .ok()
        .as_ref()
        .and_then(rule.parse)
        .ok_or_else(|| format!("must be {}, in digits alone, not {}", rule.accepts, quoted(text)))
}

/// The same, or `cpus`.
pub fn parse_cap(host: &impl Environment, text: &str) -> Result<u32, String> {
    let hint =
        if text.starts_with(char::is_alphabetic) { "; for the number of cores, write cpus" } else { "" };
    cpus(host, text).map_or_else(|| parse_count(text).map_err(|mistake| mistake + hint), Ok)
}

/// A number of seconds, or numbers with units in falling order, as in `1h30m`.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let seconds = seconds_in(&with_ascii_digits(text.trim()).to_ascii_lowercase());
    seconds.as_ref().and_then(WARM_UP.parse).ok_or_else(|| {
        format!("must be a time such as 30, 1.5, 500ms, 10m, 1h30m or 1d, not {}", quoted(text))
    })
}

fn seconds_in(text: &str) -> Option<f64> {
    let (mut rest, mut seconds, mut last_unit) = (text, 0.0, f64::INFINITY);
    loop {
        let (number, after) = split_leading(rest, |letter| matches!(letter, '0'..='9' | '.' | '+'));
        let (unit, after) = split_leading(after, |letter| letter.is_ascii_lowercase());
        let unit = match unit {
            "ms" => 0.001,
            // `1h30` could mean minutes or seconds, so only a number that stands alone needs no unit.
            "" if number == text => 1.0,
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            _ => return None,
        };
        seconds += number.parse::<f64>().ok().filter(|_| unit < last_unit)? * unit;
        if after.is_empty() {
            return Some(seconds);
        }
        (rest, last_unit) = (after, unit);
    }
}

/// The leading characters that match, and what follows them after any white space.
fn split_leading(text: &str, matches: impl Fn(char) -> bool) -> (&str, &str) {
    let (leading, rest) = text.split_at(text.find(|letter| !matches(letter)).unwrap_or(text.len()));
    (leading, rest.trim_start())
}

pub fn parse_rate(text: &str) -> Result<f64, String> {
    let digits = with_ascii_digits(text.trim());
    let rate = digits.trim_end_matches("/s").parse().ok().as_ref().and_then(RATE.parse);
    rate.ok_or_else(|| format!("must be {}, as in 2 or 0.5, not {}", RATE.accepts, quoted(text)))
}

/// Keyboards for East Asian, Arabic, Indian and Southeast Asian scripts type digits of their own.
pub fn with_ascii_digits(text: &str) -> String {
    let zeros = [0x660, 0x6f0, 0xe50, 0xed0, 0xf20, 0x1040, 0x17e0, 0xff10]
        .into_iter()
        .chain((0x966..0xe00).step_by(0x80));
    let digit = |letter: char| {
        zeros.clone().find_map(|zero| char::from_digit(u32::from(letter).checked_sub(zero)?, 10))
    };
    text.chars().map(|letter| digit(letter).unwrap_or(letter)).collect()
}
