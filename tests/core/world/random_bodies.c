// The shapes and bodies of random scenes.
#include "core/base/limits.h"
#include "tests/core/world/random_parts.h"

#define SHORTEST_BODY 0.01 // m

dv3 random_unit(scene_draft *draft) {
    double y = uniform(draft, -1, 1);
    double angle = uniform(draft, 0, 2 * M_PI);
    double across = sqrt(1 - y * y);
    return (dv3){across * cos(angle), y, across * sin(angle)};
}

// ---- Shapes

static tum_shape *cook(tum_shape_def def) { return shaped(def).shape; }

tum_shape *prism_hull(uint32_t sides, double radius, double height) {
    dv3 points[32];
    assert_true(sides >= 3 && sides <= 16);
    for (uint32_t i = 0; i < 2 * sides; i++) {
        double angle = 2 * M_PI * (i % sides) / sides;
        points[i] = (dv3){radius * cos(angle), i < sides ? -height / 2 : height / 2, radius * sin(angle)};
    }
    return cook((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = 2 * sides});
}

// Points on an ellipsoid. The first six are its poles, so that it can't come out flat.
static tum_shape *random_rock(scene_draft *draft, dv3 size) {
    dv3 points[14] = {{1, 0, 0}, {-1, 0, 0}, {0, 1, 0}, {0, -1, 0}, {0, 0, 1}, {0, 0, -1}};
    uint32_t count = pick(draft, 6, 14);
    for (uint32_t i = 6; i < count; i++) points[i] = random_unit(draft);
    return cook(
        (tum_shape_def){.type = TUM_HULL, .points = points, .point_count = count, .scale = dv3_scale(size, 0.5)});
}

// A concave mesh: the letter L, extruded along z.
static tum_shape *angle_bracket(dv3 size) {
    enum { CORNERS = 6 };
    // Anticlockwise from the inner corner, from which all the others can be seen.
    static const double OUTLINE[CORNERS][2] = {{0, 0}, {0, 0.5}, {-0.5, 0.5}, {-0.5, -0.5}, {0.5, -0.5}, {0.5, 0}};
    dv3 points[2 * CORNERS];
    uint32_t triangles[12 * CORNERS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < CORNERS; i++) {
        points[i] = (dv3){OUTLINE[i][0], OUTLINE[i][1], 0.5};
        points[i + CORNERS] = (dv3){OUTLINE[i][0], OUTLINE[i][1], -0.5};
        uint32_t next = (i + 1) % CORNERS;
        const uint32_t side_and_caps[12] = {i, i + CORNERS, next, next,    i + CORNERS,    next + CORNERS,
                                            0, i,           next, CORNERS, next + CORNERS, i + CORNERS};
        int corners = i > 0 && next > 0 ? 12 : 6;
        for (int k = 0; k < corners; k++) triangles[count++] = side_and_caps[k];
    }
    return cook((tum_shape_def){.type = TUM_MESH,
                                .points = points,
                                .point_count = 2 * CORNERS,
                                .triangles = triangles,
                                .triangle_count = count / 3,
                                .scale = size});
}

// A handle along y with a head, so that its centre of mass is not at its origin.
static tum_shape *random_mallet(scene_draft *draft, double length) {
    double head = length * uniform(draft, 0.3, 0.45);
    double width = length * uniform(draft, 0.15, 0.25);
    tum_shape_part parts[2] = {{.pose = POSE_IDENTITY}, {.pose = POSE_IDENTITY}};
    parts[0].shape = box(width, length - head, width).shape;
    parts[0].pose.position.y = (float)(-head / 2);
    parts[1].shape = chance(draft, 0.5) ? ball(head / 2).shape : box(1.5 * head, head, head).shape;
    parts[1].pose.position.y = (float)((length - head) / 2);
    tum_shape *shape = cook((tum_shape_def){.type = TUM_COMPOUND, .parts = parts, .part_count = 2});
    for (int i = 0; i < 2; i++) tum_shape_release(parts[i].shape);
    return shape;
}

static tum_shape *random_solid(scene_draft *draft, tum_shape_type type, double length) {
    double width = length * log_uniform(draft, 0.2, 1);
    double depth = length * log_uniform(draft, 0.2, 1);
    switch (type) {
    case TUM_SPHERE: return ball(length / 2).shape;
    case TUM_CAPSULE: return capsule(fmax(0.4 * width, TUM_MIN_SIZE), length).shape;
    case TUM_BOX: return box(width, length, depth).shape;
    case TUM_CYLINDER:
        if (chance(draft, 0.5)) return cook((tum_shape_def){.type = type, .radius = length / 2, .height = width});
        return cook((tum_shape_def){.type = type, .radius = width / 2, .height = length});
    case TUM_HULL: return random_rock(draft, (dv3){(length + width) / 2, length, depth});
    case TUM_MESH: return angle_bracket((dv3){(length + width) / 2, length, depth});
    default: return random_mallet(draft, length);
    }
}

void fill_palette(scene_draft *draft, bool only_spheres) {
    static const tum_shape_type TYPES[] = {TUM_SPHERE,   TUM_SPHERE, TUM_CAPSULE, TUM_CAPSULE, TUM_BOX,
                                           TUM_BOX,      TUM_BOX,    TUM_HULL,    TUM_HULL,    TUM_CYLINDER,
                                           TUM_CYLINDER, TUM_MESH,   TUM_COMPOUND};
    double size = draft->scene.size;
    double spread = chance(draft, 0.15) ? 10 : 2;
    draft->palette_count = pick(draft, 1, PALETTE_SHAPES);
    for (uint32_t i = 0; i < draft->palette_count; i++) {
        tum_shape_type type = TYPES[random_below(&draft->seed, sizeof TYPES / sizeof *TYPES)];
        double length = i == 0 ? size : log_uniform(draft, fmax(size / spread, SHORTEST_BODY), size);
        draft->palette[i] = random_solid(draft, only_spheres ? TUM_SPHERE : type, length);
    }
}

