//! A provider's refusals, and the words by which agents tell of them.

use regatta_proto::{Failure, FailureKind, time};

use crate::{Kind, one_line, reset};

/// In lower case, with `_` and `-` as spaces.
const SIGNS: [(u64, &str); 2] = [
    (
        429,
        "rate limit exceeded|rate limit reached|rate limit error|rate limit hit|ratelimiterror|rate limited|\
         too many requests|usage limit|hit your limit|hit your session limit|hit your weekly limit|\
         hour limit reached|weekly limit reached|exhausted your capacity|quota exceeded|exceeded your current quota|\
         resource exhausted|overloaded error|error: 429|error: rate limit",
    ),
    (
        401,
        "run /login|not logged in|please log in|login failed|invalid api key|incorrect api key|\
         invalid x api key|api key not valid|authentication failed|authentication error|authenticationerror|\
         failed to authenticate|token has expired|401 unauthorized|403 forbidden|error: 401",
    ),
];

/// The HTTP status that a message seems to tell of.
pub fn status_in(message: &str) -> Option<u64> {
    let message = message.to_lowercase().replace(['_', '-'], " ");
    let found = SIGNS.iter().find(|(_, signs)| signs.split('|').any(|sign| message.contains(sign)));
    found.map(|(status, _)| *status)
}

/// What it is to an agent of this kind that its provider answered with `status`.
pub fn failure(status: u64, whole_message: &str, kind: Kind) -> Failure {
    let message = Some(one_line(whole_message)).filter(|line| !line.is_empty());
    let message = message.unwrap_or_else(|| "the agent reported an error".to_owned());
    match status {
        401 | 403 => Failure::new(FailureKind::Login, message).with_hint(kind.login_hint()),
        // The second is Anthropic's "overloaded".
        429 | 529 => Failure {
            reset_time: reset::time_in(whole_message).map(time::at),
            ..Failure::new(FailureKind::RateLimit, message)
                .with_hint("wait, or race fewer attempts")
        },
        _ => Failure::new(FailureKind::Agent, message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_told_from_talk_about_one() {
        for (message, status) in [
            ("Claude AI usage limit reached|1766000000", Some(429)),
            (r#"API Error: {"type":"rate_limit_error"}"#, Some(429)),
            ("last status: 429 Too Many Requests", Some(429)),
            ("Invalid API key · Please run /login", Some(401)),
            ("unexpected status 401 Unauthorized", Some(401)),
            ("The /login route already has a rate limit.", None),
            ("429 tests passed", None),
        ] {
            assert_eq!(status_in(message), status, "{message}");
        }
    }
}
