//! Finding the option for a number of jobs among a tool's arguments, and lowering or removing it.

use std::ffi::OsString;

use super::share::{Share, UNLIMITED};

/// How a tool spells that option.
pub struct Syntax {
    pub short: u8,
    pub long: &'static str,
    /// For a tool that joins short options, as in `-sj8`: the letters of the other options that take a value.
    pub letters_with_value: Option<&'static str>,
    /// The long options whose value could be taken for an operand that matters.
    pub longs_with_value: &'static [&'static str],
    /// The arguments after one of these belong to another program, as do those after so many operands.
    pub ends: &'static [&'static str],
    pub most_operands: usize,
    /// Whether the option may stand without a number, and then sets no limit.
    pub may_be_bare: bool,
    pub zero_is_unlimited: bool,
}

#[derive(Default)]
pub struct Arguments {
    jobs: Vec<JobsOption>,
    /// The words that are neither options nor their values.
    pub operands: Vec<OsString>,
    /// The other options, without the values that are words of their own.
    pub options: Vec<OsString>,
}

struct JobsOption {
    asked: u32,
    position: usize,
    spelling: Spelling,
    is_bare: bool,
}

/// Offsets in the option's word.
#[derive(Clone, Copy)]
struct Spelling {
    /// 0 unless it is joined to other options.
    start: usize,
    /// `None` if the value is the next word, or there is none.
    value: Option<usize>,
}

enum Word {
    Jobs(Spelling),
    OptionBeforeValue,
    Option,
    Operand,
}

impl Syntax {
    pub const PLAIN: Self = Self {
        short: b'j',
        long: "--jobs",
        letters_with_value: None,
        longs_with_value: &[],
        ends: &["--"],
        most_operands: usize::MAX,
        may_be_bare: false,
        zero_is_unlimited: false,
    };
    pub const MAKE: Self = Self { letters_with_value: Some("CEfIoW"), may_be_bare: true, ..Self::PLAIN };

    /// Reads `words` from position `first` on.
    pub fn read(&self, words: &[OsString], first: usize, share: Share) -> Arguments {
        let (mut arguments, mut position) = (Arguments::default(), first);
        while let Some(word) = words.get(position).filter(|word| !self.ends.iter().any(|end| *word == end)) {
            match self.classify(word.as_encoded_bytes()) {
                Word::Jobs(spelling) => {
                    if let Some(option) = self.read_jobs(words, position, spelling, share) {
                        position += usize::from(spelling.value.is_none() && !option.is_bare);
                        arguments.jobs.push(option);
                    }
                }
                Word::OptionBeforeValue => {
                    arguments.options.push(word.clone());
                    position += 1;
                }
                Word::Option => arguments.options.push(word.clone()),
                Word::Operand => arguments.operands.push(word.clone()),
            }
            if arguments.operands.len() >= self.most_operands {
                break;
            }
            position += 1;
        }
        arguments
    }

    fn read_jobs(
        &self,
        words: &[OsString],
        position: usize,
        spelling: Spelling,
        share: Share,
    ) -> Option<JobsOption> {
        let (at, offset) = spelling.value.map_or((position + 1, 0), |offset| (position, offset));
        let value =
            String::from_utf8_lossy(words.get(at).map_or(&[], |word| &word.as_encoded_bytes()[offset..]));
        // Where the number is optional, a next word such as `default` is a goal.
        let is_bare = self.may_be_bare && spelling.value.is_none() && value.parse::<u64>().is_err();
        let asked = if is_bare { UNLIMITED } else { share.parse(&value)? };
        let asked = if asked == 0 && self.zero_is_unlimited { UNLIMITED } else { asked };
        Some(JobsOption { asked, position, spelling, is_bare })
    }

    fn classify(&self, word: &[u8]) -> Word {
        let jobs = |start: usize, end: usize| {
            Word::Jobs(Spelling { start, value: word.get(end).map(|next| end + usize::from(*next == b'=')) })
        };
        match word {
            _ if word.split(|byte| *byte == b'=').next() == Some(self.long.as_bytes()) => {
                jobs(0, self.long.len())
            }
            _ if self.longs_with_value.iter().any(|long| long.as_bytes() == word) => Word::OptionBeforeValue,
            // rustup takes a toolchain, such as `+nightly`, before cargo's subcommand.
            [b'-', b'-', ..] | [b'+', ..] => Word::Option,
            [b'-', letters @ ..] => {
                let takes_value =
                    |letter: &u8| self.letters_with_value.is_none_or(|it| it.as_bytes().contains(letter));
                match letters.iter().position(|letter| *letter == self.short || takes_value(letter)) {
                    Some(0) if letters[0] == self.short => jobs(0, 2),
                    Some(index) if letters[index] == self.short => jobs(index + 1, index + 2),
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

impl Arguments {
    /// Of several numbers, the last counts.
    pub fn asked(&self) -> Option<u32> {
        self.jobs.last().map(|option| option.asked)
    }

    /// Lowers each number in the `words` that these were read from.
    pub fn lower(&self, words: &mut Vec<OsString>, jobs: u32) {
        for JobsOption { position, spelling, is_bare, .. } in
            self.jobs.iter().rev().filter(|it| it.asked > jobs)
        {
            let number = jobs.to_string();
            match spelling.value {
                Some(offset) => {
                    words[*position] = word_from(
                        [&words[*position].as_encoded_bytes()[..offset], number.as_bytes()].concat(),
                    );
                }
                None if *is_bare => words.insert(position + 1, number.into()),
                None => words[position + 1] = number.into(),
            }
        }
    }

    /// Takes each out of them instead.
    pub fn remove(&self, words: &mut Vec<OsString>) {
        for JobsOption { position, spelling, is_bare, .. } in self.jobs.iter().rev() {
            let others = word_from(words[*position].as_encoded_bytes()[..spelling.start].into());
            let last = position + usize::from(spelling.value.is_none() && !is_bare);
            words.splice(*position..=last, Some(others).filter(|it| !it.is_empty()));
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
