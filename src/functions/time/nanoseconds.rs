//! TIMESTAMP_NS. It is stored, compared and written with all its digits; most functions take it as
//! a TIMESTAMP.

use super::calendar::{MINUTE, SECOND, Timestamp};
use crate::dialect::Dialect;
use crate::functions::cast::time_from_text;
use crate::functions::scalar::{Overload, scalar};

/// Nanoseconds since 1970-01-01, in no zone. Its infinities are the same numbers as those of a
/// `Timestamp`.
#[derive(Clone, Copy, Debug)]
pub struct Nanos(pub i64);

impl Nanos {
    fn is_finite(self) -> bool {
        Timestamp(self.0).is_finite()
    }

    /// `None` outside the years 1677 to 2262.
    pub fn from_timestamp(moment: Timestamp) -> Option<Self> {
        if moment.is_finite() {
            moment.0.checked_mul(1000).map(Self)
        } else {
            Some(Self(moment.0))
        }
    }

    pub fn read(text: &str, dialect: Dialect) -> Option<Self> {
        // The digits past the sixth are read apart, as PostgreSQL would round them into the
        // microseconds.
        let (start, fraction) = text
            .split_once(':')
            .and_then(|_| text.rsplit_once('.'))
            .unwrap_or((text, ""));
        let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
        if digits <= 6 {
            return Self::from_timestamp(time_from_text::timestamp(text, dialect)?.without_zone()?);
        }
        let moment = time_from_text::timestamp(
            &format!("{start}.{}{}", &fraction[..6], &fraction[digits..]),
            dialect,
        )?
        .without_zone()?;
        let rest: i64 = format!("{:0<3}", &fraction[6..digits.min(9)])
            .parse()
            .ok()?;
        Self::from_timestamp(moment)?.0.checked_add(rest).map(Self)
    }

    /// Down, since towards zero a time before 1970 could move into the next day.
    pub fn rounded(self) -> Timestamp {
        Timestamp(if self.is_finite() {
            self.0.div_euclid(1000)
        } else {
            self.0
        })
    }

    /// What `rounded` leaves out.
    pub fn rest(self) -> i64 {
        if self.is_finite() {
            self.0.rem_euclid(1000)
        } else {
            0
        }
    }
}

/// A time beyond the range, such as 9999-12-31, is later or earlier than all that are in it.
fn to_compare(moment: Timestamp) -> Nanos {
    Nanos::from_timestamp(moment).unwrap_or(Nanos((i64::MAX - 1) * moment.0.signum()))
}

pub fn overloads() -> Vec<Overload> {
    vec![
        scalar!("nanoseconds to compare", |moment: Timestamp| -> Nanos {
            to_compare(moment)
        }),
        // The last microsecond of an interval, as in `BETWEEN @start_ts AND @end_ts`, is in it to
        // its end.
        scalar!("nanoseconds up to", |moment: Timestamp| -> Nanos {
            let ends_second = moment.is_finite() && moment.0.rem_euclid(SECOND) == SECOND - 1;
            Nanos(
                to_compare(moment)
                    .0
                    .saturating_add(if ends_second { 999 } else { 0 }),
            )
        }),
        scalar!("make_timestamp_ns", |nanos: i64| -> Nanos { Nanos(nanos) }).duckdb(),
        scalar!("epoch_ns", |moment: Nanos| -> Option<i64> {
            moment.is_finite().then_some(moment.0)
        })
        .duckdb(),
        scalar!("nanosecond", |moment: Timestamp| -> Option<i64> {
            moment
                .is_finite()
                .then(|| moment.0.rem_euclid(MINUTE) * 1000)
        })
        .duckdb(),
        scalar!("nanosecond", |moment: Nanos| -> Option<i64> {
            moment
                .is_finite()
                .then(|| moment.0.rem_euclid(MINUTE * 1000))
        })
        .duckdb(),
    ]
}
