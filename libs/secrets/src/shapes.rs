//! What credentials look like. Each shape has a fixed start, which keeps false alarms rare.

/// One kind of credential.
pub struct Shape {
    /// As a phrase.
    pub name: &'static str,
    pub starts: &'static [&'static str],
    /// How much of the text after its start belongs to it, if it is one.
    pub rest: fn(&[u8]) -> Option<usize>,
}

/// No credential is looked for that is longer.
pub const LONGEST: usize = 16 << 10;

pub const SHAPES: [Shape; 14] = [
    Shape { name: "an Anthropic key", starts: &["sk-ant-"], rest: |text| token(text, b"-_", 40) },
    Shape {
        name: "an OpenAI key",
        starts: &["sk-proj-", "sk-svcacct-", "sk-admin-", "sk-or-v1-"],
        rest: |text| token(text, b"-_", 40),
    },
    Shape {
        name: "a GitHub token",
        starts: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        rest: |text| token(text, b"_", 36),
    },
    Shape { name: "a GitLab token", starts: &["glpat-"], rest: |text| token(text, b"-_.", 20) },
    Shape { name: "an AWS key's id", starts: &["AKIA", "ASIA"], rest: aws },
    Shape {
        name: "a Google key",
        starts: &["AIza"],
        rest: |text| token(text, b"-_", 35).filter(|length| *length == 35),
    },
    Shape {
        name: "a Slack token",
        starts: &["xoxb-", "xoxp-", "xapp-", "hooks.slack.com/services/"],
        rest: |text| token(text, b"-/", 40),
    },
    Shape {
        name: "a Stripe key",
        starts: &["sk_live_", "rk_live_"],
        rest: |text| token(text, b"", 24),
    },
    Shape { name: "an npm token", starts: &["npm_"], rest: |text| token(text, b"", 36) },
    Shape { name: "a PyPI token", starts: &["pypi-AgE"], rest: |text| token(text, b"-_", 50) },
    Shape { name: "a Hugging Face token", starts: &["hf_"], rest: |text| token(text, b"", 34) },
    Shape { name: "a signing secret", starts: &["whsec_"], rest: |text| token(text, b"+/=", 32) },
    Shape { name: "a private key", starts: &["-----BEGIN "], rest: private_key },
    Shape { name: "a URL with a password", starts: &["://"], rest: password },
];

fn run(text: &[u8], more: &[u8]) -> usize {
    text.iter()
        .take(LONGEST)
        .take_while(|byte| byte.is_ascii_alphanumeric() || more.contains(byte))
        .count()
}

fn token(text: &[u8], more: &[u8], shortest: usize) -> Option<usize> {
    Some(run(text, more)).filter(|length| *length >= shortest && looks_random(&text[..*length]))
}

/// Placeholders repeat a character, count through the alphabet, or say what they are.
fn looks_random(text: &[u8]) -> bool {
    let steps = text.windows(2).filter(|pair| pair[1].wrapping_sub(pair[0]) <= 1).count();
    let lower = text.to_ascii_lowercase();
    let says = |word: &[u8]| lower.windows(word.len()).any(|window| window == word);
    steps * 2 < text.len()
        && ![&b"example"[..], b"xxxxx", b"placeholder", b"your_", b"your-", b"password", b"secret"]
            .into_iter()
            .any(says)
}

fn aws(text: &[u8]) -> Option<usize> {
    let is_base32 = |id: &[u8]| id.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'2'..=b'7'));
    token(text, b"", 16).filter(|length| *length == 16 && is_base32(&text[..16]))
}

/// Up to its last line, or to where its text ends. A bare heading, as in a parser, is none.
fn private_key(text: &[u8]) -> Option<usize> {
    let find =
        |text: &[u8], part: &[u8]| text.windows(part.len()).position(|window| window == part);
    let text = &text[..text.len().min(LONGEST)];
    let body = find(&text[..text.len().min(40)], b"PRIVATE KEY")?;
    let is_encoded = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let mut lines = text[body..text.len().min(body + 300)].split(|byte| !is_encoded(byte));
    lines.any(|line| line.len() >= 40 && looks_random(line)).then_some(())?;
    let rest = text[body..]
        .iter()
        .take_while(|byte| is_encoded(byte) || b"-\\ \r\n".contains(byte))
        .count();
    Some(find(text, b"-----END ").unwrap_or(body + rest))
}

/// Only one that nobody would have made up for an example.
fn password(text: &[u8]) -> Option<usize> {
    let user = run(text, b"-_.%+");
    let rest = text[user..].strip_prefix(b":")?;
    let secret = &rest[..run(rest, b"-_.%+=!*~^&")];
    let is_mixed =
        secret.iter().any(u8::is_ascii_digit) && secret.iter().any(u8::is_ascii_alphabetic);
    (secret.len() >= 16
        && is_mixed
        && looks_random(secret)
        && rest.get(secret.len()) == Some(&b'@'))
    .then_some(user + 1 + secret.len())
}
