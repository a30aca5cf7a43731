//! Medians, ratios and the table.

use std::collections::BTreeMap;

use crate::rows::{Row, Target};
use crate::trial::Figures;

pub struct Results<'a>(BTreeMap<&'a str, Vec<Figures>>);

impl<'a> Results<'a> {
    pub fn of(samples: BTreeMap<&'a str, Vec<Figures>>) -> Self {
        Self(samples)
    }

    fn median(&self, trial: &str, figure: &str) -> Option<f64> {
        let mut values: Vec<f64> =
            self.0.get(trial)?.iter().filter_map(|figures| figures.get(figure).copied()).collect();
        values.sort_by(f64::total_cmp);
        Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
    }

    /// What the row's target is about: the ratio to its peer, or else its own figure.
    pub fn score(&self, row: &Row) -> Option<f64> {
        let peer = row.beside.map_or(Some(1.0), |(_, trial)| self.median(trial, row.figure))?;
        Some(self.median(row.trial, row.figure)? / peer)
    }

    pub fn is_missed(&self, row: &Row) -> bool {
        match (row.target, self.score(row)) {
            (Target::AtLeast(target), Some(score)) => score < target,
            (Target::AtMost(target), Some(score)) => score > target,
            (Target::AtMostMore(target), Some(ratio)) => {
                self.median(row.trial, row.figure).is_some_and(|ours| ours - ours / ratio > target)
            }
            _ => false,
        }
    }

    pub fn table(&self, rows: &[Row]) -> String {
        let header =
            "| workload | sledq | beside | its figure | ratio | target |\n|---|--:|---|--:|--:|---|\n";
        rows.iter().fold(header.to_owned(), |table, row| table + &self.line(row))
    }

    fn line(&self, row: &Row) -> String {
        let show = |trial| {
            self.median(trial, row.figure)
                .map_or("not installed".to_owned(), |value| rounded(value) + row.unit)
        };
        let (peer, peer_figure, ratio, unit) = match row.beside {
            Some((peer, trial)) => (
                peer,
                show(trial),
                self.score(row).map(|ratio| rounded(ratio) + "x").unwrap_or_default(),
                "x",
            ),
            None => ("", String::new(), String::new(), row.unit),
        };
        let target = match row.target {
            Target::AtLeast(target) => format!("≥ {}{unit}", rounded(target)),
            Target::AtMost(target) => format!("≤ {}{unit}", rounded(target)),
            Target::AtMostMore(target) => format!("≤ {}{} more", rounded(target), row.unit),
            Target::None => String::new(),
        };
        let verdict = if self.is_missed(row) { " **missed**" } else { "" };
        format!(
            "| {} | {} | {peer} | {peer_figure} | {ratio} | {target}{verdict} |\n",
            row.name,
            show(row.trial)
        )
    }
}

/// Three significant digits, with commas between thousands.
pub fn rounded(value: f64) -> String {
    let value: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    let mut text = value.to_string();
    if value >= 1000.0 {
        (1..text.len()).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    }
    text
}
