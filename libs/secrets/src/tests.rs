use super::*;

/// Made here, so that this file has no credential's shape in it.
fn made_up(start: &str, length: usize) -> String {
    let letter = |at: usize| char::from(b"Q7ZK3MW5XN2PVT6R"[(at * at + 3 * at) / 2 % 16]);
    format!("{start}{}", (0..length).map(letter).collect::<String>())
}

#[test]
fn shapes_are_redacted_and_placeholders_are_not() {
    let key = format!("-----BEGIN RSA PRIVATE KEY-----\n{}\n{}\n", made_up("", 64), made_up("", 9));
    for secret in
        [made_up("sk-ant-", 90), made_up("ghp_", 36), made_up("AKIA", 16), made_up("AIza", 35), key]
    {
        for [before, after] in [["key=\"", "\""], ["\\n", ";"], ["\x1b[1m", "\x1b[0m"]] {
            assert_eq!(
                Secrets::shaped().redact(&format!("{before}{secret}{after}")),
                format!("{before}{REDACTED}{after}")
            );
        }
    }
    assert_eq!(
        Secrets::shaped().redact(&format!("postgres://app:{}@db/x", made_up("", 20))),
        "postgres://[REDACTED]@db/x"
    );
    for harmless in [
        format!("ghp_{}", "x".repeat(36)),
        "ghp_abcdefghijklmnopqrstuvwxyz0123456789".to_owned(),
        "AKIAIOSFODNN7EXAMPLE".to_owned(),
        made_up("base64AKIA", 16),
        "if line == \"-----BEGIN PRIVATE KEY-----\" {".to_owned(),
        "postgres://postgres:postgres@localhost:5432".to_owned(),
    ] {
        assert_eq!(Secrets::shaped().redact(&harmless), harmless);
    }
}

#[test]
fn known_values_are_those_of_variables_that_say_so() {
    let variables = [
        ("STRIPE_KEY", "a\"b-12345"),
        ("DATABASE_URL", "postgres://app:hunter2-1@db/x"),
        ("PGPASSWORD_FILE", "some/file.txt"),
        ("DB_PASSWORD", "postgres"),
        ("TLS_KEY", "/etc/key.pem"),
        ("API_TOKEN", "a-1"),
    ];
    let secrets = Secrets::new(among(variables));
    assert_eq!(
        secrets.redact(r#"a"b-12345 a\"b-12345 hunter2-1 some/file.txt postgres /etc/key.pem a-1"#),
        "[REDACTED] [REDACTED] [REDACTED] some/file.txt postgres /etc/key.pem a-1"
    );
}

#[test]
fn a_secret_is_found_wherever_a_stream_is_divided() {
    let (secrets, token) = (Secrets::new(["known-value".to_owned()]), made_up("ghp_", 36));
    for edge in [256 << 10, (256 << 10) - 2 * LONGEST] {
        for shift in (0..60).step_by(3) {
            let padding = " ".repeat(edge - shift);
            let (text, mut copied) = (format!("{padding}{token} known-value{padding}"), Vec::new());
            assert!(secrets.copy(text.as_bytes(), &mut copied).unwrap());
            assert!(
                copied == format!("{padding}{REDACTED} {REDACTED}{padding}").as_bytes(),
                "{edge} {shift}"
            );
        }
    }
}

#[test]
fn a_diff_adds_a_secret_only_if_it_does_not_move_it() {
    let [new, moved, old] = ["ghp_", "gho_", "ghs_"].map(|start| made_up(start, 36));
    let diff = format!(
        "--- a/x\n+++ b/x\n@@ -1,2 +1,1 @@\n-{moved}\n {old}\n--- a/y z\n+++ b/y z\t\n@@ -7 +9,4 @@\n same\n-gone\n+{moved}\n+++ more\n+k = '{new}'\n"
    );
    let found = Secrets::shaped().added_by(diff.as_bytes()).unwrap();
    assert_eq!(
        found,
        [Addition { path: "y z".into(), line: 12, name: "a GitHub token", is_known: false }]
    );
}

#[test]
fn a_number_that_reads_like_a_secret_does_not_spare_the_texts_of_its_message() {
    #[derive(PartialEq, prost::Message, serde::Serialize, serde::Deserialize)]
    struct Reading {
        #[prost(string, repeated, tag = "1")]
        texts: Vec<String>,
        #[prost(string, tag = "2")]
        #[serde(deserialize_with = "digits")]
        number: String,
    }
    fn digits<'a, D: serde::Deserializer<'a>>(from: D) -> Result<String, D::Error> {
        let text: String = serde::Deserialize::deserialize(from)?;
        text.parse::<u64>().map(|_| text).map_err(serde::de::Error::custom)
    }
    let reading = |text: &str| Reading { texts: vec![text.into(); 2], number: "80417392".into() };
    let secrets = Secrets::new(["80417392".to_owned()]);
    assert_eq!(secrets.scrub(reading("pin 80417392")), reading("pin [REDACTED]"));
}
