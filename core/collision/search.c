#include "core/collision/search.h"

#include "core/collision/piece_search.h"

enum { LEAF_BATCH = 16 };

// A search of one shape, in that shape's frame, for what a moving box meets.
typedef struct {
    const tum_collider *target;
    const tum_element *probe;
    float margin;
    tum_search *search;
    pose at;
    const tum_pieces *pieces; // or else the tree is of a surface
    vec center, travel;
    float radius;  // of a sphere about `center` that holds the probe all through the tick
    vec low, high; // of the whole path
    bool long_path;
    tum_bvh_ray path; // if it is long
    tum_element triangle;
    tum_facet facet;
} walk;

static void start_walk(walk *w) {
    const tum_element *probe = w->probe;
    tum_element *frame = &w->triangle;
    tum_set_axes(frame, mat_from_quat(w->at.rotation));
    tum_set_motion(frame, w->target);
    vec travel = probe->travel - frame->travel, apart = probe->center - vec_from(w->at.position);
    w->center = mat_apply(frame->rows, apart);
    w->travel = mat_apply(frame->rows, travel);
    float length = vec_length(travel), pad = w->margin + 4e-7f * vec_largest(vec_abs(apart));
    if (probe->swing > 0) pad += f_min(vec_length(probe->turn), 2) * vec_length(probe->center - probe->pivot);
    if (!vec_is_zero(frame->turn))
        pad += f_min(vec_length(frame->turn), 2) *
               (vec_length(probe->center - frame->pivot) + probe->outer + length + pad);
    vec half = mat_apply(mat_abs(mat_mul(frame->rows, probe->axes)), probe->half) + (probe->radius + probe->swing);
    half = f4_min(half, f4_splat(probe->outer)) + pad;
    w->radius = probe->outer + pad;
    w->low = w->center + f4_min(w->travel, f4_splat(0)) - half;
    w->high = w->center + f4_max(w->travel, f4_splat(0)) + half;
    w->long_path = length > w->radius;
    if (w->long_path) w->path = tum_bvh_make_ray(vec_to_v3(w->center), vec_to_v3(w->travel), vec_to_v3(half));
}

static inline bool bounds_meet(const walk *w, vec low, vec high) {
    return (i4_bits((low > w->high) | (high < w->low)) & 7) == 0;
}

// A sliver's normal needs doubles. Gives zero if there is none.
static inline vec normal_of(vec p, vec q, vec r) {
    vec wide = vec_cross(q - p, r - p), span = f4_max(vec_abs(q - p), vec_abs(r - p));
    float area = vec_length(wide);
    if (area > 0.1f * vec_length2(span)) return wide / area;
    dv3 exact = dv3_cross(dv3_sub(vec_widen(q), vec_widen(p)), dv3_sub(vec_widen(r), vec_widen(p)));
    return dv3_length(exact) > 0 ? vec_narrow(dv3_scale(exact, 1 / dv3_length(exact))) : f4_splat(0);
}

// Fills in the edges' planes. Returns false if the probe's sphere stays clear of one of them, or of the face's.
static inline bool frame_facet(const walk *w, float radius, tum_facet *facet) {
    const vec *c = facet->corners;
    vec n = facet->normal;
    float height = -vec_dot(n, c[0]), end_height = height + vec_dot(n, w->travel);
    float above = f_max(f_max(f_min(height, end_height), -f_max(height, end_height)), 0);
    if (above > radius || vec_is_zero(n)) return false;
    mat lanes = mat_transpose((mat){c[0], c[1], c[2]});
    tum_f4 x = f4_close_loop(lanes.x), y = f4_close_loop(lanes.y), z = f4_close_loop(lanes.z);
    tum_f4 dx = f4_next_corner(x) - x, dy = f4_next_corner(y) - y, dz = f4_next_corner(z) - z;
    tum_f4 scale = 1 / f4_sqrt(dx * dx + dy * dy + dz * dz);
    facet->out_x = (dy * n[2] - dz * n[1]) * scale;
    facet->out_y = (dz * n[0] - dx * n[2]) * scale;
    facet->out_z = (dx * n[1] - dy * n[0]) * scale;
    facet->out_offset = facet->out_x * x + facet->out_y * y + facet->out_z * z;
    tum_f4 beside = f4_max(f4_min(-facet->out_offset, tum_facet_overhang(facet, w->travel)), f4_splat(0));
    return !i4_bits(beside * beside + above * above > radius * radius);
}

