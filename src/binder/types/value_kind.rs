//! What SQL knows about a value beyond its Arrow type.

use std::sync::Arc;

use arrow::datatypes::DataType;

use crate::binder::scope::TypedExpr;
use crate::functions::types::{HUGEINT, element_of};
use crate::model::{Collation, Subtype};

/// A list has the kind of its elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Plain,
    /// A quoted literal, which takes the type that its place asks for.
    Untyped,
    /// An integer literal, which in DuckDB takes any integer type that holds it.
    Integer,
    Json,
    /// PostgreSQL's JSON in normal form.
    Jsonb,
    /// A PostgreSQL NUMERIC whose scale we chose, so that its trailing zeros are not shown.
    Numeric,
    Enum(Arc<[String]>),
    Collated(Collation),
    Uuid,
    InUtc,
    Geometry,
    /// A DECIMAL(38,0) that is no HUGEINT.
    Decimal,
    /// The subtypes of a struct's fields, or of a map's keys and values. At least one is not plain.
    Fields(Arc<[Subtype]>),
}

impl ValueKind {
    pub fn of_fields<'k>(kinds: impl IntoIterator<Item = &'k Self>) -> Self {
        Self::from(&Subtype::of_fields(kinds.into_iter().map(Self::subtype)))
    }

    /// The kind of a number of type `ty` that is computed from `values`. It is no HUGEINT if one of
    /// them is a decimal.
    pub fn of_number<'v>(ty: &DataType, values: impl IntoIterator<Item = &'v TypedExpr>) -> Self {
        let is_decimal = |value: &TypedExpr| match innermost(&value.ty) {
            &HUGEINT => value.kind == Self::Decimal,
            other => matches!(other, DataType::Decimal128(..)),
        };
        if *innermost(ty) == HUGEINT && values.into_iter().any(is_decimal) {
            Self::Decimal
        } else {
            Self::Plain
        }
    }

    pub fn field(&self, index: usize) -> Self {
        self.subtype().field(index).into()
    }

    /// The part of the kind that a stored column keeps.
    pub fn subtype(&self) -> Subtype {
        match self {
            Self::Plain | Self::Untyped | Self::Integer | Self::Numeric => Subtype::Plain,
            Self::Json => Subtype::Json,
            Self::Jsonb => Subtype::Jsonb,
            Self::Enum(labels) => Subtype::Enum(labels.clone()),
            Self::Collated(collation) => Subtype::Collated(*collation),
            Self::Uuid => Subtype::Uuid,
            Self::InUtc => Subtype::InUtc,
            Self::Geometry => Subtype::Geometry,
            Self::Decimal => Subtype::Decimal,
            Self::Fields(fields) => Subtype::Fields(fields.clone()),
        }
    }
}

impl From<&Subtype> for ValueKind {
    fn from(subtype: &Subtype) -> Self {
        match subtype {
            Subtype::Plain | Subtype::WholeMicroseconds => Self::Plain,
            Subtype::Json => Self::Json,
            Subtype::Jsonb => Self::Jsonb,
            Subtype::Enum(labels) => Self::Enum(labels.clone()),
            Subtype::Collated(collation) => Self::Collated(*collation),
            Subtype::Uuid => Self::Uuid,
            Subtype::InUtc => Self::InUtc,
            Subtype::Geometry => Self::Geometry,
            Subtype::Decimal => Self::Decimal,
            Subtype::Fields(fields) => Self::Fields(fields.clone()),
        }
    }
}

/// The collation that one of the values has.
pub fn collation_among<'v>(values: impl IntoIterator<Item = &'v TypedExpr>) -> Option<ValueKind> {
    values
        .into_iter()
        .map(|value| &value.kind)
        .find(|kind| matches!(kind, ValueKind::Collated(_)))
        .cloned()
}

fn innermost(ty: &DataType) -> &DataType {
    element_of(ty).map_or(ty, innermost)
}

/// Whether a kind means the same for both types. A struct's kind goes by the positions of its
/// fields.
fn is_alike(one: &DataType, other: &DataType) -> bool {
    match (one, other) {
        (DataType::Struct(one), DataType::Struct(other)) => one
            .iter()
            .map(|field| field.name())
            .eq(other.iter().map(|field| field.name())),
        _ => one == other,
    }
}

/// The kind that the values still share once they are cast to `ty`.
pub fn common_kind<'v>(
    values: impl IntoIterator<Item = &'v TypedExpr> + Clone,
    ty: &DataType,
) -> ValueKind {
    let typed = || {
        values
            .clone()
            .into_iter()
            .filter(|value| !innermost(&value.ty).is_null())
    };
    let present = |kind: &ValueKind| typed().any(|value| value.kind == *kind);
    let first = typed()
        .next()
        .map_or(ValueKind::Plain, |value| value.kind.clone());
    let is_shared =
        typed().all(|value| value.kind == first && is_alike(innermost(&value.ty), innermost(ty)));
    match innermost(ty) {
        DataType::Decimal128(..) if present(&ValueKind::Numeric) && !ty.is_nested() => {
            ValueKind::Numeric
        }
        DataType::Decimal128(..) => ValueKind::of_number(ty, typed()),
        _ if is_shared
            && matches!(
                first,
                ValueKind::Enum(_)
                    | ValueKind::Fields(_)
                    | ValueKind::Uuid
                    | ValueKind::InUtc
                    | ValueKind::Geometry
            ) =>
        {
            first
        }
        DataType::Utf8View => match collation_among(typed()) {
            Some(collated) => collated,
            None if present(&ValueKind::Plain) => ValueKind::Plain,
            None => [ValueKind::Jsonb, ValueKind::Json]
                .into_iter()
                .find(present)
                .unwrap_or(ValueKind::Plain),
        },
        _ => ValueKind::Plain,
    }
}
