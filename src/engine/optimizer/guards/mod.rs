//! What keeps DataFusion 55 from giving wrong rows.
//!
//! Each guard has a query in `tests/guards.rs` that is right with it and wrong without. When a new
//! DataFusion makes that test fail, the guard can go. The references are issues and pull requests
//! of `apache/datafusion`, or else its source.

mod common_keys;
pub mod expressions;
mod filters;
mod known_totals;
mod lost_keys;
mod missing_sorts;
mod null_safe_joins;
mod opaque_nodes;
mod operators;
mod unique_keys;

use datafusion::common::config::OptimizerOptions;
use datafusion::execution::SessionStateBuilder;
pub use opaque_nodes::Opaque;

use self::opaque_nodes::hide;
use crate::error::Result;

struct Guard {
    name: &'static str,
    install: fn(&mut SessionStateBuilder) -> Result<()>,
}

const GUARDS: &[Guard] = &[
    // `flatten_join_inputs` in eliminate_cross_join.rs, since #16356; mended in 56.1.
    Guard {
        name: "null_safe_joins",
        install: null_safe_joins::install,
    },
    // `find_inner_join` in eliminate_cross_join.rs; mended in 56.1.
    Guard {
        name: "spanning_keys",
        install: lost_keys::keep_spanning,
    },
    // `find_inner_join` in eliminate_cross_join.rs.
    Guard {
        name: "constant_keys",
        install: lost_keys::keep_constant,
    },
    // #21507, #23818, #25892.
    Guard {
        name: "unique_keys",
        install: unique_keys::install,
    },
    // The Aggregate arm of push_down_filter.rs; not mended in 56.1.
    Guard {
        name: "filters_over_totals",
        install: filters::keep_over_totals,
    },
    // #25264, #25259.
    Guard {
        name: "repeated_names",
        install: filters::keep_over_repeated_names,
    },
    // `try_swapping_with_projection` in filter.rs; not mended in 56.1.
    Guard {
        name: "projected_filters",
        install: filters::keep_projections_above,
    },
    // `MinAccumulator` in hash_join/exec.rs.
    Guard {
        name: "join_bounds",
        install: filters::keep_bounds_out_of_joins,
    },
    // `report_canceled_partition` in hash_join/shared_bounds.rs.
    Guard {
        name: "waiting_joins",
        install: filters::keep_joins_from_waiting,
    },
    // #24952, #24258, #24248.
    Guard {
        name: "merged_tests",
        install: expressions::keep_tests_apart,
    },
    // #25186, #22835.
    Guard {
        name: "negative_zero",
        install: expressions::equate_zeros,
    },
    // `try_evaluate_constant_list` in in_list.rs; mended in 56.1.
    Guard {
        name: "computed_lists",
        install: expressions::hide_computed_items,
    },
    // #25400, #24997, #25711.
    Guard {
        name: "aggregate_order",
        install: expressions::drop_needless_order,
    },
    // `take_optimizable` in aggregate_statistics.rs.
    Guard {
        name: "known_totals",
        install: known_totals::install,
    },
    // #26010.
    Guard {
        name: "constant_join_filters",
        install: filters::give_join_filters_a_column,
    },
    // #25066, #26445.
    Guard {
        name: "top_groups",
        install: |builder| turn_off(builder, |options| &mut options.enable_topk_aggregation),
    },
    // #25350, #25349.
    Guard {
        name: "limited_distinct",
        install: |builder| {
            turn_off(builder, |options| {
                &mut options.enable_distinct_aggregation_soft_limit
            })
        },
    },
    // `grow_limit` in limit_pushdown_past_window.rs; mended in 56.1.
    Guard {
        name: "limited_windows",
        install: |builder| turn_off(builder, |options| &mut options.enable_window_limits),
    },
    // #24816, #24817.
    Guard {
        name: "pruning_by_extremes",
        install: |builder| {
            turn_off(builder, |options| {
                &mut options.enable_aggregate_dynamic_filter_pushdown
            })
        },
    },
    // #26459, #26898.
    Guard {
        name: "padded_constants",
        install: |builder| hide(builder, opaque_nodes::adds_nulls_to_known_values),
    },
    // #16171, #26455.
    Guard {
        name: "union_constants",
        install: |builder| hide(builder, opaque_nodes::is_union_of_known_values),
    },
    // #25052, #24415, #25489.
    Guard {
        name: "join_order",
        install: |builder| hide(builder, opaque_nodes::is_join_of_sorted_rows),
    },
    // `window_equivalence_properties` in windows/mod.rs.
    Guard {
        name: "running_extremes",
        install: |builder| hide(builder, opaque_nodes::is_running_extreme),
    },
    // `project` in equivalence/class.rs; mended in 56.1.
    Guard {
        name: "random_twins",
        install: |builder| hide(builder, opaque_nodes::repeats_volatile_call),
    },
    // #24958, #25408.
    Guard {
        name: "sorted_pages",
        install: opaque_nodes::hide_limits_under_sorts,
    },
    // #23534, #26763.
    Guard {
        name: "sorts_under_offsets",
        install: opaque_nodes::pin_sorts_under_offsets,
    },
    // #25860.
    Guard {
        name: "null_ranges",
        install: operators::read_whole_partitions,
    },
    // #25999.
    Guard {
        name: "top_nested_values",
        install: operators::sort_nested_values_whole,
    },
    // #24675, #24746.
    Guard {
        name: "spilled_loop_joins",
        install: opaque_nodes::read_loop_sides_once,
    },
    // #25445.
    Guard {
        name: "leaf_expressions",
        install: |builder| {
            turn_off(builder, |options| {
                &mut options.enable_leaf_expression_pushdown
            })
        },
    },
    // #17372, #23528.
    Guard {
        name: "missing_sorts",
        install: missing_sorts::install,
    },
];

pub fn names() -> impl Iterator<Item = &'static str> {
    GUARDS.iter().map(|guard| guard.name)
}

pub fn install(builder: &mut SessionStateBuilder, disabled: &[&str]) -> Result<()> {
    for guard in GUARDS {
        if !disabled.contains(&guard.name) {
            (guard.install)(builder)?;
        }
    }
    Ok(())
}

fn turn_off(
    builder: &mut SessionStateBuilder,
    option: fn(&mut OptimizerOptions) -> &mut bool,
) -> Result<()> {
    *option(
        &mut builder
            .config()
            .get_or_insert_default()
            .options_mut()
            .optimizer,
    ) = false;
    Ok(())
}
