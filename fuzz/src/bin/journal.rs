#![no_main]

penstock_fuzz::fuzz!(JOURNAL);
