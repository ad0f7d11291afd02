//! TCP connections with keepalive, for ureq, which sets no socket options.
//!
//! A watch only reads. Without keepalive it would never notice that its connection is gone, as each is in a fork or a
//! resumed cluster, and would miss every change from then on.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use rustix::net::sockopt;
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const PROBE_PERIOD: Duration = Duration::from_secs(3);

/// Connects to one address.
#[derive(Debug)]
pub struct Keepalive(pub SocketAddr);

#[derive(Debug)]
pub struct Connection {
    stream: TcpStream,
    buffers: LazyBuffers,
}

impl Connector for Keepalive {
    type Out = Connection;

    fn connect(&self, details: &ConnectionDetails<'_>, _: Option<()>) -> Result<Option<Connection>, ureq::Error> {
        let stream = TcpStream::connect_timeout(&self.0, CONNECT_TIMEOUT)?;
        stream.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&stream, true)
            .and_then(|()| sockopt::set_tcp_keepidle(&stream, PROBE_PERIOD))
            .and_then(|()| sockopt::set_tcp_keepintvl(&stream, PROBE_PERIOD))
            .map_err(std::io::Error::from)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Connection { stream, buffers }))
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.set_write_timeout(timeout.not_zero().map(|left| *left))?;
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.set_read_timeout(timeout.not_zero().map(|left| *left))?;
        let amount = self.stream.read(self.buffers.input_append_buf()).map_err(|error| match error.kind() {
            std::io::ErrorKind::WouldBlock => ureq::Error::Timeout(timeout.reason),
            _ => error.into(),
        })?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// An idle connection is usable as long as there is nothing to read, not even its end.
    fn is_open(&mut self) -> bool {
        let flags = rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT;
        rustix::net::recv(&self.stream, &mut [0; 1], flags).is_err_and(|error| error == rustix::io::Errno::AGAIN)
    }
}
