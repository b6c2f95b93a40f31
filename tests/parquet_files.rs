//! Parquet files as other tools write them.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::data_type::{self as physical, FixedLenByteArray, Int96};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use crate::project::Project;

const UUID: &str = "a3bb189e-8bf9-4888-9912-ace4e6543002";

fn written(columns: Vec<(&str, ArrayRef)>, options: ArrowWriterOptions) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn file(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    written(columns, ArrowWriterOptions::new())
}

fn typed(texts: &[&str], of: DataType) -> ArrayRef {
    cast(&StringArray::from(texts.to_vec()), &of).unwrap()
}

type RowGroup<'a> = SerializedRowGroupWriter<'a, Vec<u8>>;

/// For what Arrow cannot write.
fn raw_file(schema: &str, entries: Vec<KeyValue>, fill: impl Fn(&mut RowGroup)) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {schema} }}")).unwrap());
    let properties = WriterProperties::builder()
        .set_key_value_metadata(Some(entries))
        .build();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, properties.into()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    fill(&mut group);
    group.close().unwrap();
    writer.into_inner().unwrap()
}

/// One value in each row, and no NULL at any of its `depth` levels.
fn put<T: physical::DataType>(group: &mut RowGroup, values: &[T::T], depth: i16) {
    let mut column = group.next_column().unwrap().unwrap();
    let defined = vec![depth; values.len()];
    let repeated = vec![0; values.len()];
    column
        .typed::<T>()
        .write_batch(values, Some(&defined), Some(&repeated))
        .unwrap();
    column.close().unwrap();
}

fn put_bytes(group: &mut RowGroup, value: &[u8], depth: i16) {
    put::<physical::FixedLenByteArrayType>(
        group,
        &[FixedLenByteArray::from(value.to_vec())],
        depth,
    );
}

/// A UUID, an INTERVAL and an INT96: alone, in a struct and in a list.
fn odd_types(day: i32) -> Vec<u8> {
    let leaves = [
        "fixed_len_byte_array(16) id (UUID)",
        "fixed_len_byte_array(12) term (INTERVAL)",
        "int96 until",
    ];
    let fields = leaves.map(|leaf| format!("optional {leaf};")).concat();
    let lists = format!(
        "optional group l (LIST) {{ repeated group list {{ optional group element {{ {fields} }} }} }}"
    );
    raw_file(
        &format!("optional int32 day (DATE); {fields} optional group s {{ {fields} }} {lists}"),
        vec![],
        |group| {
            put::<physical::Int32Type>(group, &[20453 + day], 1);
            for depth in [1, 2, 4] {
                put_bytes(
                    group,
                    &u128::from_str_radix(&UUID.replace('-', ""), 16)
                        .unwrap()
                        .to_be_bytes(),
                    depth,
                );
                put_bytes(
                    group,
                    &[14, 2, 3_600_000_000_u32].map(u32::to_le_bytes).concat(),
                    depth,
                );
                put::<physical::Int96Type>(group, &[Int96::from(vec![0, 0, 5_373_484])], depth);
            }
        },
    )
}

#[test]
fn uuids_intervals_and_int96_keep_their_values_at_any_depth_and_when_stored() {
    let project = Project::empty();
    project.write("in/1.parquet", odd_types(1));
    project.write(
        "external_models.yaml",
        "- name: raw.deals\n  path: in/*.parquet\n",
    );
    let kind = "INCREMENTAL_BY_TIME_RANGE (time_column day)";
    project.write(
        "models/deals.sql",
        format!("MODEL (name s.deals, kind {kind}); SELECT * FROM raw.deals"),
    );
    project.ok("plan --auto-apply @2026-01-02");
    project.write("in/2.parquet", odd_types(2));
    project.ok("run @2026-01-03");
    let expected = format!("{UUID},1 year 2 months 2 days 1000:00:00,9999-12-31 00:00:00");
    for table in ["'in/*.parquet'", "raw.deals", "s.deals"] {
        for at in ["", "s.", "l[1]."] {
            let filter = format!(
                "{at}id = '{UUID}' AND {at}term > INTERVAL 1 YEAR AND {at}until > '9000-01-01'"
            );
            let query = format!("SELECT {at}id, {at}term, {at}until FROM {table} WHERE {filter}");
            assert_eq!(project.rows(&query), [expected.as_str(); 2], "{query}");
        }
    }
}

