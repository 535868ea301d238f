#include "core/collision/mid_phase.h"

#include "core/base/memory.h"
#include "core/collision/mid_phase_pieces.h"

enum {
    LEAF_BATCH = 16,     // leaves whose triangles are prefetched together
    TRIANGLE_BATCH = 16, // triangles that are tested together
    MAX_BLOCK_CELLS = 3, // a side; a block of a height field that is no larger is not halved again
};

// In radii of the probe. Up to this, a box around the whole path holds few more triangles than the path meets.
static const float LONGEST_BOXED_PATH = 4;

typedef struct {
    vec corners[3], low, high; // in the shape's frame
    uint32_t index;
} candidate;

// The traversal of one composite shape, in that shape's frame, by a moving box around the probe.
typedef struct {
    const tum_collider *target;
    const tum_subshape *probe;
    float margin;
    tum_subshape_visitor *visitor;
    pose at;                  // of the shape
    const tum_pieces *pieces; // NULL if its items are triangles

    vec center, travel; // the probe's
    float radius;       // of a sphere that moves with `center`, and holds the probe and its margin all through the tick
    vec low, high;      // bounds on the whole path
    bool is_cast;       // the path is much longer than `radius`, so it is followed as a ray and not as its bounds
    tum_bvh_ray path;   // if so

    const tum_shape *shape;
    uint32_t node; // for tum_local_triangle
    // Triangles whose bounds the probe's overlap. Testing many in a row, with no branch on the results, is far quicker
    // than testing each as it is found.
    candidate candidates[TRIANGLE_BATCH];
    uint32_t candidate_count;
    tum_subshape subshape; // the triangle being visited; what all the shape's triangles share is set once
} traversal;

// A rotation by an angle a moves a point at radius r by at most min(a, 2) r. The probe's box is padded by that, both
// for its own rotation about its centre of mass and for the shape's.
static void bound_probe(traversal *t) {
    const tum_subshape *probe = t->probe;
    const tum_subshape *frame = &t->subshape;
    vec travel = probe->travel - frame->travel;
    vec apart = probe->center - vec_from(t->at.position);
    t->center = mat_apply(frame->inverse_axes, apart);
    t->travel = mat_apply(frame->inverse_axes, travel);

    float length = vec_length(travel);
    float padding = t->margin + 4e-7f * vec_largest(vec_abs(apart));
    if (probe->angular_bound > 0)
        padding += f_min(vec_length(probe->turn), 2) * vec_length(probe->center - probe->mass_center);
    if (!vec_is_zero(frame->turn))
        padding += f_min(vec_length(frame->turn), 2) *
                   (vec_length(probe->center - frame->mass_center) + probe->outer_radius + length + padding);

    vec half = mat_apply(mat_abs(mat_mul(frame->inverse_axes, probe->axes)), probe->half) +
               (probe->radius + probe->angular_bound);
    half = f4_min(half, f4_splat(probe->outer_radius)) + padding;
    t->radius = probe->outer_radius + padding;
    t->low = t->center + f4_min(t->travel, f4_splat(0)) - half;
    t->high = t->center + f4_max(t->travel, f4_splat(0)) + half;
    t->is_cast = length > LONGEST_BOXED_PATH * t->radius;
    if (t->is_cast) t->path = tum_bvh_make_ray(vec_to_v3(t->center), vec_to_v3(t->travel), vec_to_v3(half));
}

static inline bool bounds_overlap(const traversal *t, vec low, vec high) {
    return (i4_bits((low > t->high) | (high < t->low)) & 7) == 0;
}

// Returns false, and ends the traversal, if that was the last of a query's work.
static inline bool count_work(traversal *t, uint64_t work) {
    if (tum_count_work(t->target->work_left, work)) return true;
    t->visitor->max_fraction = TUM_STOP;
    return false;
}

// ---- Triangles

// A sliver's normal needs doubles. Gives zero if there is none.
static inline vec unit_normal(vec p, vec q, vec r) {
    vec cross = vec_cross(q - p, r - p);
    vec size = f4_max(vec_abs(q - p), vec_abs(r - p));
    float length = vec_length(cross);
    if (length > 0.1f * vec_length2(size)) return cross / length;

    dv3 exact = dv3_cross(dv3_sub(vec_widen(q), vec_widen(p)), dv3_sub(vec_widen(r), vec_widen(p)));
    return dv3_length(exact) > 0 ? vec_narrow(dv3_scale(exact, 1 / dv3_length(exact))) : f4_splat(0);
}

