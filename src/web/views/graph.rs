//! A job or batch between what it waits for and what waits for it, two levels each way.

use maud::{Markup, html};
use sledq::{Batch, BatchStatus, Job, JobId, State, Store};

use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;

const LEVELS: usize = 2;
const MAX_COLUMN_NODES: usize = 8;
// In pixels.
const WIDTH: usize = 170;
const HEIGHT: usize = 46;
const COLUMN_GAP: usize = 48;
const ROW_GAP: usize = 12;
const MAX_LABEL_CHARS: usize = 20;

#[derive(Clone, PartialEq, Eq)]
enum Node {
    Job(JobId),
    Batch(String),
}

#[derive(Default)]
struct Graph {
    /// From the earliest to the latest.
    columns: Vec<Vec<Node>>,
    /// Each from a prerequisite to its dependent.
    edges: Vec<(Node, Node)>,
    is_cut: bool,
}

/// `None` if it is in no flow.
pub fn around_job(visit: &Visit, job: &Job) -> Result<Option<Markup>> {
    around(visit.store(), Node::Job(job.id()))
}

pub fn around_batch(visit: &Visit, batch: &Batch) -> Result<Option<Markup>> {
    around(visit.store(), Node::Batch(batch.name().to_owned()))
}

fn around(store: &Store, centre: Node) -> Result<Option<Markup>> {
    let mut graph = Graph { columns: vec![vec![centre.clone()]], ..Graph::default() };
    graph.grow(|node| prerequisites(store, node), |known, new| (new, known))?;
    graph.columns.reverse();
    graph.grow(|node| dependents(store, node), |known, new| (known, new))?;
    (!graph.edges.is_empty()).then(|| graph.draw(store, &centre)).transpose()
}

fn prerequisites(store: &Store, node: &Node) -> Result<Vec<Node>> {
    let Node::Job(id) = node else { return Ok(Vec::new()) };
    let awaited = store.prerequisites_of(*id)?;
    Ok(awaited
        .batches
        .into_iter()
        .map(Node::Batch)
        .chain(awaited.jobs.into_iter().map(Node::Job))
        .take(MAX_COLUMN_NODES + 1)
        .collect())
}

/// A job's batch waits for it too.
fn dependents(store: &Store, node: &Node) -> Result<Vec<Node>> {
    let (batch, jobs) = match node {
        Node::Job(id) => (
            store.job(*id)?.and_then(|job| job.batch().map(str::to_owned)),
            store.dependents(*id, MAX_COLUMN_NODES + 1)?,
        ),
        Node::Batch(name) => (None, store.existing_batch(name)?.dependents(MAX_COLUMN_NODES + 1)?),
    };
    Ok(batch.map(Node::Batch).into_iter().chain(jobs.into_iter().map(Node::Job)).collect())
}

impl Graph {
    /// Adds columns after the last.
    fn grow(
        &mut self,
        neighbours: impl Fn(&Node) -> Result<Vec<Node>>,
        edge: fn(Node, Node) -> (Node, Node),
    ) -> Result<()> {
        for _ in 0..LEVELS {
            let mut column = Vec::new();
            for known in self.columns.last().cloned().unwrap_or_default() {
                for new in neighbours(&known)? {
                    let is_drawn = self.columns.iter().flatten().chain(&column).any(|node| *node == new);
                    if !is_drawn && column.len() == MAX_COLUMN_NODES {
                        self.is_cut = true;
                        continue;
                    }
                    column.extend((!is_drawn).then(|| new.clone()));
                    self.edges.push(edge(known.clone(), new));
                }
            }
            if column.is_empty() {
                break;
            }
            self.columns.push(column);
        }
        Ok(())
    }

    fn draw(&self, store: &Store, centre: &Node) -> Result<Markup> {
        let rows = self.columns.iter().map(Vec::len).max().unwrap_or(1);
        let places = self.columns.iter().enumerate().flat_map(|(x, column)| {
            let y = move |row| (2 * row + rows - column.len()) * (HEIGHT + ROW_GAP) / 2 + 2;
            column.iter().enumerate().map(move |(row, node)| (node, x * (WIDTH + COLUMN_GAP) + 2, y(row)))
        });
        let places = Vec::from_iter(places);
        let place = |wanted: &Node| {
            places.iter().find(|(node, ..)| *node == wanted).map_or((0, 0), |&(_, x, y)| (x, y + HEIGHT / 2))
        };
        let arrow = |(from, to): &(Node, Node)| {
            let ((from_x, from_y), (x, y)) = (place(from), place(to));
            let bend = from_x + WIDTH + COLUMN_GAP / 2;
            format!("M{} {from_y}C{bend} {from_y} {bend} {y} {x} {y}m-7 -4l7 4l-7 4", from_x + WIDTH)
        };
        Ok(html! {
            div.graph tabindex="0" {
                svg width=(self.columns.len() * (WIDTH + COLUMN_GAP) - COLUMN_GAP + 4) height=(rows * (HEIGHT + ROW_GAP)) role="group" aria-label="Prerequisites and dependents" {
                    @for edge in &self.edges { path.edge d=(arrow(edge)) {} }
                    @for &(node, x, y) in &places {
                        @let (url, title, detail, state) = describe(store, node)?;
                        a href=(url) class=[state] aria-current=[(node == centre).then_some("true")] {
                            title { (title) }
                            rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="8" {}
                            text.title x=(x + 12) y=(y + 19) { (format::cut_in_the_middle(&title, MAX_LABEL_CHARS)) }
                            text x=(x + 12) y=(y + 36) { (detail) }
                        }
                    }
                }
            }
            @if self.is_cut {
                p.muted {
                    "Only the first " (MAX_COLUMN_NODES) " of each column are drawn. List all "
                    @match centre {
                        Node::Job(id) => {
                            a href=(Params::of("id", id).with("prerequisites", 1).url("related")) { "that it waits for" } " or "
                            a href=(Params::of("id", id).url("related")) { "that wait for it" }
                        }
                        Node::Batch(name) => a href=(Params::of("batch", name).url("related")) { "that wait for it" },
                    }
                    "."
                }
            }
        })
    }
}

/// Its link, its two lines, and the state whose colour it has.
fn describe(store: &Store, node: &Node) -> Result<(String, String, String, Option<State>)> {
    Ok(match node {
        Node::Job(id) => {
            let (url, job) = (Params::of("id", id).url("job"), store.job(*id)?);
            let state = job.as_ref().map(Job::state);
            let detail = format!("{id} · {}", state.map_or("gone".to_owned(), |state| state.to_string()));
            (url, job.map_or("Job".to_owned(), |job| job.queue().to_owned()), detail, state)
        }
        Node::Batch(name) => {
            let (word, state) = outcome(&store.existing_batch(name)?.status()?);
            (Params::of("batch", name).url("batch"), name.clone(), format!("batch · {word}"), Some(state))
        }
    })
}

/// Where a batch stands, and the state whose colour that has.
pub fn outcome(status: &BatchStatus) -> (&'static str, State) {
    match status {
        _ if status.has_succeeded() => ("succeeded", State::Completed),
        BatchStatus { cancelled: true, .. } => ("cancelled", State::Cancelled),
        _ if status.is_finished() => ("failed", State::Failed),
        BatchStatus { sealed: true, .. } => ("sealed", State::Running),
        _ => ("open", State::Ready),
    }
}
