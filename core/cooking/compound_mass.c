// A compound's mass is the sum of its pieces', less the overlap of each with larger ones. The overlaps are integrated
// numerically, along lines through the pieces.
#include "core/cooking/internal.h"
#include "core/cooking/solid_mesh.h"
#include "core/shapes/keys.h"

// Part of a line.
typedef struct {
    double from, to;
} interval;

typedef TUM_ARRAY(interval) interval_list;

enum { MAX_STEPS = 40000000 }; // tests of a line against a piece: a second or two

typedef struct {
    const tum_pieces *pieces;
    dv3 origin;
    tum_table places; // in `solid_meshes`, by a mesh's hash
    TUM_ARRAY(tum_solid_mesh) solid_meshes;
    interval_list own;   // of the current line: inside the piece being measured
    interval_list left;  // the part of `own` that no piece with priority covers
    interval_list cover; // inside the other piece being tested
    interval_list spare;
    int64_t steps; // the work budget that is left
    double lines_cast;
} integrator;

static const interval EMPTY_INTERVAL = {INFINITY, -INFINITY};

// Keeps the part where height + t * rate <= 0.
static interval clip_interval(interval s, double height, double rate) {
    if (rate == 0) return height > 0 ? EMPTY_INTERVAL : s;
    return rate > 0 ? (interval){s.from, d_min(s.to, -height / rate)} : (interval){d_max(s.from, -height / rate), s.to};
}

static interval in_sphere(dv3 point, dv3 direction, double radius) {
    double rate2 = dv3_dot(direction, direction);
    if (rate2 < 1e-24) return dv3_length(point) <= radius ? (interval){-INFINITY, INFINITY} : EMPTY_INTERVAL;
    double middle = -dv3_dot(point, direction) / rate2;
    dv3 nearest = dv3_add_scaled(point, direction, middle);
    double half2 = (radius * radius - dv3_dot(nearest, nearest)) / rate2;
    return half2 > 0 ? (interval){middle - sqrt(half2), middle + sqrt(half2)} : EMPTY_INTERVAL;
}

static interval in_revolved(const tum_shape *shape, dv3 point, dv3 direction) {
    interval s = in_sphere((dv3){point.x, 0, point.z}, (dv3){direction.x, 0, direction.z}, shape->radius);
    s = clip_interval(clip_interval(s, point.y - shape->half_height, direction.y), -point.y - shape->half_height,
                      -direction.y);
    if (!(s.from < s.to)) s = EMPTY_INTERVAL;
    for (int end = -1; TUM_SHAPE_KINDS[shape->type].rounded && end <= 1; end += 2) {
        interval ball =
            in_sphere((dv3){point.x, point.y + (double)end * shape->half_height, point.z}, direction, shape->radius);
        s = (interval){d_min(s.from, ball.from), d_max(s.to, ball.to)};
    }
    return s;
}

static interval in_polyhedron(const tum_convex *convex, dv3 point, dv3 direction) {
    interval s = {-INFINITY, INFINITY};
    for (uint32_t face = 0; face < convex->face_count && s.from < s.to; face++) {
        dv3 normal = dv3_from(convex->planes[face].normal);
        s = clip_interval(s, dv3_dot(normal, point) - convex->planes[face].offset, dv3_dot(normal, direction));
    }
    return s;
}

static void in_mesh(integrator *state, const tum_shape *mesh, dv3 point, dv3 direction, interval_list *out) {
    uint32_t place = tum_table_find_or_add(&state->places, mesh->hash, state->solid_meshes.count);
    if (place == state->solid_meshes.count)
        array_push(&state->solid_meshes, tum_solid_mesh_from_definition(&mesh->source->def));
    tum_solid_mesh *solid = &state->solid_meshes.items[place];
    solid->tests = 0;
    tum_solid_mesh_trace(solid, dv3_sub(point, solid->origin), direction);
    state->steps -= (int64_t)solid->tests;
    for (uint32_t i = 0; i + 1 < solid->crossings.count; i++)
        if (solid->crossings.items[i].inside)
            array_push(out, (interval){solid->crossings.items[i].at, solid->crossings.items[i + 1].at});
}