static inline void visit_triangle(walk *w, const v3 corners[3], uint32_t index) {
    vec p = vec_from(corners[0]), q = vec_from(corners[1]), r = vec_from(corners[2]);
    vec low = f4_min(p, f4_min(q, r)), high = f4_max(p, f4_max(q, r));
    if (!bounds_meet(w, low, high) || w->search->until < 0) return;
    tum_facet *facet = &w->facet;
    facet->normal = normal_of(p, q, r);
    facet->corners[0] = p - w->center, facet->corners[1] = q - w->center, facet->corners[2] = r - w->center;
    if (!frame_facet(w, w->radius + 1e-6f * vec_largest(high - low), facet)) return;
    facet->index = index;
    tum_element *e = &w->triangle;
    vec middle = (facet->corners[0] + facet->corners[1] + facet->corners[2]) * (1.0f / 3), at = middle + w->center;
    e->center = tum_from_local(e, middle);
    e->half = f4_max(high - at, at - low);
    e->outer = vec_length(e->half);
    e->swing = vec_is_zero(e->turn) ? 0 : tum_swing(e);
    w->search->visit(w->search, e);
}

static void search_shape(const tum_collider *target, const tum_shape *shape, pose at, const tum_element *probe,
                         float margin, tum_search *search);

static inline bool spend_work(walk *w, uint64_t work) {
    if (tum_count_work(w->target->work_left, work)) return true;
    w->search->until = -1;
    return false;
}

static void visit_items(walk *w, uint32_t first, uint32_t count) {
    if (!spend_work(w, (uint64_t)count * (w->pieces ? TUM_PIECE_WORK : TUM_TRIANGLE_WORK))) return;
    for (uint32_t item = first; item < first + count; item++) {
        if (w->pieces) {
            const tum_piece *piece = &w->pieces->items[item];
            search_shape(w->target, piece->shape, pose_mul(w->at, piece->pose), w->probe, w->margin, w->search);
        } else {
            v3 corners[3];
            tum_surface_corners(w->facet.shape->surface, item, corners);
            visit_triangle(w, corners, item);
        }
    }
}

static void fetch_triangles(const tum_surface *surface, const uint32_t *leaves, uint32_t count) {
    for (uint32_t k = 0; k < count; k++) {
        uint32_t first = leaves[k] >> TUM_BVH_COUNT_BITS, last = first + (leaves[k] & TUM_BVH_COUNT_MASK) - 1;
        __builtin_prefetch(&surface->active_edges[first]);
        __builtin_prefetch(&surface->wings[first]);
        for (int corner = 0; corner < 3; corner++) {
            __builtin_prefetch(&surface->vertices[surface->corners[first][corner]]);
            __builtin_prefetch(&surface->vertices[surface->corners[last][corner]]);
        }
    }
}

static void walk_tree(walk *w, const tum_bvh *bvh) {
    tum_bvh_walk tree;
    tum_bvh_start(&tree, bvh);
    if (w->long_path) {
        for (uint32_t item; w->search->until >= 0 && tum_bvh_next_on_ray(&tree, &w->path, w->search->until, &item);)
            visit_items(w, item, 1);
        return;
    }
    // Leaves wait in a batch while their triangles come from memory.
    aabb bounds = {vec_to_v3(w->low), vec_to_v3(w->high)};
    uint32_t leaves[LEAF_BATCH + 4];
    for (uint32_t pending = 1; pending > 0 && w->search->until >= 0;) {
        uint32_t leaf_count = 0;
        while (pending > 0 && leaf_count < LEAF_BATCH) {
            uint32_t index = tree.stack[--pending] >> TUM_BVH_COUNT_BITS;
            const tum_bvh_node *node = &bvh->nodes[index];
            if (!spend_work(w, TUM_NODE_WORK)) return;
            if (!leaf_count) w->facet.node = index;
            for (uint32_t hits = i4_bits(tum_bvh_overlaps(node, bounds)); hits; hits &= hits - 1) {
                uint32_t child = node->children[__builtin_ctz(hits)], is_leaf = (child & TUM_BVH_COUNT_MASK) != 0;
                tree.stack[pending] = leaves[leaf_count] = child;
                pending += 1 - is_leaf, leaf_count += is_leaf;
            }
        }
        if (!w->pieces) fetch_triangles(w->facet.shape->surface, leaves, leaf_count);
        for (uint32_t k = 0; k < leaf_count; k++)
            visit_items(w, leaves[k] >> TUM_BVH_COUNT_BITS, leaves[k] & TUM_BVH_COUNT_MASK);
    }
}

