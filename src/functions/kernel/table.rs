//! Every scalar kernel: its parameters, its name in a plan, and the function that runs it.
//!
//! A name stands for one behaviour: whatever else decides the result must be an argument or the
//! return type. Stored lineage hashes the names, so they never change.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, TimestampMicrosecondArray};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::{KernelCall, failure};
use crate::dialect::Dialect;
use crate::functions::aggregates::reductions::{self, Tie};
use crate::functions::cast::{self, Caster, subtypes, to_text};
use crate::functions::error::external;
use crate::functions::json::to_json;
use crate::functions::nested::lambda::LambdaOp;
use crate::functions::nested::{self, lists, sort_keys};
use crate::functions::numbers::arithmetic::{self, Arithmetic};
use crate::functions::numbers::floats;
use crate::functions::numbers::rounding::Rounding;
use crate::functions::stable_names::{self, Direction};
use crate::functions::text::printf::TemplateSyntax;
use crate::functions::text::{hashing, letter_case, strings};
use crate::functions::time::date_parts::DatePart;
use crate::functions::time::dates;
use crate::functions::{key_numbers, registry, row_digest};
use crate::hash::Digest;
use crate::model::Subtype;
use crate::storage::decode_intervals;
use crate::time::TimeFormat;

/// Which arguments must have a type. The others may also be of Arrow's NULL type.
#[derive(Clone, Copy)]
pub enum TypedArguments {
    All,
    First,
    None,
}

