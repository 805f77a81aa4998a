//! The real runtime on a simulated machine.
//!
//! [`explore`] tries every schedule of two or three owners, [`simulate`] tries random ones of more, and a
//! [`witness`] that reads no entry judges both. [`timed`] checks the rules about time, [`commands`] those of `run`,
//! [`memory`] the queue for memory, [`learning`] its sizes, and [`nested`] random trees of requests. [`interference`]
//! forces the rarest races, [`failures`] makes each use of the machine fail in turn, and [`damage`] feeds a gate spoilt files.
//! [`shortcuts`] has what is only there for speed.
//! The ignored tests are the long runs behind `make proof` and `make fuzz`.

mod commands;
mod daemon;
mod damage;
mod explore;
mod failures;
mod history;
mod host;
mod interference;
mod learning;
mod machine;
mod memory;
mod nested;
mod pool;
mod recovery;
mod shortcuts;
mod simulate;
mod solo;
mod timed;
mod turns;
mod watches;
mod witness;