static bool path_meets(const walk *w, vec low, vec high) {
    if (!w->long_path) return w->search->until >= 0 && bounds_meet(w, low, high);
    vec half = vec_from(w->path.half), inverse = vec_from(w->path.inverse_direction);
    low = (low - w->center - half) * inverse, high = (high - w->center + half) * inverse;
    return f_max(vec_largest(f4_min(low, high)) * 0.999999f, 0) <=
           f_min(vec_smallest(f4_max(low, high)), w->search->until);
}

// A ray crosses few of the cells in a block, and often passes over those. The box is widened by more than the
// rounding of corners and of the ray's direction, both of which grow with its length.
static bool ray_meets_cell(const walk *w, const tum_heightfield *field, uint32_t x, uint32_t z) {
    tum_span span = tum_heightfield_cell_span(field, x, z);
    v3 low = tum_heightfield_point(field, x, z), high = tum_heightfield_point(field, x + 1, z + 1);
    float pad = 1e-6f * vec_largest(vec_abs(w->travel));
    return path_meets(w, (vec){low.x, span.low, low.z} - pad, (vec){high.x, span.high, high.z} + pad);
}

static void visit_cells(walk *w, const tum_heightfield *field, tum_cells cells) {
    bool is_ray = w->probe->outer == 0 && w->long_path;
    for (uint32_t z = cells.z; z < cells.end_z; z++) {
        for (uint32_t x = cells.x; x < cells.end_x; x++) {
            if (is_ray && !(spend_work(w, TUM_CELL_WORK) && ray_meets_cell(w, field, x, z))) continue;
            if (!spend_work(w, 2 * (uint64_t)TUM_TRIANGLE_WORK)) return;
            for (uint32_t half = 0; half < 2; half++) {
                v3 corners[3];
                tum_heightfield_corners(field, x, z, half, corners);
                visit_triangle(w, corners, 2 * (z * field->count_x + x) + half);
            }
        }
    }
}

// Halves a block of cells until it is small, taking first the half that the path reaches first.
static void walk_cells(walk *w, const tum_heightfield *field, tum_cells cells) {
    uint32_t wide = cells.end_x - cells.x, deep = cells.end_z - cells.z;
    if (wide <= 3 && deep <= 3) {
        visit_cells(w, field, cells);
        return;
    }
    if (!spend_work(w, TUM_NODE_WORK)) return;
    tum_span span = tum_heightfield_span(field, cells);
    v3 low = tum_heightfield_point(field, cells.x, cells.z),
       high = tum_heightfield_point(field, cells.end_x, cells.end_z);
    if (!path_meets(w, (vec){low.x, span.low, low.z}, (vec){high.x, span.high, high.z})) return;
    tum_cells halves[2] = {cells, cells};
    if (wide > deep)
        halves[0].end_x = halves[1].x = cells.x + wide / 2;
    else
        halves[0].end_z = halves[1].z = cells.z + deep / 2;
    uint32_t first = (wide > deep ? w->travel[0] : w->travel[2]) < 0;
    walk_cells(w, field, halves[first]);
    walk_cells(w, field, halves[1 - first]);
}

