//! The `rate-limit` node.

use std::time::Instant;

use leash::net::http::StatusCode;
use leash::net::http::header::RETRY_AFTER;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Build, Context, Exit, Failure, NodeType, Refusal};
use crate::lock;
use crate::policy::http::exchange::Exchange;

const LIMITED: &str = "limited";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Config {
    /// The lasting rate, above 0. It may be a fraction: ten a minute is 0.167.
    requests_per_second: f64,
    /// How many may come at once. Default: one second's worth, and at least 1.
    #[schemars(range(min = 1))]
    burst: Option<u32>,
}

pub(super) struct RateLimit {
    rate: f64,
    burst: f64,
}

/// How many requests could pass at one moment.
#[derive(Debug)]
pub(crate) struct Bucket {
    tokens: f64,
    at: Instant,
}

impl NodeType for RateLimit {
    type Config = Config;
    const NAME: &str = "rate-limit";
    const ABOUT: &str = "Lets requests on at a steady rate, with a burst; else 429.";
    const OUTCOMES: &[&str] = &[LIMITED];

    fn build(config: Config, build: &mut Build<'_>) -> Option<Self> {
        let rate = config.requests_per_second;
        if rate <= 0.0 {
            build.fault("requests_per_second", "must be above 0");
        }
        Some(Self { rate, burst: config.burst.map_or(rate.ceil(), f64::from) })
    }

    async fn run(&self, _: &mut Exchange, context: &Context<'_>) -> Result<Exit, Failure> {
        let mut buckets = lock(&context.shared_state.buckets);
        let (key, now) = ((context.policy.to_owned(), context.node.to_owned()), Instant::now());
        let bucket = buckets.entry(key).or_insert(Bucket { tokens: self.burst, at: now });
        let Err(wait) = self.take(bucket, now) else { return Ok(Exit::Success) };
        let reason = format!("it allows {} requests a second, in bursts of {}", self.rate, self.burst);
        let mut refusal = Refusal::new(StatusCode::TOO_MANY_REQUESTS, reason);
        refusal.headers.insert(RETRY_AFTER, wait.into());
        Ok(Exit::Refused(LIMITED, refusal))
    }
}

impl RateLimit {
    /// The error is the number of seconds until there is a token.
    fn take(&self, bucket: &mut Bucket, now: Instant) -> Result<(), u64> {
        let tokens = (bucket.tokens + now.duration_since(bucket.at).as_secs_f64() * self.rate).min(self.burst);
        *bucket = Bucket { tokens: if tokens >= 1.0 { tokens - 1.0 } else { tokens }, at: now };
        if tokens >= 1.0 { Ok(()) } else { Err(((1.0 - tokens) / self.rate).ceil() as u64) }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_bucket_refills_at_its_rate_and_never_past_its_burst() {
        let (limit, start) = (RateLimit { rate: 0.25, burst: 2.0 }, Instant::now());
        let mut bucket = Bucket { tokens: 2.0, at: start };
        let taken =
            [0, 0, 0, 1, 4, 4, 900, 900, 900].map(|at| limit.take(&mut bucket, start + Duration::from_secs(at)));
        assert_eq!(taken, [Ok(()), Ok(()), Err(4), Err(3), Ok(()), Err(4), Ok(()), Ok(()), Err(4)]);
    }
}
