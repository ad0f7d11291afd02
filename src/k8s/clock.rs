//! The host API's clock.
//!
//! The operator counts lifetimes and timeouts from times that other machines have stored: the API server's
//! `creationTimestamp`, and the statuses of an earlier leader. So every operator reads the time from the API server,
//! and a Node whose clock is wrong deletes nothing early.

use std::{sync::Mutex, time::Duration};

use k8s_openapi::jiff::fmt::rfc2822::DateTimeParser;
use kube::{Client, client::Body};

use super::controller::lock;
use crate::api::{SignedDuration, Timestamp};

const MEASURE_PERIOD: Duration = Duration::from_secs(30);
const MEASURE_TIMEOUT: Duration = Duration::from_secs(10);
/// A `Date` header has whole seconds.
const DATE_RESOLUTION: SignedDuration = SignedDuration::from_secs(1);
const WARN_OF_SKEW: SignedDuration = SignedDuration::from_secs(10);

/// How far the host API's clock is ahead of this machine's.
static OFFSET: Mutex<SignedDuration> = Mutex::new(SignedDuration::ZERO);

/// The host API's time if this process has called [`follow`], and else this machine's.
pub fn now() -> Timestamp {
    Timestamp::now() + *lock(&OFFSET)
}

/// An API server's time, from the `Date` header of a response. `None` if a proxy has removed that.
pub async fn server_time(client: &Client) -> kube::Result<Option<Timestamp>> {
    let request = http::Request::get("/version").body(Body::empty()).map_err(kube::Error::HttpError)?;
    let (response, body) = client.send(request).await?.into_parts();
    // The connection is reused only once the body is read.
    body.collect_bytes().await?;
    let date = response.headers.get(http::header::DATE);
    Ok(date.and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok()))
}

/// Sets [`now`] by the API server's clock, and keeps it in step for the life of the process.
pub async fn follow(client: &Client) {
    measure(client).await;
    let client = client.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(MEASURE_PERIOD).await;
            measure(&client).await;
        }
    });
}

async fn measure(client: &Client) {
    let sent = Timestamp::now();
    let Ok(Ok(Some(date))) = tokio::time::timeout(MEASURE_TIMEOUT, server_time(client)).await else {
        return tracing::debug!("cannot read the host API's clock");
    };
    let mut offset = lock(&OFFSET);
    let corrected = corrected_offset(*offset, sent, date, Timestamp::now());
    if (corrected - *offset).abs() > WARN_OF_SKEW {
        let host_api_ahead_seconds = corrected.as_secs();
        tracing::warn!(host_api_ahead_seconds, "this machine's clock and the host API's have moved against each other");
    }
    *offset = corrected;
}

/// The offset nearest to `offset` that agrees with a `date` which the server wrote between `sent` and `received`.
/// A slow response therefore changes nothing, and neither does a clock that is right.
fn corrected_offset(offset: SignedDuration, sent: Timestamp, date: Timestamp, received: Timestamp) -> SignedDuration {
    offset.max(date.duration_since(received)).min(date.duration_since(sent) + DATE_RESOLUTION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_offset_follows_skew_in_either_direction_but_not_a_slow_response() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (case, before, sent, date, received, after) in [
            ("the clocks agree", 0, 1000, 1000, 1000, 0),
            ("a slow response", 0, 1000, 1001, 1009, 0),
            ("the server is ahead", 0, 1000, 1360, 1000, 360),
            ("the server is behind", 0, 1000, 640, 1000, -359),
            ("a slow response of a server that is ahead", 360, 1000, 1361, 1009, 360),
            ("this machine's clock has been set right", -360, 1000, 1000, 1000, 0),
        ] {
            let offset = corrected_offset(SignedDuration::from_secs(before), at(sent), at(date), at(received));
            assert_eq!(offset.as_secs(), after, "{case}");
        }
    }
}