// Where a line in the compound's frame is inside a piece, in order.
static void in_piece(integrator *state, const tum_piece *piece, dv3 point, dv3 direction, interval_list *out) {
    const tum_shape *shape = piece->shape;
    quat back = quat_conjugate(piece->pose.rotation);
    point = dv3_rotate(back, dv3_sub(point, dv3_from(piece->pose.position)));
    direction = dv3_rotate(back, direction);
    out->count = 0;
    if (shape->type == TUM_MESH) {
        in_mesh(state, shape, point, direction, out);
        return;
    }
    assert(TUM_SHAPE_KINDS[shape->type].convex);
    state->steps -= shape->convex ? 1 + shape->convex->face_count / 8 : 1;
    interval s = shape->convex ? in_polyhedron(shape->convex, point, direction) : in_revolved(shape, point, direction);
    if (s.from < s.to) array_push(out, s);
}

// Takes `cover` out of `left`.
static void subtract_cover(integrator *state) {
    state->spare.count = 0;
    for (uint32_t i = 0, k = 0; i < state->left.count; i++) {
        interval s = state->left.items[i];
        for (; k < state->cover.count && state->cover.items[k].from < s.to; k++) {
            if (state->cover.items[k].from > s.from)
                array_push(&state->spare, (interval){s.from, state->cover.items[k].from});
            s.from = d_max(s.from, state->cover.items[k].to);
            if (s.from >= s.to) break;
        }
        if (s.from < s.to) array_push(&state->spare, s);
    }
    interval_list old = state->left;
    state->left = state->spare;
    state->spare = old;
}

// Where pieces overlap, the space counts for the largest.
static bool has_priority(const tum_piece *a, const tum_piece *b) {
    return a->shape->mass.volume != b->shape->mass.volume ? a->shape->mass.volume > b->shape->mass.volume : a > b;
}

// Adds the part of a line that is in the piece to `whole`, and the part that is in no piece with priority to `alone`.
static void add_line(integrator *state, const tum_piece *piece, dv3 point, dv3 direction, tum_moments *whole,
                     tum_moments *alone) {
    in_piece(state, piece, point, direction, &state->own);
    if (!state->own.count) return;
    state->left.count = 0;
    for (uint32_t i = 0; i < state->own.count; i++) array_push(&state->left, state->own.items[i]);
    double from = state->own.items[0].from;
    double to = state->own.items[state->own.count - 1].to;
    tum_bvh_ray ray =
        tum_bvh_make_ray(v3_from(dv3_add_scaled(point, direction, from)), v3_from(direction), v3_splat(0));
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &state->pieces->bvh);
    for (uint32_t i;
         state->left.count && state->steps-- > 0 && tum_bvh_next_on_ray(&walk, &ray, (float)(to - from), &i);) {
        if (!has_priority(&state->pieces->items[i], piece)) continue;
        in_piece(state, &state->pieces->items[i], point, direction, &state->cover);
        subtract_cover(state);
    }
    point = dv3_sub(point, state->origin);
    for (uint32_t i = 0; i < state->own.count + state->left.count; i++) {
        interval s = i < state->own.count ? state->own.items[i] : state->left.items[i - state->own.count];
        tum_moments_add_rod(i < state->own.count ? whole : alone, dv3_add_scaled(point, direction, s.from),
                            dv3_add_scaled(point, direction, s.to), 1);
    }
}

// In the piece's frame, bounds on where pieces with priority overlap it by more than rounding.
static aabb overlap_bounds(const integrator *state, const tum_piece *piece) {
    aabb own = piece->shape->bounds;
    aabb overlap = AABB_EMPTY;
    float rounding = 5e-7f * v3_largest(v3_max(v3_abs(piece->bounds.low), v3_abs(piece->bounds.high)));
    rounding = f_min(rounding, 1e-3f * piece->shape->thickness);
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &state->pieces->bvh);
    for (uint32_t i, seen = 0; tum_bvh_next_in_box(&walk, piece->bounds, &i); seen++) {
        const tum_piece *other = &state->pieces->items[i];
        if (seen == 64) return own;
        if (!has_priority(other, piece)) continue;
        aabb box = aabb_transform(other->shape->bounds, pose_relative(other->pose, piece->pose));
        box = (aabb){v3_max(box.low, own.low), v3_min(box.high, own.high)};
        if (v3_smallest(v3_sub(box.high, box.low)) > rounding) overlap = aabb_union(overlap, box);
    }
    return overlap;
}

