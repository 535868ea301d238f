// The shells' own moments are exact, but count an overlap twice and an inside-out fold negatively. Lines through the
// solid measure how far that is from the truth. On a clean mesh they find nothing, and the result stays exact.
#include "core/shapes/enclosure.h"

enum { BATCH_LINES = 4096, MIN_BATCHES = 4, MAX_BATCHES = 64 };

typedef struct {
    tum_moments solid;  // all of it
    tum_moments excess; // what the shells count beyond that
    double disputed;    // the volume where the two differ
} estimate;

static void add_line(tum_enclosure *solid, dv3 point, dv3 direction, double share, estimate *sum, bool *overlapping) {
    tum_enclosure_trace(solid, point, direction);
    const tum_crossing *crossings = solid->crossings.items;
    // Any facet that the line meets might have started it, so the area that it stands for is shared among them.
    double slants = 1e-300, rounding = 1e-7 * dbox_extent(solid->mesh.bounds);
    for (uint32_t i = 0; i < solid->crossings.count; i++) slants += crossings[i].slant;
    for (uint32_t i = 0; i + 1 < solid->crossings.count; i++) {
        double length = crossings[i + 1].at - crossings[i].at, area = share / d_max(slants, 1);
        if (length <= rounding) continue;
        dv3 from = dv3_add_scaled(point, direction, crossings[i].at), to = dv3_add_scaled(from, direction, length);
        if (crossings[i].inside) tum_moments_add_rod(&sum->solid, from, to, area);
        int excess = crossings[i].count - crossings[i].inside;
        if (!excess) continue;
        tum_moments_add_rod(&sum->excess, from, to, area * excess);
        sum->disputed += area * length * abs(excess);
        overlapping[crossings[i].shell] = overlapping[crossings[i + 1].shell] = true;
    }
}

// Starts parallel lines evenly over the surface. `areas` is the running total by facet.
static estimate cast_batch(tum_enclosure *solid, const double *areas, uint32_t batch, uint32_t lines,
                           bool *overlapping) {
    double u, v, total = areas[solid->facets.count - 1];
    spread_in_square(batch + 1, &u, &v);
    double parts[3] = {1, 2 * u - 1, 2 * v - 1};
    dv3 direction = dv3_unit((dv3){parts[batch % 3], parts[(batch + 1) % 3], parts[(batch + 2) % 3]});
    estimate sum = {0};
    for (uint32_t i = 0, t = 0; i < lines; i++) {
        while (t + 1 < solid->facets.count && areas[t] < total * (i + u) / lines) t++;
        dv3 point = tum_welded_spread(&solid->mesh, t, batch * lines + i);
        add_line(solid, point, direction, total / lines, &sum, overlapping);
    }
    return sum;
}

static double spread_of(const tum_moments *m) {
    return m->second[0] + m->second[4] + m->second[8] - dv3_dot(m->first, m->first) / m->volume;
}

// The batches' mean. Says whether its standard error is within a thousandth.
static tum_moments combine(const estimate *batches, uint32_t count, const tum_moments *shells, bool *settled) {
    double disputed = 0, volume = 0;
    for (uint32_t b = 0; b < count; b++) disputed += batches[b].disputed, volume += batches[b].solid.volume;
    // Whichever is smaller has the smaller error.
    bool direct = disputed > volume;
    tum_moments results[MAX_BATCHES], mean = {0};
    for (uint32_t b = 0; b < count; b++) {
        results[b] = direct ? batches[b].solid : *shells;
        if (!direct) tum_moments_add(&results[b], &batches[b].excess, -1);
        tum_moments_add(&mean, &results[b], 1.0 / count);
    }
    double variance = 0;
    for (uint32_t b = 0; b < count; b++) {
        double miss =
            d_max(fabs(results[b].volume / mean.volume - 1), fabs(spread_of(&results[b]) / spread_of(&mean) - 1));
        variance += miss * miss;
    }
    *settled = disputed == 0 || (count >= MIN_BATCHES && variance <= 1e-6 * count * (count - 1));
    return mean;
}

static tum_moments count_once(tum_enclosure *solid, const tum_moments *shells, tum_repairs *repairs) {
    tum_enclosure_index(solid);
    uint32_t facets = solid->facets.count;
    double *areas = tum_alloc(facets, sizeof *areas), total = 0;
    for (uint32_t t = 0; t < facets; t++) areas[t] = total += dv3_length(tum_welded_normal(&solid->mesh, t)) / 2;
    bool *overlapping = tum_alloc(solid->shells.count, sizeof *overlapping), settled = false;

    // A lone sheet that dips through its own cap is scenery, whose volume is a matter of taste and worth little.
    bool scenery = tum_enclosure_is_sheet(solid) && solid->shells.count == 1;
    uint64_t before = solid->tests,
             budget = 20 * (uint64_t)facets + (scenery ? 100000 : 3000000 + 300 * u32_min(facets, 40000));
    // A few lines show how much each costs, lest a heap of surfaces take quadratic time.
    cast_batch(solid, areas, 0, 16, overlapping);
    uint64_t affordable = budget / MIN_BATCHES / ((solid->tests - before) / 16 + 1);
    uint32_t lines = solid->shells.count == 1 ? u32_min(BATCH_LINES, 32 * facets) : BATCH_LINES;
    if (affordable < lines) lines = (uint32_t)affordable + 1;
    uint32_t most = scenery ? MIN_BATCHES : MAX_BATCHES;
    estimate batches[MAX_BATCHES];
    tum_moments mean = *shells;
    for (uint32_t b = 0; b < most && !settled && (b < MIN_BATCHES || solid->tests - before < budget); b++) {
        batches[b] = cast_batch(solid, areas, b, lines, overlapping);
        mean = combine(batches, b + 1, shells, &settled);
    }
    for (uint32_t s = 0; s < solid->shells.count; s++) repairs->overlapping_shells += overlapping[s];
    free(overlapping);
    free(areas);
    return mean;
}

static bool is_physical(const tum_mass *mass, const tum_enclosure *solid) {
    dv3 m = mass->moments;
    double sum = m.x + m.y + m.z;
    return 2 * dv3_largest_abs(m) <= sum * (1 + 1e-3) && m.x > 0 && m.y > 0 && m.z > 0 &&
           dbox_holds(solid->mesh.bounds, dv3_sub(mass->center, solid->origin), 0);
}

tum_mass tum_enclosure_mass(tum_enclosure *solid, tum_repairs *repairs) {
    tum_moments moments = {0};
    for (uint32_t s = 0; s < solid->shells.count; s++)
        tum_moments_add(&moments, &solid->shells.items[s].moments, solid->shells.items[s].sign);
    // A terrain too large ever to be dynamic isn't worth a second tree.
    bool terrain =
        solid->shells.count == 1 && tum_enclosure_is_sheet(solid) && solid->facets.count > TUM_MAX_DYNAMIC_TRIANGLES;
    if (solid->shells.count && !terrain) moments = count_once(solid, &moments, repairs);
    // Rounded coordinates give a flat mesh about this thickness.
    double rounding =
        2e-6 * dbox_extent(solid->mesh.bounds) + d_clamp(1e-7 * dv3_largest_abs(solid->origin), 2e-6, 1e-4);
    tum_mass none = {.center = solid->origin, .axes = QUAT_IDENTITY};
    if (!(tum_mean_thickness(solid, moments.volume) > rounding)) return none;
    tum_mass mass = tum_moments_to_mass(&moments, solid->origin);
    return is_physical(&mass, solid) ? mass : none;
}
