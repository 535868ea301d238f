#include "core/collision/mid_phase_pieces.h"

// ---- The motion of a in b's frame

// To first order, the point of a that is at p moves by travel + turn x p.
typedef struct {
    mat axes;
    vec position, travel, turn;
    float angle;      // the length of `turn`
    float padding;    // the margin, rounding, and all of the motion that is of higher order
    float max_motion; // the most that a point of a moves, to first order
} relative_motion;

// The centre of the sphere of a's outer radius.
static inline vec bounding_center(const tum_collider *a, const relative_motion *m) {
    return m->position + mat_apply(m->axes, vec_narrow(a->shape->mass.center));
}

// A point's path leaves its tangent by at most half its acceleration. In b's rotating frame, that is its own
// centripetal acceleration plus the Coriolis and centrifugal terms:
//     |turn_a|^2 arm + 2 |turn_b| speed + |turn_b|^2 range
// Time is in ticks, `arm` is from a's centre of mass, and `range` is from b's.
static relative_motion motion_between(const tum_collider *a, const tum_collider *b, float margin) {
    mat to_b = mat_transpose(mat_from_quat(b->pose.rotation));
    vec origin = vec_from(b->pose.position);
    vec center_a = mat_apply(to_b, vec_from(a->center) - origin);
    vec center_b = mat_apply(to_b, vec_from(b->center) - origin);
    vec turn_a = mat_apply(to_b, vec_from(a->turn));
    vec turn_b = mat_apply(to_b, vec_from(b->turn));
    vec travel = mat_apply(to_b, vec_from(a->travel) - vec_from(b->travel));
    relative_motion m = {.axes = mat_mul(to_b, mat_from_quat(a->pose.rotation)),
                         .position = mat_apply(to_b, vec_from(a->pose.position) - origin),
                         .travel = travel - vec_cross(turn_a, center_a) + vec_cross(turn_b, center_b),
                         .turn = turn_a - turn_b};

    float arm = vec_length(bounding_center(a, &m) - center_a) + a->shape->outer_radius;
    float angle_a = vec_length(turn_a);
    float angle_b = vec_length(turn_b);
    float speed = vec_length(travel) + angle_a * arm;
    float range = vec_length(center_a - center_b) + arm + speed;
    float acceleration = angle_a * angle_a * arm + 2 * angle_b * speed + angle_b * angle_b * range;

    m.angle = vec_length(m.turn);
    m.padding = margin + 0.5f * acceleration + 4e-6f * (range + vec_length(origin) + vec_length(m.position));
    m.max_motion = speed + angle_b * range;
    return m;
}

// ---- Oriented boxes

// A piece's box halfway through the tick, in b's frame. In the tick, each of its points stays within `padding` of a
// line that runs `half_travel` each way from there.
typedef struct {
    mat axes;
    vec center, half, half_travel;
    float padding;
} swept_box;

TUM_FORCE_INLINE swept_box sweep_piece(const relative_motion *m, const tum_piece *piece) {
    vec center = m->position + mat_apply(m->axes, piece->center);
    vec half_travel = (m->travel + vec_cross(m->turn, center)) * 0.5f;
    return (swept_box){.axes = mat_mul(m->axes, mat_transpose(tum_piece_inverse_axes(piece))),
                       .center = center + half_travel,
                       .half = piece->half,
                       .half_travel = half_travel,
                       .padding = m->padding + m->angle * vec_length(piece->half)};
}

// Tests the three axes that are cross products of `edge`, an axis of the swept box, with those of the frame, in which
// the other box has half extents `half`. `extent` is the swept box's along each. They are not of unit length.
TUM_FORCE_INLINE tum_i4 separated_on_cross_axes(vec edge, vec extent, vec apart, vec half_travel, vec half,
                                                float padding) {
    vec yzx = vec_abs(vec_yzx(edge));
    vec zxy = vec_yzx(yzx);
    vec extents = extent + vec_yzx(half) * zxy + vec_yzx(vec_yzx(half)) * yzx + vec_abs(vec_cross(edge, half_travel));
    return vec_abs(vec_cross(edge, apart)) > extents + padding * (f4_sqrt(yzx * yzx + zxy * zxy) + 0.05f);
}

