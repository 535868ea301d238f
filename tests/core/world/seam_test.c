// Separate static and kinematic bodies that are laid flush act as one surface, and real edges still act.
#include <stdlib.h>

#include "tests/core/world/tiles.h"
#include "tests/core/world/trials.h"

static const v3 NONE = {0, 0, 0};

// ---- Random crossings. A smooth level floor can only push upwards, so nothing changes a body's velocity along it.

typedef struct {
    slider_kind slider;
    tile_kind tiles[2]; // as on a chess board
    double size, side, thickness, rate;
    double overlap; // as a share of a tile's side
    double stagger; // of every other row, likewise
    v3 velocity;    // over the floor
    float heading;
    bool dropped;      // it tumbles and bounces
    v3 floor_velocity; // if not zero, the tiles are kinematic
    quat floor_rotation;
    dv3 origin;
} crossing;

static double random_scale(uint64_t *seed, double low, double high) {
    return low * pow(high / low, random_between(seed, 0, 1));
}

static crossing random_crossing(uint64_t seed) {
    static const double RATES[] = {30, 60, 60, 240, 1000};
    crossing c = {.floor_rotation = QUAT_IDENTITY};
    c.slider = random_below(&seed, SLIDER_KINDS);
    c.tiles[0] = random_below(&seed, TILE_KINDS);
    c.tiles[1] = random_below(&seed, 2) ? c.tiles[0] : random_below(&seed, TILE_KINDS);
    c.size = random_scale(&seed, 0.01, 10);
    c.side = c.size * random_scale(&seed, 0.4, 8);
    c.thickness = fmax(c.side * random_scale(&seed, 0.05, 1), 0.002);
    c.rate = RATES[random_below(&seed, 5)];
    c.overlap = random_below(&seed, 4) ? 0 : 0.2;
    c.stagger = random_below(&seed, 2) ? 0 : 0.5;

    double speed = fmin(c.side * c.rate * random_scale(&seed, 0.01, 1.5), 60);
    float course = random_below(&seed, 2) ? 0 : random_between(&seed, -0.3f, 0.3f);
    c.velocity = v3_scale((v3){cosf(course), 0, sinf(course)}, (float)speed);
    c.heading = random_below(&seed, 2) ? 0 : random_between(&seed, 0, 6.3f);
    c.dropped = random_below(&seed, 4) == 0;
    if (random_below(&seed, 4) == 0 && c.tiles[0] != HEIGHTS_TILE && c.tiles[1] != HEIGHTS_TILE)
        c.floor_velocity = random_vector(&seed, (float)fmin(speed, 5));
    if (random_below(&seed, 2)) c.floor_rotation = random_rotation(&seed);
    if (random_below(&seed, 3) == 0) c.origin = dv3_from(random_vector(&seed, 1e5f));
    return c;
}

enum { TILES_CROSSED = 4 };

static void lay_floor(tum_world *world, const crossing *c) {
    tum_body_def kinds[2];
    for (int k = 0; k < 2; k++) {
        kinds[k] = with_friction(tile(c->tiles[k], c->side * (1 + c->overlap), c->thickness), 0);
        if (!v3_is_zero(c->floor_velocity)) kinds[k] = moving(kinematic(kinds[k]), c->floor_velocity, NONE);
    }
    int border = 2 + (int)(c->size / c->side);
    for (int x = -border; x <= TILES_CROSSED + border + 1; x++) {
        for (int z = -border - 1; z <= border; z++) {
            tum_body_def def = kinds[(x + z) & 1];
            def.position.x = (x + (z & 1) * c->stagger) * c->side;
            def.position.z = (z + 0.5) * c->side;
            tum_shape_retain(def.shape);
            add(world, placed(def, c->floor_rotation, c->origin));
        }
    }
    for (int k = 0; k < 2; k++) tum_shape_release(kinds[k].shape);
}

typedef struct {
    double speed_change; // along the floor, as a share of the speed, or of that from a fall by half the size
    double hop;          // as a share of the size
} crossing_errors;

