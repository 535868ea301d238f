// Inspects the world before a test, and makes and destroys its copies.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "clients/c/support.h"
#include "clients/cli/tool.h"
#include "clients/load/load.h"

enum { CONTROL_TIMEOUT_S = 30 };

static int refused(const tum_load_target *target, const char *what) {
    const tum_client_error *error = tum_client_last_error(target->control);
    tum_warn("can't %s: %s: %s", what, error->code, error->message);
    return TUM_EXIT_FAILED;
}

static int read_settings(tum_load_target *target) {
    const tum_data *info = tum_client_call(target->control, "world.info", NULL);
    if (!info) return refused(target, "read the world");
    const tum_data *settings = tum_data_get(info, "settings");
    if (tum_data_bool(tum_data_get(settings, "paused"))) {
        tum_warn("the world is paused; start it with: tumble-cli world.set '{\"paused\": false}'");
        return TUM_EXIT_FAILED;
    }
    target->has_avatars = tum_data_get(settings, "avatar");
    target->limits_view = tum_data_number(tum_data_get(settings, "view_radius")) > 0;
    target->tick_rate = tum_data_number(tum_data_get(settings, "tick_rate"));
    target->position_step = tum_data_number(tum_data_get(settings, "position_step"));
    target->rotation_bits = tum_data_number(tum_data_get(settings, "rotation_bits"));
    return 0;
}

static bool may_push(const tum_data *welcome, const tum_client_body *body) {
    const char *role = tum_data_text(tum_data_get(welcome, "role"));
    const char *player = tum_data_text(tum_data_get(welcome, "player"));
    if (!body->motion || !role || strcmp(body->motion, "dynamic") != 0) return false;
    return !strcmp(role, "admin") || (!strcmp(role, "player") && player && body->owner && !strcmp(body->owner, player));
}

// Subscribes for a moment: a snapshot gives every body's motion and owner, where `body.info` would take a call each.
static int find_bodies(tum_load_target *target) {
    tum_client *control = target->control;
    if (!tum_client_call(control, "subscribe", "{format: 'packed'}")) return refused(target, "subscribe");
    double deadline_s = tum_client_now_s() + CONTROL_TIMEOUT_S;
    while (!tum_client_mirror_is_complete(control)) {
        uint64_t number = control->snapshot_number;
        if (!tum_client_poll(control, 1)) return refused(target, "subscribe");
        if (control->snapshot_number != number) deadline_s = tum_client_now_s() + CONTROL_TIMEOUT_S;
        if (tum_client_now_s() < deadline_s) continue;
        tum_warn("can't list the bodies: no snapshot came within %d s", CONTROL_TIMEOUT_S);
        return TUM_EXIT_FAILED;
    }

    target->bodies = tum_client_alloc(tum_client_body_count(control), sizeof *target->bodies);
    for (size_t i = 0; i < tum_client_body_count(control); i++) {
        const tum_client_body *body = tum_client_body_at(control, i);
        if (may_push(tum_client_welcome(control), body)) target->bodies[target->body_count++] = body->id;
    }
    if (!tum_client_call(control, "unsubscribe", NULL)) return refused(target, "unsubscribe");
    tum_mirror_clear(&control->mirror);
    return 0;
}

static int make_copies(tum_load_target *target, uint32_t count) {
    tum_data *state = tum_data_copy(tum_data_get(tum_client_call(target->control, "world.save", NULL), "state"));
    if (!state) return refused(target, "save the world for --worlds");
    target->copies = tum_client_alloc(count, sizeof *target->copies);
    int status = 0;
    while (!status && target->copy_count < count) {
        struct tum_load_world *copy = &target->copies[target->copy_count];
        snprintf(copy->name, sizeof copy->name, "load-%d-%u", getpid(), target->copy_count + 1);
        if (tum_interrupted)
            status = TUM_EXIT_FAILED;
        else if (tum_client_call(target->control, "world.create", "{name: %s, state: %p}", copy->name, (void *)state))
            target->copy_count++;
        else
            status = refused(target, "copy the world for --worlds");
    }
    free(state);
    return status;
}

int tum_load_target_prepare(tum_load_target *target, const tum_load_plan *plan) {
    tum_client_options options = plan->connection;
    options.timeout_s = CONTROL_TIMEOUT_S;
    tum_client_error error;
    target->control = tum_client_connect(&options, &error);
    if (!target->control || !tum_channel_load_trust(options.address, options.ca_file, &target->trust, &error))
        return tum_explain_no_connection(&error);

    target->control->has_one_world = true;
    target->spans = tum_client_alloc(plan->worlds, sizeof *target->spans);
    int status = read_settings(target);
    if (!status && !target->has_avatars) status = find_bodies(target);
    if (!status && !target->has_avatars && !target->body_count)
        tum_warn("there is no avatar and no dynamic body that this role may push, so the commands will be pings");
    if (!status && plan->worlds > 1) status = make_copies(target, plan->worlds - 1);
    return status;
}

// A cluster may be in the middle of moving the world, or of losing a node.
static bool destroy_world(tum_client *control, const char *name) {
    double deadline_s = tum_client_now_s() + CONTROL_TIMEOUT_S;
    while (!tum_client_call(control, "world.destroy", "{name: %s}", name)) {
        const tum_client_error *error = tum_client_last_error(control);
        bool may_pass = tum_load_was_cut_off(control, error) || !strcmp(error->code, "unavailable");
        if (!may_pass || !control->follow || tum_client_is_lost(control) || tum_client_now_s() > deadline_s)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 200 * 1000 * 1000}, NULL);
    }
    return true;
}

void tum_load_target_release(tum_load_target *target) {
    for (uint32_t i = 0; i < target->copy_count; i++) {
        if (destroy_world(target->control, target->copies[i].name)) continue;
        const tum_client_error *error = tum_client_last_error(target->control);
        if (!strcmp(error->code, "not_found")) continue;
        tum_warn("worlds %s to %s may be left on the server: %s", target->copies[i].name,
                 target->copies[target->copy_count - 1].name, error->message);
        break;
    }
    tum_client_close(target->control);
    tum_tls_release_trust(target->trust);
    free(target->spans);
    free(target->copies);
    free(target->bodies);
}
