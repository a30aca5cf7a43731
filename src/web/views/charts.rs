//! Charts of the history, drawn as SVG.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use maud::{Markup, html};
use sledq::{Histogram, Sample, Timing, UntypedQueue};

use super::super::format;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::empty;
use super::queue_head::queue_page;

const HEIGHT: f64 = 100.0;

struct Range {
    name: &'static str,
    label: &'static str,
    bin_seconds: u64,
    bins: u64,
}

/// A queue's history is by the minute, so it lacks the first.
const RANGES: [Range; 3] = [
    Range { name: "5m", label: "5 minutes", bin_seconds: 5, bins: 60 },
    Range { name: "1h", label: "1 hour", bin_seconds: 60, bins: 60 },
    Range { name: "1d", label: "1 day", bin_seconds: 900, bins: 96 },
];

/// One value for each bin.
struct Series {
    label: &'static str,
    /// The style sheet colours it by this.
    class: &'static str,
    values: Vec<Option<f64>>,
}

pub fn of_queue(visit: &Visit) -> Result<Page> {
    let queue = visit.queue()?;
    let (stats, latency) = (queue.stats()?, queue.latency()?);
    let charts = history(visit, Some(&queue), stats.counts.ready + stats.counts.scheduled)?;
    let body = html! {
        (charts)
        h2 { "Since the queue was made" }
        div #histograms .columns data-live { (histogram("Waiting time", &latency.waiting)) (histogram("Running time", &latency.running)) }
    };
    queue_page(visit, &queue, &stats, &body)
}

/// Of `queue`, or of the whole store. `backlog` is the present one.
pub fn history(visit: &Visit, queue: Option<&UntypedQueue>, backlog: u64) -> Result<Markup> {
    let (ranges, page) = if queue.is_some() { (&RANGES[1..], "charts") } else { (&RANGES[..], "overview") };
    // Only a running owner has the last seconds. Without them, an empty chart would say that nothing happened.
    let recent = if queue.is_none() { visit.store().recent_history()? } else { Vec::new() };
    let ranges = if queue.is_none() && recent.is_empty() { &ranges[1..] } else { ranges };
    let range =
        ranges.iter().find(|range| visit.params.get("range") == Some(range.name)).unwrap_or(&ranges[0]);
    let span = Duration::from_secs(range.bin_seconds * range.bins);
    let samples = match queue {
        Some(queue) => queue.history(span)?,
        None if range.bin_seconds < 60 => recent,
        None => visit.store().history(span)?,
    };
    let bins = Bins::new(range, &samples);
    let throughput = [
        Series { label: "pushed", class: "ready", values: bins.rates(|sample| sample.pushed) },
        Series { label: "done", class: "completed", values: bins.rates(|sample| sample.done) },
        Series {
            label: "errors",
            class: "failed",
            values: bins.rates(|sample| sample.retried + sample.failed),
        },
    ];
    let latency = [
        Series { label: "waiting", class: "scheduled", values: bins.means(|sample| sample.waiting) },
        Series { label: "running", class: "running", values: bins.means(|sample| sample.running) },
    ];
    let backlog = [Series { label: "ready or scheduled", class: "ready", values: bins.backlogs(backlog) }];
    let in_time = |seconds| format::duration(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
    Ok(html! {
        div.heading {
            h2 { "Activity" }
            nav.choice aria-label="Time range" {
                @for other in ranges {
                    a href=(visit.params.only(&["queue", "name"]).with("range", other.name).url(page))
                        aria-current=[(other.name == range.name).then_some("true")] { (other.label) }
                }
            }
        }
        div #charts .columns data-live {
            (chart("Throughput", range, &throughput, &|rate| format::amount(rate) + "/s"))
            (chart("Backlog", range, &backlog, &|jobs| format::number(jobs as u64)))
            (chart("Mean latency", range, &latency, &in_time))
        }
    })
}

/// The samples of each bin, and how many seconds of it have passed.
struct Bins<'a>(Vec<(&'a [Sample], f64)>);

impl<'a> Bins<'a> {
    fn new(range: &Range, samples: &'a [Sample]) -> Self {
        let since_1970 = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let now = since_1970(SystemTime::now());
        let bin_from = |start: u64| {
            let [from, to] = [start, start + range.bin_seconds]
                .map(|end| samples.partition_point(|sample| since_1970(sample.start()).as_secs() < end));
            // A bin that has just begun would make a spike of a single job.
            (&samples[from..to], (now.as_secs_f64() - start as f64).clamp(2.0, range.bin_seconds as f64))
        };
        let last = now.as_secs() / range.bin_seconds;
        Self(
            ((last + 1).saturating_sub(range.bins)..=last)
                .map(|bin| bin_from(bin * range.bin_seconds))
                .collect(),
        )
    }

