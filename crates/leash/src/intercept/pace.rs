//! Whether the interceptor and its caller should take turns on one processor.
//!
//! Handing the processor over halves the cost of a call. But it also wakes each caller where the interceptor runs, so
//! the jobs of a parallel build would pile up on one processor while the others stand idle.

use std::time::{Duration, Instant};

use crate::procfs;

/// How long callers keep their own processors after two were seen at work.
const APART_FOR: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Pace {
    /// The latest callers, newest first.
    callers: [i32; 3],
    apart_until: Option<Instant>,
}

impl Pace {
    /// Takes note of a call. Says whether to hand the processor over from now on, if that changes.
    pub(super) fn note(&mut self, thread: i32) -> Option<bool> {
        self.note_with(thread, Instant::now, procfs::is_running)
    }

    fn note_with(&mut self, thread: i32, now: impl Fn() -> Instant, is_running: impl Fn(i32) -> bool) -> Option<bool> {
        let is_new = self.callers[0] != thread;
        if is_new {
            let place = self.callers.iter().position(|&known| known == thread).unwrap_or(self.callers.len() - 1);
            self.callers[..=place].rotate_right(1);
            self.callers[0] = thread;
        }
        if !self.apart_until.map_or(is_new, |until| now() >= until) {
            return None;
        }
        let was_apart = self.apart_until.is_some();
        let is_apart = self.callers[1..].iter().any(|&other| other != 0 && is_running(other));
        self.apart_until = is_apart.then(|| now() + APART_FOR);
        (is_apart != was_apart).then_some(!is_apart)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_are_kept_apart_only_while_another_is_at_work() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut call = |thread, millis, running: &[i32]| {
            pace.note_with(thread, || start + Duration::from_millis(millis), |other| running.contains(&other))
        };
        assert_eq!([call(1, 0, &[]), call(2, 1, &[]), call(3, 2, &[])], [None; 3]);
        assert_eq!(call(4, 3, &[3]), Some(false));
        assert_eq!([call(3, 4, &[]), call(3, 60, &[4]), call(3, 100, &[])], [None; 3]);
        assert_eq!(call(3, 120, &[]), Some(true));
    }
}
