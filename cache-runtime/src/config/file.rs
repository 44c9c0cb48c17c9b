//! Reads the settings from any self-describing serde format.
//!
//! A derived `Deserialize` would do, but for its errors: in JSON they do not name the field, and
//! they repeat the value, which can be a password.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};
use serde_json::Value;

use super::settings::{self, OF_CACHE, OF_NAMESPACE, Setting};
use super::value::quoted;
use super::{Config, NamespaceConfig};

const NAMESPACES: &str = "namespaces";

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut config = Self::default();
        TableAt("", &mut config).deserialize(deserializer)?;
        Ok(config)
    }
}

/// One of the three levels: the cache's settings, the namespaces, and a namespace's settings.
trait Table {
    const EXAMPLE: &str;

    /// Reads the value of `key` from `map`. `path` is the key's full name.
    fn read<'de, M: MapAccess<'de>>(
        &mut self,
        key: &str,
        path: &str,
        map: &mut M,
    ) -> Result<(), M::Error>;
}

impl Table for Config {
    const EXAMPLE: &str = "redis_url";

    fn read<'de, M: MapAccess<'de>>(
        &mut self,
        key: &str,
        path: &str,
        map: &mut M,
    ) -> Result<(), M::Error> {
        if key == NAMESPACES {
            return map.next_value_seed(TableAt(path, &mut self.namespaces));
        }
        let known = settings::names(OF_CACHE).chain([NAMESPACES]);
        let setting = OF_CACHE.iter().find(|setting| setting.name == key);
        let setting = setting.ok_or_else(|| {
            if settings::names(OF_NAMESPACE).any(|name| name == key) {
                format!("`{key}` belongs to a namespace: move it to `{NAMESPACES}.<name>`")
            } else {
                settings::unknown(key, known)
            }
        });
        map.next_value_seed(Field {
            target: self,
            setting,
            path,
        })
    }
}

impl Table for BTreeMap<String, NamespaceConfig> {
    const EXAMPLE: &str = "<name>.ttl";

    fn read<'de, M: MapAccess<'de>>(
        &mut self,
        key: &str,
        path: &str,
        map: &mut M,
    ) -> Result<(), M::Error> {
        map.next_value_seed(TableAt(path, self.entry(key.to_owned()).or_default()))
    }
}

impl Table for NamespaceConfig {
    const EXAMPLE: &str = "ttl";

    fn read<'de, M: MapAccess<'de>>(
        &mut self,
        key: &str,
        path: &str,
        map: &mut M,
    ) -> Result<(), M::Error> {
        let setting = OF_NAMESPACE.iter().find(|setting| setting.name == key);
        let setting = setting.ok_or_else(|| {
            let table = path.strip_suffix(key).unwrap_or(path).trim_end_matches('.');
            let problem = settings::unknown(key, settings::names(OF_NAMESPACE));
            format!("in `{table}`: {problem}")
        });
        map.next_value_seed(Field {
            target: self,
            setting,
            path,
        })
    }
}

/// Fails while the parser is at the value, so that its error gives the right line.
struct Field<'a, T> {
    target: &'a mut T,
    setting: Result<&'a Setting<T>, String>,
    path: &'a str,
}

impl<'de, T> DeserializeSeed<'de> for Field<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let setting = self.setting.map_err(Error::custom)?;
        (setting.assign)(self.target, &Value::deserialize(deserializer)?)
            .map_err(|problem| Error::custom(format_args!("`{}`: {problem}", self.path)))
    }
}

/// A table to fill, with its full name, which is empty at the top.
struct TableAt<'a, T>(&'a str, &'a mut T);

impl<'de, T: Table> DeserializeSeed<'de> for TableAt<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: Table> Visitor<'de> for TableAt<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            "" => write!(f, "a table of cache settings such as `{}`", T::EXAMPLE),
            path => write!(f, "a table of settings such as `{path}.{}`", T::EXAMPLE),
        }
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let mut seen = BTreeSet::new();
        while let Some(key) = map.next_key::<String>()? {
            let path = match self.0 {
                "" => key.clone(),
                table => format!("{table}.{key}"),
            };
            self.1.read(&key, &path, &mut map)?;
            if !seen.insert(key) {
                return Err(Error::custom(format_args!(
                    "{} is set twice",
                    quoted(&path)
                )));
            }
        }
        Ok(())
    }

    /// A heading with nothing under it.
    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    /// Serde's own error would repeat the text, as in `cache = "redis://:password@host"`.
    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Err(E::invalid_type(serde::de::Unexpected::Other("text"), &self))
    }
}
