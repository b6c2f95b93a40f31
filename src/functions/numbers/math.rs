//! Numeric functions of fixed types.

use datafusion::common::Result;

use crate::functions::kernel::failure;
use crate::functions::scalar::{Overload, scalar};

fn positive(x: f64) -> Result<f64> {
    if x <= 0.0 {
        Err(failure(format!("cannot take the logarithm of {x}")))
    } else {
        Ok(x)
    }
}

fn within_one(x: f64) -> Result<f64> {
    if x.abs() > 1.0 {
        Err(failure(format!("{x} is outside -1 to 1")))
    } else {
        Ok(x)
    }
}

/// PostgreSQL fails where finite inputs give no finite result.
fn defined(result: f64, inputs: &[f64], name: &str) -> Result<f64> {
    match result {
        _ if result.is_finite() || inputs.iter().any(|input| !input.is_finite()) => Ok(result),
        _ if result.is_nan() => Err(failure(format!("{name} is not defined for {inputs:?}"))),
        _ => Err(failure(format!("overflow in {name} of {inputs:?}"))),
    }
}

/// The sines of round angles are exactly 0, a half or 1.
fn settled(sine: f64) -> f64 {
    let nearest = (sine * 2.0).round() / 2.0 + 0.0;
    if (sine - nearest).abs() < 1e-15 {
        nearest
    } else {
        sine
    }
}

