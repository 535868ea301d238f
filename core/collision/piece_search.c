#include "core/collision/piece_search.h"

// A piece's box halfway through the tick, in the other shape's frame. In the tick, each of its points stays within
// `pad` of a line that runs `drift` each way from there.
typedef struct {
    mat axes;
    vec center, half, drift;
    float pad;
} swept_box;

// Shape a as seen from shape b: to first order, its point p moves by travel + turn x p.
typedef struct {
    mat axes;
    vec position, travel, turn;
    float spin;  // the length of `turn`
    float pad;   // the margin, rounding, and all of the motion that is of higher order
    float reach; // the most that a point of a moves, to first order
} relative_motion;

// The leaves that meet a box, one at a time. Each is one piece.
typedef struct {
    const tum_pieces *pieces;
    aabb box;
    vec up; // with `top`, if the walk is `capped`: a plane that leaves must reach down to
    float top;
    uint32_t pending, stack[3 * TUM_BVH_MAX_DEPTH + 4];
} piece_walk;

static inline void start_pieces(piece_walk *walk, const tum_pieces *pieces, vec center, vec half) {
    walk->pieces = pieces;
    walk->box = (aabb){vec_to_v3(center - half), vec_to_v3(center + half)};
    walk->pending = 1, walk->stack[0] = 0;
}

TUM_HOT tum_f4 lowest_of_children(const tum_bvh_node *node, vec up) {
    return f4_min(node->low[0] * up[0], node->high[0] * up[0]) + f4_min(node->low[1] * up[1], node->high[1] * up[1]) +
           f4_min(node->low[2] * up[2], node->high[2] * up[2]);
}

TUM_HOT const tum_piece *next_piece(piece_walk *walk, bool capped) {
    while (walk->pending) {
        uint32_t top = walk->stack[--walk->pending];
        if (top & TUM_BVH_COUNT_MASK) return &walk->pieces->items[top >> TUM_BVH_COUNT_BITS];
        const tum_bvh_node *node = &walk->pieces->bvh.nodes[top >> TUM_BVH_COUNT_BITS];
        uint32_t hits =
            i4_bits(tum_bvh_overlaps(node, walk->box) & ((tum_i4)f4_load((const float *)node->children) != 0));
        if (capped) hits &= i4_bits(lowest_of_children(node, walk->up) <= walk->top);
        uint32_t pending = walk->pending;
#pragma GCC unroll 4
        for (uint32_t k = 0; k < 4; k++) walk->stack[pending] = node->children[k], pending += hits >> k & 1;
        walk->pending = pending;
    }
    return NULL;
}

static inline mat rows_of(const tum_piece *piece) { return (mat){piece->rows[0], piece->rows[1], piece->rows[2]}; }

static void make_piece(const tum_collider *collider, const tum_piece *piece, tum_element *e) {
    pose at = pose_mul(collider->pose, piece->pose);
    tum_make_element(collider, piece->shape, &at, e);
}

static relative_motion motion_between(const tum_collider *a, const tum_collider *b, float margin) {
    mat rows = mat_transpose(mat_from_quat(b->pose.rotation));
    vec origin = vec_from(b->pose.position);
    vec pivot_a = mat_apply(rows, vec_from(a->center) - origin),
        pivot_b = mat_apply(rows, vec_from(b->center) - origin);
    vec turn_a = mat_apply(rows, vec_from(a->turn)), turn_b = mat_apply(rows, vec_from(b->turn));
    vec travel = mat_apply(rows, vec_from(a->travel) - vec_from(b->travel));
    relative_motion m = {.axes = mat_mul(rows, mat_from_quat(a->pose.rotation)),
                         .position = mat_apply(rows, vec_from(a->pose.position) - origin),
                         .travel = travel - vec_cross(turn_a, pivot_a) + vec_cross(turn_b, pivot_b),
                         .turn = turn_a - turn_b};
    vec middle = m.position + mat_apply(m.axes, vec_narrow(a->shape->mass.center));
    float arm = vec_length(middle - pivot_a) + a->shape->outer_radius;
    float spin_a = vec_length(turn_a), spin_b = vec_length(turn_b), speed = vec_length(travel) + spin_a * arm;
    float range = vec_length(pivot_a - pivot_b) + arm + speed;
    // In b's turning frame, a point's acceleration is its own, and the Coriolis and centrifugal terms.
    float acceleration = spin_a * spin_a * arm + 2 * spin_b * speed + spin_b * spin_b * range;
    m.spin = vec_length(m.turn);
    m.pad = margin + 0.5f * acceleration + 4e-6f * (range + vec_length(origin) + vec_length(m.position));
    m.reach = speed + spin_b * range;
    return m;
}

