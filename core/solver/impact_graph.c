// The bodies and contacts of a batch or a split island, as lists that an impact can spread along.
#include "core/solver/impact_job.h"

// Bounds on the work. What is left over is stopped by the substeps, with no bounce.
enum {
    FREE_VISITS = 100000,      // to rows, in a tick
    MOST_VISITS_A_CONTACT = 8, // besides those
};

static void list_contacts(tum_impact_solver *solver, bool watched) {
    for (uint32_t i = 0; i < solver->spaces.count; i++) {
        const tum_workspace *space = solver->spaces.items[i];
        for (tum_cache_line *line = space->contacts; line < space->end;) {
            const tum_bundle_header *bundle = (tum_bundle_header *)line;
            line += contact_bundle_lines(bundle->kind, bundle->lanes);
            uint32_t picked = BUNDLE_SCALAR(bundle, watched);
            uint32_t rigid = ~(uint32_t)BUNDLE_SCALAR(bundle, yielding) & ((1u << bundle->count) - 1);
            FOR_EACH_LANE(lane, watched ? picked : ~picked & rigid) {
                if (watched) array_push(&solver->watched, solver->contacts.count);
                array_push(&solver->contacts, (tum_impact_contact){.lane = {bundle, lane}, .is_watched = watched});
            }
        }
    }
}

void tum_watch_contacts(tum_impact_solver *solver) {
    solver->is_linked = false;
    solver->number = 0;
    solver->contacts.count = 0;
    solver->watched.count = 0;
    list_contacts(solver, true);
}

static void list_bodies(tum_impact_solver *solver, tum_workspace *space) {
    for (tum_body_bundle *bundle = space->dynamic; bundle < space->dynamic + space->dynamic_count; bundle++) {
        if (!solver->bodies.count) solver->first_body = bundle->bodies;
        assert(bundle->bodies == solver->first_body + solver->bodies.count);
        for (int lane = 0; lane < LANES; lane++)
            array_push(&solver->bodies, (tum_impact_body){.bundle = bundle, .first_link = TUM_NONE});
    }
    for (tum_mechanism_group *group = space->groups; group < space->groups + space->group_count; group++) {
        for (uint32_t i = 0; i < group->topology->body_count; i++) {
            for (uint32_t lane = 0; lane < group->lane_count; lane++) {
                const tum_solver_body *body = group->bodies[i].bodies[lane];
                solver->bodies.items[body - solver->first_body].group = group;
                solver->bodies.items[body - solver->first_body].group_lane = lane;
            }
        }
    }
}

void tum_link_impact_graph(tum_impact_solver *solver) {
    solver->is_linked = true;
    solver->bodies.count = 0;
    for (uint32_t i = 0; i < solver->spaces.count; i++) list_bodies(solver, solver->spaces.items[i]);
    list_contacts(solver, false);
    solver->visits_left = FREE_VISITS + (int64_t)MOST_VISITS_A_CONTACT * solver->contacts.count;
    for (uint32_t i = 0; i < solver->contacts.count; i++) {
        tum_impact_contact *contact = &solver->contacts.items[i];
        for (int side = 0; side < 2; side++) {
            uint32_t index = index_of(solver, contact, side);
            if (index == TUM_NONE) continue;
            contact->next[side] = solver->bodies.items[index].first_link;
            solver->bodies.items[index].first_link = 2 * i + (uint32_t)side;
        }
    }
}
