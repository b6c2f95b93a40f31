//! In a project's SQL, `id::INT` is a column named `id`, as SQLMesh has it. DuckDB would name it by
//! the whole cast.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Ident, Query, Select, SelectItem, VisitMut, VisitorMut};

/// Returns whether there was any such column.
pub fn name_cast_columns(query: &mut Query) -> bool {
    let mut namer = Namer { named_any: false };
    let _ = query.visit(&mut namer);
    namer.named_any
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

struct Namer {
    named_any: bool,
}

impl VisitorMut for Namer {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr @ (Expr::Cast { .. } | Expr::Nested(_))) = &*item
                && let Some(alias) = output_name(item)
            {
                *item = SelectItem::ExprWithAlias {
                    expr: expr.clone(),
                    alias: alias.clone(),
                };
                self.named_any = true;
            }
        }
        ControlFlow::Continue(())
    }
}