static double box_volume(aabb box) {
    return (double)(box.high.x - box.low.x) * (box.high.y - box.low.y) * (box.high.z - box.low.z);
}

// Casts lines across `box`, in the piece's frame, along each of its axes in turn. Shapes that fill little of it get
// more.
static void cast_lines(integrator *state, const tum_piece *piece, aabb box, tum_moments *whole, tum_moments *alone) {
    double filled = piece->shape->mass.volume / box_volume(piece->shape->bounds);
    uint32_t index = (uint32_t)(piece - state->pieces->items);
    // The errors of many pieces average out, so each can do with fewer lines.
    double wanted = d_clamp(100000.0 / state->pieces->count, 4, 3000) / d_clamp(2 * filled, 0.05, 1);
    double steps_a_line = (double)(MAX_STEPS - state->steps + state->pieces->count) / (state->lines_cast + 1);
    double affordable = 0.5 * (double)state->steps / (state->pieces->count - index) / (3 * steps_a_line);
    uint32_t lines = (uint32_t)d_clamp(affordable, 2, wanted);
    uint32_t first = index * 4099;
    state->lines_cast += 3 * lines;
    dv3 size = dv3_sub(dv3_from(box.high), dv3_from(box.low));
    for (int axis = 0; axis < 3; axis++) {
        dv3 direction = dv3_rotate(piece->pose.rotation, (dv3){axis == 0, axis == 1, axis == 2});
        tum_moments sums[2] = {0};
        for (uint32_t i = 0; i < lines; i++) {
            double at[3] = {0, 0, 0};
            sample_square(first + i, &at[(axis + 1) % 3], &at[(axis + 2) % 3]);
            dv3 local = dv3_add(dv3_from(box.low), (dv3){at[0] * size.x, at[1] * size.y, at[2] * size.z});
            add_line(state, piece, dv3_offset(dv3_rotate(piece->pose.rotation, local), piece->pose.position), direction,
                     &sums[0], &sums[1]);
        }
        double area = dv3_at(size, (axis + 1) % 3) * dv3_at(size, (axis + 2) % 3) / (3.0 * lines);
        tum_moments_add(whole, &sums[0], area);
        tum_moments_add(alone, &sums[1], area);
    }
}

// Adds the part of the piece that no piece with priority overlaps. Returns whether there was any overlap.
static bool add_piece(integrator *state, const tum_piece *piece, tum_moments *sum) {
    tum_moments whole = {0};
    tum_moments alone = {0};
    aabb box = overlap_bounds(state, piece);
    bool most = box.low.x < box.high.x && box_volume(box) > 0.6 * box_volume(piece->shape->bounds);
    if (box.low.x < box.high.x) cast_lines(state, piece, most ? piece->shape->bounds : box, &whole, &alone);
    bool shared = whole.volume - alone.volume > 1e-6 * piece->shape->mass.volume;
    if (shared) tum_moments_add(sum, &alone, 1);
    // Of the shared part and the rest, the smaller is taken from the lines, as it has the smaller error.
    if (most && 2 * alone.volume < whole.volume) return true;
    if (shared) tum_moments_add(sum, &whole, -1);
    tum_moments_add_solid(sum, &piece->shape->mass, dv3_sub(dv3_from(piece->pose.position), state->origin),
                          piece->pose.rotation);
    return shared;
}

bool tum_compound_mass(tum_shape *shape, tum_error *error) {
    const tum_pieces *pieces = shape->pieces;
    integrator state = {.pieces = pieces, .origin = dv3_from(aabb_center(pieces->items[0].bounds)), .steps = MAX_STEPS};
    tum_moments sum = {0};
    for (uint32_t i = 0; i < pieces->count && state.steps > 0; i++)
        shape->repairs.overlapping_shells += add_piece(&state, &pieces->items[i], &sum);
    for (uint32_t i = 0; i < state.solid_meshes.count; i++) tum_solid_mesh_free(&state.solid_meshes.items[i]);
    array_free(&state.solid_meshes);
    tum_table_free(&state.places);
    array_free(&state.own);
    array_free(&state.left);
    array_free(&state.cover);
    array_free(&state.spare);
    if (state.steps <= 0 || !(sum.volume > 0))
        return tum_fail(error, TUM_LIMIT, "parts: too many of them overlap in one place to find their mass");
    shape->mass = tum_moments_to_mass(&sum, state.origin);
    return true;
}
