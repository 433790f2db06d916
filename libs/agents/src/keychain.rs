//! The macOS Keychain, through the system's `security`. Jobs cannot reach it, so their host does.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, Stdio};

use crate::Environment;

/// One of its passwords.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    /// Where `security` is looked for.
    path: OsString,
    service: String,
    account: String,
}

impl Item {
    /// None on a system without a Keychain. The account is the user's unless one is given.
    pub fn named(env: &Environment, service: &str, account: Option<&str>) -> Option<Self> {
        let account = account.map(str::to_owned).or(crate::home::variable(env, "USER"))?;
        let item = Self { path: env.get("PATH")?.clone(), service: service.to_owned(), account };
        cfg!(target_os = "macos").then_some(item)
    }

    pub fn read(&self) -> Option<String> {
        let args = ["find-generic-password", "-a", &self.account, "-s", &self.service, "-w"];
        let output =
            self.security().args(args).output().ok().filter(|output| output.status.success())?;
        let printed = String::from_utf8(output.stdout).ok()?.trim().to_owned();
        // It prints in hexadecimal what is not plain ASCII.
        let decoded = hex::decode(&printed).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        Some(decoded.filter(|text| text.starts_with('{')).unwrap_or(printed))
    }

    /// Arguments can be seen by other users, so the command goes through standard input if it fits.
    pub fn write(&self, password: &str) -> io::Result<()> {
        const MAX_LINE_BYTES: usize = 4000;
        let (Self { service, account, .. }, data) = (self, hex::encode(password));
        let line = format!("add-generic-password -U -a {account:?} -s {service:?} -X {data}\n");
        let mut child = match line.len() <= MAX_LINE_BYTES {
            true => self.security().arg("-i").stdin(Stdio::piped()).spawn()?,
            false => self
                .security()
                .args(["add-generic-password", "-U", "-a", account, "-s", service, "-X", &data])
                .spawn()?,
        };
        child.stdin.take().map(|mut input| input.write_all(line.as_bytes())).transpose()?;
        match child.wait()?.success() {
            true => Ok(()),
            false => Err(io::Error::other(format!("the Keychain refused to update `{service}`"))),
        }
    }

    fn security(&self) -> Command {
        let mut command = Command::new("security");
        command.env("PATH", &self.path).stdin(Stdio::null()).stderr(Stdio::null());
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keeps one password, and prints it in hexadecimal.
    const STAND_IN: &str = r#"#!/bin/sh
        case "$*" in
        -i) read -r line; echo "${line#add-generic-password -U -a \"me\" -s \"A b\" -X }" > "$0.kept" ;;
        'find-generic-password -a me -s A b -w') read -r kept < "$0.kept" && echo "$kept" || exit 44 ;;
        esac"#;

    #[test]
    fn what_is_written_is_read_back() {
        let folder = tempfile::tempdir().unwrap();
        // Written by another process, since a file cannot be run while any fork has it open.
        let install = ["-c", r#"printf %s "$0" > security; chmod +x security"#, STAND_IN];
        Command::new("sh").args(install).current_dir(folder.path()).status().unwrap();
        let item = Item { path: folder.path().into(), service: "A b".into(), account: "me".into() };
        assert_eq!(item.read(), None);
        item.write(r#"{"name": "é"}"#).unwrap();
        assert_eq!(item.read().unwrap(), r#"{"name": "é"}"#);
    }
}
