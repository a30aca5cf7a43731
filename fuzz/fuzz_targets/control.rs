#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sledq::internal::fuzz::requests(bytes);
});
