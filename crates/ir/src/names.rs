//! Looks things up by name, however the name is usually spelled.

/// A name that is none of those on offer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unknown {what} {name:?}; use one of {known}")]
pub struct UnknownName {
    what: &'static str,
    name: String,
    known: String,
}

impl UnknownName {
    /// The main spellings of those on offer.
    pub fn known(&self) -> &str {
        &self.known
    }
}

/// Finds `name`, ignoring case, `_`, `-` and spaces. An entry's first spelling is the main one.
pub fn find_name<T: Copy>(
    what: &'static str,
    name: &str,
    table: &[(T, &[&str])],
) -> Result<T, UnknownName> {
    fn letters(name: &str) -> impl Iterator<Item = u8> + '_ {
        name.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    match table.iter().find(|entry| entry.1.iter().any(|known| letters(known).eq(letters(name)))) {
        Some(entry) => Ok(entry.0),
        None => Err(UnknownName {
            what,
            name: name.to_owned(),
            known: Vec::from_iter(table.iter().map(|entry| entry.1[0])).join(", "),
        }),
    }
}

/// Gives a field-less enum `ALL`, `name`, `Display` and `FromStr` from one table of spellings.
#[macro_export]
macro_rules! spellings {
    ($type:ident, $what:literal, $($variant:ident => [$name:literal $(, $other:literal)*]),+ $(,)?) => {
        impl $type {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The main spelling.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::UnknownName;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                $crate::find_name($what, name, &[$((Self::$variant, &[$name $(, $other)*])),+])
            }
        }
    };
}
