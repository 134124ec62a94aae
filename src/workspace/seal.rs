//! Encrypts what a state folder inside the project keeps, since whatever packs the project packs that folder too.
//!
//! A container has nowhere else to keep the key, and a terminal on the host must find it. So it is an extended
//! attribute of the folder, which git, `zip`, `cp -r` and a plain `tar` leave behind. On a shared or network file
//! system, two machines may not see the same attributes. There it is a file, and hides only from a search.

use std::{
    fmt,
    io::{self, Read, Write},
};

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use rustix::{
    fs::{XattrFlags, fgetxattr, fsetxattr},
    io::Errno,
};

use crate::fs::Dir;

const ATTRIBUTE: &str = "user.agent-workspace-mcp.key";
/// Holds the key, or is empty to say that the attribute does.
const KEY_FILE: &str = "seal.key";
const KEY_BYTES: usize = 32;

#[derive(Clone)]
pub struct SealKey([u8; KEY_BYTES]);

impl fmt::Debug for SealKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("SealKey")
    }
}

impl SealKey {
    pub(super) fn random() -> io::Result<Self> {
        let mut key = [0; KEY_BYTES];
        getrandom::fill(&mut key).map_err(io::Error::other)?;
        Ok(Self(key))
    }

    /// `None` if the folder has never had a key, or is a copy that has lost it.
    pub(super) fn find_in(dir: &Dir) -> io::Result<Option<Self>> {
        let mut key = [0; KEY_BYTES];
        if fgetxattr(dir, ATTRIBUTE, &mut key[..]) == Ok(KEY_BYTES) {
            return Ok(Some(Self(key)));
        }
        let mut saved = Vec::new();
        match dir.open_file(KEY_FILE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?.0.take(KEY_BYTES as u64).read_to_end(&mut saved)?,
        };
        match saved.try_into() {
            Ok(key) => Ok(Some(Self(key))),
            Err(_) if dir.has_reliable_folder_times() => Ok(None),
            // The attribute may only be out of sight, and a new key would make the history unreadable for good.
            Err(_) => Err(io::Error::other("its key is an extended attribute, which this mount does not show")),
        }
    }

    /// Gives the folder this key, unless another process has just given it one. Returns the one that it has.
    pub(super) fn keep_in(self, dir: &Dir) -> io::Result<Self> {
        let is_attribute = dir.has_reliable_folder_times()
            && matches!(fsetxattr(dir, ATTRIBUTE, &self.0, XattrFlags::CREATE), Ok(()) | Err(Errno::EXIST));
        let mut staged = dir.stage(0o600)?;
        staged.file.write_all(if is_attribute { &[] } else { &self.0 })?;
        staged.file.sync_data()?;
        staged.inherit_from_folder(0o600);
        match staged.create(KEY_FILE) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => dir.sync()?,
        }
        Self::find_in(dir)?.ok_or_else(|| io::Error::other(format!("it cannot keep a key; remove its {KEY_FILE}")))
    }

    /// The ciphertext, its tag and a random nonce.
    pub fn seal(&self, plain: &[u8]) -> io::Result<Vec<u8>> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce).map_err(io::Error::other)?;
        let mut sealed = Vec::with_capacity(plain.len() + CHACHA20_POLY1305.tag_len() + NONCE_LEN);
        sealed.extend_from_slice(plain);
        let sealing = |key: LessSafeKey| {
            key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed).ok()
        };
        self.cipher().and_then(sealing).ok_or(io::ErrorKind::InvalidInput)?;
        sealed.extend(nonce);
        Ok(sealed)
    }

    /// `None` unless `sealed` was made with this key, and is whole.
    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (body, nonce) = sealed.split_last_chunk()?;
        let mut plain = body.to_vec();
        let length =
            self.cipher()?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut plain).ok()?.len();
        plain.truncate(length);
        Some(plain)
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&CHACHA20_POLY1305, &self.0).ok().map(LessSafeKey::new)
    }
}
