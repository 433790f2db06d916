//! Conversions between the standard library's times and protobuf's.

use std::time::{SystemTime, UNIX_EPOCH};

pub use pbjson_types::{Duration, Timestamp};

/// The wall clock's time.
pub fn now() -> Timestamp {
    at(SystemTime::now())
}

/// A time of the wall clock.
pub fn at(time: SystemTime) -> Timestamp {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp { seconds: since.as_secs() as i64, nanos: since.subsec_nanos() as i32 }
}

/// The time from `start` to `end`; zero if the clock was set back in between.
pub fn between(start: Timestamp, end: Timestamp) -> std::time::Duration {
    let since_epoch =
        |time: Timestamp| to_std(Some(Duration { seconds: time.seconds, nanos: time.nanos }));
    since_epoch(end).saturating_sub(since_epoch(start))
}

/// A duration field's value; zero if it is absent or negative.
pub fn to_std(duration: Option<Duration>) -> std::time::Duration {
    let Duration { seconds, nanos } = duration.unwrap_or_default();
    match (u64::try_from(seconds), u32::try_from(nanos)) {
        (Ok(seconds), Ok(nanos)) => std::time::Duration::new(seconds, nanos),
        _ => std::time::Duration::ZERO,
    }
}

/// Microseconds since 1970, as databases hold times.
pub fn to_micros(time: Timestamp) -> i64 {
    time.seconds.saturating_mul(1_000_000).saturating_add(i64::from(time.nanos / 1000))
}

/// The inverse of [`to_micros`].
pub fn from_micros(micros: i64) -> Timestamp {
    Timestamp { seconds: micros / 1_000_000, nanos: (micros % 1_000_000 * 1000) as i32 }
}

/// The wall clock's time, in microseconds since 1970.
pub fn now_micros() -> i64 {
    to_micros(now())
}

/// The day in UTC, as `2026-12-31`.
pub fn day(time: Timestamp) -> String {
    let time = UNIX_EPOCH + between(Timestamp::default(), time);
    humantime::format_rfc3339_seconds(time).to_string()[..10].to_owned()
}

/// A time in UTC to the minute, as `2026-12-31 15:04 UTC`.
pub fn to_minute(time: Timestamp) -> String {
    let minute = time.seconds.rem_euclid(24 * 3600) / 60;
    format!("{} {:02}:{:02} UTC", day(time), minute / 60, minute % 60)
}

/// Whether `text` is a day as [`day`] writes it.
pub fn is_day(text: &str) -> bool {
    humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).is_ok()
}
