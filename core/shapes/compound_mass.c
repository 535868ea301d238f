// A compound's mass is its pieces', less what each shares with larger ones. That is measured along lines through it.
#include "core/shapes/cook.h"
#include "core/shapes/enclosure.h"
#include "core/shapes/sets.h"

// Part of a line.
typedef struct {
    double from, to;
} stretch;

typedef TUM_ARRAY(stretch) stretches;

enum { MAX_STEPS = 40000000 }; // of a line against a piece: a second or two

typedef struct {
    const tum_pieces *pieces;
    dv3 origin;
    tum_table places; // in `enclosures`, by a mesh's hash
    TUM_ARRAY(tum_enclosure) enclosures;
    stretches own, left, cover, spare;
    int64_t steps; // that may still be taken
    double lines_cast;
} scales;

static const stretch NOWHERE = {INFINITY, -INFINITY};

// Keeps the part where height + t * rate <= 0.
static stretch below(stretch s, double height, double rate) {
    if (rate == 0) return height > 0 ? NOWHERE : s;
    return rate > 0 ? (stretch){s.from, d_min(s.to, -height / rate)} : (stretch){d_max(s.from, -height / rate), s.to};
}

static stretch near_origin(dv3 point, dv3 direction, double radius) {
    double rate2 = dv3_dot(direction, direction);
    if (rate2 < 1e-24) return dv3_length(point) <= radius ? (stretch){-INFINITY, INFINITY} : NOWHERE;
    double middle = -dv3_dot(point, direction) / rate2;
    dv3 nearest = dv3_add_scaled(point, direction, middle);
    double half2 = (radius * radius - dv3_dot(nearest, nearest)) / rate2;
    return half2 > 0 ? (stretch){middle - sqrt(half2), middle + sqrt(half2)} : NOWHERE;
}

static stretch in_rounded(const tum_shape *shape, dv3 point, dv3 direction) {
    stretch s = near_origin((dv3){point.x, 0, point.z}, (dv3){direction.x, 0, direction.z}, shape->radius);
    s = below(below(s, point.y - shape->half_height, direction.y), -point.y - shape->half_height, -direction.y);
    if (!(s.from < s.to)) s = NOWHERE;
    for (int end = -1; shape->type != TUM_CYLINDER && end <= 1; end += 2) {
        stretch ball =
            near_origin((dv3){point.x, point.y + (double)end * shape->half_height, point.z}, direction, shape->radius);
        s = (stretch){d_min(s.from, ball.from), d_max(s.to, ball.to)};
    }
    return s;
}

static stretch in_polyhedron(const tum_convex *convex, dv3 point, dv3 direction) {
    stretch s = {-INFINITY, INFINITY};
    for (uint32_t face = 0; face < convex->face_count && s.from < s.to; face++) {
        dv3 normal = dv3_from(convex->planes[face].normal);
        s = below(s, dv3_dot(normal, point) - convex->planes[face].offset, dv3_dot(normal, direction));
    }
    return s;
}

static void in_mesh(scales *w, const tum_shape *mesh, dv3 point, dv3 direction, stretches *out) {
    uint32_t place = tum_table_first(&w->places, mesh->hash, w->enclosures.count);
    if (place == w->enclosures.count) array_push(&w->enclosures, tum_enclose_definition(&mesh->source->def));
    tum_enclosure *solid = &w->enclosures.items[place];
    solid->tests = 0;
    tum_enclosure_trace(solid, dv3_sub(point, solid->origin), direction);
    w->steps -= (int64_t)solid->tests;
    for (uint32_t i = 0; i + 1 < solid->crossings.count; i++)
        if (solid->crossings.items[i].inside)
            array_push(out, (stretch){solid->crossings.items[i].at, solid->crossings.items[i + 1].at});
}

