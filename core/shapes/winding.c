// Makes the triangles of each shell agree on which side is out.
#include "core/shapes/enclosure.h"
#include "core/shapes/sets.h"

// Spreads one triangle's winding across the edges that exactly two share, then lets the greater area decide.
static void wind_patch(const tum_welded *mesh, uint32_t seed, int8_t *ways, tum_indices *patch) {
    patch->count = 0;
    array_push(patch, seed);
    ways[seed] = 1;
    bool mixed = false;
    for (uint32_t i = 0; i < patch->count; i++) {
        uint32_t t = patch->items[i];
        for (uint32_t side = 3 * t; side < 3 * t + 3; side++) {
            uint32_t other = mesh->rings[side];
            if (mesh->rings[other] != side || ways[other / 3]) continue;
            ways[other / 3] = (int8_t)(-ways[t] * tum_welded_way(mesh, side) * tum_welded_way(mesh, other));
            mixed |= ways[other / 3] < 0;
            array_push(patch, other / 3);
        }
    }
    double vote = 0;
    for (uint32_t i = 0; mixed && i < patch->count; i++)
        vote += ways[patch->items[i]] * dv3_length(tum_welded_normal(mesh, patch->items[i]));
    for (uint32_t i = 0; vote < 0 && i < patch->count; i++) ways[patch->items[i]] = (int8_t)-ways[patch->items[i]];
}

// By group: whether its winding can't be trusted. Either three or more triangles meet at an edge and don't cancel, as
// at a fin or an inner wall, or every triangle is there twice. NULL if there is no such group.
static bool *find_tangles(const tum_welded *mesh, const bool *repeats, const int8_t *ways, uint32_t *groups) {
    uint32_t count = tum_welded_count(mesh);
    bool *tangled = tum_alloc(count, sizeof *tangled), any = false;
    for (uint32_t last = 0; last < mesh->corners.count; last++) {
        if (!tum_welded_ends_ring(mesh, last) || mesh->rings[mesh->rings[last]] == last) continue;
        int net = 0;
        uint32_t side = last;
        do {
            side = mesh->rings[side];
            net += ways[side / 3] * tum_welded_way(mesh, side);
        } while (side != last);
        if (net) any = tangled[tum_sets_find(groups, last / 3)] = true;
    }
    int32_t *surplus = tum_alloc(count, sizeof *surplus);
    for (uint32_t t = 0; t < count; t++) surplus[tum_sets_find(groups, t)] += repeats[t] ? -1 : 1;
    for (uint32_t t = 0; t < count; t++)
        if (groups[t] == t && surplus[t] <= 0) any = tangled[t] = true;
    free(surplus);
    if (any) return tangled;
    free(tangled);
    return NULL;
}

// Rises with the angle of (x, y), from 0 to 4 in a whole turn.
static double pseudo_angle(double x, double y) {
    double cosine = x / (fabs(x) + fabs(y) + 1e-300);
    return y < 0 ? 3 + cosine : 1 - cosine;
}

// Face 2t is the front of triangle t, and 2t + 1 its back. This one looks the way that angles about the edge rise.
static uint32_t rising_face(const tum_welded *mesh, uint32_t side) {
    return 2 * (side / 3) + (tum_welded_way(mesh, side) < 0);
}

// Joins the faces that look at each other across the wedges around an edge.
static void join_wedges(const tum_welded *mesh, const bool *repeats, uint32_t last, uint32_t *skins) {
    dv3 from = tum_welded_point(mesh, last), axis = dv3_sub(tum_welded_point(mesh, side_next(last)), from);
    dv3 y = dv3_scale(dv3_unit(tum_welded_normal(mesh, last / 3)), tum_welded_way(mesh, last));
    dv3 x = dv3_scale(dv3_unit(dv3_cross(y, axis)), tum_welded_way(mesh, last));
    tum_ranking fan = {0};
    uint32_t side = last;
    do {
        side = mesh->rings[side];
        dv3 wing = dv3_sub(tum_welded_point(mesh, side_before(side)), from);
        if (!repeats[side / 3]) tum_rank_by(&fan, pseudo_angle(dv3_dot(wing, x), dv3_dot(wing, y)), side);
    } while (side != last);
    tum_sort_ranking(&fan);
    for (uint32_t i = 0; fan.count > 1 && i < fan.count; i++)
        tum_sets_join(skins, rising_face(mesh, fan.items[i].item),
                      rising_face(mesh, fan.items[(i + 1) % fan.count].item) ^ 1);
    array_free(&fan);
}

