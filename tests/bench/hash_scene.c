// Prints hashes to compare between processors: one for each of many cooked shapes, and one for a scene that steps
// them all with a character, a vehicle, and every kind of joint and field. The arguments are OBJ files to cook as well.
//
// Inputs are made with + - * / and square roots alone, since the C library's other functions differ by processor.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/world/world.h"

enum { BODIES = 140, FIELD_SIDE = 24, TICKS = 240 };

typedef TUM_ARRAY(tum_shape *) shape_list;

typedef struct {
    TUM_ARRAY(dv3) points;
    tum_indices triangles;
} mesh;

static tum_error error;

static void require(bool accepted) {
    if (accepted) return;
    fprintf(stderr, "hash_scene: %s\n", error.message);
    exit(1);
}

static void hash_convex(tum_archive *hasher, const tum_convex *convex) {
    tum_archive_bytes(hasher, (void *)convex->planes, convex->face_count * sizeof(tum_plane));
    tum_archive_bytes(hasher, (void *)&convex->center, sizeof convex->center);
}

static void hash_surface(tum_archive *hasher, const tum_surface *surface) {
    tum_archive_bytes(hasher, surface->vertices, surface->vertex_count * sizeof *surface->vertices);
    tum_archive_bytes(hasher, surface->corners, surface->triangle_count * sizeof *surface->corners);
    tum_archive_bytes(hasher, surface->wings, surface->triangle_count * sizeof *surface->wings);
    tum_archive_bytes(hasher, surface->active_edges, surface->triangle_count);
    tum_archive_bytes(hasher, surface->bvh.nodes, surface->bvh.node_count * sizeof *surface->bvh.nodes);
}

// Covers the bytes that a save holds, and what loading derives from them.
static uint64_t hash_cooked(tum_shape *shape) {
    tum_archive hasher = tum_archive_hasher();
    tum_shape_archive(&hasher, &shape, true);
    tum_archive_bytes(&hasher, &shape->mass, sizeof shape->mass);
    tum_archive_bytes(&hasher, &shape->repairs, sizeof shape->repairs);
    tum_archive_bytes(&hasher, &shape->bounds, sizeof shape->bounds);
    tum_archive_f32(&hasher, &shape->outer_radius);
    tum_archive_f32(&hasher, &shape->thickness);
    if (shape->convex) hash_convex(&hasher, shape->convex);
    if (shape->surface) hash_surface(&hasher, shape->surface);
    for (uint32_t i = 0; shape->solid && i < shape->solid->count; i++) {
        tum_piece *piece = &shape->solid->items[i];
        tum_archive_bytes(&hasher, &piece->bounds, sizeof piece->bounds);
        if (piece->shape->convex) hash_convex(&hasher, piece->shape->convex);
    }
    return tum_archive_finish_hash(&hasher);
}

static tum_shape *cook(const char *name, tum_shape_def def) {
    tum_shape *shape = tum_shape_create(&def, &error);
    require(shape);
    if (!tum_shape_is_static_only(shape)) require(tum_shape_make_solid(shape, &error));
    printf("%016" PRIx64 " %s\n", hash_cooked(shape), name);
    return shape;
}

// Cooks a mesh, or the hull of its points, and empties it.
static tum_shape *cook_as(const char *name, tum_shape_type type, mesh *m) {
    tum_shape_def def = {.type = type,
                         .points = m->points.items,
                         .point_count = m->points.count,
                         .triangles = m->triangles.items,
                         .triangle_count = m->triangles.count / 3};
    tum_shape *shape = cook(name, def);
    array_free(&m->points);
    array_free(&m->triangles);
    return shape;
}

static void add_triangle(mesh *m, uint32_t a, uint32_t b, uint32_t c) {
    array_push(&m->triangles, a);
    array_push(&m->triangles, b);
    array_push(&m->triangles, c);
}

