//! Lending: how a request that is made inside a slot runs in a pool that has no room.
//!
//! A borrower publishes its whole weight, and a reader takes off the part that its lender covers. So a reader that
//! knows nothing of loans counts too much and never too little, and a borrower that outlives its lender counts in
//! full with no write by anyone.

mod loans;
mod nest;
#[cfg(test)]
mod tests;

pub use self::loans::{Loans, overlap};
pub use self::nest::{Nest, Nested};