// Sums for the volume that a skin bounds, as seen from its own centre.
typedef struct {
    dv3 center, normal;
    double area, volume;
} skin_sums;

static bool looks_outward(const skin_sums *skin) {
    return skin->volume - dv3_dot(skin->center, skin->normal) / skin->area > 1e-9 * skin->area * sqrt(skin->area);
}

// By face: whether its skin bounds the outside, not a room.
static bool *find_outer_faces(const tum_welded *mesh, const bool *repeats, const bool *tangled, uint32_t *groups,
                              uint32_t *skins) {
    uint32_t faces = 2 * tum_welded_count(mesh), *places = tum_alloc(faces, sizeof *places);
    TUM_ARRAY(skin_sums) sums = {0};
    array_push(&sums, (skin_sums){.area = 1}); // for the faces that take no part
    for (uint32_t face = 0; face < faces; face++) {
        uint32_t t = face / 2, group = tum_sets_find(groups, t), skin = tum_sets_find(skins, face);
        if (!tangled[group] || repeats[t]) continue;
        if (skin == face) array_push(&sums, (skin_sums){.area = 0});
        places[face] = skin == face ? sums.count - 1 : places[skin];
        skin_sums *sum = &sums.items[places[face]];
        dv3 normal = dv3_scale(tum_welded_normal(mesh, t), face % 2 ? -1 : 1);
        dv3 center = triangle_center(tum_welded_point(mesh, 3 * t), tum_welded_point(mesh, 3 * t + 1),
                                     tum_welded_point(mesh, 3 * t + 2));
        center = dv3_sub(center, tum_welded_point(mesh, 3 * group));
        sum->area += dv3_length(normal);
        sum->center = dv3_add_scaled(sum->center, center, dv3_length(normal));
        sum->normal = dv3_add(sum->normal, normal);
        sum->volume += dv3_dot(center, normal);
    }
    bool *outer = tum_alloc(faces, sizeof *outer);
    for (uint32_t face = 0; face < faces; face++) outer[face] = looks_outward(&sums.items[places[face]]);
    array_free(&sums);
    free(places);
    return outer;
}

// The faces of tangled shells form skins, each bounding one room or the outside. Keeps the triangles that have the
// outside on just one side.
static void keep_outer_skins(const tum_welded *mesh, const bool *repeats, const bool *tangled, uint32_t *groups,
                             int8_t *ways) {
    uint32_t count = tum_welded_count(mesh), *skins = tum_sets_create(2 * count);
    for (uint32_t side = 0; side < mesh->corners.count; side++)
        if (tum_welded_ends_ring(mesh, side) && tangled[tum_sets_find(groups, side / 3)])
            join_wedges(mesh, repeats, side, skins);
    bool *outer = find_outer_faces(mesh, repeats, tangled, groups, skins);
    // Where a shell crosses itself at an edge, its inside and outside become one skin, which tells nothing. That shows
    // as much of its area having the same skin on both faces. Its patches then stay as they are wound.
    double *leaks = tum_alloc(count, sizeof *leaks);
    for (uint32_t t = 0; t < count; t++) {
        bool leaking = tum_sets_find(skins, 2 * t) == tum_sets_find(skins, 2 * t + 1);
        leaks[tum_sets_find(groups, t)] += (leaking - 0.2) * dv3_length(tum_welded_normal(mesh, t));
    }
    for (size_t t = 0; t < count; t++) {
        uint32_t group = tum_sets_find(groups, (uint32_t)t);
        if (tangled[group] && (repeats[t] || leaks[group] <= 0)) ways[t] = (int8_t)(outer[2 * t] - outer[2 * t + 1]);
    }
    free(leaks);
    free(outer);
    free(skins);
}

int8_t *tum_wind_shells(const tum_welded *mesh, const bool *repeats, uint32_t *groups) {
    int8_t *ways = tum_alloc(tum_welded_count(mesh), sizeof *ways);
    tum_indices patch = {0};
    for (uint32_t t = 0; t < tum_welded_count(mesh); t++)
        if (!ways[t]) wind_patch(mesh, t, ways, &patch);
    array_free(&patch);
    for (uint32_t side = 0; side < mesh->corners.count; side++)
        if (!tum_welded_ends_ring(mesh, side)) tum_sets_join(groups, side / 3, mesh->rings[side] / 3);
    bool *tangled = find_tangles(mesh, repeats, ways, groups);
    if (tangled) keep_outer_skins(mesh, repeats, tangled, groups, ways);
    free(tangled);
    return ways;
}
