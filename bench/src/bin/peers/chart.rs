//! The speed rows as bars on a logarithmic axis, so that half as fast is as long as twice as fast.

use crate::report::{Results, rounded};
use crate::rows::{Row, Target};
use crate::trial::RATE;

const WIDTH: f64 = 900.0;
const ROW_HEIGHT: f64 = 22.0;
const TOP: f64 = 56.0;
const LABELS_END: f64 = 370.0;
/// Where a ratio of 1 lies, and how far a ratio of 10 lies from it.
const ORIGIN: f64 = 570.0;
const DECADE: f64 = 130.0;

fn x_of(ratio: f64) -> f64 {
    ORIGIN + DECADE * ratio.clamp(0.05, 150.0).log10()
}

pub fn draw(rows: &[Row], results: &Results) -> String {
    let bars: Vec<_> = rows
        .iter()
        .filter(|row| row.figure == RATE)
        .filter_map(|row| Some((row, row.beside?.0, results.score(row)?)))
        .collect();
    let bottom = TOP + ROW_HEIGHT * bars.len() as f64;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" font-size="14" font-weight="bold">sledq's speed over its peer's</text>
<text x="12" y="40" fill="#555">Right of 1x is faster. A black tick is the target; an orange bar misses it.</text>
"##,
        bottom + 28.0
    );
    for ratio in [0.1, 1.0, 10.0, 100.0] {
        let x = x_of(ratio);
        svg += &format!(
            "<path d=\"M{x} {TOP}V{bottom}\" stroke=\"#ccc\"/><text x=\"{x}\" y=\"{}\" text-anchor=\"middle\">{ratio}x</text>\n",
            bottom + 16.0
        );
    }
    for (index, (row, peer, ratio)) in bars.into_iter().enumerate() {
        let (y, x) = (TOP + ROW_HEIGHT * index as f64, x_of(ratio));
        let (baseline, colour) = (y + 15.0, if results.is_missed(row) { "#d9730d" } else { "#3572a5" });
        svg += &format!(
            "<text x=\"{LABELS_END}\" y=\"{baseline}\" text-anchor=\"end\">{} <tspan fill=\"#555\">/ {peer}</tspan></text>",
            row.name
        );
        svg += &format!(
            "<rect x=\"{:.1}\" y=\"{}\" width=\"{:.1}\" height=\"14\" fill=\"{colour}\"/>",
            x.min(ORIGIN),
            y + 4.0,
            (x - ORIGIN).abs()
        );
        if let Target::AtLeast(target) = row.target {
            svg += &format!(
                "<path d=\"M{:.1} {}v18\" stroke=\"#000\" stroke-width=\"2\"/>",
                x_of(target),
                y + 2.0
            );
        }
        svg += &format!(
            "<text x=\"{}\" y=\"{baseline}\" text-anchor=\"end\">{}x</text>\n",
            WIDTH - 12.0,
            rounded(ratio)
        );
    }
    svg + "</svg>\n"
}
