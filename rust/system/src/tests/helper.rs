//! Another process: this test program again, which takes orders until its input ends.

use std::io::{self, BufRead, BufReader, Lines, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use spawngate_protocol::Process;

use super::{POOL, eventually};
use crate::{Clock, Directory, Ledgers, Location, Processes, Storage, System};

const IS_HELPER: &str = "SPAWNGATE_TEST_HELPER";

pub struct Helper {
    pub child: Child,
    answers: Lines<BufReader<ChildStderr>>,
}

impl Helper {
    /// On Unix, in a process group of its own.
    pub fn start() -> Self {
        let mut command = command("orders");
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stderr.take().unwrap()).lines();
        Self { child, answers }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// As it knows itself.
    pub fn process(&mut self) -> Process {
        self.order("process", Path::new(""))
    }

    pub fn order<T: DeserializeOwned>(&mut self, what: &str, base: &Path) -> T {
        writeln!(self.child.stdin.as_ref().unwrap(), "{}", json!([what, base])).unwrap();
        let answer = self.answers.next().unwrap().unwrap();
        serde_json::from_str(&answer).unwrap_or_else(|_| panic!("{answer} {:?}", self.answers.next()))
    }

    /// It stays unreaped, and its own children run on until it is dropped.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        eventually(|| System::current().inspect(self.pid()).is_none());
    }

    /// Ends its children, which share its input.
    pub fn hang_up(&mut self) {
        self.child.stdin = None;
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn command(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["tests::helper::serve", "--exact", "--ignored", "--nocapture"]);
    command.env(IS_HELPER, role).stdout(Stdio::null());
    command
}

#[test]
#[ignore = "the other tests start it as a process"]
fn serve() {
    match std::env::var(IS_HELPER).as_deref() {
        Ok("orders") => take_orders(),
        Ok(_) => _ = io::stdin().read(&mut [0]),
        Err(_) => {}
    }
}

fn take_orders() {
    let (host, mut marker) = (System::current(), None);
    // Its child would take the orders that follow, so this is always the last.
    let spawn = || command("sleep").stderr(Stdio::null()).spawn().map(|child| child.id()).unwrap();
    for line in io::stdin().lines() {
        let (what, base): (String, _) = serde_json::from_str(&line.unwrap()).unwrap();
        let answer: Value = match what.as_str() {
            "process" => json!(host.identity().process),
            "machine" => json!([host.identity().boot, host.machine_id(), host.identity().namespace]),
            "instant" => json!(host.instant()),
            "spawn" => json!(spawn()),
            "mark" => {
                let folder = host.open(&Location::new(base, false, POOL), true).unwrap();
                json!(folder.hold_marker("marker", &mut marker).is_ok())
            }
            other => panic!("{other}"),
        };
        eprintln!("{answer}");
    }
}
