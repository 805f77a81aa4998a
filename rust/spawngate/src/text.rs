//! Users' text, pids and times, as messages show them.

/// The pid of another namespace would name a stranger here.
pub fn pid_words(pid: u32, foreign: bool) -> String {
    format!("{}pid {pid}", if foreign { "foreign " } else { "" })
}

/// A user's text, with whatever could move a cursor or break a line spelled out.
pub fn printable(text: &str) -> String {
    // `escape_debug` knows which letters are printable. At the start of a text it also escapes accents.
    let is_plain = |letter: char| format!("a{letter}").escape_debug().count() == 2;
    let spelled = |letter: char| match u32::from(letter) {
        0x20..0x7f => letter.into(),
        _ if is_plain(letter) => letter.into(),
        0x09 | 0x0a | 0x0d => letter.escape_default().to_string(),
        _ => escaped(letter),
    };
    text.chars().map(spelled).collect()
}

pub fn escaped(letter: char) -> String {
    match u32::from(letter) {
        code @ ..0x100 => format!("\\x{code:02x}"),
        code @ ..0x1_0000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    }
}

/// A word from a command line, as a mistake shows it.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.chars().take(40).collect::<String>())
}

pub fn duration(seconds: f64) -> String {
    let units = [("d", 86_400.0), ("h", 3600.0), ("min", 60.0)];
    match units.into_iter().find(|(_, length)| seconds >= 2.0 * length) {
        Some((unit, length)) => format!("{} {unit}", (seconds / length).floor()),
        None => format!("{seconds:.0} s"),
    }
}

/// As much of a user's text as is worth quoting in a message.
pub fn shortened(text: &str) -> String {
    text.chars().take(80).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_harm_a_terminal_is_spelled_out() {
        let plain = "e\u{301} 日本語 'a' \"b\" \\ 🙂";
        assert_eq!(printable(plain), plain);
        assert_eq!(printable("\0\x1b\n\u{a0}\u{202e}\u{e0001}"), r"\x00\x1b\n\xa0\u202e\U000e0001");
    }

    #[test]
    fn a_unit_is_used_from_two_of_it() {
        assert_eq!(
            [119.0, 120.0, 7199.0, 7200.0, 259_199.0].map(duration),
            ["119 s", "2 min", "119 min", "2 h", "2 d"]
        );
    }
}
