// The methods of worlds. Those that concern the set of worlds, or take time, are carried out by the host.
#include "server/commands/access.h"
#include "server/commands/memory_needs.h"
#include "server/commands/methods.h"
#include "server/commands/preparation.h"
#include "server/commands/scene.h"
#include "server/commands/settings.h"

#define NAME_FIELD FIELD("name", TEXT, "The world's.", NAME_SIZE, REQUIRED)
#define STATE_FIELDS                                                                                                   \
    FIELD("from", TEXT, "A world to copy, in place of a scene's keys. The copy has its tick, and shares its shapes.",  \
          NAME_SIZE),                                                                                                  \
        FIELD("state", BYTES, "From `world.save`, in place of a scene's keys.")
#define TICK_FIELD FIELD("tick", INTEGER, "Finished steps.", REQUIRED)
#define SETTINGS_FIELD FIELD("settings", MAP, "The world's.", .schema = &tum_settings_schema, REQUIRED)

static const tum_field create_fields[] = {[TUM_WORLD_NAME] = NAME_FIELD, STATE_FIELDS};

const tum_method tum_world_create_method = {
    .name = "world.create",
    .about = "Makes a world from a scene, a saved state or another world. The client doesn't join it.",
    .role = TUM_ROLE_ADMIN,
    .scope = TUM_IN_NO_WORLD,
    .unbatched = true,
    .params = &(const tum_schema){TUM_FIELDS(create_fields), .more = &tum_scene_schema},
    .prepare = tum_prepare_instance,
    .hosted = TUM_HOSTED_CREATE,
};

static bool reset(tum_call *call) {
    tum_instance *fresh = tum_take_instance(call);
    if (!fresh) return false;
    tum_instance_replace(call->instance, fresh);
    return true;
}

static const tum_field reset_fields[] = {STATE_FIELDS};

const tum_method tum_world_reset_method = {
    .name = "world.reset",
    .about = "Replaces the world's contents, settings, ids and tick, and keeps its clients.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = &(const tum_schema){TUM_FIELDS(reset_fields), .more = &tum_scene_schema},
    .prepare = tum_prepare_instance,
    .run = reset,
};

const tum_method tum_world_join_method = {
    .name = "world.join",
    .about = "Moves the connection to a world, and ends any subscription.",
    .role = TUM_ROLE_SPECTATOR,
    .scope = TUM_IN_NAMED_WORLD,
    .costly = true,
    .unbatched = true,
    .params =
        SCHEMA([TUM_WORLD_NAME] = FIELD("name", TEXT, "The world's. By default, the client's own.", NAME_SIZE),
               [TUM_JOIN_AVATAR] = FIELD("avatar", BOOL, "Asks for the player's avatar, which is made if need be.",
                                         .fallback = "false")),
    .result = SCHEMA(
        TICK_FIELD, SETTINGS_FIELD,
        FIELD("avatar", INTEGER, "Its id, if one was asked for, the world has them, and no admin has removed it.")),
    .hosted = TUM_HOSTED_JOIN,
};

static const tum_field summary_fields[] = {
    NAME_FIELD, TICK_FIELD, FIELD("bodies", INTEGER, "How many.", REQUIRED),
    FIELD("clients", INTEGER, "Connections in it.", REQUIRED),
    FIELD("node", TEXT, "In a cluster: the address of its node, or nil while it has none.")};
static const tum_schema summary_schema = {.name = "WorldSummary", TUM_FIELDS(summary_fields)};

const tum_method tum_world_list_method = {
    .name = "world.list",
    .about = "Lists the worlds that the client may see, oldest first.",
    .role = TUM_ROLE_SPECTATOR,
    .scope = TUM_IN_NO_WORLD,
    .costly = true,
    .result = SCHEMA(FIELD("worlds", LIST, "One for each.", OF(MAP, .schema = &summary_schema), REQUIRED)),
    .hosted = TUM_HOSTED_LIST,
};

const tum_method tum_world_destroy_method = {
    .name = "world.destroy",
    .about = "Destroys a world. Its clients get `left`, and stay connected.",
    .role = TUM_ROLE_ADMIN,
    .scope = TUM_IN_NAMED_WORLD,
    .unbatched = true,
    .params = SCHEMA([TUM_WORLD_NAME] = NAME_FIELD),
    .hosted = TUM_HOSTED_DESTROY,
};

static void prepare_set(tum_call *call) {
    tum_prepare_body(call, tum_map_find(call->params, "avatar"), TUM_DYNAMIC, NULL);
}

static bool set(tum_call *call) {
    uint64_t cleared;
    return tum_read_clear(&call->values[0], &tum_settings_schema, &call->values[1], &cleared, call->fault) &&
           tum_edit_settings(call, &call->values[1], cleared, NULL);
}

static const tum_field set_fields[] = {CLEAR_FIELD};

const tum_method tum_world_set_method = {
    .name = "world.set",
    .about = "Changes the settings that are given; the others stay.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = &(const tum_schema){TUM_FIELDS(set_fields), .more = &tum_settings_schema},
    .prepare = prepare_set,
    .run = set,
};

