//! Letting threads that make the same kind of call at once share one round trip and one commit.

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

/// One caller at a time serves all who have come so far. A caller that is alone waits for nobody.
pub struct Combiner<Request, Answer> {
    state: Mutex<State<Request, Answer>>,
    served: Condvar,
}

struct State<Request, Answer> {
    waiting: Vec<(u64, Request)>,
    answers: FxHashMap<u64, Answer>,
    last_number: u64,
    is_serving: bool,
}

impl<Request, Answer> Default for Combiner<Request, Answer> {
    fn default() -> Self {
        let state =
            State { waiting: Vec::new(), answers: FxHashMap::default(), last_number: 0, is_serving: false };
        Self { state: Mutex::new(state), served: Condvar::new() }
    }
}

impl<Request, Answer> Combiner<Request, Answer> {
    /// `serve` gives one answer for each request, in order.
    pub fn run(&self, request: Request, serve: impl Fn(Vec<Request>) -> Vec<Answer>) -> Answer {
        let mut state = self.state.lock();
        state.last_number += 1;
        let number = state.last_number;
        state.waiting.push((number, request));
        loop {
            if let Some(answer) = state.answers.remove(&number) {
                return answer;
            } else if state.is_serving {
                self.served.wait(&mut state);
                continue;
            }
            state.is_serving = true;
            let (numbers, requests): (Vec<_>, Vec<_>) =
                std::mem::take(&mut state.waiting).into_iter().unzip();
            let answers = MutexGuard::unlocked(&mut state, || serve(requests));
            state.answers.extend(numbers.into_iter().zip(answers));
            state.is_serving = false;
            self.served.notify_all();
        }
    }
}
