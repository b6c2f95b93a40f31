//! The name of every function, by topic. A function of fixed types needs no line here: its
//! `scalar!` names it.
//!
//! Names have spaces between them, and braces as in a shell: `json{,b}_each` is `json_each` and
//! `jsonb_each`. Where a name has several forms, the first that takes the arguments is used, and
//! its overloads come last.

use super::FunctionTopic;
use super::forms::*;
use crate::dialect::Library::{self, DuckDb, Postgres, Shared};
use crate::functions::aggregates::list_statistics;
use crate::functions::json::{self, jsonb, structure};
use crate::functions::numbers::arithmetic::Arithmetic;
use crate::functions::numbers::{math, number_format};
use crate::functions::scalar::Overload;
use crate::functions::text::printf::TemplateSyntax;
use crate::functions::text::{encodings, file_names, patterns, strings};
use crate::functions::time::{dates, nanoseconds, series, strftime, to_char};

pub struct Entry {
    pub topic: FunctionTopic,
    pub library: Library,
    pub names: &'static str,
    pub form: Form,
}

type Row<F> = (Library, &'static str, F);

pub fn entries() -> impl Iterator<Item = Entry> {
    [
        group(FunctionTopic::General, Form::General, GENERAL),
        group(FunctionTopic::Numbers, Form::Number, NUMBERS),
        group(FunctionTopic::Text, Form::Text, TEXT),
        group(FunctionTopic::Times, Form::Clock, CLOCK),
        group(FunctionTopic::Times, Form::Time, TIMES),
        group(FunctionTopic::Json, Form::Json, JSON),
        group(FunctionTopic::Lists, Form::List, LISTS),
        group(FunctionTopic::Structs, Form::Struct, STRUCTS),
        group(FunctionTopic::Structs, Form::Map, MAPS),
        group(FunctionTopic::Lists, Form::Lambda, LAMBDAS),
        group(FunctionTopic::Structs, Form::Named, NAMED_STRUCTS),
        group(FunctionTopic::Times, Form::Named, NAMED_TIMES),
        group(FunctionTopic::Rows, Form::Rows, ROWS),
        group(FunctionTopic::Aggregates, |()| Form::Aggregate, AGGREGATES),
        group(FunctionTopic::Windows, |()| Form::Window, WINDOWS),
    ]
    .into_iter()
    .flatten()
}

fn group<F: Copy>(topic: FunctionTopic, form: fn(F) -> Form, rows: &[Row<F>]) -> Vec<Entry> {
    let entry = |&(library, names, function): &Row<F>| Entry {
        topic,
        library,
        names,
        form: form(function),
    };
    rows.iter().map(entry).collect()
}

/// Of two overloads that need equally little casting, the earlier wins.
pub fn overloads() -> Vec<(FunctionTopic, Vec<Overload>)> {
    vec![
        (FunctionTopic::Times, dates::overloads()),
        (FunctionTopic::Encodings, encodings::overloads()),
        (FunctionTopic::Text, file_names::overloads()),
        (FunctionTopic::Json, json::overloads()),
        (FunctionTopic::Json, structure::overloads()),
        (FunctionTopic::Json, jsonb::overloads()),
        (FunctionTopic::Numbers, math::overloads()),
        (FunctionTopic::Times, nanoseconds::overloads()),
        (FunctionTopic::Patterns, patterns::overloads()),
        (FunctionTopic::Lists, list_statistics::overloads()),
        (FunctionTopic::Rows, series::overloads()),
        (FunctionTopic::Times, strftime::overloads()),
        (FunctionTopic::Text, strings::overloads()),
        (FunctionTopic::Times, to_char::overloads()),
        (FunctionTopic::Numbers, number_format::overloads()),
    ]
}

#[rustfmt::skip]
const GENERAL: &[Row<GeneralFn>] = &[
    (Shared, "coalesce", GeneralFn::Coalesce),
    (Shared, "ifnull", GeneralFn::IfNull),
    (Shared, "greatest", GeneralFn::Greatest),
    (Shared, "least", GeneralFn::Least),
    (Shared, "nullif", GeneralFn::NullIf),
    (DuckDb, "if", GeneralFn::If),
    (Shared, "num_nulls", GeneralFn::CountNulls),
    (Shared, "num_nonnulls", GeneralFn::CountNonNulls),
    (DuckDb, "typeof", GeneralFn::TypeOf),
    (Postgres, "pg_typeof", GeneralFn::PgTypeOf),
    (DuckDb, "hash", GeneralFn::Hash),
    (Shared, "is_not_a_number", GeneralFn::IsNan),
    (DuckDb, "constant_or_null", GeneralFn::ConstantOrNull),
    (DuckDb, "cast_to_type", GeneralFn::CastToType),
    (DuckDb, "is_histogram_other_bin", GeneralFn::IsOtherBin),
    (Shared, "enum_code", GeneralFn::EnumCode),
    (DuckDb, "enum_first", GeneralFn::EnumFirst),
    (DuckDb, "enum_last", GeneralFn::EnumLast),
    (Shared, "enum_range", GeneralFn::EnumRange),
    (DuckDb, "try", GeneralFn::Try),
    (DuckDb, "error", GeneralFn::Raise),
    (Shared, "random", GeneralFn::Random),
    (Shared, "uuid uuidv4 gen_random_uuid", GeneralFn::Uuid),
];

#[rustfmt::skip]
const NUMBERS: &[Row<NumberFn>] = &[
    (Shared, "pi", NumberFn::Pi),
    (Shared, "abs", NumberFn::Abs),
    (Shared, "add", NumberFn::Operator(Arithmetic::Add)),
    (Shared, "subtract", NumberFn::Operator(Arithmetic::Subtract)),
    (Shared, "multiply", NumberFn::Operator(Arithmetic::Multiply)),
    (Shared, "divide", NumberFn::Operator(Arithmetic::IntegerDivide)),
    (Shared, "mod", NumberFn::Operator(Arithmetic::Remainder)),
    (Postgres, "div", NumberFn::Div),
    (Shared, "factorial", NumberFn::Factorial),
    (Postgres, "trim_scale", NumberFn::TrimScale),
    (Shared, "xor", NumberFn::Xor),
    (Shared, "round", NumberFn::Round),
    (Shared, "trunc", NumberFn::Trunc),
    (Shared, "round_even roundbankers", NumberFn::RoundEven),
    (Shared, "floor", NumberFn::Floor),
    (Shared, "ceil ceiling", NumberFn::Ceil),
    (DuckDb, "sign", NumberFn::SignAsTinyInt),
    (Postgres, "sign", NumberFn::SignAsNumber),
    (Postgres, "gcd lcm", NumberFn::InCommonType),
    (Postgres, "sqrt exp ln log log10 power pow", NumberFn::NumericForNumeric),
    (Postgres, "log", NumberFn::NumericLog),
];

#[rustfmt::skip]
const TEXT: &[Row<TextFn>] = &[
    (DuckDb, "concat", TextFn::ConcatUnlessList),
    (Postgres, "concat", TextFn::Concat),
    (Shared, "concat_ws", TextFn::ConcatWs),
    (DuckDb, "printf", TextFn::Fill(TemplateSyntax::Percent)),
    (DuckDb, "format", TextFn::Fill(TemplateSyntax::Braces)),
    (Postgres, "format printf", TextFn::Fill(TemplateSyntax::Postgres)),
    (Postgres, "quote_literal quote_nullable", TextFn::OfAnyAsText),
    (Postgres, "to_char", TextFn::NumberToChar),
    (Postgres, "to_number", TextFn::ToNumber),
    (Postgres, "to_hex", TextFn::IntegerToHex),
    (DuckDb, "regexp_extract", TextFn::RegexpExtract),
    (DuckDb, "regexp_extract_all", TextFn::RegexpExtractAll),
    (Shared, "lower lcase", TextFn::Lower),
    (Shared, "upper ucase", TextFn::Upper),
];

#[rustfmt::skip]
const CLOCK: &[Row<ClockFn>] = &[
    (Shared, "now {,get_}current_timestamp {transaction,statement,clock}_timestamp",
        ClockFn::Instant),
    (Shared, "{,current_}localtimestamp", ClockFn::Timestamp),
    (Shared, "current_date today", ClockFn::Date),
    (Shared, "{,get_}current_time", ClockFn::ZonedTime),
    (Shared, "{,current_}localtime", ClockFn::Time),
];

#[rustfmt::skip]
const TIMES: &[Row<TimeFn>] = &[
    (Shared, "date_part datepart", TimeFn::DatePart),
    (Shared, "extract", TimeFn::Extract),
    (DuckDb, "year quarter month week weekofyear day dayofmonth dayofweek weekday dayofyear",
        TimeFn::OwnPart),
    (DuckDb, "isodow isoyear yearweek decade century millennium era epoch julian", TimeFn::OwnPart),
    (DuckDb, "hour minute second millisecond microsecond timezone_{hour,minute}", TimeFn::OwnPart),
    (Shared, "date_trunc datetrunc", TimeFn::Trunc),
    (Postgres, "date_trunc", TimeFn::TruncInZone),
    (DuckDb, "date_diff datediff", TimeFn::CrossedParts),
    (DuckDb, "date_sub datesub", TimeFn::WholeParts),
    (DuckDb, "date_add", TimeFn::Add),
    (DuckDb, "time_bucket", TimeFn::Bucket),
    (DuckDb, "days_in_month", TimeFn::DaysInMonth),
    (Shared, "date", TimeFn::Date),
    (DuckDb, "strftime", TimeFn::Strftime),
    (DuckDb, "{,try_}strptime", TimeFn::Strptime),
    (DuckDb, "to_{centuries,decades,years,quarters,months,weeks,days}", TimeFn::WholeUnits),
    (DuckDb, "to_{hours,minutes,microseconds}", TimeFn::WholeUnits),
    (DuckDb, "to_{seconds,milliseconds}", TimeFn::FractionalUnits),
];

#[rustfmt::skip]
const JSON: &[Row<JsonFn>] = &[
    (Shared, "to_json to_jsonb json_quote row_to_json array_to_json", JsonFn::ToJson),
    (Shared, "array_extract", JsonFn::Subscript),
    (DuckDb, "-> ->> json from_json json_extract{,_path,_string,_path_text}", JsonFn::OfNested),
    (DuckDb, "json_{value,exists,type,keys,array_length,structure,contains,valid}",
        JsonFn::OfNested),
    (DuckDb, "-> json_extract json_extract_path", JsonFn::Extract),
    (DuckDb, "->> json_extract_string json_extract_path_text", JsonFn::ExtractText),
    (DuckDb, "json_value", JsonFn::Value),
    (DuckDb, "json_exists", JsonFn::Exists),
    (DuckDb, "json_{type,keys,array_length}", JsonFn::AtPath),
    (DuckDb, "json_merge_patch", JsonFn::MergeMany),
    (DuckDb, "json json_merge_patch json_structure", JsonFn::GivesJson),
    (DuckDb, "json_array", JsonFn::CompactArray),
    (DuckDb, "json_object", JsonFn::CompactObject),
    (DuckDb, "from_json json_transform", JsonFn::Transform { strict: false }),
    (DuckDb, "{from_json,json_transform}_strict", JsonFn::Transform { strict: true }),
    (Postgres, "-> #> #-", JsonFn::Part),
    (Postgres, "->> #>>", JsonFn::PartText),
    (Postgres, "json{,b}_extract_path", JsonFn::PartAtKeys),
    (Postgres, "json{,b}_extract_path_text", JsonFn::PartTextAtKeys),
    (Postgres, "jsonb_set json{,b}_strip_nulls", JsonFn::KeepsType),
    (Postgres, "json{,b}_build_array", JsonFn::SpacedArray),
    (Postgres, "json{,b}_build_object", JsonFn::SpacedObject),
];

#[rustfmt::skip]
const LISTS: &[Row<ListFn>] = &[
    (Shared, "{list,array}_{value,pack}", ListFn::Make),
    (Shared, "{list,array}_prepend", ListFn::Prepend),
    (Shared, "{list,array}_push_front", ListFn::PushFront),
    (Shared, "{list,array}_{append,push_back}", ListFn::Append),
    (Shared, "{list,array}_{concat,cat}", ListFn::Concat),
    (DuckDb, "concat", ListFn::ConcatIfList),
    (Shared, "{list,array}_has_any", ListFn::HasAny),
    (Shared, "{list,array}_has_all", ListFn::HasAll),
    (Shared, "{list,array}_intersect", ListFn::Intersect),
    (Postgres, "array_fill", ListFn::Fill),
    (Shared, "{,list_,array_}{len,length}", ListFn::Length),
    (Shared, "cardinality", ListFn::Cardinality),
    (Shared, "array_upper", ListFn::UpperBound),
    (Shared, "array_lower", ListFn::LowerBound),
    (Shared, "{list,array}_{extract,element}", ListFn::Extract),
    (Shared, "{list,array}_slice", ListFn::Slice),
    (Shared, "{list,array}_pop_back", ListFn::PopBack),
    (Shared, "{list,array}_pop_front", ListFn::PopFront),
    (Shared, "trim_array", ListFn::Trim),
    (Shared, "{list,array}_reverse", ListFn::Reverse),
    (Shared, "{list,array}_distinct", ListFn::Distinct),
    (Shared, "{list,array}_unique", ListFn::CountDistinct),
    (Shared, "flatten", ListFn::Flatten),
    (Shared, "{list,array}_where", ListFn::Where),
    (Shared, "{list,array}_select", ListFn::Select),
    (Shared, "{list,array}_{position,indexof}", ListFn::Position),
    (Shared, "contains {list,array}_{contains,has}", ListFn::Contains),
    (Shared, "array_positions", ListFn::Positions),
    (Shared, "array_remove", ListFn::Remove),
    (Shared, "array_replace", ListFn::Replace),
    (Shared, "{list,array}_resize", ListFn::Resize),
    (Shared, "{list,array}_zip", ListFn::Zip),
    (Shared, "{list,array}_sort", ListFn::Sort),
    (Shared, "{list,array}_reverse_sort", ListFn::ReverseSort),
    (Shared, "{,list_,array_}grade_up", ListFn::GradeUp),
    (Shared, "array_to_string", ListFn::ToString),
    (Shared, "array_to_string_comma_default", ListFn::ToStringWithCommas),
    (Shared, "repeat", ListFn::Repeat),
    (Shared, "{list,array}_{aggregate,aggr}", ListFn::AggregateByName),
    (Shared, "list_entropy", ListFn::Entropy),
    (DuckDb, "list_{count,approx_count_distinct,first,last,any_value,min,max,mode}",
        ListFn::Aggregate),
    (DuckDb, "list_{sum,avg,mean,product,fsum,favg,sumkahan,kahan_sum,string_agg}",
        ListFn::Aggregate),
    (DuckDb, "list_{bool_and,bool_or,bit_and,bit_or,bit_xor,median,mad}", ListFn::Aggregate),
    (DuckDb, "list_{quantile,quantile_cont,quantile_disc,approx_quantile}", ListFn::Aggregate),
    (DuckDb, "list_{histogram,histogram_exact,approx_top_k,sem,skewness}", ListFn::Aggregate),
    (DuckDb, "list_{variance,var_samp,var_pop,stddev,stddev_samp,stddev_pop}", ListFn::Aggregate),
    (DuckDb, "list_{kurtosis,kurtosis_pop}", ListFn::Aggregate),
    (DuckDb, "{list,array}_{,negative_}{dot,inner}_product array_cross_product", ListFn::OfVectors),
    (DuckDb, "{list,array}_{distance,cosine_similarity,cosine_distance}", ListFn::OfVectors),
];

#[rustfmt::skip]
const STRUCTS: &[Row<StructFn>] = &[
    (Shared, "row", StructFn::Row),
    (Shared, "struct_extract struct_extract_at array_extract", StructFn::Extract),
    (Shared, "struct_keys", StructFn::Keys),
    (Shared, "struct_values", StructFn::Values),
    (Shared, "struct_concat", StructFn::Concat),
    (Shared, "struct_position struct_indexof", StructFn::Position),
    (Shared, "struct_contains struct_has contains", StructFn::Contains),
];

#[rustfmt::skip]
const MAPS: &[Row<MapFn>] = &[
    (Shared, "map", MapFn::Make),
    (Shared, "map_from_entries", MapFn::FromEntries),
    (Shared, "map_concat", MapFn::Concat),
    (Shared, "map_keys", MapFn::Keys),
    (Shared, "map_values", MapFn::Values),
    (Shared, "cardinality", MapFn::Cardinality),
    (Shared, "map_entries", MapFn::Entries),
    (Shared, "map_contains contains", MapFn::ContainsKey),
    (Shared, "map_contains_value", MapFn::ContainsValue),
    (Shared, "map_contains_entry", MapFn::ContainsEntry),
    (Shared, "map_extract_value array_extract", MapFn::ValueOf),
    (Shared, "map_extract element_at", MapFn::ListOf),
];

#[rustfmt::skip]
const LAMBDAS: &[Row<LambdaFn>] = &[
    (DuckDb, "{,list_,array_}{transform,apply}", LambdaFn::Transform),
    (DuckDb, "{,list_,array_}filter", LambdaFn::Filter),
    (DuckDb, "{,list_,array_}reduce", LambdaFn::Reduce),
];

#[rustfmt::skip]
const NAMED_STRUCTS: &[Row<NamedFn>] = &[
    (Shared, "struct_pack", NamedFn::StructPack),
    (Shared, "struct_insert", NamedFn::StructInsert),
    (Shared, "struct_update", NamedFn::StructUpdate),
];

#[rustfmt::skip]
const NAMED_TIMES: &[Row<NamedFn>] = &[
    (Shared, "make_interval", NamedFn::MakeInterval),
];

#[rustfmt::skip]
const ROWS: &[Row<RowsFn>] = &[
    (Shared, "unnest", RowsFn::Unnest),
    (Shared, "generate_series", RowsFn::Series),
    (DuckDb, "range", RowsFn::Series),
    (Shared, "generate_subscripts", RowsFn::Subscripts),
    (Shared, "regexp_split_to_table", RowsFn::SplitByPattern),
    (Shared, "string_to_table", RowsFn::Split),
    (Postgres, "regexp_matches", RowsFn::Matches),
    (DuckDb, "json_each", RowsFn::JsonEachWithTypes),
    (Postgres, "json{,b}_each", RowsFn::JsonEach),
    (Postgres, "json{,b}_each_text", RowsFn::JsonEachText),
    (Postgres, "json{,b}_array_elements", RowsFn::JsonElements),
    (Postgres, "json{,b}_array_elements_text", RowsFn::JsonElementsText),
    (Postgres, "json{,b}_object_keys", RowsFn::JsonKeys),
    (Shared, "json{,b}_to_record", RowsFn::JsonRecord),
    (Shared, "json{,b}_to_recordset", RowsFn::JsonRecords),
];

#[rustfmt::skip]
const AGGREGATES: &[Row<()>] = &[
    (Shared, "count count_star count_if countif approx_count_distinct grouping grouping_id", ()),
    (Shared, "sum fsum sumkahan kahan_sum product min max", ()),
    (Shared, "avg mean favg geomean geometric_mean weighted_avg wavg", ()),
    (Shared, "bool_and bool_or every bit_{and,or,xor}", ()),
    (Shared, "first last arbitrary any_value", ()),
    (Shared, "arg_{min,max}{,_null,_nulls_last} arg{min,max} {min,max}_by", ()),
    (Shared, "stddev{,_samp,_pop} variance var_{samp,pop} sem skewness kurtosis{,_pop}", ()),
    (Shared, "corr covar_{pop,samp} regr_{slope,intercept,r2,avgx,avgy,sxx,syy,sxy,count}", ()),
    (Shared, "median mad quantile{,_cont,_disc} approx_quantile percentile_{cont,disc}", ()),
    (Shared, "mode entropy histogram{,_exact} approx_top_k", ()),
    (Shared, "list array_agg string_agg group_concat listagg", ()),
    (Shared, "json{,b}_{agg,object_agg} json_group_{array,object,structure}", ()),
];

#[rustfmt::skip]
const WINDOWS: &[Row<()>] = &[
    (Shared, "row_number rank dense_rank rank_dense percent_rank cume_dist ntile", ()),
    (Shared, "lag lead {first,last,nth}_value", ()),
];