// Sets the edges' planes, and returns whether a sphere that moves from the origin by `travel` may reach the triangle.
// If its centre stays h from the face's plane and e outside an edge's, then it stays sqrt(h^2 + e^2) from the triangle.
static inline bool set_edge_planes_if_reached(vec travel, float radius, tum_local_triangle *triangle) {
    const vec *c = triangle->corners;
    vec n = triangle->normal;
    float start_height = -vec_dot(n, c[0]);
    float end_height = start_height + vec_dot(n, travel);
    tum_f4 start = f4_splat(start_height);
    tum_f4 end = f4_splat(end_height);
    tum_f4 from_face = f4_max(f4_max(f4_min(start, end), -f4_max(start, end)), f4_splat(0));

    // An edge d has the outward normal d x n / |d|.
    mat by_axis = mat_transpose((mat){c[0], c[1], c[2]});
    tum_f4 x = f4_close_loop(by_axis.x);
    tum_f4 y = f4_close_loop(by_axis.y);
    tum_f4 z = f4_close_loop(by_axis.z);
    tum_f4 dx = f4_next_corner(x) - x;
    tum_f4 dy = f4_next_corner(y) - y;
    tum_f4 dz = f4_next_corner(z) - z;
    tum_f4 scale = 1 / f4_sqrt(dx * dx + dy * dy + dz * dz);
    triangle->edge_x = (dy * n[2] - dz * n[1]) * scale;
    triangle->edge_y = (dz * n[0] - dx * n[2]) * scale;
    triangle->edge_z = (dx * n[1] - dy * n[0]) * scale;
    triangle->edge_offset = triangle->edge_x * x + triangle->edge_y * y + triangle->edge_z * z;

    tum_f4 from_edge = f4_max(f4_min(-triangle->edge_offset, tum_edge_distances(triangle, travel)), f4_splat(0));
    uint32_t out_of_reach = i4_bits(from_edge * from_edge + from_face * from_face > radius * radius);
    return !(out_of_reach | vec_is_zero(n));
}

// Fills in the triangle's geometry, and returns whether the probe may reach it.
static inline bool place_triangle(const traversal *t, const candidate *found, tum_local_triangle *triangle) {
    const vec *corners = found->corners;
    triangle->normal = unit_normal(corners[0], corners[1], corners[2]);
    triangle->corners[0] = corners[0] - t->center;
    triangle->corners[1] = corners[1] - t->center;
    triangle->corners[2] = corners[2] - t->center;
    return set_edge_planes_if_reached(t->travel, t->radius + 1e-6f * vec_largest(found->high - found->low), triangle);
}

static inline void visit_triangle(traversal *t, const candidate *found, tum_local_triangle *triangle) {
    triangle->shape = t->shape;
    triangle->index = found->index;
    triangle->node = t->node;
    triangle->origin = t->center;

    tum_subshape *s = &t->subshape;
    vec centroid = (triangle->corners[0] + triangle->corners[1] + triangle->corners[2]) * (1.0f / 3);
    vec centroid_in_shape = centroid + t->center;
    s->triangle = triangle;
    s->center = tum_from_local(s, centroid);
    s->half = f4_max(found->high - centroid_in_shape, centroid_in_shape - found->low);
    s->outer_radius = vec_length(s->half);
    s->angular_bound = vec_is_zero(s->turn) ? 0 : tum_angular_bound(s);
    t->visitor->visit(t->visitor, s);
}

// Visits those that the probe may reach, in the order that they were added, and empties the list.
static void visit_candidates(traversal *t) {
    tum_local_triangle triangles[TRIANGLE_BATCH];
    uint32_t reached = 0; // a bit for each
    for (uint32_t k = 0; k < t->candidate_count; k++)
        reached |= (uint32_t)place_triangle(t, &t->candidates[k], &triangles[k]) << k;
    t->candidate_count = 0;

    for (; reached && t->visitor->max_fraction >= 0; reached &= reached - 1) {
        int k = __builtin_ctz(reached);
        visit_triangle(t, &t->candidates[k], &triangles[k]);
    }
}

TUM_FORCE_INLINE void add_candidate(traversal *t, vec p, vec q, vec r, uint32_t index) {
    vec low = f4_min(p, f4_min(q, r));
    vec high = f4_max(p, f4_max(q, r));
    t->candidates[t->candidate_count] = (candidate){.corners = {p, q, r}, .low = low, .high = high, .index = index};
    t->candidate_count += bounds_overlap(t, low, high);
    if (t->candidate_count == TRIANGLE_BATCH) visit_candidates(t);
}

// ---- Meshes and compounds

static void traverse_shape(const tum_collider *target, const tum_shape *shape, pose at, const tum_subshape *probe,
                           float margin, tum_subshape_visitor *visitor);

