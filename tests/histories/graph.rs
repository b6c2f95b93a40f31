//! Small random projects whose rows do not depend on when, or in which batches, they are built.
//!
//! Every model has the columns `id, k, a, b, day`, and perhaps `extra`. An edit changes one choice
//! in one model.

use std::fmt::Write;

pub const MODELS: usize = 6;

/// SplitMix64, so that a seed means the same history in every release.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Incremental,
    Full,
    View,
    Embedded,
    Materialized,
    /// By time range, with its day as text.
    TextTime,
    /// By time range, leaving out the days that it finds in itself.
    SelfReading,
    /// By time range, in hours.
    Hourly,
    Keyed,
    /// By a key that later days take over, so that the rows of old days go.
    Latest,
    /// By key, adding up what matches, so that a day which is taken twice shows.
    Summing,
    Partitioned,
    Appended,
    Versioned,
}

const KINDS: [Kind; 20] = {
    use Kind::*;
    [
        Incremental,
        Incremental,
        Incremental,
        Full,
        Full,
        View,
        View,
        Embedded,
        Materialized,
        TextTime,
        SelfReading,
        Hourly,
        Full,
        Latest,
        Latest,
        Keyed,
        Summing,
        Partitioned,
        Appended,
        Versioned,
    ]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Shape {
    Map,
    Star,
    Group,
    Distinct,
    Join,
    Lookup,
    Qualify,
    Union,
    Exists,
    Unnest,
    /// A sum over the last three days.
    Rolling,
    /// Each row with a value of the one before it, however long ago.
    Lag,
    /// By a second time, a day or two after the parent's.
    Later,
    /// By a second time, which may be the day before the parent's.
    Earlier,
}

const SHAPES: [Shape; 14] = {
    use Shape::*;
    [
        Map, Star, Group, Distinct, Join, Lookup, Qualify, Union, Exists, Unnest, Rolling, Lag,
        Later, Earlier,
    ]
};
const VALUES: [&str; 8] = [
    "a",
    "b",
    "a + 1",
    "b * 2",
    "a + b",
    "7",
    "@IF(@start_ds >= '2026-01-04', a, b)",
    "@IF(@start_ds >= '2026-01-04', a + 2, b)",
];
/// Lets the kinds that keep their history be built again, so that they too can be compared.
const REBUILT: &str = "forward_only false, disable_restatement false, on_late_data restate";
const FILTERS: [&str; 5] = ["TRUE", "TRUE", "a % 3 <> 0", "b % 4 <> 1", "k <> 2"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Model {
    kind: Kind,
    shape: Shape,
    parents: [usize; 2],
    a: &'static str,
    b: &'static str,
    extra: Option<&'static str>,
    filter: &'static str,
    batch_size: u64,
    lookback: u64,
    has_signal: bool,
    ticks_late: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Graph {
    models: Vec<Model>,
    /// The seed's one column of values.
    weights: [u64; 3],
    has_last: bool,
    /// Whether the first model takes corrections in unasked.
    pub restates: bool,
}

impl Graph {
    pub fn random(random: &mut Random) -> Self {
        Self {
            models: (0..MODELS)
                .map(|index| Model::random(index, random))
                .collect(),
            weights: [1, 2, 3],
            has_last: true,
            restates: random.below(2) == 0,
        }
    }

    pub fn edit(&mut self, random: &mut Random) {
        // Edits near the top have the most to reach.
        let index = random.below(MODELS as u64).min(random.below(MODELS as u64)) as usize;
        let other = Model::random(index, random);
        let model = &mut self.models[index];
        match random.below(14) {
            0..=2 => model.a = other.a,
            3..=5 => model.b = other.b,
            6 | 7 => model.extra = model.extra.xor(Some(other.a)),
            8 => model.filter = other.filter,
            9 => (model.shape, model.parents) = (other.shape, other.parents),
            10 => model.kind = other.kind,
            11 => {
                (
                    model.batch_size,
                    model.lookback,
                    model.has_signal,
                    model.ticks_late,
                ) = (
                    other.batch_size,
                    other.lookback,
                    other.has_signal,
                    other.ticks_late,
                )
            }
            12 => self.weights[random.below(3) as usize] += 1,
            _ => self.has_last = !self.has_last,
        }
    }

    /// With `failing`, the last model but one gets an audit that no rows can pass.
    pub fn files(&self, failing: bool) -> Vec<(String, String)> {
        let weights = self
            .weights
            .iter()
            .enumerate()
            .fold("k,w\n".to_owned(), |text, (k, w)| {
                format!("{text}{k},{w}\n")
            });
        let mut files = vec![
            ("seeds/weights.csv".to_owned(), weights),
            (
                "models/weights.sql".to_owned(),
                "MODEL (name x.weights, kind SEED (path '../seeds/weights.csv'));".to_owned(),
            ),
            (
                "audits/never.sql".to_owned(),
                "AUDIT (name never); SELECT COUNT(*) FROM @this_model".to_owned(),
            ),
        ];
        for (index, model) in self.models.iter().enumerate() {
            let enabled = self.has_last || index + 1 < MODELS;
            let audits = if failing && index + 2 == MODELS {
                "never"
            } else {
                "not_null(columns := (day))"
            };
            let signal = if model.has_signal {
                "file_exists(path := 'ready/@{start_ds}')"
            } else {
                ""
            };
            let cron = match model.kind {
                Kind::Hourly => "@hourly",
                _ if model.ticks_late => "0 6 * * *",
                _ => "@daily",
            };
            let policy = match model.kind {
                Kind::Appended | Kind::Versioned => REBUILT,
                _ if index == 0 && self.restates => "on_late_data restate",
                _ => "description 'late rows are taken in by default'",
            };
            // The first holds the rows of the files, and so must ask. The others may have had a
            // kind with history.
            let on_loss = if index == 0 { "error" } else { "allow" };
            let header = format!(
                "MODEL (name x.m{index}, kind {}, cron '{cron}', enabled {enabled}, audits ({audits}), signals ({signal}), \
                 on_destructive_change {on_loss}, {policy});",
                model.kind()
            );
            files.push((
                format!("models/m{index}.sql"),
                format!(
                    "{header}\n{}\n",
                    model.for_kind(index, self.has_extra(index))
                ),
            ));
        }
        files
    }

    /// Every row of every model, in order.
    pub fn dump(&self) -> String {
        let each = (0..MODELS - usize::from(!self.has_last)).map(|index| {
            let extra = if self.has_extra(index) { "extra" } else { "NULL" };
            let until = if self.models[index].kind == Kind::Versioned { "valid_to" } else { "NULL" };
            format!("SELECT {index} AS m, day, id, k, a, b, {extra} AS extra, {until} AS until FROM x.m{index}")
        });
        format!(
            "{} ORDER BY 1, 2, 3, 4, 5, 6, 7",
            each.collect::<Vec<_>>().join(" UNION ALL ")
        )
    }

    fn has_extra(&self, index: usize) -> bool {
        let model = &self.models[index];
        if model.shape == Shape::Star {
            self.has_extra(model.parents[0])
        } else {
            model.extra.is_some()
        }
    }
}

impl Model {
    fn random(index: usize, random: &mut Random) -> Self {
        let is_root = index == 0;
        Self {
            kind: if is_root {
                Kind::Incremental
            } else {
                random.pick(&KINDS)
            },
            shape: if is_root {
                Shape::Map
            } else {
                random.pick(&SHAPES)
            },
            parents: [(); 2].map(|()| random.below(index.max(1) as u64) as usize),
            a: random.pick(&VALUES),
            b: random.pick(&VALUES),
            extra: random.pick(&[None, None, Some("a"), Some("b")]),
            filter: random.pick(&FILTERS),
            batch_size: random.pick(&[2, 100, 100]),
            lookback: random.pick(&[0, 0, 1]),
            has_signal: random.below(3) == 0,
            ticks_late: random.below(3) == 0,
        }
    }

    fn kind(&self) -> String {
        let key = self.key();
        let batches = format!("batch_size {}", self.batch_size);
        let looking_back = format!("{batches}, lookback {}", self.lookback);
        match self.kind {
            Kind::Incremental | Kind::SelfReading => {
                format!("INCREMENTAL_BY_TIME_RANGE (time_column day, {looking_back})")
            }
            Kind::Full => "FULL".to_owned(),
            Kind::View => "VIEW".to_owned(),
            Kind::Embedded => "EMBEDDED".to_owned(),
            Kind::Materialized => "VIEW (materialized true)".to_owned(),
            Kind::TextTime => {
                format!("INCREMENTAL_BY_TIME_RANGE (time_column (ds, '%d.%m.%Y'), {looking_back})")
            }
            Kind::Hourly => "INCREMENTAL_BY_TIME_RANGE (time_column noon)".to_owned(),
            Kind::Keyed | Kind::Latest => {
                format!("INCREMENTAL_BY_UNIQUE_KEY (unique_key ({key}), {looking_back})")
            }
            Kind::Summing => format!(
                "INCREMENTAL_BY_UNIQUE_KEY (unique_key (day, id), {batches}, \
                 when_matched (WHEN MATCHED THEN UPDATE SET a = target.a + source.a))"
            ),
            Kind::Partitioned => {
                format!("INCREMENTAL_BY_PARTITION ({looking_back}), partitioned_by (day, k)")
            }
            Kind::Appended => format!("INCREMENTAL_UNMANAGED ({batches})"),
            Kind::Versioned => {
                format!("SCD_TYPE_2_BY_TIME (unique_key k, updated_at_name day, {looking_back})")
            }
        }
    }

    fn key(&self) -> &'static str {
        if self.kind == Kind::Latest {
            "NULLIF(id % 7, 0)"
        } else {
            "day, k"
        }
    }

    /// The query, with what its kind asks of the rows.
    fn for_kind(&self, index: usize, has_extra: bool) -> String {
        let values = if has_extra {
            "a::BIGINT AS a, b::BIGINT AS b, extra::BIGINT AS extra"
        } else {
            "a::BIGINT AS a, b::BIGINT AS b"
        };
        let columns = format!("id, k, day::DATE AS day, {values}");
        let query = self.query(index);
        let one_for = |key: &str| {
            let order = if has_extra {
                "day DESC, id, k, a, b, extra"
            } else {
                "day DESC, id, k, a, b"
            };
            format!(
                "SELECT {columns} FROM ({query}) QUALIFY ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY {order}) = 1"
            )
        };
        match self.kind {
            Kind::TextTime => {
                format!("SELECT {columns}, STRFTIME(day, '%d.%m.%Y') AS ds FROM ({query})")
            }
            Kind::SelfReading => {
                format!(
                    "SELECT {columns} FROM ({query}) WHERE day NOT IN (SELECT day FROM x.m{index})"
                )
            }
            Kind::Hourly => {
                format!("SELECT {columns}, day + INTERVAL 12 HOUR AS noon FROM ({query})")
            }
            Kind::Keyed | Kind::Latest => one_for(self.key()),
            Kind::Summing => one_for("day, id"),
            Kind::Versioned => one_for("day, k"),
            _ => query,
        }
    }

    /// No shape depends on where a batch begins, so any kind can have any shape.
    fn query(&self, index: usize) -> String {
        let [first, second] = self.parents.map(|parent| {
            if index == 0 {
                "read_csv('events/*.csv')".to_owned()
            } else {
                format!("x.m{parent}")
            }
        });
        let is_whole = matches!(
            self.kind,
            Kind::Full | Kind::View | Kind::Embedded | Kind::Materialized
        );
        let window = if is_whole {
            ""
        } else {
            " AND day BETWEEN @start_date AND @end_date"
        };
        let rows = format!("(SELECT * FROM {first} WHERE {}{window})", self.filter);
        let shifted = |by: &str| {
            let all = format!(
                "SELECT id, k, day {by} AS day, a, b FROM {first} WHERE {}",
                self.filter
            );
            format!("(SELECT * FROM ({all}) WHERE TRUE{window})")
        };
        let each = |wrap: &str| {
            let named = [(self.a, "a"), (self.b, "b")]
                .into_iter()
                .chain(self.extra.map(|extra| (extra, "extra")));
            // A name such as `a` means the input's column, which wins over an alias.
            named.fold(String::new(), |mut list, (value, name)| {
                // The batch of an embedded model is that of its reader.
                let value = if self.kind == Kind::Embedded && value.starts_with('@') {
                    "a"
                } else {
                    value
                };
                write!(list, ", CAST({wrap}({value}) % 1000 AS BIGINT) AS {name}").unwrap();
                list
            })
        };
        let map = |from: &str| format!("SELECT id, k, day{} FROM {from}", each(""));
        match self.shape {
            Shape::Map => map(&rows),
            Shape::Star => format!("SELECT * FROM {rows}"),
            Shape::Group => format!(
                "SELECT MIN(id) AS id, k, day{} FROM {rows} GROUP BY k, day",
                each("SUM")
            ),
            Shape::Distinct => format!("SELECT DISTINCT k AS id, k, day{} FROM {rows}", each("")),
            Shape::Join => map(&format!(
                "(SELECT l.id, l.k, l.day, l.a, r.b FROM {rows} AS l JOIN (SELECT day, MAX(b) AS b FROM {second} GROUP BY day) AS r ON l.day = r.day)"
            )),
            Shape::Lookup => map(&format!(
                "(SELECT id, k, day, a * w AS a, b FROM {rows} AS l JOIN x.weights USING (k))"
            )),
            Shape::Qualify => map(&format!(
                "(SELECT * FROM {rows} QUALIFY RANK() OVER (PARTITION BY day ORDER BY b) <= 2)"
            )),
            Shape::Union => {
                format!(
                    "{} UNION ALL {}",
                    map(&rows),
                    map(&format!("(SELECT * FROM {second} WHERE k = 0{window})"))
                )
            }
            Shape::Exists => map(&format!(
                "(SELECT * FROM {rows} AS l WHERE EXISTS (SELECT 1 FROM {second} AS r WHERE r.day = l.day AND r.a % 3 = l.k))"
            )),
            Shape::Rolling => map(&format!(
                "(SELECT l.id, l.k, l.day, l.a, (SELECT SUM(r.b) FROM {second} AS r WHERE r.day BETWEEN l.day - 2 AND l.day) AS b FROM {rows} AS l)"
            )),
            Shape::Lag => map(&format!(
                "(SELECT * FROM (SELECT id, k, day, a, LAG(b, 1, 0) OVER (PARTITION BY k ORDER BY day, id, a, b) AS b FROM {first}) WHERE {}{window})",
                self.filter
            )),
            Shape::Later => map(&shifted("+ (id % 3)::INT")),
            Shape::Earlier => map(&shifted("- (id % 2)::INT")),
            Shape::Unnest => map(&format!(
                "(SELECT id, k, day, UNNEST([a, 1]) AS a, b FROM {rows})"
            )),
        }
    }
}
