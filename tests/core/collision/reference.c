#include "tests/core/collision/reference.h"

#include <stdlib.h>

const char *const KIND_NAMES[KINDS] = {"sphere", "capsule", "box",          "cylinder", "hull",
                                       "plane",  "surface", "height field", "compound", "solid mesh"};

v3 random_direction(uint64_t *seed) {
    for (;;) {
        v3 d;
        d.x = random_between(seed, -1, 1);
        d.y = random_between(seed, -1, 1);
        d.z = random_between(seed, -1, 1);
        if (v3_length2(d) < 1 && v3_length2(d) > 0.01f) return v3_scale(d, 1 / v3_length(d));
    }
}

// A quarter are square to the axes, where features line up exactly.
quat random_rotation(uint64_t *seed) {
    static const quat SQUARE[] = {{0, 0, 0, 1}, {1, 0, 0, 0}, {0.5f, 0.5f, 0.5f, 0.5f}};
    if (random_below(seed, 4) == 0) return SQUARE[random_below(seed, 3)];
    v3 axis = random_direction(seed);
    return tum_quat_from_rotation_vector(v3_scale(axis, random_between(seed, 0, TUM_PI)));
}

tum_shape *make_shape(tum_shape_def def) {
    tum_error error = {0};
    tum_shape *shape = tum_shape_create(&def, &error);
    if (!shape) fail_msg("%s", error.message);
    if (def.type != TUM_MESH && !tum_shape_is_static_only(shape)) tum_shape_make_solid(shape, &error);
    return shape;
}

tum_shape *make_box(double x, double y, double z) {
    return make_shape((tum_shape_def){.type = TUM_BOX, .size = {x, y, z}});
}

static tum_shape *random_hull(uint64_t *seed) {
    static const uint32_t COUNTS[] = {6, 12, 32, 200};
    dv3 points[200];
    uint32_t count = COUNTS[random_below(seed, 4)];
    v3 offset = v3_scale(random_direction(seed), 0.2f);
    for (uint32_t k = 0; k < count; k++)
        points[k] = dv3_from(v3_add(offset, v3_mul(random_direction(seed), (v3){0.6f, 0.4f, 0.5f})));
    return make_shape((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = count});
}

static tum_shape *random_sheet(bool as_mesh, uint64_t *seed) {
    float heights[9];
    dv3 points[9];
    for (int z = 0, k = 0; z < 3; z++)
        for (int x = 0; x < 3; x++, k++) {
            heights[k] = random_between(seed, -0.3f, 0.3f);
            points[k] = (dv3){x - 1, heights[k], z - 1};
        }
    static const uint32_t TRIANGLES[] = {0, 3, 1, 1, 3, 4, 1, 2, 4, 2, 4, 5, 3, 6, 7, 3, 7, 4, 4, 7, 5, 5, 8, 7};
    if (as_mesh)
        return make_shape((tum_shape_def){
            .type = TUM_MESH, .points = points, .point_count = 9, .triangles = TRIANGLES, .triangle_count = 8});
    return make_shape((tum_shape_def){
        .type = TUM_HEIGHTFIELD, .heights = heights, .count_x = 3, .count_z = 3, .spacing_x = 1, .spacing_z = 0.7});
}

static tum_shape *random_compound(uint64_t *seed) {
    tum_shape_part parts[3];
    for (int k = 0; k < 3; k++) {
        parts[k].shape = random_shape((kind)random_below(seed, PLANE), seed);
        parts[k].pose.position = v3_scale(random_direction(seed), 0.5f);
        parts[k].pose.rotation = random_rotation(seed);
    }
    tum_shape *shape = make_shape((tum_shape_def){.type = TUM_COMPOUND, .parts = parts, .part_count = 3});
    for (int k = 0; k < 3; k++) tum_shape_release(parts[k].shape);
    return shape;
}