// It starts on a seam that runs along its way.
static crossing_errors cross(const crossing *c) {
    tum_world *world = restless_earth();
    CONFIGURE(world, tick_rate, c->rate);
    set_gravity(world, quat_rotate(c->floor_rotation, (v3){0, -(float)GRAVITY, 0}));
    lay_floor(world, c);

    double speed = v3_length(c->velocity);
    double seconds = TILES_CROSSED * c->side / speed;
    tum_body_def def = with_friction(slider(c->slider, c->size), 0);
    def = placed(def, tum_quat_from_rotation_vector((v3){0, c->heading, 0}), (dv3){0.1 * c->side, 0, 0});
    def.velocity = v3_add(c->velocity, c->floor_velocity);
    def.restitution = 0.5f;
    if (c->dropped) {
        def.rotation = quat_mul(tum_quat_from_rotation_vector((v3){0.3f, 0, 0.4f}), def.rotation);
        def.position.y += 0.5 * c->size;
        def.velocity.y -= (float)(2 * c->size / seconds);
    }
    def = placed(def, c->floor_rotation, c->origin);
    tum_id id = add(world, def);

    crossing_errors worst = {0};
    for (int tick = 1; tick <= seconds * c->rate; tick++) {
        run(world, 1);
        tum_body_state now = state_of(world, id);
        v3 change = quat_unrotate(c->floor_rotation, v3_sub(now.velocity, def.velocity));
        double height = quat_unrotate(c->floor_rotation, dv3_relative(now.position, def.position)).y;
        worst.speed_change =
            fmax(worst.speed_change, hypotf(change.x, change.z) / fmax(speed, sqrt(GRAVITY * c->size)));
        if (!c->dropped) worst.hop = fmax(worst.hop, (height - c->floor_velocity.y * tick / c->rate) / c->size);
    }
    tum_world_destroy(world);
    return worst;
}

static void nothing_catches_on_a_smooth_tiled_floor(void **state) {
    (void)state;
    const char *factor = getenv("TUMBLE_TEST_ROUNDS");
    uint64_t rounds = (SEEKING_RACES ? 10 : 150) * (factor ? strtoul(factor, NULL, 10) : 1);
    for (uint64_t seed = 1; seed <= rounds; seed++) {
        crossing c = random_crossing(seed);
        crossing_errors worst = cross(&c);
        if (worst.speed_change > 0.01 || worst.hop > 0.005)
            fail_msg("seed %u: its speed changed by %g, and it rose by %g", (unsigned)seed, worst.speed_change,
                     worst.hop);
    }
}

// ---- Level floors, against closed forms

// `count` tiles along x, of which the first is centred on the origin.
static void lay_row(tum_world *world, tile_kind kind, int count, double pitch, float friction) {
    for (int i = 0; i < count; i++)
        add(world, placed(with_friction(tile(kind, 2, 0.5), friction), QUAT_IDENTITY, (dv3){i * pitch, 0, 0}));
}

// A body that is shoved at 6 m/s, with a friction of 0.2, stops after v^2 / (2 mu g). Destroys the world.
static void assert_stops_in_time(tum_world *world, tum_body_def def) {
    def = with_friction(moving(def, (v3){6, 0, 0}, NONE), 0.2f);
    tum_id id = add(world, def);
    run_for(world, 4);
    assert_near(state_of(world, id).position.x - def.position.x, 36 / (0.4 * GRAVITY), 0.1);
    assert_true(state_of(world, id).asleep);
    tum_world_destroy(world);
}

static void a_crate_stops_as_on_one_slab(void **state) {
    (void)state;
    for (tile_kind kind = 0; kind < TILE_KINDS; kind++) {
        tum_world *world = earth();
        lay_row(world, kind, 7, 2, 0.2f);
        assert_stops_in_time(world, slider(BOX_SLIDER, 0.6));
    }
}

static void a_crate_bridges_narrow_gaps(void **state) {
    (void)state;
    static const tile_kind KINDS[] = {BOX_TILE,         HULL_TILE,      COMPOUND_TILE,
                                      CLOSED_MESH_TILE, OPEN_MESH_TILE, HEIGHTS_TILE};
    for (size_t i = 0; i < 2 * sizeof KINDS / sizeof *KINDS; i++) {
        tum_world *world = earth();
        lay_row(world, KINDS[i / 2], 7, i % 2 ? 2.001 : 2.03, 0.2f);
        assert_stops_in_time(world, slider(BOX_SLIDER, 0.6));
    }
}