// Where a line in the compound's frame is inside a piece, in order.
static void in_piece(scales *w, const tum_piece *piece, dv3 point, dv3 direction, stretches *out) {
    const tum_shape *shape = piece->shape;
    quat back = quat_conjugate(piece->pose.rotation);
    point = dv3_rotate(back, dv3_sub(point, dv3_from(piece->pose.position)));
    direction = dv3_rotate(back, direction);
    out->count = 0;
    if (shape->type == TUM_MESH) {
        in_mesh(w, shape, point, direction, out);
        return;
    }
    w->steps -= shape->convex ? 1 + shape->convex->face_count / 8 : 1;
    stretch s = shape->convex ? in_polyhedron(shape->convex, point, direction) : in_rounded(shape, point, direction);
    if (s.from < s.to) array_push(out, s);
}

// Takes `cover` out of `left`.
static void carve(scales *w) {
    w->spare.count = 0;
    for (uint32_t i = 0, k = 0; i < w->left.count; i++) {
        stretch s = w->left.items[i];
        for (; k < w->cover.count && w->cover.items[k].from < s.to; k++) {
            if (w->cover.items[k].from > s.from) array_push(&w->spare, (stretch){s.from, w->cover.items[k].from});
            s.from = d_max(s.from, w->cover.items[k].to);
            if (s.from >= s.to) break;
        }
        if (s.from < s.to) array_push(&w->spare, s);
    }
    stretches old = w->left;
    w->left = w->spare, w->spare = old;
}

static bool outranks(const tum_piece *a, const tum_piece *b) {
    return a->shape->mass.volume != b->shape->mass.volume ? a->shape->mass.volume > b->shape->mass.volume : a > b;
}

// Adds one line's worth of the piece to `whole`, and of what no piece that outranks it holds to `alone`.
static void add_line(scales *w, const tum_piece *piece, dv3 point, dv3 direction, tum_moments *whole,
                     tum_moments *alone) {
    in_piece(w, piece, point, direction, &w->own);
    if (!w->own.count) return;
    w->left.count = 0;
    for (uint32_t i = 0; i < w->own.count; i++) array_push(&w->left, w->own.items[i]);
    double from = w->own.items[0].from, to = w->own.items[w->own.count - 1].to;
    tum_bvh_ray ray =
        tum_bvh_make_ray(v3_from(dv3_add_scaled(point, direction, from)), v3_from(direction), v3_splat(0));
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &w->pieces->bvh);
    for (uint32_t i; w->left.count && w->steps-- > 0 && tum_bvh_next_on_ray(&walk, &ray, (float)(to - from), &i);) {
        if (!outranks(&w->pieces->items[i], piece)) continue;
        in_piece(w, &w->pieces->items[i], point, direction, &w->cover);
        carve(w);
    }
    point = dv3_sub(point, w->origin);
    for (uint32_t i = 0; i < w->own.count + w->left.count; i++) {
        stretch s = i < w->own.count ? w->own.items[i] : w->left.items[i - w->own.count];
        tum_moments_add_rod(i < w->own.count ? whole : alone, dv3_add_scaled(point, direction, s.from),
                            dv3_add_scaled(point, direction, s.to), 1);
    }
}

// In the piece's frame, bounds on where pieces that outrank it reach into it by more than rounding.
static aabb contested_bounds(const scales *w, const tum_piece *piece) {
    aabb own = piece->shape->bounds, contested = AABB_EMPTY;
    float rounding = 5e-7f * v3_largest(v3_max(v3_abs(piece->bounds.low), v3_abs(piece->bounds.high)));
    rounding = f_min(rounding, 1e-3f * piece->shape->thickness);
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &w->pieces->bvh);
    for (uint32_t i, seen = 0; tum_bvh_next_in_box(&walk, piece->bounds, &i); seen++) {
        const tum_piece *other = &w->pieces->items[i];
        if (seen == 64) return own;
        if (!outranks(other, piece)) continue;
        aabb box = aabb_transform(other->shape->bounds, pose_relative(other->pose, piece->pose));
        box = (aabb){v3_max(box.low, own.low), v3_min(box.high, own.high)};
        if (v3_smallest(v3_sub(box.high, box.low)) > rounding) contested = aabb_union(contested, box);
    }
    return contested;
}

static double box_volume(aabb box) {
    return (double)(box.high.x - box.low.x) * (box.high.y - box.low.y) * (box.high.z - box.low.z);
}

