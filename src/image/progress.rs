//! Telling the user what a build or a transfer is doing.

use std::io::{self, Read};

pub trait Report: Sync {
    /// A step begins, and the one before it is over.
    fn step(&self, description: &str);

    /// The current step has moved this many bytes, of a total if that is known.
    fn bytes(&self, _done: u64, _total: Option<u64>) {}
}

/// A function gets only the steps.
impl<F: Fn(&str) + Sync> Report for F {
    fn step(&self, description: &str) {
        self(description);
    }
}

pub type Progress<'a> = &'a dyn Report;

/// Reports nothing.
pub const QUIET: Progress<'static> = &|_: &str| {};

/// A reader that reports how much has been read from it.
pub struct Counted<'a, R> {
    reader: R,
    done: u64,
    total: Option<u64>,
    progress: Progress<'a>,
}

impl<'a, R> Counted<'a, R> {
    pub fn new(reader: R, total: Option<u64>, progress: Progress<'a>) -> Self {
        Self { reader, done: 0, total, progress }
    }
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.done += length as u64;
        self.progress.bytes(self.done, self.total);
        Ok(length)
    }
}
