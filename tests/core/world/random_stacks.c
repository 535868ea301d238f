// Stacks that stand whatever their masses: each body's weight, and all that it carries, falls well within its support.
#include "tests/core/world/random_parts.h"

typedef struct {
    scene_draft *draft;
    tum_shape *shape;
    double height; // of each layer
    uint32_t layers;
    enum { HEAVY_TOP, HEAVIER_UPWARDS, ANY_MASSES } masses;
} stack;

// `x` and `z` are in units of the scene's size. Each body is laid up to 1% of that off its place.
static tum_body_def *lay(const stack *pile, double x, uint32_t layer, double z) {
    scene_draft *draft = pile->draft;
    tum_body_def *body = draft_body(draft, pile->shape);
    x += uniform(draft, -0.01, 0.01);
    z += uniform(draft, -0.01, 0.01);
    body->position = (dv3){x * draft->scene.size, (layer + 0.5) * pile->height, z * draft->scene.size};
    if (pile->masses == HEAVY_TOP) body->mass = mass_at(draft, layer + 1 == pile->layers);
    if (pile->masses == HEAVIER_UPWARDS) body->mass = mass_at(draft, (layer + 1.0) / pile->layers);
    return body;
}

static void turn_about_y(tum_body_def *body, double angle) { *body = turned(*body, (v3){0, (float)angle, 0}); }

static void lay_towers(stack *pile) {
    scene_draft *draft = pile->draft;
    double size = draft->scene.size;
    switch (pick(draft, 0, 2)) {
    case 0: pile->shape = box(size, pile->height, size).shape; break;
    case 1: pile->shape = prism_hull(pick(draft, 5, 8), size / 2, pile->height); break;
    default:
        pile->shape = shaped((tum_shape_def){.type = TUM_CYLINDER, .radius = size / 2, .height = pile->height}).shape;
    }
    pile->layers = u32_min(draft->count, pick(draft, 2, 15));
    uint32_t towers = draft->count / pile->layers;
    uint32_t side = (uint32_t)ceil(sqrt(towers));
    double twist = chance(draft, 0.5) ? M_PI : 0;
    for (uint32_t tower = 0; tower < towers; tower++) {
        uint32_t row = tower / side;
        for (uint32_t layer = 0; layer < pile->layers; layer++) {
            tum_body_def *body = lay(pile, 1.5 * (tower % side), layer, 1.5 * row);
            turn_about_y(body, uniform(draft, 0, twist));
        }
    }
}

// Pairs of planks, each pair across the one below.
static void lay_cribs(stack *pile) {
    scene_draft *draft = pile->draft;
    double size = draft->scene.size;
    pile->height /= 3;
    pile->shape = box(size, pile->height, size / 4).shape;
    pile->layers = u32_min(draft->count / 2, pick(draft, 2, 16));
    uint32_t cribs = draft->count / (2 * pile->layers);
    uint32_t side = (uint32_t)ceil(sqrt(cribs));
    for (uint32_t crib = 0; crib < cribs; crib++) {
        uint32_t row = crib / side;
        for (uint32_t plank = 0; plank < 2 * pile->layers; plank++) {
            uint32_t layer = plank / 2;
            double offset = plank % 2 ? 0.3 : -0.3;
            dv3 shift = layer % 2 ? (dv3){offset, 0, 0} : (dv3){0, 0, offset};
            tum_body_def *body = lay(pile, 1.5 * (crib % side) + shift.x, layer, 1.5 * row + shift.z);
            turn_about_y(body, layer % 2 * M_PI / 2);
        }
    }
}

static uint32_t bricks_in(uint32_t base, uint32_t layers, bool is_wall) {
    uint32_t count = 0;
    for (uint32_t side = base; side > base - layers; side--) count += is_wall ? side : side * side;
    return count;
}

// Each layer is a brick shorter than the one below, so that every brick rests on two, or on four.
static void lay_bricks(stack *pile, bool is_wall) {
    scene_draft *draft = pile->draft;
    double size = draft->scene.size;
    pile->shape = box(size, pile->height, size).shape;
    uint32_t most_layers = chance(draft, 0.5) ? 60 : pick(draft, 2, 8);
    uint32_t base = 1;
    while (bricks_in(base + 1, u32_min(base + 1, most_layers), is_wall) <= draft->count) base++;
    pile->layers = u32_min(base, most_layers);
    const double pitch = 1.03;
    for (uint32_t layer = 0; layer < pile->layers; layer++) {
        uint32_t side = base - layer;
        uint32_t rows = is_wall ? 1 : side;
        for (uint32_t z = 0; z < rows; z++)
            for (uint32_t x = 0; x < side; x++) lay(pile, pitch * (x - side / 2.0), layer, pitch * (z - rows / 2.0));
    }
}

double draft_stack(scene_draft *draft) {
    stack pile = {.draft = draft};
    pile.height = draft->scene.size * (chance(draft, 0.5) ? 1 : uniform(draft, 0.4, 1));
    pile.masses = pick(draft, HEAVY_TOP, ANY_MASSES);
    uint32_t layout = draft->count < 5 ? 0 : pick(draft, 0, 3);
    switch (layout) {
    case 0: lay_towers(&pile); break;
    case 1: lay_cribs(&pile); break;
    default: lay_bricks(&pile, layout == 2);
    }
    tum_shape_release(pile.shape);
    return pile.layers * pile.height;
}