#[test]
fn a_column_that_was_applied_as_bytes_stays_so_until_the_model_is_edited() {
    let project = Project::empty();
    let ids = |mark: &str| {
        raw_file(
            &format!("optional fixed_len_byte_array(16) id {mark};"),
            vec![],
            |group| put_bytes(group, &[97; 16], 1),
        )
    };
    project.write("a.parquet", ids(""));
    project.write(
        "models/a.sql",
        "MODEL (name s.a, kind FULL); SELECT id FROM 'a.parquet'",
    );
    project.ok("plan --auto-apply @2026-01-02");
    project.write("a.parquet", ids("(UUID)"));
    assert_eq!(
        project.json("plan --explain @2026-01-02")["changes"],
        serde_json::json!([])
    );
    project.ok("run @2026-01-03");
    assert_eq!(project.rows("FROM s.a"), ["a".repeat(16)]);
    project.edit("models/a.sql", "SELECT id", "SELECT id, 1 AS n");
    project.ok("plan --auto-apply @2026-01-03");
    assert_eq!(
        project.rows("FROM s.a"),
        ["61616161-6161-6161-6161-616161616161,1"]
    );
}

#[test]
fn the_128_bit_integers_of_polars_are_numbers() {
    // As Polars writes it for the columns id: Int64, h: Int128 and l: List(Int128).
    const ARROW_SCHEMA: &str = "/////wcBAAAEAAAA8v///xQAAAAEAAEAAAAKAAsACAAKAAQA+P///wwAAAAIAAgAAAAEAAMAAACUAAAAZAAAAAQAAABk////\
        UAAAAEQAAAAIAAAAARUAAAEAAAAEAAAAgP///yAAAAAQAAAACAAAAAECAAAAAAAAeP///4AAAAABAAAABAAAAGl0ZW0AAAAA/P///wQABAABAAAAbAAAAMD///8g\
        AAAAEAAAAAgAAAABAgAAAAAAALj///+AAAAAAQAAAAEAAABoAAAA7P///zgAAAAgAAAAGAAAAAECAAAQABIABAAQABEACAAAAAwAAAAAAPT///9AAAAAAQAAAAgA\
        CQAEAAgAAgAAAGlkAA==";
    let project = Project::empty();
    let schema = "optional int64 id; optional fixed_len_byte_array(16) h;
        optional group l (LIST) { repeated group list { optional fixed_len_byte_array(16) element; } }";
    for value in [-5, 10_i128.pow(30) + 1, i128::MAX] {
        let entries = vec![KeyValue::new(
            "ARROW:schema".to_owned(),
            ARROW_SCHEMA.to_owned(),
        )];
        let bytes = raw_file(schema, entries, |group| {
            put::<physical::Int64Type>(group, &[1], 1);
            put_bytes(group, &value.to_le_bytes(), 1);
            put_bytes(group, &(-2_i128).to_le_bytes(), 3);
        });
        project.write("a.parquet", bytes);
        assert_eq!(
            project.rows("SELECT h, l[1] + 1 FROM 'a.parquet'"),
            [format!("{value},-1")]
        );
    }
}

#[test]
fn a_wide_decimal_gets_a_type_that_keeps_its_digits() {
    let project = Project::empty();
    let long = format!("{}.25", "1".repeat(45));
    for (value, (precision, scale), of) in [
        ("-123.45", (50, 2), "DECIMAL(38,2)"),
        ("-123.45", (76, 38), "DOUBLE"),
        ("12345678901234567890.123", (76, 38), "DECIMAL(38,3)"),
        (&long, (50, 2), "VARCHAR"),
    ] {
        project.write(
            "a.parquet",
            file(vec![(
                "x",
                typed(&[value], DataType::Decimal256(precision, scale)),
            )]),
        );
        let rows = project.rows("SELECT x, typeof(x) FROM 'a.parquet'");
        assert_eq!(rows[0].replace('"', ""), format!("{value},{of}"));
    }
    let write = |name, value| {
        project.write(
            name,
            file(vec![("x", typed(&[value], DataType::Decimal256(76, 38)))]),
        )
    };
    write("in/1.parquet", "1.5");
    project.write(
        "models/a.sql",
        "MODEL (name s.a, kind FULL); SELECT x FROM 'in/*.parquet'",
    );
    project.ok("plan --auto-apply @2026-01-02");
    write("in/2.parquet", "1.00000000000000000001");
    project.fails(
        "run @2026-01-03",
        &["in/2.parquet", "would lose digits as a DOUBLE"],
    );
    project.ok("plan --auto-apply @2026-01-03");
    project.ok("run @2026-01-03");
    assert_eq!(
        project.rows("SELECT min(x) FROM s.a"),
        ["1.00000000000000000001"]
    );
}

