//! Transactions as their coordinator runs them.

mod kills;
mod producers;
mod requests;
mod teller;
