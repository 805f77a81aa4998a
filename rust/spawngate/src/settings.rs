//! A gate's settings: what the program asked for, checked, and overridden by the environment.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use spawngate_protocol::{
    Budget, ItemList, MAX_CWD, MAX_NESTING, MAX_TEXT, MEMORY_LEDGER, Mode, OnLedgerError, Order, SlotName,
};
use spawngate_system::{Host, Location};

use crate::arguments::{CPUS_VARIABLE, LIMIT, MODE, POOL, cpus, in_digits};
use crate::error::Error;
use crate::log::LogRecords;
use crate::sizes::{parse_size, parse_size_or_zero};
use crate::text::shortened;

pub const DEFAULT_LIMIT: u32 = 256;
/// The default pool of `run --jobs auto`, and that of the shims.
pub const BUILDS_POOL: &str = "builds";
/// In which `run` names its slot, and those around it, to its program.
pub const SLOTS_VARIABLE: &str = "SPAWNGATE_SLOTS";
/// In which it gives the program its items.
pub const ITEMS_VARIABLE: &str = "SPAWNGATE_ITEMS";
pub const MEMORY_PER_JOB_VARIABLE: &str = "SPAWNGATE_MEMORY_PER_JOB";
const DEFAULT_MEMORY_PER_JOB: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PressureSource {
    None,
    /// The machine's signals and the growth breaker.
    Sensors,
    /// The program's own callable, which only a requesting thread may call.
    Caller,
}

/// What the program asked for.
#[derive(Clone, Debug)]
pub struct Options {
    pub pool: String,
    pub limit: Option<u32>,
    pub items: Option<Arc<ItemList>>,
    /// It keeps to the lowest budget of the pool's other gates, and with no cap set to their lowest cap.
    pub follows_pool: bool,
    /// The process makes one request and then ends, or becomes the program of that slot.
    pub single_request: bool,
    /// Its request is a build's. A build never waits where nobody has set a cap, so it has no default cap.
    pub is_build: bool,
    pub budget: Budget,
    pub mode: Mode,
    pub order: Order,
    pub name: String,
    pub directory: Option<PathBuf>,
    pub refresh: Duration,
    pub stale_after: Option<Duration>,
    pub on_ledger_error: OnLedgerError,
    pub pressure: PressureSource,
    pub state_dir: Option<PathBuf>,
    /// Join Orca's own pool, and write a plain entry.
    pub orca: bool,
}

impl Options {
    pub fn new(pool: &str) -> Self {
        Self {
            pool: pool.into(),
            limit: None,
            items: None,
            follows_pool: false,
            single_request: false,
            is_build: false,
            budget: Budget::default(),
            mode: Mode::Enforce,
            order: Order::Oldest,
            name: String::new(),
            directory: None,
            refresh: Duration::from_secs(60),
            stale_after: Some(Duration::from_secs(300)),
            on_ledger_error: OnLedgerError::Local,
            pressure: PressureSource::Sensors,
            state_dir: None,
            orca: false,
        }
    }

    pub(crate) fn item_count(&self) -> Option<u32> {
        self.items.as_ref().map(|list| list.summary.count)
    }

    /// The variable that overrides every other cap.
    pub fn limit_variable(&self) -> String {
        if self.orca {
            return "ORCA_DAEMON_MAX_HOST_TERMINALS".into();
        }
        format!("SPAWNGATE_MAX_{}", self.pool.to_ascii_uppercase().replace('-', "_"))
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// As asked for, but with the environment's mode and absolute paths.
    pub options: Options,
    pub location: Location,
    /// The working directory, as people are shown it. `None` if it has been removed.
    pub cwd: Option<String>,
    /// The cap from the environment, which wins over every other.
    pub forced_limit: Option<u32>,
    /// Where the environment says that an operator's caps and pauses are saved.
    pub saved_root: Option<PathBuf>,
    /// Where Orca saves its own limit, if this is its real pool.
    pub orca_settings: Option<PathBuf>,
    pub memory_floor: Option<u64>,
    /// A limit on memory that the process is under and cannot read.
    pub memory_limit: Option<u64>,
    /// What each job of a shim's build promises, after the first. With 0 it is not held to memory.
    pub memory_per_job: u64,
    /// The directory whose pools share their promises with this one, if it is not the default.
    pub memory_base: Option<PathBuf>,
    /// The slots that `run` has named in the environment.
    pub slots_around: Vec<SlotName>,
    /// Each variable that is not valid, with why.
    pub ignored: Vec<String>,
}

impl Settings {
    /// It reads the environment, and no file.
    pub fn resolve(host: &impl Host, mut options: Options, log: &mut LogRecords) -> Result<Self, Error> {
        if (POOL.parse)(&options.pool).is_none() {
            return Err(POOL.error(format!("{:?}", shortened(&options.pool))).into());
        }
        if options.stale_after.is_some_and(|stale_after| stale_after <= options.refresh) {
            return Err(Error::StaleBeforeRefresh(options.refresh.as_secs_f64()));
        }
        if options.orca && options.items.is_some() {
            return Err(Error::ItemsOfOrca);
        }
        let mut variables = Variables { host, ignored: Vec::new() };
        let mode = variables
            .read("SPAWNGATE_MODE", "enforce or observe", |it| (MODE.parse)(&it.to_ascii_lowercase()));
        options.mode = mode.unwrap_or(options.mode);
        options.directory = options.directory.map(|path| absolute(host, "directory", &path)).transpose()?;
        options.state_dir = options.state_dir.map(|path| absolute(host, "state_dir", &path)).transpose()?;
        let accepts = format!("{}, in digits alone, or cpus", LIMIT.accepts);
        let forced_limit = variables
            .read(&options.limit_variable(), &accepts, |text| cpus(host, text).or_else(|| in_digits(text)));
        let memory_base = options.directory.clone().or_else(|| variables.path("SPAWNGATE_DIR"));
        // No variable moves Orca's pool. Its gates keep their promises with the user's other pools all the same.
        let location = location(
            host,
            &options,
            if options.orca { options.directory.clone() } else { memory_base.clone() },
        );
        let saved_root = variables.path("SPAWNGATE_SAVED_DIR");
        let is_orcas = options.orca && location.path() == host.orca_location().path();
        let orca_settings =
            is_orcas.then(|| host.absolute(Path::new("~/.orca/host-settings")).ok()).flatten();
        let a_size = "a size with a unit, such as 500M or 2G";
        let memory_floor = variables.read("SPAWNGATE_MEMORY_FLOOR", a_size, |it| parse_size_or_zero(it).ok());
        let memory_limit = variables.read("SPAWNGATE_MEMORY_LIMIT", a_size, |it| parse_size(it).ok());
        let per_job = variables.read(MEMORY_PER_JOB_VARIABLE, a_size, |it| parse_size_or_zero(it).ok());
        variables.read(CPUS_VARIABLE, &format!("{}, in digits alone", LIMIT.accepts), in_digits);
        let slots_around = variables.read(SLOTS_VARIABLE, "as spawngate run has set it", SlotName::split);
        let ignored = variables.ignored;
        ignored.iter().for_each(|variable| log.warn(format!("ignoring {variable}")));
        Ok(Self {
            options,
            location,
            cwd: working_directory(host),
            forced_limit,
            saved_root,
            orca_settings,
            memory_floor,
            memory_limit,
            memory_per_job: per_job.unwrap_or(DEFAULT_MEMORY_PER_JOB),
            memory_base,
            slots_around: slots_around.into_iter().flatten().take(MAX_NESTING).collect(),
            ignored,
        })
    }