static void read_face(mesh *m, char *text) {
    uint32_t first = (uint32_t)strtoul(text, &text, 10);
    uint32_t previous = (uint32_t)strtoul(text, &text, 10);
    for (uint32_t next; (next = (uint32_t)strtoul(text, &text, 10)); previous = next)
        add_triangle(m, first - 1, previous - 1, next - 1);
}

// Enough of OBJ for the example models, in single precision as the server reads them.
static mesh read_obj(const char *path) {
    FILE *file = fopen(path, "r");
    require(file || tum_fail(&error, TUM_BAD_REQUEST, "can't open %s", path));
    mesh m = {0};
    for (char line[256]; fgets(line, sizeof line, file);) {
        char *text = line + 1;
        if (!strncmp(line, "f ", 2)) read_face(&m, text);
        if (strncmp(line, "v ", 2) != 0) continue;
        dv3 *point = array_add(&m.points);
        point->x = strtof(text, &text);
        point->y = strtof(text, &text);
        point->z = strtof(text, &text);
    }
    (void)fclose(file);
    return m;
}

// Point `step` of `steps` around the unit circle in the xz plane, projected from a diamond.
static dv3 on_circle(uint32_t step, uint32_t steps) {
    double along = 4.0 * step / steps;
    double x = fabs(along - 2) - 1;
    double z = along < 2 ? 1 - fabs(x) : fabs(x) - 1;
    double length = sqrt(x * x + z * z);
    return (dv3){x / length, 0, z / length};
}

// Turns an anticlockwise loop of (radius, y) points about the y axis.
static mesh lathe(const double (*profile)[2], uint32_t count, uint32_t sides) {
    mesh m = {0};
    for (uint32_t side = 0; side < sides; side++) {
        dv3 out = on_circle(side, sides);
        uint32_t here = side * count;
        uint32_t next = (side + 1) % sides * count;
        for (uint32_t k = 0; k < count; k++) {
            array_push(&m.points, (dv3){out.x * profile[k][0], profile[k][1], out.z * profile[k][0]});
            add_triangle(&m, here + k, here + (k + 1) % count, next + (k + 1) % count);
            add_triangle(&m, here + k, next + (k + 1) % count, next + k);
        }
    }
    return m;
}

// A tilted cubic lattice, full of nearly coplanar points. With a `radius`, they are moved onto that sphere.
static mesh lattice(uint32_t side, double radius) {
    mesh m = {0};
    for (uint32_t i = 0; i < side * side * side; i++) {
        uint32_t row = i / side % side;
        uint32_t layer = i / side / side;
        dv3 p = dv3_sub((dv3){i % side + 0.5, row + 0.5, layer + 0.5}, dv3_scale((dv3){1, 1, 1}, side / 2.0));
        p = (dv3){0.6 * p.x + 0.8 * p.y, 0.6 * p.y - 0.8 * p.x, p.z};
        array_push(&m.points, dv3_scale(p, radius > 0 ? radius / dv3_length(p) : 0.7 / side));
    }
    return m;
}

// A prism with an L for its section.
static mesh bracket(void) {
    static const double OUTLINE[6][2] = {{0.3, 0.3}, {0.3, 0.9}, {0, 0.9}, {0, 0}, {0.9, 0}, {0.9, 0.3}};
    mesh m = {0};
    for (uint32_t i = 0; i < 12; i++)
        array_push(&m.points, (dv3){OUTLINE[i % 6][0], OUTLINE[i % 6][1], i < 6 ? 0 : 0.4});
    for (uint32_t i = 0; i < 6; i++) {
        uint32_t next = (i + 1) % 6;
        add_triangle(&m, i, next, next + 6);
        add_triangle(&m, i, next + 6, i + 6);
        if (i == 0 || next == 0) continue;
        add_triangle(&m, 0, next, i);
        add_triangle(&m, 6, i + 6, next + 6);
    }
    return m;
}

static void add_shape(shape_list *shapes, tum_shape *shape) { array_push(shapes, shape); }

static void add_mesh(shape_list *shapes, const char *name, tum_shape_type type, mesh m) {
    add_shape(shapes, cook_as(name, type, &m));
}