static void a_crate_crosses_tiles_far_smaller_than_itself(void **state) {
    (void)state;
    tum_world *world = earth();
    for (int x = -3; x < 50; x++)
        for (int z = -3; z <= 3; z++)
            add(world,
                placed(with_friction(tile(BOX_TILE, 0.2, 0.2), 0.2f), QUAT_IDENTITY, (dv3){0.2 * x, 0, 0.2 * z}));
    assert_stops_in_time(world, slider(BOX_SLIDER, 1));
}

static void blocks_sunk_level_with_a_plane_are_not_felt(void **state) {
    (void)state;
    for (tile_kind kind = 0; kind < TILE_KINDS; kind++) {
        tum_world *world = earth();
        add(world, fixed(with_friction(shaped((tum_shape_def){.type = TUM_PLANE}), 0.2f)));
        lay_row(world, kind, 3, 4, 0.2f);
        assert_stops_in_time(world, slider(BOX_SLIDER, 0.6));
    }
}

// The load presses the pallet further into the floor than its own weight would.
static void a_loaded_pallet_crosses_too(void **state) {
    (void)state;
    for (tile_kind kind = 0; kind < TILE_KINDS; kind++) {
        tum_world *world = earth();
        lay_row(world, kind, 7, 2, 0.2f);
        add(world, weighing(moving(at(box(0.8, 0.4, 0.8), 0, 0.5, 0), (v3){6, 0, 0}, NONE), 1000));
        assert_stops_in_time(world, weighing(at(box(1, 0.3, 1), 0, 0.15, 0), 10));
    }
}

static void a_ball_rolls_on_without_a_hop(void **state) {
    (void)state;
    for (int i = 0; i < 3 * TILE_KINDS; i++) {
        tum_world *world = earth();
        lay_row(world, (tile_kind)(i / 3), 7, 2, 0.6f);
        float radius = (float[]){0.05f, 0.2f, 0.5f}[i % 3];
        float speed = (float[]){2, 7, 13}[i % 3];
        tum_body_def def = moving(slider(BALL_SLIDER, 2 * radius), (v3){speed, 0, 0}, (v3){0, 0, -speed / radius});
        def.restitution = 0.5f;
        tum_id id = add(world, def);
        for (int tick = 0; tick < 60 * 12 / speed; tick++) {
            run(world, 1);
            assert_true(state_of(world, id).position.y < radius + 2e-4);
        }
        assert_near(state_of(world, id).velocity.x, speed, 0.005 * speed);
        tum_world_destroy(world);
    }
}

// Gravity leans towards the wall, and so presses the crate into the corner.
static void a_crate_slides_along_a_tiled_wall(void **state) {
    (void)state;
    for (int i = 0; i < 2 * TILE_KINDS; i++) {
        tum_world *world = earth();
        set_gravity(world, (v3){0, -8, -5});
        lay_row(world, (tile_kind)(i / 2), 7, 2, 0);
        quat upright = tum_quat_from_rotation_vector((v3){(float)M_PI_2, 0, 0});
        for (int x = 0; x < 7; x++)
            add(world,
                placed(with_friction(tile((tile_kind)(i / 2), 2, 0.5), 0), upright, (dv3){2 * x + 0.7, 0.5, -0.3}));
        tum_id id =
            add(world, with_friction(moving(slider(i % 2 ? BALL_SLIDER : BOX_SLIDER, 0.6), (v3){4, 0, 0}, NONE), 0));
        run_for(world, 3);
        assert_near(distance(state_of(world, id).position, (dv3){12, 0.3, 0}), 0, 0.01);
        tum_world_destroy(world);
    }
}

// ---- Hills

enum { HILL_CELLS = 8, HILL_CHUNKS = 4, HILL_SIDE = HILL_CELLS * HILL_CHUNKS };

