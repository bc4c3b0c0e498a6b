//! Intervals of 95%.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

const CONFIDENCE: f64 = 0.95;
/// The normal distribution's quantile for that confidence.
const Z: f64 = 1.959_963_984_540_054;
/// Anything smaller is an error of rounding.
const EPSILON: f64 = 1e-12;
/// With fewer pairs that differ, chance alone makes all of them differ the same way more than one time in twenty.
pub(super) const MIN_TASKS: usize = 6;

/// A figure and its interval, if it has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Estimate {
    pub value: f64,
    pub interval: Option<[f64; 2]>,
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The mean of rates from 0 to 1, with Wilson's interval. Each counts as one trial, however often its task ran.
pub(super) fn proportion(rates: &[f64]) -> Estimate {
    let (value, count) = (mean(rates), rates.len() as f64);
    let (centre, scale) = (value + Z * Z / (2.0 * count), 1.0 + Z * Z / count);
    let margin = Z * (value * (1.0 - value) / count + Z * Z / (4.0 * count * count)).sqrt();
    Estimate { value, interval: Some([centre - margin, centre + margin].map(|end| (end / scale).clamp(0.0, 1.0))) }
}

/// The mean of `after - before` with the paired t interval, and whether it stands out from noise. Differences that are
/// all the same give no interval.
pub(super) fn paired(before: &[f64], after: &[f64]) -> (Estimate, bool) {
    let differences: Vec<_> = after.iter().zip(before).map(|(after, before)| after - before).collect();
    let (value, count) = (mean(&differences), differences.len() as f64);
    let squares: f64 = differences.iter().map(|difference| (difference - value).powi(2)).sum();
    let error = (squares / (count - 1.0).max(1.0) / count).sqrt();
    let margin = (error > EPSILON).then(|| error * t_quantile(differences.len() - 1));
    let differing = differences.iter().filter(|difference| difference.abs() > EPSILON).count();
    let is_clear = differing >= MIN_TASKS && value.abs() > margin.unwrap_or(0.0);
    (Estimate { value, interval: margin.map(|margin| [value - margin, value + margin]) }, is_clear)
}

/// Each task's part in the ratio of two sums, by the delta method. Their mean is the ratio, and their spread is its
/// error. `None` if the ratio has no value.
pub(super) fn ratio_terms(numerators: &[f64], denominators: &[f64]) -> Option<Vec<f64>> {
    let below = Some(mean(denominators)).filter(|mean| *mean > 0.0)?;
    let ratio = mean(numerators) / below;
    Some(numerators.iter().zip(denominators).map(|(over, under)| ratio + (over - ratio * under) / below).collect())
}

/// The `t` for which Student's distribution with these degrees of freedom lies within `±t` with the wanted confidence.
fn t_quantile(freedom: usize) -> f64 {
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..60 {
        let middle = f64::midpoint(low, high);
        (low, high) = if t_within(middle, freedom) < CONFIDENCE { (middle, high) } else { (low, middle) };
    }
    low.tan() * (freedom as f64).sqrt()
}

/// The probability within `±tan(angle) × √freedom`, which for whole degrees of freedom is a finite series.
fn t_within(angle: f64, freedom: usize) -> f64 {
    let (is_odd, (sin, cos)) = (freedom % 2 == 1, angle.sin_cos());
    let (mut term, mut sum) = (if is_odd { cos } else { 1.0 }, 0.0);
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { FRAC_2_PI * (angle + sin * sum) } else { sin * sum }
}
