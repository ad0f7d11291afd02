//! Unix sockets at paths of any length, and messages that carry open files.

use std::{
    fs::File,
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Serialize, de::DeserializeOwned};

use super::{Context, Result, files};

const MAX_FILES: usize = 64;
const MAX_MESSAGE: usize = 1 << 20;

/// The path by which this process reaches one of its open files.
pub fn descriptor_path(descriptor: i32) -> PathBuf {
    format!("/proc/self/fd/{descriptor}").into()
}

/// A short form of `path`, since a socket address holds only 108 bytes. It names the folder by a descriptor, and is
/// valid while the returned file is open.
fn shortened(path: &Path) -> io::Result<(File, PathBuf)> {
    let folder = File::open(path.parent().unwrap_or(path))?;
    let short = descriptor_path(folder.as_raw_fd()).join(files::name(path));
    Ok((folder, short))
}

/// Listens at `path`, in place of any socket that a dead process left there.
pub fn listen(path: &Path) -> Result<UnixListener> {
    files::remove(path)?;
    shortened(path)
        .and_then(|(_folder, short)| UnixListener::bind(short))
        .doing(format_args!("listen at {}", path.display()))
}

pub fn listen_async(path: &Path) -> Result<tokio::net::UnixListener> {
    let listener = listen(path)?;
    let listener = listener.set_nonblocking(true).and_then(|()| tokio::net::UnixListener::from_std(listener));
    listener.doing(format_args!("listen at {}", path.display()))
}

pub fn connect(path: &Path) -> Result<UnixStream> {
    shortened(path)
        .and_then(|(_folder, short)| UnixStream::connect(short))
        .doing(format_args!("connect to {}", path.display()))
}

pub async fn connect_async(path: &Path) -> Result<tokio::net::UnixStream> {
    let (_folder, short) = shortened(path).doing(format_args!("connect to {}", path.display()))?;
    tokio::net::UnixStream::connect(short).await.doing(format_args!("connect to {}", path.display()))
}

/// Sends `bytes` with open files attached.
pub fn send_bytes(mut stream: &UnixStream, bytes: &[u8], attached: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !attached.is_empty() && !control.push(SendAncillaryMessage::ScmRights(attached)) {
        return Err(io::Error::other("too many files for one message"));
    }
    let sent = rustix::net::sendmsg(stream, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)?;
    stream.write_all(&bytes[sent..])
}

/// Sends one message: its length, then its JSON.
pub fn send(stream: &UnixStream, message: &impl Serialize, attached: &[BorrowedFd<'_>]) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    send_bytes(stream, &[&(json.len() as u32).to_be_bytes(), json.as_slice()].concat(), attached)
}

/// Receives one message from [`send`], with the files that are attached to it.
pub fn receive<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut length = [0; 4];
    let got = rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(stream, &mut [IoSliceMut::new(&mut length)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let mut attached = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            attached.extend(descriptors);
        }
    }
    stream.read_exact(&mut length[got.bytes..])?;
    let length = u32::from_be_bytes(length) as usize;
    if length > MAX_MESSAGE {
        return Err(io::Error::other("the message is too long"));
    }
    let mut json = vec![0; length];
    stream.read_exact(&mut json)?;
    Ok((serde_json::from_slice(&json)?, attached))
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_file_crosses_a_socket_whose_path_is_longer_than_an_address() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("long".repeat(50));
        files::create_folder(&folder).unwrap();
        files::write(&folder.join("file"), "content").unwrap();
        let listener = listen(&folder.join("socket")).unwrap();

        let file = files::open(&folder.join("file")).unwrap();
        send(&connect(&folder.join("socket")).unwrap(), &"hello", &[file.as_fd()]).unwrap();
        let (message, mut attached) = receive::<String>(&listener.accept().unwrap().0).unwrap();
        assert_eq!(message, "hello");
        assert_eq!(io::read_to_string(File::from(attached.remove(0))).unwrap(), "content");
    }
}
