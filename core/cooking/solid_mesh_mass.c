// The shells' own moments are exact, but count an overlap twice and an inside-out fold negatively. Integrating along
// lines through the solid (quasi-Monte Carlo) measures that error. On a clean mesh they find nothing, and the result
// stays exact.
#include "core/cooking/solid_mesh.h"

enum { BATCH_LINES = 4096, MIN_BATCHES = 4, MAX_BATCHES = 64 };

typedef struct {
    tum_moments solid;  // all of it
    tum_moments excess; // what the shells count beyond that
    double mismatch;    // the volume where the two differ
} estimate;

static void add_line(tum_solid_mesh *solid, dv3 point, dv3 direction, double share, estimate *sum, bool *overlapping) {
    tum_solid_mesh_trace(solid, point, direction);
    const tum_crossing *crossings = solid->crossings.items;
    // Lines start evenly over the surface, so their density here is the sum of that from every facet that this one
    // crosses. Dividing by it gives the cross-section that the line stands for.
    double slants = 1e-300;
    double rounding = 1e-7 * dbox_extent(solid->mesh.bounds);
    for (uint32_t i = 0; i < solid->crossings.count; i++) slants += crossings[i].slant;
    for (uint32_t i = 0; i + 1 < solid->crossings.count; i++) {
        double length = crossings[i + 1].at - crossings[i].at;
        double area = share / d_max(slants, 1);
        if (length <= rounding) continue;
        dv3 from = dv3_add_scaled(point, direction, crossings[i].at);
        dv3 to = dv3_add_scaled(from, direction, length);
        if (crossings[i].inside) tum_moments_add_rod(&sum->solid, from, to, area);
        int excess = crossings[i].count - crossings[i].inside;
        if (!excess) continue;
        tum_moments_add_rod(&sum->excess, from, to, area * excess);
        sum->mismatch += area * length * abs(excess);
        overlapping[crossings[i].shell] = overlapping[crossings[i + 1].shell] = true;
    }
}

// Starts parallel lines evenly over the surface. `areas` is the running total by facet.
static estimate cast_batch(tum_solid_mesh *solid, const double *areas, uint32_t batch, uint32_t lines,
                           bool *overlapping) {
    double u;
    double v;
    double total = areas[solid->facets.count - 1];
    sample_square(batch + 1, &u, &v);
    double parts[3] = {1, 2 * u - 1, 2 * v - 1};
    dv3 direction = dv3_unit((dv3){parts[batch % 3], parts[(batch + 1) % 3], parts[(batch + 2) % 3]});
    estimate sum = {0};
    for (uint32_t i = 0, t = 0; i < lines; i++) {
        while (t + 1 < solid->facets.count && areas[t] < total * (i + u) / lines) t++;
        dv3 point = tum_welded_sample(&solid->mesh, t, batch * lines + i);
        add_line(solid, point, direction, total / lines, &sum, overlapping);
    }
    return sum;
}

// The trace of the second moment about the centre of mass.
static double second_moment(const tum_moments *m) {
    return m->second[0] + m->second[4] + m->second[8] - dv3_dot(m->first, m->first) / m->volume;
}

// The batches' mean. Sets `converged` if its standard error is within a thousandth.
static tum_moments combine(const estimate *batches, uint32_t count, const tum_moments *shells, bool *converged) {
    assert(count >= 1 && count <= MAX_BATCHES);
    double mismatch = 0;
    double volume = 0;
    for (uint32_t b = 0; b < count; b++) {
        mismatch += batches[b].mismatch;
        volume += batches[b].solid.volume;
    }
    // Integrate the solid itself, or correct the shells' exact moments: the smaller integral has the smaller error.
    bool direct = mismatch > volume;
    tum_moments results[MAX_BATCHES];
    tum_moments mean = {0};
    for (uint32_t b = 0; b < count; b++) {
        results[b] = direct ? batches[b].solid : *shells;
        if (!direct) tum_moments_add(&results[b], &batches[b].excess, -1);
        tum_moments_add(&mean, &results[b], 1.0 / count);
    }
    double variance = 0;
    for (uint32_t b = 0; b < count; b++) {
        double miss = d_max(fabs(results[b].volume / mean.volume - 1),
                            fabs(second_moment(&results[b]) / second_moment(&mean) - 1));
        variance += miss * miss;
    }
    *converged = mismatch == 0 || (count >= MIN_BATCHES && variance <= 1e-6 * count * (count - 1));
    return mean;
}

