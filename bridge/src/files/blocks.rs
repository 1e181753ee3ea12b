//! A stored file on disk: blocks of 64 KiB, each followed by its CRC-32.
//!
//! The checksums show damage on any read, and after a crash they show how much of an upload is there.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use crc32fast::Hasher;
use mship_protocol::{Attachment, FileKey, WorkspaceId};

const BLOCK_BYTES: u64 = 64 * 1024;
const CHECKSUM_BYTES: u64 = 4;

/// An upload is synced this often. One long sync at its end would hold up the store's.
const SYNC_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub struct StoredFile {
    folder: PathBuf,
    key: FileKey,
    size: u64,
}

/// Makes `folder` if it is not there, durably.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    folder.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
}

pub fn remove(folder: &Path, key: &FileKey) -> io::Result<()> {
    match fs::remove_file(folder.join(key.as_str())) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

impl StoredFile {
    /// The folder of the files that belong to the store at `store`.
    pub fn folder_beside(store: &Path) -> PathBuf {
        store.with_file_name("files")
    }

    /// The place of `file`, which belongs to `workspace` in the store at `store`.
    pub fn new(store: &Path, workspace: &WorkspaceId, file: &Attachment) -> StoredFile {
        let key = FileKey::of(workspace, file);
        StoredFile { folder: StoredFile::folder_beside(store), key, size: file.size }
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.join(self.key.as_str())
    }

    /// Reads `length` bytes, or fewer at the end. [`is_damage`] tells lost bytes from other errors.
    pub fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let (start, end) = (offset.min(self.size), offset.saturating_add(length as u64));
        let end = end.min(self.size);
        let file = File::open(self.path())?;
        let mut bytes = Vec::with_capacity((end - start) as usize);
        for index in start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES) {
            let (block, first) = (self.read_block(&file, index)?, index * BLOCK_BYTES);
            let wanted =
                start.saturating_sub(first) as usize..((end - first) as usize).min(block.len());
            bytes.extend_from_slice(&block[wanted]);
        }
        Ok(bytes)
    }

    fn read_block(&self, file: &File, index: u64) -> io::Result<Vec<u8>> {
        let length = (self.size - index * BLOCK_BYTES).min(BLOCK_BYTES) as usize;
        let mut block = vec![0; length + CHECKSUM_BYTES as usize];
        file.read_exact_at(&mut block, position(index * BLOCK_BYTES))?;
        let mut hasher = self.hasher(index);
        hasher.update(&block[..length]);
        if block[length..] != hasher.finalize().to_le_bytes() {
            return Err(io::Error::new(ErrorKind::InvalidData, "its checksum is wrong"));
        }
        block.truncate(length);
        Ok(block)
    }

    /// The checksum covers a block's place too, so no other block can pass for it.
    fn hasher(&self, index: u64) -> Hasher {
        let mut hasher = Hasher::new();
        hasher.update(self.key.as_str().as_bytes());
        hasher.update(&index.to_le_bytes());
        hasher
    }

    fn open_to_write(&self) -> io::Result<File> {
        File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(self.path())
    }

    /// Copies it, checksums and all, and syncs the copy.
    pub(super) fn copy_to(&self, folder: &Path) -> io::Result<()> {
        let copy = folder.join(self.key.as_str());
        fs::copy(self.path(), &copy)?;
        File::open(copy)?.sync_all()
    }
}

/// Whether `error` from [`StoredFile::read`] means that the bytes are lost.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof | ErrorKind::NotFound)
}

/// Where the byte at `offset` is on disk.
fn position(offset: u64) -> u64 {
    offset + offset / BLOCK_BYTES * CHECKSUM_BYTES
}

/// A file that is being uploaded. It keeps no descriptor open.
pub struct PartialFile {
    stored: StoredFile,
    received: u64,
    /// Of the block that is not full yet.
    hasher: Hasher,
}

impl PartialFile {
    /// Goes on after the blocks that are intact on disk.
    pub fn resume(stored: StoredFile) -> io::Result<PartialFile> {
        make_folder(&stored.folder)?;
        let (file, mut received) = (stored.open_to_write()?, 0);
        while received < stored.size {
            match stored.read_block(&file, received / BLOCK_BYTES) {
                Ok(block) => received += block.len() as u64,
                Err(error) if is_damage(&error) => break,
                Err(error) => return Err(error),
            }
        }
        if received < stored.size {
            file.set_len(position(received))?;
        }
        Ok(PartialFile { hasher: stored.hasher(received / BLOCK_BYTES), stored, received })
    }

    pub fn received(&self) -> u64 {
        self.received
    }

    /// Adds `bytes`, which must not pass the file's size. After an error, resume anew.
    pub fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let (start, mut encoded) = (self.received, Vec::with_capacity(bytes.len() + 64));
        while !bytes.is_empty() {
            let room = (BLOCK_BYTES - self.received % BLOCK_BYTES) as usize;
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            self.hasher.update(part);
            encoded.extend_from_slice(part);
            self.received += part.len() as u64;
            if part.len() == room || self.received == self.stored.size {
                let next = self.stored.hasher(self.received / BLOCK_BYTES);
                encoded.extend(std::mem::replace(&mut self.hasher, next).finalize().to_le_bytes());
            }
            bytes = rest;
        }
        let file = File::options().write(true).open(self.stored.path())?;
        file.write_all_at(&encoded, position(start))?;
        if self.received / SYNC_BYTES > start / SYNC_BYTES {
            file.sync_data()?;
        }
        Ok(())
    }

    /// Makes the bytes and the file's name durable.
    pub fn sync(&self) -> io::Result<()> {
        File::open(self.stored.path())?.sync_all()?;
        File::open(&self.stored.folder)?.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use mship_protocol::FileId;

    use super::*;

    #[test]
    fn an_upload_in_any_pieces_and_through_any_damage_reads_back_the_same() {
        let (home, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let block = BLOCK_BYTES as usize;
        for size in [0, 1, block - 1, block, block + 1, 3 * block, 3 * block + 777] {
            let mut bytes = vec![0; size];
            rng.fill(&mut bytes);
            let (id, name) = (FileId::random(), "a".into());
            let file = Attachment { id, name, media_type: String::new(), size: size as u64 };
            let stored = StoredFile::new(&home.path().join("store"), &WorkspaceId::random(), &file);
            let mut partial = PartialFile::resume(stored.clone()).unwrap();
            while partial.received() < file.size {
                let rest = &bytes[partial.received() as usize..];
                partial.append(&rest[..rng.usize(1..2 * block).min(rest.len())]).unwrap();
                if rng.bool() {
                    let mut on_disk = fs::read(stored.path()).unwrap();
                    let at = rng.usize(..on_disk.len());
                    match rng.u8(..3) {
                        0 => on_disk[at] ^= 1,
                        1 => on_disk.truncate(at),
                        _ => {}
                    }
                    fs::write(stored.path(), on_disk).unwrap();
                    partial = PartialFile::resume(stored.clone()).unwrap();
                }
            }
            assert_eq!(stored.read(0, usize::MAX).unwrap(), bytes);
            assert!(stored.read(u64::MAX, usize::MAX).unwrap().is_empty());
            for _ in 0..20 {
                let (offset, length) = (rng.usize(..=size), rng.usize(..2 * block));
                let expected = &bytes[offset..size.min(offset + length)];
                assert_eq!(stored.read(offset as u64, length).unwrap(), expected);
            }
        }
    }
}
