//! Keeps a blob from whoever can read the ledger.
//!
//! The key is a digest of the content. So a key never seals two texts, which lets the nonce be
//! fixed, and the same content always gives the same blob, which keeps a mission's terms the same.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

use crate::ids;

/// The sealed content, and its key in hexadecimal.
pub fn seal(mut content: Vec<u8>) -> (Vec<u8>, String) {
    // Not the bare digest, by which the same content would be addressed as a blob.
    let key = ids::sha256(format!("seal {}", ids::sha256(&content)));
    cipher(&key)
        .and_then(|cipher| {
            cipher.seal_in_place_append_tag(nonce(), Aad::empty(), &mut content).ok()
        })
        .expect("a digest is a key, and no content is too long");
    (content, key)
}

/// The content, unless the key is wrong or the blob was changed.
pub fn open(mut sealed: Vec<u8>, key: &str) -> Option<Vec<u8>> {
    let length = cipher(key)?.open_in_place(nonce(), Aad::empty(), &mut sealed).ok()?.len();
    sealed.truncate(length);
    Some(sealed)
}

fn cipher(key: &str) -> Option<LessSafeKey> {
    UnboundKey::new(&CHACHA20_POLY1305, &hex::decode(key).ok()?).ok().map(LessSafeKey::new)
}

fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_key_opens_it() {
        let (sealed, key) = seal(b"private".to_vec());
        assert!(!sealed.starts_with(b"private"));
        assert_eq!(open(sealed.clone(), &seal(b"other".to_vec()).1), None);
        assert_eq!(open(sealed, &key).unwrap(), b"private");
    }
}