static tum_moments correct_overlaps(tum_solid_mesh *solid, const tum_moments *shells, tum_repairs *repairs) {
    tum_solid_mesh_build_bvh(solid);
    uint32_t facets = solid->facets.count;
    double *areas = tum_alloc(facets, sizeof *areas);
    double total = 0;
    for (uint32_t t = 0; t < facets; t++) {
        total += dv3_length(tum_welded_normal(&solid->mesh, t)) / 2;
        areas[t] = total;
    }
    bool *overlapping = tum_alloc(solid->shells.count, sizeof *overlapping), converged = false;

    // A single open sheet that crosses its own cap is scenery with no true volume, so it gets little work.
    bool scenery = tum_solid_mesh_is_sheet(solid) && solid->shells.count == 1;
    uint64_t before = solid->tests;
    uint64_t budget = 20 * (uint64_t)facets + (scenery ? 100000 : 3000000 + 300 * u32_min(facets, 40000));
    // A few lines show how much each costs, so that many stacked surfaces can't take quadratic time.
    cast_batch(solid, areas, 0, 16, overlapping);
    uint64_t affordable = budget / MIN_BATCHES / ((solid->tests - before) / 16 + 1);
    uint32_t lines = solid->shells.count == 1 ? u32_min(BATCH_LINES, 32 * facets) : BATCH_LINES;
    if (affordable < lines) lines = (uint32_t)affordable + 1;
    uint32_t most = scenery ? MIN_BATCHES : MAX_BATCHES;
    estimate batches[MAX_BATCHES];
    tum_moments mean = *shells;
    for (uint32_t b = 0; b < most && !converged && (b < MIN_BATCHES || solid->tests - before < budget); b++) {
        batches[b] = cast_batch(solid, areas, b, lines, overlapping);
        mean = combine(batches, b + 1, shells, &converged);
    }
    for (uint32_t s = 0; s < solid->shells.count; s++) repairs->overlapping_shells += overlapping[s];
    free(overlapping);
    free(areas);
    return mean;
}

// Real principal moments are positive and obey the triangle inequality.
static bool is_physical(const tum_mass *mass, const tum_solid_mesh *solid) {
    dv3 m = mass->moments;
    double sum = m.x + m.y + m.z;
    return 2 * dv3_largest_abs(m) <= sum * (1 + 1e-3) && m.x > 0 && m.y > 0 && m.z > 0 &&
           dbox_contains(solid->mesh.bounds, dv3_sub(mass->center, solid->origin), 0);
}

tum_mass tum_solid_mesh_mass(tum_solid_mesh *solid, tum_repairs *repairs) {
    tum_moments moments = {0};
    for (uint32_t s = 0; s < solid->shells.count; s++)
        tum_moments_add(&moments, &solid->shells.items[s].moments, solid->shells.items[s].sign);
    // A terrain too large ever to be dynamic isn't worth a second tree.
    bool terrain =
        solid->shells.count == 1 && tum_solid_mesh_is_sheet(solid) && solid->facets.count > TUM_MAX_DYNAMIC_TRIANGLES;
    if (solid->shells.count && !terrain) moments = correct_overlaps(solid, &moments, repairs);
    // Rounded coordinates give a flat mesh about this thickness.
    double rounding =
        2e-6 * dbox_extent(solid->mesh.bounds) + d_clamp(1e-7 * dv3_largest_abs(solid->origin), 2e-6, 1e-4);
    tum_mass none = {.center = solid->origin, .axes = QUAT_IDENTITY};
    if (!(tum_mean_thickness(solid, moments.volume) > rounding)) return none;
    tum_mass mass = tum_moments_to_mass(&moments, solid->origin);
    return is_physical(&mass, solid) ? mass : none;
}