// Triangles only become candidates here.
TUM_FORCE_INLINE void visit_items(traversal *t, uint32_t first, uint32_t count) {
    assert(first + count <= (t->pieces ? t->pieces->count : t->shape->surface->triangle_count));
    if (!count_work(t, (uint64_t)count * (t->pieces ? TUM_PIECE_WORK : TUM_TRIANGLE_WORK))) return;
    for (uint32_t item = first; item < first + count; item++) {
        if (t->pieces) {
            const tum_piece *piece = &t->pieces->items[item];
            traverse_shape(t->target, piece->shape, pose_mul(t->at, piece->pose), t->probe, t->margin, t->visitor);
        } else {
            const v3 *vertices = t->shape->surface->vertices;
            const uint32_t *corners = t->shape->surface->corners[item];
            add_candidate(t, vec_load(&vertices[corners[0]]), vec_load(&vertices[corners[1]]),
                          vec_load(&vertices[corners[2]]), item);
        }
    }
}

static void prefetch_triangles(const tum_surface *surface, const uint32_t *leaves, uint32_t count) {
    for (uint32_t k = 0; k < count; k++) {
        uint32_t first = leaves[k] >> TUM_BVH_COUNT_BITS;
        uint32_t last = first + (leaves[k] & TUM_BVH_COUNT_MASK) - 1;
        __builtin_prefetch(&surface->active_edges[first]);
        __builtin_prefetch(&surface->wings[first]);
        for (int corner = 0; corner < 3; corner++) {
            __builtin_prefetch(&surface->vertices[surface->corners[first][corner]]);
            __builtin_prefetch(&surface->vertices[surface->corners[last][corner]]);
        }
    }
}

static void traverse_bvh_along_path(traversal *t, const tum_bvh *bvh) {
    tum_bvh_walk walk;
    tum_bvh_start(&walk, bvh);
    while (t->visitor->max_fraction >= 0) {
        uint32_t item;
        walk.nodes_on_ray = 0;
        bool has_item = tum_bvh_next_on_ray(&walk, &t->path, t->visitor->max_fraction, &item);
        if (!count_work(t, (uint64_t)walk.nodes_on_ray * TUM_NODE_WORK) || !has_item) return;
        visit_items(t, item, 1);
        if (t->candidate_count) visit_candidates(t); // a hit may shorten the path
    }
}

// What will be read first of a node or of a leaf's items. It is chosen by arithmetic, since a branch would mispredict.
PREFETCHER prefetch_child(const traversal *t, const tum_bvh *bvh, uint32_t child) {
    size_t is_leaf = (child & TUM_BVH_COUNT_MASK) != 0;
    size_t item = (child >> TUM_BVH_COUNT_BITS) * is_leaf;
    size_t node = (child >> TUM_BVH_COUNT_BITS) - item;
    const void *items = t->pieces ? (const void *)&t->pieces->items[item] : t->shape->surface->corners[item];
    __builtin_prefetch(items);
    __builtin_prefetch(&bvh->nodes[node]);
    __builtin_prefetch(bvh->nodes[node].children);
}

// Leaves are collected in batches, so that the cache misses on their triangles overlap.
static void traverse_bvh_in_bounds(traversal *t, const tum_bvh *bvh) {
    aabb bounds = {vec_to_v3(t->low), vec_to_v3(t->high)};
    uint32_t stack[3 * TUM_BVH_MAX_DEPTH + 4];
    uint32_t pending = 1;
    stack[0] = 0;
    while (pending > 0 && t->visitor->max_fraction >= 0) {
        uint32_t leaves[LEAF_BATCH + 4];
        uint32_t leaf_count = 0;
        while (pending > 0 && leaf_count < LEAF_BATCH) {
            uint32_t index = stack[--pending] >> TUM_BVH_COUNT_BITS;
            assert(index < bvh->node_count && pending + 4 <= sizeof stack / sizeof *stack);
            const tum_bvh_node *node = &bvh->nodes[index];
            if (!count_work(t, TUM_NODE_WORK)) return;
            if (!leaf_count) t->node = index;

            // Each child is written to both lists and counted in one, which needs no branch.
            for (uint32_t hits = i4_bits(tum_bvh_overlaps(node, bounds)); hits; hits &= hits - 1) {
                uint32_t child = node->children[__builtin_ctz(hits)];
                uint32_t is_leaf = (child & TUM_BVH_COUNT_MASK) != 0;
                prefetch_child(t, bvh, child);
                leaves[leaf_count] = child;
                stack[pending] = child;
                leaf_count += is_leaf;
                pending += 1 - is_leaf;
            }
        }

        if (!t->pieces) prefetch_triangles(t->shape->surface, leaves, leaf_count);
        for (uint32_t k = 0; k < leaf_count; k++)
            visit_items(t, leaves[k] >> TUM_BVH_COUNT_BITS, leaves[k] & TUM_BVH_COUNT_MASK);
        visit_candidates(t);
    }
}

