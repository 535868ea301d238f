#include "core/collision/search.h"

// A search of one shape, in that shape's frame, for what a moving box meets.
typedef struct {
    const tum_collider *target;
    const tum_shape *shape;
    tum_search *search;
    v3 center, half, travel;
    float radius; // of a sphere about `center` that holds the probe all through the tick
    aabb bounds;  // of the whole path
    bool long_path;
    tum_bvh_ray path; // if it is long
    tum_element triangle;
    tum_facet facet;
} walk;

static void start_walk(walk *w, const tum_element *probe, float margin, const m3 *axes, v3 position) {
    const tum_collider *target = w->target;
    v3 travel = v3_sub(probe->travel, target->travel), apart = v3_sub(probe->center, position);
    w->center = m3_apply_transposed(*axes, apart);
    w->travel = m3_apply_transposed(*axes, travel);
    float length = v3_length(travel), pad = margin + 4e-7f * v3_largest(v3_abs(apart)), tumble = 0;
    if (probe->swing > 0) {
        float angle = f_min(v3_length(probe->turn), 2);
        pad += angle * v3_length(v3_sub(probe->center, probe->pivot));
        tumble = probe->swing;
    }
    if (!v3_is_zero(target->turn)) {
        float arm = v3_length(v3_sub(probe->center, target->center)) + probe->outer + length + pad;
        pad += f_min(v3_length(target->turn), 2) * arm;
    }
    m3 turned = {m3_apply_transposed(*axes, probe->axes.x), m3_apply_transposed(*axes, probe->axes.y),
                 m3_apply_transposed(*axes, probe->axes.z)};
    v3 half = v3_add(m3_apply(m3_abs(turned), probe->half), v3_splat(probe->radius + tumble));
    w->half = v3_add(v3_min(half, v3_splat(probe->outer)), v3_splat(pad));
    w->radius = probe->outer + pad;
    w->bounds = aabb_union(aabb_around(w->center, w->half), aabb_around(v3_add(w->center, w->travel), w->half));
    w->long_path = length > w->radius;
    if (w->long_path) w->path = tum_bvh_make_ray(w->center, w->travel, w->half);
}

static inline bool next_item(const walk *w, tum_bvh_walk *tree, uint32_t *item) {
    if (w->search->until < 0) return false;
    return w->long_path ? tum_bvh_next_on_ray(tree, &w->path, w->search->until, item)
                        : tum_bvh_next_in_box(tree, w->bounds, item);
}

// Fills in the normal and the edges' planes. Returns false if the probe's sphere stays clear of one of them.
static bool frame_facet(const walk *w, tum_facet *facet) {
    const v3 *c = facet->corners;
    dv3 first = dv3_from(c[0]), wide = dv3_cross(dv3_sub(dv3_from(c[1]), first), dv3_sub(dv3_from(c[2]), first));
    double area = dv3_length(wide);
    if (!(area > 0)) return false;
    v3 n = facet->normal = v3_from(dv3_scale(wide, 1 / area));
    float height = -v3_dot(n, c[0]), end_height = height + v3_dot(n, w->travel);
    float noise = 4e-7f * v3_largest(v3_max(v3_abs(c[0]), v3_max(v3_abs(c[1]), v3_abs(c[2])))),
          radius = w->radius + noise;
    float above = f_max(f_max(f_min(height, end_height), -f_max(height, end_height)), 0);
    if (above > radius) return false;
    tum_f4 x = {c[0].x, c[1].x, c[2].x, c[0].x}, y = {c[0].y, c[1].y, c[2].y, c[0].y},
           z = {c[0].z, c[1].z, c[2].z, c[0].z};
    tum_f4 dx = f4_next_corner(x) - x, dy = f4_next_corner(y) - y, dz = f4_next_corner(z) - z;
    tum_f4 scale = 1 / f4_sqrt(dx * dx + dy * dy + dz * dz);
    facet->out_x = (dy * n.z - dz * n.y) * scale;
    facet->out_y = (dz * n.x - dx * n.z) * scale;
    facet->out_z = (dx * n.y - dy * n.x) * scale;
    facet->out_offset = facet->out_x * x + facet->out_y * y + facet->out_z * z;
    tum_f4 beside = f4_max(f4_min(-facet->out_offset, tum_facet_overhang(facet, w->travel)), f4_splat(0));
    return !i4_bits(beside * beside + above * above > radius * radius);
}

