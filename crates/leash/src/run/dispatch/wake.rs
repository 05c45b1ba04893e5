//! On which processor a caller wakes.
//!
//! A call that finds the interceptor asleep brings it to the caller's processor, and the answer can hand that processor
//! straight back. That is quickest for one caller, but would pile the jobs of a parallel build up on one processor.

use std::time::{Duration, Instant};

/// How long callers count as running side by side after they were last seen to.
const CROWDED_FOR: Duration = Duration::from_millis(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Traffic {
    Plain,
    /// Callers run side by side.
    Crowd,
}

#[derive(Default)]
pub(super) struct WakePolicy {
    /// The latest callers, newest first.
    callers: [i32; 8],
    /// The last one that came back after another, and when.
    returned: Option<(i32, Instant)>,
    crowded_until: Option<Instant>,
}

impl WakePolicy {
    /// Takes note of a call. Callers run side by side if two come back after others. Where programs run one after the
    /// other, only their parent does.
    pub(super) fn traffic(&mut self, thread: i32, now: Instant) -> Traffic {
        let place = self.callers.iter().position(|&caller| caller == thread);
        if place.is_some_and(|place| place > 0)
            && let Some((other, then)) = self.returned.replace((thread, now))
            && other != thread
            && now < then + CROWDED_FOR
        {
            self.crowded_until = Some(now + CROWDED_FOR);
        }
        let last = place.unwrap_or(self.callers.len() - 1);
        self.callers[..=last].rotate_right(1);
        self.callers[0] = thread;
        if self.crowded_until.is_some_and(|until| now < until) { Traffic::Crowd } else { Traffic::Plain }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_callers_that_interleave_are_a_crowd() {
        let (mut policy, now) = (WakePolicy::default(), Instant::now());
        assert!(
            (2..100).flat_map(|child| [1, child, child]).all(|thread| policy.traffic(thread, now) == Traffic::Plain)
        );
        assert_eq!(policy.traffic(97, now), Traffic::Crowd);
        assert_eq!(policy.traffic(97, now + CROWDED_FOR / 2), Traffic::Crowd);
        assert_eq!(policy.traffic(97, now + CROWDED_FOR), Traffic::Plain);
    }
}