// An L, cooked once.
static tum_shape *bracket(void) {
    static tum_shape *shape;
    if (shape) return tum_shape_retain(shape);
    static const double OUTLINE[6][2] = {{-0.1, -0.1}, {-0.1, 0.6}, {-0.5, 0.6},
                                         {-0.5, -0.5}, {0.6, -0.5}, {0.6, -0.1}};
    dv3 points[12];
    uint32_t triangles[20][3];
    uint32_t count = 0;
    for (uint32_t k = 0; k < 6; k++) {
        uint32_t next = (k + 1) % 6;
        points[k] = (dv3){OUTLINE[k][0], OUTLINE[k][1], 0.25};
        points[k + 6] = (dv3){OUTLINE[k][0], OUTLINE[k][1], -0.25};
        const uint32_t made[4][3] = {{k, k + 6, next}, {next, k + 6, next + 6}, {0, k, next}, {6, next + 6, k + 6}};
        for (uint32_t t = 0; t < (k > 0 && k < 5 ? 4u : 2u); t++, count++)
            for (int c = 0; c < 3; c++) triangles[count][c] = made[t][c];
    }
    shape = make_shape((tum_shape_def){
        .type = TUM_MESH, .points = points, .point_count = 12, .triangles = triangles[0], .triangle_count = count});
    tum_error error = {0};
    if (!tum_shape_make_solid(shape, &error)) fail_msg("%s", error.message);
    return tum_shape_retain(shape);
}

tum_shape *random_shape(kind of, uint64_t *seed) {
    double x = random_between(seed, 0.2f, 1);
    double y = random_between(seed, 0.2f, 1);
    double z = random_between(seed, 0.2f, 1);
    switch (of) {
    case SPHERE: return make_shape((tum_shape_def){.type = TUM_SPHERE, .radius = x / 2});
    case CAPSULE: return make_shape((tum_shape_def){.type = TUM_CAPSULE, .radius = x / 2, .height = x + y});
    case BOX: return random_below(seed, 5) ? make_box(x, y, z) : make_box(20 * x, y, 20 * z);
    case CYLINDER: return make_shape((tum_shape_def){.type = TUM_CYLINDER, .radius = x / 2, .height = y});
    case HULL: return random_hull(seed);
    case PLANE: return make_shape((tum_shape_def){.type = TUM_PLANE});
    case COMPOUND: return random_compound(seed);
    case SOLID_MESH: return bracket();
    default: return random_sheet(of == SURFACE, seed);
    }
}

tum_collider place(const tum_shape *shape, v3 position, quat rotation) {
    pose at = {position, rotation};
    bool solid = shape->type == TUM_MESH ? shape->solid != NULL : !tum_shape_is_static_only(shape);
    return (tum_collider){
        .shape = shape, .pose = at, .center = pose_apply(at, v3_from(shape->mass.center)), .solid = solid};
}

tum_collider shifted(tum_collider collider, v3 by) {
    collider.pose.position = v3_add(collider.pose.position, by);
    collider.center = v3_add(collider.center, by);
    return collider;
}

tum_collider moved(tum_collider c, float time) {
    quat turned = tum_quat_from_rotation_vector(v3_scale(c.turn, time));
    c.pose = (pose){v3_add(c.center, quat_rotate(turned, v3_sub(c.pose.position, c.center))),
                    quat_mul(turned, c.pose.rotation)};
    c = shifted(c, v3_scale(c.travel, time));
    c.travel = c.turn = (v3){0, 0, 0};
    return c;
}

// The hull of some points, each swept by a disc about `axis` and then by a ball. With no points, a half space.
typedef struct {
    uint32_t count;
    dv3 points[200], axis, origin;
    double disc, ball;
} convex_part;

typedef struct {
    uint32_t count;
    convex_part items[16];
} part_list;

static convex_part *add_part(part_list *all, pose at, const v3 *points, uint32_t count) {
    assert_true(all->count < 16 && count <= 200);
    convex_part *made = &all->items[all->count++];
    made->count = count;
    made->disc = made->ball = 0;
    made->axis = dv3_from(quat_rotate(at.rotation, (v3){0, 1, 0}));
    made->origin = dv3_from(at.position);
    made->axis = dv3_scale(made->axis, 1 / dv3_length(made->axis));
    for (uint32_t k = 0; k < count; k++) made->points[k] = dv3_from(pose_apply(at, points[k]));
    return made;
}