// The separating axis test on 15 axes (Gottschalk, Lin and Manocha, 1996), three at a time, in the frame of b's box.
// An axis L separates the two all through the tick if
//     |L . apart| > extent_a(L) + extent_b(L) + |L . half_travel| + padding |L|.
TUM_FORCE_INLINE bool boxes_stay_apart(const swept_box *a, const tum_piece *b) {
    mat to_b = tum_piece_inverse_axes(b);
    mat axes = mat_mul(to_b, a->axes);
    mat size = mat_abs(axes);
    vec apart = mat_apply(to_b, a->center - b->center);
    vec travel = mat_apply(to_b, a->half_travel);
    vec h = a->half;
    if (7 & i4_bits(vec_abs(apart) > mat_apply(size, h) + b->half + vec_abs(travel) + a->padding)) return true;

    mat to_a = mat_transpose(axes);
    tum_i4 separated = vec_abs(mat_apply(to_a, apart)) >
                       mat_apply(mat_abs(to_a), b->half) + h + vec_abs(mat_apply(to_a, travel)) + a->padding;
    separated |= separated_on_cross_axes(axes.x, size.y * h[2] + size.z * h[1], apart, travel, b->half, a->padding);
    separated |= separated_on_cross_axes(axes.y, size.z * h[0] + size.x * h[2], apart, travel, b->half, a->padding);
    separated |= separated_on_cross_axes(axes.z, size.x * h[1] + size.y * h[0], apart, travel, b->half, a->padding);
    return 7 & i4_bits(separated);
}

// ---- The pieces whose bounds meet a box, one at a time

enum { STACK_SIZE = 3 * TUM_BVH_MAX_DEPTH + 4 };

typedef struct {
    const tum_pieces *pieces;
    aabb box;
    vec plane_normal; // with `plane_offset`, if the plane is used: pieces wholly in front of it are skipped
    float plane_offset;
    uint32_t pending, stack[STACK_SIZE];
} piece_iterator;

static inline void start_pieces(piece_iterator *it, const tum_pieces *pieces, vec center, vec half) {
    assert(pieces);
    it->pieces = pieces;
    it->box = (aabb){vec_to_v3(center - half), vec_to_v3(center + half)};
    it->pending = 1;
    it->stack[0] = 0;
}

// The least of normal . point in each child's box.
TUM_FORCE_INLINE tum_f4 lowest_of_children(const tum_bvh_node *node, vec normal) {
    return f4_min(node->low[0] * normal[0], node->high[0] * normal[0]) +
           f4_min(node->low[1] * normal[1], node->high[1] * normal[1]) +
           f4_min(node->low[2] * normal[2], node->high[2] * normal[2]);
}

// Returns NULL at the end.
TUM_FORCE_INLINE const tum_piece *next_piece(piece_iterator *it, bool use_plane) {
    while (it->pending) {
        uint32_t child = it->stack[--it->pending];
        assert((child & TUM_BVH_COUNT_MASK) <= 1); // one piece a leaf
        if (child & TUM_BVH_COUNT_MASK) return &it->pieces->items[child >> TUM_BVH_COUNT_BITS];

        const tum_bvh_node *node = &it->pieces->bvh.nodes[child >> TUM_BVH_COUNT_BITS];
        tum_i4 in_use = (tum_i4)f4_load((const float *)node->children) != 0;
        uint32_t hits = i4_bits(tum_bvh_overlaps(node, it->box) & in_use);
        if (use_plane) hits &= i4_bits(lowest_of_children(node, it->plane_normal) <= it->plane_offset);

        uint32_t pending = it->pending;
        assert(pending + 4 <= STACK_SIZE);
#pragma GCC unroll 4
        for (uint32_t k = 0; k < 4; k++) {
            it->stack[pending] = node->children[k];
            pending += hits >> k & 1;
        }
        it->pending = pending;
    }
    return NULL;
}

static void make_piece_subshape(const tum_collider *collider, const tum_piece *piece, tum_subshape *s) {
    pose at = pose_mul(collider->pose, piece->pose);
    tum_make_subshape(collider, piece->shape, &at, s);
}

// ---- Pieces against one convex shape or plane

// The part of b's bounds that a can reach, in the form of a piece. A plane's bounds reach past the coordinate range.
static tum_piece reachable_box(const tum_collider *a, const tum_collider *b, const relative_motion *m) {
    vec center = bounding_center(a, m);
    float radius = 1.0001f * a->shape->outer_radius + m->max_motion + m->padding;
    vec low = f4_max(vec_from(b->shape->bounds.low), center - radius);
    vec high = f4_min(vec_from(b->shape->bounds.high), center + radius);
    return (tum_piece){
        .rows = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, .center = (low + high) * 0.5f, .half = (high - low) * 0.5f};
}

