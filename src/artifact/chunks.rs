//! Large files as compressed pieces of a fixed length. Pieces are packed and unpacked in parallel, a transfer that is
//! interrupted repeats only the unfinished ones, and a piece that has only zeroes is left out.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use super::{Result, UNPACKED_BYTES, unpacked_bytes};
use crate::{
    host::{Context, files},
    image::layout::{Descriptor, Layout, TITLE, unusable},
};

pub const CHUNK_TYPE: &str = "application/vnd.nestkube.snapshot.chunk.v1+zstd";
pub const CHUNK_BYTES: u64 = 64 << 20;
const BLOCK_BYTES: usize = 1 << 20;
const PAGE_BYTES: usize = 4096;
const ZSTD_LEVEL: i32 = 3;

/// A range of one file.
pub struct Chunk {
    /// The title of its layer, such as `0-memory.12.zst`.
    pub title: String,
    path: PathBuf,
    start: u64,
    end: u64,
}

/// The chunks of a file that has `length` bytes, and is called `name` in the artifact.
pub fn of_file(name: String, path: PathBuf, length: u64) -> impl Iterator<Item = Chunk> {
    (0..length.div_ceil(CHUNK_BYTES)).map(move |index| Chunk {
        title: format!("{name}.{index}.zst"),
        path: path.clone(),
        start: index * CHUNK_BYTES,
        end: length.min((index + 1) * CHUNK_BYTES),
    })
}

/// The runs of pages in `block` that are not all zeroes, each with its offset.
fn data_in(block: &[u8]) -> Vec<(u64, &[u8])> {
    let has_data = Vec::from_iter(block.chunks(PAGE_BYTES).map(|page| *page != [0; PAGE_BYTES][..page.len()]));
    let (mut runs, mut start) = (Vec::new(), 0);
    for run in has_data.chunk_by(bool::eq) {
        let end = block.len().min(start + run.len() * PAGE_BYTES);
        runs.extend(run[0].then(|| (start as u64, &block[start..end])));
        start = end;
    }
    runs
}

impl Chunk {
    /// Calls `visit` with the offset of each block of the chunk, and a buffer of that block's length.
    fn for_each_block(&self, mut visit: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
        let mut buffer = vec![0; BLOCK_BYTES];
        (self.start..self.end)
            .step_by(BLOCK_BYTES)
            .try_for_each(|offset| visit(offset, &mut buffer[..BLOCK_BYTES.min((self.end - offset) as usize)]))
    }

    /// Adds the chunk to `layout`, unless it has only zeroes.
    pub fn pack(&self, layout: &Layout) -> Result<Option<Descriptor>> {
        let (file, mut data_bytes) = (files::open(&self.path)?, 0);
        let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL).doing("compress")?;
        self.for_each_block(|offset, block| {
            file.read_exact_at(block, offset).doing(format_args!("read {}", self.path.display()))?;
            data_bytes += data_in(block).iter().map(|(_, run)| run.len()).sum::<usize>();
            Ok(encoder.write_all(block).doing("compress")?)
        })?;
        if data_bytes == 0 {
            return Ok(None);
        }
        let annotations =
            BTreeMap::from([(TITLE.into(), self.title.clone()), (UNPACKED_BYTES.into(), data_bytes.to_string())]);
        let blob = layout.add_blob(CHUNK_TYPE, &encoder.finish().doing("compress")?[..])?;
        Ok(Some(Descriptor { annotations, ..blob }))
    }

    /// Writes `layer` into the chunk's range of a file that has only holes there. Zeroes stay holes.
    pub fn unpack(&self, layout: &Layout, layer: &Descriptor) -> Result<()> {
        let (title, mut allowed) = (&self.title, unpacked_bytes(layer)?);
        let file: File = files::open_to_write(&self.path)?;
        let mut content = zstd::Decoder::new(files::open(&layout.blob(layer, title)?)?).doing("decompress")?;
        let damaged = |error: io::Error| unusable(format!("its {title} cannot be decompressed: {error}"));
        self.for_each_block(|offset, block| {
            content.read_exact(block).or_else(damaged)?;
            for (within, run) in data_in(block) {
                let Some(left) = allowed.checked_sub(run.len() as u64) else {
                    return unusable(format!("its {title} is larger than it states"));
                };
                allowed = left;
                file.write_all_at(run, offset + within).doing(format_args!("write {}", self.path.display()))?;
            }
            Ok(())
        })
    }
}