static void gather(const tum_shape *shape, pose at, bool solid, part_list *all) {
    v3 corners[3] = {{0, shape->half_height, 0}, {0, -shape->half_height, 0}};
    const tum_pieces *pieces = TUM_SHAPE_KINDS[shape->type].decomposable ? tum_shape_pieces(shape, solid) : NULL;
    if (pieces) {
        for (uint32_t k = 0; k < pieces->count; k++)
            gather(pieces->items[k].shape, pose_mul(at, pieces->items[k].pose), solid, all);
    } else if (shape->type == TUM_MESH) {
        for (uint32_t k = 0; k < shape->surface->triangle_count; k++) {
            tum_surface_corners(shape->surface, k, corners);
            add_part(all, at, corners, 3);
        }
    } else if (shape->type == TUM_HEIGHTFIELD) {
        for (uint32_t k = 0; k < 8; k++) {
            tum_heightfield_corners(shape->heightfield, k & 1, k >> 1 & 1, k >> 2, corners);
            add_part(all, at, corners, 3);
        }
    } else if (shape->convex) {
        add_part(all, at, shape->convex->vertices, shape->convex->vertex_count);
    } else {
        convex_part *made = add_part(all, at, corners, shape->type == TUM_PLANE ? 0 : 2);
        if (shape->type == TUM_CYLINDER)
            made->disc = shape->radius;
        else
            made->ball = shape->radius;
    }
}

static dv3 support(const convex_part *part, dv3 direction) {
    if (part->count == 0) return part->origin;
    dv3 best = part->points[0];
    for (uint32_t k = 1; k < part->count; k++)
        if (dv3_dot(part->points[k], direction) > dv3_dot(best, direction)) best = part->points[k];
    dv3 across = dv3_cross(dv3_cross(part->axis, direction), part->axis);
    if (part->disc > 0 && dv3_length(across) > 1e-12)
        best = dv3_add(best, dv3_scale(across, part->disc / dv3_length(across)));
    return dv3_add(best, dv3_scale(direction, part->ball / dv3_length(direction)));
}

// The gradient of the separation along n, which is the support point of a - b against n.
static dv3 gradient(const convex_part *a, const convex_part *b, dv3 n) {
    return dv3_sub(support(a, dv3_scale(n, -1)), support(b, n));
}

// The separation is concave in the direction, so the ellipsoid method finds its peak over the unit ball.
static double part_distance(const convex_part *a, const convex_part *b, double enough, dv3 *normal) {
    if (a->count == 0 || b->count == 0) {
        *normal = b->count == 0 ? b->axis : dv3_scale(a->axis, -1);
        return fmax(dv3_dot(*normal, gradient(a, b, *normal)), 0);
    }
    dv3 n = {0.01, 0.02, 0.03};
    dv3 axes[3] = {{1.1, 0, 0}, {0, 1.1, 0}, {0, 0, 1.1}};
    double best = 0;
    for (int step = 0; step < 260 && best < enough && dv3_length(n) > 1e-9; step++) {
        dv3 unit = dv3_scale(n, 1 / dv3_length(n));
        dv3 up = gradient(a, b, unit);
        if (dv3_dot(unit, up) > best) {
            best = dv3_dot(unit, up);
            *normal = unit;
        }
        if (dv3_length(n) > 1) up = dv3_scale(n, -1);
        double projection[3] = {dv3_dot(axes[0], up), dv3_dot(axes[1], up), dv3_dot(axes[2], up)};
        double length =
            sqrt(projection[0] * projection[0] + projection[1] * projection[1] + projection[2] * projection[2]);
        if (!(length > 0)) break;
        dv3 reach = {0, 0, 0};
        for (int k = 0; k < 3; k++) {
            projection[k] /= length;
            reach = dv3_add(reach, dv3_scale(axes[k], projection[k]));
        }
        n = dv3_add(n, dv3_scale(reach, 0.25));
        for (int k = 0; k < 3; k++)
            axes[k] = dv3_add(dv3_scale(axes[k], sqrt(1.125)), dv3_scale(reach, (0.75 - sqrt(1.125)) * projection[k]));
    }
    return best;
}

static part_list of_a, of_b;

static void gather_pair(const tum_collider *a, const tum_collider *b) {
    of_a.count = of_b.count = 0;
    if (a) gather(a->shape, a->pose, a->solid, &of_a);
    gather(b->shape, b->pose, b->solid, &of_b);
}

static double least_distance(v3 *normal) {
    double least = INFINITY;
    for (uint32_t i = 0; i < of_a.count; i++)
        for (uint32_t j = 0; j < of_b.count; j++) {
            dv3 n = {0, 1, 0};
            double distance = part_distance(&of_a.items[i], &of_b.items[j], least, &n);
            if (distance < least && normal) *normal = v3_from(n);
            least = fmin(least, distance);
        }
    return least;
}

double reference_distance(const tum_collider *a, const tum_collider *b, v3 *normal) {
    gather_pair(a, b);
    return least_distance(normal);
}

