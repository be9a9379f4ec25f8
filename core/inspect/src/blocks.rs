//! Tests many bytes at once, in loops that the compiler turns into vector instructions.
//!
//! That happens only if a test has no branch, so tests join their parts with `&` and `|`. Loops
//! that look equivalent can be several times slower, so measure after changing one. Fewer instructions
//! are not always quicker: reading a vector that spans two recent stores stalls the processor.

const BLOCK_BYTES: usize = 16;

/// How many places one set of [`bits`] covers.
pub(crate) const WINDOW_BYTES: usize = 64;

/// Runs the work with AVX2 if the processor has it. That reaches only what is inlined into the closure.
#[inline(always)]
pub(crate) fn with_wide_vectors<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = fearless_simd::Level::new().as_avx2() {
        return fearless_simd::Simd::vectorize(avx2, work);
    }
    work()
}

/// The offset of the first byte from `at` on that passes the test.
#[inline(always)]
pub(crate) fn position(bytes: &[u8], mut at: usize, test: impl Fn(u8) -> bool) -> Option<usize> {
    let (double_blocks, _) = bytes[at..].as_chunks::<{ 2 * BLOCK_BYTES }>();
    for double_block in double_blocks {
        let marks = marks(double_block, &test);
        if marks != [0; 2 * BLOCK_BYTES] {
            let (halves, _) = marks.as_chunks::<BLOCK_BYTES>();
            let offset = match first_mark(halves[0]) {
                BLOCK_BYTES => BLOCK_BYTES + first_mark(halves[1]),
                offset => offset,
            };
            return Some(at + offset);
        }
        at += 2 * BLOCK_BYTES;
    }
    at += run_length(&bytes[at..], |byte| !test(byte));
    (at < bytes.len()).then_some(at)
}

/// How many bytes at the start pass the test. This suits runs that are usually short.
#[inline(always)]
pub(crate) fn run_length(bytes: &[u8], test: impl Fn(u8) -> bool) -> usize {
    let mut length = 0;
    while let Some(block) = bytes[length..].first_chunk::<BLOCK_BYTES>() {
        let failures = marks(block, |byte| !test(byte));
        if failures != [0; BLOCK_BYTES] {
            return length + first_mark(failures);
        }
        length += BLOCK_BYTES;
    }
    length + bytes[length..].iter().take_while(|byte| test(**byte)).count()
}

/// Has 0xFF for each byte that passes the test, and zero for the others.
#[inline(always)]
fn marks<const LENGTH: usize>(block: &[u8; LENGTH], test: impl Fn(u8) -> bool) -> [u8; LENGTH] {
    let mut marks = [0; LENGTH];
    for place in 0..LENGTH {
        marks[place] = if test(block[place]) { 0xFF } else { 0 };
    }
    marks
}

/// The length of the block if it has no mark.
#[inline(always)]
fn first_mark(marks: [u8; BLOCK_BYTES]) -> usize {
    u128::from_le_bytes(marks).trailing_zeros() as usize / 8
}

/// Whether any byte passes the test together with the byte after it. It never stops early.
#[inline]
pub(crate) fn any_pair(bytes: &[u8], test: impl Fn(u8, u8) -> bool) -> bool {
    let Some(later) = bytes.get(1..) else { return false };
    let earlier = &bytes[..later.len()];
    let any_in = |block: &[u8], next: &[u8]| {
        block.iter().zip(next).fold(false, |any, (byte, next)| any | test(*byte, *next))
    };
    let (Some(last), Some(last_next)) =
        (earlier.last_chunk::<BLOCK_BYTES>(), later.last_chunk::<BLOCK_BYTES>())
    else {
        return any_in(earlier, later);
    };
    // The last block overlaps the others, which is quicker than taking its bytes one by one.
    let whole = later.len() - later.len() % BLOCK_BYTES;
    any_in(&earlier[..whole], &later[..whole]) | any_in(last, last_next)
}

/// One bit for each place of a window, which is set if the place passes the test.
#[inline(always)]
pub(crate) fn bits(test: impl Fn(usize) -> bool) -> u64 {
    let mut marks = [0; WINDOW_BYTES];
    for (place, mark) in marks.iter_mut().enumerate() {
        *mark = if test(place) { 0xFF } else { 0 };
    }
    // The compiler never chooses the one instruction that does this on x86.
    #[cfg(target_arch = "x86_64")]
    if let Some(sse2) = fearless_simd::Level::baseline().as_sse2() {
        use fearless_simd::prelude::*;
        return fearless_simd::u8x64::from_slice(sse2, &marks).simd_eq(0xFF).to_bitmask();
    }
    gather(marks)
}

/// One bit for each mark, on any processor.
#[inline(always)]
fn gather(marks: [u8; WINDOW_BYTES]) -> u64 {
    const LOWEST_BITS: u64 = u64::MAX / 0xFF;
    /// Multiplying by this moves the lowest bit of each of eight bytes into the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let (groups, _) = marks.as_chunks::<8>();
    let mut bits = 0;
    for (index, group) in groups.iter().enumerate() {
        let gathered = (u64::from_le_bytes(*group) & LOWEST_BITS).wrapping_mul(GATHER) >> 56;
        bits |= gathered << (8 * index);
    }
    bits
}

/// The bytes that begin `behind` bytes before `at`. Near an end of the text they are copied into
/// `spare`, with zeros for those outside it.
#[inline(always)]
pub(crate) fn around<'b, const LENGTH: usize>(
    bytes: &'b [u8],
    at: usize,
    behind: usize,
    spare: &'b mut Option<[u8; LENGTH]>,
) -> &'b [u8; LENGTH] {
    let source = &bytes[at.saturating_sub(behind)..];
    let missing = behind.saturating_sub(at);
    if missing == 0
        && let Some(whole) = source.first_chunk()
    {
        return whole;
    }
    let padded = spare.insert([0; LENGTH]);
    let length = source.len().min(LENGTH - missing);
    padded[missing..missing + length].copy_from_slice(&source[..length]);
    padded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_place_has_its_own_bit_on_any_processor() {
        for expected in [0, 1, 1 << 63, u64::MAX, 0x0123_4567_89AB_CDEF_u64] {
            let is_set = |place: usize| expected >> place & 1 == 1;
            assert_eq!(bits(is_set), expected);
            let marks = std::array::from_fn(|place| if is_set(place) { 0xFF } else { 0 });
            assert_eq!(gather(marks), expected);
        }
    }
}
