//! The clouds that Claude Code can use in place of Anthropic's API.

use std::path::PathBuf;

use crate::home::variable;
use crate::{Environment, Setup};

/// A job gets a cloud's variables, folder and domains only if Claude Code is set to use it.
pub struct Cloud {
    pub name: &'static str,
    switch: &'static str,
    /// The starts of its variables' names.
    pub variables: &'static [&'static str],
    /// Its credentials, from the user's home.
    folder: &'static str,
    pub hosts: &'static [&'static str],
}

const AWS: Cloud = Cloud {
    name: "Bedrock",
    switch: "CLAUDE_CODE_USE_BEDROCK",
    variables: &["AWS_"],
    folder: ".aws",
    hosts: &["*.amazonaws.com", "*.api.aws"],
};
const CLOUDS: [Cloud; 4] = [
    AWS,
    Cloud { switch: "CLAUDE_CODE_USE_MANTLE", ..AWS },
    Cloud {
        name: "Vertex",
        switch: "CLAUDE_CODE_USE_VERTEX",
        variables: &["CLOUD_ML_REGION", "GOOGLE_", "VERTEX_"],
        folder: ".config/gcloud",
        hosts: &["*.googleapis.com"],
    },
    Cloud {
        name: "Foundry",
        switch: "CLAUDE_CODE_USE_FOUNDRY",
        variables: &["AZURE_"],
        folder: ".azure",
        hosts: &["*.azure.com", "login.microsoftonline.com"],
    },
];
const KEY_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

pub fn in_use(env: &Environment) -> Option<&'static Cloud> {
    let is_on = |value: String| !matches!(&*value, "0" | "false");
    CLOUDS.iter().find(|cloud| variable(env, cloud.switch).is_some_and(is_on))
}

impl Cloud {
    /// The files that may have its credentials.
    pub fn files(&self, env: &Environment) -> Vec<PathBuf> {
        let folder = env.get("HOME").map(|home| PathBuf::from(home).join(self.folder));
        let key_file = env.get(KEY_FILE).filter(|_| self.is_its_own(KEY_FILE));
        folder.into_iter().chain(key_file.map(PathBuf::from)).collect()
    }

    /// A machine inside the cloud may also get them from its role, which cannot be seen from here.
    pub fn has_credentials(&self, setup: &Setup) -> bool {
        let gives_them = |name: &String| {
            (self.is_its_own(name) && crate::home::is_credential(name))
                || name == "ANTHROPIC_FOUNDRY_API_KEY"
                || (name.starts_with("CLAUDE_CODE_SKIP_") && name.ends_with("_AUTH"))
        };
        setup.env.keys().any(gives_them)
            || self.files(&setup.env).iter().any(|path| path.exists())
            || super::home::users_settings(&setup.env)["awsCredentialExport"].is_string()
    }

    fn is_its_own(&self, variable: &str) -> bool {
        self.variables.iter().any(|start| variable.starts_with(start))
    }
}
