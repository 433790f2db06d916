//! Which host a request to the web proxy is for, and whether a list allows it. This is pure.

use std::collections::BTreeSet;

/// The host and port that a request is for, and unless it is for a tunnel, its head as a server takes it.
pub fn request(head: &str) -> Option<(String, u16, Option<String>)> {
    let (line, headers) = head.split_once('\n')?;
    let [method, target, version] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (authority, passed_on) = match target.strip_prefix("http://") {
        Some(rest) => {
            let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
            // One request for each connection, since the next might be for another host.
            let kept = headers.split_inclusive('\n').filter(|line| {
                !["connection:", "proxy-"].iter().any(|name| line.to_lowercase().starts_with(name))
            });
            (
                authority,
                Some(format!(
                    "{method} /{path} {version}\r\nConnection: close\r\n{}",
                    kept.collect::<String>()
                )),
            )
        }
        None => (Some(target).filter(|_| method == "CONNECT")?, None),
    };
    let (host, port) = authority
        .rsplit_once(':')
        .filter(|halves| !halves.1.ends_with(']'))
        .map_or(Some((authority, 80)), |(host, port)| Some((host, port.parse().ok()?)))?;
    let is_name = !host.is_empty()
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte));
    is_name.then(|| (host.trim_end_matches('.').to_lowercase(), port, passed_on))
}

/// An entry's name, and its ports. Without one, it is for those of the web.
fn parts(entry: &str) -> (&str, Vec<u16>) {
    match entry.rsplit_once(':').filter(|halves| !halves.1.ends_with(']')) {
        Some((name, port)) => (name, port.parse().into_iter().collect()),
        None => (entry, vec![80, 443]),
    }
}

pub fn allows(entry: &str, host: &str, port: u16) -> bool {
    let (name, ports) = parts(entry);
    let domain = name.strip_prefix('*').filter(|suffix| suffix.starts_with('.'));
    ports.contains(&port) && domain.map_or(name == host, |domain| host.ends_with(domain))
}

/// The entries of either list that the other allows whole.
pub fn hosts_in_both(one: &[String], other: &[String]) -> Vec<String> {
    let is_within = |entry: &str, list: &[String]| {
        let (name, ports) = parts(entry);
        ports.iter().all(|port| list.iter().any(|allowed| allows(allowed, name, *port)))
    };
    let both =
        one.iter().chain(other).filter(|entry| is_within(entry, one) && is_within(entry, other));
    BTreeSet::from_iter(both).into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_lists_leave_the_narrower_entries() {
        let list = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let both =
            hosts_in_both(&list("*.a.io b.io:443 c.io"), &list("x.a.io b.io c.io:22 *.io:81"));
        assert_eq!(both, list("b.io:443 x.a.io"));
    }

    #[test]
    fn an_entry_is_for_its_host_and_no_lookalike() {
        for (entry, target, is_allowed) in [
            ("crates.io", "CONNECT Crates.io.:443", true),
            ("crates.io", "GET http://crates.io/a:1", true),
            ("crates.io", "CONNECT crates.io:22", false),
            ("crates.io", "GET http://crates.io@evil.example/", false),
            ("*.crates.io", "CONNECT index.crates.io:443", true),
            ("*.crates.io", "CONNECT evilcrates.io:443", false),
            ("[::1]:81", "GET http://[::1]:81", true),
        ] {
            let asked = request(&format!("{target} HTTP/1.1\r\n\r\n"));
            assert_eq!(
                asked.is_some_and(|(host, port, _)| allows(entry, &host, port)),
                is_allowed,
                "{target}"
            );
        }
    }
}
