//! The encoder's arithmetic other than the product of matrices.
//!
//! candle's own versions call the C library once for each number, and allocate at each step. These
//! are loops without branches, which the compiler turns into vector instructions.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// The compiler may not reorder a sum of floats, so sums are kept in this many independent parts.
const LANES: usize = 16;

pub(super) fn add(values: &mut [f32], addends: &[f32]) {
    for (value, addend) in values.iter_mut().zip(addends) {
        *value += addend;
    }
}

/// Shifts and scales the values to a mean of 0 and a variance of 1.
pub(super) fn standardize(values: &mut [f32], epsilon: f32) {
    let count = values.len() as f32;
    let mean = sum_of(values, |value| value) / count;
    let variance = sum_of(values, |value| (value - mean) * (value - mean)) / count;
    let scale = (variance + epsilon).sqrt().recip();
    for value in values {
        *value = (*value - mean) * scale;
    }
}

pub(super) fn softmax(values: &mut [f32]) {
    let largest = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    for value in values.iter_mut() {
        *value = exp_of_negative(*value - largest);
    }
    let scale = sum_of(values, |value| value).recip();
    for value in values {
        *value *= scale;
    }
}

/// The Gaussian error linear unit, by formula 7.1.26 of Abramowitz and Stegun for the error function.
pub(super) fn gelu(values: &mut [f32]) {
    const COEFFICIENTS: [f32; 5] =
        [1.061_405_4, -1.453_152, 1.421_413_8, -0.284_496_72, 0.254_829_6];
    for value in values {
        let distance = value.abs() * FRAC_1_SQRT_2;
        let ratio = 1.0 / (1.0 + 0.327_591_1 * distance);
        let tail = ratio * polynomial(COEFFICIENTS, ratio) * exp_of_negative(-distance * distance);
        *value = 0.5 * (*value + value.abs() * (1.0 - tail));
    }
}

/// Computes `e^x` as `2^n * e^r`, with a whole `n` and an `r` that is small enough for a short series.
#[inline(always)]
fn exp_of_negative(exponent: f32) -> f32 {
    const SERIES: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    // Adding this rounds to a whole number, which then stands in the lowest bits of the sum.
    const ROUNDER: f32 = 12_582_912.0;
    // Smaller results count for nothing, and would lead to subnormal numbers, which are slow.
    const EXPONENT_MIN: f32 = -40.0;

    let exponent = if exponent < EXPONENT_MIN { EXPONENT_MIN } else { exponent };
    let rounded = exponent * LOG2_E + ROUNDER;
    let remainder = exponent - (rounded - ROUNDER) * LN_2;
    let power_of_two = f32::from_bits((rounded.to_bits() << 23).wrapping_add(1.0_f32.to_bits()));
    power_of_two * polynomial(SERIES, remainder)
}

/// The first coefficient is that of the highest power.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: [f32; N], variable: f32) -> f32 {
    coefficients[1..].iter().fold(coefficients[0], |sum, coefficient| sum * variable + coefficient)
}

fn sum_of(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            sums[lane] += term(chunk[lane]);
        }
    }
    sums.iter().sum::<f32>() + rest.iter().map(|&value| term(value)).sum::<f32>()
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Tensor};

    use super::*;

    #[test]
    fn the_exponential_agrees_with_the_standard_library() {
        for step in 0..4000 {
            let exponent = step as f32 / -100.0;
            let ratio = exp_of_negative(exponent) / exponent.exp();
            assert!((ratio - 1.0).abs() < 4e-6, "{exponent}");
        }
        assert!(exp_of_negative(f32::NEG_INFINITY) < 1e-17);
        assert!(exp_of_negative(f32::NAN).is_nan());
    }

    #[test]
    fn gelu_agrees_with_candle() {
        let mut values: Vec<f32> = (-3000..3000).map(|step| step as f32 / 100.0).collect();
        let expected = Tensor::new(&values[..], &Device::Cpu).unwrap().gelu_erf().unwrap();
        gelu(&mut values);
        for (value, expected) in values.iter().zip(expected.to_vec1::<f32>().unwrap()) {
            assert!((value - expected).abs() < 2e-6, "{value} is not {expected}");
        }
    }
}
