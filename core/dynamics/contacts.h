// The narrow phase: keeps each listed pair's contacts current, wakes what is touched, and links it all for the solver.
#pragma once
#include "core/dynamics/sim.h"

void tum_update_contacts(tum_sim *sim);
// After the bodies have moved: the begins and ends of contacts and of sensor overlaps.
void tum_report_touches(tum_sim *sim);

// Finds a pair's manifolds anew and carries its forces over to them. Safe from many threads, for different pairs.
void tum_renew_contacts(const tum_sim *sim, tum_pair *pair, uint32_t worker);
// Starts loading the parts of meshes that two pairs will read. Each pair is given as `later`, and then as `soon`.
void tum_prefetch_meshes(const tum_sim *sim, uint32_t later, uint32_t soon);
// Only `brief` and `next` are set.
tum_contact *tum_new_contact(const tum_sim *sim, bool brief, uint32_t worker);
void tum_drop_contacts(const tum_sim *sim, tum_pair *pair, uint32_t worker);
// Fills in what a contact takes from its bodies.
void tum_dress_contact(tum_contact *contact, const tum_traits *a, const tum_traits *b);
// Forgets all that the solver stored in it, and has its manifold found again.
void tum_reset_contact(tum_contact *contact);
// Drops them outside the narrow phase.
void tum_clear_contacts(tum_sim *sim, tum_pair *pair);

struct tum_contact_store *tum_contact_store_create(uint32_t width);
void tum_contact_store_destroy(struct tum_contact_store *store);

static inline size_t tum_contact_size(bool brief) {
    return brief ? offsetof(tum_contact, points[1]) : sizeof(tum_contact);
}
static inline bool tum_may_be_brief(uint32_t points, const tum_traits *a, const tum_traits *b) {
    return points == 1 && a->rolling_resistance == 0 && b->rolling_resistance == 0;
}

// A character keeps clear of all but dynamic bodies by itself, so those contacts only wake it and give events.
static inline bool tum_is_walked_past(const tum_traits *a, const tum_traits *b) {
    return a->character && (b->character || !b->dynamic);
}

// So it does of what it treads on. Nothing moves it vertically, so the solver could only squirt it out sideways.
static inline bool tum_is_trodden(const tum_traits *a, const tum_traits *b, v3 normal) {
    return a->character ? normal.y > 0.7f : b->character && normal.y < -0.7f;
}

// The least separation of any of a pair's points, or infinity.
float tum_least_separation(const tum_pair *pair);
// Closer than this, two bodies are touching.
static inline float tum_touching_gap(const tum_traits *a) { return 0.05f * a->margin; }
