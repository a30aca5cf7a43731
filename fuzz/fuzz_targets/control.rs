#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| _ = sledq::internal::fuzz_requests(bytes));
