//! The files that come with a race's task, such as a mock-up or a log.

use std::io::Read;
use std::path::Path;

use regatta_proto::InputFile;
use regatta_secrets::Secrets;

use crate::client::Client;
use crate::error::{Error, Result};

/// The most that one may have.
pub const MAX_ATTACHMENT_BYTES: u64 = 32 << 20;

/// A file for the agents and the judge.
pub struct Attachment {
    /// Without a folder.
    pub name: String,
    /// Its bytes.
    pub content: Vec<u8>,
}

impl Attachment {
    /// Reads one of the user's files, which may be a pipe.
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable =
            |error| Error::bad_input(error).with_hint("give --attach a file that you can read");
        let (file, mut content) = (fs_err::File::open(path).map_err(unreadable)?, Vec::new());
        file.take(MAX_ATTACHMENT_BYTES + 1).read_to_end(&mut content).map_err(unreadable)?;
        Ok(Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            content,
        })
    }

    /// Puts it in the ledger. A log often has a credential in it, so those are taken out of text.
    pub async fn store(self, client: &Client) -> Result<InputFile> {
        let Self { name, content } = self;
        if content.len() as u64 > MAX_ATTACHMENT_BYTES {
            let message = format!(
                "{name} has more than the {} MiB that can be attached",
                MAX_ATTACHMENT_BYTES >> 20
            );
            return Err(Error::bad_input(message).with_hint("attach the part that matters"));
        }
        let content = String::from_utf8(content).map_or_else(
            |binary| binary.into_bytes(),
            |text| Secrets::shaped().redact(&text).into(),
        );
        Ok(InputFile { name, content: Some(client.blobs().upload_bytes(&content).await?) })
    }
}