// A square of `cells` a side, from the given cell of a gentle slope with cells of 0.5 m.
static void add_hills(tum_world *world, uint32_t from_x, uint32_t from_z, uint32_t cells) {
    float heights[(HILL_SIDE + 1) * (HILL_SIDE + 1)];
    for (uint32_t z = 0; z <= cells; z++) {
        for (uint32_t x = 0; x <= cells; x++) {
            double along = 0.5 * (from_x + x);
            double across = 0.5 * (from_z + z) - 8;
            heights[z * (cells + 1) + x] = (float)(0.1 * cos(along) - 0.15 * along + 0.02 * across * across);
        }
    }
    tum_body_def def = shaped((tum_shape_def){.type = TUM_HEIGHTFIELD,
                                              .heights = heights,
                                              .count_x = cells + 1,
                                              .count_z = cells + 1,
                                              .spacing_x = 0.5,
                                              .spacing_z = 0.5});
    add(world, fixed(with_friction(at(def, 0.5 * from_x + 0.25 * cells, 0, 0.5 * from_z + 0.25 * cells), 0)));
}

static tum_body_state after_sliding_down(slider_kind kind, uint32_t chunk_cells) {
    tum_world *world = earth();
    for (uint32_t x = 0; x < HILL_SIDE; x += chunk_cells)
        for (uint32_t z = 0; z < HILL_SIDE; z += chunk_cells) add_hills(world, x, z, chunk_cells);
    tum_body_def def = moving(with_friction(slider(kind, 0.6), 0), (v3){2, 0, 0.3f}, NONE);
    tum_id id = add(world, placed(def, QUAT_IDENTITY, (dv3){1, 0, 7.6}));
    run_for(world, 3);
    tum_body_state end = state_of(world, id);
    tum_world_destroy(world);
    return end;
}

static void hills_in_chunks_act_as_one_height_field(void **state) {
    (void)state;
    for (slider_kind kind = 0; kind < SLIDER_KINDS; kind++) {
        tum_body_state whole = after_sliding_down(kind, HILL_SIDE);
        tum_body_state chunked = after_sliding_down(kind, HILL_CELLS);
        assert_true(whole.position.x > 9);
        assert_near(distance(chunked.position, whole.position), 0, 0.1);
    }
}

// ---- Real edges

// A smooth flat slab, `size` long, that slides towards the edge of a second tile at x = 2 size.
static tum_id add_slab(tum_world *world, double size, float speed) {
    return add(world,
               with_friction(moving(at(box(size, size / 10, size), 0, size / 20, 0), (v3){speed, 0, 0}, NONE), 0));
}

static tum_id add_smooth_tile(tum_world *world, tile_kind kind, double size, double x, double y) {
    return add(world, placed(with_friction(tile(kind, 4 * size, size), 0), QUAT_IDENTITY, (dv3){x, y, 0}));
}

static void a_kerb_stops_a_slab(void **state) {
    (void)state;
    static const tile_kind KINDS[] = {BOX_TILE, COMPOUND_TILE, CLOSED_MESH_TILE};
    static const struct {
        double size, rise, rate;
    } KERBS[] = {{1, 0.01, 60},     {1, 0.001, 60},      {1, 0.002, 30}, {1, 0.001, 1000},
                 {0.05, 0.001, 30}, {0.05, 0.0005, 240}, {10, 0.005, 60}};
    for (size_t i = 0; i < 3 * sizeof KERBS / sizeof *KERBS; i++) {
        double size = KERBS[i / 3].size;
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, KERBS[i / 3].rate);
        add_smooth_tile(world, (tile_kind)(i % TILE_KINDS == DISC_TILE ? 0 : i % TILE_KINDS), size, 0, 0);
        add_smooth_tile(world, KINDS[i % 3], size, 4 * size, KERBS[i / 3].rise);
        tum_id id = add_slab(world, size, (float)(0.5 * sqrt(size)));
        run_for(world, 5 * sqrt(size));
        assert_true(state_of(world, id).position.x < 1.51 * size);
        tum_world_destroy(world);
    }
}

// It comes to rest on both edges, with its centre sqrt(r^2 - (gap / 2)^2) above them.
static void a_ball_settles_into_a_gap(void **state) {
    (void)state;
    for (int i = 0; i < 2; i++) {
        double gap = i ? 0.1 : 0.6;
        tum_world *world = earth();
        lay_row(world, BOX_TILE, 2, 2 + gap, 0.6f);
        tum_body_def def = at(ball(0.5), 1 + 0.4 * gap, 0.5, 0);
        def.angular_damping = 2;
        tum_id id = add(world, def);
        run_for(world, 6);
        assert_near(distance(state_of(world, id).position, (dv3){1 + gap / 2, sqrt(0.25 - gap * gap / 4), 0}), 0, 1e-3);
        tum_world_destroy(world);
    }
}

