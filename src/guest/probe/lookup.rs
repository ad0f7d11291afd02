//! One DNS lookup as a pod would make it, repeated so that a lost packet does not count as a failure.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use hickory_proto::{
    op::{Message, Query, ResponseCode},
    rr::{Name, RData, RecordType},
};

use super::protocol::{Lookup, LookupResult, Outcome};

const TRIES: usize = 3;
/// A new try starts this long after the last, even if that one was rejected. It keeps waiting: a slow answer still counts.
const STAGGER: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(3);

/// The pod's view of DNS.
pub struct Resolver {
    pub server: Option<Ipv4Addr>,
    pub port: u16,
    pub search: Vec<String>,
}

impl Resolver {
    pub fn from_resolv_conf(text: &[u8]) -> Self {
        let (config, _) = resolv_conf::Config::parse_with_errors(text);
        let server = config.nameservers.iter().find_map(|server| match server {
            resolv_conf::ScopedIp::V4(address) => Some(*address),
            resolv_conf::ScopedIp::V6(..) => None,
        });
        Self { server, port: 53, search: config.get_last_search_or_domain().cloned().collect() }
    }

    pub fn run(&self, lookup: &Lookup) -> LookupResult {
        let began = Instant::now();
        let outcome = self.search(lookup);
        LookupResult { outcome, micros: began.elapsed().as_micros() as u64 }
    }

    fn search(&self, lookup: &Lookup) -> Outcome {
        let Some(server) = lookup.server.or(self.server) else {
            return Outcome::Unreachable("resolv.conf names no server".into());
        };
        let server = SocketAddr::from((server, self.port));
        for domain in self.search.iter().filter(|_| !lookup.name.ends_with('.')) {
            match with_retries(server, &format!("{}.{domain}", lookup.name), lookup.tcp) {
                Outcome::Refusal(code) if code == code_name(ResponseCode::NXDomain) => {}
                outcome => return outcome,
            }
        }
        with_retries(server, &lookup.name, lookup.tcp)
    }
}

fn code_name(code: ResponseCode) -> String {
    format!("{code:?}").to_uppercase()
}

fn with_retries(server: SocketAddr, name: &str, tcp: bool) -> Outcome {
    let (sender, results) = mpsc::channel::<io::Result<Outcome>>();
    let mut last_error = io::Error::from(io::ErrorKind::TimedOut);
    for (number, sender) in (1..).zip(vec![sender; TRIES]) {
        let (name, began) = (name.to_owned(), Instant::now());
        thread::spawn(move || sender.send(ask(server, &name, tcp)));
        // The last wait ends when every try has dropped its sender.
        let wait = if number < TRIES { STAGGER } else { Duration::MAX };
        while let Ok(result) = results.recv_timeout(wait.saturating_sub(began.elapsed())) {
            match result {
                Ok(outcome) => return outcome,
                Err(error) => last_error = error,
            }
        }
    }
    Outcome::Unreachable(match last_error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "timed out".into(),
        _ => last_error.to_string(),
    })
}

fn ask(server: SocketAddr, name: &str, tcp: bool) -> io::Result<Outcome> {
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(Name::from_ascii(name).map_err(io::Error::other)?, RecordType::A));
    let bytes = query.to_vec().map_err(io::Error::other)?;
    let reply = if tcp { over_tcp(server, &bytes)? } else { over_udp(server, &bytes)? };
    let reply = Message::from_vec(&reply).map_err(io::Error::other)?;
    if reply.metadata.id != query.metadata.id {
        return Err(io::Error::other("the reply is to another query"));
    }
    if reply.metadata.truncation && !tcp {
        return ask(server, name, true);
    }
    if reply.metadata.response_code != ResponseCode::NoError {
        return Ok(Outcome::Refusal(code_name(reply.metadata.response_code)));
    }
    let addresses = reply.answers.iter().filter_map(|record| match &record.data {
        RData::A(address) => Some(address.0),
        _ => None,
    });
    Ok(Outcome::Addresses(addresses.collect()))
}

fn over_udp(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.connect(server)?;
    socket.send(query)?;
    let mut reply = vec![0; 4096];
    let length = socket.recv(&mut reply)?;
    reply.truncate(length);
    Ok(reply)
}

fn over_tcp(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect_timeout(&server, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(&[&(query.len() as u16).to_be_bytes(), query].concat())?;
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let mut reply = vec![0; usize::from(u16::from_be_bytes(length))];
    stream.read_exact(&mut reply)?;
    Ok(reply)
}

#[cfg(test)]
mod tests {
    use hickory_proto::rr::Record;

    use super::*;

    const ANSWER: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);

    /// A resolver whose server drops the first `lost` packets, and knows one name.
    fn resolver(lost: usize) -> Resolver {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let port = socket.local_addr().unwrap().port();
        thread::spawn(move || {
            let mut packet = [0; 512];
            for seen in 0.. {
                let (length, from) = socket.recv_from(&mut packet).unwrap();
                let mut reply = Message::from_vec(&packet[..length]).unwrap().into_response();
                let name = reply.queries[0].name.clone();
                if name.to_ascii() == "kubernetes.default.svc.cluster.local." {
                    reply.add_answer(Record::from_rdata(name, 5, RData::A(ANSWER.into())));
                } else {
                    reply.metadata.response_code = ResponseCode::NXDomain;
                }
                if seen >= lost {
                    socket.send_to(&reply.to_vec().unwrap(), from).unwrap();
                }
            }
        });
        let text = b"search kube-system.svc.cluster.local svc.cluster.local\nnameserver 127.0.0.1\noptions ndots:5\n";
        Resolver { port, ..Resolver::from_resolv_conf(text) }
    }

    fn look_up(resolver: &Resolver, name: &str) -> Outcome {
        resolver.run(&Lookup { name: name.into(), server: None, tcp: false }).outcome
    }

    #[test]
    fn a_short_name_goes_through_the_search_list_and_survives_a_lost_packet() {
        assert_eq!(look_up(&resolver(1), "kubernetes.default"), Outcome::Addresses(vec![ANSWER]));
    }

    #[test]
    fn a_server_that_rejects_the_first_try_is_asked_again_later() {
        let server = UdpSocket::bind("127.0.0.1:0").unwrap();
        let (address, began) = (server.local_addr().unwrap(), Instant::now());
        thread::spawn(move || with_retries(address, "a.test.", false));
        let (_, from) = server.recv_from(&mut [0; 512]).unwrap();
        server.send_to(b"no DNS", from).unwrap();
        server.recv(&mut [0; 512]).unwrap();
        assert!(began.elapsed() >= STAGGER);
    }

    #[test]
    fn the_last_try_is_waited_for() {
        assert_eq!(look_up(&resolver(TRIES - 1), "kubernetes.default."), Outcome::Refusal("NXDOMAIN".into()));
    }

    #[test]
    fn a_refusal_and_silence_are_told_apart() {
        assert_eq!(look_up(&resolver(0), "kubernetes.default."), Outcome::Refusal("NXDOMAIN".into()));
        assert_eq!(look_up(&resolver(usize::MAX), "a.test."), Outcome::Unreachable("timed out".into()));
    }
}
