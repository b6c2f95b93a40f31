//! What the service does unasked: it refreshes perspectives, and keeps its log and its results
//! within bounds.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use jiff::SignedDuration;

use super::QueryService;
use crate::config::Config;
use crate::error::Result;
use crate::hash::Digest;
use crate::snapshot::serving::QueryResult;
use crate::state::{ServeLog, ServeLogLimits, serve_path};
use crate::time::Timestamp;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The date and outside files change with no commit.
const REFRESH_PERIOD: Duration = Duration::from_secs(30);
/// What a client that has just asked gets to fetch its result, even if no past is to be kept.
const TIME_TO_FETCH: Duration = Duration::from_secs(3);
const SWEEP_PERIOD: Duration = Duration::from_secs(5 * 60);

impl QueryService {
    /// Until the service stops.
    pub fn run_upkeep(&self) {
        let mut swept = None::<Instant>;
        let mut refreshed = Instant::now();
        let mut commit = None;
        let mut tried = HashMap::new();
        while !self.is_stopping() {
            if swept.is_none_or(|at| at.elapsed() > SWEEP_PERIOD) {
                swept = Some(Instant::now());
                if let Err(error) = sweep_results(&self.config, &self.log, self.now(), false) {
                    self.warn(format!("the janitor failed: {error}"));
                }
            }
            let latest = self
                .state
                .read()
                .and_then(|reader| reader.commit_id())
                .ok()
                .flatten();
            let has_moved = latest != commit;
            commit = latest;
            if has_moved || refreshed.elapsed() > REFRESH_PERIOD {
                refreshed = Instant::now();
                if let Err(error) = self.refresh_all(has_moved, &mut tried) {
                    self.warn(format!("refreshing perspectives failed: {error}"));
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Each is tried once for each state of its data. One that reads the clock is tried when its
    /// tables change.
    fn refresh_all(&self, has_moved: bool, tried: &mut HashMap<String, Digest>) -> Result<()> {
        let all = self.perspectives()?;
        let before = std::mem::take(tried);
        for saved in all
            .into_iter()
            .filter(|saved| saved.auto_refresh && !self.is_stopping())
        {
            let served = self.served()?;
            let question = self.log.read()?.question(saved.statement.question)?;
            let mut tables = crate::hash::Hasher::new("tables");
            for revision in question
                .depends_on
                .iter()
                .filter_map(|name| served.revisions.get(name))
            {
                tables.digest(*revision);
            }
            let slug = saved.slug.clone();
            let truth = self.inputs_digest_now(&saved);
            let state = truth.unwrap_or_else(|| tables.finish());
            let is_due = before.get(&slug) != Some(&state) && (truth.is_some() || has_moved);
            if is_due
                && let Err(error) = self.refresh_perspective(saved)
                && !self.is_stopping()
            {
                self.warn(format!("the perspective {slug} is stale: {error}"));
            }
            tried.insert(slug, state);
        }
        Ok(())
    }
}

/// Forgets the requests and results that are past retention. Returns the sizes of the files that it
/// removed.
pub fn sweep_results(
    config: &Config,
    log: &ServeLog,
    now: Timestamp,
    ignore_ttl: bool,
) -> Result<Vec<u64>> {
    let settings = config.api_settings()?;
    let warehouse = &config.warehouse;
    let since = |ttl| {
        now.checked_sub(if ignore_ttl {
            SignedDuration::ZERO
        } else {
            ttl
        })
        .unwrap_or(Timestamp::MIN)
    };
    let written = serve_path(&config.state)
        .metadata()
        .and_then(|file| file.modified())
        .ok();
    if ignore_ttl
        && written
            .and_then(|at| at.elapsed().ok())
            .is_some_and(|since| since < TIME_TO_FETCH)
    {
        std::thread::sleep(TIME_TO_FETCH);
    }
    let known: Vec<String> = log
        .read()?
        .answers()?
        .into_iter()
        .map(|answer| answer.id)
        .collect();
    let kept = log.forget(&ServeLogLimits {
        now,
        statements_since: since(settings.request_ttl),
        statements: settings.max_requests,
        answers_since: since(settings.result_ttl),
        answer_bytes: settings.max_result_storage,
    })?;
    if config.check_ownership()?.owner.is_none() {
        return Ok(Vec::new());
    }
    let known: HashSet<String> = known.iter().map(|id| QueryResult::path(id)).collect();
    let kept: HashSet<String> = kept.iter().map(|id| QueryResult::path(id)).collect();
    // A file that no record names may be one that is being written.
    let abandoned = now
        .checked_sub(settings.timeout.saturating_mul(2))
        .unwrap_or(Timestamp::MIN);
    let mut files = warehouse.result_files()?;
    files.retain(|file| {
        !kept.contains(&file.path) && (known.contains(&file.path) || file.modified < abandoned)
    });
    warehouse.discard(files.iter().map(|file| file.path.as_str()));
    Ok(files.into_iter().map(|file| file.bytes).collect())
}