    /// The cap that was set, in the environment, by an operator or by the program, if any was. The number of items is
    /// a cap too, which none of those can raise.
    pub(crate) fn cap(&self, saved: Option<u32>) -> Option<u32> {
        self.forced_limit.or(saved).or(self.options.limit).into_iter().chain(self.options.item_count()).min()
    }

    pub(crate) fn memory_location(&self, host: &impl Host) -> Location {
        match &self.memory_base {
            Some(base) => Location::new(base.clone(), true, MEMORY_LEDGER),
            None if self.options.orca => host.default_location(MEMORY_LEDGER),
            None => self.location.beside(MEMORY_LEDGER),
        }
    }

    /// A daemon that has dropped its privileges belongs in the default directory of the user that it is now.
    pub(crate) fn follow_user(&mut self, host: &impl Host) {
        if !self.location.chosen {
            self.location = location(host, &self.options, None);
        }
    }
}

fn location(host: &impl Host, options: &Options, chosen: Option<PathBuf>) -> Location {
    match chosen {
        Some(base) => Location::new(base, true, &options.pool),
        None if options.orca => host.orca_location(),
        None => host.default_location(&options.pool),
    }
}

fn working_directory(host: &impl Host) -> Option<String> {
    let path = host.absolute(Path::new(".")).ok().filter(|path| path.is_absolute())?;
    let path = path.to_string_lossy();
    Some(match path.chars().count().saturating_sub(MAX_CWD) {
        0 => path.into(),
        excess => "...".chars().chain(path.chars().skip(excess + 3)).collect(),
    })
}

struct Variables<'a, H> {
    host: &'a H,
    ignored: Vec<String>,
}

impl<H: Host> Variables<'_, H> {
    fn read<T>(&mut self, name: &str, accepts: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.read_raw(name, accepts, |raw| parse(raw.to_str()?))
    }

    fn path(&mut self, name: &'static str) -> Option<PathBuf> {
        let host = self.host;
        // Unit files and .env files keep quotes that a shell would drop, which would make the path a relative one.
        self.read_raw(name, "a directory's path, without quotes", |raw| {
            absolute(host, name, Path::new(raw))
                .ok()
                .filter(|_| !raw.to_string_lossy().starts_with(['"', '\'']))
        })
    }

    /// A variable that is unset or blank is absent. One that is not valid is ignored with a warning.
    fn read_raw<T>(&mut self, name: &str, accepts: &str, parse: impl Fn(&OsStr) -> Option<T>) -> Option<T> {
        let raw = self.host.variable(name)?;
        let trimmed = raw.to_str().map_or(&*raw, |text| text.trim().as_ref());
        if trimmed.is_empty() {
            return None;
        }
        let value = parse(trimmed);
        if value.is_none() {
            let found = shortened(&raw.to_string_lossy());
            self.ignored
                .push(format!("{name}={found:?}: it must be {accepts}").chars().take(MAX_TEXT).collect());
        }
        value
    }
}

/// Fixed now, so that a daemon that changes its working directory stays in its pool.
fn absolute(host: &impl Host, name: &'static str, path: &Path) -> Result<PathBuf, Error> {
    if path.as_os_str().as_encoded_bytes().contains(&0) {
        return Err(Error::NulInPath(name));
    }
    host.absolute(path).map_err(|error| Error::NoPath { name, cause: error.to_string() })
}
