//! One attempt at a step: a request goes out, and its stream of events becomes a reply.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use kimbho_store::Reply;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Response, Url};
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::http::{self, Connection};
use super::trouble::{Kind, Trouble};
use super::wire::{Decoder, Options, REPLY_LIMIT};
use super::{Progress, Request};

/// Several times what the longest replies take, at one token an event.
const STREAM_LIMIT: usize = 256 << 20;
/// Enough to tell a stream from anything else.
const TELLING_BYTES: usize = 16;
/// How long the end of a body is awaited after its last event, so that the connection can be reused.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

pub(super) async fn attempt(
    connection: &Connection,
    url: &Url,
    idle_limit: Duration,
    options: &Options<'_>,
    request: &Request<'_>,
    progress: &mut (dyn FnMut(Progress) + Send),
) -> Result<Reply, Trouble> {
    let body = options
        .encode(request)
        .map_err(|error| Trouble::new(Kind::Refused, error.to_string()))?;
    let sending = connection
        .client
        .post(url.clone())
        .header(CONTENT_TYPE, "application/json")
        .header(ACCEPT, "text/event-stream")
        .headers(connection.headers.clone())
        .body(body)
        .send();
    let patience = Patience { url, idle_limit };
    let mut response = patience.wait(sending).await?;
    let mut decoder = Decoder::new(options, progress);

    let status = response.status();
    let (mut start, mut received) = (Vec::new(), 0);
    while status.is_success()
        && start.len() < TELLING_BYTES
        && let Some(chunk) = patience.wait(response.chunk()).await?
    {
        received += chunk.len();
        if received > REPLY_LIMIT {
            return Err(Trouble::too_long("the reply", REPLY_LIMIT));
        }
        // A gateway keeps the line open with blanks, which tell nothing.
        start.extend_from_slice(if start.is_empty() {
            chunk.trim_ascii_start()
        } else {
            &chunk
        });
    }
    if status.is_success() && is_stream(&response, &start) {
        read_events(start.into(), &mut response, patience, &mut decoder).await?;
        tokio::spawn(timeout(DRAIN_LIMIT, http::body(response, REPLY_LIMIT)));
        return decoder.finish();
    }

    let (headers, mut body) = (response.headers().clone(), start);
    let rest = patience.wait(http::body(response, REPLY_LIMIT)).await;
    if !status.is_success() {
        // The status is worth more than the words that came with it.
        let words = rest.unwrap_or_default();
        return Err(Trouble::of_response(url, status, &headers, &words));
    }
    body.extend(rest?);
    if body.len() > REPLY_LIMIT {
        return Err(Trouble::too_long("the reply", REPLY_LIMIT));
    }
    match decoder.whole(&body)? {
        true => decoder.finish(),
        false => Err(Trouble::of_response(url, status, &headers, &body)),
    }
}

/// How long the server at `url` may stay silent.
#[derive(Clone, Copy)]
struct Patience<'a> {
    url: &'a Url,
    idle_limit: Duration,
}

impl Patience<'_> {
    async fn wait<T>(self, next: impl Future<Output = reqwest::Result<T>>) -> Result<T, Trouble> {
        let Self { url, idle_limit } = self;
        timeout(idle_limit, next)
            .await
            .map_err(|_| Trouble::passing(format!("the server sent nothing for {idle_limit:?}")))?
            .map_err(|error| Trouble::of_transport(url, error))
    }
}

/// Feeds `decoder` the stream that began with `start`, until its last event.
async fn read_events(
    start: Bytes,
    response: &mut Response,
    patience: Patience<'_>,
    decoder: &mut Decoder<'_>,
) -> Result<(), Trouble> {
    let (in_stream, in_event) = (&AtomicUsize::new(0), &AtomicUsize::new(0));
    let counted = |chunk: Bytes| {
        if in_event.fetch_add(chunk.len(), Relaxed) > REPLY_LIMIT {
            Err(Trouble::too_long("an event of the reply", REPLY_LIMIT))
        } else if in_stream.fetch_add(chunk.len(), Relaxed) > STREAM_LIMIT {
            Err(Trouble::too_long("the reply's stream", STREAM_LIMIT))
        } else {
            Ok(chunk)
        }
    };
    let mut interruption = None;
    let state = (response, &mut interruption);
    let chunks = stream::unfold(state, |(response, interruption)| async move {
        let chunk = patience.wait(response.chunk()).await.transpose()?;
        match chunk.and_then(counted) {
            Ok(chunk) => return Some((chunk, (response, interruption))),
            Err(trouble) => *interruption = Some(trouble),
        }
        None
    });
    // Some servers close without the blank line that ends their last event.
    let chunks = stream::iter([start])
        .chain(chunks)
        .chain(stream::iter([Bytes::from_static(b"\n\n")]))
        .map(Ok::<_, std::convert::Infallible>);
    let mut outcome = Ok(());
    {
        let mut events = std::pin::pin!(SseByteStream::new(chunks));
        while outcome.is_ok()
            && !decoder.is_closed()
            && let Some(event) = events.next().await
        {
            in_event.store(0, Relaxed);
            outcome = event
                .map_err(|error| Trouble::passing(format!("the stream is garbled: {error}")))
                .and_then(|event| decoder.event(event.data.as_deref().unwrap_or_default()));
        }
    }
    match interruption {
        Some(trouble) if !decoder.is_finished() => Err(trouble),
        Some(_) => Ok(()),
        None => outcome,
    }
}

/// Servers mislabel both streams and web pages, so the first bytes count for more than the label.
fn is_stream(response: &Response, start: &[u8]) -> bool {
    let label = response
        .headers()
        .get(CONTENT_TYPE)
        .map_or(&[][..], |label| label.as_bytes());
    match start {
        [b'<' | b'{' | b'[', ..] => false,
        [] | [b':', ..] => true,
        start => {
            start.starts_with(b"data:")
                || start.starts_with(b"event:")
                || label.starts_with(b"text/event-stream")
        }
    }
}
