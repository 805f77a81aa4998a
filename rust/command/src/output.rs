//! Standard error, whatever its encoding and whether or not anyone still reads it.

use std::env;
use std::io::{self, Write};

use spawngate::{Level, LogRecords, escaped, printable};

pub fn complain(line: &str) {
    let mut line = printable(line);
    if !takes_utf8() {
        line = line
            .chars()
            .map(|letter| if letter.is_ascii() { letter.into() } else { escaped(letter) })
            .collect();
    }
    // In one write, so that the lines of several commands do not mix.
    let _ = io::stderr().write_all(format!("spawngate: {line}\n").as_bytes());
}

pub fn warn(log: LogRecords) {
    log.0.iter().filter(|record| record.level != Level::Info).for_each(|record| complain(&record.text));
}

pub fn language() -> String {
    first_set(&["LC_ALL", "LC_MESSAGES", "LANG"]).filter(|_| takes_utf8()).unwrap_or_default()
}

/// Unless another encoding is named, in the ways that the other subcommands know.
fn takes_utf8() -> bool {
    let of_locale = || Some(first_set(&["LC_ALL", "LC_CTYPE", "LANG"])?.split_once('.')?.1.to_owned());
    let named = first_set(&["PYTHONIOENCODING"]).or_else(of_locale);
    named.is_none_or(|name| name.to_ascii_lowercase().replace('-', "").starts_with("utf8"))
}

fn first_set(variables: &[&str]) -> Option<String> {
    variables.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}
