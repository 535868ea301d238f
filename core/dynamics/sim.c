#include "core/dynamics/contacts.h"
#include "core/dynamics/graph.h"
#include "core/dynamics/pairs.h"
#include "core/dynamics/solver/solver.h"

void tum_sim_init(tum_sim *sim, uint32_t width, bool avx2) {
    *sim = (tum_sim){.settings = tum_default_settings(),
                     .avx2 = avx2,
                     .search = tum_search_create(),
                     .contact_store = tum_contact_store_create(width),
                     .graph = tum_graph_create(),
                     .solver = tum_solver_create(width)};
    sim->tick_s = (float)(1 / sim->settings.tick_rate);
}

void tum_sim_free(tum_sim *sim) {
    for (uint32_t i = 0; i < sim->shards.count; i++) {
        free(sim->shards.items[i]->drive);
        free(sim->shards.items[i]->bounds);
        free(sim->shards.items[i]);
    }
    for (int tree = 0; tree < TUM_TREES; tree++) tum_tree_free(&sim->trees[tree]);
    tum_traits_store_free(&sim->traits);
    tum_search_destroy(sim->search);
    tum_contact_store_destroy(sim->contact_store);
    tum_graph_destroy(sim->graph);
    tum_solver_destroy(sim->solver);
    void *arrays[] = {sim->bodies.items,     sim->vacant_bodies.items, sim->shards.items,
                      sim->proxies.items,    sim->searched.items,      sim->fresh.items,
                      sim->pairs.items,      sim->vacant_pairs.items,  sim->listed_pairs.items,
                      sim->joints.items,     sim->vacant_joints.items, sim->awake_joints.items,
                      sim->events.items,     sim->slept.items,         sim->broken.items,
                      sim->overtakers.items, sim->waking.items,        sim->spiral_places.items};
    for (size_t i = 0; i < TUM_COUNT_OF(arrays); i++) free(arrays[i]);
}