double bounding_radius(const tum_shape *shape) { return shape->outer_radius + dv3_length(shape->mass.center); }

static bool can_roll(const tum_shape *shape) {
    if (shape->type != TUM_COMPOUND) return TUM_SHAPE_KINDS[shape->type].rounded || shape->type == TUM_CYLINDER;
    for (uint32_t i = 0; i < shape->pieces->count; i++)
        if (can_roll(shape->pieces->items[i].shape)) return true;
    return false;
}

// ---- Dynamic bodies

double mass_at(const scene_draft *draft, double share) {
    double lightest = 50 * pow(draft->scene.size, 3);
    return lightest * pow(draft->ratio, share);
}

tum_body_def *draft_body(scene_draft *draft, tum_shape *shape) {
    random_scene *scene = &draft->scene;
    assert_true(scene->body_count == scene->dynamic_count && scene->body_count < draft->count);
    tum_body_def *body = &scene->bodies[scene->body_count++];
    scene->dynamic_count++;
    double share = uniform(draft, 0, 1);
    *body = tum_default_body();
    body->shape = tum_shape_retain(shape);
    body->mass = mass_at(draft, draft->two_masses ? round(share) : share);
    body->friction = draft->friction;
    body->restitution = draft->restitution;
    body->rolling_resistance = can_roll(shape) ? draft->rolling_resistance : 0;
    return body;
}

tum_body_def *draft_random_body(scene_draft *draft) {
    tum_body_def *body = draft_body(draft, draft->palette[random_below(&draft->seed, draft->palette_count)]);
    body->rotation = random_rotation(&draft->seed);
    return body;
}

// ---- Static bodies

static void draft_static(scene_draft *draft, tum_body_def body) {
    body.friction = draft->friction;
    draft->scene.bodies[draft->scene.body_count++] = fixed(body);
}

enum { FLOOR_POINTS = 7 }; // along each side

static tum_body_def floor_mesh(const float *heights, double spacing) {
    dv3 points[FLOOR_POINTS * FLOOR_POINTS];
    uint32_t triangles[6 * FLOOR_POINTS * FLOOR_POINTS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < FLOOR_POINTS * FLOOR_POINTS; i++) {
        uint32_t x = i % FLOOR_POINTS;
        uint32_t z = i / FLOOR_POINTS;
        double middle = (FLOOR_POINTS - 1) / 2.0;
        points[i] = (dv3){(x - middle) * spacing, heights[i], (z - middle) * spacing};
        if (x == FLOOR_POINTS - 1 || z == FLOOR_POINTS - 1) continue;
        const uint32_t corners[6] = {i, i + FLOOR_POINTS, i + 1, i + 1, i + FLOOR_POINTS, i + FLOOR_POINTS + 1};
        for (int k = 0; k < 6; k++) triangles[count++] = corners[k];
    }
    return shaped((tum_shape_def){.type = TUM_MESH,
                                  .points = points,
                                  .point_count = FLOOR_POINTS * FLOOR_POINTS,
                                  .triangles = triangles,
                                  .triangle_count = count / 3});
}

// A plane, a box, a mesh or a height field. The last two have hollows up to `depth` deep.
static void draft_ground(scene_draft *draft, double half_width, double depth) {
    double spacing = 2 * half_width / (FLOOR_POINTS - 1);
    float heights[FLOOR_POINTS * FLOOR_POINTS];
    for (int i = 0; i < FLOOR_POINTS * FLOOR_POINTS; i++) heights[i] = (float)uniform(draft, -depth, 0);
    double size = draft->scene.size;
    draft->scene.has_floor = true;
    switch (pick(draft, 0, 3)) {
    case 0: draft_static(draft, shaped((tum_shape_def){.type = TUM_PLANE})); break;
    case 1: draft_static(draft, at(box(2 * half_width, 2 * size, 2 * half_width), 0, -size, 0)); break;
    case 2: draft_static(draft, floor_mesh(heights, spacing)); break;
    default:
        draft_static(draft, shaped((tum_shape_def){.type = TUM_HEIGHTFIELD,
                                                   .heights = heights,
                                                   .count_x = FLOOR_POINTS,
                                                   .count_z = FLOOR_POINTS,
                                                   .spacing_x = spacing,
                                                   .spacing_z = spacing}));
    }
}

void draft_floor(scene_draft *draft, double half_width) { draft_ground(draft, half_width, 0); }

void draft_bin(scene_draft *draft, double half_width, double height, bool may_be_bumpy) {
    double wall = 2 * draft->scene.size;
    double outer = half_width + wall;
    double depth = may_be_bumpy && chance(draft, 0.5) ? 0.05 * outer : 0;
    draft_ground(draft, outer, depth);

    double tall = height + 2 * (wall + depth);
    for (int side = -1; side <= 1; side += 2) {
        double middle = side * (half_width + wall / 2);
        draft_static(draft, at(box(wall, tall, 2 * outer), middle, height / 2, 0));
        draft_static(draft, at(box(2 * outer, tall, wall), 0, height / 2, middle));
    }
    draft_static(draft, at(box(2 * outer, wall, 2 * outer), 0, height + wall / 2, 0));
    draft->scene.has_bin = true;
    draft->scene.bin = (dbox){.low = {-half_width, -depth, -half_width}, .high = {half_width, height, half_width}};
}
