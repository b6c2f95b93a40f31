//! The rules for clauses, and for the types in which values meet.

/// Clauses, scopes and the names of columns.
pub struct QueryRules {
    /// An alias of the select list can be used by later items, and by WHERE.
    pub reuses_aliases: bool,
    /// How a column with no alias is named.
    pub column_names: ColumnNames,
    /// The columns of `VALUES` have this name, and a number.
    pub values_column_prefix: &'static str,
    /// The number of the first of them.
    pub first_values_column: usize,
    /// A subquery's second column `a` becomes `a_1`.
    pub renames_repeated_columns: bool,
    /// A subquery in FROM sees the tables before it, also without `LATERAL`.
    pub subqueries_are_lateral: bool,
    /// Two tables of one FROM may not have the same name.
    pub table_names_must_differ: bool,
    /// In `*`, the keys of `USING` come first, and not in their place in the left table.
    pub using_keys_come_first: bool,
    /// Where NULL goes in `ORDER BY ... DESC`. Ascending, it is last.
    pub nulls_first_when_descending: bool,
    /// The ORDER BY of a `SELECT DISTINCT` may use only its columns.
    pub distinct_sorts_only_by_outputs: bool,
    /// `a UNION b UNION c` finds one type for all three, and not one for each pair.
    pub union_chain_has_one_type: bool,
    /// The ORDER BY after a set operation may name a column as any of its SELECTs writes it.
    pub union_sorts_by_expressions: bool,
    /// A quoted literal in one branch takes the type of the other branch.
    pub union_literals_adapt: bool,
    /// `count(t.*)`.
    pub whole_row_arguments: bool,
    /// A row `IS NULL` when all its fields are, and so is the row that an outer join adds.
    pub rows_are_null_by_fields: bool,
    /// `(a, b) = (1, NULL)` is NULL, as its fields' comparisons make it.
    pub rows_compare_by_fields: bool,
    /// `generate_series` in a select list gives rows, and not a list.
    pub series_gives_rows_in_select: bool,
    /// `FROM unnest(...) AS x` names the one column `x` too.
    pub function_column_takes_alias: bool,
    /// `unnest` of a list of lists gives the innermost elements.
    pub unnest_flattens: bool,
    /// Of nested calls of `unnest` side by side, the innermost advance together, and not the
    /// outermost.
    pub unnest_pairs_innermost: bool,
}

#[derive(Clone, Copy)]
pub enum ColumnNames {
    /// `a + 1` is named `(a + 1)`.
    ByExpression,
    /// `sum(a)` is named `sum`, and `a + 1` is `?column?`.
    ByFunctionOrColumn,
}

/// Which types meet without a cast, and in which type.
pub struct CoercionRules {
    /// A number or a text may stand where a boolean is needed.
    pub casts_conditions: bool,
    /// `small + 1` keeps the type of `small`, if the literal fits it.
    pub integer_literals_adapt: bool,
    /// Beside a decimal or JSONB, a quoted literal is read as that, with all its digits.
    pub quoted_literals_keep_precision: bool,
    /// A boolean beside an integer becomes one.
    pub booleans_meet_integers: bool,
    /// In an equality, text takes the other type. In a set operation, the other becomes text.
    pub text_meets_any_type: bool,
    /// JSON that is compared with a number, a boolean or a time is read as one.
    pub json_meets_scalars: bool,
    /// A REAL and another number are compared and computed as DOUBLE.
    pub real_meets_others_as_double: bool,
    /// Where two decimals need more than 38 digits, whole digits are given up, and not decimals.
    pub mixed_decimals_keep_scale: bool,
    /// A DATE that must become a timestamp becomes a TIMESTAMPTZ.
    pub dates_prefer_zone: bool,
    /// In arithmetic, a TIME is taken for a length where nothing else fits.
    pub times_pass_for_intervals: bool,
    /// `1 || 2` is an error.
    pub concatenation_needs_text: bool,
    /// The `min` or `list` of an untyped NULL is of text, and not of INTEGER.
    pub null_aggregates_as_text: bool,
    /// `lag(x, 1, default)` has the common type of the two, and not that of `x`.
    pub lag_default_widens: bool,
}
