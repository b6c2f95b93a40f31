//! Each branch of a `UNION` chooses among its own versions, so the same key may stand for another
//! row in the next.

use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

use super::choices::Choice;
use crate::engine::analysis::conditions::bounds::BatchTime;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::analysis::conditions::outline::Outline;
use crate::engine::analysis::plans::{columns_of, definition, is_in_schema};
use crate::functions::key_numbers::hash;
use crate::functions::without_casts;

/// Where a choice stands among those that are found for one column. Without a `UNION` it is the
/// only one.
#[derive(Clone)]
pub struct UnionBranch {
    pub position: usize,
    /// A hash of what it reads, so that it stays the same when branches are added or moved. It is
    /// stored.
    pub id: i64,
    pub other_ids: Vec<i64>,
    /// A column of the model in which this branch has a constant that no other has, as its position
    /// and that constant.
    pub label: Option<(usize, Expr)>,
}

pub fn branches(outline: &Outline, choices: &[Choice], batch_time: &BatchTime) -> Vec<UnionBranch> {
    let names = |choice: &Choice| {
        let name = |input: &ModelInput| match input {
            ModelInput::Table(name) => name.to_string(),
            ModelInput::Files(paths) => paths.join("\n"),
        };
        Vec::from_iter(
            outline
                .scans_below(&choice.winners)
                .into_iter()
                .flatten()
                .map(name),
        )
        .join("\n")
    };
    let names: Vec<_> = choices.iter().map(names).collect();
    let id = |(position, name_of_branch): (usize, &String)| {
        let earlier_twins = names[..position]
            .iter()
            .filter(|other| *other == name_of_branch)
            .count();
        hash(earlier_twins as u64, name_of_branch.as_bytes())
    };
    let ids: Vec<_> = names.iter().enumerate().map(id).collect();
    let branch = |(position, choice): (usize, &Choice)| UnionBranch {
        position,
        id: ids[position],
        other_ids: ids
            .iter()
            .copied()
            .filter(|id| *id != ids[position])
            .collect(),
        label: label(&outline.plan, choice, batch_time),
    };
    choices.iter().enumerate().map(branch).collect()
}

fn label(plan: &LogicalPlan, choice: &Choice, batch_time: &BatchTime) -> Option<(usize, Expr)> {
    columns_of(plan)
        .into_iter()
        .zip(&choice.above.values)
        .enumerate()
        .find_map(|(at, (column, value))| {
            let value = value.as_ref()?;
            let all = constants(column, plan)?;
            let is_steady = all.iter().all(|constant| !batch_time.is_in(constant));
            let is_unique = all
                .iter()
                .filter(|constant| *constant == without_casts(value))
                .count()
                == 1;
            (all.len() > 1 && is_steady && is_unique).then(|| (at, value.clone()))
        })
}

/// What each branch gives for a column of `plan`. `None` unless they are all literals.
#[recursive::recursive]
fn constants(column: Expr, plan: &LogicalPlan) -> Option<Vec<Expr>> {
    let (value, node) = definition(column, plan);
    let value = without_casts(&value);
    if let Some(literal) = value.as_literal() {
        return (!literal.is_null()).then(|| vec![value.clone()]);
    }
    let position = node.schema().maybe_index_of_column(value.try_as_col()?)?;
    match node {
        LogicalPlan::Union(union) => {
            let of_input =
                |input: &LogicalPlan| constants(columns_of(input).swap_remove(position), input);
            let each: Option<Vec<_>> = union.inputs.iter().map(|input| of_input(input)).collect();
            Some(each?.concat())
        }
        LogicalPlan::Distinct(Distinct::All(_)) | LogicalPlan::Join(_) | LogicalPlan::Window(_) => {
            let input = node
                .inputs()
                .into_iter()
                .find(|input| is_in_schema(value, input.schema()))?;
            constants(value.clone(), input)
        }
        _ => None,
    }
}