static void pair_pieces_with_one(const tum_collider *a, const tum_collider *b, const relative_motion *m,
                                 tum_pair_visitor *visitor) {
    tum_piece box_b = reachable_box(a, b, m);
    if (vec_smallest(box_b.half) < 0) return;
    mat to_a = mat_transpose(m->axes);
    vec center = mat_apply(to_a, box_b.center - m->position);
    piece_iterator it;
    start_pieces(&it, a->shape->solid, center, mat_apply(mat_abs(to_a), box_b.half) + m->max_motion + m->padding);

    // For a floor or a wall that box is a thin slab, whose face culls most of a's tree.
    int thinnest = __builtin_ctz(i4_bits(box_b.half == vec_smallest(box_b.half)) | 4);
    const vec axes_of_b[3] = {to_a.x, to_a.y, to_a.z};
    it.plane_normal = axes_of_b[thinnest];
    it.plane_normal *= copysignf(1, vec_dot(it.plane_normal, vec_narrow(a->shape->mass.center) - center));
    it.plane_offset = vec_dot(it.plane_normal, center) + box_b.half[thinnest] + m->max_motion + m->padding;

    tum_subshape of_a, of_b;
    tum_make_subshape(b, b->shape, &b->pose, &of_b);
    for (const tum_piece *piece; visitor->max_fraction >= 0 && (piece = next_piece(&it, true));) {
        swept_box box = sweep_piece(m, piece);
        if (boxes_stay_apart(&box, &box_b)) continue;
        make_piece_subshape(a, piece, &of_a);
        visitor->a_serial++;
        visitor->visit(visitor, &of_a, &of_b);
    }
}

// ---- Pieces against pieces

// Neighbouring pieces of a meet much the same pieces of b, so b's subshapes go in a direct-mapped cache.
enum { CACHE_SLOTS = 32 };
typedef struct {
    const tum_piece *pieces[CACHE_SLOTS]; // NULL in an empty slot
    tum_subshape subshapes[CACHE_SLOTS];
} subshape_cache;

static const tum_subshape *cached_subshape(const tum_collider *collider, const tum_piece *piece,
                                           subshape_cache *cache) {
    size_t index = (size_t)(piece - collider->shape->solid->items);
    assert(index < collider->shape->solid->count);
    size_t slot = index % CACHE_SLOTS;
    if (cache->pieces[slot] != piece) {
        cache->pieces[slot] = piece;
        make_piece_subshape(collider, piece, &cache->subshapes[slot]);
    }
    return &cache->subshapes[slot];
}

// One piece of a, whose swept box is `box`, against the pieces of b.
static void pair_piece(const tum_collider *a, const tum_collider *b, const tum_piece *piece, const swept_box *box,
                       subshape_cache *cache, tum_pair_visitor *visitor) {
    piece_iterator it;
    start_pieces(&it, b->shape->solid, box->center,
                 mat_apply(mat_abs(box->axes), box->half) + vec_abs(box->half_travel) + box->padding);

    tum_subshape of_a;
    bool made = false;
    for (const tum_piece *other; visitor->max_fraction >= 0 && (other = next_piece(&it, false));) {
        if (boxes_stay_apart(box, other)) continue;
        if (!made) {
            make_piece_subshape(a, piece, &of_a);
            visitor->a_serial++;
            made = true;
        }
        visitor->visit(visitor, &of_a, cached_subshape(b, other, cache));
    }
}

// Takes the pieces of a that meet both b's bounds and its bounding sphere.
static void pair_pieces_with_pieces(const tum_collider *a, const tum_collider *b, const relative_motion *m,
                                    tum_pair_visitor *visitor) {
    mat to_a = mat_transpose(m->axes);
    vec low = vec_from(b->shape->bounds.low);
    vec high = vec_from(b->shape->bounds.high);
    vec center = mat_apply(to_a, (low + high) * 0.5f - m->position);
    vec half = mat_apply(mat_abs(to_a), (high - low) * 0.500005f) + m->max_motion + m->padding;
    vec sphere_center = vec_narrow(b->shape->mass.center);

    subshape_cache cache;
    memset(cache.pieces, 0, sizeof cache.pieces);
    piece_iterator it;
    start_pieces(&it, a->shape->solid, center, half);
    for (const tum_piece *piece; visitor->max_fraction >= 0 && (piece = next_piece(&it, false));) {
        swept_box box = sweep_piece(m, piece);
        vec outside = vec_abs(mat_apply_transposed(box.axes, sphere_center - box.center)) - box.half;
        float radius = 1.00001f * b->shape->outer_radius + vec_length(box.half_travel) + box.padding;
        if (vec_length2(f4_max(outside, f4_splat(0))) <= radius * radius)
            pair_piece(a, b, piece, &box, &cache, visitor);
    }
}

bool tum_try_visit_piece_pairs(const tum_collider *a, const tum_collider *b, float margin, tum_pair_visitor *visitor) {
    if (!a->solid || !tum_is_composite(a)) return false;
    if (!b->solid && tum_is_composite(b)) return false;
    if (a->work_left || b->work_left) return false;
    relative_motion m = motion_between(a, b, margin);
    if (!(m.max_motion + m.padding < 2 * a->shape->outer_radius)) return false;

    if (tum_is_composite(b))
        pair_pieces_with_pieces(a, b, &m, visitor);
    else
        pair_pieces_with_one(a, b, &m, visitor);
    return true;
}
