//! Giving each call of a step a name of its own, so that a step in a loop runs each time.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::model::{MAX_NAME_BYTES, Result, check_name};

/// The names that one attempt has used, each with the number of its last repeat.
#[derive(Default)]
pub(crate) struct StepNames(Mutex<FxHashMap<String, u64>>);

impl StepNames {
    /// `name` the first time, and then `name#2`, `name#3` and so on. Each attempt counts anew, and so gets the same names.
    pub fn next(&self, name: &str) -> Result<String> {
        check_name("step name", name)?;
        let (mut used, mut unused) = (self.0.lock(), name.to_owned());
        let mut repeat = used.get(name).copied().unwrap_or(1);
        while used.contains_key(&unused) {
            repeat += 1;
            let suffix = format!("#{repeat}");
            unused = name[..name.floor_char_boundary(MAX_NAME_BYTES - suffix.len())].to_owned() + &suffix;
        }
        used.extend([(unused.clone(), 1), (name.to_owned(), repeat)]);
        Ok(unused)
    }
}