// The ball rests 5 mm short of the seam, so it rolls off the far tile's edge once the near tile has gone.
static void an_edge_acts_once_its_neighbour_has_gone(void **state) {
    (void)state;
    enum { REMOVED, TELEPORTED, LOWERED, FILTERED_OUT, WAYS };
    for (int i = 0; i < 2 * WAYS; i++) {
        tum_world *world = i % 2 ? earth() : restless_earth();
        tum_id near = add(world, kinematic(tile(BOX_TILE, 2, 0.5)));
        add(world, placed(tile(BOX_TILE, 2, 0.5), QUAT_IDENTITY, (dv3){2, 0, 0}));
        tum_id id = add(world, at(ball(0.5), 0.995, 0.5, 0));
        run_for(world, 2);
        assert_near(distance(state_of(world, id).position, (dv3){0.995, 0.5, 0}), 0, 1e-3);

        if (i / 2 == REMOVED) discard(world, near);
        if (i / 2 == TELEPORTED) SET_BODY(world, near, position, (dv3){0, 0, 10});
        if (i / 2 == LOWERED) SET_BODY(world, near, velocity, (v3){0, -1, 0});
        if (i / 2 == FILTERED_OUT) SET_BODY(world, near, mask, 0);
        run_for(world, 3);
        assert_true(state_of(world, id).position.y < -1);
        tum_world_destroy(world);
    }
}

// The slab can't touch the tile that lies flush with the kerb, so that hides nothing.
static void only_what_a_body_collides_with_hides_an_edge(void **state) {
    (void)state;
    for (int is_sensor = 0; is_sensor < 2; is_sensor++) {
        tum_world *world = earth();
        add_smooth_tile(world, BOX_TILE, 1, 0, 0);
        add_smooth_tile(world, BOX_TILE, 1, 4, 0.01);
        tum_body_def ghost = placed(tile(BOX_TILE, 4, 1), QUAT_IDENTITY, (dv3){0, 0.01, 0});
        ghost.sensor = is_sensor;
        ghost.mask = is_sensor ? ghost.mask : 0;
        add(world, ghost);
        tum_id id = add_slab(world, 1, 1);
        run_for(world, 3);
        assert_near(state_of(world, id).position.x, 1.5, 0.01);
        tum_world_destroy(world);
    }
}

// Gravity leans towards the landing, so the slab waits against its side until the lift is level with it.
static void a_slab_leaves_a_lift_that_stops_level(void **state) {
    (void)state;
    tum_world *world = restless_earth();
    tilt(world, 10);
    tum_id lift = add_smooth_tile(world, BOX_TILE, 1, 0, -0.05);
    add_smooth_tile(world, BOX_TILE, 1, 4, 0);
    SET_BODY(world, lift, motion, TUM_KINEMATIC);
    SET_BODY(world, lift, velocity, (v3){0, 0.025f, 0});
    tum_id id = add(world, with_friction(at(box(1, 0.1, 1), 1.5, 0, 0), 0));
    run_for(world, 1.9);
    assert_near(state_of(world, id).position.x, 1.5, 0.01);
    run_for(world, 0.1);
    SET_BODY(world, lift, velocity, NONE);
    run_for(world, 1);
    assert_near(state_of(world, id).position.x, 1.5 + GRAVITY * sin(M_PI / 18) / 2, 0.1);
    tum_world_destroy(world);
}

// ---- The rest of the engine

static void a_character_walks_over_tiles(void **state) {
    (void)state;
    for (tile_kind kind = 0; kind < TILE_KINDS; kind++) {
        tum_world *world = earth();
        lay_row(world, kind, 7, 2, 0.6f);
        tum_id id = add(world, person(0, 0, 0));
        push(world, (tum_push){.type = TUM_PUSH_WALK, .body = id, .linear = {4, 0, 0}});
        for (int tick = 1; tick <= 180; tick++) {
            run(world, 1);
            tum_body_facts facts;
            assert_true(tum_body_examine(world, id, &facts) && facts.grounded);
            assert_near(distance(state_of(world, id).position, (dv3){4.0 * tick / 60, 0.9, 0}), 0, 0.01);
        }
        tum_world_destroy(world);
    }
}

