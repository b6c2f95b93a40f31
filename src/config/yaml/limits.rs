//! Bounds on a YAML document, which are checked before it is built.

use std::cell::Cell;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use crate::error::{Error, Result};

/// The parser stops at 128 levels, but only after a scan whose time grows with the square of the
/// depth.
const MAX_OPEN_BRACKETS: usize = 1000;
const MAX_EXPANDED_BYTES: usize = 64 << 20;
const BYTES_PER_VALUE: usize = 64;

pub fn check_aliases<'de, D: Deserializer<'de>>(document: D) -> Result<(), D::Error> {
    Budget(&Cell::new(MAX_EXPANDED_BYTES)).deserialize(document)
}

pub fn check_nesting(text: &str) -> Result<()> {
    let mut open: usize = 0;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' => open += 1,
            b']' | b'}' => open = open.saturating_sub(1),
            _ => {}
        }
        if open > MAX_OPEN_BRACKETS {
            return Err(Error::invalid(format!(
                "not valid YAML: it has more than {MAX_OPEN_BRACKETS} open brackets"
            )));
        }
    }
    Ok(())
}

/// Walks a document with its aliases filled in, keeping nothing, until the bytes are spent.
#[derive(Clone, Copy)]
struct Budget<'a>(&'a Cell<usize>);

impl Budget<'_> {
    fn spend<E: serde::de::Error>(self, bytes: usize) -> Result<(), E> {
        let refused = || {
            E::custom(format_args!(
                "with its aliases filled in, it takes more than {} MiB",
                MAX_EXPANDED_BYTES >> 20
            ))
        };
        let left = self.0.get().checked_sub(bytes).ok_or_else(refused)?;
        self.0.set(left);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Budget<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        self.spend(BYTES_PER_VALUE)?;
        value.deserialize_any(self)
    }
}

macro_rules! pass_over {
    ($($visit:ident($($of:ty)?)),*) => {
        $(fn $visit<E>(self, $(_: $of)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Budget<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("any value")
    }

    pass_over!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64)
    );
    pass_over!(visit_unit(), visit_none());

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<(), E> {
        self.spend(text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while fields.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        tagged.variant_seed(self)?.1.newtype_variant_seed(self)
    }
}
