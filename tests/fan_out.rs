//! Random semantic queries over a star with fan-out, against a computation row by row.
//!
//! `VULCAN_SEED=n` plays other data and queries, and `VULCAN_QUERIES=n` more of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::histories::graph::Random;
use crate::project::{Project, setting};
use crate::server::Server;

/// Each with the table that its `parent` column points at. Orders and refunds share customers.
const TABLES: [(&str, Option<usize>); 5] = [
    ("regions", None),
    ("customers", Some(0)),
    ("orders", Some(1)),
    ("lines", Some(2)),
    ("refunds", Some(1)),
];
const MEASURES: [&str; 7] = [
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "count_distinct",
    "filtered",
];
const OPERATORS: [&str; 6] = ["equals", "notEquals", "gt", "lte", "set", "notSet"];

/// Rows may be equal, and `parent` may be NULL or point at nothing.
struct Row {
    id: u64,
    parent: Option<u64>,
    kind: Option<u64>,
    value: Option<u64>,
}

enum Filter {
    Test {
        table: usize,
        operator: &'static str,
        than: u64,
    },
    All(Vec<Filter>),
    Any(Vec<Filter>),
}

struct Star(Vec<Vec<Row>>);
/// For each table, the position of its row in one joined row.
type Joined = [Option<usize>; TABLES.len()];

/// The table whose `kind` a table's filtered measure looks at.
fn watched(table: usize) -> usize {
    (table + 2) % TABLES.len()
}

impl Star {
    fn random(random: &mut Random) -> Self {
        let sizes = [3, 6, 12, 25, 8];
        let mut some = |limit: u64| Some(random.below(limit)).filter(|_| random.below(6) > 0);
        let mut row = |table: usize, id: u64| Row {
            id,
            parent: TABLES[table].1.and_then(|parent| some(sizes[parent] + 1)),
            kind: some(3),
            value: some(5),
        };
        Self(
            (0..TABLES.len())
                .map(|table| (0..sizes[table]).map(|id| row(table, id)).collect())
                .collect(),
        )
    }

    /// As in a table of versions. The joins still say `many_to_one`.
    fn repeat_ids(&mut self, table: usize) {
        for row in self.0[table].iter_mut() {
            row.id -= row.id % 2;
        }
    }

    fn write(&self, project: &Project) {
        let mut models = serde_json::Map::new();
        for (table, ((name, parent), rows)) in TABLES.iter().zip(&self.0).enumerate() {
            let cell = |value: Option<u64>| value.map_or(String::new(), |value| value.to_string());
            let lines = rows.iter().map(|row| {
                format!(
                    "{},{},{},{}\n",
                    row.id,
                    cell(row.parent),
                    cell(row.kind),
                    cell(row.value)
                )
            });
            project.write(
                format!("{name}.csv"),
                format!("id,parent,kind,value\n{}", lines.collect::<String>()),
            );
            let columns = "columns (id INT, parent INT, kind INT, value INT)";
            project.write(
                format!("models/{name}.sql"),
                format!("MODEL (name x.{name}, kind SEED (path '../{name}.csv'), {columns});"),
            );
            let mut model = json!({"measures": {}});
            for of in &MEASURES[1..6] {
                model["measures"][of] =
                    json!({"type": of, "expression": format!("{{{name}.value}}")});
            }
            let filter = format!("{{{}.kind}} = 1", TABLES[watched(table)].0);
            model["measures"]["filtered"] =
                json!({"type": "sum", "expression": "value", "filters": [filter]});
            if let Some((other, _)) = parent.map(|parent| TABLES[parent]) {
                model["joins"][other] = json!({"type": "many_to_one", "expression": format!("{{{name}.parent}} = {{{other}.id}}")});
            }
            models.insert(format!("x.{name}"), model);
        }
        project.write("semantics/star.yml", json!({"models": models}).to_string());
    }

