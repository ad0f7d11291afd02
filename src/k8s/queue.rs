//! Whose turn it is to be reconciled: no object twice at once, and what is under way before what is new.
//!
//! If a thousand new clusters advanced together, all their task Secrets' RoleBindings would exist at once, and the API
//! server goes through those for each request.

use std::collections::{BTreeSet, HashMap, VecDeque};

use tokio::time::Instant;

use super::index::Key;

/// However much is under way, a new object gets one of this many turns.
const NEWCOMERS_TURN: u32 = 100;

enum State {
    Waiting,
    Running { again: bool },
    Asleep(Instant),
}

#[derive(Default)]
pub struct Queue {
    states: HashMap<Key, State>,
    waiting: VecDeque<Key>,
    newcomers: VecDeque<Key>,
    turns_since_newcomer: u32,
    alarms: BTreeSet<(Instant, Key)>,
}

impl Queue {
    pub fn push(&mut self, key: Key) {
        match self.states.get_mut(&key) {
            Some(State::Waiting) => return,
            Some(State::Running { again }) => return *again = true,
            Some(State::Asleep(until)) => drop(self.alarms.remove(&(*until, key.clone()))),
            None => {
                self.states.insert(key.clone(), State::Waiting);
                return self.newcomers.push_back(key);
            }
        }
        self.push_known(key);
    }

    fn push_known(&mut self, key: Key) {
        self.states.insert(key.clone(), State::Waiting);
        self.waiting.push_back(key);
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty() || !self.newcomers.is_empty()
    }

    pub fn begin(&mut self) -> Option<Key> {
        let is_overdue = !self.newcomers.is_empty() && self.turns_since_newcomer + 1 >= NEWCOMERS_TURN;
        let key = if is_overdue || self.waiting.is_empty() {
            self.turns_since_newcomer = 0;
            self.newcomers.pop_front()?
        } else {
            self.turns_since_newcomer = self.turns_since_newcomer.saturating_add(1);
            self.waiting.pop_front()?
        };
        self.states.insert(key.clone(), State::Running { again: false });
        Some(key)
    }

    /// Unless it was pushed meanwhile, the object sleeps until `wake`.
    pub fn end(&mut self, key: Key, wake: Option<Instant>) {
        match (self.states.remove(&key), wake) {
            (Some(State::Running { again: true }), _) => self.push_known(key),
            (_, Some(until)) => {
                self.states.insert(key.clone(), State::Asleep(until));
                self.alarms.insert((until, key));
            }
            (_, None) => {}
        }
    }

    pub fn next_alarm(&self) -> Option<(Instant, Key)> {
        self.alarms.first().cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_never_rests_keeps_no_newcomer_out_for_long() {
        let (mut queue, [busy, new]) = (Queue::default(), ["busy", "new"].map(|name| Key::new("", name)));
        [&busy, &new].into_iter().for_each(|key| queue.push(key.clone()));
        let mut turns = 0;
        while queue.begin() == Some(busy.clone()) && turns <= NEWCOMERS_TURN {
            queue.push(busy.clone());
            queue.end(busy.clone(), None);
            turns += 1;
        }
        assert_eq!(turns, NEWCOMERS_TURN);
    }

    #[test]
    fn a_change_during_a_reconcile_brings_one_more_behind_those_that_wait() {
        let (mut queue, [a, b]) = (Queue::default(), ["a", "b"].map(|name| Key::new("", name)));
        [&a, &a].into_iter().for_each(|key| queue.push(key.clone()));
        assert_eq!([queue.begin(), queue.begin()], [Some(a.clone()), None]);
        [&a, &a, &b].into_iter().for_each(|key| queue.push(key.clone()));
        queue.end(a.clone(), None);
        assert_eq!([queue.begin(), queue.begin(), queue.begin()], [Some(a.clone()), Some(b.clone()), None]);
        [&a, &b].into_iter().for_each(|key| queue.push(key.clone()));
        [&b, &a].into_iter().for_each(|key| queue.end(key.clone(), None));
        assert_eq!([queue.begin(), queue.begin(), queue.begin()], [Some(b.clone()), Some(a.clone()), None]);

        let now = Instant::now();
        queue.end(a.clone(), Some(now));
        queue.end(b, None);
        assert_eq!(queue.next_alarm(), Some((now, a.clone())));
        queue.push(a.clone());
        assert_eq!((queue.next_alarm(), queue.begin(), queue.states.len()), (None, Some(a), 1));
    }
}
