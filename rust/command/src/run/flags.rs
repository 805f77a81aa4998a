//! The command line of `run`.

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use spawngate::arguments::{INTENT, LABEL, ON_LEDGER_ERROR, Rule, parse_cap, parse_count, parse_time};
use spawngate::{
    BUILDS_POOL, Options, RUN_OPTIONS, is_auto, parse_item_variable, parse_items, parse_size, quoted,
};
use spawngate_protocol::{MAX_TEXT, OnLedgerError, RequestOptions};
use spawngate_system::System;

use crate::build::Jobs;
use crate::exit::CommandError;

const ORCA_POOL: &str = "terminals";

pub enum Parsed {
    Run(Box<Flags>),
    Help(String),
}

pub struct Flags {
    pub options: Options,
    pub request: RequestOptions,
    pub jobs: Option<Jobs>,
    pub memory_per_job: Option<u64>,
    pub label: Option<String>,
    /// Present if its size is learned.
    pub kind: Option<String>,
    pub item_variable: Option<String>,
    pub follows_group: bool,
    pub is_quiet: bool,
    /// Never empty.
    pub program: Vec<OsString>,
}

fn command() -> Command {
    let option = |&(name, value, help): &(&'static str, Option<&'static str>, &'static str)| {
        let option = Arg::new(name).long(name).help(help);
        let Some(value) = value else { return option.action(ArgAction::SetTrue) };
        let takes_value = option.action(ArgAction::Append).value_name(value);
        takes_value.value_parser(value_parser!(OsString)).allow_negative_numbers(true)
    };
    let program =
        Arg::new("program").value_parser(value_parser!(OsString)).num_args(0..).trailing_var_arg(true);
    Command::new("spawngate run")
        .no_binary_name(true)
        .args_override_self(true)
        .help_template(
            "usage: spawngate run [options] -- PROGRAM [ARGUMENT ...]\n\n\
            Wait for a slot, then run a program in it.\n\n\
            options:\n{options}\n\n\
            example:\n  \
            spawngate run --pool ffmpeg --limit 4 --timeout 10m -- ffmpeg -i a.mov a.mp4\n  \
            spawngate run --memory auto -- ffmpeg -i a.mov a.mp4\n  \
            spawngate run --pool ports --items 9000..9099 --item-env PORT -- pytest\n  \
            spawngate run --jobs auto -- make",
        )
        .args(RUN_OPTIONS.iter().map(option))
        .arg(program.hide(true))
}

pub fn parse(host: &System, words: &[OsString]) -> Result<Parsed, CommandError> {
    let given = match command().try_get_matches_from(words) {
        Ok(matches) => Given(matches),
        Err(error) if error.kind() == ErrorKind::DisplayHelp => return Ok(Parsed::Help(error.to_string())),
        Err(error) => return Err(misuse(&reworded(&error))),
    };
    given.check_repeats()?;
    let (weight, jobs) =
        (given.value("weight", parse_count)?, given.value("jobs", |it| Jobs::parse(host, it))?);
    let learns = given.text("memory").is_some_and(|it| is_auto(&it));
    let request = RequestOptions {
        intent: given.value("intent", |it| choice(&INTENT, it))?,
        weight: weight.unwrap_or(1),
        memory: if learns { None } else { given.value("memory", parse_size)? },
        timeout: given.value("timeout", parse_time)?,
        wait: Some(!given.0.get_flag("no-wait")),
        defers: !given.0.get_flag("no-defer"),
        ..RequestOptions::default()
    };
    let (orca, follows_group) = (given.0.get_flag("orca"), given.0.get_flag("follow-group"));
    let usual_pool = if jobs == Some(Jobs::Auto) { BUILDS_POOL } else { "jobs" };
    let pool = given.text("pool").unwrap_or(if orca { ORCA_POOL } else { usual_pool }.into());
    let on_ledger_error = given.value("on-ledger-error", |it| choice(&ON_LEDGER_ERROR, it))?;
    let limit = given.value("limit", |it| parse_cap(host, it))?;
    if orca && pool != ORCA_POOL {
        return Err(misuse(&format!("with --orca the pool is {ORCA_POOL}, not {}", quoted(&pool))));
    }
    if orca && follows_group {
        return Err(misuse(
            "--follow-group cannot be used with --orca, whose entries end with their process",
        ));
    }
    given.check_pairs()?;
    let program: Vec<OsString> = given.0.get_many("program").into_iter().flatten().cloned().collect();
    let Some(file) = program.first().map(|first| Path::new(first).file_name().unwrap_or_default()) else {
        return Err(CommandError::usage("name the program to run, as in: spawngate run -- make test"));
    };
    let options = Options {
        // Never the arguments, which may hold secrets.
        name: file.to_string_lossy().chars().take(MAX_TEXT).collect(),
        limit,
        items: given.value("items", parse_items)?,
        follows_pool: true,
        single_request: true,
        is_build: jobs.is_some() && !orca,
        directory: given.0.get_one::<OsString>("directory").map(Into::into),
        on_ledger_error: on_ledger_error.unwrap_or(OnLedgerError::Local),
        orca,
        ..Options::new(&pool)
    };
    let too_long =
        |label: &str| CommandError::usage(LABEL.error(format!("one of {}", label.chars().count())));
    let label = given.text("label").map(|it| (LABEL.parse)(&it).ok_or_else(|| too_long(&it))).transpose()?;
    Ok(Parsed::Run(Box::new(Flags {
        kind: learns.then(|| label.clone().filter(|it| !it.is_empty()).unwrap_or(options.name.clone())),
        memory_per_job: given.value("memory-per-job", parse_size)?,
        item_variable: given.value("item-env", parse_item_variable)?,
        is_quiet: given.0.get_flag("quiet"),
        options,
        request,
        jobs,
        label,
        follows_group,
        program,
    })))
}

