//! The rules of sledq, written as plainly as they can be, as the judge of every backend.
//!
//! The rules leave some answers open, such as whose turn it is among groups. An episode notes those, and the same
//! seed must give the same ones on another backend as on a local store.

mod buffer_rules;
mod buffers;
mod flows;
mod frontier;
mod frontier_rules;
mod operations;
mod queues;
mod reference;
mod refusals;

use fastrand::Rng;

use crate::backend::Backend;
use crate::campaign::{self, Case, Tally, size};

/// How to run one episode.
#[derive(Clone, Copy)]
struct Setup {
    backend: Backend,
    operations: u64,
    /// A local store forgets turns and intervals when it closes, and a server does not.
    reopens: bool,
}

/// What an episode has seen.
#[derive(Default)]
struct Log {
    tally: Tally,
    open_answers: Vec<String>,
}

type Episode = fn(Setup, Rng) -> Log;

/// `total` is the number of operations in the short form and in the long one.
fn judge(name: &str, episode: Episode, backend: Backend, operations: u64, total: [u64; 2]) {
    let is_enough = |tally: &Tally| tally.get("operations") >= size(total[0], total[1]);
    campaign::run(name, is_enough, move |Case { number, rng }| {
        let is_compared = backend != Backend::Local && number % 3 != 2;
        let setup = Setup { backend, operations, reopens: !is_compared };
        let mut log = episode(setup, rng.clone());
        if is_compared {
            let local = episode(Setup { backend: Backend::Local, ..setup }, rng).open_answers;
            for (index, (ours, local)) in log.open_answers.iter().zip(&local).enumerate() {
                assert_eq!(ours, local, "answer {index} on {backend:?} and on a local store");
            }
            assert_eq!(log.open_answers.len(), local.len());
            log.tally.add("answers compared", local.len() as u64);
        }
        log.tally.add("operations", operations);
        log.tally
    });
}

/// The name of an error's variant.
fn kind_of(error: &sledq::Error) -> String {
    format!("{error:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

#[test]
fn every_operation_agrees_with_a_plain_queue() {
    judge("model", queues::episode, Backend::Local, 5000, [25_000, 10_000_000]);
}

#[test]
fn flows_agree_with_plain_rules() {
    judge("flow model", flows::episode, Backend::Local, 300, [6000, 600_000]);
}

#[test]
fn caps_expiry_sets_and_order_agree_with_plain_rules() {
    judge("buffer model", buffers::episode, Backend::Local, 500, [12_000, 2_000_000]);
}

#[test]
fn updates_repeats_and_budgets_agree_with_plain_rules() {
    judge("frontier model", frontier::episode, Backend::Local, 500, [12_000, 2_000_000]);
}

#[test]
#[cfg(unix)]
fn a_client_of_the_socket_answers_as_a_local_store_does() {
    refusals::compare(Backend::Socket);
    judge("model on the socket", queues::episode, Backend::Socket, 2000, [6000, 1_000_000]);
    judge("flow model on the socket", flows::episode, Backend::Socket, 300, [900, 60_000]);
    judge("buffer model on the socket", buffers::episode, Backend::Socket, 500, [1500, 200_000]);
    judge("frontier model on the socket", frontier::episode, Backend::Socket, 500, [1500, 200_000]);
}

#[cfg(all(unix, feature = "postgres"))]
mod on_postgres {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn queues_answer_as_local_ones_do() {
        judge("model on PostgreSQL", queues::episode, Backend::Postgres, 2000, [6000, 200_000]);
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn flows_answer_as_local_ones_do() {
        judge("flow model on PostgreSQL", flows::episode, Backend::Postgres, 300, [900, 45_000]);
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn buffers_answer_as_local_ones_do() {
        judge("buffer model on PostgreSQL", buffers::episode, Backend::Postgres, 500, [3000, 60_000]);
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn frontiers_answer_as_local_ones_do() {
        judge("frontier model on PostgreSQL", frontier::episode, Backend::Postgres, 500, [3000, 60_000]);
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn a_commit_with_two_faults_is_refused_for_the_same_one() {
        refusals::compare(Backend::Postgres);
    }
}
