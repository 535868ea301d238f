#include "core/controllers/character_swimming.h"

static const float SWIMMER_KG_PER_M3 = 800; // so a fifth of it is out of water
static const float TREADING_PER_S = 5;      // as it floats: about critical damping for a person's height
static const float SWIMMING_LIFT = 0.75f;   // of its weight: with less than this it wades
static const float HEAD_UNDER = 0.95f;      // of its volume
static const float SURFACED = 0.85f;        // likewise: an upward stroke fades out by here
static const float LEAPING_M_PER_S = 1;
static const float RESTING_LIFT = 2e-3f; // of its weight, over or under
static const float RESTING_M_PER_S = 0.01f;

// A player's stroke and walk share its `max_speed`.
static void cap_speed(tum_character_input *input) {
    float speed = v3_length((v3){input->velocity.x, input->stroke, input->velocity.z});
    if (!(speed > input->max_speed)) return;
    input->stroke *= input->max_speed / speed;
    input->velocity = v3_scale(input->velocity, input->max_speed / speed);
}

float tum_swim(const tum_mover *m, tum_character *character, tum_character_input *input, float gravity) {
    tum_immersion wet = tum_measure_immersion(m->scene->pairs, m->index, 0, &m->scene->immersion);
    if (!(wet.mass > 0)) return gravity;
    float lift = (float)(wet.mass / m->props->shape->mass.volume) / SWIMMER_KG_PER_M3;
    bool swims = lift > SWIMMING_LIFT;

    v3 through = v3_sub(character->free_velocity, wet.flow);
    bool is_leaping = through.y > LEAPING_M_PER_S && lift < 1;
    float kept = 1 / (1 + TREADING_PER_S * lift * m->dt);
    through = v3_mul(through, (v3){kept, is_leaping ? 1 : kept, kept});
    // In a dense fluid the lift is too stiff to take all at once.
    gravity *= (1 - lift) * (lift > 1 ? kept : 1);

    if (swims && input->jump > 0 && wet.share < HEAD_UNDER && !character->grounded && through.y < LEAPING_M_PER_S) {
        through.y = input->jump;
    } else if (swims && (input->stroke < 0 || (input->stroke > 0 && wet.share > SURFACED))) {
        cap_speed(input);
        through.y = input->stroke * (input->stroke < 0 ? 1 : (wet.share - SURFACED) / (1 - SURFACED));
        gravity = 0;
    } else if (fabsf(1 - lift) < RESTING_LIFT && v3_length(through) < RESTING_M_PER_S) {
        through = v3_splat(0);
        gravity = 0;
    }
    character->free_velocity = v3_add(wet.flow, through);
    return gravity;
}