TUM_HOT swept_box sweep_piece(const relative_motion *m, const tum_piece *piece) {
    vec center = m->position + mat_apply(m->axes, piece->center);
    vec drift = (m->travel + vec_cross(m->turn, center)) * 0.5f;
    return (swept_box){mat_mul(m->axes, mat_transpose(rows_of(piece))), center + drift, piece->half, drift,
                       m->pad + m->spin * vec_length(piece->half)};
}

// Whether a plane square to `edge` and to one of the frame's axes parts two boxes. `width` is the swept box's along
// each of those three normals, which are not of unit length.
TUM_HOT tum_i4 parted_by_edges(vec edge, vec width, vec apart, vec drift, vec half, float pad) {
    vec second = vec_abs(vec_yzx(edge)), third = vec_yzx(second);
    vec room = width + vec_yzx(half) * third + vec_yzx(vec_yzx(half)) * second + vec_abs(vec_cross(edge, drift));
    return vec_abs(vec_cross(edge, apart)) > room + pad * (f4_sqrt(second * second + third * third) + 0.05f);
}

// The 15 separating axes of Gottschalk, Lin and Manocha (1996), three at a time.
TUM_HOT bool boxes_stay_apart(const swept_box *a, const tum_piece *b) {
    mat rows = rows_of(b), axes = mat_mul(rows, a->axes), lean = mat_abs(axes);
    vec apart = mat_apply(rows, a->center - b->center), drift = mat_apply(rows, a->drift), h = a->half;
    if (7 & i4_bits(vec_abs(apart) > mat_apply(lean, h) + b->half + vec_abs(drift) + a->pad)) return true;
    mat back = mat_transpose(axes);
    tum_i4 parted = vec_abs(mat_apply(back, apart)) >
                    mat_apply(mat_abs(back), b->half) + h + vec_abs(mat_apply(back, drift)) + a->pad;
    parted |= parted_by_edges(axes.x, lean.y * h[2] + lean.z * h[1], apart, drift, b->half, a->pad);
    parted |= parted_by_edges(axes.y, lean.z * h[0] + lean.x * h[2], apart, drift, b->half, a->pad);
    parted |= parted_by_edges(axes.z, lean.x * h[1] + lean.y * h[0], apart, drift, b->half, a->pad);
    return 7 & i4_bits(parted);
}

// The part of a single element's box that `a` can reach, as a piece. A plane's reaches past the coordinate range.
static tum_piece part_in_reach(const tum_collider *a, const tum_collider *b, const relative_motion *m) {
    vec middle = m->position + mat_apply(m->axes, vec_narrow(a->shape->mass.center));
    float reach = 1.0001f * a->shape->outer_radius + m->reach + m->pad;
    vec low = f4_max(vec_from(b->shape->bounds.low), middle - reach);
    vec high = f4_min(vec_from(b->shape->bounds.high), middle + reach);
    return (tum_piece){
        .rows = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, .center = (low + high) * 0.5f, .half = (high - low) * 0.5f};
}