// Casts lines across `box`, in the piece's frame, along each of its axes in turn. Shapes that fill little of it get
// more.
static void cast_lines(scales *w, const tum_piece *piece, aabb box, tum_moments *whole, tum_moments *alone) {
    double filled = piece->shape->mass.volume / box_volume(piece->shape->bounds);
    uint32_t index = (uint32_t)(piece - w->pieces->items);
    // The errors of many pieces average out, so each can do with fewer lines.
    double wanted = d_clamp(100000.0 / w->pieces->count, 4, 3000) / d_clamp(2 * filled, 0.05, 1);
    double steps_a_line = (double)(MAX_STEPS - w->steps + w->pieces->count) / (w->lines_cast + 1);
    double affordable = 0.5 * (double)w->steps / (w->pieces->count - index) / (3 * steps_a_line);
    uint32_t lines = (uint32_t)d_clamp(affordable, 2, wanted), first = index * 4099;
    w->lines_cast += 3 * lines;
    dv3 size = dv3_sub(dv3_from(box.high), dv3_from(box.low));
    for (int axis = 0; axis < 3; axis++) {
        dv3 direction = dv3_rotate(piece->pose.rotation, (dv3){axis == 0, axis == 1, axis == 2});
        tum_moments sums[2] = {0};
        for (uint32_t i = 0; i < lines; i++) {
            double at[3] = {0, 0, 0};
            spread_in_square(first + i, &at[(axis + 1) % 3], &at[(axis + 2) % 3]);
            dv3 local = dv3_add(dv3_from(box.low), (dv3){at[0] * size.x, at[1] * size.y, at[2] * size.z});
            add_line(w, piece, dv3_offset(dv3_rotate(piece->pose.rotation, local), piece->pose.position), direction,
                     &sums[0], &sums[1]);
        }
        double area = dv3_at(size, (axis + 1) % 3) * dv3_at(size, (axis + 2) % 3) / (3.0 * lines);
        tum_moments_add(whole, &sums[0], area);
        tum_moments_add(alone, &sums[1], area);
    }
}

// Adds what the piece alone holds. Returns whether that is less than all of it.
static bool add_piece(scales *w, const tum_piece *piece, tum_moments *sum) {
    tum_moments whole = {0}, alone = {0};
    aabb box = contested_bounds(w, piece);
    bool most = box.low.x < box.high.x && box_volume(box) > 0.6 * box_volume(piece->shape->bounds);
    if (box.low.x < box.high.x) cast_lines(w, piece, most ? piece->shape->bounds : box, &whole, &alone);
    bool shared = whole.volume - alone.volume > 1e-6 * piece->shape->mass.volume;
    if (shared) tum_moments_add(sum, &alone, 1);
    // Of the shared part and the rest, the smaller is taken from the lines, as it has the smaller error.
    if (most && 2 * alone.volume < whole.volume) return true;
    if (shared) tum_moments_add(sum, &whole, -1);
    tum_moments_add_solid(sum, &piece->shape->mass, dv3_sub(dv3_from(piece->pose.position), w->origin),
                          piece->pose.rotation);
    return shared;
}

bool tum_weigh_compound(tum_shape *shape, tum_error *error) {
    const tum_pieces *pieces = shape->pieces;
    scales w = {.pieces = pieces, .origin = dv3_from(aabb_center(pieces->items[0].bounds)), .steps = MAX_STEPS};
    tum_moments sum = {0};
    for (uint32_t i = 0; i < pieces->count && w.steps > 0; i++)
        shape->repairs.overlapping_shells += add_piece(&w, &pieces->items[i], &sum);
    for (uint32_t i = 0; i < w.enclosures.count; i++) tum_enclosure_free(&w.enclosures.items[i]);
    array_free(&w.enclosures);
    tum_table_free(&w.places);
    array_free(&w.own);
    array_free(&w.left);
    array_free(&w.cover);
    array_free(&w.spare);
    if (w.steps <= 0 || !(sum.volume > 0))
        return tum_fail(error, TUM_LIMIT, "parts: too many of them overlap in one place to find their mass");
    shape->mass = tum_moments_to_mass(&sum, w.origin);
    return true;
}
