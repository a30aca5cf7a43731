//! The programs that `cargo test` builds beside the tests.

use std::env;
use std::process::Command;

/// `path` is `sledq` or `examples/NAME`.
pub fn built(path: &str) -> Command {
    let test_binary = env::current_exe().unwrap();
    let path = test_binary.ancestors().nth(2).unwrap().join(path).with_extension(env::consts::EXE_EXTENSION);
    assert!(path.exists(), "{path:?} is missing; run `cargo test --all-features --no-run` first");
    Command::new(path)
}