static bool info(tum_call *call) {
    tum_world_stats stats = tum_world_statistics(call->instance->world);
    if (call->values[0].flag && !tum_spend_work(call, stats.bodies)) return false;
    tum_put_uint(tum_key(call->result, "tick"), stats.tick);
    tum_put_settings(tum_key(call->result, "settings"), call->instance);
    tum_put_uint(tum_key(call->result, "bodies"), stats.bodies);
    tum_put_uint(tum_key(call->result, "awake"), stats.awake);
    tum_put_uint(tum_key(call->result, "joints"), stats.joints);
    tum_put_uint(tum_key(call->result, "contacts"), stats.contacts);
    tum_put_uint(tum_key(call->result, "dropped_pairs"), stats.dropped_pairs);
    if (call->instance->memory.is_held) tum_put_bool(tum_key(call->result, "held"), true);

    call->reports_hash = call->values[0].flag;
    if (!call->reports_hash) return true;
    call->hash = tum_instance_hash(call->instance);
    tum_put_string(tum_key(call->result, "hash"), tum_format_hash(call->hash).text);
    return true;
}

const tum_method tum_world_info_method = {
    .name = "world.info",
    .about = "Gives a world's settings and counts.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params = SCHEMA(FIELD("hash", BOOL, "Asks for the hash, which reads the whole world.", .fallback = "false")),
    .result = SCHEMA(
        TICK_FIELD, SETTINGS_FIELD, FIELD("bodies", INTEGER, "How many.", REQUIRED),
        FIELD("awake", INTEGER, "How many bodies are awake.", REQUIRED),
        FIELD("joints", INTEGER, "How many.", REQUIRED), FIELD("contacts", INTEGER, "Pairs that touch.", REQUIRED),
        FIELD("dropped_pairs", INTEGER, "Collision pairs omitted because a body reached its limit on pairs.", REQUIRED),
        FIELD("held", BOOL,
              "True while it isn't stepping because there is no memory for its next step; otherwise absent."),
        FIELD("hash", TEXT, "A hash of everything in the world's saved state.")),
    .run = info,
};

const tum_method tum_world_step_method = {
    .name = "world.step",
    .about =
        "Steps a paused world. Other clients are served between its ticks, and it stops if its client disconnects.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params =
        SCHEMA([TUM_STEP_TICKS] = FIELD("ticks", INTEGER, "How many.", RANGE(0, TUM_MAX_INTEGER), .fallback = "1")),
    .result = SCHEMA(
        TICK_FIELD, FIELD("events", LIST, "Of those steps, in order.", OF(MAP, .schema = &tum_event_schema), REQUIRED)),
    .hosted = TUM_HOSTED_STEP,
};

static bool save(tum_call *call) {
    size_t size;
    void *state = tum_save_within_budget(call->instance, &size, call->fault);
    if (!state) return false;

    tum_memory_budget *budget = call->config->memory;
    bool fits = size <= UINT32_MAX;
    if (!fits)
        tum_refuse(call->fault, TUM_CODE_LIMIT, "the state takes %zu bytes, and a bin holds at most 4 GiB", size);
    if (!fits || !tum_claim_memory(budget, size, TUM_MEMORY_BRIEF, call->fault)) {
        free(state);
        return false;
    }

    msgpack_pack_bin(TUM_PACKER(tum_key(call->result, "state")), size);
    // The world need not wait for the copy, unless more results follow it.
    if (call->session && !call->is_batched && size >= TUM_SMALL_CLAIM_BYTES) {
        call->tail = state;
        call->tail_size = size;
        return true;
    }
    tum_put_raw(call->reply, state, size);
    free(state);
    tum_release_memory(budget, size);
    return true;
}

const tum_method tum_world_save_method = {
    .name = "world.save",
    .about = "Saves the world. The same version continues from it bit for bit, and later versions load all of it.",
    .role = TUM_ROLE_ADMIN,
    .costly = true,
    .result = SCHEMA(FIELD("state", BYTES, "For `world.create` or `world.reset`.", REQUIRED)),
    .run = save,
};

enum { POSITION, RADIUS, IMPULSE };

static bool explode(tum_call *call) {
    tum_world_explode(call->instance->world, tum_dv3_in(&call->values[POSITION]), call->values[RADIUS].number,
                      call->values[IMPULSE].number);
    return true;
}

const tum_method tum_world_explode_method = {
    .name = "world.explode",
    .about = "Pushes bodies away from a point, through walls.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = SCHEMA([POSITION] = FIELD("position", VECTOR, "Its centre.", WITHIN(TUM_MAX_COORDINATE), REQUIRED),
                     [RADIUS] = FIELD("radius", NUMBER, "Where the impulse has fallen, linearly, to 0.",
                                      RANGE(TUM_MIN_SIZE, TUM_MAX_SIZE), REQUIRED),
                     [IMPULSE] = FIELD("impulse", NUMBER, "In N·s, for a body at the centre. Negative pulls.",
                                       WITHIN(TUM_MAX_FORCE), REQUIRED)),
    .run = explode,
};