// The capsule comes first, for the character.
static void cook_convex_shapes(shape_list *shapes) {
    static const dv3 CORNERS[] = {{0.5, 0, 0}, {-0.4, 0.1, 0.3}, {0, 0.6, -0.1}, {-0.1, -0.3, -0.5}, {0.1, -0.4, 0.4}};
    static const double BARREL[][2] = {{0.3, -0.4}, {0.4, -0.1}, {0.4, 0.1}, {0.3, 0.4}};
    add_shape(shapes, cook("capsule", (tum_shape_def){.type = TUM_CAPSULE, .radius = 0.25, .height = 1}));
    add_shape(shapes, cook("sphere", (tum_shape_def){.type = TUM_SPHERE, .radius = 0.4}));
    add_shape(shapes, cook("box", (tum_shape_def){.type = TUM_BOX, .size = {0.8, 0.5, 0.6}}));
    add_shape(shapes, cook("cylinder", (tum_shape_def){.type = TUM_CYLINDER, .radius = 0.4, .height = 0.5}));
    add_shape(shapes, cook("hull of 5 points", (tum_shape_def){.type = TUM_HULL, .points = CORNERS, .point_count = 5}));
    add_mesh(shapes, "hull of a lattice", TUM_HULL, lattice(8, 0));
    add_mesh(shapes, "hull of a coarse ball", TUM_HULL, lattice(6, 0.45));
    add_mesh(shapes, "hull of a fine ball", TUM_HULL, lattice(28, 0.45));
    add_mesh(shapes, "hull of a coarse barrel", TUM_HULL, lathe(BARREL, 4, 48));
    add_mesh(shapes, "hull of a fine barrel", TUM_HULL, lathe(BARREL, 4, 2000));
}

static void cook_concave_shapes(shape_list *shapes) {
    static const double PIPE[][2] = {{0.3, -0.3}, {0.45, -0.3}, {0.45, 0.3}, {0.3, 0.3}};
    static const double CUP[][2] = {{0, -0.3}, {0.3, -0.3}, {0.5, 0.3}, {0.42, 0.3}, {0.25, -0.2}, {0, -0.2}};
    add_mesh(shapes, "bracket", TUM_MESH, bracket());
    add_mesh(shapes, "pipe", TUM_MESH, lathe(PIPE, 4, 600));
    add_mesh(shapes, "cup", TUM_MESH, lathe(CUP, 6, 40));
    mesh holed = lathe(PIPE, 4, 20);
    holed.triangles.count -= 9;
    add_mesh(shapes, "pipe with a hole to cap", TUM_MESH, holed);
    // Its parts overlap, so its mass is sampled.
    tum_shape_part parts[] = {{.shape = shapes->items[1], .pose = {{0.4f, 0, 0}, QUAT_IDENTITY}},
                              {.shape = shapes->items[6], .pose = POSE_IDENTITY},
                              {.shape = shapes->items[shapes->count - 2], .pose = {{0, 0.2f, 0}, {0.6f, 0, 0, 0.8f}}}};
    add_shape(shapes, cook("compound", (tum_shape_def){.type = TUM_COMPOUND, .parts = parts, .part_count = 3}));
}

static void cook_model(shape_list *shapes, const char *path) {
    char name[256];
    (void)snprintf(name, sizeof name, "hull of %s", path);
    add_mesh(shapes, path, TUM_MESH, read_obj(path));
    add_mesh(shapes, name, TUM_HULL, read_obj(path));
}

static void add_ground(tum_world *world) {
    float heights[FIELD_SIDE * FIELD_SIDE];
    for (int i = 0; i < FIELD_SIDE * FIELD_SIDE; i++) heights[i] = 0.05f * (float)(i * 7 % 11);
    tum_body_def def = tum_default_body();
    def.motion = TUM_STATIC;
    def.shape = cook("height field", (tum_shape_def){.type = TUM_HEIGHTFIELD,
                                                     .heights = heights,
                                                     .count_x = FIELD_SIDE,
                                                     .count_z = FIELD_SIDE,
                                                     .spacing_x = 1.5,
                                                     .spacing_z = 1.5});
    require(tum_body_create(world, &def, &error));
    tum_shape_release(def.shape);
}

