//! Finding the option for a number of jobs among a tool's arguments, and lowering it.

use std::ffi::OsString;

use super::share::{Share, UNLIMITED};

/// How a tool spells that option.
pub struct Syntax {
    pub short: u8,
    pub long: &'static str,
    /// For a tool that joins short options, as in `-sj8`: the letters of the other options that take a value.
    pub letters_with_value: Option<&'static str>,
    /// The arguments after one of these belong to another program.
    pub ends: &'static [&'static str],
    /// Whether the option may stand without a number, and then sets no limit.
    pub may_be_bare: bool,
    pub zero_is_unlimited: bool,
}

#[derive(Default)]
pub struct Arguments {
    /// The number that they asked for before it was lowered. Of several, the last counts.
    pub asked: Option<u32>,
    /// The words that are neither options nor their values.
    pub operands: Vec<OsString>,
}

enum Word {
    /// With the offset at which its value begins, if that is in the same word.
    Jobs(Option<usize>),
    OptionBeforeValue,
    Option,
    Operand,
}

impl Syntax {
    pub const PLAIN: Self = Self {
        short: b'j',
        long: "--jobs",
        letters_with_value: None,
        ends: &["--"],
        may_be_bare: false,
        zero_is_unlimited: false,
    };
    pub const MAKE: Self = Self { letters_with_value: Some("CEfIoW"), may_be_bare: true, ..Self::PLAIN };

    /// Lowers to the share each number of jobs in `words`, from position `first` on.
    pub fn lower(&self, words: &mut Vec<OsString>, first: usize, share: Share) -> Arguments {
        let (mut arguments, mut position) = (Arguments::default(), first);
        while let Some(word) = words.get(position).filter(|word| !self.ends.iter().any(|end| *word == end)) {
            match self.classify(word.as_encoded_bytes()) {
                Word::Jobs(offset) => {
                    let (at, offset) = offset.map_or((position + 1, 0), |offset| (position, offset));
                    if let Some(asked) = self.lower_value(words, at, offset, share) {
                        (arguments.asked, position) = (Some(asked), at);
                    }
                }
                Word::OptionBeforeValue => position += 1,
                Word::Option => {}
                Word::Operand => arguments.operands.push(word.clone()),
            }
            position += 1;
        }
        arguments
    }

    /// Returns the number that was at `offset` in word `at`.
    fn lower_value(&self, words: &mut Vec<OsString>, at: usize, offset: usize, share: Share) -> Option<u32> {
        let (before, value) =
            words.get(at).map(|word| word.as_encoded_bytes().split_at(offset)).unwrap_or_default();
        let value = String::from_utf8_lossy(value);
        let lowered = word_from([before, share.jobs.to_string().as_bytes()].concat());
        // Where the number is optional, a next word such as `default` is a goal.
        if self.may_be_bare && offset == 0 && value.parse::<u64>().is_err() {
            words.insert(at, lowered);
            return Some(UNLIMITED);
        }
        let asked =
            share.parse(&value).map(|it| if it == 0 && self.zero_is_unlimited { UNLIMITED } else { it })?;
        if asked > share.jobs {
            words[at] = lowered;
        }
        Some(asked)
    }

    fn classify(&self, word: &[u8]) -> Word {
        let jobs_before = |end: usize| match word.get(end) {
            None => Word::Jobs(None),
            Some(next) => Word::Jobs(Some(end + usize::from(*next == b'='))),
        };
        match word {
            _ if word.split(|byte| *byte == b'=').next() == Some(self.long.as_bytes()) => {
                jobs_before(self.long.len())
            }
            [b'-', b'-', ..] => Word::Option,
            [b'-', letters @ ..] => {
                let takes_value =
                    |letter: &u8| self.letters_with_value.is_none_or(|it| it.as_bytes().contains(letter));
                match letters.iter().position(|letter| *letter == self.short || takes_value(letter)) {
                    Some(index) if letters[index] == self.short => jobs_before(index + 2),
                    Some(index) if index + 1 == letters.len() && self.letters_with_value.is_some() => {
                        Word::OptionBeforeValue
                    }
                    _ => Word::Option,
                }
            }
            _ => Word::Operand,
        }
    }
}

#[cfg(unix)]
pub fn word_from(bytes: Vec<u8>) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes)
}

#[cfg(windows)]
pub fn word_from(bytes: Vec<u8>) -> OsString {
    String::from_utf8_lossy(&bytes).into_owned().into()
}