struct Given(ArgMatches);

impl Given {
    /// With two values for one option, either choice could be the wrong one.
    fn check_repeats(&self) -> Result<(), CommandError> {
        for name in self.0.ids().filter(|name| *name != "program") {
            let values: Vec<_> = self.0.get_raw(name.as_str()).into_iter().flatten().collect();
            if let Some(pair) = values.windows(2).find(|pair| pair[0] != pair[1]) {
                let [first, second] = [pair[0], pair[1]].map(|value| quoted(&value.to_string_lossy()));
                return Err(misuse(&format!("argument --{name}: given twice, as {first} and {second}")));
            }
        }
        Ok(())
    }

    fn check_pairs(&self) -> Result<(), CommandError> {
        let has = |name| self.0.value_source(name) == Some(ValueSource::CommandLine);
        let conflicts = [("no-defer", "no-wait"), ("jobs", "weight"), ("memory-per-job", "memory")];
        if let Some((one, other)) = conflicts.into_iter().find(|(one, other)| has(one) && has(other)) {
            return Err(misuse(&format!("argument --{one}: not allowed with argument --{other}")));
        }
        let needs = [("memory-per-job", "jobs"), ("item-env", "items")];
        match needs.into_iter().find(|(one, other)| has(one) && !has(other)) {
            Some((one, other)) => Err(misuse(&format!("argument --{one}: needs argument --{other}"))),
            None => Ok(()),
        }
    }

    fn text(&self, name: &str) -> Option<String> {
        self.0.get_one::<OsString>(name).map(|text| text.to_string_lossy().into_owned())
    }

    /// A mistake of `parse` completes "argument --name: ".
    fn value<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, CommandError> {
        let parsed = self.text(name).map(|text| parse(&text)).transpose();
        parsed.map_err(|mistake| misuse(&format!("argument --{name}: {mistake}")))
    }
}

fn choice<T>(rule: &Rule<str, T>, text: &str) -> Result<T, String> {
    let choices = || rule.accepts.replace(" or ", ", ");
    (rule.parse)(text).ok_or_else(|| format!("invalid choice: {} (choose from {})", quoted(text), choices()))
}

fn misuse(message: &str) -> CommandError {
    CommandError::usage(format!(
        "{} (see spawngate run --help)",
        message.chars().take(300).collect::<String>()
    ))
}

/// In one line, and in the words of the other subcommands.
fn reworded(error: &clap::Error) -> String {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let argument = context(ContextKind::InvalidArg);
    let name = argument.split(' ').next().unwrap_or_default();
    match error.kind() {
        ErrorKind::UnknownArgument => format!("unrecognized arguments: {argument}"),
        ErrorKind::InvalidValue => format!("argument {name}: expected one argument"),
        ErrorKind::TooManyValues => {
            format!(
                "argument {name}: ignored explicit argument {}",
                quoted(&context(ContextKind::InvalidValue))
            )
        }
        other => format!("{other}: {argument}"),
    }
}
