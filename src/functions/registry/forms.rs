//! The functions that need more than an overload, because their types follow from their arguments
//! or because they are written in terms of others. `binder/calls/` has a file for each enum, with
//! an arm for each variant.

use crate::functions::numbers::arithmetic::Arithmetic;
use crate::functions::text::printf::TemplateSyntax;

/// How the binder takes a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    General(GeneralFn),
    Number(NumberFn),
    Text(TextFn),
    Clock(ClockFn),
    Time(TimeFn),
    Json(JsonFn),
    List(ListFn),
    Struct(StructFn),
    Map(MapFn),
    Lambda(LambdaFn),
    Named(NamedFn),
    Rows(RowsFn),
    Aggregate,
    Window,
}

/// Conditional functions, and others that take a value of any type.
#[derive(Clone, Copy, PartialEq)]
pub enum GeneralFn {
    Coalesce,
    IfNull,
    Greatest,
    Least,
    NullIf,
    If,
    CountNulls,
    CountNonNulls,
    TypeOf,
    PgTypeOf,
    Hash,
    IsNan,
    ConstantOrNull,
    CastToType,
    IsOtherBin,
    EnumCode,
    EnumFirst,
    EnumLast,
    EnumRange,
    Try,
    Raise,
    Random,
    Uuid,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NumberFn {
    Pi,
    Abs,
    Operator(Arithmetic),
    Div,
    Factorial,
    TrimScale,
    Xor,
    Round,
    Trunc,
    RoundEven,
    Floor,
    Ceil,
    SignAsTinyInt,
    SignAsNumber,
    /// An overload whose result is cast to its arguments' common type.
    InCommonType,
    /// An overload whose result is a NUMERIC if an argument is one.
    NumericForNumeric,
    /// With a base, exact arguments of any type give a NUMERIC.
    NumericLog,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TextFn {
    ConcatUnlessList,
    Concat,
    ConcatWs,
    Fill(TemplateSyntax),
    /// An overload of text that takes any value as its text.
    OfAnyAsText,
    NumberToChar,
    ToNumber,
    IntegerToHex,
    RegexpExtract,
    RegexpExtractAll,
    Lower,
    Upper,
}

/// The execution time, by the type in which it is given.
#[derive(Clone, Copy, PartialEq)]
pub enum ClockFn {
    Instant,
    Timestamp,
    Date,
    ZonedTime,
    Time,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TimeFn {
    DatePart,
    Extract,
    /// The date part that the function is named after.
    OwnPart,
    Trunc,
    TruncInZone,
    CrossedParts,
    WholeParts,
    Add,
    Bucket,
    DaysInMonth,
    Date,
    Strftime,
    Strptime,
    /// An interval of the unit that the function is named after.
    WholeUnits,
    FractionalUnits,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JsonFn {
    ToJson,
    /// `json[key]`.
    Subscript,
    /// Takes a struct, a list or a map as the JSON that it would be.
    OfNested,
    Extract,
    ExtractText,
    Value,
    Exists,
    /// An overload of one document that also takes a path into it.
    AtPath,
    MergeMany,
    /// An overload whose text is JSON.
    GivesJson,
    CompactArray,
    CompactObject,
    Transform {
        strict: bool,
    },
    Part,
    PartText,
    PartAtKeys,
    PartTextAtKeys,
    /// An overload that gives JSON or JSONB, as its name says.
    KeepsType,
    SpacedArray,
    SpacedObject,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ListFn {
    Make,
    Prepend,
    PushFront,
    Append,
    Concat,
    ConcatIfList,
    HasAny,
    HasAll,
    Intersect,
    Fill,
    Length,
    Cardinality,
    UpperBound,
    LowerBound,
    Extract,
    Slice,
    PopBack,
    PopFront,
    Trim,
    Reverse,
    Distinct,
    CountDistinct,
    Flatten,
    Where,
    Select,
    Position,
    Contains,
    Positions,
    Remove,
    Replace,
    Resize,
    Zip,
    Sort,
    ReverseSort,
    GradeUp,
    ToString,
    ToStringWithCommas,
    Repeat,
    AggregateByName,
    Entropy,
    /// The aggregate that is named after `list_`.
    Aggregate,
    /// An overload, unless the first list is an untyped NULL.
    OfVectors,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StructFn {
    Row,
    Extract,
    Keys,
    Values,
    Concat,
    Position,
    Contains,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MapFn {
    Make,
    FromEntries,
    Concat,
    Keys,
    Values,
    Cardinality,
    Entries,
    ContainsKey,
    ContainsValue,
    ContainsEntry,
    /// The key's value, or NULL.
    ValueOf,
    /// A list of the key's value, or an empty one.
    ListOf,
}

/// One of the arguments is a lambda.
#[derive(Clone, Copy, PartialEq)]
pub enum LambdaFn {
    Transform,
    Filter,
    Reduce,
}

/// The arguments have names.
#[derive(Clone, Copy, PartialEq)]
pub enum NamedFn {
    StructPack,
    StructInsert,
    StructUpdate,
    MakeInterval,
}

/// Functions that give rows, in FROM or in the select list.
#[derive(Clone, Copy, PartialEq)]
pub enum RowsFn {
    Unnest,
    Series,
    Subscripts,
    SplitByPattern,
    Split,
    Matches,
    JsonEachWithTypes,
    JsonEach,
    JsonEachText,
    JsonElements,
    JsonElementsText,
    JsonKeys,
    JsonRecord,
    JsonRecords,
}