    /// Every joined row that has this row in it, with all tables joined outward from there.
    fn around(&self, table: usize, row: usize) -> Vec<Joined> {
        let mut all = vec![std::array::from_fn(|each| (each == table).then_some(row))];
        let mut reached = vec![table];
        let is_next = |reached: &[usize], from: usize, to: usize| {
            !reached.contains(&to) && (TABLES[from].1 == Some(to) || TABLES[to].1 == Some(from))
        };
        while let Some((from, to)) = reached.iter().find_map(|from| {
            Some((
                *from,
                (0..TABLES.len()).find(|to| is_next(&reached, *from, *to))?,
            ))
        }) {
            let pairs = |own: usize, other: usize| {
                if TABLES[from].1 == Some(to) {
                    self.0[from][own].parent == Some(self.0[to][other].id)
                } else {
                    self.0[to][other].parent == Some(self.0[from][own].id)
                }
            };
            let extend = |joined: Joined| {
                let partners: Vec<_> = (0..self.0[to].len())
                    .filter(|other| joined[from].is_some_and(|own| pairs(own, *other)))
                    .map(Some)
                    .collect();
                let with = move |partner| {
                    std::array::from_fn(|each| if each == to { partner } else { joined[each] })
                };
                if partners.is_empty() {
                    vec![None]
                } else {
                    partners
                }
                .into_iter()
                .map(with)
            };
            all = all.into_iter().flat_map(extend).collect();
            reached.push(to);
        }
        all
    }

    fn kind(&self, joined: &Joined, table: usize) -> Option<u64> {
        self.0[table][joined[table]?].kind
    }

    fn passes(&self, joined: &Joined, filter: &Filter) -> bool {
        match filter {
            Filter::All(parts) => parts.iter().all(|part| self.passes(joined, part)),
            Filter::Any(parts) => parts.iter().any(|part| self.passes(joined, part)),
            Filter::Test {
                table,
                operator,
                than,
            } => match (*operator, self.kind(joined, *table)) {
                ("equals", kind) => kind == Some(*than),
                ("notEquals", kind) => kind != Some(*than),
                ("gt", kind) => kind.is_some_and(|kind| kind > *than),
                ("lte", kind) => kind.is_some_and(|kind| kind <= *than),
                (operator, kind) => kind.is_some() == (operator == "set"),
            },
        }
    }

    fn answer(
        &self,
        measures: &[(usize, &str)],
        dimensions: &[usize],
        filter: &Filter,
    ) -> Vec<Vec<Option<f64>>> {
        // For each group and measure, the rows that count.
        let mut groups: BTreeMap<Vec<Option<u64>>, Vec<BTreeSet<usize>>> = BTreeMap::new();
        groups.extend(
            dimensions
                .is_empty()
                .then(|| (Vec::new(), vec![BTreeSet::new(); measures.len()])),
        );
        for (position, (table, of)) in measures.iter().copied().enumerate() {
            for row in 0..self.0[table].len() {
                for joined in self
                    .around(table, row)
                    .iter()
                    .filter(|joined| self.passes(joined, filter))
                {
                    let key = dimensions
                        .iter()
                        .map(|table| self.kind(joined, *table))
                        .collect();
                    let counted = &mut groups
                        .entry(key)
                        .or_insert_with(|| vec![BTreeSet::new(); measures.len()])[position];
                    counted.extend(
                        (of != "filtered" || self.kind(joined, watched(table)) == Some(1))
                            .then_some(row),
                    );
                }
            }
        }
        let measure = |(&(table, of), rows): (&(usize, &str), BTreeSet<usize>)| {
            let values: Vec<u64> = rows
                .iter()
                .filter_map(|row| self.0[table][*row].value)
                .collect();
            let sum = values
                .iter()
                .copied()
                .reduce(|sum, next| sum + next)
                .map(|sum| sum as f64);
            match of {
                "count" => Some(rows.len() as f64),
                "count_distinct" => Some(BTreeSet::from_iter(values).len() as f64),
                "avg" => sum.map(|sum| sum / values.len() as f64),
                "min" => values.iter().min().map(|least| *least as f64),
                "max" => values.iter().max().map(|most| *most as f64),
                _ => sum,
            }
        };
        let line = |(key, rows): (Vec<Option<u64>>, Vec<_>)| {
            key.into_iter()
                .map(|kind| kind.map(|kind| kind as f64))
                .chain(measures.iter().zip(rows).map(measure))
                .collect()
        };
        groups.into_iter().map(line).collect()
    }
}

