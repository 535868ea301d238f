#include "core/dynamics/attraction.h"

#include "core/dynamics/bodies.h"

void tum_attraction_free(tum_attraction *field) {
    array_free(&field->attractors);
    array_free(&field->points);
    array_free(&field->clusters);
    tum_tree_free(&field->tree);
}

static void gather_attractors(const tum_sim *sim, tum_attraction *field) {
    field->attractors.count = field->points.count = 0;
    tum_tree_clear(&field->tree);
    for (uint32_t slot = 0; slot < sim->awake; slot++) {
        const tum_body *body = &sim->bodies.items[tum_body_in(sim, slot)];
        if (body->traits->def.motion != TUM_DYNAMIC) continue;
        tum_kinetics now = tum_kinetics_of(sim, body);
        dv3 at = dv3_add(now.center, dv3_scale(dv3_from(now.velocity), sim->tick_s / 2));
        array_push(&field->attractors,
                   (tum_attractor){.at = at,
                                   .pull = (float)(sim->settings.mutual_gravity * body->traits->mass),
                                   .core = body->traits->thickness / 2,
                                   .body = tum_body_in(sim, slot)});
        v3 point = dv3_relative(at, field->attractors.items[0].at);
        array_push(&field->points, (tum_proxy){.box = {point, point}});
        tum_tree_add(&field->tree, field->points.items, field->points.count - 1);
    }
    tum_tree_settle(&field->tree, field->points.items, NULL);
}

static tum_cluster child_of(const tum_attraction *field, const tum_tree_node *node, uint32_t lane) {
    if (node->branches >> lane & 1) return field->clusters.items[node->child[lane]];
    const tum_attractor *one = &field->attractors.items[node->child[lane]];
    return (tum_cluster){.at = one->at, .pull = one->pull + 1e-300, .reach = one->core};
}

// A freshly built tree has every node before its children.
static void sum_clusters(tum_attraction *field) {
    array_resize(&field->clusters, field->tree.nodes.count);
    for (uint32_t index = field->tree.nodes.count; index-- > 0;) {
        const tum_tree_node *node = &field->tree.nodes.items[index];
        tum_cluster children[LANES], sum = {0};
        uint32_t count = 0;
        FOR_EACH_LANE(lane, node->leaves | node->branches) children[count++] = child_of(field, node, lane);
        for (uint32_t i = 0; i < count; i++) sum.pull += children[i].pull;
        for (uint32_t i = 0; i < count; i++)
            sum.at = dv3_add(sum.at, dv3_scale(children[i].at, children[i].pull / sum.pull));
        for (uint32_t i = 0; i < count; i++) {
            v3 d = dv3_relative(children[i].at, sum.at);
            float share = (float)(children[i].pull / sum.pull),
                  products[6] = {d.x * d.x, d.y * d.y, d.z * d.z, d.x * d.y, d.x * d.z, d.y * d.z};
            for (int k = 0; k < 6; k++) sum.moment[k] += share * (children[i].moment[k] + products[k]);
            sum.reach = f_max(sum.reach, v3_length(d) + children[i].reach);
        }
        field->clusters.items[index] = sum;
    }
}

void tum_attract(tum_sim *sim, tum_attraction *field) {
    if (sim->settings.mutual_gravity == 0) return;
    gather_attractors(sim, field);
    sum_clusters(field);
    tum_parallel_for(sim->pool, (field->attractors.count + TUM_GROUP - 1) / TUM_GROUP,
                     TUM_PICK(sim->avx2, tum_attract_group), field);
    for (uint32_t i = 0; i < field->attractors.count; i++) {
        tum_body *body = &sim->bodies.items[field->attractors.items[i].body];
        tum_accelerate(sim, body, field->attractors.items[i].acceleration);
    }
}
