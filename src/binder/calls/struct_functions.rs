//! Functions on structs.

use arrow::datatypes::{DataType, Fields};
use datafusion::logical_expr::Operator;

use crate::binder::StatementBinder;
use crate::binder::expr::records::row;
use crate::binder::scope::TypedExpr;
use crate::error::Result;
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
            [record, rest @ ..] if let DataType::Struct(fields) = &record.ty => {
                (record, fields, rest)
            }
            [null, ..] if null.ty.is_null() && name.starts_with("struct_") => {
                return Ok(Some(self.unknown(args.to_vec())));
            }
            _ => return Ok(None),
        };

        let unless_null = |value| self.unless_null(record, value, name);
        Ok(Some(match (function, rest) {
            (StructFn::Extract, [key]) => self.struct_extract(record, fields, key)?,
            (StructFn::Keys, []) if !is_row(fields) => {
                let names = fields.iter().map(|field| TypedExpr::text(field.name()));
                unless_null(self.call("list_value", names.collect())?)?
            }
            (StructFn::Values, []) => unless_null(row(self.field_values(record)?))?,
            (StructFn::Concat, _) if is_row(fields) => {
                let values = args.iter().map(|record| self.field_values(record));
                row(values.collect::<Result<Vec<_>>>()?.concat())
            }
            (StructFn::Concat, _) => self.concat_structs(args)?,
            (StructFn::Position, [wanted]) => {
                unless_null(self.struct_position(name, record, wanted)?)?
            }
            (StructFn::Contains, [wanted]) => {
                let position = self.call("struct_position", args.to_vec())?;
                let found = TypedExpr::boolean(position.expr.is_not_null());
                unless_null(self.unless_null(wanted, found, name)?)?
            }
            _ => return Ok(None),
        }))
    }

    fn field_values(&self, record: &TypedExpr) -> Result<Vec<TypedExpr>> {
        let fields = self.fields(record)?;
        Ok(fields.into_iter().map(|field| field.value).collect())
    }

    /// `key` is the name of a field, or its position from 1.
    fn struct_extract(
        &self,
        record: &TypedExpr,
        fields: &Fields,
        key: &TypedExpr,
    ) -> Result<TypedExpr> {
        let by_position = key
            .as_integer()
            .and_then(|position| fields.get(usize::try_from(position).ok()?.checked_sub(1)?));
        let name = match by_position {
            Some(field) => field.name().clone(),
            None => self.constant_text(key, "the name of a field")?,
        };
        self.field(record.clone(), &name)
    }

    fn concat_structs(&self, records: &[TypedExpr]) -> Result<TypedExpr> {
        let mut fields = Vec::new();
        for record in records {
            fields.extend(self.fields(record)?);
        }
        let fields = fields.into_iter().map(|field| (field.name, field.value));
        self.pack(None, fields.collect(), false)
    }

    /// The position of the first field that equals `wanted`.
    fn struct_position(
        &self,
        name: &str,
        record: &TypedExpr,
        wanted: &TypedExpr,
    ) -> Result<TypedExpr> {
        let mut tests = Vec::new();
        let mut positions = Vec::new();
        for (value, position) in self.field_values(record)?.into_iter().zip(1..) {
            // A field of a type that does not compare with the value is not the value.
            if let Ok(test) = self.compare(value, Operator::IsNotDistinctFrom, wanted.clone()) {
                tests.push(test);
                positions.push(TypedExpr::literal(position));
            }
        }
        positions.push(self.cast(TypedExpr::null(), &DataType::Int32)?);
        self.choose(tests, positions, name)
    }
}