impl Filter {
    fn random(random: &mut Random, depth: u64) -> Self {
        let choice = if depth == 0 { 0 } else { random.below(4) };
        if choice < 2 {
            return Self::Test {
                table: random.below(5) as usize,
                operator: random.pick(&OPERATORS),
                than: random.below(3),
            };
        }
        let parts = (0..2).map(|_| Self::random(random, depth - 1)).collect();
        if choice == 2 {
            Self::All(parts)
        } else {
            Self::Any(parts)
        }
    }

    fn json(&self) -> Value {
        match self {
            Self::All(parts) => json!({"and": parts.iter().map(Self::json).collect::<Value>()}),
            Self::Any(parts) => json!({"or": parts.iter().map(Self::json).collect::<Value>()}),
            Self::Test {
                table,
                operator,
                than,
            } => {
                json!({"member": format!("{}.kind", TABLES[*table].0), "operator": operator, "values": [than.to_string()]})
            }
        }
    }
}

#[test]
fn every_measure_counts_each_of_its_rows_once_in_a_group() {
    let seed = setting("VULCAN_SEED", 1);
    let project = Project::empty();
    let mut random = Random(seed);
    let mut star = Star::random(&mut random);
    star.write(&project);
    project.ok("plan --auto-apply");
    let server = Server::start(&project, "");
    let queries = setting("VULCAN_QUERIES", 120);
    for number in 0..queries {
        // Under the running server, which has found these keys to be unique.
        if let Some(table) = [1, 2]
            .into_iter()
            .find(|table| number == queries * *table as u64 / 3)
        {
            star.repeat_ids(table);
            star.write(&project);
            project.ok("plan --auto-apply");
        }
        let measures: BTreeSet<_> = (0..=random.below(3))
            .map(|_| (random.below(5) as usize, random.pick(&MEASURES)))
            .collect();
        let dimensions: BTreeSet<_> = (0..random.below(3))
            .map(|_| random.below(5) as usize)
            .collect();
        let measures = Vec::from_iter(measures);
        let dimensions = Vec::from_iter(dimensions);
        let filter = Filter::All(
            (0..random.below(2))
                .map(|_| Filter::random(&mut random, 2))
                .collect(),
        );
        let query = json!({
            "measures": measures.iter().map(|(table, of)| format!("{}.{of}", TABLES[*table].0)).collect::<Value>(),
            "dimensions": dimensions.iter().map(|table| format!("{}.kind", TABLES[*table].0)).collect::<Value>(),
            "filters": [filter.json()],
        });
        let mut found: Vec<Vec<Option<f64>>> =
            serde_json::from_value(server.rows(&server.ask(&query))).unwrap();
        found.sort_by(|left, right| left.partial_cmp(right).unwrap());
        assert_eq!(
            found,
            star.answer(&measures, &dimensions, &filter),
            "VULCAN_SEED={seed}\n{query}"
        );
    }
}

#[test]
fn a_key_that_begins_to_repeat_in_a_run_inflates_nothing() {
    let project = Project::empty();
    project.write("customers.csv", "id,region\n1,north\n");
    project.write(
        "models/customers.sql",
        "MODEL (name x.customers, kind FULL); FROM 'customers.csv'",
    );
    project.write(
        "models/orders.sql",
        "MODEL (name x.orders, kind FULL); SELECT 1 AS customer",
    );
    let join = json!({"type": "many_to_one", "expression": "{orders.customer} = {customers.id}"});
    let models = json!({"x.customers": {}, "x.orders": {"joins": {"customers": join}}});
    project.write("semantics/x.yml", json!({"models": models}).to_string());
    project.ok("plan --auto-apply @2026-01-02");
    let server = Server::start(&project, "");
    let ask = || {
        let statement =
            server.ask(&json!({"measures": ["orders.count"], "dimensions": ["customers.region"]}));
        assert_eq!(server.rows(&statement), json!([["north", 1]]));
        server.ended(&statement).to_string().contains("row_number")
    };
    assert!(!ask(), "a unique key needs no numbering of rows");
    project.write("customers.csv", "id,region\n1,north\n1,north\n");
    project.ok("run @2026-01-03");
    assert!(ask());
}
