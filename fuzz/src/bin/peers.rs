#![no_main]

penstock_fuzz::fuzz!(PEERS);
