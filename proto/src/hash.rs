//! Digests, and FNV-1a for the ids in evidence. They are stored, so they must never change.

use sha2::{Digest, Sha256};

/// The SHA-256 of `data`, in lower-case hexadecimal.
pub fn sha256(data: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(data))
}

/// The 64-bit hash.
pub fn long(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// The 32-bit hash.
pub fn short(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x100_0193))
}
