//! When a usage limit is reset, from the words in which an agent tells of it.

use std::sync::LazyLock;
use std::time::SystemTime;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use regex::{Captures, Regex};

/// No maker's limit lasts longer than a month, so a later time has been misread.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(32 * 24);
/// A time that is given to the minute may be just past while the limit still holds.
const JUST_PAST: SignedDuration = SignedDuration::from_mins(5);
const WAIT_WHEN_PAST: SignedDuration = SignedDuration::from_secs(10);
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

static RESET: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix)
        limit\ reached\|(?<epoch>[0-9]{10})\b
        | \b(?:resets?|again|retry|access)\ (?:
            (?:in|after)\ (?<wait>(?:[0-9][0-9.]*\ ?(?:days?|hours?|minutes?|seconds?|min|ms|[dhms])[\ ,]*(?:and\ )?)+)
            | (?:at\ |on\ )?(?:
                (?<instant>[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+(?:Z|[+-][0-9:]+))
                | (?:
                    (?:(?<date>[0-9]{4}-[0-9]{2}-[0-9]{2})
                        | (?<month>[a-z]{3})[a-z]*\ (?<day>[0-9]{1,2})(?:st|nd|rd|th)?(?:,?\ (?<year>[0-9]{4}))?
                    ),?\ (?:at\ )?
                )?
                (?<hour>[0-9]{1,2})(?::(?<minute>[0-9]{2}))?(?:\s?(?<half>[ap])m)?\b
                (?:\ \((?<zone>[a-z_/+0-9-]+)\)|\ (?<utc>UTC))?
            )
        )";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The time that `message` names for a limit's reset, if it names one.
pub fn time_in(message: &str) -> Option<SystemTime> {
    after(&ZonedDateTime::now(), message)?.try_into().ok()
}

/// A time of day without a zone is in that of `now`, as the agent's own clock is.
fn after(now: &ZonedDateTime, message: &str) -> Option<Timestamp> {
    let named = RESET.captures_iter(message).find_map(|found| {
        let text = |name| found.name(name).map(|part| part.as_str());
        match (text("epoch"), text("wait"), text("instant")) {
            (Some(seconds), ..) => Timestamp::from_second(seconds.parse().ok()?).ok(),
            (_, Some(wait), _) => {
                let wait = wait.to_lowercase().replace("and", "").replace(',', "");
                now.timestamp().checked_add(humantime::parse_duration(wait.trim()).ok()?).ok()
            }
            (.., Some(instant)) => instant.parse().ok(),
            _ => on_the_clock(now, &found),
        }
    })?;
    match named.duration_since(now.timestamp()) {
        wait if wait > LONGEST_WAIT || wait < -JUST_PAST => None,
        wait if wait.is_positive() => Some(named),
        _ => now.timestamp().checked_add(WAIT_WHEN_PAST).ok(),
    }
}

/// The first time from now on that has the date and the time of day which were `found`.
fn on_the_clock(now: &ZonedDateTime, found: &Captures) -> Option<Timestamp> {
    let text = |name| found.name(name).map(|part| part.as_str());
    let number = |name| text(name)?.parse::<i8>().ok();
    let zone = match text("zone").or(text("utc")) {
        Some("UTC") => TimeZone::UTC,
        Some(name) => TimeZone::get(name).ok()?,
        None => now.time_zone().clone(),
    };
    let hour = match text("half") {
        Some(half) => number("hour")? % 12 + if half.eq_ignore_ascii_case("p") { 12 } else { 0 },
        // A number alone is no time.
        None => number("minute").and(number("hour"))?,
    };
    let time = Time::new(hour, number("minute").unwrap_or(0), 0, 0).ok()?;
    let today = now.with_time_zone(zone.clone()).date();
    let dates: Vec<Date> = match (text("date"), text("month")) {
        (Some(date), _) => vec![date.parse().ok()?],
        (_, Some(name)) => {
            let month = (1..).zip(MONTHS).find(|(_, known)| known.eq_ignore_ascii_case(name))?.0;
            let year = text("year").and_then(|year| year.parse().ok()).unwrap_or(today.year());
            let day = number("day")?;
            [year, year + 1]
                .into_iter()
                .filter_map(|year| Date::new(year, month, day).ok())
                .collect()
        }
        _ => vec![today.yesterday().ok()?, today, today.tomorrow().ok()?],
    };
    let mut times =
        dates.into_iter().filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok());
    times.find(|time| time.duration_since(now.timestamp()) >= -JUST_PAST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agents_way_of_naming_the_time_is_read() {
        let zone = TimeZone::fixed(jiff::tz::offset(-5));
        let now = "2026-12-31T20:45:30Z".parse::<Timestamp>().unwrap().to_zoned_datetime(zone);
        for (message, expected) in [
            ("Claude AI usage limit reached|1798761600", Some("2027-01-01T00:00:00Z")),
            ("You've hit your limit · resets 11pm (UTC)", Some("2026-12-31T23:00:00Z")),
            ("You've hit your limit · resets 12:30am (UTC)", Some("2027-01-01T00:30:00Z")),
            ("Your limit will reset at 3pm", Some("2027-01-01T20:00:00Z")),
            (
                "You've hit your weekly limit · resets Jan 4, 9am (UTC)",
                Some("2027-01-04T09:00:00Z"),
            ),
            ("You’ve hit your usage limit. Try again at 4:05 PM.", Some("2026-12-31T21:05:00Z")),
            ("or try again at 3:45 PM.", Some("2026-12-31T20:45:40Z")),
            ("or try again at Jan 2nd, 2027 12:10 PM.", Some("2027-01-02T17:10:00Z")),
            ("Try again in 1 day 2 hours and 5 minutes.", Some("2027-01-01T22:50:30Z")),
            ("Your quota will reset after 2h3m4s.", Some("2026-12-31T22:48:34Z")),
            ("You will regain access on 2027-01-01 at 00:00 UTC.", Some("2027-01-01T00:00:00Z")),
            ("usage limit; resets at 2026-12-31T22:00:00+01:00", Some("2026-12-31T21:00:00Z")),
            ("usage limit; resets at 17:00", Some("2026-12-31T22:00:00Z")),
            ("Try again later.", None),
            ("retry 3 after a rate limit", None),
            ("Try again in 400 days.", None),
            ("resets 9am (Nowhere/Known)", None),
        ] {
            assert_eq!(
                after(&now, message).map(|time| time.to_string()).as_deref(),
                expected,
                "{message}"
            );
        }
    }
}
