//! Running a user's command with its input and output streamed, through the guest agent alone. So it works on a node
//! whose network is broken, and survives a command that breaks it.
//!
//! The guest agent cannot stream, and loses data when it reads a pipe. So `exec.pl` runs the command, and each side
//! appends frames to a file in the guest's memory that the other reads. A frame is a letter, a length of four bytes,
//! and a payload. Neither side runs more than a mebibyte ahead, and what has been read is freed.
//!
//! | To the guest | | From the guest | |
//! |---|---|---|---|
//! | `i` | input | `o` | standard output |
//! | `z` | the end of the input | `e` | standard error |
//! | `a` | the bytes read so far, and a sign of life | `c` | credit for this many more bytes of input |
//! | `h` | the client has gone | | |

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use tokio::io::{AsyncRead, AsyncReadExt};

use super::{
    Error, Result,
    guest_agent::{GuestAgent, GuestFile, Output},
};
use crate::{api::ids, host::Context};

const RELAY: &str = include_str!("exec.pl");
const HEADER_BYTES: usize = 5;
const MAX_PAYLOAD_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 128 << 10;
/// What one command keeps in the agent's memory at most.
pub const BUFFER_BYTES: usize = 4 * READ_BYTES;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const SIGN_OF_LIFE_PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Output,
    Errors,
}

/// Where a command's output goes.
pub trait Sink {
    /// It also gets empty pieces, so that a client which has gone is noticed while the command prints nothing.
    fn send(&mut self, stream: Stream, bytes: Vec<u8>) -> impl Future<Output = io::Result<()>> + Send;
}

/// The host's end of the two files.
struct Channel<'a> {
    to_guest: GuestFile<'a>,
    from_guest: GuestFile<'a>,
    unparsed: Vec<u8>,
    read_bytes: u64,
    credit: usize,
}

impl Channel<'_> {
    async fn send(&self, kind: u8, payload: &[u8]) -> Result<()> {
        let frame = [&[kind][..], &(payload.len() as u32).to_be_bytes(), payload].concat();
        self.to_guest.write(&frame).await?;
        self.to_guest.flush().await
    }

    /// Sends `bytes` to the client, who may be a pager that reads nothing for hours. The relay must not give up meanwhile.
    async fn deliver(&self, sink: &mut impl Sink, stream: Stream, bytes: Vec<u8>) -> Result<()> {
        let mut sending = std::pin::pin!(sink.send(stream, bytes));
        loop {
            match tokio::time::timeout(SIGN_OF_LIFE_PERIOD, &mut sending).await {
                Ok(sent) => return Ok(sent.doing("send the output")?),
                Err(_) => self.send(b'a', self.read_bytes.to_string().as_bytes()).await?,
            }
        }
    }

    /// Passes on the output that has arrived. Returns how many bytes of frames that was.
    async fn receive(&mut self, sink: &mut impl Sink) -> Result<usize> {
        let new = self.from_guest.read_bytes(READ_BYTES).await?;
        self.read_bytes += new.len() as u64;
        self.unparsed.extend(&new);
        while let Some(&[kind, a, b, c, d]) = self.unparsed.first_chunk() {
            let length = u32::from_be_bytes([a, b, c, d]) as usize;
            if length > MAX_PAYLOAD_BYTES {
                return Err(Error::TooLarge { peer: "the guest", cause: format!("a frame has {length} bytes") });
            }
            if self.unparsed.len() < HEADER_BYTES + length {
                break;
            }
            let payload = Vec::from_iter(self.unparsed.drain(..HEADER_BYTES + length).skip(HEADER_BYTES));
            if kind == b'c' {
                self.credit = self.credit.saturating_add(String::from_utf8_lossy(&payload).parse().unwrap_or(0));
            } else {
                let stream = if kind == b'o' { Stream::Output } else { Stream::Errors };
                self.deliver(sink, stream, payload).await?;
            }
        }
        Ok(new.len())
    }

    /// Copies in both directions, until the relay has ended and all its output has been passed on.
    async fn copy(
        &mut self,
        input: &mut (impl AsyncRead + Unpin),
        sink: &mut impl Sink,
        has_ended: &AtomicBool,
    ) -> Result<()> {
        let (mut has_input, mut pause, mut buffer) = (true, FIRST_PAUSE, vec![0; MAX_PAYLOAD_BYTES]);
        let (mut acknowledged, mut last_sign) = (0, Instant::now());
        loop {
            let had_ended = has_ended.load(Ordering::Relaxed);
            let received = self.receive(sink).await?;
            if had_ended && received < READ_BYTES {
                return Ok(());
            }
            if self.read_bytes - acknowledged >= 2 * READ_BYTES as u64 || last_sign.elapsed() > SIGN_OF_LIFE_PERIOD {
                self.send(b'a', self.read_bytes.to_string().as_bytes()).await?;
                self.deliver(sink, Stream::Output, Vec::new()).await?;
                (acknowledged, last_sign) = (self.read_bytes, Instant::now());
            }
            pause = if received > 0 { Duration::ZERO } else { (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE) };
            let room = if has_input { self.credit.min(buffer.len()) } else { 0 };
            if room == 0 {
                tokio::time::sleep(pause).await;
            } else if let Ok(read) = tokio::time::timeout(pause, input.read(&mut buffer[..room])).await {
                let length = read.doing("read the input")?;
                self.send(if length == 0 { b'z' } else { b'i' }, &buffer[..length]).await?;
                (has_input, self.credit, pause) = (length > 0, self.credit - length, Duration::ZERO);
            }
        }
    }
}

/// Runs `command` as root. The result has its exit status, and any error of the relay itself.
///
/// If the client goes away, the command's process group gets SIGHUP, as at the end of an ssh session.
pub async fn run(
    guest: &GuestAgent,
    command: &[String],
    input: &mut (impl AsyncRead + Unpin),
    sink: &mut impl Sink,
) -> Result<Output> {
    let file = format!("/run/nestkube-exec-{}", ids::random(8));
    let (to_guest, from_guest) =
        (guest.create(&format!("{file}.in")).await?, guest.create(&format!("{file}.out")).await?);
    let mut channel = Channel { to_guest, from_guest, unparsed: Vec::new(), read_bytes: 0, credit: 0 };
    let (relay, has_ended) = ([&["perl".into(), "-".into(), file], command].concat(), AtomicBool::new(false));
    let running = async {
        let ran = guest.run(&relay, RELAY.as_bytes()).await;
        has_ended.store(true, Ordering::Relaxed);
        ran
    };
    let outcome = tokio::try_join!(running, channel.copy(input, sink, &has_ended)).map(|(ran, ())| ran);
    if !matches!(outcome, Err(Error::NoAnswer { .. })) {
        if outcome.is_err() {
            let _ = channel.send(b'h', &[]).await;
        }
        let _ = (channel.to_guest.close().await, channel.from_guest.close().await);
    }
    outcome
}
