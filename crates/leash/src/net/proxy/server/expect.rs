//! `Expect: 100-continue`, which is for the server to answer and not for the proxy (RFC 9110, section 10.1.1).
//!
//! Reading a client's body is what tells that client to go on. So the body is left unread until the server agrees.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::body::{Body as HttpBody, Bytes, Frame, SizeHint};
use hyper::header::EXPECT;
use hyper::{Request, StatusCode};
use tokio::sync::Notify;

use crate::net::Body;

/// Some servers never agree. Clients wait this long for them too.
const PATIENCE: Duration = Duration::from_secs(1);

struct Withheld {
    body: Body,
    /// `None` once the body may go.
    wait: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

/// Holds the body of a request that expects it back, until the server says to continue.
pub(super) fn pass_on(mut request: Request<Body>) -> Request<Body> {
    let expects = request.headers().get(EXPECT).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"100-continue"));
    if !expects {
        return request;
    }
    let agreed = Arc::new(Notify::new());
    let agree = agreed.clone();
    hyper::ext::on_informational(&mut request, move |response| {
        if response.status() == StatusCode::CONTINUE {
            agree.notify_one();
        }
    });
    let wait = Box::pin(async move { _ = tokio::time::timeout(PATIENCE, agreed.notified()).await });
    request.map(|body| Body::new(Withheld { body, wait: Some(wait) }))
}

impl HttpBody for Withheld {
    type Data = Bytes;
    type Error = <Body as HttpBody>::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if let Some(wait) = &mut self.wait {
            ready!(wait.as_mut().poll(cx));
            self.wait = None;
        }
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
