// What is near a character, and sweeps of its capsule against that. Positions are of its centre, relative to where that
// was as the tick began, and the other bodies are where they were then.
#pragma once
#include "core/contacts/pairs.h"
#include "core/controllers/immersion.h"

#define UP ((v3){0, 1, 0})
#define DOWN ((v3){0, -1, 0})

enum { TUM_MOST_SLIDES = 4 }; // surfaces that one move may slide along in turn

// A face that a character can't get clear of, in its body's principal frame. See character_crushing.h.
typedef struct {
    tum_id body;
    v3 normal;
    float offset; // m: from the body's centre, along that
} tum_crushing_face;

enum { TUM_MOST_CRUSHING_FACES = 6 };

typedef struct {
    uint32_t count;
    tum_crushing_face faces[TUM_MOST_CRUSHING_FACES];
} tum_crushers;

// What all characters' plans share.
typedef struct {
    tum_pair_store *pairs;
    tum_ranking nearby;        // by id: the bodies that the present character may meet
    tum_indices spiral_places; // by body, for characters that are yet to leave a stack in this step; otherwise 0
    uint64_t bodies_tried;     // a measure of work, which is not saved
    tum_immersion_scratch immersion;
} tum_character_scene;

// One character, while its tick is planned.
typedef struct {
    tum_character_scene *scene;
    tum_body_store *bodies;
    uint32_t index;
    const tum_body_properties *props;
    float dt;
    dv3 origin;
    tum_collider self;
    float skin;     // m: the gap that it keeps
    float least_up; // the cosine of the steepest slope that it can stand on

    // What sweeps leave out or allow for.
    tum_crushers *crushers;
    uint32_t ignored;  // a body, or TUM_NONE
    bool is_trapped;   // among static bodies, which it then leaves as it does pushers
    bool still_only;   // it passes through kinematic bodies that are moving
    bool scenery_only; // it passes through all that is dynamic
    bool is_carried;   // this move is its ground's, which other kinematic bodies may share

    // What the last search found.
    float reach;              // m: how far it looked
    uint32_t characters_near; // by their fat AABBs
    uint32_t stacked;         // those of them whose centres are within it
} tum_mover;

typedef struct {
    uint32_t body;  // TUM_NONE for a miss
    float distance; // that leaves the skin clear; negative if it is not clear now
    v3 point, normal;
} tum_mover_hit;

static inline v3 horizontal(v3 a) { return (v3){a.x, 0, a.z}; }
static inline bool tum_is_character(const tum_body *body) { return body->props->def.motion == TUM_CHARACTER; }

static inline tum_body *tum_nearby_body(const tum_mover *m, uint32_t i) {
    return tum_body_at(m->bodies, m->scene->nearby.items[i].item);
}

static inline bool tum_is_crushed_by(const tum_mover *m, const tum_body *other) {
    for (uint32_t i = 0; i < m->crushers->count; i++)
        if (m->crushers->faces[i].body == other->id) return true;
    return false;
}

// The height of its lowest point.
static inline float tum_foot_height(const tum_mover *m, v3 at) {
    return at.y + m->self.pose.position.y + m->self.shape->bounds.low.y;
}

// Fills the scene's `nearby` with the bodies of `kinds` that it may meet within `reach`.
void tum_find_nearby(tum_mover *m, float reach, uint32_t kinds);
// Whether another character's centre is within it.
bool tum_is_stacked(const tum_mover *m, const tum_body *other);

tum_collider tum_mover_at(const tum_mover *m, v3 at);
tum_collider tum_obstacle(const tum_mover *m, uint32_t index);
// Of the part of a body that is at `point`.
v3 tum_velocity_at(const tum_mover *m, uint32_t index, v3 point);

// The first of the nearby bodies that it would come within its skin of. `direction` is a unit vector.
tum_mover_hit tum_sweep_mover(const tum_mover *m, v3 from, v3 direction, float distance);
