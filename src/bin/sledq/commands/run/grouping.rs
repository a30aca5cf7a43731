//! How many inputs a command gets.

use std::num::NonZeroUsize;

use clap::Args;

use crate::template::Spread;

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Several inputs for each command")]
#[group(conflicts_with = "retry_delay")]
pub struct Grouping {
    /// Give each command up to this many inputs. With 0 it runs once for each input, and gets none
    #[arg(short = 'n', long, value_name = "N")]
    max_args: Option<usize>,
    /// Like -n, and repeat the word around {} for each input
    #[arg(short = 'N', long, value_name = "N", conflicts_with = "max_args")]
    max_replace_args: Option<usize>,
    /// Give each command as many as fit, and share the last among the slots
    #[arg(short = 'm')]
    many: bool,
    /// Like -m, and repeat the word around {} for each input
    #[arg(short = 'X', conflicts_with = "many")]
    many_in_context: bool,
}

impl Grouping {
    fn count(self) -> Option<usize> {
        self.max_args.or(self.max_replace_args)
    }

    pub fn fills_commands(self) -> bool {
        self.many || self.many_in_context
    }

    pub fn max_inputs(self) -> NonZeroUsize {
        let max = self.count().unwrap_or(if self.fills_commands() { usize::MAX } else { 1 });
        NonZeroUsize::new(max).unwrap_or(NonZeroUsize::MIN)
    }

    pub fn spread(self) -> Spread {
        match self.count() {
            Some(0) => Spread::Nothing,
            _ if self.many_in_context || self.max_replace_args.is_some() && !self.many => Spread::Words,
            _ => Spread::Values,
        }
    }

    /// For the queue's description.
    pub fn describe(self) -> String {
        let count =
            self.count().filter(|&count| count != 1).map(|count| format!("-n {count} ")).unwrap_or_default();
        count
            + if self.spread() == Spread::Words {
                "-X "
            } else if self.many {
                "-m "
            } else {
                ""
            }
    }
}
