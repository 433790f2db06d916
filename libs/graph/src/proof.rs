//! Signing a proof, and checking one with nothing but its file.

use regatta_proto::{Parallelism, Proof, SignedProof, Span, time};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde_json::{Value, json};

/// Names the format, and is signed with the proof so that the signature can stand for nothing else.
const FORMAT: &str = "regatta-proof-1";

/// Signs with the Ed25519 key that has this seed.
pub fn sign(proof: &Proof, seed: &[u8; 32]) -> SignedProof {
    let key = Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed");
    let proof = canonical(json!(proof));
    let signature = hex::encode(key.sign(message(&proof).as_bytes()));
    SignedProof { proof, public_key: hex::encode(key.public_key()), signature }
}

/// The document that is saved. It can be reformatted, but not changed.
pub fn document(signed: &SignedProof) -> Value {
    let proof: Value = serde_json::from_str(&signed.proof).unwrap_or_default();
    json!({"format": FORMAT, "proof": proof, "publicKey": signed.public_key, "signature": signed.signature})
}

/// Why a document proves nothing.
#[derive(Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It is some other file.
    NotAProof,
    /// It was changed after it was signed.
    Signature,
    /// Its figures do not follow from its own records.
    Inconsistent,
}

/// The proof in a document, and the key that signed it.
pub fn check(text: &str) -> Result<(Proof, String), Flaw> {
    let mut document: Value = serde_json::from_str(text).map_err(|_| Flaw::NotAProof)?;
    if document["format"] != FORMAT {
        return Err(Flaw::NotAProof);
    }
    let bytes =
        |name: &str| hex::decode(document[name].as_str().unwrap_or_default()).unwrap_or_default();
    let (key, signature) = (bytes("publicKey"), bytes("signature"));
    let signed = canonical(document["proof"].take());
    UnparsedPublicKey::new(&ED25519, &key)
        .verify(message(&signed).as_bytes(), &signature)
        .map_err(|_| Flaw::Signature)?;
    let proof: Proof = serde_json::from_str(&signed).map_err(|_| Flaw::NotAProof)?;
    let holds = proof.parallelism == Some(parallelism(&proof.agent_runs))
        && proof.gate.as_ref().is_some_and(|gate| gate.passed == gate.blockers.is_empty());
    if holds { Ok((proof, hex::encode(key))) } else { Err(Flaw::Inconsistent) }
}

/// How many of the spans coincide. One that starts as another ends does not.
pub fn parallelism(spans: &[Span]) -> Parallelism {
    let micros = |at: Option<time::Timestamp>| time::to_micros(at.unwrap_or_default());
    let mut steps: Vec<(i64, i64)> = spans
        .iter()
        .flat_map(|span| [(micros(span.start_time), 1), (micros(span.end_time), -1)])
        .collect();
    steps.sort_unstable();
    let (mut running, mut peak) = (0, 0);
    for (_, step) in &steps {
        running += step;
        peak = running.max(peak);
    }
    let busy = spans.iter().map(|span| micros(span.end_time).abs_diff(micros(span.start_time)));
    let elapsed =
        steps.first().zip(steps.last()).map_or(0, |(first, last)| last.0.abs_diff(first.0));
    Parallelism {
        peak: peak as u32,
        busy_ms: busy.fold(0, u64::saturating_add) / 1000,
        elapsed_ms: elapsed / 1000,
    }
}

fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

fn message(proof: &str) -> String {
    format!("{FORMAT}\n{proof}")
}

#[cfg(test)]
mod tests {
    use regatta_proto::Gate;

    use super::*;

    fn proof() -> Proof {
        let at = |seconds: i64| Some(time::from_micros(seconds * 1_000_000));
        let span = |(from, to)| Span { start_time: at(from), end_time: at(to), ..Span::default() };
        let agent_runs = [(0, 4), (1, 2), (2, 6)].map(span).to_vec();
        let gate = Some(Gate { passed: true, commit: "abc".into(), ..Gate::default() });
        Proof { gate, parallelism: Some(parallelism(&agent_runs)), agent_runs, ..Proof::default() }
    }

    #[test]
    fn parallelism_comes_from_the_spans() {
        assert_eq!(
            proof().parallelism,
            Some(Parallelism { peak: 2, busy_ms: 9000, elapsed_ms: 6000 })
        );
    }

    #[test]
    fn a_proof_can_be_reformatted_but_not_changed() {
        let signed = sign(&proof(), &[7; 32]);
        let text = format!("{:#}", document(&signed)).replace('\n', "\r\n");
        assert_eq!(check(&text), Ok((proof(), signed.public_key)));
        assert_eq!(check(&text.replace("\"abc\"", "\"abd\"")), Err(Flaw::Signature));
        assert_eq!(check("[]"), Err(Flaw::NotAProof));
        let boast = sign(&Proof { agent_runs: Vec::new(), ..proof() }, &[7; 32]);
        assert_eq!(check(&document(&boast).to_string()), Err(Flaw::Inconsistent));
    }
}