static void search_shape(const tum_collider *target, const tum_shape *shape, pose at, const tum_element *probe,
                         float margin, tum_search *search) {
    if (shape->type != TUM_MESH && shape->type != TUM_HEIGHTFIELD && shape->type != TUM_COMPOUND) {
        tum_element e;
        tum_make_element(target, shape, &at, &e);
        search->visit(search, &e);
        return;
    }
    walk w;
    w.target = target, w.probe = probe, w.margin = margin, w.search = search, w.at = at;
    if (!spend_work(&w, TUM_WALK_WORK)) return;
    w.pieces = tum_shape_pieces(shape, target->solid);
    start_walk(&w);
    w.facet.shape = shape, w.facet.origin = w.center, w.facet.node = 0;
    tum_element *e = &w.triangle;
    e->type = TUM_TRIANGLE, e->radius = e->inner = 0, e->position = probe->center, e->hull = NULL, e->facet = &w.facet;
    tum_cells cells;
    if (shape->type != TUM_HEIGHTFIELD)
        walk_tree(&w, w.pieces ? &w.pieces->bvh : &shape->surface->bvh);
    else if (tum_heightfield_cells(shape->heightfield, (aabb){vec_to_v3(w.low), vec_to_v3(w.high)}, &cells))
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
    vec low = vec_from(collider->shape->bounds.low), high = vec_from(collider->shape->bounds.high);
    e->type = TUM_BOX, e->radius = e->inner = 0, e->hull = NULL, e->facet = NULL;
    tum_set_axes(e, mat_from_quat(collider->pose.rotation));
    tum_set_motion(e, collider);
    e->position = e->center = vec_from(collider->pose.position) + mat_apply(e->axes, (low + high) * 0.5f);
    e->half = (high - low) * 0.5f + f4_max(vec_abs(low), vec_abs(high)) * 1e-6f;
    e->outer = vec_length(e->half);
    e->swing = tum_swing(e);
}

void tum_search_pairs(const tum_collider *a, const tum_collider *b, float margin, tum_pair_search *search) {
    pairing outer = {{visit_first, search->until}, search, b, NULL, margin};
    tum_element whole;
    if (tum_is_one_element(a)) {
        tum_make_element(a, a->shape, &a->pose, &whole);
        visit_first(&outer.search, &whole);
        return;
    }
    if (tum_search_piece_pairs(a, b, margin, search)) return;
    enclose(b, &whole);
    // Triangles are measured from the probe's centre, so it must be near them.
    tum_element own, cropped;
    enclose(a, &own);
    tum_search_elements(a, tum_near_part(&whole, &own, margin, &cropped), margin, &outer.search);
}

static void prefetch_span(const void *from, const void *to) {
    for (const char *line = from; line < (const char *)to; line += 64) __builtin_prefetch(line);
}

void tum_prefetch_tree(const tum_shape *shape, tum_pair_hint hint) {
    const tum_surface *surface = shape->surface;
    uint32_t triangle = hint.words[0], node = hint.words[1] & ~TUM_HINT_ON_SURFACE;
    if (!surface || triangle >= surface->triangle_count || node >= surface->bvh.node_count) return;
    // A node's parent and siblings are stored beside it, as a triangle's neighbours are.
    prefetch_span(surface->bvh.nodes + node - u32_min(node, 4),
                  surface->bvh.nodes + u32_min(node + 2, surface->bvh.node_count));
    prefetch_span(surface->corners + triangle - u32_min(triangle, 8),
                  surface->corners + u32_min(triangle + 10, surface->triangle_count));
    __builtin_prefetch(&surface->active_edges[triangle]);
    __builtin_prefetch(&surface->wings[triangle]);
}

void tum_prefetch_vertices(const tum_shape *shape, tum_pair_hint hint) {
    const tum_surface *surface = shape->surface;
    uint32_t triangle = hint.words[0];
    if (!surface || triangle >= surface->triangle_count) return;
    for (int k = 0; k < 3; k++) {
        __builtin_prefetch(&surface->vertices[surface->corners[triangle][k]]);
        __builtin_prefetch(&surface->vertices[surface->wings[triangle][k]]);
    }
}

uint32_t tum_facet_active_edges(const tum_facet *facet) {
    return facet->shape->surface ? facet->shape->surface->active_edges[facet->index]
                                 : tum_facet_surroundings(facet).active_edges;
}

tum_triangle tum_facet_surroundings(const tum_facet *facet) {
    const tum_heightfield *field = facet->shape->heightfield;
    uint32_t cell = facet->index / 2;
    return field ? tum_heightfield_triangle(field, cell % field->count_x, cell / field->count_x, facet->index & 1)
                 : tum_surface_triangle(facet->shape->surface, facet->index);
}