#[test]
fn arrows_layouts_and_zones_change_no_value() {
    let project = Project::empty();
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1), None])]);
    let item = Arc::new(Field::new_list_field(DataType::Int64, true));
    let labels: DictionaryArray<Int64Type> = ["a"].into_iter().collect();
    let columns: Vec<(&str, ArrayRef)> = vec![
        (
            "view",
            cast(&lists, &DataType::ListView(item.clone())).unwrap(),
        ),
        (
            "large",
            cast(&lists, &DataType::LargeListView(item)).unwrap(),
        ),
        ("label", Arc::new(labels)),
        (
            "zoned",
            Arc::new(TimestampSecondArray::from(vec![60]).with_timezone("Nowhere/Known")),
        ),
        (
            "never",
            Arc::new(TimestampNanosecondArray::from(vec![i64::MAX])),
        ),
        (
            "took",
            cast(
                &Int64Array::from(vec![90]),
                &DataType::Duration(TimeUnit::Second),
            )
            .unwrap(),
        ),
        ("LABEL", typed(&["7"], DataType::Int8)),
    ];
    project.write("a.parquet", file(columns));
    assert_eq!(
        project.rows(
            "FROM 'a.parquet' WHERE zoned < '1970-01-02' AND never > '9999-01-01' AND label_1 = 7"
        ),
        ["\"[1, NULL]\",\"[1, NULL]\",a,1970-01-01 00:01:00+00,infinity,00:01:30,7"]
    );
}

#[test]
fn zoned_nanoseconds_before_1970_are_rounded_down() {
    let project = Project::empty();
    let times: ArrayRef =
        Arc::new(TimestampNanosecondArray::from(vec![-100]).with_timezone("+00:00"));
    project.write("a.parquet", file(vec![("seen", times)]));
    assert_eq!(
        project.rows("FROM 'a.parquet' WHERE seen < '1970-01-01'"),
        ["1969-12-31 23:59:59.999999+00"]
    );
}

fn ticks(times: &[&str]) -> Vec<u8> {
    file(vec![(
        "seen",
        typed(times, DataType::Timestamp(TimeUnit::Nanosecond, None)),
    )])
}

#[test]
fn nanoseconds_stay_apart_and_none_falls_between_two_batches() {
    let project = Project::empty();
    let times = [
        "2026-01-01 00:00:00",
        "2026-01-01 00:00:00.000000001",
        "2026-01-01 00:00:00.000000002",
        "2026-01-01 23:59:59.999999999",
        "2026-01-02 10:00:00",
    ];
    project.write("in/1.parquet", ticks(&times));
    let header = "kind INCREMENTAL_BY_TIME_RANGE (time_column seen, batch_size 1)";
    let query = "FROM 'in/*.parquet' WHERE seen BETWEEN @start_dt AND @end_dt AND seen <= @end_ts AND @end_ts::TIMESTAMP_NS >= seen";
    project.write(
        "models/ticks.sql",
        format!("MODEL (name x.ticks, {header}); {query}"),
    );
    for dialect in ["duckdb", "postgres", "datafusion"] {
        let query = "SELECT DISTINCT a.seen FROM x.ticks AS a JOIN x.ticks AS b ON a.seen = b.seen";
        project.write(
            format!("models/{dialect}.sql"),
            format!("MODEL (name {dialect}.keys, kind FULL, dialect {dialect}); {query}"),
        );
    }
    project.ok("plan --auto-apply @2026-01-03");
    for table in ["x.ticks", "duckdb.keys", "postgres.keys", "datafusion.keys"] {
        assert_eq!(
            project.rows(&format!("FROM {table} ORDER BY 1")),
            times,
            "{table}"
        );
    }

    project.write("in/2.parquet", ticks(&["2026-01-02 23:59:59.9999995"]));
    project.ok("run @2026-01-04");
    assert_eq!(
        project.rows("SELECT count(*), max(seen) FROM duckdb.keys"),
        ["6,2026-01-02 23:59:59.9999995"]
    );
}

