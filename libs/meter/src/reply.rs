//! Finds what a call used in its reply, as that goes by.

use regatta_proto::Usage;
use serde_json::Value;

use crate::account::Hold;

/// For an event, or for a reply that is not streamed. Past it, the usage is not looked for.
const MAX_BYTES: usize = 64 << 20;

/// Settles its call once the last word on its usage has come.
pub struct Reader {
    hold: Option<Hold>,
    is_streamed: bool,
    pending: Vec<u8>,
    usage: Option<Usage>,
}

impl Reader {
    pub fn new(hold: Option<Hold>, is_streamed: bool) -> Self {
        Self { hold, is_streamed, pending: Vec::new(), usage: None }
    }

    pub fn read(&mut self, chunk: &[u8]) {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.hold.is_none() {
                return;
            }
            if self.pending.len() < MAX_BYTES {
                self.pending.extend_from_slice(piece);
            }
            if self.is_streamed && piece.ends_with(b"\n") {
                self.take_line();
            }
        }
    }

    /// The reply has ended in good order.
    pub fn end(&mut self) {
        if self.is_streamed {
            self.take_line();
        } else if let Ok(reply) = serde_json::from_slice::<Value>(&self.pending) {
            self.note(&reply["usage"]);
            self.settle_if_known();
        }
    }

    fn take_line(&mut self) {
        let line = std::mem::take(&mut self.pending);
        let Some(data) = line.strip_prefix(b"data:").and_then(|bytes| str::from_utf8(bytes).ok())
        else {
            return;
        };
        if data.trim() == "[DONE]" {
            return self.settle_if_known();
        }
        // Nearly all events are pieces of text, which need not be parsed.
        let is_telling =
            [r#""usage""#, r#""error""#, "message_stop"].iter().any(|word| data.contains(word));
        let Some(event) = is_telling.then(|| serde_json::from_str::<Value>(data).ok()).flatten()
        else {
            return;
        };
        for usage in [&event["usage"], &event["message"]["usage"], &event["response"]["usage"]] {
            self.note(usage);
        }
        if let (Some(usage), Some(output)) =
            (&mut self.usage, event["response"]["output"].as_array())
        {
            // OpenAI lists its searches, where Anthropic counts them.
            let searches = output.iter().filter(|item| item["type"] == "web_search_call");
            usage.web_searches = searches.count() as u64;
        }
        match event["type"].as_str().unwrap_or_default() {
            "message_stop" | "response.completed" | "response.incomplete" => self.settle_if_known(),
            "message_delta" if event["delta"]["stop_reason"].is_string() => self.settle_if_known(),
            // The provider gave up, and has said all that it will charge for.
            "error" | "response.failed" => self.settle(),
            _ => {}
        }
    }

    /// Later figures are totals too, but may leave some counts out.
    fn note(&mut self, usage: &Value) {
        if usage.is_object() {
            self.usage =
                Some(regatta_money::reported(usage).zip(self.usage.unwrap_or_default(), u64::max));
        }
    }

    fn settle_if_known(&mut self) {
        if self.usage.is_some() {
            self.settle();
        }
    }

    fn settle(&mut self) {
        if let Some(hold) = self.hold.take() {
            hold.settle(self.usage);
        }
    }
}
