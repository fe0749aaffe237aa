//! One of the controller's two queues of writes, with the bounds of the real one.

use std::collections::{HashSet, VecDeque};

use holdfast_core::Moment;
use holdfast_core::policy::pace::{CONCURRENCY, Class, MAX_WAIT};

/// A node, or one of its pods.
pub type Object = (usize, Option<usize>);

pub struct Lane<W> {
    waiting: VecDeque<(Moment, Object, W)>,
    /// The objects with a write that is waiting or under way.
    pending: HashSet<Object>,
    pub gives_way: bool,
}

impl<W> Default for Lane<W> {
    fn default() -> Self {
        Self {
            waiting: VecDeque::new(),
            pending: HashSet::new(),
            gives_way: false,
        }
    }
}

impl<W> Lane<W> {
    pub fn has_room(&self, class: Class) -> bool {
        self.pending.len() < class.room(self.gives_way)
    }

    pub fn offer(&mut self, now: Moment, (object, class): (Object, Class), write: W) {
        if self.has_room(class) && self.pending.insert(object) {
            self.waiting.push_back((now, object, write));
        }
    }

    /// The next write to send, if there is room for one. Those that have waited too long are dropped.
    pub fn start_next(&mut self, now: Moment) -> Option<(Object, W)> {
        while self.pending.len() - self.waiting.len() < CONCURRENCY {
            let (offered, object, write) = self.waiting.pop_front()?;
            if now.since(offered) < MAX_WAIT {
                return Some((object, write));
            }
            self.finish(object);
        }
        None
    }

    pub fn finish(&mut self, object: Object) {
        self.pending.remove(&object);
    }
}
