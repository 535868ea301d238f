// Each row that holds the body takes a freedom out of its inverse mass matrix W (the Sherman-Morrison formula):
//     W' = W - (W j) (W j)^T / (j^T W j + compliance).
// So a slab that lies flat is as firm as the ground, one on ice only slides, and one across a ridge only rocks.
#include "core/controllers/wheel_grounds.h"

#include "core/bodies/motion.h"
#include "core/bodies/sleep.h"
#include "core/controllers/vehicle_tuning.h"

typedef struct {
    double of[TUM_FREEDOMS];
} jacobian;

static jacobian at_point(v3 arm, v3 direction) {
    v3 lever = v3_cross(arm, direction);
    return (jacobian){{direction.x, direction.y, direction.z, lever.x, lever.y, lever.z}};
}

// Returns j^T W j, and gives W j.
static double respond(const tum_inverse_mass *inverse, const jacobian *row, jacobian *response) {
    double along = 0;
    for (int i = 0; i < TUM_FREEDOMS; i++) {
        double sum = 0;
        for (int k = 0; k < TUM_FREEDOMS; k++) sum += inverse->of[i][k] * row->of[k];
        response->of[i] = sum;
        along += sum * row->of[i];
    }
    return along;
}

float tum_inverse_mass_along(const tum_inverse_mass *inverse, v3 arm, v3 direction) {
    jacobian row = at_point(arm, direction);
    return f_max((float)respond(inverse, &row, &(jacobian){0}), 0);
}

// `give` is the inverse mass of what the row holds it to.
static void hold(tum_wheel_ground *ground, jacobian row, double give) {
    jacobian response;
    double compliance = give + VEHICLE_TUNING.support_compliance * respond(&ground->free, &row, &response);
    double total = respond(&ground->held, &row, &response) + compliance;
    if (!(total > 0)) return; // a lock holds it already
    for (int i = 0; i < TUM_FREEDOMS; i++) {
        double share = response.of[i] / total;
        for (int k = 0; k < TUM_FREEDOMS; k++) ground->held.of[i][k] -= share * response.of[k];
    }
}

static void hold_across(tum_wheel_ground *ground, v3 arm, v3 axis, double give) {
    v3 across = v3_perpendicular(axis);
    hold(ground, at_point(arm, across), give);
    hold(ground, at_point(arm, v3_cross(axis, across)), give);
}

// ---- Contacts

static void hold_by_contact(tum_wheel_ground *ground, const tum_contact *contact, uint32_t side, double give,
                            bool slips) {
    float load = tum_contact_load(contact);
    ground->load += load;
    bool sticks = !slips && v3_length(contact->friction_force) < VEHICLE_TUNING.sticking * contact->friction * load;
    for (uint32_t i = 0; i < (uint32_t)contact->point_count; i++) {
        if (!(contact->force[i] > 0)) continue;
        v3 arm = side ? v3_add(contact->points[i].arm, contact->offset) : contact->points[i].arm;
        hold(ground, at_point(arm, contact->normal), give);
        if (sticks) hold_across(ground, arm, contact->normal, give);
    }
}

static v3 velocity_at(const tum_body_store *bodies, const tum_body *body, v3 arm) {
    if (!tum_is_awake(body)) return v3_splat(0);
    tum_rigid_state state = tum_rigid_state_of(bodies, body);
    return tum_point_velocity(body->props, &state, arm);
}

// One that twists as it slides has less than its limit of friction left for sliding, and so may seem to stick.
static bool is_slipping(const tum_pair_store *pairs, const tum_pair *pair, const tum_contact *contact) {
    for (uint32_t i = 0; i < (uint32_t)contact->point_count; i++) {
        v3 arm = contact->points[i].arm;
        v3 slip = v3_sub(velocity_at(pairs->bodies, tum_pair_body(pairs, pair, 0), arm),
                         velocity_at(pairs->bodies, tum_pair_body(pairs, pair, 1), v3_add(arm, contact->offset)));
        if (contact->force[i] > 0 && v3_length(v3_cross(slip, contact->normal)) > TUM_SLEEP_M_PER_S) return true;
    }
    return false;
}

// Another dynamic body holds it with its own mass at most, which is shared among the points.
static void hold_by_contacts(tum_wheel_ground *ground, const tum_pair_store *pairs, const tum_body *body) {
    FOR_EACH_PAIR(key, pairs, body) {
        const tum_pair *pair = EDGE_ITEM(pairs->all.items, key);
        const tum_body *other = tum_body_at(pairs->bodies, EDGE_OTHER_BODY(pairs->all.items, key));
        double give = tum_responds(other) ? TUM_MANIFOLD_POINTS * pair->contact_count / other->props->mass : 0;
        for (const tum_contact *contact = pair->contacts; contact; contact = contact->next)
            hold_by_contact(ground, contact, tum_edge_side(key), give, is_slipping(pairs, pair, contact));
    }
}

tum_wheel_ground tum_examine_ground(const tum_pair_store *pairs, const tum_body *body) {
    quat rotation = tum_rigid_state_of(pairs->bodies, body).rotation;
    v3 mass = body->props->inverse_mass;
    m3 inertia = tum_world_inverse_inertia(body->props, rotation);
    tum_wheel_ground ground = {.free.of = {{mass.x},
                                           {0, mass.y},
                                           {0, 0, mass.z},
                                           {0, 0, 0, inertia.x.x, inertia.x.y, inertia.x.z},
                                           {0, 0, 0, inertia.x.y, inertia.y.y, inertia.y.z},
                                           {0, 0, 0, inertia.x.z, inertia.y.z, inertia.z.z}}};
    ground.held = ground.free;
    hold_by_contacts(&ground, pairs, body);
    return ground;
}
