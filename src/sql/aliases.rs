//! In a project's SQL, `id::INT` is a column named `id`, as SQLMesh has it. DuckDB would name it by the whole cast.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Ident, Query, Select, SelectItem, VisitMut, VisitorMut};

/// Returns whether there was any such column.
pub fn name_cast_columns(query: &mut Query) -> bool {
    let mut namer = Namer(false);
    let _ = query.visit(&mut namer);
    namer.0
}

/// The alias, or the column that is selected, perhaps with a cast.
pub fn output_name(item: &SelectItem) -> Option<&Ident> {
    let mut value = match item {
        SelectItem::ExprWithAlias { alias, .. } => return Some(alias),
        SelectItem::UnnamedExpr(value) => value,
        _ => return None,
    };
    loop {
        match value {
            Expr::Cast { expr: inner, .. } | Expr::Nested(inner) => value = inner,
            Expr::Identifier(name) => return Some(name),
            Expr::CompoundIdentifier(parts) => return parts.last(),
            _ => return None,
        }
    }
}

struct Namer(bool);

impl VisitorMut for Namer {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        for item in &mut select.projection {
            if let (Some(alias), SelectItem::UnnamedExpr(expr @ (Expr::Cast { .. } | Expr::Nested(_)))) =
                (output_name(item), &*item)
            {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: alias.clone() };
                self.0 = true;
            }
        }
        ControlFlow::Continue(())
    }
}