// ---- Height fields

// For a cast, the slab test against a box grown by the probe's.
static bool path_meets_box(const traversal *t, vec low, vec high) {
    if (!t->is_cast) return t->visitor->max_fraction >= 0 && bounds_overlap(t, low, high);

    vec half = vec_from(t->path.half);
    vec inverse = vec_from(t->path.inverse_direction);
    vec to_low = (low - t->center - half) * inverse;
    vec to_high = (high - t->center + half) * inverse;
    float enter = f_max(vec_largest(f4_min(to_low, to_high)) * 0.999999f, 0);
    float leave = f_min(vec_smallest(f4_max(to_low, to_high)), t->visitor->max_fraction);
    return enter <= leave;
}

// A ray crosses few of the cells in a block, and often passes over those. The box is widened by more than the
// rounding of corners and of the ray's direction, both of which grow with its length.
static bool ray_meets_cell(const traversal *t, const tum_heightfield *field, uint32_t x, uint32_t z) {
    tum_span span = tum_heightfield_cell_span(field, x, z);
    v3 low = tum_heightfield_point(field, x, z);
    v3 high = tum_heightfield_point(field, x + 1, z + 1);
    float padding = 1e-6f * vec_largest(vec_abs(t->travel));
    return path_meets_box(t, (vec){low.x, span.low, low.z} - padding, (vec){high.x, span.high, high.z} + padding);
}

static void visit_cells(traversal *t, const tum_heightfield *field, tum_cells cells) {
    bool is_ray = t->probe->outer_radius == 0 && t->is_cast;
    for (uint32_t z = cells.z; z < cells.end_z; z++) {
        for (uint32_t x = cells.x; x < cells.end_x; x++) {
            if (is_ray && !(count_work(t, TUM_CELL_WORK) && ray_meets_cell(t, field, x, z))) continue;
            if (!count_work(t, 2 * (uint64_t)TUM_TRIANGLE_WORK)) return;

            for (uint32_t half = 0; half < 2; half++) {
                v3 corners[3];
                tum_heightfield_corners(field, x, z, half, corners);
                add_candidate(t, vec_from(corners[0]), vec_from(corners[1]), vec_from(corners[2]),
                              2 * (z * field->count_x + x) + half);
            }
            if (is_ray) visit_candidates(t); // a hit may shorten it
        }
    }
    visit_candidates(t);
}

// Halves a block of cells until it is small, taking first the half that the path reaches first.
static void traverse_cells(traversal *t, const tum_heightfield *field, tum_cells cells) {
    assert(cells.x < cells.end_x && cells.end_x < field->count_x);
    assert(cells.z < cells.end_z && cells.end_z < field->count_z);
    uint32_t size_x = cells.end_x - cells.x;
    uint32_t size_z = cells.end_z - cells.z;
    if (size_x <= MAX_BLOCK_CELLS && size_z <= MAX_BLOCK_CELLS) {
        visit_cells(t, field, cells);
        return;
    }

    if (!count_work(t, TUM_NODE_WORK)) return;
    tum_span span = tum_heightfield_span(field, cells);
    v3 low = tum_heightfield_point(field, cells.x, cells.z);
    v3 high = tum_heightfield_point(field, cells.end_x, cells.end_z);
    if (!path_meets_box(t, (vec){low.x, span.low, low.z}, (vec){high.x, span.high, high.z})) return;

    tum_cells halves[2] = {cells, cells};
    uint32_t first;
    if (size_x > size_z) {
        halves[0].end_x = cells.x + size_x / 2;
        halves[1].x = halves[0].end_x;
        first = t->travel[0] < 0;
    } else {
        halves[0].end_z = cells.z + size_z / 2;
        halves[1].z = halves[0].end_z;
        first = t->travel[2] < 0;
    }
    traverse_cells(t, field, halves[first]);
    traverse_cells(t, field, halves[1 - first]);
}

// ---- Any shape