#[test]
fn a_column_is_a_timestamp_until_a_file_has_nanoseconds() {
    let project = Project::empty();
    project.write("in/1.parquet", ticks(&["2026-01-01 00:00:00.000001"]));
    project.write(
        "models/ticks.sql",
        "MODEL (name x.ticks, kind FULL); FROM 'in/*.parquet'",
    );
    project.write(
        "external_models.yaml",
        "- {name: raw.cut, path: in/*.parquet, columns: {seen: TIMESTAMP}}",
    );
    project.ok("plan --auto-apply @2026-01-02");
    assert_eq!(
        project.rows("SELECT typeof(seen) FROM x.ticks"),
        ["TIMESTAMP"]
    );

    project.write(
        "in/2.parquet",
        ticks(&[
            "2026-01-01 09:00:00",
            "2026-01-02 00:00:00.000000001",
            "2026-01-02 09:00:00",
        ]),
    );
    project.fails(
        "run @2026-01-03",
        &["2.parquet", "TIMESTAMP_NS does not fit the column `seen`"],
    );
    project.ok("plan --auto-apply @2026-01-03");
    assert_eq!(
        project.rows("FROM x.ticks WHERE hour(seen) = 0 AND day(seen) = 2"),
        ["2026-01-02 00:00:00.000000001"]
    );
    assert_eq!(
        project.rows("FROM raw.cut WHERE hour(seen) = 0 AND day(seen) = 2"),
        ["2026-01-02 00:00:00"]
    );
}

#[test]
fn a_decimal_of_38_digits_is_no_integer_also_once_stored() {
    let project = Project::empty();
    project.write(
        "a.parquet",
        file(vec![("n", typed(&["7"], DataType::Decimal128(38, 0)))]),
    );
    project.write(
        "models/a.sql",
        "MODEL (name x.a, kind FULL); SELECT n, sum(7) AS whole FROM 'a.parquet' GROUP BY n",
    );
    project.ok("plan --auto-apply");
    assert_eq!(
        project.rows("SELECT n // 2, whole // 2 FROM x.a"),
        ["3.5,3"]
    );
}

#[test]
fn a_variant_fails_only_the_queries_that_read_it() {
    let project = Project::empty();
    let schema = "optional int32 id; optional group v (VARIANT) { required binary metadata; required binary value; }";
    let bytes = raw_file(schema, vec![], |group| {
        put::<physical::Int32Type>(group, &[1], 1);
        put::<physical::ByteArrayType>(group, &[vec![1, 0, 0].into()], 1);
        put::<physical::ByteArrayType>(group, &[vec![4].into()], 1);
    });
    project.write("a.parquet", bytes);
    assert_eq!(project.rows("SELECT id FROM 'a.parquet'"), ["1"]);
    project.fails(
        "fetchdf \"FROM 'a.parquet'\"",
        &["a.parquet", "`v` holds a VARIANT"],
    );
}

#[test]
fn rows_are_counted_by_the_row_groups_and_not_by_the_total() {
    let project = Project::empty();
    let mut bytes = file(vec![("n", typed(&["1", "2", "3"], DataType::Int32))]);
    // In Thrift: the total of 3, between the schema and a list of one row group.
    let total = bytes
        .windows(4)
        .position(|window| window == [0x16, 6, 0x19, 0x1c])
        .unwrap()
        + 1;
    for wrong in [0, 2, 100] {
        bytes[total] = wrong;
        project.write("a.parquet", &bytes);
        assert_eq!(
            project.rows("SELECT (SELECT count(*) FROM 'a.parquet'), sum(n) FROM 'a.parquet'"),
            ["3,6"]
        );
    }
}

#[test]
fn damage_anywhere_in_a_file_is_no_panic_and_an_error_names_the_file() {
    let project = Project::empty();
    let whole = odd_types(1);
    let mut refused = 0;
    for at in (4..whole.len()).step_by(37) {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x55;
        project.write("a.parquet", bytes);
        project.age("a.parquet");
        let ended = project.call("fetchdf \"FROM 'a.parquet'\"");
        let is_named = ended.status == Some(1)
            && ended
                .err
                .lines()
                .any(|line| line.starts_with("error") && line.contains("a.parquet"));
        assert!(
            !ended.err.contains("panicked") && (ended.status == Some(0) || is_named),
            "{at}: {}",
            ended.err
        );
        refused += usize::from(is_named);
    }
    assert!(refused > 5);
}

