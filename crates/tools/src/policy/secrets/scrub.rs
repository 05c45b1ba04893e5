//! Removes secrets from bytes, also from a stream in which one is split across chunks.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame};
use leash::net::Body;
use leash::net::http::{HeaderMap, HeaderValue};
use memchr::memmem::Finder;

use super::REDACTED;

#[derive(Default)]
pub(crate) struct Scrubber {
    /// The longest first, so that it wins where two start together.
    secrets: Vec<Finder<'static>>,
}

impl fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrubber").finish_non_exhaustive()
    }
}

impl Scrubber {
    pub(crate) fn add(&mut self, secret: &str) {
        if !secret.is_empty() && self.secrets.iter().all(|known| known.needle() != secret.as_bytes()) {
            let at = self.secrets.partition_point(|known| known.needle().len() >= secret.len());
            self.secrets.insert(at, Finder::new(secret).into_owned());
        }
    }

    fn longest(&self) -> usize {
        self.secrets.first().map_or(0, |secret| secret.needle().len())
    }

    pub(crate) fn bytes(&self, input: Bytes) -> Bytes {
        self.settle(input, true).0
    }

    pub(crate) fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(Bytes::copy_from_slice(text.as_bytes()))).into_owned()
    }

    /// Also drops a header whose name is a secret, which has lost its case on the way.
    pub(crate) fn headers(&self, headers: &mut HeaderMap) {
        let lowered: Vec<_> = self.secrets.iter().map(|secret| secret.needle().to_ascii_lowercase()).collect();
        let is_secret =
            |name: &str| lowered.iter().any(|secret| memchr::memmem::find(name.as_bytes(), secret).is_some());
        let named: Vec<_> = headers.keys().filter(|name| is_secret(name.as_str())).cloned().collect();
        named.iter().for_each(|name| _ = headers.remove(name));
        for value in headers.values_mut() {
            let clean = self.bytes(Bytes::copy_from_slice(value.as_bytes()));
            *value = HeaderValue::from_maybe_shared(clean).unwrap_or(HeaderValue::from_static(REDACTED));
        }
    }

    pub(crate) fn stream(self, body: Body) -> Body {
        if body.is_end_stream() {
            body
        } else {
            Body::new(Scrubbed { body: Some(body), scrubber: self, open: Bytes::new() })
        }
    }

    /// The clean start of `input`, and the end that may yet turn out to begin a secret.
    pub(crate) fn settle(&self, input: Bytes, is_last: bool) -> (Bytes, Bytes) {
        let begins_secret = |at: &usize| {
            let rest = &input[*at..];
            self.secrets.iter().any(|secret| secret.needle().len() > rest.len() && secret.needle().starts_with(rest))
        };
        // Only a true beginning is held back, so that a stream of events is not delayed.
        let open_from = |done: usize| {
            let mut tail = input.len().saturating_sub(self.longest()).max(done)..input.len();
            if is_last { input.len() } else { tail.find(begins_secret).unwrap_or(input.len()) }
        };
        let mut next: Vec<_> = self.secrets.iter().map(|secret| secret.find(&input)).collect();
        let (mut clean, mut done, mut open) = (Vec::new(), 0, open_from(0));
        while let Some((at, which)) = next.iter().zip(0..).filter_map(|(at, which)| Some(((*at)?, which))).min()
            && at < open
        {
            clean.extend_from_slice(&input[done..at]);
            clean.extend_from_slice(REDACTED.as_bytes());
            done = at + self.secrets[which].needle().len();
            if done > open {
                open = open_from(done);
            }
            for (at, secret) in next.iter_mut().zip(&self.secrets).filter(|(at, _)| at.is_some_and(|at| at < done)) {
                *at = secret.find(&input[done..]).map(|found| done + found);
            }
        }
        if done == 0 {
            return (input.slice(..open), input.slice(open..));
        }
        clean.extend_from_slice(&input[done..open]);
        (clean.into(), input.slice(open..))
    }
}

struct Scrubbed {
    /// None once it has ended.
    body: Option<Body>,
    scrubber: Scrubber,
    open: Bytes,
}

impl HttpBody for Scrubbed {
    type Data = Bytes;
    type Error = <Body as HttpBody>::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        while let Some(body) = &mut self.body {
            let input = match ready!(Pin::new(body).poll_frame(cx)).transpose()?.map(Frame::into_data) {
                Some(Ok(data)) if self.open.is_empty() => data,
                Some(Ok(data)) => [&self.open[..], &data].concat().into(),
                // Trailers are one more place for an echo.
                Some(Err(_)) => continue,
                None => {
                    self.body = None;
                    self.open.clone()
                }
            };
            let (clean, open) = self.scrubber.settle(input, self.body.is_none());
            self.open = open;
            if !clean.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(clean))));
            }
        }
        Poll::Ready(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubber() -> Scrubber {
        let mut scrubber = Scrubber::default();
        ["abab", "ababc", "xyx"].into_iter().for_each(|secret| scrubber.add(secret));
        scrubber
    }

    #[test]
    fn chunks_of_any_size_give_what_the_whole_gives() {
        let (scrubber, text) = (scrubber(), "aababc abab xyxyx ababab aba");
        let whole = scrubber.text(text);
        assert_eq!(whole, "a<redacted> <redacted> <redacted>yx <redacted>ab aba");
        for size in 1..text.len() {
            let (mut clean, mut open) = (Vec::new(), Bytes::new());
            for chunk in text.as_bytes().chunks(size) {
                let settled = scrubber.settle([&open, chunk].concat().into(), false);
                clean.extend(settled.0);
                open = settled.1;
            }
            clean.extend(scrubber.bytes(open));
            assert_eq!(clean, whole.as_bytes(), "in chunks of {size}");
        }
    }

    #[test]
    fn only_the_beginning_of_a_secret_is_held_back() {
        assert_eq!(scrubber().settle("data: 1\n\n".into(), false), ("data: 1\n\n".into(), "".into()));
        assert_eq!(scrubber().settle("1 ab".into(), false), ("1 ".into(), "ab".into()));
    }
}
