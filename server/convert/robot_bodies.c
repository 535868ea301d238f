// The bodies of a robot's links, and their masses.
#include "server/convert/robot_plan.h"

// A body must have mass. One that stands for a link with none gets this share of the mass and the inertia of the
// heaviest link that it carries: too little to change the motion, and enough for the solver's single precision.
#define PLACEHOLDER_SHARE 1e-4
// And it must have a shape.
#define PLACEHOLDER_RADIUS 0.005 // m

static bool is_host(const tum_robot_plan *plan, uint32_t link) { return plan->links[link].host == link; }

static bool has_usable_inertia(const tum_urdf_link *link) {
    dv3 moments;
    quat axes;
    tum_principal_axes(link->inertia, &moments, &axes);
    double most = fmax(moments.x, fmax(moments.y, moments.z));
    return link->mass >= TUM_MIN_MASS && most >= 1e-14 && fmin(moments.x, fmin(moments.y, moments.z)) > -1e-6 * most;
}

// A thin rod's moment about its axis is given as 0, and a body's must be more, also once it has been rounded.
static json_t *inertia_definition(const tum_urdf_link *link) {
    const double *given = link->inertia;
    dv3 moments;
    quat axes;
    tum_principal_axes(given, &moments, &axes);
    double trace = given[0] + given[4] + given[8];
    double added = fmax(0, 1e-6 * trace - fmin(moments.x, fmin(moments.y, moments.z)));
    double tensor[9];
    bool is_diagonal = true;
    for (int i = 0; i < 9; i++) {
        double symmetric = (given[i] + given[i % 3 * 3 + i / 3]) / 2;
        tensor[i] = i % 4 == 0 ? symmetric + added : fabs(symmetric) < 1e-9 * trace ? 0 : symmetric;
        is_diagonal &= i % 4 == 0 || tensor[i] == 0;
    }
    return is_diagonal ? tum_json_vector((dv3){tensor[0], tensor[4], tensor[8]}) : tum_json_numbers(tensor, 9);
}

static const tum_shape *shape_of(const tum_robot_plan *plan, const tum_link_plan *link) {
    return link->shape ? tum_world_find_shape(plan->draft->call.instance->world, json_string_value(link->shape)) : NULL;
}

static void weigh_links(tum_robot_plan *plan) {
    for (uint32_t i = plan->urdf.order.count; i-- > 0;) {
        uint32_t index = plan->urdf.order.items[i];
        tum_link_plan *link = &plan->links[index];
        const tum_shape *shape = shape_of(plan, link);
        double given = plan->urdf.links.items[index].mass;
        link->mass = given >= TUM_MIN_MASS ? given : shape ? tum_default_body().density * shape->mass.volume : 0;
        if (link->mass > 0 && (link->heaviest == TUM_NONE || link->mass > plan->links[link->heaviest].mass))
            link->heaviest = index;

        if (!i || link->heaviest == TUM_NONE) continue;
        uint32_t *above = &plan->links[tum_parent_link(plan, index)].heaviest;
        if (*above == TUM_NONE || plan->links[link->heaviest].mass > plan->links[*above].mass) *above = link->heaviest;
    }
}

// The mean of its moments about its own origin, where its joint is.
static double mean_moment(const tum_robot_plan *plan, uint32_t index) {
    const tum_urdf_link *link = &plan->urdf.links.items[index];
    const tum_shape *shape = shape_of(plan, &plan->links[index]);
    double mass = plan->links[index].mass;
    const double *tensor = has_usable_inertia(link) ? link->inertia : shape ? shape->mass.inertia : (double[9]){0};
    double factor = has_usable_inertia(link) || !shape ? 1 : mass / shape->mass.volume;
    return (factor * (tensor[0] + tensor[4] + tensor[8]) + 2 * mass * dv3_dot(link->center, link->center)) / 3;
}

static void give_placeholder_mass(const tum_robot_plan *plan, uint32_t index, json_t *body) {
    // One that carries nothing is measured against the nearest link above it that has mass.
    while (index != TUM_NONE && plan->links[index].heaviest == TUM_NONE) index = tum_parent_link(plan, index);
    uint32_t model = index == TUM_NONE ? TUM_NONE : plan->links[index].heaviest;
    double mass = fmax(TUM_MIN_MASS, PLACEHOLDER_SHARE * (model == TUM_NONE ? 1 : plan->links[model].mass));
    double moment = model == TUM_NONE ? 0 : PLACEHOLDER_SHARE * mean_moment(plan, model);
    moment = fmax(moment, mass * PLACEHOLDER_RADIUS * PLACEHOLDER_RADIUS);
    json_object_set_new(body, "mass", tum_json_number(mass));
    json_object_set_new(body, "inertia", tum_json_vector((dv3){moment, moment, moment}));
}

