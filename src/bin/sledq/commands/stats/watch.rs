//! The table of `stats --watch`, with rates and their history.

use std::collections::{HashMap, VecDeque};
use std::io::{self, IsTerminal};
use std::time::Instant;

use sledq::{Stats, Totals};

use super::Columns;
use crate::output::{Align, Table};

const HISTORY_LOOKS: usize = 20;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Default)]
pub struct Watch(HashMap<String, Trend>);

struct Trend {
    seen: Instant,
    totals: Totals,
    /// Jobs a second that left the queue, oldest first.
    history: VecDeque<f64>,
}

impl Watch {
    pub fn frame(&mut self, queues: &[Stats]) -> String {
        let rates = [("IN/S", Align::Right), ("OUT/S", Align::Right), ("OUT", Align::Left)];
        let columns = Columns::of(queues);
        let mut table = Table::new(&[&columns.headings()[..], &rates].concat());
        let mut earlier = std::mem::take(&mut self.0);
        for stats in queues {
            let mut now = Trend { seen: Instant::now(), totals: stats.totals, history: VecDeque::new() };
            let cells = earlier.remove(&stats.name).map(|earlier| now.follow(earlier));
            table.add(columns.row(stats).into_iter().chain(cells.into_iter().flatten()));
            self.0.insert(stats.name.clone(), now);
        }
        if io::stdout().is_terminal() {
            format!("{CLEAR_SCREEN}{}", table.draw())
        } else {
            table.draw() + "\n"
        }
    }
}

impl Trend {
    /// Takes the history over, and gives the cells for the time in between.
    fn follow(&mut self, earlier: Self) -> [String; 3] {
        let seconds = (self.seen - earlier.seen).as_secs_f64();
        let rate =
            |of: fn(&Totals) -> u64| of(&self.totals).saturating_sub(of(&earlier.totals)) as f64 / seconds;
        let entered = rate(|totals| totals.pushed);
        let left = rate(|totals| {
            totals.popped
                + totals.completed
                + totals.failed
                + totals.cancelled
                + totals.dropped
                + totals.expired
        });
        self.history = earlier.history;
        if self.history.len() == HISTORY_LOOKS {
            self.history.pop_front();
        }
        self.history.push_back(left);
        [format!("{entered:.1}"), format!("{left:.1}"), sparkline(&self.history)]
    }
}

/// Only a rate of zero gets the lowest bar.
fn sparkline(rates: &VecDeque<f64>) -> String {
    let peak = rates.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let top = BARS.len() - 1;
    rates.iter().map(|rate| BARS[((rate / peak * top as f64).ceil() as usize).min(top)]).collect()
}
