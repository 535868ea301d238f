// The operations of lanes.h on sixteen floats, with AVX-512. Include that header, and not this one.
#pragma once
#include <immintrin.h>

enum { LANES = 16, ALL_LANES = 0xffff };

typedef float wf __attribute__((vector_size(64), aligned(64)));
typedef __mmask16 wmask;

typedef struct {
    wf x, y, z, w;
} wf4;

LANE_INLINE wf wf_splat(float s) { return _mm512_set1_ps(s); }
LANE_INLINE wmask wf_less(wf a, wf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
LANE_INLINE wmask wf_at_most(wf a, wf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
LANE_INLINE wf wf_min(wf a, wf b) { return _mm512_min_ps(a, b); }
LANE_INLINE wf wf_max(wf a, wf b) { return _mm512_max_ps(a, b); }
LANE_INLINE wf wf_sqrt(wf a) { return _mm512_sqrt_ps(a); }
LANE_INLINE wf wf_abs(wf a) { return _mm512_abs_ps(a); }
LANE_INLINE wf wf_select(wmask when, wf then, wf otherwise) { return _mm512_mask_blend_ps(when, otherwise, then); }
LANE_INLINE wf wf_keep(wmask when, wf a) { return _mm512_maskz_mov_ps(when, a); }
LANE_INLINE uint32_t wmask_bits(wmask m) { return m; }
LANE_INLINE wmask wmask_from_bits(uint32_t bits) { return (wmask)bits; }

// Transposes each of the four blocks of four by four floats.
LANE_INLINE wf4 transpose_quarters(wf a, wf b, wf c, wf d) {
    wf ab0 = _mm512_unpacklo_ps(a, b);
    wf ab1 = _mm512_unpackhi_ps(a, b);
    wf cd0 = _mm512_unpacklo_ps(c, d);
    wf cd1 = _mm512_unpackhi_ps(c, d);
    return (wf4){_mm512_shuffle_ps(ab0, cd0, 0x44), _mm512_shuffle_ps(ab0, cd0, 0xee),
                 _mm512_shuffle_ps(ab1, cd1, 0x44), _mm512_shuffle_ps(ab1, cd1, 0xee)};
}

LANE_INLINE float *floats_at(void *record, size_t offset) { return (float *)((char *)record + offset); }

// Hides that these are the addresses that were read before. Sixteen don't fit in the registers, so reading them again
// is quicker than what GCC does to keep them.
LANE_INLINE void *const *read_anew(void *const *records) {
    __asm__ volatile("" : "+r"(records));
    return records;
}

LANE_INLINE wf4 wf_gather(void *const records[LANES], size_t offset) {
    records = read_anew(records);
    wf rows[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        wf row = _mm512_castps128_ps512(_mm_loadu_ps(floats_at(records[i], offset)));
        row = _mm512_insertf32x4(row, _mm_loadu_ps(floats_at(records[i + 4], offset)), 1);
        row = _mm512_insertf32x4(row, _mm_loadu_ps(floats_at(records[i + 8], offset)), 2);
        rows[i] = _mm512_insertf32x4(row, _mm_loadu_ps(floats_at(records[i + 12], offset)), 3);
    }
    return transpose_quarters(rows[0], rows[1], rows[2], rows[3]);
}

LANE_INLINE void wf_scatter(void *const records[LANES], size_t offset, wf4 fields) {
    records = read_anew(records);
    wf4 t = transpose_quarters(fields.x, fields.y, fields.z, fields.w);
    wf rows[4] = {t.x, t.y, t.z, t.w};
    UNROLLED for (int i = 0; i < 4; i++) {
        _mm_storeu_ps(floats_at(records[i], offset), _mm512_castps512_ps128(rows[i]));
        _mm_storeu_ps(floats_at(records[i + 4], offset), _mm512_extractf32x4_ps(rows[i], 1));
        _mm_storeu_ps(floats_at(records[i + 8], offset), _mm512_extractf32x4_ps(rows[i], 2));
        _mm_storeu_ps(floats_at(records[i + 12], offset), _mm512_extractf32x4_ps(rows[i], 3));
    }
}

// Of eight records: the quarters hold in turn the first four floats of records 0 to 3, their second four, and then the
// same of records 4 to 7.
LANE_INLINE wf4 gather_half_of_eights(void *const records[LANES / 2], size_t offset) {
    wf rows[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        rows[i] = _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps(floats_at(records[i], offset))),
                                     _mm256_loadu_ps(floats_at(records[i + 4], offset)), 1);
    }
    return transpose_quarters(rows[0], rows[1], rows[2], rows[3]);
}

LANE_INLINE void wf_gather_eight(void *const records[LANES], size_t offset, wf4 *first, wf4 *second) {
    enum { EVEN_QUARTERS = 0x88, ODD_QUARTERS = 0xdd };
    records = read_anew(records);
    wf4 a = gather_half_of_eights(records, offset);
    wf4 b = gather_half_of_eights(records + LANES / 2, offset);
    *first = (wf4){_mm512_shuffle_f32x4(a.x, b.x, EVEN_QUARTERS), _mm512_shuffle_f32x4(a.y, b.y, EVEN_QUARTERS),
                   _mm512_shuffle_f32x4(a.z, b.z, EVEN_QUARTERS), _mm512_shuffle_f32x4(a.w, b.w, EVEN_QUARTERS)};
    *second = (wf4){_mm512_shuffle_f32x4(a.x, b.x, ODD_QUARTERS), _mm512_shuffle_f32x4(a.y, b.y, ODD_QUARTERS),
                    _mm512_shuffle_f32x4(a.z, b.z, ODD_QUARTERS), _mm512_shuffle_f32x4(a.w, b.w, ODD_QUARTERS)};
}

LANE_INLINE void wf_scatter_eight(void *const records[LANES], size_t offset, wf4 first, wf4 second) {
    records = read_anew(records);
    UNROLLED for (int half = 0; half < 2; half++) {
        __m512i order = _mm512_add_epi32(_mm512_setr_epi32(0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23),
                                         _mm512_set1_epi32(8 * half));
        wf4 t = transpose_quarters(
            _mm512_permutex2var_ps(first.x, order, second.x), _mm512_permutex2var_ps(first.y, order, second.y),
            _mm512_permutex2var_ps(first.z, order, second.z), _mm512_permutex2var_ps(first.w, order, second.w));
        wf rows[4] = {t.x, t.y, t.z, t.w};
        UNROLLED for (int i = 0; i < 4; i++) {
            _mm256_storeu_ps(floats_at(records[8 * half + i], offset), _mm512_castps512_ps256(rows[i]));
            _mm256_storeu_ps(floats_at(records[8 * half + i + 4], offset), _mm512_extractf32x8_ps(rows[i], 1));
        }
    }
}