static void give_mass(tum_robot_plan *plan, uint32_t index, json_t *body) {
    const tum_urdf_link *link = &plan->urdf.links.items[index];
    const tum_link_plan *planned = &plan->links[index];
    if (link->mass >= TUM_MIN_MASS) {
        json_object_set_new(body, "mass", tum_json_number(link->mass));
        json_object_set_new(body, "center_of_mass", tum_json_vector(link->center));
        if (has_usable_inertia(link))
            json_object_set_new(body, "inertia", inertia_definition(link));
        else if (!planned->is_static)
            tum_draft_note(plan->draft,
                           "has the inertia of its shape, or of a point, since the file's is zero or impossible",
                           link->name);
    } else if (planned->is_static) {
        return;
    } else if (planned->shape) {
        json_object_set_new(body, "mass", tum_json_number(fmax(planned->mass, TUM_MIN_MASS)));
        tum_draft_note(plan->draft, "has the mass of its shape at 1000 kg/m3, since it moves and is given none",
                       link->name);
    } else {
        give_placeholder_mass(plan, index, body);
        tum_draft_note(plan->draft, "has a token mass, since it moves and has neither mass nor shape", link->name);
    }
}

static json_t *begin_body(tum_robot_plan *plan, uint32_t index, const char *name, json_t *shape) {
    json_t *body = json_pack("{ss}", "name", name);
    if (shape)
        json_object_set(body, "shape", shape);
    else
        json_object_update_new(body, json_pack("{s{ss sf} si si}", "shape", "type", "sphere", "radius",
                                               PLACEHOLDER_RADIUS, "layer", 0, "mask", 0));
    if (plan->links[index].is_static) json_object_set_new(body, "motion", json_string("static"));
    tum_set_pose(body, &plan->links[index].pose);
    return body;
}

static tum_id finish_body(tum_robot_plan *plan, uint32_t index, json_t *body) {
    const tum_urdf_link *link = &plan->urdf.links.items[index];
    tum_id id = tum_draft_add_body(plan->draft, body, NULL);
    if (!id) tum_draft_blame(plan->draft, "line %u: link %s", link->line, tum_quote(tum_text_of(link->name)).text);
    return id;
}

json_t *tum_add_placeholder(tum_robot_plan *plan, uint32_t link, const char *name) {
    json_t *body = begin_body(plan, link, tum_unique_name(plan->body_names, name).text, NULL);
    if (!plan->links[link].is_static) give_placeholder_mass(plan, link, body);
    return finish_body(plan, link, body) ? body : NULL;
}

static bool add_host(tum_robot_plan *plan, uint32_t index) {
    const tum_urdf_link *link = &plan->urdf.links.items[index];
    tum_link_plan *host = &plan->links[index];
    tum_name name = tum_unique_name(plan->body_names, link->name);
    if (strcmp(name.text, link->name) != 0) tum_draft_note(plan->draft, TUM_NOTE_RENAMED, name.text);
    json_t *body = begin_body(plan, index, name.text, host->shape);
    give_mass(plan, index, body);
    if (link->friction >= 0) json_object_set_new(body, "friction", tum_json_number(link->friction));
    if (link->restitution >= 0) json_object_set_new(body, "restitution", tum_json_number(link->restitution));
    host->id = finish_body(plan, index, body);
    if (host->id) host->body = body;
    return host->id;
}

bool tum_add_link_bodies(tum_robot_plan *plan) {
    weigh_links(plan);
    for (uint32_t i = 0; i < plan->urdf.order.count; i++) {
        uint32_t index = plan->urdf.order.items[i];
        const char *name = plan->urdf.links.items[index].name;
        if (is_host(plan, index)) {
            if (!add_host(plan, index)) return false;
        } else if (plan->options->keeps_frames) {
            plan->links[index].body = tum_add_placeholder(plan, index, name);
            if (!plan->links[index].body) return false;
        } else {
            tum_draft_note(plan->draft, "part of the link that it is fixed to, as it has no mass (see --keep-frames)",
                           name);
        }
    }
    return true;
}