double reference_point_distance(v3 point, const tum_collider *b) {
    gather_pair(NULL, b);
    add_part(&of_a, POSE_IDENTITY, &point, 1);
    return least_distance(NULL);
}

double reference_separation(const tum_collider *a, const tum_collider *b, v3 normal) {
    gather_pair(a, b);
    return dv3_dot(dv3_from(normal), gradient(of_a.items, of_b.items, dv3_from(normal)));
}

double reference_depth_bound(const tum_collider *a, const tum_collider *b, uint64_t *seed) {
    dv3 best = {0, 1, 0};
    gather_pair(a, b);
    if (of_a.items[0].count == 0 || of_b.items[0].count == 0) {
        part_distance(of_a.items, of_b.items, INFINITY, &best);
        return -dv3_dot(best, gradient(of_a.items, of_b.items, best));
    }
    double least = INFINITY;
    double spread = 1;
    for (int k = 0; k < 1000; k++) {
        dv3 n = dv3_from(random_direction(seed));
        if (k > 300) {
            spread *= 0.99;
            n = dv3_add(best, dv3_scale(n, spread));
        }
        n = dv3_scale(n, 1 / dv3_length(n));
        double depth = -dv3_dot(n, gradient(of_a.items, of_b.items, n));
        if (depth < least) {
            least = depth;
            best = n;
        }
    }
    return least;
}

tum_contacts collide(const tum_collider *a, const tum_collider *b) {
    tum_contacts contacts;
    tum_collide(a, b, MARGIN, &(tum_pair_hint){0}, &contacts);
    return contacts;
}

void check_points_lie_between(const tum_collider *a, const tum_collider *b, const tum_contacts *contacts) {
    for (const tum_manifold *m = contacts->manifolds; m < contacts->manifolds + contacts->count; m++) {
        assert_near(v3_length(m->normal), 1, 1e-5);
        assert_in_range(m->count, 1, TUM_MANIFOLD_POINTS);
        for (uint32_t k = 0; k < m->count; k++) {
            v3 point = v3_add(a->center, m->points[k].arm);
            double within = 0.5f * fabsf(m->points[k].separation) + 1e-3;
            assert_near(reference_point_distance(point, a), 0, within);
            assert_near(reference_point_distance(point, b), 0, within);
        }
    }
}

float least_separation(const tum_collider *a, const tum_collider *b, const tum_contacts *contacts, float time) {
    float least = INFINITY;
    for (const tum_manifold *m = contacts->manifolds; m < contacts->manifolds + contacts->count; m++)
        for (uint32_t k = 0; k < m->count; k++) {
            v3 arm = m->points[k].arm;
            v3 motion = v3_sub(v3_add(a->travel, v3_cross(a->turn, arm)),
                               v3_add(b->travel, v3_cross(b->turn, v3_add(arm, m->offset))));
            least = f_min(least, m->points[k].separation + time * v3_dot(m->normal, motion));
        }
    return least;
}

static struct {
    kind a, b;
    uint32_t round;
    bool running;
} current;

int name_failed_pair(void **state) {
    (void)state;
    if (current.running)
        print_error("in round %u of %s against %s\n", current.round, KIND_NAMES[current.a], KIND_NAMES[current.b]);
    current.running = false;
    return 0;
}

void for_all_pairs(kind kinds, uint32_t rounds, void (*check)(tum_collider a, tum_collider b, uint64_t *seed)) {
    const char *factor = getenv("TUMBLE_TEST_ROUNDS");
    if (factor) rounds *= (uint32_t)strtoul(factor, NULL, 10);
    current.running = true;
    for (current.round = 0; current.round < rounds; current.round++)
        for (current.a = 0; current.a < kinds; current.a++)
            for (current.b = 0; current.b < kinds; current.b++) {
                if (current.a == PLANE && current.b == PLANE) continue;
                uint64_t seed = (current.round * KINDS + current.a) * KINDS + current.b;
                tum_shape *a = random_shape(current.a, &seed);
                tum_shape *b = random_shape(current.b, &seed);
                quat turn_a = random_rotation(&seed);
                quat turn_b = random_rotation(&seed);
                check(place(a, (v3){0, 0, 0}, turn_a), place(b, (v3){0, 0, 0}, turn_b), &seed);
                tum_shape_release(a);
                tum_shape_release(b);
            }
    current.running = false;
}