fn gcd(a: i64, b: i64) -> i128 {
    let mut a = i128::from(a).abs();
    let mut b = i128::from(b).abs();
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

fn bigint(value: Option<i128>, name: &str) -> Result<i64> {
    value
        .and_then(|value| value.try_into().ok())
        .ok_or_else(|| failure(format!("overflow in {name}")))
}

fn to_base(number: i64, radix: i64) -> Result<String> {
    if number < 0 || !(2..=36).contains(&radix) {
        return Err(failure(
            "to_base needs a number that is not negative, and a base from 2 to 36",
        ));
    }
    let shifted = std::iter::successors(Some(number), |rest| {
        Some(rest / radix).filter(|rest| *rest > 0)
    });
    let digits: Vec<char> = shifted
        .filter_map(|rest| char::from_digit((rest % radix) as u32, 36))
        .collect();
    Ok(digits.iter().rev().map(char::to_ascii_uppercase).collect())
}

fn width_bucket(x: f64, low: f64, high: f64, count: i64) -> Result<i64> {
    if count <= 0 || low == high || x.is_nan() {
        return Err(failure(
            "width_bucket needs a number, two different bounds and a positive count",
        ));
    }
    Ok(((count as f64 * (x - low) / (high - low)).floor() as i64)
        .clamp(-1, count)
        .saturating_add(1))
}

pub fn overloads() -> Vec<Overload> {
    vec![
        scalar!("sqrt", |x: f64| -> f64 {
            if x < 0.0 {
                return Err(failure(format!("cannot take the square root of {x}")));
            }
            x.sqrt()
        }),
        scalar!("cbrt", |x: f64| -> f64 { x.cbrt() }),
        scalar!("power, pow", |x: f64, y: f64| -> f64 { x.powf(y) }).duckdb(),
        scalar!("power, pow", |x: f64, y: f64| -> f64 {
            defined(x.powf(y), &[x, y], "power")?
        })
        .postgres(),
        scalar!("exp", |x: f64| -> f64 { x.exp() }).duckdb(),
        scalar!("exp", |x: f64| -> f64 { defined(x.exp(), &[x], "exp")? }).postgres(),
        scalar!("ln", |x: f64| -> f64 { positive(x)?.ln() }),
        scalar!("log10, log", |x: f64| -> f64 { positive(x)?.log10() }),
        scalar!("log2", |x: f64| -> f64 { positive(x)?.log2() }).duckdb(),
        scalar!("log", |base: f64, x: f64| -> f64 {
            defined(
                positive(x)?.log10() / positive(base)?.log10(),
                &[base, x],
                "log",
            )?
        }),
        scalar!("sin", |x: f64| -> f64 { x.sin() }),
        scalar!("cos", |x: f64| -> f64 { x.cos() }),
        scalar!("tan", |x: f64| -> f64 { x.tan() }),
        scalar!("cot", |x: f64| -> f64 { 1.0 / x.tan() }),
        scalar!("asin", |x: f64| -> f64 { within_one(x)?.asin() }),
        scalar!("acos", |x: f64| -> f64 { within_one(x)?.acos() }),
        scalar!("atan", |x: f64| -> f64 { x.atan() }),
        scalar!("atan2", |y: f64, x: f64| -> f64 { y.atan2(x) }),
        scalar!("sinh", |x: f64| -> f64 { x.sinh() }),
        scalar!("cosh", |x: f64| -> f64 { x.cosh() }),
        scalar!("tanh", |x: f64| -> f64 { x.tanh() }),
        scalar!("asinh", |x: f64| -> f64 { x.asinh() }),
        scalar!("acosh", |x: f64| -> f64 { x.acosh() }),
        scalar!("atanh", |x: f64| -> f64 { within_one(x)?.atanh() }),
        scalar!("degrees", |x: f64| -> f64 { x.to_degrees() }),
        scalar!("radians", |x: f64| -> f64 { x.to_radians() }),
        scalar!("sign", |x: f64| -> i32 {
            i32::from(x > 0.0) - i32::from(x < 0.0)
        }),
        scalar!("to_base", |number: i64, radix: i64| -> String {
            to_base(number, radix)?
        })
        .duckdb(),
        scalar!("signbit", |x: f64| -> bool { x.is_sign_negative() }).duckdb(),
        scalar!("even", |x: f64| -> f64 {
            ((x.abs() / 2.0).ceil() * 2.0).copysign(x)
        })
        .duckdb(),
        scalar!("isnan", |x: f64| -> bool { x.is_nan() }).duckdb(),
        scalar!("isinf", |x: f64| -> bool { x.is_infinite() }).duckdb(),
        scalar!("isfinite", |x: f64| -> bool { x.is_finite() }).duckdb(),
        scalar!("fdiv", |x: f64, y: f64| -> f64 { (x / y).floor() }).duckdb(),
        scalar!("fmod", |x: f64, y: f64| -> f64 { x - y * (x / y).floor() }).duckdb(),
        scalar!("gcd, greatest_common_divisor", |a: i64, b: i64| -> i64 {
            bigint(Some(gcd(a, b)), "gcd")?
        }),
        scalar!("lcm, least_common_multiple", |a: i64, b: i64| -> i64 {
            bigint(
                Some((i128::from(a) * i128::from(b)).abs() / gcd(a, b).max(1)),
                "lcm",
            )?
        }),
        scalar!("sind", |x: f64| -> f64 { settled(x.to_radians().sin()) }).postgres(),
        scalar!("cosd", |x: f64| -> f64 { settled(x.to_radians().cos()) }).postgres(),
        scalar!("factorial", |n: i64| -> i64 {
            bigint(
                (1..=i128::from(n)).try_fold(1, i128::checked_mul),
                "factorial",
            )?
        }),
        scalar!("width_bucket", |x: f64,
                                 low: f64,
                                 high: f64,
                                 count: i64|
         -> i64 {
            width_bucket(x, low, high, count)?
        })
        .postgres(),
        scalar!("<<", |x: i64, by: i64| -> i64 {
            bigint((0..64).contains(&by).then(|| i128::from(x) << by), "<<")?
        }),
        scalar!(">>", |x: i64, by: i64| -> i64 {
            if (0..64).contains(&by) { x >> by } else { 0 }
        }),
        scalar!("gamma", |x: f64| -> f64 { libm::tgamma(x) }).duckdb(),
        scalar!("lgamma", |x: f64| -> f64 { libm::lgamma(x) }).duckdb(),
        scalar!("nextafter", |x: f64, toward: f64| -> f64 {
            libm::nextafter(x, toward)
        })
        .duckdb(),
        scalar!("nextafter", |x: f32, toward: f32| -> f32 {
            libm::nextafterf(x, toward)
        })
        .duckdb(),
        scalar!("to_base", |number: i64, radix: i64, width: i64| -> String {
            format!(
                "{:0>1$}",
                to_base(number, radix)?,
                width.clamp(0, 64) as usize
            )
        })
        .duckdb(),
        scalar!("as percentage", |share: Option<f64>| -> f64 {
            let share = share.unwrap_or(100.0);
            if !(0.0..=100.0).contains(&share) {
                return Err(failure("a percentage must be from 0 to 100"));
            }
            share
        }),
        scalar!("percent of", |share: f64, count: i64| -> i64 {
            (share / 100.0 * count as f64) as i64
        }),
        scalar!("not negative", |count: i64, what: &str| -> i64 {
            if count < 0 {
                return Err(failure(format!("{what} cannot be negative")));
            }
            count
        }),
        scalar!("finish corr", |covariance: f64,
                                variance_y: f64,
                                variance_x: f64|
         -> f64 {
            if variance_y == 0.0 || variance_x == 0.0 {
                f64::NAN
            } else {
                covariance / (variance_y.sqrt() * variance_x.sqrt())
            }
        })
        .duckdb(),
        scalar!("finish corr", |covariance: f64,
                                variance_y: f64,
                                variance_x: f64|
         -> Option<f64> {
            (variance_x != 0.0 && variance_y != 0.0)
                .then(|| covariance / (variance_y * variance_x).sqrt())
        })
        .postgres(),
        scalar!("finish regr_slope", |covariance: f64,
                                      _variance_y: f64,
                                      variance_x: f64|
         -> f64 {
            if variance_x == 0.0 {
                f64::NAN
            } else {
                covariance / variance_x
            }
        })
        .duckdb(),
        scalar!("finish regr_slope", |covariance: f64,
                                      _variance_y: f64,
                                      variance_x: f64|
         -> Option<f64> {
            (variance_x != 0.0).then(|| covariance / variance_x)
        })
        .postgres(),
        scalar!("finish regr_r2", |covariance: f64,
                                   variance_y: f64,
                                   variance_x: f64|
         -> Option<f64> {
            (variance_x != 0.0).then(|| {
                if variance_y == 0.0 {
                    1.0
                } else {
                    covariance * covariance / (variance_x * variance_y)
                }
            })
        }),
    ]
}
