//! Limits on the responses of an API server that a tenant controls.
//!
//! A decoded object takes hundreds of times the two bytes of `{}`, so values are counted as well as bytes. They are
//! counted by their punctuation, also inside strings, before anything is decoded.

use axum::body::{Body, Bytes};
use futures::StreamExt;
use http::{Request, Response};
use tower::BoxError;

const MAX_BYTES: usize = 8 << 20;
const MAX_OBJECTS_AND_LISTS: usize = 50_000;
const MAX_VALUES: usize = 500_000;

/// A request extension that lowers the limit on the size of the response.
#[derive(Clone, Copy)]
pub struct MaxBytes(pub usize);

/// The error for a response that exceeds a limit.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct TooLarge(pub String);

impl TooLarge {
    /// Finds a `TooLarge` among the causes of `error`.
    pub fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |error| error.source()).find_map(|cause| cause.downcast_ref()).cloned()
    }
}

/// The limits on one response, or on one event of a watch.
pub struct Budget {
    max_bytes: usize,
    is_watch: bool,
    used: Used,
}

#[derive(Default)]
struct Used {
    bytes: usize,
    objects_and_lists: usize,
    values: usize,
}

impl Budget {
    pub fn of<B>(request: &Request<B>) -> Self {
        Self {
            max_bytes: request.extensions().get().map_or(MAX_BYTES, |MaxBytes(bytes)| *bytes),
            is_watch: request.uri().query().is_some_and(|query| query.split('&').any(|it| it == "watch=true")),
            used: Used::default(),
        }
    }

    /// Makes the response's body fail with [`TooLarge`] as soon as it is over budget.
    pub fn enforce(mut self, response: Response<Body>) -> Response<Body> {
        // A refused watch is read as a whole.
        self.is_watch &= response.status().is_success();
        let charge = move |chunk: Result<Bytes, axum::Error>| -> Result<Bytes, BoxError> {
            let chunk = chunk?;
            self.charge(&chunk)?;
            Ok(chunk)
        };
        response.map(|body| Body::from_stream(body.into_data_stream().map(charge)))
    }

    fn charge(&mut self, chunk: &[u8]) -> Result<(), TooLarge> {
        for byte in chunk {
            self.used.bytes += 1;
            match byte {
                b'{' | b'[' => self.used.objects_and_lists += 1,
                b',' => self.used.values += 1,
                b'\n' if self.is_watch => {
                    self.check()?;
                    self.used = Used::default();
                }
                _ => {}
            }
        }
        self.check()
    }

    fn check(&self) -> Result<(), TooLarge> {
        // The message is the same whichever limit is met first, since that depends on how the response is split into chunks.
        let Used { bytes, objects_and_lists, values } = self.used;
        if bytes <= self.max_bytes && objects_and_lists <= MAX_OBJECTS_AND_LISTS && values <= MAX_VALUES {
            return Ok(());
        }
        Err(TooLarge(format!(
            "a response has over {} KiB, {MAX_OBJECTS_AND_LISTS} JSON objects and lists, or {MAX_VALUES} values",
            self.max_bytes >> 10
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_objects_and_values_are_limited_for_each_response_or_each_event_of_a_watch() {
        let fits = |path: &str, chunk: &str, times: usize| {
            let mut budget = Budget::of(&Request::get(path).body(()).unwrap());
            let chunk = chunk.repeat(1000);
            (0..times).all(|_| budget.charge(chunk.as_bytes()).is_ok())
        };
        for (chunk, most) in [("{}\n", 50), ("0,\n", 500), ("fifteen letters\n", 524)] {
            assert!(fits("/pods", chunk, most) && !fits("/pods", chunk, most + 1), "{chunk}");
            assert!(fits("/pods?&watch=true", chunk, most + 1), "{chunk}");
        }
        assert!(!fits("/pods?&watch=true", "{}", 51));
    }
}
