//! Reads the settings from environment variables.

use std::collections::BTreeSet;
use std::ffi::OsString;

use serde_json::Value;

use super::Config;
use super::settings::{self, OF_CACHE, OF_NAMESPACE};
use crate::{Error, site};

/// Not just `CACHE_`: other software has such variables, so a typo could not be an error.
const PREFIX: &str = "CACHE_RUNTIME_";
const NAMESPACE: &str = "NS_";
/// Where hosting platforms put the URL.
const COMMON_URL: &str = "REDIS_URL";

impl Config {
    /// Reads the settings from the environment.
    ///
    /// `timeout` is `CACHE_RUNTIME_TIMEOUT`, and the `ttl` of the namespace `user` is
    /// `CACHE_RUNTIME_NS_USER_TTL`. When none of these variables says where Redis is, `REDIS_URL`
    /// does.
    ///
    /// # Errors
    ///
    /// A variable that starts with `CACHE_RUNTIME_` is unknown or has a bad value.
    pub fn from_env() -> Result<Self, Error> {
        Self::default().with_env()
    }

    /// Lays the environment over these settings, for example over those of a file.
    ///
    /// A variable that says where Redis is replaces the URL, the cluster or the sentinels that
    /// were set. A blank variable unsets its setting.
    ///
    /// # Errors
    ///
    /// As [`Config::from_env`].
    pub fn with_env(self) -> Result<Self, Error> {
        self.with_variables(std::env::vars_os())
            .map_err(Error::config)
    }

    pub(super) fn with_variables(
        mut self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, String> {
        let mut ours = Vec::new();
        let mut common_url = None;
        for (name, value) in variables {
            let name = name.to_string_lossy().into_owned();
            if name == COMMON_URL {
                common_url = Some((format!("{PREFIX}{name}"), value));
            } else if name.starts_with(PREFIX) {
                ours.push((name, value));
            }
        }

        let mut locations = ours.iter().filter(|(name, _)| {
            matches!(
                &name[PREFIX.len()..],
                "REDIS_URL" | "REDIS_CLUSTER" | "REDIS_SENTINEL"
            )
        });
        if locations.next().is_some() {
            self.redis_url = None;
            self.redis_cluster.clear();
            self.redis_sentinel.clear();
        } else if self.redis_url.is_none()
            && self.redis_cluster.is_empty()
            && self.redis_sentinel.is_empty()
        {
            ours.extend(common_url);
        }

        for (name, value) in ours {
            let value = value.into_string();
            let value = value.map_err(|_| format!("`{name}` is not UTF-8"))?;
            self.assign(&name, &Value::String(value))?;
        }
        Ok(self)
    }

    fn assign(&mut self, variable: &str, value: &Value) -> Result<(), String> {
        let named = |problem| format!("`{variable}`: {problem}");
        let name = &variable[PREFIX.len()..];
        if let Some(setting) = OF_CACHE.iter().find(|setting| spelt(setting.name) == name) {
            return (setting.assign)(self, value).map_err(named);
        }

        // The shortest namespace wins, so that `USER_NEGATIVE_TTL` is not `user_negative`'s `ttl`.
        let overrides = OF_NAMESPACE.iter().filter_map(|setting| {
            let rest = name
                .strip_prefix(NAMESPACE)?
                .strip_suffix(&spelt(setting.name))?;
            Some((rest.strip_suffix('_')?, setting))
        });
        let Some((namespace, setting)) = overrides.min_by_key(|(namespace, _)| namespace.len())
        else {
            return Err(unknown(variable));
        };
        for namespace in self.namespaces_spelt(namespace) {
            let overrides = self.namespaces.entry(namespace).or_default();
            (setting.assign)(overrides, value).map_err(named)?;
        }
        Ok(())
    }

    /// The namespaces of this program or of these settings that a variable spells so. A typed
    /// handle's namespace is in neither, and is taken to be in lower case.
    fn namespaces_spelt(&self, spelling: &str) -> BTreeSet<String> {
        let read = site::readers().map(|reader| reader.usage.namespace);
        let written = site::writers().map(|writer| writer.usage.namespace);
        let mut found: BTreeSet<_> = read.chain(written).map(str::to_owned).collect();
        found.extend(self.namespaces.keys().cloned());
        found.retain(|namespace| spelt(namespace) == spelling);
        if found.is_empty() {
            found.insert(spelling.to_lowercase());
        }
        found
    }
}

/// A name as a shell can spell it.
fn spelt(name: &str) -> String {
    name.to_ascii_uppercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn unknown(variable: &str) -> String {
    // Suggests the overrides of the namespace that the variable seems to name.
    let namespace = variable[PREFIX.len()..]
        .strip_prefix(NAMESPACE)
        .map(|rest| {
            rest.rsplit_once('_')
                .map_or(rest, |(namespace, _)| namespace)
        });
    let overrides = settings::names(OF_NAMESPACE).map(|name| {
        let namespace = namespace.unwrap_or("<NAME>");
        format!("{PREFIX}{NAMESPACE}{namespace}_{}", spelt(name))
    });
    let general = settings::names(OF_CACHE).filter(|_| namespace.is_none());
    let general = general.map(|name| format!("{PREFIX}{}", spelt(name)));
    settings::unknown(variable, general.chain(overrides))
}
