//! Finds the tables that a query names, leaving out its own CTEs.

use std::ops::ControlFlow;

use sqlparser::ast::{ObjectName, Query, TableFactor, VisitMut, VisitorMut};

use super::Syntax;

/// Calls `found` on every table in `FROM` that is not a CTE in scope. Table functions are included.
pub fn visit_tables(
    query: &mut Query,
    syntax: &'static Syntax,
    found: &mut dyn FnMut(&mut TableFactor),
) {
    let _ = query.visit(&mut Scopes {
        syntax,
        found,
        queries: Vec::new(),
    });
}

/// The parts of a name, as the dialect spells them.
pub fn name_parts(name: &ObjectName, syntax: &'static Syntax) -> Vec<String> {
    name.0
        .iter()
        .filter_map(|part| part.as_ident())
        .map(|ident| syntax.spell(ident))
        .collect()
}

/// The path in `FROM 'data/orders.csv'`.
pub fn file_path(name: &ObjectName) -> Option<&str> {
    let [part] = name.0.as_slice() else {
        return None;
    };
    let ident = part.as_ident()?;
    ident
        .value
        .contains(['.', '/', '*'])
        .then_some(&ident.value)
}

struct Scopes<'a> {
    syntax: &'static Syntax,
    found: &'a mut dyn FnMut(&mut TableFactor),
    queries: Vec<Ctes>,
}

/// A query's CTEs. The visitor meets them first and in order, and each is visible once it has been
/// left.
struct Ctes {
    names: Vec<String>,
    visible: usize,
}

impl VisitorMut for Scopes<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        let names: Vec<String> = ctes.map(|cte| self.syntax.spell(&cte.alias.name)).collect();
        let visible = if query.with.as_ref().is_some_and(|with| with.recursive) {
            names.len()
        } else {
            0
        };
        self.queries.push(Ctes { names, visible });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.queries.pop();
        if let Some(outer) = self.queries.last_mut() {
            outer.visible += 1;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args, .. } = table {
            let parts = name_parts(name, self.syntax);
            let mut ctes = self
                .queries
                .iter()
                .flat_map(|ctes| ctes.names.iter().take(ctes.visible));
            let is_cte = match &parts[..] {
                [only] if args.is_none() => ctes.any(|cte| self.syntax.same_name(cte, only)),
                _ => false,
            };
            if !is_cte {
                (self.found)(table);
            }
        }
        ControlFlow::Continue(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::{parse_query, tokenize};

    fn tables(sql: &str) -> Vec<String> {
        let mut query = parse_query(
            tokenize(sql, &crate::sql::OWN_SYNTAX).unwrap(),
            &crate::sql::OWN_SYNTAX,
        )
        .unwrap();
        let mut names = Vec::new();
        visit_tables(&mut query, &crate::sql::OWN_SYNTAX, &mut |table| {
            names.push(table.to_string())
        });
        names
    }

    #[test]
    fn a_cte_hides_a_table_only_after_its_own_definition() {
        assert_eq!(
            tables("WITH a AS (FROM a), b AS (FROM A JOIN c USING (k)), c AS (FROM b) FROM c, x.c"),
            ["a", "c", "x.c"]
        );
        assert_eq!(tables("SELECT (WITH a AS (SELECT 1) FROM a) FROM a"), ["a"]);
        assert!(tables("WITH RECURSIVE a AS (SELECT 1 UNION FROM a) FROM a").is_empty());
    }
}
