//! `MAKEFLAGS`, and the variables that have its format.

use std::ffi::{OsStr, OsString};
use std::{env, fs};

use super::share::{Share, UNLIMITED};
use super::syntax::{Syntax, word_from};

/// The variable's words, with no number of jobs above the share.
pub struct MakeFlags {
    /// The number of jobs that they set.
    pub jobs: Option<u32>,
    pub has_jobserver: bool,
    pub was_lowered: bool,
    options: Vec<OsString>,
    /// `--` and the definitions of variables after it.
    definitions: Vec<OsString>,
}

impl MakeFlags {
    pub fn read(name: &str, share: Share) -> Self {
        let mut given = split(&env::var_os(name).unwrap_or_default());
        let definitions = given.split_off(given.iter().position(|word| word == "--").unwrap_or(given.len()));
        // A first word of letters is a group of short options without its dash.
        if let Some(first) =
            given.first_mut().filter(|it| it.as_encoded_bytes().iter().all(u8::is_ascii_alphanumeric))
        {
            *first = [OsStr::new("-"), first].join(OsStr::new(""));
        }
        let mut options = given.clone();
        let arguments = Syntax::MAKE.read(&given, 0, share);
        arguments.lower(&mut options, share.jobs);
        let asked = arguments.asked();
        let has_jobserver = given.iter().any(|word| starts_with(word, "--jobserver"));
        let jobs = asked.map(|asked| share.or_lower(Some(asked)));
        let mut flags = Self { jobs, has_jobserver, was_lowered: options != given, options, definitions };
        if has_jobserver && asked == Some(UNLIMITED) {
            // Cargo and old makes do not say how large their jobserver is, so the share could be more than it allows.
            (flags.options, flags.was_lowered) = (given, false);
        } else if has_jobserver && flags.was_lowered {
            // A jobserver beats any number, so one that is too large must go. Its number goes too: a make that could not
            // have reached the jobserver would have been serial.
            flags.options = given;
            flags.options.retain(|word| !starts_with(word, "--jobserver") && !starts_with(word, "-j"));
            (flags.jobs, flags.has_jobserver) = (None, false);
        }
        flags
    }

    /// Those in which cargo looks for a jobserver.
    pub fn of_cargo(share: Share) -> Self {
        let name = ["CARGO_MAKEFLAGS", "MAKEFLAGS"].into_iter().find(|name| env::var_os(name).is_some());
        Self::read(name.unwrap_or("MFLAGS"), share)
    }

    /// make closes the descriptors for a recipe that it does not take for another make.
    pub fn has_open_jobserver(&self) -> bool {
        self.jobserver().is_some_and(|place| match (place.strip_prefix("fifo:"), place.split_once(',')) {
            (Some(path), _) => is_pipe(path),
            (None, Some((read, write))) => [read, write].iter().all(|it| is_pipe(&format!("/dev/fd/{it}"))),
            // A semaphore of Windows.
            (None, None) => true,
        })
    }

    /// What make 4.4 tells such a recipe. With its own kind of jobserver, a make in that recipe would be parallel.
    pub fn is_jobserver_withheld(&self) -> bool {
        self.jobserver() == Some("-2,-2")
    }

    fn jobserver(&self) -> Option<&str> {
        self.options.iter().rev().find_map(|word| {
            let (name, place) = word.to_str()?.split_once('=')?;
            ["--jobserver-auth", "--jobserver-fds"].contains(&name).then_some(place)
        })
    }

    /// The only kind of jobserver that ninja can join.
    pub fn has_fifo_jobserver(&self) -> bool {
        self.options.iter().any(|word| starts_with(word, "--jobserver-auth=fifo:"))
    }

    pub fn with_jobs(mut self, jobs: u32) -> Self {
        self.options.push(format!("-j{jobs}").into());
        self
    }

    /// In place of any other. make 4.2 renamed the option, and earlier ones leave a jobserver if `-j` has a number.
    /// Apple's is one of those. Later ones pass the number on, and Makefiles give it to other tools.
    #[cfg(unix)]
    pub fn with_jobserver(mut self, descriptors: &str, most: u32) -> Self {
        self.options.retain(|word| !starts_with(word, "--jobserver"));
        Syntax::MAKE.read(&self.options, 0, Share { jobs: most, cores: most }).remove(&mut self.options);
        let jobs = if cfg!(target_os = "macos") { "-j".into() } else { format!("-j{most}") };
        let names = ["fds", "auth"].map(|name| format!("--jobserver-{name}={descriptors}"));
        self.options.extend([jobs].into_iter().chain(names).map(OsString::from));
        self
    }

    pub fn text(self) -> OsString {
        [self.options, self.definitions].concat().join(OsStr::new(" "))
    }
}

/// A backslash keeps the next space inside its word.
fn split(flags: &OsStr) -> Vec<OsString> {
    let mut is_escaped = false;
    let words = flags.as_encoded_bytes().split(|byte| {
        let ends_word = byte.is_ascii_whitespace() && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        ends_word
    });
    words.filter(|word| !word.is_empty()).map(|word| word_from(word.into())).collect()
}

fn is_pipe(path: &str) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn starts_with(word: &OsStr, prefix: &str) -> bool {
    word.as_encoded_bytes().starts_with(prefix.as_bytes())
}
