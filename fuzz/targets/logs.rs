//! Every log format, and Kimi CLI's context. The first line is the window.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target};

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    ctxfold_fuzz::mutate(data, size, max_size, seed)
});

fuzz_target!(|input: &[u8]| -> Corpus {
    ctxfold_fuzz::check_file(input, |file| file.is_log() || file.kind() == "kimi")
});
