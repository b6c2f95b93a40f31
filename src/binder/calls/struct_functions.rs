//! Functions on structs.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;

use crate::binder::StatementBinder;
use crate::binder::expr::records::row;
use crate::binder::scope::TypedExpr;
use crate::error::{Error, Result};
use crate::functions::registry::StructFn;
use crate::functions::types::is_row;

impl StatementBinder<'_> {
    pub fn struct_function(
        &self,
        function: StructFn,
        name: &str,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        let (record, fields, rest) = match args {
            [_, ..] if function == StructFn::Row => return Ok(Some(row(args.to_vec()))),
            [
                record @ TypedExpr {
                    ty: DataType::Struct(fields),
                    ..
                },
                rest @ ..,
            ] => (record, fields, rest),
            [null, ..] if null.ty.is_null() && name.starts_with("struct_") => {
                return Ok(Some(self.unknown(args.to_vec())));
            }
            _ => return Ok(None),
        };
        let values = |record| {
            Ok::<Vec<TypedExpr>, Error>(
                self.fields(record)?
                    .into_iter()
                    .map(|field| field.value)
                    .collect(),
            )
        };
        let unless_null = |value| self.unless_null(record, value, name);
        Ok(Some(match (function, rest) {
            (StructFn::Extract, [key]) => {
                let by_position = key.as_integer().and_then(|position| {
                    fields.get(usize::try_from(position).ok()?.checked_sub(1)?)
                });
                let name = by_position.map_or_else(
                    || self.constant_text(key, "the name of a field"),
                    |field| Ok(field.name().clone()),
                )?;
                self.field(record.clone(), &name)?
            }
            (StructFn::Keys, []) if !is_row(fields) => unless_null(
                self.call(
                    "list_value",
                    fields
                        .iter()
                        .map(|field| TypedExpr::text(field.name()))
                        .collect(),
                )?,
            )?,
            (StructFn::Values, []) => unless_null(row(values(record)?))?,
            (StructFn::Concat, _) if is_row(fields) => row(args
                .iter()
                .map(values)
                .collect::<Result<Vec<_>>>()?
                .concat()),
            (StructFn::Concat, _) => {
                let fields = args
                    .iter()
                    .map(|record| self.fields(record))
                    .collect::<Result<Vec<_>>>()?
                    .concat();
                self.pack(
                    None,
                    fields
                        .into_iter()
                        .map(|field| (field.name, field.value))
                        .collect(),
                    false,
                )?
            }
            (StructFn::Position, [wanted]) => {
                let mut tests = Vec::new();
                let mut positions = Vec::new();
                for (value, position) in values(record)?.into_iter().zip(1..) {
                    // A field of a type that does not compare with the value is not the value.
                    if let Ok(test) =
                        self.compare(value, Operator::IsNotDistinctFrom, wanted.clone())
                    {
                        tests.push(test);
                        positions.push(TypedExpr::literal(position));
                    }
                }
                positions.push(self.cast(TypedExpr::null(), &DataType::Int32)?);
                unless_null(self.choose(tests, positions, name)?)?
            }
            (StructFn::Contains, [wanted]) => {
                let found = TypedExpr::boolean(
                    self.call("struct_position", args.to_vec())?
                        .expr
                        .is_not_null(),
                );
                unless_null(self.unless_null(wanted, found, name)?)?
            }
            _ => return Ok(None),
        }))
    }
}