static void add_bodies(tum_world *world, const shape_list *shapes) {
    for (int i = 0; i < BODIES; i++) {
        tum_body_def def = tum_default_body();
        def.shape = shapes->items[i % shapes->count];
        def.motion = i ? TUM_DYNAMIC : TUM_CHARACTER;
        def.position = (dv3){1.6 * (i & 3), 1.5 + 1.6 * (i >> 4), 1.6 * (i >> 2 & 3)};
        def.angular_velocity = (v3){(float)(i % 5), 1, (float)(i % 3)};
        def.restitution = i % 4 ? 0 : 0.5f;
        require(tum_body_create(world, &def, &error));
    }
}

// A car that drives in a circle through the others.
static void add_car(tum_world *world) {
    tum_vehicle_def vehicle = tum_default_vehicle();
    for (; vehicle.wheel_count < 4; vehicle.wheel_count++) {
        bool is_left = vehicle.wheel_count % 2;
        bool is_front = vehicle.wheel_count / 2;
        tum_wheel_def wheel = tum_default_wheel((v3){is_left ? -0.8f : 0.8f, -0.3f, is_front ? -1.3f : 1.3f}, 0.4f);
        wheel.steer = is_front ? 0.5f : 0;
        wheel.drive = true;
        vehicle.wheels[vehicle.wheel_count] = wheel;
    }
    tum_body_def def = tum_default_body();
    def.shape = cook("chassis", (tum_shape_def){.type = TUM_BOX, .size = {1.6, 0.5, 4}});
    def.position = (dv3){4, 1.5, 11};
    def.vehicle = &vehicle;
    tum_push drive = {.type = TUM_PUSH_DRIVE, .controls = {.throttle = 1, .steer = 0.2f}};
    drive.body = tum_body_create(world, &def, &error);
    require(drive.body && tum_world_push(world, &drive, &error));
    tum_shape_release(def.shape);
}

int main(int argc, char **argv) {
    shape_list shapes = {0};
    cook_convex_shapes(&shapes);
    cook_concave_shapes(&shapes);
    for (int i = 1; i < argc; i++) cook_model(&shapes, argv[i]);

    tum_world_config config = tum_default_world_config();
    config.pool = tum_pool_create(1);
    tum_world *world = tum_world_create(&config);
    tum_settings settings = *tum_world_settings(world);
    settings.mutual_gravity = 1e-4;
    require(tum_world_configure(world, &settings, &error));
    add_ground(world);
    add_bodies(world, &shapes);
    add_car(world);
    for (uint32_t i = 0; i < shapes.count; i++) tum_shape_release(shapes.items[i]);
    array_free(&shapes);
    for (tum_id i = 0; i < 2 * TUM_JOINT_TYPES; i++) {
        tum_joint_def joint = {
            .type = i % TUM_JOINT_TYPES, .a = 34 + 2 * i, .b = 35 + 2 * i, .has_axis = true, .axis = {1, 0, 1}};
        if (i >= TUM_JOINT_TYPES && joint.type != TUM_FIXED)
            joint.options = (tum_joint_options){.has_limits = true, .high = 2, .has_spring = true, .spring_hertz = 2};
        require(tum_joint_create(world, &joint, &error));
    }
    require(tum_world_push(world, &(tum_push){.type = TUM_PUSH_WALK, .body = 2, .linear = {1, 0, 1}}, &error));
    for (int tick = 0; tick < TICKS; tick++) {
        if (tick == TICKS / 2) tum_world_explode(world, (dv3){2, 0, 2}, 5, 800);
        tum_world_step(world);
    }
    printf("%016" PRIx64 " the stepped scene, with %u contacts\n", tum_world_hash(world),
           tum_world_statistics(world).contacts);
    tum_world_destroy(world);
    tum_pool_destroy(config.pool);
    return 0;
}