// `shape`, at `at`, is the target's own or one of its pieces.
static void traverse_shape(const tum_collider *target, const tum_shape *shape, pose at, const tum_subshape *probe,
                           float margin, tum_subshape_visitor *visitor) {
    if (!tum_shape_is_composite(shape)) {
        tum_subshape s;
        tum_make_subshape(target, shape, &at, &s);
        visitor->visit(visitor, &s);
        return;
    }

    traversal t; // set field by field, as clearing the whole is slow
    t.target = target;
    t.probe = probe;
    t.margin = margin;
    t.visitor = visitor;
    t.at = at;
    if (!count_work(&t, TUM_TRAVERSAL_WORK)) return;
    t.pieces = tum_shape_pieces(shape, target->solid);
    assert(t.pieces || shape->surface || shape->heightfield);

    t.subshape.type = TUM_TRIANGLE;
    t.subshape.radius = 0;
    t.subshape.inner_radius = 0;
    t.subshape.position = probe->center;
    t.subshape.hull = NULL;
    tum_set_axes(&t.subshape, mat_from_quat(at.rotation));
    tum_set_motion(&t.subshape, target);
    bound_probe(&t);
    t.shape = shape;
    t.node = 0;
    t.candidate_count = 0;

    if (shape->type == TUM_HEIGHTFIELD) {
        tum_cells cells;
        if (tum_heightfield_cells(shape->heightfield, (aabb){vec_to_v3(t.low), vec_to_v3(t.high)}, &cells))
            traverse_cells(&t, shape->heightfield, cells);
        return;
    }

    const tum_bvh *bvh = t.pieces ? &t.pieces->bvh : &shape->surface->bvh;
    if (t.is_cast)
        traverse_bvh_along_path(&t, bvh);
    else
        traverse_bvh_in_bounds(&t, bvh);
}

void tum_visit_subshapes(const tum_collider *target, const tum_subshape *probe, float margin,
                         tum_subshape_visitor *visitor) {
    traverse_shape(target, target->shape, target->pose, probe, margin, visitor);
}

// ---- Pairs: for each subshape of a near b, each subshape of b near that

typedef struct {
    tum_subshape_visitor visitor;
    tum_pair_visitor *pairs;
    const tum_collider *b;
    const tum_subshape *of_a; // in the inner traversal
    float margin;
} pair_traversal;

static void visit_subshape_of_b(tum_subshape_visitor *visitor, const tum_subshape *found) {
    pair_traversal *inner = (pair_traversal *)visitor;
    inner->pairs->visit(inner->pairs, inner->of_a, found);
    visitor->max_fraction = inner->pairs->max_fraction;
}

static void visit_subshape_of_a(tum_subshape_visitor *visitor, const tum_subshape *found) {
    pair_traversal inner = *(pair_traversal *)visitor;
    inner.visitor.visit = visit_subshape_of_b;
    inner.of_a = found;
    inner.pairs->a_serial++;
    tum_visit_subshapes(inner.b, found, inner.margin, &inner.visitor);
    visitor->max_fraction = inner.pairs->max_fraction;
}

// A box that holds a whole collider, and moves with it.
static void make_bounding_box(const tum_collider *collider, tum_subshape *s) {
    vec low = vec_from(collider->shape->bounds.low);
    vec high = vec_from(collider->shape->bounds.high);
    s->type = TUM_BOX;
    s->radius = 0;
    s->inner_radius = 0;
    s->hull = NULL;
    s->triangle = NULL;
    tum_set_axes(s, mat_from_quat(collider->pose.rotation));
    tum_set_motion(s, collider);

    s->center = vec_from(collider->pose.position) + mat_apply(s->axes, (low + high) * 0.5f);
    s->position = s->center;
    s->half = (high - low) * 0.5f + f4_max(vec_abs(low), vec_abs(high)) * 1e-6f;
    s->outer_radius = vec_length(s->half);
    s->angular_bound = tum_angular_bound(s);
}

void tum_visit_subshape_pairs(const tum_collider *a, const tum_collider *b, float margin, tum_pair_visitor *visitor) {
    pair_traversal outer = {.visitor = {.visit = visit_subshape_of_a, .max_fraction = visitor->max_fraction},
                            .pairs = visitor,
                            .b = b,
                            .margin = margin};
    if (!tum_is_composite(a)) {
        tum_subshape whole_a;
        tum_make_subshape(a, a->shape, &a->pose, &whole_a);
        visit_subshape_of_a(&outer.visitor, &whole_a);
        return;
    }
    if (tum_try_visit_piece_pairs(a, b, margin, visitor)) return;

    // Triangles are measured from the probe's centre, so a large b is cropped to bring that near them.
    tum_subshape box_a, box_b, cropped_b;
    make_bounding_box(a, &box_a);
    make_bounding_box(b, &box_b);
    tum_visit_subshapes(a, tum_crop_if_large(&box_b, &box_a, margin, &cropped_b), margin, &outer.visitor);
}
