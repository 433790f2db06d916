//! Every reader of text that comes from users or agents. An input's first byte says which gets the rest.
//!
//! `cargo fuzz run --sanitizer none parsers -- -dict=fuzz/words -timeout=5 -max_total_time=600`

#![no_main]

#[path = "../services/worker-host/src/jobs/ballot.rs"]
#[expect(dead_code, reason = "only the reading is tried")]
mod ballot;
#[path = "../libs/meter/src/call.rs"]
#[expect(dead_code, reason = "only the reading is tried")]
mod call;
#[path = "../libs/launcher/src/sandbox/hosts.rs"]
mod hosts;
#[path = "../libs/client/src/fanout/listing.rs"]
mod listing;

use regatta_agents::{Kind, Reader, Transcript};
use regatta_graph::{item, paths, result};
use regatta_inspect::{Change, Context, display, reports};
use regatta_secrets::Secrets;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((which, bytes)) = input.split_first() else { return };
    let text = &*String::from_utf8_lossy(bytes);
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    match which % 12 {
        0 => diffs(text),
        1 => drop((reports::read(&[], text), reports::read(&[text.to_owned()], ""))),
        2 => drop((result::parse(text), result::in_reply(text))),
        3 => patterns(first, rest),
        4 => drop(listing::read(rest, first.as_ref(), drop)),
        5 => drop(item::placeholders(text)),
        6 => stream(text),
        7 => secrets(bytes, text),
        8 => drop(regatta_sql::read(text)),
        9 => {
            let shown = [String::new(), String::new()];
            drop((ballot::marks(rest, &shown, first), ballot::question(rest, &shown, first)));
        }
        10 => drop((call::Call::read(bytes), call::asking_for_usage(bytes))),
        _ => web_request(first, rest),
    }
});

fn diffs(text: &str) {
    let (task, remarks) = text.split_once('\0').unwrap_or_default();
    regatta_inspect::inspect(&Change::parse(text), Context { task, remarks, ..Context::default() });
    let (left, right) = text.split_once('\0').unwrap_or(("", text));
    display::between(left, right, display::Extent::All);
    display::between(left, right, display::Extent::Whole { path: "f", base: left });
}

fn patterns(one: &str, other: &str) {
    let (Ok(ones), Ok(others)) = (paths::normalize(one), paths::normalize(other)) else { return };
    for (a, b) in ones.iter().zip(&others) {
        assert_eq!(paths::overlap(a, b), paths::overlap(b, a));
        paths::covers(a, other);
    }
}

fn stream(text: &str) {
    for kind in Kind::ALL {
        let (mut transcript, mut reader) = (Transcript::new(kind, None), Reader::new(kind));
        text.lines().for_each(|line| drop((transcript.read(line), reader.read(line))));
    }
}

fn secrets(bytes: &[u8], text: &str) {
    let (secrets, mut copy) = (Secrets::shaped(), Vec::new());
    assert!(secrets.added_by(bytes).is_ok() && secrets.copy(text.as_bytes(), &mut copy).is_ok());
    assert_eq!(secrets.redact(text).as_bytes(), copy);
}

fn web_request(entry: &str, head: &str) {
    let Some((host, port, _)) = hosts::request(head) else { return };
    assert!(!host.contains(['@', '/', ' ']));
    hosts::allows(entry, &host, port);
    hosts::hosts_in_both(&[entry.to_owned()], &[host]);
}