static void visit_triangle(walk *w, const v3 corners[3], uint32_t index) {
    aabb box = {v3_min(corners[0], v3_min(corners[1], corners[2])), v3_max(corners[0], v3_max(corners[1], corners[2]))};
    if (!aabb_overlap(box, w->bounds) || w->search->until < 0) return;
    tum_facet *facet = &w->facet;
    for (int k = 0; k < 3; k++) facet->corners[k] = v3_sub(corners[k], w->center);
    if (!frame_facet(w, facet)) return;
    facet->index = index;
    tum_element *e = &w->triangle;
    v3 middle = v3_scale(v3_add(facet->corners[0], v3_add(facet->corners[1], facet->corners[2])), 1.0f / 3);
    v3 at = v3_add(middle, w->center);
    e->center = tum_from_local(e, middle);
    e->half = v3_max(v3_sub(box.high, at), v3_sub(at, box.low));
    e->outer = v3_length(e->half);
    e->swing = v3_is_zero(e->turn) ? 0 : tum_swing(e);
    w->search->visit(w->search, e);
}

static void walk_surface(walk *w, const tum_surface *surface) {
    tum_bvh_walk tree;
    tum_bvh_start(&tree, &surface->bvh);
    for (uint32_t item; next_item(w, &tree, &item);) {
        v3 corners[3];
        tum_surface_corners(surface, item, corners);
        visit_triangle(w, corners, item);
    }
}

static bool path_meets(const walk *w, aabb box) {
    if (!w->long_path) return w->search->until >= 0 && aabb_overlap(box, w->bounds);
    box = (aabb){v3_sub(v3_sub(box.low, w->center), w->path.half), v3_add(v3_sub(box.high, w->center), w->path.half)};
    v3 low = v3_mul(box.low, w->path.inverse_direction), high = v3_mul(box.high, w->path.inverse_direction);
    return f_max(v3_largest(v3_min(low, high)) * 0.999999f, 0) <=
           f_min(v3_smallest(v3_max(low, high)), w->search->until);
}

// Halves a block of cells until it is small, taking first the half that the path reaches first.
static void walk_cells(walk *w, const tum_heightfield *field, tum_cells cells) {
    uint32_t wide = cells.end_x - cells.x, deep = cells.end_z - cells.z;
    if (wide <= 3 && deep <= 3) {
        for (uint32_t z = cells.z; z < cells.end_z; z++)
            for (uint32_t x = cells.x; x < cells.end_x; x++)
                for (uint32_t half = 0; half < 2; half++) {
                    v3 corners[3];
                    tum_heightfield_corners(field, x, z, half, corners);
                    visit_triangle(w, corners, 2 * (z * field->count_x + x) + half);
                }
        return;
    }
    tum_span span = tum_heightfield_span(field, cells);
    aabb box = {tum_heightfield_point(field, cells.x, cells.z), tum_heightfield_point(field, cells.end_x, cells.end_z)};
    box.low.y = span.low, box.high.y = span.high;
    if (!path_meets(w, box)) return;
    tum_cells halves[2] = {cells, cells};
    if (wide > deep)
        halves[0].end_x = halves[1].x = cells.x + wide / 2;
    else
        halves[0].end_z = halves[1].z = cells.z + deep / 2;
    uint32_t first = (wide > deep ? w->travel.x : w->travel.z) < 0;
    walk_cells(w, field, halves[first]);
    walk_cells(w, field, halves[1 - first]);
}

static void search_shape(const tum_collider *target, const tum_shape *shape, pose at, const tum_element *probe,
                         float margin, tum_search *search);

static void walk_pieces(walk *w, const tum_pieces *pieces, pose at, const tum_element *probe, float margin) {
    tum_bvh_walk tree;
    tum_bvh_start(&tree, &pieces->bvh);
    for (uint32_t item; next_item(w, &tree, &item);) {
        const tum_piece *piece = &pieces->items[item];
        search_shape(w->target, piece->shape, pose_mul(at, piece->pose), probe, margin, w->search);
    }
}