#[test]
fn files_of_differing_types_give_the_same_in_any_order_and_lose_no_digit() {
    let project = Project::empty();
    let write = |name: &str, column, value, of| {
        project.write(name, file(vec![(column, typed(&[value], of))]))
    };
    write("decimal", "x", "1.25", DataType::Decimal128(30, 2));
    write("double", "X", "0.125", DataType::Float64);
    write("int", "x", "7", DataType::Int64);
    write("text", "x", "seven", DataType::Utf8);
    write(
        "long_decimal",
        "x",
        "12345678901234567.89",
        DataType::Decimal128(30, 2),
    );
    write("long_int", "x", "9007199254740993", DataType::Int64);
    let query = |files: &[&str], options: &str| {
        format!("SELECT string_agg(x::TEXT, ' ' ORDER BY x) FROM read_parquet({files:?}{options})")
            .replace('"', "'")
    };
    for files in [
        ["decimal", "double", "int"],
        ["int", "decimal", "double"],
        ["double", "int", "decimal"],
    ] {
        assert_eq!(project.rows(&query(&files, "")), ["0.125 1.25 7.0"]);
    }
    assert_eq!(
        project.rows(&query(&["int", "text"], ", union_by_name = true")),
        ["7 seven"]
    );
    for (one, other, cause) in [
        (
            "long_decimal",
            "double",
            "12345678901234567.89 would lose digits",
        ),
        ("long_int", "double", "9007199254740993 would lose digits"),
        ("text", "int", "union_by_name"),
    ] {
        for files in [[one, other], [other, one]] {
            project.fails(
                &format!("fetchdf \"{}\"", query(&files, "")),
                &[&format!("in {one}"), cause],
            );
        }
    }
}

#[test]
fn nan_is_found_whatever_the_statistics_say() {
    let project = Project::empty();
    // Each row group and page has bounds, a Bloom filter, and at most one NaN, with or without a
    // sign.
    let value = |row: i64| match row {
        3 => f64::NAN,
        250 => -f64::NAN,
        399 => -0.0,
        _ => (row / 100 + 1) as f64,
    };
    let floats: ArrayRef = Arc::new((0..400).map(value).collect::<Float64Array>());
    let inside = StructArray::try_from(vec![("x", floats.clone())]).unwrap();
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("id", Arc::new((0..400).collect::<Int64Array>())),
        ("f", cast(&floats, &DataType::Float32).unwrap()),
        ("x", floats),
        ("s", Arc::new(inside)),
    ];
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(100))
        .set_data_page_row_count_limit(10)
        .set_write_batch_size(10)
        .set_bloom_filter_enabled(true);
    project.write(
        "a.parquet",
        written(
            columns,
            ArrowWriterOptions::new().with_properties(properties.build()),
        ),
    );
    project.write(
        "models/a.sql",
        "MODEL (name s.a, kind FULL); SELECT * FROM 'a.parquet'",
    );
    project.ok("plan --auto-apply @2026-01-02");
    for table in ["'a.parquet'", "s.a"] {
        for x in ["x", "f", "s.x"] {
            let ids = |rest: &str| {
                format!(
                    "(SELECT string_agg(id::TEXT, ' ' ORDER BY id) FROM (SELECT id FROM {table} t {rest}))"
                )
            };
            let answers = [
                ids(&format!("WHERE {x} > 10")),
                ids(&format!("WHERE {x} = 'nan'::DOUBLE")),
                ids(&format!("ORDER BY {x} DESC LIMIT 2")),
                ids(&format!("JOIN (SELECT 'nan'::DOUBLE AS k) ON k = {x}")),
                ids(&format!("WHERE {x} = 0")),
                format!(
                    "(SELECT max({x}) FROM (SELECT * FROM {table} WHERE {x} < 10 LIMIT 99)) < 10"
                ),
                format!("(SELECT max({x}) FROM {table})"),
            ];
            let rows = project.rows(&format!("SELECT {}", answers.join(", ")));
            assert_eq!(
                rows,
                ["3 250,3 250,3 250,3 250,399,true,nan"],
                "{x} of {table}"
            );
        }
    }
}