    fn rates(&self, count: fn(&Sample) -> u64) -> Vec<Option<f64>> {
        self.0
            .iter()
            .map(|(samples, seconds)| Some(samples.iter().map(count).sum::<u64>() as f64 / seconds))
            .collect()
    }

    fn means(&self, timing: fn(&Sample) -> Timing) -> Vec<Option<f64>> {
        let mean = |samples: &[Sample]| {
            let count: u64 = samples.iter().map(|sample| timing(sample).count).sum();
            (count > 0).then(|| {
                samples.iter().map(|sample| timing(sample).total.as_secs_f64()).sum::<f64>() / count as f64
            })
        };
        self.0.iter().map(|(samples, _)| mean(samples)).collect()
    }

    /// It stays as it is through a bin in which nothing happened, and is not known before the first in which something did.
    fn backlogs(&self, present: u64) -> Vec<Option<f64>> {
        let mut known = self.0.iter().all(|(samples, _)| samples.is_empty()).then_some(present);
        let mut values = Vec::from_iter(self.0.iter().map(|(samples, _)| {
            known = samples.last().map(|sample| sample.backlog).or(known);
            known.map(|jobs| jobs as f64)
        }));
        values.last_mut().into_iter().for_each(|last| *last = Some(present as f64));
        values
    }
}

fn chart(title: &str, range: &Range, series: &[Series], in_words: &dyn Fn(f64) -> String) -> Markup {
    let peak = series.iter().flat_map(|series| series.values.iter().flatten().copied()).fold(0.0, f64::max);
    let describe = |series: &Series, value: Option<f64>| {
        format!("{} {}", series.label, value.map_or("–".to_owned(), in_words))
    };
    html! {
        figure.card.chart {
            figcaption { h3 { (title) } span.muted { "peak " (in_words(peak)) } }
            svg viewBox={ "0 -4 " (range.bins - 1) " " (HEIGHT + 6.0) } preserveAspectRatio="none" role="img" aria-label=(title) {
                path.grid d={ "M0 0H" (range.bins) "M0 " (HEIGHT / 2.0) "H" (range.bins) "M0 " (HEIGHT) "H" (range.bins) } {}
                @for series in series {
                    @let (line, area) = outline(&series.values, peak);
                    g class=(series.class) { path.area d=(area) {} path.curve d=(line) {} }
                }
                @for bin in 0..series[0].values.len() {
                    rect.hover x=(bin as f64 - 0.5) y="0" width="1" height=(HEIGHT) {
                        title { (Vec::from_iter(series.iter().map(|series| describe(series, series.values[bin]))).join(", ")) }
                    }
                }
            }
            div.axis { span { (range.label) " ago" } span { "now" } }
            ul.legend {
                @for series in series {
                    li class=(series.class) { (series.label) " " b { (series.values.iter().rev().find_map(|value| *value).map_or("–".to_owned(), in_words)) } }
                }
            }
        }
    }
}

/// The paths of a line and of the area below it, with a gap wherever there is no value.
fn outline(values: &[Option<f64>], peak: f64) -> (String, String) {
    let points = Vec::from_iter(
        values
            .iter()
            .enumerate()
            .filter_map(|(x, value)| Some((x, HEIGHT * (1.0 - (*value)? / peak.max(f64::MIN_POSITIVE))))),
    );
    let (mut line, mut area) = (String::new(), String::new());
    for stretch in points.chunk_by(|(x, _), (next, _)| x + 1 == *next) {
        let (first, y) = stretch[0];
        let segments = String::from_iter(stretch.iter().map(|(x, y)| format!("L{x} {y:.1}")));
        line += &format!("M{first} {y:.1}{segments}");
        area += &format!("M{first} {HEIGHT}{segments}V{HEIGHT}Z");
    }
    (line, area)
}

fn histogram(title: &str, histogram: &Histogram) -> Markup {
    let mut buckets = Vec::from_iter(histogram.buckets().skip_while(|(_, count)| *count == 0));
    while buckets.pop_if(|(_, count)| *count == 0).is_some() {}
    let most = buckets.iter().map(|(_, count)| *count).max().unwrap_or(0);
    let bound = |bound| {
        if bound == Duration::MAX { "longer".to_owned() } else { format!("≤ {}", format::duration(bound)) }
    };
    html! {
        section.card {
            h3 { (title) }
            @if let (Some(median), Some(slowest)) = (histogram.quantile(0.5), histogram.quantile(0.99)) {
                p.muted { "Half " (bound(median)) ", and 99 in 100 " (bound(slowest)) }
                table.bars {
                    @for (end, count) in buckets {
                        tr { th scope="row" { (bound(end)) } td.wide { progress value=(count) max=(most) {} } td.num { (format::number(count)) } }
                    }
                }
            } @else {
                (empty("Nothing is measured yet", "Times appear once jobs are worked."))
            }
        }
    }
}
