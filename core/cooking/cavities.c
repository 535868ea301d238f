// A shell is a cavity if it is wholly inside others, and wound against the outermost of them.
#include "core/cooking/solid_mesh.h"

static bool could_contain(const tum_shell *outer, const tum_shell *inner, double slack) {
    return outer->moments.volume > inner->moments.volume && dbox_contains(outer->bounds, inner->bounds.low, slack) &&
           dbox_contains(outer->bounds, inner->bounds.high, slack);
}

// Narrows `containers`, the shells that may contain `shell`, to those that contain `point`, a sample of it. The first
// sample starts the list.
static void filter_containers(tum_solid_mesh *solid, const tum_shell *shell, dv3 point, bool first,
                              tum_indices *containers) {
    tum_solid_mesh_trace(solid, point, dv3_unit((dv3){0.31, 0.83, 0.47}));
    const tum_crossing *crossings = solid->crossings.items;
    uint32_t before = 0;
    uint32_t kept = 0;
    for (; before < solid->crossings.count && crossings[before].at < 0; before++) {
        uint32_t other = crossings[before].shell;
        solid->windings[other] += crossings[before].step;
        if (first && could_contain(&solid->shells.items[other], shell, 1e-6 * dbox_extent(shell->bounds)))
            array_push(containers, other);
    }
    for (uint32_t i = 0; i < containers->count; i++) {
        uint32_t container = containers->items[i];
        if (solid->windings[container]) containers->items[kept++] = container;
        solid->windings[container] = 0;
    }
    containers->count = kept;
    for (uint32_t i = 0; i < before; i++) solid->windings[crossings[i].shell] = 0;
}

static bool is_cavity(tum_solid_mesh *solid, const tum_shell *shell, const uint32_t *facets, uint32_t count) {
    const tum_welded_mesh *mesh = &solid->mesh;
    tum_indices containers = {0};
    uint32_t probes = u32_min(u32_min(u32_max(count, 48), 512), 4 + 200000 / solid->shells.count);
    for (uint32_t i = 0; i < probes && (!i || containers.count); i++) {
        uint32_t t = facets[(uint64_t)i * count / probes];
        dv3 point = tum_welded_sample(mesh, t, i);
        // Moved slightly inward, since the shell may touch the one that contains it.
        point = dv3_add_scaled(point, dv3_unit(tum_welded_normal(mesh, t)), -1e-6 * dbox_extent(shell->bounds));
        filter_containers(solid, shell, point, !i, &containers);
    }
    const tum_shell *outermost = shell;
    for (uint32_t i = 0; i < containers.count; i++)
        if (solid->shells.items[containers.items[i]].moments.volume > outermost->moments.volume)
            outermost = &solid->shells.items[containers.items[i]];
    array_free(&containers);
    return outermost->inverted != shell->inverted;
}

bool tum_find_cavities(tum_solid_mesh *solid) {
    uint32_t inverted = 0;
    uint32_t shells = solid->shells.count;
    for (uint32_t s = 0; s < shells; s++) inverted += solid->shells.items[s].inverted;
    if (inverted == 0 || inverted == shells) return true;
    tum_solid_mesh_build_bvh(solid);
    uint32_t *starts = tum_alloc(shells + 1, sizeof *starts);
    uint32_t *sorted = tum_alloc(solid->facets.count, sizeof *sorted);
    for (uint32_t t = 0; t < solid->facets.count; t++)
        starts[solid->facets.items[t].shell] += !solid->facets.items[t].cap;
    for (uint32_t s = 0; s < shells; s++) starts[s + 1] += starts[s];
    for (uint32_t t = 0; t < solid->facets.count; t++)
        if (!solid->facets.items[t].cap) sorted[--starts[solid->facets.items[t].shell]] = t;
    uint64_t budget = 30000000 + 100 * (uint64_t)solid->facets.count;
    for (uint32_t s = 0; s < shells && solid->tests < budget; s++) {
        if (!is_cavity(solid, &solid->shells.items[s], sorted + starts[s], starts[s + 1] - starts[s])) continue;
        solid->shells.items[s].sign = -1;
        solid->has_cavities = true;
    }
    free(starts);
    free(sorted);
    return solid->tests < budget;
}