static void each_tile_gives_one_begin_from_above_and_one_end(void **state) {
    (void)state;
    for (int i = 0; i < 2 * TILE_KINDS; i++) {
        tum_world *world = earth();
        lay_row(world, (tile_kind)(i / 2), 7, 2, 0);
        tum_body_def def = with_friction(slider(i % 2 ? BALL_SLIDER : BOX_SLIDER, 0.6), 0);
        def.report_contacts = true;
        add(world, moving(def, (v3){3.7f, 0, 0}, NONE));
        uint32_t begins = 0;
        uint32_t ends = 0;
        for (int tick = 0; tick < 60 * 12 / 3.7; tick++) {
            run(world, 1);
            uint32_t count;
            const tum_event *events = tum_world_events(world, &count);
            for (const tum_event *event = events; event < events + count; event++) {
                if (event->type == TUM_CONTACT_BEGIN) {
                    assert_int_equal(event->b, ++begins);
                    assert_near(event->normal.y, 1, 1e-6);
                } else {
                    assert_int_equal(event->b, ++ends);
                }
            }
        }
        assert_int_equal(begins, 7);
        assert_int_equal(ends, 6);
        tum_world_destroy(world);
    }
}

// Enough bodies that a step is shared among threads.
static tum_world *rink(void) {
    uint64_t seed = 1;
    tum_world *world = earth();
    for (int i = 0; i < 100; i++) {
        tum_body_def def = with_friction(tile((tile_kind)(i % TILE_KINDS), 1, 0.3), 0.1f);
        if (i % TILE_KINDS == BOX_TILE) def = moving(kinematic(def), (v3){0, i % 2 ? -0.01f : 0, 0}, NONE);
        int row = i / 10;
        add(world, placed(def, QUAT_IDENTITY, (dv3){i % 10, 0, row}));
    }
    for (int i = 0; i < 196; i++) {
        v3 velocity = v3_mul(random_vector(&seed, 1), (v3){1, 0, 1});
        tum_body_def def = moving(slider((slider_kind)(i % MESH_SLIDER), 0.4), velocity, NONE);
        int row = i / 14;
        add(world, placed(def, QUAT_IDENTITY, (dv3){0.6 * (i % 14 + 1), 0, 0.6 * (row + 1)}));
    }
    return world;
}

static void threads_and_saves_change_no_bits(void **state) {
    (void)state;
    tum_world_config config = tum_default_world_config();
    config.pool = tum_pool_create(3);
    tum_world *plain = rink();
    tum_world *shared = rink();
    for (int round = 0; round < 4; round++) {
        shared = reloaded(shared, &config);
        run(plain, 5);
        run_validated(shared, 5);
        assert_int_equal(tum_world_hash(shared), tum_world_hash(plain));
    }
    tum_world_destroy(plain);
    tum_world_destroy(shared);
    tum_pool_destroy(config.pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_catches_on_a_smooth_tiled_floor),
        cmocka_unit_test(a_crate_stops_as_on_one_slab),
        cmocka_unit_test(a_crate_bridges_narrow_gaps),
        cmocka_unit_test(a_crate_crosses_tiles_far_smaller_than_itself),
        cmocka_unit_test(blocks_sunk_level_with_a_plane_are_not_felt),
        cmocka_unit_test(a_loaded_pallet_crosses_too),
        cmocka_unit_test(a_ball_rolls_on_without_a_hop),
        cmocka_unit_test(a_crate_slides_along_a_tiled_wall),
        cmocka_unit_test(hills_in_chunks_act_as_one_height_field),
        cmocka_unit_test(a_kerb_stops_a_slab),
        cmocka_unit_test(a_ball_settles_into_a_gap),
        cmocka_unit_test(an_edge_acts_once_its_neighbour_has_gone),
        cmocka_unit_test(only_what_a_body_collides_with_hides_an_edge),
        cmocka_unit_test(a_slab_leaves_a_lift_that_stops_level),
        cmocka_unit_test(a_character_walks_over_tiles),
        cmocka_unit_test(each_tile_gives_one_begin_from_above_and_one_end),
        cmocka_unit_test(threads_and_saves_change_no_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