/// Each row is `Variant { parameters }: name => run;`, with `, typed: ...` at its end unless that
/// is `TypedArguments::All`.
macro_rules! kernels {
    (|$call:ident, $returns:ident| $(
        $(#[$doc:meta])* $variant:ident $({ $($field:ident: $ty:ty),* })?:
            $name:expr => $run:expr $(, typed: $typed:expr)?;
    )*) => {
        /// A scalar function as plain data, so that a plan can be rebuilt in another process.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Kernel {
            $($(#[$doc])* $variant $({ $($field: $ty),* })?,)*
        }

        #[allow(unused_variables, reason = "a parameter need not matter to all three")]
        impl Kernel {
            pub(super) fn name(&self, $returns: &DataType) -> String {
                match self.clone() {
                    $(Self::$variant $({ $($field),* })? => String::from($name),)*
                }
            }

            pub(super) fn run(&self, $call: &KernelCall) -> Result<ArrayRef> {
                match self.clone() {
                    $(Self::$variant $({ $($field),* })? => $run,)*
                }
            }

            pub(super) fn typed_arguments(&self) -> TypedArguments {
                match self {
                    $(Self::$variant $({ $($field),* })? => kernels!(@typed $($typed)?),)*
                }
            }
        }
    };
    (@typed) => { TypedArguments::All };
    (@typed $typed:expr) => { $typed };
}

kernels! {
    |call, returns|
    /// A function of fixed types, which `scalar!` defines.
    Overload { name: String }: name => registry::run_overload(call, &name);
    /// The body travels beside the kernel, as it is an expression.
    Lambda { op: LambdaOp, captures: usize, digest: Digest }:
        format!("{}({digest})", op.name())
        => op.run(call, captures), typed: op.typed_arguments();
    Raise: "raise" => run_raise(call);
    /// Its argument, in a call that the optimizer cannot see through.
    Hidden: "hidden" => call.array(0), typed: TypedArguments::None;
    /// Its argument, in a call that the optimizer neither moves nor copies.
    Unmovable: "unmovable" => call.array(0), typed: TypedArguments::None;
    /// Its argument, marked as one that may be NULL.
    OrNull: "or_null" => call.array(0), typed: TypedArguments::None;
    /// Its first argument. The second only makes the call read a column.
    FirstOf: "first of" => call.array(0), typed: TypedArguments::None;
    StoredInterval:
        "stored_interval"
        => decode_intervals(&call.array(0)?, call.returns).map_err(external),
        typed: TypedArguments::None;
    /// Parses a model's time column that is held as text. It is volatile, so that it is not moved
    /// ahead of the query's own filters, to fail on rows that those leave out.
    TimeColumn { format: TimeFormat }:
        format!("time_column {format:?}")
        => run_time_column(call, &format);
    KeyDigest: "key_digest" => key_numbers::run_key_digest(call), typed: TypedArguments::None;
    RowDigest: "row_digest" => row_digest::run_row_digest(call), typed: TypedArguments::None;

    TypedNull: "typed_null" => cast::run_typed_null(call), typed: TypedArguments::None;
    Cast { caster: Caster }:
        caster.kernel_name(returns)
        => caster.array(&call.args[0].values, call.returns);
    Declared { subtype: Subtype }:
        format!("declared {subtype}")
        => subtypes::run_checked(call, subtype);
    TextOf { subtype: Subtype }:
        format!("text of {subtype}")
        => to_text::run_text_of(call, subtype);

    MeanOfSum: "mean_of_sum" => arithmetic::run_mean(call);
    Arithmetic { op: Arithmetic, lenient: bool }:
        op.kernel_name(lenient, returns)
        => op.run(call, lenient);
    Negate { only_negatives: bool }:
        if only_negatives { "checked_abs" } else { "checked_negation" }
        => arithmetic::run_negate(call, only_negatives);
    HugeIntBits { op: String }: format!("hugeint {op}") => arithmetic::run_wide_bits(call, op);
    Round { mode: Rounding }: format!("{}_to_digits", mode.name()) => mode.run(call);
    RankOfDouble: "rank_of_double" => floats::run_to_rank(call);
    DoubleOfRank: "double_of_rank" => floats::run_from_rank(call);
    IsNan: floats::IS_NAN => floats::run_is_nan(call), typed: TypedArguments::None;
    WithoutNegativeZero:
        floats::WITHOUT_NEGATIVE_ZERO
        => Ok(floats::normalized(&call.args[0].values));

    Hash: "hash" => hashing::run_hash(call), typed: TypedArguments::None;
    UuidAsNumber: "uuid as number" => hashing::run_uuid_number(call);
    HashAsFraction: "hash as fraction" => hashing::run_fraction(call);
    Fill { template: TemplateSyntax }:
        ["fill_percent", "fill_braces", "fill_postgres"][template as usize]
        => template.run(call), typed: TypedArguments::First;
    JoinTexts: "join_texts" => strings::run_join(call);
    ConcatenateTexts: "concatenate_texts" => strings::run_concatenate(call);
    ChangeCase { upper: bool, dialect: Dialect }:
        format!("{dialect}_{}", if upper { "upper" } else { "lower" })
        => letter_case::run_change_case(call, upper, dialect);

    IntervalLength: "interval_length" => dates::run_interval_length(call);
    DatePart { part: DatePart, dialect: Dialect }:
        format!("{dialect}_{}_of", part.name())
        => part.run_extract(call, dialect);
    DateTrunc { part: DatePart, dialect: Dialect }:
        format!("{dialect}_start_of_{}", part.name())
        => part.run_truncate(call, dialect);
    DateDiff { part: DatePart, whole: bool }:
        format!("{}_{}s_between", if whole { "whole" } else { "crossed" }, part.name())
        => part.run_difference(call, whole);

    ToJson { subtype: Subtype, dialect: Dialect }:
        to_json::kernel_name(&subtype, dialect)
        => to_json::run_to_json(call, subtype, dialect), typed: TypedArguments::None;
    AssembleJson { marks: [String; 4] }:
        format!("json {}", marks.concat())
        => to_json::run_assemble(call, marks);

    SortedBy { directions: Vec<Direction> }:
        format!("sorted_by[{}]", stable_names::spell_directions(directions))
        => lists::run_sorted_by(call, directions);
    MakeList: "make_list" => lists::run_make(call), typed: TypedArguments::None;
    ConcatenateLists: "concatenate_lists" => lists::run_concatenate(call);
    ListLength: "list_length" => lists::run_length(call);
    ListElement { wraps: bool }:
        if wraps { "list_element_from_either_end" } else { "list_element" }
        => lists::run_element(call, wraps);
    ListSlice { wraps: bool }:
        if wraps { "list_slice_from_either_end" } else { "list_slice" }
        => lists::run_slice(call, wraps);
    ListFirstPresent: "list_first_present" => lists::run_first_present(call);
    ListReverse: "list_reverse" => lists::run_reverse(call);
    ListWhere: "list_where" => lists::run_keep_where(call);
    ListDistinct: "list_distinct" => lists::run_distinct(call);
    ListFirstOfEach: "list_first_of_each" => lists::run_first_of_each(call);
    ListFlatten: "list_flatten" => lists::run_flatten(call);
    ListAny: "list_any" => lists::run_any(call);
    ListPosition: "list_position" => lists::run_position(call), typed: TypedArguments::First;
    Pack: nested::PACK => nested::run_pack(call), typed: TypedArguments::None;
    Field { name: String, index: usize }:
        format!("field {name}")
        => nested::run_get_field(call, index);
    CompareNested { op: String }: format!("nested {op}") => nested::run_compare_nested(call, op);
    OnlyRow: "only_row" => nested::run_only_row(call), typed: TypedArguments::None;
    MapSide { side: usize }:
        if side == 0 { "map_key_list" } else { "map_value_list" }
        => nested::run_map_side(call, side);
    MakeMap: "make_map" => nested::run_make_map(call);
    MapOfLastValues: "map_of_last_values" => nested::run_map_of_last_values(call);
    AsEnum { labels: Arc<[String]>, strict: bool }:
        format!("{}as {}", if strict { "" } else { "try " }, Subtype::Enum(labels))
        => sort_keys::run_checked(call, labels, strict);
    SortKey { subtype: Subtype }:
        format!("sort key of {subtype}")
        => sort_keys::run_sort_key(call, subtype);

    ExactSum: "list_exact_sum" => reductions::run_exact_sum(call);
    Quantile { continuous: bool, descending: bool }:
        reductions::quantile_name(continuous, descending)
        => reductions::run_quantile(call, continuous, descending);
    Mode { tie: Tie }:
        ["mode_first", "mode_least", "mode_greatest"][tie as usize]
        => reductions::run_mode(call, tie);
    Histogram: "list_histogram" => reductions::run_histogram(call);
    MostFrequent: "list_most_frequent" => reductions::run_most_frequent(call);
    Binned { exact: bool }:
        if exact { "list_histogram_exact" } else { "list_histogram_in_bins" }
        => reductions::run_binned(call, exact);
    Entropy: "list_entropy" => reductions::run_entropy(call);
}

fn run_time_column(call: &KernelCall, format: &TimeFormat) -> Result<ArrayRef> {
    let texts = arrow::compute::cast(&call.array(0)?, &DataType::Utf8View)?;
    let parse = |text: &str| {
        format
            .parse(text)
            .map(|at| at.as_microsecond())
            .map_err(external)
    };
    let times = texts
        .as_string_view()
        .iter()
        .map(|text| text.map(parse).transpose());
    Ok(Arc::new(
        times.collect::<Result<TimestampMicrosecondArray>>()?,
    ))
}

fn run_raise(call: &KernelCall) -> Result<ArrayRef> {
    let message = call.args[0].values.as_string_view().iter().flatten().next();
    Err(failure(message.unwrap_or_default()))
}
