#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| overply_fuzz::ignore(bytes));
