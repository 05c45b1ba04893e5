//! On which processor a caller wakes.
//!
//! A call that finds the interceptor asleep brings it to the caller's processor, and the answer can hand that processor
//! straight back. That is quickest for one caller, but would pile the jobs of a parallel build up on one processor.

use std::time::{Duration, Instant};

/// How long callers count as running side by side after they were last seen to.
const CROWDED_FOR: Duration = Duration::from_millis(4);

/// So many calls in a row, each so soon after the last, are a burst.
const BURST: (u32, Duration) = (64, Duration::from_millis(1));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Traffic {
    Plain,
    /// Callers run side by side.
    Crowd,
    /// One caller does little but make calls.
    Burst,
}

#[derive(Default)]
pub(super) struct WakePolicy {
    /// The latest callers, newest first.
    callers: [i32; 8],
    /// The last one that came back after another, and when.
    returned: Option<(i32, Instant)>,
    crowded_until: Option<Instant>,
    /// The length of the newest caller's row of calls, and when the last came.
    row: Option<(u32, Instant)>,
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
        let row = self.row.filter(|&(_, then)| place == Some(0) && now < then + BURST.1);
        let (length, _) = *self.row.insert((row.map_or(1, |(length, _)| length.saturating_add(1)), now));
        match self.crowded_until {
            Some(until) if now < until => Traffic::Crowd,
            _ if length > BURST.0 => Traffic::Burst,
            _ => Traffic::Plain,
        }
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

    #[test]
    fn a_burst_starts_late_and_ends_with_a_pause_or_another_caller() {
        for (thread, pause) in [(1, BURST.1), (2, Duration::ZERO)] {
            let (mut policy, now) = (WakePolicy::default(), Instant::now());
            assert!((0..BURST.0).all(|_| policy.traffic(1, now) == Traffic::Plain));
            assert_eq!(policy.traffic(1, now), Traffic::Burst);
            assert_eq!(policy.traffic(thread, now + pause), Traffic::Plain);
        }
    }
}