static void search_shape(const tum_collider *target, const tum_shape *shape, pose at, const tum_element *probe,
                         float margin, tum_search *search) {
    if (shape->type != TUM_MESH && shape->type != TUM_HEIGHTFIELD && shape->type != TUM_COMPOUND) {
        tum_element e;
        tum_make_element(target, shape, at, &e);
        search->visit(search, &e);
        return;
    }
    walk w;
    w.target = target, w.shape = shape, w.search = search;
    m3 axes = m3_from_quat(at.rotation);
    start_walk(&w, probe, margin, &axes, at.position);
    const tum_pieces *pieces = tum_shape_pieces(shape, target->solid);
    if (pieces) {
        walk_pieces(&w, pieces, at, probe, margin);
        return;
    }
    w.facet.shape = shape, w.facet.origin = w.center;
    w.triangle = (tum_element){.type = TUM_TRIANGLE,
                               .axes = axes,
                               .position = probe->center,
                               .facet = &w.facet,
                               .pivot = target->center,
                               .travel = target->travel,
                               .turn = target->turn};
    tum_cells cells;
    if (shape->type == TUM_MESH)
        walk_surface(&w, shape->surface);
    else if (tum_heightfield_cells(shape->heightfield, w.bounds, &cells))
        walk_cells(&w, shape->heightfield, cells);
}

void tum_search_elements(const tum_collider *target, const tum_element *probe, float margin, tum_search *search) {
    search_shape(target, target->shape, target->pose, probe, margin, search);
}

typedef struct {
    tum_search search;
    tum_pair_search *pairs;
    const tum_collider *b;
    const tum_element *of_a;
    float margin;
} pairing;

static void visit_second(tum_search *search, const tum_element *found) {
    pairing *p = (pairing *)search;
    p->pairs->visit(p->pairs, p->of_a, found);
    search->until = p->pairs->until;
}

static void visit_first(tum_search *search, const tum_element *found) {
    pairing inner = *(pairing *)search;
    inner.search.visit = visit_second;
    inner.of_a = found;
    inner.pairs->firsts++;
    tum_search_elements(inner.b, found, inner.margin, &inner.search);
    search->until = inner.pairs->until;
}

// A box that holds a whole collider, and moves with it.
static void enclose(const tum_collider *collider, tum_element *e) {
    const tum_shape *shape = collider->shape;
    *e = tum_ball_element(pose_apply(collider->pose, aabb_center(shape->bounds)), 0);
    e->type = TUM_BOX;
    e->axes = m3_from_quat(collider->pose.rotation);
    e->half =
        v3_add_scaled(aabb_half(shape->bounds), v3_max(v3_abs(shape->bounds.low), v3_abs(shape->bounds.high)), 1e-6f);
    e->outer = v3_length(e->half);
    e->pivot = collider->center, e->travel = collider->travel, e->turn = collider->turn;
    e->swing = tum_swing(e);
}

void tum_search_pairs(const tum_collider *a, const tum_collider *b, float margin, tum_pair_search *search) {
    pairing outer = {{visit_first, search->until}, search, b, NULL, margin};
    tum_element whole;
    if (tum_is_one_element(a)) {
        tum_make_element(a, a->shape, a->pose, &whole);
        visit_first(&outer.search, &whole);
        return;
    }
    enclose(b, &whole);
    // Triangles are measured from the probe's centre, so it must be near them.
    tum_element own, cropped;
    enclose(a, &own);
    tum_search_elements(a, tum_near_part(&whole, &own, margin, &cropped), margin, &outer.search);
}

uint32_t tum_facet_ridges(const tum_facet *facet) {
    return facet->shape->surface ? facet->shape->surface->ridges[facet->index] : tum_facet_surroundings(facet).ridges;
}

tum_triangle tum_facet_surroundings(const tum_facet *facet) {
    const tum_heightfield *field = facet->shape->heightfield;
    uint32_t cell = facet->index / 2;
    tum_triangle t =
        field ? tum_heightfield_triangle(field, cell % field->count_x, cell / field->count_x, facet->index & 1)
              : tum_surface_triangle(facet->shape->surface, facet->index);
    for (int k = 0; k < 3; k++) {
        t.corners[k] = facet->corners[k];
        t.wings[k] = v3_sub(t.wings[k], facet->origin);
    }
    return t;
}
