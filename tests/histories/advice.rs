//! One export is overwritten each night, and its user runs every command that Vulcan advises. No
//! order is lost.

use super::events::date;
use super::graph::Random;
use super::play_seeds;
use crate::project::Project;

const STEPS: usize = 6;
const START_EPOCH: u64 = 1_767_225_600;
/// How an order's day is had from the file, and what else the query does.
const SHAPES: [(&str, &str); 6] = [
    ("placed_at::DATE", ""),
    ("strptime(spelled, '%Y_%m_%d')::DATE", ""),
    ("to_timestamp(seconds)::DATE", ""),
    ("coalesce(placed_at, created_at)::DATE", ""),
    (
        "placed_at::DATE",
        "QUALIFY row_number() OVER (PARTITION BY id ORDER BY placed_at DESC) = 1",
    ),
    (
        "strptime(spelled, '%Y_%m_%d')::DATE",
        "QUALIFY row_number() OVER (PARTITION BY id ORDER BY seconds DESC) = 1",
    ),
];
/// Each gives how many `orders` a row stands for, and their `amount`.
const READERS: [(&str, &str, &str); 4] = [
    (
        "by_time",
        "INCREMENTAL_BY_TIME_RANGE (time_column day, lookback LOOKBACK)",
        "id,",
    ),
    (
        "by_key",
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, lookback LOOKBACK)",
        "id,",
    ),
    (
        "by_partition",
        "INCREMENTAL_BY_PARTITION (lookback LOOKBACK), partitioned_by day",
        "id,",
    ),
    (
        "daily",
        "INCREMENTAL_BY_TIME_RANGE (time_column day, lookback LOOKBACK)",
        "",
    ),
];

struct Shop {
    seed: u64,
    random: Random,
    project: Project,
    /// The day and the amount of each id.
    orders: Vec<(u64, u64)>,
    /// The export holds the orders from this one on.
    first_id: usize,
    /// With `on_late_data restate`, a later day that keeps some of its orders counts as corrected.
    may_skip_orders: bool,
    is_whole: bool,
    today: u64,
    log: Vec<String>,
}

#[test]
fn no_advised_command_loses_an_order() {
    play_seeds(|seed| {
        let mut shop = Shop::new(seed);
        for _ in 0..2 {
            shop.end_day();
        }
        shop.export(false);
        shop.call("plan --auto-apply");
        for _ in 0..STEPS {
            shop.step();
        }
    });
}

impl Shop {
    fn new(seed: u64) -> Self {
        let mut random = Random(seed);
        let project = Project::empty();
        let (day, rest) = SHAPES[seed as usize % SHAPES.len()];
        let lookback = random.pick(&["0", "2"]);
        let late = random.pick(&["add", "add", "restate"]);
        let mut log = Vec::new();
        let mut model = |name: &str, kind: &str, query: &str| {
            let text = format!(
                "MODEL (name s.{name}, kind {}); {query}",
                kind.replace("LOOKBACK", lookback)
            );
            project.write(format!("models/{name}.sql"), &text);
            log.push(text);
        };
        model(
            "orders",
            random.pick(&["VIEW", "FULL"]),
            &format!("SELECT id, {day} AS day, amount FROM read_csv('orders.csv') {rest}"),
        );
        for (name, kind, id) in READERS {
            let values = if id.is_empty() {
                "count(*) AS orders, sum(amount) AS amount"
            } else {
                "1 AS orders, amount"
            };
            let groups = if id.is_empty() { "GROUP BY day" } else { "" };
            let query = format!(
                "SELECT {id} day, {values} FROM s.orders WHERE day BETWEEN @start_date AND @end_date {groups}"
            );
            model(name, &format!("{kind}, on_late_data {late}"), &query);
        }
        let (orders, first_id, today) = Default::default();
        Self {
            seed,
            random,
            project,
            orders,
            first_id,
            may_skip_orders: late == "add",
            is_whole: true,
            today,
            log,
        }
    }

    fn step(&mut self) {
        let action = self.random.below(6);
        let held = (self.orders.len() - self.first_id) as u64;
        match action {
            0 | 1 => self.first_id += self.random.below(held + 1) as usize,
            2 | 3 => self.orders[self.first_id + self.random.below(held) as usize].1 += 100,
            _ => {}
        }
        self.end_day();
        self.export(action == 4 && self.may_skip_orders);
        let report = self.call("run");
        self.check(false);
        for command in report
            .split('`')
            .filter_map(|quoted| quoted.strip_prefix("vulcan plan"))
        {
            self.call(&format!("plan --auto-apply {command}"));
        }
        self.check(self.is_whole);
    }

    fn end_day(&mut self) {
        let count = 1 + self.random.below(3) as usize;
        self.orders.extend(vec![(self.today, 1); count]);
        self.today += 1;
    }

    /// With `skips_orders`, only some of the earlier days' orders are in it, as in a file of
    /// changes.
    fn export(&mut self, skips_orders: bool) {
        let mut csv = "id,placed_at,created_at,spelled,seconds,amount\n".to_owned();
        self.is_whole &= self.first_id == 0 && !skips_orders;
        for (id, (day, amount)) in self.orders.iter().enumerate().skip(self.first_id) {
            if !skips_orders || day + 1 == self.today || self.random.below(2) == 0 {
                let at = format!("{} 00:{id:02}:00", date(*day));
                let spelled = date(*day).replace('-', "_");
                csv += &format!(
                    "{id},{at},{at},{spelled},{},{amount}\n",
                    START_EPOCH + day * 86_400 + id as u64 * 60
                );
            }
        }
        self.project.write("orders.csv", &csv);
        self.log.push(csv);
    }

    fn call(&mut self, line: &str) -> String {
        let ended = self.project.call(&format!("{line} @{}", date(self.today)));
        self.log.push(format!(
            "vulcan {line} @{}\n{}",
            date(self.today),
            ended.err
        ));
        assert_eq!(ended.status, Some(0), "{}", self.story());
        ended.text()
    }

    fn check(&self, is_corrected: bool) {
        let amount: u64 = self.orders.iter().map(|(_, amount)| amount).sum();
        let (column, expected) = if is_corrected {
            ("amount", amount)
        } else {
            ("orders", self.orders.len() as u64)
        };
        let totals = READERS.map(|(name, ..)| format!("(SELECT sum({column}) FROM s.{name})"));
        let found = self.project.rows(&format!("SELECT {}", totals.join(", ")));
        assert_eq!(
            found,
            [READERS.map(|_| expected.to_string()).join(",")],
            "{column}: {}",
            self.story()
        );
    }

    fn story(&self) -> String {
        format!("VULCAN_SEED={}\n{}", self.seed, self.log.join("\n"))
    }
}
