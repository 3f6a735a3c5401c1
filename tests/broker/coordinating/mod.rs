//! Transactions as their coordinator runs them.

mod floods;
mod kills;
mod producers;
mod requests;
mod teller;
