//! One value of a record: an XML attribute, or a JSON string, number or boolean.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Deserialize, Deserializer, Visitor};

use crate::file::{quoted, whole_number};

/// A value that JSON writes as a `T`. It is kept as text, so both syntaxes get the same checks and
/// messages, and `"8"` is as good as `8`. Methods take the field's key, for those messages.
#[derive(Default)]
pub struct Field<'a, T>(Option<Cow<'a, str>>, PhantomData<T>);

/// A value that JSON writes as a string.
pub type Text<'a> = Field<'a, String>;

impl<T> Field<'_, T> {
    pub fn text(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub fn required(&self, key: &str) -> Result<&str, String> {
        self.text().ok_or_else(|| missing(key))
    }
}

impl<T: TryFrom<u64>> Field<'_, T> {
    pub fn number(&self, key: &str) -> Result<Option<T>, String> {
        let parse = |text| {
            whole_number(text).and_then(|number| T::try_from(number).ok()).ok_or_else(|| {
                let most = u64::MAX >> (u64::BITS as usize - 8 * size_of::<T>());
                format!("`{key}` must be a whole number from 0 to {most}, not {}", quoted(text))
            })
        };
        self.text().map(parse).transpose()
    }

    pub fn required_number(&self, key: &str) -> Result<T, String> {
        self.number(key)?.ok_or_else(|| missing(key))
    }
}

impl Field<'_, u32> {
    /// Requires that an `id`, if there is one, is the record's position in its list.
    pub fn check_id(&self, what: &str, position: usize) -> Result<(), String> {
        match self.number("id")? {
            Some(id) if id as usize != position => Err(format!(
                "this {what} has id {id}, but {position} comes next; ids count up from 0"
            )),
            _ => Ok(()),
        }
    }
}

impl Field<'_, bool> {
    /// False if absent.
    pub fn is_true(&self, key: &str) -> Result<bool, String> {
        let text = self.text().unwrap_or("false");
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(format!("`{key}` must be true or false, not {}", quoted(text))),
        }
    }
}

impl Text<'_> {
    /// One of the names that `N` knows.
    pub fn name<N: FromStr<Err: Display>>(&self) -> Result<Option<N>, String> {
        let parse = |text: &str| {
            text.parse().map_err(|error: N::Err| format!("{:.300}", error.to_string()))
        };
        self.text().map(parse).transpose()
    }
}

pub fn missing(key: &str) -> String {
    format!("missing field `{key}`")
}

impl<'de: 'a, 'a, T> Deserialize<'de> for Field<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(deserializer.deserialize_any(AsText)?, PhantomData))
    }
}

struct AsText;

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(Some(value.to_string().into()))
        })+
    };
}

impl<'de> Visitor<'de> for AsText {
    type Value = Option<Cow<'de, str>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string, a number or a boolean")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Some(text.into()))
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    visit_as_text!(visit_str: &str, visit_bool: bool, visit_u64: u64, visit_i64: i64, visit_f64: f64);
}

impl<T: JsonSchema> JsonSchema for Field<'_, T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}
