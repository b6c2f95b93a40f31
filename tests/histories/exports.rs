//! No order is lost with an export that rolls on or a file that is archived, and none outlives its
//! refund.

use std::collections::BTreeMap;

use super::events::date;
use super::graph::Random;
use super::play_seeds;
use crate::project::Project;

const STEPS: usize = 10;
/// The last one does not select its time column.
const READERS: [(&str, &str); 4] = [
    (
        "by_time",
        "INCREMENTAL_BY_TIME_RANGE (time_column day, lookback LOOKBACK)",
    ),
    (
        "by_key",
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, lookback LOOKBACK)",
    ),
    (
        "by_partition",
        "INCREMENTAL_BY_PARTITION (lookback LOOKBACK), partitioned_by day",
    ),
    (
        "by_key_alone",
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, lookback LOOKBACK)",
    ),
];

struct Order {
    day: u64,
    is_paid: bool,
}

struct Shop {
    seed: u64,
    random: Random,
    project: Project,
    /// By their ids.
    orders: Vec<Order>,
    /// The input holds the days from this one on, and if it is one file, the unpaid orders of the
    /// others.
    first_day: u64,
    /// A forward-only change has kept the days before this one as they are.
    first_open_day: u64,
    today: u64,
    is_one_file: bool,
    is_behind_view: bool,
    lookback: u64,
    edits: u64,
    parent_edits: u64,
    has_reverted: bool,
    log: Vec<String>,
}

#[test]
fn every_kind_has_the_paid_orders_of_all_days() {
    play_seeds(|seed| {
        let mut shop = Shop::new(seed);
        for _ in 0..2 {
            shop.end_day();
        }
        shop.write_models();
        shop.call("plan --auto-apply");
        shop.edit();
        for _ in 0..STEPS {
            shop.step();
        }
    });
}

impl Shop {
    fn new(seed: u64) -> Self {
        let mut random = Random(seed);
        let is_one_file = random.below(2) == 0;
        let is_behind_view = random.below(3) == 0;
        let lookback = random.below(2) * 2;
        let (orders, first_day, first_open_day, today, edits, parent_edits, has_reverted, log) =
            Default::default();
        let project = Project::empty();
        Self {
            seed,
            random,
            project,
            orders,
            first_day,
            first_open_day,
            today,
            is_one_file,
            is_behind_view,
            lookback,
            edits,
            parent_edits,
            has_reverted,
            log,
        }
    }

    /// A day leaves the input only once a run or a plan has seen it as it is.
    fn step(&mut self) {
        let action = self.random.below(8);
        match action {
            0 => self.edit(),
            1 | 2 => {
                self.has_reverted = true;
                self.call("revert --auto-apply");
            }
            3 if self.first_day == 0 => {
                self.orders.push(Order {
                    day: self.random.below(self.today),
                    is_paid: true,
                });
                self.write_input();
                self.parent_edits += 1;
                self.edit();
            }
            _ => {}
        }
        if self.random.below(4) == 0 {
            self.first_day += self.random.below(self.today - self.first_day);
        }
        for _ in 0..self.random.below(3) {
            self.change_a_day();
        }
        self.end_day();
        self.call("run");
        self.check();
    }

    fn change_a_day(&mut self) {
        let day = self.first_day + self.random.below(self.today - self.first_day);
        if day < self.first_open_day {
            return;
        }
        match self
            .orders
            .iter()
            .position(|order| order.day == day && order.is_paid)
        {
            Some(id) if self.random.below(2) == 0 => self.orders[id].is_paid = false,
            _ => self.orders.push(Order { day, is_paid: true }),
        }
    }

    fn end_day(&mut self) {
        for _ in 0..=self.random.below(3) {
            self.orders.push(Order {
                day: self.today,
                is_paid: true,
            });
        }
        self.today += 1;
        self.write_input();
    }

    fn write_input(&mut self) {
        // Only a FULL model's readers can tell the old rows that an export keeps from a correction.
        let keeps_unpaid = self.is_one_file && !self.is_behind_view;
        let mut files = BTreeMap::new();
        for (id, Order { day, is_paid }) in self.orders.iter().enumerate() {
            if *day >= self.first_day || (keeps_unpaid && !is_paid) {
                let name = if self.is_one_file {
                    "all".to_owned()
                } else {
                    date(*day)
                };
                *files.entry(name).or_insert("id,day,is_paid\n".to_owned()) +=
                    &format!("{id},{},{is_paid}\n", date(*day));
            }
        }
        self.log.push(format!("{files:?}"));
        _ = std::fs::remove_dir_all(self.project.path("in"));
        for (name, csv) in files {
            self.project.write(format!("in/{name}.csv"), csv);
        }
    }

    /// It changes no row, but makes new tables.
    fn edit(&mut self) {
        self.edits += 1;
        self.write_models();
        if self.first_day == 0 {
            return self.call("plan --auto-apply");
        }
        self.first_open_day = self.today;
        self.call("plan --auto-apply --forward-only");
    }

    fn write_models(&self) {
        let (kind, late) = if self.is_behind_view {
            ("VIEW", ", on_late_data restate")
        } else {
            ("FULL", "")
        };
        let edits = self.parent_edits;
        let paid =
            format!("SELECT id, day FROM read_csv('in/*.csv') WHERE is_paid AND id >= -{edits}");
        self.project.write(
            "models/paid.sql",
            format!("MODEL (name s.paid, kind {kind}); {paid}"),
        );
        let rest = format!(
            "{} AS edit FROM s.paid WHERE day BETWEEN @start_date AND @end_date",
            self.edits
        );
        for (name, kind) in READERS {
            let query = format!(
                "SELECT id, {} {rest}",
                if name == "by_key_alone" { "" } else { "day," }
            );
            let kind = kind.replace("LOOKBACK", &self.lookback.to_string());
            self.project.write(
                format!("models/{name}.sql"),
                format!("MODEL (name s.{name}, kind {kind}{late}); {query}"),
            );
        }
    }

    fn call(&mut self, line: &str) {
        let clock = if line.starts_with("revert") {
            String::new()
        } else {
            format!("@{}", date(self.today))
        };
        let ended = self.project.call(&format!("{line} {clock}"));
        self.log
            .push(format!("vulcan {line} {clock}\n{}", ended.err));
        assert_eq!(ended.status, Some(0), "{}", self.story());
    }

    fn check(&self) {
        let paid = self
            .orders
            .iter()
            .enumerate()
            .filter(|(_, order)| order.is_paid);
        let expected = paid
            .map(|(id, _)| id.to_string())
            .collect::<Vec<_>>()
            .join(" ");
        // Without its time column a table cannot tell a refund in a file, or across a revert, from
        // a loss.
        let checked = &READERS[..if self.is_behind_view || self.has_reverted {
            3
        } else {
            4
        }];
        let ids = |(name, _): &(&str, &str)| {
            format!("(SELECT string_agg(id::TEXT, ' ' ORDER BY id) FROM s.{name})")
        };
        let found = self.project.rows(&format!(
            "SELECT {}",
            checked.iter().map(ids).collect::<Vec<_>>().join(", ")
        ));
        assert_eq!(
            found,
            [vec![expected; checked.len()].join(",")],
            "{}",
            self.story()
        );
    }

    fn story(&self) -> String {
        let seed = self.seed;
        let view = self.is_behind_view;
        let lookback = self.lookback;
        format!(
            "VULCAN_SEED={seed}, behind a view: {view}, lookback: {lookback}\n{}",
            self.log.join("\n")
        )
    }
}
