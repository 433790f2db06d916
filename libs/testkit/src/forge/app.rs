//! The stand-in's GitHub App, which trades a signed JWT for an installation's token.

use std::process::Command;
use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value, json};

use super::{Site, StandIn};
use crate::World;

const ID: &str = "42";

impl StandIn {
    /// Gives the world's commands an App's key in place of the token. It takes `openssl` to make one.
    pub fn install_app(&self, world: &mut World) {
        let key = world.path("app.pem");
        let openssl = |args: &[&str]| Command::new("openssl").args(args).output().unwrap().stdout;
        let pem = String::from_utf8(openssl(&["genrsa", "-traditional", "2048"])).unwrap();
        fs_err::write(&key, &pem).unwrap();
        let public =
            openssl(&["rsa", "-in", key.to_str().unwrap(), "-RSAPublicKey_out", "-outform", "DER"]);
        self.site.lock().unwrap().app = Some((public, String::new()));
        world
            .unset("GH_ENTERPRISE_TOKEN")
            .set("REGATTA_GITHUB_APP_ID", ID)
            .set("REGATTA_GITHUB_APP_KEY", pem);
    }
}

/// The answer to a call that the App makes as itself, if this is one and its JWT holds.
pub fn answer(site: &mut Site, jwt: &str, path: &str, body: &[u8]) -> Option<Value> {
    let ((key, token), (signed, signature)) = (site.app.as_mut()?, jwt.rsplit_once('.')?);
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key);
    key.verify(signed.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
    let claims: Value =
        serde_json::from_slice(&BASE64.decode(signed.split_once('.')?.1).ok()?).ok()?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let is_current =
        claims["iat"].as_u64()? <= now && (now..=now + 600).contains(&claims["exp"].as_u64()?);
    match path {
        _ if !is_current || claims["iss"] != ID => None,
        "v3/repos/acme/app/installation" => Some(json!({"id": 7})),
        "v3/app/installations/7/access_tokens" => {
            assert_eq!(
                serde_json::from_slice::<Value>(body).unwrap()["repositories"],
                json!(["app"])
            );
            *token = "an-installations-dummy-token".to_owned();
            Some(json!({"token": token}))
        }
        _ => None,
    }
}