// Against a floor or a wall that part is a thin slab, and its face rules out most of the tree.
static void pair_with_element(const tum_collider *a, const tum_collider *b, const relative_motion *m,
                              tum_pair_search *search) {
    tum_piece part = part_in_reach(a, b, m);
    if (vec_smallest(part.half) < 0) return;
    mat back = mat_transpose(m->axes);
    vec center = mat_apply(back, part.center - m->position);
    piece_walk walk;
    start_pieces(&walk, a->shape->solid, center, mat_apply(mat_abs(back), part.half) + m->reach + m->pad);
    int axis = __builtin_ctz(i4_bits(part.half == vec_smallest(part.half)) | 4);
    walk.up = axis == 0 ? back.x : axis == 1 ? back.y : back.z;
    walk.up *= copysignf(1, vec_dot(walk.up, vec_narrow(a->shape->mass.center) - center));
    walk.top = vec_dot(walk.up, center) + part.half[axis] + m->reach + m->pad;
    tum_element of_a, of_b;
    tum_make_element(b, b->shape, &b->pose, &of_b);
    for (const tum_piece *piece; search->until >= 0 && (piece = next_piece(&walk, true));) {
        swept_box box = sweep_piece(m, piece);
        if (boxes_stay_apart(&box, &part)) continue;
        make_piece(a, piece, &of_a), search->firsts++;
        search->visit(search, &of_a, &of_b);
    }
}

// Neighbours in one shape meet much the same pieces of the other, so the latest are kept, by their place in its list.
enum { KEPT_ELEMENTS = 32 };
typedef struct {
    const tum_piece *pieces[KEPT_ELEMENTS];
    tum_element elements[KEPT_ELEMENTS];
} element_cache;

static const tum_element *element_of(const tum_collider *collider, const tum_piece *piece, element_cache *cache) {
    size_t place = (size_t)(piece - collider->shape->solid->items) % KEPT_ELEMENTS;
    if (cache->pieces[place] != piece) make_piece(collider, cache->pieces[place] = piece, &cache->elements[place]);
    return &cache->elements[place];
}

static void pair_piece(const tum_collider *a, const tum_collider *b, const tum_piece *piece, const swept_box *box,
                       element_cache *of_b, tum_pair_search *search) {
    piece_walk walk;
    start_pieces(&walk, b->shape->solid, box->center,
                 mat_apply(mat_abs(box->axes), box->half) + vec_abs(box->drift) + box->pad);
    tum_element of_a;
    bool made = false;
    for (const tum_piece *other; search->until >= 0 && (other = next_piece(&walk, false));) {
        if (boxes_stay_apart(box, other)) continue;
        if (!made) make_piece(a, piece, &of_a), search->firsts++;
        made = true;
        search->visit(search, &of_a, element_of(b, other, of_b));
    }
}

bool tum_search_piece_pairs(const tum_collider *a, const tum_collider *b, float margin, tum_pair_search *search) {
    if (!a->solid || tum_is_one_element(a) || !(b->solid || tum_is_one_element(b)) || a->work_left || b->work_left)
        return false;
    relative_motion m = motion_between(a, b, margin);
    if (!(m.reach + m.pad < 2 * a->shape->outer_radius)) return false;
    if (tum_is_one_element(b)) {
        pair_with_element(a, b, &m, search);
        return true;
    }
    mat back = mat_transpose(m.axes);
    vec low = vec_from(b->shape->bounds.low), high = vec_from(b->shape->bounds.high);
    vec center = mat_apply(back, (low + high) * 0.5f - m.position);
    vec half = mat_apply(mat_abs(back), (high - low) * 0.500005f) + m.reach + m.pad;
    vec middle_b = vec_narrow(b->shape->mass.center);
    element_cache of_b;
    memset(of_b.pieces, 0, sizeof of_b.pieces);
    piece_walk walk;
    start_pieces(&walk, a->shape->solid, center, half);
    for (const tum_piece *piece; search->until >= 0 && (piece = next_piece(&walk, false));) {
        swept_box box = sweep_piece(&m, piece);
        vec beyond = vec_abs(mat_apply_transposed(box.axes, middle_b - box.center)) - box.half;
        float reach = 1.00001f * b->shape->outer_radius + vec_length(box.drift) + box.pad;
        if (vec_length2(f4_max(beyond, f4_splat(0))) <= reach * reach) pair_piece(a, b, piece, &box, &of_b, search);
    }
    return true;
}
