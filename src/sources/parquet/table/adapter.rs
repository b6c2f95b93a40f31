//! Turns a scan's expressions, which speak of the table's columns, into ones on the columns of one
//! file.
//!
//! DataFusion prunes row groups and pages by a bare column or its cast, and cannot see through a
//! function. So a column whose statistics do not bound the values that we give is read through one.
//! That is so for all floats: their bounds leave NaN out, and their Bloom filters tell 0.0 from
//! -0.0.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::expressions::{CastExpr, Column, lit};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_adapter::{PhysicalExprAdapter, PhysicalExprAdapterFactory};

use super::values::convert;
use crate::functions::external;
use crate::model::Type;
use crate::storage::{ColumnMeaning, LABEL_KEY, has_leaf};

type Expr = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
pub struct Adapters;

impl PhysicalExprAdapterFactory for Adapters {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> Result<Arc<dyn PhysicalExprAdapter>> {
        Ok(Arc::new(Adapter { table, file }))
    }
}

#[derive(Debug)]
struct Adapter {
    table: SchemaRef,
    file: SchemaRef,
}

impl PhysicalExprAdapter for Adapter {
    fn rewrite(&self, expr: Expr) -> Result<Expr> {
        let rewritten = expr.transform_up(|expr| match expr.downcast_ref::<Column>() {
            Some(column) => self.column(column.name()).map(Transformed::yes),
            None => Ok(Transformed::no(expr)),
        });
        Ok(rewritten?.data)
    }
}

impl Adapter {
    fn column(&self, name: &str) -> Result<Expr> {
        let to = self.table.field_with_name(name)?.data_type();
        let fields = self.file.fields();
        let in_other_case = || {
            fields
                .iter()
                .position(|field| field.name().eq_ignore_ascii_case(name))
        };
        let Some(index) = fields
            .iter()
            .position(|field| field.name() == name)
            .or_else(in_other_case)
        else {
            return Ok(lit(ScalarValue::try_from(to)?));
        };
        let column = Arc::new(Column::new(fields[index].name(), index));
        Ok(if !is_plain(&fields[index], to) {
            self.converted(column, &fields[index], to)
        } else if fields[index].data_type() == to {
            column
        } else {
            Arc::new(CastExpr::new(column, to.clone(), None))
        })
    }

    /// The call is made for one file as the scan opens it. No plan holds it, so it is no `Kernel`.
    fn converted(&self, column: Expr, field: &Field, to: &DataType) -> Expr {
        static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);
        const NAME: &str = "from_file";
        let from = field.clone();
        let wanted = to.clone();
        let label = self
            .file
            .metadata()
            .get(LABEL_KEY)
            .cloned()
            .unwrap_or_default();
        let call = move |arguments: &[ColumnarValue]| {
            let converted = convert(
                &ColumnarValue::values_to_arrays(arguments)?[0],
                &from,
                &wanted,
            );
            let placed = converted
                .map_err(|error| error.context(format_args!("`{}` in {label}", from.name())));
            placed.map(ColumnarValue::Array).map_err(external)
        };
        let function = create_udf(
            NAME,
            vec![field.data_type().clone()],
            to.clone(),
            Volatility::Immutable,
            Arc::new(call),
        );
        let result = Arc::new(Field::new(field.name(), to.clone(), true));
        Arc::new(ScalarFunctionExpr::new(
            NAME,
            Arc::new(function),
            vec![column],
            result,
            OPTIONS.clone(),
        ))
    }
}

/// Whether Arrow's cast gives the right values, and keeps their order.
fn is_plain(field: &Field, to: &DataType) -> bool {
    use DataType::*;
    if has_leaf(field, &|leaf| {
        leaf.data_type().is_floating() || ColumnMeaning::of(leaf).is_some()
    }) {
        return false;
    }
    let from = field.data_type();
    let is_exact = |of: &DataType| of.is_integer() || matches!(of, Decimal128(..));
    match (from, to) {
        (Utf8, Utf8View) | (Binary, BinaryView) | (Timestamp(..), Timestamp(..)) => true,
        _ if is_exact(from) && is_exact(to) => {
            Type::of(from).is_ok_and(|from| Type::of(to).is_ok_and(|to| from.fits(&to)))
        }
        _ => from == to,
    }
}
