//! Relaying between two TCP connections without copying their data out of the kernel.
//!
//! That needs a pipe. A connection has one only while data is on its way, since thousands may be open and idle.

use std::{
    cell::RefCell,
    io,
    os::fd::{AsFd, OwnedFd},
};

use rustix::{
    net::Shutdown,
    pipe::{PipeFlags, SpliceFlags},
};
use tokio::{io::Interest, net::TcpStream};

const PIPE_BYTES: usize = 1 << 20;
const MAX_SPARE_PIPES: usize = 8;

/// The ends to read from and to write to.
type Pipe = (OwnedFd, OwnedFd);

thread_local! {
    /// They are all empty.
    static SPARE_PIPES: RefCell<Vec<Pipe>> = const { RefCell::new(Vec::new()) };
}

fn empty_pipe() -> io::Result<Pipe> {
    if let Some(spare) = SPARE_PIPES.with_borrow_mut(Vec::pop) {
        return Ok(spare);
    }
    let pipe = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    // The kernel limits the size of a user's pipes together. A smaller one is only slower.
    let _ = rustix::pipe::fcntl_setpipe_size(&pipe.1, PIPE_BYTES);
    Ok(pipe)
}

fn splice(from: impl AsFd, to: impl AsFd, most: usize) -> io::Result<usize> {
    Ok(rustix::pipe::splice(from, None, to, None, most, SpliceFlags::MOVE | SpliceFlags::NONBLOCK)?)
}

async fn one_way(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    loop {
        from.readable().await?;
        let pipe = empty_pipe()?;
        let mut unsent = match from.try_io(Interest::READABLE, || splice(from, &pipe.1, PIPE_BYTES)) {
            Ok(0) => return Ok(rustix::net::shutdown(to, Shutdown::Write)?),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            received => received?,
        };
        while unsent > 0 {
            unsent -= to.async_io(Interest::WRITABLE, || splice(&pipe.0, to, unsent)).await?;
        }
        SPARE_PIPES.with_borrow_mut(|spare| spare.extend((spare.len() < MAX_SPARE_PIPES).then_some(pipe)));
        // One busy connection must not keep the thread from the others.
        tokio::task::consume_budget().await;
    }
}

/// Relays both ways until both directions have ended.
pub async fn both_ways(first: &TcpStream, second: &TcpStream) -> io::Result<()> {
    tokio::try_join!(one_way(first, second), one_way(second, first)).map(drop)
}
